"""SQL whose meaning a rewrite could easily change, against stock DuckDB."""

import datetime as dt

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tick_tables import PIECE_ROWS, answer

import splaydb

START = dt.datetime(2025, 3, 7, 23, 59, 57)
TABLES = {
    "trade": ([0, 1, 2, 4, 5, 7], "ABABAA", [1.0, 5, 3, None, 2, -4], [10, 20, 30, 40, None, 7]),
    "quote": ([-1, 1, 2, 3, 6], "AABCA", [1.5, 2.5, None, 4.5, 0.5], [1, 2, 3, 4, 5]),
}
LAG = "lag(price) OVER (PARTITION BY sym ORDER BY time) AS before"
LATEST = "QUALIFY row_number() OVER (PARTITION BY sym ORDER BY time DESC) = 1"
ON = "ASOF LEFT JOIN quote q ON t.sym = q.sym AND"


@pytest.fixture
def both(db):
    with duckdb.connect() as stock:
        for name, (seconds, keys, prices, sizes) in TABLES.items():
            times = [START + dt.timedelta(seconds=each) for each in seconds]
            frame = pl.DataFrame({"time": times, "sym": list(keys), "price": prices, "size": sizes})
            db.write(name, frame, time="time", by="sym", partition="day")
            stock.from_arrow(frame.to_arrow()).create(name)
        yield db, stock


@pytest.mark.parametrize(
    "script",
    [
        "SELECT sym, last(price ORDER BY time) FROM trade GROUP BY sym HAVING sym = 'A'",
        f"FROM trade {LATEST} AND sym <> 'A'",
        """SELECT sym, count(*) FROM (SELECT regexp_split_to_table(sym || ' x', ' '), * FROM trade)
           GROUP BY sym""",
        "SELECT sym, last(price ORDER BY time), wavg(price, size) FROM trade GROUP BY sym",
        "CREATE TEMP MACRO many(x) AS count(x); SELECT max(time), many(price) FROM trade",
        """CREATE TEMP MACRO total() AS count(*) OVER ();
           SELECT price, total() FROM trade ORDER BY time DESC LIMIT 1""",
        "CREATE TEMP MACRO abs(x) AS x + 100; SELECT sym, sum(abs(price)) FROM trade GROUP BY sym",
        "SELECT sym, time::DATE, min(time::TIME), max(time::TIMESTAMP_S) FROM trade GROUP BY ALL",
        f"SELECT t.size, q.size AS found FROM trade t {ON} t.time::TIMESTAMP_S >= q.time",
        f"SELECT price, {LAG} FROM (SELECT 1 AS k, * FROM trade) ORDER BY k, time DESC LIMIT 2",
        f"SELECT DISTINCT ON (k) price FROM (SELECT 1 AS k, {LAG}, * FROM trade) ORDER BY time",
        f"SELECT k, count(*) FROM (SELECT 'x' AS k, {LAG} FROM trade) WHERE false GROUP BY ALL",
        f"SELECT size::TINYINT * k AS x, {LAG} FROM (SELECT 100 AS k, * FROM trade)",
        """CREATE TEMP MACRO highs() AS TABLE SELECT sym, max(price) FROM trade GROUP BY sym;
           FROM highs()""",
        "SELECT (SELECT max(time) FROM trade), 'A' IN (SELECT sym FROM trade GROUP BY sym)",
        """CREATE TEMP VIEW a AS SELECT 1 AS x; CREATE TEMP VIEW b AS FROM a;
           CREATE OR REPLACE TEMP VIEW a AS SELECT 2 AS x; SELECT temp.b.x FROM temp.b""",
        f"""SELECT t.time, q.price FROM (SELECT lower(sym) COLLATE nocase AS sym, time FROM trade) t
            {ON} t.time >= q.time""",
        """WITH trade AS (FROM quote)
           SELECT sym, max(size), (SELECT count(*) FROM query_table('trade')) AS n
           FROM trade GROUP BY sym""",
        """SET VARIABLE n = 2; SELECT time,
           lag(price, getvariable('n')) OVER (PARTITION BY sym ORDER BY time) AS x FROM trade""",
        f"SELECT alias(price), {LAG} FROM trade",
    ],
)
def test_as_in_stock_duckdb(both, script):
    db, stock = both
    ours, theirs = db.sql(script), stock.sql(script).pl()
    assert_frame_equal(ours, theirs, check_row_order=False, check_dtypes=False)


@pytest.mark.parametrize("statement", ["CREATE OR REPLACE TABLE o AS", "INSERT INTO o"])
def test_values_that_kernels_cannot_hold_may_come_late(db, monkeypatch, statement):
    monkeypatch.setattr(PIECE_ROWS, 1)
    days = pl.date_range(dt.date(2024, 1, 1), dt.date(2024, 1, 30), eager=True)
    values = pl.Series([1] * 29 + [2**63], dtype=pl.UInt64)
    db.write("t", {"time": days, "v": values}, time="time", partition="day")
    db.write("o", {"high": values[:0]})
    db.sql(f"{statement} SELECT max(v) OVER (ORDER BY time) AS high FROM t")
    assert db["o"].read()["high"].to_list() == values.to_list()


