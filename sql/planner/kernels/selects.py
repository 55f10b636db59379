"""From a SELECT and its FROM clause to a flow, as far as kernels can take it."""

from collections.abc import Callable, Sequence, Set
from functools import partial

import duckdb

from ....engine.errors import Error
from ....partitions.reader import StoredTable
from ...conversion import unique_names
from ...native.scan import is_default_schema
from .. import gaps, window_join
from ..arrival import Scope, name_of, with_ctes
from ..context import Context, Miss
from ..syntax import (
    Node,
    column,
    conjunction,
    conjuncts,
    select_from,
    subquery,
)
from .choosing import Select, plan_clauses
from .clauses import Clauses
from .latest import wanted_as_one
from .loading import Load
from .names import Names
from .relation import Field, Relation, Rows
from .trees import columns_in, may_vary


class Reported(Miss):
    """A miss that is already among the notes."""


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
        if may_vary(cte.entry, context.syntax):  # a flow would run it anew for each use
            raise Miss(f"{name} has random rows, which each of its uses must see")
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
