"""The types that can be stored, and which of them can stand for one another."""

from typing import Any

import polars as pl

from ..engine.errors import DataError

DEEPEST_NESTING = 32
_LONGEST_ARRAY = 100_000  # DuckDB's limit
_PLAIN = (pl.Boolean, pl.String, pl.Binary, pl.Null)


def stored_type(dtype: Any, column: str, depth: int = 0) -> Any:
    """The type in which values of `dtype` are kept."""
    if depth > DEEPEST_NESTING:
        raise DataError(f"column {column!r} is nested more than {DEEPEST_NESTING} deep")
    if isinstance(dtype, pl.List) or (
        isinstance(dtype, pl.Array) and not 0 < dtype.size <= _LONGEST_ARRAY
    ):
        return pl.List(stored_type(dtype.inner, column, depth + 1))
    if isinstance(dtype, pl.Array):
        return pl.Array(stored_type(dtype.inner, column, depth + 1), dtype.size)
    if isinstance(dtype, pl.Struct) and dtype.fields:
        if len({field.name.lower() for field in dtype.fields} - {""}) < len(dtype.fields):
            raise DataError(f"each field of column {column!r} needs a name of its own, in any case")
        return pl.Struct({f.name: stored_type(f.dtype, column, depth + 1) for f in dtype.fields})
    if dtype in (pl.Categorical, pl.Enum):
        return pl.String()
    if dtype in (pl.Int128, pl.UInt128):
        return pl.Decimal(38, 0)
    if dtype == pl.Float16:
        return pl.Float32()
    if dtype in _PLAIN or dtype.is_numeric() or dtype.is_temporal():
        return dtype
    raise DataError(f"column {column!r} has the type {dtype}, which cannot be stored")


def nulls(count: int, dtype: Any = pl.Null) -> pl.Series:
    return pl.Series(dtype=dtype).extend_constant(None, count)


def wider_type(stored: Any, given: Any) -> pl.DataType | None:
    """The type that may hold the values of both, or None if they are of different kinds."""
    if stored == given or given == pl.Null:
        return stored
    if stored == pl.Null:
        return given
    if isinstance(stored, pl.List | pl.Array) and isinstance(given, pl.List | pl.Array):
        inner = wider_type(stored.inner, given.inner)
        return None if inner is None else pl.List(inner)
    if isinstance(stored, pl.Struct) and isinstance(given, pl.Struct):
        ours, theirs = stored.to_schema(), given.to_schema()
        fields = {
            name: wider_type(ours.get(name, pl.Null()), theirs.get(name, pl.Null()))
            for name in {**ours, **theirs}
        }
        known = {name: dtype for name, dtype in fields.items() if dtype is not None}
        return pl.Struct(known) if len(set(map(str.lower, known))) == len(fields) else None
    if stored.is_numeric() and given.is_numeric():
        if stored.is_float() or given.is_float():
            return pl.Float64()
        if stored.is_integer() and given.is_integer():
            return pl.Int64()
        return pl.Decimal(38, max(getattr(dtype, "scale", 0) for dtype in (stored, given)))
    if isinstance(stored, pl.Duration) and isinstance(given, pl.Duration):
        return pl.Duration(_finer_unit(stored, given))
    if stored in (pl.Date, pl.Datetime) and given in (pl.Date, pl.Datetime):
        zone = getattr(stored, "time_zone", None)
        if (zone is None) == (getattr(given, "time_zone", None) is None):
            return pl.Datetime(_finer_unit(stored, given), zone)
    return None


def _finer_unit(*dtypes: Any) -> Any:
    return max(
        (getattr(dtype, "time_unit", "ms") for dtype in dtypes), key=["ms", "us", "ns"].index
    )


def exact_cast(series: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """`series` as `dtype`, or None if that would change a value."""
    if series.dtype == dtype:
        return series
    if series.null_count() == len(series):
        return nulls(len(series), dtype).alias(series.name)
    if wider_type(dtype, series.dtype) is None:
        return None
    try:
        converted = series.cast(dtype, strict=not dtype.is_nested())
        return converted if _same_values(series, converted) else None
    except pl.exceptions.PolarsError:
        return None


def _same_values(before: pl.Series, after: pl.Series) -> bool:
    if before.dtype == after.dtype or before.null_count() == len(before):
        return True
    if before.null_count() != after.null_count():
        return False
    if isinstance(before.dtype, pl.Struct):
        fields = {field.name: field.alias("") for field in after.struct.unnest()}
        return all(
            field.name in fields and _same_values(field.alias(""), fields[field.name])
            for field in before.struct.unnest()
        )
    if before.dtype.is_nested():
        return _same_values(*(s.explode(empty_as_null=False) for s in (before, after)))
    return after.cast(before.dtype).equals(before)


def size_in_memory(frame: pl.DataFrame) -> int:
    """Polars leaves out the 16 bytes with which it points to each text."""
    texts = sum(isinstance(dtype, pl.String) for dtype in frame.dtypes)
    return 16 * frame.height * texts + int(frame.estimated_size())
