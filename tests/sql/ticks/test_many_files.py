"""Totals that read the files of many partitions where they lie."""

import numpy as np
import polars as pl
import pytest
from tick_tables import MANY_ROWS, PIECE_ROWS, answer, listed

import splaydb
from splaydb.sql.flows.feeds import Folder

CALLS = ["count(*)", "count(price)", "sum(price * size)", "sum(size)", "avg(narrow)", "min(price)"]
CALLS += ["max(size)", "sum(cost)", "vwap(price, size)", "count(*) FILTER (flag)", "max(time)"]


@pytest.fixture(scope="module")
def stored():
    """Five days, of which only the middle ones have NULLs or NaN. Some rows come late."""
    rng, count = np.random.default_rng(0), 15_000
    values = pl.Series(rng.integers(-50, 50, count))

    def gappy(series, gap=None):
        return series.clone().scatter(rng.integers(3500, 8000, 300), gap)

    keys = pl.Series(["B", "A", None, "C", "rare"])
    frame = pl.DataFrame(
        {
            "time": pl.Series(np.arange(count) * 28_800).cast(pl.Datetime("ms")),
            "sym": keys[rng.choice(5, count, p=[0.4, 0.3, 0.2, 0.0995, 0.0005])],
            "price": gappy(values / 4),
            "nan": gappy(values / 4, np.nan),
            "size": gappy(values.abs()),
            "narrow": gappy(values.cast(pl.Int32)),
            "cost": gappy(values.cast(pl.Decimal(10, 2))),
            "flag": gappy(values > 10),
            "huge": values * 2**56,
        }
    )
    is_late = pl.Series((rng.random(count) < 0.4) & (np.arange(count) >= 12_000))
    with splaydb.connect() as db:
        for part in (frame.filter(~is_late), frame.filter(is_late)):
            db.write("t", part, time="time", by="sym", partition="day")
        yield db


@pytest.mark.parametrize("piece_rows", [800, 500_000])
@pytest.mark.parametrize("key", ["sym,", ""])
def test_totals_of_several_files_are_those_of_duckdb(stored, monkeypatch, piece_rows, key):
    monkeypatch.setattr(PIECE_ROWS, piece_rows)
    monkeypatch.setattr(MANY_ROWS, 0)
    taken, over_files = [], Folder.over_files

    def noting(*arguments):
        taken.append(over_files(*arguments))
        return taken[-1] and dict(taken[-1])

    monkeypatch.setattr(Folder, "over_files", noting)
    rest = "GROUP BY sym" * bool(key)
    for where in ("true", "size > 45 OR flag", "size > 99", "sym IN ('A', 'rare')"):
        taken.clear()
        answer(stored, f"SELECT {key} {listed(CALLS)} FROM t WHERE {where} {rest}")
        assert any(taken), where
    for where in ("time BETWEEN '1970-01-01 13:00:00' AND '1970-01-04 02:00:00'", "sym = 'none'"):
        answer(stored, f"SELECT {key} {listed(CALLS)} FROM t WHERE {where} {rest}")
    for calls in ("sum(nan), min(nan), max(nan)", "sum(huge)", "sum(size / (size - 7))"):
        answer(stored, f"SELECT {key} {calls} FROM t {rest}")
