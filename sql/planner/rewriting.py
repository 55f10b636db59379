"""Finding the queries in a statement, and rewriting the parts of them that depend on order."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from ...engine.ml.model import Fit
from ...engine.registry import FUNCTIONS, SeriesFunction
from ...partitions.schema import Schema
from . import buckets, calls, ties
from .arrival import Arrival, Arrivals, Scope, with_ctes
from .syntax import Node, Syntax, children, expressions, is_query, our_function, walk
from .tokens import Tokens

_BEFORE_A_TABLE = ("table", "view", "into", "exists", "copy")
_BEFORE_A_QUERY = ("(", "as", "explain", "analyze")
_WORTH_A_LOOK = (buckets.NAME, "over", "asof", "order", *ties.IN_ORDER, *ties.AT_EXTREME)

Stored = Callable[[str], Schema | None]


@dataclass(frozen=True)
class Strategy:
    # Whether DuckDB sorts each series, which is slower but takes any type.
    presort: bool = False
    # Whether hidden columns carry the order of arrival, and buckets are local.
    corrects_duckdb: bool = True


def rewrite(tokens: Tokens, syntax: Syntax, stored: Stored, strategy: Strategy) -> str | None:
    """The statement rewritten, or None if it needs nothing.

    Only queries have a parse tree, so this finds those within any other statement. A call of ours
    outside them all, such as in PIVOT's USING, is rewritten alone.
    """
    tokens = tokens.with_numbered_parameters()
    ours = {
        i: function
        for i, token in enumerate(tokens)
        if tokens.word(i + 1) == "(" and tokens.word(i - 1) not in _BEFORE_A_TABLE
        if isinstance(function := FUNCTIONS.get(token.value.lower()), SeriesFunction | Fit)
    }
    places = [
        *ours,
        *(i for i, token in enumerate(tokens) if token.value.lower() in _WORTH_A_LOOK),
    ]
    has_series = any(isinstance(function, SeriesFunction) for function in ours.values())
    parts, copied, i = [], 0, 0
    while places and i <= max(places):
        starts_query = i == 0 or tokens.word(i) in ("select", "with")
        starts_query |= tokens.word(i) == "from" and tokens.word(i - 1) in _BEFORE_A_QUERY
        tree, stop = None, i + 1
        if i in ours:
            stop = tokens.end_of_group(i + 2) + 1
            tree = syntax.parse(f"SELECT {tokens.text(i, stop)}")
        elif starts_query:
            stop = tokens.end_of_group(i)
            tree = syntax.parse(tokens.text(i, stop))
        if tree is None:
            if tokens.word(i) == "with":  # its CTEs may hide stored tables from what follows
                stored = _nothing_stored
            i += 1
            continue
        if _Rewriter(syntax, stored, strategy, has_series).changes(tree):
            call = tree["select_list"][0] | {"alias": ""} if i in ours else None
            parts += [
                tokens.text(copied, i),
                syntax.expression_text(call) if call else syntax.text(tree),
            ]
            copied = stop
        i = stop
    return " ".join([*parts, tokens.text(copied)]).strip() if parts else None


def _nothing_stored(name: str) -> None:
    return None


class _Rewriter:
    def __init__(
        self, syntax: Syntax, stored: Stored, strategy: Strategy, has_series: bool
    ) -> None:
        self._syntax, self._stored, self._strategy = syntax, stored, strategy
        # Numbering the rows of a file or a table function costs its scan the threads.
        self._arrivals = Arrivals(syntax, stored, numbers_any_source=has_series)
        self._times: set[str] = set()

    def changes(self, tree: Node) -> bool:
        before, nodes = json.dumps(tree), list(walk(tree, into_queries=True))
        schemas = [self._stored(node["table_name"]) for node in nodes if "table_name" in node]
        self._times = {schema.time.name.lower() for schema in schemas if schema and schema.time}
        # DuckDB names a column after its expression, which must stay the one that was written.
        unnamed = [
            (item, json.dumps(item))
            for node in nodes
            for item in node.get("select_list", ())
            if not item["alias"] and not any(n.get("class") == "STAR" for n in walk(item, False))
        ]
        self._visit(tree, {})
        for item, written in [each for each in unnamed if json.dumps(each[0]) != each[1]]:
            item["alias"] = self._syntax.expression_text(json.loads(written))
        return json.dumps(tree) != before

    def _visit(self, node: Node, scope: Scope) -> None:
        """Inner queries come first, so that what is added to them later is not taken for theirs."""
        if is_query(node):
            scope = with_ctes(node, scope)
            for entry in list(node["cte_map"]["map"]):
                self._visit(entry["value"], scope[entry["key"].lower()].scope)
        for child in list(children(node)):
            if child is not node.get("cte_map"):
                self._visit(child, scope)
        if node.get("type") == "SELECT_NODE":
            self._select(node, scope)

    def _select(self, select: Node, scope: Scope) -> None:
        arrivals, syntax = self._arrivals, self._syntax

        def of_rows() -> list[Arrival]:
            return arrivals.within(select, scope) if self._strategy.corrects_duckdb else []

        def after_grouping() -> list[Arrival]:
            return [] if arrivals.aggregates(select) else of_rows()

        own = expressions(select)
        unpacks = any(each["type"] == "OPERATOR_UNPACK" for each in own)
        for node in own:
            function, is_window = our_function(node), node["class"] == "WINDOW"
            if isinstance(function, SeriesFunction):
                known = after_grouping() if is_window else of_rows()
                calls.pass_order(node, function.name, known, self._strategy.presort)
            elif is_window:
                ties.settle_window(node, after_grouping)
            elif node["class"] == "FUNCTION":
                ties.settle_aggregate(node, of_rows, syntax)
                if self._strategy.corrects_duckdb:
                    buckets.localise(node)
            if isinstance(function, SeriesFunction | Fit):
                calls.guard_options(node, function)
            if isinstance(function, Fit) and function.model.supervised:
                calls.guard_target(node, function.name)
            if unpacks and isinstance(function, SeriesFunction | Fit):
                calls.spell_out_names(node)
        keys = [key["expression"] for m in select["modifiers"] for key in m.get("orders", ())]
        by_time = any(key.get("column_names", [""])[-1].lower() in self._times for key in keys)
        if by_time and not arrivals.merges_rows(select):
            ties.settle_result_order(select, of_rows)
        ties.settle_as_of_joins(
            select["from_table"],
            of_rows,
            lambda s, name: arrivals.has_column(s, name, scope),
            syntax,
        )
