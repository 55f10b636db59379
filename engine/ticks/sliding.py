"""An aggregate of each frame, at a cost that does not grow with its width if frames advance.

The frames that hold one row share it as a pivot. Each is the sums from its start up to there,
joined with the sums from there to its end.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..jit import inlined_part, kernel
from ..memory import address_of, prefetch, words
from .accumulators import (
    PAIRS,
    WEIGHTED,
    Goal,
    is_present,
    joined,
    load,
    nothing,
    of_row,
    result,
    store,
)
from .words import NULL, as_double

Array = np.ndarray
# What a kernel ends with. It gives up at a GAP, which is a NULL or NaN among rows taken for dense.
NO_NULLS, SOME_NULLS, GAP = range(3)
_CHECKED_AT_ONCE, _BYTES_AHEAD = 128, 2048


@cache
def sliding(kind: int, by_rows: bool, dense_goal: Goal | None) -> Callable[..., int]:
    """For rows that are all present, the kernel is compiled for its goal too.

    `groups` has a row for each group: its start and stop, those of its asked rows, and the place of
    its first result. `ends` are the offsets of `RowFrames`, or else the addresses of the frames'
    starts and stops.
    """
    dense, (statistic, of_doubles) = dense_goal is not None, dense_goal or (0, False)
    has_pairs = kind in (WEIGHTED, PAIRS)

    @kernel
    def slide(
        xs: Array,
        ys: Array,
        groups: Array,
        ends: tuple[int, int],
        goal: Goal,
        scratch: Array,
        results: Array,
    ) -> int:
        x, y = words(xs.ctypes.data), words(ys.ctypes.data)
        nulls = checked_from = checked_until = 0
        before, after = words(scratch[0].ctypes.data), words(scratch[1].ctypes.data)
        goal, step = (statistic, of_doubles) if dense else goal, scratch.shape[2]
        for group in range(len(groups)):
            low, high, k, count = (
                groups[group, 0],
                groups[group, 1],
                groups[group, 2],
                groups[group, 3],
            )
            target, nulls_from, nulls_until = address_of(results) + 8 * (groups[group, 4] - k), 0, 0
            out = words(target)
            while k < count:
                start, stop = _frame(by_rows, ends, k, low, high)
                pivot, floor = stop, max(start, nulls_until if start >= nulls_from else 0)
                while (
                    not dense and pivot > floor and not is_present(kind, x[pivot - 1], y[pivot - 1])
                ):
                    pivot -= 1
                if not dense:
                    nulls_from, nulls_until = pivot if pivot > floor else start, stop
                if pivot <= floor:
                    out[k], k, nulls = result(kind, nothing(kind), goal), k + 1, 1
                    continue
                # Away from a group's ends, each frame by rows is the one before moved by a row.
                served = min(pivot - start, count - k, high - stop + 1)
                is_even = by_rows and start == k + ends[0] and stop == k + ends[1]
                following, end = (k + served, stop + served - 1) if is_even else (k + 1, stop)
                while following < count and not is_even:
                    later_start, later_stop = _frame(by_rows, ends, following, low, high)
                    if not start <= later_start < pivot <= later_stop:
                        break
                    following, end = following + 1, max(end, later_stop)
                if not checked_from <= start <= checked_until:
                    checked_from = checked_until = start
                # Just ahead of the sums, so that they go on while memory is read.
                while dense and checked_until < end:
                    rows = min(_CHECKED_AT_ONCE, len(xs) - checked_until)
                    if _has_gap(address_of(xs) + 8 * checked_until, rows, of_doubles) or (
                        has_pairs and _has_gap(address_of(ys) + 8 * checked_until, rows, True)
                    ):
                        return GAP
                    checked_until += rows
                _scan_outwards(kind, dense, x, y, start, pivot, end, goal, before, after, step)
                for i in range(following - k if is_even else 0):  # as below, but it vectorises
                    early = load(kind, before, i, step, dense, stop - start)
                    late = load(kind, after, stop - pivot + i, step, dense, 0)
                    out[k + i] = word = result(kind, joined(kind, early, late), goal)
                    nulls |= word == NULL
                for i in range(k, k if is_even else following):
                    first, last = _frame(by_rows, ends, i, low, high)
                    early = load(kind, before, first - start, step, dense, last - first)
                    late = load(kind, after, last - pivot, step, dense, 0)
                    out[i] = word = result(kind, joined(kind, early, late), goal)
                    nulls |= word == NULL
                k = following
        return SOME_NULLS if nulls else NO_NULLS

    return slide


@kernel
def starts_with_gap(values: Array, of_doubles: bool) -> bool:
    """A quick look, which mostly spares compiling a kernel that would give up."""
    return _has_gap(address_of(values), min(len(values), 8 * _CHECKED_AT_ONCE), of_doubles)


@inlined_part
def _has_gap(values: int, rows: int, of_doubles: bool) -> bool:
    for line in range(0, 8 * _CHECKED_AT_ONCE, 64):
        prefetch(values + _BYTES_AHEAD + line)
    gaps = 0
    for i in range(rows):
        gaps += math.isnan(as_double(words(values)[i])) if of_doubles else words(values)[i] == NULL
    return gaps > 0


@inlined_part
def _frame(by_rows: bool, ends: tuple[int, int], k: int, low: int, high: int) -> tuple[int, int]:
    if by_rows:
        return min(max(k + ends[0], low), high), min(max(k + ends[1], low), high)
    return words(ends[0])[k], words(ends[1])[k]


@inlined_part
def _scan_outwards(
    kind: int,
    dense: bool,
    x: Any,
    y: Any,
    start: int,
    pivot: int,
    end: int,
    goal: Goal,
    before: Any,
    after: Any,
    step: int,
) -> None:
    """The sums up to the pivot from each row since `start`, and on from it to each up to `end`."""
    # A value that is in every one of the frames makes a good centre.
    centres = as_double(x[pivot - 1]), as_double(y[pivot - 1])
    early = late = nothing(kind)
    store(kind, after, 0, step, late, dense)
    # Each sum has to wait for the one before, so the two directions take turns.
    both = min(pivot - start, end - pivot)
    for i in range(both):
        row = pivot - 1 - i
        early = joined(kind, early, of_row(kind, x[row], y[row], centres, goal, dense))
        store(kind, before, row - start, step, early, dense)
        row = pivot + i
        late = joined(kind, late, of_row(kind, x[row], y[row], centres, goal, dense))
        store(kind, after, i + 1, step, late, dense)
    for row in range(pivot - 1 - both, start - 1, -1):
        early = joined(kind, early, of_row(kind, x[row], y[row], centres, goal, dense))
        store(kind, before, row - start, step, early, dense)
    for row in range(pivot + both, end):
        late = joined(kind, late, of_row(kind, x[row], y[row], centres, goal, dense))
        store(kind, after, row - pivot + 1, step, late, dense)
