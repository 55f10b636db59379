"""The arrays that kernels take and give, and how users' data becomes them."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from .errors import DataError

DAY = 86_400 * 10**9
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# Polars panics at some types of Arrow's, and a panic is no `Exception`.
POLARS_ERRORS = pl.exceptions.PolarsError, pl.exceptions.PanicException
_CACHE_LINE = 64
_POOLED_BYTES = 1 << 17
_MOST_RECYCLED_BYTES = 2**24
_DOUBLE = np.dtype(np.float64)
# The types whose words are ticks as they are, and the nanoseconds of one.
_TICKS = {np.dtype(f"M8[{unit}]"): NANOSECONDS[unit] for unit in ("ms", "us", "ns")} | {
    np.dtype(np.int64): None
}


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


class Times(NamedTuple):
    ticks: np.ndarray
    # The nanoseconds of a tick, or None if the times are plain integers.
    tick: int | None


def offsets_of(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(np.asarray(lengths, np.int64), out=offsets[1:])
    return offsets


def aligned(make: Callable[..., np.ndarray], shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """`np.zeros` or `np.empty` that starts a line of the cache, so that no load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = make(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


def recycled(shape: int | tuple[int, ...], dtype: Any = float) -> np.ndarray:
    """`np.empty` for each part of long work. NumPy would fault its pages in anew every time."""
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    if not _POOLED_BYTES <= size <= _MOST_RECYCLED_BYTES:
        return np.empty(shape, dtype)
    return np.frombuffer(pa.allocate_buffer(size), dtype).reshape(shape)


def joined_bytes(parts: Sequence[Any], size: int | None = None) -> pa.Buffer:
    """A writable `b"".join(parts)`. Arrow's pool spares a large one the faults of new pages."""
    size = sum(memoryview(part).nbytes for part in parts) if size is None else size
    if size < _POOLED_BYTES:
        return pa.py_buffer(bytearray().join(parts))
    whole = pa.allocate_buffer(size)
    np.concatenate([np.frombuffer(x, np.uint8) for x in parts], out=np.frombuffer(whole, np.uint8))
    return whole


def is_sparse(data: Any) -> bool:
    return hasattr(type(data), "nnz")


class _NotANumber(DataError, TypeError):
    """A cell holds an object. NumPy and scikit-learn raise a `TypeError` for that."""


def as_array(data: Any) -> np.ndarray:
    """`np.asarray`, by which pyarrow gives a value to the NULLs in chunks with dictionaries."""
    if isinstance(data, pa.Table) and any(map(pa.types.is_dictionary, data.schema.types)):
        return np.column_stack([as_array(column) for column in data.columns])
    if isinstance(data, pa.ChunkedArray) and pa.types.is_dictionary(data.type):
        data = data.cast(data.type.value_type)
    return np.asarray(data)


def as_numbers(data: Any, what: str, dimensions: int = 1) -> np.ndarray:
    """`data` as a contiguous float64 array with NaN for nulls. `what` names it in errors."""
    kind = type(data)
    if kind is np.ndarray and data.dtype is _DOUBLE and data.ndim == dimensions:
        return np.ascontiguousarray(data)
    if isinstance(data, pl.Series):
        if not (data.dtype.is_numeric() or data.dtype in (pl.Boolean, pl.Null)):
            raise DataError(f"{what} must hold numbers, not {data.dtype}")
        data = data.cast(pl.Float64).to_numpy()
    elif isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    elif dimensions == 1 and hasattr(type(data), "columns"):
        raise DataError(f"{what} must be one column, not a data frame: pick one, as in frame['x']")
    elif is_sparse(data):
        raise DataError(f"{what} cannot be a sparse matrix: pass its .toarray()")
    try:
        array = as_array(data)
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if array.dtype == object and hasattr(data, "isna"):
            array = data.to_numpy(na_value=np.nan)
        if array.dtype.kind not in "fiubO":
            raise TypeError(f"found {'text' if array.dtype.kind in 'SU' else array.dtype}")
        array = np.asarray(array, np.float64, order="C")
    except (TypeError, ValueError) as error:
        kind = _NotANumber if isinstance(error, TypeError) else DataError
        raise kind(f"{what} must hold numbers: {error}") from None
    if array.ndim != dimensions:
        shape = "one series" if dimensions == 1 else "rows of features"
        advice = ". Reshape your data: X.reshape(-1, 1) is one feature" * (array.ndim == 1)
        raise DataError(f"{what} must be {shape}, not an array of shape {array.shape}{advice}")
    return array


def as_series(data: Any, what: str) -> pl.Series:
    """One column of any type, with categories as their values. pandas' NaN is NULL."""
    mask = np.ma.nomask
    try:
        if hasattr(data, "isna"):
            data = pa.array(data, from_pandas=True)
        elif not isinstance(data, pl.Series | pa.Array | pa.ChunkedArray | list | tuple):
            mask, data = np.ma.getmask(data), np.asarray(data)
        if getattr(data, "ndim", 1) != 1:
            raise ValueError(f"its shape is {data.shape}")
        if mask is not np.ma.nomask:
            data = pa.array(data, mask=mask, from_pandas=True)
        elif isinstance(data, list | tuple) or str(getattr(data, "dtype", "")) == "object":
            data = pa.array(data, from_pandas=True)
        series = pl.Series(data)
    except (TypeError, ValueError, OverflowError, pa.ArrowException, *POLARS_ERRORS) as error:
        raise DataError(f"{what} must be one column of one type: {error}") from None
    return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series


def as_exact_integers(data: Any) -> np.ndarray | None:
    """`data` as int64, if it holds such integers and no null."""
    array = as_array(data)
    return read_only(np.ascontiguousarray(array)) if array.dtype == np.int64 else None


def in_plain_unit(data: Any) -> Any:
    """NumPy's times in a unit that Polars knows. It would take `M8[10ms]` for `M8[ms]`."""
    if not isinstance(data, np.ndarray) or data.dtype.kind not in "mM":
        return data
    unit, _ = np.datetime_data(data.dtype)
    unit = "ms" if unit in ("s", "m", "h") else unit
    return data.astype(f"{data.dtype.kind}8[{unit}]", copy=False)


def time_column(data: Any, owner: str, count: int) -> pl.Series:
    """`count` dates, times or integers, in any order."""
    try:
        series = pl.Series(in_plain_unit(data))
    except (TypeError, ValueError, *POLARS_ERRORS) as error:
        raise DataError(f"{owner}: cannot read the times: {error}") from None
    if len(series) and not (series.dtype.is_temporal() or series.dtype.is_integer()):
        raise DataError(f"{owner}: time must hold dates, times or integers, not {series.dtype}")
    if len(series) != count:
        raise DataError(f"{owner}: there are {len(series):,} times for {count:,} values")
    if series.has_nulls():
        raise DataError(f"{owner}: the times must ascend, with none missing: drop such rows first")
    return series


def as_times(data: Any, owner: str, count: int) -> Times:
    """`count` ascending dates, times or integers."""
    if type(data) is np.ndarray and data.dtype in _TICKS and data.shape == (count,):
        ticks = np.ascontiguousarray(data).view(np.int64)
        # NaT is the lowest word, so it can only come first.
        if count and ticks[0] != -(2**63) and not np.count_nonzero(ticks[1:] < ticks[:-1]):
            return Times(read_only(ticks), _TICKS[data.dtype])
    if not (series := time_column(data, owner, count)).is_sorted():
        raise DataError(f"{owner}: the times must ascend, with none missing: sort the rows first")
    ticks = read_only(series.to_physical().cast(pl.Int64).to_numpy())
    return Times(ticks, None if series.dtype.is_integer() else tick_length(series.dtype))


def tick_length(dtype: pl.DataType) -> int:
    """The nanoseconds in one step of a temporal type; 1 for an integer."""
    return DAY if dtype == pl.Date else NANOSECONDS[getattr(dtype, "time_unit", "ns")]


def nanoseconds(span: Any) -> int:
    """Of a timedelta of the standard library, NumPy or pandas."""
    if isinstance(span, np.timedelta64):
        return int(span.astype("m8[ns]").view(np.int64))
    whole = (span.days * 86_400 + span.seconds) * 10**9 + span.microseconds * 1000
    return whole + getattr(span, "nanoseconds", 0)


def start_of(array: Any) -> int:
    """The address of a contiguous array of numbers, in a sixth of the time of `ctypes.data`."""
    return pa.py_buffer(array).address


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only view. numba would compile a kernel again for each kind of array."""
    view = array.view()
    view.setflags(write=False)
    return view


def to_arrow(series: pl.Series) -> pa.Array:
    """The series in the Arrow layouts that the column files use: offsets, not views."""
    return series.to_arrow(compat_level=pl.CompatLevel.oldest())


def elements_of(lists: pl.Series) -> pl.Series:
    """End to end. `keep_nulls=False` would give those that Arrow lets a NULL list span."""
    return lists.drop_nulls().explode(empty_as_null=False)


def frame_of(columns: Iterable[tuple[str, pl.Series]]) -> pl.DataFrame:
    """Named series of one length. Polars takes twice as long over a dict."""
    return pl.DataFrame([series.alias(name) for name, series in columns])


def frame_from_arrow(batches: Sequence[pa.RecordBatch]) -> pl.DataFrame:
    """At least one. Polars takes all that have the same layouts in one call, and copies none."""
    frames = []
    for schema, alike in groupby(batches, lambda batch: batch.schema):
        rows = pa.RecordBatchReader.from_batches(schema, list(alike))
        stream: Any = SimpleNamespace(__arrow_c_stream__=rows.__arrow_c_stream__)
        frames.append(pl.Series(values=stream).struct.unnest())
    return pl.concat(frames, rechunk=False) if frames[1:] else frames[0]


def from_arrow(array: pa.Array | pa.ChunkedArray) -> pl.Series:
    # Given a bare stream, Polars neither joins the chunks nor imports pyarrow.compute.
    chunks = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    stream: Any = SimpleNamespace(__arrow_c_stream__=chunks.__arrow_c_stream__)
    return pl.Series(values=stream)
