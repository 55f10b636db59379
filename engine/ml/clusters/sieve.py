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
from ...memory import address_of, floats, int32s, intrinsic
from ..neighbours.sieve import coarsen, slack
from .runs import COUNT, GROUP, START

TILE, _CENTRES = 16, 4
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
    for piece in range(first, last):
        group, start, count = pieces[piece, GROUP], pieces[piece, START], pieces[piece, COUNT]
        origin = address_of(frames) + 16 * width * group
        for i in range(count + -count % TILE):
            place = start + shifts[group] + i
            lane = address_of(tiles) + 4 * ((place & -TILE) * (width + 1) + (place & (TILE - 1)))
            row = address_of(rows) + 8 * width * (start + min(i, count - 1))
            half = coarsen(row, origin, origin + 8 * width, 1.0, width, lane, TILE)
            floats(lane)[width * TILE] = half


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
def sift(tiles: int, count: int, coarse: np.ndarray, largest: float, out: int, spare: int) -> None:
    """The nearest centre of each of `count` rows as an int32, or `DOUBTFUL`."""
    width = coarse.shape[1] - 1
    error, least = np.float32(2 * slack(width)), np.float32(largest + _LEAST_MARGIN / slack(width))
    for first in range(0, count, TILE):
        tile, labels = tiles + 4 * first * (width + 1), out + 4 * first
        _two_nearest(tile, address_of(coarse), width, len(coarse) // _CENTRES, labels, spare)
        for i in range(TILE):
            is_sure = floats(spare)[i] > error * (floats(tile)[width * TILE + i] + least)
            int32s(labels)[i] = int32s(labels)[i] if is_sure else DOUBTFUL


@intrinsic
def _two_nearest(
    _: Any, tile: Any, centres: Any, width: Any, fours: Any, labels: Any, margins: Any
) -> Any:
    """Each row's centre of least ½|c|² - x·c, and how much more that is for the next best."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        tile, centres, width, fours, labels, margins = args
        word, single, whole = ir.IntType(64), ir.FloatType(), ir.IntType(32)
        vector, numbers = ir.VectorType(single, TILE), ir.VectorType(whole, TILE)
        shape, name = ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{TILE}f32"
        multiply_add = cgutils.get_or_insert_function(builder.module, shape, name)

        def at(address: Any, kind: Any, index: Any) -> Any:
            return builder.gep(builder.inttoptr(address, ir.PointerType(kind)), [index])

        def spread(value: Any, kind: Any) -> Any:
            first = builder.insert_element(kind(ir.Undefined), value, whole(0))
            return builder.shuffle_vector(first, first, numbers(None))

        def of_centre(centre: Any, j: Any) -> Any:
            start = builder.mul(builder.add(width, word(1)), centre)
            return spread(builder.load(at(centres, single, builder.add(start, j))), vector)

        def lesser(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", a, b), a, b)

        best, second = (cgutils.alloca_once_value(builder, vector([np.inf] * TILE)) for _ in "ab")
        label = cgutils.alloca_once_value(builder, numbers(None))
        with cgutils.for_range(builder, fours) as outer:
            first = builder.mul(outer.index, word(_CENTRES))
            own = [builder.add(first, word(i)) for i in range(_CENTRES)]
            sums = [cgutils.alloca_once_value(builder, of_centre(c, width)) for c in own]
            with cgutils.for_range(builder, width) as inner:
                negated = builder.fneg(builder.load(at(tile, vector, inner.index), align=4))
                for centre, total in zip(own, sums, strict=True):
                    terms = negated, of_centre(centre, inner.index), builder.load(total)
                    builder.store(builder.call(multiply_add, terms), total)
            for centre, total in zip(own, sums, strict=True):
                score, lowest = builder.load(total), builder.load(best)
                wins = builder.fcmp_ordered("<", score, lowest)
                loser = builder.select(builder.fcmp_ordered(">", score, lowest), score, lowest)
                number = spread(builder.trunc(centre, whole), numbers)
                builder.store(builder.select(wins, number, builder.load(label)), label)
                builder.store(lesser(loser, builder.load(second)), second)
                builder.store(lesser(score, lowest), best)
        margin = builder.fsub(builder.load(second), builder.load(best))
        builder.store(builder.load(label), at(labels, numbers, word(0)), align=4)
        builder.store(margin, at(margins, vector, word(0)), align=4)
        return context.get_dummy_value()

    return types.void(*[types.intp] * 6), build
