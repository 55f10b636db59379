"""Metrics of predicted numbers."""

import math

import numpy as np

from ...jit import Callback, summing_part
from ...memory import doubles, words
from ...reductions import reduction
from .declaring import LabelMetric

_ARGUMENTS = "actual", "predicted"
_ROWS, _ABSOLUTE, _SQUARED, _SUMS = range(4)


@summing_part
def _errors(actual: int, predicted: int, start: int, stop: int) -> tuple[int, float, float]:
    rows, absolute, squared = 0, 0.0, 0.0
    for row in range(start, stop):
        truth, guess = doubles(actual)[row], doubles(predicted)[row]
        missing = math.isnan(truth) | math.isnan(guess)
        error = 0.0 if missing else truth - guess
        rows += not missing
        absolute += abs(error)
        squared += error * error
    return rows, absolute, squared


@Callback
def _add_errors(sums: int, columns: int, start: int, stop: int) -> None:
    rows, absolute, squared = _errors(words(columns)[0], words(columns)[1], start, stop)
    doubles(sums)[_ROWS] += rows
    doubles(sums)[_ABSOLUTE] += absolute
    doubles(sums)[_SQUARED] += squared


def _mean(sums: np.ndarray, which: int) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return sums[:, which] / sums[:, _ROWS]


@reduction(_ARGUMENTS, _add_errors, _SUMS)
def mse(sums: np.ndarray) -> np.ndarray:
    """The mean squared error.

    Example:
        SELECT sym, mse(close, open) FROM daily GROUP BY sym
    """
    return _mean(sums, _SQUARED)


@reduction(_ARGUMENTS, _add_errors, _SUMS)
def rmse(sums: np.ndarray) -> np.ndarray:
    """The square root of the mean squared error.

    Example:
        SELECT sym, rmse(close, open) FROM daily GROUP BY sym
    """
    return np.sqrt(_mean(sums, _SQUARED))


@reduction(_ARGUMENTS, _add_errors, _SUMS)
def mae(sums: np.ndarray) -> np.ndarray:
    """The mean absolute error.

    Example:
        SELECT sym, mae(close, open) FROM daily GROUP BY sym
    """
    return _mean(sums, _ABSOLUTE)


@LabelMetric
def r2(actual: np.ndarray, predicted: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The share of the actual values' variance that the predictions explain: 1 - MSE / variance.

    It is undefined if the actual values never vary.

    Example:
        SELECT sym, r2(close, open) FROM daily GROUP BY sym
    """
    size, known = len(offsets) - 1, ~np.isnan(actual - predicted)
    groups, actual = np.repeat(np.arange(size), np.diff(offsets))[known], actual[known]
    gaps = actual - actual[groups.searchsorted(groups)]
    gaps -= (np.bincount(groups, gaps, size) / np.bincount(groups, minlength=size))[groups]
    spread = np.bincount(groups, gaps**2, size)
    unexplained = np.bincount(groups, (actual - predicted[known]) ** 2, size)
    return np.where(spread > 0, 1 - unexplained / spread, np.nan)
