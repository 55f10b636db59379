"""The words whose vectors have the highest cosine with a signed sum of some words'."""

import math

import numpy as np

from ...arrays import read_only, recycled
from ...errors import Error
from ...jit import inlined_part, kernel
from ...memory import address_of, floats
from ...parallel import stop_flag
from ..neighbours import heaps

_SCORES_AT_ONCE = 2**21
# So many scores are compared with the worst of the best at once.
_RUN = 32


class Space:
    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors = read_only(np.ascontiguousarray(vectors))
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        self._scales = 1 / np.where(lengths > 0, lengths, np.float32(1))

    def nearest(self, asked: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The places and cosines of the best for each row of places, which stands for a - b + c.

        A row's own words are left out. If too few remain, the last places are -1.
        """
        vectors, scales = self._vectors, self._scales
        best, cosines = np.empty((len(asked), k), np.int64), np.empty((len(asked), k))
        for start in range(0, len(asked), step := max(_SCORES_AT_ONCE // len(vectors), 1)):
            if start and stop_flag()[0]:
                raise Error("interrupted")
            own = asked[rows := slice(start, start + step)]
            aims = np.zeros((len(own), vectors.shape[1]), np.float32)
            _aim(vectors, scales, own, aims)
            products = np.dot(aims, vectors.T, out=recycled((len(own), len(vectors)), np.float32))
            _choose(products, scales, own, best[rows], cosines[rows])
        return best, cosines


@kernel
def _aim(vectors: np.ndarray, scales: np.ndarray, asked: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(asked)):
        for i in range(asked.shape[1]):
            word = asked[row, i]
            for j in range(out.shape[1]):
                out[row, j] += (1 - 2 * (i & 1)) * scales[word] * vectors[word, j]
        square = 0.0
        for j in range(out.shape[1]):
            square += out[row, j] * out[row, j]
        for j in range(out.shape[1] if square else 0):
            out[row, j] /= math.sqrt(square)


@kernel
def _choose(
    products: np.ndarray, scales: np.ndarray, asked: np.ndarray, best: np.ndarray, out: np.ndarray
) -> None:
    size, k = len(scales), best.shape[1]
    room = np.empty((k, heaps.ENTRY))
    heap = address_of(room)
    for row in range(len(asked)):
        heaps.clear(heap, k)
        for i in range(asked.shape[1]):
            products[row, asked[row, i]] = math.nan
        for first in range(0, size, _RUN):
            own, factors = address_of(products) + 4 * row * size, address_of(scales)
            bound = np.float32(-heaps.highest(heap))
            if first + _RUN > size or _any_above(own + 4 * first, factors + 4 * first, bound):
                for word in range(first, min(first + _RUN, size)):
                    cosine = floats(own)[word] * floats(factors)[word]
                    if cosine > bound:
                        heaps.offer(heap, k, -np.float64(cosine), float(word), float(word))
        heaps.sort(heap, k)
        for i in range(k):
            place, out[row, i] = room[i, heaps.VALUE], -room[i, heaps.KEY]
            best[row, i] = -1 if math.isnan(place) else int(place)


@inlined_part
def _any_above(products: int, scales: int, bound: np.float32) -> bool:
    found = False
    for i in range(_RUN):
        found |= floats(products)[i] * floats(scales)[i] > bound
    return found
