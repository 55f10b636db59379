"""Sorting groups by time, splitting them by words and searching them, against NumPy."""

import itertools

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import splaydb
from splaydb.engine.arrays import read_only
from splaydb.engine.ticks.equality import split_groups
from splaydb.engine.ticks.ordering import sort_by_time
from splaydb.engine.ticks.search import Limits, Ranges, rows_after

LOWEST, HIGHEST = -(2**63), 2**63 - 1
TIMES = {
    "ties": lambda rng, n: rng.integers(-3, 3, n),
    "even": lambda rng, n: rng.integers(0, 10**15, n),
    "any": lambda rng, n: rng.integers(LOWEST, HIGHEST, n, endpoint=True),
    "ends": lambda rng, n: rng.choice([LOWEST, LOWEST + 1, -1, 0, 2**62, HIGHEST], n),
    "powers": lambda rng, n: 2 ** rng.integers(0, 62, n) + rng.integers(0, 40, n),
    "falling": lambda _, n: -np.arange(n),
}


@pytest.mark.parametrize("kind", TIMES)
def test_groups_are_sorted_stably(kind):
    rng = np.random.default_rng(0)
    for sizes in ([], [0], [1, 0, 24, 25, 3], [1000, 2, 70_000, 40_000]):
        offsets = np.cumsum([0, *sizes])
        times, order = TIMES[kind](rng, offsets[-1]), rng.permutation(offsets[-1])
        expected = order[np.lexsort((times[order], np.repeat(np.arange(len(sizes)), sizes)))]
        assert np.array_equal(sort_by_time(order, offsets, times), times[expected])
        assert np.array_equal(order, expected)


@pytest.mark.parametrize("kind", TIMES)
def test_groups_are_split_by_words(kind):
    rng = np.random.default_rng(0)
    for sizes in ([], [1], [5, 3000, 1, 20]):
        offsets = np.cumsum([0, *sizes])
        columns = [rng.integers(0, 2, offsets[-1]), TIMES[kind](rng, offsets[-1])]
        expected = {}
        for row, key in enumerate(zip(np.repeat(range(len(sizes)), sizes), *columns, strict=True)):
            expected.setdefault(key, []).append(row)
        order, offsets = split_groups(*split_groups(None, offsets, columns[0]), columns[1])
        found = [order[a:b].tolist() for a, b in itertools.pairwise(offsets)]
        assert sorted(found) == sorted(expected.values())


def test_a_shuffled_frame_is_stored_and_queried_in_order(monkeypatch):
    monkeypatch.setattr("splaydb.partitions.sorting._KEYS_WORTH_A_KERNEL", 1)
    monkeypatch.setattr("splaydb.partitions.sorting._ROWS_WORTH_A_THREAD", 1)
    rng, rows = np.random.default_rng(0), 60_001
    frame = pl.DataFrame({"time": rng.integers(0, 5000, rows), "n": np.arange(rows)})
    frame = frame.with_columns(sym=pl.Series(rng.zipf(1.2, rows)).cast(pl.String))
    expected = frame.sort("sym", "time", "n")
    query = "SELECT n, lag(n) OVER (PARTITION BY sym ORDER BY time) AS before FROM f ORDER BY n"
    with splaydb.connect() as db:
        db.write("t", frame, time="time", by="sym")
        assert_frame_equal(db["t"].read(), expected)
        lagged = expected.select("n", before=pl.col("n").shift().over("sym")).sort("n")
        assert_frame_equal(db.sql(query, tables={"f": frame}), lagged)


@pytest.mark.parametrize("kind", TIMES)
@pytest.mark.parametrize("shift", [0, 2, -(10**12), HIGHEST - 2])
def test_ascending_limits_are_found_among_ascending_times(kind, shift):
    rng = np.random.default_rng(0)
    sizes = np.array([(0, 5), (5, 0), (16, 4), (17, 9), (300, 300), (3000, 7), (40, 900), (99, 3)])
    times, limits = ([np.sort(TIMES[kind](rng, n)) for n in each] for each in sizes.T)
    within, asked = (Ranges.between(np.cumsum([0, *each])) for each in sizes.T)
    expected = [
        start + own.searchsorted(min(max(int(limit) + shift, LOWEST), HIGHEST), "right")
        for start, own, some in zip(within.starts, times, limits, strict=True)
        for limit in some
    ]
    limits = Limits(read_only(np.concatenate(limits)), shift)
    assert rows_after(np.concatenate(times), within, limits, asked).tolist() == expected
