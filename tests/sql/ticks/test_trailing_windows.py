"""What windows carry from batch to batch, for every type that has a kernel for that."""

import warnings
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from tick_tables import PIECE_ROWS, answer, listed

from splaydb import series
from splaydb.engine.arrays import read_only
from splaydb.engine.rows import Rows, new_states

TYPES = [pl.Int8, pl.UInt16, pl.Int32, pl.UInt64, pl.Float32, pl.Float64, pl.Decimal(20, 2)]
TYPES += [pl.Date, pl.Datetime("ns"), pl.Time, pl.Boolean, pl.String]


@pytest.mark.parametrize("rows", [1, 7, 500])
def test_lags_and_frames_reach_into_earlier_partitions(db, monkeypatch, rows):
    monkeypatch.setattr(PIECE_ROWS, 1)
    rng, count = np.random.default_rng(0), 120
    hours = pl.Series(np.sort(rng.integers(0, 24 * 6, count)) * 3_600_000)
    values = pl.Series(rng.integers(0, 100, count))
    # The first and the last days have no NULL.
    values = values.scatter(rng.integers(45, 75, 10), None)
    frame = pl.DataFrame({f"x{i}": values.cast(dtype) for i, dtype in enumerate(TYPES)})
    keys = pl.Series(["A", "B", None, "rare"])[rng.choice(4, count, p=[0.6, 0.25, 0.1, 0.05])]
    frame = frame.with_columns(time=hours.cast(pl.Datetime("ms")), sym=keys, n=pl.int_range(count))
    db.write("t", frame, time="time", by="sym", partition="day")
    window = "FROM t WINDOW w AS (PARTITION BY sym ORDER BY time)"
    for columns in (frame.columns[:10], frame.columns[10:12]):
        calls = [f"lag({x}, {rows}) OVER w" for x in columns] + [f"lag(n, {rows}, -1) OVER w"]
        calls += [f"first_value({x}) OVER (w ROWS {rows} PRECEDING)" for x in columns]
        calls += [
            f"{name}(x2) OVER (w ROWS {rows + 1} PRECEDING)" for name in ("sum", "count", "avg")
        ]
        answer(db, f"SELECT n, {listed(calls)} {window}", "kernel: window lag")


@pytest.mark.parametrize("alpha", [1, 0.5, 0.1])
@pytest.mark.parametrize("oddity", [None, "gaps", "long gap", "infinities", "flat"])
def test_a_long_ema_has_the_bits_of_one_done_in_short_parts(alpha, oddity):
    rng = np.random.default_rng(0)
    x = rng.normal(size=6001)
    match oddity:
        case "gaps":
            x[rng.random(len(x)) < 0.3] = np.nan
        case "long gap":
            x[:2500] = x[3000:] = np.nan
        case "infinities":
            x[[2100, 4500]] = np.inf, -np.inf
        case "flat":
            x[1000:] = 0.1
    states, parts = new_states(1), []
    for part in np.array_split(read_only(x), 60):
        parts.append(series.ema.compute(Rows(part, np.array([0, len(part)]), states), alpha=alpha))
    assert np.array_equal(series.ema(x, alpha=alpha), np.concatenate(parts), equal_nan=True)


@pytest.mark.parametrize("piece_rows", [1, 3000, 500_000])
def test_long_runs_slide_where_they_lie_and_a_late_gap_is_noticed(db, monkeypatch, piece_rows):
    monkeypatch.setattr(PIECE_ROWS, piece_rows)
    rng, count = np.random.default_rng(1), 12_000
    values = pl.Series(rng.integers(-50, 50, count))
    # Too far into their days for the first look to see them.
    late = np.array([3900, 7000, 11_999])
    frame = pl.DataFrame(
        {
            "time": pl.Series(np.arange(count) * 21_600).cast(pl.Datetime("ms")),
            "sym": pl.Series(["A", "B", "rare"])[rng.choice(3, count, p=[0.7, 0.297, 0.003])],
            "whole": values,
            "plain": values / 4,
            "nan": (values / 4).scatter(late, np.nan),
            "gappy": (values / 4).scatter(late, None),
            "gappy_whole": values.clone().scatter(late, None),
            "narrow": values.cast(pl.Int32),
            "cost": values.cast(pl.Decimal(10, 2)),
        }
    )
    db.write("t", frame, time="time", by="sym", partition="day")
    calls = [f"{name}({x}) OVER w" for name in ("min", "sum", "avg") for x in frame.columns[2:]]
    calls += ["stddev(gappy) OVER w", "covar_pop(plain, gappy) OVER w"]
    for ends in ("20 PRECEDING AND CURRENT ROW", "30 PRECEDING AND 25 PRECEDING"):
        window = f"WINDOW w AS (PARTITION BY sym ORDER BY time ROWS BETWEEN {ends})"
        answer(db, f"SELECT time, {listed(calls)} FROM t {window}", "kernel: window min")


