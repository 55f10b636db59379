import datetime as dt
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import every_type, in_store_order, ticks
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import splaydb
from splaydb.partitions.files import ColumnFiles


@pytest.mark.parametrize("repeats", [1, 3000])
@pytest.mark.parametrize("keys", [1, 7, 1001])
def test_every_type_reaches_sql(db, repeats, keys):
    frame = every_type(repeats).with_columns(k=pl.int_range(pl.len()) * 31 % keys)
    db.write("t", frame, by="k")
    db.write("t", frame.head(3))
    expected = pl.concat([frame, frame.head(3)]).sort("k", maintain_order=True)
    assert_frame_equal(db.sql("FROM t"), expected)
    assert_frame_equal(db.sql("FROM t WHERE k % 2 = 0"), expected.filter(pl.col("k") % 2 == 0))
    db.sql("CREATE TABLE again AS FROM t")
    assert_frame_equal(db["again"].read(), expected)


@pytest.mark.parametrize("source", ["t", "frame"])
def test_what_a_null_hides_does_not_reach_duckdb(db, source):
    def unless(step, values):
        return pl.when(i % step != 1).then(values)

    i, rows = pl.col("i"), pl.DataFrame({"i": range(5000)})
    pair = unless(3, pl.concat_list(i, i + 1.0))
    frame = rows.with_columns(
        k=i % 7, pair=pair, deep=unless(4, pl.concat_list(unless(5, pl.struct(i, pair=pair))))
    )[3:]
    db.write("t", frame, by="k")
    found = db.sql(
        f"""SELECT list_inner_product(pair, [-1, 1]) gap, pair, deep,
                   [list_inner_product(x.pair, [-1, 1]) FOR x IN deep] gaps, [x.i FOR x IN deep] own
            FROM {source} ORDER BY i"""
    )
    assert found.select("pair", "deep").rows() == frame.select("pair", "deep").rows()
    for n, (gap, gaps, own) in enumerate(found.select("gap", "gaps", "own").rows(), 3):
        assert gap == (None if n % 3 == 1 else 1)
        assert gaps == (None if n % 4 == 1 else [None if n % 5 == 1 else gap])
        assert own == (None if n % 4 == 1 else [None if n % 5 == 1 else n])


def test_coarse_and_fine_units_keep_their_values(db):
    ticks = pl.Series([1500, None, -2500])
    frame = pl.DataFrame(
        {"z": ticks.cast(pl.Datetime("ms", "UTC")), "ms": ticks.cast(pl.Duration("ms"))}
    )
    frame = frame.with_columns(ns=pl.col("ms").dt.cast_time_unit("ns"))
    db.write("t", frame)
    assert db.sql("FROM t").rows() == frame.rows()


@pytest.mark.parametrize(
    "keys",
    [
        ("A", "a key of more than twelve bytes", "twelve bytes", "", None),
        tuple(f"K{i}" for i in range(5000)),
        pl.Series([3, -2, None], dtype=pl.Int16),
        pl.Series([2**64 - 1, 0], dtype=pl.UInt64),
    ],
)
def test_a_parallel_scan_keeps_the_stored_order(db, keys):
    frame = ticks(400_000, keys=keys)
    db.write("t", frame[:399_000], time="time", by="sym", partition="day")
    db.write("t", frame[399_000:])
    db.sql("SET threads = 8")
    expected = in_store_order(frame)
    assert_frame_equal(db.sql("FROM t"), expected)
    assert_frame_equal(db.sql("FROM t LIMIT 5 OFFSET 300000"), expected[300_000:300_005])
    totals = db.sql("SELECT sym, sum(size) AS size FROM t GROUP BY sym")
    assert_frame_equal(totals, frame.group_by("sym").agg(pl.sum("size")), check_row_order=False)


