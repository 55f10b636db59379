"""Making a frame fit its table, and the table fit the frame."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from ..engine.arrays import DAY, tick_length
from ..engine.errors import DataError, NotFoundError, OptionError, suggest
from .dtypes import exact_cast, nulls, wider_type
from .names import check_name, file_stem
from .schema import Column, Schema
from .times import PERIODS, Period, can_order_rows, is_calendar, ticks_of, time_zone

_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896


@dataclass(frozen=True)
class Layout:
    """What a user says about a table's rows. All of it is optional."""

    time: str | None = None
    by: str | None = None
    partition: Period | Literal["none"] | None = None
    timezone: str | None = None

    def __post_init__(self) -> None:
        for option in ("time", "by"):
            if not isinstance(name := getattr(self, option), str | None):
                raise OptionError(f"{option} must be the name of one column, not {name!r}")
        if self.partition not in (*PERIODS, "none", None):
            choices = "'day', 'month', 'year' or 'none'"
            raise OptionError(f"partition must be {choices}, not {self.partition!r}")
        if self.timezone is not None:
            time_zone(self.timezone)

    def completed_by(self, schema: Schema) -> "Layout":
        """With the table's own settings wherever none is given."""
        return Layout(
            self.time or (schema.time and schema.time.name),
            self.by or (schema.key and schema.key.name),
            self.partition or schema.period or ("none" if schema.time else None),
            self.timezone,
        )

    def check_against(self, schema: Schema) -> None:
        stored = Layout(partition=schema.period or "none").completed_by(schema)
        for option in ("time", "by", "partition"):
            given, value = getattr(self, option), getattr(stored, option)
            if given is not None and given.lower() != (value or "").lower():
                raise OptionError(f"table {schema.name!r} has {option}={value!r}, not {given!r}")


def new_schema(id: int, name: str, folder: str, frame: pl.DataFrame, layout: Layout) -> Schema:
    """The schema of a new table, with its columns still untyped and its period still open."""
    if not frame.width:
        raise DataError(f"table {name!r} needs at least one column")
    schema = Schema(id, name, folder, _with_new_columns((), frame, set()), None, None, None)

    def stem(option: str, column: str | None) -> str | None:
        if column is None:
            return None
        if found := schema.find(column):
            return found.stem
        hint = suggest(column, frame.columns)
        raise NotFoundError(f"there is no column {column!r} to use as {option}. {hint}")

    if layout.time is None and layout.partition in PERIODS:
        raise OptionError(f"partition={layout.partition!r} needs a time column: name it with time")
    schema = replace(schema, time_stem=stem("time", layout.time), key_stem=stem("by", layout.by))
    if schema.time and schema.time == schema.key:
        raise OptionError(f"column {layout.time!r} cannot be both time and by")
    return schema


def _with_new_columns(
    columns: tuple[Column, ...], frame: pl.DataFrame, taken: set[str]
) -> tuple[Column, ...]:
    known, seen = {column.name.lower() for column in columns}, {}
    for name in frame.columns:
        check_name(name, "column")
        if seen.setdefault(name.lower(), name) != name:
            raise DataError(
                f"SQL cannot tell column {name!r} from {seen[name.lower()]!r}: rename one"
            )
        if name.lower() not in known:
            columns += (
                Column(name, file_stem(name, taken | {c.stem for c in columns}), pl.Null()),
            )
    return columns


