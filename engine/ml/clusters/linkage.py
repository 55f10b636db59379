"""Merging the closest pair of clusters until one is left, by Müllner's generic algorithm.

Each cluster keeps a lower bound on its distance to those after it, and is searched again only when
that bound is the lowest. Distances come from a matrix, which Lance and Williams' rule updates, or
where the linkage allows from the clusters' centres, which need no matrix.
"""

import math
from typing import Literal, get_args

import numpy as np

from ...errors import DataError, Error
from ...jit import inlined_part, kernel, part
from ...limits import afford
from ...memory import address_of, doubles, words
from ...parallel import over_groups, stop_flag
from ...progress import progress
from ...rare_parts import rare_part
from ..neighbours.distances import EUCLIDEAN, SQUARED
from .points import BLOCK, Points, afford_pairs, by_first_row, distances_from, in_blocks, measure

Linkage = Literal["ward", "single", "complete", "average", "weighted", "centroid", "median"]
_WARD, _SINGLE, _COMPLETE, _AVERAGE, _WEIGHTED, _CENTROID, _MEDIAN = range(7)
_ON_SQUARES = "ward", "centroid", "median"
# The rows of the state. GONE is infinite for a cluster that was merged away, and otherwise 0.
_BOUND, _SIZE, _GONE, _NODE, _NEAREST = range(5)
_STALE = -1.0
# To measure so few costs less than to take out the clusters that are gone.
_FEW_BLOCKS = 3


