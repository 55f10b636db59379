"""A stable sort of each group's rows by time, which deals them into buckets of equal spans."""

import numpy as np

from ..arrays import read_only
from ..jit import kernel, part
from ..memory import address_of, count_bits, words
from ..parallel import over_groups
from .words import HIGHEST, LOWEST, empty

# So many rows are left to a sort by insertion.
_FEW = 24
# Rows that the cache holds get a bucket or two each. More are dealt to few enough places to stream.
_CACHED_BITS, _STREAMED_BITS = 15, 10
_STEPS_PER_ROW = 20


def sort_by_time(order: np.ndarray, offsets: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Sorts the rows that `order` lists for each group, in place, and gives their times."""
    times, out = read_only(np.ascontiguousarray(times, np.int64)), empty(len(order))

    def sort(first: int, last: int) -> None:
        own = offsets[first : last + 1].astype(np.int64)
        longest = int(np.diff(own).max(initial=0))
        spare, counts = empty(2 * longest), empty(2**_CACHED_BITS + 1)
        _sort_groups(times, own, order, out, spare, counts, empty(2 * (longest // _FEW + 1)))

    over_groups(sort, offsets, _STEPS_PER_ROW)
    return read_only(out)


@kernel
def _sort_groups(
    given: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    out: np.ndarray,
    spare: np.ndarray,
    counts: np.ndarray,
    stack: np.ndarray,
) -> None:
    """`stack` holds the ends of the buckets that are still to be dealt."""
    time, row, source = words(address_of(out)), words(address_of(order)), words(address_of(given))
    held = address_of(spare)
    for group in range(len(offsets) - 1):
        first, last = offsets[group], offsets[group + 1]
        for k in range(first, last):
            time[k] = source[row[k]]
        stack[0], stack[1], depth = first, last, 2 * (last - first > _FEW)
        while depth:
            depth -= 2
            start, stop = int(stack[depth]), int(stack[depth + 1])
            times, rows = address_of(out) + 8 * start, address_of(order) + 8 * start
            at, buckets = start, _deal(times, rows, stop - start, held, address_of(counts))
            for bucket in range(buckets):
                if start + counts[bucket] - at > _FEW:
                    stack[depth], stack[depth + 1] = at, start + counts[bucket]
                    depth += 2
                at = start + counts[bucket]
        for k in range(first + 1, last):
            own, own_row, at = time[k], row[k], k
            while at > first and time[at - 1] > own:
                time[at], row[at] = time[at - 1], row[at - 1]
                at -= 1
            time[at], row[at] = own, own_row


@part
def _bit_length(word: int) -> int:
    for shift in (1, 2, 4, 8, 16, 32):
        word |= word >> shift
    return count_bits(word)


@part
def _deal(times: int, rows: int, count: int, spare: int, counts: int) -> int:
    """Gives the number of buckets, or 0 if the rows were in order. `counts` gets their ends."""
    time, row, held, place = words(times), words(rows), words(spare), words(counts)
    low, high, falls = HIGHEST, LOWEST, 0
    for k in range(1, count):
        falls += time[k] < time[k - 1]
    if not falls:
        return 0
    for k in range(count):
        low, high = min(low, time[k]), max(high, time[k])
    bits = _bit_length(count) + 1
    bits = min(bits, _CACHED_BITS) if bits <= _CACHED_BITS + 1 else _STREAMED_BITS
    shift = (
        max(_bit_length(high - low) - bits, 0) if (high >> 1) - (low >> 1) < 2**61 else 64 - bits
    )
    low >>= shift
    buckets = (high >> shift) - low + 1
    for bucket in range(buckets):
        place[bucket] = 0
    for k in range(count):
        held[2 * k], held[2 * k + 1] = time[k], row[k]
        place[(time[k] >> shift) - low] += 1
    at = 0
    for bucket in range(buckets):
        place[bucket], at = at, at + place[bucket]
    for k in range(count):
        own = held[2 * k]
        at = place[(own >> shift) - low]
        place[(own >> shift) - low] = at + 1
        time[at], row[at] = own, held[2 * k + 1]
    return buckets
