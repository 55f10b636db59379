"""Quantiles, interpolated as by `quantile_cont`, over frames that advance and over groups."""

import math
from typing import Any

import numpy as np

from ..jit import inlined_part, kernel, part
from ..memory import address_of, count_bits, stack_words, words
from .search import Ranges
from .words import HIGHEST, LOWEST, NULL, as_double, as_word, empty, from_sortable, sortable


def sliding_quantiles(values: np.ndarray, frames: Ranges, share: float) -> np.ndarray:
    out = empty(len(frames.starts))
    room = 1 << int(frames.lengths.max(initial=0)).bit_length()
    _slide(values, *frames, share, room, np.empty(9 * room + 8, np.int64), out)
    return out


def group_quantiles(values: np.ndarray, offsets: np.ndarray, share: float) -> np.ndarray:
    out = empty(len(offsets) - 1)
    _select(values, offsets, share, empty(int(np.diff(offsets).max(initial=0))), out)
    return out


@inlined_part
def _between(low: int, high: int, position: float) -> int:
    """Interpolate between two sortable words."""
    part, lower = position - math.floor(position), as_double(from_sortable(low, True))
    upper = as_double(from_sortable(high, True))
    return as_word(lower * (1 - part) + upper * part if part and low != high else lower)


@inlined_part
def _settle(heap: Any, places: Any, size: int, at: int, key: int, slot: int, side: int) -> None:
    """Put an entry in the hole `at` of a heap of (key, slot) pairs, with the least key first."""
    while at and heap[2 * ((at - 1) >> 1)] > key:
        parent = (at - 1) >> 1
        heap[2 * at], heap[2 * at + 1] = heap[2 * parent], heap[2 * parent + 1]
        places[heap[2 * at + 1]], at = at ^ side, parent
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += (child + 1 < size) & (heap[2 * child + 2] < heap[2 * child])
        if heap[2 * child] >= key:
            break
        heap[2 * at], heap[2 * at + 1] = heap[2 * child], heap[2 * child + 1]
        places[heap[2 * at + 1]], at = at ^ side, child
    heap[2 * at], heap[2 * at + 1], places[slot] = key, slot, at ^ side


