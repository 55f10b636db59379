"""Random formulas, and the children of formulas. `dice` holds a seed, a stream and a count."""

import numpy as np

from ...chance import uniform
from ...jit import inlined_part, part
from ..normals import normal
from .formulas import CODE, CONSTANT, FEATURE, VALUE, arity

# A child replaces a branch by another parent's, by a new one or by one of its own, or it changes
# one node. These are the running sums of the chances of the first three.
_CROSSOVER, _NEW_BRANCH, _HOIST = 0.55, 0.7, 0.8
_CONSTANT_CHANCE, _LARGEST_CONSTANT = 0.2, 5.0
_LONGEST_NEW_BRANCH = 7


@part
def draw(dice: np.ndarray) -> float:
    dice[2] += 1
    return uniform(dice[0], dice[1], dice[2])


@inlined_part
def below(dice: np.ndarray, count: int) -> int:
    return int(draw(dice) * count)


@part
def grow(
    dice: np.ndarray, operations: np.ndarray, width: int, out: np.ndarray, start: int, longest: int
) -> int:
    """Write a random branch of up to `longest` nodes from `start`, and give its end."""
    end, wanted = start, 1
    limit = start + 1 + below(dice, longest)
    while wanted:
        code = operations[below(dice, len(operations))]
        if end + wanted + arity(code) <= limit and (wanted == 1 or draw(dice) < 0.5):
            out[end, CODE], out[end, VALUE] = code, 0.0
            wanted += arity(code)
        else:
            _leaf(dice, width, out, end)
        end, wanted = end + 1, wanted - 1
    return end


@part
def _leaf(dice: np.ndarray, width: int, out: np.ndarray, node: int) -> None:
    if draw(dice) < _CONSTANT_CHANCE:
        out[node, CODE], out[node, VALUE] = (
            CONSTANT,
            _short((2 * draw(dice) - 1) * _LARGEST_CONSTANT),
        )
    else:
        out[node, CODE], out[node, VALUE] = FEATURE, below(dice, width)


@part
def _short(value: float) -> float:
    """To three digits, which keeps a formula readable."""
    scale = 1.0
    while abs(value) * scale < 100 and scale < 1e20:
        scale *= 10
    return np.rint(value * scale) / scale


@part
def _end_of(nodes: np.ndarray, start: int) -> int:
    wanted = 1
    while wanted:
        start, wanted = start + 1, wanted + arity(int(nodes[start, CODE])) - 1
    return start


@part
def copy(nodes: np.ndarray, start: int, stop: int, out: np.ndarray, place: int) -> int:
    for i in range(stop - start):
        out[place + i, CODE], out[place + i, VALUE] = (
            nodes[start + i, CODE],
            nodes[start + i, VALUE],
        )
    return place + stop - start


@part
def breed(
    dice: np.ndarray,
    operations: np.ndarray,
    width: int,
    parent: np.ndarray,
    donor: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write a child that fits in `out`, and give its length."""
    length, way = _end_of(parent, 0), draw(dice)
    start = below(dice, length)
    if way >= _HOIST:
        copy(parent, 0, length, out, 0)
        _change(dice, operations, width, out, start)
        return length
    stop, end = _end_of(parent, start), copy(parent, 0, start, out, 0)
    room = len(out) - length + stop - start
    if _CROSSOVER <= way < _NEW_BRANCH:
        end = grow(dice, operations, width, out, end, min(room, _LONGEST_NEW_BRANCH))
    else:
        source, first, last = (
            (donor, 0, _end_of(donor, 0)) if way < _CROSSOVER else (parent, start, stop)
        )
        first += below(dice, last - first)
        while _end_of(source, first) - first > room:
            first += 1
        end = copy(source, first, _end_of(source, first), out, end)
    return copy(parent, stop, length, out, end)


@part
def _change(
    dice: np.ndarray, operations: np.ndarray, width: int, out: np.ndarray, node: int
) -> None:
    code = int(out[node, CODE])
    if code == CONSTANT:
        # Steps of every size let a constant both travel and settle.
        step = normal(dice[0], ~dice[1], dice[2]) * 2.0 ** (1 - 7 * draw(dice))
        out[node, VALUE] = _short(out[node, VALUE] * np.exp(step))
    elif code == FEATURE:
        _leaf(dice, width, out, node)
    else:
        shift = below(dice, len(operations))
        for i in range(len(operations)):
            other = operations[(shift + i) % len(operations)]
            if arity(other) == arity(code) and other != code:
                out[node, CODE] = other
