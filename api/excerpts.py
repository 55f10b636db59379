"""Some keys and times of a table, shrunk to bars inside the engine."""

import datetime as dt
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from ..engine.arrays import DAY, nanoseconds, tick_length
from ..engine.errors import DataError, Error, NotFoundError, OptionError, suggest
from ..partitions.pieces import CODE, SEGMENT, START, STOP, Pieces
from ..partitions.reader import StoredTable
from ..partitions.schema import Column
from ..partitions.selections import of_keys, of_times
from ..partitions.times import is_calendar
from ..sql.native.logical import quoted
from ..sql.planner.syntax import literal

Sql = Callable[[str, dict[str, Any] | None], pl.DataFrame]
Every = dt.timedelta | str | int | None

# In order of preference, without case or punctuation.
_OBVIOUS = "adjclose adjustedclose close closelast price last px mid value bid ask"
# Two centuries of days. Past this, rows are ticks, whose returns say little but bid-ask bounce.
_MOST_ROWS_OF_A_KEY = 50_000
_MOST_BARS = 5_000
_PRICES = ("open", "high", "low", "close")
_UNITS = {"day": DAY, "hour": 3600 * 10**9, "minute": 60 * 10**9, "second": 10**9}
_UNITS |= {"millisecond": 10**6, "microsecond": 10**3}
_ROUND_COUNTS = {
    "microsecond": (1, 2, 5, 10, 20, 50, 100, 200, 500),
    "millisecond": (1, 2, 5, 10, 20, 50, 100, 200, 500),
    "second": (1, 2, 5, 10, 15, 30),
    "minute": (1, 2, 5, 10, 15, 30),
    "hour": (1, 2, 4, 6, 12),
    "day": (1, 7, 14, 28, 91, 182),
}


