"""How a series correlates with its own past, or with another's."""

import math
from statistics import NormalDist
from typing import Annotated, NamedTuple

import numpy as np

from ..arrays import Groups
from ..chains import BLOCK, Chain, block_of, new_room
from ..errors import OptionError
from ..jit import kernel, part
from ..numerics import DEPENDENT
from ..options import Between, Level
from ..parallel import over_groups, stop_flag
from ..series_functions import series_function
from .correlations import ACF, LJUNG_BOX, PACF, PRESENT, START, STOP, Correlations, correlations

Lags = Annotated[int, Between(0, 10**9)]
# Their cost grows with the square of their number.
PartialLags = Annotated[int, Between(0, 20_000)]

_NO_ACF = "the series is constant, infinite, or no longer than its lags"
_NO_PACF = "the series is constant, infinite, or has fewer than two values for each lag"


class Band(NamedTuple):
    lag: int
    value: float
    lower: float
    upper: float


class LjungBoxResult(NamedTuple):
    """A test whose small `pvalue` speaks for autocorrelation within `lags`."""

    statistic: float
    pvalue: float
    lags: int


@series_function(np.ndarray, _NO_ACF)
def acf(x: Chain, *, lags: Lags | None = None) -> Groups:
    """The autocorrelation at each lag from 0 to `lags`, as statsmodels' `acf` defines it.

    `lags` is by default 10·log10(n), or n - 1 if that is less. A NULL inside the series keeps
    its place, and the pairs that touch it are left out.

    Example:
        SELECT sym, acf(close, lags := 5 ORDER BY date) FROM daily GROUP BY sym
    """
    return correlations(x, x, lags, ACF).by_lag


@series_function(np.ndarray, _NO_PACF)
def pacf(x: Chain, *, lags: PartialLags | None = None) -> Groups:
    """The partial autocorrelation at each lag from 0 to `lags`, which is at most n / 2.

    It solves the Yule-Walker equations of `acf`, as statsmodels' `pacf(method="ywm")` does, so it
    stays between -1 and 1. `lags` is by default 10·log10(n), or n / 2 - 1 if that is less.

    Example:
        SELECT sym, pacf(close, lags := 5 ORDER BY date) FROM daily GROUP BY sym
    """
    return _partial_correlations(x, lags).by_lag


@series_function(list[Band], _NO_ACF)
def acf_bands(x: Chain, *, lags: Lags | None = None, level: Level = 0.95) -> Groups:
    """`acf` as rows, each with its confidence interval by Bartlett's formula.

    The interval lies around the value, as in statsmodels: a lag is significant if it excludes 0.

    Example:
        SELECT unnest(acf_bands(close, lags := 5 ORDER BY date), recursive := true)
        FROM daily WHERE sym = 'KO'
    """
    return _with_bands(correlations(x, x, lags, ACF), level, widens=True)


@series_function(list[Band], _NO_PACF)
def pacf_bands(x: Chain, *, lags: PartialLags | None = None, level: Level = 0.95) -> Groups:
    """`pacf` as rows, each with its confidence interval, for a standard error of 1/√n.

    Example:
        SELECT unnest(pacf_bands(close, lags := 5 ORDER BY date), recursive := true)
        FROM daily WHERE sym = 'KO'
    """
    return _with_bands(_partial_correlations(x, lags), level, widens=False)


@series_function(np.ndarray, "a series is constant, infinite, or no longer than its lags")
def ccf(x: Chain, y: Chain, *, lags: Lags | None = None) -> Groups:
    """The correlation of `x` with `y` 0 to `lags` rows earlier. A peak means that `y` leads.

    Swap the series for the other direction. It is statsmodels' `ccf(adjusted=False)`, so it
    stays between -1 and 1, and `ccf(x, x)` is `acf(x)`.

    Example:
        SELECT sym, ccf(close, volume, lags := 5 ORDER BY date) FROM daily GROUP BY sym
    """
    return correlations(x, y, lags, ACF).by_lag


