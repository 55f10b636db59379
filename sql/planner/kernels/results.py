"""Recognising a SELECT that leaves DuckDB nothing to do."""

from dataclasses import replace

from ...conversion import unique_names
from ...flows.results import Result, is_as_from_duckdb
from ...flows.sorting import Leading, Order, SortKey
from ..context import Miss
from .choosing import Select
from .relation import Relation, is_key
from .sorting import order_of
from .trees import column_name


def result_of(select: Select) -> Result | None:
    rows, clauses = select
    unsorted = Select(rows, replace(clauses, rest=clauses.rest | {"modifiers": []}))
    if not (isinstance(rows, Relation) and unsorted.is_plain):
        return None
    relation, columns = rows.copy(), []
    try:
        relation.apply_filters()
        order = order_of(relation, clauses) if clauses.rest["modifiers"] else None
        for item in map(relation.narrowest, clauses.items):
            if not (relation.keeps_type(item) and is_as_from_duckdb(relation.dtype(item))):
                return None
            columns.append(column_name(item) or relation.column(item))
    except Miss:
        return None
    if order and _is_sorted_already(relation, order):
        order = None
    if order and (relation.trips > rows.trips or not _may_hold(relation, order)):
        return None
    names = dict(zip(unique_names(clauses.names, ignore_case=False), columns, strict=True))
    return Result(relation.flow, names, relation.context.engine.timezone, order)


def _is_sorted_already(relation: Relation, order: Order) -> bool:
    """Whether all that it asks for is the order in which the flow gives its rows."""
    flow = relation.flow
    by_key, by_time = (SortKey(name or "", False, True) for name in (flow.key, flow.time))
    if order.limit is not None:
        return False
    if order.keys in ((by_time,), (by_key, by_time)) and flow.has_one_key:
        return True
    # Such steps leave one row of each key, so that later sort keys decide nothing.
    are_whole = any(step.gives_keys_whole for step in flow.steps)
    return order.keys[0] == by_key and is_key(flow.types[by_key.column]) and are_whole


def _may_hold(relation: Relation, order: Order) -> bool:
    """Whether it sorts no more rows in memory than the caller is about to hold anyway."""
    if any(isinstance(step, Leading) for step in relation.flow.steps):
        return True
    return order.limit is None and not relation.context.strategy.streams
