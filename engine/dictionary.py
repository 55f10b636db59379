"""A hash table that numbers strings of bytes, for compiled code that meets text."""

import ctypes as C
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numba import types

from .arrays import from_arrow
from .chance import mixed
from .jit import Callback, inlined_part, part
from .memory import address_of, copy_bytes, free, int32s, malloc, prefetch, realloc, uint8s, words
from .strings import ascending, layout_of, text_at, texts_of, view_at, viewed

# The words of a dictionary. Each of its 2 * CAPACITY slots is a hash, and a code plus 1.
_LOCK, _COUNT, _CAPACITY, _SLOTS, _OFFSETS, _BYTES, _ROOM, _WORDS = range(8)
MISSING = -1
# Texts repeat, so most are found by their views, in a table of which a slot is fetched early.
_MOST_RECENT_BITS, _ROWS_PER_RECENT_BITS, _AHEAD = 17, 3, 16
_SCATTER = 0x4F1BBCDCBFA53E0B

_python: Any = C.PyDLL("", handle=C.pythonapi._handle)
_python.PyThread_allocate_lock.restype = C.c_int64
# It lets go of the GIL, which the thread that has the lock may need.
_wait_for = C.CDLL("", handle=C.pythonapi._handle).PyThread_acquire_lock
_acquire: Any = types.ExternalFunction("PyThread_acquire_lock", types.intc(types.intp, types.intc))
_release: Any = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))


class Dictionary:
    """Codes count from 0 in the order of arrival. Threads that add must hold its lock."""

    def __init__(self, texts: pl.Series | None = None) -> None:
        self._words = np.zeros(_WORDS, np.int64)
        self._words[_LOCK] = _python.PyThread_allocate_lock()
        self.address: int = self._words.ctypes.data
        _free.address  # noqa: B018 (it must not compile within the garbage collector)
        if texts is not None:
            self.codes_of(viewed(texts), adds=True)

    def __len__(self) -> int:
        return int(self._words[_COUNT])

    def codes_of(self, texts: pa.Array, adds: bool) -> np.ndarray:
        """That of each text, none of which is NULL. A new one is `MISSING`, unless it `adds`."""
        layout, codes = layout_of(texts), np.empty(len(texts), np.int32)
        bits = min(max(len(codes).bit_length() - _ROWS_PER_RECENT_BITS, 1), _MOST_RECENT_BITS)
        _code_all(self.address, layout.ctypes.data, len(codes), adds, bits, codes.ctypes.data)
        if adds and codes.min(initial=0) == MISSING:
            raise MemoryError("no room for the distinct texts")
        return codes

    def texts(self) -> pl.Series:
        """That of each code."""
        return from_arrow(texts_of(*self.contents()))

    def contents(self) -> tuple[np.ndarray, np.ndarray]:
        """The offsets and the bytes of what it holds so far, as Arrow lays out text."""
        state, lock = self._words, C.c_int64(self._words[_LOCK])
        _wait_for(lock, 1)
        try:
            offsets = np.zeros(len(self) + 1, np.int64)
            C.memmove(offsets.ctypes.data, int(state[_OFFSETS]), offsets.nbytes * bool(len(self)))
            content = np.empty(offsets[-1], np.uint8)
            C.memmove(content.ctypes.data, int(state[_BYTES]), len(content))
            return offsets, content
        finally:
            _python.PyThread_release_lock(lock)

    def __del__(self) -> None:
        _free(self.address)
        _python.PyThread_free_lock(C.c_int64(self._words[_LOCK]))


