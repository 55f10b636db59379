"""Small numerical parts that several kernels share."""

import math
from typing import Any

import numpy as np

from .jit import inlined_part, part, summing_part

# A column of which earlier columns leave less than this share unexplained is rounding noise.
DEPENDENT = 1e-13


@summing_part
def dot(x: np.ndarray, x_start: int, y: np.ndarray, y_start: int, count: int) -> float:
    # Unsigned indices spare the check for negative ones, which would stop vectorising.
    first, second = np.uint64(x_start), np.uint64(y_start)
    total = 0.0
    for i in range(np.uint64(max(count, 0))):
        total += x[first + np.uint64(i)] * y[second + np.uint64(i)]
    return total


@part
def without_null_ends(x: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    while start < stop and math.isnan(x[start]):
        start += 1
    while start < stop and math.isnan(x[stop - 1]):
        stop -= 1
    return start, stop


@part
def unit_scale(x: np.ndarray, start: int, stop: int) -> float:
    """A power of two that brings the values near 1, so that squares cannot overflow.

    NaN if one is infinite.
    """
    bits, largest = x.view(np.int64), 0
    for i in range(np.uint64(start), np.uint64(stop)):
        magnitude = bits[i] & 0x7FFFFFFFFFFFFFFF
        largest = max(largest, magnitude if magnitude <= 0x7FF0000000000000 else 0)
    exponent = largest >> 52
    return math.nan if exponent == 0x7FF else math.exp2(float(max(1023 - exponent, -1022)))


@part
def cholesky(gram: np.ndarray) -> float:
    """Overwrite the lower triangle of `gram` with its Cholesky factor.

    A column that depends on earlier ones becomes zero, which leaves it out of the regression.
    Returns the least share of a column that the earlier ones leave unexplained.
    """
    size, least = len(gram), 1.0
    for j in range(size):
        pivot = gram[j, j]
        for k in range(j):
            pivot -= gram[j, k] * gram[j, k]
        least = min(least, pivot / gram[j, j] if gram[j, j] > 0 else 0.0)
        independent = pivot > DEPENDENT * gram[j, j]
        gram[j, j] = math.sqrt(pivot) if independent else 0.0
        for i in range(j + 1, size):
            value = gram[i, j]
            for k in range(j):
                value -= gram[i, k] * gram[j, k]
            gram[i, j] = value / gram[j, j] if independent else 0.0
    return least


@inlined_part
def substitute_back(factor: np.ndarray, x: Any, size: int) -> None:
    """Divide the doubles `x` by the transpose of a `cholesky` factor. A column left out gets 0."""
    for i in range(size - 1, -1, -1):
        value = x[i] = x[i] / factor[i, i] if factor[i, i] else 0.0
        for j in range(i):
            x[j] -= factor[i, j] * value
