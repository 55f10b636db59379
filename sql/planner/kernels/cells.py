"""Groups in two stages, for those that follow from the key and the time but are not in their order.

`hour(time)`, `count(DISTINCT sym)` or a FILTER on the time of day is the same for all the rows of
one key in one short stretch of time, a cell. So kernels sum each cell, and the query's own groups
are made of those sums.
"""

import math
from dataclasses import replace

import polars as pl

from ....engine.arrays import DAY
from ....partitions.reader import partitions_of
from ....partitions.schema import Column
from ....partitions.segments import time_bounds
from ...flows.buckets import Buckets, LocalCells
from ...flows.translation import is_local
from ..context import Miss
from ..syntax import Node, arguments, built_in_name, column, options
from .clauses import Clauses
from .groups import Groups, distinct_groups
from .relation import Relation
from .spans import ZONE_STEP, buckets_of, constant_for
from .trees import column_name, columns_in, identity, rebuilt, unportable

# For each aggregate: those of a cell that it needs, and how it follows from them.
_MEAN = {"s": "sum(x::DOUBLE)", "n": "count(x)"}, "sum(s) / sum(n)"
_FROM_CELLS = {
    "count_star": ({"n": "count(*)"}, "coalesce(sum(n), 0)::BIGINT"),
    "count": ({"n": "count(x)"}, "coalesce(sum(n), 0)::BIGINT"),
    **{name: ({"s": f"{name}(x)"}, f"{name}(s)") for name in ("sum", "min", "max")},
    **dict.fromkeys(["avg", "mean"], _MEAN),
}
# So many cells cost little, however few rows each has.
_FEW_CELLS, _ROWS_WORTH_A_CELL = 20_000, 8


def plan_cells(relation: Relation, clauses: Clauses) -> Clauses:
    """Leaves the relation with a row for each cell, and gives clauses that group those."""
    syntax, flow = relation.context.syntax, relation.flow
    calls = list(filter(syntax.is_aggregate, clauses.nodes()))
    distinct = [x for call in calls if call["distinct"] for x in arguments(call)]
    filters = [
        c["filter"] for c in calls if c["filter"] and _width(c["filter"], relation) is not None
    ]
    if not (distinct or filters or _regroups(relation, clauses)):
        raise Miss("one stage is enough")
    shared = [each for each in clauses.groups + distinct if _width(each, relation) is not None]
    shared += filters
    names = {name for each in shared for name in columns_in(each)}
    relation.apply_filters()
    trips, cells = relation.trips, Groups(relation, by_key=flow.key in names)
    for each in clauses.groups + distinct:
        if each not in shared:
            if flow.time in columns_in(each):
                raise Miss("a group changes with each time")
            cells.by_value(each)
    if relation.trips > trips or not (names or cells.values):
        raise Miss("its groups are no fewer for being in cells")
    if flow.time and flow.time in names:
        width = math.gcd(DAY, *(_width(each, relation) or 0 for each in shared))
        cells.buckets = _cells(relation, width, cells.by_key)
        cells.label = Column(relation.context.fresh("cell"), "", flow.types[flow.time])
        cells.results[identity(column(flow.time))] = column(cells.label.name)

    has_keys_once = _has_keys_once(cells, clauses, distinct)

    def over_cells(node: Node) -> Node | None:
        if not syntax.is_aggregate(node):
            return cells.results.get(identity(node))
        if node["order_bys"]["orders"] or node["export_state"] or options(node):
            raise Miss("an aggregate has an ORDER BY or an option")
        if node["filter"] in filters or not node["filter"]:
            outer, inner = rebuilt(node["filter"], over_cells), None
        else:
            outer, inner = None, node["filter"]
        if not node["distinct"]:
            return _from_cells(node, inner, outer, cells)
        if inner:
            raise Miss("a FILTER of distinct values needs each row")
        given = rebuilt(node["arguments"], over_cells)
        return node | {"arguments": given, "filter": outer, "distinct": not has_keys_once}

    clauses = replace(clauses.rebuilt(over_cells), groups=rebuilt(clauses.groups, over_cells))
    clauses.rest["group_expressions"] = rebuilt(clauses.rest["group_expressions"], over_cells)
    cells.add_to_flow()
    return clauses


