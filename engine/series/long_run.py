"""Tests that allow for autocorrelation by a long-run variance: KPSS and Phillips-Perron.

Under Bartlett's weights, that variance is the sum of squares of every moving sum. So running
totals give it in one pass, whatever the number of lags.
"""

import math
from typing import Annotated, Literal

import numpy as np

from ..arrays import Groups
from ..jit import kernel, part
from ..numerics import without_null_ends
from ..options import Between
from ..pages import scratch
from ..parallel import over_groups
from ..series_functions import series_function
from .detrending import (
    ROUNDING,
    TRENDS,
    accumulate,
    detrend,
    lagged_changes,
    levels_and_changes,
    load,
    present_dot,
    regress,
)
from .dickey_fuller import NO_NOISE, UnitRootResult, schwert_lags
from .mackinnon import write_result

Lags = Annotated[int, Between(0, 10**9)]

_AUTOMATIC = -1
# Kwiatkowski, Phillips, Schmidt and Shin's critical values, about a level and about a line.
_LEVELS = np.array([0.10, 0.05, 0.025, 0.01])
_CRITICAL = np.array([[0.347, 0.463, 0.574, 0.739], [0.119, 0.146, 0.176, 0.216]])


@series_function(UnitRootResult, "the series is too short, infinite, or nothing but its trend")
def kpss(x: Groups, *, lags: Lags | None = None, trend: Literal["c", "ct"] = "c") -> np.ndarray:
    """The KPSS test, as in statsmodels. A small `pvalue` means not stationary.

    It asks whether the series is stationary about a constant, or with `trend := 'ct'` about a
    line. `lags` is by default chosen from the data, by the rule of Hobijn, Franses and Ooms. The
    p-value is read from a table, so 0.01 means that or less, and 0.1 that or more.

    Example:
        SELECT sym, kpss(close ORDER BY date).statistic FROM daily GROUP BY sym
    """
    out = np.empty((x.size, len(UnitRootResult._fields)))
    settings = TRENDS.index(trend), _AUTOMATIC if lags is None else lags
    over_groups(lambda first, last: _kpss(*x, first, last, *settings, out), x.offsets, 10)
    return out


@series_function(UnitRootResult, NO_NOISE)
def phillips_perron(
    x: Groups, *, lags: Lags | None = None, trend: Literal["n", "c", "ct"] = "c"
) -> np.ndarray:
    """The Phillips-Perron test (Z-tau), as in arch. A small `pvalue` means stationary.

    `lags` is the reach of the Newey-West correction, by default 12·(n/100)^¼. Rows that touch a
    NULL are left out.

    Example:
        SELECT sym, phillips_perron(close ORDER BY date).pvalue FROM daily GROUP BY sym
    """
    out = np.empty((x.size, len(UnitRootResult._fields)))
    settings = TRENDS.index(trend), _AUTOMATIC if lags is None else lags
    over_groups(lambda a, b: _phillips_perron(*x, a, b, *settings, out), x.offsets, 15)
    return out


@kernel
def _kpss(
    values: np.ndarray,
    offsets: np.ndarray,
    first: int,
    last: int,
    terms: int,
    given: int,
    out: np.ndarray,
) -> None:
    for group in range(first, last):
        out[group, 0] = math.nan
        start, stop = without_null_ends(values, offsets[group], offsets[group + 1])
        series = scratch(stop - start)
        load(values, start, terms, series)
        n = detrend(series, terms)[1]
        if n < max(terms + 2, given + 1) or present_dot(series, series) <= ROUNDING * n:
            continue
        squares = accumulate(series)
        lags = _hobijn_lags(series, n) if given == _AUTOMATIC else given
        statistic = squares * (lags + 1) / (n * _moving_squares(series, lags + 1))
        critical, pvalue = _CRITICAL[terms - 1], _LEVELS[0]
        for i in range(3):
            if statistic > critical[i]:
                share = min((statistic - critical[i]) / (critical[i + 1] - critical[i]), 1.0)
                pvalue = _LEVELS[i] * (1 - share) + _LEVELS[i + 1] * share
        out[group, 0], out[group, 1], out[group, 2], out[group, 3] = statistic, pvalue, lags, n
        out[group, 4], out[group, 5], out[group, 6] = critical[3], critical[1], critical[0]


@part
def _hobijn_lags(totals: np.ndarray, n: int) -> int:
    width = int(math.pow(n, 2.0 / 9.0)) + 1
    wide = _moving_squares(totals, width)
    # The sum of the autocovariances within that width, and then their sum weighted by lag.
    plain = wide - _moving_squares(totals, width - 1)
    ratio = (width * plain - wide) / plain
    return int(min(1.1447 * math.pow(ratio * ratio, 1 / 3) * math.pow(n, 1 / 3), n - 1.0))


@part
def _moving_squares(totals: np.ndarray, width: int) -> float:
    """The sum of squares of the sums of `width` rows, even those that hang over an end."""
    squares, last = lagged_changes(totals, width)[2], len(totals) - 1
    for t in range(width):
        squares += totals[t] ** 2 + (totals[last] - totals[last - t]) ** 2
    return squares


@kernel
def _phillips_perron(
    values: np.ndarray,
    offsets: np.ndarray,
    first: int,
    last: int,
    terms: int,
    given: int,
    out: np.ndarray,
) -> None:
    for group in range(first, last):
        out[group, 0] = math.nan
        start, stop = without_null_ends(values, offsets[group], offsets[group + 1])
        levels, changes, n = levels_and_changes(values, start, stop, terms)
        lags = min(schwert_lags(stop - start), n - 1) if given == _AUTOMATIC else given
        spread = present_dot(levels, levels)
        slope, residual = regress(changes, levels, spread, changes)
        if n < max(terms + 2, lags + 1) or min(spread, residual) <= ROUNDING * n:
            continue
        accumulate(changes)
        short_run, long_run = residual / n, _moving_squares(changes, lags + 1) / (n * (lags + 1))
        t = slope * math.sqrt(spread * (n - terms - 1) / residual)
        correction = 0.5 * n * (long_run - short_run) / math.sqrt(long_run * spread)
        write_result(t * math.sqrt(short_run / long_run) - correction, terms, lags, n, out[group])
