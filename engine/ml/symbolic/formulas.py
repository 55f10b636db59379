"""A formula is a row of doubles for each node, each operation before its arguments.

It is worked out on many rows at once, or written as SQL that gives the same numbers.
"""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from ...jit import Callback, inlined_part, part
from ...memory import address_of, copy_bytes, doubles, words

Operation = Literal[
    "add", "sub", "mul", "div", "min", "max", "abs", "sqrt", "log", "exp", "sin", "cos"
]
OPERATIONS: tuple[str, ...] = get_args(Operation)
ADD, SUB, MUL, DIV, MIN, MAX, ABS, SQRT, LOG, EXP, SIN, COS, FEATURE, CONSTANT = range(14)
# The doubles of a node. The VALUE of a feature is its position.
CODE, VALUE = range(2)
_HIGHEST_POWER = 100.0

# The SQL of each operation, and how tightly it and each of its arguments must bind.
_SUM, _PRODUCT, _ATOM = range(3)
_SQL = [
    ("{} + {}", _SUM, _SUM, _PRODUCT),
    ("{} - {}", _SUM, _SUM, _PRODUCT),
    ("{} * {}", _PRODUCT, _PRODUCT, _ATOM),
    ("coalesce({} / nullif({}, 0), 1)", _ATOM, _PRODUCT, _SUM),
    ("least({}, {})", _ATOM, _SUM, _SUM),
    ("greatest({}, {})", _ATOM, _SUM, _SUM),
    ("abs({})", _ATOM, _SUM),
    ("sqrt(abs({}))", _ATOM, _SUM),
    ("ln(coalesce(nullif(abs({}), 0), 1))", _ATOM, _SUM),
    (f"exp(least({{}}, {_HIGHEST_POWER:g}))", _ATOM, _SUM),
    ("sin({})", _ATOM, _SUM),
    ("cos({})", _ATOM, _SUM),
]
_HIDE_NULLS = {DIV, MIN, MAX, LOG, EXP}


@inlined_part
def arity(code: int) -> int:
    return (code < FEATURE) + (code < ABS)


@inlined_part
def applied(code: int, a: float, b: float) -> float:
    """Every operation is defined for all finite numbers."""
    if code == ADD:
        return a + b
    if code == SUB:
        return a - b
    if code == MUL:
        return a * b
    if code == DIV:
        return 1.0 if b == 0 else a / b
    if code in (MIN, MAX):
        return min(a, b) if code == MIN else max(a, b)
    if code in (ABS, SQRT):
        return abs(a) if code == ABS else math.sqrt(abs(a))
    if code == LOG:
        return math.log(abs(a)) if a else 0.0
    if code == EXP:
        return math.exp(min(a, _HIGHEST_POWER))
    return math.sin(a) if code == SIN else math.cos(a)


@inlined_part
def _apply(code: int, a: int, b: int, count: int, out: int) -> None:
    for i in range(count):
        doubles(out)[i] = applied(code, doubles(a)[i], doubles(b)[i])


@inlined_part
def room_for(length: int, count: int) -> np.ndarray:
    return np.empty(length * (2 * count + 1), np.int64)


@part
def evaluate(nodes: int, length: int, columns: int, count: int, room: int) -> int:
    """The address of the formula's value for each of `count` rows, given as a run per feature."""
    stack, depth = words(room), 0
    for node in range(length - 1, -1, -1):
        code, value = int(doubles(nodes)[2 * node + CODE]), doubles(nodes)[2 * node + VALUE]
        depth -= arity(code)
        # Each depth has two runs, since a loop that writes what it reads would not vectorise.
        out = room + 8 * (length + 2 * depth * count)
        a, b = stack[depth + (code < ABS)], stack[depth]
        out += 8 * count if b == out else 0
        if code == FEATURE:
            out = columns + 8 * int(value) * count
        elif code == CONSTANT:
            for i in range(count):
                doubles(out)[i] = value
        # With a constant code, each loop vectorises.
        elif code == ADD:
            _apply(ADD, a, b, count, out)
        elif code == SUB:
            _apply(SUB, a, b, count, out)
        elif code == MUL:
            _apply(MUL, a, b, count, out)
        elif code == DIV:
            _apply(DIV, a, b, count, out)
        else:
            _apply(code, a, b, count, out)
        stack[depth], depth = out, depth + 1
    return stack[0]


