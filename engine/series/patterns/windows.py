"""The level and spread of each window, and the distance between two.

Each window is summed on its own, about its first value. So neither a far-off level nor an earlier
spike costs it precision, a flat window is exactly flat, and a NULL spoils only those that hold it.
"""

import math
from typing import Annotated, Any

import numpy as np

from ...jit import inlined_part, part, summing_part
from ...memory import multiply_add
from ...options import Between

Length = Annotated[int, Between(3, 10**9)]
Count = Annotated[int, Between(1, 10**9)]
Exclusion = Annotated[int, Between(0, 10**9)]

# So many windows are summed together, in the processor's fastest cache.
BLOCK = 512
_INFINITY_BITS = 0x7FF0000000000000
# Values are scaled up to this power of two, which leaves the most room for small squares.
_TOP_EXPONENT = 450
_Sums = tuple[float, float, float]


@part
def copy_scaled(values: np.ndarray, start: int, count: int, out: np.ndarray) -> float:
    """Multiply by a power of two, which is exact and keeps squares in range. Gives that factor."""
    bits, largest, first = values.view(np.int64), 0, np.uint64(start)
    for i in range(np.uint64(count)):
        magnitude = bits[first + np.uint64(i)] & 0x7FFFFFFFFFFFFFFF
        largest = max(largest, magnitude if magnitude < _INFINITY_BITS else 0)
    scale = math.exp2(float(min(1023 + _TOP_EXPONENT - (largest >> 52), 1000)))
    for i in range(np.uint64(count)):
        out[i] = values[first + np.uint64(i)] * scale
    return scale


@part
def sum_windows(
    x: np.ndarray,
    start: int,
    count: int,
    shape: np.ndarray,
    levels: np.ndarray,
    squares: np.ndarray,
    products: np.ndarray,
) -> None:
    """For `count` windows as long as `shape`, from `start` on, write three numbers.

    They are the mean less the first value, the sum of squares about the mean, and the product with
    `shape`, whose own sum is 0. The second is NaN if the window holds a NULL or an infinity.
    """
    length = len(shape)
    for i in range(np.uint64(count)):
        levels[i] = squares[i] = products[i] = 0.0
    # Unsigned indices spare the check for negative ones, which would stop vectorising.
    first = np.uint64(start)
    for place in range(1, length, 4):
        a, b = _term(shape, start, place), _term(shape, start, place + 1)
        c, d = _term(shape, start, place + 2), _term(shape, start, place + 3)
        for unsigned in range(np.uint64(count)):
            i = np.uint64(unsigned)
            origin, sums = x[first + i], (levels[i], squares[i], products[i])
            sums = _add(sums, x[a[0] + i] - origin, a[1])
            sums = _add(sums, x[b[0] + i] - origin, b[1])
            sums = _add(sums, x[c[0] + i] - origin, c[1])
            levels[i], squares[i], products[i] = _add(sums, x[d[0] + i] - origin, d[1])
    for i in range(np.uint64(count)):
        total = levels[i]
        levels[i] = total * (1 / length)
        squares[i] -= total * levels[i]


@inlined_part
def _term(shape: np.ndarray, start: int, place: int) -> tuple[Any, float]:
    """A row and its weight. Past the end, it is the window's first value, which adds nothing."""
    place = place if place < len(shape) else 0
    return np.uint64(start + place), shape[place]


@inlined_part
def _add(sums: _Sums, rise: float, weight: float) -> _Sums:
    return sums[0] + rise, multiply_add(rise, rise, sums[1]), multiply_add(rise, weight, sums[2])


@part
def inverse_norm(squares: float) -> float:
    """0 for a flat window, which thereby lies at √length from all others that are not flat."""
    return 0.0 if squares == 0 else 1 / math.sqrt(squares)


@part
def normalise(values: np.ndarray, start: int, out: np.ndarray) -> float:
    """Write the window with a mean of 0 and a norm of 1, or as zeros. Gives its former norm."""
    length = len(out)
    scale = copy_scaled(values, start, length, out)
    origin, total, squares = out[0], 0.0, 0.0
    for i in range(length):
        out[i] -= origin
        total += out[i]
    for i in range(length):
        out[i] -= total / length
        squares += out[i] * out[i]
    inverse = inverse_norm(squares)
    for i in range(length):
        out[i] *= inverse
    return math.sqrt(squares) / scale


@summing_part
def product_of_rises(x: np.ndarray, a: int, b: int, length: int) -> float:
    """The product of two windows, each less its first value."""
    first, second, total = np.uint64(a), np.uint64(b), 0.0
    for i in range(np.uint64(length)):
        total += (x[first + np.uint64(i)] - x[first]) * (x[second + np.uint64(i)] - x[second])
    return total


@summing_part
def distance_between(
    x: np.ndarray, a: int, b: int, length: int, levels: np.ndarray, inverses: np.ndarray
) -> float:
    """Unlike one worked out from a correlation, it is accurate near 0."""
    if (inverses[a] == 0) != (inverses[b] == 0):
        return math.sqrt(length)
    first, second, total = np.uint64(a), np.uint64(b), 0.0
    shift = levels[a] * inverses[a] - levels[b] * inverses[b]
    for i in range(np.uint64(length)):
        one = (x[first + np.uint64(i)] - x[first]) * inverses[first]
        other = (x[second + np.uint64(i)] - x[second]) * inverses[second]
        total += (one - other - shift) ** 2
    return math.sqrt(length * total)


@part
def range_of(offsets: np.ndarray, place: int) -> int:
    """Which of the ranges between the offsets holds that place."""
    low, high = 0, len(offsets) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if offsets[middle] <= place:
            low = middle
        else:
            high = middle
    return low
