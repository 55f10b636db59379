"""Every distance, for compiled code. A row is the address of `width` doubles.

A distance takes three steps: `prepare` each row, sum a term of each feature's gap into a total,
and make that `finished`. A search can rule out most rows by their totals alone.
Each gap is first multiplied by its feature's scale. That of a `CATEGORY` makes any gap count 1.
"""

import math
from typing import Annotated, Literal, get_args

import numpy as np

from ...jit import inlined_part, kernel, part
from ...memory import address_of, doubles
from ...options import Between
from . import heaps

Metric = Literal[
    "euclidean",
    "squared_euclidean",
    "cosine",
    "correlation",
    "spearman",
    "manhattan",
    "hamming",
    "gower",
    "minkowski",
]
Power = Annotated[float, Between(0.1, 32)]
# Up to SPEARMAN, the terms are squares.
EUCLIDEAN, SQUARED, COSINE, CORRELATION, SPEARMAN, MANHATTAN, HAMMING, GOWER, MINKOWSKI = range(9)
CATEGORY = -1.0
_METRICS = get_args(Metric)


def code_of(metric: Metric, power: float) -> int:
    code = _METRICS.index(metric)
    return {1.0: MANHATTAN, 2.0: EUCLIDEAN}.get(power, code) if code == MINKOWSKI else code


def gower_scales(ranges: np.ndarray, is_text: np.ndarray) -> np.ndarray:
    """A number that never varies counts for nothing."""
    return np.where(is_text, CATEGORY, 1 / np.where(ranges > 0, ranges, np.inf))


@inlined_part
def sums_squares(metric: int) -> bool:
    return metric <= SPEARMAN


@inlined_part
def is_angle(metric: int) -> bool:
    return COSINE <= metric <= SPEARMAN


@part
def prepare(metric: int, row: int, width: int, spare: int) -> None:
    """For an angle, overwrite the row with its direction, or with NaN if it has none.

    Half the squared gap of two directions is 1 - cosine, but is never below 0 and stays accurate
    near it. `spare` is room for `width` entries of a heap.
    """
    if not is_angle(metric) or not width:
        return
    x = doubles(row)
    if metric == SPEARMAN:
        _rank(row, width, spare)
    origin, mean = x[0] if metric != COSINE else 0.0, 0.0
    for j in range(width if metric != COSINE else 0):
        mean += (x[j] - origin) / width
    largest = squares = 0.0
    for j in range(width):
        x[j] = x[j] - origin - mean
        largest = max(largest, abs(x[j]))
    for j in range(width):
        x[j] /= largest
        squares += x[j] * x[j]
    shrink = 1 / math.sqrt(squares)
    for j in range(width):
        x[j] *= shrink


@part
def _rank(row: int, width: int, spare: int) -> None:
    """Equal values share their mean rank. One that is not finite stays as it is."""
    heaps.clear(spare, width)
    for j in range(width):
        if not math.isfinite(doubles(row)[j]):
            return
        heaps.offer(spare, width, doubles(row)[j], 0.0, float(j))
    heaps.sort(spare, width)
    entries, start = doubles(spare), 0
    for stop in range(1, width + 1):
        if stop == width or entries[stop * heaps.ENTRY] != entries[start * heaps.ENTRY]:
            for i in range(start, stop):
                doubles(row)[int(entries[i * heaps.ENTRY + heaps.VALUE])] = float(start + stop)
            start = stop


@kernel
def prepare_rows(metric: int, rows: np.ndarray, start: int, stop: int) -> None:
    width = rows.shape[1]
    spare = np.empty(heaps.ENTRY * width)
    for row in range(start, stop):
        prepare(metric, address_of(rows) + 8 * row * width, width, address_of(spare))


@inlined_part
def term(metric: int, power: float, gap: float, scale: float) -> float:
    if sums_squares(metric):
        return (gap * scale) * (gap * scale)
    if metric == MINKOWSKI:
        return _raised(abs(gap * scale), power)
    if metric == HAMMING or scale < 0:
        return 1.0 if abs(gap) > 0 else abs(gap)
    return abs(gap * scale)


@inlined_part
def _raised(size: float, power: float) -> float:
    if power == 3:
        return size * size * size
    return (size * size) * (size * size) if power == 4 else math.pow(size, power)


@inlined_part
def total_of(metric: int, power: float, a: int, b: int, scales: int, width: int) -> float:
    total = 0.0
    for j in range(width):
        total += term(metric, power, doubles(a)[j] - doubles(b)[j], doubles(scales)[j])
    return total


@part
def totals_of(
    metric: int, power: float, row: int, columns: int, scales: int, width: int, count: int, out: int
) -> None:
    """`total_of` one row and each of `count`, which are given as `width` runs of doubles."""
    for i in range(count):
        doubles(out)[i] = 0.0
    for j in range(width):
        value, column, scale = doubles(row)[j], columns + 8 * j * count, doubles(scales)[j]
        # With a constant metric, each loop vectorises.
        if sums_squares(metric):
            _add_terms(SQUARED, power, value, column, scale, count, out)
        elif metric == MINKOWSKI:
            _add_terms(MINKOWSKI, power, value, column, scale, count, out)
        elif metric == HAMMING or scale < 0:
            _add_terms(HAMMING, power, value, column, scale, count, out)
        else:
            _add_terms(MANHATTAN, power, value, column, abs(scale), count, out)


@inlined_part
def _add_terms(
    metric: int, power: float, value: float, column: int, scale: float, count: int, out: int
) -> None:
    for i in range(count):
        doubles(out)[i] += term(metric, power, value - doubles(column)[i], scale)


@inlined_part
def finished(metric: int, power: float, total: float, width: int) -> float:
    if metric == EUCLIDEAN:
        return math.sqrt(total)
    if is_angle(metric):
        return math.nan if not width else 2.0 if total > 4 else total / 2
    if metric == GOWER:
        return total / width
    return math.pow(total, 1 / power) if metric == MINKOWSKI else total


@inlined_part
def is_slow(metric: int, power: float) -> bool:
    """Whether each term calls `pow`, which takes as long as a hundred others."""
    return metric == MINKOWSKI and power != 3 and power != 4


@part
def highest_squares(metric: int, power: float, distance: float, width: int) -> float:
    """As `highest_total`, for the sum of squared gaps. The metric sums those, or is Minkowski."""
    if metric != MINKOWSKI:
        return highest_total(metric, power, distance, width)
    stretch = math.pow(float(width), max(0.5 - 1 / power, 0.0))
    # Powers of gaps may have underflowed to nothing.
    return (stretch * (distance + math.pow(1e-290, 1 / power))) ** 2


@part
def highest_total(metric: int, power: float, distance: float, width: int) -> float:
    """One that no total of that distance, or of a smaller one, is above."""
    total = distance
    if metric in (EUCLIDEAN, MINKOWSKI):
        total = distance * distance if metric == EUCLIDEAN else math.pow(distance, power)
    elif is_angle(metric) or metric == GOWER:
        total = distance * (width if metric == GOWER else 2)
    return total * (1 + 1e-13) + 1e-300
