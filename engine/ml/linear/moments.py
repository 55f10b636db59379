"""The mergeable state of least squares: the weighted sum of each product of two columns.

The columns are 1, the features and the target. The sums have about 30 digits, so centring them
afterwards loses nothing that the data held, and states merge by addition in any order.
"""

import math

import numpy as np

from ...arrays import offsets_of
from ...jit import Callback, inlined_part, kernel, part, summing_part
from ...lanes import LANES, fused, load, splat, store, total
from ...memory import address_of, doubles, invoke, words
from ...parallel import over_groups, stop_flag
from ...transposing import as_columns
from ..training import LARGEST, Training
from .wide import plus, times

# The words before the sums. FAULT is 0, NEGATIVE_WEIGHT, or 1 + the column that is too large,
# where column 0 stands for the weight.
ROWS, DROPPED, FAULT, _, _HEADER_WORDS = range(5)
NEGATIVE_WEIGHT = 2**62
# From a sum's high part to its low one. Each row of the triangle alternates lanes of the two.
LOW = LANES

_BLOCK, _FEWEST_FOR_A_BLOCK = 512, 16
_ONES = np.ones(_BLOCK)
_PIECE_ROWS = 16_384


@inlined_part
def place(i: int, j: int) -> int:
    """The word of the sum for the columns i and j, where j ≤ i."""
    full = i >> 2
    return _HEADER_WORDS + 8 * ((full + 1) * (2 * full + (i & 3)) + (j >> 2)) + (j & 3)


def state_words(width: int) -> int:
    return place(width + 2, 0)


def layout(width: int, is_weighted: bool) -> int:
    """The last argument of `add` and `merge`."""
    return 2 * (width + 2) + is_weighted


@Callback
def add(states: int, columns: int, count: int, layout: int) -> None:
    """Add each row to its state. The columns are the target, any weights, and the features."""
    size, is_weighted = layout >> 1, layout & 1
    scratch = np.zeros(3 * size + LANES, np.int64)
    sources = address_of(scratch)
    shifted, values = sources + 8 * size, sources + 16 * size
    for j in range(1, size - 1):
        scratch[j] = words(columns)[j + is_weighted]
    scratch[size - 1] = words(columns)[0]
    start = 0
    while start < count:
        state, stop = words(states)[start], start + 1
        while stop < min(count, start + _BLOCK) and words(states)[stop] == state:
            stop += 1
        weights = words(columns)[1] + 8 * start if is_weighted else address_of(_ONES)
        done = 0
        if stop - start >= _FEWEST_FOR_A_BLOCK:
            scratch[size] = address_of(_ONES)
            for j in range(1, size):
                scratch[size + j] = scratch[j] + 8 * start
            whole = (stop - start) & -LANES
            if _add_block(state, shifted, size, weights, is_weighted, whole, values):
                done = whole
        for row in range(done, stop - start):
            for j in range(1, size):
                doubles(values)[j] = doubles(scratch[j])[start + row]
            add_row(state, values, size, doubles(weights)[row])
        start = stop


@part
def add_row(state: int, values: int, size: int, weight: float) -> None:
    """`values` has a double for each column, and then room up to a whole number of lanes."""
    doubles(values)[0] = weight
    fault, is_whole = 0, weight != 0
    for j in range(size):
        if not abs(doubles(values)[j]) < LARGEST:
            fault, is_whole = j + 1, is_whole and not math.isnan(doubles(values)[j])
    if weight < 0:
        fault, is_whole = NEGATIVE_WEIGHT, True
    if fault or not is_whole:
        words(state)[DROPPED] += 1
        words(state)[FAULT] = max(words(state)[FAULT], fault if is_whole else 0)
        return
    words(state)[ROWS] += 1
    doubles(values)[0] = 1.0
    sums = state + 8 * _HEADER_WORDS
    for i in range(size):
        rough = weight * doubles(values)[i]
        high, low = splat(rough), splat(fused(weight, doubles(values)[i], -rough))
        for j in range(0, i + 1, LANES):
            other = load(values + 8 * j)
            product = high * other
            _add_lanes(sums, product, fused(low, other, fused(high, other, -product)))
            sums += 16 * LANES


@inlined_part
def _add_lanes(sums: int, high: float, low: float) -> None:
    high, low = plus(load(sums), load(sums + 8 * LOW), high, low)
    store(sums, high)
    store(sums + 8 * LOW, low)


@summing_part
def _norm(column: int, weights: int, count: int) -> float:
    squares = 0.0
    for row in range(count):
        squares += doubles(column)[row] * doubles(column)[row] * doubles(weights)[row]
    return math.sqrt(squares)


@part
def _add_block(
    state: int, columns: int, size: int, weights: int, is_weighted: int, count: int, norms: int
) -> bool:
    """Add the rows, unless one has to be dropped or refused."""
    for row in range(count if is_weighted else 0):
        if not doubles(weights)[row] > 0:
            return False
    for j in range(size):
        doubles(norms)[j] = _norm(words(columns)[j], weights, count)
        if not doubles(norms)[j] < (LARGEST if j else math.sqrt(LARGEST)):
            return False
    words(state)[ROWS] += count
    for i in range(0, size, 2):
        for j in range(0, i + 1, 2):
            corners = i, min(i + 1, size - 1), j, min(j + 1, size - 1)
            if is_weighted:
                _add_tile(state, columns, corners, norms, weights, count, True)
            else:
                _add_tile(state, columns, corners, norms, weights, count, False)
    return True


