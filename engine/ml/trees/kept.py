"""Histograms of all features at once, which boosting keeps so as to subtract one from another."""

import numpy as np

from ...jit import Callback, inlined_part, part
from ...memory import doubles, int32s, prefetch, words
from .machine import add_pair
from .records import Grower, Node, grower_at, node_at

# They hold only the features whose codes fit a byte, NULL's too.
BYTE_CODES = 256
# A little more than those bins need, so that features do not compete for cache lines.
FEATURE_BYTES = 16 * (BYTE_CODES + 8)
# A node with fewer rows is quicker to tally again.
ROWS_FOR_A_HISTOGRAM = 192
# The bins of a word's features fit the first cache, and a block's rows the second.
_WORD_FEATURES, _BLOCK, _AHEAD = 8, 1024, 16


def histogram_bytes(width: int) -> int:
    return FEATURE_BYTES * (width + -width % _WORD_FEATURES)


@part
def new_histogram(g: Grower) -> int:
    """Or 0, if none is free."""
    if not g.free_count:
        return 0
    g.free_count -= 1
    return words(g.free_histograms)[g.free_count]


@part
def free_histogram(g: Grower, node: Node) -> None:
    if node.histogram:
        words(g.free_histograms)[g.free_count], node.histogram = node.histogram, 0
        g.free_count += 1


@inlined_part
def _part_of(g: Grower, node: Node, task: int) -> int:
    return g.partial_histograms + (task - 1) * g.histogram_bytes if task else node.histogram


@Callback
def fill(grower: int, task: int, member: int) -> None:
    """Sum one of the `parts` of the rows of the node at hand."""
    g = grower_at(grower, 0)
    node, width, examples = node_at(g.nodes, g.node), g.width, g.examples
    histogram, end = _part_of(g, node, task), node.count * (task + 1) // g.parts
    for feature in range(width):
        sums = doubles(histogram + FEATURE_BYTES * feature)
        for i in range(2 * min(words(g.sizes)[feature] + 1, BYTE_CODES)):
            sums[i] = 0.0
    for start in range(node.count * task // g.parts, end, _BLOCK):
        rows, last = int32s(g.entries + 8 * start + 8 * node.start), min(_BLOCK, end - start) - 1
        for first in range(0, width, _WORD_FEATURES):
            sums_at, codes_at = histogram + FEATURE_BYTES * first, g.bytes_by_row + first
            row, following = np.int64(rows[0]), rows[2 * min(1, last)]
            coming = words(codes_at + width * row)[0]
            for i in range(last + 1):
                codes, pair, row = coming, doubles(examples + 16 * row), np.int64(following)
                weight, total = pair[0], pair[1]
                coming, following = words(codes_at + width * row)[0], rows[2 * min(i + 2, last)]
                if not first:
                    later = rows[2 * (i + _AHEAD)]
                    prefetch(codes_at + width * later)
                    prefetch(codes_at + width * later + width - 1)
                    prefetch(examples + 16 * later)
                _add_four(sums_at, codes, weight, total)
                if first + 4 < width:
                    _add_four(sums_at + 4 * FEATURE_BYTES, codes >> 32, weight, total)


@inlined_part
def _add_four(sums: int, codes: int, weight: float, total: float) -> None:
    for j in range(4):
        add_pair(sums + j * FEATURE_BYTES + 16 * (codes >> 8 * j & 0xFF), weight, total)


@inlined_part
def completed(g: Grower, node: Node, feature: int, size: int) -> int:
    """The address of a feature's sums, once the parts are added up or the sibling is taken off."""
    shift = FEATURE_BYTES * feature
    sums = doubles(node.histogram + shift)
    if not g.chosen and node.sibling:
        other = doubles(node.sibling + shift)
        for i in range(2 * size):
            sums[i] -= other[i]
    for task in range(1, 0 if g.chosen or node.sibling else g.parts):
        other = doubles(_part_of(g, node, task) + shift)
        for i in range(2 * size):
            sums[i] += other[i]
    return node.histogram + shift
