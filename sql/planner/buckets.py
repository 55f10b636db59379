"""Buckets of time in a zone, where DuckDB's are wrong.

Its `time_bucket` starts days at UTC's midnight, and its `date_trunc` merges the hour that clocks
repeat. One expression has to serve every type of time, since only binding shows if it has a zone.
"""

import re

from .syntax import Node, Syntax, arguments, become, built_in_name

NAMES = ("time_bucket", "date_trunc", "datetrunc")
_LOCAL_DAYS = """CASE WHEN hour(width::INTERVAL) = 0 AND minute(width::INTERVAL) = 0
    AND microsecond(width::INTERVAL) = 0
    THEN cast_to_type(
        time_bucket(width, date_trunc('day', moment)::TIMESTAMP), time_bucket(width, moment)
    ) ELSE time_bucket(width, moment) END"""
_CLOCK = "moment::TIMESTAMPTZ::TIMESTAMP"
_SAME_OFFSET = f"""CASE WHEN typeof(moment) IN ('TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ_NS')
    THEN cast_to_type(
        moment::TIMESTAMPTZ - ({_CLOCK} - date_trunc(width, {_CLOCK})), date_trunc(width, moment)
    ) ELSE date_trunc(width, moment) END"""
_UNDER_A_DAY = re.compile(r"(to_|[\d. ]*)(hour|minute|(milli|micro)?second)s?", re.IGNORECASE)


def localise(call: Node, syntax: Syntax) -> None:
    name = built_in_name(call)
    if name not in NAMES or not len(arguments(call)) == len(call["arguments"]) == 2:
        return
    width, moment = arguments(call)
    written = width.get("function_name") or width.get("child", width).get("literal", {}).get("text")
    is_short = bool(_UNDER_A_DAY.fullmatch(written or ""))
    if is_short != (name == "time_bucket"):
        become(
            call,
            syntax.expression(
                _SAME_OFFSET if is_short else _LOCAL_DAYS, width=width, moment=moment
            ),
        )
