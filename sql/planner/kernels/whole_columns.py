"""Planning our aggregates and window functions that take sums of columns, or whole columns."""

from typing import Any

import numpy as np
import pyarrow as pa

from ....engine.budget import size_text
from ....engine.column_functions import Gathering
from ....engine.documents import Documents
from ....engine.errors import Error
from ....engine.in_order import InOrder, PerRow
from ....engine.labels import Labels
from ....engine.limits import room
from ....engine.reductions import Mergeable, Reduction
from ....engine.results import arrow_type
from ....partitions import schema
from ...flows.arguments import Argument
from ...flows.calls import Call
from ...flows.flow import Flow, Types
from ...flows.groups import Grouping
from ...flows.pieces import GATHERED_COPIES, is_few
from ...flows.series_calls import SeriesCall
from ...flows.sums import Sums
from ...flows.whole_columns import AcrossKeys, GatherCall, grouped_whole, with_values
from ...native.aggregates import bytes_in
from ..context import Miss
from ..syntax import Node, column, our_function
from .arguments import argument, check_target, given_to, sums_of
from .calls import Planned, descends, outputs_for
from .clauses import Clauses
from .relation import Relation
from .trees import identity

_LIMIT = "SELECT current_setting('memory_limit')"
# No limit of memory is so low, which spares asking for it.
_SURE_TO_FIT = 2**20
# The words of a state of which there can be one for each bucket of time.
_SMALL_STATE = 512


def aggregate(
    node: Node, function: Gathering | Reduction, relation: Relation, within_key: bool
) -> Planned:
    keys = node["order_bys"]["orders"]
    if node["distinct"] or node["filter"] or node["export_state"] or isinstance(function, PerRow):
        raise Miss(f"{function.name} has DISTINCT or a FILTER, or needs a window")
    if keys and (descends(keys, relation, function.name) or not within_key):
        raise Miss(f"{function.name} is not in order of one key's time")
    if isinstance(function, Gathering):
        return _gathering(node, function, relation, bool(keys))
    given, _ = given_to(node, function, relation.context)
    inputs = tuple(argument(x, np.ndarray, relation).columns[0] for x in given)
    _refuse_trips(relation)
    output, fields, planned = outputs_for(function.name, pa.float64(), relation)
    return planned(Sums(output, inputs, function, pa.float64(), fields=fields))


def _refuse_trips(relation: Relation) -> None:
    if relation.trips and relation.flow.keeps_places:
        raise Miss("only DuckDB can work out one of its expressions")


def _gathering(node: Node, function: Gathering, relation: Relation, is_ordered: bool) -> Planned:
    given, chosen = given_to(node, function, relation.context)
    if function.is_users:
        raise Miss(f"{function.name} is not one of ours")
    if function.arguments[:2] == ("features", "target") and given[1:]:
        check_target(given[0], given[1], relation)
    try:
        if isinstance(function, InOrder):
            if function.needs_order(chosen) and not is_ordered:
                raise Miss(f"{function.name} needs an order")
            function = function.settled(chosen, len(given))
        if len(given) > len(function.kinds):
            raise Miss(f"{function.name} has the wrong number of arguments")
        taken = tuple(map(argument, given, function.kinds, [relation] * len(given)))
        named = dict(zip(function.arguments, taken, strict=False))
        result = arrow_type(function.returns, lambda name: _type_of(named[name], relation))
        state = sums_of(function, taken, chosen)
    except Error as error:
        raise Miss(str(error)) from None
    _refuse_trips(relation)
    output, fields, planned = outputs_for(function.name, result, relation)
    if state:
        inputs = tuple(name for each in (*taken[1:], taken[0]) for name in each.columns)
        return planned(Sums(output, inputs, state, result, fields=fields))
    inputs = tuple(name for each in taken for name in each.columns)
    return planned(GatherCall(output, inputs, function, taken, chosen, result, fields=fields))


def _type_of(taken: Argument, relation: Relation) -> pa.DataType:
    dtype: Any = relation.flow.types[taken.columns[0]]
    if taken.kind not in (Labels, Documents):
        return pa.float64()
    kind: Any = schema.arrow_type(getattr(dtype, "inner", dtype))
    return pa.timestamp(kind.unit, "UTC") if getattr(kind, "tz", None) else kind


def _is_quadratic(call: Call) -> bool:
    return isinstance(call, SeriesCall) and getattr(call.function, "is_quadratic", False)


