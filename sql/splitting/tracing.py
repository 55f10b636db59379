"""Proving that a query of a table gives the rows that it gives of each part, put together.

Rows may meet, in a group, a window or a join, only if they agree in a column that has a trace.
"""

from dataclasses import replace
from typing import Any

from ...engine.column_functions import Gathering
from ..conversion import unique_names
from ..planner import window_join
from ..planner.arrival import name_of
from ..planner.context import Miss
from ..planner.function_kinds import Kind
from ..planner.kernels.clauses import Clauses
from ..planner.kernels.names import Names
from ..planner.kernels.relation import Field
from ..planner.kernels.trees import column_name, nodes_of, rebuilt
from ..planner.syntax import (
    Node,
    column,
    conjuncts,
    our_function,
    select_from,
)
from .expansion import INPUTS, LEAF, aliases_of, called
from .shapes import ITSELF, Cut, Shape, bucketed, hidden_name
from .survey import Survey

_KEEP_LEFT, _KEEP_RIGHT = ("INNER", "LEFT", "SEMI", "ANTI"), ("INNER", "RIGHT")


class _Names(Names):
    """It leaves alone what cannot have a trace, and what only DuckDB can expand."""

    def resolve(self, tree: Any, *known: Any, **named: Any) -> Any:
        def resolved(node: Node) -> Node:
            if isinstance(our_function(node), Gathering):
                window = {"partitions": self.resolve(node.get("partitions", []))}
                return node | {"alias": ""} | (window if node["class"] == "WINDOW" else {})
            if node["class"] in ("STAR", "SUBQUERY"):
                return node | {"alias": ""}
            return Names.resolve(self, node, *known, **named)

        return rebuilt(tree, resolved)

    def check_name(self, item: Node) -> None:
        """The workers' DuckDB names the columns."""


