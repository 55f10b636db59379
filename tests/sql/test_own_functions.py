import datetime as dt
import math
import sys
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import cluster, compose, ensemble, linear_model, pipeline, preprocessing

import splaydb
from splaydb import aggregate_function, register_model, scalar_function, window_function
from splaydb.engine.registry import FUNCTIONS


@pytest.fixture(autouse=True)
def forgetting():
    before = set(FUNCTIONS)
    yield
    for name in set(FUNCTIONS) - before:
        splaydb.forget_function(name)


@pytest.fixture
def t(db):
    i = np.arange(6000)
    x = np.where(i % 100 == 3, np.nan, np.random.default_rng(0).normal(size=len(i)))
    frame = pl.DataFrame(
        {"i": i, "sym": np.array(["A", "B", "a long symbol's name"])[i % 3], "x": x},
        nan_to_null=True,
    ).with_columns(time=pl.datetime(2024, 1, 1) + pl.duration(minutes=pl.col("i") // 9))
    db.write("t", frame, time="time", by="sym")
    db.sql("SELECT 1")  # functions come after the connection
    return frame


def column(db, query):
    return db.sql(query).to_series().to_list()


@pytest.mark.parametrize("compile", [lambda f: f, numba.njit], ids=["python", "numba"])
def test_a_scalar(db, t, compile):
    @scalar_function
    @compile
    def shifted(x: float, i: int, *, by: float = 1.0) -> float:
        return x + by * (i % 7) if x > -2 else math.nan

    expected = "if(x > -2, x + {} * (i % 7), NULL)"
    for call, by in [("shifted(x, i)", 1), ("SHIFTED(x, i, by := 0.5)", 0.5)]:
        found = db.sql(f"SELECT {call}, {expected.format(by)} FROM t")
        assert found.to_series(0).to_list() == pytest.approx(found.to_series(1).to_list())
    assert db.sql("SELECT shifted(1.5, 2)").to_dicts() == [{"shifted(1.5, 2)": 3.5}]
    assert column(db, "SELECT shifted(NULL, 2)") == [None]
    with pytest.raises(splaydb.DataError, match="shifted: i must be int, not DOUBLE"):
        db.sql("SELECT shifted(x, x) FROM t")


def test_a_numba_scalar_keeps_integers_whole_and_never_enters_python(db):
    @scalar_function
    @numba.njit
    def successor(n, is_on):
        return n + is_on

    query = "SELECT max(successor(i + 9007199254740000, i > 5)) FROM range({}) r(i)"
    assert column(db, query.format(1001)) == [9007199254741001]
    db.sql("SET threads = 1")

    def python_calls(rows):
        calls = []
        sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_name))
        try:
            db.sql(query.format(rows))
        finally:
            sys.setprofile(None)
        return calls.count("guarded")

    assert 0 < python_calls(1_000_000) == python_calls(10)


def test_scalars_of_other_types(db, t):
    class Parts(NamedTuple):
        head: str
        days: list[dt.date]

    @scalar_function
    def parts(s: str, when, numbers) -> Parts:
        return Parts(s[:6], [when.date() + dt.timedelta(n) for n in numbers["n"]])

    @scalar_function(name="is_odd")
    def on_arrays(i: np.ndarray, sym: pl.Series) -> bool:
        return (i % 2 == 1) & (sym != "A").to_numpy()

    found = db.sql("SELECT parts(sym, time, {'n': [0, i]}) FROM t WHERE i = 2").item()
    assert found == {"head": "a long", "days": [dt.date(2024, 1, 1), dt.date(2024, 1, 3)]}
    assert column(db, "SELECT bool_and(is_odd(i, sym) = (i % 2 AND sym <> 'A')) FROM t") == [True]


def test_a_scan_keeps_the_key_code_of_a_flow_without_keys(db):
    small = []

    @scalar_function
    def takes_freed_memory(t: np.ndarray) -> bool:
        small.extend(np.full(2, len(small) + 1) for _ in range(50))
        return t >= 0

    rows = np.arange(300_000)
    db.write("t", {"t": rows, "x": np.sin(rows)}, time="t")
    query = """SELECT hurst(x) FROM (SELECT t, lag(x) OVER (ORDER BY t) x FROM t)
               WHERE takes_freed_memory(t) AND random() < 2"""
    assert db.sql(query).item() == pytest.approx(splaydb.series.hurst(np.sin(rows[:-1])))


