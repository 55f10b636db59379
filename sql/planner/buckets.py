"""Buckets of whole days start at local midnight. DuckDB's `time_bucket` starts them at UTC's."""

from ..native.logical import HIDDEN, quoted
from .syntax import Node

NAME = "time_bucket"
_MACRO = f"{HIDDEN}{NAME}"
_ZONED = """CASE WHEN hour(width) = 0 AND minute(width) = 0 AND microsecond(width) = 0
    THEN time_bucket(width, moment::TIMESTAMPTZ, current_setting('TimeZone'))
    ELSE time_bucket(width, moment::TIMESTAMPTZ) END"""
_BODIES = {
    "TIMESTAMPTZ": _ZONED,
    "TIMESTAMPTZ_NS": _ZONED,
    "TIMESTAMP": "time_bucket(width, moment)",
    "DATE": "time_bucket(width, moment)",
}
# A macro, because only binding shows whether a time has a zone.
DEFINITION = f"CREATE MACRO {quoted(_MACRO)}" + ", ".join(
    f"(width INTERVAL, moment {kind}) AS {body}" for kind, body in _BODIES.items()
)


def localise(call: Node) -> None:
    is_plain = not call["schema"] and [a["name"] for a in call["arguments"]] == ["", ""]
    if is_plain and call["function_name"].lower() == NAME:
        call.update(function_name=_MACRO, qualified_name={"path": ["memory", "main", _MACRO]})
        call.update(catalog="memory", schema="main")
