"""Sums of a series times its own past, or another's: the inner loop of most tests."""

from collections.abc import Callable

import numpy as np

from ..jit import part, summing_part
from ..memory import address_of, doubles
from ..parallel import shared_map

# Every lag passes over this many values while they are in the processor's cache.
BLOCK = 2048
# A series of this many rows is shared among threads, in pieces whose sizes only it decides.
LONG = 2**18
_PIECE = 2**17


def summed_in_pieces(sums: Callable[[int, int], np.ndarray], start: int, stop: int) -> np.ndarray:
    """The total of `sums(low, high)` over ranges that cover the rows, on every core."""
    starts = range(start, stop, _PIECE)
    return np.sum(shared_map(lambda low: sums(low, min(low + _PIECE, stop)), starts), axis=0)


@part
def add_products(
    x: np.ndarray, x_start: int, y: np.ndarray, y_start: int, rows: int, lags: int, out: np.ndarray
) -> None:
    """Add the sum of `x[x_start + t] * y[y_start + t - lag]` to `out[lag]`, for 0 to `lags`."""
    for block in range(0, rows, BLOCK):
        now, before = address_of(x) + 8 * (x_start + block), address_of(y) + 8 * (y_start + block)
        for lag in range(0, lags + 1, 6):
            sums = _six_lags(now, before - 8 * lag, min(BLOCK, rows - block), lags - lag)
            for i in range(min(6, lags + 1 - lag)):
                out[lag + i] += sums[i]


@summing_part
def _six_lags(now: int, before: int, rows: int, last: int) -> tuple[float, ...]:
    # One lag at a time would wait for its two loads. Lags beyond `last` repeat it.
    x, y0, y1 = doubles(now), doubles(before), doubles(before - 8 * min(1, last))
    y2, y3 = doubles(before - 8 * min(2, last)), doubles(before - 8 * min(3, last))
    y4, y5 = doubles(before - 8 * min(4, last)), doubles(before - 8 * min(5, last))
    s0 = s1 = s2 = s3 = s4 = s5 = 0.0
    for t in range(rows):
        value = x[t]
        s0, s1, s2 = s0 + value * y0[t], s1 + value * y1[t], s2 + value * y2[t]
        s3, s4, s5 = s3 + value * y3[t], s4 + value * y4[t], s5 + value * y5[t]
    return s0, s1, s2, s3, s4, s5
