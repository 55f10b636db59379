"""Making DuckDB's own operations follow the order of arrival where rows tie.

Ticks often share a time. DuckDB then takes any of them for a bar's close, a `lag` or an as-of
join, and which one can change with the threads.
"""

from collections.abc import Callable, Collection, Iterable

import polars as pl

from ...partitions.schema import Schema
from ..native.logical import quoted
from .arrival import Arrival, name_of, replace_source, sources
from .syntax import Node, Syntax, column, conjuncts, copied, sort_key, walk

IN_ORDER = ("first", "last", "list", "array_agg", "string_agg", "group_concat", "listagg")
AT_LOWEST, AT_HIGHEST = ("arg_min", "argmin", "min_by"), ("arg_max", "argmax", "max_by")
AT_EXTREME = (*AT_LOWEST, *AT_HIGHEST, "arg_min_null", "arg_max_null")
# A data frame names no time, so any column of these types counts as that.
TIMES_OF_FRAMES = pl.Date, pl.Datetime, pl.Time
_BY_POSITION = ("WINDOW_LAG", "WINDOW_LEAD", "WINDOW_ROW_NUMBER", "WINDOW_NTILE")
_BY_RANK = ("WINDOW_RANK", "WINDOW_RANK_DENSE", "WINDOW_PERCENT_RANK", "WINDOW_CUME_DIST")
_LOOKING_BACK = ("COMPARE_GREATERTHAN", "COMPARE_GREATERTHANOREQUALTO")
_LOOKING_AHEAD = ("COMPARE_LESSTHAN", "COMPARE_LESSTHANOREQUALTO")

# Asking for the arrivals adds their columns to the query, so it waits until they are needed.
Ask = Callable[[], list[Arrival]]
# Whether a source is known to have a column of that name.
HasColumn = Callable[[Node, str], bool]


def is_time(expression: Node, times: Collection[str]) -> bool:
    return expression.get("column_names", [""])[-1].lower() in times


def names_of_times(schemas: Iterable[Schema], nodes: list[Node]) -> set[str]:
    """Those under which a query knows a table's time. Any of a data frame's can be that."""
    times = {
        each.name.lower()
        for schema in schemas
        for each in schema.columns
        if each == schema.time or (not schema.id and each.dtype in TIMES_OF_FRAMES)
    }
    for node in [*nodes, *reversed(nodes)]:
        if is_time(node, times) and node["alias"]:
            times.add(node["alias"].lower())
    return times


def by_arrival(keys: list[Node], arrivals: list[Arrival]) -> list[Node]:
    """Sort keys that settle ties by arrival, backwards if the time, or else the last key, is."""
    times = {arrival.time.lower() for arrival in arrivals if arrival.time}
    leading = [key for key in keys if is_time(key["expression"], times)] or keys[-1:]
    direction = "DESCENDING" if leading and leading[0]["type"] == "DESCENDING" else "ASCENDING"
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
    takes_one = picks
    picks &= whole or (from_start and kind == "WINDOW_FIRST_VALUE" and not window["ignore_nulls"])
    picks &= window["exclude_clause"] == "NO_OTHER"
    if own := window["arg_orders"]:
        # The call orders its own frame, whose peers another key of the window's would change.
        if kind not in _BY_RANK and not window["distinct"]:
            own += by_arrival(own, ask())
        picks = False
    elif kind in _BY_POSITION:  # these ignore the frame, and a RANGE allows only one key
        window.update(start="UNBOUNDED_PRECEDING", end="CURRENT_ROW_RANGE")
        window.update(start_expr=None, end_expr=None)
        picks = True
    if window["orders"] and (picks or counts_rows(window)):
        window["orders"] += by_arrival(window["orders"], ask())
    elif (
        window["orders"] and takes_one and not own and (ties := by_arrival(window["orders"], ask()))
    ):
        own += copied(window["orders"]) + ties


