"""The rule by which every text picture cuts a range into equal bins."""

import math
from fractions import Fraction

import numpy as np

from ..arrays import read_only
from ..jit import inlined_part, kernel, part
from ..parallel import over_rows


@inlined_part
def bin_of(value: float, low: float, high: float, bins: int) -> int:
    """A value beyond the range takes the bin at that end. A range of no width has a middle."""
    if value < low or value > high:
        return 0 if value < low else bins - 1
    shrink = 0.5 if math.isinf(high - low) else 1.0
    share = (value * shrink - low * shrink) / (high * shrink - low * shrink) if high > low else 0.5
    return min(bins - 1, int(bins * share))


@part
def extremes(values: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """The lowest and highest that are not NaN. Without any, the first exceeds the second."""
    # Four pairs, so that no comparison waits for the one before it.
    low0 = low1 = low2 = low3 = math.inf
    high0 = high1 = high2 = high3 = -math.inf
    whole = stop - (stop - start) % 4
    for i in range(start, whole, 4):
        low0, high0 = _widened(low0, high0, values[np.uint64(i)])
        low1, high1 = _widened(low1, high1, values[np.uint64(i + 1)])
        low2, high2 = _widened(low2, high2, values[np.uint64(i + 2)])
        low3, high3 = _widened(low3, high3, values[np.uint64(i + 3)])
    for i in range(whole, stop):
        low0, high0 = _widened(low0, high0, values[i])
    return min(min(low0, low1), min(low2, low3)), max(max(high0, high1), max(high2, high3))


@inlined_part
def _widened(low: float, high: float, value: float) -> tuple[float, float]:
    return value if value < low else low, value if value > high else high


@part
def finite_extremes(values: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    low, high = extremes(values, start, stop)
    if math.isinf(low) or math.isinf(high):
        low, high = math.inf, -math.inf
        for i in range(start, stop):
            if math.isfinite(values[i]):
                low, high = _widened(low, high, values[i])
    return low, high


def edges_of(low: float, high: float, cells: int) -> list[float]:
    """Worked out in decimals, so that a fifth of the way from 0 to 3 is 0.6 and not just over."""
    first, last = Fraction(repr(float(low))), Fraction(repr(float(high)))
    start, end = first.numerator * last.denominator, last.numerator * first.denominator
    divisor = first.denominator * last.denominator * cells
    return [(start * (cells - i) + end * i) / divisor for i in range(cells + 1)]


def cells_of(values: np.ndarray, cells: int, ends: tuple[float, float] | None = None) -> np.ndarray:
    """The cell of each finite value, between `ends` or else from the lowest to the highest.

    A value on an edge is in the cell above it, where `bin_of` might round it into the one below.
    """
    return _placed(values, cells, np.array(edges_of(*ends or (values.min(), values.max()), cells)))


def shades_of(values: np.ndarray, shades: int) -> np.ndarray:
    return _placed(values, shades, np.array([values.min(), values.max()], np.float64))


def _placed(values: np.ndarray, bins: int, edges: np.ndarray) -> np.ndarray:
    out = np.empty(len(values), np.int64)
    values = read_only(np.ascontiguousarray(values, np.float64))
    over_rows(lambda a, b: _place(values[a:b], bins, edges, out[a:b]), len(out), 4)
    return out


@kernel
def _place(values: np.ndarray, bins: int, edges: np.ndarray, out: np.ndarray) -> None:
    """`edges` are all of them, or only the two ends."""
    low, high = edges[0], edges[-1]
    is_exact = len(edges) > 2 and low < high
    for i in range(len(values)):
        found = bin_of(values[i], low, high, bins)
        if is_exact and found + 1 < bins and values[i] >= edges[found + 1]:
            found += 1
        elif is_exact and found > 0 and values[i] < edges[found]:
            found -= 1
        out[i] = found