def merges_of(
    owner: str,
    rows: np.ndarray,
    linkage: Linkage,
    metric: int,
    p: float = 2.0,
    squared: bool = True,
) -> np.ndarray:
    """A row for each merge, as in scipy: two nodes, their distance, and the size of their union."""
    n, squared = len(rows), squared and linkage in _ON_SQUARES
    advice = "cluster a sample, or the centres of fit_kmeans"
    if squared and metric == EUCLIDEAN:
        afford_pairs(owner, n, advice)
        return _merge_all(linkage, n, in_blocks(rows - np.median(rows, axis=0)), np.empty(0), True)
    afford(4 * n * n, f"{owner} of all pairs of {n:,} rows", advice)
    points, matrix, stop = Points.of(rows, metric, p), np.empty(n * (n - 1) // 2), stop_flag()
    starts = np.arange(n + 1) * (2 * n - 1 - np.arange(n + 1)) // 2

    def fill(first: int, last: int) -> None:
        for row in range(first, last):
            if stop[0]:
                return
            later = points._replace(rows=points.rows[row:], blocks=points.blocks[row // BLOCK :])
            found = distances_from(*later, 0)[row % BLOCK + 1 :]
            matrix[starts[row] : starts[row + 1]] = found[: n - row - 1]

    over_groups(fill, starts, rows.shape[1], stop)
    return merges_of_matrix(matrix, n, linkage, squared)


def merges_of_matrix(matrix: np.ndarray, n: int, linkage: Linkage, squared: bool) -> np.ndarray:
    """From the distances above the diagonal, which it overwrites."""
    if squared := squared and linkage in _ON_SQUARES:
        np.square(matrix, out=matrix)
    if not matrix.max(initial=0) < np.finfo(float).max / (n * n):
        raise DataError("the distances between the rows are too large to merge: scale the features")
    return _merge_all(linkage, n, np.empty((0, 0, BLOCK)), matrix, squared)


def _merge_all(
    linkage: Linkage, n: int, blocks: np.ndarray, matrix: np.ndarray, squared: bool
) -> np.ndarray:
    code, stop, merges = get_args(Linkage).index(linkage), stop_flag(), np.empty((n - 1, 4))
    state = np.zeros((5, n))
    state[_SIZE], state[_NODE] = 1, np.arange(n)
    pairs = np.arange(n + 1) * (2 * n - np.arange(n + 1)) // 2
    over_groups(lambda a, b: _search_each(code, blocks, matrix, state, stop, a, b), pairs, 8, stop)
    with progress("merging", n) as done:
        while (first := int(done[0])) < n - 1:
            last = min(n - 1, first + max(16, min(max(state.shape[1] // 16, 64), 2**24 // n)))
            _merge(code, blocks, matrix, state, merges, first, last)
            if stop[0]:
                raise Error("interrupted")
            if len(blocks) > _FEW_BLOCKS and 16 * (n - last) <= 15 * state.shape[1]:
                blocks, state = _without_gone(blocks, state)
            done[0] = last
    if squared:
        np.sqrt(merges[:, 2], out=merges[:, 2])
    return merges


def _without_gone(blocks: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept = np.flatnonzero(is_kept := state[_GONE] == 0)
    places, state = np.append(is_kept.cumsum() - 1, _STALE), np.ascontiguousarray(state[:, kept])
    state[_NEAREST] = places[state[_NEAREST].astype(np.intp)]
    return in_blocks(blocks[kept // BLOCK, :, kept % BLOCK]), state


def cut(merges: np.ndarray, k: int) -> np.ndarray:
    """Each row's cluster before the last k - 1 merges, numbered in order of first appearance."""
    n = len(merges) + 1
    made, parents = max(n - k, 0), np.arange(2 * n - 1)
    parents[merges[:made, :2].astype(np.intp)] = n + np.arange(made)[:, None]
    for _ in range(n.bit_length()):
        parents = parents[parents]
    return by_first_row(parents[:n])


@inlined_part
def _row(state: np.ndarray, which: int) -> int:
    return address_of(state) + 8 * which * state.shape[1]


@inlined_part
def _cell(n: int, low: int, high: int) -> int:
    return low * (2 * n - 3 - low) // 2 + high - 1


@part
def _lowest(values: int, start: int, stop: int) -> int:
    """The first place of the lowest. They are not negative, so they compare as whole numbers."""
    best, lowest = start, words(values)[start]
    for first in range(start, stop, 256):
        least, own = lowest, words(values + 8 * first)
        for i in range(min(256, stop - first)):
            least = min(least, own[i])
        if least < lowest:
            best, lowest = first, least
    while words(values)[best] != lowest:
        best += 1
    return best


@rare_part
def _from_centre(
    linkage: int, blocks: np.ndarray, state: np.ndarray, own: int, start: int, room: np.ndarray
) -> None:
    """The distances of a cluster from those from `start` on."""
    n, centre = state.shape[1], address_of(room) + 8 * (len(room) - blocks.shape[1])
    for j in range(blocks.shape[1]):
        doubles(centre)[j] = blocks[own // BLOCK, j, own % BLOCK]
    measure(SQUARED, 2.0, centre, centre, blocks, start, address_of(room))
    out, size = doubles(address_of(room) + 8 * start), state[_SIZE, own]
    sizes, gone = doubles(_row(state, _SIZE) + 8 * start), doubles(_row(state, _GONE) + 8 * start)
    for i in range(n - start):
        factor = 2 * size * sizes[i] / (size + sizes[i]) if linkage == _WARD else 1.0
        out[i] = out[i] * factor + gone[i]


@part
def _search(
    linkage: int,
    blocks: np.ndarray,
    matrix: np.ndarray,
    state: np.ndarray,
    own: int,
    room: np.ndarray,
) -> None:
    n = state.shape[1]
    if len(blocks):
        _from_centre(linkage, blocks, state, own, own + 1, room)
    later, gone = address_of(matrix) + 8 * _cell(n, own, own + 1), _row(state, _GONE) + 8 * own + 8
    for i in range(0 if len(blocks) else n - own - 1):
        doubles(address_of(room) + 8 * own + 8)[i] = doubles(later)[i] + doubles(gone)[i]
    _keep_nearest(state, own, room)


@part
def _keep_nearest(state: np.ndarray, own: int, room: np.ndarray) -> None:
    state[_BOUND, own] = math.inf
    if own + 1 < state.shape[1]:
        best = _lowest(address_of(room), own + 1, state.shape[1])
        state[_NEAREST, own], state[_BOUND, own] = best, room[best]


@kernel
def _search_each(
    linkage: int,
    blocks: np.ndarray,
    matrix: np.ndarray,
    state: np.ndarray,
    stop: np.ndarray,
    first: int,
    last: int,
) -> None:
    room = np.empty(state.shape[1] + BLOCK + blocks.shape[1])
    for own in range(first, last):
        if not stop[0]:
            _search(linkage, blocks, matrix, state, own, room)


@kernel
def _merge(
    linkage: int,
    blocks: np.ndarray,
    matrix: np.ndarray,
    state: np.ndarray,
    merges: np.ndarray,
    first: int,
    last: int,
) -> None:
    """The union of clusters a < b takes b's place."""
    n = state.shape[1]
    room, bounds = np.empty(n + BLOCK + blocks.shape[1]), _row(state, _BOUND)
    for step in range(first, last):
        a = _lowest(bounds, 0, n)
        while state[_NEAREST, a] == _STALE:
            _search(linkage, blocks, matrix, state, a, room)
            a = _lowest(bounds, 0, n)
        b, gap = int(state[_NEAREST, a]), state[_BOUND, a]
        size_a, size_b = state[_SIZE, a], state[_SIZE, b]
        merges[step, 0] = min(state[_NODE, a], state[_NODE, b])
        merges[step, 1] = max(state[_NODE, a], state[_NODE, b])
        merges[step, 2] = gap
        merges[step, 3] = state[_SIZE, b] = size_a + size_b
        state[_NODE, b] = len(merges) + 1 + step
        state[_GONE, a] = state[_BOUND, a] = math.inf
        if len(blocks):
            share = 0.5 if linkage == _MEDIAN else size_a / (size_a + size_b)
            for j in range(blocks.shape[1]):
                x, y = blocks[a // BLOCK, j, a % BLOCK], blocks[b // BLOCK, j, b % BLOCK]
                blocks[b // BLOCK, j, b % BLOCK] = y + share * (x - y)
            _from_centre(linkage, blocks, state, b, 0, room)
        for other in range(0 if len(blocks) else n):
            room[other] = math.inf
            if other != b and not state[_GONE, other]:
                of_a = matrix[_cell(n, min(a, other), max(a, other))]
                cell = _cell(n, min(b, other), max(b, other))
                sizes = size_a, size_b, state[_SIZE, other]
                room[other] = matrix[cell] = _updated(linkage, of_a, matrix[cell], gap, sizes)
        nearest, found = doubles(_row(state, _NEAREST)), doubles(address_of(room))
        for i in range(b):
            old, bound = nearest[i], doubles(bounds)[i]
            old = _STALE if (old == float(a)) | (old == float(b)) else old
            nearest[i] = float(b) if found[i] <= bound else old
            doubles(bounds)[i] = found[i] if found[i] <= bound else bound
        _keep_nearest(state, b, room)


@inlined_part
def _updated(linkage: int, a: float, b: float, gap: float, sizes: tuple[float, ...]) -> float:
    """A cluster's distance from a union, given those from its two parts and that between them."""
    i, j, k = sizes
    if linkage == _SINGLE:
        return min(a, b)
    if linkage == _COMPLETE:
        return max(a, b)
    if linkage == _WARD:
        return max(0.0, ((i + k) * a + (j + k) * b - k * gap) / (i + j + k))
    if linkage == _WEIGHTED or linkage == _MEDIAN:  # noqa: SIM109
        i = j = 1.0
    mean = (i * a + j * b) / (i + j)
    return mean if linkage <= _WEIGHTED else max(0.0, mean - i * j * gap / ((i + j) * (i + j)))
