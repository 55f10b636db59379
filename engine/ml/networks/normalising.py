"""Batch normalisation of a unit over a block's rows and its own points, and renormalisation."""

import math
from typing import Any

import numpy as np

from ...jit import inlined_part, part
from ...memory import doubles
from ..products import inner, sum_of
from .layers import DELTAS, NORMALISED, STATISTICS, VALUES, matrix_of, plane_of, vector_of

# Added to a variance before normalisation divides by its root.
VARIANCE_FLOOR = 1e-5
# Renormalisation starts as plain normalisation, and takes these steps to reach its limits.
_EASING_STEPS, _MOST_STRETCH, _MOST_OFFSET = 1000, 3.0, 5.0
# A unit's statistics: 1 / deviation, and renormalisation's corrections r and d.
_SCALE, _STRETCH, _OFFSET = range(3)


@inlined_part
def _sign(run: Any, layer: Any, unit: int) -> float:
    """A gain counts without its sign after pooling, or it could not be folded into the filter."""
    return -1.0 if layer.pool_width > 1 and doubles(run.point)[layer.gains + unit] < 0 else 1.0


@part
def normalise(run: Any, layer: Any, unit: int) -> None:
    rows, runs = run.rows, range(0, 8 * run.stride * layer.points, 8 * run.stride)
    values, normal = plane_of(run, layer, VALUES, unit), plane_of(run, layer, NORMALISED, unit)
    mean = variance = 0.0
    for at in runs:
        mean += sum_of(values + at, rows) / (rows * layer.points)
    for at in runs:
        for row in range(rows):
            doubles(normal + at)[row] = doubles(values + at)[row] - mean
        variance += inner(normal + at, normal + at, rows) / (rows * layer.points)
    deviation = math.sqrt(variance + VARIANCE_FLOOR)
    stretch, offset = _corrections(run, layer, unit, mean, deviation) if layer.means else (1.0, 0.0)
    scale, kept = 1 / deviation, doubles(plane_of(run, layer, STATISTICS, unit))
    kept[_SCALE], kept[_STRETCH], kept[_OFFSET] = scale, stretch, offset
    gain = _sign(run, layer, unit) * doubles(run.point)[layer.gains + unit]
    gain, shift = gain * stretch, gain * offset + doubles(run.point)[layer.shifts + unit]
    for at in runs:
        for row in range(rows):
            doubles(normal + at)[row] *= scale
            doubles(values + at)[row] = gain * doubles(normal + at)[row] + shift


@part
def _corrections(
    run: Any, layer: Any, unit: int, mean: float, deviation: float
) -> tuple[float, float]:
    """What turns the block's statistics into the moving averages, to which they are also added."""
    doubles(run.gradient)[layer.means + unit] += run.rows * mean
    doubles(run.gradient)[layer.deviations + unit] += run.rows * deviation
    point, eased = doubles(run.point), min(run.steps / _EASING_STEPS, 1.0)
    stretch = deviation / point[layer.deviations + unit]
    offset = (mean - point[layer.means + unit]) / point[layer.deviations + unit]
    most, furthest = 1 + eased * (_MOST_STRETCH - 1), eased * _MOST_OFFSET
    return min(max(stretch, 1 / most), most), min(max(offset, -furthest), furthest)


@part
def normalise_back(run: Any, layer: Any, unit: int) -> None:
    """The corrections count as constants."""
    rows, runs = run.rows, range(0, 8 * run.stride * layer.points, 8 * run.stride)
    deltas, normal = plane_of(run, layer, DELTAS, unit), plane_of(run, layer, NORMALISED, unit)
    kept, gradient = doubles(plane_of(run, layer, STATISTICS, unit)), doubles(run.gradient)
    by_normal = by_shift = 0.0
    for at in runs:
        by_normal += inner(deltas + at, normal + at, rows)
        by_shift += sum_of(deltas + at, rows)
    sign = _sign(run, layer, unit)
    gradient[layer.gains + unit] += sign * (kept[_STRETCH] * by_normal + kept[_OFFSET] * by_shift)
    gradient[layer.shifts + unit] += by_shift
    scale = sign * doubles(run.point)[layer.gains + unit] * kept[_SCALE] * kept[_STRETCH]
    level, tilt = by_shift / (rows * layer.points), by_normal / (rows * layer.points)
    for at in runs:
        own = doubles(deltas + at)
        for row in range(rows):
            own[row] = scale * (own[row] - level - tilt * doubles(normal + at)[row])


def fold(layer: Any, parameters: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> None:
    """Make the layer's weights normalise by those statistics themselves."""
    matrix, gains = matrix_of(layer, parameters), vector_of(layer, "gains", parameters)
    matrix[:, -1] -= means
    matrix *= ((abs(gains) if layer["pool_width"] > 1 else gains) / deviations)[:, None]
    matrix[:, -1] += vector_of(layer, "shifts", parameters)
