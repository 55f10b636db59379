"""The arrays that kernels take and give, and how users' data becomes them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .errors import DataError


class Groups(NamedTuple):
    """Many series end to end: group `g` is `values[offsets[g]:offsets[g + 1]]`. NaN is NULL."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, members: Sequence[np.ndarray]) -> "Groups":
        if len(members) == 1:
            return cls(members[0], np.array([0, len(members[0])]))
        return cls(np.concatenate(members), offsets_of([len(member) for member in members]))

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def member(self, group: int) -> np.ndarray:
        return self.values[self.offsets[group] : self.offsets[group + 1]]


def offsets_of(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def as_numbers(data: Any, what: str, dimensions: int = 1) -> np.ndarray:
    """`data` as a contiguous float64 array with NaN for nulls. `what` names it in errors."""
    if isinstance(data, pl.Series):
        if not (data.dtype.is_numeric() or data.dtype in (pl.Boolean, pl.Null)):
            raise DataError(f"{what} must hold numbers, not {data.dtype}")
        data = data.cast(pl.Float64).to_numpy()
    elif isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    try:
        array = np.asarray(data)
        if array.dtype == object and hasattr(data, "isna"):
            array = data.to_numpy(na_value=np.nan)
        if array.dtype.kind not in "fiubO":
            raise TypeError(f"found {'text' if array.dtype.kind in 'SU' else array.dtype}")
        array = np.asarray(array, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise DataError(f"{what} must hold numbers: {error}") from None
    if array.ndim != dimensions:
        shape = "one series" if dimensions == 1 else "rows of features"
        raise DataError(f"{what} must be {shape}, not an array of shape {array.shape}")
    return array


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only view. numba would compile a kernel again for each kind of array."""
    view = array.view()
    view.flags.writeable = False
    return view