def test_a_scalar_works_wherever_an_expression_does(db, t):
    scalar_function(lambda x: 2 * x, name="twice")
    for query in [
        "SELECT sym, sum({}) FROM t GROUP BY sym ORDER BY sym",
        "SELECT ema({}, span := 5) OVER (PARTITION BY sym ORDER BY time) FROM t ORDER BY i",
        "SELECT count(*) FROM t WHERE {} > 1",
        "CREATE OR REPLACE VIEW v AS SELECT {} AS y FROM t; SELECT max(y) FROM v",
        "CREATE OR REPLACE TEMP MACRO m(x) AS {}; SELECT m(2.5)::DOUBLE",
        "CREATE OR REPLACE TABLE u AS FROM t; UPDATE u SET x = {}; SELECT min(x) FROM u",
    ]:
        ours, plain = (db.sql(query.format(x))[:, -1].to_list() for x in ("twice(x)", "(2 * x)"))
        assert ours == pytest.approx(plain)
    assert column(db, "SELECT twice(*COLUMNS('^i$')) FROM t WHERE i = 4") == [8]
    assert column(db, "SELECT i.twice().twice() FROM t WHERE i = 4") == [16]


@pytest.mark.parametrize("compile", [lambda f: f, numba.njit], ids=["python", "numba"])
def test_an_aggregate_and_a_window(db, t, compile):
    @aggregate_function(ordered=True)
    @compile
    def change(x, *, scale=1.0):
        return scale * (x[-1] - x[0])

    @window_function
    @compile
    def so_far(x, i):
        out = x + i
        for row in range(1, len(out)):
            out[row] = max(out[row], out[row - 1]) if out[row] == out[row] else out[row - 1]
        return out

    query = "SELECT {} FROM t GROUP BY sym ORDER BY sym"
    plain = "-2.5 * (last(x ORDER BY time) - first(x ORDER BY time))"
    ours = column(db, query.format("change(x, scale := -2.5 ORDER BY time)"))
    assert ours == pytest.approx(column(db, query.format(plain)))
    query = "SELECT {} FROM t WHERE i < 300 WINDOW w AS (PARTITION BY sym ORDER BY time) ORDER BY i"
    for ours, plain in [
        ("so_far(x, i) OVER w", "max(x + i) OVER (w ROWS UNBOUNDED PRECEDING)"),
        ("change(i) OVER (w ROWS 4 PRECEDING)", "i - min(i) OVER (w ROWS 4 PRECEDING)"),
    ]:
        assert column(db, query.format(ours)) == pytest.approx(column(db, query.format(plain)))
    with pytest.raises(splaydb.QueryError, match="change depends on the order"):
        db.sql("SELECT change(x) FROM t")


@pytest.mark.parametrize("key", ["k", "k DESC NULLS FIRST", "k::TEXT"])
def test_each_row_gets_its_own_result_among_ties_that_nothing_settles(db, key):
    window_function(lambda x, y: x + 1000 * y, name="both_of")
    rows = "SELECT DISTINCT nullif(i % 4, 0) AS k, hash(i) % 7 AS x, i AS y FROM range(9000) r(i)"
    call = f"both_of(x, y) OVER (PARTITION BY y % 3 ORDER BY {key})"
    assert set(column(db, f"SELECT {call} = x + 1000 * y FROM ({rows})")) == {True}


def test_columns_and_results_of_other_types(db, t):
    class Range(NamedTuple):
        last: str
        rows: int
        ends: list[float]

    @aggregate_function
    def extent(sym: pl.Series, x: np.ndarray) -> Range:
        return Range(sym.max(), len(x), np.nanquantile(x, [0, 1]))

    @window_function(returns=dt.datetime)
    def before(time: pl.Series):
        return time.shift()

    ends = [t["x"].min(), t["x"].max()]
    assert column(db, "SELECT extent(sym, x) FROM t") == [
        {"last": "a long symbol's name", "rows": 6000, "ends": ends}
    ]
    assert column(db, "SELECT extent(sym, x) FROM t WHERE i < 0") == [None]
    query = "SELECT {}(time) OVER (PARTITION BY i % 50 ORDER BY i) FROM t ORDER BY i"
    assert column(db, query.format("before")) == column(db, query.format("lag"))


def test_a_result_may_come_from_arrow(db):
    class Named(NamedTuple):
        name: str

    rows = pa.array([{"name": "a"}, {"name": "b"}, None, {"name": None}])

    @scalar_function(returns=Named)
    def named(i: pl.Series):
        return rows[1:]

    @scalar_function(returns=str)
    def coded(i: pl.Series):
        return pa.array(["a", None, "a"]).dictionary_encode()

    assert column(db, "SELECT named(range) FROM range(3)") == [{"name": "b"}, None, {"name": None}]
    assert column(db, "SELECT coded(range) FROM range(3)") == ["a", None, "a"]


