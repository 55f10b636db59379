"""The loops that fill accumulators. Each function here makes the kernel for one kind."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..jit import kernel
from ..memory import words
from .accumulators import (
    MOMENTS,
    Goal,
    is_present,
    joined,
    load_state,
    means,
    moved,
    nothing,
    of_row,
    result,
    store_state,
    with_row,
)
from .words import as_double

Array = np.ndarray


@cache
def running(kind: int) -> Callable[..., None]:
    """For each row, the result of its group's state and rows up to it. States are updated."""

    @kernel
    def run(xs: Array, ys: Array, offsets: Array, goal: Goal, kept: Array, out: Array) -> None:
        x, y, states = words(xs.ctypes.data), words(ys.ctypes.data), words(kept.ctypes.data)
        results = words(out.ctypes.data)
        for group in range(len(offsets) - 1):
            sums, centres = load_state(kind, states, group)
            for row in range(offsets[group], offsets[group + 1]):
                sums, centres = with_row(kind, sums, centres, x[row], y[row], goal)
                results[row] = result(kind, sums, goal)
            store_state(kind, states, group, sums, centres)

    return run


@kernel
def share_with_ties(times: Array, offsets: Array, out: Array) -> None:
    """Each row takes the result of its group's last row with the same time."""
    time, results = words(times.ctypes.data), words(out.ctypes.data)
    for group in range(len(offsets) - 1):
        first, last, ties = offsets[group], offsets[group + 1] - 1, 0
        for row in range(first, last):
            ties += time[row] == time[row + 1]
        shared = results[last] if ties else 0
        for row in range(last - 1, first - 1 if ties else last, -1):
            shared ^= (shared ^ results[row]) & -(time[row] != time[row + 1])
            results[row] = shared


@cache
def summarising(kind: int) -> Callable[..., None]:
    """A state for each group of rows."""

    @kernel
    def summarise(xs: Array, ys: Array, offsets: Array, goal: Goal, out: Array) -> None:
        x, y, states = words(xs.ctypes.data), words(ys.ctypes.data), words(out.ctypes.data)
        for group in range(len(offsets) - 1):
            start, stop = offsets[group], offsets[group + 1]
            sums, centres = nothing(kind), (0.0, 0.0)
            while kind >= MOMENTS and start < stop:
                centres = as_double(x[start]), as_double(y[start])
                if is_present(kind, x[start], y[start]):
                    break
                start += 1
            for _ in range(2 if kind >= MOMENTS else 1):
                centres, sums = means(sums, centres) if sums[0] else centres, nothing(kind)
                for row in range(start, stop):
                    sums = joined(kind, sums, of_row(kind, x[row], y[row], centres, goal, False))
            store_state(kind, states, group, sums, centres)

    return summarise


@cache
def scattering(kind: int) -> Callable[..., None]:
    """Each row is added to the state that has its number."""

    @kernel
    def scatter(xs: Array, ys: Array, numbers: Array, goal: Goal, out: Array) -> None:
        x, y, states = words(xs.ctypes.data), words(ys.ctypes.data), words(out.ctypes.data)
        for row in range(len(numbers)):
            sums, centres = load_state(kind, states, numbers[row])
            sums, centres = with_row(kind, sums, centres, x[row], y[row], goal)
            store_state(kind, states, numbers[row], sums, centres)

    return scatter


@cache
def merging(kind: int) -> Callable[..., None]:
    """Each of some states is added to the one that has its number."""

    @kernel
    def merge(parts: Array, numbers: Array, out: Array) -> None:
        given, states = words(parts.ctypes.data), words(out.ctypes.data)
        for part in range(len(numbers)):
            sums, centres = load_state(kind, states, numbers[part])
            more, about = load_state(kind, given, part)
            if kind >= MOMENTS and more[0] > sums[0]:
                sums, centres, more, about = more, about, sums, centres
            if more[0]:
                more = moved(more, about, centres) if kind >= MOMENTS else more
                sums = joined(kind, sums, more)
            store_state(kind, states, numbers[part], sums, centres)

    return merge


@cache
def finishing(kind: int) -> Callable[..., None]:
    """The result of each state."""

    @kernel
    def finish(states: Array, goal: Goal, out: Array) -> None:
        for k in range(len(out)):
            out[k] = result(kind, load_state(kind, words(states.ctypes.data), k)[0], goal)

    return finish