@Callback
def predict(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    nodes, length = words(parameters)[0], words(parameters)[1]
    _copy_values(nodes, length, columns, count, room_for(length, count), out)


@part
def _copy_values(
    nodes: int, length: int, columns: int, count: int, room: np.ndarray, out: int
) -> None:
    # As an argument, `room` is not freed before its values are read.
    copy_bytes(out, evaluate(nodes, length, columns, count, address_of(room)), 8 * count)


def check(nodes: np.ndarray, width: int) -> None:
    """Raise a `ValueError` unless they are one whole formula of that many features."""
    codes, values = nodes.T
    if not np.isin(codes, range(CONSTANT + 1)).all() or not np.isfinite(values).all():
        raise ValueError("its formula has an unknown node")
    if not np.isin(values[codes == FEATURE], range(width)).all():
        raise ValueError("its formula has an unknown feature")
    wanted = 1 + np.cumsum([arity(code) - 1 for code in codes.tolist()])
    if not len(nodes) or wanted[-1] != 0 or (wanted[:-1] < 1).any():
        raise ValueError("its formula is not whole")


def simplified(nodes: np.ndarray) -> np.ndarray:
    """With the operations on constants worked out, and without those that change nothing."""
    stack: list[list[tuple[int, float]]] = []
    for code, value in ((int(code), value) for code, value in nodes[::-1].tolist()):
        parts = [stack.pop() for _ in range(arity(code))]
        known = [part[0][VALUE] if part[0][CODE] == CONSTANT else None for part in parts]
        if parts and known[0] is not None and known[-1] is not None:
            stack.append([(CONSTANT, applied(code, known[0], known[-1]))])
        elif code in (SUB, DIV) and parts[0] == parts[1]:
            stack.append([(CONSTANT, float(code == DIV))])
        elif code <= DIV and known[1] == (code >= MUL):
            stack.append(parts[0])
        elif code in (ADD, MUL) and known[0] == (code == MUL):
            stack.append(parts[1])
        else:
            stack.append([(code, value), *(node for part in parts for node in part)])
    return np.array(stack[0], np.float64)


def as_sql(nodes: np.ndarray, features: Sequence[str]) -> str:
    """`features` holds the SQL of each, as a DOUBLE. It is NULL if one that it uses is."""
    stack: list[tuple[str, int]] = []
    for code, value in ((int(code), value) for code, value in nodes[::-1].tolist()):
        if code >= FEATURE:
            stack.append((features[int(value)] if code == FEATURE else _literal(value), _ATOM))
            continue
        text, binding, *needs = _SQL[code]
        parts = [(*stack.pop(), need) for need in needs]
        stack.append(
            (text.format(*(x if b >= need else f"({x})" for x, b, need in parts)), binding)
        )
    formula, codes = stack[0][0], nodes[:, CODE]
    used = [features[int(j)] for j in np.unique(nodes[codes == FEATURE, VALUE])]
    if not used:
        return f"({formula})::DOUBLE"
    if _HIDE_NULLS.isdisjoint(codes.tolist()):
        return formula
    return f"CASE WHEN {' + '.join(used)} IS NOT NULL THEN {formula} END"


def _literal(value: float) -> str:
    # Without an exponent it is a DECIMAL, and a long one may not become the nearest DOUBLE.
    text = repr(value).removesuffix(".0")
    return text if len(text) < 16 or "e" in text else f"{text}e0"
