"""The loops that copy rows. `firsts` holds the number of each array's first row.

A row of `columns` holds the address of the arrays' addresses, their width, and the copy's address.
"""

from typing import Any

import numpy as np

from ..jit import inlined_part, kernel
from ..memory import address_of, copy_bytes, fence, int32s, prefetch, stream_pair, uint8s, words

_BLOCK, _AHEAD = 2048, 24
_FEW_COLUMNS = 4


@kernel
def repeat_views(views: int, codes: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for run in range(len(codes)):
        low, high = words(views)[2 * codes[run]], words(views)[2 * codes[run] + 1]
        start, stop = (offsets[run], offsets[run + 1]) if len(offsets) else (run, run + 1)
        for row in range(start, stop):
            stream_pair(address_of(out) + 16 * row, low, high)
    fence()


@inlined_part
def source_of(firsts: Any, count: int, row: Any, last: int) -> int:
    """Which of so many arrays holds the row. That is mostly the `last` one found, or the next."""
    near = min(last + (firsts[last + 1] <= row), count - 1)
    if firsts[near] <= row < firsts[near + 1]:
        return near
    low = 0
    while count > 1:
        half = count >> 1
        low, count = low + half * (firsts[low + half] <= row), count - half
    return low


@inlined_part
def _copy_pair(columns: Any, a: int, b: int, firsts: Any, rows: Any) -> None:
    """Two columns of words, in a pass that never leaves memory idle."""
    copies_a, copies_b = words(columns[a, 2]), words(columns[b, 2])
    low = high = source = origin_a = origin_b = 0
    for k in range(len(rows)):
        row = max(np.int64(rows[k]), 0)
        if not low <= row < high:
            source = source_of(words(address_of(firsts)), len(firsts) - 1, row, source)
            low, high = firsts[source], firsts[source + 1]
            origin_a = words(columns[a, 0])[source] - 8 * low
            origin_b = words(columns[b, 0])[source] - 8 * low
        copies_a[k], copies_b[k] = words(origin_a)[row], words(origin_b)[row]


@kernel
def copy_rows(columns: np.ndarray, firsts: np.ndarray, rows: np.ndarray) -> None:
    """Row -1 gives any value."""
    if len(firsts) == 2 and len(columns) == 1 and columns[0, 1] == 8:
        given, copies = words(words(columns[0, 0])[0]), words(columns[0, 2])
        for k in range(len(rows)):
            copies[k] = given[max(rows[k], 0)]
        return
    words_wide = 0
    for column in range(len(columns)):
        words_wide += columns[column, 1] == 8
    if words_wide == len(columns) <= _FEW_COLUMNS:
        for column in range(0, len(columns), 2):
            _copy_pair(columns, column, min(column + 1, len(columns) - 1), firsts, rows)
        return
    scratch, source = np.empty(2 * _BLOCK, np.int64), 0
    sources, places = words(address_of(scratch)), words(address_of(scratch) + 8 * _BLOCK)
    for first in range(0, len(rows), _BLOCK):
        count = min(len(rows) - first, _BLOCK)
        for k in range(count):
            row = max(np.int64(rows[first + k]), 0)
            if not firsts[source] <= row < firsts[source + 1]:
                source = source_of(words(address_of(firsts)), len(firsts) - 1, row, source)
            sources[k], places[k] = source, row - firsts[source]
        # Memory is the limit here, and prefetching made it slower.
        for column in range(len(columns)):
            given, width = words(columns[column, 0]), columns[column, 1]
            target = columns[column, 2] + first * width
            if width == 8:
                for k in range(count):
                    words(target)[k] = words(given[sources[k]])[places[k]]
            elif width == 4:
                for k in range(count):
                    int32s(target)[k] = int32s(given[sources[k]])[places[k]]
            elif width == 16:
                for k in range(count):
                    copy_bytes(target + 16 * k, given[sources[k]] + 16 * places[k], 16)
            else:
                for k in range(count):
                    copy_bytes(target + k * width, given[sources[k]] + places[k] * width, width)
    scratch[0] = 0  # numba frees an array after its last use by name


@kernel
def find_texts(
    addresses: np.ndarray,
    contents: np.ndarray,
    firsts: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    begins: np.ndarray,
) -> None:
    """The offsets of those rows' texts once joined, and their addresses. Row -1 is empty."""
    source = offsets[0] = 0
    for k in range(len(rows)):
        row = max(np.int64(rows[k]), 0)
        source = source_of(words(address_of(firsts)), len(addresses), row, source)
        given = words(addresses[source] + 8 * (row - firsts[source]))
        begins[k] = contents[source] + given[0]
        offsets[k + 1] = offsets[k] + (given[1] - given[0]) * (rows[k] >= 0)


@kernel
def join_bytes(begins: np.ndarray, offsets: np.ndarray, target: int) -> None:
    for k in range(len(begins)):
        prefetch(begins[min(k + _AHEAD, len(begins) - 1)])
        copy_bytes(target + offsets[k], begins[k], offsets[k + 1] - offsets[k])


@kernel
def renumber(rows: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> None:
    """Ascending numbers that count through the ranges become those of the rows themselves."""
    k, end = 0, stops[0] - starts[0]
    for i in range(len(rows)):
        while rows[i] >= end:
            k += 1
            end += stops[k] - starts[k]
        rows[i] += stops[k] - end


@kernel
def copy_bits(
    addresses: np.ndarray,
    offsets: np.ndarray,
    firsts: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """An array without a bitmap gives 1, and row -1 gives 0."""
    low = high = address = origin = source = 0
    for k in range(len(rows)):
        row = rows[k]
        if not low <= row < high:
            if row < 0:
                out[k] = 0
                continue
            source = source_of(words(address_of(firsts)), len(addresses), row, source)
            low, high, address = firsts[source], firsts[source + 1], addresses[source]
            origin = offsets[source] - low
        bit = origin + row
        out[k] = (uint8s(address)[bit >> 3] >> (bit & 7)) & 1 if address else 1


@kernel
def copy_ranges(
    columns: np.ndarray, firsts: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> None:
    for column in range(len(columns)):
        given, width, target = words(columns[column, 0]), columns[column, 1], columns[column, 2]
        source = 0
        for k in range(len(starts)):
            source = source_of(words(address_of(firsts)), len(firsts) - 1, starts[k], source)
            size = (stops[k] - starts[k]) * width
            copy_bytes(target, given[source] + (starts[k] - firsts[source]) * width, size)
            target += size


@kernel
def copy_bit_ranges(
    addresses: np.ndarray,
    offsets: np.ndarray,
    firsts: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out` starts as zeros, and has 8 bytes to spare. An array without a bitmap gives ones."""
    at = source = 0
    for k in range(len(starts)):
        source = source_of(words(address_of(firsts)), len(addresses), starts[k], source)
        given, origin = addresses[source], offsets[source] - firsts[source]
        end = origin + firsts[source + 1]
        for bit in range(origin + starts[k], origin + stops[k], 56):
            count, some = min(origin + stops[k] - bit, 56), 0
            if not given:
                some = -1
            elif bit + 64 <= end:
                some = words(given + (bit >> 3))[0]
            else:  # a whole word would reach beyond the bitmap
                for byte in range(((bit & 7) + count + 7) >> 3):
                    some |= np.int64(uint8s(given)[(bit >> 3) + byte]) << (8 * byte)
            some = (some >> (bit & 7)) & ((1 << count) - 1)
            words(address_of(out) + (at >> 3))[0] = np.int64(out[at >> 3]) | some << (at & 7)
            at += count


@kernel
def copy_offsets(
    addresses: np.ndarray,
    contents: np.ndarray,
    firsts: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    out: np.ndarray,
    begins: np.ndarray,
    places: np.ndarray,
) -> None:
    """Those of ranges of texts once joined; and each range's address, and its offset then."""
    target, source = address_of(out), 0
    out[0] = places[0] = 0
    for k in range(len(starts)):
        source = source_of(words(address_of(firsts)), len(addresses), starts[k], source)
        given, copy = words(addresses[source] + 8 * (starts[k] - firsts[source])), words(target)
        count, shift = stops[k] - starts[k], copy[0] - given[0]
        begins[k], places[k + 1] = contents[source] + given[0], given[count] + shift
        for i in range(1, count + 1):
            copy[i] = given[i] + shift
        target += 8 * count
