"""Planning ORDER BY and LIMIT."""

import polars as pl

from ...flows.sorting import Order, SortKey, has_bounds, with_leading
from ..context import Miss
from ..function_kinds import Kind
from ..syntax import Node, column
from .clauses import Clauses
from .relation import Relation
from .trees import columns_in

_LARGEST_LIMIT = 100_000


def order_of(relation: Relation, clauses: Clauses) -> Order:
    """If sorting, and perhaps a limit, is all that follows the items."""
    orders = clauses.modifier("ORDER_MODIFIER").get("orders")
    limit = clauses.modifier("LIMIT_MODIFIER")
    if not orders or len(clauses.rest["modifiers"]) != 1 + bool(limit):
        raise Miss("it does more than sort")
    if limit and (limit["limit_type"] != "ROW_COUNT" or not limit["limit"]):
        raise Miss("its limit is no number of rows")
    relation.apply_filters()
    keys = tuple(_key(each, relation, clauses) for each in orders)
    names = [key.column for key in keys]
    for name in names:
        relation.check_ties(column(name), relation.flow.key in (None, *names))
    # As where DuckDB sorts, equal times follow the order of arrival in the time's direction.
    reverses = next((key.descends for key in keys if key.column == relation.flow.time), False)
    if not limit:
        return Order(keys, reverses)
    offset = _count(limit["offset"], relation) if limit["offset"] else 0
    return Order(keys, reverses, offset, _count(limit["limit"], relation))


def _key(order: Node, relation: Relation, clauses: Clauses) -> SortKey:
    expression = relation.narrowest(clauses.numbered(order["expression"]) or order["expression"])
    if not columns_in(expression):
        raise Miss("it sorts by a constant")
    if not relation.keeps_type(expression):
        raise Miss("it sorts by a type that Polars lacks")
    dtype = relation.dtype(expression)
    if not (dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime, pl.Time)):
        raise Miss(f"there is no kernel for sorting by {dtype}")
    nulls_first = order["null_order"].replace("_", " ") == "NULLS FIRST"
    return SortKey(relation.column(expression), order["type"] == "DESCENDING", not nulls_first)


def _count(expression: Node, relation: Relation) -> int:
    count = relation.context.constant(expression, "the limit")
    if type(count) is not int or not 0 <= count <= _LARGEST_LIMIT:
        raise Miss("its limit is not a small number")
    return count


def plan_leading(relation: Relation, clauses: Clauses) -> Relation:
    """Drop the rows that cannot be within a LIMIT, and leave the query to sort the others."""
    kind = relation.context.syntax.kind
    if not clauses.modifier("LIMIT_MODIFIER") or any(
        Kind.MULTIPLYING in kind(node) or node["class"] == "WINDOW" for node in clauses.nodes()
    ):
        return relation
    attempt = relation.copy()
    try:
        order = order_of(attempt, clauses)
    except Miss:
        return relation
    dtype = attempt.flow.types[order.keys[0].column]
    if attempt.trips > relation.trips or not has_bounds(dtype):
        return relation
    attempt.flow = with_leading(attempt.flow, order)
    attempt.notes.append("leading rows")
    return attempt
