"""Metrics of predicted numbers."""

import math

import numpy as np

from ...jit import Callback, ordered_part, part, summing_part
from ...memory import doubles, words
from ...reductions import reduction

_ARGUMENTS = "actual", "predicted"
_ROWS, _SQUARED, _ABSOLUTE, _SUMS = range(4)
# R² also needs the actual values' squared gaps from their mean. That is kept as its gap from one
# of them, the origin, so that it stays accurate far from zero.
_ORIGIN, _MEAN, _SPREAD = range(2, 5)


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


@ordered_part
def _gap(actual: int, predicted: int, row: int, origin: float, mean: float) -> float:
    # Apart from its caller, whose sums may be reordered: these subtractions must come first.
    truth = doubles(actual)[row]
    return 0.0 if math.isnan(truth) | math.isnan(doubles(predicted)[row]) else truth - origin - mean


@summing_part
def _gaps(
    actual: int, predicted: int, start: int, stop: int, origin: float, mean: float
) -> tuple[float, float]:
    total = squares = 0.0
    for row in range(start, stop):
        gap = _gap(actual, predicted, row, origin, mean)
        total += gap
        squares += gap * gap
    return total, squares


@part
def _pool(
    sums: int, rows: float, squared: float, origin: float, mean: float, spread: float
) -> None:
    """Add other rows' sums, by Chan's formula."""
    own = doubles(sums)
    own[_ORIGIN] = own[_ORIGIN] if own[_ROWS] else origin
    gap, share = (origin - own[_ORIGIN]) + (mean - own[_MEAN]), rows / (own[_ROWS] + rows)
    own[_SPREAD] += spread + gap * gap * share * own[_ROWS]
    own[_MEAN] += gap * share
    own[_ROWS] += rows
    own[_SQUARED] += squared


@Callback
def _add_spread(sums: int, columns: int, start: int, stop: int) -> None:
    actual, predicted = words(columns)[0], words(columns)[1]
    rows, _, squared = _errors(actual, predicted, start, stop)
    if rows:
        while math.isnan(doubles(actual)[start]) or math.isnan(doubles(predicted)[start]):
            start += 1
        origin, mean, spread = doubles(actual)[start], 0.0, 0.0
        if rows > 1:
            mean = _gaps(actual, predicted, start, stop, origin, 0.0)[0] / rows
            spread = _gaps(actual, predicted, start, stop, origin, mean)[1]
        _pool(sums, float(rows), squared, origin, mean, spread)


@Callback
def _merge_spreads(targets: int, sources: int, count: int, _: int) -> None:
    for i in range(count):
        x = doubles(words(sources)[i])
        if x[_ROWS]:
            _pool(words(targets)[i], x[_ROWS], x[_SQUARED], x[_ORIGIN], x[_MEAN], x[_SPREAD])


@reduction(_ARGUMENTS, _add_spread, _SPREAD + 1, _merge_spreads)
def r2(sums: np.ndarray) -> np.ndarray:
    """The share of the actual values' variance that the predictions explain: 1 - MSE / variance.

    It is undefined if the actual values never vary.

    Example:
        SELECT sym, r2(close, open) FROM daily GROUP BY sym
    """
    with np.errstate(all="ignore"):
        return np.where(sums[:, _SPREAD] > 0, 1 - sums[:, _SQUARED] / sums[:, _SPREAD], np.nan)
