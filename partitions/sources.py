"""Users' frames of any library, as Polars frames of types that can be stored."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.errors import DataError
from .dtypes import stored_type


def as_frame(data: Any, time: str | None) -> pl.DataFrame:
    with _naming("these rows"):
        if isinstance(data, pl.LazyFrame):
            frame = data.collect()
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
    except (
        TypeError,
        ValueError,
        OverflowError,
        NotImplementedError,
        pl.exceptions.PolarsError,
    ) as error:
        raise DataError(f"cannot read {what}: {str(error).splitlines()[0]}") from None


def _series(name: Any, values: Any) -> pl.Series:
    with _naming(f"column {name!r}"):
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise TypeError(f"expected an array of values, not {values!r}")
        return pl.Series(str(name), _readable(values))


def _readable(values: Any) -> Any:
    zone = getattr(getattr(values, "dtype", None), "tz", None)
    if isinstance(zone, dt.timezone) and zone.utcoffset(None).seconds % 3600:
        return values.dt.tz_convert("UTC")  # Polars has no zone for such an offset
    if not isinstance(values, list | tuple) and str(getattr(values, "dtype", "")) != "object":
        return values
    # Polars types Python's objects by the first, and bends the others to it. Arrow looks at all.
    kinds = set(map(type, values)) - {NoneType}
    if any(issubclass(kind, dt.date) for kind in kinds):
        times = [value for value in values if isinstance(value, dt.date) and value == value]
        _check_one_kind_of_time(times)
        if any(getattr(time, "nanosecond", 0) for time in times):
            return pa.array(
                values, pa.timestamp("ns", getattr(times[0], "tzinfo", None)), from_pandas=True
            )
    is_plain = len(kinds) < 2 and not kinds & {list, tuple, dict, np.ndarray, Decimal}
    return values if is_plain else pa.array(values, from_pandas=hasattr(values, "isna"))


def _check_one_kind_of_time(values: list[Any]) -> None:
    if len({isinstance(value, dt.datetime) for value in values}) > 1:
        raise ValueError("it mixes dates with datetimes")
    if len({getattr(value, "tzinfo", None) is None for value in values}) > 1:
        raise ValueError("it mixes times with and without a zone")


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
