"""A k-d tree, for rows of few features.

It is only an order of the rows and a box around each node. Node `i` has the children `2i` and
`2i + 1`, and the nodes of a level share the rows equally, so there are no links to store or check.
"""

import math
from functools import partial

import numpy as np

from ...arrays import read_only
from ...chance import mixed
from ...jit import Callback, inlined_part, kernel, part
from ...memory import address_of, doubles, words
from ...parallel import over_rows
from .distances import term
from .search import COUNT, METRIC, OWN, POWER, SCALES, compare, heap_of, reach

# Its own parameters. The leaves are on level DEPTH.
_BOXES, _DEPTH = OWN, OWN + 1
_LEAF_ROWS, _ROWS_IN_CACHE, _ROWS_AT_ONCE = 16, 4096, 64
_LARGEST = float(np.finfo(np.float64).max)


def build(rows: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of the rows, and each node's lowest and highest values."""
    depth = max((len(rows) // _LEAF_ROWS).bit_length() - 1, 0)
    order, keys = np.arange(len(rows)), np.empty(len(rows))
    boxes = np.zeros((2 << depth, 2, rows.shape[1]))
    given = read_only(rows), read_only(scales)
    # From this level on, a node's rows stay in the cache until all of its levels are done.
    small = (len(rows) // _ROWS_IN_CACHE).bit_length()
    for level in range(small + 1):
        levels = 1 if level < small else depth + 1 - level
        split = partial(_split_nodes, *given, order, keys, boxes, level, levels)
        over_rows(split, 1 << level, 10 * levels * len(rows) >> level)
    return order, boxes


def parameters_of(boxes: np.ndarray) -> list[np.ndarray | int]:
    return [boxes, len(boxes).bit_length() - 2]


@kernel
def _split_nodes(
    rows: np.ndarray,
    scales: np.ndarray,
    order: np.ndarray,
    keys: np.ndarray,
    boxes: np.ndarray,
    level: int,
    levels: int,
    first: int,
    last: int,
) -> None:
    """Box so many levels from each of some nodes, and halve each box along its longest side."""
    for top in range(first, last):
        for down in range(levels):
            own = level + down
            for place in range(top << down, (top + 1) << down):
                start, stop = place * len(rows) >> own, (place + 1) * len(rows) >> own
                node = (1 << own) + place
                box = address_of(boxes) + 16 * rows.shape[1] * node
                along = _enclose(rows, scales, order, start, stop, box)
                if 2 * node < len(boxes):
                    for i in range(np.uint64(start), np.uint64(stop)):
                        keys[i] = rows[np.uint64(order[i]), along]
                    select(keys, order, start, stop, (2 * place + 1) * len(rows) >> (own + 1))


@inlined_part
def _enclose(
    rows: np.ndarray, scales: np.ndarray, order: np.ndarray, start: int, stop: int, out: int
) -> int:
    """Write the box, and give its longest side. Each row is fetched once for all features."""
    width, box, along, longest = rows.shape[1], doubles(out), 0, -1.0
    for j in range(width):
        box[j], box[width + j] = math.inf, -math.inf
    for first in range(start, stop, _ROWS_AT_ONCE):
        for j in range(width):
            low, high = box[j], box[width + j]
            for i in range(np.uint64(first), np.uint64(min(first + _ROWS_AT_ONCE, stop))):
                value = rows[np.uint64(order[i]), j]
                low, high = value if value < low else low, value if value > high else high
            box[j], box[width + j] = low, high
    for j in range(width):
        length = box[width + j] - box[j]
        side = min(length, 1.0) if scales[j] < 0 else length * scales[j]
        if side > longest:
            along, longest = j, side
    return along


@part
def select(keys: np.ndarray, order: np.ndarray, start: int, stop: int, middle: int) -> None:
    """Move the keys so that none before `middle` is above one after it."""
    while start < middle < stop:
        pivot = keys[start + np.int64(mixed(np.uint64(start + stop)) % np.uint64(stop - start))]
        cut = _partition(keys, order, start, stop, pivot)
        if cut == start:
            cut = _partition(keys, order, start, stop, np.nextafter(pivot, math.inf))
            if cut >= middle:
                return
        start, stop = (cut, stop) if cut <= middle else (start, cut)


@inlined_part
def _partition(keys: np.ndarray, order: np.ndarray, start: int, stop: int, pivot: float) -> int:
    cut = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        key = keys[i]
        keys[i], order[i], keys[cut], order[cut] = keys[cut], order[cut], key, order[i]
        cut += np.uint64(key < pivot)
    return int(np.int64(cut))


@Callback
def descend(parameters: int, width: int, queries: int, count: int, out: int) -> None:
    """The way that skips each box that is farther than all the rows in a query's heap."""
    rows, depth = words(parameters)[COUNT], words(parameters)[_DEPTH]
    nodes, bounds = np.empty(depth + 2, np.int64), np.empty(depth + 2)
    for i in range(count):
        query, heap = queries + 8 * i * width, heap_of(parameters, out, i)
        nodes[0], bounds[0], waiting = 1, _least_total(parameters, width, query, 1), 1
        # It is finite, so that a query that is not ends at the root.
        limit = _LARGEST
        while waiting:
            waiting -= 1
            node, place = nodes[waiting], nodes[waiting] - (1 << depth)
            if not bounds[waiting] <= limit:
                continue
            if place >= 0:
                start, stop = place * rows >> depth, (place + 1) * rows >> depth
                compare(parameters, width, query, heap, start, stop)
                limit = min(reach(parameters, width, heap), _LARGEST)
                continue
            left = _least_total(parameters, width, query, 2 * node)
            right = _least_total(parameters, width, query, 2 * node + 1)
            nodes[waiting], bounds[waiting] = 2 * node + (left <= right), max(left, right)
            nodes[waiting + 1], bounds[waiting + 1] = (
                2 * node + (not left <= right),
                min(left, right),
            )
            waiting += 2


@part
def _least_total(parameters: int, width: int, query: int, node: int) -> float:
    """Rounding keeps order, so no row in the box has a lower total."""
    given, total = words(parameters), 0.0
    box = doubles(given[_BOXES] + 16 * width * node)
    for j in range(width):
        value = doubles(query)[j]
        inside = box[j] if value < box[j] else box[width + j] if value > box[width + j] else value
        scale = doubles(given[SCALES])[j]
        total += term(given[METRIC], doubles(parameters)[POWER], inside - value, scale)
    return total
