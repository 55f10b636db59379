"""The rounds of gradient boosting.

Gradients and hessians are rounded to a grid on which all their sums are exact. So a histogram
less its part is exactly the rest, and the order of the rows changes nothing.
"""

import math

import numpy as np

from ...jit import Callback, inlined_part, part, summing_part
from ...memory import address_of, atomic_add, copy_bytes, doubles, int32s, invoke
from ..losses import CROSS_ENTROPY, LOG, SQUARED, decay, loss_gradient, loss_hessian, loss_value
from .grower import enter_rows, keep_trees, must_end
from .machine import accessor, dtype_of
from .records import Grower, grower_at, node_at, note_at, start_at
from .team import share
from .walking import VALUES, add_last_tree

_TASK_ROWS, _BLOCK = 16_384, 256
_RAREST = 1e-15


class Boosting:
    loss: int
    # The trees of a round: one for each class of a softmax.
    turns: int
    learning_rate: float
    is_second_order: int
    # The rounds without a better loss on the last `validation` of the rows, or 0 to use them all.
    patience: int
    validation: float
    # For each group, the score of each turn before any tree, and then the best loss.
    results: int
    derive: int
    advance: int
    add_trees: int

    # Those of one group. For each turn: its rows' scores, their pairs, and each task's sums.
    grower: int
    count: int
    tasks: int
    scores: int
    pairs: int
    sums: int
    turn: int
    # Adding and subtracting these rounds a hessian and a gradient.
    weight_rounder: float
    total_rounder: float


_boosting_at = accessor(Boosting)
_BOOSTING_BYTES = dtype_of(Boosting).itemsize


@part
def _rounder(bound: float) -> float:
    """For numbers whose sums are within `bound`."""
    return 3 * math.exp2(float(math.ceil(math.log2(max(bound, 1e-300)))))