@kernel
def _slide(
    values: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    share: float,
    room: int,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Two heaps hold the values above the quantile and, with their bits flipped, the others.

    `places` finds a row in them: its position in the upper heap, or that flipped for the lower.
    """
    x, memory = words(values.ctypes.data), address_of(scratch)
    places, heaps = words(memory), (memory + 8 * room, memory + 8 * (5 * room + 4))
    sizes, begin, end = words(stack_words()), 0, 0
    sizes[0] = sizes[1] = 0
    upper, lower = words(heaps[0]), words(heaps[1])
    for k in range(len(out)):
        start, stop = starts[k], max(starts[k], stops[k])
        if start < begin or start >= end or stop < end:
            begin = end = start
            sizes[0] = sizes[1] = 0
        while begin < start or end < stop:
            leaves = begin < start and x[begin] != NULL
            enters = end < stop and x[end] != NULL
            key, slot = sortable(x[end], True) if enters else 0, end & (room - 1)
            if leaves:
                side = places[begin & (room - 1)] >> 63
                hole, heap = places[begin & (room - 1)] ^ side, words(heaps[-side])
                other, others = words(heaps[1 + side]), sizes[1 + side]
                if not enters:
                    last = sizes[-side] = sizes[-side] - 1
                    key, slot = heap[2 * last] ^ side, heap[2 * last + 1]
                elif others and key ^ ~side > other[0]:  # it displaces the other heap's first
                    first_key, first_slot = other[0] ^ ~side, other[1]
                    _settle(other, places, others, 0, key ^ ~side, slot, ~side)
                    key, slot = first_key, first_slot
                if hole < sizes[-side]:
                    _settle(heap, places, sizes[-side], hole, key ^ side, slot, side)
            elif enters:
                side = -1 if sizes[1] and key < ~lower[0] else 0
                size = sizes[-side] = sizes[-side] + 1
                _settle(words(heaps[-side]), places, size, size - 1, key ^ side, slot, side)
            begin, end = begin + (begin < start), end + (end < stop)
        if not sizes[0] + sizes[1]:
            out[k] = NULL
            continue
        position = (sizes[0] + sizes[1] - 1) * share
        while sizes[1] != int(position) + 1:
            side = -1 if sizes[1] > int(position) + 1 else 0
            heap, other = words(heaps[-side]), words(heaps[1 + side])
            key, slot = ~heap[0], heap[1]
            last = sizes[-side] = sizes[-side] - 1
            if last:
                _settle(heap, places, last, 0, heap[2 * last], heap[2 * last + 1], side)
            size = sizes[1 + side] = sizes[1 + side] + 1
            _settle(other, places, size, size - 1, key, slot, ~side)
        out[k] = _between(~lower[0], upper[0], position)


@kernel
def _select(
    values: np.ndarray, offsets: np.ndarray, share: float, scratch: np.ndarray, out: np.ndarray
) -> None:
    x, keys = words(values.ctypes.data), words(scratch.ctypes.data)
    for group in range(len(out)):
        start, stop = offsets[group], offsets[group + 1]
        low, high = _bracket(x, start, stop, share, keys)
        while True:
            count, below, up_to_low, kept, up_to_high = _sift(x, start, stop, low, high, keys)
            position = (count - 1) * share
            if not count or (below <= position and math.ceil(position) < up_to_high):
                break
            low, high = LOWEST, HIGHEST
        wanted = int(position) - up_to_low
        chosen = (
            low if wanted < 0 else high if wanted >= kept else _put_in_place(keys, kept, wanted)
        )
        following = low if wanted < -1 else high
        for k in range(max(wanted + 1, 0), kept):
            following = min(following, keys[k])
        out[group] = _between(chosen, following, position) if count else NULL


@inlined_part
def _sift(x: Any, start: int, stop: int, low: int, high: int, keys: Any) -> tuple[int, ...]:
    """Keeps the keys strictly between two. Those equal to either, often many, are only counted.

    Gives the counts of all, of those below `low`, up to `low`, kept, and up to `high`.
    """
    count = below = up_to_low = kept = up_to_high = 0
    for first in range(start, stop, 64):
        inside = 0
        for i in range(min(stop - first, 64)):
            key, is_present = sortable(x[first + i], True), x[first + i] != NULL
            count, below = count + is_present, below + (is_present & (key < low))
            up_to_low += is_present & (key <= low)
            up_to_high += is_present & (key <= high)
            inside |= np.int64(is_present & (key > low) & (key < high)) << i
        while inside:
            keys[kept] = sortable(x[first + count_bits((inside - 1) & ~inside)], True)
            inside, kept = inside & (inside - 1), kept + 1
    return count, below, up_to_low, kept, up_to_high


@part
def _bracket(x: Any, start: int, stop: int, share: float, keys: Any) -> tuple[int, int]:
    """Two keys from a sample, between which the quantile nearly always lies."""
    size = min((stop - start) // 16, 2048)
    if size < 32:
        return LOWEST, HIGHEST
    for k in range(size):
        keys[k] = sortable(x[start + k * ((stop - start) // size)], True)
    margin = 2.5 * math.sqrt(size * share * (1 - share)) + 2
    first, last = int(size * share - margin), int(size * share + margin)
    low = _put_in_place(keys, size, first) if first > 0 else LOWEST
    return low, _put_in_place(keys, size, last) if last < size else HIGHEST


@part
def _put_in_place(keys: Any, count: int, wanted: int) -> int:
    """The key of that rank, with no higher one left before it and no lower one after it."""
    low, high, chance = 0, count, 1
    while high - low > 1:
        chance = (chance * 1103515245 + 12345) & 0x7FFFFFFF
        pivot = keys[low + (chance * (high - low) >> 31)]
        below = _partition(keys, low, high, pivot)
        if wanted < below:
            high = below
        elif below > low:
            low = below
        else:  # many values can equal the pivot
            low = _partition(keys, below, high, pivot + 1)
            high = high if wanted >= low else low
    return keys[wanted] if count else 0


@inlined_part
def _partition(keys: Any, low: int, high: int, pivot: int) -> int:
    """Move the keys below `pivot` to the front, without a branch. Where they end."""
    end = low
    for k in range(low, high):
        key = keys[k]
        keys[k], keys[end] = keys[end], key
        end += key < pivot
    return end
