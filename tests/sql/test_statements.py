import datetime as dt
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from frames import in_store_order, ticks
from polars.testing import assert_frame_equal

import splaydb
from splaydb.sql.native import callbacks


@pytest.fixture
def db(db):
    db.write("t", ticks(100), time="time", by="sym", partition="day")
    return db


def test_create_table_stores_its_result(db):
    create = """-- a comment; with größe
        CREATE TABLE "my ""bars"" ü" WITH (time = 'time', "by" = sym, partition = 'month') AS
        FROM t WHERE size > $size ORDER BY n;"""
    expected = ticks(100).filter(pl.col("size") > 50)
    assert db.sql(create, {"size": 50}).item() == expected.height
    with splaydb.connect(db.path) as again:
        table = again['my "bars" ü']
        assert (table.time, table.by, table.partition) == ("time", "sym", "month")
        assert_frame_equal(table.read(), in_store_order(expected, "1mo"))


def test_replacing_and_dropping(db):
    db.sql("CREATE TABLE IF NOT EXISTS t AS SELECT 1")
    assert len(db["t"]) == 100
    db.sql("CREATE OR REPLACE TABLE t AS (SELECT sum(size) AS total FROM t)")
    assert_frame_equal(db["t"].read(), ticks(100).select(total=pl.sum("size")))
    db.sql("CREATE TABLE main.empty AS FROM t WITH NO DATA; DROP TABLE t; DROP TABLE IF EXISTS t")
    assert (db.tables, len(db["empty"])) == (["empty"], 0)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE TABLE t AS SELECT 1", "already exists"),
        ("CREATE OR REPLACE TABLE t AS SELECT error('no')", "no"),
        ("CREATE OR REPLACE TABLE t WITH (time = 'x') AS FROM t", "no column 'x'"),
        ("CREATE TABLE u WITH (tme = 'time') AS FROM t", "Did you mean 'time'"),
        ("CREATE TABLE u (x INTEGER NOT NULL)", "would be lost"),
        ("EXPLAIN ANALYZE CREATE TABLE u AS FROM t", "would not store"),
        ("EXPLAIN (ANALYZE) CREATE TABLE u AS FROM t", "would not store"),
        ("PREPARE p AS FROM t", "pass parameters"),
        ("CREATE MACRO m() AS 1", "would be lost.*CREATE TEMP MACRO"),
        ("CREATE SCHEMA s", "would be lost"),
        ("INSERT INTO t FROM t RETURNING n", "RETURNING is not supported"),
        ("INSERT INTO t (time) FROM t", "values for 1 columns"),
        ("INSERT INTO t (tme) SELECT time FROM t", "Did you mean 'time'"),
        ("MERGE INTO t USING t u ON true WHEN MATCHED THEN DELETE", "stored table"),
        ("ALTER TABLE t ALTER COLUMN n TYPE DOUBLE", "can add, drop or rename"),
        ("EXPORT DATABASE 'x'", "not supported"),
        ("DROP TABLE nope", "no table 'nope'"),
        ("FROM tt", "no table 'tt'. Did you mean 't'"),
        ("SELECT prize FROM t", 'column "prize" not found'),
        ("SELEC 1", "syntax error"),
        ("SELECT $a", "a"),
    ],
)
def test_what_cannot_be_kept_is_refused(db, statement, message):
    with pytest.raises(splaydb.Error, match=message):
        db.sql(statement)
    assert db.sql("SHOW TABLES")["name"].to_list() == db.tables == ["t"]
    assert_frame_equal(db["t"].read(), in_store_order(ticks(100)))


def test_tables_can_be_listed_and_described(db):
    assert db.sql("DESCRIBE t")["column_name"].to_list() == db["t"].columns
    assert db.sql("FROM pragma_table_info('t')")["name"].to_list() == db["t"].columns
    query = "SELECT column_name FROM information_schema.columns WHERE table_name = 't'"
    assert db.sql(query).to_series().to_list() == db["t"].columns
    assert "splaydb_scan" in db.explain(
        "SELECT acf(price) FROM t WHERE sym = $s", {"s": "A"}
    ).lower().replace(" ", "_")


