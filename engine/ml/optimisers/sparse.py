"""The same optimisers for a linear model of sparse rows.

The features are centred and scaled as dense ones are, but on the side of the parameters.
"""

import math
from typing import Any

import numpy as np

from ...errors import DataError, Error
from ...jit import kernel
from ...limits import afford
from ...memory import address_of
from ...parallel import parallel_map, stop_flag
from ...progress import progress
from ...sparse_vectors import arrays_of
from ..losses import CROSS_ENTROPY, LOG, loss_gradient, loss_value, softmax
from ..sparse_classifier import SparseRows
from . import descent, search
from .batches import begin_epoch
from .driver import Optima, Settings
from .runs import DIVERGED, METHODS, RUN, RUNNING, run_at

# A batch is summed in shares, each with a gradient of its own. The threads do not decide how many.
_CELLS_PER_SHARE, _CELLS_PER_PARAMETER, _MOST_SHARES = 200_000, 8, 16
_OWN_VECTORS, _BLOCK = 6, 128
# The second derivative of the log loss, roughly.
_CURVATURE = 0.2


def optimise_sparse(
    name: str, loss: int, outputs: int, settings: Settings, rows: SparseRows
) -> Optima:
    (count, width), stop = rows.features.shape, stop_flag()
    size, batch = outputs * (width + 1), min(count, settings.batch_rows)
    advance, vectors = descent.advance, descent.VECTORS
    if settings.searches:
        advance, vectors = search.advance_lbfgs, search.LBFGS_VECTORS
    cells = rows.features.nnz * batch // count
    shares = min(max(cells // max(_CELLS_PER_SHARE, _CELLS_PER_PARAMETER * width), 1), _MOST_SHARES)
    job = f"{name} of {width:,} features"
    afford(8 * size * (vectors + shares + _OWN_VECTORS), job, "use fewer, or lower indexes")
    centres, scales, stretches = _scaling(rows, settings)
    point, gradient, penalised = np.zeros((3, outputs, width + 1))
    penalised[:, :-1], scales = stretches**2, scales * stretches
    total, one = rows.weights.sum(), float(settings.fit_intercept)
    costs, order = np.empty(settings.iterations), np.arange(count)
    buffers = {"point": point, "gradient": gradient, "penalised": penalised, "costs": costs}
    buffers |= {"order": order, "vectors": np.zeros(size * vectors)}
    fields = settings._asdict() | {name: x.ctypes.data for name, x in buffers.items()}
    fields |= {"size": size, "count": count, "total_weight": total, "mark": math.inf}
    fields |= {"method": METHODS.index(settings.optimizer), "batch_size": settings.batch_rows}
    fields["l1"] = settings.alpha / total * settings.l1_ratio
    fields["l2"] = settings.alpha / total * (1 - settings.l1_ratio)
    fields["rate"] = settings.learning_rate
    record = np.array([tuple(fields.get(name, 0) for name in RUN.names or ())], RUN)
    run, terms, sums = record[0], np.empty_like(point), np.empty((shares, outputs, width + 1))
    data = *arrays_of(rows.features), rows.target, rows.weights, order

    def add_share(share: int) -> float:
        start, length = int(run["start"]), int(run["stop"] - run["start"])
        bounds = start + length * share // shares, start + length * (share + 1) // shares
        sums[share] = 0
        return _add_up(*data, *bounds, loss, terms, sums[share])

    with progress(name, settings.iterations) as counter:
        run["progress"] = counter.ctypes.data
        _begin(record.ctypes.data)
        while run["status"] == RUNNING:
            if stop[0]:
                raise Error("interrupted")
            _in_users_units(point, centres, scales, one, terms)
            run["loss_sum"] = sum(parallel_map(add_share, range(shares)))
            _by_parameters(sums, centres, scales, one, gradient)
            advance(record.ctypes.data)
    if run["status"] == DIVERGED or not np.isfinite(point).all():
        raise DataError(f"{name} diverged: lower learning_rate, or standardize")
    found = point.ravel(), centres, scales, costs, run["iteration"], run["status"]
    return Optima(*(np.asarray(x)[None] for x in found))


def _scaling(rows: SparseRows, settings: Settings) -> tuple[np.ndarray, ...]:
    """The centres and scales of `batches.begin`, and a stretch that the penalty makes up for.

    It evens out the curvature of rare and common features, so that a search needs fewer steps.
    """
    (means,), (variances,) = moments(rows._replace(target=0 * rows.target, classes=1))[1:]
    is_centred = settings.fit_intercept and (settings.standardize or settings.searches)
    scales, varies = np.full(len(means), float(not is_centred)), variances > 0
    scales[varies] = variances[varies] ** -0.5 if settings.standardize else 1
    stretches = np.ones(len(means))
    if settings.searches and is_centred and not settings.l1_ratio:
        penalty = settings.alpha / rows.weights.sum() / _CURVATURE
        stretches[varies] = ((variances * scales**2)[varies] + penalty) ** -0.5
    return means * is_centred, scales, stretches


def moments(rows: SparseRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's weight, and a row of means and one of variances for each class."""
    totals = np.bincount(rows.target, rows.weights, rows.classes)
    out: Any = np.zeros((4, rows.classes, rows.features.shape[1]))
    _moments(*arrays_of(rows.features), rows.target, rows.weights, totals, *out)
    return totals, out[0], out[1]


@kernel
def _moments(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    origins: np.ndarray,
    held: np.ndarray,
) -> None:
    """Gaps from a first value make the mean of a constant exact. `held` weighs the stored cells."""
    for row in range(len(target)):
        k, weight = target[row], weights[row]
        for cell in range(offsets[row], offsets[row + 1]):
            j = columns[cell]
            if not held[k, j]:
                origins[k, j] = values[cell]
            held[k, j] += weight
            means[k, j] += weight * (values[cell] - origins[k, j])
    for k in range(len(totals)):
        for j in range(means.shape[1]):
            means[k, j] = origins[k, j] * (held[k, j] / totals[k]) + means[k, j] / totals[k]
            variances[k, j] = max(1 - held[k, j] / totals[k], 0.0) * means[k, j] ** 2
    for row in range(len(target)):
        k = target[row]
        for cell in range(offsets[row], offsets[row + 1]):
            gap = values[cell] - means[k, columns[cell]]
            variances[k, columns[cell]] += weights[row] / totals[k] * gap * gap


@kernel
def _begin(address: int) -> None:
    begin_epoch(run_at(address))


@kernel
def _in_users_units(
    point: np.ndarray, centres: np.ndarray, scales: np.ndarray, one: float, terms: np.ndarray
) -> None:
    for k in range(len(point)):
        intercept = one * point[k, len(scales)]
        for j in range(len(scales)):
            terms[k, j] = point[k, j] * scales[j]
            intercept -= terms[k, j] * centres[j]
        terms[k, len(scales)] = intercept


@kernel
def _by_parameters(
    sums: np.ndarray, centres: np.ndarray, scales: np.ndarray, one: float, out: np.ndarray
) -> None:
    """From the shares of the gradient by the users' terms."""
    for k in range(len(out)):
        for share in range(1, len(sums)):
            for j in range(out.shape[1]):
                sums[0, k, j] += sums[share, k, j]
        slope = sums[0, k, len(scales)]
        for j in range(len(scales)):
            out[k, j] = scales[j] * (sums[0, k, j] - centres[j] * slope)
        out[k, len(scales)] = one * slope


@kernel
def _add_up(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    start: int,
    stop: int,
    loss: int,
    terms: np.ndarray,
    gradient: np.ndarray,
) -> float:
    outputs, last = len(terms), terms.shape[1] - 1
    slopes, losses, total = np.empty((outputs, _BLOCK)), np.zeros(_BLOCK), 0.0
    classes = np.empty(_BLOCK, np.int64)
    for first in range(start, stop, _BLOCK):
        count = min(_BLOCK, stop - first)
        for i in range(count):
            row = order[first + i]
            classes[i], losses[i] = target[row], 0.0
            for k in range(outputs):
                score = terms[k, last]
                for cell in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                    score += terms[k, np.uint32(columns[cell])] * values[cell]
                slopes[k, i] = score
        for i in range(count if loss == CROSS_ENTROPY else 0):
            score = slopes[classes[i], i]
            losses[i] = softmax(address_of(slopes) + 8 * i, outputs, _BLOCK) - score
            slopes[classes[i], i] -= 1
        # Apart from the rest, this loop vectorises.
        for k in range(0 if loss == CROSS_ENTROPY else outputs):
            own = 1 if outputs == 1 else k
            for i in range(count):
                score, wanted = slopes[k, i], 1.0 if classes[i] == own else 0.0
                value, slope = loss_value(LOG, score, wanted), loss_gradient(LOG, score, wanted)
                losses[i], slopes[k, i] = losses[i] + value, slope
        for i in range(count):
            row = order[first + i]
            total += weights[row] * losses[i]
            for k in range(outputs):
                slope = weights[row] * slopes[k, i]
                gradient[k, last] += slope
                for cell in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                    gradient[k, np.uint32(columns[cell])] += slope * values[cell]
    return float(total)
