"""A quicker way to grow completely random trees, on numbers without NULLs.

Their cuts do not depend on the targets. So only the leaves sum their rows, and once a tree is
grown, each other node takes its sums from its children.
"""

import numpy as np

from ...chance import uniform
from ...jit import Callback, inlined_part, part
from ...memory import doubles, int32s, uint16s, words
from .histograms import codes_of
from .machine import as_word, either
from .records import ALL, Grower, Node, bench_at, choice_at, grower_at, node_at, note_at, split_at

_NO_CODE, _CODES_AT_ONCE = 0xFFFF, 64


@Callback
def examine_at_random(grower: int, task: int, member: int) -> None:
    """As `examine`."""
    g = grower_at(grower, 0)
    node, best = node_at(g.nodes, g.node), choice_at(g.choices, task)
    codes, rows = bench_at(g.benches, member).codes, int32s(g.entries + 8 * node.start)
    first, count = g.first_tried + task * g.task_features, node.count
    best.feature = -1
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
        best.cut, best.next = _around(codes, count, last)
        best.feature, best.merit, best.gain, best.branches = feature, 0.0, 0.0, 2
        best.has_nulls, best.null_branch = False, ALL
        return


@inlined_part
def is_worth_cutting(g: Grower, node: Node) -> bool:
    """Whether it has enough rows, and more than one target."""
    if node.count < g.min_split:
        return False
    rows, targets = int32s(g.entries + 8 * node.start), doubles(g.examples + 8)
    i = 1
    while i < node.count and targets[2 * rows[2 * i]] == targets[2 * rows[0]]:
        i += 1
    return i < node.count


@Callback
def sum_upwards(grower: int) -> None:
    """Children come after their parents."""
    g = grower_at(grower, 0)
    for node in range(g.node_count + g.size - 1, g.node_count - 1, -1):
        note, child = note_at(g.notes, node), g.node_count + split_at(g.splits, node).child
        if not note.branches:
            continue
        left, right = note_at(g.notes, child), note_at(g.notes, child + 1)
        note.weight, note.rows = left.weight + right.weight, left.rows + right.rows
        own = doubles(g.values + 8 * g.outputs * node)
        values = doubles(g.values + 8 * g.outputs * child)
        share, squares = right.weight / note.weight, 0.0
        for k in range(g.outputs):
            gap = values[g.outputs + k] - values[k]
            own[k], squares = values[k] + share * gap, squares + gap * gap
        note.gain = g.scale * left.weight * share * squares
        within = left.weight * left.impurity + right.weight * right.impurity
        note.impurity = (within + note.gain) / note.weight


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


@part
def _around(codes: int, count: int, last: int) -> tuple[int, int]:
    """The nearest codes in use on each side of `last`. Differences wrap around, to be far."""
    below = above = np.uint16(_NO_CODE)
    for i in range((count + _CODES_AT_ONCE - 1) & -_CODES_AT_ONCE):
        code = uint16s(codes)[i]
        below = min(below, np.uint16(last - code))
        above = min(above, np.uint16(code - last - 1))
    return last - as_word(below), last + 1 + as_word(above)
