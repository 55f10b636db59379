"""Constant lengths of time, and the buckets that an expression cuts time into."""

import math
from typing import Any

import numpy as np
import polars as pl

from ....engine.arrays import DAY, NANOSECONDS, tick_length
from ....engine.ticks.columns import array_of, words_of
from ....partitions.schema import arrow_type
from ...flows.buckets import Buckets, LabelledBuckets, starts_of_months
from ...flows.expressions import BatchTable, evaluated
from ...flows.translation import CLOCK_PARTS, cast_type, clock_of, is_local
from ..buckets import NAMES
from ..context import Interval, Miss
from ..syntax import Node, arguments, built_in_name, children, string
from .relation import Relation, is_time
from .trees import column_name, columns_in

_MINUTE = 60 * NANOSECONDS["s"]
# Clocks differ from UTC by whole quarters of an hour, except in the distant past.
ZONE_STEP = 15 * _MINUTE
# DuckDB counts buckets from Monday 3 January 2000.
_ORIGIN = 10_959 * DAY
_UNITS = {"microsecond": 10**3, "millisecond": 10**6, "second": 10**9, "minute": _MINUTE}
_UNITS |= {"hour": 60 * _MINUTE, "day": DAY, "week": 7 * DAY}
_MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
# Within so many days of 1970, a bucket's start fits every type of time.
_NEAR_DAYS = 100_000
_PARTS = {name: length for name, (length, _) in CLOCK_PARTS.items()}
_PARTS |= dict.fromkeys([*_MONTHS, "week", "day", "isoyear", "yearweek", "last_day"], DAY)
_PARTS |= dict.fromkeys(["dayofweek", "dow", "isodow", "weekday", "dayofmonth", "dayofyear"], DAY)
_PARTS |= dict.fromkeys(["doy", "weekofyear", "dayname", "monthname"], DAY)


def length_of(value: Any, dtype: pl.DataType, timezone: str) -> int:
    """How far adding a constant moves a time: in nanoseconds, or as it is for an integer."""
    if type(value) is int and (dtype.is_integer() or dtype == pl.Date):
        return value * tick_length(dtype)
    if not isinstance(value, Interval) or dtype not in (pl.Date, pl.Datetime):
        raise Miss(f"{value} is not a length of time for a column of {dtype}")
    if value.months or (value.days and is_local(dtype, timezone)):
        raise Miss("the length of a month, or of a day in a time zone, varies")
    return value.days * DAY + value.nanoseconds


