"""Maximum likelihood by BFGS, with gradients by central differences in `lanes`.

`ml.optimisers` cannot serve: it adds up exact gradients over rows that do not depend on each other.

An objective is a `Callback` of five addresses: a job, its series, a point, a workspace and the
stop flag. A job is a row of doubles, which leads with the place and the length of the series.
The point and the workspace hold lanes, and `report` fills the start of the workspace.
Parameters are unbounded and of order 1. A sine bounds one, and reaches its ends in a few steps.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import offsets_of
from ...jit import Callback, inlined_part, kernel, part
from ...limits import afford
from ...memory import address_of, atomic_add, doubles, invoke
from ...numerics import dot
from ...parallel import over_groups, stop_flag
from ...progress import progress
from .lanes import LANE_BYTES, LANES, Lanes, lanes, spread

# The columns of a job, before those of its model.
START, LENGTH, SETTINGS = range(3)
# The places in a workspace, before those of its model.
COST, VARIANCE, TERMS, REPORTED = range(4)

_NUDGE, _LONGEST_STEP, _MOST_TRIALS = 1e-5, 0.5, 25
# Gains in the log likelihood that another step promises.
_NEGLIGIBLE, _CONVERGED = 1e-8, 1e-3
# Rounding hides a smaller change in a cost.
_RESOLUTION = 1e-13
# Keeps the likelihood of a perfect fit finite.
_LEAST_VARIANCE = 1e-20


@inlined_part
def report(work: int, squares: Lanes, logs: Lanes, terms: int) -> None:
    """Of errors whose variances are known but for a common factor.

    `squares` sums each squared error over its relative variance, and `logs` the logs of those.
    """
    out = lanes(work, 0)
    out[VARIANCE], out[TERMS] = squares / terms + _LEAST_VARIANCE, spread(terms)
    out[COST] = 0.5 * (math.log(out[VARIANCE]) + logs / terms)


class Optimum(NamedTuple):
    """A row for each job."""

    points: np.ndarray
    # The log likelihood is -terms·(cost + log(2πe)/2). The cost is infinite where all failed.
    costs: np.ndarray
    terms: np.ndarray
    converged: np.ndarray


class Problems(NamedTuple):
    objective: Callback
    values: np.ndarray
    jobs: np.ndarray
    # The length of the workspace.
    room: int

    def solve(self, starts: np.ndarray) -> Optimum:
        """The best from `starts[job, attempt]`. A start that holds NaN is skipped."""
        count, attempts, size = starts.shape
        points = np.array(starts, float, order="C")
        repeated = self._replace(jobs=np.repeat(self.jobs, attempts, axis=0))
        results = repeated._run(points.reshape(count * attempts, size), 200 + 30 * size, REPORTED)
        results = results.reshape(count, attempts, REPORTED + 1)
        costs = np.where(np.isfinite(results[..., COST]), results[..., COST], np.inf)
        best = np.arange(count), costs.argmin(axis=1)
        return Optimum(points[best], costs[best], results[best][:, TERMS], results[best][:, -1])

    def workspaces(self, points: np.ndarray, length: int) -> np.ndarray:
        """The start of the workspace that each job leaves at its point."""
        afford(24 * len(points) * length, "these models", "fit fewer, or with a shorter period")
        return self._run(np.array(points, float, order="C"), 0, length)[:, :-1]

    def _run(self, points: np.ndarray, iterations: int, kept: int) -> np.ndarray:
        results, stop = np.full((len(points), kept + 1), np.nan), stop_flag()
        jobs = np.ascontiguousarray(self.jobs)
        given = self.objective.address, self.values, jobs, self.room, iterations
        with progress("fitting", len(points)) as done:
            over_groups(
                lambda first, last: _run(*given, first, last, stop, done, points, results),
                offsets_of(self.jobs[:, LENGTH].astype(np.int64)),
                (1 + iterations // 10) * (points.shape[1] + 1 + self.room // 100),
                stop,
            )
        return results


@kernel
def _run(
    objective: int,
    values: np.ndarray,
    jobs: np.ndarray,
    room: int,
    iterations: int,
    first: int,
    last: int,
    stop: np.ndarray,
    done: np.ndarray,
    points: np.ndarray,
    results: np.ndarray,
) -> None:
    """Move each point to a minimum. A result is the start of the workspace, and `converged`."""
    size, kept = points.shape[1], results.shape[1] - 1
    memory = np.empty((size + room + 1) * LANES)
    point = (address_of(memory) // LANE_BYTES + 1) * LANE_BYTES
    work = point + size * LANE_BYTES
    for job in range(first, last):
        if stop[0] or (size and math.isnan(points[job, 0])):
            continue
        series = address_of(values) + 8 * int(jobs[job, START])
        call = address_of(jobs) + job * jobs.strides[0], series, point, work, address_of(stop)
        converged = True
        if iterations and size:
            converged = _descend(objective, call, points[job], jobs[job, LENGTH], iterations, stop)
        for i in range(size):
            lanes(point, 0)[i] = spread(points[job, i])
        invoke(objective, call)
        for i in range(kept):
            results[job, i] = doubles(work)[i * LANES]
        results[job, kept] = converged
        atomic_add(address_of(done), 1)
    memory[0] = 0.0  # or numba would free it earlier


@part
def _probe(
    objective: int, call: tuple[int, ...], x: np.ndarray, ceiling: float, gradient: np.ndarray
) -> float:
    """The cost at `x`, and its gradient. NaN if it is above `ceiling`, or either is undefined."""
    point, costs, cost = call[2], doubles(call[3]), math.nan
    for first in range(0, len(x), LANES // 2):
        count = min(LANES // 2, len(x) - first)
        for i in range(len(x)):
            lanes(point, 0)[i] = spread(x[i])
        for i in range(count):
            doubles(point)[(first + i) * LANES + 2 * i] += _NUDGE
            doubles(point)[(first + i) * LANES + 2 * i + 1] -= _NUDGE
        invoke(objective, call)
        cost = cost if first else 0.5 * (costs[0] + costs[1])
        for i in range(count):
            gradient[first + i] = (costs[2 * i] - costs[2 * i + 1]) / (2 * _NUDGE)
            if not (cost <= ceiling and abs(gradient[first + i]) < math.inf):
                return math.nan
    return cost


@part
def _descend(
    objective: int,
    call: tuple[int, ...],
    x: np.ndarray,
    length: float,
    iterations: int,
    stop: np.ndarray,
) -> bool:
    size = len(x)
    gradient, direction, inverse = np.empty(size), np.empty(size), np.empty(size * size)
    trial, trial_gradient, change = np.empty(size), np.empty(size), np.empty(size)
    cost, promised, restart = _probe(objective, call, x, math.inf, gradient), math.inf, True
    for _ in range(0 if math.isnan(cost) else iterations):
        fresh, longest = restart, 0.0
        for i in range(size * size if fresh else 0):
            inverse[i] = i % (size + 1) == 0
        for i in range(size):
            direction[i] = -dot(inverse, i * size, gradient, 0, size)
            longest = max(longest, abs(direction[i]))
        slope = dot(direction, 0, gradient, 0, size)
        promised = min(promised, abs(slope)) if fresh else abs(slope)
        if abs(slope) < max(_NEGLIGIBLE / length, _RESOLUTION) or stop[0]:
            break
        # A step must lower the cost enough, and grows while the slope stays as steep.
        limit = _LONGEST_STEP / longest
        step, taken, reached, shrunk = min(1.0, limit), 0.0, cost, False
        for _ in range(_MOST_TRIALS if slope < 0 else 0):
            for i in range(size):
                trial[i] = x[i] + step * direction[i]
            ceiling = min(reached, cost + 1e-4 * step * slope)
            found = _probe(objective, call, trial, ceiling, trial_gradient)
            if math.isnan(found):
                step, shrunk = 0.3 * step, True
                if taken or -step * slope < 0.01 * _RESOLUTION or stop[0]:
                    break
                continue
            taken, reached = step, found
            for i in range(size):
                change[i] = trial_gradient[i] - gradient[i]
            if shrunk or step >= limit or dot(direction, 0, change, 0, size) > -0.1 * slope:
                break
            step = min(4 * step, limit)
        restart = not taken
        if restart:
            if fresh or promised * length < 0.01 * _CONVERGED:
                break
            continue
        cost = reached
        for i in range(size):
            direction[i] *= taken
            x[i] += direction[i]
            gradient[i] += change[i]
        _update(inverse, direction, change, trial)
    return promised * length < _CONVERGED


@part
def _update(inverse: np.ndarray, step: np.ndarray, change: np.ndarray, mapped: np.ndarray) -> None:
    """BFGS's update of the inverse Hessian, given a step and the change in the gradient."""
    size = len(step)
    curvature = dot(step, 0, change, 0, size)
    if curvature > 0:
        for i in range(size):
            mapped[i] = dot(inverse, i * size, change, 0, size) / curvature
        weight = (1 + dot(mapped, 0, change, 0, size)) / curvature
        for i in range(size):
            for j in range(size):
                crossed = mapped[i] * step[j] + step[i] * mapped[j]
                inverse[i * size + j] += weight * step[i] * step[j] - crossed
