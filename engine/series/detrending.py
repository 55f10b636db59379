"""Taking a mean, a trend or another series out of a series. NaN marks a gap, and stays one."""

import math

import numpy as np

from ..jit import ordered_part, part, summing_part
from ..numerics import unit_scale
from ..pages import scratch
from ..ticks.words import whole_as_double

# By their number of terms: none, a constant, a line, a parabola.
TRENDS = ("n", "c", "ct", "ctt")
# The squared rounding error of a value near 1, with a margin: a smaller residual is no signal.
ROUNDING = 1e-27


@ordered_part
def scaled(value: float, scale: float, origin: float) -> float:
    # Apart from its callers, whose sums may be reordered: this subtraction must come first.
    return value * scale - origin


@part
def load(values: np.ndarray, start: int, terms: int, out: np.ndarray) -> float:
    """Fill `out` from `start`, scaled to be near 1, and give the scale.

    If there is a trend to absorb it, the first value is subtracted, which loses no digit.
    """
    scale = unit_scale(values, start, start + len(out))
    origin = values[start] * scale if terms and len(out) else 0.0
    for t in range(len(out)):
        out[t] = values[np.uint64(start + t)] * scale - origin
    return scale


@summing_part
def mean_about(
    values: np.ndarray, start: int, stop: int, scale: float, origin: float
) -> tuple[float, int]:
    """The mean of the scaled values that are present, and their number."""
    total, count = 0.0, 0
    for t in range(np.uint64(start), np.uint64(stop)):
        present = not math.isnan(values[t])
        total += scaled(values[t], scale, origin) if present else 0.0
        count += present
    return total / count, count


@part
def detrend(x: np.ndarray, terms: int) -> tuple[float, int]:
    """Leave the residuals of the trend in `x`. Gives the mean taken out, and the values present."""
    mean, count = mean_about(x, 0, len(x), 1.0, 0.0)
    if terms == 0:
        return 0.0, count
    for t in range(len(x)):
        x[t] -= mean
    # The second round takes out what rounding left, so that a pure trend leaves nothing.
    for _ in range(2 if terms > 1 else 0):
        step = 2.0 / len(x)
        constant, slope, bend = _polynomial(x, step, count, terms)
        for t in range(len(x)):
            u = whole_as_double(t) * step - 1.0
            x[t] -= constant + u * (slope + u * bend)
    return mean, count


@summing_part
def _polynomial(x: np.ndarray, step: float, count: int, terms: int) -> tuple[float, float, float]:
    """The least-squares coefficients of 1, u and u², where u runs from -1 to 1."""
    u1 = u2 = u3 = u4 = x0 = x1 = x2 = 0.0
    for t in range(len(x)):
        present = not math.isnan(x[t])
        u, value = (whole_as_double(t) * step - 1.0) if present else 0.0, x[t] if present else 0.0
        square = u * u
        u1, u2, u3, u4 = u1 + u, u2 + square, u3 + square * u, u4 + square * square
        x0, x1, x2 = x0 + value, x1 + value * u, x2 + value * square
    line, both, curve = u2 - u1 * u1 / count, u3 - u1 * u2 / count, u4 - u2 * u2 / count
    x1, x2 = x1 - x0 * u1 / count, x2 - x0 * u2 / count
    bend = (x2 * line - x1 * both) / (curve * line - both * both) if terms > 2 else 0.0
    slope = (x1 - bend * both) / line
    return (x0 - slope * u1 - bend * u2) / count, slope, bend


@summing_part
def present_dot(x: np.ndarray, y: np.ndarray) -> float:
    total = 0.0
    for t in range(len(x)):
        product = x[t] * y[t]
        total += 0.0 if math.isnan(product) else product
    return total


@part
def regress(y: np.ndarray, x: np.ndarray, spread: float, out: np.ndarray) -> tuple[float, float]:
    """The slope of `y` on `x`, whose squares sum to `spread`, and the same sum of the residuals.

    Both have their trend taken out and share their gaps. `out` gets the residuals.
    """
    slope = present_dot(y, x) / spread
    for t in range(len(y)):
        out[t] = y[t] - slope * x[t]
    return slope, present_dot(out, out)


@part
def levels_and_changes(
    values: np.ndarray, start: int, stop: int, terms: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each value and the change after it, without their trends, and the number of such pairs."""
    series = scratch(stop - start)
    load(values, start, terms, series)
    levels, changes = series[:-1], scratch(max(len(series) - 1, 0))
    for t in range(len(changes)):
        changes[t] = series[t + 1] - series[t]
    for t in range(len(changes)):
        levels[t] += 0.0 * changes[t]  # NaN wherever the change is
    detrend(levels, terms)
    return levels, changes, detrend(changes, terms)[1]


@part
def accumulate(x: np.ndarray) -> float:
    """Turn `x` into running totals, over its gaps. Gives the sum of their squares, gaps aside."""
    total = squares = 0.0
    for t in range(len(x)):
        weight = 0.0 if math.isnan(x[t]) else 1.0
        total += 0.0 if math.isnan(x[t]) else x[t]
        x[t] = total
        squares += weight * total * total
    return squares


@summing_part
def lagged_changes(x: np.ndarray, lag: int) -> tuple[int, float, float]:
    """The number, the sum and the sum of squares of the changes over `lag` rows."""
    count, total, squares = 0, 0.0, 0.0
    for t in range(len(x) - lag):
        change = scaled(x[np.uint64(t + lag)], 1.0, x[t])
        present = not math.isnan(change)
        change = change if present else 0.0
        count, total, squares = count + present, total + change, squares + change * change
    return count, total, squares


@part
def shared_span(x: np.ndarray, y: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """The rows from the first at which both have a value to the last."""
    while start < stop and (math.isnan(x[start]) or math.isnan(y[start])):
        start += 1
    while start < stop and (math.isnan(x[stop - 1]) or math.isnan(y[stop - 1])):
        stop -= 1
    return start, stop
