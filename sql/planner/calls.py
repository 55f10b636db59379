"""Rewriting calls of our aggregates, which need more than DuckDB tells a function.

A series function gets its sort keys as arguments. It then gathers in parallel, sorts only what is
out of order, and finishes many groups in one call.
"""

from ...engine.errors import DataError, OptionError, QueryError
from ...engine.registry import Function
from ...engine.rows import RowFunction
from ...engine.series_functions import SeriesFunction
from ..native import planned, row_results
from ..native.aggregates import PRESORTED, SAME_KEY, SORT_KEY, TARGET_NAME, TIME, needs_order
from ..native.logical import NAME_OF_NEXT, quoted
from ..native.reading import DESCENDING, NULLS_FIRST
from .arrival import Arrival
from .syntax import Node, Syntax, add_argument, arguments, become, copied, sort_key, string, walk
from .ties import by_arrival, counts_rows

_CONSTRUCTORS = ("struct_pack", "row", "list_value", "array_value")


def pass_order(call: Node, function: Function, arrivals: list[Arrival], presort: bool) -> None:
    name = function.name
    if call["distinct"]:
        raise QueryError(f"{name} takes a series in order, which cannot be DISTINCT")
    is_window = call["class"] == "WINDOW"
    own = call["arg_orders"] if is_window else call["order_bys"]["orders"]
    keys: list[Node] = list(own or (call["orders"] if is_window else ()))
    weighs = isinstance(function, SeriesFunction) and function.needs_times
    if not keys:
        timed = [arrival for arrival in arrivals if arrival.time]
        if len(timed) != 1:
            raise needs_order(function)
        arrivals = sorted(arrivals, key=lambda arrival: not arrival.time)
        if timed[0].key:
            add_argument(call, SAME_KEY, timed[0].key)
        if weighs:
            # With keys of its own, a group is not one series of the table's.
            if not timed[0].times or len(arguments(call)) > 1:
                raise needs_order(function)
            keys, presort = [sort_key(copied(timed[0].times))], False
    if weighs or isinstance(function, RowFunction):
        add_argument(call, f"{TIME} {_flags(keys[0])}", copied(keys[0]["expression"]))
    if is_window and counts_rows(call):
        call["orders"] += by_arrival(call["orders"], arrivals)
    presort &= bool(keys)
    keys += by_arrival(keys, arrivals)
    if presort:
        own[:] = keys + [sort_key(a["expression"]) for a in call["arguments"] if not a["name"]]
        add_argument(call, PRESORTED, string(""))
        return
    own.clear()
    pass_keys(call, keys)


def pass_keys(call: Node, keys: list[Node]) -> None:
    for position, key in enumerate(keys):
        add_argument(call, f"{SORT_KEY} {position} {_flags(key)}", key["expression"])


def _flags(key: Node) -> int:
    is_first = key["null_order"] in ("NULLS_FIRST", "NULLS FIRST")
    return DESCENDING * (key["type"] == "DESCENDING") | NULLS_FIRST * is_first


def fetch_by_row(
    call: Node, function: RowFunction[...], arrivals: list[Arrival], presort: bool, syntax: Syntax
) -> None:
    """Turn the call into an aggregate of its partition, from which each row takes its result."""
    keys = call["orders"]
    values = [sort_key(argument["expression"]) for argument in call["arguments"][:1]]
    number = syntax.expression("row_number() OVER ()")
    number.update(
        copied(
            {"partitions": call["partitions"], "orders": keys + by_arrival(keys, arrivals) + values}
        )
    )
    whole = call | {"orders": [], "arg_orders": keys, "alias": ""}
    whole.update(start="UNBOUNDED_PRECEDING", end="UNBOUNDED_FOLLOWING")
    pass_order(whole, function, arrivals, presort)
    template = f"{quoted(row_results.FUNCTION)}(place + number - 1)"
    become(call, syntax.expression(template, place=whole, number=number))


def spell_out_names(call: Node) -> None:
    """DuckDB forgets the names of arguments in an expression that has `*COLUMNS(…)`."""
    named = [argument for argument in call["arguments"] if argument["name"]]
    call["arguments"] = [argument for argument in call["arguments"] if not argument["name"]]
    for argument in named:
        add_argument(call, "", string(NAME_OF_NEXT + argument["name"]))
        add_argument(call, "", argument["expression"])


def call_by_name(call: Node, name: str, generic: str) -> None:
    """See `planned`."""
    call["function_name"] = generic
    if "qualified_name" in call:
        call["qualified_name"]["path"][-1] = generic
    add_argument(call, planned.CALLED, string(name))


def guard_options(call: Node, function: Function) -> None:
    for argument in call["arguments"][len(function.required) :]:
        name = argument["expression"].get("left", {}).get("column_names", [""])[0].lower()
        if not argument["name"] and name in function.options.by_name:
            raise OptionError(f"{function.name}: write the option as {name} := value")


def guard_target(call: Node, name: str) -> None:
    if len(call["arguments"]) < 2:
        return
    features, target = (argument["expression"] for argument in call["arguments"][:2])
    if target["class"] != "COLUMN_REF":
        return
    *table, column = (part.lower() for part in target["column_names"])
    listed = [argument["expression"] for argument in features.get("arguments", ())]
    if not listed or any(node.get("class") == "STAR" for node in walk(features, False)):
        # Only binding shows which fields these features have.
        if not table or table == [part.lower() for part in features.get("column_names", table)]:
            add_argument(call, TARGET_NAME, string(target["column_names"][-1]))
        return
    for feature in listed if features["function_name"] in _CONSTRUCTORS else ():
        *its_table, its_column = (part.lower() for part in feature.get("column_names", [""]))
        if its_column == column and (its_table == table or not its_table or not table):
            shown = target["column_names"][-1]
            raise DataError(f"{name}: the target {shown!r} is also among the features")