def test_a_temporary_table_hides_a_stored_one(db):
    db.sql("CREATE TEMP TABLE t AS FROM range(3) r(x); INSERT INTO t VALUES (7)")
    assert db.sql("SELECT sparkline(x ORDER BY x) FROM t").item() == "▁▂▃█"
    assert db.sql("DROP TABLE t; SELECT count(*) FROM t").item() == 100


def test_copy_to_a_file(db, tmp_path):
    query = "SELECT sym, sparkline(price) AS s FROM t GROUP BY sym ORDER BY sym"
    db.sql(f"COPY ({query}) TO '{tmp_path / 'out.parquet'}'")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), db.sql(query))


def test_each_statement_sees_the_latest_commit(db):
    db.sql("CREATE TEMP VIEW v AS FROM t")
    for rows in (100, 110):
        for query in ("SELECT count(*) FROM v", "SELECT count(*) FROM t"):
            assert db.sql(query).item() == rows
        db.write("t", ticks(10))


def test_the_time_zone_belongs_to_the_data_set(tmp_path):
    query = "SELECT hour(TIMESTAMPTZ '2024-01-02 12:00:00+00')"
    for given, hour in [(None, 12), ("Asia/Tokyo", 21), (None, 21)]:
        with splaydb.connect(tmp_path, timezone=given) as db:
            assert db.sql(query).item() == hour


def test_parameters_and_results_keep_their_types(db):
    given = [
        np.int64(3),
        np.array([1.5]),
        np.datetime64("2024-01-02"),
        dt.timedelta(2, 3),
        "x'); --",
    ]
    assert db.sql("SELECT ?, ?, ?, ?, ?", given).row(0) == (
        3,
        [1.5],
        dt.date(2024, 1, 2),
        *given[3:],
    )
    result = db.sql(
        "SELECT sum(1) a, 1::DECIMAL(38, 0) a, 2::HUGEINT << 70, [{'i': INTERVAL 1 DAY}]"
    )
    assert result.dtypes[:3] == [pl.Int64, pl.Decimal(38, 0), pl.Int128]
    assert result.row(0) == (1, 1, 2**71, [{"i": dt.timedelta(1)}])
    with pytest.raises(splaydb.QueryError, match="counts months"):
        db.sql("SELECT INTERVAL 1 MONTH")
    for value in ("md5_number('b')", "[TIMETZ '10:00:00+05']", "{a: '101'::BIT}", "1::VARIANT"):
        with pytest.raises(splaydb.QueryError, match=r"cast it|VARIANT"):
            db.sql(f"SELECT {value}")


def test_an_interval_may_be_too_long_for_nanoseconds(db):
    spans = [dt.timedelta(days, microseconds=7) for days in (-(10**7), -1, 0, 110_000, 10**7)]
    db.write("spans", {"span": [*spans, None]})
    found = db.sql("SELECT span + INTERVAL 1 DAY, [span] FROM spans").rows()
    assert found == [*((span + dt.timedelta(1), [span]) for span in spans), (None, [None])]
    with pytest.raises(splaydb.QueryError, match="too many days"):
        db.sql("SELECT to_days(200_000_000)")


def test_threads_share_a_database_and_nothing_is_left_held(db):
    db.write("t", ticks(150_000))
    query = "SELECT adf(price), fit_kmeans([price], k := 2) FROM t GROUP BY sym ORDER BY sym"
    expected, held = db.sql(query), len(callbacks._held)
    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(db.sql, [query] * 16):
            assert_frame_equal(result, expected, check_exact=True)
    assert len(callbacks._held) <= held


@pytest.mark.parametrize(
    "query",
    [
        "SELECT vwap(i, i) FROM range({}000000) r(i)",
        "SELECT fit_kmeans([sin(i)], k := 100, restarts := 10000) FROM range({}) r(i)",
    ],
)
def test_ctrl_c_stops_a_query_and_keeps_the_session(db, query):
    """Each would run for hours."""
    db.sql(query.format(2)), db.sql("SELECT fit_kmeans([1], k := 1)")
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        db.sql(query.format(500_000))
    assert db.sql("SELECT count(*) FROM t").item() == 100


