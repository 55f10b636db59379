"""Predicting: a block of rows goes down one tree at a time, with no branch for each row."""

import math

import numpy as np

from ...jit import Callback, part
from ...memory import address_of, doubles, int32s, invoke, uint8s, words
from .criteria import TIED
from .machine import accessor, as_word, dtype_of
from .records import (
    ALL,
    NOTE_BYTES,
    ROUTE_BYTES,
    SPLIT_BYTES,
    TASK_ROWS,
    Grower,
    note_at,
    route_at,
    split_at,
    start_at,
)

# What a tree adds for a row, times its factor: its values; 1 for its likeliest class; or the
# values of one leaf, for which a NULL follows the heaviest branch.
VALUES, VOTES, ONE_LEAF = range(3)
# Up to this many nodes, testing every row at every node by vectors beats following each row.
_SWEPT_NODES, _SWEPT_ROWS = 127, 16
# Rows that have stopped are set aside after this many steps.
_LEVELS_AT_ONCE = 4


class Ensemble:
    splits: int
    notes: int
    values: int
    routes: int
    starts: int
    first: int
    last: int
    outputs: int
    mode: int
    # Tree t adds to the (t mod turns)-th run of a row's columns.
    turns: int


class Block:
    """Rows to predict. Steps are counted in doubles."""

    features: int
    width: int
    feature_step: int
    row_step: int
    count: int
    out: int
    out_step: int
    # If not 0, a byte for every 8 rows, and such bytes for each tree. A set bit skips the row.
    skipped: int
    skipped_step: int
    # With those, the number of trees that have seen each row.
    voters: int


