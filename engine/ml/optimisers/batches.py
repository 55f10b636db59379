"""Summing the loss and its derivatives over a batch of rows, a block at a time.

A block has a run for each scaled feature, and then those below. Its padding weighs nothing.
"""

import math
from typing import Any

from ...chance import uniform
from ...jit import Callback, inlined_part, part
from ...memory import doubles, invoke, prefetch, words
from ...transposing import as_columns
from .. import losses
from ..losses import loss_gradient, loss_hessian, loss_value, softmax
from ..products import fill, inner, padded
from .runs import RUNNING, run_at

ONES, _TARGET, _WEIGHT, _LOSSES, SPARE_RUNS = range(5)
_ROWS_AHEAD = 8


@inlined_part
def _spare(run: Any, which: int) -> int:
    return run.block + 8 * (run.width + which) * run.stride


@Callback
def begin(address: int) -> None:
    """Find how to scale the run's rows, and choose its first batch."""
    run = run_at(address)
    width, centres, scales = run.width, doubles(run.centres), doubles(run.scales)
    fill(run.centres, width, 0.0)
    fill(run.scales, width, 0.0)
    origin, total = doubles(run.features), 0.0
    # Distances from the first row keep their digits far from zero, and are 0 for a constant.
    for row in range(run.count):
        values, weight = doubles(run.features + 8 * row * width), doubles(run.weights)[row]
        total += weight
        for j in range(width):
            distance = values[j] - origin[j]
            centres[j] += weight * distance
            scales[j] += weight * distance * distance
    for j in range(width):
        shift = centres[j] / total
        centres[j], scales[j] = origin[j] + shift, scales[j] / total - shift * shift
    run.total_weight = total
    for first in range(0, width if run.scaled_alike > 1 else 0, run.scaled_alike):
        _pool(run.centres + 8 * first, run.scales + 8 * first, run.scaled_alike)
    _begin_from_means(run)


@part
def _pool(means: int, variances: int, count: int) -> None:
    """Give each of those features the mean and the variance of them all."""
    origin, shift, variance = doubles(means)[0], 0.0, 0.0
    for j in range(count):
        shift += (doubles(means)[j] - origin) / count
    for j in range(count):
        variance += (doubles(variances)[j] + (doubles(means)[j] - origin - shift) ** 2) / count
    fill(means, count, origin + shift)
    fill(variances, count, variance)


@Callback
def begin_from_means(address: int) -> None:
    """`begin`, once the run has its total weight, and means and variances as centres and scales."""
    _begin_from_means(run_at(address))


@part
def _begin_from_means(run: Any) -> None:
    centres, scales, total = doubles(run.centres), doubles(run.scales), run.total_weight
    for j in range(run.width):
        centres[j], variance = centres[j] if run.centred else 0.0, scales[j]
        if variance > 0:
            scales[j] = 1 / math.sqrt(variance) if run.scaled else 1.0
        else:
            scales[j] = 0.0 if run.centred else 1.0
    strength = run.alpha / total * max(1.0, run.count / run.penalty_rows)
    run.l1, run.l2 = strength * run.l1_ratio, strength * (1 - run.l1_ratio)
    run.steps = run.iteration = run.stalls = run.pairs = 0
    run.first, run.status, run.mark = -1, RUNNING, math.inf
    for row in range(run.count if run.order else 0):
        words(run.order)[row] = row
    begin_epoch(run)


@part
def begin_epoch(run: Any) -> None:
    run.start, run.stop, run.epoch_loss = 0, min(run.count, run.batch_size), 0.0
    order = words(run.order)
    if run.order and run.batch_size < run.count:
        run.first = -1
        seed, stream, drawn = run.seed, run.stream, run.iteration * run.count
        for row in range(1, run.count):
            other = int(uniform(seed, stream, drawn + row) * (row + 1))
            order[row], order[other] = order[other], order[row]


@Callback
def add_up(address: int) -> None:
    run = run_at(address)
    run.loss_sum = 0.0
    fill(run.gradient, run.size, 0.0)
    fill(run.hessian, run.size * run.size if run.hessian else 0, 0.0)
    count = run.stop - run.start
    blocks = (count + run.block_rows - 1) // run.block_rows
    for block in range(blocks):
        first = run.start + block * count // blocks
        # Rows that fit in one block stay there from one step to the next.
        if first != run.first:
            run.first, run.rows = first, run.start + (block + 1) * count // blocks - first
            _pack(run)
        invoke(run.add_block, (address,))


@inlined_part
def _shuffled(run: Any, place: int) -> int:
    """The row at that place in the order. One that follows soon is fetched meanwhile."""
    later = words(run.order)[min(place + _ROWS_AHEAD, run.count - 1)]
    for j in range(0, min(run.width, 64) + 7, 8):
        prefetch(run.features + 8 * (later * run.width + j))
    prefetch(run.target + 8 * later)
    prefetch(run.weights + 8 * later)
    return words(run.order)[place]


