"""From an expression's tree to a formula. Only what plainly means the same in both is taken."""

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import polars as pl

from ...engine.arrays import DAY
from ...engine.ticks import block_operations as op
from ...engine.ticks.programs import ALL, NONE, Formula
from ...engine.ticks.words import HIGHEST
from .values import EXACT, NARROW_LIMITS, WHOLE, Declined, Kind, Value, Values, decimal_type

Node = dict[str, Any]
# For each comparison: whether it is an equality, whether its sides swap, and whether it is negated.
_COMPARISONS = {
    "COMPARE_EQUAL": (True, False, False),
    "COMPARE_NOTEQUAL": (True, False, True),
    "COMPARE_LESSTHAN": (False, False, False),
    "COMPARE_GREATERTHAN": (False, True, False),
    "COMPARE_LESSTHANOREQUALTO": (False, True, True),
    "COMPARE_GREATERTHANOREQUALTO": (False, False, True),
}
_OF_DOUBLES = {"+": op.ADD, "-": op.SUBTRACT, "*": op.MULTIPLY}
_OF_INTEGERS = {"+": op.ADD_WHOLE, "-": op.SUBTRACT_WHOLE, "*": op.MULTIPLY_WHOLE}
_NARROW_TYPES = {"TINYINT": pl.Int8(), "SMALLINT": pl.Int16(), "INTEGER": pl.Int32()}
_EPOCHS = {"epoch_ns": 1, "epoch_us": 10**3, "epoch_ms": 10**6}
# The nanoseconds of each part of a time of day, and how many of it make the next.
CLOCK_PARTS = {"hour": (3600 * 10**9, 24), "minute": (60 * 10**9, 60), "second": (10**9, 60)}
# A longer number may round differently on its way to a double.
_MOST_DIGITS = 15
_LONGEST_LIST = 16
_CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?", re.ASCII)


class Dialect(NamedTuple):
    """What settings decide."""

    timezone: str
    # Whether `/` of two integers gives a double.
    divides_exactly: Callable[[], bool]


def cast_type(node: Node) -> str:
    return node["type_expr"]["type_name"].upper() if node.get("class") == "CAST" else ""


def zone_of(dtype: pl.DataType | None) -> str | None:
    return getattr(dtype, "time_zone", None)


def is_local(dtype: pl.DataType | None, timezone: str) -> bool:
    """Whether SQL reads such times on another clock than the one that they are stored in."""
    return bool(zone_of(dtype)) and timezone != "UTC"


def clock_of(node: Node) -> int | None:
    """The nanoseconds of a literal such as '09:30'."""
    literal = (node["child"] if cast_type(node) == "TIME" else node).get("literal", {})
    match = literal.get("kind") == "STRING" and _CLOCK.fullmatch(literal["text"])
    if not match:
        return None
    parts = zip(match.groups("0"), CLOCK_PARTS.values(), strict=True)
    return sum(int(count) * length for count, (length, _) in parts)