class Tracer:
    def __init__(self, survey: Survey, cut: Cut) -> None:
        self.survey, self.cut, self._context = survey, cut, survey.context
        self._written: dict[str, Node] = {}

    def as_written(self, expression: Node) -> Node:
        """With the columns of the FROM clause for the hidden names of their fields."""
        return rebuilt(expression, lambda node: self._written.get(column_name(node) or ""))

    def trace(self, expression: Node, rows: Shape) -> Node | None:
        if name := column_name(expression):
            return rows.traces.get(name)
        if self.cut is Cut.KEY or not (moment := bucketed(expression)):
            return None
        inner = self.trace(moment, rows)
        return inner and rebuilt(expression, lambda node: inner if node is moment else None)

    def within(self, rows: Shape, expressions: list[Node], what: str) -> Shape:
        """For rows that meet only if they agree in these."""
        if not (traces := [t for each in expressions if (t := self.trace(each, rows))]):
            raise Miss(f"{what} without {self.cut.lacks}")
        return replace(rows, needs=[*rows.needs, traces])

    def opened(self, select: Node) -> tuple[Shape, Clauses]:
        """The rows that pass a SELECT's WHERE, and its other clauses."""
        if select["type"] != "SELECT_NODE":
            raise Miss("it has a UNION or the like")
        rows = self._source(select["from_table"])
        self.survey.check_subqueries(select | {"from_table": None, "cte_map": None})
        return rows, Clauses.of(select, _Names(self._context, rows.fields, {}), self._context)

    def known_items(self, clauses: Clauses) -> list[Node]:
        """Those before the first that may stand for several columns."""
        for position, item in enumerate(clauses.items):
            nodes = list(nodes_of(item))
            stars = sum((n["class"] == "STAR") - (n["type"] == "OPERATOR_UNPACK") for n in nodes)
            if stars or any(Kind.MULTIPLYING in self.survey.syntax.kind(n) for n in nodes):
                return clauses.items[:position]
        return clauses.items

    def grouped(self, rows: Shape, clauses: Clauses) -> Shape:
        if not clauses.is_grouped:
            return rows
        if len(clauses.rest["group_sets"]) > 1:
            raise Miss("it has grouping sets")
        written, groups = clauses.rest["group_expressions"], clauses.groups
        if written:
            groups = [self._meant(each, clauses) for each in written]
        rows = self.within(rows, groups, "it groups" if groups else "it aggregates")
        return replace(rows, is_sorted=False, is_as_stored=False, is_merged=True)

    def _meant(self, key: Node, clauses: Clauses) -> Node:
        item = clauses.numbered(key)
        return item if item and any(item is each for each in self.known_items(clauses)) else key

    def windowed(self, rows: Shape, clauses: Clauses) -> Shape:
        """After its groups, its windows and its DISTINCT ON."""
        rows = self.grouped(rows, clauses)
        for window in (node for node in clauses.nodes() if node["class"] == "WINDOW"):
            rows = self.within(rows, window["partitions"], "a window is partitioned")
        if targets := clauses.modifier("DISTINCT_MODIFIER").get("distinct_on_targets"):
            targets = [self._meant(each, clauses) for each in targets]
            rows = self.within(rows, targets, "it has DISTINCT ON")
        return rows

    def _subquery(self, source: Node) -> Shape:
        rows, clauses = self.opened(query := source["subquery"]["node"])
        rows, known = self.windowed(rows, clauses), self.known_items(clauses)
        if any("limit" in modifier for modifier in query["modifiers"]):
            raise Miss("a subquery has a LIMIT")
        if is_distinct(query):
            rows = self.within(rows, known, "it has DISTINCT")
            rows = replace(rows, is_sorted=False, is_merged=True)
        is_plain = len(known) == len(clauses.items)
        names = clauses.names if is_plain else [name for name, _ in self.survey.describe(query)]
        fields = self._fields(source, unique_names(names))
        traces = {
            hidden_name(each): trace
            for each, item in zip(fields, known, strict=False)
            if (trace := self.trace(item, rows))
        }
        has_windows = any(node["class"] == "WINDOW" for node in clauses.nodes())
        return replace(
            rows,
            fields=fields,
            traces=traces,
            is_sorted=rows.is_sorted or bool(clauses.modifier("ORDER_MODIFIER")),
            is_as_stored=rows.is_as_stored and is_plain and not (query["modifiers"] or has_windows),
        )

    def _fields(self, source: Node, names: list[str]) -> list[Field]:
        aliases, known_as = aliases_of(source), name_of(source)
        names = unique_names([*aliases, *names[len(aliases) :]])
        return [self._field(known_as, name) for name in names]

    def _field(self, source: str, name: str) -> Field:
        hidden = self._context.fresh(name)
        self._written[hidden] = column(source, name) if source else column(name)
        return Field(source, name, column(hidden))

    def _source(self, source: Node) -> Shape:
        if source["type"] == "JOIN":
            return self._join(source)
        if source["type"] == "SUBQUERY":
            return self._subquery(source)
        if called(source) == window_join.NAME:
            left, right = source[INPUTS]
            rows = self._source(left)
            self.survey.check_whole(right, is_searched=True)
            fields = self._whole(source).fields
            pairs = zip(map(hidden_name, fields), map(hidden_name, rows.fields), strict=False)
            traces = {new: rows.traces[old] for new, old in pairs if old in rows.traces}
            return replace(rows, fields=fields, traces=traces, is_as_stored=False)
        if not (table := self.survey.stored(source)):
            raise Miss("its rows are not those of a stored table")
        schema, rows = table.schema, self._whole(source)
        along = schema.key if self.cut is Cut.KEY else schema.period and schema.time
        if not along:
            raise Miss(f"{schema.name} has no {self.cut.value}s")
        traces = {hidden_name(rows.fields[schema.columns.index(along)]): ITSELF}
        return Shape(rows.fields, traces, [source])

    def _whole(self, source: Node) -> Shape:
        if source["type"] == "JOIN":
            _check_plain(source)
            return self._joined(source, self._whole(source["left"]), self._whole(source["right"]))
        if LEAF in source:
            return Shape(self._fields(source, self.survey.table(source).schema.dtypes.names()))
        everything = select_from(source, [self.survey.syntax.expression("*")])
        return Shape(self._fields(source, [name for name, _ in self.survey.describe(everything)]))

    def _join(self, join: Node) -> Shape:
        _check_plain(join)
        self.survey.check_subqueries({"condition": join["condition"]})
        parted, misses, is_as_of = {}, {}, join["ref_type"] == "ASOF"
        sides = sorted(("left", "right"), key=lambda side: -self.survey.rows(join[side]))
        for side in sides:
            try:
                parted[side] = self._source(join[side])
            except Miss as miss:
                misses[side] = miss
        if self.cut is Cut.KEY and len(parted) == 2 and self._is_by_key(join, **parted):
            return self._joined(join, parted["left"], parted["right"])
        for side, rows in parted.items():
            other, kept = ("right", _KEEP_LEFT) if side == "left" else ("left", _KEEP_RIGHT)
            try:
                if join["join_type"] not in kept or (is_as_of and side == "right"):
                    raise Miss(f"a join needs all of its {side} side at once")
                self.survey.check_whole(join[other], is_searched=is_as_of)
                return self._joined(join, **{side: rows, other: self._whole(join[other])})
            except Miss as miss:
                misses[side] = miss
        raise misses[sides[0]]

    def _is_by_key(self, join: Node, left: Shape, right: Shape) -> bool:
        """Whether rows match only if their keys are equal, and so lie in one part."""
        keys = [self.survey.table(leaf).schema.key for leaf in left.leaves + right.leaves]
        if len({key.dtype.is_integer() for key in keys}) > 1:
            return False
        using = join["using_columns"][:-1] if join["ref_type"] == "ASOF" else join["using_columns"]
        pairs = [[side.shown(name).expression for side in (left, right)] for name in using]
        names = _Names(self._context, left.fields + right.fields, {})
        for part in conjuncts(join["condition"]):
            if part["type"] in ("COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM"):
                pair = names.resolve([part["left"], part["right"]])
                pairs += [pair, pair[::-1]]
        return any(self.trace(a, left) and self.trace(b, right) for a, b in pairs)

    def _joined(self, join: Node, left: Shape, right: Shape) -> Shape:
        """A side that an outer join pads has NULLs in every part, and so no traces."""
        kind = join["join_type"]
        fields = left.fields + ([] if kind in ("SEMI", "ANTI") else right.fields)
        traces = {
            **(left.traces if kind in _KEEP_LEFT else {}),
            **(right.traces if kind in _KEEP_RIGHT else {}),
        }
        for name in join["using_columns"]:
            ours, theirs = left.shown(name), right.shown(name)
            merged = self._field("", ours.name)
            fields.insert(fields.index(ours), merged)
            fields = [f._replace(is_shown=False) if f in (ours, theirs) else f for f in fields]
            a, b = self.trace(ours.expression, left), self.trace(theirs.expression, right)
            if trace := a if kind in _KEEP_LEFT else b if kind in _KEEP_RIGHT else a and b:
                traces[hidden_name(merged)] = trace
        return Shape(
            fields,
            traces,
            left.leaves + right.leaves,
            left.needs + right.needs,
            left.is_sorted or right.is_sorted,
            left.is_as_stored and bool(left.leaves) and join["ref_type"] == "ASOF",
            all(side.is_merged for side in (left, right) if side.leaves),
        )


def is_distinct(select: Node) -> bool:
    return any(modifier.get("distinct_on_targets") == [] for modifier in select["modifiers"])


def _check_plain(join: Node) -> None:
    if join["alias"] or join["ref_type"] not in ("REGULAR", "CROSS", "ASOF"):
        raise Miss(f"it has a {'named' if join['alias'] else join['ref_type']} join")
