"""Putting many rows in order of a key that has few values."""

from typing import Any

import numpy as np

from ..arrays import offsets_of
from ..jit import inlined_part, kernel
from ..memory import address_of, int32s, uint8s, words
from ..parallel import parallel_map
from ..strings import INLINE_BYTES
from .words import empty

_FIRST_SLOTS = 16_384
# What the hashes multiply by.
ODD = 0x1E3779B97F4A7C15


def first_appearances(texts: Any) -> tuple[np.ndarray, np.ndarray]:
    """For Arrow text views without NULLs: each row's number, and the first row of each number."""
    _, views, *data = texts.buffers()
    numbers, addresses = empty(len(texts), np.int32), np.array([b.address for b in data] + [0])
    firsts = empty(len(texts))
    count = _number(views.address + 16 * texts.offset, addresses.ctypes.data, firsts, numbers)
    return numbers, firsts[:count].copy()


@inlined_part
def _content(view: int, buffers: int) -> int:
    place = words(view)[1]
    return words(buffers)[place & 0xFFFFFFFF] + (place >> 32)


@inlined_part
def _hash(view: int, buffers: int) -> int:
    length, mixed = words(view)[0] & 0xFFFFFFFF, words(view)[0] * ODD
    if length <= INLINE_BYTES:
        mixed = (mixed ^ (mixed >> 32) ^ words(view)[1]) * ODD
    else:
        for i in range(length):
            mixed = (mixed ^ uint8s(_content(view, buffers))[i]) * ODD
    return ((mixed ^ (mixed >> 32)) * ODD) >> 32


@inlined_part
def _are_equal(a: int, b: int, buffers: int) -> bool:
    length = words(a)[0] & 0xFFFFFFFF
    if words(a)[0] != words(b)[0] or length <= INLINE_BYTES:
        return words(a)[0] == words(b)[0] and words(a)[1] == words(b)[1]
    differs = 0
    for i in range(length):
        differs |= uint8s(_content(a, buffers))[i] ^ uint8s(_content(b, buffers))[i]
    return not differs


@inlined_part
def _slot_of(view: int, views: int, buffers: int, slots: int, mask: int) -> int:
    """The slot that holds the first row with that text, or else a free one."""
    at = _hash(view, buffers) & mask
    while words(slots)[at] >= 0 and not _are_equal(view, views + 16 * words(slots)[at], buffers):
        at = (at + 1) & mask
    return at


@kernel
def _number(views: int, buffers: int, firsts: np.ndarray, out: np.ndarray) -> int:
    number, row, count, size = int32s(address_of(out)), 0, 0, _FIRST_SLOTS
    while row < len(out):
        table = np.empty(size, np.int64)
        slots = address_of(table)
        for at in range(size):
            words(slots)[at] = -1
        for k in range(count):
            words(slots)[_slot_of(views + 16 * firsts[k], views, buffers, slots, size - 1)] = (
                firsts[k]
            )
        while row < len(out) and 4 * count < size:
            at = _slot_of(views + 16 * row, views, buffers, slots, size - 1)
            if words(slots)[at] < 0:
                words(slots)[at], firsts[count], number[row] = row, row, count
                count += 1
            number[row] = number[words(slots)[at]]
            row += 1
        size = 4 * len(table)
    return count


def counting_order(numbers: np.ndarray, ranks: np.ndarray, out: np.ndarray) -> np.ndarray:
    """The rows in order of `ranks[numbers[row]]`, and else as they were. Where each rank starts."""
    return counting_order_of_parts([(numbers, ranks)], len(ranks), out)


def counting_order_of_parts(
    parts: list[tuple[np.ndarray, np.ndarray]], count: int, out: np.ndarray
) -> np.ndarray:
    """The same for consecutive parts, which each have their own numbers, and so many ranks."""
    sizes, held = [_sizes(numbers, len(ranks)) for numbers, ranks in parts], np.zeros(count, int)
    before = []
    for (_, ranks), own in zip(parts, sizes, strict=True):
        before.append(held[ranks])
        held[ranks] += own
    bounds, firsts = offsets_of(held), offsets_of([len(numbers) for numbers, _ in parts])

    def deal(part: int) -> None:
        numbers, ranks = parts[part]
        _deal_rows(numbers, bounds[ranks] + before[part], int(firsts[part]), out)

    parallel_map(deal, range(len(parts)))
    return bounds


@kernel
def _sizes(numbers: np.ndarray, count: int) -> np.ndarray:
    sizes = np.zeros(count, np.int64)
    for number in numbers:
        sizes[np.uint32(number)] += 1
    return sizes


@kernel
def _deal_rows(numbers: np.ndarray, places: np.ndarray, first: int, out: np.ndarray) -> None:
    for row in range(len(numbers)):
        number = np.uint32(numbers[row])
        out[np.uint64(places[number])] = first + row
        places[number] += 1
