"""What functions return, as Arrow types and arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.registry import SeriesFunction
from ...partitions.dtypes import to_arrow

_TYPES = {
    float: pa.float64(),
    int: pa.int64(),
    str: pa.large_string(),
    bytes: pa.large_binary(),
    np.ndarray: pa.large_list(pa.float64()),
}


def struct_type(fields: Mapping[str, type]) -> pa.DataType:
    return pa.struct({name: _TYPES[kind] for name, kind in fields.items()})


def series_type(function: SeriesFunction[..., Any]) -> pa.DataType:
    return struct_type(function.fields) if function.fields else _TYPES[function.returns]


def _array(
    kind: pa.DataType, valid: np.ndarray, *data: np.ndarray, children: Any = None
) -> pa.Array:
    buffers = [np.packbits(valid, bitorder="little"), *data]
    return pa.Array.from_buffers(
        kind, len(valid), list(map(pa.py_buffer, buffers)), children=children
    )


def numbers(values: np.ndarray, kind: type = float) -> pa.Array:
    """NaN becomes NULL."""
    valid = ~np.isnan(values)
    return _array(_TYPES[kind], valid, np.where(valid, values, 0).astype(kind))


def series_results(
    function: SeriesFunction[..., Any], result: Any, has_rows: np.ndarray
) -> pa.Array:
    kind = series_type(function)
    if function.fields:
        valid = ~np.isnan(result[:, 0])
        columns = np.where(valid, result.T, np.nan)
        children = list(map(numbers, columns, function.fields.values()))
        return _array(kind, valid, children=children)
    if function.returns is float:
        return numbers(result)
    values, offsets = result
    if function.returns is str:
        return _array(kind, has_rows, offsets, values)
    valid = np.diff(offsets) > 0
    valid[valid] = ~np.isnan(values[offsets[:-1][valid]])
    return _array(kind, valid, offsets, children=[numbers(values)])


def structs(fields: Mapping[str, type], rows: Sequence[Mapping[str, Any] | None]) -> pa.Array:
    children = []
    for name, kind in fields.items():
        column = pl.Series(values=[row and row[name] for row in rows], dtype=kind)
        children.append(to_arrow(column.fill_nan(None) if kind is float else column))
    return _array(
        struct_type(fields), np.array([row is not None for row in rows]), children=children
    )
