"""Putting many rows in order of a key that has few values."""

from typing import Any

import numpy as np

from ..jit import inlined_part, kernel
from ..memory import uint8s, words
from .words import empty

_INLINE_BYTES = 12
_ODD = 0x1E3779B97F4A7C15


def first_appearances(texts: Any) -> tuple[np.ndarray, np.ndarray]:
    """For Arrow text views without NULLs: each row's number, and the first row of each number."""
    _, views, *data = texts.buffers()
    numbers, addresses = empty(len(texts), np.int32), np.array([b.address for b in data] + [0])
    return numbers, _number(views.address + 16 * texts.offset, addresses.ctypes.data, numbers)


@inlined_part
def _content(view: int, buffers: int) -> int:
    place = words(view)[1]
    return words(buffers)[place & 0xFFFFFFFF] + (place >> 32)


@inlined_part
def _hash(view: int, buffers: int) -> int:
    length, mixed = words(view)[0] & 0xFFFFFFFF, words(view)[0] * _ODD
    if length <= _INLINE_BYTES:
        mixed = (mixed ^ (mixed >> 32) ^ words(view)[1]) * _ODD
    else:
        for i in range(length):
            mixed = (mixed ^ uint8s(_content(view, buffers))[i]) * _ODD
    return ((mixed ^ (mixed >> 32)) * _ODD) >> 32


@inlined_part
def _are_equal(a: int, b: int, buffers: int) -> bool:
    length = words(a)[0] & 0xFFFFFFFF
    if words(a)[0] != words(b)[0] or length <= _INLINE_BYTES:
        return words(a)[0] == words(b)[0] and words(a)[1] == words(b)[1]
    differs = 0
    for i in range(length):
        differs |= uint8s(_content(a, buffers))[i] ^ uint8s(_content(b, buffers))[i]
    return not differs


@kernel
def _number(views: int, buffers: int, out: np.ndarray) -> np.ndarray:
    firsts, count = np.empty(len(out), np.int64), 0
    slots = np.full(4096, -1, np.int64)
    for row in range(len(out)):
        if 4 * count > len(slots):
            slots = np.full(4 * len(slots), -1, np.int64)
            for first in firsts[:count]:
                at = _hash(views + 16 * first, buffers)
                while slots[at & (len(slots) - 1)] >= 0:
                    at += 1
                slots[at & (len(slots) - 1)] = first
        view, mask = views + 16 * row, len(slots) - 1
        at = _hash(view, buffers) & mask
        while slots[at] >= 0 and not _are_equal(view, views + 16 * slots[at], buffers):
            at = (at + 1) & mask
        if slots[at] < 0:
            slots[at], firsts[count], out[row] = row, row, count
            count += 1
        else:
            out[row] = out[slots[at]]
    return firsts[:count].copy()


@kernel
def counting_order(numbers: np.ndarray, ranks: np.ndarray, out: np.ndarray) -> np.ndarray:
    """The rows in order of `ranks[numbers[row]]`, and else as they were. Where each rank starts."""
    bounds = np.zeros(len(ranks) + 1, np.int64)
    for number in numbers:
        bounds[np.uint64(ranks[np.uint32(number)] + 1)] += 1
    for rank in range(len(ranks)):
        bounds[rank + 1] += bounds[rank]
    places = np.empty(len(ranks), np.uint64)
    for number in range(len(ranks)):
        places[number] = bounds[ranks[number]]
    for row in range(len(numbers)):
        number = np.uint32(numbers[row])
        out[places[number]] = row
        places[number] += np.uint64(1)
    return bounds
