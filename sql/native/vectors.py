"""Copying one of DuckDB's vectors into a Polars series, for functions that run in Python."""

import ctypes as C
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import from_arrow, offsets_of, to_arrow
from ...engine.errors import DataError
from ...engine.jit import kernel
from ...engine.memory import address_of, copy_bytes, words
from ...engine.results import nested
from ...engine.ticks.columns import flags_of
from .capi import call, get
from .logical import HIDDEN, Id, SqlType, arrow_type_of, decimal_bytes
from .writing import INLINE_BYTES

_STRUCTS, _LISTS = (Id.STRUCT, Id.TUPLE), (Id.LIST, Id.ARRAY)
_TEXTS = Id.VARCHAR, Id.BLOB


def check_readable(kind: SqlType, what: str) -> None:
    if kind.id in _STRUCTS + _LISTS:
        for _, part in kind.parameters[: 1 if kind.id in _LISTS else None]:
            check_readable(part, what)
    elif arrow_type_of(kind) is None:
        raise DataError(f"{what} cannot be {kind.text}: cast it")


def open_flat(vector: int) -> Any:
    view = (C.c_int64 * 4)()
    call("vector_flatten", vector)
    call("vector_get_view", vector, view)
    return view


def series_of(vector: int, kind: SqlType, count: int) -> pl.Series:
    """Decimals, as which SQL reads a constant such as 1.5, become doubles."""
    if kind.id in (*_STRUCTS, *_LISTS, *_TEXTS):
        return from_arrow(_array_of(vector, kind, count))
    return _plain(kind, *_opened(vector, count))


def _opened(vector: int, count: int) -> tuple[int, np.ndarray]:
    """The address of its values, and which are not NULL."""
    view, valid = open_flat(vector), np.ones(count, np.bool_)
    if view[1]:
        bits = _copied(view[1], np.uint8, (count + 7) // 8)
        valid = np.unpackbits(bits, count=count, bitorder="little").view(np.bool_)
    return view[0], valid


def _array_of(vector: int, kind: SqlType, count: int) -> pa.Array:
    data, valid = _opened(vector, count)
    if kind.id in _STRUCTS:
        fields = {
            name or str(i): _array_of(get("vector_get_child", vector, i), field, count)
            for i, (name, field) in enumerate(kind.parameters)
            if not name.startswith(HIDDEN)
        }
        shape = pa.struct({name: field.type for name, field in fields.items()})
        return nested(shape, valid, children=list(fields.values()))
    if kind.id in _LISTS:
        return _lists(vector, kind, data, valid)
    if kind.id in _TEXTS:
        return _texts(data, valid, arrow_type_of(kind))
    return to_arrow(_plain(kind, data, valid))


def _copied(address: int, dtype: type | str, count: int) -> np.ndarray:
    return np.frombuffer(C.string_at(address, count * np.dtype(dtype).itemsize), dtype)


def _plain(kind: SqlType, data: int, valid: np.ndarray) -> pl.Series:
    count, arrow = len(valid), arrow_type_of(kind)
    assert arrow is not None
    if kind.id == Id.NULL:
        return pl.Series(values=[None] * count)
    if kind.id == Id.BOOLEAN:
        return from_arrow(
            nested(arrow, valid, flags_of(_copied(data, np.bool_, count)).buffers()[1])
        )
    if kind.id == Id.DECIMAL and (size := decimal_bytes(kind.parameter(0))) < 16:
        numbers = _copied(data, f"i{size}", count) / 10.0 ** kind.parameter(1)
        return from_arrow(nested(pa.float64(), valid, numbers))
    series = from_arrow(nested(arrow, valid, _copied(data, np.uint8, count * arrow.byte_width)))
    if kind.id in (Id.DECIMAL, Id.HUGEINT):
        return series.cast(pl.Float64 if kind.id == Id.DECIMAL else pl.Int128)
    return series


def _texts(data: int, valid: np.ndarray, kind: Any) -> pa.Array:
    offsets = offsets_of(_copied(data, np.uint32, 4 * len(valid))[::4] * valid)
    content = np.empty(offsets[-1] + INLINE_BYTES, np.uint8)
    _copy_texts(data, offsets, content)
    return nested(kind, valid, offsets, content)


@kernel
def _copy_texts(cells: int, offsets: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(offsets) - 1):
        cell, length = cells + 16 * row, offsets[row + 1] - offsets[row]
        if length > INLINE_BYTES:
            copy_bytes(address_of(out) + offsets[row], words(cell)[1], length)
        else:  # A fixed size needs no call.
            copy_bytes(address_of(out) + offsets[row], cell + 4, INLINE_BYTES)


def _lists(vector: int, kind: SqlType, data: int, valid: np.ndarray) -> pa.Array:
    child, count = get("vector_get_child", vector, 0), len(valid)
    if kind.id == Id.ARRAY:
        starts, lengths = np.arange(count) * kind.parameter(1), kind.parameter(1) * valid
    else:
        starts, lengths = _copied(data, np.int64, 2 * count).reshape(-1, 2).T * valid
    offsets = np.append(0, lengths.cumsum())
    if ((starts == offsets[:-1]) | (lengths == 0)).all():
        elements = _array_of(child, kind.parameter(0), int(offsets[-1]))
    else:
        places = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        elements = to_arrow(series_of(child, kind.parameter(0), int(places.max()) + 1)[places])
    return nested(pa.large_list(elements.type), valid, offsets, children=[elements])
