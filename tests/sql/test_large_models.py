"""A model that is joined to many rows is not copied for each."""

import datetime as dt
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import splaydb
from splaydb.ml import Ridge, from_value, to_value
from splaydb.sql.planner.lending import lend_parameters

ROWS, MEGABYTES = 20_000, 0.1
JOIN, AS_OF = "FROM f JOIN models USING (sym)", "FROM f ASOF JOIN dated USING (sym, time)"
# Each gives the sum of x, because every model is y = x.
QUERIES = [
    f"SELECT predict(model, f) AS p {JOIN}",
    "SELECT predict(model, f) AS p FROM f, one",
    "SELECT predict((FROM one), f) AS p FROM f",
    "SELECT predict($model, f) AS p FROM f",
    "SELECT predict((SELECT model FROM models m WHERE m.sym = f.sym), f) AS p FROM f",
    f"SELECT x AS p {JOIN} WHERE predict(model, f) >= -1 ORDER BY predict(model, f)",
    f"SELECT predict(model, j) AS p FROM (SELECT * {JOIN} ORDER BY x) j",
    f"WITH j AS MATERIALIZED (SELECT * {JOIN}) SELECT predict(j.model, j) AS p FROM j",
    f"SELECT ema(predict(model, f), span := 1) OVER (PARTITION BY sym ORDER BY time) AS p {JOIN}",
    f"SELECT predict(model, [sum(x)]) AS p {JOIN} GROUP BY time, model",
    f"SELECT predict(model, [x]) * model.r2 AS p {AS_OF}",
    f"SELECT f.*, predict(model, f) AS p {AS_OF}",
    f"SELECT * EXCLUDE (model), predict(model, struct_pack(*COLUMNS('^x$'))) AS p {AS_OF}",
    """SELECT predict(m, [x]) AS p
       FROM f ASOF JOIN (SELECT sym, time, model AS m FROM dated) USING (sym, time)""",
    """CREATE OR REPLACE TEMP TABLE own AS FROM models;
       SELECT predict(model, j) AS p FROM (FROM f JOIN own USING (sym) ORDER BY x) j""",
    """WITH u AS (FROM models WHERE sym = 'A' UNION ALL FROM models WHERE sym = 'B')
       SELECT predict(model, j) AS p FROM (FROM f JOIN u USING (sym) ORDER BY x) j""",
    f"""SELECT A + B AS p
        FROM (SELECT sym, predict(model, j) AS q FROM (SELECT * {JOIN} ORDER BY x) j)
        PIVOT (sum(q) FOR sym IN ('A', 'B'))""",
    """WITH m AS (SELECT sym, min(time) AS time, fit_kmeans([x FOR i IN range(600)], k := 20,
                  restarts := 1) AS model FROM f WHERE x < 0.005 GROUP BY sym)
       SELECT x + 0 * model.clusters AS p, lag(x) OVER (ORDER BY f.time), model_kind
       FROM (SELECT f.*, model, model.kind AS model_kind FROM f JOIN m USING (sym) ORDER BY x) f""",
]
MEASURE = """
import json, sys, splaydb
def kilobytes(name):
    return int(open('/proc/self/status').read().split(name)[1].split()[0])
db, found = splaydb.connect(sys.argv[1]), []
model = splaydb.ml.from_value(db.sql('FROM one').item())
for query in json.loads(sys.argv[2]):
    for kernels in (True, False):
        found.append(db.sql(query, {'model': model}, kernels=kernels)['p'].sum())
print(json.dumps([found, kilobytes('VmHWM:') / 1024]))
"""


def padded(megabytes, mark):
    model = Ridge(alpha=0).fit({"x": [0, 1, 2]}, [0, 1, 2])
    model.fitted.arrays["padding"] = np.full(int(megabytes * 2**17), float(mark))
    return to_value(model)