def test_empty_tables(db):
    db.write("t", ticks(0), time="time", by="sym")
    assert_frame_equal(db.sql("FROM t"), ticks(0))
    assert db.sql("SELECT count(*), sparkline(price), vwap(price, size) FROM t").row(0) == (
        0,
        None,
        None,
    )


TIME_TYPES = [
    pl.Date(),
    *(pl.Datetime(unit, zone) for unit in ("ms", "us", "ns") for zone in (None, "Asia/Tokyo")),
]


@pytest.fixture(scope="module", params=["UTC", "America/New_York"])
def twins(request):
    """The same tables in splaydb and in stock DuckDB, over a change of clocks and of years."""
    starts = ("2024-11-01", "2024-12-30")
    frame = pl.concat(ticks(300, keys=("A", "B", "c", None), days=4, start=s) for s in starts)
    with splaydb.connect(timezone=request.param) as db, duckdb.connect() as duck:
        duck.sql(f"SET TimeZone = '{request.param}'")
        for i, dtype in enumerate(TIME_TYPES):
            typed = frame.with_columns(pl.col("time").cast(dtype), n=pl.int_range(pl.len()))
            db.write(f"t{i}", typed[:500], time="time", by="sym", partition=["day", "month"][i % 2])
            db.write(f"t{i}", typed[500:])
            kind = db.sql(f"SELECT typeof(time) FROM t{i} LIMIT 1").item()
            # Stock DuckDB ignores the zone when it compares this type with a zoneless time.
            kind = kind.replace("TIMESTAMPTZ_NS", "TIMESTAMPTZ")
            duck.sql(f"CREATE TABLE t{i} AS SELECT * REPLACE (time::{kind} AS time) FROM typed")
        yield db, duck


moments = st.builds(
    lambda day, hour, kind: f"'{day} {hour:02}:00:00'{kind}",
    st.sampled_from(["2024-11-02", "2024-11-03", "2024-11-04", "2024-12-31", "2025-01-01"]),
    st.sampled_from([0, 1, 2, 5, 15, 23]),
    st.sampled_from(["", "", "::TIMESTAMP", "::TIMESTAMP::DATE", "::TIMESTAMPTZ"]),
) | st.sampled_from(["'infinity'", "NULL"])
times = st.sampled_from(
    [
        "time",
        "time",
        "time::DATE",
        "time::TIMESTAMP",
        "time::TIMESTAMPTZ",
        "date_trunc('day', time)",
    ]
)
operators = st.sampled_from(["=", "<", "<=", ">", ">=", "<>"])
keys = st.sampled_from(["'A'", "'B'", "'C'", "'c'", "NULL"])
conditions = st.recursive(
    st.one_of(
        st.builds("{} {} {}".format, times, operators, moments),
        st.builds("{2} {1} {0}".format, times, operators, moments),
        st.builds("{} BETWEEN {} AND {}".format, times, moments, moments),
        st.builds("{} IN ({}, {})".format, times, moments, moments),
        st.builds("year(time) {} {}".format, operators, st.sampled_from([2024, 2025])),
        st.builds("{} {} {}".format, st.sampled_from(["sym", "upper(sym)"]), operators, keys),
        st.builds("sym {} ({}, {})".format, st.sampled_from(["IN", "NOT IN"]), keys, keys),
        st.sampled_from(["sym IS NULL", "size > 50", "sym = 'C' COLLATE NOCASE", "hour(time) = 1"]),
    ),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["AND", "AND", "OR"]), inner)
        | st.builds("NOT ({})".format, inner)
    ),
    max_leaves=4,
)
shapes = st.sampled_from(
    [
        "SELECT n FROM {t} WHERE {0}",
        "SELECT n FROM (FROM {t} WHERE {0}) WHERE {1}",
        "SELECT n FROM {t} WHERE {0} UNION ALL SELECT n FROM {t} WHERE {1}",
        "WITH c AS (FROM {t}) SELECT n FROM c WHERE {0} UNION ALL SELECT n FROM c WHERE {1}",
        "SELECT count(*) FROM {t} WHERE {0} UNION ALL SELECT count(*) FROM {t} WHERE {1}",
        "SELECT b.n FROM (FROM {t} WHERE {0}) a FULL JOIN (FROM {t} WHERE {1}) b USING (n)",
        "SELECT n - m FROM (SELECT *, max(n) OVER (PARTITION BY sym) m FROM {t}) WHERE {0}",
    ]
)