def numbered_texts(texts: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """The code of each of some texts with no NULL, and the distinct ones in ascending order."""
    codes = (known := Dictionary()).codes_of(viewed(texts), adds=True)
    order = ascending(distinct := known.texts())
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return ranks[codes], distinct[order]


@part
def lock(dictionary: int) -> None:
    _acquire(words(dictionary)[_LOCK], 1)


@part
def unlock(dictionary: int) -> None:
    _release(words(dictionary)[_LOCK])


@part
def code_of(dictionary: int, key: int, length: int, adds: bool) -> int:
    """`MISSING` if the key is new and either is not to be added or finds no memory."""
    state = words(dictionary)
    if state[_COUNT] == state[_CAPACITY] and adds and not _grow(dictionary):
        return MISSING
    hashed, mask = _hash(key, length), 2 * state[_CAPACITY] - 1
    slots, offsets = words(state[_SLOTS]), words(state[_OFFSETS])
    slot = hashed & mask
    while mask > 0 and slots[2 * slot + 1]:
        code = slots[2 * slot + 1] - 1
        if slots[2 * slot] == hashed and offsets[code + 1] - offsets[code] == length:
            # Up to a word, the hash is a bijection.
            differs = 0
            for i in range(length if length > 8 else 0):
                differs |= uint8s(key)[i] ^ uint8s(state[_BYTES] + offsets[code])[i]
            if not differs:
                return code
        slot = (slot + 1) & mask
    if not adds:
        return MISSING
    code = state[_COUNT]
    end = offsets[code] + length
    if end > state[_ROOM]:
        content = realloc(state[_BYTES], 2 * end)
        if not content:
            return MISSING
        state[_BYTES], state[_ROOM] = content, 2 * end
    copy_bytes(state[_BYTES] + offsets[code], key, length)
    slots[2 * slot], slots[2 * slot + 1] = hashed, code + 1
    offsets[code + 1], state[_COUNT] = end, code + 1
    return code


@part
def _hash(key: int, length: int) -> int:
    state, tail = np.uint64(length), 0
    for i in range(length >> 3):
        state = mixed(state + np.uint64(words(key)[i]))
    for i in range(length & ~7, length):
        tail = (tail << 8) | uint8s(key)[i]
    return int(np.int64(mixed(state + np.uint64(tail << 8)) if length & 7 else state))


@part
def _grow(dictionary: int) -> bool:
    state = words(dictionary)
    capacity = max(64, 2 * state[_CAPACITY])
    offsets = realloc(state[_OFFSETS], 8 * (capacity + 1))
    if not offsets:
        return False
    state[_OFFSETS], words(offsets)[0] = offsets, 0
    table = malloc(32 * capacity)
    if not table:
        return False
    old, new, mask = words(state[_SLOTS]), words(table), 2 * capacity - 1
    for i in range(4 * capacity):
        new[i] = 0
    for i in range(2 * state[_CAPACITY]):
        if old[2 * i + 1]:
            slot = old[2 * i] & mask
            while new[2 * slot + 1]:
                slot = (slot + 1) & mask
            new[2 * slot], new[2 * slot + 1] = old[2 * i], old[2 * i + 1]
    free(state[_SLOTS])
    state[_SLOTS], state[_CAPACITY] = table, capacity
    return True


@Callback
def _code_all(dictionary: int, layout: int, count: int, adds: int, bits: int, out: int) -> None:
    # Each is the words of a view, and its code. No view has every bit set.
    views = view_at(layout, 0)
    recent = np.full(3 << bits if views else 0, -1)
    for row in range(count):
        view, slot = words(views + 16 * row), words(address_of(recent))
        if views:
            early = _recent_slot(views + 16 * min(row + _AHEAD, count - 1), bits)
            prefetch(address_of(recent) + 24 * early)
            slot = words(address_of(recent) + 24 * _recent_slot(views + 16 * row, bits))
            if (slot[0] == view[0]) & (slot[1] == view[1]):
                int32s(out)[row] = slot[2]
                continue
        text, length = text_at(layout, row)
        int32s(out)[row] = code = code_of(dictionary, text, length, adds != 0)
        if views:
            slot[0], slot[1], slot[2] = view[0], view[1], code


@inlined_part
def _recent_slot(view: int, bits: int) -> int:
    both = words(view)[0] + words(view)[1] * _SCATTER
    return ((both ^ (both >> 29)) * _SCATTER >> (64 - bits)) & ((1 << bits) - 1)


@Callback
def _free(dictionary: int) -> None:
    for held in range(_SLOTS, _BYTES + 1):
        free(words(dictionary)[held])
