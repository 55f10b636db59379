"""Planning the joins by time: as-of joins and window joins."""

import dataclasses
from typing import NamedTuple

import polars as pl

from ....engine.arrays import DAY, tick_length
from ...flows.as_of import AsOf
from ...flows.calls import Pick, SeriesCall
from ...flows.lookup import Equal, Pairing
from ...flows.window_join import WindowJoin
from ..arrival import Scope
from ..context import Interval, Miss
from ..spelling import ORDERING
from ..syntax import Node, arguments, built_in_name, column, conjunction, conjuncts
from ..window_join import WindowJoinCall
from .calls import Planned, aggregate
from .clauses import Names
from .relation import Field, Relation, Rows, is_key, is_time
from .spans import buckets_of, length_of, zone_of
from .trees import column_name, columns_in, identity, rebuilt, renamed, unportable

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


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


class _Keys(NamedTuple):
    left: Node
    right: Node
    nulls_match: bool = False


def _pairing(
    left: Relation, right: Relation, keys: list[_Keys], time: Node, right_time: Node
) -> Pairing:
    for side, its_time in ((left, time), (right, right_time)):
        for load in side.loads:
            load.order_by(its_time)
    own_key = next(filter(None, (column_name(key.right) for key in keys)), None)
    right.sort_in_memory(own_key, column_name(right_time), needs_times=False)
    if column_name(right_time) != (right.flow.time or ""):
        raise Miss("the right side is not joined on its table's time")
    if not right.flow.is_row_wise:
        raise Miss("the right side has groups or windows")
    ours, theirs = left.dtype(time), right.dtype(right_time)
    kinds = [(t.is_integer(), t == pl.Time, bool(zone_of(t))) for t in (ours, theirs)]
    if not is_time(ours) or kinds[0] != kinds[1]:
        raise Miss(f"the times are of different kinds: {ours} and {theirs}")
    for key in keys:
        a, b = left.dtype(key.left), right.dtype(key.right)
        if not (a == b and (is_key(a) or a in (pl.Date, pl.Boolean))) and not (
            a.is_integer() and b.is_integer() and is_key(a) and is_key(b)
        ):
            raise Miss(f"there is no kernel for keys of {a} and {b}")
    right.apply_filters()
    equal = tuple(Equal(left.column(k.left), right.column(k.right), k.nulls_match) for k in keys)
    name = left.column(time)
    left.notes += right.notes
    left.loads = left.loads + right.loads
    return Pairing(
        right.flow, equal, name, tick_length(left.flow.types[name]), name == left.flow.time
    )