@settings(max_examples=600)
@given(st.integers(0, len(TIME_TYPES) - 1), shapes, conditions, conditions)
def test_filters_give_what_duckdb_gives(twins, table, shape, first, second):
    db, duck = twins
    query = f"FROM ({shape.format(first, second, t=f't{table}')}) ORDER BY 1"
    try:
        expected = duck.sql(query).fetchall()
    except duckdb.BinderException:
        return
    assert db.sql(query).rows() == expected


@pytest.fixture
def loads(monkeypatch):
    """The (day of the month, column) of each file that is used."""
    seen, real = set(), ColumnFiles.load

    def load(self, schema, segment, column):
        seen.add(((dt.date(1970, 1, 1) + dt.timedelta(segment.partition)).day, column.name))
        return real(self, schema, segment, column)

    monkeypatch.setattr(ColumnFiles, "load", load)
    return seen


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize(
    ("condition", "parameters", "days"),
    [
        ("time >= '2024-01-03' AND time < '2024-01-04'", None, {3}),
        ("time::DATE = '2024-01-03'", None, {3}),
        ("date_trunc('day', time) = '2024-01-03'", None, {3}),
        ("time::DATE IN ('2024-01-02', '2024-01-05')", None, {2, 5}),
        ("time::DATE = $day", {"day": dt.date(2024, 1, 4)}, {4}),
        ("time BETWEEN ? AND ?", [dt.datetime(2024, 1, 3, 1), dt.datetime(2024, 1, 4, 9)], {3, 4}),
        ("year(time) = 2023", None, set()),
        ("sym = 'only 4'", None, {4}),
        ("sym = $s", {"s": "only 2"}, {2}),
        ("sym IN ($1, $2)", ["only 2", "only 5"], {2, 5}),
        ("sym IN $s", {"s": ["only 2", "only 5"]}, {2, 5}),
        ("sym IN ('only 3', 'a', 'b', 'c', 'd', 'e', 'f', 'g')", None, {3}),
        ("sym = 'only 3' OR sym = 'only 4'", None, {3, 4}),
    ],
)
def test_only_what_is_needed_is_read(tmp_path, loads, zone, condition, parameters, days):
    frame = ticks(400, days=4).with_columns(
        pl.col("time") + pl.duration(minutes=10), sym=pl.format("only {}", pl.col("time").dt.day())
    )
    with splaydb.connect(tmp_path, timezone=zone) as db:
        db.write("t", frame, time="time", by="sym", partition="day", timezone=zone)
        result = db.sql(f"SELECT sum(price) FROM t WHERE {condition}", parameters)
    assert {day for day, _ in loads} == days
    assert {name for _, name in loads} <= {"price", "time"}
    assert (result.item() is None) == (not days)


def test_only_the_selected_rows_reach_duckdb(db):
    frame = ticks(9000)
    db.write("t", frame, time="time", by="sym", partition="year")
    query = "SELECT n FROM t WHERE sym = 'B' AND time > '2024-01-04 20:30'"
    plan = db.sql(f"EXPLAIN (ANALYZE, FORMAT json) {query}").item(0, 1)
    scan = json.loads(plan)["operator"][0]
    while scan.get("children"):
        scan = scan["children"][0]
    wanted = frame.filter(pl.col("sym") == "B", pl.col("time") > dt.datetime(2024, 1, 4, 20, 30))
    assert scan["intermediate_rows"] == wanted.height > 0


