"""What functions give, as Arrow arrays for SQL and as plain values for Python."""

import datetime as dt
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple, get_args, get_origin

import numpy as np
import polars as pl
import pyarrow as pa

from .arrays import elements_of, from_arrow, joined_bytes, offsets_of, to_arrow
from .labels import common_type
from .ticks.columns import doubles_of, flags_of

_FEW_VALUES = 64
_TYPES = {
    float: pa.float64(),
    int: pa.int64(),
    np.int32: pa.int32(),
    bool: pa.bool_(),
    str: pa.large_string(),
    bytes: pa.large_binary(),
    dt.date: pa.date32(),
    dt.datetime: pa.timestamp("us"),
}


class Like(NamedTuple):
    """The type of the argument of that name, or of that field of a model."""

    name: str
    # A second argument, whose labels the type must hold as well.
    other: str = ""


def arrow_type(kind: Any, like: Callable[[str], pa.DataType] = {}.__getitem__) -> pa.DataType:
    """A kind is a plain type, a `Literal` of texts, a `Like`, `[kind]` or `{field: kind}`."""
    if isinstance(kind, Like):
        if not kind.other:
            return like(kind.name)
        first, second = (from_arrow(pa.nulls(0, like(name))).dtype for name in kind)
        return to_arrow(pl.Series(dtype=common_type(first, second, " and ".join(kind)))).type
    if isinstance(kind, list):
        return pa.large_list(arrow_type(kind[0], like))
    if isinstance(kind, Mapping):
        return pa.struct({name: arrow_type(field, like) for name, field in kind.items()})
    return _TYPES[str if get_origin(kind) is Literal else kind]


def nested(kind: pa.DataType, valid: np.ndarray, *data: np.ndarray, children: Any = None) -> Any:
    buffers = map(pa.py_buffer, [np.packbits(valid, bitorder="little"), *data])
    return pa.Array.from_buffers(kind, len(valid), list(buffers), children=children)


def array_of(kind: Any, values: Sequence[Any] | pl.Series) -> pa.Array:
    """NaN and None become NULL. A list is a series, and a list of structs is a data frame."""
    if pa.types.is_large_list(kind) and isinstance(values, pl.Series) and values.dtype == pl.List:
        elements = array_of(kind.value_type, elements_of(values))
        offsets = offsets_of(values.list.len().fill_null(0).to_numpy())
        return nested(kind, values.is_not_null().to_numpy(), offsets, children=[elements])
    if pa.types.is_large_list(kind):
        present = [value for value in values if value is not None]
        lengths = [0 if value is None else len(value) for value in values]
        how = "vertical_relaxed" if pa.types.is_struct(kind.value_type) else "vertical"
        whole: Any = pl.concat(present, how=how) if present[1:] else present[0] if present else []
        elements = array_of(kind.value_type, whole)
        return nested(kind, _present(values), offsets_of(lengths), children=[elements])
    if isinstance(values, pl.DataFrame):
        children = [array_of(field.type, values[field.name]) for field in kind]
        return nested(kind, np.ones(len(values), np.bool_), children=children)
    if pa.types.is_struct(kind):
        columns = {name: [row and row[name] for row in values] for name in kind.names}
        children = [array_of(field.type, columns[field.name]) for field in kind]
        return nested(kind, _present(values), children=children)
    if pa.types.is_large_binary(kind) and _are_buffers(values):
        blobs = [value for value in values if value is not None]
        offsets = offsets_of([0 if value is None else len(value) for value in values])
        data: Any = _end_to_end(blobs, int(offsets[-1]))
        return nested(kind, _present(values), offsets, data)
    if isinstance(values, list) and (array := _of_plain_values(kind, values)) is not None:
        return array
    dtype = _dtype_of(kind)
    column = values if isinstance(values, pl.Series) else pl.Series("", values, dtype)
    column = column if column.dtype == dtype else column.cast(dtype)
    if dtype == pl.Float64:  # `fill_nan` is a whole query of Polars'
        return doubles_of(np.ascontiguousarray(column.to_numpy()))
    return to_arrow(column.fill_nan(None) if dtype.is_float() else column)


@cache
def _dtype_of(kind: pa.DataType) -> pl.DataType:
    return from_arrow(pa.nulls(0, kind)).dtype


def _of_plain_values(kind: pa.DataType, values: list[Any]) -> pa.Array | None:
    """A few numbers or texts, for which Polars would take longer than most functions do."""
    types = set(map(type, values)) if len(values) <= _FEW_VALUES else set()
    if types == {float} and kind == _TYPES[float]:
        return doubles_of(np.array(values))
    if types == {int} and kind == _TYPES[int] and max(map(abs, values)) < 2**63:
        return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(np.array(values))])
    if types == {str} and kind == _TYPES[str] and all(map(str.isascii, values)):
        data = offsets_of(list(map(len, values))), "".join(values).encode()
        return pa.Array.from_buffers(kind, len(values), [None, *map(pa.py_buffer, data)])
    return None


def _end_to_end(blobs: list[pa.Buffer], size: int) -> pa.Buffer:
    """Those of one fit's groups are the slices of one buffer, and need no copy."""
    whole = blobs[0].parent or blobs[0]
    in_turn = all(a.address + a.size == b.address for a, b in pairwise(blobs))
    is_whole = in_turn and (whole.address, whole.size) == (blobs[0].address, size)
    return whole if is_whole else joined_bytes(blobs)


def _are_buffers(values: Any) -> bool:
    """As models' blobs are, which a trip through Polars would copy twice."""
    return isinstance(values, list) and set(map(type, values)) - {type(None)} == {pa.Buffer}


