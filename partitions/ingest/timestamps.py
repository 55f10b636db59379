"""A date and a time of day that a file keeps apart."""

import datetime as dt
import re
from pathlib import Path

import polars as pl

from ...engine.errors import DataError
from ..times import is_calendar
from .cells import mostly, tidy
from .context import SAMPLE, Context
from .file_names import DateFromPath, date_from
from .options import column, setting
from .spellings import respell
from .time_column import DAY, DIGITS_OF_A_CLOCK, HOURS_AND_MINUTES, TimeColumn
from .times import CLOCK, DATE

_NAMES = {
    "date": "date day datum tag jour fecha data dato päivä tarih дата 日期 日付 날짜 일자",
    "time": "time timem zeit uhrzeit heure hora ora orario tijd tid aika czas godzina saat "
    "время 时间 時間 時刻 시간",
}


class Timestamps:
    """The time column, completed by a second column or by the file's name."""

    def __init__(self, path: Path, name: str, others: list[str], context: Context) -> None:
        self._path, self._context, self._others = path, context, others
        self.name = name
        self.columns: list[TimeColumn] = []
        self._dated = False  # whether a column may hold the date, so that the name cannot decide

    def find(self, frame: pl.DataFrame) -> None:
        """Settle, from the first part, which columns make up the time."""
        given, stored = self._context.options.combine, self._context.stored(self.name)
        if given not in (None, "none"):
            other = column(self._path, given, [each for each in frame.columns if each != self.name])
        else:
            other = None if given or stored not in (None, pl.Datetime) else self._other_half(frame)
        self.columns = [TimeColumn(self.name, self._context)]
        if other:
            head = frame.head(SAMPLE)
            clock_first = _half(head[self.name]) == "time" or _half(head[other]) == "date"
            halves = ("time", "date") if clock_first else ("date", "time")
            pairs = zip((self.name, other), halves, strict=True)
            self.columns = [TimeColumn(name, self._context, half) for name, half in pairs]
            self._context.notes.append(f"{other!r} is combined with {self.name!r}.")

    def _other_half(self, frame: pl.DataFrame) -> str | None:
        context, head = self._context, frame.head(SAMPLE)
        clock = _letters(self.name) in _NAMES["time"].split()
        if not (own := _half(head[self.name], clock)):
            # Without rows, the names must do, or this file would add a column to the table.
            own = None if frame.height else "time" if clock else "date"
        if not own:
            return None
        wanted = "time" if own == "date" else "date"
        twin = _letters(self.name).replace(own, wanted) if own in _letters(self.name) else None
        found, unsure = [], []
        for name in self._others:
            gap = frame.get_column_index(name) - frame.get_column_index(self.name)
            named = _letters(name) in (twin, *_NAMES[wanted].split()) and context.source.named
            placed = gap == (1 if own == "date" else -1)
            if (named or placed) and context.stored(name) is None:
                half = _half(head[name], named)
                if half == wanted or (named and not frame.height):
                    sure = named or not context.source.named
                    (found if sure else unsure).append(name)
        if len(found) == 1:
            return found[0]
        for name in found or unsure:
            self._dated = True
            how = setting("combine", name)
            context.notes.append(f"{name!r} stays apart from {self.name!r}; {how} joins them.")
        return None

    def complete(self, halves: list[pl.Series]) -> pl.Series:
        times = halves[0]
        if times.is_empty():
            return times
        if len(halves) == 2:
            day, clock = sorted(halves, key=lambda each: each.dtype == pl.Time)
            if day.dtype == pl.Datetime("us") and (day.dt.time() == dt.time()).all():
                day = day.dt.date()  # as pandas and spreadsheets save dates
            if day.dtype != pl.Date or clock.dtype != pl.Time:
                names = " and ".join(repr(each.name) for each in halves)
                raise DataError(f"{self._path}: {names} are not a date and a time of day.")
            return _at(day, clock).alias(self.name)
        how, stored = self._context.options.date, self._context.stored(self.name)
        undated = self._dated or (stored is not None and not is_calendar(stored))
        if times.dtype != pl.Time or (undated and not how):
            return times
        if (date := date_from(self._path, how)) is None:
            if how is None:
                fix = setting("date", "folder")
                self._context.notes.append(f"{self.name!r} has no date; {fix} or a date gives one.")
            return times
        if how in (None, "name", "folder"):
            source = "folder" if how == "folder" else "file"
            note = f"The date {date} comes from the {source}'s name."
            self._context.notes.append(DateFromPath(note))
        return _at(pl.Series([date]), times).alias(self.name)


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.casefold())


def _half(head: pl.Series, named: bool = False) -> str | None:
    """Whether these values are dates or times of day. Bare digits need a name to vouch for them."""
    if head.dtype.is_nested() or head.dtype in (pl.Binary, pl.Duration):
        return None
    text = respell(tidy(head.cast(pl.String), None))
    if mostly(text, rf"(?i)^(?:{DATE}|{DAY})$"):
        return "date"
    digits = named and mostly(text, rf"^(?:0|\d[0-5]\d[0-5]\d)$|{DIGITS_OF_A_CLOCK}")
    digits = digits or (named and mostly(text, HOURS_AND_MINUTES))
    return "time" if digits or mostly(text, f"(?i)^{CLOCK}$") else None


def _at(day: pl.Series, clock: pl.Series) -> pl.Series:
    since = clock.to_physical()
    fine = (since % 1000 != 0).any() and day.dt.year().is_between(1678, 2261).all()
    ticks = day.to_physical().cast(pl.Int64) * (86_400 * 10 ** (9 if fine else 6))
    return (ticks + (since if fine else since // 1000)).cast(pl.Datetime("ns" if fine else "us"))
