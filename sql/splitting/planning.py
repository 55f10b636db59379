"""Finding the largest parts of a query that split, and handing them to the workers."""

import itertools
from collections import Counter
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from ...engine.workers import Workers
from ...partitions.pieces import Selection
from ...partitions.pinned import pin
from ..conversion import used_parameters
from ..native.logical import quoted
from ..planner import ties, window_join
from ..planner.context import Miss
from ..planner.kernels.carriers import travels_unchanged
from ..planner.syntax import (
    Node,
    built_in_name,
    children,
    expressions,
    is_query,
    our_function,
    subquery,
    table,
    walk,
)
from .division import PARTS, Division, as_a_whole, by_groups, by_partials
from .expansion import CTE, INLINED, INPUTS, LEAF, called, leaves_of
from .merging import PLACE, column_at
from .remote import Job, RemoteTable, Work
from .shapes import Cut
from .shares import Lots, lots_of
from .survey import FIT, Survey, cost_of
from .tasks import TooSmall, best_tasks, most_tasks
from .tracing import Tracer, is_distinct

_AS_TEXT = ("interval", "time", "timestamp_s", "enum", "uuid")


class Splitter:
    """It changes the tree, so that the parts that split read the workers' rows."""

    def __init__(self, survey: Survey, workers: Workers, is_streamed: bool) -> None:
        self._survey, self._workers, self._is_streamed = survey, workers, is_streamed
        self._tree, self._uses = survey.tree, _uses_of_ctes(survey.tree)
        self._finished: dict[str, Node] = {}
        self._numbers = itertools.count(1)
        self.jobs: list[Job] = []
        self.tables: dict[str, RemoteTable] = {}
        self.reasons: list[str] = []

    def split(self, may_skip_duckdb: bool) -> None:
        """With no `tables` afterwards, the rows of the one job are the result as they are."""
        self._visit(self._tree, needs_arrival=False, copies=1, is_result=may_skip_duckdb)
        for node in walk(self._tree, True):
            if CTE in node and self._uses[node[CTE]["id"]] > 1 and self._reads_workers(node):
                node[CTE]["materialized"] = "CTE_MATERIALIZE_ALWAYS"

    def _reads_workers(self, tree: Node) -> bool:
        return any(node.get("table_name") in self.tables for node in walk(tree, True))

    @cached_property
    def _selections(self) -> Mapping[int, Selection]:
        return self._survey.selections(self._tree)

    def _visit(self, query: Node, needs_arrival: bool, copies: int, is_result: bool) -> None:
        """The statement has so many `copies` of it, which must all give the same rows."""
        if not any(map(self._survey.stored, leaves_of(query))):
            return
        is_select = query["type"] == "SELECT_NODE"
        try:
            if is_select:
                return self._replace(query, needs_arrival, copies, is_result)
        except Miss as miss:
            self.reasons.append(str(miss))
            if isinstance(miss, TooSmall):
                return
        needs_arrival = self._needs_arrival(query, needs_arrival)
        for part in children(query):
            self._descend(part, needs_arrival, copies)

    def _descend(self, node: Node, needs_arrival: bool, copies: int) -> None:
        if is_query(node):
            return self._visit(node, needs_arrival, copies, is_result=False)
        if called(node) != window_join.NAME:
            copies = self._uses[node[CTE]["id"]] if CTE in node else copies
            for child in children(node):
                self._descend(child, needs_arrival and "class" not in node, copies)

    def _needs_arrival(self, query: Node, inherited: bool) -> bool:
        """Whether it may depend on the order in which its sources' rows arrived."""
        if query["type"] != "SELECT_NODE":
            return inherited or bool(query["modifiers"])
        own = expressions(query)
        if any(
            node["class"] == "WINDOW"
            or built_in_name(node) in (*ties.IN_ORDER, *ties.AT_EXTREME)
            or getattr(our_function(node), "form", "") == "ordered"
            for node in own
        ) or any(n.get("ref_type") == "ASOF" or INPUTS in n for n in walk(query, False)):
            return True
        merges = query["group_sets"] or query["aggregate_handling"] != "STANDARD_HANDLING"
        merges = merges or is_distinct(query) or any(map(self._survey.syntax.is_aggregate, own))
        return not merges and (inherited or bool(query["modifiers"]))

    def _replace(self, select: Node, needs_arrival: bool, copies: int, is_result: bool) -> None:
        survey, cost = self._survey, cost_of(select)
        most_tasks(survey.rows(select), cost)
        divisions = self._divisions(select)
        self._check_shared(select, copies)
        if not divisions[0].rows.is_merged:
            self._check_worth_moving(select, needs_arrival or copies > 1, cost)
        if survey.takes_latest_rows(select):
            raise TooSmall("it reads only the latest rows")
        if copies > 1 and (finished := self._finished.get(survey.text(select))):
            return select.update(finished)
        selections = self._selections if copies == 1 else {}
        ways = ((each, lots_of(survey, each.cut, each.rows, selections)) for each in divisions)
        division, lots = best_tasks(ways, cost, self._workers, self._is_streamed)
        columns = survey.describe(survey.written if select is self._tree else select)
        own, finishing = division.queries([name for name, _ in columns])
        job_of = partial(self._job, division, lots, selections)
        given = survey.describe(survey.text(own, survey.parts_of(division.rows.leaves)))
        if is_result and not division.rest:
            if given != columns:
                raise Miss("its columns would differ")
            return self.jobs.append(job_of(own))
        name = f"{PARTS}:{next(self._numbers)}"
        own, source, types = self._carried(own, given, name)
        rows = int(lots.rows.sum()) // (100 if division.rows.is_merged else 1)
        remote = RemoteTable(job := job_of(own), self._workers, types, rows)
        survey.context.engine.add_table(name, remote)
        finishing = finishing | {"from_table": source}
        if survey.describe(finishing) != columns:
            raise Miss("a column would change its type on the way from the workers")
        self.jobs.append(job)
        self.tables[name], self._finished[survey.text(select)] = remote, finishing
        select.update(finishing)

    def _divisions(self, select: Node) -> list[Division]:
        """From the one that leaves the caller least to do."""
        found: list[tuple[int, Division]] = []
        misses: dict[str, None] = {}
        for cut in Cut:
            tracer = Tracer(self._survey, cut)
            try:
                rows, clauses = tracer.opened(select)
            except Miss as miss:
                misses[str(miss)] = None
                continue
            ways = [as_a_whole, by_groups, by_partials] if clauses.is_grouped else [as_a_whole]
            for rank, way in enumerate(ways):
                try:
                    found.append((rank, way(select, tracer, rows, clauses)))
                except Miss as miss:
                    misses[str(miss)] = None
        if not found:
            raise Miss("; ".join(misses))
        return [division for _, division in sorted(found, key=lambda each: each[0])]

    def _check_shared(self, select: Node, copies: int) -> None:
        """Worked out twice, a sum could differ in its last bits, and a fit would cost double."""
        inside = _uses_of_ctes(select)
        for node in (node for node in walk(select, True) if CTE in node):
            mark = node[CTE]
            is_shared = self._uses[mark["id"]] != copies * inside[mark["id"]]
            if (
                is_shared
                and mark["materialized"] != INLINED
                and any(
                    each.get("class") == "WINDOW"
                    or each.get("distinct_on_targets")
                    or self._survey.syntax.is_aggregate(each)
                    for each in walk(node, True)
                )
            ):
                raise Miss(f"the rest of the query needs {mark['name']} too")

    def _check_worth_moving(self, select: Node, needs_arrival: bool, cost: int) -> None:
        """For a SELECT whose every row would go to the caller."""
        nodes, survey = list(walk(select, True)), self._survey
        is_top = sum("orders" in each or "limit" in each for each in select["modifiers"])
        if needs_arrival:
            raise Miss("the query around it needs its rows as they arrived")
        if select is not self._tree and not (cost == FIT or is_top):
            raise Miss("its rows would cost more to move than to work out")
        filters = [n["where_clause"] for n in nodes if n.get("where_clause")]
        filtered = {
            node["column_names"][-1].lower()
            for each in filters
            for node in walk(each, True)
            if "column_names" in node
        }
        if not (
            cost > 1
            or is_top == 2
            or filtered - survey.keys - survey.times
            or any(n.get("type") == "JOIN" or n.get("class") == "WINDOW" for n in nodes)
            or any(INPUTS in n or n.get("distinct_on_targets") for n in nodes)
        ):
            raise Miss("it only reads rows, which is quicker than getting them from workers")

    def _job(
        self, division: Division, lots: Lots, selections: Mapping[int, Selection], query: Node
    ) -> Job:
        survey = self._survey
        aliases = survey.parts_of(leaves := division.rows.leaves)
        parted = {aliases[leaf[LEAF]]: survey.table(leaf).schema.name for leaf in leaves}
        text = survey.text(query, aliases)
        read: dict[str, list[Selection]] = {}
        for leaf in filter(survey.stored, leaves_of(query)):
            selection = selections.get(leaf[LEAF], Selection())
            read.setdefault(survey.table(leaf).schema.name, []).append(selection)
        pinned = partial(pin, survey.snapshot, {n: Selection.any_of(s) for n, s in read.items()})
        parameters, timezone = used_parameters(text, survey.parameters), survey.timezone
        largest = lots.rows.max() / lots.rows.sum()
        summary = (
            f"{' and '.join(parted.values())} by {lots.cut.value}, in {len(lots.shares)} tasks "
            f"(the largest has {largest:.0%} of about {lots.rows.sum():,.0f} rows)"
        )
        summary += f"; the caller {', '.join(division.rest)}" if division.rest else ""
        work = Work(text, parameters, parted, division.baggage, survey.kernels, timezone)
        return Job(work, lots.shares, pinned, summary)

    def _carried(
        self, query: Node, columns: list[tuple[str, Any]], name: str
    ) -> tuple[Node, Node, dict[str, Any]]:
        """The workers' query in types that Polars keeps, its rows in their own, and the former."""
        survey, types, there, back = self._survey, {}, [], []
        for position, (shown, kind) in enumerate(columns):
            carrier = (
                "DECIMAL(38, 0)" if kind.id == "hugeint" else "VARCHAR" * (kind.id in _AS_TEXT)
            )
            if not (carrier or travels_unchanged(kind)):
                raise Miss(f"column {shown} is of type {kind}, which workers cannot send")
            types[column_at(position)] = survey.context.engine.dtype_of(carrier or kind)
            each = quoted(column_at(position))
            there.append(f"{each}::{carrier} AS {each}" if kind.id in _AS_TEXT else each)
            back.append(f"{each}::{kind} AS {each}" if carrier else each)
        if there == back:
            return query, table(name), types
        source = subquery(query, PARTS) | {"column_name_alias": list(types)}
        cast = survey.syntax.query(f"SELECT {', '.join(there)}") | {"from_table": source}
        restored = f"SELECT {', '.join(back)}, {quoted(PLACE)} FROM {quoted(name)}"
        return cast, subquery(survey.syntax.query(restored), PARTS), types


def _uses_of_ctes(tree: Node) -> Counter[Any]:
    return Counter(node[CTE]["id"] for node in walk(tree, True) if CTE in node)