class Translator(Values):
    def __init__(
        self, formula: Formula, column: Callable[[str], Value], dialect: Dialect, among: int = ALL
    ) -> None:
        super().__init__(formula, among)
        self._column, self._dialect = column, dialect

    def value(self, node: Node) -> Value:
        kind = node["class"]
        if kind == "COLUMN_REF":
            return self._column(node["column_names"][0])
        if kind == "CONSTANT":
            return self._literal(node["literal"]["kind"], node["literal"].get("text", ""))
        if kind == "CAST":
            return self._cast(node["child"], cast_type(node))
        if kind == "CASE":
            return self._case(node["case_checks"], node["else_expr"])
        if node["type"] in _COMPARISONS:
            return self._comparison(node["type"], node["left"], node["right"])
        if kind == "BETWEEN":
            x, low, high = self._comparable(node["input"], node["lower"], node["upper"])
            is_outside = self.either(self.compared(x, low, False), self.compared(high, x, False))
            return self.opposite(is_outside)
        if kind in ("OPERATOR", "CONJUNCTION"):
            return self._operator(node["type"], list(map(self.value, node["children"])))
        if kind != "FUNCTION" or node["schema"] or any(a["name"] for a in node["arguments"]):
            raise Declined
        given = [self.value(each["expression"]) for each in node["arguments"]]
        if len(given) not in (1, 2):
            raise Declined
        return (self._of_one if len(given) == 1 else self._of_two)(node["function_name"], *given)

    def _case(self, checks: list[Node], otherwise: Node) -> Value:
        formula, among, tests, choices = self.formula, self.among, [], []
        for check in checks:
            tests.append(test := self.truth(self.value(check["when_expr"])).term)
            left, self.among = self.among, formula.both(self.among, test)
            choices.append(self.value(check["then_expr"]))
            self.among = formula.choose_bits(test, NONE, left)
        choices.append(self.value(otherwise))
        self.among = among
        return self.first_passing(tests, choices)

    def _literal(self, kind: str, text: str) -> Value:
        if kind == "NULL_LITERAL":
            return Value(NONE, Kind.NULL, NONE)
        if kind == "BOOLEAN":
            return Value(ALL if text == "true" else NONE, Kind.TRUTH)
        if kind not in ("INTEGER", "NUMERIC") or len(text) > _MOST_DIGITS:
            raise Declined
        if kind == "INTEGER":
            return self.whole(int(text))
        if "e" in text.lower():
            return self.double(float(text))
        whole, _, fraction = text.replace("_", "").partition(".")
        dtype = decimal_type(len(whole), len(fraction))
        return Value(self.formula.term(int(whole + fraction)), Kind.DECIMAL, ALL, dtype)

    def _cast(self, child: Node, target: str) -> Value:
        if target == "DOUBLE" and child.get("literal") == {"kind": "STRING", "text": "NaN"}:
            return self.double(math.nan)
        x = self.value(child)
        if target == "DOUBLE":
            return self.as_double(x)
        if target in ("BIGINT", "HUGEINT") and x.kind in WHOLE:
            return x._replace(kind=Kind.BIGINT, dtype=None)
        if target in _NARROW_TYPES and x.kind in WHOLE:
            dtype = _NARROW_TYPES[target]
            return self.within(x, NARROW_LIMITS[dtype])._replace(kind=Kind.NARROW, dtype=dtype)
        if target == "DATE":
            return self._periods(x, DAY)._replace(kind=Kind.TIME, dtype=pl.Date(), tick=DAY)
        if target == "TIME" and not zone_of(x.dtype) and 0 < x.tick < DAY:
            tick = max(x.tick, 1000)
            ticks = x if tick == x.tick else self._periods(x, tick)
            since_midnight = self._remainder(ticks, self._periods(x, DAY), DAY // tick)
            return since_midnight._replace(kind=Kind.TIME, dtype=pl.Time(), tick=tick)
        raise Declined

    def _periods(self, time: Value, length: int) -> Value:
        """How many have passed on SQL's clock."""
        if time.dtype != pl.Datetime or is_local(time.dtype, self._dialect.timezone):
            raise Declined
        ticks = self.whole(length // time.tick)
        return self.applied(op.WHOLE_PERIODS, Kind.BIGINT, self.harmless(time), ticks)

    def _remainder(self, x: Value, quotient: Value, divisor: int) -> Value:
        taken = self.applied(op.MULTIPLY_WHOLE, Kind.BIGINT, quotient, self.whole(divisor))
        return self.applied(op.SUBTRACT_WHOLE, Kind.BIGINT, self.harmless(x), taken)

    def _comparison(self, name: str, left: Node, right: Node) -> Value:
        (is_equality, swaps, negates), (a, b) = _COMPARISONS[name], self._comparable(left, right)
        test = self.compared(*((b, a) if swaps else (a, b)), is_equality)
        return self.opposite(test) if negates else test

    def _comparable(self, subject: Node, *others: Node) -> list[Value]:
        x = self.value(subject)

        def value(node: Node) -> Value:
            if x.dtype == pl.Time and (clock := clock_of(node)) is not None:
                return x._replace(term=self.formula.term(clock // x.tick), valid=ALL)
            return self.value(node)

        return self.alike(x, *map(value, others))

    def _operator(self, name: str, given: list[Value]) -> Value:
        if name in ("CONJUNCTION_AND", "CONJUNCTION_OR"):
            return reduce(self.both if name == "CONJUNCTION_AND" else self.either, given)
        if name == "OPERATOR_NOT":
            return self.opposite(given[0])
        if name in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
            is_present = Value(given[0].valid, Kind.TRUTH)
            return is_present if "NOT" in name else self.opposite(is_present)
        if name in ("COMPARE_IN", "COMPARE_NOT_IN") and len(given) <= _LONGEST_LIST:
            x, *others = self.alike(*given)
            is_among = reduce(self.either, (self.compared(x, y, True) for y in others))
            return self.opposite(is_among) if "NOT" in name else is_among
        if name == "OPERATOR_COALESCE":
            return self.first_passing([x.valid for x in given[:-1]], given)
        raise Declined

    def _of_one(self, name: str, x: Value) -> Value:
        if name in CLOCK_PARTS:
            length, count = CLOCK_PARTS[name]
            return self._remainder(
                self._periods(x, length), self._periods(x, length * count), count
            )
        if x.dtype == pl.Datetime and _EPOCHS.get(name) == x.tick:
            return self.within(x, HIGHEST)  # which stands for infinity
        if name == "sign":
            return self.applied(op.SIGN, Kind.NARROW, self.as_double(x))._replace(dtype=pl.Int8())
        if name in ("sqrt", "ln"):
            x = self.guarded(self.as_double(x))
            return self.applied(op.ROOT if name == "sqrt" else op.LOGARITHM, Kind.DOUBLE, x)
        if name == "-" and x.kind in (*EXACT, Kind.DOUBLE):
            return self._of_two("*", x, self.whole(-1))
        if name == "abs" and x.kind in EXACT:
            is_negative = self.compared(x, self.whole(0), False).term
            return self.first_passing([is_negative], [self._of_one("-", x), x])
        if name in ("abs", "floor") and x.kind == Kind.DOUBLE:
            return self.applied(op.ABSOLUTE if name == "abs" else op.FLOOR, Kind.DOUBLE, x)
        raise Declined

    def _of_two(self, name: str, a: Value, b: Value) -> Value:
        if name == "nullif" and a.kind in (*EXACT, Kind.DOUBLE):
            is_equal = self.compared(a, b, True).term
            return a._replace(valid=self.formula.choose_bits(is_equal, NONE, a.valid))
        if name in ("greatest", "least"):  # which skip a NULL
            a, b = self.alike(a, b)
            wins = self.compared(*((a, b) if name == "greatest" else (b, a)), False).term
            return self.first_passing([self.formula.choose_bits(wins, NONE, a.valid)], [a, b])
        kinds = {a.kind, b.kind}
        if name == "/" and (Kind.DOUBLE in kinds or self._dialect.divides_exactly()):
            return self._quotient(self.as_double(a), self.as_double(b))
        if Kind.NULL in kinds and Kind.DOUBLE not in kinds:  # whose result may have any type
            raise Declined
        if name == "*" and Kind.DECIMAL in kinds and kinds <= set(EXACT):
            dtype = decimal_type(a.digits + b.digits, a.scale + b.scale)
            return self.exactly(op.MULTIPLY_WHOLE, a, b, dtype)
        a, b = self.alike(a, b)
        if name in _OF_DOUBLES and a.kind == Kind.DOUBLE:
            return self.applied(_OF_DOUBLES[name], Kind.DOUBLE, a, b)
        if name in _OF_INTEGERS and a.kind in EXACT:
            dtype = decimal_type(a.digits + 1, a.scale) if a.kind == Kind.DECIMAL else a.dtype
            return self.exactly(_OF_INTEGERS[name], a, b, dtype)
        raise Declined

    def _quotient(self, a: Value, b: Value) -> Value:
        if b == self.double(2):  # as for a mid price, and exactly the same
            return self.applied(op.MULTIPLY, Kind.DOUBLE, a, self.double(0.5))
        return self.applied(op.DIVIDE, Kind.DOUBLE, a, self.guarded(b))
