"""Finding ascending times among ascending times, one key after another."""

from typing import NamedTuple

import numpy as np

from ..arrays import read_only
from ..jit import inlined_part, kernel, part
from ..memory import AT_ONCE, address_of, count_at_most, words
from .words import HIGHEST, LOWEST, empty, shifted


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
    passed = count_at_most(times + 8 * at, limit) if at + AT_ONCE <= stop else AT_ONCE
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
        return at + count_at_most(times + 8 * at, limit)
    while at < stop and time[at] <= limit:
        at += 1
    return at


@part
def _advance_through(
    times: int, start: int, stop: int, limits: int, shift: int, count: int, out: int
) -> None:
    """Each search has to wait for the one before, so four stretches of them take turns."""
    limit, found, share = words(limits), words(out), count // 4 if count >= 64 else 0
    a = b = c = d = start
    for i in range(share):
        a = found[i] = advance(times, a, stop, shifted(limit[i], shift))
        b = found[i + share] = advance(times, b, stop, shifted(limit[i + share], shift))
        c = found[i + 2 * share] = advance(times, c, stop, shifted(limit[i + 2 * share], shift))
        d = found[i + 3 * share] = advance(times, d, stop, shifted(limit[i + 3 * share], shift))
    for i in range(4 * share, count):
        d = found[i] = advance(times, d, stop, shifted(limit[i], shift))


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
        _advance_through(address_of(times), starts[group], stops[group], own, shift, count, found)
        found += 8 * count


@kernel
def match_nearest(
    times: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    limits: np.ndarray,
    shift: int,
    far_limits: np.ndarray,
    far_shift: int,
    firsts: np.ndarray,
    lasts: np.ndarray,
    looks_back: bool,
    base: int,
    out: np.ndarray,
) -> None:
    """An as-of join with some of the right side's rows, which are met nearest first.

    A left row matches the last row up to its limit, or else the first row after it. That row plus
    `base` goes to `out`, or -1 if it is beyond the far limit. Left rows that are settled so leave
    the ranges from `firsts` to `lasts`.
    """
    time, limit, found = words(times.ctypes.data), words(limits.ctypes.data), words(out.ctypes.data)
    far = words(far_limits.ctypes.data)
    for group in range(len(starts)):
        at, stop, first, last = starts[group], stops[group], firsts[group], lasts[group]
        if at == stop:
            continue
        edge, low, high = time[at if looks_back else stop - 1], first, last
        while low < high:
            middle = (low + high) // 2
            if shifted(limit[middle], shift) < edge:
                low = middle + 1
            else:
                high = middle
        if looks_back:
            first = lasts[group] = low
        else:
            last = firsts[group] = low
        own, results = address_of(limits) + 8 * first, address_of(out) + 8 * first
        _advance_through(address_of(times), at, stop, own, shift, last - first, results)
        for row in range(first, last):
            nearest = found[row] - looks_back
            is_near = (
                not len(far_limits) or (time[nearest] > shifted(far[row], far_shift)) == looks_back
            )
            found[row] = base + nearest if is_near else -1
