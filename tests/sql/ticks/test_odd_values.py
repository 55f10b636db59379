"""Compiled expressions on the ends of each type's range, against stock DuckDB."""

import datetime as dt
import math
import random

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from tick_tables import MANY_ROWS, PIECE_ROWS, answer, assert_same

import splaydb
from splaydb.engine.ticks.gathering import Slices
from splaydb.engine.ticks.search import Ranges
from splaydb.sql.flows.results import Result

# Each column's type, its usual values, and those that few of its rows have.
COLUMNS = {
    "tiny": (pl.Int8, [0, 1, -1, 5, 11], [-128, 127]),
    "small": (pl.Int16, [0, 2, -7, 181], [-(2**15), 2**15 - 1]),
    "medium": (pl.Int32, [0, 3, -3, 46_340], [-(2**31), 2**31 - 1]),
    "big": (pl.Int64, [0, 7, -2, 10**9], [-(2**63), 2**63 - 1, 2**53 + 1]),
    "cents": (pl.Decimal(10, 2), ["0", "0.1", "-2.25", "3"], ["99999999.99"]),
    "fine": (pl.Decimal(18, 9), ["0", "0.000000001", "-1.1", "3"], ["999999999.999999999"]),
    "whole": (pl.Decimal(18, 0), ["0", "3", "-12"], ["999999999999999999"]),
    "long": (pl.Decimal(38, 2), ["0", "0.1", "-7.77"], ["9" * 30, "92233720368547758.08"]),
    "x": (pl.Float64, [0.0, -0.0, 0.1, 3.0, math.nan], [math.inf, -math.inf, 1e308]),
}
LITERALS = ["0", "3", "-1", "300", "0.1", "-0.0", ".25", "1_0.5", "1e19", "3000000000", "NULL"]
FORMS = [f"({{}} {operator} {{}})" for operator in "+-*/*+"]
FORMS += ["abs({})", "-({})", "({})::DOUBLE", "sign({})", "nullif({}, {})", "coalesce({}, {})"]
FORMS += ["CASE WHEN {} < {} THEN {} ELSE {} END", "CASE WHEN {} = {} THEN {} END"]
FORMS += ["CASE WHEN {} BETWEEN {} AND {} THEN 1 ELSE {} END"]


@pytest.fixture
def large(db, monkeypatch):
    monkeypatch.setattr(MANY_ROWS, 0)
    monkeypatch.setattr(PIECE_ROWS, 30)
    return db


@pytest.fixture
def filtered(monkeypatch):
    """The plans that have run as compiled filters."""
    plans, frames = [], Result.frames

    def noted(result, *arguments):
        plans.extend([result] * result.keeps_order)
        return frames(result, *arguments)

    monkeypatch.setattr(Result, "frames", noted)
    return plans


def number(rng, depth):
    if not depth:
        return rng.choice([*COLUMNS] if rng.random() < 0.75 else LITERALS)
    return rng.choice(FORMS).format(*(number(rng, rng.randrange(depth)) for _ in range(4)))


def test_generated_arithmetic_of_every_type(large, filtered):
    rng, stock = random.Random(0), duckdb.connect()
    frame = pl.DataFrame({"time": range(60)}).with_columns(
        pl.Series(name, [rng.choice([None, *usual, *rare * (row > 50)]) for row in range(60)]).cast(
            dtype
        )
        for name, (dtype, usual, rare) in COLUMNS.items()
    )
    large.write("t", frame, time="time")
    stock.from_arrow(frame.to_arrow()).create("t")
    for _ in range(150):
        rows = f"time < {rng.choice([50, 50, 60])} AND tiny IS NOT NULL"
        query = f"SELECT time, {number(rng, 2)} AS y FROM t WHERE {rows}"
        try:
            expected = stock.sql(query).pl()
        except (duckdb.OutOfRangeException, duckdb.ConversionException):
            with pytest.raises(splaydb.QueryError):
                large.sql(query)
            continue
        except duckdb.Error:
            continue
        texts = (each["y"].cast(pl.String).to_list() for each in (large.sql(query), expected))
        assert next(texts) == next(texts), query
    assert len(filtered) > 80


def test_between_compares_all_three_in_one_type(large):
    large.write("t", {"time": [1], "x": [2**62]}, time="time")
    query = "SELECT count(*) FROM t WHERE x - 1 BETWEEN x AND 1e19"
    assert answer(large, query, "kernel: totals").item() == 1


def test_the_texts_of_two_zeros_are_two_groups(large):
    large.write("t", {"time": [1, 2], "x": [0.0, -0.0]}, time="time")
    texts = answer(large, "SELECT x::VARCHAR FROM t GROUP BY x, x::VARCHAR").to_series()
    assert sorted(texts) == ["-0.0", "0.0"]


