"""Dates and times. Polars' own inference guesses the day and drops nanoseconds, so a
format is derived from a value's shape and every value is held to it."""

import re

import polars as pl

from ...engine.errors import OptionError
from .cells import CELL, CellError, evaluate
from .options import setting

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATES = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)",
    rf"\d\d?[-/. ]*{_MONTH}[-/., ]*(?:\d{{4}}|\d\d)",
    rf"{_MONTH}[-/. ]+\d\d?[-/., ]+(?:\d{{4}}|\d\d)",
    rf"\d{{4}}[-/. ]{_MONTH}[-/. ]\d\d?",
]
_CLOCK = r"(\d\d?:\d\d)(:\d\d)?([.,]\d{1,9})?( ?[ap]m)?( ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?"
_DATE = "|".join(_DATES)
_PARTS = re.compile(rf"(?i)({_DATE}|(?:19|20)\d{{6}})?([-TD, ]*)(?:{_CLOCK})?")
TIME = rf"(?i:^(?:(?:{_DATE})(?:[-TD, ]+{_CLOCK})?|(?:\d{{8}}[-T ]+)?{_CLOCK})$)"


def _format(value: str, day_first: bool) -> str | None:
    """The strftime format that `value` has the shape of."""
    if not (parts := _PARTS.fullmatch(value)):
        return None
    date, gap, clock, seconds, fraction, half, zone = parts.groups("")
    fields = re.findall(r"\d+|[A-Za-z]+", date)
    if len(fields) == 3:
        year_first = fields[0].isdigit() and len(fields[0]) == 4
        day_first = fields[1].isalpha() or (day_first and fields[0].isdigit())
        order = "Ymd" if year_first else ("dm" if day_first else "md") + "yY"[len(fields[2]) > 2]
        for field, code in zip(fields, order, strict=True):
            code = code if field.isdigit() else "bB"[len(field) > 3]
            date = date.replace(field, f"%{code}", 1)
    elif date:
        date = "%Y%m%d"
    clock = clock and ("%I:%M" if half else "%H:%M") + (seconds and ":%S")
    if fraction:  # A fixed width parses six times faster.
        digits = len(fraction) - 1
        clock += "%.f" if digits % 3 else f"{fraction[0]}%{digits}f"
    zone = re.sub(r"[-+].*", "%#z", zone)
    return date + gap + clock + (half and half[:-2] + "%p") + zone


def _parse(cells: pl.Series, form: str) -> pl.Series:
    """Null wherever a value does not fit `form`."""
    zoned = bool(re.search(r"(?i)(z|utc|gmt|%s(?-i:(?<=s))|%\+)$", form))
    if not re.search("%-?[YyFDs+]", form):
        if zoned:  # Polars would drop the offset.
            return cells.clear(len(cells)).cast(pl.Time)
        return evaluate(cells, CELL.str.to_time(form, strict=False, cache=False))
    if not re.search("%-?[HITRs+]", form):
        values = evaluate(cells, CELL.str.to_date(form, strict=False))
    else:
        nanos = "%9f" in form or (re.search(r"%\.?9?f|%\+", form) and _has_nanos(cells))
        parse = CELL.str.to_datetime(
            form,
            time_unit="ns" if nanos else "us",
            time_zone="UTC" if zoned else None,
            strict=False,
            cache=False,
        )
        values = evaluate(cells, parse)
    # %Y also takes the 11 of 1/7/11, as the year 11.
    if (values.min(), values.max()) != (None, None) and values.dt.year().lt(1000).any():
        return values.set(values.dt.year() < 1000, None)
    return values


def _has_nanos(cells: pl.Series) -> bool:
    return evaluate(cells, CELL.str.contains(r"[.,]\d{7}").any()).item()


def _kind(values: pl.Series) -> tuple[bool, str | None]:
    return values.dtype == pl.Time, getattr(values.dtype, "time_zone", None)


def _parse_all(cells: pl.Series, day_first: bool) -> pl.Series:
    """Parse spelling by spelling, as far as the first value that fits none."""
    values = pl.Series(cells.name, dtype=pl.Date).clear(len(cells))
    rest = cells
    while rest.count() and (form := _format(rest.drop_nulls()[0], day_first)):
        part = _parse(rest, form)
        if "%y" in form or part.filter(rest.is_not_null())[0] is None:
            break
        if not values.count():
            values = part
        elif _kind(part) == _kind(values):
            wider = values.dtype == pl.Date or getattr(part.dtype, "time_unit", None) == "ns"
            dtype = part.dtype if wider else values.dtype
            values = values.cast(dtype, strict=False).fill_null(part.cast(dtype, strict=False))
        else:
            break
        if values.null_count() == cells.null_count():
            break
        left = cells.set(values.is_not_null(), None)
        if left.count() >= rest.count():
            break
        rest = left
    return values


def to_times(cells: pl.Series, date_format: str | None) -> pl.Series:
    """Tidy cells as Date, Datetime or Time."""
    first = cells.drop_nulls()[0]
    forms = {day_first: _format(first, day_first) or "" for day_first in (False, True)}
    orders = [False, True] if forms[False] != forms[True] else [False]
    if date_format:
        try:
            values = _parse(cells, date_format)
        except pl.exceptions.PolarsError:
            raise OptionError(f"date_format {date_format!r} is not a whole date or time.") from None
        if values.count():
            if (wrong := values.is_null() & cells.is_not_null()).any():
                raise CellError(wrong, f"does not fit {setting('date_format', date_format)}.")
            return values
        # It may be meant for another column, or give only the date of a timestamp.
        orders = [order for order in orders if forms[order].startswith(date_format)] or orders
    readings = [_parse_all(cells, order) for order in orders]
    values = max(readings, key=pl.Series.count)
    choices = " or ".join(setting("date_format", forms[order]) for order in orders)
    if values.null_count() > cells.null_count():
        wrong = values.is_null() & cells.is_not_null()
        if "%y" in forms[False]:
            raise CellError(wrong, f"has no century. For 1970 to 2069, pass {choices}.")
        like = f"like {first!r}" if values.count() else "in a known form"
        fix = "Correct it, or give the form in date_format (--date-format)."
        raise CellError(wrong, f"is not a date or time {like}. {fix}")
    if readings[0].count() == readings[-1].count() and (two := readings[0] != readings[-1]).any():
        raise CellError(two, f"may have the month or the day first. Pass {choices}.")
    return values
