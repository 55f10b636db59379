"""The loop that takes a program's steps through one block of rows after another."""

import numpy as np

from ..jit import inlined_part, kernel
from ..memory import address_of, copy_bytes, invoke, prefetch, uint8s, uint64s, words
from .block_operations import (
    BLOCK,
    DOUBT,
    FIRST_GROUP,
    FIRST_ROW,
    LAST_GROUP,
    OVERRUN,
    STARTS,
    STOPS,
)

# A slot is a little longer than a block, or all would compete for the same places in the cache.
_SLOT = 8 * (BLOCK + OVERRUN + 8)
# A step: its operation, the places of its result and operands, its number of fetches, and a place
# whose bits, if none is set, end the block there.
OPERATION, RESULT, FIRST, SECOND, THIRD, FETCHES, GATE = range(7)
# A fetch is a place and a distance from it, at which so much is brought into the cache.
FETCHED_BYTES = 256


@kernel
def run_blocks(
    steps: np.ndarray,
    fetches: np.ndarray,
    row_bits: np.ndarray,
    constants: np.ndarray,
    counts: tuple[int, int],
    addresses: np.ndarray,
    spans: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
) -> int:
    """Gives whether there was a doubt. `counts` are those of the inputs and of all places.

    The rows lie in several sources. Each has a row of `addresses`, from which the first places move
    through memory by so many `row_bits`, and one of `spans`: its first row, and the group after
    its last. The next places are the constants. The groups ascend. Each is cut into blocks from
    its own first row, so that its sums do not depend on what lies before it.
    """
    (inputs, places), moving, groups = counts, len(row_bits), len(starts)
    scratch = np.empty((places + 2 * inputs + 1) * _SLOT // 8 + places + 8, np.int64)
    slots = (address_of(scratch) + 63) & -64
    spares, block = slots + places * _SLOT, slots + (places + 2 * inputs) * _SLOT
    at, about = words(block + _SLOT), words(block)
    for i in range(moving, places):
        at[i] = slots + i * _SLOT
    for i in range(len(constants)):
        for row in range(BLOCK):
            words(at[moving + i])[row] = constants[i]
    about[DOUBT], about[STARTS], about[STOPS] = 0, address_of(starts), address_of(stops)
    group, first, source = 0, starts[0], 0
    while group < groups and not about[DOUBT]:
        while spans[source, 1] <= group:
            source += 1
        end, last, row = group, spans[source, 1], first - spans[source, 0]
        while end < last and stops[end] - first <= BLOCK:
            end += 1
        about[FIRST_ROW], about[FIRST_GROUP], about[LAST_GROUP] = first, group, max(end - 1, group)
        left = stops[last - 1] - first
        for i in range(moving):
            at[i] = addresses[source, i] + (row * row_bits[i] >> 3)
            if i < inputs and row_bits[i] == 1:
                at[i] = _aligned_bits(spares + 2 * i * _SLOT, addresses[source, i], row, left)
            elif i < inputs and left < BLOCK + OVERRUN:
                at[i] = _filled_up(spares + 2 * i * _SLOT, at[i], row_bits[i] >> 3, left)
        fetch = address_of(fetches)
        for k in range(len(steps)):
            step = words(address_of(steps) + k * 8 * (GATE + 1))
            for _ in range(step[FETCHES]):
                ahead, fetch = at[words(fetch)[0]] + words(fetch)[1], fetch + 16
                for line in range(0, FETCHED_BYTES, 64):
                    prefetch(ahead + line)
            if step[GATE] >= 0 and not _has_bits(at[step[GATE]]):
                break
            operands = at[step[RESULT]], at[step[FIRST]], at[step[SECOND]], at[step[THIRD]], block
            invoke(step[OPERATION], operands)
        group, first = end, starts[min(end, groups - 1)] if end > group else first + BLOCK
    return int(scratch[(block - address_of(scratch)) // 8 + DOUBT])


@inlined_part
def _has_bits(address: int) -> bool:
    found = 0
    for word in range(BLOCK // 64):
        found |= words(address)[word]
    return found != 0


@inlined_part
def _aligned_bits(spare: int, origin: int, first: int, left: int) -> int:
    """A block's bits, so many after that bit of memory. By zeros, the rows after the last are NULL.

    An origin of 0 stands for a bitmap of ones.
    """
    bit = origin + first
    given, shift = uint64s(bit >> 3), np.uint64(bit & 7)
    for word in range(BLOCK // 64):
        if not origin:
            count = min(max(left - 64 * word, 0), 64)
            words(spare)[word] = -1 if count == 64 else (1 << count) - 1
        elif left >= 64 * (word + 2):
            higher = given[word + 1] << np.uint64(1) << (np.uint64(63) - shift)
            uint64s(spare)[word] = given[word] >> shift | higher
        else:
            bits = 0
            for row in range(64 * word, min(64 * word + 64, left)):
                bits |= ((uint8s((bit + row) >> 3)[0] >> ((bit + row) & 7)) & 1) << (row & 63)
            words(spare)[word] = bits
    return spare


@inlined_part
def _filled_up(spare: int, values: int, width: int, left: int) -> int:
    """A copy of the last few values, with the very last repeated to the end of a block."""
    copy_bytes(spare, values, width * left)
    for row in range(left, BLOCK):
        copy_bytes(spare + width * row, values + width * (left - 1), width)
    return spare
