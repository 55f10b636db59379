"""Bins for short groups, in which each value has its own, so that its code is its rank.

Each row becomes a 32-bit key: the first digits of its value, and then its number. Those sort in
half the time of doubles, and say where each value came from, which spares a search for it.
"""

import math

import numpy as np

from ...arrays import recycled
from ...jit import kernel, part
from ...memory import address_of, doubles, int32s, uint16s

# More rows would leave too few bits for the digits.
MOST_RANKED_ROWS = 4096
_ROW, _NULL = MOST_RANKED_ROWS - 1, 2**31 - 1
_MOVES_FOR_A_ROW = 4


def sorted_keys(columns: np.ndarray, ordered: np.ndarray) -> np.ndarray | None:
    """Those of each column, whose values `ordered` gets. None if too many start alike."""
    keys = recycled(columns.shape, np.int32)
    _write_keys(columns, keys)
    keys.sort()
    return keys if _settle(columns, keys, ordered) else None


@kernel
def _write_keys(columns: np.ndarray, out: np.ndarray) -> None:
    groups, width, length = columns.shape
    for column in range(groups * width):
        x = doubles(address_of(columns) + 8 * column * length)
        keys = int32s(address_of(out) + 4 * column * length)
        # Values far from 0 differ in their first digits once a typical one is taken off.
        first, second, third = x[0], x[length // 4], x[length // 2]
        origin = max(min(first, second), min(max(first, second), third))
        origin = 0.0 if math.isnan(origin) else origin
        for row in range(length):
            bits = np.float32(x[row] - origin).view(np.int32)
            digits = _NULL if math.isnan(x[row]) else bits ^ (bits >> 31 & _NULL)
            keys[row] = digits & ~_ROW | row


@kernel
def _settle(columns: np.ndarray, rough: np.ndarray, out: np.ndarray) -> bool:
    """Finish the sort by insertion, unless that takes too long."""
    groups, width, length = columns.shape
    moves = _MOVES_FOR_A_ROW * columns.size
    for column in range(groups * width):
        x = doubles(address_of(columns) + 8 * column * length)
        ordered = doubles(address_of(out) + 8 * column * length)
        keys, highest = int32s(address_of(rough) + 4 * column * length), -math.inf
        for i in range(length):
            key = keys[i]
            ordered[i] = value = x[key & _ROW]
            if not value < highest:
                highest = value
                continue
            place = i
            while place and ordered[place - 1] > value:
                ordered[place], keys[place] = ordered[place - 1], keys[place - 1]
                place -= 1
            ordered[place], keys[place], moves = value, key, moves - (i - place)
            if moves < 0:
                return False
    return True


@part
def rank(ordered: int, keys: int, count: int, bounds: int, out: int) -> int:
    """Write one column's edges and codes, and give the number of its bins."""
    x, edges, codes = doubles(ordered), doubles(bounds), uint16s(out)
    known, code, before = count, -1, math.nan
    while known and math.isnan(x[known - 1]):
        known -= 1
    for i in range(known):
        value, row = x[i], int32s(keys)[i] & _ROW
        code, before = code + (value != before), value
        edges[2 * code] = edges[2 * code + 1] = value + 0.0
        codes[row] = code
    for i in range(known, count):
        codes[int32s(keys)[i] & _ROW] = code + 1
    return code + 1
