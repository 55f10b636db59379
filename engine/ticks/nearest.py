"""The loops of an as-of join, which meets the right side's partitions nearest first.

Looking ahead is looking back with the times' bits flipped and the partitions reversed.
"""

from typing import NamedTuple

import numpy as np

from ..jit import inlined_part, kernel, part
from ..memory import address_of, int32s, prefetch, words
from .search import Limits, Ranges, advance_through
from .words import HIGHEST, shifted

# A source of right rows has a word for each of these. Its run `i` has the code `codes[i]` (32
# bits) and the rows `starts[i]` to `stops[i]`. Without codes, run `i` is that of group `i`.
SOURCE_WORDS = 7
_TIMES, _ROWS, _FIRST_ROW, _RUNS, _CODES, _STARTS, _STOPS = range(SOURCE_WORDS)

# What is kept of each group of left rows: the range of those that are waiting for a match, the
# nearest partition that it has yet to meet (or -1 once it is done), the partition since which it
# has met none of its right rows, and a stretch of partitions (low, high] that lacks them.
GROUP_WORDS = 6
FIRST, LAST, NEAREST, EMPTY_FROM, GAP_LOW, GAP_HIGH = range(GROUP_WORDS)
# For each partition: its first and last time, and the first partition that may be read with it.
_OPENS, _CLOSES, _FIRST_WITH = range(3)
_FIRST_STEP = 32
# A source with no more rows is fetched whole, while the one before it is searched.
_FEW_ROWS = 1024


class Search(NamedTuple):
    """One batch's progress."""

    groups: np.ndarray
    # The `Limits` of each row: those that its match lies nearest to, and any of a tolerance.
    limits: np.ndarray
    shift: int
    far_limits: np.ndarray
    far_shift: int
    looks_back: bool
    # The groups that meet the partitions in hand.
    active: np.ndarray

    @property
    def waiting(self) -> Ranges:
        return Ranges(self.groups[:, FIRST], self.groups[:, LAST])

    def span(self) -> tuple[int, int]:
        """From the first to the last limit of the active groups' waiting rows."""
        near, rows = Limits(self.limits, self.shift), self.waiting.of(self.active)
        return int(near.at(rows.starts).min()), int(near.at(rows.stops - 1).max())


@kernel
def start_groups(
    starts: np.ndarray, stops: np.ndarray, codes: np.ndarray, partitions: int, out: np.ndarray
) -> None:
    for group in range(len(out)):
        own = words(address_of(out) + 8 * GROUP_WORDS * group)
        own[FIRST], own[LAST] = starts[group], stops[group]
        own[NEAREST] = partitions - 1 if codes[group] >= 0 else -1
        own[EMPTY_FROM] = own[GAP_LOW] = own[GAP_HIGH] = -1


@part
def _reached(opens: int, last: int, time: int) -> int:
    """The last partition up to `last` that opens by that time, or -1."""
    low, high = -1, last
    if last >= 0 and words(opens)[last] <= time:
        return last
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if words(opens)[middle] <= time else (low, middle - 1)
    return low


@kernel
def next_partitions(
    partitions: np.ndarray, search: Search, gaps: np.ndarray
) -> tuple[int, int, int]:
    """The first and last partition to meet next (or -1), for the groups that it marks `active`.

    It also counts the groups that have come through a gap. Each gets a row of `gaps`: its number
    and the gap's ends.
    """
    groups, limits, shift, far_limits, far_shift, looks_back, active = search
    flip, opens, found = looks_back - 1, address_of(partitions), 0
    limit, far_limit = words(address_of(limits)), words(address_of(far_limits))
    place, farthest, guess = -1, HIGHEST, 0
    for group in range(len(groups)):
        own = words(address_of(groups) + 8 * GROUP_WORDS * group)
        if own[NEAREST] < 0 or own[FIRST] >= own[LAST]:
            own[NEAREST] = -1
            continue
        near, far = (own[LAST] - 1, own[FIRST]) if looks_back else (own[FIRST], own[LAST] - 1)
        time = shifted(limit[near], shift) ^ flip
        if not (guess < own[NEAREST] and words(opens)[guess] <= time < words(opens)[guess + 1]):
            guess = _reached(opens, own[NEAREST], time)
        at, guess = guess, max(guess, 0)
        if own[GAP_LOW] < at <= own[GAP_HIGH]:
            at, own[EMPTY_FROM] = own[GAP_LOW], max(own[EMPTY_FROM], own[GAP_HIGH])
        if own[EMPTY_FROM] > at + 1:
            gaps[found, 0], gaps[found, 1], gaps[found, 2] = group, at, own[EMPTY_FROM]
            found += 1
        if at >= 0 and len(far_limits):
            at = at if partitions[_CLOSES, at] >= shifted(far_limit[far], far_shift) ^ flip else -1
        own[NEAREST], place = at, max(place, at)
        if at >= 0:
            farthest = min(farthest, shifted(limit[far], shift) ^ flip)
    if place < 0:
        return -1, -1, found
    first = max(_reached(opens, place, farthest), partitions[_FIRST_WITH, place])
    for group in range(len(groups)):
        own = words(address_of(groups) + 8 * GROUP_WORDS * group)
        active[group] = own[NEAREST] >= first
        if active[group]:
            own[NEAREST], own[EMPTY_FROM] = first - 1, max(own[EMPTY_FROM], place)
    return first, place, found