def test_integer_times_near_their_limit(db):
    db.write("t", {"time": pl.Series([55, 255], dtype=pl.UInt8), "x": [1, 2]}, time="time")
    assert db.sql("SELECT time FROM fill_gaps('t', every := 100)")["time"].to_list() == [
        55,
        155,
        255,
    ]
    joined = "FROM window_join('t', 't', before := 200, after := 10, aggregates := ['sum(x) AS s'])"
    assert answer(db, joined)["s"].sort().to_list() == [1, 3]


def test_a_day_whose_clocks_go_back_across_midnight(tmp_path):
    start = dt.datetime(2006, 10, 28, tzinfo=dt.UTC)
    times = pl.Series([start + dt.timedelta(minutes=23 * i) for i in range(200)])
    days = times.dt.convert_time_zone("America/St_Johns").dt.date()
    with splaydb.connect(tmp_path, timezone="America/St_Johns") as db:
        db.write("t", {"time": times, "sym": ["A"] * 200}, time="time", by="sym")
        counted = "SELECT sym, count(*) FROM t WHERE time::DATE = '2006-10-29' GROUP BY sym"
        assert db.sql(counted).row(0) == ("A", (days == dt.date(2006, 10, 29)).sum())


@pytest.mark.parametrize(
    "condition",
    [
        "t.time >= q.time AND t.time - q.time <= '1 second'",
        "t.time >= q.time AND q.time >= t.time - INTERVAL 1 SECOND",
        "q.time + INTERVAL 1 SECOND >= t.time AND q.time <= t.time",
        "q.time BETWEEN t.time - INTERVAL 1 SECOND AND t.time",
        "t.time >= q.time AND date_diff('second', q.time, t.time) < 2",
    ],
)
@pytest.mark.parametrize(
    "right",
    [
        "quote",
        "(FROM quote ORDER BY size)",
        "(SELECT sym, time, max(size) AS size FROM quote GROUP BY ALL)",
    ],
)
def test_spellings_of_a_tolerance(both, condition, right):
    query = f"SELECT t.time, q.size FROM trade t {ON.replace('quote', right)} {condition}"
    found = answer(both[0], query, "kernel: as-of join").sort("time")["size"]
    assert found.to_list() == [1, None, 2, None, None, 5]


@pytest.mark.parametrize(
    "bucket",
    ["time_bucket(INTERVAL 2 SECOND, time) + INTERVAL 2 SECOND", "date_trunc('hour', time)::DATE"],
)
def test_a_bucket_with_another_label(both, bucket):
    query = f"SELECT sym, {bucket} AS bucket, max(price) AS high FROM trade GROUP BY ALL"
    ours = answer(both[0], query, "kernel: groups")
    assert_frame_equal(ours, both[1].sql(query).pl(), check_row_order=False)


def test_the_latest_row_by_its_number(both):
    numbered = "SELECT *, row_number() OVER (PARTITION BY sym ORDER BY time DESC) AS rn FROM trade"
    found = answer(
        both[0], f"SELECT size, rn FROM ({numbered}) WHERE rn = 1", "kernel: latest rows"
    )
    assert sorted(found.rows()) == [(7, 1), (40, 1)]


@pytest.mark.parametrize(
    "call", ["last(n ORDER BY time)", "first(n ORDER BY time DESC)", "last(n)"]
)
@pytest.mark.parametrize("listed", ["", "IN ('A', 'B')"])
def test_a_pivot_closes_with_the_last_tick(db, call, listed):
    n = pl.int_range(300_000, eager=True)
    db.write("t", {"time": n // 50_000, "sym": ["A", "B"] * 150_000, "n": n}, time="time", by="sym")
    pivot = f"PIVOT (SELECT *, time // 3 AS bar FROM t) ON sym {listed} USING {call} GROUP BY bar"
    assert db.sql(pivot).sort("bar").rows() == [(0, 149_998, 149_999), (1, 299_998, 299_999)]


def test_keys_are_never_mixed_unasked(both):
    db, frames = both[0], {"l": both[0]["trade"].read(), "r": both[0]["quote"].read()}
    joined = "FROM window_join({}, before := '1 hour', aggregates := ['max(price) AS high'])"
    for query in (joined.format("l, r"), "FROM fill_gaps(l, every := '1 second')"):
        with pytest.raises(splaydb.OptionError, match=r"by := 'sym'"):
            db.sql(query, tables=frames)
    db.write("unkeyed", frames["r"], time="time")
    db.write("index", frames["r"].drop("sym"), time="time")
    expected = db.sql(joined.format("trade, quote"))
    assert_frame_equal(db.sql(joined.format("trade, unkeyed")), expected, check_row_order=False)
    assert db.sql(joined.format("trade, index"))["high"].max() == 4.5
