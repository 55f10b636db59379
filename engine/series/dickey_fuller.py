"""The augmented Dickey-Fuller test.

The change at time t is regressed on the trend terms, the level before it and earlier changes.
With the columns in that order, one Cholesky factor of their Gram matrix holds the residual of
every lag length. Lagged changes are shifts of one another, so that matrix costs one dot product
per lag, not one per pair.
"""

import math
from typing import Annotated, Literal, NamedTuple

import numpy as np

from ..arrays import Groups
from ..errors import OptionError
from ..jit import kernel, part
from ..numerics import cholesky, dot, mean_of_present, unit_scale, without_null_ends
from ..options import Between
from ..parallel import over_groups
from ..series_functions import series_function
from .mackinnon import critical_value, p_value

Lags = Annotated[int, Between(0, 2000)]

_TRENDS = ("n", "c", "ct", "ctt")
_RULES = ("aic", "bic", "t-stat", "fixed")
_AIC, _BIC, _T_STAT, _FIXED = range(4)
_AUTOMATIC = -1
_NORMAL_95 = 1.6448536269514722
# The squared rounding error of a value near 1, with a margin: a smaller residual is no signal.
_ROUNDING = 1e-27
# A Gram matrix loses as many digits as this share of a column, left by the earlier ones, has zeros.
_WELL_CONDITIONED = 1e-6


class AdfResult(NamedTuple):
    statistic: float
    pvalue: float
    lags: int
    nobs: int
    critical_1: float
    critical_5: float
    critical_10: float


@series_function(AdfResult, "the series is too short, infinite, or has no noise (such as a line)")
def adf(
    x: Groups,
    *,
    lags: Lags | None = None,
    trend: Literal["n", "c", "ct", "ctt"] = "c",
    autolag: Literal["aic", "bic", "t-stat"] = "aic",
    max_lags: Lags | None = None,
) -> np.ndarray:
    """The augmented Dickey-Fuller test, as in statsmodels. A small `pvalue` means stationary.

    `trend` is none, a constant, a line or a parabola. `lags` fixes the number of lagged changes;
    otherwise `autolag` picks it, up to `max_lags` (by default 12·(n/100)^¼, lowered if NULLs
    would leave less than half of the rows). Rows that touch a NULL are left out.

    Example:
        SELECT sym, adf(close ORDER BY date).pvalue FROM daily GROUP BY sym
    """
    if lags is not None and max_lags is not None:
        raise OptionError("adf: give lags to fix the lag or max_lags to bound it, not both")
    longest = max_lags if lags is None else lags
    settings = (
        _TRENDS.index(trend),
        _RULES.index(autolag) if lags is None else _FIXED,
        _AUTOMATIC if longest is None else longest,
    )
    out = np.empty((x.size, len(AdfResult._fields)))
    over_groups(lambda first, last: _test(*x, first, last, *settings, out), x.offsets, 40)
    return out


