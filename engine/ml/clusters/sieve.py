"""The nearest centre in single precision, wherever rounding cannot have decided it.

The error is as in `neighbours.sieve`. A tile holds a vector for each feature of some rows, and one
of half their squares. A coarse centre is its features and then half its square.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ...jit import kernel, part
from ...memory import address_of, copy_bytes, intrinsic, prefetch
from ...registers import broadcast, call, packed, pointer
from ..neighbours.sieve import QUERIES, coarsen, slack, tile_scores
from .runs import COUNT, GROUP, START

TILE, _CENTRES = QUERIES, 4
DOUBTFUL = -1
# Below this, singles lose digits.
_LEAST_MARGIN = 1e-30


@kernel
def fill_tiles(
    pieces: np.ndarray,
    first: int,
    last: int,
    stop: np.ndarray,
    rows: np.ndarray,
    frames: np.ndarray,
    shifts: np.ndarray,
    tiles: np.ndarray,
) -> None:
    """A group's frame is its origin and its scales, and its shift leads from rows to lanes."""
    width = rows.shape[1]
    rest, size = np.zeros((TILE, width)), 8 * width
    for piece in range(first, last):
        group, start = pieces[piece, GROUP], pieces[piece, START]
        out = address_of(tiles) + 4 * (start + shifts[group]) * (width + 1)
        frame = address_of(frames) + 2 * size * group
        as_tiles(address_of(rows) + size * start, pieces[piece, COUNT], frame, rest, out)


@part
def as_tiles(rows: int, count: int, frame: int, rest: np.ndarray, out: int) -> None:
    """`rest` is room for the rows of one tile."""
    width = rest.shape[1]
    for done in range(0, count, TILE):
        some = rows + 8 * width * done
        for ahead in range(8 * TILE * width, 16 * TILE * width, 64):
            prefetch(some + ahead)
        if count - done < TILE:
            copy_bytes(address_of(rest), some, 8 * width * (count - done))
            some = address_of(rest)
        _fill_tile(some, frame, width, out + 4 * done * (width + 1))


@intrinsic
def _fill_tile(_: Any, rows: Any, frame: Any, width: Any, tile: Any) -> Any:
    """As `coarsen` of each row. One that overflows is left in doubt."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        rows, frame, width, tile = args
        vector = ir.VectorType(ir.FloatType(), TILE)

        def value(address: Any, row: int, j: Any) -> Any:
            place = builder.add(builder.mul(width, width.type(row)), j)
            return builder.load(pointer(builder, address, ir.DoubleType(), place))

        squares = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, width) as loop:
            values = packed(builder, *(value(rows, i, loop.index) for i in range(TILE)))
            origin, scale = (broadcast(builder, value(frame, i, loop.index), TILE) for i in (0, 1))
            gaps = builder.fptrunc(builder.fmul(builder.fsub(values, origin), scale), vector)
            builder.store(gaps, pointer(builder, tile, vector, loop.index), align=4)
            builder.store(call(builder, "fmuladd", gaps, gaps, builder.load(squares)), squares)
        halves = builder.fmul(builder.load(squares), vector([0.5] * TILE))
        builder.store(halves, pointer(builder, tile, vector, width), align=4)
        return context.get_dummy_value()

    return types.void(*[types.intp] * 4), build


@part
def room_for_centres(k: int, width: int) -> np.ndarray:
    """Spare centres are never the nearest."""
    coarse = np.zeros((k + -k % _CENTRES, width + 1), np.float32)
    for centre in range(k, len(coarse)):
        coarse[centre, width] = np.inf
    return coarse


@part
def coarsen_centres(centres: int, k: int, frame: int, coarse: np.ndarray) -> float:
    """Gives the largest half square."""
    width, largest = coarse.shape[1] - 1, 0.0
    for centre in range(k):
        own = address_of(coarse) + 4 * centre * (width + 1)
        half = coarsen(centres + 8 * centre * width, frame, frame + 8 * width, 1.0, width, own, 1)
        coarse[centre, width], largest = half, max(largest, abs(half))
    return largest


@part
def sift(tiles: int, count: int, coarse: np.ndarray, largest: float, out: int) -> None:
    """The nearest centre of each of `count` rows as an int32, or `DOUBTFUL`."""
    width = coarse.shape[1] - 1
    error, least = np.float32(2 * slack(width)), np.float32(largest + _LEAST_MARGIN / slack(width))
    for first in range(0, count, TILE):
        tile, labels = tiles + 4 * first * (width + 1), out + 4 * first
        _sure_nearest(
            tile, address_of(coarse), width, len(coarse) // _CENTRES, labels, error, least
        )


@intrinsic
def _sure_nearest(
    _: Any, tile: Any, centres: Any, width: Any, fours: Any, labels: Any, error: Any, least: Any
) -> Any:
    """Each row's centre of least ½|c|² - x·c, if that is clearly more for the next best."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        tile, centres, width, fours, labels = args[:5]
        error, least = (broadcast(builder, each, TILE) for each in args[5:])
        word, single, whole = ir.IntType(64), ir.FloatType(), ir.IntType(32)
        vector, numbers = ir.VectorType(single, TILE), ir.VectorType(whole, TILE)

        def lesser(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", a, b), a, b)

        best, second = (cgutils.alloca_once_value(builder, vector([np.inf] * TILE)) for _ in "ab")
        label = cgutils.alloca_once_value(builder, numbers(None))
        with cgutils.for_range(builder, fours) as outer:
            first = builder.mul(outer.index, word(_CENTRES))
            own = [builder.add(first, word(i)) for i in range(_CENTRES)]
            scores = tile_scores(builder, centres, own, tile, width, 4)
            for centre, score in zip(own, scores, strict=True):
                lowest = builder.load(best)
                wins = builder.fcmp_ordered("<", score, lowest)
                loser = builder.select(builder.fcmp_ordered(">", score, lowest), score, lowest)
                number = broadcast(builder, builder.trunc(centre, whole), TILE)
                builder.store(builder.select(wins, number, builder.load(label)), label)
                builder.store(lesser(loser, builder.load(second)), second)
                builder.store(lesser(score, lowest), best)
        margin = builder.fsub(builder.load(second), builder.load(best))
        halves = builder.load(pointer(builder, tile, vector, width), align=4)
        is_sure = builder.fcmp_ordered(
            ">", margin, builder.fmul(error, builder.fadd(halves, least))
        )
        found = builder.select(is_sure, builder.load(label), numbers([DOUBTFUL] * TILE))
        builder.store(found, pointer(builder, labels, numbers), align=4)
        return context.get_dummy_value()

    return types.void(*[types.intp] * 5, types.float32, types.float32), build
