"""What a bar says of its prices."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..chains import BLOCK, Chain, Timed, address_in, block_of, new_room
from ..jit import kernel, ordered_part, summing_part
from ..memory import doubles, words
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
def ohlc(x: Chain) -> np.ndarray:
    """The first, highest, lowest and last value.

    Example:
        SELECT sym, date_trunc('month', date) AS month, unnest(ohlc(close ORDER BY date))
        FROM daily GROUP BY sym, month
    """
    out = np.empty((x.size, len(Ohlc._fields)))
    over_groups(lambda first, last: _corners(x.links, x.offsets, first, last, out), x.offsets, 1)
    return out


@kernel
def _corners(links: int, offsets: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    room = new_room()
    for group in range(first, last):
        opening, high, low, close = math.nan, -math.inf, math.inf, math.nan
        for row in range(offsets[group], offsets[group + 1], BLOCK):
            block = block_of(links, row, min(row + BLOCK, offsets[group + 1]), room)
            start, stop = without_null_ends(block, 0, len(block))
            if start < stop:
                least, most = extremes(block, start, stop)
                opening = block[start] if math.isnan(opening) else opening
                high, low, close = max(high, most), min(low, least), block[stop - 1]
        out[group, 0], out[group, 1], out[group, 2], out[group, 3] = opening, high, low, close


@series_function(float, "the series has no values")
def twap(x: Timed) -> np.ndarray:
    """The time-weighted average: each price counts for as long as it stood, until the next.

    The last price has no weight, unless no time passes at all. `twap(price, time)` means the
    same. In Python, give the times as `time=`.

    Example:
        SELECT sym, twap(close ORDER BY date) FROM daily GROUP BY sym
    """
    prices, times = x
    out, given = np.empty(prices.size), (prices.links, times.links, prices.offsets)
    over_groups(lambda first, last: _weigh_by_time(*given, first, last, out), prices.offsets, 2)
    return out


@kernel
def _weigh_by_time(
    prices: int, times: int, offsets: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    price_room, time_room = new_room(), new_room()
    for group in range(first, last):
        price, since, area, span = math.nan, 0, 0.0, 0.0
        for start in range(offsets[group], offsets[group + 1], _BLOCK):
            rows = min(_BLOCK, offsets[group + 1] - start)
            values = doubles(address_in(prices, start, start + rows, price_room))
            ticks = words(address_in(times, start, start + rows, time_room))
            inner_area, inner_span = _without_gaps(values, ticks, rows)
            is_whole = not math.isnan(inner_area)
            for row in range(1 if is_whole else rows):
                if not math.isnan(values[row]) and LOWEST < ticks[row] < HIGHEST:
                    stood = ticks[row] - since
                    if stood != 0 and not math.isnan(price):
                        area, span = area + price * stood, span + stood
                    price, since = values[row], ticks[row]
            if is_whole:
                area, span = area + inner_area, span + inner_span
                price, since = values[rows - 1], ticks[rows - 1]
        out[group] = area / span if span else price


@summing_part
def _without_gaps(values: Any, times: Any, rows: int) -> tuple[float, float]:
    """The area and the span between those rows. A NULL or a vast step makes the area NaN."""
    ends = times[0], times[rows - 1]
    if math.isnan(values[rows - 1]) or min(ends) == LOWEST or max(ends) == HIGHEST:
        return math.nan, 0.0
    area, bits = 0.0, 0
    for row in range(rows - 1):
        stood = times[row + 1] - times[row]
        area, bits = area + values[row] * _short_as_double(stood), bits | stood
    return math.nan if bits >> 52 else area, float(ends[1] - ends[0])


@ordered_part
def _short_as_double(number: int) -> float:
    """Of one from 0 to below 2**52. Unlike a conversion, this vectorises."""
    return as_double(number | as_word(2.0**52)) - 2.0**52