@kernel
def _test(
    values: np.ndarray,
    offsets: np.ndarray,
    first: int,
    last: int,
    terms: int,
    rule: int,
    longest: int,
    out: np.ndarray,
) -> None:
    for group in range(first, last):
        out[group, 0] = math.nan
        start, stop = without_null_ends(values, offsets[group], offsets[group + 1])
        n = stop - start
        lags = min(n // 2 - terms - 1, (n - 3) // 2)
        if lags < max(longest, 0):
            continue
        columns = _columns(values, start, stop, terms)
        if longest == _AUTOMATIC:
            lags = min(lags, math.ceil(12.0 * math.pow(n / 100.0, 0.25)))
            enough = _usable_rows(columns, n, 0) // 2
            while lags and _usable_rows(columns, n, lags) < max(enough, terms + lags + 2):
                lags -= 1
        else:
            lags = longest
        if rule != _FIXED:
            factor, rows = _factor(columns, n, terms, lags, terms)
            lags = _best_lags(factor, rows, terms, lags, rule)
        level, change = terms + lags, terms + lags + 1
        factor, rows = _factor(columns, n, terms, lags, level)
        residual = factor[change, change]
        if rows < change + 1 or min(factor[level, level], residual) ** 2 <= _ROUNDING * rows:
            continue
        freedom = rows
        for column in range(change):
            freedom -= factor[column, column] > 0
        # With the level last, its t statistic is one entry of the factor over the standard error.
        statistic = factor[change, level] * math.sqrt(freedom) / residual
        out[group, 0], out[group, 1] = statistic, p_value(statistic, terms)
        out[group, 2], out[group, 3] = lags, rows
        for i in range(3):
            out[group, 4 + i] = critical_value(i, terms, rows)


@part
def _columns(values: np.ndarray, start: int, stop: int, terms: int) -> np.ndarray:
    """End to end, `n` each: the changes, the levels, then the trend terms. NaN marks a gap.

    What the trend terms would absorb is subtracted first, to keep the Gram matrix accurate.
    """
    n, scale = stop - start, unit_scale(values, start, stop)
    columns = np.empty((2 + terms) * n)
    origin = values[start] * scale if terms else 0.0
    for t in range(n):
        columns[np.uint64(n + t)] = values[np.uint64(start + t)] * scale - origin
    for t in range(n - 1):
        columns[t] = columns[np.uint64(n + t + 1)] - columns[np.uint64(n + t)]
    columns[n - 1] = math.nan
    if terms:
        drift = mean_of_present(columns, 0, n)
        slope = drift if terms > 1 else 0.0
        centre = mean_of_present(columns, n, 2 * n)
        for t in range(n):
            columns[t] -= drift
            columns[np.uint64(n + t)] -= centre + slope * (t - 0.5 * n)
            columns[np.uint64(2 * n + t)] = 1.0
    for t in range(3 * n, (2 + terms) * n):
        columns[t] = columns[t - n] * (2.0 * (t % n) / n - 1.0)
    return columns


@part
def _usable_rows(changes: np.ndarray, n: int, lags: int) -> int:
    rows = unbroken = 0
    for t in range(n):
        unbroken = 0 if math.isnan(changes[t]) else unbroken + 1
        rows += unbroken > lags
    return rows


@part
def _factor(
    columns: np.ndarray, n: int, terms: int, lags: int, level: int
) -> tuple[np.ndarray, int]:
    """The regression's Cholesky factor and its number of rows.

    The trend terms come first and the change last. The level is column `level`, and the lagged
    changes fill the rest, the nearest first.
    """
    size = terms + lags + 2
    gram = np.zeros((size, size))
    # Row t of column j is columns[shift[j] + t].
    shift, column_of_lag = np.empty(size, np.int64), np.empty(lags + 1, np.int64)
    for term in range(terms):
        shift[term] = (2 + term) * n
    shift[level] = n
    for lag in range(lags + 1):
        column = terms + lag - 1
        column_of_lag[lag] = size - 1 if lag == 0 else column + (column >= level)
        shift[column_of_lag[lag]] = -lag
    rows, start = 0, lags
    for stop in range(n):
        if not math.isnan(columns[stop]):
            continue
        count = stop - start
        if count > 0:
            rows += count
            for j in range(size):
                if shift[j] > 0:
                    for i in range(size):
                        if shift[i] <= 0 or i >= j:
                            total = dot(columns, shift[i] + start, columns, shift[j] + start, count)
                            gram[max(i, j), min(i, j)] += total
            for gap in range(lags + 1):
                total = dot(columns, start, columns, start - gap, count)
                for lag in range(lags + 1 - gap):
                    i, j = column_of_lag[lag], column_of_lag[lag + gap]
                    gram[max(i, j), min(i, j)] += total
                    if lag + gap < lags:
                        entering, leaving = start - lag - 1, stop - lag - 1
                        total += columns[entering] * columns[entering - gap]
                        total -= columns[leaving] * columns[leaving - gap]
        start = stop + 1 + lags
    if cholesky(gram) < _WELL_CONDITIONED:
        _factor_by_rotations(columns, n, lags, shift, gram)
    return gram, rows


@part
def _factor_by_rotations(
    columns: np.ndarray, n: int, lags: int, shift: np.ndarray, factor: np.ndarray
) -> None:
    """The same factor by Givens rotations of each row: slower, but with twice the digits."""
    size, unbroken = len(shift), 0
    row = np.empty(size)
    for i in range(size):
        for j in range(size):
            factor[i, j] = 0.0
    for t in range(n):
        unbroken = 0 if math.isnan(columns[t]) else unbroken + 1
        if unbroken <= lags:
            continue
        for j in range(size):
            row[j] = columns[shift[j] + t]
        for j in range(size):
            # What is left of a column that depends on earlier ones must not become a pivot.
            if factor[j, j] == 0 and row[j] ** 2 <= _ROUNDING:
                continue
            length = math.sqrt(factor[j, j] ** 2 + row[j] ** 2)
            cosine, sine = factor[j, j] / length, row[j] / length
            for i in range(j, size):
                kept = factor[i, j]
                factor[i, j], row[i] = cosine * kept + sine * row[i], cosine * row[i] - sine * kept


@part
def _best_lags(factor: np.ndarray, rows: int, terms: int, longest: int, rule: int) -> int:
    change = terms + longest + 1
    residual = factor[change, change] ** 2
    penalty = 2.0 if rule == _AIC else math.log(rows)
    best, lowest = 0, math.inf
    for lags in range(longest, -1, -1):
        explained = factor[change, terms + lags] ** 2
        if rule == _T_STAT:
            if explained * (rows - terms - lags - 1) >= _NORMAL_95**2 * residual:
                return lags
        else:
            criterion = rows * math.log(residual) + penalty * lags
            if criterion <= lowest:
                best, lowest = lags, criterion
        residual += explained
    return best
