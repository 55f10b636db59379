"""What a bar says of its prices."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Groups, Timed
from ..jit import kernel, ordered_part, summing_part
from ..numerics import without_null_ends
from ..parallel import over_groups
from ..series_functions import series_function
from ..ticks.words import HIGHEST, LOWEST, as_double, as_word
from .extremes import extremes

_BLOCK = 512


class Ohlc(NamedTuple):
    """The first, highest, lowest and last value."""

    open: float
    high: float
    low: float
    close: float


@series_function(Ohlc, "the series has no values")
def ohlc(x: Groups) -> np.ndarray:
    """The first, highest, lowest and last value.

    Example:
        SELECT sym, date_trunc('month', date) AS month, unnest(ohlc(close ORDER BY date))
        FROM daily GROUP BY sym, month
    """
    out = np.empty((x.size, len(Ohlc._fields)))
    over_groups(lambda first, last: _corners(*x, first, last, out), x.offsets, 1)
    return out


@kernel
def _corners(
    values: np.ndarray, offsets: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    for group in range(first, last):
        start, stop = without_null_ends(values, offsets[group], offsets[group + 1])
        out[group, 2], out[group, 1] = extremes(values, start, stop)
        out[group, 0] = values[start] if start < stop else math.nan
        out[group, 3] = values[stop - 1] if start < stop else math.nan


@series_function(float, "the series has no values")
def twap(x: Timed) -> np.ndarray:
    """The time-weighted average: each price counts for as long as it stood, until the next.

    The last price has no weight, unless no time passes at all. `twap(price, time)` means the
    same. In Python, give the times as `time=`.

    Example:
        SELECT sym, twap(close ORDER BY date) FROM daily GROUP BY sym
    """
    out = np.empty(len(x.offsets) - 1)
    over_groups(lambda first, last: _weigh_by_time(*x, first, last, out), x.offsets, 2)
    return out


@kernel
def _weigh_by_time(
    values: np.ndarray,
    offsets: np.ndarray,
    times: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    for group in range(first, last):
        price, since, area, span = math.nan, 0, 0.0, 0.0
        for start in range(offsets[group], offsets[group + 1], _BLOCK):
            stop = min(start + _BLOCK, offsets[group + 1])
            inner_area, inner_span = _without_gaps(values, times, start, stop)
            is_whole = not math.isnan(inner_area)
            for row in range(np.uint64(start), np.uint64(start + 1 if is_whole else stop)):
                if not math.isnan(values[row]) and LOWEST < times[row] < HIGHEST:
                    stood = times[row] - since
                    if stood != 0 and not math.isnan(price):
                        area, span = area + price * stood, span + stood
                    price, since = values[row], times[row]
            if is_whole:
                area, span = area + inner_area, span + inner_span
                price, since = values[stop - 1], times[stop - 1]
        out[group] = area / span if span else price


@summing_part
def _without_gaps(
    values: np.ndarray, times: np.ndarray, start: int, stop: int
) -> tuple[float, float]:
    """The area and the span between those rows. A NULL or a vast step makes the area NaN."""
    ends = times[start], times[stop - 1]
    if math.isnan(values[stop - 1]) or min(ends) == LOWEST or max(ends) == HIGHEST:
        return math.nan, 0.0
    area, bits = 0.0, 0
    for row in range(np.uint64(start), np.uint64(stop - 1)):
        stood = times[row + np.uint64(1)] - times[row]
        area, bits = area + values[row] * _short_as_double(stood), bits | stood
    return math.nan if bits >> 52 else area, float(ends[1] - ends[0])


@ordered_part
def _short_as_double(number: int) -> float:
    """Of one from 0 to below 2**52. Unlike a conversion, this vectorises."""
    return as_double(number | as_word(2.0**52)) - 2.0**52
