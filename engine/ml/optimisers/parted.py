"""Optimising over rows in parts: each `add_up` is a pass, and one run advances between them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...budget import thread_count
from ..parts import Means, added
from ..passes import Passes
from ..training import Training
from . import batches
from .driver import Objective, Optima, Settings, Worker
from .runs import RUNNING

_SUMMED = "gradient", "hessian"


def optimise_by_passes(make: Callable[[], Objective], settings: Settings, rows: Passes) -> Optima:
    """For one member and batches of all the rows. `make` can be pickled, unlike compiled code."""
    objective = make()
    out, unseen = Optima.room(objective, settings, rows), np.zeros(1, np.int64)
    means = rows.summed(partial(_means, make, settings), Means.pooled)
    lead = Worker(objective, settings, rows, 1)
    run, out.centres[:], out.scales[:] = lead.run[0], means.means, means.variances
    _point_at(lead, point=out.points, centres=out.centres, scales=out.scales)
    _point_at(lead, costs=out.costs, progress=unseen)
    run["count"], run["total_weight"] = rows.counts[0], means.weights[0]
    batches.begin_from_means(lead.address)
    while run["status"] == RUNNING:
        step = partial(_sums, make, settings, out.points.copy(), out.centres, out.scales)
        run["loss_sum"], *sums = rows.summed(step, added)
        for name, total in zip(_SUMMED, sums, strict=False):
            lead.buffers[name][:] = total
        lead.advance(lead.address)
    out.iterations[0], out.statuses[0] = run["iteration"], run["status"]
    return out.checked(objective.name)


def _point_at(worker: Worker, **arrays: np.ndarray) -> None:
    for name, array in arrays.items():
        worker.run[name] = array.ctypes.data


def _worker(objective: Objective, settings: Settings, rows: Training, **own: np.ndarray) -> Worker:
    worker = Worker(objective, settings, rows, thread_count() + 1)
    _point_at(worker, features=rows.features, target=rows.target, weights=rows.weights, **own)
    run = worker.run[0]
    run["count"], run["stop"], run["first"] = rows.counts[0], rows.counts[0], -1
    return worker


def _means(make: Callable[[], Objective], settings: Settings, rows: Training) -> Means:
    objective, (centres, scales) = make(), np.empty((2, 1, rows.width))
    settings = settings._replace(standardize=True, fit_intercept=True)
    worker = _worker(objective, settings, rows, centres=centres, scales=scales)
    batches.begin(worker.address)
    variances = np.square(1 / np.where(scales > 0, scales, np.inf))
    return Means(worker.run["total_weight"].copy(), centres, variances)


def _sums(
    make: Callable[[], Objective],
    settings: Settings,
    point: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
    rows: Training,
) -> tuple[np.ndarray, ...]:
    """The loss, the gradient and any Hessian."""
    objective = make()
    worker = _worker(objective, settings, rows, point=point, centres=centres, scales=scales)
    batches.add_up(worker.address)
    return worker.run[0]["loss_sum"], *(worker.buffers[x] for x in _SUMMED if x in worker.buffers)
