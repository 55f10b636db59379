"""Ruling rows out in single precision, by their squared gaps over many features.

½|x - q|² is ½|x|² - x·q + ½|q|², so a matrix product finds the rows that may be near. Its error
is below (width + 8) · 2⁻²⁴ · (|x|² + |q|²), and both squares are lessened by twice that, so no
near row is missed. The few that pass are measured in double precision.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ...arrays import read_only, recycled
from ...jit import Callback, inlined_part, kernel, part
from ...memory import address_of, count_bits, doubles, floats, int16s, intrinsic, stack_words, words
from ...parallel import over_rows
from ...registers import broadcast, call, pointer
from . import heaps
from .distances import highest_squares, total_of
from .search import COUNT, METRIC, OWN, POWER, ROWS, SCALES, consider, heap_of

# Its own parameters. A coarse row is its gaps from ORIGIN times UNIT, and then half its square.
_COARSE, _ORIGIN, _UNIT = range(OWN, OWN + 3)
# A tile's sums fill twelve of AVX2's sixteen registers.
QUERIES, _ROWS = 16, 6
# Beyond these, singles overflow or lose digits.
_LARGEST_SQUARE, _LEAST_SQUARE = 1e30, 1e-30


def parameters_of(
    rows: np.ndarray, scales: np.ndarray, origin: np.ndarray, spread: float
) -> list[Any]:
    """`spread` is about the rows' scaled distance from `origin`. It affects only the speed."""
    (count, width), unit = rows.shape, 1 / max(spread, 1e-100)
    coarse = recycled((count + _ROWS, width + 1), np.float32)
    coarse[count:] = 0
    given = read_only(rows), read_only(origin), read_only(scales), unit, coarse
    over_rows(lambda start, stop: _coarsen_rows(*given, start, stop), count, width)
    return [coarse, origin, unit]


