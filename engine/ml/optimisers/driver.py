"""Optimising a model's parameters for each group of rows, on every core."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...arrays import aligned, offsets_of, read_only
from ...budget import thread_count
from ...errors import DataError, Error
from ...jit import Callback, kernel
from ...limits import afford
from ...memory import address_of, atomic_add, invoke
from ...options import Between
from ...parallel import over_groups, parallel_map, stop_flag
from ...progress import progress
from ..passes import Rows
from ..products import fill, stride_for
from ..training import Training
from . import batches, descent, search
from .runs import CONVERGED, DIVERGED, LBFGS, METHODS, NEWTON, RUN, RUNNING, run_at

Iterations = Annotated[int, Between(1, 10**7)]
BatchSize = Annotated[int, Between(1, 2**62)]
Momentum = Annotated[float, Between(0, 0.9999)]

_ALL_ROWS = 2**62
_SAMPLE_STEP, _SAMPLE_ROWS_PER_PARAMETER, _SAMPLE_ITERATIONS = 19, 100, 12
# A batch of enough steps is summed in shares. Their number must not depend on the threads.
_STEPS_PER_SHARE, _ROWS_PER_SHARE, _MOST_SHARES = 4_000_000, 64, 16


class Settings(NamedTuple):
    """A model's options of these names."""

    optimizer: str
    iterations: int
    tolerance: float
    alpha: float
    l1_ratio: float
    standardize: bool
    fit_intercept: bool
    seed: int
    batch_size: int | None
    learning_rate: float
    momentum: float = 0.0

    @classmethod
    def of(cls, model: Any, **fixed: Any) -> "Settings":
        given = model.get_params() | fixed
        return cls(**{name: given[name] for name in cls._fields if name in given})

    @property
    def searches(self) -> bool:
        return METHODS.index(self.optimizer) >= LBFGS

    @property
    def batch_rows(self) -> int:
        return _ALL_ROWS if self.searches or self.batch_size is None else self.batch_size


class Objective(NamedTuple):
    """`add_block(run)` adds the block in hand to the run's loss, gradient and any Hessian."""

    name: str
    add_block: Callback
    model: np.ndarray
    loss: int
    outputs: int
    # Where the parameters start, with a row for each member of an ensemble.
    starts: np.ndarray
    penalised: np.ndarray
    block_rows: int
    scratch_runs: int
    # Whether the penalty is set against the loss of one batch, or that of all the rows.
    penalises_each_batch: bool = False
    # It stands in for `batches.add_up` when a batch is one row.
    add_row: Callback | None = None
    scaled_alike: int = 1
    # So many parameters at the end are not learned. In place of a gradient each gets a sum over the
    # batch's rows, and a descent keeps the moving average of their mean.
    averaged: int = 0
    # The multiplications that score a row, if they outnumber the parameters.
    products: int = 0


class Optima(NamedTuple):
    """A row for each member of each group. A feature x was seen as (x - centre) · scale."""

    points: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    costs: np.ndarray
    iterations: np.ndarray
    statuses: np.ndarray

    @classmethod
    def room(cls, objective: Objective, settings: Settings, rows: Rows) -> "Optima":
        members, size = objective.starts.shape
        fits = rows.size * members
        afford(8 * fits * (size + settings.iterations), objective.name, "use fewer iterations")
        return cls(
            np.tile(objective.starts, (rows.size, 1)),
            *(np.empty((fits, n)) for n in (rows.width, rows.width, settings.iterations)),
            *np.zeros((2, fits), np.int64),
        )

    def checked(self, name: str) -> "Optima":
        if (self.statuses == DIVERGED).any() or not np.isfinite(self.points).all():
            raise DataError(f"{name} diverged: lower learning_rate, or standardize")
        return self

    @property
    def converged(self) -> np.ndarray:
        return self.statuses == CONVERGED

    def in_users_units(self, terms: np.ndarray, features: Any = slice(None)) -> np.ndarray:
        """Each fit has a matrix, whose rows hold weights of those features and an intercept."""
        weights = terms[..., :-1] * self.scales[:, None, features]
        intercepts = terms[..., -1:] - weights @ self.centres[:, features, None]
        return np.concatenate([weights, intercepts], axis=-1)


