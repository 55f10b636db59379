"""Rewriting calls of the functions that take whole columns in order."""

from ...engine.errors import QueryError
from ...engine.in_order import InOrder, PerRow
from ..native import planned
from ..native.aggregates import PRESORTED
from . import calls
from .syntax import Node, Syntax, add_argument, arguments, become, copied, sort_key, string
from .ties import Ask, by_arrival, counts_rows


def rewrite(
    call: Node, function: InOrder, ask: Ask, unpacks: bool, presort: bool, syntax: Syntax
) -> None:
    is_window = call["class"] == "WINDOW"
    own = call["arg_orders"] if is_window else call["order_bys"]["orders"]
    keys: list[Node] = copied(own or (call["orders"] if is_window else []))
    if keys and call["distinct"]:
        raise QueryError(f"{function.name} takes its rows in order, which cannot be DISTINCT")
    # Rows that tie on every key fall in order of their values, never of their threads.
    values = [sort_key(x) for x in copied(arguments(call)) if x["class"] != "CONSTANT"]
    calls.guard_options(call, function)
    if function.arguments[:2] == ("features", "target"):
        calls.guard_target(call, function.name)
    if keys:
        keys += by_arrival(keys, ask())
        if presort:
            own[:] = keys + values
            add_argument(call, PRESORTED, string(""))
        else:
            own.clear()
            calls.pass_keys(call, copied(keys))
    if is_window and call["orders"] and counts_rows(call):
        call["orders"] += by_arrival(call["orders"], ask())
    if not arguments(call):
        add_argument(call, planned.FILLER, string(""))
    if function.is_users:
        calls.call_by_name(call, function.name, planned.AGGREGATE)
    if unpacks:
        calls.spell_out_names(call)
    if isinstance(function, PerRow):
        _fetch_by_row(call, keys + values, syntax)


def _fetch_by_row(call: Node, keys: list[Node], syntax: Syntax) -> None:
    number = syntax.expression("row_number() OVER ()")
    number.update(copied({"partitions": call["partitions"], "orders": keys}))
    whole = call | {"orders": [], "alias": ""}
    whole.update(start="UNBOUNDED_PRECEDING", end="UNBOUNDED_FOLLOWING")
    fetch = syntax.expression(f"{planned.SCALAR}(whole, number)", whole=whole, number=number)
    add_argument(fetch, planned.CALLED, string(planned.ROW_VALUE))
    if any(not argument["name"] for argument in call["arguments"][-1:]):  # names are spelled out
        calls.spell_out_names(fetch)
    become(call, fetch)
