"""GARCH(1,1) with a constant mean and normal errors."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar

import numpy as np

from ...arrays import Groups
from ...errors import Error
from ...jit import Callback
from ...memory import doubles
from ...parallel import over_rows, stop_flag
from ..estimator import Arrays, Shape
from .forecaster import MEASURES, Forecaster, measures, store
from .lanes import folded, lanes, spread
from .optimiser import COST, LENGTH, REPORTED, TERMS, Problems
from .samples import Samples
from .starts import garch_weights

_MEAN, _OMEGA, _ALPHA, _BETA, _NEXT_VARIANCE, _ROOM = range(REPORTED, REPORTED + 6)
_PARAMETERS, _FEWEST_VALUES = 4, 10
# The likelihood is far more sensitive to the parameters of the variance than to the mean.
_STRIDE = 0.25
# Alpha and beta. The first is usual for returns, and the others find the maxima of odd series.
_STARTS = (0.08, 0.9), (0.2, 0.3), (0.01, 0.985), (0.01, 0.8), (0.002, 0.9975)
# A long series gets only the first, and one from its autocorrelations if they promise no clear
# gain over a constant variance.
_LONG, _CLEAR_GAIN = 20_000, 200
_BACKCAST_VALUES, _BACKCAST_DECAY = 75, 0.94
_PATHS_IN_A_TAIL, _FEWEST_PATHS, _MOST_PATHS, _NUMBERS_AT_ONCE = 50, 2000, 200_000, 60_000


class GARCH(Forecaster, kind="garch"):
    """GARCH(1,1) of returns, by maximum likelihood as in the arch package.

    A return is `mean` plus a normal error e, whose variance h goes on to
    `omega + alpha·e² + beta·h`, with `alpha + beta` at most 1. Returns may be in any unit.
    `forecast` gives the volatility: the standard deviation of one step's return, in that unit.
    Its interval is that of the volatility, which is known at step 1 and simulated after it.

    Example:
        SELECT sym, fit_garch(close / open - 1 ORDER BY date).beta FROM daily GROUP BY sym
    """

    undefined = f"the series is constant or infinite, or has fewer than {_FEWEST_VALUES} values"
    summary: ClassVar = dict.fromkeys(["mean", "omega", "alpha", "beta"], float) | MEASURES

    def learn(self, x: Groups) -> Sequence[Arrays | None]:
        samples = Samples(x, 0)
        members = np.flatnonzero(samples.usable >= _FEWEST_VALUES)
        jobs = np.column_stack([samples.start, samples.length])[members].astype(float)
        problems, scale = Problems(_likelihood, samples.values, jobs, _ROOM), samples.scale[members]
        optimum = problems.solve(_starts(samples, members))
        found = problems.workspaces(optimum.points, _ROOM).T
        with np.errstate(over="ignore"):
            columns = {
                "mean": samples.centre[members] + scale * found[_MEAN],
                "omega": scale**2 * found[_OMEGA],
                "alpha": found[_ALPHA],
                "beta": found[_BETA],
                "volatility": scale * np.sqrt(found[_NEXT_VARIANCE]),
                # Omega as a share of the next variance, since it may itself overflow.
                "floor": found[_OMEGA] / found[_NEXT_VARIANCE],
            }
        fits: list[Arrays | None] = [None] * x.size
        store(fits, members, columns | measures(optimum, scale, _PARAMETERS))
        return fits

    def shapes(self) -> dict[str, Shape]:
        return self.scalar_shapes("volatility", "floor")

    def details(self) -> list[str]:
        return [self.listed(["mean", "omega", "alpha", "beta", "volatility"]), self.measures_line()]

    @classmethod
    def paths(cls, stack: Arrays, horizon: int, level: float) -> tuple[np.ndarray, ...]:
        floor, alpha, beta = (stack[name][:, None] for name in ("floor", "alpha", "beta"))
        decay = (alpha + beta) ** np.arange(horizon)
        expected = decay + floor * (decay.cumsum(axis=1) - decay)
        bounds = _simulated_bounds(floor, alpha, beta, horizon, (1 - level) / 2)
        return tuple(stack["volatility"][:, None] * np.sqrt(h) for h in (expected, *bounds))


def _starts(samples: Samples, members: np.ndarray) -> np.ndarray:
    weights = np.tile(_STARTS, (len(members), 1, 1))
    if (long := samples.length[members] > _LONG).any():
        alpha, beta, gain = garch_weights(map(samples.member, members[long]))
        weak = gain * samples.length[members[long]] < _CLEAR_GAIN
        weights[long, 1:] = np.nan
        weights[np.flatnonzero(long)[weak], 1] = np.column_stack([alpha, beta])[weak]
    alpha, beta = weights[..., 0], weights[..., 1]
    slack = np.sqrt(1 - alpha - beta)
    angles = [0 * slack, slack, np.arcsin(slack), np.arcsin(np.sqrt(alpha / (alpha + beta)))]
    return np.stack(angles, axis=2) / _STRIDE


@Callback
def _likelihood(job: int, series: int, point: int, work: int, stop: int) -> None:
    x, length, u, out = doubles(series), int(doubles(job)[LENGTH]), lanes(point, 0), lanes(work, 0)
    mean, root = u[0], _STRIDE * u[1]
    slack, share = math.sin(_STRIDE * u[2]), math.sin(_STRIDE * u[3])
    omega, persistence = root * root + 1e-12, 1.0 - slack * slack
    alpha = persistence * share * share
    beta = persistence - alpha
    backcast, weights, weight = 0.0, 0.0, 1.0
    for t in range(min(length, _BACKCAST_VALUES)):
        if not math.isnan(x[t]):
            backcast, weights = backcast + weight * x[t] * x[t], weights + weight
        weight *= _BACKCAST_DECAY
    variance, terms = omega + persistence * (backcast / weights), length
    squares, product, logs = spread(0.0), spread(1.0), spread(0.0)
    for t in range(length):
        if math.isnan(x[t]):
            variance, terms = omega + persistence * variance, terms - 1
        else:
            square = (x[t] - mean) * (x[t] - mean)
            squares += square / variance
            product *= variance
            variance = (omega + alpha * square) + beta * variance
        if t & 15 == 15:
            product, logs = folded(product, logs)
    out[COST], out[TERMS] = 0.5 * ((squares + logs + math.log(product)) / terms - 1), spread(terms)
    out[_MEAN], out[_OMEGA], out[_ALPHA], out[_BETA] = mean, omega, alpha, beta
    out[_NEXT_VARIANCE] = variance


@lru_cache(maxsize=4)
def _squared_shocks(count: int) -> np.ndarray:
    """Evenly spaced quantiles of a normal number's square."""
    from scipy.special import ndtri

    return ndtri((np.arange(count) + 0.5) / (2 * count)) ** 2


def _simulated_bounds(
    floor: np.ndarray, alpha: np.ndarray, beta: np.ndarray, horizon: int, tail: float
) -> np.ndarray:
    """Two quantiles of each step's variance, as a share of the first. All get the same shocks."""
    count = min(max(round(_PATHS_IN_A_TAIL / tail), _FEWEST_PATHS), _MOST_PATHS)
    rank, chunk = int(tail * count), max(_NUMBERS_AT_ONCE // count, 1)
    bounds, shocks, stop = np.ones((2, len(floor), horizon)), _squared_shocks(count), stop_flag()

    def simulate(start: int, end: int) -> None:
        for first in range(start, end, chunk):
            rows, random = slice(first, min(first + chunk, end)), np.random.default_rng(0)
            variances = np.ones((rows.stop - first, count))
            for step in range(1, horizon):
                if stop[0]:
                    raise Error("interrupted")
                variances *= alpha[rows] * random.permutation(shocks) + beta[rows]
                variances += floor[rows]
                for bound, place in zip(bounds, (rank, count - 1 - rank), strict=True):
                    bound[rows, step] = np.partition(variances, place)[:, place]

    over_rows(simulate, len(floor), 5 * horizon * count, stop)
    return bounds
