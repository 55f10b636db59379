"""Users' frames of any library, as Polars frames of types that can be stored."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from contextlib import contextmanager
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.arrays import POLARS_ERRORS, in_plain_unit
from ..engine.errors import DataError
from .dtypes import stored_type

_MISSING = ("NoneType", "NAType")


def is_frame(data: Any) -> bool:
    kind = type(data)
    return hasattr(kind, "columns") and (
        kind is pl.LazyFrame or hasattr(kind, "__arrow_c_stream__")
    )


def parts_of(data: Any) -> Iterator[Any]:
    """What can be larger than memory, a frame at a time. Anything else is its own one part."""
    if isinstance(data, pl.LazyFrame):
        with _naming("these rows"):
            schema = data.collect_schema()
            yield from _or_else(data.collect_batches(), pl.DataFrame(schema=schema))
    elif isinstance(data, pa.RecordBatchReader):
        yield from _or_else(data, pa.Table.from_batches([], data.schema))
    elif isinstance(data, Iterator) or (isinstance(data, list) and any(map(is_frame, data[:1]))):
        yield from data
    else:
        yield data


def _or_else(parts: Iterable[Any], empty: Any) -> Iterator[Any]:
    yield next(parts := iter(parts), empty)
    yield from parts


def as_frame(data: Any, time: str | None) -> pl.DataFrame:
    with _naming("these rows"):
        if isinstance(data, pl.LazyFrame):
            frame = data.collect()
        elif isinstance(data, pl.DataFrame):
            frame = data
        elif hasattr(data, "reset_index") and hasattr(data, "columns"):
            frame = pl.DataFrame([_series(*column) for column in _with_index(data, time).items()])
        elif isinstance(data, Mapping):
            frame = pl.DataFrame({name: _series(name, values) for name, values in data.items()})
        elif hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
            frame = pl.DataFrame(data)
        else:
            kinds = "a Polars, pandas or Arrow frame, or a dict of arrays"
            raise TypeError(f"expected {kinds}, not {type(data).__name__}")
        return pl.DataFrame([each.cast(stored_type(each.dtype, each.name)) for each in frame])


@contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (TypeError, ValueError, OverflowError, NotImplementedError, *POLARS_ERRORS) as error:
        raise DataError(f"cannot read {what}: {str(error).splitlines()[0]}") from None


def _series(name: Any, values: Any) -> pl.Series:
    with _naming(f"column {name!r}"):
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise TypeError(f"expected an array of values, not {values!r}")
        return pl.Series(str(name), _readable(values))


def _readable(values: Any) -> Any:
    dtype = getattr(values, "dtype", None)
    if _has_odd_offset(getattr(dtype, "tz", None)):
        return getattr(values, "dt", values).tz_convert("UTC")
    if not isinstance(values, list | tuple | ValuesView | Iterator) and str(dtype) != "object":
        return in_plain_unit(values)
    # Polars types Python's objects by the first, and bends the others to it. Arrow looks at all.
    is_pandas, values = hasattr(values, "isna"), list(values)
    kinds = set(map(type, values)) - {NoneType}
    if times := _times_among(values, kinds):
        zone, nested = getattr(times[0], "tzinfo", None), kinds & {list, tuple}
        if _has_nanoseconds(times):
            if nested:
                raise ValueError("nanoseconds inside lists need a typed array")
            kind = pa.timestamp("ns", "UTC" if _has_odd_offset(zone) else zone)
            kind = pa.duration("ns") if isinstance(times[0], dt.timedelta) else kind
            return pa.array(values, kind, from_pandas=True)
        is_pandas = True  # for NaT
    is_plain = len(kinds) < 2 and not kinds & {list, tuple, dict, np.ndarray, Decimal}
    if is_plain and not (is_pandas and kinds == {float}):
        return values
    array = pa.array(values, from_pandas=is_pandas)
    if array.type.num_fields and _holds_times(array.type):
        _check_fields(values, kinds)
    return array


def _has_nanoseconds(times: list[Any]) -> bool:
    name = "nanoseconds" if times and isinstance(times[0], dt.timedelta) else "nanosecond"
    return any(getattr(time, name, 0) for time in times)


def _holds_times(kind: pa.DataType) -> bool:
    inner = (kind.field(i).type for i in range(kind.num_fields))
    return pa.types.is_temporal(kind) or any(map(_holds_times, inner))


def _check_fields(values: list[Any], kinds: set[type]) -> None:
    """Arrow bends the times in a struct's field as it does those of a column."""
    rows = [value for value in _elements(values, kinds)[0] if isinstance(value, dict)]
    for name in dict.fromkeys(name for row in rows for name in row):
        field = [row.get(name) for row in rows]
        if _has_nanoseconds(_times_among(field, kinds := set(map(type, field)))):
            raise ValueError("nanoseconds inside structs need a typed array")
        _check_fields(field, kinds)


def _elements(values: list[Any], kinds: set[type]) -> tuple[list[Any], set[type]]:
    """The values, or those in their innermost lists, with their types."""
    while kinds & {list, tuple}:
        values = [item for value in values if isinstance(value, list | tuple) for item in value]
        kinds = set(map(type, values))
    return values, kinds


def _has_odd_offset(zone: Any) -> bool:
    """Polars has no zone for a fixed offset such as +05:30."""
    return isinstance(zone, dt.timezone) and zone.utcoffset(None).seconds % 3600 != 0


def _times_among(values: list[Any], kinds: set[type]) -> list[Any]:
    """The times among the values or in their lists. Arrow would bend a mix to one kind."""
    values, kinds = _elements(values, kinds)
    if not any(issubclass(kind, dt.date | dt.time | dt.timedelta) for kind in kinds):
        return []
    present = [value for value in values if type(value).__name__ not in _MISSING and value == value]
    families = dt.datetime, dt.date, dt.time, dt.timedelta, object
    if len({next(f for f in families if isinstance(value, f)) for value in present}) > 1:
        raise ValueError("it mixes dates with datetimes, or times with other values")
    zoned = {getattr(value, "tzinfo", None) is not None for value in present}
    if len(zoned) > 1:
        raise ValueError("it mixes times with and without a zone")
    if True in zoned and isinstance(present[0], dt.time):
        raise ValueError("a time of day cannot have a zone")
    return present


def _with_index(frame: Any, time: str | None) -> Any:
    """A pandas index holds data, unless it only numbers the rows."""
    index = frame.index
    if index.names == [None]:
        if index.dtype.kind in "iu":
            return frame
        frame = frame.rename_axis(time if time and time not in frame.columns else "index")
    copies = [name for name in frame.index.names if name in frame.columns]
    for name in copies:
        if not frame.index.get_level_values(name).array.equals(frame[name].array):
            raise DataError(f"the index and the column named {name!r} differ: rename one")
    return frame.drop(columns=copies).reset_index()
