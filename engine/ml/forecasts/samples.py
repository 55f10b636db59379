"""Series as the likelihoods take them: trimmed, centred, scaled and differenced."""

import math

import numpy as np

from ...arrays import Groups
from ...jit import kernel, part
from ...numerics import unit_scale, without_null_ends
from ...parallel import over_groups

_FACTS = 9


class Samples:
    """A series is `centre + scale·levels`, where the scale is the size of its differences.

    Each of the facts has an entry for each series.
    """

    def __init__(
        self, x: Groups, d: np.ndarray | int, seasonal_d: np.ndarray | int = 0, period: int = 0
    ) -> None:
        self.d, self.seasonal_d = (
            np.full(x.size, d, np.int64),
            np.full(x.size, seasonal_d, np.int64),
        )
        self.period, self.size = period, x.size
        # The levels, in the places that they had, and then any differences likewise.
        self.shift = len(x.values) if self.d.any() or self.seasonal_d.any() else 0
        self.values, facts = np.empty(self.shift + len(x.values)), np.zeros((_FACTS, x.size))
        given = self.d, self.seasonal_d, period, self.shift, self.values, facts
        over_groups(lambda first, last: _prepare(*x, first, last, *given), x.offsets, 10)
        self.start, self.length, self.present = facts[:3].astype(np.int64)
        self.centre, self.scale, self.lowest, self.mean, self.deviation, varies = facts[3:]
        # The values that differencing uses up, and those left to fit: none if flat or infinite.
        self.lost = self.d + period * self.seasonal_d
        self.usable = np.where(varies, self.present - self.lost, 0)
        self.differences = Groups(self.values[self.shift :], x.offsets)

    def member(self, series: int | np.integer) -> np.ndarray:
        """Its differences."""
        start = self.shift + self.start[series]
        return self.values[start + self.lost[series] : start + self.length[series]]


@kernel
def _prepare(
    values: np.ndarray,
    offsets: np.ndarray,
    first: int,
    last: int,
    d: np.ndarray,
    seasonal_d: np.ndarray,
    period: int,
    shift: int,
    out: np.ndarray,
    facts: np.ndarray,
) -> None:
    for group in range(first, last):
        low, high = offsets[group], offsets[group + 1]
        start, stop = without_null_ends(values, low, high)
        unit = unit_scale(values, start, stop)
        origin, lowest = values[start] * unit if start < stop else 0.0, math.inf
        for i in range(np.uint64(low), np.uint64(high)):
            out[i] = out[np.uint64(shift) + i] = values[i] * unit - origin
            lowest = values[i] if values[i] < lowest else lowest
        present, centre, spread = _moments(out, start, stop)
        for order in range(d[group] + seasonal_d[group]):
            lag = 1 if order < d[group] else period
            for i in range(shift + high - 1, shift + low - 1, -1):
                out[i] -= out[i - lag] if i - lag >= shift + low else math.nan
        mean, deviation, offset = 0.0, spread, centre
        if d[group] + seasonal_d[group]:
            _, mean, deviation = _moments(out, shift + start, shift + stop)
            offset = 0.0
        scale = math.sqrt(mean * mean + deviation * deviation)
        if not scale > 0:
            scale, mean, deviation = spread, 0.0, spread
        factor = 1 / scale
        for i in range(np.uint64(start), np.uint64(stop)):
            out[i] = (out[i] - centre) * factor
        for i in range(np.uint64(shift + start), np.uint64(shift + (stop if shift else start))):
            out[i] = (out[i] - offset) * factor
        whereabouts = float(start), float(stop - start), float(present)
        units = (origin + centre) / unit, scale / unit, lowest
        shape = mean * factor, deviation * factor, 1.0 if spread > 0 else 0.0
        for i, fact in enumerate(whereabouts + units + shape):
            facts[i, group] = fact


@part
def _moments(x: np.ndarray, start: int, stop: int) -> tuple[int, float, float]:
    """The count, the mean and the standard deviation of what is not NaN."""
    count, total, squares = 0, 0.0, 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        if not math.isnan(x[i]):
            count, total = count + 1, total + x[i]
    mean = total / count
    for i in range(np.uint64(start), np.uint64(stop)):
        if not math.isnan(x[i]):
            squares += (x[i] - mean) * (x[i] - mean)
    return count, mean, math.sqrt(squares / count)
