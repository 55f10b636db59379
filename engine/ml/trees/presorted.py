"""A quicker search for small nodes, if every feature is a number and all of them are tried.

The first such node sorts its rows by each feature, as one block of keys. A key is a code, and
then a row's number within that node. Sifting a block leaves both children's blocks sorted, and is
one flat loop for all the features.
"""

import numpy as np

from ...jit import Callback, inlined_part, part
from ...memory import (
    address_of,
    count_bits,
    doubles,
    floats,
    int32s,
    uint8s,
    uint16s,
    uint32s,
    words,
)
from .histograms import codes_of
from .machine import as_word, copy_picked
from .records import ALL, Grower, Node, bench_at, choice_at, grower_at, node_at, split_at
from .sweeps import best_cut

# Above this many rows, or twice the bins if that is more, histograms are quicker.
SORTED_ROWS = 512
MOST_SORTED_ROWS, MOST_KEYS = 1 << 15, 1 << 19
# Sorting pays only if it serves this many levels.
FEWEST_LEVELS = 3
# Vectors write this many keys past a block, so its room has as many to spare for each row.
SPARE_KEYS = 8
# For each byte, the places of its set bits come first.
_PICKS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.int32)


@inlined_part
def is_sorted(g: Grower, node: Node) -> bool:
    """Siblings share the room for keys, so it is their parent that must be small."""
    parent = node_at(g.nodes, node.parent)
    is_worthwhile = parent.count <= g.sorted_rows and g.max_depth - node.depth >= FEWEST_LEVELS
    return node.count > 2 and (parent.keys != 0 or is_worthwhile)


@Callback
def search_sorted(grower: int) -> None:
    """As `examine`, for all the features of the node at hand."""
    g = grower_at(grower, 0)
    node, best = node_at(g.nodes, g.node), choice_at(g.choices, 0)
    parent = node_at(g.nodes, node.parent)
    is_first = not parent.keys
    g.first_sorted = parent.start if is_first else g.first_sorted
    node.keys = _block_of(g, node)
    if is_first:
        _sort(g, node)
    elif not parent.is_sifted:
        parent.is_sifted = True
        _sift(g, node.parent)
    best.feature, place, best.gain = best_cut(g, node)
    keys = uint32s(node.keys + 4 * (max(best.feature, 0) * node.count + place))
    best.cut, best.next, best.branches = keys[0] >> 16, keys[1] >> 16, 2
    best.has_nulls, best.null_branch = False, ALL


@inlined_part
def _block_of(g: Grower, node: Node) -> int:
    """A level's keys are sifted into the other half of the room."""
    row = (node.depth & 1) * g.most_sorted_rows + node.start - g.first_sorted
    return g.keys + 4 * (g.width + SPARE_KEYS) * row


@part
def _sort(g: Grower, node: Node) -> None:
    """By counting."""
    count, first, entries = node.count, node.start - g.first_sorted, g.entries + 8 * node.start
    examples, numbered, last = doubles(g.examples), doubles(g.numbered + 16 * first), count - 1
    for i in range(count):
        row = int32s(entries)[2 * i]
        numbered[2 * i] = examples[2 * row] * floats(entries)[2 * i + 1]
        numbered[2 * i + 1] = examples[2 * row + 1]
    bench = bench_at(g.benches, 0)
    codes, counts, places = uint16s(bench.codes), int32s(bench.keys), int32s(g.gains)
    for feature in range(g.width):
        address, step = codes_of(g, node, feature)
        size, keys, total = words(g.sizes)[feature], uint32s(node.keys + 4 * feature * count), 0
        for i in range(count):
            codes[i] = uint16s(address)[int32s(entries)[2 * i] * step]
        if size == count == g.rows:  # each code is its place
            for i in range(count):
                keys[codes[i]] = (codes[i] << 16) + first + i
            continue
        for code in range(size + 1):
            counts[code] = 0
        codes[count] = codes[count + 1] = codes[count + 2] = size
        for i in range(0, count, 4):
            a, b, c, d = codes[i], codes[i + 1], codes[i + 2], codes[i + 3]
            places[i] = counts[a] = counts[a] + 1
            places[i + 1] = counts[b] = counts[b] + 1
            places[i + 2] = counts[c] = counts[c] + 1
            places[i + 3] = counts[d] = counts[d] + 1
        for code in range(size):
            counts[code], total = total - 1, total + counts[code]
        for i in range(0, count, 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a, b, c, d = codes[i], codes[j], codes[k], codes[m]
            p, q = counts[a] + places[i], counts[b] + places[j]
            r, s = counts[c] + places[k], counts[d] + places[m]
            keys[p], keys[q] = (a << 16) + first + i, (b << 16) + first + j
            keys[r], keys[s] = (c << 16) + first + k, (d << 16) + first + m


@part
def _sift(g: Grower, index: int) -> None:
    parent, split = node_at(g.nodes, index), split_at(g.splits, g.node_count + index)
    count, lefts, sides = parent.count, node_at(g.nodes, split.child).count, uint8s(g.sides)
    source, numbers, flags = parent.keys, uint16s(parent.keys), uint8s(g.gains)
    eights, picks = (count * g.width + 7) // 8, address_of(_PICKS)
    for i in range(count):
        sides[numbers[2 * (split.feature * count + i)]] = i >= lefts
    # What fills up the last vector lands among the children's spare keys.
    for word in range(SPARE_KEYS // 2):
        words(source + 4 * count * g.width)[word] = 0
    for eight in range(eights):
        bits = 0
        for k in range(8):
            bits = 2 * bits + sides[numbers[16 * eight + 14 - 2 * k]]
        flags[eight] = bits
    left = _block_of(g, node_at(g.nodes, split.child))
    right = _block_of(g, node_at(g.nodes, split.child + 1))
    for eight in range(eights):
        bits = as_word(flags[eight])
        copy_picked(left, source + 32 * eight, picks + 32 * (bits ^ 0xFF))
        copy_picked(right, source + 32 * eight, picks + 32 * bits)
        left, right = left + 32 - 4 * count_bits(bits), right + 4 * count_bits(bits)
