"""The `size` lowest entries so far, as a heap of doubles at an address, with the highest first."""

import math

from ...jit import inlined_part, part
from ...memory import doubles

# Entries are in order of KEY, and then of TIE.
KEY, TIE, VALUE, ENTRY = range(4)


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
    if _is_below(key, tie, heap, 0):
        _replace_highest(heap, size, key, tie, value)


@part
def sort(heap: int, size: int) -> None:
    for last in range(size - 1, 0, -1):
        top, end = doubles(heap), doubles(heap + 8 * ENTRY * last)
        key, tie, value = end[KEY], end[TIE], end[VALUE]
        _put(heap, last, top[KEY], top[TIE], top[VALUE])
        _replace_highest(heap, last, key, tie, value)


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
