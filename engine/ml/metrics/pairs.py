"""Counting each pair of a few classes, which is far less work for each row than tallying it."""

from functools import lru_cache, reduce
from typing import Any

import numpy as np
import polars as pl

from ...arrays import read_only
from ...jit import kernel, part
from ...labels import Labels
from ...parallel import over_rows

# Two columns of labels, and how many rows each pair of them stands for.
Pairs = tuple[Labels, Labels, np.ndarray]

_ROWS_PER_PAIR = 16
# Users' integers from -1 to 30 are counted as they are.
_PLAIN_CLASSES = 32
_BLOCK = 1024


def of_integers(first: Any, second: Any) -> Pairs | None:
    """Of users' arrays of small integers or flags, in one pass. None for any other columns."""
    first, second = _plain(first), _plain(second)
    if first is None or second is None or (first.dtype, len(first)) != (second.dtype, len(second)):
        return None
    if (counts := _counted(first, second, _PLAIN_CLASSES)) is None:
        return None
    classes, firsts, seconds, repeats = _listed(counts, 0, False)
    values = _series_of(classes.tobytes(), first.dtype)
    return Labels(firsts, values), Labels(seconds, values), repeats


@lru_cache(64)
def _series_of(places: bytes, dtype: np.dtype) -> pl.Series:
    """Polars takes longer to make one than a short column takes to count."""
    return pl.Series((np.frombuffer(places, np.int64) - 1).astype(dtype))


def _plain(data: Any) -> np.ndarray | None:
    if isinstance(data, pl.Series) and data.dtype in (pl.Int64, pl.Int32, pl.Int8, pl.Boolean):
        data = None if data.has_nulls() else data.to_numpy()
    if type(data) is not np.ndarray or data.ndim != 1 or not len(data):
        return None
    return data if data.dtype.isnative and data.dtype.kind in "ib" else None


def of_labels(first: Labels, second: Labels, repeats: np.ndarray) -> Pairs:
    """Pairs with a NULL may be left out. If `repeats` is empty, each row counts once."""
    size = 1 + max(len(first.values), len(second.values))
    if len(repeats) or _ROWS_PER_PAIR * size * size > len(first.codes):
        return first, second, repeats
    counts = _counted(first.codes, second.codes, size)
    assert counts is not None
    _, firsts, seconds, repeats = _listed(counts, 1, True)
    return Labels(firsts, first.values), Labels(seconds, second.values), repeats


def _counted(first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray | None:
    """A table for the `size` integers from -1, or None if there is any other."""
    tables: list[Any] = []
    first, second = (read_only(np.ascontiguousarray(x)) for x in (first, second))

    def count(start: int, stop: int) -> None:
        table = np.zeros((size, size), np.int64)
        tables.append(table if _count(first, second, start, stop, table) else None)

    over_rows(count, len(first), 2)
    return None if any(table is None for table in tables) else reduce(np.add, tables)


@kernel
def _count(first: np.ndarray, second: np.ndarray, start: int, stop: int, out: np.ndarray) -> bool:
    size, are_flags = np.uint64(len(out)), len(out) > 2
    for block in range(start, stop, _BLOCK):
        end = min(block + _BLOCK, stop)
        if are_flags := are_flags and _add_flags(first, second, block, end, out):
            continue
        for row in range(np.uint64(block), np.uint64(end)):
            down, across = np.uint64(np.int64(first[row]) + 1), np.uint64(np.int64(second[row]) + 1)
            if down >= size or across >= size:
                return False
            out[down, across] += 1
    return True


@part
def _add_flags(
    first: np.ndarray, second: np.ndarray, start: int, stop: int, out: np.ndarray
) -> bool:
    """If all are 0 or 1, sums count them, and those vectorise."""
    bits = firsts = seconds = both = 0
    for row in range(np.uint64(start), np.uint64(stop)):
        a, b = np.int64(first[row]), np.int64(second[row])
        bits, firsts, seconds, both = bits | a | b, firsts + a, seconds + b, both + (a & b)
    if bits >> 1:
        return False
    out[1, 1] += stop - start - firsts - seconds + both
    out[1, 2] += seconds - both
    out[2, 1] += firsts - both
    out[2, 2] += both
    return True


@kernel
def _listed(
    counts: np.ndarray, first: int, keeps_all: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The classes from `first` that occur, or all. Then each pair's two codes, and its count."""
    size, used, pairs = len(counts), 0, 0
    classes, codes = np.empty(size, np.int64), np.empty(size, np.int64)
    for a in range(first, size):
        rows = 0
        for b in range(first, size):
            rows, pairs = rows + counts[a, b] + counts[b, a], pairs + (counts[a, b] > 0)
        classes[used], codes[a] = a, used
        used += keeps_all or rows > 0
    firsts, seconds, repeats = np.empty(pairs, np.int64), np.empty(pairs, np.int64), np.empty(pairs)
    pair = 0
    for a in range(first, size):
        for b in range(first, size):
            if counts[a, b]:
                firsts[pair], seconds[pair], repeats[pair] = codes[a], codes[b], counts[a, b]
                pair += 1
    return classes[:used], firsts, seconds, repeats