class Excerpt:
    """Its size and span come from the catalog and the ends of runs. Lengths are in ticks."""

    def __init__(self, table: StoredTable, sql: Sql, keys: Any, start: Any, end: Any) -> None:
        self.schema, self._sql = table.schema, sql
        self._is_bounded = start is not None or end is not None
        selection = of_keys(self.schema, keys) & of_times(self.schema, start, end)
        for key in sorted((selection.keys or set()) - table.keys.codes.keys(), key=str):
            hint = suggest(str(key), filter(None, table.keys.texts))
            raise NotFoundError(f"table {self.schema.name!r} has no key {key!r}. {hint}")
        counts, ends = np.zeros(max(len(table.keys), 1), np.int64), []
        for pieces in table.select(table.candidates(selection), selection):
            ranges, ends = pieces.ranges, [*ends[:1], pieces]
            np.add.at(counts, ranges[:, CODE], ranges[:, STOP] - ranges[:, START])
        codes, key = np.flatnonzero(counts), self.schema.key
        if key:
            codes = codes[table.keys.ranks(key.dtype)[codes].argsort()]
        self.keys = table.keys.series(key.dtype)[codes].to_list() if key else [None] * len(codes)
        self.rows: dict[Any, int] = dict(zip(self.keys, counts[codes].tolist(), strict=True))
        self._has_every_key = keys is None
        self.first = self.last = 0
        if ends and self.schema.time:
            self.first = min(int(times.min()) for times in self._times(table, ends[0], START, 0))
            self.last = max(int(times.max()) for times in self._times(table, ends[-1], STOP, -1))

    def _times(self, table: StoredTable, pieces: Pieces, end: int, shift: int) -> Iterator[Any]:
        for position, segment in enumerate(pieces.segments):
            rows = pieces.ranges[pieces.ranges[:, SEGMENT] == position, end] + shift
            yield table.load(segment, self.time).numbers[rows]

    @property
    def time(self) -> Column:
        if self.schema.time is None:
            raise OptionError(f"table {self.schema.name!r} has no time column")
        return self.schema.time

    def as_times(self, ticks: Any) -> pl.Series:
        return pl.Series(ticks, dtype=None if len(ticks) else pl.Int64).cast(self.time.dtype)

    def column(self, name: str | None) -> Column:
        """A column of numbers: the named one, or else the obvious one."""
        schema = self.schema
        numbers = [
            c for c in schema.columns if c.dtype.is_numeric() and c not in (schema.key, schema.time)
        ]
        if name is not None:
            if (column := schema.column(name)) not in numbers:
                hint = suggest("", (c.name for c in numbers))
                raise OptionError(f"{column.name!r} is not a series of numbers. {hint}")
            return column
        plain = {"".join(filter(str.isalnum, c.name.lower())): c for c in reversed(numbers)}
        obvious = [plain[name] for name in _OBVIOUS.split() if name in plain]
        obvious += [c for name, c in reversed(plain.items()) if "price" in name or "close" in name]
        for column in [*obvious, *(c for c in numbers if not c.dtype.is_integer()), *numbers]:
            return column
        raise DataError(f"table {schema.name!r} has no column of numbers")

    def prices(self) -> list[Column]:
        """The table's own open, high, low and close, if it has all four."""
        found = [c for c in map(self.schema.find, _PRICES) if c and c.dtype.is_numeric()]
        return found if len(found) == len(_PRICES) else []

    def step(self, every: Every) -> int | None:
        """The length of the bars to work out statistics on, or None if the rows will do."""
        are_ticks = self.schema.time and max(self.rows.values(), default=0) > _MOST_ROWS_OF_A_KEY
        return self.round_length(_MOST_BARS, every) if are_ticks or every is not None else None

    def even_length(self, bars: int) -> int:
        """The shortest that cuts the span into about so many bars."""
        least = 1 if self.time.dtype.is_integer() else max(1000 // tick_length(self.time.dtype), 1)
        return -(-(self.last - self.first + 1) // (bars * least)) * least

    def round_length(self, bars: int, every: Every = None) -> int:
        """`every` in ticks, or else the shortest round length that makes at most so many bars."""
        if every is not None:
            return self._given_length(every)
        lengths = (n * 10**power for power in itertools.count() for n in (1, 2, 5))
        if not self.time.dtype.is_integer():
            short = (n * _UNITS[unit] for unit, counts in _ROUND_COUNTS.items() for n in counts)
            spans = itertools.chain(short, (364 * DAY * n for n in lengths))
            lengths = (span // tick_length(self.time.dtype) for span in spans)
        return next(length for length in lengths if length * bars > self.last - self.first)

    def _given_length(self, every: Any) -> int:
        dtype, span = self.time.dtype, every
        if dtype.is_integer():
            if not str(every).isdecimal() or not 0 < int(every) < 2**63:
                raise OptionError(f"every must be a whole number, as the times are, not {every!r}")
            return int(every)
        if isinstance(every, str):
            try:
                span = self._sql(f"SELECT {literal(every)}::INTERVAL", None).item()
            except Error:
                span = None
        unit = max(tick_length(dtype), 1000)
        length = nanoseconds(span) if isinstance(span, dt.timedelta | np.timedelta64) else 0
        if length <= 0 or length % unit:
            example = "whole days, such as '7 days'" if unit == DAY else "time, such as '5 minutes'"
            raise OptionError(f"every must be a fixed length of {example}, not {every!r}")
        return length // tick_length(dtype)

    def in_words(self, length: int) -> str:
        if self.time.dtype.is_integer():
            return f"{length:,}"
        span = length * tick_length(self.time.dtype)
        count, unit = next((span // n, unit) for unit, n in _UNITS.items() if span % n == 0)
        return f"{count:,} {unit}{'s' * (count > 1)}"

    def bars(
        self, columns: Sequence[Column], length: int, keys: Sequence[Any] | None = None
    ) -> dict[Any, pl.DataFrame]:
        """For each key with a finite value, in order: its bars of one column, or of `prices`.

        A bar has its `start`, its `rows`, their `first` and `last` time, and the four prices.
        """
        time, key = quoted(self.time.name), self.schema.key
        names = [quoted(column.name) for column in columns]
        opens, highs, lows, closes = names * (len(_PRICES) // len(names))
        select = f"""
            SELECT {quoted(key.name) if key else "NULL"}, {self._bucket(length)}, count({closes}),
                   first({time} ORDER BY {time}), last({time} ORDER BY {time}),
                   first({opens} ORDER BY {time}), max({highs}), min({lows}),
                   last({closes} ORDER BY {time})
            FROM memory.main.{quoted(self.schema.name)}"""  # which no temporary table can hide
        conditions, parameters = self._conditions(self.keys if keys is None else keys)

        def run(*more: str) -> pl.DataFrame:
            where = f"WHERE {' AND '.join([*conditions, *more])}" if conditions or more else ""
            bars = pl.DataFrame(
                self._sql(f"{select} {where} GROUP BY {'1, ' * bool(key)}2", parameters)
            )
            bars.columns = ["key", "start", "rows", "first", "last", *_PRICES]
            return bars.cast(dict.fromkeys(_PRICES, pl.Float64))

        bars = run()
        # The filter costs more than the bars, and these show whether there is any need for it.
        if not np.isfinite(bars.select(_PRICES).to_numpy()).all():
            bars = run(*(f"isfinite({name}::DOUBLE)" for name in names))
        if not is_calendar(self.time.dtype):
            bars = bars.with_columns(
                start=self.as_times(bars["first"].to_physical() // length * length)
            )
        by_key = bars.partition_by("key", as_dict=True, include_key=False)
        found = ((key, by_key[key,]) for key in self.keys if (key,) in by_key)
        return {
            key: each if each["first"].is_sorted() else each.sort("first") for key, each in found
        }

    def _bucket(self, length: int) -> str:
        time, dtype = quoted(self.time.name), self.time.dtype
        span = length * tick_length(dtype)
        if not is_calendar(dtype):
            number, step = (
                (time, span) if dtype.is_integer() else (f"epoch_us({time})", span // 1000)
            )
            # SQL's division rounds towards zero, so negative times are first moved above it.
            shift = -(self.first // length) * step
            return (
                f"({number}::HUGEINT + {shift}) // {step}" if shift > 0 else f"{number} // {step}"
            )
        width = f"to_microseconds({span // 1000})" if span % DAY else f"to_days({span // DAY})"
        return f"time_bucket({width}, {time})"

    def _conditions(self, keys: Sequence[Any]) -> tuple[list[str], dict[str, Any] | None]:
        conditions, parameters = [], None
        if self._is_bounded:
            conditions.append(f"{quoted(self.time.name)} BETWEEN {' AND '.join(self._ends())}")
        if self.schema.key and not (self._has_every_key and len(keys) == len(self.keys)):
            name, parameters = (
                quoted(self.schema.key.name),
                {"keys": [k for k in keys if k is not None]},
            )
            conditions.append(f"({name} IN $keys{f' OR {name} IS NULL' * (None in keys)})")
        return conditions, parameters

    def _ends(self) -> list[str]:
        dtype, ends = self.time.dtype, [self.first, self.last]
        if dtype.is_integer():
            return list(map(str, ends))
        if dtype == pl.Duration:
            return [f"to_microseconds({end * tick_length(dtype) // 1000})" for end in ends]
        return list(map(literal, self.as_times(ends).dt.to_string()))
