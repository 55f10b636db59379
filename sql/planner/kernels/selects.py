"""From a SELECT and its FROM clause to a flow, as far as kernels can take it."""

from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import duckdb

from ....engine.column_functions import Gathering
from ....engine.errors import Error
from ....engine.in_order import PerRow
from ....engine.reductions import Reduction
from ....engine.series_functions import SeriesFunction
from ....partitions.reader import StoredTable
from ...conversion import unique_names
from ...native.planned import LEND
from ...native.scan import is_default_schema
from .. import gaps, window_join
from ..arrival import Scope, name_of, with_ctes
from ..context import Context, Miss
from ..function_kinds import Kind
from ..syntax import (
    Node,
    built_in_name,
    column,
    conjunction,
    conjuncts,
    our_function,
    select_from,
    subquery,
)
from .cells import plan_cells
from .clauses import Clauses
from .groups import plan_groups
from .latest import plan_latest, wanted_as_one
from .loading import Load
from .names import Names
from .relation import Field, Relation, Rows
from .sorting import plan_leading
from .trees import columns_in, unportable
from .windows import plan_windows


class Reported(Miss):
    """A miss that is already among the notes."""


class Select(NamedTuple):
    rows: Rows
    # What is left to do with the rows.
    clauses: Clauses

    @property
    def is_plain(self) -> bool:
        """Whether that is only to filter them and work out expressions."""
        clauses, syntax = self.clauses, self.rows.context.syntax
        if clauses.is_grouped or clauses.rest["modifiers"] or clauses.rest["qualify"]:
            return False
        return not any(unportable(each, syntax) for each in clauses.items + self.rows.filters)

    def tree(self) -> Node:
        named = zip(self.clauses.names, self.clauses.items, strict=True)
        return (
            self.rows.select([item | {"alias": name} for name, item in named]) | self.clauses.rest
        )


def plan_select(
    context: Context, select: Node, scope: Scope, ones: Set[str] = frozenset()
) -> Select:
    """The query around it wants only the rows in which the columns named in `ones` are 1."""
    if select["type"] != "SELECT_NODE" or select["sample"]:
        raise Miss("its rows come from a set operation or a sample")
    scope = with_ctes(select, scope)
    rows = _source(
        context, select["from_table"], scope, False, wanted_as_one(select["where_clause"])
    )
    names = Names(context, rows.fields, scope)
    clauses = Clauses.of(select, names, context)
    rows.filters += conjuncts(names.resolve(select["where_clause"]))
    return plan_clauses(rows, clauses, ones)


def plan_clauses(rows: Rows, clauses: Clauses, ones: Set[str] = frozenset()) -> Select:
    """The rest of `plan_select`, once the names are resolved."""
    select = _with_kernels(rows, clauses, ones)
    if gathering := _calls(select.clauses, Gathering):  # DuckDB has to see their columns' own names
        raise Miss(f"there is no kernel for this {gathering[0]['function_name']}")
    return select


def _calls(clauses: Clauses, kind: Any) -> list[Node]:
    return [node for node in clauses.nodes() if isinstance(our_function(node), kind)]


def _with_kernels(rows: Rows, clauses: Clauses, ones: Set[str]) -> Select:
    context = rows.context
    if not isinstance(rows, Relation):
        return Select(rows, clauses)
    for load in rows.loads if rows.flow.is_row_wise else ():
        load.filters += [
            f
            for f in rows.filters
            if load.holds(columns_in(f)) and not unportable(f, context.syntax)
        ]
    macros = [node for node in clauses.nodes() if Kind.UNKNOWN in context.syntax.kind(node)]
    if macros := [
        node for node in macros if not (clauses.is_grouped and built_in_name(node) == LEND)
    ]:
        context.missed("groups and windows", f"the macro {macros[0]['function_name']} may hide one")
        return Select(rows, clauses)
    relation, clauses = plan_latest(rows, clauses, ones)
    if clauses.is_grouped:
        relation, clauses = _grouped(relation, clauses)
    if not clauses.is_grouped:
        if _calls(clauses, PerRow):
            from .whole_columns import plan_whole_windows  # which most windows do not need

            relation, clauses = plan_whole_windows(relation, clauses)
        relation, clauses = plan_windows(relation, clauses)
        if not any(node["class"] == "WINDOW" for node in clauses.nodes()):
            relation.filters += clauses.take("qualify")
        relation = plan_leading(relation, clauses) if relation.is_large else relation
    return Select(relation, clauses)


