"""How a series changes from row to row."""

import math
from typing import Annotated

import numpy as np

from ..jit import kernel
from ..memory import doubles, words
from ..options import Between
from ..rows import Rows, row_function
from ..ticks.words import empty

Steps = Annotated[int, Between(1, 10**9)]


@row_function(takes_integers=True)
def diff(x: Rows, *, n: Annotated[int, Between(1, 100)] = 1) -> np.ndarray:
    """The difference from the previous row, taken `n` times over, as NumPy's `diff` does.

    It is NULL in the first `n` rows, and wherever it touches a NULL. For the change over n rows,
    write `x - lag(x, n)`.

    Example:
        SELECT sym, date, diff(close, n := 2) OVER (PARTITION BY sym ORDER BY date) FROM daily
    """
    values = x.values
    for order in range(n):
        out = empty(len(values), np.float64)
        if order == 0 and x.integers is not None:
            _subtract_integers(x.integers, x.values, out)
        else:
            with np.errstate(all="ignore"):
                np.subtract(values[1:], values[:-1], out[1:])
        blank_starts(x.offsets, 1, values := out)
    return values


@row_function()
def returns(x: Rows, *, n: Steps = 1) -> np.ndarray:
    """The simple return over `n` rows: x / lag(x, n) - 1.

    Example:
        SELECT sym, date, returns(close) OVER (PARTITION BY sym ORDER BY date) FROM daily
    """
    out = empty(len(x.values), np.float64)
    _relative_changes(x.values, n, out)
    blank_starts(x.offsets, n, out)
    return out


@row_function()
def log_returns(x: Rows, *, n: Steps = 1) -> np.ndarray:
    """The logarithm of x / lag(x, n). It is NULL where the sign changes.

    Example:
        SELECT sym, date, log_returns(close) OVER (PARTITION BY sym ORDER BY date) FROM daily
    """
    out = empty(len(x.values), np.float64)
    with np.errstate(all="ignore"):
        np.log(np.divide(x.values[n:], x.values[:-n], out[n:]), out[n:])
    blank_starts(x.offsets, n, out)
    return out


@kernel
def _relative_changes(values: np.ndarray, n: int, out: np.ndarray) -> None:
    x, result = doubles(values.ctypes.data), doubles(out.ctypes.data)
    for row in range(n, len(out)):
        result[row] = x[row] / x[row - n] - 1


@kernel
def _subtract_integers(integers: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Only `values` tell NULL apart, since an integer can have any bits."""
    x, rough = words(integers.ctypes.data), doubles(values.ctypes.data)
    result = doubles(out.ctypes.data)
    for row in range(1, len(out)):
        now, before = x[row], x[row - 1]
        change = float(now - before) if now ^ before >= 0 else float(now) - float(before)
        result[row] = math.nan if math.isnan(rough[row] + rough[row - 1]) else change


@kernel
def blank_starts(offsets: np.ndarray, count: int, out: np.ndarray) -> None:
    for group in range(len(offsets) - 1):
        for row in range(offsets[group], min(offsets[group] + count, offsets[group + 1])):
            out[row] = math.nan
