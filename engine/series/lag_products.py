"""Sums of a series times its own past, or another's: the inner loop of most tests."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..jit import part, summing_part
from ..memory import address_of, doubles
from ..numerics import dot
from ..parallel import shared_map

# Every lag passes over this many values while they are in the processor's cache.
BLOCK = 2048
# A series of this many rows is shared among threads, in pieces whose sizes only it decides.
LONG = 2**18
_PIECE = 2**17


def pieces(start: int, stop: int) -> list[tuple[int, int]]:
    return list(pairwise([*range(start, stop, _PIECE), stop]))


def summed_in_pieces(
    sums: Callable[[tuple[int, int]], np.ndarray], start: int, stop: int
) -> np.ndarray:
    """The total of `sums` over ranges that cover the rows, on every core."""
    return np.sum(shared_map(sums, pieces(start, stop)), axis=0)


@part
def add_products(
    x: np.ndarray, x_start: int, y: np.ndarray, y_start: int, rows: int, lags: int, out: np.ndarray
) -> None:
    """Add the sum of `x[x_start + t] * y[y_start + t - lag]` to `out[lag]`, for 0 to `lags`."""
    # One or two lags left over cost less alone than as a set of twelve.
    in_sets = lags + 1 - (lags + 1) % 12 if (lags + 1) % 12 <= 2 else lags + 1
    for block in range(0, rows, BLOCK):
        now, before = address_of(x) + 8 * (x_start + block), address_of(y) + 8 * (y_start + block)
        count = min(BLOCK, rows - block)
        edge = min(6, count)
        for first in range(0, in_sets, 12):
            sums = _twelve_lags(now, before - 8 * first, count - edge, lags - first)
            for i in range(min(12, lags + 1 - first)):
                total, lag, left_out = sums[i], first + i, count - edge if i < 6 else 0
                for t in range(left_out, left_out + edge):
                    total += doubles(now)[t] * doubles(before)[t - lag]
                out[lag] += total
        for lag in range(in_sets, lags + 1):
            out[lag] += dot(x, x_start + block, y, y_start + block - lag, count)


@summing_part
def _twelve_lags(now: int, before: int, rows: int, last: int) -> tuple[float, ...]:
    """Lags 0 to 5 from the first row on, and 6 to 11 from the seventh, which share their loads.

    Loads set the pace, not multiplications. No value is read for a lag beyond `last`.
    """
    near, far = doubles(now), doubles(now + 8 * 6)
    y0, y1 = doubles(before), doubles(before - 8 * min(1, last))
    y2, y3 = doubles(before - 8 * min(2, last)), doubles(before - 8 * min(3, last))
    y4, y5 = doubles(before - 8 * min(4, last)), doubles(before - 8 * min(5, last))
    a0 = a1 = a2 = a3 = a4 = a5 = b0 = b1 = b2 = b3 = b4 = b5 = 0.0
    for t in range(rows):
        a, b = near[t], far[t]
        a0, b0, a1, b1 = a0 + a * y0[t], b0 + b * y0[t], a1 + a * y1[t], b1 + b * y1[t]
        a2, b2, a3, b3 = a2 + a * y2[t], b2 + b * y2[t], a3 + a * y3[t], b3 + b * y3[t]
        a4, b4, a5, b5 = a4 + a * y4[t], b4 + b * y4[t], a5 + a * y5[t], b5 + b * y5[t]
    return a0, a1, a2, a3, a4, a5, b0, b1, b2, b3, b4, b5
