"""Buckets of whole days start at local midnight. DuckDB's `time_bucket` starts them at UTC's."""

import re

from .syntax import Node, Syntax, become, built_in_name

NAME = "time_bucket"
# One expression for every type of time, since only binding shows whether it has a zone.
_LOCAL = """CASE WHEN hour(width::INTERVAL) = 0 AND minute(width::INTERVAL) = 0
    AND microsecond(width::INTERVAL) = 0
    THEN cast_to_type(
        time_bucket(width, date_trunc('day', moment)::TIMESTAMP), time_bucket(width, moment)
    ) ELSE time_bucket(width, moment) END"""
_UNDER_A_DAY = re.compile(r"(to_|[\d. ]+)(hour|minute|(milli|micro)?second)s?", re.IGNORECASE)


def localise(call: Node, syntax: Syntax) -> None:
    if built_in_name(call) != NAME:
        return
    if [argument["name"] for argument in call["arguments"]] == ["", ""]:
        width, moment = (argument["expression"] for argument in call["arguments"])
        written = width.get("function_name") or width.get("child", width).get("literal", {}).get(
            "text"
        )
        if not _UNDER_A_DAY.fullmatch(written or ""):
            become(call, syntax.expression(_LOCAL, width=width, moment=moment))
