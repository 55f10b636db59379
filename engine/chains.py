"""Columns that kernels read where they lie, such as one key's rows in each of many partitions.

A kernel gets the address of a chain's links, and asks `block_of` for some rows at a time. Only a
block that has NULLs, is of another type or spans two links is copied, and it stays in the cache.
A kernel's blocks must not follow the links, or its rounding would depend on how rows are stored.
"""

from array import array
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.np.numpy_support import carray

from .arrays import read_only
from .jit import inlined_part, kernel, part
from .memory import (
    address_of,
    copy_bytes,
    doubles,
    floats,
    int32s,
    intrinsic,
    stack_words,
    uint8s,
    words,
)
from .ticks.search import Ranges
from .ticks.sources import Sources
from .ticks.words import NULL, whole_as_double

BLOCK = 2048
# What the values are. Words are left as they are, and the others become doubles.
WORDS, INTEGERS, _SHORT_INTEGERS, _FLOATS = range(4)
KINDS = {
    pa.float64(): WORDS,
    pa.int64(): INTEGERS,
    pa.int32(): _SHORT_INTEGERS,
    pa.float32(): _FLOATS,
}
# The words of the head, which the links follow.
_COUNT, _KIND, _HEAD = range(3)
# Those of a link: its first row; where row 0 would lie; any bitmap of the rows that are not NULL,
# and the bit that row 0 would have. One more first row ends the chain.
_FIRST, _ORIGIN, _BITMAP, _BIT, _LINK = range(5)
_BITS_AT_ONCE = 48


class Chain(NamedTuple):
    """Many series end to end, like `Groups`."""

    links: int
    offsets: np.ndarray
    # What keeps the links and their memory alive.
    owners: Any

    @classmethod
    def of(cls, values: np.ndarray, offsets: np.ndarray, kind: int = WORDS) -> "Chain":
        """Of a contiguous array of 8 bytes a value."""
        links = array("q", (1, kind, 0, pa.py_buffer(values).address, 0, 0, len(values)))
        return cls(links.buffer_info()[0], offsets, (links, values))

    @classmethod
    def through(cls, column: Sources, rows: Ranges, offsets: np.ndarray, kind: int) -> "Chain":
        """One range or more, each with some rows of one array."""
        links = np.empty(_HEAD + _LINK * len(rows.starts) + 1, np.int64)
        given: Any = column.firsts, column.addresses, *column.bitmaps(0), *rows
        given = *map(read_only, given), column.has_nulls, column.width, kind, links
        address = _link(*given)
        return cls(address, offsets, (links, column))

    @property
    def size(self) -> int:
        return len(self.offsets) - 1


class Timed(NamedTuple):
    """With the time of each value, in any unit. A NULL time is an end of the range."""

    values: Chain
    times: Chain


@kernel
def _link(
    firsts: np.ndarray,
    addresses: np.ndarray,
    bitmaps: np.ndarray,
    bits: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    has_nulls: bool,
    width: int,
    kind: int,
    out: np.ndarray,
) -> int:
    out[_COUNT], out[_KIND] = len(starts), kind
    row = source = 0
    for k in range(len(starts)):
        source = source if firsts[source] <= starts[k] else 0
        while firsts[source + 1] <= starts[k]:
            source += 1
        link, shift = _HEAD + _LINK * k, starts[k] - firsts[source] - row
        out[link + _FIRST], out[link + _ORIGIN] = row, addresses[source] + width * shift
        out[link + _BITMAP], out[link + _BIT] = bitmaps[source] * has_nulls, bits[source] + shift
        row += stops[k] - starts[k]
    out[len(out) - 1] = row
    return address_of(out)


@intrinsic
def new_room(_: Any) -> Any:
    """The address of a `BLOCK` of words in the caller's frame."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.IntType(64), BLOCK)
            room.align = 64
            return builder.ptrtoint(room, ir.IntType(64))

    return types.intp(), build


@inlined_part
def address_in(links: int, start: int, stop: int, room: int) -> int:
    """Of those rows, which are at most a `BLOCK`. Any copy is made in the `room`."""
    link, count = links + 8 * _HEAD, words(links)[_COUNT]
    while count > 1:
        half = count >> 1
        later = link + 8 * _LINK * half
        link, count = later if words(later)[_FIRST] <= start else link, count - half
    own, kind = words(link), words(links)[_KIND]
    if kind == WORDS and not own[_BITMAP] and stop <= own[_LINK + _FIRST]:
        return own[_ORIGIN] + 8 * start
    _copy(link, kind, start, stop, room)
    return room


@inlined_part
def block_of(links: int, start: int, stop: int, room: int) -> Any:
    """The same as an array of doubles."""
    return carray(doubles(address_in(links, start, stop, room)), stop - start)


@inlined_part
def value_at(links: int, row: int) -> float:
    return doubles(address_in(links, row, row + 1, stack_words()))[0]


@part
def _copy(link: int, kind: int, start: int, stop: int, target: int) -> None:
    while start < stop:
        own, out = words(link), doubles(target)
        count = min(stop, own[_LINK + _FIRST]) - start
        source = own[_ORIGIN] + (8 if kind <= INTEGERS else 4) * start
        if kind == WORDS:
            copy_bytes(target, source, 8 * count)
        elif kind == INTEGERS:
            for i in range(count):
                out[i] = whole_as_double(words(source)[i])
        elif kind == _SHORT_INTEGERS:
            for i in range(count):
                out[i] = int32s(source)[i]
        else:
            for i in range(count):
                out[i] = floats(source)[i]
        if own[_BITMAP]:
            _mark_nulls(own[_BITMAP], own[_BIT] + start, count, target)
        link, start, target = link + 8 * _LINK, start + count, target + 8 * count


@inlined_part
def _mark_nulls(bitmap: int, first: int, count: int, target: int) -> None:
    for row in range(0, count, _BITS_AT_ONCE):
        bit, rows, some = first + row, min(_BITS_AT_ONCE, count - row), 0
        for byte in range(((bit & 7) + rows + 7) >> 3):
            some |= np.int64(uint8s(bitmap)[(bit >> 3) + byte]) << (8 * byte)
        some, out = some >> (bit & 7), words(target + 8 * row)
        for i in range(rows if ~some & ((1 << rows) - 1) else 0):
            out[i] ^= (out[i] ^ NULL) & (((some >> i) & 1) - 1)
