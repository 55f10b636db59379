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
