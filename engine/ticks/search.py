"""Finding ascending times among ascending times, one key after another."""

from typing import NamedTuple

import numpy as np

from ..arrays import read_only
from ..jit import inlined_part, kernel, part
from ..memory import AT_ONCE, address_of, count_until_above, words
from .tiles import merge_tiles
from .words import HIGHEST, LOWEST, empty, shifted

# Between two limits, on average.
_ROWS_WORTH_SKIPPING = 64


class Ranges(NamedTuple):
    """Rows `starts[g]` up to `stops[g]`, for each group `g`."""

    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def between(cls, offsets: np.ndarray) -> "Ranges":
        return cls(offsets[:-1], offsets[1:])

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    def of(self, groups: np.ndarray) -> "Ranges":
        return Ranges(self.starts[groups], self.stops[groups])


class Limits(NamedTuple):
    """For each row, the time `times[row] + shift`."""

    times: np.ndarray
    shift: int

    @classmethod
    def of(cls, times: np.ndarray, tick: int, shift: int, other_tick: int) -> "Limits":
        """The last tick of another column that is not after each time plus `shift` nanoseconds."""
        if tick < other_tick:
            shift = _clamped(shift // tick)
            moved = times.clip(max(LOWEST - shift, LOWEST), min(HIGHEST - shift, HIGHEST)) + shift
            return cls(read_only(moved // (other_tick // tick)), 0)
        if (factor := tick // other_tick) > 1:
            times = times.clip(-(HIGHEST // factor), HIGHEST // factor) * factor
        return cls(read_only(times), _clamped(shift // other_tick))

    def at(self, rows: np.ndarray) -> np.ndarray:
        low, high = max(LOWEST - self.shift, LOWEST), min(HIGHEST - self.shift, HIGHEST)
        return np.minimum(np.maximum(self.times[rows], low), high) + self.shift


def _clamped(shift: int) -> int:
    return min(max(shift, 2 - HIGHEST), HIGHEST - 2)


def rows_after(times: np.ndarray, within: Ranges, limits: Limits, asked: Ranges) -> np.ndarray:
    """For each of the `asked` limits in turn, the first row of its group that is later."""
    out = empty(int(asked.lengths.sum()))
    _rows_after(read_only(times), *within, *limits, *asked, out)
    return out


def row_after_each(times: np.ndarray, within: Ranges, limits: np.ndarray) -> np.ndarray:
    """The same for one limit a group."""
    each = Ranges.between(np.arange(len(limits) + 1))
    return rows_after(times, within, Limits(read_only(limits), 0), each)


@inlined_part
def advance(times: int, at: int, stop: int, limit: int) -> int:
    """The first row from `at` on that is later than `limit`. A near one takes no branching."""
    passed = count_until_above(times + 8 * at, limit) if at + AT_ONCE <= stop else AT_ONCE
    return at + passed if passed < AT_ONCE else _gallop(times, at, stop, limit)


@part
def _gallop(times: int, at: int, stop: int, limit: int) -> int:
    time, step = words(times), AT_ONCE
    while at + step <= stop and time[at + step - 1] <= limit:
        at, step = at + step, 2 * step
    while step > AT_ONCE:
        step //= 2
        at += step if at + step <= stop and time[at + step - 1] <= limit else 0
    if at + AT_ONCE <= stop:
        return at + count_until_above(times + 8 * at, limit)
    while at < stop and time[at] <= limit:
        at += 1
    return at


@part
def advance_through(
    times: int,
    start: int,
    stop: int,
    end: int,
    limits: int,
    shift: int,
    count: int,
    bias: int,
    out: int,
) -> None:
    """For each limit, `bias` plus the first row that is later.

    It may look past `stop`, at rows before `end`.
    """
    limit, found, at, done = words(limits), words(out), start, 0
    if count and AT_ONCE < stop - start < _ROWS_WORTH_SKIPPING * count:
        first, last = shifted(limit[0], shift), shifted(limit[count - 1], shift)
        if first > LOWEST and last < HIGHEST:
            done = merge_tiles(times, start, stop, limits, shift, count, bias, out)
            at = found[done - 1] - bias if done else start
    while done < count and (at + AT_ONCE < stop or at + AT_ONCE > end):
        at = advance(times, at, stop, shifted(limit[done], shift))
        found[done], done = at + bias, done + 1
    for i in range(done, count):  # one look covers all that is left, so none waits for another
        passed = count_until_above(times + 8 * at, shifted(limit[i], shift))
        found[i] = min(at + passed, stop) + bias


@kernel
def _rows_after(
    times: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    limits: np.ndarray,
    shift: int,
    firsts: np.ndarray,
    lasts: np.ndarray,
    out: np.ndarray,
) -> None:
    found = address_of(out)
    for group in range(len(starts)):
        own, count = address_of(limits) + 8 * firsts[group], lasts[group] - firsts[group]
        start, stop = starts[group], stops[group]
        advance_through(address_of(times), start, stop, len(times), own, shift, count, 0, found)
        found += 8 * count
