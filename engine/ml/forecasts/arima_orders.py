"""Fitting ARIMA models, and choosing their orders as Hyndman and Khandakar do."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ...arrays import Groups, read_only
from ...series.verdicts import ndiffs
from .arima_likelihood import ARRAYS, Layout, factors, likelihood
from .forecaster import measures
from .optimiser import Optimum, Problems
from .samples import Samples
from .starts import arma_starts

_MOST_TERMS, _MOST_SEASONAL_TERMS, _LONG_PERIOD = 5, 2, 24
# A search refuses an AR and an MA root this close to each other, if one is this close to 1 in size.
_NEAR_EACH_OTHER, _NEAR_THE_CIRCLE = 0.1, 0.97


class Orders(NamedTuple):
    p: int
    q: int
    seasonal_p: int
    seasonal_q: int
    constant: int

    @property
    def parameters(self) -> int:
        return sum(self) + 1

    def states(self, period: int, lost: int) -> int:
        return max(self.p + period * self.seasonal_p + lost, self.q + period * self.seasonal_q, 1)


class Choice(NamedTuple):
    aicc: float
    orders: Orders
    # The fit is this row of the optimum.
    optimum: Optimum
    row: int


def differences(x: Groups, seasonal_d: np.ndarray | int, period: int) -> np.ndarray:
    """How many more differences KPSS asks for, after the seasonal ones."""
    values, offsets = Samples(x, 0, seasonal_d, period).differences
    wanted = np.nan_to_num(ndiffs.compute(Groups(read_only(values), offsets)))
    return np.minimum(wanted, np.maximum(2 - seasonal_d, 1)).astype(np.int64)


def problems(samples: Samples, members: np.ndarray, orders: Orders, whole: bool) -> Problems:
    """With `whole`, even a series without gaps is filtered as levels, which a forecast needs."""
    general = whole | (samples.present < samples.length)[members]
    lost = samples.lost[members]
    states = np.where(general, lost, 0)
    states = np.array([orders.states(samples.period, n) for n in range(states.max() + 1)])[states]
    # Centring has moved the zero of an undifferenced series.
    zero = np.where(lost, 0, -samples.centre[members] / samples.scale[members])
    columns = (
        samples.start[members] + np.where(general, 0, samples.shift + lost),
        samples.length[members] - np.where(general, 0, lost),
        *orders[:4],
        max(samples.period, 1),
        samples.d[members] * general,
        samples.seasonal_d[members] * general,
        states,
        samples.mean[members] if orders.constant else zero,
        # A line has differences that do not vary.
        np.maximum(samples.deviation[members], 1e-9) * orders.constant,
        general,
    )
    jobs = np.empty((len(members), len(columns)))
    for place, column in enumerate(columns):
        jobs[:, place] = column
    return Problems(likelihood, samples.values, jobs, Layout(int(states.max())).room)


def choose(samples: Samples, counts: np.ndarray, given: Sequence[int | None]) -> dict[int, Choice]:
    """The best fit of each series that has one. `given` are `Orders`, with None for those to find.

    `counts` are the values that each series has to fit. All the series walk together, each to
    its best neighbour, until none has a better one.
    """
    searching, period = None in given[:4], samples.period
    usable, order = counts.tolist(), (samples.d + samples.seasonal_d).tolist()
    ranges = {
        i: _ranges(tuple(given), period, min(usable[i] // max(period, 1), 6), order[i])
        for i in range(samples.size)
        if usable[i] > 0
    }
    best: dict[int, Choice] = {}
    tried: set[tuple[int, Orders]] = set()
    wanted = {i: _first_orders(bounds) for i, bounds in ranges.items()}
    while wanted:
        batches: dict[Orders, list[int]] = defaultdict(list)
        for i, candidates in wanted.items():
            for orders in candidates:
                if (i, orders) not in tried and usable[i] >= orders.parameters + 2:
                    tried.add((i, orders))
                    batches[orders].append(i)
        moved = set()
        for orders, members in sorted(batches.items()):
            for i, choice in _fit(samples, members, orders, given):
                if choice.aicc < (best[i].aicc if i in best else math.inf):
                    best[i] = choice
                    moved.add(i)
        wanted = {i: _neighbours(best[i].orders, ranges[i]) for i in moved if searching}
    return best


def _fit(
    samples: Samples, members: list[int], orders: Orders, given: Sequence[int | None]
) -> Iterator[tuple[int, Choice]]:
    points = arma_starts(map(samples.member, members), len(members), orders, None not in given[:4])
    posed = problems(samples, np.array(members), orders, whole=False)
    optimum = posed.solve(points)
    scores = measures(optimum, samples.scale[members], orders.parameters)["aicc"]
    # Without a seasonal difference, seasonal roots that cancel are the way to fit a weak season.
    for first, suspect in (0, True), (2, samples.seasonal_d[members] > 0):
        p, q = orders[first : first + 2]
        if p and q and None in given[first : first + 2]:
            ar, ma = factors(posed.workspaces(optimum.points, ARRAYS))[first : first + 2]
            scores[suspect & _cancel(ar[:, :p], ma[:, :q])] = math.inf
    for row, (member, score) in enumerate(zip(members, scores.tolist(), strict=True)):
        yield member, Choice(score, orders, optimum, row)


def _cancel(ar: np.ndarray, ma: np.ndarray) -> np.ndarray:
    """Such a pair fits one spike of noise in the spectrum, often well enough to fool the AICc."""
    a, b = _inverse_roots(ar)[:, :, None], _inverse_roots(ma)[:, None, :]
    sharp = np.maximum(abs(a), abs(b)) > _NEAR_THE_CIRCLE
    return (sharp & (abs(a - b) < _NEAR_EACH_OTHER)).sum(axis=(1, 2)) > 0


def _inverse_roots(polynomials: np.ndarray) -> np.ndarray:
    companions = np.tile(np.eye(polynomials.shape[1], k=-1), (len(polynomials), 1, 1))
    companions[:, 0] = -np.nan_to_num(polynomials)
    return np.linalg.eigvals(companions)


_Ranges = tuple[range, ...]


@cache
def _ranges(given: tuple[int | None, ...], period: int, cycles: int, differences: int) -> _Ranges:
    seasonal = min(_MOST_SEASONAL_TERMS if period <= _LONG_PERIOD else 1, cycles // 2)
    most = *[_MOST_TERMS] * 2, *[seasonal if period else 0] * 2
    drift = differences == 1 and None in given[:4]
    constant = range(1, 2) if differences == 0 else range(1 + drift)
    free = *(range(highest + 1) for highest in most), constant
    return tuple(f if g is None else range(g, g + 1) for f, g in zip(free, given, strict=True))


def _within(candidates: Iterable[Iterable[int]], ranges: _Ranges) -> frozenset[Orders]:
    return frozenset(
        Orders(*(min(max(n, r[0]), r[-1]) for n, r in zip(orders, ranges, strict=True)))
        for orders in candidates
    )


@cache
def _first_orders(ranges: _Ranges) -> frozenset[Orders]:
    usual = (2, 2, 1, 1, 1), (0, 0, 0, 0, 1), (1, 0, 1, 0, 1), (0, 1, 0, 1, 1), (0, 0, 0, 0, 0)
    return _within(usual, ranges)


@cache
def _neighbours(orders: Orders, ranges: _Ranges) -> frozenset[Orders]:
    pairs = [(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)] + [(-2, 0), (0, -2), (-2, -2)]
    moves = [(*pair, 0, 0, 0) for pair in pairs] + [(0, 0, *pair, 0) for pair in pairs]
    moves += (0, 0, 0, 0, 1), (0, 0, 0, 0, -1)
    return _within(np.add(orders, moves).tolist(), ranges)