def admit(
    schema: Schema,
    frame: pl.DataFrame,
    timezone: str | None,
    values_so_far: Callable[[Column], Iterable[pl.Series]],
    taken_stems: set[str],
    is_partial: bool,
) -> tuple[Schema, pl.DataFrame]:
    """The schema, grown to hold the frame, and the frame in that schema. No value changes.

    The frame's columns are named by stem, since Polars reads names such as `*` as patterns.
    """
    given = {series.name.lower(): series for series in frame}
    columns, fitted = [], []
    for column in _with_new_columns(schema.columns, frame, taken_stems):
        series = given.get(column.name.lower())
        if series is None and is_partial:
            columns.append(column)
            continue
        if series is None:
            if column in (schema.time, schema.key):
                raise DataError(f"these rows lack the column {column.name!r} of {schema.name!r}")
            series = nulls(frame.height)
        series = _in_zone(series.alias(column.stem), column, timezone)
        cast = None if column.dtype == pl.Null else exact_cast(series, column.dtype)
        if cast is None:
            cast = _widened(column, series, values_so_far)
        columns.append(column if cast.dtype == column.dtype else replace(column, dtype=cast.dtype))
        fitted.append(cast)
    if tuple(columns) != schema.columns:
        schema = replace(schema, columns=tuple(columns))
    frame = pl.DataFrame(fitted)
    _check_order_columns(schema, frame)
    return schema, frame


def by_stem(schema: Schema, frame: pl.DataFrame) -> pl.DataFrame:
    """`admit` for a frame that has just the table's columns and types."""
    frame = frame.clone()
    frame.columns = [column.stem for column in schema.columns]
    _check_order_columns(schema, frame)
    return frame


def _widened(
    column: Column, series: pl.Series, values_so_far: Callable[[Column], Iterable[pl.Series]]
) -> pl.Series:
    if column.dtype == pl.Null:
        return series
    wider = wider_type(column.dtype, series.dtype)
    problem = f"column {column.name!r} holds {column.dtype}, and cannot take {series.dtype}"
    if wider is None:
        zones = column.dtype == pl.Datetime and series.dtype == pl.Datetime
        raise DataError(problem + (": name the zone with timezone" if zones else ""))
    cast = exact_cast(series, wider)
    if cast is None or any(exact_cast(old, wider) is None for old in values_so_far(column)):
        raise DataError(f"{problem} without changing a value")
    return cast


def _in_zone(series: pl.Series, column: Column, timezone: str | None) -> pl.Series:
    """Times moved to the column's zone. `timezone` stands for the side that has none."""
    if not isinstance(series.dtype, pl.Datetime):
        return series
    zone, stored = series.dtype.time_zone, column.dtype
    if is_calendar(stored) and getattr(stored, "time_zone", None) is None:
        if zone and timezone:
            return series.dt.convert_time_zone(timezone).dt.replace_time_zone(None)
        return series
    if zone is None and timezone:
        local = series.dt.replace_time_zone(timezone, ambiguous="null", non_existent="null")
        if local.null_count() > series.null_count():
            first = series.filter(local.is_null()).drop_nulls()[0]
            raise DataError(
                f"column {column.name!r}: {first} happens twice or never in {timezone}, "
                "where the clocks change then"
            )
        series, zone = local, timezone
    target = getattr(stored, "time_zone", None) or timezone
    return series.dt.convert_time_zone(target) if zone and target else series


def _check_order_columns(schema: Schema, frame: pl.DataFrame) -> None:
    if (key := schema.key) and not (key.dtype in (pl.String, pl.Null) or key.dtype.is_integer()):
        raise DataError(f"the key {key.name!r} must hold text or integers, not {key.dtype}")
    if (time := schema.time) and time.stem in frame.columns:
        if not can_order_rows(time.dtype):
            kinds = "dates, times or integers"
            raise DataError(f"the time column {time.name!r} must hold {kinds}, not {time.dtype}")
        times = frame[time.stem]
        if times.has_nulls():
            row = (times.is_null().arg_max() or 0) + 1
            raise DataError(f"row {row:,} has no value in the time column {time.name!r}")
        if is_calendar(time.dtype) and len(times):
            ticks = ticks_of(times)
            days = [int(end) * tick_length(time.dtype) // DAY for end in (ticks.min(), ticks.max())]
            if days[0] < _FIRST_DAY or days[1] > _LAST_DAY:
                raise DataError(f"the times in {time.name!r} must lie in the years 1 to 9999")
        if time.dtype == pl.UInt64 and exact_cast(times, pl.Int64()) is None:
            raise DataError(f"the time column {time.name!r} must stay below 2^63")
