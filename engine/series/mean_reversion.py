"""Whether a series trends or returns to its mean, and how fast."""

import math
from typing import Annotated, Literal, NamedTuple

import numpy as np

from ..arrays import Groups
from ..chains import BLOCK, Chain, block_of, new_room, value_at
from ..jit import kernel, part, summing_part
from ..numerics import without_null_ends
from ..options import Between
from ..pages import scratch
from ..parallel import over_groups
from ..series_functions import series_function
from .blocks import present_span, scale_with
from .detrending import (
    ROUNDING,
    TRENDS,
    accumulate,
    detrend,
    lagged_changes,
    levels_and_changes,
    load,
    present_dot,
    scaled,
)
from .dickey_fuller import NO_NOISE
from .lag_products import add_products

Lags = Annotated[int, Between(2, 2000)]


class VarianceRatioResult(NamedTuple):
    """A test of a random walk, for which `ratio` is 1."""

    statistic: float
    pvalue: float
    ratio: float
    nobs: int


@series_function(VarianceRatioResult, NO_NOISE)
def variance_ratio(
    x: Groups, *, lags: Lags = 2, trend: Literal["n", "c"] = "c", robust: bool = True
) -> np.ndarray:
    """Lo and MacKinlay's test of a random walk, as in arch. A small `pvalue` means that it is not.

    Give it levels, such as log prices. `ratio` is the variance of the change over `lags` rows, over
    `lags` times that of one row's: below 1 the series reverts, and above 1 it trends. The trend 'c'
    allows a drift, and `robust` a variance that changes.

    Example:
        SELECT sym, variance_ratio(ln(close), lags := 5 ORDER BY date).ratio FROM daily GROUP BY sym
    """
    out = np.empty((x.size, len(VarianceRatioResult._fields)))
    settings = TRENDS.index(trend), lags, robust
    over_groups(lambda a, b: _variance_ratio(*x, a, b, *settings, out), x.offsets, 10 + lags // 4)
    return out


@series_function(float, NO_NOISE)
def hurst(x: Groups, *, lags: Lags = 20) -> np.ndarray:
    """The Hurst exponent of a series of levels: 0.5 for a random walk, less if it reverts.

    It is the slope of the logarithm of the standard deviation of `x - lag(x, k)` on that of k,
    for k from 1 to `lags`. The series must be twice as long as that.

    Example:
        SELECT sym, hurst(ln(close) ORDER BY date) FROM daily GROUP BY sym
    """
    out = np.empty(x.size)
    over_groups(lambda first, last: _hurst(*x, first, last, lags, out), x.offsets, 10 + lags)
    return out


@series_function(float, "the series is too short, infinite, constant or a line")
def half_life(x: Chain) -> np.ndarray:
    """The rows that it takes a series to come half of the way back to its mean.

    It is -ln 2 / ln |φ|, where φ is the slope of each value on the one before, and infinite if
    |φ| is 1 or more. A random walk has a long but finite one, so ask `adf` first.

    Example:
        SELECT sym, half_life(close ORDER BY date) FROM daily GROUP BY sym
    """
    out = np.empty(x.size)
    over_groups(lambda first, last: _half_life(x.links, x.offsets, first, last, out), x.offsets, 3)
    return out


@kernel
def _variance_ratio(
    values: np.ndarray,
    offsets: np.ndarray,
    first: int,
    last: int,
    terms: int,
    q: int,
    robust: bool,
    out: np.ndarray,
) -> None:
    for group in range(first, last):
        out[group, 0] = math.nan
        start, stop = without_null_ends(values, offsets[group], offsets[group + 1])
        _, changes, n = levels_and_changes(values, start, stop, terms)
        total = present_dot(changes, changes)
        if n <= q or total <= ROUNDING * n:
            continue
        variance = 2 * (2 * q - 1) * (q - 1) / (3 * q)
        if robust:
            squares, products = scratch(q + len(changes)), np.zeros(q)
            for i in range(len(squares)):
                squares[i] = 0
            for t in range(len(changes)):
                squares[np.uint64(q + t)] = 0.0 if math.isnan(changes[t]) else changes[t] ** 2
            add_products(squares, q, squares, q, len(changes), q - 1, products)
            variance = 0.0
            for lag in range(1, q):
                variance += 4 * (1 - lag / q) ** 2 * n * products[lag] / total**2
        accumulate(changes)
        windows = (len(changes) - q + 1) * n / len(changes)
        long = (lagged_changes(changes, q)[2] + changes[q - 1] ** 2) / (q * windows * (1 - q / n))
        ratio = long * (n - 1) / total
        if variance > ROUNDING:
            statistic = (ratio - 1) * math.sqrt(n / variance)
            out[group, 0], out[group, 1] = statistic, math.erfc(abs(statistic) / math.sqrt(2.0))
            out[group, 2], out[group, 3] = ratio, n + 1


@kernel
def _hurst(
    values: np.ndarray, offsets: np.ndarray, first: int, last: int, lags: int, out: np.ndarray
) -> None:
    centre, spread = math.lgamma(lags + 1.0) / lags, 0.0
    for lag in range(1, lags + 1):
        spread += (math.log(lag) - centre) ** 2
    for group in range(first, last):
        start, stop = without_null_ends(values, offsets[group], offsets[group + 1])
        series = scratch(stop - start)
        # A line changes no deviation, but would cost digits.
        load(values, start, 2, series)
        out[group] = 0.0 if detrend(series, 2)[1] >= 2 * lags else math.nan
        for lag in range(1, lags + 1):
            count, total, squares = lagged_changes(series, lag)
            variance = squares / count - (total / count) ** 2
            deviation = 0.5 * math.log(variance) if variance > ROUNDING else math.nan
            out[group] += deviation * (math.log(lag) - centre) / spread


@kernel
def _half_life(values: int, offsets: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    for group in range(first, last):
        start, stop = present_span(values, values, offsets[group], offsets[group + 1])
        out[group] = math.nan
        if stop - start < 4:
            continue
        opening = value_at(values, start)
        scale = scale_with(opening, values, start, stop)
        origin = opening * scale
        drift = (value_at(values, stop - 1) * scale - origin) / (stop - start - 1)
        n, level, change, spread, moves, both = _moments(values, start, stop, scale, origin, drift)
        # Sums about a point that lies far from the mean have lost digits.
        if level * level > 0.99 * n * spread or change * change > 0.99 * n * moves:
            about = origin + level / n, drift + change / n
            n, level, change, spread, moves, both = _moments(values, start, stop, scale, *about)
        spread, moves = spread - level * level / n, moves - change * change / n
        if n >= 3 and min(spread, moves) > ROUNDING * n:
            kept = abs(1 + (both - level * change / n) / spread)
            out[group] = math.inf if kept >= 1 else -1 / math.log2(kept)


_Moments = tuple[int, float, float, float, float, float]


@part
def _moments(
    links: int, start: int, stop: int, scale: float, origin: float, drift: float
) -> _Moments:
    """Of each level and the change after it: the count, the sums, the squares and the products."""
    x, room = (0, 0.0, 0.0, 0.0, 0.0, 0.0), new_room()
    for row in range(start, stop - 1, BLOCK - 1):
        y = _block_moments(block_of(links, row, min(row + BLOCK, stop), room), scale, origin, drift)
        x = x[0] + y[0], x[1] + y[1], x[2] + y[2], x[3] + y[3], x[4] + y[4], x[5] + y[5]
    return x


@summing_part
def _block_moments(values: np.ndarray, scale: float, origin: float, drift: float) -> _Moments:
    n, levels, changes, spread, moves, both = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for t in range(np.uint64(0), np.uint64(len(values) - 1)):
        level, after = (
            scaled(values[t], scale, origin),
            scaled(values[t + np.uint64(1)], scale, origin),
        )
        change = scaled(scaled(after, 1.0, level), 1.0, drift)
        present = not math.isnan(change)
        level, change = level if present else 0.0, change if present else 0.0
        n, levels, changes = n + present, levels + level, changes + change
        spread, moves, both = spread + level * level, moves + change * change, both + level * change
    return n, levels, changes, spread, moves, both
