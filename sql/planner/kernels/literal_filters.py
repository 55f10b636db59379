"""Filters that give keys or times as plain text, and so narrow a flow without asking DuckDB."""

import datetime as dt
import re

import polars as pl

from ....partitions.pieces import EARLIEST, LATEST, Selection
from ...flows.flow import Flow
from ..syntax import Node
from .trees import column_name

_DAY = r"(1[7-9]|2[01])\d\d-\d\d-\d\d"  # within the range of every type of time
_MOMENT = rf"{_DAY}([ T]([01]\d|2[0-3]):\d\d:\d\d(\.\d{{1,3}})?)?"
# How far from its value the first and the last time that pass a comparison lie, if anywhere.
_ENDS = {
    "COMPARE_EQUAL": (0, 0),
    "COMPARE_GREATERTHAN": (1, None),
    "COMPARE_GREATERTHANOREQUALTO": (0, None),
    "COMPARE_LESSTHAN": (None, -1),
    "COMPARE_LESSTHANOREQUALTO": (None, 0),
}


def spelled_out(flow: Flow, condition: Node, timezone: str) -> Selection | None:
    """Exactly the rows that pass it."""
    parts = ("left", "right", "input", "lower", "upper")
    given = condition.get("children") or [condition[name] for name in parts if name in condition]
    kind, subject = condition["type"], column_name(given[0]) if given else None
    literals = [each.get("literal", {}) for each in given[1:]]
    if not subject or any(each.get("kind") != "STRING" for each in literals):
        return None
    texts = [each["text"] for each in literals]
    if subject == flow.key and flow.types[subject] == pl.String:
        return Selection(frozenset(texts)) if kind in ("COMPARE_EQUAL", "COMPARE_IN") else None
    if subject != flow.time or not flow.skips_times or kind not in (*_ENDS, "COMPARE_BETWEEN"):
        return None
    dtype = flow.types[subject]
    if dtype not in (pl.Date, pl.Datetime) or (
        getattr(dtype, "time_zone", None) and timezone != "UTC"
    ):
        return None
    if not all(re.fullmatch(_DAY if dtype == pl.Date else _MOMENT, t, re.ASCII) for t in texts):
        return None
    try:
        first, last = (_nanoseconds(text) // flow.tick for text in (texts[0], texts[-1]))
    except ValueError:
        return None
    low, high = _ENDS.get(kind, (0, 0))
    return Selection.between(
        EARLIEST if low is None else first + low, LATEST if high is None else last + high
    )


def _nanoseconds(text: str) -> int:
    since_epoch = dt.datetime.fromisoformat(text) - dt.datetime(1970, 1, 1)
    return since_epoch // dt.timedelta(microseconds=1) * 1000
