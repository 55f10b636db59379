"""Rough views of a series' season, for the choices that come before a fit."""

import numpy as np

from ...arrays import Groups, read_only
from .samples import Samples

# Above this, a seasonal difference lowers the variance.
_STRONG = 0.5
_FEWEST_CYCLES = 3


def seasonal_differences(x: Groups, period: int) -> np.ndarray:
    levels = Samples(x, 0)
    wanted = np.zeros(x.size, np.int64)
    for i in np.flatnonzero((levels.usable > 0) & (levels.length >= _FEWEST_CYCLES * period)):
        wanted[i] = _strength(levels.member(i), period) > _STRONG
    return wanted


def filled(x: Groups, chosen: np.ndarray, period: int) -> Groups:
    """In the chosen series, gaps become the mean season plus a line between their neighbours."""
    levels, values = Samples(x, 0), x.values.copy()
    for i in np.flatnonzero(chosen):
        series = levels.member(i)
        rest, phases = _detrended(series, period), np.arange(len(series)) % period
        seen = rest == rest
        sums = np.bincount(phases[seen], rest[seen], period)
        season = (sums / np.maximum(np.bincount(phases[seen], minlength=period), 1))[phases]
        guess = levels.centre[i] + levels.scale[i] * (season + _interpolated(series - season))
        np.copyto(values[levels.start[i] :][: len(series)], guess, where=np.isnan(series))
    return Groups(read_only(values), x.offsets)


def _strength(x: np.ndarray, period: int) -> float:
    """The share of the variance about a moving average that repeats a period later."""
    rest = _detrended(x, period)
    pairs = np.stack([rest[period:], rest[:-period]])
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    if pairs.shape[1] < 2 or (total := pairs.var(axis=1).sum()) < 1e-18:
        return 0.0
    return 1 - (pairs[0] - pairs[1]).var() / total


def _detrended(x: np.ndarray, period: int) -> np.ndarray:
    """Less the centred mean of a period, which leaves NaN at the ends."""
    sums = np.append(0, _interpolated(x).cumsum())
    means = (sums[period:] - sums[:-period]) / period
    if period % 2 == 0:
        means = (means[1:] + means[:-1]) / 2
    trend = np.full(len(x), np.nan)
    trend[period // 2 :][: len(means)] = means
    return x - trend


def _interpolated(x: np.ndarray) -> np.ndarray:
    present = np.flatnonzero(x == x)
    return np.interp(np.arange(len(x)), present, x[present])
