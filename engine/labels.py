"""Values that only name something, such as classes, symbols or ids, as small whole numbers."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .arrays import as_series, from_arrow, recycled, to_arrow
from .dictionary import numbered_texts
from .errors import DataError
from .numbering import numbered, occurring


class Labels(NamedTuple):
    """Row `i` holds `values[codes[i]]`, or NULL if its code is -1. The values ascend."""

    codes: np.ndarray
    values: pl.Series

    @classmethod
    def of(cls, data: Any, what: str) -> "Labels":
        """From text, numbers, dates or times. `what` names them in errors."""
        is_plain = type(data) is np.ndarray and data.ndim == 1 and data.dtype.isnative
        if is_plain and data.dtype.kind in "iub" and len(data):
            codes, values = numbered(data)
            return cls(codes, pl.Series(values))
        series = as_series(data, what)
        if labels := _of_integers(series):
            return labels
        if series.dtype.is_nested() or series.dtype == pl.Binary:
            raise DataError(f"{what} must hold text, numbers, dates or times, not {series.dtype}")
        if series.dtype == pl.String and not series.has_nulls():
            return cls(*numbered_texts(series))
        encoded = to_arrow(series.cast(pl.String) if series.dtype == pl.Null else series)
        encoded = encoded.dictionary_encode(null_encoding="encode")
        ranks, values = ranked(from_arrow(encoded.dictionary).cast(series.dtype))
        return cls(ranks[from_arrow(encoded.indices).to_numpy()], values)

    @classmethod
    def of_doubles(cls, codes: np.ndarray, values: pl.Series) -> "Labels":
        return cls(np.where(codes == codes, codes, -1).astype(np.int64), values)

    def as_doubles(self) -> np.ndarray:
        """The codes, with NaN for NULL."""
        if self.codes.min(initial=0) < 0:
            return np.where(self.codes < 0, np.nan, self.codes)
        np.copyto(doubles := recycled(len(self.codes)), self.codes)
        return doubles

    def take(self, rows: slice | np.ndarray) -> "Labels":
        """Those rows, with only the values that they hold."""
        codes, size = self.codes[rows], len(self.values)
        if 16 * len(codes) < size:
            used = np.unique(codes[codes >= 0])
            return Labels(np.where(codes < 0, -1, used.searchsorted(codes)), self.values[used])
        is_used = occurring(codes, -1, size + 1)[1:]
        if is_used.all():
            return Labels(codes, self.values)
        renumbered = np.append(np.cumsum(is_used) - 1, -1)
        return Labels(renumbered[codes], self.values[np.flatnonzero(is_used)])


def _of_integers(series: pl.Series) -> Labels | None:
    if not (series.dtype.is_integer() or series.dtype == pl.Boolean):
        return None
    if series.dtype in (pl.Int128, pl.UInt128) or series.null_count() == len(series):
        return None
    codes, values = numbered((series.drop_nulls() if series.has_nulls() else series).to_numpy())
    if series.has_nulls():
        codes, known = np.full(len(series), -1), codes
        codes[series.is_not_null().to_numpy()] = known
    return Labels(codes, pl.Series(values))


def common_type(first: pl.DataType, second: pl.DataType, what: str) -> pl.DataType:
    """The type for labels that come from two columns, which `what` names."""
    if first == second or pl.Null in (first, second):
        return second if first == pl.Null else first
    if not (first.is_numeric() and second.is_numeric()):
        raise DataError(f"{what} must be of one type, not {first} and {second}: cast one of them")
    sides = [pl.DataFrame(schema={"label": each}) for each in (first, second)]
    common = pl.concat(sides, how="vertical_relaxed").dtypes[0]
    # Arrow has no integer that holds both signed and unsigned words.
    is_wide = first.is_integer() and second.is_integer() and common in (pl.Int128, pl.Float64)
    return pl.Decimal(38, 0) if is_wide else common


def ranked(distinct: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """The place of each value among them all, or -1 for NULL and NaN, and the values in order."""
    if distinct.dtype.is_float():
        distinct = distinct.fill_nan(None) + 0.0  # -0 equals 0
    elif labels := _of_integers(distinct):
        return labels
    elif distinct.dtype == pl.String and not distinct.has_nulls():
        return numbered_texts(distinct)
    places = distinct.rank("dense")
    ranks = (places.fill_null(0) if places.has_nulls() else places).to_numpy().astype(np.int64) - 1
    holders = np.empty(ranks.max(initial=-1) + 2, np.int64)
    holders[ranks] = np.arange(len(ranks))
    return ranks, distinct[holders[:-1]]


def check_comparable(given: pl.DataType, fitted: pl.DataType, what: str) -> None:
    """Raise unless ids of one type can stand for those of the other."""

    def family(dtype: pl.DataType) -> str:
        if dtype.is_numeric():
            return "a number"
        is_moment = dtype in (pl.Date, pl.Datetime)
        return (
            "a date or a timestamp" if is_moment else "text" if dtype == pl.String else str(dtype)
        )

    if family(given) != family(fitted):
        raise DataError(f"{what} must be {family(fitted)}, as in the fit, not {family(given)}")


def held_by(dtype: pl.DataType, values: pl.Series) -> pl.Series:
    """The values in that type, with NULL for each that it would alter."""
    if values.dtype == dtype:
        return values
    cast = values.cast(dtype, strict=False)
    return pl.select(
        pl.when(cast.cast(values.dtype, strict=False) == values).then(cast)
    ).to_series()


def places_among(values: pl.Series, given: Any, what: str) -> np.ndarray:
    """Where each given label is among ascending values, as doubles. NaN if it is not there."""
    labels = Labels.of(given, what)
    if not len(labels.values):
        return labels.as_doubles()
    check_comparable(labels.values.dtype, values.dtype, what)
    held = held_by(values.dtype, labels.values)
    places = values.search_sorted(held.fill_null(values[:1])).clip(0, len(values) - 1)
    is_there = values.gather(places).eq_missing(held).to_numpy()
    return np.append(np.where(is_there, places.to_numpy(), np.nan), np.nan)[labels.codes]
