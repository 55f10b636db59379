"""Turning filters on a flow's key and time into the rows that it reads."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import duckdb
import numpy as np
import polars as pl

from ....engine.arrays import to_arrow
from ....engine.errors import Error
from ....engine.ticks.columns import array_of
from ....partitions.pieces import EARLIEST, LATEST, Selection
from ....partitions.schema import arrow_type
from ...flows.expressions import FROM_BATCH, BatchTable
from ...flows.translation import cast_type, is_local
from ..context import Miss
from ..spelling import ORDERING
from ..syntax import Node, conjunction
from .literal_filters import sides_of, spelled_out
from .trees import column_name, columns_in

if TYPE_CHECKING:
    from .relation import Relation


def narrow(relation: "Relation", filters: list[Node]) -> list[Node]:
    """Gives the filters that still have to be worked out for each row."""
    flow, timezone = relation.flow, relation.context.engine.timezone
    for each in [] if relation.loads else list(filters):
        if selection := spelled_out(flow, each, timezone):
            is_direct = flow.is_row_wise or selection.spans is None
            spelled = (*flow.spelled, (flow, each) if is_direct else None)
            flow = replace(flow.narrowed(selection), spelled=spelled)
            filters = [f for f in filters if f is not each]
    # The keys of a subquery that has yet to run are not known.
    on_key = [each for each in filters if columns_in(each) == [flow.key] and not relation.loads]
    if condition := conjunction(on_key):
        flow = flow.narrowed(Selection(_passing_keys(relation, condition)))
    on_time = [each for each in filters if columns_in(each) == [flow.time] and flow.skips_times]
    is_exact = False
    if condition := conjunction(on_time):
        types, sql = relation.portable(condition).types, relation.sql(condition)
        # Some zones have set their clocks back across midnight.
        has_plain_days = not is_local(flow.types[flow.time or ""], timezone)
        is_range = all(_is_range(each, has_plain_days) for each in on_time)
        selection, is_exact = relation.context.engine.remembered(
            ("times", sql, *types.items()),
            sql,
            lambda: _passing_times(relation, condition, is_range),
        )
        flow = flow.narrowed(selection)
    relation.flow = replace(flow, spelled=(None,)) if on_key or on_time else flow
    return [each for each in filters if each not in on_key and not (is_exact and each in on_time)]


def _passing_keys(relation: "Relation", condition: Node) -> frozenset[str | None]:
    keys, dtype = relation.flow.table.keys, relation.flow.types[relation.flow.key or ""]
    passes = _passes(relation, condition, to_arrow(keys.series(dtype)))
    return frozenset(text for text, does in zip(keys.texts, passes, strict=True) if does)


def _is_range(condition: Node, has_plain_days: bool) -> bool:
    """Whether the times that pass it lie in one stretch."""
    is_comparison = condition["type"] in (*ORDERING, "COMPARE_EQUAL", "COMPARE_BETWEEN")
    timed = [side for side in sides_of(condition) if columns_in(side)]
    if not is_comparison or len(timed) != 1 or timed[0] is not condition.get("input", timed[0]):
        return False
    is_date = cast_type(timed[0]) == "DATE"
    return bool(column_name(timed[0]["child"] if is_date and has_plain_days else timed[0]))


def _passing_times(relation: "Relation", condition: Node, is_range: bool) -> tuple[Selection, bool]:
    """A selection that holds them, and whether it holds no others."""
    types, sql = relation.portable(condition).types, relation.sql(condition)
    nothing = BatchTable.empty(types, relation.flow.time)
    _evaluated(relation, f"SELECT 1 {FROM_BATCH} WHERE {sql}", nothing)
    spans, (dtype,) = nothing.selection.spans or (), types.values()
    if not is_range or len(spans) != 1 or dtype not in (pl.Date, pl.Datetime):
        return nothing.selection, False
    # It can be a tick too wide at either end. An open end is tried within any type's range.
    (low, high), far = spans[0], 2**62 // relation.flow.tick
    ends = np.array([low, low + 1, high - 1, high], object).clip(-far, far).astype(np.int64)
    passes = _passes(relation, condition, array_of(ends, arrow_type(dtype)))
    opens = low == EARLIEST, high == LATEST
    is_within = all(is_open or abs(end) < far for is_open, end in zip(opens, spans[0], strict=True))
    if not (is_within and passes[1] and passes[2] and high - low > 2):
        return nothing.selection, False
    return Selection.between(low + (not passes[0]), high - (not passes[3])), True


def _passes(relation: "Relation", condition: Node, values: Any) -> list[bool]:
    types, sql = relation.portable(condition).types, relation.sql(condition)
    rows = BatchTable.of(dict.fromkeys(types, values), types)
    return _evaluated(relation, f"SELECT ({sql}) IS TRUE {FROM_BATCH}", rows).column(0).to_pylist()


def _evaluated(relation: "Relation", query: str, rows: BatchTable) -> Any:
    try:
        return relation.context.engine.evaluate(query, rows)
    except (duckdb.Error, Error) as error:
        raise Miss(str(error).splitlines()[0]) from None
