"""Planning window functions by key in order of time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import polars as pl

from ....engine.column_functions import Gathering
from ....engine.errors import Error
from ....engine.rows import RowFunction
from ....engine.ticks.carrying import carried, drawdowns
from ....engine.ticks.frames import MOST_ROWS, Frame
from ...flows.buckets import Buckets
from ...flows.calls import Pick, Quantile
from ...flows.series_calls import Carry, RowCall
from ...flows.windows import Window
from ..context import Miss
from ..spelling import WRITTEN_AS
from ..syntax import Node, arguments, column, options, our_function
from . import calls
from .calls import Planned, call_and_field
from .clauses import Clauses
from .relation import Relation
from .spans import buckets_of, length_of
from .trees import column_name, identity, nodes_of


def name_of(window: Node) -> str:
    return f"window {window.get(WRITTEN_AS) or window['function_name'].removesuffix('_star')}"


def plan_windows(relation: Relation, clauses: Clauses) -> tuple[Relation, Clauses]:
    """Each window that has no kernel stays in the clauses."""
    windows = {identity(node): node for node in clauses.nodes() if _is_call(node)}
    for formula in [node for node in windows.values() if node["class"] != "WINDOW"]:
        windows.pop(identity(_window_of(formula)), None)
    results: dict[str, Planned] = {}
    steps: list[tuple[Window, Planned]] = []
    for name, window in windows.items():
        attempt = relation.copy()
        try:
            steps.append(_window(window, attempt))
        except Miss as miss:
            if isinstance(our_function(window), Gathering):
                raise  # it has to see its columns by their own names
            relation.context.missed(name_of(window), miss)
        else:
            relation, results[name] = attempt, steps[-1][1]
            relation.notes.append(name_of(window))
    for step, planned in steps:
        flow = relation.flow
        if flow.steps and isinstance(last := flow.steps[-1], Window) and _can_share(last, step):
            flow, step = (
                replace(flow, steps=flow.steps[:-1]),
                replace(step, calls=last.calls + step.calls),
            )
        relation.flow = flow.then(step, planned.types)
    return relation, clauses.rebuilt(lambda node: _result(node, results))


def _is_call(node: Node) -> bool:
    """Whether it is a window, or a formula around one that has a kernel as a whole."""
    return node["class"] == "WINDOW" or WRITTEN_AS in node


def _window_of(call: Node) -> Node:
    windows = (node for node in nodes_of(call) if node["class"] == "WINDOW")
    return call if call["class"] == "WINDOW" else next(x for x in windows if WRITTEN_AS in x)


def _result(node: Node, results: dict[str, Planned]) -> Node | None:
    window, field = call_and_field(node)
    planned = results.get(identity(window)) if _is_call(window) else None
    return planned.giving(field) if planned else None


def _can_share(first: Window, second: Window) -> bool:
    picks = any(isinstance(call, Pick) for call in first.calls + second.calls)
    is_alike = replace(first, calls=()) == replace(second, calls=())
    reads_first = first.adds & second.needs(second.adds)
    return is_alike and not reads_first and not (picks and first.frame.first is None)


def _window(call: Node, relation: Relation) -> tuple[Window, Planned]:
    buckets = _partitions(window := _window_of(call), relation)
    frame, planned = (_call if window is call else _drawdown)(window, relation)
    if frame.first is None and (frame.last or isinstance(planned.call, Quantile)):
        raise Miss("a frame from the first row has to end at the current one, and be no quantile's")
    assert relation.flow.time is not None
    return Window(frame, buckets, relation.flow.time, relation.flow.tick, (planned.call,)), planned


def _partitions(window: Node, relation: Relation) -> Buckets | None:
    parts, keys = {identity(each): each for each in window["partitions"]}, window["orders"]
    if keys:
        key = next(filter(None, map(column_name, parts.values())), None)
        relation.sort_in_memory(key, column_name(keys[0]["expression"]), needs_times=True)
    if not keys or calls.descends(keys, relation, "the window"):
        raise Miss("the window is not in ascending order of the table's time")
    by_key = parts.pop(identity(column(relation.flow.key or "")), None)
    buckets = [buckets_of(part, relation) for part in parts.values()]
    relation.apply_filters()
    if len(buckets) > 1 or None in buckets or not (by_key or relation.flow.has_one_key):
        raise Miss("the partitions are not the table's key, or that and a bucket of its time")
    return buckets[0] if buckets else None


def _call(window: Node, relation: Relation) -> tuple[Frame, Planned]:
    kind, given, function = window["type"], arguments(window), our_function(window)
    context = relation.context
    if isinstance(function, RowFunction):
        return _row_function(window, function, relation)
    if isinstance(function, Gathering):
        from .fits import fit  # most windows need no model

        return _frame(window, relation), fit(window, function, relation)
    if kind == "WINDOW_AGGREGATE" and window["function_name"] not in ("first", "last"):
        return _frame(window, relation), calls.statistic(window, relation)
    if window["arg_orders"] or window["distinct"] or window["filter_expr"] or options(window):
        raise Miss("it has DISTINCT, a FILTER or an ORDER BY of its own")
    if kind == "WINDOW_ROW_NUMBER" and not given:
        return Frame(None), calls.statistic(context.syntax.expression("count(*)"), relation)
    if (
        kind in ("WINDOW_LAG", "WINDOW_LEAD")
        and 1 <= len(given) <= 3
        and not window["ignore_nulls"]
    ):
        rows = context.constant(given[1], "the offset") if given[1:] else 1
        if type(rows) is not int or abs(rows) > MOST_ROWS:
            raise Miss("the offset is not a whole number")
        rows *= -1 if kind == "WINDOW_LAG" else 1
        return Frame(rows, rows), calls.pick(
            given[0], relation, False, default=given[2] if given[2:] else None
        )
    if (
        window["function_name"] in ("first", "last", "first_value", "last_value")
        and len(given) == 1
    ):
        last, x, tested = "last" in window["function_name"], given[0], None
        if window.get(WRITTEN_AS) == "forward_fill":  # whose formula has to suit every type
            x = tested = x["else_expr"]
            if relation.dtype(x) == pl.Float64 and _frame(window, relation) == Frame(None):
                return _carry(x, carried, relation)
            if relation.dtype(x).is_float():
                tested = context.syntax.expression("nullif(x, 'NaN'::DOUBLE)", x=x)
        return _frame(window, relation), calls.pick(
            x, relation, last, skips_nulls=window["ignore_nulls"], unless_null=tested
        )
    raise Miss("there is no kernel for it")


def _drawdown(peak: Node, relation: Relation) -> tuple[Frame, Planned]:
    """From the window in its formula: `max(nullif(x * 1::DOUBLE, 'NaN'))`."""
    as_double = arguments(arguments(peak)[0])[0]
    x = arguments(as_double)[0]
    is_plain = relation.dtype(x) in (pl.Float64, pl.Int64)
    return _carry(x if is_plain else as_double, drawdowns, relation)


def _carry(x: Node, compute: Callable[..., Any], relation: Relation) -> tuple[Frame, Planned]:
    call = Carry(output := relation.context.fresh(compute.__name__), (relation.column(x),), compute)
    return Frame(None), Planned(call, {output: pl.Float64()}, column(output))


def _row_function(
    window: Node, function: RowFunction[...], relation: Relation
) -> tuple[Frame, Planned]:
    given, flow = calls.checked_options(window, function, relation), relation.flow
    assert flow.time is not None
    try:
        function.check(given, flow.tick if flow.types[flow.time].is_temporal() else None)
    except Error as error:
        raise Miss(str(error)) from None
    inputs = (
        relation.column(arguments(window)[0]),
        *([flow.time] if function.needs_times(given) else []),
    )
    output, again = relation.context.fresh(function.name), function.rows_again(given)
    call = RowCall(output, inputs, function, given, flow.tick)
    return Frame(-again if again else None), Planned(call, {output: pl.Float64()}, column(output))


def _frame(window: Node, relation: Relation) -> Frame:
    context, ends = relation.context, window["start"] + window["end"]
    by_time, dtype = "RANGE" in ends, relation.flow.types[relation.flow.time or ""]
    if "GROUPS" in ends or "UNBOUNDED_FOLLOWING" in ends:
        raise Miss("the frame counts GROUPS, or has no end")

    def offset(end: str) -> int:
        if not window[end].startswith("EXPR"):
            return 0
        read = context.span if by_time and dtype.is_temporal() else context.constant
        value = read(window[f"{end}_expr"], "an end of the frame")
        length = length_of(value, dtype, context.engine.timezone) if by_time else value
        if type(length) is not int or length < 0 or (not by_time and length > MOST_ROWS):
            raise Miss("an end of the frame is not a whole number from 0 up")
        return -length if "PRECEDING" in window[end] else length

    first, last = (
        None if window["start"] == "UNBOUNDED_PRECEDING" else offset("start"),
        offset("end"),
    )
    if window["exclude_clause"] == ("GROUP" if by_time else "CURRENT_ROW") and last == 0:
        return Frame(first, -1, by_time)
    if window["exclude_clause"] != "NO_OTHER":
        raise Miss("the frame excludes rows from its middle")
    return Frame(first, last, by_time)
