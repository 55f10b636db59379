"""Features as 16-bit codes that keep their order, so that no node has to sort numbers."""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ...arrays import read_only, recycled
from ...budget import thread_count
from ...jit import inlined_part, kernel, part
from ...memory import address_of, doubles, uint16s
from ...parallel import over_rows, parallel_map
from ...transposing import as_columns
from ..training import Training
from .machine import either
from .ranks import MOST_RANKED_ROWS, rank, sorted_keys

MOST_BINS = 65_000
# Unless the user sets the bins, each value of a group with this many rows has its own.
EXACT_ROWS, LARGE_BINS = 16_384, 255
_BLOCK = 256
# A cache line's worth.
_FEATURES_AT_ONCE = 8
_CODES_AT_ONCE = 1 << 18
_NO_KEYS = np.empty((0, 0, 0), np.int32)


class Bins(NamedTuple):
    """Those of some groups, padded to the longest. `Grower` describes the fields."""

    by_row: np.ndarray
    by_column: np.ndarray
    sizes: np.ndarray
    slots: np.ndarray
    edges: np.ndarray
    # For each group and feature.
    has_nulls: np.ndarray
    # The slots of the feature that has most.
    most_codes: int


def binned(rows: Training, groups: np.ndarray, bins: int | None, threads: int) -> Bins:
    starts, counts, width = rows.offsets[groups], rows.counts[groups], rows.width
    size, length = len(groups), max(lengths := counts.tolist())
    limits = [min(x, bins or (MOST_BINS if x <= EXACT_ROWS else LARGE_BINS)) for x in lengths]
    most, is_ranked = max(limits), limits == lengths and length <= MOST_RANKED_ROWS
    codes = [(x or most) + 1 for x in rows.categories.tolist()]
    slots = np.array([0, *accumulate(codes)])
    by_row = np.empty((size, length, width), np.uint16)
    by_column = np.empty((size, width, length), np.uint16)
    sizes, edges = np.empty((size, width), np.int64), recycled((size, int(slots[-1]), 2))
    categories, has_nulls = read_only(rows.categories), np.empty((size, width), np.bool_)

    def encode(features: range) -> None:
        room = recycled((2, size, len(features), length))
        columns, ordered = room[0], room[1]
        _transpose(rows.features, starts, counts, features.start, columns)
        if not is_ranked or (keys := sorted_keys(columns, ordered)) is None:
            ordered[:], keys = columns, _NO_KEYS
            ordered.sort()
        about = keys, counts, np.array(limits), categories, slots, features.start
        _encode(columns, ordered, *about, sizes, has_nulls, edges, by_column)

    def spread(start: int, end: int) -> None:
        _by_row(by_column, start, end, by_row)

    if by_row.size < _CODES_AT_ONCE // threads:
        encode(range(width))
        spread(0, length)
    else:
        rounds = -(-width // (_FEATURES_AT_ONCE * threads))
        step = -(-width // (rounds * threads))
        parts = [range(width)[first : first + step] for first in range(0, width, step)]
        list(map(encode, parts)) if threads == 1 else parallel_map(encode, parts)
        over_rows(spread, length, size * width * threads // thread_count())
    return Bins(by_row, by_column, sizes, slots, edges, has_nulls, max(codes))


@kernel
def _transpose(
    features: np.ndarray, starts: np.ndarray, counts: np.ndarray, first: int, out: np.ndarray
) -> None:
    size, width, length = out.shape
    step = features.shape[1]
    for group in range(size):
        source = address_of(features) + 8 * (starts[group] * step + first)
        target = address_of(out) + 8 * group * width * length
        if width == step:
            as_columns(source, width, counts[group], target, length)
        for start in range(0, counts[group] if width < step else 0, 64):
            for j in range(width):
                for row in range(start, min(start + 64, counts[group])):
                    doubles(target)[j * length + row] = doubles(source)[row * step + j]
        for j in range(width):
            for row in range(counts[group], length):
                doubles(target)[j * length + row] = math.nan


@kernel
def _by_row(by_column: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    size, length, width = out.shape
    for group in range(size):
        source = uint16s(address_of(by_column) + 2 * group * width * length)
        target = uint16s(address_of(out) + 2 * group * width * length)
        for start in range(first, last, _BLOCK):
            for j in range(width):
                for row in range(start, min(start + _BLOCK, last)):
                    target[row * width + j] = source[j * length + row]


@kernel
def _encode(
    columns: np.ndarray,
    ordered: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    limits: np.ndarray,
    categories: np.ndarray,
    slots: np.ndarray,
    first: int,
    sizes: np.ndarray,
    has_nulls: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
) -> None:
    groups, width, length = columns.shape
    for group in range(groups):
        for j in range(width):
            feature, shift = first + j, 8 * (group * width + j) * length
            bounds = address_of(edges) + 16 * (group * edges.shape[1] + slots[feature])
            codes = address_of(out) + 2 * (group * out.shape[1] + feature) * length
            size, values, count = categories[feature], address_of(ordered) + shift, counts[group]
            for code in range(size):
                doubles(bounds)[2 * code] = doubles(bounds)[2 * code + 1] = code
            if len(keys) and not size:
                size = rank(values, address_of(keys) + shift // 2, count, bounds, codes)
            else:
                size = size or _find_edges(values, count, limits[group], bounds)
                _find_codes(address_of(columns) + shift, count, bounds, size, codes)
            doubles(bounds)[2 * size] = doubles(bounds)[2 * size + 1] = math.inf
            sizes[group, feature] = size
            has_nulls[group, feature] = math.isnan(doubles(values)[count - 1])


@part
def _find_edges(ordered: int, count: int, limit: int, bounds: int) -> int:
    """A bin for each value if they are few enough, or else bins of about equal counts."""
    x, edges, size = doubles(ordered), doubles(bounds), 0
    while count and math.isnan(x[count - 1]):
        count -= 1
    for i in range(count):
        edges[2 * size] = edges[2 * size + 1] = x[i] + 0.0
        size += i == count - 1 or x[i] != x[i + 1]
        if size > limit:
            break
    if size <= limit:
        return size
    start = size = 0
    while start < count:
        due = (count - start + limit - size - 1) // (limit - size)
        low = end = start + due - 1
        while low > start and x[low - 1] == x[end]:
            low -= 1
        while end < count and x[end] == x[low]:
            end += 1
        # A value that would fill a bin shares it with no other.
        if end - low >= due and low > start:
            end = low
        edges[2 * size], edges[2 * size + 1] = x[start] + 0.0, x[end - 1] + 0.0
        start, size = end, size + 1
    return size


@part
def _find_codes(column: int, count: int, bounds: int, size: int, out: int) -> None:
    """Binary searches, eight side by side so that none waits for its own loads."""
    x, codes, lows = doubles(column), uint16s(out), doubles(bounds)
    for i in range(0, count, 8):
        these, those = _four_from(x, i, count - 1), _four_from(x, i + 4, count - 1)
        first = second = 0, 0, 0, 0
        left = size
        while left > 1:
            step = left & -2
            first, second = _halved(lows, these, first, step), _halved(lows, those, second, step)
            left -= left >> 1
        _put_four(codes, i, count - 1, first)
        _put_four(codes, i + 4, count - 1, second)
    for i in range(count):
        codes[i] = size if math.isnan(x[i]) else np.int64(codes[i])


@inlined_part
def _four_from(x: Any, i: int, last: int) -> Any:
    return x[min(i, last)], x[min(i + 1, last)], x[min(i + 2, last)], x[min(i + 3, last)]


@inlined_part
def _halved(lows: Any, x: Any, places: Any, step: int) -> Any:
    a, b, c, d = places
    return (
        either(lows[a + step] <= x[0], a + step, a),
        either(lows[b + step] <= x[1], b + step, b),
        either(lows[c + step] <= x[2], c + step, c),
        either(lows[d + step] <= x[3], d + step, d),
    )


@inlined_part
def _put_four(codes: Any, i: int, last: int, places: Any) -> None:
    for k in range(4):
        codes[min(i + k, last)] = places[k] >> 1
