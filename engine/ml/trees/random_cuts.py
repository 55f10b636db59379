"""A quicker search for completely random trees of one output, on numbers without NULLs.

Only one cut is tried, so a feature needs the sums of one side and no histogram.
"""

import numpy as np

from ...chance import uniform
from ...jit import Callback, part, summing_part
from ...memory import doubles, int32s, uint16s, words
from .criteria import above, cost, least_side
from .histograms import codes_of
from .machine import as_word, either
from .records import ALL, bench_at, choice_at, grower_at, node_at

_NO_CODE, _CODES_AT_ONCE = 0xFFFF, 64


@Callback
def examine_at_random(grower: int, task: int, member: int) -> None:
    """As `examine`."""
    g = grower_at(grower, 0)
    node, best = node_at(g.nodes, g.node), choice_at(g.choices, task)
    codes, rows = bench_at(g.benches, member).codes, int32s(g.entries + 8 * node.start)
    first, count = g.first_tried + task * g.task_features, node.count
    best.feature, best.merit = -1, g.least_gain
    for place in range(first, min(first + g.task_features, g.last_tried)):
        feature = as_word(int32s(g.shuffled)[place])
        address, step = codes_of(g, node, feature)
        for i in range(count):
            uint16s(codes)[i] = uint16s(address)[rows[2 * i] * step]
        low, high = _ends(codes, count)
        if low == high:
            continue
        edges = g.edges + 16 * words(g.slots)[feature]
        last = _last_to_go_left(edges, low, high, uniform(g.node_seed, feature, 0))
        cut, following, left, part_of_total = _left_side(codes, g.pairs, count, last)
        right, rest = doubles(g.totals)[0] - left, doubles(g.totals)[1] - part_of_total
        squares = part_of_total * part_of_total / left + rest * rest / right
        gain = cost(g, g.totals) + g.scale * squares
        if min(left, right) >= least_side(g) and gain > above(g, best.merit):
            best.feature, best.merit, best.gain, best.branches = feature, gain, gain, 2
            best.cut, best.next, best.has_nulls, best.null_branch = cut, following, False, ALL


@part
def _ends(codes: int, count: int) -> tuple[int, int]:
    """The lowest and the highest. The first code fills up the last vector."""
    for i in range(_CODES_AT_ONCE):
        uint16s(codes)[count + i] = uint16s(codes)[0]
    low = high = uint16s(codes)[0]
    for i in range((count + _CODES_AT_ONCE - 1) & -_CODES_AT_ONCE):
        low, high = min(low, uint16s(codes)[i]), max(high, uint16s(codes)[i])
    return as_word(low), as_word(high)


@part
def _last_to_go_left(edges: int, low: int, high: int, chance: float) -> int:
    """The last code before `high` that starts at or below a uniform point between the ends."""
    ends = doubles(edges)
    point, left = ends[2 * low] + chance * (ends[2 * high + 1] - ends[2 * low]), high - low
    while left > 1:
        half = left >> 1
        low, left = either(ends[2 * (low + half)] <= point, low + half, low), left - half
    return low


@summing_part
def _left_side(codes: int, pairs: int, count: int, last: int) -> tuple[int, int, float, float]:
    """The codes in use on each side of `last`, and the sums of the pairs up to it."""
    cut, following, weight, total = np.int32(0), np.int32(_NO_CODE), 0.0, 0.0
    for i in range(count):
        code, own, amount = (
            np.int32(uint16s(codes)[i]),
            doubles(pairs)[2 * i],
            doubles(pairs)[2 * i + 1],
        )
        goes_left = code <= np.int32(last)
        cut = max(cut, code if goes_left else np.int32(0))
        following = min(following, np.int32(_NO_CODE) if goes_left else code)
        weight += own * goes_left
        total += amount * goes_left
    return as_word(cut), as_word(following), weight, total
