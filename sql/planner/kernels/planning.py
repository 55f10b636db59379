"""Replacing each outermost SELECT that kernels can help by a SELECT of its flow."""

from collections.abc import Callable
from dataclasses import replace

from ...flows.results import Result
from .. import gaps, window_join
from ..arrival import Scope, with_ctes
from ..context import Context, Miss
from ..syntax import Node, children, copied, expressions, is_query, walk, without_ctes
from .choosing import Select
from .literal_filters import spelled_out
from .loading import Load
from .relation import Relation, trips_of
from .results import result_of
from .selects import Reported, joins_by_time, plan_select
from .trees import column_name, remembering
from .windows import name_of


class Planner:
    def __init__(self, context: Context, text_of: Callable[[Node], str]) -> None:
        """`text_of` plans and rewrites a query that has to run first."""
        self._context, self._text_of = context, text_of
        self.has_planned = False
        self.loads: list[Load] = []

    @remembering()
    def plan(self, tree: Node, is_whole: bool) -> Result | None:
        """Changes the tree, unless it is the whole statement and a flow can give its result."""
        select = self._attempt(tree, {}, is_whole)
        is_a_read = select is not None and not self.has_planned and _is_a_read(select)
        if select and not (self.has_planned or is_a_read or _is_a_filter(select)):
            select = None
        result = result_of(select) if select and is_whole else None
        if result and not (self.has_planned or is_a_read):
            result = self._as_filter(result)
        if not result:
            self._continue(tree, select if self.has_planned else None, {})
        return result

    def _as_filter(self, result: Result) -> Result | None:
        """Compiled formulas beat DuckDB's scan, unless that has only some keys to read."""
        flow = result.flow
        self.has_planned = bool(flow.steps) and not trips_of(flow) and flow.selection.keys is None
        return replace(result, keeps_order=True) if self.has_planned else None

    def _attempt(self, node: Node, scope: Scope, is_whole: bool = False) -> Select | None:
        if node["type"] != "SELECT_NODE" or node["from_table"]["type"] == "EMPTY":
            return None
        try:
            select = plan_select(self._context, node, scope)
        except Miss as miss:
            self._report(node, miss)
            return None
        if not select.rows.notes:
            return select if is_whole else None
        self.has_planned = True
        self._context.notes += [f"kernel: {note}" for note in select.rows.notes]
        if not isinstance(select.rows, Relation):
            self._report(node, Reported("its rows come from a join that is not by time"))
        for load in select.rows.loads:
            load.finish(self._text_of)
        self.loads += select.rows.loads
        return select

    def _report(self, select: Node, miss: Miss) -> None:
        parts = [name_of(node) for node in expressions(select) if node["class"] == "WINDOW"]
        if select["group_sets"] or select["aggregate_handling"] != "STANDARD_HANDLING":
            parts.append("groups")
        if joins_by_time(select["from_table"]) and not isinstance(miss, Reported):
            is_as_of = any(n.get("ref_type") == "ASOF" for n in walk(select["from_table"], False))
            parts.append("as-of join" if is_as_of else "window join")
        for part in parts:
            self._context.missed(part, miss)

    def _continue(self, query: Node, select: Select | None, scope: Scope) -> None:
        if select:
            query.update(copied(without_ctes(select.tree())))
        scope, entries = with_ctes(query, scope), query["cte_map"]["map"]
        self._within(without_ctes(query), scope)
        for position, entry in reversed(list(enumerate(entries))):
            users = {"query": without_ctes(query), "later": entries[position + 1 :]}
            # A string can name it too, as in query_table.
            names = {
                node.get("table_name", node.get("text", "")).lower() for node in walk(users, True)
            }
            if entry["key"].lower() in names or not self.has_planned:
                self._within(entry["value"], scope[entry["key"].lower()].scope)
            else:  # a flow has taken its place
                del entries[position]

    def _within(self, node: Node, scope: Scope) -> None:
        for child in list(children(node)):
            if is_query(child):
                self._continue(child, self._attempt(child, scope), scope)
            elif gaps.NAME in child:  # whose own SQL is nothing to report on
                notes = self._context.notes
                known = len(notes)
                self._within(child, scope)
                notes[known:] = [note for note in notes[known:] if note.startswith("kernel")]
            elif window_join.NAME not in child:
                self._within(child, scope)


def _is_a_read(select: Select) -> bool:
    """Whether it takes stored columns, of the keys and times that it spells out."""
    rows, timezone = select.rows, select.rows.context.engine.timezone
    return (
        isinstance(rows, Relation)
        and all(map(column_name, select.clauses.items))
        and all(spelled_out(rows.flow, each, timezone) for each in rows.filters)
    )


def _is_a_filter(select: Select) -> bool:
    """Whether it takes some of the rows of a large table."""
    rows = select.rows
    return isinstance(rows, Relation) and rows.is_large and bool(rows.filters) and select.is_plain
