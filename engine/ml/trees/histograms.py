"""The sums of a node's rows for each bin of a feature, and the bins that are in use."""

from ...jit import inlined_part, part
from ...memory import count_bits, doubles, floats, int32s, uint8s, uint16s, words
from .machine import CODES_AT_ONCE, add_pair, count_below, flags_at, lowest_one
from .records import Bench, Grower, Node

_NO_CODE = 0xFFFF


@inlined_part
def codes_of(g: Grower, node: Node, feature: int) -> tuple[int, int]:
    """The address of a feature's first code, and the step from one row's to the next."""
    # Rows that lie far apart cost a cache line each, which had better serve every feature.
    if 24 * node.count < g.rows:
        return g.by_row + 2 * feature, g.width
    return g.by_column + 2 * feature * g.column_length, 1


@inlined_part
def tally(g: Grower, bench: Bench, node: Node, feature: int) -> int:
    """Fill the bench's `sums`, list the codes in use in its `order`, and count them."""
    count, size = node.count, words(g.sizes)[feature] + 1
    address, step = codes_of(g, node, feature)
    codes, rows = uint16s(bench.codes), int32s(g.entries + 8 * node.start)
    for i in range(count):
        codes[i] = uint16s(address)[rows[2 * i] * step]
    # Spare pairs are 0, so it does no harm to add them.
    codes[count] = codes[count + 1] = codes[count + 2] = codes[0]
    if g.lanes > 2:
        _fill_lanes(g, bench, node)
    else:
        sums = bench.sums
        for i in range(0, count, 4):
            a, b, c, d = codes[i], codes[i + 1], codes[i + 2], codes[i + 3]
            pairs = doubles(g.pairs + 16 * i)
            add_pair(sums + 16 * a, pairs[0], pairs[1])
            add_pair(sums + 16 * b, pairs[2], pairs[3])
            add_pair(sums + 16 * c, pairs[4], pairs[5])
            add_pair(sums + 16 * d, pairs[6], pairs[7])
    if count >= size:
        return occupied(bench.sums, g.lanes, size, bench.order)
    if count * count < 2 * size:
        return _sort_by_rank(bench, count)
    seen = uint8s(bench.seen)
    for i in range(0, count, 4):
        a, b, c, d = codes[i], codes[i + 1], codes[i + 2], codes[i + 3]
        seen[a] = seen[b] = seen[c] = seen[d] = 1
    return _flagged(bench, size)


@part
def _fill_lanes(g: Grower, bench: Bench, node: Node) -> None:
    codes, pairs, lanes, first = uint16s(bench.codes), doubles(g.pairs), g.lanes, bench.sums
    shares, has_labels = floats(g.entries + 8 * node.start), g.outputs > 1
    code, second = codes[0], pairs[1]
    for i in range(node.count):
        sums, weight = doubles(first + 8 * lanes * code), pairs[2 * i]
        lane, amount = (1 + int(second), weight) if has_labels else (1, second)
        code, second = codes[i + 1], pairs[2 * i + 3]
        sums[0] += weight
        sums[lane] += amount
        sums[lanes - 1] += shares[2 * i + 1]


@inlined_part
def occupied(address: int, lanes: int, size: int, out: int) -> int:
    sums, order, listed = words(address), uint16s(out), 0
    for first in range(0, size, 64):
        count, flags = min(64, size - first), 0
        for code in range(first + count - 1, first - 1, -1):
            flags = 2 * flags + (sums[lanes * code] != 0)
        for code in range(first, first + count):
            order[listed], listed, flags = code, listed + (flags & 1), flags >> 1
    return listed


@inlined_part
def _sort_by_rank(bench: Bench, count: int) -> int:
    """The place of a code is the number of lower ones, which vectors count without a branch."""
    address, codes, order = bench.codes, uint16s(bench.codes), uint16s(bench.order)
    places, total = words(bench.keys), 0
    for word in range(CODES_AT_ONCE // 4):
        words(address + 2 * count)[word] = -1
    for i in range(count):
        place, first = count_below(address, codes[i]), CODES_AT_ONCE
        while first < count:
            place += count_below(address + 2 * first, codes[i])
            first += CODES_AT_ONCE
        places[i], order[i], total = place, _NO_CODE, total + place
    last = count - 1
    for i in range(0, count, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = places[i], places[j], places[k], places[m]
        order[a], order[b], order[c], order[d] = codes[i], codes[j], codes[k], codes[m]
    if 2 * total == count * last:
        return count
    # Equal codes took one place, and left gaps.
    listed = 0
    for i in range(count):
        code = order[i]
        order[listed], listed = code, listed + (code != _NO_CODE)
    return listed


@inlined_part
def _flagged(bench: Bench, size: int) -> int:
    order, seen, listed = uint16s(bench.order), bench.seen, 0
    for first in range(0, size, 64):
        flags, place = flags_at(seen + first), listed
        listed += count_bits(flags)
        for word in range(8):
            words(seen + first)[word] = 0
        while flags:
            # Writing past the end is cheaper than a branch that cannot be predicted.
            for k in range(8):
                order[place + k] = first + lowest_one(flags)
                flags &= flags - 1
            place += 8
    return listed


@inlined_part
def clear(g: Grower, bench: Bench, size: int, listed: int) -> None:
    order, sums, lanes = uint16s(bench.order), doubles(bench.sums), g.lanes
    if 4 * listed > size:
        for i in range(lanes * size):
            sums[i] = 0.0
        return
    order[listed] = order[listed + 1] = order[listed + 2] = order[0]
    for i in range(0, listed, 4):
        a, b, c, d = order[i], order[i + 1], order[i + 2], order[i + 3]
        if lanes == 2:
            sums[2 * a] = sums[2 * a + 1] = sums[2 * b] = sums[2 * b + 1] = 0.0
            sums[2 * c] = sums[2 * c + 1] = sums[2 * d] = sums[2 * d + 1] = 0.0
            continue
        for k in range(lanes):
            sums[lanes * a + k] = sums[lanes * b + k] = 0.0
            sums[lanes * c + k] = sums[lanes * d + k] = 0.0