@Callback
def boost(grower: int, settings: int, group: int, first: int, last: int) -> None:
    g, turns = grower_at(grower, 0), _boosting_at(settings, 0).turns
    own, rows, most_tasks = g.examples, g.rows, g.rows // _TASK_ROWS + 1
    room = np.empty(_BOOSTING_BYTES // 8 + turns * (3 * rows + 2 * most_tasks))
    state, b = address_of(room), _boosting_at(address_of(room), 0)
    copy_bytes(state, settings, _BOOSTING_BYTES)
    b.grower, b.count = grower, rows - (int(rows * b.validation) if b.patience else 0)
    b.tasks, b.scores = (b.count + _TASK_ROWS - 1) // _TASK_ROWS, state + _BOOSTING_BYTES
    b.pairs, b.sums = b.scores + 8 * turns * rows, b.scores + 24 * turns * rows
    results = b.results + 8 * group * (turns + 1)
    _start(g, b, results)
    lowest, kept, best_round = math.inf, g.trees, 0
    for step in range(last):
        share(g.team, b.derive, state, b.tasks)
        for turn in range(turns):
            b.turn, g.examples, totals = turn, b.pairs + 16 * turn * rows, doubles(g.totals)
            totals[0], totals[1] = _sum_pairs(b.sums + 16 * turn * b.tasks, b.tasks)
            enter_rows(g, b.count)
            invoke(g.grow, (grower, b.count, step))
            if must_end(g):
                return
            if not b.is_second_order and b.loss != SQUARED:
                _step_by_newton(g, b)
            start_at(g.starts, g.trees - 1).factor = b.learning_rate
            share(g.team, b.advance, state, b.tasks)
            if b.count < rows:
                add_last_tree(
                    g, b.add_trees, VALUES, b.count, b.scores + 8 * (turn * rows + b.count)
                )
        atomic_add(g.progress, 1)
        loss = _held_out_loss(g, b) if b.count < rows else math.nan
        if not loss >= lowest:
            lowest, kept, best_round = loss, g.trees, step
        elif step - best_round >= b.patience:
            break
    keep_trees(g, kept)
    g.examples, doubles(results)[turns] = own, lowest
    # It must outlive the addresses into it.
    room[0] = 0


@part
def _start(g: Grower, b: Boosting, results: int) -> None:
    """Start from the mean, or from the shares of the classes."""
    target, weights, starts = doubles(g.target), doubles(g.weights), doubles(results)
    heaviest, low, high, whole = 0.0, math.inf, -math.inf, 0.0
    for row in range(b.count):
        heaviest, low, high = (
            max(heaviest, weights[row]),
            min(low, target[row]),
            max(high, target[row]),
        )
    # A gradient could in time outgrow this, which would only bring back ordinary rounding.
    spread = 2 * (high - low) if b.loss == SQUARED else 1.0
    b.weight_rounder = rounder = _rounder(b.count * heaviest)
    b.total_rounder = _rounder(b.count * heaviest * spread)
    for turn in range(b.turns):
        starts[turn] = 0.0
    for row in range(b.count):
        weight = _hessian_on_grid(weights[row], rounder)
        whole += weight
        if b.loss == SQUARED:
            starts[0] += _on_grid(weights[row] * (target[row] - low), b.total_rounder)
        elif b.loss == LOG:
            starts[0] += weight * target[row]
        else:
            starts[int(target[row])] += weight
    for turn in range(b.turns):
        mean = starts[turn] / whole
        rest = max(1 - mean, _RAREST) if b.loss == LOG else 1.0
        starts[turn] = low + mean if b.loss == SQUARED else math.log(max(mean, _RAREST) / rest)
        for row in range(g.rows):
            doubles(b.scores)[turn * g.rows + row] = starts[turn]


@inlined_part
def _on_grid(x: float, rounder: float) -> float:
    return x + rounder - rounder


@inlined_part
def _hessian_on_grid(x: float, rounder: float) -> float:
    """Never 0, which would mark a bin as empty."""
    return _on_grid(max(x, rounder * 2.0**-53), rounder)


@summing_part
def _sum_pairs(address: int, count: int) -> tuple[float, float]:
    first = second = 0.0
    for i in range(count):
        first, second = first + doubles(address)[2 * i], second + doubles(address)[2 * i + 1]
    return first, second


@Callback
def derive(state: int, task: int, member: int) -> None:
    """Work out a task's rows' hessians and negative gradients, for every turn."""
    b = _boosting_at(state, 0)
    g, first = grower_at(b.grower, 0), task * _TASK_ROWS
    count = min(_TASK_ROWS, b.count - first)
    if b.loss == SQUARED:
        _derive_one(g, b, SQUARED, first, count)
    elif b.loss == LOG:
        _derive_one(g, b, LOG, first, count)
    else:
        for start in range(first, first + count, _BLOCK):
            _derive_softmax(g, b, start, min(_BLOCK, first + count - start))
    for turn in range(b.turns):
        sums = doubles(b.sums + 16 * (turn * b.tasks + task))
        sums[0], sums[1] = _sum_pairs(b.pairs + 16 * (turn * g.rows + first), count)


@inlined_part
def _derive_one(g: Grower, b: Boosting, loss: int, first: int, count: int) -> None:
    scores, pairs = doubles(b.scores + 8 * first), doubles(b.pairs + 16 * first)
    target, weights = doubles(g.target + 8 * first), doubles(g.weights + 8 * first)
    weight_rounder, total_rounder, is_second_order = (
        b.weight_rounder,
        b.total_rounder,
        b.is_second_order,
    )
    for i in range(count):
        score, y, weight = scores[i], target[i], weights[i]
        hessian, gradient = loss_hessian(loss, score, y), loss_gradient(loss, score, y)
        pairs[2 * i] = _hessian_on_grid(
            weight * (hessian if is_second_order else 1.0), weight_rounder
        )
        pairs[2 * i + 1] = _on_grid(-weight * gradient, total_rounder)


@part
def _derive_softmax(g: Grower, b: Boosting, first: int, count: int) -> None:
    """A class at a time, so that the loops vectorise."""
    target, weights = doubles(g.target + 8 * first), doubles(g.weights + 8 * first)
    weight_rounder, total_rounder, is_second_order = (
        b.weight_rounder,
        b.total_rounder,
        b.is_second_order,
    )
    highest, totals, odds = np.empty(count), np.zeros(count), np.empty(b.turns * count)
    for turn in range(b.turns):
        scores = doubles(b.scores + 8 * (turn * g.rows + first))
        for i in range(count):
            highest[i] = max(highest[i], scores[i]) if turn else scores[i]
    for turn in range(b.turns):
        scores, own = (
            doubles(b.scores + 8 * (turn * g.rows + first)),
            doubles(address_of(odds) + 8 * turn * count),
        )
        for i in range(count):
            own[i] = decay(scores[i] - highest[i])
            totals[i] += own[i]
    for turn in range(b.turns):
        pairs = doubles(b.pairs + 16 * (turn * g.rows + first))
        for i in range(count):
            chance, weight = odds[np.uint64(turn * count + i)] / totals[i], weights[i]
            hessian, gradient = (
                chance * (1 - chance) if is_second_order else 1.0,
                chance - (target[i] == turn),
            )
            pairs[2 * i] = _hessian_on_grid(weight * hessian, weight_rounder)
            pairs[2 * i + 1] = _on_grid(-weight * gradient, total_rounder)


@Callback
def advance(state: int, task: int, member: int) -> None:
    """Add the last tree to the scores of a task's rows. The rows of a leaf ascend."""
    b = _boosting_at(state, 0)
    g, first = grower_at(b.grower, 0), task * _TASK_ROWS
    scores, root = doubles(b.scores + 8 * b.turn * g.rows), g.node_count - g.size
    for k in range(g.size):
        if not note_at(g.notes, root + k).branches:
            node, change = node_at(g.nodes, k), b.learning_rate * doubles(g.values)[root + k]
            entries = g.entries + 8 * node.start
            end = _rows_below(entries, node.count, first + _TASK_ROWS)
            start, rows = _rows_below(entries, end, first), int32s(entries)
            for i in range(start, end - 3, 4):
                p, q, r, s = rows[2 * i], rows[2 * i + 2], rows[2 * i + 4], rows[2 * i + 6]
                scores[p], scores[q] = scores[p] + change, scores[q] + change
                scores[r], scores[s] = scores[r] + change, scores[s] + change
            for i in range(end - (end - start) % 4, end):
                scores[rows[2 * i]] += change


@part
def _rows_below(entries: int, count: int, row: int) -> int:
    low = 0
    while count:
        half = count >> 1
        is_below = int32s(entries)[2 * (low + half)] < row
        low, count = low + is_below * (count - half), half
    return low


@part
def _step_by_newton(g: Grower, b: Boosting) -> None:
    """Friedman's leaves: though the splits saw only gradients, the values heed the hessians."""
    root, pairs = g.node_count - g.size, doubles(g.examples)
    for k in range(g.size):
        node, hessian = node_at(g.nodes, k), 0.0
        for i in range(node.start, node.start + node.count):
            row = int32s(g.entries)[2 * i]
            miss = abs(pairs[2 * row + 1])
            hessian += _hessian_on_grid(miss * (1 - miss / pairs[2 * row]), b.weight_rounder)
        share_of_step = (b.turns - 1) / b.turns if b.loss == CROSS_ENTROPY else 1.0
        doubles(g.values)[root + k] = share_of_step * node.total / (hessian + g.penalty)


@part
def _held_out_loss(g: Grower, b: Boosting) -> float:
    scores, total, whole = doubles(b.scores), 0.0, 0.0
    for row in range(b.count, g.rows):
        target, weight = doubles(g.target)[row], doubles(g.weights)[row]
        if b.loss == CROSS_ENTROPY:
            right, odds = scores[int(target) * g.rows + row], 0.0
            for turn in range(b.turns):
                odds += math.exp(min(scores[turn * g.rows + row] - right, 700.0))
            total += weight * math.log(odds)
        else:
            total += weight * loss_value(b.loss, scores[row], target)
        whole += weight
    return total / whole
