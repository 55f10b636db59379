"""The rows that each row's window holds."""

from typing import NamedTuple

import numpy as np

from ..jit import kernel
from ..memory import words
from .search import Limits, Ranges, rows_after
from .words import empty

_MOST_ROWS = 2**60


class Frame(NamedTuple):
    """From `first` to `last`, both included, counted from the current row or time.

    `first` is None for the start of the series. Times count in nanoseconds if they are temporal.
    """

    first: int | None
    last: int = 0
    by_time: bool = False


def frames_of(
    frame: Frame, groups: Ranges, asked: Ranges, times: np.ndarray | None = None, tick: int = 1
) -> Ranges:
    """The frames of the `asked` rows of each group. Both of their ends only ever advance."""
    stops = frame_stops(frame, groups, asked, times, tick)
    if frame.first is None:
        return Ranges(np.repeat(groups.starts, asked.lengths), stops)
    before = frame._replace(last=frame.first - 1)
    return Ranges(frame_stops(before, groups, asked, times, tick), stops)


def frame_stops(
    frame: Frame, groups: Ranges, asked: Ranges, times: np.ndarray | None, tick: int
) -> np.ndarray:
    if frame.by_time and times is not None:
        return rows_after(times, groups, Limits.of(times, tick, frame.last, tick), asked)
    out = empty(int(asked.lengths.sum()))
    _count_off(*groups, *asked, min(max(frame.last + 1, -_MOST_ROWS), _MOST_ROWS), out)
    return out


@kernel
def _count_off(
    starts: np.ndarray,
    stops: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    offset: int,
    out: np.ndarray,
) -> None:
    target = out.ctypes.data
    for group in range(len(starts)):
        start, stop, first = starts[group], stops[group], firsts[group]
        for k in range(lasts[group] - first):
            words(target)[k] = min(max(first + k + offset, start), stop)
        target += np.uint64(8 * (lasts[group] - first))
