"""Loops over packed bits, which say which rows pass a test or are not NULL."""

import numpy as np

from ..jit import kernel
from ..memory import address_of, count_bits, doubles, uint8s, words
from .words import NULL, empty


def count_between(bits: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """How many are set from each offset to the next."""
    out = empty(len(offsets))
    _count_before(bits.ctypes.data, offsets, out)
    return out[1:] - out[:-1]


def count_set(bits: np.ndarray, rows: int) -> int:
    _count_before(bits.ctypes.data, np.array([rows]), out := np.empty(1, np.int64))
    return int(out[0])


def rows_of(bits: np.ndarray, rows: int, count: int) -> np.ndarray:
    """The `count` rows whose bits are set, among so many."""
    out = empty(count + 8)
    _list_rows(bits.ctypes.data, rows, out)
    return out[:count]


@kernel
def _count_before(bits: int, offsets: np.ndarray, out: np.ndarray) -> None:
    word = count = 0
    for k in range(len(offsets)):
        while word < offsets[k] >> 6:
            count, word = count + count_bits(words(bits)[word]), word + 1
        out[k] = count
        for row in range(64 * word, offsets[k], 8):
            out[k] += count_bits(uint8s(bits)[row >> 3] & ((1 << min(offsets[k] - row, 8)) - 1))


@kernel
def _list_rows(bits: int, rows: int, out: np.ndarray) -> None:
    """`out` has 8 words to spare, for a loop with few branches."""
    found = address_of(out)
    for word in range(rows >> 6):
        left, target = words(bits)[word], found
        found += 8 * count_bits(left)
        while left:
            for k in range(8):
                words(target)[k] = 64 * word + count_bits((left - 1) & ~left)
                left &= left - 1
            target += 64
    for row in range(rows & -64, rows):
        words(found)[0] = row
        found += 8 * ((uint8s(bits)[row >> 3] >> (row & 7)) & 1)


@kernel
def find_numbers(values: int, rows: int, out: np.ndarray) -> int:
    """Sets a bit in the words of `out` for each double that is not NaN. Gives their count."""
    found = 0
    for word in range(len(out)):
        mask, given = 0, doubles(values + 512 * word)
        for i in range(min(64, rows - 64 * word)):
            mask |= np.int64(given[i] == given[i]) << i
        out[word], found = mask, found + count_bits(mask)
    return found


@kernel
def mark_nulls(values: int, bits: int, out: np.ndarray) -> None:
    """A copy of the words, with NULL where the bit is not set."""
    for word in range(len(out) >> 6):
        mask, given = words(bits)[word], words(values + 512 * word)
        copies = words(address_of(out) + 512 * word)
        for i in range(64):
            value = given[i]
            copies[i] = value if mask & (1 << i) else NULL
    for row in range(len(out) & -64, len(out)):
        out[row] = words(values)[row] if (uint8s(bits)[row >> 3] >> (row & 7)) & 1 else NULL