@pytest.fixture
def market(db):
    start = dt.datetime(2024, 1, 1)
    rows = {"sym": ["A", "B"] * (ROWS // 2), "x": np.random.default_rng(0).uniform(size=ROWS)}
    frame = pl.DataFrame(rows).with_columns(time=start + pl.duration(seconds=pl.int_range(ROWS)))
    db.write("f", frame, time="time", by="sym")
    db.write("one", {"model": [padded(MEGABYTES, 0)]})
    db.write("models", {"sym": ["A", "B"], "model": [padded(MEGABYTES, i) for i in range(2)]})
    dated = {
        "sym": ["A", "B"] * 20,
        "time": [start + dt.timedelta(0, i // 2 * 999) for i in range(40)],
    }
    dated["model"] = [padded(MEGABYTES, i) for i in range(40)]
    db.write("dated", dated, time="time", by="sym")
    return frame


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_query_holds_a_copy_for_each_row(db, market):
    command = [sys.executable, "-c", MEASURE, str(db.path), json.dumps(QUERIES)]
    sums, peak = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert sums == pytest.approx([market["x"].sum()] * 2 * len(QUERIES))
    assert peak < ROWS * MEGABYTES / 2


def test_an_as_of_join_of_models_runs_as_a_kernel(db, market):
    assert "kernel: as-of join" in db.explain(f"SELECT predict(model, [x]) {AS_OF}")


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT * {AS_OF} ORDER BY time LIMIT 1",
        "SELECT m.model FROM models m JOIN (SELECT 'A' AS sym) USING (sym)",
        "SELECT model FROM (SELECT model AS m FROM one, range(1)) t(model)",
        "WITH t(model) AS (SELECT model AS m FROM one, range(1)) SELECT [model][1] AS model FROM t",
        "SELECT one['model'] AS model FROM one, range(1)",
        "SELECT model.data AS model FROM one, range(1)",
        "SELECT one.model['data'] AS model FROM one, range(1)",
        "SELECT b AS model FROM (SELECT * RENAME (model AS a), [a][1] AS b FROM one, range(1))",
        "SELECT list(COLUMNS('^mod'))[1] AS model FROM one, range(1)",
        "SELECT (SELECT model FROM one, range(1)).data AS model",
        "SELECT NULL AS model WHERE false UNION ALL SELECT model AS other FROM one, range(1)",
        "SELECT m.m AS model FROM (SELECT {'m': model} AS m FROM one, range(1))",
        "SELECT model FROM one, range(1) UNION ALL SELECT model FROM one",
        "SELECT model FROM one, range(1) UNION SELECT model FROM one",
        "SELECT [m][1] AS model FROM (SELECT NULL AS m WHERE false UNION ALL FROM one), range(1)",
        """SELECT a AS model
           FROM (SELECT *, 'a' AS k FROM one, range(1)) PIVOT (first(model) FOR k IN ('a'))""",
        "CREATE TEMP TABLE own AS FROM one; SELECT model, slopes(model) FROM own, range(1)",
        "CREATE TEMP TABLE kept AS FROM one, range(1); FROM kept",
        "CREATE TABLE kept AS SELECT model FROM one, range(1); FROM kept",
        "CREATE TEMP MACRO blob_of(m) AS m.data; SELECT blob_of(model) AS model FROM one, range(1)",
    ],
)
def test_a_model_comes_out_whole(db, market, query):
    assert to_value(from_value(db.sql(query)["model"][0])) == padded(MEGABYTES, 0)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT octet_length(data) FROM (SELECT model.* FROM one, range(1))",
        "SELECT model.data.octet_length() FROM one, range(1)",
        "SELECT octet_length(model.struct_extract('data')) FROM one, range(1)",
        "SELECT octet_length(one.struct_extract('model').data) FROM one, range(1)",
        "SELECT octet_length(model_1.data) FROM (FROM one a, one b)",
        "SELECT octet_length(unnamed_subquery['model'].data) FROM (FROM one, range(1))",
        "SELECT model AS a, a AS b, octet_length([b][1].data) FROM one, range(1)",
        "WITH j AS (FROM one, range(1)) FROM query('SELECT octet_length(model.data) FROM j')",
        "WITH j AS (FROM one, range(1)) SELECT octet_length(m.data) FROM query_table('j') q(m)",
    ],
)
def test_a_blob_is_whole_by_any_name(db, market, query):
    assert db.sql(query).item(0, -1) == len(padded(MEGABYTES, 0)["data"])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT (SELECT {0} AS m FROM f) AS m FROM range(1), range(1)",
        "SELECT m FROM (SELECT {0} AS m FROM f UNION ALL SELECT {0} FROM f), range(1)",
    ],
)
def test_a_fit_comes_out_whole(db, market, query):
    models = db.sql(query.format("fit_knn_regressor([x], 2 * x)"))["m"]
    assert {from_value(model).fitted.rows for model in models} == {ROWS}


@pytest.mark.parametrize(
    "select", ["DISTINCT * {}", "model {} GROUP BY ALL", "1 {} GROUP BY model"]
)
def test_a_model_equals_its_copy_that_is_not_lent(db, market, select):
    db.sql("CREATE OR REPLACE TEMP MACRO copies() AS TABLE SELECT model FROM one")
    query = select.format("FROM (SELECT model FROM one UNION ALL FROM copies()), range(1)")
    assert db.sql(f"SELECT {query}").height == 1


def test_duckdb_is_given_only_the_hash_of_a_parameter_or_a_subquery(db, market):
    given = {"m": padded(MEGABYTES, 0)}
    assert len(lend_parameters("SELECT predict($m, f)", given, {})["m"]["data"]) == 16
    assert "splaydb_lend" in db.explain("SELECT predict((FROM one), f) FROM f").lower()
    assert db.sql("SELECT predict($m, [2]), $m", given).row(0) == (2, given["m"])


@pytest.mark.parametrize("query", [f"SELECT * {JOIN}", f"SELECT [model] {AS_OF}"])
def test_a_result_with_a_copy_in_each_row_is_refused(db, market, monkeypatch, query):
    monkeypatch.setattr("splaydb.engine.limits.room", lambda: 2**27)
    with pytest.raises(splaydb.DataError, match=r"a copy of .* in each row would need"):
        db.sql(query)