class Worker:
    """A run and its buffers, for one thread. There has to be room for `at_once` of them."""

    def __init__(self, objective: Objective, settings: Settings, rows: Rows, at_once: int) -> None:
        method, size = METHODS.index(settings.optimizer), objective.starts.shape[1]
        longest = int(rows.counts.max())
        block_rows = min(objective.block_rows, settings.batch_rows, longest)
        self.advance, self.vectors = {
            NEWTON: (search.advance_newton, search.NEWTON_VECTORS),
            LBFGS: (search.advance_lbfgs, search.LBFGS_VECTORS),
        }.get(method, (descent.advance, descent.VECTORS))
        lengths = {
            "block": (rows.width + batches.SPARE_RUNS) * stride_for(block_rows),
            "scratch": objective.scratch_runs * stride_for(block_rows),
            "gradient": size,
            "hessian": size * size * (method == NEWTON),
            "vectors": size * self.vectors,
            "order": longest * (settings.batch_rows < longest),
        }
        advice = "use a smaller model or smaller batches, or raise memory_limit"
        afford(8 * at_once * sum(lengths.values()), objective.name, advice)
        self.buffers = {
            name: aligned(np.zeros, (length,), float) for name, length in lengths.items() if length
        }
        fields = {name: buffer.ctypes.data for name, buffer in self.buffers.items()} | {
            "width": rows.width,
            "add_block": objective.add_block.address,
            "add_losses": batches.add_losses.address,
            "model": objective.model.ctypes.data,
            "loss": objective.loss,
            "outputs": objective.outputs,
            "block_rows": block_rows,
            "stride": stride_for(block_rows),
            "size": size,
            "penalised": objective.penalised.ctypes.data,
            "averaged": objective.averaged,
            "scaled_alike": objective.scaled_alike,
            "method": method,
            "batch_size": settings.batch_rows,
            "penalty_rows": settings.batch_rows if objective.penalises_each_batch else _ALL_ROWS,
            # Centring changes the path of a descent, but not the minimum that a search finds.
            "centred": settings.fit_intercept and (settings.standardize or settings.searches),
            "scaled": settings.standardize,
            "one": settings.fit_intercept,
            "rate": settings.learning_rate,
        }
        fields = settings._asdict() | fields
        self.run = np.array([tuple(fields.get(name, 0) for name in RUN.names or ())], RUN)
        self.address = self.run.ctypes.data


