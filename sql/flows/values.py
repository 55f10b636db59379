"""SQL's values as terms of a formula: their kinds, their NULLs and their three-valued logic."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...engine.arrays import tick_length
from ...engine.ticks import block_operations as op
from ...engine.ticks.programs import ALL, NONE, Formula, Input
from ...partitions.schema import arrow_type


class Declined(Exception):
    """This expression needs DuckDB."""


class Kind(Enum):
    NULL = auto()
    TRUTH = auto()
    DECIMAL = auto()  # held as its digits without the point
    NARROW = auto()  # an integer that overflows before 64 bits
    BIGINT = auto()
    DOUBLE = auto()
    TIME = auto()


WHOLE = Kind.NARROW, Kind.BIGINT
EXACT = *WHOLE, Kind.DECIMAL
# Each narrow type, and the least number that it cannot hold.
NARROW_LIMITS: dict[Any, int] = {pl.Int8(): 2**7, pl.Int16(): 2**15, pl.Int32(): 2**31}
_KINDS: dict[Any, Kind] = {
    pl.Boolean(): Kind.TRUTH,
    pl.Int64(): Kind.BIGINT,
    pl.Float64(): Kind.DOUBLE,
}
# Of a decimal that fits a word, past which DuckDB may report an overflow, and of any decimal.
_WORD_DIGITS, _MOST_DIGITS = 18, 38


class Value(NamedTuple):
    """A truth's term is false where it is NULL. Any other's is anything there."""

    term: int
    kind: Kind
    valid: int = ALL
    # Of a time; of a narrow integer, or narrower; of a decimal, or with more digits.
    dtype: pl.DataType | None = None
    # A time of day counts in the ticks of the time that it was taken from.
    tick: int = 0

    @property
    def scale(self) -> int:
        return getattr(self.dtype, "scale", 0)

    @property
    def digits(self) -> int:
        """The most that an exact number has before its point."""
        return getattr(self.dtype, "precision", _WORD_DIGITS + 1) - self.scale

    def gives(self, dtype: pl.DataType) -> bool:
        if self.kind == Kind.DECIMAL:
            return isinstance(dtype, pl.Decimal) and dtype.scale == self.scale
        if self.kind == Kind.NARROW:
            return dtype.is_signed_integer() and dtype != pl.Int128
        is_same_time = self.kind == Kind.TIME and dtype == self.dtype != pl.Time
        return is_same_time or _KINDS.get(dtype) == self.kind


def decimal_type(digits: int, scale: int) -> pl.Decimal:
    if scale > _WORD_DIGITS:
        raise Declined
    return pl.Decimal(min(digits + scale, _MOST_DIGITS), scale)


def typed(term: int, valid: int, dtype: pl.DataType) -> Value:
    """What a column of that type holds."""
    if dtype in (pl.Date, pl.Datetime):
        return Value(term, Kind.TIME, valid, dtype, tick_length(dtype))
    if dtype in NARROW_LIMITS:
        return Value(term, Kind.NARROW, valid, dtype)
    if isinstance(dtype, pl.Decimal):
        digits = (dtype.precision or _MOST_DIGITS) - dtype.scale
        return Value(term, Kind.DECIMAL, valid, decimal_type(digits, dtype.scale))
    if dtype in (pl.Boolean, pl.Int64, pl.Float64):
        return Value(term, _KINDS[dtype], valid)
    raise Declined


def column_value(formula: Formula, name: str, dtype: pl.DataType, has_nulls: bool) -> Value:
    value = typed(NONE, formula.term(Input(name, 0, 1)) if has_nulls else ALL, dtype)
    term = formula.term(Input(name, 1, bits := arrow_type(dtype).bit_width))
    if bits == 1:
        return value._replace(term=formula.both(value.valid, term))
    if bits != 64:
        term = formula.term(op.TO_WORDS[bits], term, value.valid)
    return value._replace(term=term)


class Values:
    def __init__(self, formula: Formula, among: int = ALL) -> None:
        # The results for rows that are not `among` those bits will not be used.
        self.formula, self.among = formula, among
        # Terms that hold 1 wherever certain bits of validity are not set.
        self._harmless: set[tuple[int, int]] = set()

    def double(self, number: float) -> Value:
        return Value(self.formula.term(int(np.float64(number).view(np.int64))), Kind.DOUBLE)

    def whole(self, number: int) -> Value:
        dtype = next((each for each, top in NARROW_LIMITS.items() if -top <= number < top), None)
        return Value(self.formula.term(number), Kind.NARROW if dtype else Kind.BIGINT, ALL, dtype)

    def as_double(self, x: Value) -> Value:
        if x.kind in (Kind.DOUBLE, Kind.NULL):
            return x._replace(kind=Kind.DOUBLE)
        if x.kind not in EXACT:
            raise Declined
        if (number := self.formula.constant_of(x.term)) is not None:
            return self.double(number / 10**x.scale)._replace(valid=x.valid)
        if not x.scale:
            return self.applied(op.TO_DOUBLE, Kind.DOUBLE, x)
        digits = self.applied(op.TO_DOUBLE, Kind.DOUBLE, self.within(x, 2**53))
        return self.applied(op.DIVIDE, Kind.DOUBLE, digits, self.double(10**x.scale))

    def alike(self, *given: Value) -> list[Value]:
        """Those values in the one kind that SQL would give them."""
        typed = [x for x in given if x.kind != Kind.NULL]
        kinds = {x.kind for x in typed}
        if Kind.DOUBLE in kinds:
            return list(map(self.as_double, given))
        if Kind.DECIMAL in kinds and kinds <= set(EXACT):
            digits, scale = max(x.digits for x in typed), max(x.scale for x in typed)
            if digits + scale > _MOST_DIGITS:  # SQL may then round
                raise Declined
            return [self._rescaled(x, decimal_type(digits, scale)) for x in given]
        if kinds == {Kind.NARROW}:
            typed.sort(key=lambda x: -NARROW_LIMITS[x.dtype])
        elif kinds == set(WHOLE):
            return [x._replace(kind=Kind.BIGINT, dtype=None) for x in given]
        elif len({(x.kind, x.dtype, x.tick) for x in typed}) != 1:
            raise Declined
        return [typed[0]._replace(term=x.term, valid=x.valid) for x in given]

    def _rescaled(self, x: Value, dtype: pl.Decimal) -> Value:
        factor, number = 10 ** (dtype.scale - x.scale), self.formula.constant_of(x.term)
        if number is not None and abs(number * factor) < 10**_WORD_DIGITS:
            x = x._replace(term=self.formula.term(number * factor))
        elif factor > 1:
            x = self.exactly(op.MULTIPLY_WHOLE, x, self.whole(factor), dtype)
        return x._replace(kind=Kind.DECIMAL, dtype=dtype)

    def exactly(
        self, operation: op.Operation, a: Value, b: Value, dtype: pl.DataType | None
    ) -> Value:
        """Arithmetic of words, with a doubt if the result may not fit its type in SQL."""
        x = self.applied(operation, Kind.BIGINT, self.harmless(a), self.harmless(b))
        if dtype is None:
            return x
        kind = Kind.NARROW if dtype in NARROW_LIMITS else Kind.DECIMAL
        limit = self.whole(NARROW_LIMITS.get(dtype, 10**_WORD_DIGITS))
        return self.applied(op.WITHIN, kind, x, limit)._replace(dtype=dtype)

    def within(self, x: Value, limit: int) -> Value:
        """Its words, with a doubt if one is so far from zero."""
        words = self.applied(op.WITHIN, Kind.BIGINT, self.harmless(x), self.whole(limit))
        self._harmless.add((words.term, words.valid))
        return words

    def applied(self, operation: op.Operation, kind: Kind, *given: Value) -> Value:
        valid = self.formula.both(given[0].valid, given[-1].valid)
        return Value(self.formula.term(operation, *(x.term for x in given)), kind, valid)

    def harmless(self, x: Value) -> Value:
        """With 1 for NULL, about which no operation has a doubt."""
        if x.valid == ALL or (x.term, x.valid) in self._harmless:
            return x
        one = self.double(1) if x.kind == Kind.DOUBLE else self.whole(1)
        return x._replace(term=self.formula.term(op.CHOOSE, x.valid, x.term, one.term))

    def guarded(self, x: Value) -> Value:
        """Also with 1 where it is not used: a condition often keeps a zero from dividing."""
        if self.formula.constant_of(x.term) is not None:
            return self.harmless(x)
        used = x._replace(valid=self.formula.both(self.among, x.valid))
        return self.harmless(used)._replace(valid=x.valid)

    def compared(self, a: Value, b: Value, is_equality: bool) -> Value:
        """Whether `a` is equal to `b`, or else less."""
        a, b = self.alike(a, b)
        if a.kind == Kind.TRUTH:
            raise Declined
        tests = (op.LESS, op.EQUAL) if a.kind == Kind.DOUBLE else (op.LESS_WHOLE, op.EQUAL_WHOLE)
        test = self.applied(tests[is_equality], Kind.TRUTH, a, b)
        return test._replace(term=self.formula.both(test.valid, test.term))

    def truth(self, x: Value) -> Value:
        if x.kind not in (Kind.TRUTH, Kind.NULL):
            raise Declined
        return x._replace(kind=Kind.TRUTH)

    def opposite(self, x: Value) -> Value:
        return self.truth(x)._replace(term=self.formula.choose_bits(x.term, NONE, x.valid))

    def both(self, a: Value, b: Value) -> Value:
        formula = self.formula
        fails = formula.either(self.opposite(a).term, self.opposite(b).term)
        valid = formula.either(formula.both(a.valid, b.valid), fails)
        return Value(formula.both(a.term, b.term), Kind.TRUTH, valid)

    def either(self, a: Value, b: Value) -> Value:
        formula = self.formula
        passes = formula.either(self.truth(a).term, self.truth(b).term)
        return Value(passes, Kind.TRUTH, formula.either(formula.both(a.valid, b.valid), passes))

    def first_passing(self, tests: list[int], choices: list[Value]) -> Value:
        """The last choice has no test."""
        formula = self.formula
        *choices, chosen = self.alike(*choices)
        for test, x in reversed(list(zip(tests, choices, strict=True))):
            if x.kind == Kind.TRUTH:
                term = formula.choose_bits(test, x.term, chosen.term)
            elif test == ALL or chosen.valid == NONE:
                term = x.term
            else:
                term = formula.term(op.CHOOSE, test, x.term, chosen.term)
            chosen = x._replace(term=term, valid=formula.choose_bits(test, x.valid, chosen.valid))
        return chosen