class _Condition:
    """An as-of join's condition, taken apart."""

    def __init__(self, parts: list[Node], left: Relation, right: Relation) -> None:
        self._left, self._right = left, right
        self.keys: list[_Keys] = []
        # What the nearest row has to pass as well. If it does not, none further away can.
        self.checks: list[Node] = []
        self.first: int | None = None
        self.last: int | None = None
        ordering = [part for part in parts if part["type"] in ORDERING and self._across(part)]
        if len(ordering) != 1:
            raise Miss("the condition does not have exactly one inequality between the sides")
        self._inequality(ordering[0])
        for part in (part for part in parts if part is not ordering[0]):
            sides = self._sides(part)
            if sides == {"right"}:
                right.filters.append(part)
            elif "right" not in sides:
                self.checks.append(part)
            elif part["type"] in ("COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM") and (
                pair := self._across(part)
            ):
                self._equality(part, *pair)
            else:
                self._tolerance(part)

    def _sides(self, expression: Node) -> set[str]:
        return {
            "left" if name in self._left.flow.types else "right" for name in columns_in(expression)
        }

    def _across(self, comparison: Node) -> tuple[Node, Node] | None:
        """Its expressions of the left and of the right side, if it has one of each."""
        for ours, theirs in (("left", "right"), ("right", "left")):
            if (self._sides(comparison[ours]), self._sides(comparison[theirs])) == (
                {"left"},
                {"right"},
            ):
                return comparison[ours], comparison[theirs]
        return None

    def _unshifted(self, expression: Node, side: Relation) -> tuple[Node, int]:
        name, context = built_in_name(expression), side.context
        if name in ("+", "-") and len(given := arguments(expression)) == 2:
            time, span = given[::-1] if name == "+" and not columns_in(given[0]) else given
            try:
                shift = length_of(
                    context.constant(span, ""), side.dtype(time), context.engine.timezone
                )
            except Miss:
                return expression, 0
            time, more = self._unshifted(time, side)
            return time, more + (shift if name == "+" else -shift)
        return expression, 0

    def _inequality(self, part: Node) -> None:
        ours, theirs = self._across(part) or (part, part)
        operator = (
            ORDERING[part["type"]] if theirs is part["left"] else _MIRRORED[ORDERING[part["type"]]]
        )
        self.time, shift = self._unshifted(ours, self._left)
        self.right_time, right_shift = self._unshifted(theirs, self._right)
        self.looks_back, self._shift = operator.startswith("<"), shift - right_shift
        self._bound(operator, self._shift)

    def _bound(self, operator: str, length: int) -> None:
        """The right time less the left must compare so with `length`."""
        if operator.startswith("<"):
            length -= operator == "<"
            self.last = length if self.last is None else min(self.last, length)
        else:
            length += operator == ">"
            self.first = length if self.first is None else max(self.first, length)

    def _equality(self, part: Node, ours: Node, theirs: Node) -> None:
        time, right_time = column_name(self.time), column_name(self.right_time)
        is_alike = (
            time and right_time and identity(renamed(theirs, {right_time: time})) == identity(ours)
        )
        if (
            is_alike
            and not self._shift
            and self._left.dtype(self.time) == self._right.dtype(self.right_time)
            and right_time == self._right.flow.time
            and buckets_of(theirs, self._right)
        ):
            self.checks.append(part)
        else:
            self.keys.append(_Keys(ours, theirs, part["type"] != "COMPARE_EQUAL"))

    def _tolerance(self, part: Node) -> None:
        problem = Miss("a condition on both sides is neither an equality nor a tolerance")
        if part["type"] not in ORDERING:
            raise problem
        operator, difference, span = ORDERING[part["type"]], part["left"], part["right"]
        if not columns_in(difference):
            operator, difference, span = _MIRRORED[operator], span, difference
        terms = arguments(difference) if built_in_name(difference) == "-" else []
        if len(terms) != 2 or not (pair := self._across({"left": terms[0], "right": terms[1]})):
            raise problem
        (time, shift), (right_time, right_shift) = (
            self._unshifted(pair[0], self._left),
            self._unshifted(pair[1], self._right),
        )
        if identity([time, right_time]) != identity([self.time, self.right_time]):
            raise problem
        value, dtype = self._left.context.constant(span, "the tolerance"), self._left.dtype(time)
        if isinstance(value, Interval) and not value.months and dtype.is_temporal():
            length = value.days * DAY + value.nanoseconds
        else:
            length = length_of(value, dtype, "UTC")
        if pair[0] is terms[0]:
            operator, length = _MIRRORED[operator], -length
        self._bound(operator, length + shift - right_shift)


def plan_as_of(join: Node, left: Relation, right: Relation, scope: Scope) -> Relation:
    if join["join_type"] not in ("INNER", "LEFT"):
        raise Miss(f"it is a {join['join_type']} join")
    parts, fields = join_conditions(join, left, right, scope)
    for part in parts:
        if cause := unportable(part, left.context.syntax):
            raise Miss(f"the condition has {cause}")
    condition = _Condition(parts, left, right)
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
        shown = (
            copy if is_inner or is_null_anyway else left.only_if(conjunction(passes) or {}, copy)
        )
        left.fields = [*left.fields, field._replace(expression=shown)]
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

    pairing = _pairing(left, right, [_Keys(*pair(names)) for names in call.keys], *pair(call.times))
    dtype, scale = left.flow.types[pairing.left_time], 1
    if (call.before or call.after) and call.in_nanoseconds != dtype.is_temporal():
        scale = (
            length_of(1, dtype, "UTC") if not call.in_nanoseconds else length_of(None, dtype, "UTC")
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
