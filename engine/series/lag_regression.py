"""The regression of a series' change on trend terms, its level and its earlier changes.

Each column moves on by a known step from row to row, so the whole Gram matrix follows from one
product per lag and the rows at the ends of each unbroken run.
"""

import math
from typing import NamedTuple

import numpy as np

from ..jit import kernel, part
from ..numerics import cholesky, dot
from .detrending import ROUNDING, load, mean_about
from .lag_products import add_products

# A Gram matrix loses as many digits as this share of a column, left by the earlier ones, has zeros.
_WELL_CONDITIONED = 1e-6


class Design(NamedTuple):
    # End to end, `n` each: the changes, the levels, then the trend terms. NaN marks a gap.
    columns: np.ndarray
    n: int
    terms: int
    # What a level gains on the one before it, besides the change.
    climb: float
    # The start and the stop of each run of changes without a gap.
    runs: np.ndarray


@part
def design_of(values: np.ndarray, start: int, n: int, terms: int) -> Design:
    """What the trend terms would absorb is subtracted first, to keep the Gram matrix accurate."""
    columns = np.empty((2 + terms) * n)
    changes, levels = columns[:n], columns[n : 2 * n]
    load(values, start, terms, levels)
    for t in range(n - 1):
        changes[t] = levels[t + 1] - levels[t]
    changes[n - 1] = math.nan
    drift, present = mean_about(columns, 0, n, 1.0, 0.0)
    slope = drift if terms > 1 else 0.0
    if terms:
        centre = mean_about(columns, n, 2 * n, 1.0, 0.0)[0]
        for t in range(n):
            changes[t] -= drift
            levels[t] -= centre + slope * (t - 0.5 * n)
    for term in range(terms):
        column, step = columns[(2 + term) * n :], 2.0 / n
        for t in range(n):
            u = t * step - 1.0
            column[t] = 1.0 if term == 0 else u if term == 1 else u * u
    runs, count, first = np.empty((n - present, 2), np.int64), 0, 0
    for t in range(n - 1 if present == n - 1 else 0, n):
        if math.isnan(changes[t]):
            runs[count, 0], runs[count, 1] = first, t
            count, first = count + (t > first), t + 1
    return Design(columns, n, terms, drift - slope if terms else 0.0, runs[:count])


@part
def usable_rows(design: Design, lags: int) -> int:
    rows = 0
    for run in range(len(design.runs)):
        rows += max(design.runs[run, 1] - design.runs[run, 0] - lags, 0)
    return rows


@kernel
def change_products(design: Design, lags: int, reach: int, rows: tuple[int, int]) -> np.ndarray:
    """The change times each earlier one, over the usable ones of a range of rows.

    Only the first `reach` rows of each run count.
    """
    products, columns, runs = np.zeros(lags + 1), design.columns, design.runs
    low, high = rows
    for run in range(len(runs)):
        start, stop = max(runs[run, 0] + lags, low), min(runs[run, 0] + reach, runs[run, 1], high)
        add_products(columns, start, columns, start, stop - start, lags, products)
    return products


@part
def factor_of(
    design: Design, products: np.ndarray, lags: int, level: int, stop: np.ndarray
) -> np.ndarray:
    """The Cholesky factor of the regression, given its `change_products`.

    The trend terms come first and the change last. The level is column `level`, and the lagged
    changes fill the rest, the nearest first.
    """
    terms, size = design.terms, design.terms + lags + 2
    # In the order of `_gram`: where each column's row 0 is, and its place in the factor.
    shift, place = np.empty(size, np.int64), np.empty(size, np.int64)
    for j in range(size):
        lag = j - terms - 1
        shift[j] = (2 + j) * design.n if j < terms else design.n if j == terms else -lag
        lagged = size - 1 if lag == 0 else j - 2 + (j - 2 >= level)
        place[j] = j if j < terms else level if j == terms else lagged
    gram, factor = _gram(design, products, lags, shift), np.zeros((size, size))
    least, most = math.inf, 0.0
    for i in range(size):
        for j in range(i + 1):
            factor[max(place[i], place[j]), min(place[i], place[j])] = gram[i, j]
        if i > terms:
            least, most = min(least, gram[i, i]), max(most, gram[i, i])
    # A huge change that only some of the lags see takes the digits of the others too.
    if not cholesky(factor) * least > _WELL_CONDITIONED * most:
        _factor_by_rotations(design, lags, shift, place, stop, factor)
    return factor


@part
def _gram(design: Design, products: np.ndarray, lags: int, shift: np.ndarray) -> np.ndarray:
    """Its lower triangle, for the trend terms, the level, the change and then each lag."""
    columns, terms, size = design.columns, design.terms, len(shift)
    gram, change = np.zeros((size, size)), terms + 1
    for run in range(len(design.runs)):
        start, stop = design.runs[run, 0] + lags, design.runs[run, 1]
        for i in range(size if start < stop else 0):
            if i <= change:
                for j in range(min(i + 1, change)):
                    rows = stop - start
                    gram[i, j] += dot(columns, shift[i] + start, columns, shift[j] + start, rows)
                continue
            entering, leaving = columns[shift[i] + start], columns[shift[i] + stop]
            for j in range(i + 1):
                gram[i, j] += entering * columns[shift[j] + start]
                gram[i, j] -= leaving * columns[shift[j] + stop]
    for lag in range(lags + 1):
        gram[change + lag, change] = products[lag]
    step = 2.0 / design.n
    for i in range(change + 1, size):
        for j in range(i + 1):
            if j != change:
                gram[i, j] += gram[i - 1, j - (j > change)]
        gram[i, terms] += gram[i - 1, change] + design.climb * gram[i - 1, 0]
        if terms > 1:
            gram[i, 1] += step * gram[i - 1, 0]
        if terms > 2:
            gram[i, 2] += step * (2.0 * gram[i - 1, 1] + step * gram[i - 1, 0])
    return gram


@part
def _factor_by_rotations(
    design: Design,
    lags: int,
    shift: np.ndarray,
    place: np.ndarray,
    stop: np.ndarray,
    factor: np.ndarray,
) -> None:
    """The same factor by Givens rotations of each row: slower, but with twice the digits."""
    size = len(shift)
    row = np.empty(size)
    for i in range(size):
        for j in range(size):
            factor[i, j] = 0.0
    for run in range(len(design.runs)):
        for t in range(design.runs[run, 0] + lags, design.runs[run, 1]):
            if stop[0]:
                return
            for j in range(size):
                row[place[j]] = design.columns[shift[j] + t]
            for j in range(size):
                # What is left of a column that depends on earlier ones must not become a pivot.
                if factor[j, j] == 0 and row[j] ** 2 <= ROUNDING:
                    continue
                length = math.sqrt(factor[j, j] ** 2 + row[j] ** 2)
                cosine, sine = factor[j, j] / length, row[j] / length
                for i in range(j, size):
                    kept, new = factor[i, j], row[i]
                    factor[i, j], row[i] = cosine * kept + sine * new, cosine * new - sine * kept
