"""DuckDB keeps a short query bound for its next run, which must not show in any answer."""

import gc
import math
import re
import threading

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import splaydb
from splaydb.sql import plan_cache, prepared
from splaydb.sql.native import callbacks

MODELS = "(SELECT sym, fit_ridge([n], x) AS model FROM t GROUP BY sym)"
KEPT = [
    "SELECT vwap(x, n), sum(n) FROM t WHERE sym <> 'A'",
    "SELECT sym, acf(x, lags := 2 ORDER BY time) FROM t GROUP BY sym ORDER BY sym",
    "SELECT ema(x, span := 3) OVER (PARTITION BY n % 2 ORDER BY time) FROM t ORDER BY time",
    f"SELECT predict(model, [n]) FROM t JOIN {MODELS} USING (sym) ORDER BY time",
    "SELECT norm([x, n]) FROM t WHERE n > 1000",
    "WITH a AS MATERIALIZED (FROM t) SELECT count(*) FROM a JOIN a b USING (n) WHERE a.x < b.x",
    "SELECT max(y) FROM (SELECT lag(x) OVER (PARTITION BY sym ORDER BY time) y FROM t), range(2)",
]
OF_EACH_OPERATOR = [
    "SELECT 1 UNION ALL SELECT n FROM t WHERE false UNION ALL FROM (VALUES (2), (3)) ORDER BY 1",
    "SELECT sum(a * b) FROM range(9) r(a), generate_series(3) g(b) WHERE a % 2 = 1",
    "SELECT sum(a) FROM (SELECT unnest([n, 2]) AS a FROM t)",
    "SELECT sum(b) FROM unnest([1, 2, 3]) u(b)",
    "WITH a AS MATERIALIZED (FROM t) SELECT count(*) FROM a JOIN a b USING (n)",
    "WITH RECURSIVE r(a) AS (SELECT 1 UNION SELECT a + 1 FROM r WHERE a < 9) FROM r",
    "SELECT n, count(*) FROM t GROUP BY n ORDER BY n LIMIT 3 OFFSET 1",
    "SELECT rank() OVER (ORDER BY n), row_number() OVER () AS place FROM t ORDER BY time",
    "SELECT time FROM t WHERE false",
    "SELECT time FROM t LIMIT 7 OFFSET 99",
    "SELECT time FROM t WHERE n > 2 LIMIT 7",
    "SELECT n % 3, count(*) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT sum(b) FROM t, range(n) u(b)",
    *(
        f"SELECT count(*) FROM t a {kind} JOIN t b ON a.n {test} b.n + 4"
        for kind in ("INNER", "FULL", "SEMI", "ANTI")
        for test in ("=", "<", "<>")
    ),
]


@pytest.fixture
def db(db, monkeypatch):
    monkeypatch.setattr(prepared, "LONGEST_RUN", math.inf)
    rng = np.random.default_rng(0)
    x = pl.Series(rng.normal(size=200)).scatter([3, 50], None)
    rows = {"time": range(200), "sym": rng.choice(list("ABC"), 200), "n": rng.integers(1, 9, 200)}
    db.write("t", {**rows, "x": x}, time="time", by="sym")
    return db


def count_prepared(db):
    cursor = db._sql()._connections.own.cursor
    return cursor.execute(
        "SELECT count(*) FROM duckdb_prepared_statements() WHERE statement NOT LIKE '%json%'"
    ).fetchall()[0][0]


def test_each_run_gives_what_the_first_gave(db):
    for query in KEPT:
        first, before = db.sql(query, kernels=False), count_prepared(db)
        for kernels in (False, False, False):
            assert_frame_equal(db.sql(query, kernels=kernels), first)
        assert count_prepared(db) == before + 1, query
        for _ in range(4):
            assert_frame_equal(db.sql(query), first)