@inlined_part
def _add_tile(
    state: int,
    columns: int,
    corners: tuple[int, int, int, int],
    norms: int,
    weights: int,
    count: int,
    is_weighted: bool,
) -> None:
    """The products of the columns i and k with the columns j and m.

    Each sum starts from a bias that is larger than all that it will take in. What an addition
    rounds off can then be had exactly, by two more instructions.
    """
    i, k, j, m = corners
    norm, source, zero = doubles(norms), words(columns), splat(0.0)
    at_i, at_k, at_j, at_m = source[i], source[k], source[j], source[m]
    biases = (
        splat(4 * norm[i] * norm[j]),
        splat(4 * norm[i] * norm[m]),
        splat(4 * norm[k] * norm[j]),
        splat(4 * norm[k] * norm[m]),
    )
    ij, im, kj, km = (biases[0], zero), (biases[1], zero), (biases[2], zero), (biases[3], zero)
    for at in range(0, 8 * count, 8 * LANES):
        a, b = (load(at_i + at), zero), (load(at_k + at), zero)
        if is_weighted:
            a = times(a[0], zero, load(weights + at), zero)
            b = times(b[0], zero, load(weights + at), zero)
        c, d = load(at_j + at), load(at_m + at)
        ij, im = _grown(ij, a, c, is_weighted), _grown(im, a, d, is_weighted)
        kj, km = _grown(kj, b, c, is_weighted), _grown(km, b, d, is_weighted)
    _settle(state, i, j, ij, biases[0])
    if j < i:
        _settle(state, i, m, im, biases[1])
    if k > i:
        _settle(state, k, j, kj, biases[2])
        _settle(state, k, m, km, biases[3])


@inlined_part
def _grown(
    sums: tuple[float, float], left: tuple[float, float], right: float, has_low: bool
) -> tuple[float, float]:
    high = fused(left[0], right, sums[0])
    low = sums[1] + fused(left[0], right, sums[0] - high)
    return high, fused(left[1], right, low) if has_low else low


@inlined_part
def _settle(state: int, i: int, j: int, sums: tuple[float, float], bias: float) -> None:
    cell = doubles(state + 8 * place(i, j))
    cell[0], cell[LOW] = plus(cell[0], cell[LOW], total(sums[0] - bias), total(sums[1]))


@Callback
def merge(targets: int, sources: int, count: int, layout: int) -> None:
    for i in range(count):
        merge_one(words(targets)[i], words(sources)[i], place(layout >> 1, 0))


@inlined_part
def merge_one(target: int, source: int, state_words: int) -> None:
    words(target)[ROWS] += words(source)[ROWS]
    words(target)[DROPPED] += words(source)[DROPPED]
    words(target)[FAULT] = max(words(target)[FAULT], words(source)[FAULT])
    for at in range(8 * _HEADER_WORDS, 8 * state_words, 16 * LANES):
        _add_lanes(target + at, load(source + at), load(source + at + 8 * LOW))


def merged(width: int, targets: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Add states to as many others."""
    addresses = [x.ctypes.data + np.arange(len(x)) * x.strides[0] for x in (targets, sources)]
    merge(addresses[0].ctypes.data, addresses[1].ctypes.data, len(targets), layout(width, False))
    return targets


def states_of(rows: Training, first: int, last: int) -> np.ndarray:
    """The state of each of those groups. A long group is summed in pieces, on every core."""
    offsets, shape = rows.offsets[first : last + 1], layout(rows.width, rows.is_weighted)
    length = max(_PIECE_ROWS, 16 * rows.width)
    cuts = np.union1d(offsets, np.arange(offsets[0], offsets[-1], length))
    pieces = np.zeros((len(cuts) - 1, state_words(rows.width)), np.int64)
    stop = stop_flag()
    given = rows.features, rows.target, rows.weights, add.address, shape, cuts, stop
    steps = rows.width * (rows.width + 8) // 4
    over_groups(
        lambda a, b: _sum_pieces(*given, a, b, pieces), offsets_of(np.diff(cuts)), steps, stop
    )
    if len(pieces) == last - first:
        return pieces
    states = np.zeros((last - first, pieces.shape[1]), np.int64)
    owners = offsets.searchsorted(cuts[:-1], "right") - 1
    targets = states.ctypes.data + owners * states.strides[0]
    sources = pieces.ctypes.data + np.arange(len(pieces)) * pieces.strides[0]
    merge(targets.ctypes.data, sources.ctypes.data, len(pieces), shape)
    return states


@kernel
def _sum_pieces(
    features: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    add: int,
    layout: int,
    cuts: np.ndarray,
    stop: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    width, leading = features.shape[1], 1 + (layout & 1)
    # The spare words keep the columns from sharing sets of the cache.
    block = np.empty((width, _BLOCK + 8))
    columns, states = np.empty(leading + width, np.int64), np.empty(_BLOCK, np.int64)
    for piece in range(first, last):
        for row in range(_BLOCK):
            states[row] = address_of(out) + 8 * piece * out.shape[1]
        for start in range(cuts[piece], cuts[piece + 1], _BLOCK):
            if stop[0]:
                return
            count = min(_BLOCK, cuts[piece + 1] - start)
            columns[0] = address_of(target) + 8 * start
            columns[1] = address_of(weights) + 8 * start
            for j in range(width):
                columns[leading + j] = address_of(block) + 8 * j * block.shape[1]
            source = address_of(features) + 8 * start * width
            as_columns(source, width, count, address_of(block), block.shape[1])
            invoke(add, (address_of(states), address_of(columns), count, layout))