@kernel
def _coarsen_rows(
    rows: np.ndarray,
    origin: np.ndarray,
    scales: np.ndarray,
    unit: float,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    width = rows.shape[1]
    for row in range(start, stop):
        own, coarse = address_of(rows) + 8 * row * width, address_of(out) + 4 * row * (width + 1)
        out[row, width] = coarsen(
            own, address_of(origin), address_of(scales), unit, width, coarse, 1
        )


@inlined_part
def coarsen(
    row: int, origin: int, scales: int, unit: float, width: int, out: int, step: int
) -> float:
    """Write the singles, and give a little under half their square: -∞ lets everything pass."""
    square = 0.0
    for j in range(width):
        gap = (doubles(row)[j] - doubles(origin)[j]) * doubles(scales)[j] * unit
        floats(out)[j * step] = gap
        square += gap * gap
    for j in range(0 if square < _LARGEST_SQUARE else width):
        floats(out)[j * step] = 0.0
    return -math.inf if square >= _LARGEST_SQUARE else square / 2 * (1 - slack(width))


@inlined_part
def slack(width: int) -> float:
    return (width + 8) * 2.0**-22


@Callback
def sift(parameters: int, width: int, queries: int, count: int, out: int) -> None:
    """The way that measures only the rows that pass the sieve."""
    given, unit, passed = words(parameters), doubles(parameters)[_UNIT], stack_words()
    # For each tile of queries, a vector for each feature, and one of limits. Nothing is below NaN.
    size, tiles = 4 * QUERIES * (width + 1), (count + QUERIES - 1) // QUERIES
    room, halves = np.full((tiles * size + 64) // 4, np.nan, np.float32), np.empty(count)
    for i in range(count):
        lane = _aligned(room) + i // QUERIES * size + 4 * (i % QUERIES)
        query = queries + 8 * i * width
        halves[i] = coarsen(query, given[_ORIGIN], given[SCALES], unit, width, lane, QUERIES)
        floats(lane)[width * QUERIES] = math.inf - halves[i]
    for first in range(0, given[COUNT], _ROWS):
        rows = given[_COARSE] + 4 * first * (width + 1)
        for tile in range(tiles):
            vectors = _aligned(room) + tile * size
            if _sift_tile(rows, vectors, width, passed):
                own = tile * QUERIES
                these = queries + 8 * own * width, address_of(halves) + 8 * own
                limits, heap = vectors + size - 4 * QUERIES, heap_of(parameters, out, own)
                _measure(parameters, width, first, passed, these[0], these[1], limits, heap)


@inlined_part
def _aligned(room: np.ndarray) -> int:
    return (address_of(room) + 63) & -64


@part
def _measure(
    parameters: int,
    width: int,
    first: int,
    passed: int,
    queries: int,
    halves: int,
    limits: int,
    out: int,
) -> None:
    given, unit, power = words(parameters), doubles(parameters)[_UNIT], doubles(parameters)[POWER]
    metric, touched = given[METRIC], 0
    for row in range(first, min(first + _ROWS, given[COUNT])):
        lanes = int16s(passed)[row - first] & 0xFFFF
        own, touched = given[ROWS] + 8 * row * width, touched | lanes
        while lanes:
            i, lanes = _lowest(lanes), lanes & (lanes - 1)
            total = total_of(metric, power, own, queries + 8 * i * width, given[SCALES], width)
            consider(parameters, width, heap_of(parameters, out, i), row, total)
    while touched:
        i, touched = _lowest(touched), touched & (touched - 1)
        squares = highest_squares(metric, power, heaps.highest(heap_of(parameters, out, i)), width)
        half = squares * unit * unit / 2 * (1 + slack(width))
        floats(limits)[i] = half + _LEAST_SQUARE - doubles(halves)[i]


@inlined_part
def _lowest(bits: int) -> int:
    return count_bits((bits & -bits) - 1)


def tile_scores(
    builder: Any, coarse: Any, rows: list[Any], tile: Any, width: Any, align: int
) -> list[Any]:
    """For intrinsics: ½|x|² - x·q of each of those coarse `rows` x, with a lane for each q."""
    single, step = ir.FloatType(), builder.add(width, width.type(1))

    def of_row(row: Any, j: Any) -> Any:
        place = pointer(builder, coarse, single, builder.add(builder.mul(step, row), j))
        return broadcast(builder, builder.load(place), QUERIES)

    sums = [cgutils.alloca_once_value(builder, of_row(row, width)) for row in rows]
    with cgutils.for_range(builder, width) as loop:
        feature = pointer(builder, tile, ir.VectorType(single, QUERIES), loop.index)
        negated = builder.fneg(builder.load(feature, align=align))
        for row, total in zip(rows, sums, strict=True):
            terms = negated, of_row(row, loop.index), builder.load(total)
            builder.store(call(builder, "fmuladd", *terms), total)
    return [builder.load(total) for total in sums]


@intrinsic
def _sift_tile(_: Any, rows: Any, queries: Any, width: Any, passed: Any) -> Any:
    """Whether any ½|x|² - x·q is within its query's limit. If so, write each row's bits."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        rows, queries, width, passed = args
        word, bits = ir.IntType(64), ir.IntType(QUERIES)
        own = [word(row) for row in range(_ROWS)]
        lowest, *others = totals = tile_scores(builder, rows, own, queries, width, 64)
        limits = builder.load(pointer(builder, queries, lowest.type, width), align=64)
        for total in others:
            lowest = builder.select(builder.fcmp_ordered("<", total, lowest), total, lowest)

        def within(total: Any) -> Any:
            return builder.bitcast(builder.fcmp_ordered("<=", total, limits), bits)

        any_passed = builder.icmp_unsigned("!=", within(lowest), bits(0))
        with builder.if_then(any_passed, likely=False):
            for row, total in enumerate(totals):
                builder.store(within(total), pointer(builder, passed, bits, word(row)))
        return any_passed

    return types.boolean(types.intp, types.intp, types.intp, types.intp), build