def _present(values: Any) -> np.ndarray:
    return np.array([value is not None for value in values], np.bool_)


def column_of(kind: Any, numbers: np.ndarray) -> pa.Array:
    """Doubles that stand for values of that kind. Those of a `Literal` count its texts from 0."""
    if kind is float:
        return doubles_of(np.ascontiguousarray(numbers))
    valid = numbers == numbers
    whole = np.where(valid, numbers, 0).astype(np.int64)
    if kind is int:
        return nested(pa.int64(), valid, whole)
    if kind is bool:
        return nested(pa.bool_(), valid, flags_of(whole != 0).buffers()[1])
    codes = from_arrow(nested(pa.int64(), valid, whole))
    return to_arrow(pl.Series(values=get_args(kind)).gather(codes))


def _reader(kind: Any) -> Callable[[float], Any]:
    """The same for one value."""
    read = (lambda code: get_args(kind)[int(code)]) if get_args(kind) else kind
    return float if kind is float else lambda number: read(number) if number == number else None


class Result:
    """How the output of a kernel for many groups becomes a value for each."""

    # Those of a struct that `field` can give alone.
    fields: Sequence[str] = ()

    def __init__(self, kind: Any) -> None:
        self.kind, self.type = kind, arrow_type(kind)

    def array(self, output: Any) -> pa.Array:
        raise NotImplementedError

    def field(self, output: Any, name: str) -> pa.Array:
        raise NotImplementedError

    def values(self, output: Any) -> list[Any]:
        raise NotImplementedError


class _Scalar(Result):
    def array(self, output: np.ndarray) -> pa.Array:
        return column_of(self.kind, output)

    def values(self, output: np.ndarray) -> list[Any]:
        read = _reader(self.kind)
        return [read(number) if number == number else None for number in output.tolist()]


class _Record(Result):
    def __init__(self, record: type) -> None:
        super().__init__(inspect.get_annotations(record))
        self.fields, self._record = list(self.kind), record
        kinds = enumerate(self.kind.values())
        self._readers = [(place, _reader(kind)) for place, kind in kinds if kind is not float]

    def array(self, output: np.ndarray) -> pa.Array:
        valid = ~np.isnan(output[:, 0])
        children = list(map(column_of, self.kind.values(), np.where(valid, output.T, np.nan)))
        return nested(self.type, valid, children=children)

    def field(self, output: np.ndarray, name: str) -> pa.Array:
        numbers = output[:, self.fields.index(name)]
        return column_of(self.kind[name], np.where(np.isnan(output[:, 0]), np.nan, numbers))

    def values(self, output: np.ndarray) -> list[Any]:
        return [self._value(row) if row[0] == row[0] else None for row in output.tolist()]

    def _value(self, row: list[Any]) -> Any:
        for place, read in self._readers:
            row[place] = read(row[place])
        return self._record(*row)


class _List(Result):
    def array(self, output: Any) -> pa.Array:
        values, offsets = output
        valid = np.diff(offsets) > 0
        firsts = values[offsets[:-1][valid]]
        valid[valid] = ~np.isnan(firsts if firsts.ndim == 1 else firsts[:, 0])
        return nested(self.type, valid, offsets, children=[self._elements(values)])

    def _elements(self, values: np.ndarray) -> pa.Array:
        return column_of(float, values)

    def values(self, output: Any) -> list[Any]:
        values, offsets = output
        return [
            values[start:stop] if start < stop and not math.isnan(values[start]) else None
            for start, stop in pairwise(offsets.tolist())
        ]


class _Records(_List):
    def __init__(self, record: type) -> None:
        self._record = _Record(record)
        super().__init__([self._record.kind])

    def _elements(self, values: np.ndarray) -> pa.Array:
        return self._record.array(values)

    def values(self, output: Any) -> list[Any]:
        values, offsets = output
        columns = zip(self._record.kind.items(), values.T.copy(), strict=True)
        rows = pl.DataFrame([_series_of(name, kind, x) for (name, kind), x in columns])
        return [
            rows.slice(start, stop - start)
            if start < stop and not math.isnan(values[start, 0])
            else None
            for start, stop in pairwise(offsets.tolist())
        ]


def _series_of(name: str, kind: Any, numbers: np.ndarray) -> pl.Series:
    if kind in (int, float) and not np.count_nonzero(np.isnan(numbers)):
        return pl.Series(name, numbers.astype(kind, copy=False))
    return from_arrow(column_of(kind, numbers)).alias(name)


class _Text(Result):
    def array(self, output: Any) -> pa.Array:
        return nested(self.type, np.diff(output.offsets) > 0, output.offsets, output.values)

    def values(self, output: Any) -> list[Any]:
        return [output.member(group).tobytes().decode() for group in range(output.size)]


def result_of(returns: Any) -> Result:
    """What a series function's kernel must give, for each thing that it can be declared to return.

    - `float`, `int` or a `Literal` of texts: a double for each group, which is NaN if undefined.
    - A NamedTuple of those and `bool`: a matrix with a row per group, led by NaN if undefined.
    - `np.ndarray`: `Groups` of doubles. One that is empty or starts with NaN is undefined.
    - `list[a NamedTuple]`: likewise, with a row for each element. Python gets a data frame.
    - `str`: `Groups` of UTF-8 bytes. Empty text is NULL in SQL.
    """
    if isinstance(returns, Result):
        return returns
    if get_origin(returns) is list:
        return _Records(*get_args(returns))
    if hasattr(returns, "_fields"):
        return _Record(returns)
    if returns is np.ndarray:
        return _List([float])
    return _Text(str) if returns is str else _Scalar(returns)