def test_defining_a_function_again_replaces_it(db, t):
    queries = (
        "SELECT max(cut(i)) FROM t GROUP BY sym",
        "SELECT ema(1, alpha := cut(0) / 10) OVER (PARTITION BY sym ORDER BY time) * cut(0) FROM t",
    )
    for value in (1, 2):
        scalar_function(lambda i, *, value=value: value, name="cut")
        assert {x for query in queries * 2 for x in column(db, query)} == {value}
    splaydb.forget_function("cut")
    with pytest.raises(splaydb.QueryError, match="cut"):
        db.sql(queries[0])


def fails(x):
    if np.sum(np.asarray(x)) > 5:
        raise ValueError("too large")
    return x


@pytest.mark.parametrize(
    ("declare", "function", "call", "message"),
    [
        (scalar_function, fails, "f(i)", "f raised ValueError: too large"),
        (
            scalar_function,
            numba.njit(lambda i: 1 // (i - 77)),
            "f(i)",
            "f raised ZeroDivisionError",
        ),
        (scalar_function, numba.njit(lambda i: i.nothing), "f(i)", "numba cannot compile f"),
        (scalar_function, lambda i: "1", "f(i)", "f did not give double"),
        (scalar_function(returns=int, name="f"), lambda x: x, "f(x)", "f did not give int64"),
        (scalar_function, fails, "f(i, i)", "wrong number of arguments"),
        (scalar_function, fails, "f(INTERVAL 1 DAY)", "f: x cannot be INTERVAL"),
        (aggregate_function, fails, "f(i)", "f raised ValueError: too large"),
        (
            window_function,
            lambda x: x[1:],
            "f(i) OVER (ORDER BY i)",
            "each of 6,000 rows, not 5,999",
        ),
        (window_function, fails, "f(i)", "f gives a value for each row"),
    ],
)
def test_failures_name_the_function(db, t, declare, function, call, message):
    declare(function, **({"name": "f"} if declare.__name__ != "declare" else {}))
    with pytest.raises(splaydb.Error, match=message):
        db.sql(f"SELECT {call} FROM t")


@pytest.mark.parametrize("name", ["SUM", "ema", "select", "window_join", "<lambda>", "a b"])
def test_a_name_that_is_taken_or_odd_is_refused(name):
    with pytest.raises(splaydb.OptionError, match="give another"):
        scalar_function(fails, name=name)


def test_registered_estimators(db, t):
    known = t.drop_nulls().to_pandas()
    X, numbers = known[["x", "sym"]], known[["x", "i"]].to_numpy()
    encode = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["sym"]), remainder="passthrough"
    )
    labels = pd.Series(np.where(known["x"] > 0.5, "up", "down"))
    classifier = pipeline.make_pipeline(encode, linear_model.LogisticRegression()).fit(X, labels)
    clusters = cluster.KMeans(3, random_state=0).fit(numbers)
    register_model("m", classifier)
    register_model("k", clusters)
    query = """SELECT predict('m', t), predict_proba('m', t), predict('k', [x, i]),
        transform('k', (x, i)) FROM t ORDER BY i"""
    found = db.sql(query)
    assert found.null_count().row(0) == (60,) * 4
    classes, chances, nearest, distances = (x.to_list() for x in found.drop_nulls())
    assert (classes, nearest) == (classifier.predict(X).tolist(), clusters.labels_.tolist())
    np.testing.assert_allclose(chances, classifier.predict_proba(X))
    np.testing.assert_allclose(distances, clusters.transform(numbers), atol=1e-6)

    boosting = ensemble.HistGradientBoostingRegressor(max_iter=2).fit(numbers, known["i"])
    register_model("m", boosting)
    expected = boosting.predict(t.select("x", "i").to_numpy())
    assert column(db, "SELECT predict('m', [x, i]) FROM t ORDER BY i") == pytest.approx(expected)
    for call, message in [
        ("predict('m', [x])", "needs 2 features, not 1"),
        ("predict('k', (x, sym))", "the model 'k' raised ValueError"),
        ("predict_proba('m', [x, i])", "does not apply"),
        ("predict('mm', [x])", "Did you mean 'm'"),
        ("predict(sym, [x])", "must be a constant"),
    ]:
        with pytest.raises(splaydb.Error, match=message):
            db.sql(f"SELECT {call} FROM t")
    with pytest.raises(splaydb.DataError, match="not fitted"):
        register_model("m", linear_model.Ridge())
    for name in "mk":
        register_model(name, None)
