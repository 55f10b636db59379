"""Columns as these kernels take them: 64-bit words, each an integer or the bits of a double."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import read_only
from ..errors import DataError
from ..jit import inlined_part, ordered_part

# SQL tells NULL from NaN. As a double this is a NaN that no arithmetic gives.
NULL = 0x7FFC_5B1A_7DB0_9E37
LOWEST, HIGHEST = -(2**63), 2**63 - 1
# What the hashes multiply by.
ODD = 0x1E3779B97F4A7C15
# How many patterns of bits with one sign are NaN.
_NANS = 2**52 - 1


class Unfit(DataError):
    """The kernels cannot give the exact answer for these values."""


class TooManyGroups(Unfit):
    """A hash table that can spill to disk suits these groups better."""


def empty(count: int, dtype: Any = np.int64) -> np.ndarray:
    """Like `np.empty`. Arrow's pool keeps freed pages, which cost more to fault in than to fill."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def without_nan(values: np.ndarray) -> np.ndarray:
    """The words of doubles in which NaN stands for NULL."""
    missing, bits = np.isnan(values), values.view(np.int64)
    return read_only(np.where(missing, NULL, bits) if missing.any() else bits)


def with_nan(words: np.ndarray) -> np.ndarray:
    """The reverse, in place. A NaN that kept NULL's bits would be NULL once it came back."""
    np.putmask(values := words.view(np.float64), words == NULL, np.nan)
    return values


@inlined_part
def as_double(word: int) -> Any:
    return np.int64(word).view(np.float64)


@inlined_part
def as_word(value: float) -> Any:
    return np.float64(value).view(np.int64)


@ordered_part
def whole_as_double(number: int) -> Any:
    """Unlike a conversion, this vectorises. Each half is set in the low bits of a large double."""
    high = as_double(((number >> 32) + 2**31) | as_word(2.0**84)) - (2.0**84 + 2.0**63 + 2.0**52)
    return high + as_double((number & 0xFFFFFFFF) | as_word(2.0**52))


@inlined_part
def sortable(word: int, is_float: bool) -> int:
    """An integer that sorts as the value does. The NaNs below minus infinity wrap to the top."""
    return (word ^ ((word >> 63) & (HIGHEST * is_float))) - _NANS * is_float


@inlined_part
def from_sortable(key: int, is_float: bool) -> int:
    key += _NANS * is_float
    return key ^ ((key >> 63) & (HIGHEST * is_float))


@inlined_part
def shifted(time: int, shift: int) -> int:
    """A sum that stops at the ends of the range."""
    if shift >= 0:
        return min(time, HIGHEST - shift) + shift
    return max(time, LOWEST - shift) + shift
