"""The kernels of factorisation machines, which score a row by the pairs of its features.

Each number, and each value of a category, has a slot of singles: a weight, and then a vector of
factors, or one for each field, each padded to whole registers. A row uses at most one slot of each
feature, so its cost does not depend on the number of categories. The last weight is the intercept.
"""

import math
from typing import Any

import numpy as np

from ...jit import Callback, inlined_part, kernel, part
from ...memory import address_of, atomic_add, doubles, floats, words
from ...singles import SINGLES_BYTES, add_scaled, every, fused, load, over_root, store, times, total
from ..losses import loss_gradient, loss_value

# The parameters of a machine. Feature j has the slots from STARTS[j] to STARTS[j + 1]. The LEVELS
# of a category's slots are its values in order, and that of a number is its centre. A number is
# multiplied by its one of SCALES, and a category has 0 there. SIZE is the bytes of a vector.
_STARTS, _LEVELS, _SCALES, _SIZE, _FIELDS, _TABLE, _OUTPUTS, _CENTRE, _UNIT = range(9)
# What is noted about each feature that a row has.
_SLOT, _VALUE, _FIELD, _NOTED = range(4)


@inlined_part
def _slot_bytes(machine: int) -> int:
    return SINGLES_BYTES + words(machine)[_SIZE] * words(machine)[_FIELDS]


@inlined_part
def _note(machine: int, row: int, step: int, width: int, notes: int) -> int:
    """Gives the number of features that are neither NULL nor a category that is unknown."""
    starts, levels = words(words(machine)[_STARTS]), doubles(words(machine)[_LEVELS])
    count = 0
    for j in range(width):
        value, scale = doubles(row)[j * step], doubles(words(machine)[_SCALES])[j]
        slot, size = starts[j], starts[j + 1] - starts[j]
        if math.isnan(value) or not size:
            continue
        if not scale:
            # Texts come as their places, which spares the search.
            if 0 <= value < size and levels[slot + int(value)] == value:
                slot, size = slot + int(value), 1
            while size > 1:
                slot += size >> 1 if levels[slot + (size >> 1)] <= value else 0
                size -= size >> 1
            if levels[slot] != value:
                continue
        note = notes + 8 * _NOTED * count
        words(note)[_SLOT], words(note)[_FIELD] = slot * _slot_bytes(machine), j
        doubles(note)[_VALUE] = (value - levels[slot]) * scale if scale else 1.0
        count += 1
    return count


@inlined_part
def _vector(notes: int, own: int, other: int, size: int) -> int:
    """The offset in bytes of one feature's factors for the field of another."""
    field = words(notes)[_NOTED * other + _FIELD]
    return words(notes)[_NOTED * own + _SLOT] + SINGLES_BYTES + size * field


@part
def _score(machine: int, table: int, notes: int, count: int, sums: int) -> float:
    """Without the intercept. For a plain machine, `sums` then holds Σ value · factors."""
    size, linear, pairs = words(machine)[_SIZE], 0.0, every(0.0)
    for at in range(0, size, SINGLES_BYTES):
        store(sums + at, every(0.0))
    for a in range(count):
        slot, x = table + words(notes)[_NOTED * a + _SLOT], doubles(notes)[_NOTED * a + _VALUE]
        linear += x * floats(slot)[0]
        if words(machine)[_FIELDS] == 1:
            pairs = _add_products(pairs, x, slot + SINGLES_BYTES, sums, size)
            add_scaled(sums, x, slot + SINGLES_BYTES, size)
            continue
        for b in range(a):
            own, other = table + _vector(notes, a, b, size), table + _vector(notes, b, a, size)
            pairs = _add_products(pairs, x * doubles(notes)[_NOTED * b + _VALUE], own, other, size)
    return linear + total(pairs)


