"""A column's values as text, at any depth of lists, structs and maps."""

from collections.abc import Callable
from typing import Any

import polars as pl

from ..engine.errors import DataError
from ..engine.text import counted

# Polars panics when it prints a time much further from 1970.
_MOST_DAYS = 95_000_000
_IN_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def for_people(series: pl.Series, float_format: str) -> list[str]:
    def text(value: Any) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            return format(value, float_format)
        if isinstance(value, bytes):
            return f"<{counted(len(value), 'byte')}>"
        if isinstance(value, list):
            return f"[{', '.join(map(text, value))}]"
        if isinstance(value, dict):
            return f"{{{', '.join(f'{name}: {text(field)}' for name, field in value.items())}}}"
        return str(value)

    return list(map(text, _with_leaves(series, _exact).to_list()))


def _exact(series: pl.Series) -> pl.Series:
    """Python's times stop at microseconds, it lengthens a Float32, and its zero can be 0E-8."""
    dtype = series.dtype
    if dtype == pl.Duration:
        return series.dt.to_string("polars")
    if dtype == pl.Time:
        return series.dt.to_string("%T%.f")
    if isinstance(dtype, pl.Datetime):
        return _times(series, "%F %T%.f%:z" if dtype.time_zone else "%F %T%.f")
    if dtype == pl.Date:
        return _times(series, "%F")
    return series.cast(pl.String) if dtype in (pl.Float32, pl.Decimal) else series


def for_programs(series: pl.Series) -> pl.Series:
    """With text for what neither CSV nor JSON has: blobs in hex, and durations in ISO 8601."""
    # The writers print ordinary times faster.
    if series.dtype in (pl.Date, pl.Datetime) and not _is_remote(series).any():
        return series
    return _with_leaves(series, _plain)


def _plain(series: pl.Series) -> pl.Series:
    if series.dtype == pl.Duration:
        return series.dt.to_string("iso")
    if series.dtype in (pl.Date, pl.Datetime):
        return _times(series, "iso:strict")
    return _in_hex(series)


def _times(series: pl.Series, form: str) -> pl.Series:
    is_remote = _is_remote(series)
    numbers = series.to_physical().filter(is_remote)
    if (numbers.abs() != _infinity(series)).any():
        raise DataError("a time is over 260,000 years away, and cannot be shown: cast it to text")
    words = ["infinity" if number > 0 else "-infinity" for number in numbers]
    if not words:
        return series.dt.to_string(form)
    return series.set(is_remote, None).dt.to_string(form).scatter(is_remote.arg_true(), words)


def _infinity(series: pl.Series) -> int:
    """As DuckDB stores it."""
    return 2**31 - 1 if series.dtype == pl.Date else 2**63 - 1


def _is_remote(series: pl.Series) -> pl.Series:
    per_day = _IN_A_DAY[series.dtype.time_unit] if isinstance(series.dtype, pl.Datetime) else 1
    most, numbers = min(_MOST_DAYS * per_day, _infinity(series) - 1), series.to_physical()
    return ((numbers > most) | (numbers < -most)).fill_null(False)


def _with_leaves(series: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`convert` gets what is not nested. A map's keys become text, as JSON's must be."""
    dtype = series.dtype
    if isinstance(dtype, pl.Struct):
        fields = [_with_leaves(field, convert) for field in series.struct.unnest()]
        whole = pl.DataFrame(fields).to_struct(series.name)
        return whole.zip_with(series.is_not_null(), whole.clear(len(whole)))
    if isinstance(dtype, pl.List | pl.Array):
        lists = series.cast(pl.List(dtype.inner))
        return _with_elements(lists, lambda elements: _with_leaves(elements, convert))
    if isinstance(dtype, pl.Map):

        def entries(pairs: pl.Series) -> pl.Series:
            keys, values = pairs.struct.unnest()
            names = pl.Series(keys.name, for_people(_with_leaves(keys, _in_hex), ""), pl.String)
            return pl.DataFrame([names, _with_leaves(values, convert)]).to_struct()

        return _with_elements(series.map.entries(), entries).list.to_map()
    return convert(series)


def _in_hex(series: pl.Series) -> pl.Series:
    return series.bin.encode("hex") if series.dtype == pl.Binary else series


def _with_elements(lists: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    assert isinstance(lists.dtype, pl.List)
    dtype = convert(pl.Series(dtype=lists.dtype.inner)).dtype
    if dtype == lists.dtype.inner:
        return lists
    return lists.list.eval(pl.element().map_batches(convert, dtype, is_elementwise=True))
