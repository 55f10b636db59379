"""Python values into a statement, and its result into Polars."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from ..engine import ml
from ..engine.arrays import DAY, frame_from_arrow, frame_of, from_arrow, to_arrow
from ..engine.errors import QueryError
from ..partitions.dtypes import exact_cast
from .native.logical import type_text
from .planner.tokens import Tokens

Parameters = Mapping[str, Any] | Sequence[Any] | None
_ALTERED_BY_ARROW = ("uhugeint", "bignum", "time with time zone", "bit", "variant", "union")
# Polars takes any number of such columns in one call.
_AS_THEY_ARE = {"boolean", "tinyint", "smallint", "integer", "bigint", "float", "double", "varchar"}
_AS_THEY_ARE |= {"date", "timestamp", "timestamp_ns", "timestamp with time zone"}
_DAY_MICROS, _INVERSE_OF_125 = DAY // 1000, pow(125, -1, 2**64)
# With any microseconds that are read beside them, these still fit a word.
_MOST_DAYS = (2**63 - 2**60) // _DAY_MICROS


def parameter(value: Any) -> Any:
    """DuckDB would refuse NumPy's numbers, read its times as integers, and drop nanoseconds."""
    if isinstance(value, np.datetime64) or getattr(value, "nanosecond", 0):
        if value != value:
            return None
        zoned = isinstance(value, dt.datetime) and value.tzinfo
        if "." in str(value) and len(str(value).rpartition(".")[2]) > 6:
            kind = duckdb.sqltype("TIMESTAMPTZ_NS" if zoned else "TIMESTAMP_NS")
            return duckdb.Value(str(value), kind)
    if isinstance(value, np.timedelta64):
        return value.astype("m8[us]").item()
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "get_params") and isinstance(value, ml.Estimator):
        return _with_label_types(ml.to_value(value), value)
    if isinstance(value, dict) and {"kind", "data"} <= value.keys():
        from ..engine.ml.values import has_typed_fields

        if has_typed_fields(value):
            return _with_label_types(value, ml.from_value(value))
    many: Any = value
    if isinstance(value, list | tuple | set) or getattr(value, "shape", ()):
        return [parameter(each) for each in many]
    return value


def _with_label_types(value: dict[str, Any], model: Any) -> dict[str, Any]:
    """Labels come back in the type of a field, which DuckDB would guess from that one value."""
    from ..engine.ml.values import typed_fields

    for field, name in typed_fields(type(model), model.fitted).items():
        first = model.fitted.arrays[name].head(1)
        if first.dtype != pl.Duration:
            kind = "HUGEINT" if first.dtype == pl.Int128 else type_text(to_arrow(first).type)
            value = value | {field: duckdb.Value(first.cast(pl.String)[0], duckdb.sqltype(kind))}
    return value


def parameters_for(names: set[str], given: Parameters) -> Any:
    """Those that one statement of a script uses."""
    if not names or given is None:
        return None
    if isinstance(given, Mapping):
        used = {name.lower() for name in names}
        return {name: parameter(v) for name, v in given.items() if str(name).lower() in used}
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise QueryError(f"parameters must be a dict or a list, not {type(given).__name__}")
    if len(given) != len(names) or not all(map(str.isdigit, names)):
        return [parameter(value) for value in given]  # for DuckDB to refuse
    return {str(number): parameter(value) for number, value in enumerate(given, 1)}


def used_parameters(query: str, given: Any) -> Any:
    """Those that a rewritten part of the statement still has."""
    if not isinstance(given, dict):
        return given
    tokens = Tokens(query) if "$" in query else Tokens("")
    used = {t.value.lower() for i, t in enumerate(tokens) if tokens.word(i - 1) in ("$", "?")}
    used |= {token.word[1:].strip('"') for token in tokens if token.text[0] in "$?"}
    return {name: value for name, value in given.items() if str(name).lower() in used} or None


def unique_names(names: Sequence[str], ignore_case: bool = True) -> list[str]:
    """A name that is taken gets a number, as in DuckDB."""
    fold, taken = str.lower if ignore_case else str, {}
    for name in names:
        unique, number = name, 0
        while fold(unique) in taken:
            number += 1
            unique = f"{name}_{number}"
        taken[fold(unique)] = unique
    return list(taken.values())


