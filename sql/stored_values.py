"""The values that INSERT and UPDATE give, in the types of their stored columns."""

from typing import Any

import polars as pl

from ..partitions.dtypes import exact_cast
from ..partitions.schema import Column, Schema
from .native.logical import quoted, type_text
from .planner.syntax import literal


def as_stored(value: str, kind: Any, column: Column) -> str:
    """SQL's literals take the column's type. Other values widen it or are refused, as in write."""
    dtype = column.dtype
    is_naive = kind.id in ("date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns")
    needs_zone = is_naive and getattr(dtype, "time_zone", None)
    if dtype.is_temporal() and (kind.id == "varchar" or needs_zone):
        value = _whole(value, column) if kind.id == "varchar" else value
        value = f"{value}::{type_text(column.arrow_type)}"
    elif dtype.is_nested() and _has_tuple(kind):  # whose fields go by their places
        value = f"{value}::{type_text(column.arrow_type)}"
    elif kind.id == "decimal" and dtype.is_float():
        value = f"{value}::{'FLOAT' if dtype == pl.Float32 else 'DOUBLE'}"
    return f"{value} AS {quoted(column.name)}"


def may_round(kind: Any, column: Column) -> bool:
    """Whether that type has fewer digits than the column."""
    exact = {"float": [pl.Float32], "double": [pl.Float32, pl.Float64]}.get(kind.id)
    return exact is not None and column.dtype not in exact


def _has_tuple(kind: Any) -> bool:
    children = kind.children if kind.id in ("list", "array", "struct") else ()
    return kind.id == "tuple" or any(_has_tuple(x) for _, x in children if hasattr(x, "id"))


def _whole(text: str, column: Column) -> str:
    """Text for a time, or an error if the column's type would drop a part of it."""
    dtype, lost = column.dtype, []
    if dtype == pl.Date:
        lost.append(r"[ T][0:.]*[1-9][0-9]*(:|$)|:[0:.]*[1-9]")
    elif isinstance(dtype, pl.Datetime):
        digits = {"ms": 3, "us": 6, "ns": 9}[dtype.time_unit]
        lost.append(rf"\.\d{{{digits}}}0*[1-9]")
        if not dtype.time_zone:
            lost.append(r":[\d.]+\s*[-+A-Za-z]")
    if not lost:
        return text
    problem = literal(f"column {column.name!r} holds {dtype}, which would lose a part of ")
    found = f"regexp_matches({text}, {literal('|'.join(lost))})"
    return f"(CASE WHEN {found} THEN error({problem} || {text}) ELSE {text} END)"


def without_decimals(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """SQL's 2.5 is a decimal. A column of integers widens to floats for it, if they hold all."""
    for values in frame.select(pl.col(pl.Decimal)):
        if (dtype := schema.column(values.name).dtype).is_decimal():
            continue
        whole = values.filter(values == values.floor())
        if dtype.is_integer() and (integers := exact_cast(values, pl.Int64())) is not None:
            frame = frame.with_columns(integers)
        elif (whole.abs() <= 2**53).all():
            frame = frame.with_columns(values.cast(pl.String).cast(pl.Float64))
    return frame
