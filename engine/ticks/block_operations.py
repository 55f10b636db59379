"""The operations of a formula, each on one block of rows. Each is compiled when first used.

Numbers are words, and truths are bits. An operation takes the addresses of its result and of up to
three operands. If it meets a case that SQL may treat otherwise, it notes a doubt at `block`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..jit import Callback, inlined_part
from ..memory import doubles, int8s, int16s, int32s, words
from .words import HIGHEST, as_double, as_word, whole_as_double

BLOCK = 256
# An operation may read so many rows past the end of its block.
OVERRUN = 16
_WORDS_OF_BITS = BLOCK // 64
# The words at `block`. Its rows belong to some of the groups whose ends are at two addresses.
DOUBT, FIRST_ROW, FIRST_GROUP, LAST_GROUP, STARTS, STOPS = range(6)


class Operation(NamedTuple):
    callback: Callback
    gives_bits: bool = False
    # If its result is a state for each group, the length of one.
    state_words: int = 0


def _of_numbers(formula: Callable[..., Any], kind: Any = doubles, result: Any = None) -> Operation:
    """`formula` gives the value, and a number whose sign bit is set for a doubt."""
    each, result = inlined_part(formula), result or kind

    def run(out: int, a: int, b: int, c: int, block: int) -> None:
        doubts = 0
        for i in range(BLOCK):
            result(out)[i], sign = each(kind(a)[i], kind(b)[i])
            doubts |= sign
        words(block)[DOUBT] |= doubts < 0

    return Operation(Callback(run))


def _comparison(test: Callable[..., Any], kind: Any) -> Operation:
    each = inlined_part(test)

    def run(out: int, a: int, b: int, c: int, block: int) -> None:
        for word in range(_WORDS_OF_BITS):
            x, y, bits = kind(a + 512 * word), kind(b + 512 * word), 0
            for i in range(64):
                bits |= (1 << i) & -np.int64(each(x[i], y[i]))
            words(out)[word] = bits

    return Operation(Callback(run), gives_bits=True)


def _add(a: float, b: float) -> tuple[float, int]:
    return a + b, 0


def _subtract(a: float, b: float) -> tuple[float, int]:
    return a - b, 0


def _multiply(a: float, b: float) -> tuple[float, int]:
    return a * b, 0


def _divide(a: float, b: float) -> tuple[float, Any]:
    return a / b, -np.int64(b == 0)


def _absolute(a: float, _: float) -> tuple[float, int]:
    return abs(a), 0


def _floor(a: float, _: float) -> tuple[float, int]:
    return np.floor(a), 0


def _root(a: float, _: float) -> tuple[float, Any]:
    return math.sqrt(a), -np.int64(a < 0)


def _logarithm(a: float, _: float) -> tuple[float, Any]:
    return math.log(a), -np.int64(a <= 0)


def _sign(a: float, _: float) -> tuple[Any, int]:
    return np.int64(a > 0) - np.int64(a < 0), 0


def _add_whole(a: int, b: int) -> tuple[int, Any]:
    total: Any = np.int64(np.uint64(a) + np.uint64(b))
    return total, (total ^ a) & (total ^ b)


def _subtract_whole(a: int, b: int) -> tuple[int, Any]:
    difference: Any = np.int64(np.uint64(a) - np.uint64(b))
    return difference, (a ^ b) & (a ^ difference)


def _widen(a: int, _: int) -> tuple[int, int]:
    return a, 0


def _is_less(a: Any, b: Any) -> bool:
    """In SQL, NaN is above every number."""
    return (a == a) & (not a >= b)


def _is_equal(a: Any, b: Any) -> bool:
    return (a == b) | ((a != a) & (b != b))


def _choose(out: int, bits: int, a: int, b: int, block: int) -> None:
    for word in range(_WORDS_OF_BITS):
        x, y, chosen = words(a + 512 * word), words(b + 512 * word), words(out + 512 * word)
        mask = words(bits)[word]
        for i in range(64):
            first, second = x[i], y[i]
            chosen[i] = first if mask & (1 << i) else second


def _choose_bits(out: int, bits: int, a: int, b: int, block: int) -> None:
    for word in range(_WORDS_OF_BITS):
        mask = words(bits)[word]
        words(out)[word] = (mask & words(a)[word]) | (~mask & words(b)[word])


def _low_words(out: int, pairs: int, valid: int, c: int, block: int) -> None:
    """Of 128-bit integers, with a doubt if one that is not NULL needs the other word."""
    lost = 0
    for i in range(BLOCK):
        words(out)[i] = words(pairs)[2 * i]
        lost |= (words(pairs)[2 * i] >> 63) ^ words(pairs)[2 * i + 1]
    for i in range(BLOCK if lost else 0):
        is_long = words(pairs)[2 * i] >> 63 != words(pairs)[2 * i + 1]
        words(block)[DOUBT] |= is_long & (words(valid)[i >> 6] >> (i & 63))


def _within(out: int, a: int, limits: int, c: int, block: int) -> None:
    """A copy, with a doubt if a number is as far from zero as the limit, which is a constant."""
    reach, beyond = np.uint64(words(limits)[0] - 1), 0
    for i in range(BLOCK):
        words(out)[i] = x = words(a)[i]
        beyond |= -np.int64(np.uint64(x) + reach > reach + reach)
    words(block)[DOUBT] |= beyond != 0


def _multiply_whole(out: int, a: int, b: int, c: int, block: int) -> None:
    """Most factors fit 32 bits, and such products take one instruction."""
    high = 0
    for i in range(BLOCK):
        x, y = words(a)[i], words(b)[i]
        words(out)[i] = np.int64(np.int32(x)) * np.int64(np.int32(y))
        high |= (x + 2**31) | (y + 2**31)
    large = 0
    for i in range(BLOCK if high >> 32 else 0):
        x, y = words(a)[i], words(b)[i]
        words(out)[i] = np.int64(np.uint64(x) * np.uint64(y))
        large |= -np.int64(abs(whole_as_double(x) * whole_as_double(y)) > 9e18)
    words(block)[DOUBT] |= large != 0


def _to_double(out: int, a: int, b: int, c: int, block: int) -> None:
    """Most numbers fit among the digits of a large double."""
    high = 0
    for i in range(BLOCK):
        doubles(out)[i] = as_double(words(a)[i] + as_word(1.5 * 2.0**52)) - 1.5 * 2.0**52
        high |= words(a)[i] + 2**51
    for i in range(BLOCK if high >> 52 else 0):
        doubles(out)[i] = whole_as_double(words(a)[i])


def _whole_periods(out: int, times: int, lengths: int, c: int, block: int) -> None:
    """Neighbours mostly lie in one period, which spares dividing."""
    length, count, start = words(lengths)[0], 0, 0
    for i in range(BLOCK):
        time = words(times)[i]
        if np.uint64(time) - np.uint64(start) >= np.uint64(length):
            words(block)[DOUBT] |= not length - HIGHEST < time < HIGHEST - length
            count = time // length
            start = count * length
        words(out)[i] = count


ADD, SUBTRACT, MULTIPLY, DIVIDE = map(_of_numbers, (_add, _subtract, _multiply, _divide))
ABSOLUTE, FLOOR, ROOT, LOGARITHM = map(_of_numbers, (_absolute, _floor, _root, _logarithm))
SIGN, TO_DOUBLE = _of_numbers(_sign, doubles, words), Operation(Callback(_to_double))
ADD_WHOLE, SUBTRACT_WHOLE = (_of_numbers(each, words) for each in (_add_whole, _subtract_whole))
WITHIN = Operation(Callback(_within))
LESS, EQUAL = _comparison(_is_less, doubles), _comparison(_is_equal, doubles)
LESS_WHOLE, EQUAL_WHOLE = _comparison(_is_less, words), _comparison(_is_equal, words)
CHOOSE, CHOOSE_BITS = Operation(Callback(_choose)), Operation(Callback(_choose_bits), True)
MULTIPLY_WHOLE = Operation(Callback(_multiply_whole))
WHOLE_PERIODS = Operation(Callback(_whole_periods))
# By the bits of an integer in a column, what makes a word of it.
TO_WORDS = {
    8: _of_numbers(_widen, int8s, words),
    16: _of_numbers(_widen, int16s, words),
    32: _of_numbers(_widen, int32s, words),
    128: Operation(Callback(_low_words)),
}
