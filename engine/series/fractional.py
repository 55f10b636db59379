"""Differencing by a fraction, which can make a series stationary and keep some of its memory."""

from typing import Annotated

import numpy as np

from ..jit import kernel
from ..memory import address_of, doubles, multiply_add
from ..options import Between
from ..parallel import over_rows
from ..rows import Rows, row_function
from ..ticks.words import empty
from .changes import blank_starts

_BLOCK = 1024


@row_function()
def frac_diff(
    x: Rows, *, d: Annotated[float, Between(0, 10)], n: Annotated[int, Between(1, 10_000)] = 100
) -> np.ndarray:
    """The difference of order `d`, which need not be whole, from each row and the `n` before it.

    The weights are the first terms of (1 - B)^d: 1, -d, d(d - 1)/2 and so on. It is NULL until
    there are `n` earlier rows, and wherever it touches a NULL. A whole `d` needs only `d` of them,
    and gives `diff`.

    Example:
        SELECT sym, date, frac_diff(ln(close), d := 0.4) OVER (PARTITION BY sym ORDER BY date)
        FROM daily
    """
    weights = _weights(float(d), n)
    out, reach = empty(len(x.values), np.float64), len(weights) - 1
    over_rows(lambda a, b: _filter(x.values, weights, max(a, reach), b, out), len(out), reach // 4)
    blank_starts(x.offsets, reach, out)
    return out


@kernel
def _weights(d: float, n: int) -> np.ndarray:
    """Up to the first that is 0."""
    weights = np.ones(n + 1)
    for lag in range(1, n + 1):
        weights[lag] = weights[lag - 1] * ((lag - 1 - d) / lag)
        if weights[lag] == 0:
            return weights[:lag]
    return weights


@kernel
def _filter(
    values: np.ndarray, weights: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    whole = len(weights) // 4 * 4
    for block in range(start, stop, _BLOCK):
        rows, now = min(_BLOCK, stop - block), address_of(values) + 8 * block
        sums = doubles(address_of(out) + 8 * block)
        for t in range(rows):
            sums[t] = 0.0
        # Four lags at once, or storing the sums would set the pace.
        for lag in range(0, whole, 4):
            w0, w1, w2, w3 = weights[lag], weights[lag + 1], weights[lag + 2], weights[lag + 3]
            x0, x1 = doubles(now - 8 * lag), doubles(now - 8 * lag - 8)
            x2, x3 = doubles(now - 8 * lag - 16), doubles(now - 8 * lag - 24)
            for t in range(rows):
                total = multiply_add(w1, x1[t], multiply_add(w0, x0[t], sums[t]))
                sums[t] = multiply_add(w3, x3[t], multiply_add(w2, x2[t], total))
        for lag in range(whole, len(weights)):
            weight, x = weights[lag], doubles(now - 8 * lag)
            for t in range(rows):
                sums[t] = multiply_add(weight, x[t], sums[t])