def optimise(objective: Objective, settings: Settings, rows: Training) -> Optima:
    members, size = objective.starts.shape
    fits, stop, out = rows.size * members, stop_flag(), Optima.room(objective, settings, rows)
    counts = np.repeat(rows.counts, members)
    steps = 3 * max(size, objective.products) + 100
    steps += size * size // 4 if settings.optimizer == "newton" else 0
    batch = np.minimum(counts, settings.batch_rows)
    blocks = np.clip(-(-batch // objective.block_rows), 2, _MOST_SHARES)
    shares = np.min([batch * steps // _STEPS_PER_SHARE, batch // _ROWS_PER_SHARE, blocks], axis=0)
    # A power of two divides evenly among the usual numbers of cores.
    shares = 1 << np.log2(np.maximum(shares, 1)).astype(int)
    is_shared = shares > 1
    tasks = np.flatnonzero(~is_shared)
    add_up = (settings.batch_rows == 1 and objective.add_row) or batches.add_up

    with progress(objective.name, fits * settings.iterations) as counter:

        def solve(worker: Worker, chosen: np.ndarray, only_begins: bool = False) -> None:
            worker.run["progress"] = counter.ctypes.data
            data = rows.features, rows.target, rows.weights, read_only(rows.offsets)
            calls = batches.begin.address, add_up.address, worker.advance.address
            given = members, worker.vectors, only_begins, stop
            _run_tasks(worker.address, calls, *data, chosen, *given, *out)

        if len(tasks):
            alone = objective, settings, rows, min(len(tasks), thread_count())
            over_groups(
                lambda first, last: solve(Worker(*alone), tasks[first:last]),
                offsets_of(counts[tasks]),
                steps * settings.iterations // 16,
                stop,
            )
        for task in np.flatnonzero(is_shared).tolist():
            workers, share = int(shares[task]) + 1, int(-(-batch[task] // shares[task]))
            shared = objective._replace(block_rows=min(objective.block_rows, share))
            lead, *helpers = (Worker(shared, settings, rows, workers) for _ in range(workers))
            solve(lead, np.array([task]), only_begins=True)
            if settings.optimizer == "newton":
                weights = rows.weights[rows.offsets[task // members] :]
                _start_from_a_sample(lead, weights, out.points[task])
            _run_in_shares(lead, helpers, stop)
            out.iterations[task], out.statuses[task] = lead.run[["iteration", "status"]].item()
    return out.checked(objective.name)


def _start_from_a_sample(worker: Worker, weights: np.ndarray, point: np.ndarray) -> None:
    """Newton's first steps are rough, so they need not see every row."""
    run, before = worker.run[0], worker.run.copy()
    sample = np.arange(0, run["count"], _SAMPLE_STEP)
    if len(sample) < _SAMPLE_ROWS_PER_PARAMETER * run["size"]:
        return
    start = point.copy()
    run["order"], run["count"], run["stop"] = sample.ctypes.data, len(sample), len(sample)
    run["total_weight"], run["tolerance"] = weights[sample].sum(), 1e-2
    while run["status"] == RUNNING and run["iteration"] < _SAMPLE_ITERATIONS:
        batches.add_up(worker.address)
        worker.advance(worker.address)
    # A sample that takes long has nearly separable classes, and says little about the rest.
    if run["status"] != CONVERGED:
        point[:] = start
    worker.run[:] = before


def _run_in_shares(lead: Worker, helpers: list[Worker], stop: np.ndarray) -> None:
    run, summed = lead.run[0], [name for name in ("gradient", "hessian") if name in lead.buffers]
    for helper in helpers:
        for name in (
            "features",
            "target",
            "weights",
            "centres",
            "scales",
            "order",
            "point",
            "stream",
        ):
            helper.run[name] = run[name]
    while run["status"] == RUNNING:
        cuts = np.linspace(run["start"], run["stop"], len(helpers) + 1).astype(np.int64)
        for helper, first, last in zip(helpers, cuts, cuts[1:], strict=False):
            own = helper.run[0]
            own["start"], own["stop"], own["first"], own["steps"] = first, last, -1, run["steps"]
        parallel_map(lambda helper: batches.add_up(helper.address), helpers, stop)
        if stop[0]:
            raise Error("interrupted")
        run["loss_sum"] = sum(helper.run[0]["loss_sum"] for helper in helpers)
        for name in summed:
            first, second, *others = (helper.buffers[name] for helper in helpers)
            total = np.add(first, second, out=lead.buffers[name])
            for other in others:
                total += other
        lead.advance(lead.address)


@kernel
def _run_tasks(
    address: int,
    calls: tuple[int, int, int],
    features: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    tasks: np.ndarray,
    members: int,
    vectors: int,
    only_begins: bool,
    stop: np.ndarray,
    points: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
    costs: np.ndarray,
    iterations: np.ndarray,
    statuses: np.ndarray,
) -> None:
    run, (begin, add_up, advance) = run_at(address), calls
    for task in tasks:
        first = offsets[task // members]
        run.count, run.stream = offsets[task // members + 1] - first, task % members
        run.features = address_of(features) + 8 * first * run.width
        run.target, run.weights = address_of(target) + 8 * first, address_of(weights) + 8 * first
        run.point = address_of(points) + 8 * task * run.size
        run.centres = address_of(centres) + 8 * task * run.width
        run.scales = address_of(scales) + 8 * task * run.width
        run.costs = address_of(costs) + 8 * task * run.iterations
        fill(run.vectors, vectors * run.size, 0.0)
        invoke(begin, (address,))
        if only_begins:
            return
        while run.status == RUNNING:
            if stop[0]:
                return
            invoke(add_up, (address,))
            invoke(advance, (address,))
        iterations[task], statuses[task] = run.iteration, run.status
        atomic_add(run.progress, run.iterations - run.iteration)