def taken_whole(
    relation: Relation, grouping: Grouping, types: Types, by_values: bool
) -> Flow | None:
    """The flow of the groups, if one of the calls should have all the rows and all the cores."""
    calls, flow = grouping.calls, relation.flow
    within_key = grouping.by_key or flow.has_one_key
    states = [x.state for x in calls if isinstance(x, Sums) and isinstance(x.state, Mergeable)]
    if (by_values or grouping.buckets) and any(x.words > _SMALL_STATE for x in states):
        raise Miss("the sums of so many features are too large for many groups")
    is_total = not (by_values or grouping.by_key or grouping.buckets)
    if not is_total and any(isinstance(call, AcrossKeys) for call in calls):
        raise Miss("a search across keys has groups")
    has_series = any(type(call) is SeriesCall for call in calls)
    if not any(isinstance(call, GatherCall | AcrossKeys) or _is_quadratic(call) for call in calls):
        is_one_long = flow.has_one_key and not is_few(flow.table.rows) and flow.is_row_wise
        if not (has_series and is_one_long) or by_values or grouping.buckets:
            return None
        if grouping.reads_in_place and not flow.steps:
            return None
        return None if _lack(relation, calls) else grouped_whole(relation.flow, grouping, types)
    if by_values or ((has_series or grouping.buckets) and not within_key):
        raise Miss("its groups are not those of the table's key")
    are_pairs = all(x.function.counts_repeats for x in calls if isinstance(x, GatherCall))
    is_split = grouping.buckets or (grouping.by_key and not flow.has_one_key)
    if are_pairs and is_split and relation.is_large and not has_series:
        raise Miss("counting the pairs of many groups as they come is quicker than holding them")
    if lack := _lack(relation, calls):
        raise Miss(lack)
    return grouped_whole(relation.flow, grouping, types)


def _lack(relation: Relation, calls: tuple[Call, ...], more_columns: int = 0) -> str | None:
    """Why the rows may not fit. DuckDB can then spill them, or finish a few groups at a time."""
    if relation.loads:
        return "the size of its rows is not known"
    flow, engine = relation.flow, relation.context.engine
    each = 8 * GATHERED_COPIES * (more_columns + sum(len(call.inputs) for call in calls))
    each += sum(x.function.bytes_per_row(len(x.inputs)) for x in calls if isinstance(x, GatherCall))
    if (size := each * flow.table.rows) <= _SURE_TO_FIT:
        return None
    limit = engine.remembered(_LIMIT, "", lambda: bytes_in(engine.value(_LIMIT)))
    if size > (most := min(room(), limit)) and flow.is_row_wise:
        relation.flow = flow.resting_on(lambda _: False)  # others may be more
        wanted = flow.table.keys.marked(flow.selection.keys)
        segments = flow.table.candidates(flow.selection)
        lengths = (np.diff(x.bounds) * (1 if wanted is None else wanted[x.codes]) for x in segments)
        size = each * sum(int(x.sum()) for x in lengths)
    return f"its rows may need {size_text(size)}" if size > most else None


def plan_whole_windows(relation: Relation, clauses: Clauses) -> tuple[Relation, Clauses]:
    results: dict[str, Planned] = {}
    for window in list(clauses.nodes()):
        function = our_function(window)
        if isinstance(function, PerRow) and identity(window) not in results:
            relation = relation.copy()
            results[identity(window)] = planned = _window(window, function, relation)
            assert isinstance(planned.call, GatherCall)
            if lack := _lack(relation, (planned.call,), len(relation.flow.types)):
                raise Miss(lack)
            relation.flow = with_values(relation.flow, planned.call, planned.types)
            relation.notes.append(f"window {function.name}")

    def replace(node: Node) -> Node | None:
        planned = node["class"] == "WINDOW" and results.get(identity(node))
        return planned.expression if planned else None

    return relation, clauses.rebuilt(replace)


def _window(window: Node, function: PerRow, relation: Relation) -> Planned:
    flow = relation.flow
    if window["class"] != "WINDOW" or not window["orders"]:
        raise Miss(f"{function.name} needs a window")
    if descends(window["orders"], relation, "the window"):
        raise Miss("the window is not in ascending order of the table's time")
    parts, key = set(map(identity, window["partitions"])), identity(column(flow.key or ""))
    relation.apply_filters()
    if parts - {key} or not (parts or relation.flow.has_one_key):
        raise Miss("the partitions are not those of the table's key")
    return _gathering(window, function, relation, True)
