"""The best few candidates for each of a block of users or items.

A ranking is a predictor whose outputs are `k` pairs of a candidate and its score, the best first.
Its first parameters are `k` and the offsets and columns of the cells that it must leave out.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import read_only, recycled
from ...jit import Callback, inlined_part, kernel, part
from ...memory import address_of, doubles, words
from ..losses import sigmoid
from ..neighbours import heaps
from ..predictors import OUTPUTS, Predictor, run
from ..products import inner, multiply, padded, stride_for
from .sparse import Sparse, find

_K, _LEFT_OUT_OFFSETS, _LEFT_OUT_COLUMNS, OWN = range(4)
# A block's scores for this many candidates stay in the cache.
_TILE, _BLOCK = 128, 32
_STRIDE = stride_for(_TILE)
# So many scores are compared with the worst of the best at once.
_RUN = 16


def ranking(
    rank: Callback, k: int, left_out: Sparse | None, own: Sequence[Any], steps: int, block: int
) -> Predictor:
    cells = left_out[:2] if left_out else (0, 0)
    block = max(1, min(block, 2**20 // k))
    return Predictor(rank, [k, *cells, *own], 2 * k, steps=steps, block=block, handles_nulls=True)


def sparse_ranking(
    rank: Callback, left: Sparse, right: Sparse, k: int, left_out: Sparse | None, *more: Any
) -> Predictor:
    """By an asker's row of `left` times `right`, which are the first of its own parameters."""
    steps = int(right.counts[left.columns].sum()) // left.size + 1
    own, block = [*left[:3], *right, *more], min(2048, 1 + 10**7 // steps)
    return ranking(rank, min(k, right.width), left_out, own, 4 * steps, block)


def _themselves(size: int) -> Sparse:
    return Sparse(np.arange(size + 1), np.arange(size, dtype=np.int32), np.empty(0), size)


@part
def new_heaps(parameters: int, count: int) -> np.ndarray:
    room = np.empty((count, heaps.ENTRY * words(parameters)[_K]))
    heaps.clear(address_of(room), count * words(parameters)[_K])
    return room


@inlined_part
def consider(parameters: int, heap: int, asker: int, candidate: int, score: float) -> None:
    if -score <= heaps.highest(heap):
        _offer(parameters, heap, asker, candidate, score)


@part
def _offer(parameters: int, heap: int, asker: int, candidate: int, score: float) -> None:
    offsets, columns = words(parameters)[_LEFT_OUT_OFFSETS], words(parameters)[_LEFT_OUT_COLUMNS]
    if not offsets or find(offsets, columns, asker, candidate) < 0:
        heaps.offer(heap, words(parameters)[_K], -score, float(candidate), float(candidate))


@part
def write_best(parameters: int, room: np.ndarray, out: int) -> None:
    k = words(parameters)[_K]
    for row in range(len(room)):
        heaps.sort(address_of(room) + 8 * row * room.shape[1], k)
        for i in range(k):
            pair = doubles(out + 16 * (row * k + i))
            pair[0] = room[row, heaps.ENTRY * i + heaps.VALUE]
            pair[1] = -room[row, heaps.ENTRY * i + heaps.KEY]


def by_products(
    askers: np.ndarray, candidates: np.ndarray, shift: float, k: int, left_out: Sparse | None
) -> Predictor:
    """The score is `shift` plus the inner product of the asker's row and the candidate's."""
    (count, width), tiles = candidates.shape, -(-len(candidates) // _TILE)
    tiled = recycled((tiles, width, _STRIDE))
    _tile(read_only(np.ascontiguousarray(candidates, float)), tiled)
    own = [np.asarray(askers, np.float64), tiled, count, width, float(shift)]
    return ranking(_rank_products, min(k, count), left_out, own, count * (1 + width // 8), _BLOCK)


@kernel
def _tile(candidates: np.ndarray, out: np.ndarray) -> None:
    for tile in range(len(out)):
        for j in range(out.shape[1]):
            for i in range(_TILE):
                row = np.uint64(tile * _TILE + i)
                out[tile, j, i] = candidates[row, j] if row < len(candidates) else 0.0


def by_cosine(vectors: np.ndarray, k: int) -> Predictor:
    """A vector of zeros is like no other."""
    (units := recycled(vectors.shape))[:] = vectors
    with np.errstate(all="ignore"):
        units /= np.sqrt(np.einsum("ij,ij->i", units, units))[:, None]
    return by_products(units, units, 0.0, k, _themselves(len(units)))


@Callback
def _rank_products(parameters: int, _: int, columns: int, count: int, out: int) -> None:
    own, shift = words(parameters + 8 * OWN), doubles(parameters)[OWN + 4]
    askers, tiles, candidates, width = own[0], own[1], own[2], own[3]
    room, vectors = new_heaps(parameters, count), np.zeros((count, width))
    scores = np.empty((count, _STRIDE))
    for row in range(count):
        code = doubles(columns)[row]
        for j in range(0 if math.isnan(code) else width):
            vectors[row, j] = doubles(askers)[int(code) * width + j]
    for first in range(0, candidates, _TILE):
        tile, held = tiles + 8 * (first // _TILE) * width * _STRIDE, min(_TILE, candidates - first)
        weights, target = address_of(vectors), address_of(scores)
        multiply(weights, width, 1, (count, width), tile, target, padded(held), _STRIDE)
        for row in range(len(vectors)):
            code, heap = doubles(columns)[row], address_of(room) + 8 * row * room.shape[1]
            for start in range(0, 0 if math.isnan(code) else held, _RUN):
                own_scores, has_better = doubles(target + 8 * (row * _STRIDE + start)), False
                bound = -heaps.highest(heap)
                for i in range(_RUN):
                    has_better |= shift + own_scores[i] >= bound
                for i in range(min(_RUN, held - start) if has_better else 0):
                    consider(parameters, heap, int(code), first + start + i, shift + own_scores[i])
    scores[0, 0] = 0  # it has to outlive its address
    write_best(parameters, room, out)


def products(users: np.ndarray, items: np.ndarray, shift: float) -> Predictor:
    """The same score for a pair."""
    vectors = [np.asarray(each, np.float64) for each in (users, items)]
    return Predictor(_products, [*vectors, users.shape[1], float(shift)], handles_nulls=True)


@Callback
def _products(parameters: int, _: int, columns: int, count: int, out: int) -> None:
    users, items, width = words(parameters)[0], words(parameters)[1], words(parameters)[2]
    for row in range(count):
        user, item = doubles(columns)[row], doubles(columns)[count + row]
        if math.isnan(user + item):
            doubles(out)[row] = math.nan
        else:
            product = inner(users + 8 * width * int(user), items + 8 * width * int(item), width)
            doubles(out)[row] = doubles(parameters)[3] + product


@Callback
def squashed_scores(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """The first parameter's ranking, with the sigmoid of each score."""
    pairs = words(parameters)[0]
    run(pairs, width, columns, count, out)
    for i in range(1, count * words(pairs)[OUTPUTS], 2):
        doubles(out)[i] = sigmoid(doubles(out)[i])