def test_our_functions_work_in_macros(db):
    db.sql("CREATE TEMP MACRO v(p, s) AS vwap(p, s)")
    db.sql("CREATE TEMP MACRO a(x, t, n) AS acf(x, lags := n ORDER BY t)")
    db.sql("CREATE TEMP MACRO p(m, f) AS predict(m, f)")
    fit = "fit_ridge([price], size), [1]"
    query = "SELECT {}(price, size), {}, {}({}) FROM t"
    direct = db.sql(query.format("vwap", "acf(price, lags := 2 ORDER BY n)", "predict", fit))
    assert db.sql(query.format("v", "a(price, n, 2)", "p", fit)).rows() == direct.rows()


def test_insert_appends_as_write_does(db):
    db.sql(
        "CREATE TABLE u WITH (time = 'time', by = 'sym') AS SELECT time, sym, size FROM t LIMIT 0"
    )
    assert db.sql("INSERT INTO u VALUES ('2024-01-02 09:30:00.000000001', 'A', 1)").item() == 1
    db.sql("INSERT INTO u (sym, time) VALUES (?, ?)", ["A", "2024-01-03"])
    db.sql(
        """WITH x AS (SELECT 2.75 AS size)
           INSERT INTO u BY NAME SELECT *, 'A' AS sym, '2024-01-04' AS time FROM x"""
    )
    db.sql("INSERT INTO u FROM u WHERE size = 1")
    with pytest.raises(splaydb.Error, match="size"):
        db.sql("INSERT INTO u VALUES ('2024-01-05', 'A', 'many')")
    stored = db["u"].read()
    assert stored["size"].to_list() == [1, 1, None, 2.75]
    assert stored["time"].dt.nanosecond().to_list() == [1, 1, 0, 0]


def test_a_query_that_fails_late_stores_nothing(db):
    rows = "SELECT if(i < 1_200_000, i, error('too far')) AS i FROM range(1_300_000) r(i)"
    with pytest.raises(splaydb.QueryError, match="too far"):
        db.sql(f"CREATE OR REPLACE TABLE t AS {rows}")
    assert db["t"].read().height == 100


@pytest.mark.parametrize(
    "query",
    [
        "TABLE {}",
        "FROM main.{}",
        "FROM z: {}",
        "FROM query_table(['{}'])",
        "FROM query('FROM {}')",
        "PIVOT_WIDER {} ON k USING max(x)",
        "SELECT value FROM (PIVOT_LONGER {} ON x)",
    ],
)
def test_a_frame_or_a_view_is_found_wherever_a_table_can_stand(db, query):
    db.write("hidden", {"k": ["a"], "x": [1]})
    db.sql("CREATE VIEW shown AS SELECT 'a' AS k, 3 AS x")
    frames = {"hidden": {"k": ["a"], "x": [2]}}
    assert db.sql(query.format("hidden"), tables=frames).item(0, -1) == 2
    assert db.sql(query.format("shown")).item(0, -1) == 3


def test_a_view_can_share_its_name_with_a_column_or_a_function(db):
    db.write("ticks", {"k": ["a"], "price": [4.0]})
    db.sql("CREATE VIEW vwap AS SELECT k, vwap(price, 1) AS p FROM ticks GROUP BY k")
    db.sql("CREATE VIEW price AS SELECT k, price FROM ticks")
    assert db.sql("FROM vwap").rows() == db.sql("FROM main.price").rows() == [("a", 4.0)]
    assert db.sql("DESCRIBE vwap")["column_name"].to_list() == ["k", "p"]
    db.sql("CREATE TABLE gone AS SELECT 1; CREATE VIEW k AS FROM gone; DROP TABLE gone")
    assert db.sql("SELECT price, k FROM ticks").rows() == [(4.0, "a")]


@pytest.mark.parametrize("verb", ["SHOW", "DESC"])
def test_a_frame_is_described_in_place_of_the_table_that_it_hides(db, verb):
    db.write("hidden", {"x": [1]})
    assert db.sql(f"{verb} hidden", tables={"hidden": {"y": [2]}}).item(0, 0) == "y"
