"""How a series changes from row to row."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np

from ..arrays import read_only
from ..jit import inlined_part, kernel
from ..memory import address_of, doubles, multiply_add, words
from ..options import Between
from ..parallel import over_rows
from ..rows import Rows, row_function
from ..ticks.words import empty, whole_as_double

_BLOCK = 512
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
        if order == 0 and x.integers is not None:
            values = _changes(partial(_subtract_integers, x.integers), values, x.offsets, 1)
        else:
            values = _changes(_subtract, read_only(values), x.offsets, 1)
    return values


@row_function()
def returns(x: Rows, *, n: Steps = 1) -> np.ndarray:
    """The simple return over `n` rows: x / lag(x, n) - 1.

    Example:
        SELECT sym, date, returns(close) OVER (PARTITION BY sym ORDER BY date) FROM daily
    """
    return _changes(_relative_changes, x.values, x.offsets, n)


@row_function()
def log_returns(x: Rows, *, n: Steps = 1) -> np.ndarray:
    """The logarithm of x / lag(x, n). It is NULL where the sign changes.

    Example:
        SELECT sym, date, log_returns(close) OVER (PARTITION BY sym ORDER BY date) FROM daily
    """
    return _changes(_log_ratios, x.values, x.offsets, n)


def _changes(
    fill: Callable[..., None], values: np.ndarray, offsets: np.ndarray, n: int
) -> np.ndarray:
    """`fill` takes the values, n, a first row and a count of rows, and the whole result."""
    out = empty(len(values), np.float64)
    over_rows(lambda a, b: fill(values, n, n + a, b - a, out), max(len(out) - n, 0), 2)
    blank_starts(offsets, n, out)
    return out


@inlined_part
def _from(array: np.ndarray, row: int) -> Any:
    return doubles(address_of(array) + 8 * row)


@kernel
def _subtract(values: np.ndarray, n: int, start: int, count: int, out: np.ndarray) -> None:
    now, before, result = _from(values, start), _from(values, start - n), _from(out, start)
    for row in range(count):
        result[row] = now[row] - before[row]


@kernel
def _subtract_integers(
    integers: np.ndarray, values: np.ndarray, n: int, start: int, count: int, out: np.ndarray
) -> None:
    """Only `values` tell NULL apart, since an integer can have any bits."""
    x, rough, result = words(address_of(integers)), _from(values, 0), _from(out, 0)
    for row in range(start, start + count):
        now, before = x[row], x[row - n]
        change = whole_as_double(now - before) if now ^ before >= 0 else rough[row] - rough[row - n]
        result[row] = math.nan if math.isnan(rough[row] + rough[row - n]) else change


@kernel
def _relative_changes(values: np.ndarray, n: int, start: int, count: int, out: np.ndarray) -> None:
    now, before, result = _from(values, start), _from(values, start - n), _from(out, start)
    for row in range(count):
        result[row] = now[row] / before[row] - 1


@kernel
def _log_ratios(values: np.ndarray, n: int, start: int, count: int, out: np.ndarray) -> None:
    for block in range(start, start + count, _BLOCK):
        now, before, result = _from(values, block), _from(values, block - n), _from(out, block)
        rows, far = min(_BLOCK, start + count - block), 0
        for row in range(rows):
            ratio = now[row] / before[row]
            result[row], far = _log_near_one(ratio), far + _is_far(ratio)
        for row in range(rows if far else 0):
            ratio = now[row] / before[row]
            if _is_far(ratio):
                result[row] = math.log(ratio)


@inlined_part
def _is_far(ratio: float) -> bool:
    return (ratio < 0.8) | (ratio > 1.25)


@inlined_part
def _log_near_one(ratio: float) -> float:
    """By the series of 2 artanh(s), which vectorises. The exact `gap` is added last."""
    gap = ratio - 1
    s = gap / (2 + gap)
    z, half_square = s * s, 0.5 * gap * gap
    tail = multiply_add(multiply_add(multiply_add(2 / 17, z, 2 / 15), z, 2 / 13), z, 2 / 11)
    tail = multiply_add(multiply_add(multiply_add(tail, z, 2 / 9), z, 2 / 7), z, 2 / 5)
    return gap - (half_square - s * multiply_add(multiply_add(tail, z, 2 / 3), z, half_square))


@kernel
def blank_starts(offsets: np.ndarray, count: int, out: np.ndarray) -> None:
    for group in range(len(offsets) - 1):
        for row in range(offsets[group], min(offsets[group] + count, offsets[group + 1])):
            out[row] = math.nan
