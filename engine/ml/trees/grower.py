"""The one grower of trees. It goes depth first, or best first if the leaves are limited."""

import math

import numpy as np

from ...jit import Callback, inlined_part, part
from ...memory import copy_bytes, doubles, int32s, invoke, uint8s, words
from .choosing import search, summarise
from .criteria import TIED
from .kept import ROWS_FOR_A_HISTOGRAM, free_histogram, new_histogram
from .medians import sort_by_target
from .partition import has_routes, partition
from .random_cuts import is_worth_cutting
from .records import (
    ABSOLUTE,
    ALL,
    CHOICE_BYTES,
    NEWTON,
    NODE_BYTES,
    NOTE_BYTES,
    SPLIT_BYTES,
    START_BYTES,
    Choice,
    Grower,
    Node,
    choice_at,
    grower_at,
    node_at,
    note_at,
    split_at,
    start_at,
    widened,
)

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
    g.size, g.top, g.free_count, g.stream = 0, count, g.histogram_count, stream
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
            node = node_at(g.nodes, g.node)
            may_split = node.depth < g.max_depth and leaves < g.max_leaves
            if _finds_split(g, grower, node, may_split):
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
    if g.sum_upwards and not must_end(g):
        invoke(g.sum_upwards, (grower,))
    g.trees, g.node_count = g.trees + 1, g.node_count + g.size
    end = start_at(g.starts, g.trees)
    end.node, end.route, end.factor = g.node_count, g.route_count, 0.0


@inlined_part
def _finds_split(g: Grower, grower: int, node: Node, may_split: bool) -> bool:
    """If not, the node at hand is a leaf, and has its values."""
    if g.sum_upwards:
        if may_split and is_worth_cutting(g, node) and search(g, grower, node):
            return True
        summarise(g, node, False)
        return False
    is_mixed = summarise(g, node, may_split)
    return ((may_split and is_mixed) or node.histogram != 0) and search(g, grower, node)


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