def to_frame(table: pa.Table, sql_types: Sequence[Any]) -> pl.DataFrame:
    if table.num_rows and all(kind.id in _AS_THEY_ARE for kind in sql_types):
        numbered = table.rename_columns(list(map(str, range(len(sql_types)))))
        frame = frame_from_arrow(numbered.to_batches())
        frame.columns = unique_names(table.column_names, False)
        return frame
    columns = []
    for position, (name, array) in enumerate(zip(table.column_names, table.columns, strict=True)):
        _refuse_altered(sql_types[position], name)
        if "interval" in str(array.type):
            array = _with_durations(array.combine_chunks(), name)
        try:
            series = from_arrow(array)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise QueryError(f"Polars has no type for column {name!r}: cast it") from None
        if pa.types.is_time(array.type) and series.null_count() > array.null_count:
            raise QueryError(f"Polars has no time 24:00, which is in column {name!r}: cast it")
        # A sum of integers is a HUGEINT, which Arrow can only pass as a decimal.
        if sql_types[position].id == "hugeint" and series.dtype == pl.Decimal(38, 0):
            narrow = exact_cast(series, pl.Int64())
            series = series.cast(pl.Int128) if narrow is None else narrow
        columns.append(series)
    return frame_of(zip(unique_names(table.column_names, False), columns, strict=True))


def as_scanned(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    """A column of a result in the type that a scan gives back to DuckDB.

    A HUGEINT goes as the bits of a decimal, whose 38 digits a cast would hold it to.
    """
    if series.dtype != pl.Int128:
        return series.cast(dtype)
    whole, word = series.fill_null(0), pl.Series([2**64], dtype=pl.Int128)
    low, high = (whole % word).cast(pl.UInt64), (whole // word).cast(pl.Int64)
    words = np.column_stack([low.to_numpy().view(np.int64), high.to_numpy()])
    buffers = np.packbits(series.is_not_null().to_numpy(), bitorder="little"), words
    array = pa.Array.from_buffers(pa.decimal128(38), len(series), [*map(pa.py_buffer, buffers)])
    return from_arrow(array).alias(series.name)


def _refuse_altered(kind: Any, name: str) -> None:
    if kind.id in _ALTERED_BY_ARROW:
        raise QueryError(f"Polars has no type for the {kind} in column {name!r}: cast it")
    for _, child in kind.children if kind.id in ("list", "array", "struct", "map") else ():
        if hasattr(child, "id"):
            _refuse_altered(child, name)


def _with_durations(array: Any, name: str) -> pa.Array:
    kind = array.type
    if pa.types.is_interval(kind):
        fields = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
        parts = np.frombuffer(array.buffers()[1] or b"", fields, array.offset + len(array))
        shown = parts[array.offset :][pl.Series(array.is_valid()).to_numpy()]
        if shown["months"].any():
            raise QueryError(f"column {name!r} counts months, whose length varies: cast it to text")
        if (np.abs(shown["days"].astype(np.int64)) > _MOST_DAYS).any():
            raise QueryError(f"column {name!r} has too many days for a duration: cast it to text")
        # DuckDB's nanoseconds wrap past 292 years. Dividing by 1000 modulo 2**64 undoes that.
        micros = parts["nanoseconds"] * _INVERSE_OF_125 >> 3
        micros += parts["days"].astype(np.int64) * _DAY_MICROS
        buffers = [array.buffers()[0], pa.py_buffer(micros)]
        return pa.Array.from_buffers(pa.duration("us"), len(array), buffers, offset=array.offset)
    if pa.types.is_struct(kind):
        fields = [_with_durations(array.field(i), name) for i in range(kind.num_fields)]
        return pa.StructArray.from_arrays(fields, [f.name for f in kind], mask=array.is_null())
    if pa.types.is_fixed_size_list(kind):
        values = _with_durations(array.values, name)
        return pa.FixedSizeListArray.from_arrays(values, kind.list_size, mask=array.is_null())
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        values = _with_durations(array.values, name)
        return type(array).from_arrays(array.offsets, values, mask=array.is_null())
    return array
