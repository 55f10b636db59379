"""Absolute error, which no sums can give. For it, a node's entries ascend by their target."""

import numpy as np

from ...jit import Callback, part
from ...memory import doubles, int32s, uint16s, words
from .histograms import codes_of
from .records import Grower, Node, bench_at, grower_at, node_at


@part
def _target(g: Grower, entries: int, i: int) -> float:
    return doubles(g.examples)[2 * int32s(entries)[2 * i] + 1]


@part
def sort_by_target(g: Grower, count: int) -> None:
    entries, gap = words(g.entries), count
    while gap > 1:
        gap = 3 * gap // 7 | 1
        for i in range(gap, count):
            entry, target, j = entries[i], _target(g, g.entries, i), i
            while j >= gap and _target(g, g.entries, j - gap) > target:
                entries[j] = entries[j - gap]
                j -= gap
            entries[j] = entry


@part
def median_and_deviation(g: Grower, node: Node) -> tuple[float, float]:
    """The weighted median of the node at hand, and the weighted sum of distances to it."""
    entries, pairs, half = g.entries + 8 * node.start, doubles(g.pairs), doubles(g.totals)[0] / 2
    place, below = 0, pairs[0]
    while place < node.count - 1 and below < half * (1 - 1e-12):
        place += 1
        below += pairs[2 * place]
    median, deviation = _target(g, entries, place), 0.0
    if place < node.count - 1 and below < half * (1 + 1e-12):
        median = (median + _target(g, entries, place + 1)) / 2
    for i in range(node.count):
        deviation += pairs[2 * i] * abs(_target(g, entries, i) - median)
    return median, deviation


@Callback
def deviations(grower: int, member: int, feature: int, codes: int, is_each: int) -> None:
    """Put in the bench's `keys` the gain of a cut after each code, or else of a branch for each."""
    g = grower_at(grower, 0)
    bench, node = bench_at(g.benches, member), node_at(g.nodes, g.node)
    count, gains, places = node.count, doubles(bench.keys), uint16s(bench.codes)
    address, step = codes_of(g, node, feature)
    # The entries of each code are a linked list. NULLs come last, and are not used.
    heads, links = np.empty(codes + 1, np.int64), np.empty(count, np.int64)
    places[words(g.sizes)[feature]] = codes
    for place in range(codes):
        places[uint16s(bench.order)[place]], heads[place], gains[place] = place, -1, 0.0
    for i in range(count):
        place = places[uint16s(address)[int32s(g.entries)[2 * (node.start + i)] * step]]
        links[i], heads[place] = heads[place], i
    # A Fenwick tree of the pairs that are in, whose row 0 has their totals.
    tree, whole = np.zeros((count + 1, 2)), 0.0
    for is_out in range(2):
        for place in range(codes):
            _add(g, tree, heads[place], links, -1.0 if is_out else 1.0)
            if is_each and not is_out:
                gains[0] -= _deviation(g, node, tree)
                _add(g, tree, heads[place], links, -1.0)
            elif not is_each:
                gains[place] -= _deviation(g, node, tree)
        if not is_out:
            for place in range(codes if is_each else 0):
                _add(g, tree, heads[place], links, 1.0)
            whole = _deviation(g, node, tree)
    for place in range(codes):
        gains[place] += whole


@part
def _add(g: Grower, tree: np.ndarray, i: int, links: np.ndarray, sign: float) -> None:
    while i >= 0:
        weight, total = sign * doubles(g.pairs)[2 * i], sign * doubles(g.pairs)[2 * i + 1]
        tree[0, 0], tree[0, 1], k = tree[0, 0] + weight, tree[0, 1] + total, i + 1
        while k < len(tree):
            tree[k, 0], tree[k, 1] = tree[k, 0] + weight, tree[k, 1] + total
            k += k & -k
        i = links[i]


@part
def _deviation(g: Grower, node: Node, tree: np.ndarray) -> float:
    place, step, weight, total = 0, 1, 0.0, 0.0
    while 2 * step < node.count:
        step *= 2
    while step:
        if place + step < node.count and weight + tree[place + step, 0] < tree[0, 0] / 2:
            place += step
            weight, total = weight + tree[place, 0], total + tree[place, 1]
        step >>= 1
    median = doubles(g.pairs)[2 * place + 1] / doubles(g.pairs)[2 * place]
    return tree[0, 1] - 2 * total + median * (2 * weight - tree[0, 0])