def _has_keys_once(cells: Groups, clauses: Clauses, distinct: list[Node]) -> bool:
    """Whether only keys have to be distinct, and no group has two cells of one key."""
    relation, buckets = cells.relation, cells.buckets
    if len(clauses.rest["group_sets"]) > 1 or set(map(column_name, distinct)) != {
        relation.flow.key or ""
    }:
        return False
    if buckets is None:
        return True
    return type(buckets) is Buckets and any(
        type(own := buckets_of(group, relation)) is Buckets and own.width == buckets.width
        for group in clauses.groups
    )


def _regroups(relation: Relation, clauses: Clauses) -> bool:
    """Whether the groups are more than the key, one bucket and other columns' values."""
    groups = [
        group
        for group in distinct_groups(relation, clauses).values()
        if column_name(group) != (relation.flow.key or "") and _width(group, relation) is not None
    ]
    is_bucket = len(groups) == 1 and buckets_of(groups[0], relation)
    return len(clauses.rest["group_sets"]) > 1 or bool(groups and not is_bucket)


def _from_cells(call: Node, inner: Node | None, outer: Node | None, cells: Groups) -> Node:
    """The `inner` filter is of rows, and the `outer` of cells."""
    syntax, name, given = cells.relation.context.syntax, built_in_name(call), arguments(call)
    name = "count_star" if name == "count" and not given else name
    if name not in _FROM_CELLS or len(given) != (name != "count_star"):
        raise Miss(f"{call['function_name']} does not follow from sums")
    if name in ("avg", "mean") and not cells.relation.dtype(given[0]).is_numeric():
        raise Miss("the mean is not of numbers")
    parts, (of_cell, template) = {}, _FROM_CELLS[name]
    for letter, part in of_cell.items():
        of_rows = syntax.expression(part, **dict(zip("x", given, strict=False)))
        planned = cells.aggregate(of_rows | {"filter": inner})
        parts[letter] = column(planned.call.output) if "sum" in part else planned.expression

    def filtered(node: Node) -> Node | None:
        return node | {"filter": outer} if syntax.is_aggregate(node) else None

    return rebuilt(syntax.expression(template, **parts), filtered)


def _width(expression: Node, relation: Relation) -> int | None:
    """Of cells in which it is the same for a key's rows. 0 is any, and None is none."""
    flow = relation.flow
    if unportable(expression, relation.context.syntax):
        return None
    if set(columns_in(expression)) - {flow.key, flow.time}:
        return None
    return constant_for(expression, relation)


def _cells(relation: Relation, width: int, by_key: bool) -> Buckets:
    flow, timezone = relation.flow, relation.context.engine.timezone
    assert flow.time is not None
    dtype = flow.types[flow.time]
    in_zone = is_local(dtype, timezone)
    width = math.gcd(width, ZONE_STEP) if in_zone else width
    if flow.time not in flow.stored or dtype not in (pl.Date, pl.Datetime) or width % flow.tick:
        raise Miss("its time cannot be cut into such cells")
    segments, ticks = flow.table.candidates(flow.selection), width // flow.tick
    firsts, lasts = time_bounds(partitions_of(segments), dtype)
    count = (lasts // ticks - firsts // ticks + 1).sum() * (len(flow.table.keys) if by_key else 1)
    if count > max(_FEW_CELLS, sum(each.rows for each in segments) // _ROWS_WORTH_A_CELL):
        raise Miss("its cells would hold few rows")
    if in_zone:
        return LocalCells(flow.time, ticks, tick=flow.tick, timezone=timezone)
    return Buckets(flow.time, ticks)
