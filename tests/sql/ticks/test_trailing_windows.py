"""What windows carry from batch to batch, for every type that has a kernel for that."""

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
