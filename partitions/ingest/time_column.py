"""The column that orders the rows, from text or from numbers."""

import polars as pl

from ..times import can_order_rows
from .cells import CELL, CellError, evaluate, mostly, tidy
from .columns import Column
from .context import SAMPLE, Context
from .epochs import UNITS, check_unit, from_epoch, unit_of
from .numbers import plain_integers
from .options import setting

DAY = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_HOUR = r"(?:[01]\d|2[0-3])"
DIGITS_OF_A_CLOCK = rf"^{_HOUR}[0-5]\d[0-5]\d(?:\d{{3}}){{0,3}}$"
HOURS_AND_MINUTES = rf"^{_HOUR}[0-5]\d$"


class TimeColumn:
    """One column as dates, timestamps, times of day or integers, with none missing."""

    def __init__(self, name: str, context: Context, half: str | None = None) -> None:
        self.name, self._context = name, context
        self._half = half  # "date" or "time", if another column holds the rest
        self._column, self._stored = Column(name, context), context.stored(name)
        self._form: str | None = None  # "text", "clock" or "number"
        self._unit, self._width = context.options.epoch, 0

    def read(self, raw: pl.Series) -> pl.Series:
        if raw.is_empty():
            typed = can_order_rows(raw.dtype)
            return pl.Series(raw.name, dtype=self._stored or (raw.dtype if typed else pl.Null))
        values = raw
        if raw.count() and not raw.dtype.is_temporal():
            if not (raw.dtype.is_numeric() or raw.dtype in (pl.String, pl.Categorical, pl.Enum)):
                raise CellError(raw.is_not_null(), f"is not a time, but {raw.dtype}.")
            self._form = self._form or self._form_of(raw.head(SAMPLE).cast(pl.String))
            if self._form == "number":
                return self._from_numbers(raw)
            text = raw.cast(pl.String)
            values = self._clock(text) if self._form == "clock" else self._column.times(text)
        return _complete(values)

    def _form_of(self, head: pl.Series) -> str:
        options, stored = self._context.options, self._stored
        head = tidy(head, options.missing)
        if not mostly(head, r"^-?\d+([.,]\d+)?([eE]\+?\d+)?$"):
            return "text"
        if (self._unit and not self._half) or (stored and stored.is_integer()):
            return "number"
        if mostly(head, rf"^{DAY}(?:{_HOUR}[0-5]\d(?:[0-5]\d(?:\d{{3}})?)?)?$"):
            return "text"
        if options.date_format and (self._half != "time" or "%H" in options.date_format):
            return "text"
        if self._half != "date" and head.str.contains(DIGITS_OF_A_CLOCK).all():
            # Without a leading zero, only TAQ's fifteen digits set a clock apart from a count.
            sure = head.str.contains(r"^0|^\d{15}$").any() or stored == pl.Time
            if sure or options.date not in (None, "none"):
                return "clock"
        return {"time": "clock", "date": "text"}.get(self._half or "", "number")

    def _clock(self, raw: pl.Series) -> pl.Series:
        """HHMM, or HHMMSS and its fraction, with no marks between them."""
        cells = tidy(raw, self._context.options.missing)
        lengths = cells.head(SAMPLE).str.len_bytes().fill_null(0)
        found = 4 if (lengths == 4).all() else min(-(-max(6, *lengths) // 3) * 3, 15)
        width = self._width = self._width or found
        fraction = 10 ** max(width - 6, 0)
        number = CELL.cast(pl.Int64, strict=False) * (100 if width == 4 else 1)
        whole = number // fraction
        hour, minute, second = whole // 10_000, whole // 100 % 100, whole % 100
        sound = (number >= 0) & (hour < 24) & (minute < 60) & (second < 60)
        # A spreadsheet drops the zero of 093000. With fewer digits, the form is in doubt.
        sound &= CELL.str.len_bytes().is_between(width - 1, width) | (number == 0)
        since = (hour * 3600 + minute * 60 + second) * 10**9 + number % fraction * (
            10**9 // fraction
        )
        values = evaluate(cells, pl.when(sound).then(since).cast(pl.Time))
        form = "HHMMSS".ljust(width, "n")[:width]
        if (wrong := values.is_null() & cells.is_not_null()).any():
            fix = "Correct it, or give the form of the times in date_format (--date-format)."
            raise CellError(wrong, f"is not a time of day like {form}. {fix}")
        self._context.notes.append(f"{self.name!r} is a time of day, written as {form}.")
        return values

    def _from_numbers(self, raw: pl.Series) -> pl.Series:
        options = self._context.options
        numbers = _complete(raw if raw.dtype.is_integer() else self._exact(raw))
        if self._unit is None:
            counted = self._stored is not None and self._stored.is_integer()
            self._unit = (None if counted else unit_of(numbers)) or "none"
            if self._unit == "none":
                days = numbers.cast(pl.Float64).is_between(20_000, 60_000).all() and not counted
                hint = f" If they are Excel's days, pass {setting('epoch', 'excel')}." * days
                self._context.notes.append(f"{self.name!r} holds integers, not dates.{hint}")
            else:
                unit = UNITS[self._unit]
                self._context.notes.append(f"{self.name!r} counts {unit} since 1970, in UTC.")
                self._refuse_hours(numbers)
        if self._unit != "none":
            if not options.epoch:
                check_unit(numbers, self._unit)
            return from_epoch(numbers, self._unit)
        fix = f"If it is a date, give its unit, as in {setting('epoch', 's')} or 'excel'."
        if self._stored is not None and self._stored.is_temporal():
            raise CellError(numbers.is_not_null(), f"is not a time like the table's. {fix}")
        if not numbers.dtype.is_integer():
            wrong = numbers != numbers.floor()
            raise CellError(wrong if wrong.any() else ~wrong, f"is not a plain integer. {fix}")
        return numbers

    def _refuse_hours(self, numbers: pl.Series) -> None:
        """2024010209 is an hour of 2024, or a second of 2034."""
        if (hours := numbers.head(SAMPLE).cast(pl.String).str.contains(f"^{DAY}{_HOUR}$")).all():
            fix = f"Pass {setting('epoch', 's')} or {setting('date_format', '%Y%m%d%H')}."
            raise CellError(hours, f"may be a date and an hour, or seconds since 1970. {fix}")

    def _exact(self, raw: pl.Series) -> pl.Series:
        """Integers, or else decimals, since a float would lose a timestamp's last digits."""
        text = raw.cast(pl.String)
        if (integers := plain_integers(text)) is not None:
            return integers
        text = tidy(text, self._context.options.missing)
        if raw.dtype == pl.String:  # 1.7E+12 is what a spreadsheet leaves of a time
            if (wrong := ~text.str.contains(r"^-?(0|[1-9]\d*)([.,]\d+)?$")).any():
                fix = "Correct it, or give the form of the times in date_format (--date-format)."
                raise CellError(wrong, f"is not a plain number. {fix}")
            if (integers := plain_integers(text)) is not None:
                return integers
        return evaluate(text, CELL.str.replace(",", ".").cast(pl.Decimal(38, 9), strict=False))


def _complete(values: pl.Series) -> pl.Series:
    if values.has_nulls():
        raise CellError(values.is_null(), "is not a time, and every row needs one.")
    return values