@pytest.mark.parametrize("rows", [5, 60, 500])
def test_a_filter_keeps_the_stored_order(large, filtered, monkeypatch, rows):
    monkeypatch.setattr(PIECE_ROWS, rows)
    n = pl.int_range(200, eager=True)
    times = pl.datetime_range(dt.date(2024, 1, 1), dt.date(2024, 1, 9), "30m", eager=True)[:200]
    frame = pl.DataFrame({"time": times, "sym": n * 3 % 7, "x": n % 5})
    for half in (frame[::2], frame[1::2]):
        large.write("t", half, time="time", by="sym", partition="day")
    expected = frame.sort(pl.col("time").dt.date(), "sym", "time")
    for least in (2, 9):
        query = f"FROM t WHERE x > {least}"
        assert_frame_equal(large.sql(query), expected.filter(pl.col("x") > least))
    assert len(filtered) == 2


@pytest.mark.parametrize("longest", ["1234567", "12345678"])
def test_short_texts_match_only_themselves(large, longest):
    texts = [None, "", "\0", "\0\0", "a", "\0a", "a\0", "\1", "é", longest, longest[1:]]
    frame = pl.DataFrame({"time": range(22), "sym": "A", "text": texts * 2})
    large.write("t", frame, time="time", by="sym")
    groups = answer(large, "SELECT text, min(time) FROM t GROUP BY text", "kernel: groups")
    assert sorted(groups.rows(), key=lambda row: row[1]) == [(t, i) for i, t in enumerate(texts)]
    on = "t.sym = u.sym AND t.text = u.text AND t.time > u.time"
    pairs = answer(large, f"SELECT t.time AS a, u.time AS b FROM t ASOF JOIN t u ON {on}", "kernel")
    assert_same(pairs, pl.DataFrame({"a": range(12, 22), "b": range(1, 11)}))


@pytest.mark.parametrize(
    ("kind", "values"),
    [(pa.bool_(), [True, False]), (pa.int16(), [1, -2]), (pa.large_string(), ["", "a", "größe"])],
)
def test_stretches_of_rows_keep_their_nulls(kind, values):
    rng = random.Random(0)
    for _ in range(50):
        lists = [rng.choices([*values, *[None] * rng.randrange(2)], k=50) for _ in range(3)]
        arrays = [pa.array(each, kind)[rng.randrange(11) :][:40] for each in lists]
        ends = [sorted(rng.choices(range(41), k=2)) for _ in range(6)]
        ends = [[end + first for end in pair] for pair in ends for first in [40 * rng.randrange(3)]]
        joined = Slices(Ranges(*np.array(ends).T.copy())).of(arrays)
        joined.validate(full=True)
        rows = pa.concat_arrays(arrays).to_pylist()
        assert joined.to_pylist() == [row for start, stop in ends for row in rows[start:stop]]


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ns")])
def test_calendar_buckets_that_many_keys_share(db, dtype):
    days = pl.date_range(dt.date(1969, 11, 20), dt.date(1970, 3, 1), eager=True).cast(dtype)
    frame = pl.DataFrame({"time": days}).join(pl.DataFrame({"sym": range(12)}), how="cross")
    frame = frame.filter(pl.col("time").dt.month() != pl.col("sym"))
    db.write("t", frame, time="time", by="sym", partition="year")
    query = (
        "SELECT sym, date_trunc('month', time)::DATE AS month, count(*) AS n FROM t GROUP BY ALL"
    )
    expected = frame.group_by("sym", month=pl.col("time").dt.date().dt.month_start())
    assert_same(answer(db, query, "kernel: groups"), expected.agg(n=pl.len().cast(pl.Int64)))


@pytest.mark.parametrize("comparison", [">", ">=", "<", "<="])
@pytest.mark.parametrize(
    "times", [pl.Series([1, 5, 2**63 + 5], dtype=pl.UInt64), pl.Series([-(2**63), 0, 2**63 - 1])]
)
def test_as_of_joins_by_the_ends_of_integers(db, times, comparison):
    right = pl.DataFrame({"sym": "A", "time": times})
    tables, stock = {"t": right.head(2), "q": right}, duckdb.connect()
    query = f"""SELECT t.time, q.time AS matched
        FROM t ASOF LEFT JOIN q ON t.sym = q.sym AND t.time {comparison} q.time ORDER BY ALL"""
    for name, frame in tables.items():
        stock.register(name, frame)
    assert_frame_equal(db.sql(query, tables=tables), stock.sql(query).pl())


def test_integers_of_39_digits_cross_a_join_and_a_window(db):
    db.write("t", {"time": [1, 2, 3], "x": [1, -1, None]}, time="time")
    wide, most = f"x * {17 * 10**37}", 17 * 10**37
    side = f"(SELECT time, any_value({wide}) AS y FROM t GROUP BY ALL)"
    joined = f"SELECT time, y FROM t ASOF JOIN {side} USING (time)"
    assert answer(db, joined, "kernel: as-of").sort("time")["y"].to_list() == [most, -most, None]
    lagged = f"SELECT time, lag({wide}) OVER (ORDER BY time) AS y FROM t"
    assert answer(db, lagged).sort("time")["y"].to_list() == [None, most, -most]
    assert answer(db, f"SELECT max({wide}) FROM t GROUP BY time // 9").item() == most
