"""Weighted averages of prices."""

import math

import numpy as np

from ..jit import Callback, summing_part
from ..memory import doubles, words
from ..reductions import reduction


@summing_part
def _turnover_and_volume(prices: int, sizes: int, start: int, stop: int) -> tuple[float, float]:
    turnover = volume = 0.0
    for row in range(start, stop):
        price, size = doubles(prices)[row], doubles(sizes)[row]
        missing = math.isnan(price) | math.isnan(size)
        price, size = 0.0 if missing else price, 0.0 if missing else size
        turnover, volume = turnover + price * size, volume + size
    return turnover, volume


@Callback
def _add_trades(sums: int, columns: int, start: int, stop: int) -> None:
    turnover, volume = _turnover_and_volume(words(columns)[0], words(columns)[1], start, stop)
    doubles(sums)[0] += turnover
    doubles(sums)[1] += volume


@reduction(["price", "size"], _add_trades, sums=2)
def vwap(sums: np.ndarray) -> np.ndarray:
    """The volume-weighted average price.

    Rows that lack a price or a size are left out. With no volume it is NULL (NaN in Python).

    Example:
        SELECT sym, vwap(close, volume) FROM daily GROUP BY sym
    """
    turnover, volume = sums.T
    with np.errstate(all="ignore"):
        return np.where(volume == 0, np.nan, turnover / volume)