def test_nanoseconds(db):
    times = [f"2025-06-30T10:00:00.00000000{i}" for i in (1, 2, 3)]
    times += ["2025-06-30T15:59:59.999999999", "2025-06-30T23:59:59.999999999"]
    db.write("t", {"time": np.array(times, "M8[ns]")}, time="time", partition="day")
    db.write("z", db["t"].read(), time="time", partition="day", timezone="UTC")
    for table in "tz":
        assert db[table].partitions == [dt.date(2025, 6, 30)]
        for condition, parameter, count in [
            ("time = '2025-06-30 10:00:00.000000002'", None, 1),
            ("time > '2025-06-30 10:00:00.000000002'", None, 3),
            (
                "time = ?",
                np.datetime64(times[1]) if table == "t" else pd.Timestamp(times[1], tz="UTC"),
                1,
            ),
            ("time::DATE = '2025-06-30'", None, 5),
            ("date_trunc('day', time) = '2025-06-30'", None, 5),
            ("time_bucket(INTERVAL 1 MINUTE, time) = '2025-06-30 23:59'", None, 1),
            ("time::TIME < '16:00'", None, 4),
            ("time::TIME_NS > TIME '10:00'", None, 5),
        ]:
            query = f"SELECT count(*) FROM {table} WHERE {condition}"
            assert db.sql(query, parameter and [parameter]).item() == count, query


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_zoned_times_follow_the_data_sets_zone(tmp_path, unit):
    zone = "America/New_York"
    days = dt.datetime(2025, 3, 8), dt.datetime(2025, 3, 11)
    hours = pl.datetime_range(
        *days, "1h", closed="left", time_unit=unit, time_zone=zone, eager=True
    )
    with splaydb.connect(tmp_path, timezone=zone) as db:
        db.write("t", {"time": hours}, time="time", partition="day")
        for condition, count in [
            ("time >= TIMESTAMP '2025-03-10 10:00'", 14),
            ("time >= DATE '2025-03-10'", 24),
            ("time >= time::DATE + TIME '22:00'", 6),
            ("time::TIME >= '22:00'", 6),
            ("time::TIMESTAMP_S = '2025-03-10 23:00'", 1),
            ("time_bucket('1 day', time) = '2025-03-09'", 23),
            ("time = (SELECT time_bucket(INTERVAL 1 DAY, max(time)) FROM t) AND hour(time) = 0", 1),
            ("time::TIMESTAMP_MS = '2025-03-10 23:00'", 1),
        ]:
            assert db.sql(f"SELECT count(*) FROM t WHERE {condition}").item() == count, condition
        bars = db.sql(
            "SELECT time_bucket(INTERVAL 1 DAY, time), count(*) FROM t GROUP BY 1 ORDER BY 1"
        )
        assert [(start.hour, count) for start, count in bars.rows()] == [(0, 24), (0, 23), (0, 24)]
        repeated = "unnest(['2025-11-02 05:30Z', '2025-11-02 06:30Z']::TIMESTAMPTZ[]) r(t)"
        starts = db.sql(f"SELECT time_bucket('1 hour', t) FROM {repeated}").to_series()
        assert starts.dt.convert_time_zone("UTC").dt.hour().to_list() == [5, 6]


@pytest.mark.parametrize(
    "kind", ["DATE", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS"]
)
def test_zoneless_buckets_are_duckdbs(tmp_path, kind):
    query = f"SELECT time_bucket(INTERVAL 2 DAY, '2025-03-09 23:00'::{kind})"
    with splaydb.connect(tmp_path, timezone="Asia/Tokyo") as db:
        assert_frame_equal(db.sql(query), duckdb.sql(query).pl())


def test_other_connections_see_nothing_of_ours(db):
    assert db.sql("SELECT vwap(2, 3)").item() == 2
    with duckdb.connect() as own, pytest.raises(duckdb.CatalogException):
        own.sql("SELECT vwap(2, 3)")
