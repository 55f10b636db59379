"""Ordering a node's categories so that the best subset of them comes first."""

import math

import numpy as np

from ...chance import uniform
from ...jit import Callback, part
from ...memory import doubles, uint16s
from .criteria import cost
from .machine import lowest_one
from .records import RANDOM, Bench, Grower, bench_at, grower_at

# With more than two classes, every subset of up to this many categories is tried.
MOST_FOR_EVERY_SUBSET = 12


@Callback
def arrange(grower: int, member: int, feature: int, sums: int, codes: int) -> None:
    g = grower_at(grower, 0)
    bench = bench_at(g.benches, member)
    keys, lane = doubles(bench.keys), 1
    if g.category_rule == RANDOM:
        for i in range(codes):
            keys[i] = uniform(g.node_seed, feature, 1 + i)
    elif g.outputs > 1 and codes <= MOST_FOR_EVERY_SUBSET:
        subset = _best_subset(g, bench, sums, codes)
        for i in range(codes):
            keys[i] = 1 - (subset >> i & 1)
    else:
        # With one output, the order of the means has the best subset. With more, it is a guess.
        lowest = math.inf
        for output in range(1, g.outputs + 1 if g.outputs > 1 else 0):
            _key_by_mean(g, bench, sums, codes, output)
            sort_codes(bench, codes)
            _start_sides(g, bench)
            for i in range(codes - 1):
                found = _move(g, bench, sums, i, 1.0)
                if found < lowest - g.tolerance:
                    lowest, lane = found, output
        _key_by_mean(g, bench, sums, codes, lane)
    sort_codes(bench, codes)


@part
def _key_by_mean(g: Grower, bench: Bench, address: int, codes: int, lane: int) -> None:
    for i in range(codes):
        sums = doubles(address + 8 * g.lanes * np.int64(uint16s(bench.order)[i]))
        doubles(bench.keys)[i] = sums[lane] / (sums[0] + g.penalty)


@part
def _start_sides(g: Grower, bench: Bench) -> None:
    for lane in range(g.lanes):
        doubles(bench.left)[lane], doubles(bench.right)[lane] = 0.0, doubles(bench.known)[lane]


@part
def _move(g: Grower, bench: Bench, address: int, place: int, sign: float) -> float:
    """Move a category to the left, or back, and give the cost of the two sides."""
    sums = doubles(address + 8 * g.lanes * np.int64(uint16s(bench.order)[place]))
    left, right, rows = doubles(bench.left), doubles(bench.right), g.lanes - 1
    for lane in range(g.lanes):
        left[lane] += sign * sums[lane]
        right[lane] -= sign * sums[lane]
    nulls = doubles(g.totals)[rows] - doubles(bench.known)[rows]
    if min(left[rows], right[rows]) + nulls / 2 < g.min_leaf - 1e-3:
        return math.inf
    return cost(g, bench.left) + cost(g, bench.right)


@part
def _best_subset(g: Grower, bench: Bench, sums: int, codes: int) -> int:
    """A bit for each place. In a Gray code, each subset differs from the last by one."""
    subset, best, lowest = 0, 0, math.inf
    _start_sides(g, bench)
    for step in range(1, 1 << max(codes - 1, 0)):
        place = lowest_one(step)
        subset ^= 1 << place
        found = _move(g, bench, sums, place, 1.0 if subset >> place & 1 else -1.0)
        if found < lowest - g.tolerance:
            best, lowest = subset, found
    return best


@part
def sort_codes(bench: Bench, count: int) -> None:
    """Shell's sort of the bench's `order` by its `keys`, and then by code."""
    keys, order, gap = doubles(bench.keys), uint16s(bench.order), count
    while gap > 1:
        gap = 3 * gap // 7 | 1
        for i in range(gap, count):
            key, code, j = keys[i], order[i], i
            while j >= gap and (
                keys[j - gap] > key or (keys[j - gap] == key and order[j - gap] > code)
            ):
                keys[j], order[j] = keys[j - gap], order[j - gap]
                j -= gap
            keys[j], order[j] = key, code
