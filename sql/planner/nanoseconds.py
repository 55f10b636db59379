"""Casts that add or remove a zone, in which DuckDB rounds nanoseconds up into the next day.

Its own cannot be replaced. So such a time first goes to microseconds by a cast of ours, which cuts.
"""

import polars as pl

from .context import Context
from .syntax import Node, become, walk

# For a target: the type that DuckDB would round, and that type in microseconds.
_ZONED, _ZONELESS = ("TIMESTAMPTZ_NS", "TIMESTAMPTZ"), ("TIMESTAMP_NS", "TIMESTAMP")
TARGETS = {
    **dict.fromkeys(["timestamp", "datetime", "timestamp_us"], _ZONED),
    **dict.fromkeys(["timestamptz", "timestamp with time zone"], _ZONELESS),
}
# Only binding shows the type. It then drops the other branch.
_CUT = """CASE WHEN typeof(moment) = '{0}' THEN cast_to_type(moment::{1}, like_this)
    ELSE plain END"""


def may_have_a_target(image: bytes) -> bool:
    words = image.lower()
    return b"timestamp" in words or b"datetime" in words


def cut_in_casts(tree: Node, context: Context) -> None:
    nodes = list(walk(tree, into_queries=True))
    casts = [node for node in nodes if _target(node) in TARGETS and _may_be_a_time(node["child"])]
    if not casts or not any(_has_nanoseconds(node, context) for node in nodes):
        return
    for cast in reversed(casts):
        template, syntax = _CUT.format(*TARGETS[_target(cast)]), context.syntax
        plain = cast | {"alias": ""}
        like_this = plain | {"child": syntax.expression("NULL")}
        parts = {"moment": cast["child"], "like_this": like_this, "plain": plain}
        become(cast, syntax.expression(template, **parts))


def _target(node: Node) -> str:
    return node["type_expr"].get("type_name", "").lower() if node.get("class") == "CAST" else ""


def _may_be_a_time(value: Node) -> bool:
    """And one value, whose type does not come from the cast."""
    has_stars = any(node.get("class") == "STAR" for node in walk(value, into_queries=False))
    return not has_stars and value["class"] not in ("CONSTANT", "PARAMETER")


def _has_nanoseconds(node: Node, context: Context) -> bool:
    schema = context.schema(node["table_name"]) if "table_name" in node else None
    dtypes = schema.dtypes.values() if schema else ()
    return _target(node).endswith("_ns") or any(
        isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns" for dtype in dtypes
    )
