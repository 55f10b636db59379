"""Filters that compare a column with literals, which are understood without asking DuckDB."""

import datetime as dt
import math
import re
from fractions import Fraction

import numpy as np
import polars as pl

from ....engine.arrays import DAY
from ....engine.ticks.sifting import Bounds
from ....engine.ticks.words import sortable
from ....partitions.pieces import EARLIEST, LATEST, Selection
from ...flows.flow import Flow, Types
from ...flows.translation import is_local
from ..syntax import Node
from .trees import column_name

_DAY = r"(1[7-9]|2[01])\d\d-\d\d-\d\d"  # within the range of every type of time
_MOMENT = rf"{_DAY}([ T]([01]\d|2[0-3]):\d\d:\d\d(\.\d{{1,3}})?)?"
_IS_DAY, _IS_MOMENT = (re.compile(each, re.ASCII).fullmatch for each in (_DAY, _MOMENT))
# It has few enough digits to become the nearest double, and to be compared with any short decimal.
_NUMBER = r"-?(\d{1,15}|(?=.{2,16}$)\d*\.\d*)"
_SHORT_DIGITS = 18
# How far from its literal the first and the last value that pass a comparison lie, if anywhere.
_ENDS = {
    "COMPARE_EQUAL": (0, 0),
    "COMPARE_GREATERTHAN": (1, None),
    "COMPARE_GREATERTHANOREQUALTO": (0, None),
    "COMPARE_LESSTHAN": (None, -1),
    "COMPARE_LESSTHANOREQUALTO": (None, 0),
}


def sides_of(condition: Node) -> list[Node]:
    parts = ("left", "right", "input", "lower", "upper")
    return condition.get("children") or [condition[name] for name in parts if name in condition]


def _compared(condition: Node) -> tuple[str | None, list[Node]]:
    """The column that it starts with, and the literals that follow. Other things are empty."""
    given = sides_of(condition)
    return column_name(given[0]) if given else None, [each.get("literal", {}) for each in given[1:]]


def spelled_out(flow: Flow, condition: Node, timezone: str) -> Selection | None:
    """Exactly the rows that pass it."""
    kind, given = condition["type"], sides_of(condition)
    if len(given) < 2:
        return None
    types = [_cast_of(x) if x["class"] == "CAST" else "" for x in given]
    sides = [x["child"] if cast else x for x, cast in zip(given, types, strict=True)]
    subject, literals = column_name(sides[0]), [x.get("literal", {}) for x in sides[1:]]
    if not subject or any(each.get("kind") != "STRING" for each in literals):
        return None
    texts = [each["text"] for each in literals]
    if subject == flow.key and flow.types[subject] == pl.String and not any(types):
        return Selection(frozenset(texts)) if kind in ("COMPARE_EQUAL", "COMPARE_IN") else None
    if subject != flow.time or not flow.skips_times or kind not in (*_ENDS, "COMPARE_BETWEEN"):
        return None
    dtype = flow.types[subject]
    if dtype not in (pl.Date, pl.Datetime) or is_local(dtype, timezone):
        return None
    is_by_day = dtype == pl.Date or types[0] == "DATE"
    if types[0] == "TIMESTAMP" or (is_by_day and "TIMESTAMP" in types):
        return None
    for text, cast in zip(texts, types[1:], strict=True):
        if not (_IS_DAY if is_by_day or cast == "DATE" else _IS_MOMENT)(text):
            return None
    tick = flow.tick
    try:
        first, last = _nanoseconds(texts[0]) // tick, _nanoseconds(texts[-1]) // tick
    except ValueError:
        return None
    # A cast to a date may cut the nanoseconds of a time before 1970 upwards.
    if types[0] and min(first, last) <= 0:
        return None
    ticks = DAY // tick if is_by_day else 1
    low, high = _ENDS.get(kind, (0, 0))
    return Selection.between(
        EARLIEST if low is None else first + low * ticks,
        LATEST if high is None else last + (high + 1) * ticks - 1,
    )


def _cast_of(node: Node) -> str:
    """DATE or TIMESTAMP, if the cast is a plain one to that."""
    target = node["type_expr"]
    name = "" if target.get("children") else target.get("type_name", "").upper()
    return name if name in ("DATE", "TIMESTAMP") else ""


def _nanoseconds(text: str) -> int:
    since_epoch = dt.datetime.fromisoformat(text) - dt.datetime(1970, 1, 1)
    return since_epoch // dt.timedelta(microseconds=1) * 1000


def bounds_of(conditions: list[Node], types: Types) -> tuple[tuple[str, Bounds], ...]:
    """Those of each column, if that is all that the conditions say."""
    found: dict[str, Bounds] = {}
    for condition in conditions:
        kind, (name, literals) = condition["type"], _compared(condition)
        if (
            not name
            or kind not in (*_ENDS, "COMPARE_BETWEEN")
            or not all(map(_is_number, literals))
        ):
            return ()
        first, last = (_words_around(literals[i]["text"], types[name]) for i in (0, -1))
        if not (first and last):
            return ()
        (low, high), known = _ENDS.get(kind, (0, 0)), found.get(name, Bounds(EARLIEST, LATEST))
        low = EARLIEST if low is None else first[1] + 1 if low else first[0]
        high = LATEST if high is None else last[0] - 1 if high else last[1]
        low, high = max(low, known.low), min(high, known.high)
        found[name] = Bounds(low, high) if low <= high else Bounds(1, 0)
    return tuple(found.items())


def _is_number(literal: Node) -> bool:
    is_numeric = literal.get("kind") in ("INTEGER", "NUMERIC")
    return is_numeric and bool(re.fullmatch(_NUMBER, literal["text"], re.ASCII))


def _words_around(text: str, dtype: pl.DataType) -> tuple[int, int] | None:
    """The least word that is not below the number, and the greatest that is not above it."""
    if dtype == pl.Float64:
        ends = np.array([float(text) or -0.0, float(text) or 0.0]).view(np.int64).tolist()
        return sortable(ends[0], True), sortable(ends[1], True)
    is_short = isinstance(dtype, pl.Decimal) and (dtype.precision or 38) <= _SHORT_DIGITS
    if not (is_short or dtype in (pl.Int32, pl.Int64)):
        return None
    number = Fraction(text) * 10 ** getattr(dtype, "scale", 0)
    return math.ceil(number), math.floor(number)
