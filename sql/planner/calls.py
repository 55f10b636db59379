"""Rewriting calls of our aggregates, which need more than DuckDB tells a function.

A series function gets its sort keys as arguments. It then gathers in parallel, sorts only what is
out of order, and finishes many groups in one call.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ...engine.errors import DataError, QueryError
from ...engine.ml.model import Fit
from ...engine.registry import FUNCTIONS, Function, SeriesFunction
from ...partitions.schema import Schema
from ..native.aggregates import PRESORTED, SAME_KEY, SORT_KEY, TARGET_NAME, needs_order
from ..native.logical import NAME_OF_NEXT
from ..native.reading import DESCENDING, NULLS_FIRST
from .arrival import Arrival, Arrivals, Scope, with_ctes
from .syntax import (
    Node,
    Syntax,
    add_argument,
    children,
    expressions,
    is_query,
    our_function,
    string,
    walk,
)
from .tokens import Tokens

_BEFORE_A_TABLE = ("table", "view", "into", "exists", "copy")
_BEFORE_A_QUERY = ("(", "as", "explain", "analyze")
_CONSTRUCTORS = ("struct_pack", "row", "list_value", "array_value")


@dataclass(frozen=True)
class Strategy:
    # Whether DuckDB sorts each series, which is slower but takes any type.
    presort: bool = False
    # Whether hidden columns carry the order of arrival.
    track_arrival: bool = True


def _is_rewritten(function: Function | None) -> bool:
    return isinstance(function, SeriesFunction | Fit)


def rewrite(
    tokens: Tokens, syntax: Syntax, stored: Callable[[str], Schema | None], strategy: Strategy
) -> str | None:
    """The statement with its calls rewritten, or None if it has none.

    Only queries have a parse tree, so this finds those within any other statement. A call outside
    them all, such as in PIVOT's USING, is rewritten alone.
    """
    calls = [
        i
        for i, token in enumerate(tokens)
        if tokens.word(i + 1) == "("
        and tokens.word(i - 1) not in _BEFORE_A_TABLE
        and _is_rewritten(FUNCTIONS.get(token.value.lower()))
    ]
    parts, copied, i = [], 0, 0
    while calls and i <= calls[-1]:
        starts_query = i == 0 or tokens.word(i) in ("select", "with")
        starts_query |= tokens.word(i) == "from" and tokens.word(i - 1) in _BEFORE_A_QUERY
        stop = tokens.end_of_group(i + 2) + 1 if i in calls else tokens.end_of_group(i)
        tree = None
        if i in calls:
            tree = syntax.parse(f"SELECT {tokens.text(i, stop)}")
        elif starts_query and any(i < call < stop for call in calls):
            tree = syntax.parse(tokens.text(i, stop))
        if tree is None:
            if tokens.word(i) == "with":  # its CTEs may hide stored tables from what follows
                stored = _nothing_stored
            i += 1
            continue
        _Rewriter(syntax, stored, strategy).visit(tree, {})
        if i in calls:
            text = syntax.expression_text(tree["select_list"][0] | {"alias": ""})
        else:
            text = syntax.text(tree)
        parts += [tokens.text(copied, i), text]
        copied = i = stop
    return " ".join([*parts, tokens.text(copied)]).strip() if parts else None


def _nothing_stored(name: str) -> None:
    return None


class _Rewriter:
    def __init__(
        self, syntax: Syntax, stored: Callable[[str], Schema | None], strategy: Strategy
    ) -> None:
        self._syntax, self._strategy = syntax, strategy
        self._arrivals = Arrivals(syntax, stored)

    def visit(self, node: Node, scope: Scope) -> None:
        """Inner queries come first, so that what is added to them later is not taken for theirs."""
        is_select = node.get("type") == "SELECT_NODE"
        if is_select:
            self._keep_names(node)
        if is_query(node):
            scope = with_ctes(node, scope)
            for entry in list(node["cte_map"]["map"]):
                self.visit(entry["value"], scope[entry["key"].lower()].scope)
        for child in list(children(node)):
            if child is not node.get("cte_map"):
                self.visit(child, scope)
        own = expressions(node) if is_select else []
        unpacks = any(each["type"] == "OPERATOR_UNPACK" for each in own)
        for call in own:
            function = our_function(call)
            if isinstance(function, SeriesFunction):
                self._order(call, function.name, self._arrivals_for(call, node, scope))
            elif isinstance(function, Fit) and function.model.supervised:
                _guard_target(call, function.name)
            if unpacks and _is_rewritten(function):
                _spell_out_names(call)

    def _keep_names(self, select: Node) -> None:
        for item in select["select_list"]:
            has_call = any(_is_rewritten(our_function(node)) for node in walk(item, True))
            expands = any(node.get("class") == "STAR" for node in walk(item, False))
            if has_call and not expands and not item["alias"]:
                item["alias"] = self._syntax.expression_text(item)

    def _arrivals_for(self, call: Node, select: Node, scope: Scope) -> list[Arrival]:
        over_groups = call["class"] == "WINDOW" and self._arrivals.aggregates(select)
        if over_groups or not self._strategy.track_arrival:
            return []
        return self._arrivals.within(select, scope)

    def _order(self, call: Node, name: str, arrivals: list[Arrival]) -> None:
        if call["distinct"]:
            raise QueryError(f"{name} takes a series in order, which cannot be DISTINCT")
        is_window = call["class"] == "WINDOW"
        own = call["arg_orders"] if is_window else call["order_bys"]["orders"]
        keys: list[Node] = list(own or (call["orders"] if is_window else ()))
        if not keys:
            timed = [arrival for arrival in arrivals if arrival.is_timed]
            if len(timed) != 1:
                raise needs_order(name)
            arrivals = sorted(arrivals, key=lambda arrival: not arrival.is_timed)
            if timed[0].key:
                add_argument(call, SAME_KEY, timed[0].key)
        if is_window and "ROWS" in call["start"] + call["end"]:
            call["orders"] += _ties(call["orders"], arrivals)
        presort = self._strategy.presort and bool(keys)
        keys += _ties(keys, arrivals)
        if presort:
            own[:] = keys + [_sort_key(a["expression"]) for a in call["arguments"][:1]]
            add_argument(call, PRESORTED, string(""))
            return
        own.clear()
        for position, key in enumerate(keys):
            flags = DESCENDING * (key["type"] == "DESCENDING")
            flags |= NULLS_FIRST * (key["null_order"] in ("NULLS_FIRST", "NULLS FIRST"))
            add_argument(call, f"{SORT_KEY} {position} {flags}", key["expression"])


def _sort_key(expression: Node, direction: str = "ASCENDING") -> Node:
    return {"type": direction, "null_order": "ORDER_DEFAULT", "expression": expression}


def _ties(keys: list[Node], arrivals: list[Arrival]) -> list[Node]:
    """Sort keys that settle ties by arrival, backwards if the series runs backwards."""
    direction = "DESCENDING" if keys and keys[-1]["type"] == "DESCENDING" else "ASCENDING"
    return [_sort_key(arrival.row, direction) for arrival in arrivals]


def _spell_out_names(call: Node) -> None:
    """DuckDB forgets the names of arguments in an expression that has `*COLUMNS(…)`."""
    named = [argument for argument in call["arguments"] if argument["name"]]
    call["arguments"] = [argument for argument in call["arguments"] if not argument["name"]]
    for argument in named:
        add_argument(call, "", string(NAME_OF_NEXT + argument["name"]))
        add_argument(call, "", argument["expression"])


def _guard_target(call: Node, name: str) -> None:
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