def buckets_of(expression: Node, relation: Relation) -> Buckets | None:
    """The buckets, if the expression is one of those that rise with the flow's time in steps."""
    time = relation.flow.time
    if time is None or columns_in(expression) != [time]:
        return None
    if column_name(expression):
        return Buckets(time)
    dtype, tick = relation.flow.types[time], relation.flow.tick
    steps_of = _whole_steps if dtype.is_integer() else _steps
    if dtype == pl.Time or not (found := steps_of(expression, relation)):
        return None
    width, is_fixed = found
    label = relation.dtype(expression)
    if is_fixed and width % tick == 0 and _ORIGIN % tick == 0:
        return Buckets(time, width // tick, _ORIGIN // tick, (tick, tick_length(label)))
    sql, engine = (
        relation.portable(expression)._replace(result=arrow_type(label)),
        relation.context.engine,
    )

    months = _months_of(expression, relation)

    def labels_of(times: np.ndarray) -> np.ndarray:
        if months and np.abs(days := times // (DAY // tick)).max(initial=0) < _NEAR_DAYS:
            return starts_of_months(days, months) * (DAY // tick_length(label))
        rows = BatchTable.of({time: array_of(times, arrow_type(dtype), np.True_)}, sql.types).batch
        return words_of(evaluated(engine.evaluate, {"": sql}, rows)[""])

    cell = math.gcd(width, DAY) if dtype.is_temporal() else width
    return LabelledBuckets(time, 1 if cell % tick else cell // tick, labels_of=labels_of)


def _months_of(expression: Node, relation: Relation) -> int | None:
    """The length of its buckets, if they are whole months on the clock of the stored times."""
    context, name = relation.context, built_in_name(expression)
    in_zone = is_local(relation.flow.types[relation.flow.time or ""], context.engine.timezone)
    if name not in NAMES or len(expression["arguments"]) != 2 or in_zone:
        return None
    width = expression["arguments"][0]["expression"]
    if name != "time_bucket":
        return _MONTHS.get(str(context.constant(width, "the bucket's unit")).lower())
    span = context.constant(context.syntax.expression("x::INTERVAL", x=width), "the bucket's width")
    return None if span.days or span.nanoseconds or span.months > 120 else span.months


def constant_for(node: Node, relation: Relation) -> int | None:
    """The width of cells of time, from midnight, in which it stays the same. 0 is any width."""
    time, name = relation.flow.time or "", built_in_name(node)
    if time not in columns_in(node):
        return 0
    if column_name(node):
        return DAY if relation.flow.types[time] == pl.Date else None
    given = arguments(node) if name else []
    if name in ("date_part", "datepart") and len(given) == 2:
        name, given = given[0].get("literal", {}).get("text", "").lower(), given[1:]
    if name in _PARTS and list(map(column_name, given)) == [time]:
        return _PARTS[name]
    is_bucket = name in NAMES and len(given) == 2 and column_name(given[1])
    if is_bucket or (cast_type(node) == "DATE" and column_name(node["child"])):
        found = _steps(node, relation)
        return found and math.gcd(found[0], DAY)
    if node.get("type") in ("COMPARE_LESSTHAN", "COMPARE_GREATERTHANOREQUALTO"):
        is_clock = cast_type(node["left"]) == "TIME" and column_name(node["left"]["child"])
        if is_clock and (clock := clock_of(node["right"])) is not None:
            return math.gcd(clock, DAY)
    widths = [constant_for(child, relation) for child in children(node)]
    return None if None in widths else math.gcd(*filter(None, widths))


def _steps(expression: Node, relation: Relation) -> tuple[int, bool] | None:
    """The buckets' width and True, or else a width within which no bucket should start."""
    context, time = relation.context, relation.flow.time or ""
    in_zone = is_local(relation.flow.types[time], context.engine.timezone)
    calendar = ZONE_STEP if in_zone else DAY, False
    name, given = (
        built_in_name(expression),
        [a["expression"] for a in expression.get("arguments", ())],
    )
    if (inner := _relabelled(expression, relation)) and (found := _steps(inner, relation)):
        is_date = expression["class"] == "CAST" and in_zone
        return math.gcd(found[0], ZONE_STEP if is_date else DAY), False
    if cast_type(expression) == "DATE":
        name, given = "date_trunc", [string("day"), expression["child"]]
    elif name == "year":
        name, given = "date_trunc", [string("year"), *given]
    if (
        name not in NAMES
        or len(given) < 2
        or column_name(given[1]) != time
        or any(map(columns_in, given[2:]))
    ):
        return None
    if name != "time_bucket":
        unit = str(context.constant(given[0], "the bucket's unit")).lower().removesuffix("s")
        if unit not in _UNITS:
            return calendar if unit in _MONTHS else None
        is_fixed = not in_zone or _UNITS[unit] < _MINUTE
        return _UNITS[unit] if is_fixed else min(_UNITS[unit], ZONE_STEP), is_fixed
    as_interval = context.syntax.expression("x::INTERVAL", x=given[0])
    span = context.constant(as_interval, "the bucket's width")
    if not isinstance(span, Interval) or min(span) < 0 or not any(span):
        return None
    width = span.days * DAY + span.nanoseconds
    if given[2:]:
        return math.gcd(width, _MINUTE), False
    return calendar if span.months or (in_zone and not span.nanoseconds) else (width, True)


def _relabelled(expression: Node, relation: Relation) -> Node | None:
    """The bucket that an expression only casts to a date, or moves by a fixed length."""
    if cast_type(expression) == "DATE":
        return None if column_name(expression["child"]) else expression["child"]
    given = arguments(expression) if built_in_name(expression) in ("+", "-") else []
    if len(given) != 2 or columns_in(given[1]):
        return None
    shift = relation.context.constant(given[1], "the bucket's shift")
    return given[0] if isinstance(shift, Interval) and not shift.months else None


def _whole_steps(expression: Node, relation: Relation) -> tuple[int, bool] | None:
    """`time // n`, perhaps times a constant."""
    name = built_in_name(expression)
    if name not in ("//", "*"):
        return None
    inner, factor = arguments(expression)
    number = None if columns_in(factor) else relation.context.constant(factor, "the bucket's width")
    if type(number) is not int or number < 1 or not is_time(relation.dtype(expression)):
        return None
    if name == "*":
        return _whole_steps(inner, relation)
    return (number, False) if column_name(inner) else None
