"""Values as words that are equal only where the values are, and groups of equal words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import read_only
from ..dictionary import Dictionary
from ..jit import inlined_part, kernel
from ..memory import address_of, int32s, uint8s, words
from .columns import present, values_of
from .words import NULL, ODD, empty

# A text of so many bytes fits a word beside its length.
_SHORT = 7
_FIRST_SLOTS = 1024


def words_to_match(arrays: Sequence[Any]) -> np.ndarray:
    """For the rows of each array in turn. Doubles keep their bits, and NULL is one value."""
    if len(arrays) == 1 and isinstance(arrays[0], pa.DictionaryArray):
        return values_of(arrays[0].indices)
    arrays = [a.dictionary_decode() if isinstance(a, pa.DictionaryArray) else a for a in arrays]
    if not pa.types.is_large_string(arrays[0].type):
        return np.concatenate(list(map(values_of, arrays))) if arrays[1:] else values_of(arrays[0])
    texts: Any = pa.concat_arrays(arrays) if arrays[1:] else arrays[0]
    _, offsets, content = (getattr(buffer, "address", 0) for buffer in texts.buffers())
    size = getattr(texts.buffers()[2], "size", 0)
    if not _pack(offsets + 8 * texts.offset, content, size, out := empty(len(texts))):
        out[:] = Dictionary().codes_of(texts, adds=True)
    return np.where(present(texts), out, NULL) if texts.null_count else out


@kernel
def _pack(offsets: int, content: int, size: int, out: np.ndarray) -> bool:
    """Whether all the texts are short."""
    for row in range(len(out)):
        start, length = words(offsets)[row], words(offsets)[row + 1] - words(offsets)[row]
        if length > _SHORT:
            return False
        if start + 8 <= size:
            word = words(content + start)[0] & ((1 << 8 * length) - 1)
        else:
            word = 0
            for i in range(length):
                word |= np.int64(uint8s(content)[start + i]) << 8 * i
        out[row] = word | length << 8 * _SHORT
    return True


def split_groups(
    order: np.ndarray | None, offsets: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Groups of the rows in `order`, split where their words differ. Each keeps its own order."""
    rows = len(values)
    values = read_only(values if order is None else values[order])
    numbers, known, out, ends = empty(rows, np.int32), empty(rows), empty(rows), empty(rows + 1)
    slots = empty(max(16 * int(np.diff(offsets).max(initial=0)), _FIRST_SLOTS), np.int32)
    count = _split(offsets, values, slots, numbers, known, out, ends)
    return out if order is None else order[out], ends[: count + 1].copy()


@inlined_part
def _slot_of(word: int, slots: int, mask: int, known: int, least: int) -> int:
    """Slots that hold a group before `least` are free."""
    at = (((word ^ (word >> 32)) * ODD) >> 32) & mask
    while int32s(slots)[at] >= least and words(known)[int32s(slots)[at]] != word:
        at = (at + 1) & mask
    return at


@kernel
def _split(
    offsets: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    numbers: np.ndarray,
    known: np.ndarray,
    out: np.ndarray,
    ends: np.ndarray,
) -> int:
    slots, groups, value = address_of(table), address_of(known), words(address_of(values))
    slot, number, end = int32s(slots), int32s(address_of(numbers)), words(address_of(ends) + 8)
    count, size, ends[0] = 0, 0, 0
    for run in range(len(offsets) - 1):
        least = count
        for row in range(offsets[run], offsets[run + 1]):
            if 4 * (count - least) >= size:
                size = max(4 * size, _FIRST_SLOTS)
                for at in range(size):
                    slot[at] = -1
                for group in range(least, count):
                    slot[_slot_of(known[group], slots, size - 1, groups, least)] = group
            at = _slot_of(value[row], slots, size - 1, groups, least)
            if slot[at] < least:
                slot[at], known[count], end[count] = count, value[row], 0
                count += 1
            number[row] = slot[at]
            end[slot[at]] += 1
        at = offsets[run]
        for group in range(least, count):
            end[group], at = at, at + end[group]
        for row in range(offsets[run], offsets[run + 1]):
            words(address_of(out))[end[number[row]]] = row
            end[number[row]] += 1
    return count
