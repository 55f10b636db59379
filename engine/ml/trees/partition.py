"""Handing a node's entries to its children, in the order that they have."""

import numpy as np

from ...chance import mixed
from ...jit import Callback, inlined_part, part
from ...memory import copy_bytes, doubles, floats, int32s, uint16s, words
from .histograms import codes_of
from .machine import as_word
from .records import (
    ALL,
    EACH,
    TASK_ROWS,
    Choice,
    Grower,
    Node,
    choice_at,
    grower_at,
    node_at,
    route_at,
    start_at,
    widened,
)
from .team import share

# A row with a NULL is not cut finer than this, or a tree's work would double at each level.
SMALLEST_SHARE = 1 / 64
# Kernels look ahead by fewer entries than this.
SPARE_ENTRIES = 64
_EVERY = 0xFFFF


@part
def has_routes(g: Grower, choice: Choice) -> bool:
    return words(g.categories)[choice.feature] > 0 or g.number_rule == EACH


@part
def _tasks(node: Node) -> int:
    return (node.count + TASK_ROWS - 1) // TASK_ROWS


@part
def partition(g: Grower, grower: int, choice: Choice, child: int) -> None:
    """For a threshold that sends each row one way. The choice must be the first of `choices`."""
    node = node_at(g.nodes, choice.node)
    tasks, counts = _tasks(node), words(g.task_counts)
    share(g.team, g.sift, grower, tasks)
    counts[0] = 0
    for task in range(tasks):
        counts[task + 1] += counts[task]
    share(g.team, g.scatter, grower, tasks)
    left, right = node_at(g.nodes, child), node_at(g.nodes, child + 1)
    left.start, left.count = node.start, counts[tasks]
    right.start, right.count = node.start + left.count, node.count - left.count


@inlined_part
def _goes_left(entry: int, test: tuple[int, int, int, int]) -> int:
    codes, step, low, span = test
    code = as_word(uint16s(codes)[(entry & 0xFFFFFFFF) * step])
    return as_word(np.uint64(code - low) >= np.uint64(span))


@Callback
def sift(grower: int, task: int, member: int) -> None:
    g = grower_at(grower, 0)
    choice, first = choice_at(g.choices, 0), task * TASK_ROWS
    node = node_at(g.nodes, choice.node)
    address, step = codes_of(g, node, choice.feature)
    entries = words(g.entries + 8 * (node.start + first))
    lefts, rights, count = words(g.lefts + 8 * first), words(g.rights + 8 * first), 0
    # Codes that go right are this many from `low`. NULL's is the highest of all.
    low = choice.cut + 1
    span = words(g.sizes)[choice.feature] - low + (choice.null_branch != 0)
    rows, test = min(TASK_ROWS, node.count - first), (address, step, low, span)
    for i in range(0, rows - 3, 4):
        a, b, c, d = entries[i], entries[i + 1], entries[i + 2], entries[i + 3]
        second = count + _goes_left(a, test)
        third = second + _goes_left(b, test)
        fourth = third + _goes_left(c, test)
        after = fourth + _goes_left(d, test)
        lefts[count] = rights[i - count] = a
        lefts[second] = rights[i + 1 - second] = b
        lefts[third] = rights[i + 2 - third] = c
        lefts[fourth] = rights[i + 3 - fourth] = d
        count = after
    for i in range(rows & -4, rows):
        lefts[count] = rights[i - count] = entries[i]
        count += _goes_left(entries[i], test)
    words(g.task_counts)[task + 1] = count


@Callback
def scatter(grower: int, task: int, member: int) -> None:
    g = grower_at(grower, 0)
    node, counts = node_at(g.nodes, choice_at(g.choices, 0).node), words(g.task_counts)
    first, entries = task * TASK_ROWS, g.entries + 8 * node.start
    lefts = counts[task + 1] - counts[task]
    rights = min(TASK_ROWS, node.count - first) - lefts
    copy_bytes(entries + 8 * counts[task], g.lefts + 8 * first, 8 * lefts)
    place = counts[_tasks(node)] + first - counts[task]
    copy_bytes(entries + 8 * place, g.rights + 8 * first, 8 * rights)


@Callback
def divide(grower: int, child: int) -> None:
    """As `partition`, for any split. If NULLs take every branch, the children need new room."""
    g = grower_at(grower, 0)
    choice = choice_at(g.choices, 0)
    node, feature, branches = node_at(g.nodes, choice.node), choice.feature, choice.branches
    branch_of, size, is_routed = (
        uint16s(g.branch_of),
        words(g.sizes)[feature],
        has_routes(g, choice),
    )
    for i in range(choice.codes if is_routed else 0):
        route = route_at(g.routes, start_at(g.starts, g.trees).route + choice.first_route + i)
        code = int(route.value)
        branch_of[code] = route.branch
        route.value = doubles(g.edges)[2 * (words(g.slots)[feature] + code)]
    address, step = codes_of(g, node, feature)
    ways, everywhere = int32s(g.lefts), 0
    for i in range(node.count):
        row = int32s(g.entries)[2 * (node.start + i)]
        code = as_word(uint16s(address)[row * step])
        if code < size:
            ways[i] = as_word(branch_of[code]) if is_routed else as_word(code > choice.cut)
        elif choice.null_branch != ALL:
            ways[i] = choice.null_branch
        elif floats(g.entries)[2 * (node.start + i) + 1] >= SMALLEST_SHARE * branches:
            ways[i], everywhere = _EVERY, everywhere + 1
            continue
        else:
            ways[i] = _hash_of_row(g, row) % branches
        node_at(g.nodes, child + ways[i]).count += 1
    total = node.count + everywhere * (branches - 1)
    g.entries = widened(g, g.entries, 8 * (g.top + total + SPARE_ENTRIES))
    if g.is_out_of_memory:
        return
    place = g.top
    for k in range(child, child + branches):
        each = node_at(g.nodes, k)
        each.start, place, each.count = place, place + each.count + everywhere, 0
    for i in range(node.count):
        is_cut = ways[i] == _EVERY
        for k in range(0 if is_cut else ways[i], branches if is_cut else ways[i] + 1):
            each = node_at(g.nodes, child + k)
            words(g.entries)[each.start + each.count] = words(g.entries)[node.start + i]
            if is_cut:
                floats(g.entries)[2 * (each.start + each.count) + 1] /= branches
            each.count += 1
    if everywhere:
        g.top += total
        return
    copy_bytes(g.entries + 8 * node.start, g.entries + 8 * g.top, 8 * total)
    for k in range(child, child + branches):
        node_at(g.nodes, k).start += node.start - g.top


@part
def _hash_of_row(g: Grower, row: int) -> int:
    """By its features, so that the order of the rows does not matter."""
    state = np.uint64(g.seed + g.size)
    for j in range(g.width):
        state = state * np.uint64(0x100000001B3) + np.uint64(uint16s(g.by_row)[row * g.width + j])
    return as_word(mixed(state) >> np.uint64(1))
