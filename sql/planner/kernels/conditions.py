"""The condition of an as-of join, taken apart into keys, a window of time and other checks."""

from typing import NamedTuple

from ....engine.arrays import DAY
from ..context import Interval, Miss
from ..spelling import ORDERING
from ..syntax import Node, arguments, built_in_name
from .relation import Relation
from .spans import buckets_of, length_of
from .trees import column_name, columns_in, identity, renamed

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Keys(NamedTuple):
    left: Node
    right: Node
    nulls_match: bool = False


class Condition:
    """An as-of join's condition, taken apart."""

    def __init__(self, parts: list[Node], left: Relation, right: Relation) -> None:
        self._left, self._right = left, right
        self.keys: list[Keys] = []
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
            self.keys.append(Keys(ours, theirs, part["type"] != "COMPARE_EQUAL"))

    def _is_elapsed(self, call: Node) -> bool:
        """Whether it is the `date_diff` from the earlier of the two times to the later."""
        if built_in_name(call) not in ("date_diff", "datediff", "date_sub", "datesub"):
            return False
        times = [self.right_time, self.time] if self.looks_back else [self.time, self.right_time]
        return not columns_in(arguments(call)[0]) and identity(arguments(call)[1:]) == identity(
            times
        )

    def _tolerance(self, part: Node) -> None:
        problem = Miss("a condition on both sides is neither an equality nor a tolerance")
        if part["type"] not in ORDERING:
            raise problem
        operator, difference, span = ORDERING[part["type"]], part["left"], part["right"]
        if not columns_in(difference):
            operator, difference, span = _MIRRORED[operator], span, difference
        if operator.startswith("<") and not columns_in(span) and self._is_elapsed(difference):
            self.checks.append(part)
            return
        terms = arguments(difference) if built_in_name(difference) == "-" else []
        if len(terms) != 2 or not (pair := self._across({"left": terms[0], "right": terms[1]})):
            raise problem
        (time, shift), (right_time, right_shift) = (
            self._unshifted(pair[0], self._left),
            self._unshifted(pair[1], self._right),
        )
        if identity([time, right_time]) != identity([self.time, self.right_time]):
            raise problem
        value, dtype = self._left.context.tolerance(span), self._left.dtype(time)
        if isinstance(value, Interval) and not value.months and dtype.is_temporal():
            length = value.days * DAY + value.nanoseconds
        else:
            length = length_of(value, dtype, "UTC")
        if pair[0] is terms[0]:
            operator, length = _MIRRORED[operator], -length
        self._bound(operator, length + shift - right_shift)
