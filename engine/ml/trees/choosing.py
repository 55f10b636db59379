"""The node at hand: its sums and values, and which search finds its split."""

import math

import numpy as np

from ...chance import uniform
from ...jit import part
from ...memory import copy_bytes, doubles, floats, int32s, invoke, uint16s, words
from .criteria import NEARLY, above, cost, least_side
from .medians import median_and_deviation
from .partition import has_routes
from .presorted import is_sorted
from .records import (
    ABSOLUTE,
    CHOICE_BYTES,
    EACH,
    NEWTON,
    RANDOM,
    ROUTE_BYTES,
    SQUARES,
    Choice,
    Grower,
    Node,
    bench_at,
    choice_at,
    note_at,
    route_at,
    start_at,
    widened,
)
from .subsets import sort_codes
from .team import share

# Searches of fewer codes than this are not worth sharing.
_CODES_FOR_A_TEAM = 3000
# Those of a search. They must not depend on the threads, since near ties might.
_TASKS = 10
_ROUNDING = 1e-12


@part
def summarise(g: Grower, node: Node, may_split: bool) -> bool:
    """Note the values of the node at hand, prepare its search, and say if a split could help."""
    note, totals = note_at(g.notes, g.node_count + g.node), doubles(g.totals)
    values = doubles(g.values + 8 * g.outputs * (g.node_count + g.node))
    entries, examples, pairs = g.entries + 8 * node.start, doubles(g.examples), doubles(g.pairs)
    for i in range(2 * node.count, 2 * node.count + 6):
        pairs[i] = 0.0
    if g.criterion == NEWTON:
        totals[0], totals[1] = node.weight, node.total
        note.weight, note.rows, note.impurity = node.weight, node.count, 0.0
        values[0] = node.total / (node.weight + g.penalty)
        g.tolerance, g.perfect = _ROUNDING * values[0] * node.total, math.inf
        g.least_gain = g.min_gain
        has_room = node.count > 1 and node.weight >= 2 * NEARLY * least_side(g)
        is_tallied = g.has_wide_features or (may_split and has_room and not node.histogram)
        for i in range(node.count if is_tallied else 0):
            row = int32s(entries)[2 * i]
            pairs[2 * i], pairs[2 * i + 1] = examples[2 * row], examples[2 * row + 1]
        return has_room
    # Sums about one of the targets stay accurate far from zero, and are 0 if all are equal.
    g.centre = centre = 0.0 if g.classes else examples[2 * int32s(entries)[0] + 1]
    weight = total = squares = rows = 0.0
    has_labels = g.outputs > 1
    for lane in range(g.lanes):
        totals[lane] = 0.0
    for i in range(node.count):
        row, portion = int32s(entries)[2 * i], floats(entries)[2 * i + 1]
        own, target = examples[2 * row] * portion, examples[2 * row + 1] - centre
        pairs[2 * i], pairs[2 * i + 1] = own, target if has_labels else own * target
        weight, rows = weight + own, rows + portion
        total, squares = total + own * target, squares + own * target * target
        if has_labels:
            totals[1 + int(target)] += own
    totals[g.lanes - 1], totals[0] = rows, weight
    if not has_labels:
        totals[1] = total
    for k in range(g.outputs):
        values[k] = centre + totals[1 + k] / weight
    whole = cost(g, g.totals)
    if g.criterion == ABSOLUTE:
        values[0], whole = median_and_deviation(g, node)
    elif g.criterion == SQUARES:
        whole += weight if has_labels else g.scale * squares
    g.tolerance = _ROUNDING * (
        weight if g.classes else whole if g.criterion == ABSOLUTE else squares
    )
    g.perfect = math.inf if g.by_ratio else whole - g.tolerance
    g.least_gain = -weight - whole if g.number_rule == RANDOM else g.min_gain * weight
    note.weight, note.rows, note.impurity = weight, rows, max(whole, 0.0) / weight
    return whole > g.tolerance and rows > g.min_split * NEARLY


@part
def search(g: Grower, grower: int, node: Node) -> bool:
    """Put the node's best split first among the `choices`, if it has one."""
    best, shuffled = choice_at(g.choices, 0), int32s(g.shuffled)
    best.node, best.feature, g.last_tried = g.node, -1, 0
    if is_sorted(g, node):
        invoke(g.search_sorted, (grower,))
        return best.feature >= 0
    g.node_seed = int(uniform(g.seed, g.stream, g.node) * 2.0**53)
    if node.histogram and not node.sibling:
        g.parts = min(g.members, 1 + node.count * g.width // (8 * _CODES_FOR_A_TEAM))
        share(g.team, g.fill, grower, g.parts)
    # Features are drawn until some of them can split the node.
    while best.feature < 0 and g.last_tried < g.width:
        g.first_tried, g.last_tried = g.last_tried, min(g.last_tried + g.features_tried, g.width)
        for i in range(g.first_tried, g.last_tried if g.features_tried < g.width else 0):
            j = i + int(uniform(g.node_seed, -1, i) * (g.width - i))
            shuffled[i], shuffled[j] = shuffled[j], shuffled[i]
        tried = g.last_tried - g.first_tried
        is_large = node.histogram or node.count * tried >= _CODES_FOR_A_TEAM
        g.task_features = (tried + _TASKS - 1) // _TASKS if is_large else tried
        tasks = (tried + g.task_features - 1) // g.task_features
        share(g.team, g.examine, grower, tasks)
        for task in range(1, tasks):
            other = choice_at(g.choices, task)
            if other.feature >= 0 and (best.feature < 0 or other.merit > above(g, best.merit)):
                copy_bytes(g.choices, g.choices + task * CHOICE_BYTES, CHOICE_BYTES)
    if best.feature < 0:
        return False
    best.node = g.node
    if has_routes(g, best):
        _write_routes(g, grower, best)
    return True


@part
def _write_routes(g: Grower, grower: int, best: Choice) -> None:
    # Trying the feature again leaves its codes in order on the first bench.
    g.chosen, g.first_tried, g.last_tried = best.feature + 1, 0, 1
    invoke(g.examine, (grower, 0, 0))
    g.chosen, bench = 0, bench_at(g.benches, 0)
    g.routes = widened(g, g.routes, ROUTE_BYTES * (g.route_count + best.codes))
    if g.is_out_of_memory:
        return
    is_each = (g.category_rule if words(g.categories)[best.feature] else g.number_rule) == EACH
    for i in range(best.codes):
        doubles(bench.keys)[i] = uint16s(bench.order)[i]
        uint16s(bench.order)[i] = i if is_each else np.int64(i > best.position)
    sort_codes(bench, best.codes)
    for i in range(best.codes):
        route = route_at(g.routes, g.route_count + i)
        route.value, route.branch = doubles(bench.keys)[i], uint16s(bench.order)[i]
    best.first_route = g.route_count - start_at(g.starts, g.trees).route
    g.route_count += best.codes
