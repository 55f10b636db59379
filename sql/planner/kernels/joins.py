"""Planning the joins by time: as-of joins and window joins."""

import dataclasses

import polars as pl

from ....engine.arrays import tick_length
from ...flows.as_of import AsOf
from ...flows.calls import Pick
from ...flows.pairing import Equal, Pairing
from ...flows.series_calls import SeriesCall
from ...flows.translation import zone_of
from ...flows.window_join import WindowJoin
from ...given_frames import FrameTable
from ..arrival import Scope
from ..context import Miss
from ..syntax import Node, column, conjunction, conjuncts
from ..window_join import WindowJoinCall
from .calls import Planned, aggregate
from .conditions import Condition, Keys
from .names import Names
from .relation import Field, Relation, Rows, is_key, is_time
from .spans import length_of
from .trees import column_name, rebuilt, unportable


class Unsorted(Miss):
    """The right side cannot be looked up as it is. It could be once it was read into memory."""


def join_conditions(
    join: Node, left: Rows, right: Rows, scope: Scope
) -> tuple[list[Node], list[Field]]:
    """The parts of ON or USING, and the right side's fields as the join shows them."""
    context, using = left.context, join["using_columns"]
    parts = conjuncts(Names(context, left.fields + right.fields, scope).resolve(join["condition"]))
    for name in using:
        ours, theirs = (Names(context, side.fields, scope).find(name) for side in (left, right))
        if ours is None or theirs is None:
            raise Miss(f"{name} is not a column of both sides")
        template = "a >= b" if join["ref_type"] == "ASOF" and name == using[-1] else "a = b"
        parts.append(context.syntax.expression(template, a=ours.expression, b=theirs.expression))
    hidden = {name.lower() for name in using}
    return parts, [
        f._replace(is_shown=f.is_shown and f.name.lower() not in hidden) for f in right.fields
    ]


def _pairing(
    left: Relation, right: Relation, keys: list[Keys], time: Node, right_time: Node
) -> Pairing:
    for side, its_time in ((left, time), (right, right_time)):
        for load in side.loads:
            load.order_by(its_time)
    own_key = next(filter(None, (column_name(key.right) for key in keys)), None)
    right.sort_in_memory(own_key, column_name(right_time), needs_times=False)
    if column_name(right_time) != (right.flow.time or ""):
        raise Unsorted("the right side is not joined on its table's time")
    if not right.flow.is_row_wise:
        raise Unsorted("the right side has groups or windows")
    ours, theirs = left.dtype(time), right.dtype(right_time)
    kinds = [(t.is_integer(), t == pl.Time, bool(zone_of(t))) for t in (ours, theirs)]
    if not is_time(ours) or kinds[0] != kinds[1]:
        raise Miss(f"the times are of different kinds: {ours} and {theirs}")
    for key in keys:
        a, b = left.dtype(key.left), right.dtype(key.right)
        are_alike = a == b or (a.is_integer() and b.is_integer())
        if not (
            are_alike and all(is_key(each) or each in (pl.Date, pl.Boolean) for each in (a, b))
        ):
            raise Miss(f"there is no kernel for keys of {a} and {b}")
    right.apply_filters()
    equal = tuple(Equal(left.column(k.left), right.column(k.right), k.nulls_match) for k in keys)
    name = left.column(time)
    left.notes += right.notes
    left.loads = left.loads + right.loads
    if left.flow.table.schema.id and isinstance(right.flow.table, FrameTable):
        right.flow.table.given.is_remembered = True  # by the codes that pair with the left's keys
    return Pairing(
        right.flow, equal, name, tick_length(left.flow.types[name]), name == left.flow.time
    )


def plan_as_of(join: Node, left: Relation, right: Relation, scope: Scope) -> Relation:
    if join["join_type"] not in ("INNER", "LEFT"):
        raise Miss(f"it is a {join['join_type']} join")
    parts, fields = join_conditions(join, left, right, scope)
    for part in parts:
        if cause := unportable(part, left.context.syntax):
            raise Miss(f"the condition has {cause}")
    condition = Condition(parts, left, right)
    pairing = _pairing(left, right, condition.keys, condition.time, condition.right_time)
    found, count = left.context.fresh("found"), len(fields)
    copies, copied = right.copies([field.expression for field in fields] + condition.checks)
    step = AsOf(pairing, condition.first, condition.last, condition.looks_back, copies, found)
    types = {new: right.flow.types[old] for new, old in copies.items()}
    left.flow = left.flow.then(step, types | {found: pl.Boolean()})
    passes = [column(found), *copied[count:]]
    is_inner = join["join_type"] == "INNER"
    left.filters += passes if is_inner else []
    for field, copy in zip(fields, copied, strict=False):
        is_null_anyway = column_name(copy) and not condition.checks
        if not (is_inner or is_null_anyway):
            copy = left.only_if(conjunction(passes) or {}, copy)
        left.fields = [*left.fields, field._replace(expression=copy)]
    left.notes.append(f"as-of join with {right.flow.table.schema.name}")
    return left


def plan_window_join(
    call: WindowJoinCall, left: Relation, right: Relation, scope: Scope
) -> Relation:
    context, syntax = left.context, left.context.syntax
    sides = [Names(context, side.fields, scope) for side in (left, right)]

    def pair(names: tuple[str, str]) -> tuple[Node, Node]:
        ours, theirs = (side.find(name) for side, name in zip(sides, names, strict=True))
        if ours is None or theirs is None:
            raise Miss(f"{names[ours is not None]} is not one of its columns")
        return ours.expression, theirs.expression

    pairing = _pairing(left, right, [Keys(*pair(names)) for names in call.keys], *pair(call.times))
    dtype = left.flow.types[pairing.left_time]
    if call.in_nanoseconds and dtype.is_integer():
        raise Miss("the times are integers, but before and after are intervals")
    scale = (
        1 if call.in_nanoseconds or not (call.before or call.after) else length_of(1, dtype, "UTC")
    )
    planned: list[Planned] = []

    def replace(node: Node) -> Node | None:
        if column_name(node):
            raise Miss("a column is not aggregated")
        if not syntax.is_aggregate(node):
            return None
        planned.append(aggregate(node, right, within_key=True))
        if isinstance(each := planned[-1].call, SeriesCall) or (isinstance(each, Pick) and each.by):
            raise Miss(f"there is no kernel for {node['function_name']}")
        return planned[-1].expression

    items = [
        Field("", name, rebuilt(item, replace)) for name, item in sides[1].items(call.aggregates)
    ]
    for item in items:
        if cause := unportable(item.expression, syntax):
            raise Miss(f"an aggregate has {cause}")
    calls = tuple(each.call for each in planned)
    step = WindowJoin(
        dataclasses.replace(pairing, right=right.flow),
        -call.before * scale,
        call.after * scale,
        call.prevailing,
        calls,
    )
    left.flow = left.flow.then(step, {n: t for each in planned for n, t in each.types.items()})
    left.fields = left.fields + items
    left.notes.append(f"window join with {right.flow.table.schema.name}")
    return left