def test_emas_of_many_series_have_the_bits_of_each_done_alone():
    rng = np.random.default_rng(0)
    for _ in range(300):
        alpha, lengths = rng.choice([1, 0.9, 0.5]), rng.choice([0, 1, 40, 600], rng.integers(1, 6))
        offsets, states = np.append(0, lengths.cumsum()), new_states(len(lengths))
        days = rng.integers(-9, 9, (2, offsets[-1])).astype(float)
        for x in days:
            x[slice(*np.sort(rng.integers(0, len(x) + 1, 2)))] = rng.choice([np.nan, np.inf, 1])
        found = [series.ema.compute(Rows(read_only(x), offsets, states), alpha=alpha) for x in days]
        for start, stop in pairwise(offsets):
            own = new_states(1)
            for x, result in zip(days, found, strict=True):
                for first in range(start, stop, 70):  # too short to be cut
                    part = read_only(x[first : min(first + 70, stop)])
                    rows = Rows(part, np.array([0, len(part)]), own)
                    expected = series.ema.compute(rows, alpha=alpha)
                    assert np.array_equal(result[first:][: len(part)], expected, equal_nan=True)


@pytest.mark.parametrize("piece_rows", [1, 40, 500_000])
@pytest.mark.parametrize("rows", ["t", "t WHERE sym = 'A'"])
def test_lags_of_several_distances_share_a_step(db, monkeypatch, piece_rows, rows):
    monkeypatch.setattr(PIECE_ROWS, piece_rows)
    rng, count = np.random.default_rng(2), 150
    values = pl.Series(rng.integers(0, 100, count)).scatter(rng.integers(50, 90, 9), None)
    frame = pl.DataFrame(
        {
            "time": pl.Series(np.sort(rng.integers(0, 24 * 8, count)) * 3_600_000),
            "sym": pl.Series(["A", "B", "rare"])[rng.choice(3, count, p=[0.7, 0.25, 0.05])],
            "n": np.arange(count),
            "x": values / 4,
            "text": values.cast(str),
        }
    )
    db.write("t", frame.cast({"time": pl.Datetime("ms")}), time="time", by="sym", partition="day")
    lags = ["lag(n, 30, -1) OVER w", "lag(x) OVER w", "lag(x, 3) OVER w", "lag(x * n, 11) OVER w"]
    beside = ["lag(text, 2) OVER w", "sum(x) OVER (w ROWS BETWEEN 1 PRECEDING AND 1 PRECEDING)"]
    for calls in (
        lags,
        [*lags, "lagged(x, n := 9, gap := 2) OVER w"],
        *([*lags, x] for x in beside),
    ):
        for parts in ("sym", "sym, time::DATE"):
            window = f"WINDOW w AS (PARTITION BY {parts} ORDER BY time)"
            answer(db, f"SELECT n, {listed(calls)} FROM {rows} {window}", "kernel: window lag")


def test_a_signalling_nan_in_a_float_raises_no_warning(db):
    bits = np.array([0x7F80_0001, 0x3F80_0000], np.uint32)
    db.write("t", {"time": [1, 2], "x": bits.view(np.float32)}, time="time")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        found = db.sql("SELECT ema(x, alpha := 0.5) OVER (ORDER BY time) FROM t")
    assert found.to_series().to_list() == [None, 1]
    assert not [each for each in caught if each.category is RuntimeWarning]
