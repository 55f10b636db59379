"""A quicker search for small nodes, if every feature is a number and all of them are tried.

The first such node sorts its rows by each feature, as one block of keys. A key is a code, and
then a row's number within that node. Sifting a block leaves both children's blocks sorted, so each
step is one flat loop for all the features.
"""

import numpy as np

from ...jit import Callback, inlined_part, part
from ...memory import (
    address_of,
    copy_bytes,
    count_bits,
    doubles,
    floats,
    int32s,
    uint8s,
    uint16s,
    uint32s,
    words,
)
from .criteria import TIED, above, least_side
from .histograms import codes_of
from .machine import as_word, copy_picked
from .records import ALL, Grower, Node, bench_at, choice_at, grower_at, node_at, split_at

# Above this many rows, or twice the bins if that is more, histograms are quicker.
SORTED_ROWS = 512
MOST_SORTED_ROWS, MOST_KEYS = 1 << 15, 1 << 19
# Sorting pays only if it serves this many levels.
FEWEST_LEVELS = 3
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
    parent, count = node_at(g.nodes, node.parent), node.count
    is_first = not parent.keys
    g.first_sorted = parent.start if is_first else g.first_sorted
    # A level's keys are sifted into the other half of the room.
    half = g.keys + 4 * (node.depth & 1) * (g.key_count + 1)
    node.keys = half + 4 * g.width * (node.start - g.first_sorted)
    if is_first:
        _sort(g, node)
    elif not parent.is_sifted:
        parent.is_sifted = True
        _sift(g, node.parent, half + 4 * g.width * (parent.start - g.first_sorted))
    _accumulate(g, node)
    highest, gains, place = _find_gains(g, node), doubles(g.gains), 0
    best.feature = -1
    if highest > above(g, g.least_gain):
        enough = (highest - g.tolerance) / TIED
        while gains[place] < enough:
            place += 1
        best.feature, best.gain, best.branches = place // count, gains[place], 2
        best.cut, best.next = uint32s(node.keys)[place] >> 16, uint32s(node.keys)[place + 1] >> 16
        best.has_nulls, best.null_branch = False, ALL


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
        for code in range(size + 1):
            counts[code] = 0
        for i in range(count):
            codes[i] = uint16s(address)[int32s(entries)[2 * i] * step]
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
def _sift(g: Grower, index: int, target: int) -> None:
    parent, split = node_at(g.nodes, index), split_at(g.splits, g.node_count + index)
    count, lefts, sides = parent.count, node_at(g.nodes, split.child).count, uint8s(g.sides)
    numbers, total, flags = uint16s(parent.keys), count * g.width, uint8s(g.gains)
    for i in range(count):
        sides[numbers[2 * (split.feature * count + i)]] = i >= lefts
    for eight in range(total // 8):
        bits = 0
        for k in range(8):
            bits = 2 * bits + sides[numbers[16 * eight + 14 - 2 * k]]
        flags[eight] = bits
    # Vectors write past what they keep, so both sides are gathered apart from their places.
    first, second, source, picks = g.running, g.running + 8 * total, parent.keys, address_of(_PICKS)
    left, right = first, second
    for start in range(0, total // 8, 8):
        word = words(g.gains)[start // 8]
        for eight in range(start, min(start + 8, total // 8)):
            bits, word = word & 0xFF, word >> 8
            copy_picked(left, source + 32 * eight, picks + 32 * (bits ^ 0xFF))
            copy_picked(right, source + 32 * eight, picks + 32 * bits)
            left, right = left + 32 - 4 * count_bits(bits), right + 4 * count_bits(bits)
    for i in range(total & -8, total):
        uint32s(left)[0] = uint32s(right)[0] = uint32s(source)[i]
        left, right = left + 4 - 4 * sides[numbers[2 * i]], right + 4 * sides[numbers[2 * i]]
    copy_bytes(target, first, left - first)
    copy_bytes(target + left - first, second, right - second)


@part
def _accumulate(g: Grower, node: Node) -> None:
    """The sums up to each key of its feature. Two features at a time hide each other's delays."""
    count, numbered, pairs = node.count, doubles(g.numbered), doubles(g.numbered_pairs)
    centre = g.centre
    for i in range(count):
        k = 2 * as_word(uint16s(node.keys)[2 * i])
        pairs[k], pairs[k + 1] = numbered[k], numbered[k] * (numbered[k + 1] - centre)
    for feature in range(0, g.width, 2):
        first, second = feature * count, min(feature + 1, g.width - 1) * count
        these, those = uint16s(node.keys + 4 * first), uint16s(node.keys + 4 * second)
        sums, others = doubles(g.running + 16 * first), doubles(g.running + 16 * second)
        a = b = c = d = 0.0
        for i in range(count):
            j, k = 2 * as_word(these[2 * i]), 2 * as_word(those[2 * i])
            a, b, c, d = a + pairs[j], b + pairs[j + 1], c + pairs[k], d + pairs[k + 1]
            sums[2 * i], sums[2 * i + 1], others[2 * i], others[2 * i + 1] = a, b, c, d


@part
def _find_gains(g: Grower, node: Node) -> float:
    """That of a cut after each key, and the highest. After a feature's last, the right is empty."""
    sums, gains, keys = doubles(g.running), doubles(g.gains), uint32s(node.keys)
    weight, total, least, highest = doubles(g.totals)[0], doubles(g.totals)[1], least_side(g), 0
    # Sums in another order may differ by this much.
    least, scale = max(least, 1e-15 * node.count * weight), g.scale / weight
    for i in range(node.count * g.width):
        left, right = sums[2 * i], weight - sums[2 * i]
        gap = sums[2 * i + 1] * weight - total * left
        is_allowed = (left >= least) & (right >= least) & (keys[i] ^ keys[i + 1] > 0xFFFF)
        gains[i] = gain = scale * gap * gap / (left * right) if is_allowed else 0.0
        # As integers, their maximum vectorises.
        highest = max(highest, np.float64(gain).view(np.int64))
    return float(np.int64(highest).view(np.float64))
