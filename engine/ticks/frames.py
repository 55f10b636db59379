"""The rows that each row's window holds."""

from typing import NamedTuple

import numpy as np

from ..arrays import offsets_of
from ..jit import kernel
from ..memory import address_of, words
from .search import Limits, Ranges, advance, rows_after
from .words import empty

MOST_ROWS = 2**60


class Frame(NamedTuple):
    """From `first` to `last`, both included, counted from the current row or time.

    `first` is None for the start of the series. Times count in nanoseconds if they are temporal.
    """

    first: int | None
    last: int = 0
    by_time: bool = False


class RowFrames(NamedTuple):
    """Frames that are counted in rows, of the `asked` rows of each group. They need no list."""

    groups: Ranges
    asked: Ranges
    # From a row to its frame's start, and to the row after its end.
    offsets: tuple[int, int]

    def ends(self, which: int) -> np.ndarray:
        out = empty(int(self.asked.lengths.sum()))
        _count_off(*self.groups, *self.asked, self.offsets[which], out)
        return out


Frames = Ranges | RowFrames


def count_of(frames: Frames) -> int:
    return int(frames.asked.lengths.sum()) if isinstance(frames, RowFrames) else len(frames.starts)


def listed(frames: Frames) -> Ranges:
    return Ranges(frames.ends(0), frames.ends(1)) if isinstance(frames, RowFrames) else frames


def frames_at(frames: Frames, places: np.ndarray) -> Ranges:
    """Some of those that `listed` gives."""
    if not isinstance(frames, RowFrames):
        return frames.of(places)
    firsts = offsets_of(frames.asked.lengths)
    groups = firsts.searchsorted(places, "right") - 1
    rows, within = places - firsts[groups] + frames.asked.starts[groups], frames.groups.of(groups)
    return Ranges(*((rows + offset).clip(*within) for offset in frames.offsets))


def frames_of(
    frame: Frame, groups: Ranges, asked: Ranges, times: np.ndarray | None = None, tick: int = 1
) -> Frames:
    """The frames of the `asked` rows of each group."""
    if not frame.by_time or times is None:
        ends = -MOST_ROWS if frame.first is None else frame.first, frame.last + 1
        start, stop = (min(max(end, -MOST_ROWS), MOST_ROWS) for end in ends)
        return RowFrames(groups, asked, (start, stop))
    stops = frame_stops(frame, groups, asked, times, tick)
    if frame.first is None:
        return Ranges(np.repeat(groups.starts, asked.lengths), stops)
    before = frame._replace(last=frame.first - 1)
    return Ranges(frame_stops(before, groups, asked, times, tick), stops)


def stops_so_far(offsets: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """For frames that end with the current row or, given the `times`, with its last tie."""
    groups = Ranges.between(offsets)
    return frame_stops(Frame(None, by_time=True), groups, groups, times, 1)


def frame_stops(
    frame: Frame, groups: Ranges, asked: Ranges, times: np.ndarray | None, tick: int
) -> np.ndarray:
    if not frame.by_time or times is None:
        return RowFrames(groups, asked, (0, frame.last + 1)).ends(1)
    if frame.last:
        return rows_after(times, groups, Limits.of(times, tick, frame.last, tick), asked)
    out = empty(int(asked.lengths.sum()))
    _ends_of_ties(times, groups.stops, *asked, out)
    return out


@kernel
def _ends_of_ties(
    times: np.ndarray, stops: np.ndarray, firsts: np.ndarray, lasts: np.ndarray, out: np.ndarray
) -> None:
    time, found, written = words(times.ctypes.data), words(out.ctypes.data), 0
    for group in range(len(stops)):
        first, last = firsts[group], lasts[group]
        if first < last:
            end = found[written + last - 1 - first] = advance(
                address_of(times), last, stops[group], time[last - 1]
            )
            for row in range(last - 2, first - 1, -1):
                end = found[written + row - first] = end if time[row] == time[row + 1] else row + 1
            written += last - first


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
