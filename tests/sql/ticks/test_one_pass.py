"""Formulas, filters and aggregates that run together, on groups around the length of a block."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tick_tables import MANY_ROWS, PIECE_ROWS, answer, listed

import splaydb
from splaydb.engine.ticks.cells import cut_into_cells
from splaydb.engine.ticks.quantiles import group_quantiles
from splaydb.engine.ticks.words import NULL

SIZES = [1, 2, 15, 16, 17, 255, 256, 257, 3, 512, 700, 1, 240, 31, 2000]
NUMBERS = ["x", "gappy", "tiny", "small", "medium", "big", "cost", "x * big", "medium * small::INT"]
NUMBERS += ["cost * tiny", "x / tiny", "CASE WHEN tiny <> 0 THEN gappy / tiny END", "single"]
FILTERS = ["true", "tiny <> 0", "flag", "x > 24.7", "x < 0", "flag OR x * small > 900", "n > 4000"]


def rows():
    rng, count = np.random.default_rng(0), sum(SIZES)
    frame = pl.DataFrame(
        {
            "time": np.datetime64("2024-01-30", "ns") + rng.integers(0, 4 * 86_400, count) * 10**9,
            "sym": np.repeat(np.arange(len(SIZES)), SIZES),
            "n": np.arange(count),
            "x": rng.integers(0, 100, count) / 4,
            "gappy": rng.choice(
                [1.5, -2.0, 0.0, np.nan, np.inf], count, p=[0.33] * 3 + [0.005] * 2
            ),
            "tiny": rng.integers(-3, 4, count, np.int8),
            "small": rng.integers(-99, 99, count, np.int16),
            "medium": rng.integers(-(10**6), 10**6, count, np.int32),
            "big": rng.integers(-(2**40), 2**40, count),
            "flag": rng.random(count) < 0.5,
        }
    ).with_columns(cost=pl.col("x").cast(pl.Decimal(9, 2)), single=pl.col("x").cast(pl.Float32))
    return frame.with_columns(
        pl.when(pl.Series(rng.random(count) < 0.8)).then(name)
        for name in ("gappy", "small", "cost", "flag")
    )


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with splaydb.connect(tmp_path_factory.mktemp("one pass")) as db:
        db.write("t", rows(), time="time", by="sym", partition="month")
        db.write("whole", rows(), time="time", by="sym", partition="none")
        yield db


@pytest.fixture(autouse=True)
def as_large(monkeypatch):
    monkeypatch.setattr(MANY_ROWS, 0)


@pytest.fixture
def seeded(cases, monkeypatch):
    def seeded(count):
        for rng in cases(count):
            monkeypatch.setattr(MANY_ROWS, 0)
            monkeypatch.setattr(PIECE_ROWS, rng.choice([1000, 500_000]))
            yield rng

    return seeded


def test_generated_aggregates(stored, seeded):
    for rng in seeded(20):
        calls = [f"{f}({rng.choice(NUMBERS)})" for f in ("sum", "avg", "min", "max", "count")]
        calls += ["count(*)", "max(time)", "vwap(gappy, abs(small))", "vwap(cost, x)"]
        calls += [f"{f} FILTER ({rng.choice(FILTERS)})" for f in ("count(*)", "sum(big)")]
        calls = ["min(n)", *rng.sample(calls, 5), *rng.choice([[], [], ["stddev(x * 2)"]])]
        groups = rng.choice(["", "sym,", "sym, time::DATE,", "date_trunc('minute', time),"])
        rest = f"FROM {rng.choice(['t', 'whole'])} WHERE {rng.choice(FILTERS)} GROUP BY ALL"
        answer(stored, f"SELECT {groups} {listed(calls)} {rest}", *["kernel"] * bool(groups))


def test_rows_with_gaps_between_their_keys(stored, seeded):
    calls = "count(*), sum(cost), max(gappy), avg(x / tiny) FILTER (flag), count(small), min(n)"
    for rng in seeded(6):
        where = rng.choice(
            ["sym IN (0, 7, 9, 10, 14)", "sym > 8 AND time >= '2024-01-31 07:00:00'"]
        )
        groups = rng.choice(["sym", "sym, date_trunc('hour', time)", "sym, year(time)"])
        rest = f"FROM whole WHERE {where} AND {rng.choice(FILTERS)} GROUP BY ALL"
        answer(stored, f"SELECT {groups}, {calls} {rest}", "kernel")
        answer(stored, f"SELECT {groups}, min(n), sum(x * big * sym) {rest}", "kernel")


def test_generated_limits(stored, seeded):
    for rng in seeded(20):
        key = rng.choice(["x", "gappy", "small", "x * big", "gappy * tiny", "x / tiny", "time"])
        key += rng.choice(["", " DESC"]) + rng.choice([" NULLS FIRST", " NULLS LAST"])
        query = f"SELECT n FROM whole WHERE {rng.choice(FILTERS)} ORDER BY {key}, n"
        query += f" LIMIT {rng.choice([1, 7, 30, 900])}"
        assert_frame_equal(stored.sql(query), stored.sql(query, kernels=False))


def test_sums_do_not_depend_on_the_threads(stored, monkeypatch):
    monkeypatch.setattr(PIECE_ROWS, 1000)
    query = "SELECT sym, sum(big / 7), avg(x / tiny) FROM whole WHERE tiny <> 0 GROUP BY sym"
    found = []
    for threads in (1, 3):
        with splaydb.connect(stored.path, threads=threads) as db:
            found.append(db.sql(f"{query} ORDER BY sym"))
    assert_frame_equal(*found, check_exact=True)


def test_integers_at_the_ends_of_a_word(db):
    big = [NULL, 2**62, -(2**63), 2**63 - 1, 2**54, 5]
    wide = pl.Series([10**25, 1, 2, 3, 4, None], dtype=pl.Decimal(38, 0))
    db.write(
        "t",
        {"time": range(6), "sym": [0, 1, 1, 2, 2, 3], "x": big, "y": wide},
        time="time",
        by="sym",
    )
    for call in ["min(x)", "max(x)", "sum(x)", "avg(x)", "sum(y)", "sum(x::DOUBLE)", "max(y + 1)"]:
        answer(db, f"SELECT sym, {call} FROM t GROUP BY sym")
    assert answer(db, "SELECT sum(x * 4) FROM t WHERE x BETWEEN 0 AND 9").item() == 20
    with pytest.raises(splaydb.QueryError, match="Overflow"):
        db.sql("SELECT sym, count(x * 4) FROM t GROUP BY sym")


def test_filters_on_a_bucket(stored, seeded):
    buckets = ["time::DATE", "time_bucket(INTERVAL 7 HOUR, time)", "date_trunc('month', time)"]
    moments = ["'2024-01-31'", "'2024-02-01'", "TIMESTAMP '2024-02-01 03:00:00.000001'"]
    for rng in seeded(12):
        inner = f"SELECT {rng.choice(['sym,', ''])} {rng.choice(buckets)} AS b, sum(big) AS s"
        test = f"b {rng.choice(['<', '<=', '=', '>=', '>'])} {rng.choice(moments)}"
        outer = rng.choice(["*", "count(*), max(s)"])
        answer(stored, f"SELECT {outer} FROM ({inner} FROM t GROUP BY ALL) WHERE {test}", "kernel")


def test_distinct_keys(stored):
    for group in ["time::DATE", "time::DATE, tiny", "hour(time)", "time::DATE, hour(time) < 9"]:
        calls = "count(DISTINCT sym), sum(DISTINCT sym), count(*)"
        answer(stored, f"SELECT {group}, {calls} FROM t GROUP BY ALL", "kernel")


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms"), pl.Datetime("ns", "UTC")])
def test_buckets_of_months(db, dtype):
    days = pl.date_range(dt.date(1967, 11, 29), dt.date(2003, 3, 2), "11d", eager=True)
    db.write("t", {"time": days.cast(dtype)}, time="time", partition="none")
    buckets = [f"date_trunc('{unit}', time)" for unit in ("month", "quarter", "year", "decade")]
    for bucket in [*buckets, "time_bucket(INTERVAL 7 MONTH, time)"]:
        answer(db, f"SELECT {bucket}, count(*) FROM t GROUP BY 1", "kernel: groups by bucket")


@pytest.mark.parametrize("width", [1, 7, 10**9, 2**49 + 1])
def test_cells_against_division(width):
    rng = np.random.default_rng(0)
    runs = [
        np.sort(rng.integers(-cells, cells, size) * width + rng.integers(-1, 2, size))
        for size, cells in [(1, 1), (64, 2), (65, 1000), (3000, 2), (3000, 40)]
    ]
    offsets = np.cumsum([0, *map(len, runs)])
    cuts, begins = cut_into_cells(np.concatenate(runs), offsets, width, 0)
    cells = [np.unique(run // width * width, return_counts=True) for run in runs]
    assert np.array_equal([begins, np.diff(cuts)], np.hstack(cells))


@pytest.mark.parametrize("distinct", [1, 2, 3, 40, 10**6])
def test_quantiles_among_ties(distinct):
    rng = np.random.default_rng(0)
    groups = [rng.integers(0, distinct, size) / 4 for size in [*SIZES, 5000, 5001]]
    groups += [np.sort(groups[-1]), np.arange(4096.0) % 16]  # the last misleads the sample
    words, offsets = np.concatenate(groups).view(np.int64), np.cumsum([0, *map(len, groups)])
    words.flags.writeable = False
    for share in (0.0, 0.01, 1 / 3, 0.5, 0.95, 1.0):
        found = group_quantiles(words, offsets, share).view(np.float64)
        assert found == pytest.approx([np.quantile(each, share) for each in groups])


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_the_least_literal_of_a_type_does_not_widen_it(db, bits):
    db.write("t", {"time": [0, 1], "x": np.array([-1, 1], f"int{bits}")}, time="time")
    least = -(2 ** (bits - 1))
    assert answer(db, f"SELECT max(x + {least}) FROM t WHERE x > 0", "kernel").item() == least + 1
    for formula in (f"x + {least}", f"x * {least}"):
        with pytest.raises(splaydb.QueryError, match="Overflow"):
            db.sql(f"SELECT max({formula}) FROM t")