def _grouped(relation: Relation, clauses: Clauses) -> tuple[Relation, Clauses]:
    has_series = bool(_calls(clauses, SeriesFunction | Gathering))
    if not (clauses.groups or has_series or relation.is_large or _calls(clauses, Reduction)):
        return relation, clauses
    if relation.is_unsorted_frame and relation.is_large:
        from .frame_bars import sorted_for_bars  # which stored tables do not need

        with suppress(Miss):
            if in_order := sorted_for_bars(relation, clauses):
                return in_order, plan_groups(in_order, clauses, has_series)
    part, attempt = "groups", relation.copy()
    if relation.is_large:
        with suppress(Miss):
            part, relation, clauses = "groups of those", attempt, plan_cells(attempt, clauses)
    attempt = relation.copy()
    try:
        return attempt, plan_groups(attempt, clauses, has_series)
    except Miss as miss:
        relation.context.missed(part, miss)
        return relation, clauses


def joins_by_time(source: Node) -> bool:
    if source["type"] != "JOIN":
        return window_join.NAME in source
    return (
        source["ref_type"] == "ASOF"
        or joins_by_time(source["left"])
        or joins_by_time(source["right"])
    )


def flow_of(context: Context, source: Node, scope: Scope) -> Relation:
    if not isinstance(rows := _source(context, source, scope, must=False), Relation):
        raise Miss("its rows come from a join that is not by time")
    return rows


def _source(
    context: Context, source: Node, scope: Scope, must: bool, ones: Set[str] = frozenset()
) -> Rows:
    """If it `must`, rows that no flow can give are left to DuckDB."""
    if source["type"] == "JOIN":
        if source["alias"] or source["sample"] or not (must or joins_by_time(source)):
            raise Miss("its rows come from a join that is not by time")
        return (_as_of if source["ref_type"] == "ASOF" else _other_join)(context, source, scope)
    try:
        rows = _flowing(context, source, scope, set() if source.get("column_name_alias") else ones)
    except Miss:
        if not must:
            raise
        return _left_to_duckdb(context, source, scope)
    aliases = source["column_name_alias"]
    names = unique_names([*aliases, *(field.name for field in rows.fields[len(aliases) :])])
    rows.fields = [
        Field(name_of(source), name, f.expression)
        for name, f in zip(names, rows.fields, strict=False)
    ]
    return rows


def _flowing(context: Context, source: Node, scope: Scope, ones: Set[str]) -> Relation:
    if source["sample"] or source.get("at_clause"):
        raise Miss("its rows are a sample")
    if window_join.NAME in source:
        return _window_join(context, context.window_joins[source[window_join.NAME]], scope)
    if gaps.NAME in source:
        raise Miss("its rows come from fill_gaps, which DuckDB runs")
    if source["type"] == "SUBQUERY":
        return _result_of(context, source["subquery"]["node"], scope, [], ones)
    *path, name = source.get("qualified_name", {}).get("path") or [""]
    if source["type"] == "BASE_TABLE" and not path and name.lower() in scope:
        cte = scope[name.lower()]
        if not cte.entry or cte.entry["value"]["materialized"] == "CTE_MATERIALIZE_ALWAYS":
            raise Miss(f"{name} is recursive or MATERIALIZED")
        return _result_of(
            context,
            cte.entry["value"]["query_node"],
            cte.scope,
            cte.entry["value"]["aliases"],
            ones,
        )
    stored = (
        context.table(name) if source["type"] == "BASE_TABLE" and is_default_schema(path) else None
    )
    if not isinstance(stored, StoredTable):
        raise Miss(f"{name_of(source) or 'its source'} is not a stored table or a data frame")
    return Relation.of_table(context, stored)


