"""A run: all that the compiled parts of one optimisation share, as a record.

The cost is the weighted mean loss plus the penalty. A run takes turns at two steps: `add_up` sums
the loss and its derivatives over a batch at `point`, and the optimiser's `advance` then moves the
point and chooses the next batch.
"""

import math
from typing import Any

import numpy as np

from ...jit import part
from ...memory import atomic_add, doubles, record_at
from ..losses import penalty

METHODS = "descent", "momentum", "adagrad", "adam", "lbfgs", "newton"
DESCENT, MOMENTUM, ADAGRAD, ADAM, LBFGS, NEWTON = range(6)
RUNNING, CONVERGED, EXHAUSTED, DIVERGED = range(4)

_WORDS = [
    # The rows. `order` is 0, or the address of their shuffled numbers.
    *("features", "target", "weights", "width", "count", "order", "centres", "scales"),
    # How many features in a row are scaled alike, as the points of one channel are.
    "scaled_alike",
    # The model: callbacks, the words that describe it, and room for it to work in.
    *("add_block", "add_losses", "model", "loss", "outputs", "scratch"),
    # The block in hand, which holds `rows` rows from `first` on.
    *("block", "block_rows", "first", "rows", "stride"),
    # Vectors of `size` doubles. `penalised` has 1 or 0 for each. `hessian` is 0 unless wanted.
    *("size", "point", "gradient", "hessian", "penalised"),
    # How many parameters, at the end, are moving averages: see `Objective`.
    "averaged",
    # The optimiser's settings, and its own vectors.
    *("method", "batch_size", "iterations", "seed", "stream", "centred", "scaled", "vectors"),
    # How far it has come.
    *("start", "stop", "steps", "iteration", "stalls", "pairs", "status", "costs", "progress"),
]
_DOUBLES = [
    # What multiplies an intercept: 1, or 0 if there are none.
    *("one", "total_weight", "loss_sum"),
    *("alpha", "l1_ratio", "penalty_rows", "l1", "l2", "rate", "momentum", "tolerance"),
    # `mark` is the cost against which the next is measured.
    *("epoch_loss", "mark", "length", "slope", "curvature"),
]
RUN = np.dtype([(name, np.int64) for name in _WORDS] + [(name, float) for name in _DOUBLES])
run_at = record_at(RUN)


@part
def vector(run: Any, number: int) -> int:
    return run.vectors + 8 * number * run.size


@part
def penalty_at_point(run: Any) -> float:
    total = 0.0
    for i in range(run.size):
        total += doubles(run.penalised)[i] * penalty(doubles(run.point)[i], run.l1, run.l2)
    return total


@part
def finish_gradient(run: Any, weight: float) -> None:
    """From the sum over rows of that weight to the gradient of the cost, less its L1 part."""
    gradient, point, penalised = doubles(run.gradient), doubles(run.point), doubles(run.penalised)
    share, l2 = 1 / weight, run.l2
    for i in range(run.size):
        gradient[i] = gradient[i] * share + l2 * penalised[i] * point[i]


@part
def end_iteration(run: Any, cost: float, gain: float, patience: int) -> None:
    """Stop after `patience` iterations in a row whose gain is too small a share of the cost."""
    doubles(run.costs)[run.iteration] = cost
    stalled = run.tolerance > 0 and gain <= run.tolerance * cost
    run.stalls = run.stalls + 1 if stalled else 0
    run.iteration += 1
    atomic_add(run.progress, 1)
    if not math.isfinite(cost):
        run.status = DIVERGED
    elif run.stalls >= patience:
        run.status = CONVERGED
    elif run.iteration == run.iterations:
        run.status = EXHAUSTED
