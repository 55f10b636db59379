"""Aggregates that choose one row, such as `last`, `arg_max` and `lag`. They give -1 for none."""

import numpy as np

from ..jit import kernel
from ..memory import words
from .search import Ranges
from .words import LOWEST, NULL, empty, sortable


def end_rows(frames: Ranges, last: bool, present: np.ndarray | None = None) -> np.ndarray:
    """The first or last row of each frame, among those that are `present`."""
    if present is not None:
        before = np.append(0, present.cumsum())
        among = end_rows(Ranges(before[frames.starts], before[frames.stops]), last)
        return np.append(np.flatnonzero(present), -1)[among]
    out = empty(len(frames.starts))
    _end_rows(*frames, last, out)
    return out


@kernel
def _end_rows(starts: np.ndarray, stops: np.ndarray, last: bool, out: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] = -1 if starts[k] >= stops[k] else stops[k] - 1 if last else starts[k]


def runs_among(rows: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The runs that hold some of the ascending rows, and their offsets among those rows."""
    runs, firsts = np.empty((2, min(len(rows) + 1, len(offsets))), np.int64)
    count = _runs_among(rows, offsets, runs, firsts)
    return runs[:count], firsts[: count + 1]


@kernel
def _runs_among(rows: np.ndarray, offsets: np.ndarray, runs: np.ndarray, firsts: np.ndarray) -> int:
    count = run = 0
    for k in range(len(rows)):
        if rows[k] >= offsets[run]:
            while rows[k] >= offsets[run]:
                run += 1
            runs[count], firsts[count], count = run - 1, k, count + 1
    firsts[count] = len(rows)
    return count


@kernel
def extreme_rows(
    values: np.ndarray, offsets: np.ndarray, is_float: bool, highest: bool, last: bool
) -> np.ndarray:
    """The row of each group's lowest or highest word; of equal ones, the first or the `last`."""
    word, out = words(values.ctypes.data), np.empty(len(offsets) - 1, np.int64)
    for group in range(len(out)):
        best, chosen = LOWEST, -1
        for row in range(offsets[group], offsets[group + 1]):
            key = sortable(word[row], is_float) ^ (highest - 1)
            if word[row] != NULL and (key > best or chosen < 0 or (last and key == best)):
                best, chosen = key, row
        out[group] = chosen
    return out
