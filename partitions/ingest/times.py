"""Dates and times. Polars' own inference guesses the day and drops nanoseconds, so a
format is derived from a value's shape and every value is held to it."""

import re
from functools import partial

import polars as pl

from ...engine.errors import OptionError
from .cells import CELL, CellError, evaluate
from .options import setting

_ROWS_WORTH_A_KERNEL = 100_000
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATES = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)",
    rf"\d\d?[-/. ]*{_MONTH}[-/., ]*(?:\d{{4}}|\d\d)",
    rf"{_MONTH}[-/. ]+\d\d?[-/., ]+(?:\d{{4}}|\d\d)",
    rf"\d{{4}}[-/. ]{_MONTH}[-/. ]\d\d?",
]
CLOCK = r"(\d\d?:\d\d)(:\d\d)?([.,]\d{1,9})?( ?[ap]m)?( ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?"
DATE = "|".join(_DATES)
_PARTS = re.compile(rf"(?i)({DATE}|(?:19|20)\d{{6}})?([-TD, ]*)(?:{CLOCK})?")
_DIGITS = re.compile(r"(?:19|20)\d{6}([-T_ ]?)\d{4}(?:(\d\d)(\d{3}|\d{6}|\d{9})?)?")
TIME = rf"(?i:^(?:(?:{DATE})(?:[-TD, ]+{CLOCK})?|(?:\d{{8}}[-T ]+)?{CLOCK})$)"


def _format(value: str, day_first: bool | None) -> str | None:
    """The strftime format that `value` has the shape of, unless it needs an unknown order."""
    if digits := _DIGITS.fullmatch(value):
        gap, seconds, fraction = digits.groups("")
        return f"%Y%m%d{gap}%H%M" + (seconds and "%S") + (fraction and f"%{len(fraction)}f")
    if re.fullmatch(r"\d{4}-\d\d", value):
        return "%Y-%m"
    if not (parts := _PARTS.fullmatch(value)):
        return None
    date, gap, clock, seconds, fraction, half, zone = parts.groups("")
    fields = re.findall(r"\d+|[A-Za-z]+", date)
    if len(fields) == 3:
        year_first = fields[0].isdigit() and len(fields[0]) == 4
        if day_first is None and not year_first and "".join(fields).isdigit():
            return None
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
    if len(cells) >= _ROWS_WORTH_A_KERNEL:
        from .iso_times import parse_iso

        if (values := parse_iso(cells, form)) is not None:
            return values
    if packed := re.match("%Y%m%d(%H%M(%S)?)?", form):
        # Polars also takes a field of one digit, so 2024111 would be 1 November.
        is_whole = CELL.str.contains(rf"^\d{{{len(packed[0]) + 2}}}")
        cells = evaluate(cells, pl.when(is_whole).then(CELL))
    zoned = bool(re.search(r"(?i:z|utc|gmt)$|%[s+]", form))
    if not re.search("%-?[YyFDs+]", form):
        clock = evaluate(cells, CELL.str.to_time(form, strict=False, cache=False))
        return clock.clear(len(clock)) if zoned else clock  # Polars would drop the offset.
    stamp = partial(
        CELL.str.to_datetime, form, time_zone="UTC" if zoned else None, strict=False, cache=False
    )
    if not re.search("%-?[HITRs+]", form):
        parsed = CELL.str.to_date(form, strict=False)
    elif "9f" in form or (re.search(r"%\.?[f+]", form) and cells.str.contains(r"\.\d{7}").any()):
        parsed = stamp(time_unit="ns")
        # Polars wraps around outside the years that nanoseconds can hold.
        if not (form.startswith("%Y") and evaluate(cells, CELL.str.starts_with("20")).all()):
            parsed = pl.when(stamp(time_unit="us").dt.year().is_between(1678, 2261)).then(parsed)
    else:
        parsed = stamp(time_unit="us")
    values = evaluate(cells, parsed)
    # %Y also takes the 11 of 1/7/11, as the year 11.
    if evaluate(values, CELL.min().dt.year() < 1000).item():
        return values.set(values.dt.year() < 1000, None)
    return values