def _result_of(
    context: Context, query: Node, scope: Scope, aliases: list[str], ones: Set[str]
) -> Relation:
    select = plan_select(context, query, scope, set() if aliases else ones)
    if not (isinstance(select.rows, Relation) and select.is_plain):
        raise Miss("its rows come from a subquery that DuckDB has to sort, join or finish")
    names = [*aliases, *select.clauses.names[len(aliases) :]]
    # A constant must not turn into a literal, which SQL takes for a position or types otherwise.
    template, some = (
        "CASE WHEN c IS NULL OR true THEN x END",
        column(next(iter(select.rows.flow.types))),
    )
    items = [
        item if columns_in(item) else context.syntax.expression(template, c=some, x=item)
        for item in select.clauses.items
    ]
    select.rows.fields = [Field("", *each) for each in zip(names, items, strict=False)]
    return select.rows


def _left_to_duckdb(context: Context, source: Node, scope: Scope) -> Rows:
    everything = select_from(source, [context.syntax.expression("*")])
    try:
        names = list(context.describe(everything, scope))
    except (duckdb.Error, Error):
        raise Miss("one of its tables refers to another") from None
    fields = [Field(name_of(source), name, column(name)) for name in names]
    return _enclosed(Rows(context, fields, source))


def _enclosed(rows: Rows) -> Rows:
    """The rows as a subquery, whose columns have names of their own."""
    context = rows.context
    names = [context.fresh(field.name) for field in rows.fields]
    items = [
        field.expression | {"alias": name} for field, name in zip(rows.fields, names, strict=True)
    ]
    fields = [
        field._replace(expression=column(name))
        for field, name in zip(rows.fields, names, strict=True)
    ]
    return Rows(
        context, fields, subquery(rows.select(items), context.fresh()), [], rows.notes, rows.loads
    )


def _other_join(context: Context, join: Node, scope: Scope) -> Rows:
    from .joins import join_conditions  # which most queries do not need

    keeps_left = join["join_type"] in ("INNER", "LEFT", "SEMI", "ANTI")
    if join["ref_type"] not in ("REGULAR", "CROSS") or (join["using_columns"] and not keeps_left):
        raise Miss(f"it is beside a {join['ref_type']} {join['join_type']} join")
    left, right = (
        _enclosed(rows)
        if isinstance(rows := _source(context, join[side], scope, must=True), Relation)
        else rows
        for side in ("left", "right")
    )
    parts, fields = join_conditions(join, left, right, scope)
    fields = left.fields + ([] if join["join_type"] in ("SEMI", "ANTI") else fields)
    source = join | {
        "left": left.source,
        "right": right.source,
        "condition": conjunction(parts),
        "using_columns": [],
    }
    return Rows(context, fields, source, [], left.notes + right.notes, left.loads + right.loads)


def _in_memory(rows: Rows, scope: Scope) -> Relation:
    return rows if isinstance(rows, Relation) else Load(rows, scope).relation


def _as_of(context: Context, join: Node, scope: Scope) -> Relation:
    from .joins import plan_as_of

    return _by_time(
        "as-of join", context, [join["left"], join["right"]], scope, partial(plan_as_of, join)
    )


def _window_join(context: Context, call: window_join.WindowJoinCall, scope: Scope) -> Relation:
    from .joins import plan_window_join

    return _by_time("window join", context, call.sources, scope, partial(plan_window_join, call))


def _by_time(
    name: str,
    context: Context,
    sources: Sequence[Node],
    scope: Scope,
    plan: Callable[[Relation, Relation, Scope], Relation],
) -> Relation:
    from .joins import Unsorted

    try:
        left, right = (
            _in_memory(_source(context, each, scope, must=True), scope) for each in sources
        )
        try:
            return plan(left.copy(), right, scope)
        except Unsorted:
            if sources[1]["type"] != "SUBQUERY" and context.table(sources[1].get("table_name", "")):
                raise  # a whole stored table is better left to DuckDB, which can spill
            return plan(left, _in_memory(_left_to_duckdb(context, sources[1], scope), scope), scope)
    except Miss as miss:
        context.missed(name, miss)
        raise Reported(f"DuckDB runs the {name} that its rows come from") from None