def settle_aggregate(call: Node, ask: Ask) -> None:
    keys = call["order_bys"]["orders"]
    in_order = call["function_name"].lower() in IN_ORDER and not call["distinct"]
    if in_order and (keys or all(arrival.orders_its_rows for arrival in ask())):
        keys += by_arrival(keys, ask())


def settle_extreme(call: Node, ask: Ask, times: Collection[str], syntax: Syntax) -> None:
    for extreme in call["arguments"][1:2]:
        moment = extreme["expression"]
        if is_time(moment, times) and (arrivals := ask()):
            own = [a for a in arrivals if a.row["column_names"][0] in moment["column_names"][:-1]]
            both = "CASE WHEN moment IS NOT NULL THEN (moment, number) END"
            extreme["expression"] = syntax.expression(
                both, moment=moment, number=(own or arrivals)[0].row
            )


def settle_result_order(select: Node, ask: Ask, times: Collection[str]) -> None:
    """Where it sorts by a time, or by anything that chooses the rows of a DISTINCT ON."""
    positions = {str(i): item for i, item in enumerate(select["select_list"], 1)}
    has_star = any(item["class"] == "STAR" for item in positions.values())

    def may_be_time(key: Node) -> bool:
        if key["class"] != "CONSTANT":
            return is_time(key, times)
        return bool(times) and (
            has_star or is_time(positions.get(key["literal"].get("text"), {}), times)
        )

    def item_of(key: Node) -> Node:
        return positions.get(key.get("literal", {}).get("text"), key) | {"alias": ""}

    distinct = [item_of(x) for m in select["modifiers"] for x in m.get("distinct_on_targets", ())]

    def chooses_a_row(key: Node) -> bool:
        return bool(distinct) and key["class"] != "STAR" and item_of(key) not in distinct

    for keys in (modifier.get("orders", []) for modifier in select["modifiers"]):
        choosing = [key for key in keys if chooses_a_row(key["expression"])]
        timed = [key for key in choosing or keys if may_be_time(key["expression"])]
        if timed or choosing:
            keys += by_arrival(timed or choosing, ask())


def settle_as_of_joins(join: Node, ask: Ask, has_column: HasColumn, syntax: Syntax) -> None:
    """Of the right side's rows that the condition cannot tell apart, keep only the nearest.

    That is the last to arrive when looking back in time, and the first when looking ahead.
    """
    if join["type"] != "JOIN":
        return
    for side in ("left", "right"):
        settle_as_of_joins(join[side], ask, has_column, syntax)
    right = join["right"]
    is_as_of = join["ref_type"] == "ASOF" and join["join_type"] in ("INNER", "LEFT")
    if not is_as_of or right["type"] == "JOIN":
        return
    hidden = [arrival.row["column_names"] for arrival in ask()]
    rows = [quoted(name) for source, name in hidden if source == name_of(right)]
    keys, looks_ahead = [column(name) for name in join["using_columns"]], False
    for part in reversed(conjuncts(join["condition"])):
        names = right_columns(part, join, has_column)
        if None in names:
            return
        # A condition on the right side alone tells rows apart only by being true or not.
        keys += [part] if all(names) else [column(name) for name in names if name]
        if part["type"] in _LOOKING_BACK + _LOOKING_AHEAD:
            left, other = (
                right_columns(part[side], join, has_column) for side in ("left", "right")
            )
            if (
                left
                and other
                and {all(left), all(other)} == {any(left), any(other)} == {True, False}
            ):
                looks_ahead = (part["type"] in _LOOKING_AHEAD) == all(other)
    if rows and keys:
        order = ", ".join(row if looks_ahead else f"{row} DESC" for row in rows)
        query = f"FROM (FROM source QUALIFY row_number() OVER (ORDER BY {order}) = 1)"
        nearest = syntax.query(query)["from_table"]
        select = nearest["subquery"]["node"]
        select["from_table"], select["qualify"]["left"]["partitions"] = dict(right), keys
        replace_source(right, nearest)


def right_columns(expression: Node, join: Node, has_column: HasColumn) -> list[str | None]:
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
