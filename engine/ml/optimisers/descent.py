"""Gradient descent on batches of any size: plain, with momentum, Adagrad and Adam."""

import math
from typing import Any

from ...jit import Callback, inlined_part, part
from ...memory import doubles
from ..losses import shrunk
from .batches import begin_epoch
from .runs import (
    ADAGRAD,
    ADAM,
    DESCENT,
    MOMENTUM,
    end_iteration,
    finish_gradient,
    penalty_at_point,
    run_at,
    vector,
)

VECTORS = 2
_PATIENCE, _FEWEST_STEPS_OF_PATIENCE = 10, 200
_EPSILON, _SQUARES_DECAY = 1e-8, 0.999
# The steps that a moving average remembers.
_MEMORY = 100


@Callback
def advance(address: int) -> None:
    run = run_at(address)
    _move_averages(run)
    finish_gradient(run, run.total_weight * (run.stop - run.start) / run.count)
    run.epoch_loss += run.loss_sum
    run.steps += 1
    if run.stop < run.count:
        run.start, run.stop = run.stop, min(run.count, run.stop + run.batch_size)
    else:
        _end_epoch(run)
        begin_epoch(run)
    if run.method == ADAM:
        _step(run, ADAM)
    elif run.method == ADAGRAD:
        _step(run, ADAGRAD)
    elif run.method == MOMENTUM:
        _step(run, MOMENTUM)
    else:
        _step(run, DESCENT)


@part
def _move_averages(run: Any) -> None:
    """They start as plain means. With no gradient left, the step leaves them alone."""
    point, sums, rate = doubles(run.point), doubles(run.gradient), 1 / min(run.steps + 1, _MEMORY)
    for i in range(run.size - run.averaged, run.size):
        point[i] += rate * (sums[i] / (run.stop - run.start) - point[i])
        sums[i] = 0.0


@part
def _end_epoch(run: Any) -> None:
    """Momentum overshoots, so a cost that rises for a few steps does not mean the end."""
    cost = run.epoch_loss / run.total_weight + penalty_at_point(run)
    if run.batch_size >= run.count:
        end_iteration(run, cost, abs(run.mark - cost), _PATIENCE)
    else:
        patience = max(_PATIENCE, _FEWEST_STEPS_OF_PATIENCE * run.batch_size // run.count)
        end_iteration(run, cost, run.mark - cost, patience)
    if not run.stalls:
        run.mark = cost


@inlined_part
def _step(run: Any, method: int) -> None:
    point, gradient, penalised = doubles(run.point), doubles(run.gradient), doubles(run.penalised)
    velocity, squares = doubles(vector(run, 0)), doubles(vector(run, 1))
    base, momentum, l1 = run.rate, run.momentum, run.l1
    if method == ADAM:
        # Both averages start from zero.
        base *= math.sqrt(1 - math.pow(_SQUARES_DECAY, float(run.steps)))
        base /= 1 - math.pow(momentum, float(run.steps))
    for i in range(run.size):
        slope, rate = gradient[i], base
        if method == ADAM:
            square = squares[i] = _SQUARES_DECAY * squares[i] + (1 - _SQUARES_DECAY) * slope * slope
            slope = velocity[i] = momentum * velocity[i] + (1 - momentum) * slope
            rate /= math.sqrt(square) + _EPSILON
        elif method == ADAGRAD:
            square = squares[i] = squares[i] + slope * slope
            rate /= math.sqrt(square + _EPSILON)
        elif method == MOMENTUM:
            # The same as v = momentum · v + rate · gradient, in a form that scales L1 alike.
            slope = velocity[i] = momentum * velocity[i] + (1 - momentum) * slope
            rate /= 1 - momentum
        point[i] = shrunk(point[i] - rate * slope, rate * l1 * penalised[i])
