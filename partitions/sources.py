"""Users' frames of any library, as Polars frames of types that can be stored."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import NoneType
from typing import Any

import polars as pl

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
        if isinstance(values, list | tuple) or str(getattr(values, "dtype", "")) == "object":
            # Polars types these by their first value, and bends the others to it.
            kinds = set(map(type, values)) - {NoneType}
            if kinds == {int, float} and not hasattr(values, "dtype"):
                if any(type(value) is int and float(value) != value for value in values):
                    raise ValueError("it mixes floats with integers too large for a float")
                return pl.Series(str(name), values, pl.Float64)
            if any(issubclass(kind, dt.date) for kind in kinds):
                _check_one_kind_of_time([value for value in values if isinstance(value, dt.date)])
        zone = getattr(getattr(values, "dtype", None), "tz", None)
        if isinstance(zone, dt.timezone) and zone.utcoffset(None).seconds % 3600:
            values = values.dt.tz_convert("UTC")  # Polars has no zone for such an offset
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise TypeError(f"expected an array of values, not {values!r}")
        return pl.Series(str(name), values)


def _check_one_kind_of_time(values: list[Any]) -> None:
    values = [value for value in values if value == value]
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
    return frame.reset_index(drop=all(name in frame.columns for name in frame.index.names))
