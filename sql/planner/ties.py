"""Making DuckDB's own operations follow the order of arrival where rows tie.

Ticks often share a time. DuckDB then takes any of them for a bar's close, a `lag` or an as-of
join, and which one can change with the threads.
"""

from collections.abc import Callable

from ..native.logical import quoted
from .arrival import Arrival, name_of, replace_source, sources
from .syntax import Node, Syntax, sort_key, walk

IN_ORDER = ("first", "last", "list", "array_agg", "string_agg", "group_concat", "listagg")
AT_EXTREME = ("arg_min", "arg_max", "argmin", "argmax", "min_by", "max_by")
_BY_POSITION = ("WINDOW_LAG", "WINDOW_LEAD", "WINDOW_ROW_NUMBER", "WINDOW_NTILE")
_BY_RANK = ("WINDOW_RANK", "WINDOW_RANK_DENSE", "WINDOW_PERCENT_RANK", "WINDOW_CUME_DIST")
_LOOKING_BACK = ("COMPARE_GREATERTHAN", "COMPARE_GREATERTHANOREQUALTO")
_LOOKING_AHEAD = ("COMPARE_LESSTHAN", "COMPARE_LESSTHANOREQUALTO")
# Of (all columns are the right side's, any is), for the two sides of the as-of inequality.
_OPPOSITE = [(False, False), (True, True)]

# Asking for the arrivals adds their columns to the query, so it waits until they are needed.
Ask = Callable[[], list[Arrival]]


def by_arrival(keys: list[Node], arrivals: list[Arrival]) -> list[Node]:
    """Sort keys that settle ties by arrival, backwards if the last key runs backwards."""
    direction = "DESCENDING" if keys and keys[-1]["type"] == "DESCENDING" else "ASCENDING"
    return [sort_key(arrival.row, direction) for arrival in arrivals]


def counts_rows(window: Node) -> bool:
    """Whether a window's frame is counted in rows, and so depends on the order of ties."""
    peers_matter = window["exclude_clause"] in ("GROUP", "TIES") or window["type"] in _BY_RANK
    return "ROWS" in window["start"] + window["end"] and not peers_matter


def settle_window(window: Node, ask: Ask) -> None:
    kind, start, end = window["type"], window["start"], window["end"]
    whole = (start, end) == ("UNBOUNDED_PRECEDING", "UNBOUNDED_FOLLOWING")
    from_start = start == "UNBOUNDED_PRECEDING" and end == "CURRENT_ROW_RANGE"
    picks = kind in ("WINDOW_FIRST_VALUE", "WINDOW_LAST_VALUE", "WINDOW_NTH_VALUE")
    picks &= whole or (from_start and kind == "WINDOW_FIRST_VALUE" and not window["ignore_nulls"])
    picks &= window["exclude_clause"] == "NO_OTHER"
    if window["orders"] and (kind in _BY_POSITION or picks or counts_rows(window)):
        window["orders"] += by_arrival(window["orders"], ask())


def settle_aggregate(call: Node, ask: Ask, syntax: Syntax) -> None:
    name, keys = call["function_name"].lower(), call["order_bys"]["orders"]
    if name in IN_ORDER and not call["distinct"]:
        if keys or not any(arrival.is_sorted_anew for arrival in ask()):
            keys += by_arrival(keys, ask())
    elif name in AT_EXTREME and len(call["arguments"]) == 2:
        extreme = call["arguments"][1]
        if arrival := _timed_by(extreme["expression"], ask):
            both = "CASE WHEN moment IS NOT NULL THEN (moment, number) END"
            parts = {"moment": extreme["expression"], "number": arrival.row}
            extreme["expression"] = syntax.expression(both, **parts)


def settle_result_order(select: Node, ask: Ask) -> None:
    """For a result that is ordered by time, and whose rows are those of its sources."""
    for modifier in select["modifiers"]:
        keys = modifier.get("orders", [])
        if any(_timed_by(key["expression"], ask) for key in keys):
            keys += by_arrival(keys, ask())


def _timed_by(expression: Node, ask: Ask) -> Arrival | None:
    if expression["class"] != "COLUMN_REF":
        return None
    *table, name = (part.lower() for part in expression["column_names"])
    for arrival in ask():
        source = arrival.row["column_names"][0].lower()
        if (arrival.time or "").lower() == name and table[-1:] in ([], [source]):
            return arrival
    return None


def settle_as_of_joins(
    join: Node, ask: Ask, has_column: Callable[[Node, str], bool], syntax: Syntax
) -> None:
    """Of the right side's rows that the condition cannot tell apart, keep only the nearest.

    That is the last to arrive when looking back in time, and the first when looking ahead.
    """
    if join["type"] != "JOIN":
        return
    settle_as_of_joins(join["left"], ask, has_column, syntax)
    right = join["right"]
    is_as_of = join["ref_type"] == "ASOF" and join["join_type"] in ("INNER", "LEFT")
    if not is_as_of or right["type"] == "JOIN":
        return
    hidden = [arrival.row["column_names"] for arrival in ask()]
    rows = [quoted(name) for source, name in hidden if source == name_of(right)]
    names, looks_ahead = join["using_columns"], False
    if condition := join["condition"]:
        names = _right_columns(condition, join, has_column)
        for part in reversed(condition.get("children", [condition])):
            if part["type"] in _LOOKING_BACK + _LOOKING_AHEAD:
                sides = [_right_columns(part[side], join, has_column) for side in ("left", "right")]
                if sorted((all(side) and bool(side), any(side)) for side in sides) == _OPPOSITE:
                    looks_ahead = (part["type"] in _LOOKING_AHEAD) == any(sides[1])
    if rows and any(names) and None not in names:
        keys = ", ".join(quoted(name) for name in dict.fromkeys(names) if name)
        order = ", ".join(row if looks_ahead else f"{row} DESC" for row in rows)
        rank = f"row_number() OVER (PARTITION BY {keys} ORDER BY {order})"
        nearest = syntax.query(f"FROM (FROM source QUALIFY {rank} = 1)")["from_table"]
        nearest["subquery"]["node"]["from_table"] = dict(right)
        replace_source(right, nearest)


def _right_columns(
    expression: Node, join: Node, has_column: Callable[[Node, str], bool]
) -> list[str | None]:
    """For each column: its name if it is the right side's, "" if the left's, else None."""
    found = []
    for parts in (
        node["column_names"] for node in walk(expression, True) if "column_names" in node
    ):
        owners = [(source, source is join["right"]) for source in sources(join)]
        named = [is_right for s, is_right in owners if name_of(s).lower() == parts[0].lower()]
        if len(parts) > 1 and named:
            found.append(parts[1] if named[-1] else "")
        elif holders := [is_right for source, is_right in owners if has_column(source, parts[0])]:
            found.append(parts[0] if holders[-1] else "")
        else:
            found.append(None)
    return found
