"""Finding the queries in a statement, and rewriting the parts of them that depend on order."""

import json
from dataclasses import dataclass

from ...engine.ml.model import Fit
from ...engine.registry import FUNCTIONS, SeriesFunction
from . import buckets, calls, ties
from .arrival import Arrival, Arrivals, Scope, Stored, with_ctes
from .syntax import Node, Syntax, children, expressions, is_query, our_function, walk
from .tokens import Tokens

_BEFORE_A_TABLE = ("table", "view", "into", "exists", "copy")
_BEFORE_A_QUERY = ("(", "as", "explain", "analyze")
_WORTH_A_LOOK = (buckets.NAME, "over", "asof", "order", *ties.IN_ORDER, *ties.AT_EXTREME)


@dataclass(frozen=True)
class Strategy:
    # Whether DuckDB sorts each series, which is slower but takes any type.
    presort: bool = False
    # Whether hidden columns carry the order of arrival.
    settles_ties: bool = True
    # Whether buckets of whole days start at local midnight.
    local_days: bool = True
    # Stored tables that the query may read through a view, without naming them.
    behind_views: tuple[str, ...] = ()


def rewrite(tokens: Tokens, syntax: Syntax, stored: Stored, strategy: Strategy) -> str | None:
    """The statement rewritten, or None if it needs nothing.

    Only queries have a parse tree, so this finds those within any other statement. A call of ours
    outside them all, such as in PIVOT's USING, is rewritten alone.
    """
    tokens = tokens.with_numbered_parameters()
    ours = {
        i
        for i, token in enumerate(tokens)
        if tokens.word(i + 1) == "(" and tokens.word(i - 1) not in _BEFORE_A_TABLE
        if isinstance(FUNCTIONS.get(token.value.lower()), SeriesFunction | Fit)
    }
    others = {i for i, token in enumerate(tokens) if token.value.lower() in _WORTH_A_LOOK}
    last_place = max(ours | others, default=-1)
    parts, copied, i = [], 0, 0
    while i <= last_place:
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
        if _Rewriter(tree, syntax, stored, strategy).changes():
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


def _named_by_text(node: Node) -> list[Node]:
    """The expressions of a SELECT or a PIVOT whose text becomes a column's name."""
    if node.get("type") == "PIVOT":
        return node["aggregates"] if len(node["aggregates"]) > 1 else []

    def is_one_column(item: Node) -> bool:
        parts = list(walk(item, into_queries=False))
        stars = sum(part.get("class") == "STAR" for part in parts)
        return stars == sum(part.get("type") == "OPERATOR_UNPACK" for part in parts)

    return list(filter(is_one_column, node.get("select_list", ())))


class _Rewriter:
    """Changes one query's tree in place."""

    def __init__(self, tree: Node, syntax: Syntax, stored: Stored, strategy: Strategy) -> None:
        self._tree, self._syntax, self._strategy = tree, syntax, strategy
        self._nodes = list(walk(tree, into_queries=True))
        self._arrivals = Arrivals(syntax, stored, self._nodes)
        named = [node["table_name"] for node in self._nodes if "table_name" in node]
        schemas = map(stored, [*named, *strategy.behind_views])
        # The names under which the query knows a stored table's time.
        self._times = {schema.time.name.lower() for schema in schemas if schema and schema.time}
        for node in [*self._nodes, *reversed(self._nodes)]:
            if ties.is_time(node, self._times) and node["alias"]:
                self._times.add(node["alias"].lower())

    def changes(self) -> bool:
        before = json.dumps(self._tree)
        # DuckDB names a column after its expression, which must stay the one that was written.
        items = [item for node in self._nodes for item in _named_by_text(node)]
        unnamed = [(item, json.dumps(item)) for item in items if not item["alias"]]
        self._visit(self._tree, {})
        for item, written in [each for each in unnamed if json.dumps(each[0]) != each[1]]:
            item["alias"] = self._syntax.expression_text(json.loads(written))
        return json.dumps(self._tree) != before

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
            return arrivals.within(select, scope) if self._strategy.settles_ties else []

        def after_grouping() -> list[Arrival]:
            return [] if arrivals.aggregates(select) else of_rows()

        for node in reversed(expressions(select) if self._strategy.local_days else []):
            if node["class"] == "FUNCTION":
                buckets.localise(node, syntax)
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
                ties.settle_aggregate(node, of_rows)
            if node.get("function_name", "").lower() in ties.AT_EXTREME:
                ties.settle_extreme(
                    node, after_grouping if is_window else of_rows, self._times, syntax
                )
            if isinstance(function, SeriesFunction | Fit):
                calls.guard_options(node, function)
            if isinstance(function, Fit) and function.model.supervised:
                calls.guard_target(node, function.name)
            if unpacks and isinstance(function, SeriesFunction | Fit):
                calls.spell_out_names(node)
        ties.settle_result_order(
            select, lambda: [] if arrivals.merges_rows(select) else of_rows(), self._times
        )
        ties.settle_as_of_joins(
            select["from_table"],
            of_rows,
            lambda s, name: arrivals.has_column(s, name, scope),
            syntax,
        )
