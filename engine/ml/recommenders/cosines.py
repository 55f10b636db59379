"""The rows of a sparse matrix whose centred values are most alike."""

import math

import numpy as np

from ...arrays import read_only
from ...jit import Callback, inlined_part, kernel, part
from ...memory import address_of, doubles, prefetch, uint32s, words
from ..predictors import Predictor
from ..products import fill, stride_for
from .ranking import OWN, consider, new_heaps, sparse_ranking, write_best
from .sparse import Sparse

# Less than this share is rounding noise.
_NOISE = 1e-12
# Looking at every row costs less than retracing one step for so many rows.
_ROWS_PER_STEP = 8
_LANES_PER_NEIGHBOUR, _HALVINGS = 8, 12
# How many rows ahead their entries are fetched.
_AHEAD = 4


def centred_units(cells: Sparse) -> tuple[Sparse, np.ndarray]:
    """Each row less its mean and scaled to length 1, and those means."""
    units, means = np.empty(len(cells.values)), np.empty(cells.size)
    _centre(read_only(cells.offsets), read_only(cells.values), units, means)
    return cells.holding(units), means


@kernel
def _centre(offsets: np.ndarray, values: np.ndarray, out: np.ndarray, means: np.ndarray) -> None:
    for row in range(len(means)):
        entries, total, square = (
            range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])),
            0.0,
            0.0,
        )
        for i in entries:
            total += values[i]
        mean = means[row] = total / max(offsets[row + 1] - offsets[row], 1)
        for i in entries:
            gap = values[i] - mean
            out[i] = gap if abs(gap) > _NOISE * abs(values[i]) else 0.0
            square += out[i] * out[i]
        length = math.sqrt(square) if square else 1.0
        for i in entries:
            out[i] /= length


def by_sparse_cosine(units: Sparse, k: int) -> Predictor:
    """A ranking of the other rows whose product with a row is above 0."""
    k = min(k, units.size)
    return sparse_ranking(_rank_cosines, units, units.transposed(), k, None, k)


@Callback
def _rank_cosines(parameters: int, _: int, columns: int, count: int, out: int) -> None:
    own = words(parameters + 8 * OWN)
    left_offsets, left_columns, left_values = words(own[0]), uint32s(own[1]), doubles(own[2])
    right_offsets, right_columns, right_values = words(own[3]), uint32s(own[4]), doubles(own[5])
    size, k = own[6], own[7]
    lanes = stride_for(min(_LANES_PER_NEIGHBOUR * k, size))
    room, sums, tops = new_heaps(parameters, count), np.zeros(size + lanes), np.empty(lanes)
    for row in range(count):
        if math.isnan(doubles(columns)[row]):
            continue
        asker, steps = int(doubles(columns)[row]), 0
        heap = address_of(room) + 8 * row * room.shape[1]
        for i in range(left_offsets[asker], left_offsets[asker + 1]):
            early = right_offsets[left_columns[min(i + _AHEAD, left_offsets[asker + 1] - 1)]]
            prefetch(own[4] + 4 * early)
            for line in range(3):
                prefetch(own[5] + 8 * early + 64 * line)
            first, last = right_offsets[left_columns[i]], right_offsets[left_columns[i] + 1]
            left, steps = left_values[i], steps + last - first
            for j in range(first, last):
                sums[right_columns[j]] += left * right_values[j]
        sums[asker] = 0.0
        if _ROWS_PER_STEP * steps < size:
            for i in range(left_offsets[asker], left_offsets[asker + 1]):
                for j in range(right_offsets[left_columns[i]], right_offsets[left_columns[i] + 1]):
                    other = right_columns[j] + 0
                    if sums[other] > _NOISE:
                        consider(parameters, heap, asker, other, float(sums[other]))
                    sums[other] = 0.0
            continue
        bound = _bound(sums, size, k, tops)
        for lane in range(lanes):
            for place in range(lane, size if tops[lane] > bound else 0, lanes):
                if sums[np.uint64(place)] > bound:
                    consider(parameters, heap, asker, place, sums[np.uint64(place)])
        fill(address_of(sums), size, 0.0)
    write_best(parameters, room, out)


@part
def _bound(sums: np.ndarray, size: int, k: int, tops: np.ndarray) -> float:
    """A score that the best `k` exceed, and few others, which spares the heap most of its work.

    The sums are dealt into lanes, and `tops` gets the highest of each.
    """
    fill(address_of(tops), len(tops), 0.0)
    for first in range(0, size, len(tops)):
        run = doubles(address_of(sums) + 8 * first)
        for lane in range(len(tops)):
            tops[lane] = run[lane] if run[lane] > tops[lane] else tops[lane]
    low, high = _NOISE, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if _count_above(tops, middle) >= k else (low, middle)
    return low


@inlined_part
def _count_above(values: np.ndarray, bound: float) -> int:
    count = 0
    for i in range(len(values)):
        count += values[i] > bound
    return count