def _kind(values: pl.Series) -> tuple[bool, str | None]:
    return values.dtype == pl.Time, getattr(values.dtype, "time_zone", None)


def _parse_all(cells: pl.Series, day_first: bool | None) -> pl.Series:
    """Parse spelling by spelling, as far as the first value that fits none."""
    values, rest = cells.clear(len(cells)).cast(pl.Null), cells
    while (form := _format(rest.drop_nulls()[0], day_first)) and "%y" not in form:
        part = _parse(rest, form)
        if not part.count() or (values.count() and _kind(part) != _kind(values)):
            break
        if values.count():
            wider = values.dtype == pl.Date or getattr(part.dtype, "time_unit", None) == "ns"
            dtype = part.dtype if wider else values.dtype
            part = values.cast(dtype, strict=False).fill_null(part.cast(dtype, strict=False))
        values = part
        if not 0 < cells.count() - values.count() < rest.count():  # done, or stuck
            break
        rest = cells.set(values.is_not_null(), None)
    return values


class OrderError(CellError):
    """The values fit both with the day first and with the month first."""


class Times:
    """Reads one column, part by part, as Date, Datetime or Time."""

    def __init__(self, date_format: str | None) -> None:
        self._date_format = date_format
        self._first: tuple[str, tuple[bool, str | None]] | None = None
        self._fitted = False  # whether date_format is meant for this column
        self.day_first: bool | None = None

    def read(self, cells: pl.Series) -> pl.Series:
        if not cells.count():
            return cells.cast(pl.Null)
        first = cells.drop_nulls()[0]
        values = self._formatted(cells)
        values = self._inferred(cells, first) if values is None else values
        self._first = self._first or (first, _kind(values))
        if _kind(values) != self._first[1]:
            raise CellError(cells.is_not_null(), f"is not a time like {self._first[0]!r}.")
        return values

    def _formatted(self, cells: pl.Series) -> pl.Series | None:
        if not (form := self._date_format):
            return None
        try:
            values = _parse(cells, form)
        except pl.exceptions.PolarsError:
            raise OptionError(f"date_format {form!r} is not a whole date or time.") from None
        if not values.count() and not self._fitted:
            return None
        if (wrong := values.is_null() & cells.is_not_null()).any():
            raise CellError(wrong, f"does not fit {setting('date_format', form)}.")
        self._fitted = True
        return values

    def _inferred(self, cells: pl.Series, first: str) -> pl.Series:
        given = self._date_format
        forms = {day_first: _format(first, day_first) or "" for day_first in (False, True)}
        # A format that fits nothing is meant for another column, or gives only a timestamp's date.
        orders = [order for order in forms if given and forms[order].startswith(given)]
        orders = (orders or list(forms)) if forms[False] != forms[True] else [None]
        if self.day_first is not None:
            orders = [self.day_first]
        readings = {order: _parse_all(cells, order) for order in orders}
        choices = " or ".join(setting("date_format", forms[bool(order)]) for order in orders)
        whole = {order: each for order, each in readings.items() if each.count() == cells.count()}
        if not whole:
            faults = (each.is_null() & cells.is_not_null() for each in readings.values())
            wrong = max(faults, key=lambda each: each.arg_true()[0])  # the one that gets furthest
            if "%y" in forms[False]:
                raise CellError(wrong, f"has no century. For 1970 to 2069, pass {choices}.")
            like = "in a known form" if wrong.filter(cells.is_not_null())[0] else f"like {first!r}"
            like = f"like {self._first[0]!r}" if self._first else like
            fix = "Correct it, or give its form in date_format (--date-format)."
            raise CellError(wrong, f"is not a valid date or time {like}. {fix}")
        if len(whole) == 1:
            [self.day_first] = whole
        elif (differ := whole[False] != whole[True]).any():
            raise OrderError(differ, f"may have the month or the day first. Pass {choices}.")
        return next(iter(whole.values()))