@inlined_part
def _first_from(limits: int, low: int, high: int, shift: int, time: int, is_late: bool) -> int:
    """The first row whose limit is not before that time.

    Mostly it is at one end. Otherwise it tends to be near the last row if `is_late`, or the first.
    """
    if low == high or shifted(words(limits)[high - 1], shift) < time:
        return high
    if shifted(words(limits)[low], shift) >= time:
        return low
    step = _FIRST_STEP
    while low < high:
        middle = (low + high) // 2
        middle = max(middle, high - step) if is_late else min(middle, low + step)
        is_early, step = shifted(words(limits)[middle], shift) < time, min(4 * step, high)
        low, high = (middle + 1, high) if is_early else (low, middle)
    return low


@inlined_part
def _fetch(address: int, count: int) -> None:
    for word in range(0, count, 8):
        prefetch(address + 8 * word)


@kernel
def match_nearest(
    sources: np.ndarray,
    search: Search,
    codes: np.ndarray,
    code_count: int,
    base: int,
    out: np.ndarray,
) -> None:
    """Settles those waiting rows of the `active` groups that the sources, in order of time, can.

    A left row matches the last row up to its limit, or else the first row after it. That row's
    number plus `base` goes to `out`, or -1 if it is beyond the far limit.
    """
    groups, limits, shift, far_limits, far_shift, looks_back, active = search
    found, far = words(address_of(out)), address_of(far_limits)
    # The groups that have one code form a chain.
    heads, following = np.empty(code_count, np.int64), np.empty(len(groups), np.int64)
    for code in range(code_count):
        heads[code] = -1
    for group in range(len(groups)):
        following[group] = -1
        if code_count and active[group]:
            following[group], heads[codes[group]] = heads[codes[group]], group
    for turn in range(len(sources)):
        place = len(sources) - 1 - turn if looks_back else turn
        source = words(address_of(sources) + 8 * SOURCE_WORDS * place)
        times, end, origin = source[_TIMES], source[_ROWS], base + source[_FIRST_ROW]
        bias = origin - looks_back
        is_followed = turn + 1 < len(sources)
        after = words(address_of(sources) + 8 * SOURCE_WORDS * (place + 1 - 2 * looks_back))
        if is_followed and after[_ROWS] <= _FEW_ROWS:
            _fetch(after[_TIMES], after[_ROWS])
            _fetch(after[_STARTS], after[_RUNS])
            _fetch(after[_CODES], after[_RUNS] // 2)
        for run in range(source[_RUNS]):
            start, stop = words(source[_STARTS])[run], words(source[_STOPS])[run]
            group = heads[int32s(source[_CODES])[run]] if code_count else run
            while group >= 0 and start < stop:
                own = words(address_of(groups) + 8 * GROUP_WORDS * group)
                first, last, own[EMPTY_FROM] = own[FIRST], own[LAST], -1
                edge = words(times)[start if looks_back else stop - 1]
                low = _first_from(address_of(limits), first, last, shift, edge, looks_back)
                if looks_back:
                    first = own[LAST] = low
                else:
                    last = own[FIRST] = low
                asked, results = address_of(limits) + 8 * first, address_of(out) + 8 * first
                if is_followed and last - first <= _FEW_ROWS // 4:  # the next may settle as many
                    ahead = 8 * (first - last) if looks_back else 8 * (last - first)
                    _fetch(asked + ahead, last - first + 8)
                    _fetch(results + ahead, last - first + 8)
                advance_through(times, start, stop, end, asked, shift, last - first, bias, results)
                for row in range(first, last if len(far_limits) else first):
                    time = words(times)[found[row] - origin]
                    is_near = (time > shifted(words(far)[row], far_shift)) == looks_back
                    found[row] = found[row] if is_near else -1
                group = following[group]


@kernel
def give_up(groups: np.ndarray, out: np.ndarray) -> int:
    """The rows that are still waiting get -1. Gives their count."""
    count = 0
    for group in range(len(groups)):
        for row in range(groups[group, FIRST], groups[group, LAST]):
            out[row], count = -1, count + 1
    return count
