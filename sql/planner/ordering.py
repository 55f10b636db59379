"""Rewriting what DuckDB itself runs of a query, wherever it depends on the order of rows."""

from ...engine.column_functions import Gathering
from ...engine.in_order import InOrder, PerRow
from ...engine.rows import RowFunction
from ...engine.series_functions import SeriesFunction
from ..native.aggregates import IN_WINDOW
from . import buckets, calls, in_order, spelling, ties
from .arrival import Arrival, Arrivals, Scope, name_of, sources, with_ctes
from .context import Context
from .strategy import Strategy
from .syntax import Node, add_argument, children, expressions, is_query, our_function, string, walk


class Ordering:
    """Changes one query's tree in place."""

    def __init__(self, tree: Node, context: Context, strategy: Strategy) -> None:
        self._tree, self._context, self._syntax = tree, context, context.syntax
        self._strategy, nodes = strategy, list(walk(tree, into_queries=True))
        self._arrivals = Arrivals(context.syntax, context.schema, nodes, context.places)
        named = [node["table_name"] for node in nodes if "table_name" in node]
        schemas = filter(None, map(context.schema, [*named, *strategy.behind_views]))
        self._times = ties.names_of_times(schemas, nodes)

    def apply(self) -> None:
        self._visit(self._tree, {}, ())

    def _visit(self, node: Node, scope: Scope, outer: tuple[Node, ...]) -> None:
        """Inner queries come first, so that what is added to them later is not taken for theirs.

        `outer` has the SELECTs in whose expressions it lies.
        """
        if is_query(node):
            scope = with_ctes(node, scope)
            for entry in list(node["cte_map"]["map"]):
                self._visit(entry["value"], scope[entry["key"].lower()].scope, outer)
        is_select = node.get("type") == "SELECT_NODE"
        for child in list(children(node)):
            if child is not node.get("cte_map"):
                is_expression = is_select and child is not node["from_table"]
                self._visit(child, scope, (*outer, node) if is_expression else outer)
        if is_select:
            self._select(node, scope, outer)

    def _is_outer(self, call: Node, select: Node, scope: Scope, outer: tuple[Node, ...]) -> bool:
        """An aggregate of only outer columns is the outer query's, until it gets one of ours."""

        def is_of(owner: Node, names: list[str]) -> bool:
            return any(
                (len(names) > 1 and names[0].lower() == name_of(source).lower())
                or self._arrivals.has_column(source, names[0], scope)
                for source in sources(owner["from_table"])
            )

        columns = [x["column_names"] for x in walk(call, False) if "column_names" in x]
        return bool(columns) and all(
            not is_of(select, names) and any(is_of(each, names) for each in outer)
            for names in columns
        )

    def _select(self, select: Node, scope: Scope, outer: tuple[Node, ...]) -> None:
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
        for node in reversed(own):  # arguments first, since some calls copy theirs
            function, is_window = our_function(node), node["class"] == "WINDOW"
            name = node.get("function_name", "").lower()
            has_ties = not (function or is_window) and name in ties.IN_ORDER + ties.AT_EXTREME
            if outer and has_ties and self._is_outer(node, select, scope, outer):
                continue
            if is_window and isinstance(function, Gathering) and not isinstance(function, PerRow):
                add_argument(node, IN_WINDOW, string(""))
            if isinstance(function, InOrder):
                ask = after_grouping if is_window else of_rows
                in_order.rewrite(node, function, ask, unpacks, self._strategy.presort, syntax)
                continue
            if isinstance(function, SeriesFunction):
                known = after_grouping() if is_window else of_rows()
                calls.pass_order(node, function, known, self._strategy.presort)
            elif isinstance(function, RowFunction):
                calls.guard_options(node, function)
                calls.fetch_by_row(node, function, after_grouping(), self._strategy.presort, syntax)
            elif is_window:
                ties.settle_window(node, after_grouping)
            elif node["class"] == "FUNCTION":
                ties.settle_aggregate(node, of_rows)
            if name in ties.AT_EXTREME:
                ties.settle_extreme(
                    node, after_grouping if is_window else of_rows, self._times, syntax
                )
            if isinstance(function, SeriesFunction | Gathering):
                calls.guard_options(node, function)
            if function and function.arguments[:2] == ("features", "target"):
                calls.guard_target(node, function.name)
            is_scalar = function and function.form == "scalar" and not function.is_users
            if unpacks and (is_scalar or isinstance(function, SeriesFunction | Gathering)):
                calls.spell_out_names(node)
        ties.settle_result_order(
            select, lambda: [] if arrivals.merges_rows(select) else of_rows(), self._times
        )
        for join in walk(select["from_table"], into_queries=False):
            if join.get("ref_type") == "ASOF":
                spelling.exact_tolerances(join, self._context)
        ties.settle_as_of_joins(
            select["from_table"],
            of_rows,
            lambda s, name: arrivals.has_column(s, name, scope),
            syntax,
        )
