"""Options that name some labels of a column."""

from typing import Annotated, Any

import numpy as np
import polars as pl

from ..arrays import as_series
from ..errors import OptionError
from ..labels import Labels, places_among

Listed = Annotated[Any, "a value of the column, or a list of them"]


def places_listed(values: pl.Series, listed: Any, what: str) -> np.ndarray:
    """Where each listed label is among the ascending values, or -1."""
    is_one = isinstance(listed, str) or not hasattr(listed, "__len__")
    given = as_series(
        [listed] if is_one else sorted(listed) if type(listed) is set else listed, what
    )
    if not len(given) or given.has_nulls():
        raise OptionError(f"{what} must name one value or more, and no NULL")
    if not len(values):
        return np.full(len(given), -1)
    dtype = values.dtype
    if dtype.is_temporal() and given.dtype == pl.String:  # as SQL's constants arrive
        try:
            given = given.str.strptime(dtype)  # pyright: ignore[reportArgumentType]
        except pl.exceptions.PolarsError:
            raise OptionError(f"{what} must hold {dtype}, not {given[0]!r}") from None
    if given.dtype.base_type() != dtype.base_type() and not (
        given.dtype.is_numeric() and dtype.is_numeric()
    ):
        raise OptionError(f"{what} must hold {dtype}, as the column does, not {given.dtype}")
    return Labels.of_doubles(places_among(values, given, what), values).codes