@inlined_part
def _add_products(sums: Any, scale: float, a: int, b: int, size: int) -> Any:
    for at in range(0, size, SINGLES_BYTES):
        sums = fused(times(every(scale), load(a + at)), load(b + at), sums)
    return sums


@Callback
def scores(machine: int, width: int, columns: int, count: int, out: int) -> None:
    room = np.empty(_NOTED * width + words(machine)[_SIZE] // 8)
    slots, outputs = words(words(machine)[_STARTS])[width], words(machine)[_OUTPUTS]
    size, centre, unit = _slot_bytes(machine), doubles(machine)[_CENTRE], doubles(machine)[_UNIT]
    notes, sums = address_of(room), address_of(room) + 8 * _NOTED * width
    for row in range(count):
        noted = _note(machine, columns + 8 * row, count, width, notes)
        for k in range(outputs):
            table = words(machine)[_TABLE] + k * (slots + 1) * size
            score = floats(table + slots * size)[0] + _score(machine, table, notes, noted, sums)
            doubles(out)[row * outputs + k] = centre + unit * score
    room[0] = 0  # it has to outlive its address


@kernel
def train(
    machine: np.ndarray,
    features: np.ndarray,
    target: np.ndarray,
    state: np.ndarray,
    loss: int,
    rate: float,
    alpha: float,
    costs: np.ndarray,
    counter: int,
    stop: np.ndarray,
) -> None:
    """An epoch of Adagrad for each of `costs`. `state` is the table, and the sums of squares."""
    (rows, width), size, about = features.shape, machine[_SIZE], address_of(machine)
    table, squares = address_of(state), 4 * state.shape[1] * state.shape[2]
    room, intercept = np.empty(_NOTED * width + size // 8), table + squares - 4 * state.shape[2]
    notes, sums = address_of(room), address_of(room) + 8 * _NOTED * width
    how = squares, every(alpha), every(-rate)
    for epoch in range(len(costs)):
        for row in range(rows):
            if stop[0]:
                return
            count = _note(about, address_of(features) + 8 * row * width, 1, width, notes)
            score = floats(intercept)[0] + _score(about, table, notes, count, sums)
            costs[epoch] += loss_value(loss, score, target[row]) / rows
            slope = loss_gradient(loss, score, target[row])
            _step_weight(intercept, squares, slope, rate)
            for a in range(count):
                slot, x = table + words(notes)[_NOTED * a + _SLOT], room[_NOTED * a + _VALUE]
                _step_weight(slot, squares, slope * x + alpha * floats(slot)[0], rate)
                for at in range(0, size if machine[_FIELDS] == 1 else 0, SINGLES_BYTES):
                    own = slot + SINGLES_BYTES + at
                    _step(own, slope * x, fused(every(-x), load(own), load(sums + at)), how)
                for b in range(0 if machine[_FIELDS] == 1 else a):
                    own = table + _vector(notes, a, b, size)
                    other = table + _vector(notes, b, a, size)
                    pull = slope * x * room[_NOTED * b + _VALUE]
                    for at in range(0, size, SINGLES_BYTES):
                        before = load(own + at)
                        _step(own + at, pull, load(other + at), how)
                        _step(other + at, pull, before, how)
        atomic_add(counter, 1)


@inlined_part
def _step_weight(cell: int, squares: int, slope: float, rate: float) -> None:
    """The sum of a parameter's squared slopes is `squares` bytes after it."""
    floats(cell + squares)[0] += slope * slope
    floats(cell)[0] -= rate * slope / math.sqrt(floats(cell + squares)[0])


@inlined_part
def _step(cell: int, pull: float, partner: Any, how: tuple[int, Any, Any]) -> None:
    """The same for a register of factors."""
    squares, alpha, minus_rate = how
    slopes = fused(every(pull), partner, times(alpha, load(cell)))
    sums = fused(slopes, slopes, load(cell + squares))
    store(cell + squares, sums)
    store(cell, fused(minus_rate, over_root(slopes, sums), load(cell)))
