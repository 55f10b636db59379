"""The `size` lowest entries so far, as a heap of doubles at an address, with the highest first.

A small one is kept wholly in descending order, since shifting a few entries beats sifting.
"""

import math

from ...jit import inlined_part, part
from ...memory import copy_bytes, doubles

# Entries are in order of KEY, and then of TIE.
KEY, TIE, VALUE, ENTRY = range(4)
_BYTES, _MOST_IN_ORDER = 8 * ENTRY, 32


@part
def clear(heap: int, size: int) -> None:
    """Fill it with entries that lose to any finite key, and to no other."""
    for i in range(size):
        _put(heap, i, math.inf, -math.inf, math.nan)


@inlined_part
def highest(heap: int) -> float:
    return doubles(heap)[KEY]


@part
def offer(heap: int, size: int, key: float, tie: float, value: float) -> None:
    if not _is_below(key, tie, heap, 0):
        return
    if size > _MOST_IN_ORDER:
        _replace_highest(heap, size, key, tie, value)
        return
    hole, last = heap, heap + _BYTES * (size - 1)
    while hole < last and key < doubles(hole + _BYTES)[KEY]:
        copy_bytes(hole, hole + _BYTES, _BYTES)
        hole += _BYTES
    while hole < last and _is_below(key, tie, hole, 1):
        copy_bytes(hole, hole + _BYTES, _BYTES)
        hole += _BYTES
    _put(hole, 0, key, tie, value)


@part
def sort(heap: int, size: int) -> None:
    is_heap = size > _MOST_IN_ORDER
    for last in range(size - 1, 0 if is_heap else (size - 1) // 2, -1):
        first = 0 if is_heap else size - 1 - last
        top, end = doubles(heap + _BYTES * first), doubles(heap + _BYTES * last)
        key, tie, value = end[KEY], end[TIE], end[VALUE]
        _put(heap, last, top[KEY], top[TIE], top[VALUE])
        if is_heap:
            _replace_highest(heap, last, key, tie, value)
        else:
            _put(heap, first, key, tie, value)


@part
def _replace_highest(heap: int, size: int, key: float, tie: float, value: float) -> None:
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        entry = doubles(heap + 8 * ENTRY * child)
        child += child + 1 < size and _is_below(entry[KEY], entry[TIE], heap, child + 1)
        if not _is_below(key, tie, heap, child):
            break
        entry = doubles(heap + 8 * ENTRY * child)
        _put(heap, hole, entry[KEY], entry[TIE], entry[VALUE])
        hole = child
    _put(heap, hole, key, tie, value)


@inlined_part
def _is_below(key: float, tie: float, heap: int, place: int) -> bool:
    entry = doubles(heap + 8 * ENTRY * place)
    return (key < entry[KEY]) | ((key == entry[KEY]) & (tie < entry[TIE]))


@inlined_part
def _put(heap: int, place: int, key: float, tie: float, value: float) -> None:
    entry = doubles(heap + 8 * ENTRY * place)
    entry[KEY], entry[TIE], entry[VALUE] = key, tie, value