ensemble_at, block_at = accessor(Ensemble), accessor(Block)
ENSEMBLE_WORDS, BLOCK_WORDS = (dtype_of(record).itemsize // 8 for record in (Ensemble, Block))


@Callback
def add_trees(ensemble: int, block: int) -> None:
    """Add to the block's `out`."""
    e, b = ensemble_at(ensemble, 0), block_at(block, 0)
    count, largest = b.count, 0
    for t in range(e.first, e.last):
        largest = max(largest, start_at(e.starts, t + 1).node - start_at(e.starts, t).node)
    room = np.empty(3 * count + largest + e.outputs, np.int64)
    ends, listed, active = (
        address_of(room),
        address_of(room) + 8 * count,
        address_of(room) + 16 * count,
    )
    stack, pooled = active + 8 * count, active + 8 * (count + largest)
    can_sweep, nulls = b.row_step == 1 and count >= _SWEPT_ROWS and not b.skipped, 0
    for i in range(b.width * count if can_sweep else 0):
        nulls += math.isnan(doubles(b.features)[i])
    for t in range(e.first, e.last):
        start = start_at(e.starts, t)
        splits, notes = e.splits + SPLIT_BYTES * start.node, e.notes + NOTE_BYTES * start.node
        values, routes = e.values + 8 * e.outputs * start.node, e.routes + ROUTE_BYTES * start.route
        size, factor = start_at(e.starts, t + 1).node - start.node, start.factor
        out = b.out + 8 * (t % e.turns) * e.outputs
        is_swept = (
            can_sweep and size <= _SWEPT_NODES and _sweep(b, splits, notes, size, nulls, ends)
        )
        if is_swept and e.mode != VOTES and e.outputs == 1:
            step = b.out_step
            for row in range(count):
                doubles(out)[row * step] += factor * doubles(values)[words(ends)[row]]
            continue
        rows = _list_rows(b, t, listed)
        if not is_swept:
            _descend(b, splits, notes, routes, e.mode == ONE_LEAF, listed, rows, active, ends)
        for i in range(rows):
            row = as_word(int32s(listed)[i])
            node, target = words(ends)[row], doubles(out + 8 * row * b.out_step)
            found = doubles(values + 8 * e.outputs * node)
            if split_at(splits, node).child != node:
                _pool(b, splits, notes, routes, values, e.outputs, node, row, stack, pooled)
                found = doubles(pooled)
            if e.outputs == 1:
                target[0] += factor * (
                    np.float64(found[0] > 0.5 * TIED) if e.mode == VOTES else found[0]
                )
            elif e.mode != VOTES:
                for k in range(e.outputs):
                    target[k] += factor * found[k]
            else:
                best = 0
                for k in range(1, e.outputs):
                    best = k if found[k] > found[best] * TIED else best
                target[best] += factor
    # It must outlive the addresses into it.
    room[0] = 0


@part
def _list_rows(b: Block, tree: int, out: int) -> int:
    rows, listed = int32s(out), 0
    if not b.skipped:
        for row in range(b.count):
            rows[row] = row
        return b.count
    skipped, voters = uint8s(b.skipped + tree * b.skipped_step), doubles(b.voters)
    for row in range(b.count):
        is_kept = 1 - (as_word(skipped[row >> 3]) >> (row & 7) & 1)
        rows[listed], listed, voters[row] = row, listed + is_kept, voters[row] + is_kept
    return listed


@part
def _sweep(b: Block, splits: int, notes: int, size: int, nulls: int, ends: int) -> bool:
    """Move the rows that are at each node to its children, unless some node needs more."""
    at, count = words(ends), b.count
    for row in range(count):
        at[row] = 0
    for node in range(size):
        split = split_at(splits, node)
        if split.child == node:
            continue
        null_branch = note_at(notes, node).null_branch if nulls else 0
        threshold, jump = split.threshold, split.child - node
        if math.isnan(threshold) or null_branch == ALL:
            return False
        x = doubles(b.features + 8 * split.feature * b.feature_step)
        if null_branch == 0:
            for row in range(count):
                at[row] += (jump + (x[row] > threshold)) & -as_word(at[row] == node)
        else:
            for row in range(count):
                at[row] += (jump + 1 - (x[row] <= threshold)) & -as_word(at[row] == node)
    return True


@part
def _descend(
    b: Block,
    splits: int,
    notes: int,
    routes: int,
    must_choose: bool,
    listed: int,
    count: int,
    active: int,
    ends: int,
) -> None:
    """A level at a time, until each row is at a leaf, or at a node whose branches it pools."""
    features, feature_step, row_step = doubles(b.features), b.feature_step, b.row_step
    # A moving row is one word: its node, a bit for whether it has stopped, and its number.
    moving = words(active)
    for i in range(count):
        moving[i] = int32s(listed)[i]
    while count:
        for _ in range(_LEVELS_AT_ONCE):
            for i in range(count):
                node, row = moving[i] >> 32, moving[i] & 0x7FFFFFFF
                split = split_at(splits, node)
                x = features[split.feature * feature_step + row * row_step]
                after = split.child + (x > split.threshold)
                if math.isnan(x) | math.isnan(split.threshold):
                    after = _next_node(splits, notes, routes, node, x, must_choose)
                moving[i] = after << 32 | as_word(after == node) << 31 | row
        kept, word = 0, moving[0]
        for i in range(count):
            this, word = word, moving[i + 1]
            words(ends)[this & 0x7FFFFFFF], moving[kept] = this >> 32, this
            kept += 1 - (this >> 31 & 1)
        count = kept


@part
def _next_node(splits: int, notes: int, routes: int, node: int, x: float, must_choose: bool) -> int:
    """The child that takes `x`, or else the node itself."""
    split, note = split_at(splits, node), note_at(notes, node)
    child = as_word(split.child)
    if child == node or not (math.isnan(x) or math.isnan(split.threshold)):
        return child + (x > split.threshold)
    low, left = as_word(note.first_route), as_word(note.routes)
    while left > 1:
        half = left >> 1
        low, left = low + half * (route_at(routes, low + half).value <= x), left - half
    if left and route_at(routes, low).value == x:
        return child + route_at(routes, low).branch
    if note.null_branch != ALL:
        return child + note.null_branch
    if not must_choose:
        return node
    heaviest = child
    for k in range(child + 1, child + note.branches):
        heaviest = k if note_at(notes, k).weight > note_at(notes, heaviest).weight else heaviest
    return heaviest


@part
def _pool(
    b: Block,
    splits: int,
    notes: int,
    routes: int,
    values: int,
    outputs: int,
    top: int,
    row: int,
    stack: int,
    out: int,
) -> None:
    """The mean of the values of every leaf that the row can reach, by their weights."""
    for k in range(outputs):
        doubles(out)[k] = 0.0
    words(stack)[0], waiting, weight = top, 1, 0.0
    while waiting:
        waiting -= 1
        node = words(stack)[waiting]
        split, note = split_at(splits, node), note_at(notes, node)
        x = doubles(b.features)[split.feature * b.feature_step + row * b.row_step]
        after = _next_node(splits, notes, routes, node, x, node < 0)
        if split.child == node:
            weight += note.weight
            for k in range(outputs):
                doubles(out)[k] += note.weight * doubles(values)[node * outputs + k]
        elif after != node:
            words(stack)[waiting], waiting = after, waiting + 1
        else:
            for k in range(note.branches):
                words(stack)[waiting + k] = split.child + k
            waiting += note.branches
    for k in range(outputs):
        doubles(out)[k] /= weight


@part
def add_last_tree(g: Grower, add: int, mode: int, first_row: int, out: int) -> None:
    """During a fit: add the grower's last tree to `out`, for its rows from that one on."""
    room = np.zeros(ENSEMBLE_WORDS + BLOCK_WORDS, np.int64)
    e, b = ensemble_at(address_of(room), 0), block_at(address_of(room) + 8 * ENSEMBLE_WORDS, 0)
    e.splits, e.notes, e.values, e.routes, e.starts = (
        g.splits,
        g.notes,
        g.values,
        g.routes,
        g.starts,
    )
    e.first, e.last, e.outputs, e.mode, e.turns = g.trees - 1, g.trees, g.outputs, mode, 1
    b.width, b.feature_step, b.row_step, b.out_step = g.width, 1, g.width, g.outputs
    for row in range(first_row, g.rows, TASK_ROWS):
        b.features, b.count = g.features + 8 * g.width * row, min(TASK_ROWS, g.rows - row)
        b.out = out + 8 * g.outputs * (row - first_row)
        invoke(add, (address_of(room), address_of(room) + 8 * ENSEMBLE_WORDS))