@Callback
def add_linear_row(address: int) -> None:
    """`add_up` for one row and a linear model whose outputs each have a loss of their own."""
    run = run_at(address)
    # A row that a perceptron gets right changes nothing, so the next can follow without a step.
    may_skip = run.loss == losses.PERCEPTRON and not run.alpha
    while not _score_row(run) and may_skip and run.stop < run.count:
        run.start, run.stop = run.stop, run.stop + 1
    terms, values, gradient = run.width + 1, doubles(run.block), doubles(run.gradient)
    for k in range(run.outputs):
        slope = doubles(run.scratch)[k]
        for j in range(terms):
            gradient[k * terms + j] = slope * values[j]


@inlined_part
def _score_row(run: Any) -> bool:
    """Leaves it in the block, and each output's slope in the scratch. Whether any is not 0."""
    width, values, row = (
        run.width,
        doubles(run.block),
        _shuffled(run, run.start) if run.order else 0,
    )
    features = doubles(run.features + 8 * row * width)
    centres, scales = doubles(run.centres), doubles(run.scales)
    label, weight = doubles(run.target)[row], doubles(run.weights)[row]
    for j in range(width):
        values[j] = (features[j] - centres[j]) * scales[j]
    values[width], total, has_slope = run.one, 0.0, False
    for k in range(run.outputs):
        score = inner(run.point + 8 * k * (width + 1), run.block, width + 1)
        target = label if run.outputs == 1 else 1.0 if label == k else 0.0
        total += weight * loss_value(run.loss, score, target)
        doubles(run.scratch)[k] = slope = weight * loss_gradient(run.loss, score, target)
        has_slope |= slope != 0
    run.loss_sum = total
    return has_slope or total != 0


@part
def _pack(run: Any) -> None:
    width, stride, rows, block = run.width, run.stride, run.rows, doubles(run.block)
    first, order, features = run.first, run.order, run.features
    centres, scales = doubles(run.centres), doubles(run.scales)
    as_columns(features + 8 * first * width, width, 0 if order else rows, run.block, stride)
    for row in range(rows):
        source = _shuffled(run, first + row) if order else first + row
        for j in range(width if order else 0):
            block[j * stride + row] = doubles(features)[source * width + j]
        block[(width + _TARGET) * stride + row] = doubles(run.target)[source]
        block[(width + _WEIGHT) * stride + row] = doubles(run.weights)[source]
    for j in range(width):
        centre, scale = centres[j], scales[j]
        for row in range(rows):
            block[j * stride + row] = (block[j * stride + row] - centre) * scale
    fill(_spare(run, ONES), rows, run.one)
    for row in range(rows, padded(rows)):
        for j in range(width + SPARE_RUNS):
            block[j * stride + row] = 0.0


@Callback
def add_losses(address: int, scores: int, curvatures: int) -> None:
    """Add the block's loss, and turn the run of each output's scores into weighted gradients.

    `curvatures` gets weighted second derivatives or, for cross-entropy, the probabilities.
    """
    run = run_at(address)
    if run.loss == losses.CROSS_ENTROPY:
        _cross_entropy(run, scores, curvatures)
        return
    for k in range(run.outputs):
        given = k, scores + 8 * k * run.stride, curvatures + 8 * k * run.stride
        if run.loss == losses.LOG:
            _one_output(run, losses.LOG, given)
        elif run.loss == losses.SQUARED:
            _one_output(run, losses.SQUARED, given)
        elif run.loss == losses.PERCEPTRON:
            _one_output(run, losses.PERCEPTRON, given)
        else:
            _one_output(run, losses.SQUARED_SIGMOID, given)
        run.loss_sum += inner(_spare(run, _LOSSES), _spare(run, _WEIGHT), run.rows)


@inlined_part
def _one_output(run: Any, loss: int, given: tuple[int, int, int]) -> None:
    """With several outputs, each has to tell its own class from all the others."""
    own, scores, curvatures, is_alone = given[0], doubles(given[1]), given[2], run.outputs == 1
    targets, weights = doubles(_spare(run, _TARGET)), doubles(_spare(run, _WEIGHT))
    values = doubles(_spare(run, _LOSSES))
    for row in range(padded(run.rows)):
        score, weight = scores[row], weights[row]
        target = targets[row] if is_alone else 1.0 if targets[row] == own else 0.0
        value, slope = loss_value(loss, score, target), loss_gradient(loss, score, target)
        doubles(curvatures)[row] = weight * loss_hessian(loss, score, target)
        values[row], scores[row] = value, weight * slope


@part
def _cross_entropy(run: Any, scores: int, probabilities: int) -> None:
    stride, values = run.stride, doubles(scores)
    for row in range(padded(run.rows)):
        true, weight = int(doubles(_spare(run, _TARGET))[row]), weights_of(run)[row]
        score = values[true * stride + row]
        run.loss_sum += weight * (softmax(scores + 8 * row, run.outputs, stride) - score)
        for k in range(run.outputs):
            chance = doubles(probabilities)[k * stride + row] = values[k * stride + row]
            values[k * stride + row] = weight * (chance - (k == true))


@inlined_part
def weights_of(run: Any) -> Any:
    return doubles(_spare(run, _WEIGHT))
