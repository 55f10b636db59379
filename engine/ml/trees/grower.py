"""The one grower of trees. It goes depth first, or best first if the leaves are limited."""

import math

import numpy as np

from ...chance import uniform
from ...jit import Callback, part
from ...memory import copy_bytes, doubles, floats, int32s, invoke, uint8s, uint16s, words
from .criteria import NEARLY, TIED, above, cost, least_side
from .kept import ROWS_FOR_A_HISTOGRAM, free_histogram, new_histogram
from .medians import median_and_deviation, sort_by_target
from .partition import has_routes, partition
from .presorted import is_sorted
from .records import (
    ABSOLUTE,
    ALL,
    CHOICE_BYTES,
    EACH,
    NEWTON,
    NODE_BYTES,
    NOTE_BYTES,
    RANDOM,
    ROUTE_BYTES,
    SPLIT_BYTES,
    SQUARES,
    START_BYTES,
    Choice,
    Grower,
    Node,
    bench_at,
    choice_at,
    grower_at,
    node_at,
    note_at,
    route_at,
    split_at,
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
_WHOLE = int(np.float32(1).view(np.int32)) << 32


@part
def enter_rows(g: Grower, count: int) -> None:
    """Make each of the first rows its own entry."""
    entries = words(g.entries)
    for row in range(count):
        entries[row] = _WHOLE | row


@part
def must_end(g: Grower) -> bool:
    return bool(g.is_out_of_memory or uint8s(g.stop)[0])


@part
def keep_trees(g: Grower, count: int) -> None:
    """Forget all later ones."""
    end = start_at(g.starts, count)
    g.trees, g.node_count, g.route_count, end.factor = count, end.node, end.route, 0.0


@Callback
def grow(grower: int, count: int, stream: int) -> None:
    """Add a tree of the first `count` entries. For NEWTON, `totals` must hold their sums."""
    g = grower_at(grower, 0)
    g.size, g.top, g.free_count = 0, count, g.histogram_count
    g.starts = widened(g, g.starts, START_BYTES * (g.trees + 2))
    if not _add_nodes(g, 1, 0, 0):
        return
    start = start_at(g.starts, g.trees)
    start.node, start.route, start.factor = g.node_count, g.route_count, 1.0
    for feature in range(g.width):
        int32s(g.shuffled)[feature] = feature
    for k in range(g.free_count):
        words(g.free_histograms)[k] = g.histograms + k * g.histogram_bytes
    if g.criterion == ABSOLUTE:
        sort_by_target(g, count)
    root = node_at(g.nodes, 0)
    root.count, root.top = count, count
    root.weight, root.total = doubles(g.totals)[0], doubles(g.totals)[1]
    root.histogram = new_histogram(g) if count >= ROWS_FOR_A_HISTOGRAM else 0
    first, waiting, leaves = 0, 0, 1
    while not must_end(g):
        # A node that takes its sibling from its parent's histogram comes after that sibling.
        is_reversed = node_at(g.nodes, first).sibling != 0
        for k in range(first, g.size):
            g.node = first + g.size - 1 - k if is_reversed else k
            g.node_seed = int(uniform(g.seed, stream, g.node) * 2.0**53)
            node = node_at(g.nodes, g.node)
            may_split = node.depth < g.max_depth and leaves < g.max_leaves
            is_mixed = _summarise(g, node, may_split)
            if ((may_split and is_mixed) or node.histogram) and _search(g, grower, node):
                copy_bytes(g.frontier + CHOICE_BYTES * waiting, g.choices, CHOICE_BYTES)
                waiting += 1
        for k in range(first, g.size):
            if node_at(g.nodes, k).count < ROWS_FOR_A_HISTOGRAM:
                free_histogram(g, node_at(g.nodes, k))
        first, choice = g.size, choice_at(g.choices, 0)
        while waiting and g.size == first and leaves < g.max_leaves and not must_end(g):
            _take_next(g, waiting)
            waiting -= 1
            if leaves + choice.branches - 1 <= g.max_leaves:
                leaves += choice.branches - 1
                _split(g, grower, choice, leaves < g.max_leaves)
        if g.size == first:
            break
    g.trees, g.node_count = g.trees + 1, g.node_count + g.size
    end = start_at(g.starts, g.trees)
    end.node, end.route, end.factor = g.node_count, g.route_count, 0.0


@part
def _add_nodes(g: Grower, count: int, parent: int, depth: int) -> bool:
    size = g.size + count
    g.nodes = widened(g, g.nodes, NODE_BYTES * size)
    g.frontier = widened(g, g.frontier, CHOICE_BYTES * size)
    g.splits = widened(g, g.splits, SPLIT_BYTES * (g.node_count + size))
    g.notes = widened(g, g.notes, NOTE_BYTES * (g.node_count + size))
    g.values = widened(g, g.values, 8 * g.outputs * (g.node_count + size))
    if g.is_out_of_memory:
        return False
    for k in range(g.size, size):
        node, split = node_at(g.nodes, k), split_at(g.splits, g.node_count + k)
        node.start = node.count = node.histogram = node.sibling = node.keys = node.is_sifted = 0
        node.parent = parent
        node.depth, split.threshold, split.feature, split.child = depth, math.inf, 0, k
        note = note_at(g.notes, g.node_count + k)
        note.branches = note.first_route = note.routes = 0
        note.null_branch, note.gain = ALL, 0.0
    g.size = size
    return True


@part
def _summarise(g: Grower, node: Node, may_split: bool) -> bool:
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
def _search(g: Grower, grower: int, node: Node) -> bool:
    """Put the node's best split first among the `choices`, if it has one."""
    best, shuffled = choice_at(g.choices, 0), int32s(g.shuffled)
    best.node, best.feature, g.last_tried = g.node, -1, 0
    if is_sorted(g, node):
        invoke(g.search_sorted, (grower,))
        return best.feature >= 0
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


@part
def _take_next(g: Grower, waiting: int) -> None:
    """Move one choice from the frontier to the front of the `choices`."""
    last = best = waiting - 1
    for i in range(last if g.is_best_first else 0):
        if choice_at(g.frontier, i).gain > choice_at(g.frontier, best).gain * TIED:
            best = i
    copy_bytes(g.choices, g.frontier + CHOICE_BYTES * best, CHOICE_BYTES)
    if best < last:
        copy_bytes(g.frontier + CHOICE_BYTES * best, g.frontier + CHOICE_BYTES * last, CHOICE_BYTES)


@part
def _split(g: Grower, grower: int, choice: Choice, goes_on: bool) -> None:
    child = g.size
    if not _add_nodes(g, choice.branches, choice.node, node_at(g.nodes, choice.node).depth + 1):
        return
    node, place = node_at(g.nodes, choice.node), g.node_count + choice.node
    split, note, is_routed = (
        split_at(g.splits, place),
        note_at(g.notes, place),
        has_routes(g, choice),
    )
    split.feature, split.child = choice.feature, child
    note.branches, note.null_branch, note.gain = (
        choice.branches,
        choice.null_branch,
        max(choice.gain, 0.0),
    )
    if is_routed:
        split.threshold, note.first_route, note.routes = math.nan, choice.first_route, choice.codes
    else:
        edges = doubles(g.edges + 16 * words(g.slots)[choice.feature])
        low, high = edges[2 * choice.cut + 1], edges[2 * choice.next]
        middle = (low + high) / 2
        split.threshold = middle if middle < high or high == math.inf else low
    if not g.is_best_first:
        g.top = node.top
    if is_routed or (choice.has_nulls and choice.null_branch == ALL):
        invoke(g.divide, (grower, child))
    else:
        partition(g, grower, choice, child)
    for k in range(child, g.size):
        node_at(g.nodes, k).top = g.top
    if g.criterion != NEWTON:
        return
    left, right = node_at(g.nodes, child), node_at(g.nodes, child + 1)
    left.weight, left.total = choice.left_weight, choice.left_total
    right.weight, right.total = node.weight - left.weight, node.total - left.total
    if choice.null_branch == ALL:
        note.null_branch = right.count > left.count
    small, large = (left, right) if left.count < right.count else (right, left)
    if node.histogram and goes_on and left.depth < g.max_depth and g.free_count:
        small.histogram = large.sibling = new_histogram(g)
        large.histogram, node.histogram = node.histogram, 0
    free_histogram(g, node)
