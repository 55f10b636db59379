"""The state of least squares for each frame of a window, at a cost that its length does not change.

Rows are never taken out of a sum, where an outlier would leave its rounding behind. A frame is the
merge of two parts: rows before a divide, summed backwards from it, and rows after it, summed
forwards. When frames have moved past the divide, it moves to the end of the frame in hand.
"""

from collections.abc import Iterator

import numpy as np

from ...arrays import read_only
from ...jit import inlined_part, kernel, part
from ...memory import address_of, doubles, words
from ...ticks.accumulators import MOMENTS, PAIRS, SLOPE, VAR_POP
from ...ticks.aggregates import Statistic
from ...ticks.frames import Frames
from ...ticks.words import NULL, Unfit
from .moments import add_row, merge_one, state_words

_WORDS_AT_ONCE, _MOST_WORDS = 2**18, 2**26
# The words of a cursor: the first row that has a backward sum, the divide, and the end of the
# forward sum.
_FIRST, _DIVIDE, _END = range(3)
_SLOPE, _VARIANCE = Statistic(PAIRS, (SLOPE, True)), Statistic(MOMENTS, (VAR_POP, True))
# As a share of the largest square. It is far above the share at which a fit drops a feature.
_LEAST_SPREAD = 1e-22


class FrameSums:
    """`columns` are doubles: the features, the target, and any weights. NaN is NULL."""

    def __init__(self, columns: list[np.ndarray], width: int) -> None:
        self._columns, self._words = columns, state_words(width)
        addresses = [column.ctypes.data for column in columns]
        # As in a state, column 0 stands for the weight.
        self._sources = np.array([sum(addresses[width + 1 :]), *addresses[: width + 1]])
        self._at_once = max(64, _WORDS_AT_ONCE // self._words)

    def _chunks(self, frames: int) -> Iterator[tuple[int, np.ndarray]]:
        out = np.empty((min(frames, self._at_once), self._words), np.int64)
        for first in range(0, frames, self._at_once):
            yield first, out[: frames - first]

    def sliding(self, starts: np.ndarray, stops: np.ndarray) -> Iterator[np.ndarray]:
        """The states, some frames at a time. Each matrix overwrites the last."""
        longest = int((stops - starts).max(initial=0))
        if longest * self._words > _MOST_WORDS:
            raise Unfit("the frames of a fit are too long to keep sums for each of their rows")
        sums, cursor = np.zeros((longest + 2, self._words), np.int64), np.zeros(3, np.int64)
        for first, out in self._chunks(len(starts)):
            _slide(
                self._sources,
                starts[first:].ctypes.data,
                stops[first:].ctypes.data,
                cursor,
                sums,
                out,
            )
            yield out

    def running(
        self, offsets: np.ndarray, stops: np.ndarray, kept: np.ndarray
    ) -> Iterator[np.ndarray]:
        """The same for each row's frame from the start. `kept` has each group's state so far."""
        cursor = np.zeros(3, np.int64)
        for first, out in self._chunks(len(stops)):
            _run(self._sources, offsets.ctypes.data, stops.ctypes.data, first, cursor, kept, out)
            yield out


def sliding_slopes(x: np.ndarray, y: np.ndarray, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
    """A line's slope in each frame, as words, from sums of doubles about one of its rows.

    Also the frames that need `FrameSums`: those with few rows, a flat `x`, or huge or tiny values.
    """
    xs, ys = x.view(np.float64), y.view(np.float64)
    sizes = [max(np.fmax.reduce(a, initial=0), -np.fmin.reduce(a, initial=0)) for a in (xs, ys)]
    if np.isnan(xs).any() or np.isnan(ys).any():
        is_whole = ~(np.isnan(xs) | np.isnan(ys))
        x, y = (read_only(np.where(is_whole, each, NULL)) for each in (x, y))
    slopes, spreads = _SLOPE.sliding([y, x], frames), _VARIANCE.sliding([x], frames)
    least = _LEAST_SPREAD * sizes[0] ** 2 if 1e-100 < min(sizes) <= max(sizes) < 1e100 else np.inf
    return slopes, np.flatnonzero(~(spreads.view(np.float64) > least))


@inlined_part
def _copy(target: int, source: int, count: int) -> None:
    for k in range(count):
        words(target)[k] = words(source)[k]


@part
def _add(state: int, sources: int, size: int, row: int, values: int) -> None:
    for j in range(1, size):
        doubles(values)[j] = doubles(words(sources)[j])[row]
    weights = words(sources)[0]
    add_row(state, values, size, doubles(weights)[row] if weights else 1.0)


@kernel
def _slide(
    columns: np.ndarray,
    starts: int,
    stops: int,
    cursor: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """`sums[0]` is the forward sum, and `sums[1 + k]` that of the k rows before the divide."""
    sources, size, count = address_of(columns), len(columns), out.shape[1]
    scratch, forward = np.zeros(size + 4), address_of(sums)
    first, divide, end = cursor[_FIRST], cursor[_DIVIDE], cursor[_END]
    for frame in range(len(out)):
        start, values = words(starts)[frame], address_of(scratch)
        stop = max(start, words(stops)[frame])
        if not first <= start <= divide or stop < end:
            first, divide, end = start, stop, stop
            _copy(forward, forward + 8 * count, count)
            for k in range(1, stop - start + 1):
                state = forward + 8 * count * (1 + k)
                _copy(state, state - 8 * count, count)
                _add(state, sources, size, divide - k, values)
        while end < stop:
            _add(forward, sources, size, end, values)
            end += 1
        state = address_of(out) + 8 * count * frame
        _copy(state, forward + 8 * count * (1 + divide - start), count)
        merge_one(state, forward, count)
    cursor[_FIRST], cursor[_DIVIDE], cursor[_END] = first, divide, end


@kernel
def _run(
    columns: np.ndarray,
    offsets: int,
    stops: int,
    first: int,
    cursor: np.ndarray,
    kept: np.ndarray,
    out: np.ndarray,
) -> None:
    scratch, count = np.zeros(len(columns) + 4), out.shape[1]
    group, end = cursor[_FIRST], cursor[_END]
    for frame in range(len(out)):
        while words(offsets)[group + 1] <= first + frame:
            group += 1
        state = address_of(kept) + 8 * count * group
        while end < words(stops)[first + frame]:
            _add(state, address_of(columns), len(columns), end, address_of(scratch))
            end += 1
        _copy(address_of(out) + 8 * count * frame, state, count)
    cursor[_FIRST], cursor[_END] = group, end