def test_every_listed_operator_forgets_its_last_run(db, monkeypatch):
    """After an upgrade of DuckDB, take any that fails here off the list."""
    met = set()
    monkeypatch.setattr(plan_cache, "MOST_PREPARED", len(OF_EACH_OPERATOR))
    for query in OF_EACH_OPERATOR:
        plan = db.sql(f"EXPLAIN (FORMAT json) {query}", kernels=False)[-1, -1]
        met |= set(re.findall(r'"name": "(\w+)"', plan))
        before = count_prepared(db)
        first, *others = (db.sql(query, kernels=False) for _ in range(5))
        assert all(map(first.equals, others)), query
        assert count_prepared(db) == before + 1, f"it was not kept: {query}"
    untried = prepared._START_AFRESH - met - {"EXECUTE"}
    assert not untried, f"no query has these: {untried}"


def test_what_holds_values_of_the_rows_is_bound_each_time(db):
    query = "SELECT accuracy(sym, CASE WHEN n > 4 THEN 'A' ELSE 'B' END) FROM t"
    assert len({db.sql(query, kernels=False).item() for _ in range(4)}) == 1
    assert not count_prepared(db)


def test_a_join_by_two_inequalities_can_run_again_and_again(db):
    db.write("u", {"a": range(1500)})
    query = "SELECT count(*) FROM u, u v WHERE u.a < v.a AND u.a + 2 > v.a"
    assert "ie join" in str(db.explain(query)).lower().replace("_", " ")
    assert [db.sql(query).item() for _ in range(4)] == [1499] * 4


def test_an_as_of_join_can_run_again_and_again(db):
    join = "FROM t a ASOF JOIN t b ON a.sym = b.sym AND a.time > b.time"
    db.sql(f"CREATE VIEW joined AS SELECT b.n {join}")
    for source in (join, "FROM joined"):
        counts = [db.sql(f"SELECT count(*) {source}", kernels=False).item() for _ in range(4)]
        assert counts == [197] * 4


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(x + random()) FROM t",
        "SELECT max(now()) FROM t",
        "FROM unnest([random()])",
        "SELECT count(*) FROM t, range((random() * 10000)::INT)",
        "SELECT current_query_id()",
        "SELECT sum(time * time) FROM t USING SAMPLE 50",
        "SELECT sum(time * time) FROM t TABLESAMPLE 50% (bernoulli)",
    ],
)
def test_chance_and_the_clock_move_on(db, query):
    assert len({db.sql(query).item() for _ in range(6)}) > 4


def test_an_age_is_not_kept_past_midnight(db):
    for _ in range(3):
        db.sql("SELECT age(TIMESTAMP '2020-01-01')::VARCHAR")
    assert not count_prepared(db)


@pytest.mark.parametrize("source", ["'{}/*.csv'", "read_csv('{}/*.csv')", "glob('{}/*.csv')"])
def test_files_are_found_anew(db, tmp_path, source):
    for count in range(1, 5):
        (tmp_path / f"{count}.csv").write_text("a\n1\n")
        assert db.sql(f"SELECT count(*) FROM {source.format(tmp_path)}").item() == count


def test_a_commit_or_a_setting_shows_at_once(db):
    query = "SELECT count(*) / 7 FROM t WHERE sym <> 'Z'"
    assert {db.sql(query).item() for _ in range(3)} == {200 / 7} and count_prepared(db) == 1
    with splaydb.connect(db.path) as other:
        other.sql("INSERT INTO t VALUES (500, 'NEW', 1, 1)")
    assert {db.sql(query).item() for _ in range(3)} == {201 / 7} and count_prepared(db) == 1
    db.sql("SET integer_division = true")
    assert db.sql(query).item() == 28


def test_only_so_many_are_kept_and_none_outlasts_its_thread_or_the_data_set(db, monkeypatch):
    def repeat(number):
        for _ in range(2):
            db.sql(f"SELECT count(*) + {number} FROM t")

    monkeypatch.setattr(plan_cache, "MOST_PREPARED", 2)
    gc.collect()
    before = set(callbacks._held)
    for number in range(4):
        repeat(number)
    (thread := threading.Thread(target=repeat, args=[0])).start()
    thread.join()
    repeat(3)
    assert count_prepared(db) == len(callbacks._held.keys() - before) == 2
    db.close()
    assert not callbacks._held.keys() - before