@series_function(LjungBoxResult, _NO_ACF)
def ljung_box(
    x: Chain, *, lags: Annotated[int, Between(1, 10**9)] | None = None, model_df: Lags = 0
) -> np.ndarray:
    """The Ljung-Box test of lags 1 to `lags`. A small `pvalue` means autocorrelated.

    `lags` is by default 10, or n / 5 if that is less. For a model's residuals, `model_df` is its
    number of AR and MA terms. With NULLs, each lag is weighed by the pairs that it has.

    Example:
        SELECT sym, ljung_box(close - open ORDER BY date).pvalue FROM daily GROUP BY sym
    """
    from scipy.special import chdtrc

    if model_df >= (lags or 10):
        raise OptionError(f"ljung_box: lags must be more than model_df, which is {model_df}")
    by_lag, spans = correlations(x, x, lags, LJUNG_BOX)
    out = np.empty((len(spans), len(LjungBoxResult._fields)))
    _portmanteau(x.links, spans, *by_lag, model_df, out)
    out[:, 1] = chdtrc(out[:, 1], out[:, 0])
    return out


def _partial_correlations(x: Chain, lags: int | None) -> Correlations:
    result, stop = correlations(x, x, lags, PACF), stop_flag()
    values, offsets = result.by_lag
    over_groups(
        lambda a, b: _durbin_levinson(values, offsets, a, b, stop), offsets, lags or 30, stop
    )
    return result


@kernel
def _durbin_levinson(
    values: np.ndarray, offsets: np.ndarray, first: int, last: int, stop: np.ndarray
) -> None:
    """Overwrite correlations with partial ones. Those that rounding would decide become NaN."""
    for group in range(first, last):
        if stop[0]:
            return
        out = values[offsets[group] : offsets[group + 1]]
        plain, weights, unexplained = np.empty(len(out)), np.empty(len(out)), 1.0
        for lag in range(1, len(out)):
            value = plain[lag] = out[lag]
            for k in range(1, lag):
                value -= weights[k] * plain[lag - k]
            value /= unexplained
            out[lag] = weights[lag] = value if abs(value) <= 1 else math.nan
            for k in range(1, lag // 2 + 1):
                near, far = weights[k], weights[lag - k]
                weights[k], weights[lag - k] = near - value * far, far - value * near
            unexplained *= 1 - value * value
            unexplained = unexplained if unexplained > DEPENDENT else math.nan


def _with_bands(found: Correlations, level: float, widens: bool) -> Groups:
    values, offsets = found.by_lag
    rows = np.empty((len(values), len(Band._fields)))
    _bands(values, offsets, found.spans, -NormalDist().inv_cdf((1 - level) / 2), widens, rows)
    return Groups(rows, offsets)


@kernel
def _bands(
    values: np.ndarray,
    offsets: np.ndarray,
    spans: np.ndarray,
    quantile: float,
    widens: bool,
    out: np.ndarray,
) -> None:
    for group in range(len(spans)):
        variance, first = 0.0, offsets[group]
        for row in range(first, offsets[group + 1]):
            value, margin = values[row], quantile * math.sqrt(variance / spans[group, PRESENT])
            out[row, 0] = math.nan if math.isnan(values[first]) else row - first
            out[row, 1], out[row, 2], out[row, 3] = value, value - margin, value + margin
            variance = variance + 2 * value * value if widens and row > first else 1.0


@kernel
def _portmanteau(
    x: int,
    spans: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    model_df: int,
    out: np.ndarray,
) -> None:
    """The statistic, its degrees of freedom in place of the p-value, and the lags."""
    for group in range(len(spans)):
        start, stop, n = spans[group, START], spans[group, STOP], spans[group, PRESENT]
        lags = offsets[group + 1] - offsets[group] - 1
        total, freedom = 0.0, -model_df
        for lag in range(1, lags + 1):
            if pairs := n - lag if n == stop - start else _pairs(x, start, stop, lag):
                total += values[offsets[group] + lag] ** 2 / pairs
                freedom += 1
        out[group, 0] = n * (n + 2.0) * total if freedom > 0 else math.nan
        out[group, 1], out[group, 2] = max(freedom, 1), lags


@part
def _pairs(x: int, start: int, stop: int, lag: int) -> int:
    count, room, other_room = 0, new_room(), new_room()
    for row in range(start + lag, stop, BLOCK):
        end = min(row + BLOCK, stop)
        now, before = block_of(x, row, end, room), block_of(x, row - lag, end - lag, other_room)
        for t in range(len(now)):
            count += not math.isnan(now[t] - before[t])
    return count
