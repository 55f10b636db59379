"""Moving rows between clusters' sums: those of the gaps from the centre, a count, and squares."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ...jit import inlined_part, part, summing_part
from ...lanes import LANES, fused, load, splat, store, total
from ...memory import copy_bytes, count_bits, doubles, int32s, intrinsic, prefetch
from ...registers import pointer
from ...transposing import as_columns
from .points import BLOCK

# Neighbouring rows add to separate sums, since each would wait for the other's addition.
BANKS = 4
# So many are compared at once, which may read past the last.
LABELS_AT_ONCE = 32
# Up to so many centres times features, `add_rows` is the quicker.
FEW_SUMS = 16


@intrinsic
def _differing(_: Any, first: Any, second: Any) -> Any:
    """A bit for each label that is not the same at both addresses."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), LABELS_AT_ONCE)
        a, b = (builder.load(pointer(builder, x, vector), align=4) for x in args)
        bits = builder.bitcast(builder.icmp_signed("!=", a, b), ir.IntType(LABELS_AT_ONCE))
        return builder.zext(bits, ir.IntType(64))

    return types.intp(types.intp, types.intp), build


@part
def move_rows(
    centres: int, rows: int, width: int, count: int, labels: int, found: int, sums: tuple[int, int]
) -> int:
    """Give a block the labels that were `found`, which are followed by room. Counts the changes.

    `sums` is the first bank and the step to the next.
    """
    places, changed = int32s(found + 4 * BLOCK), 0
    for first in range(0, count, LABELS_AT_ONCE):
        flags = _differing(labels + 4 * first, found + 4 * first)
        flags &= (1 << min(LABELS_AT_ONCE, count - first)) - 1
        while flags:
            places[changed] = i = first + count_bits((flags & -flags) - 1)
            prefetch(rows + 8 * width * i)
            prefetch(rows + 8 * width * (i + 1) - 8)
            flags, changed = flags & (flags - 1), changed + 1
    places[changed] = places[changed + 1] = 0
    # A loop over a few features is quicker if their number is a constant.
    if width == 1:
        _move_listed(centres, rows, 1, changed, labels, found, sums)
    elif width == 2:
        _move_listed(centres, rows, 2, changed, labels, found, sums)
    elif width == 3:
        _move_listed(centres, rows, 3, changed, labels, found, sums)
    elif width == 4:
        _move_listed(centres, rows, 4, changed, labels, found, sums)
    else:
        _move_listed(centres, rows, width, changed, labels, found, sums)
    return changed


@inlined_part
def _move_listed(
    centres: int, rows: int, width: int, count: int, labels: int, found: int, sums: tuple[int, int]
) -> None:
    places = int32s(found + 4 * BLOCK)
    # Labels are read a row early, since a load may have to wait for the addresses of all stores.
    coming, its_label, later = places[0], int32s(found)[places[0]], places[1]
    for at in range(count):
        i, new = coming, its_label
        coming, its_label, later = later, int32s(found)[later], places[at + 2]
        old, int32s(labels)[i] = int32s(labels)[i], new
        row, bank = rows + 8 * i * width, sums[0] + sums[1] * (at & (BANKS - 1))
        own = bank + 8 * new * (width + 2)
        squares = add_gaps(row, centres + 8 * new * width, width, 1.0, own)
        doubles(own)[width + 1] += squares
        if old >= 0:
            add_gaps(row, centres + 8 * old * width, width, -1.0, bank + 8 * old * (width + 2))


@summing_part
def add_rows(
    centres: int, k: int, rows: int, width: int, count: int, labels: int, found: int, sums: int
) -> None:
    """As `move_rows`, for rows without a cluster. Each centre reads them all, in vectors."""
    columns, new = found + 8 * BLOCK, int32s(found)
    as_columns(rows, width, count, columns, BLOCK)
    copy_bytes(labels, found, 4 * count)
    for c in range(k):
        own, label, size = doubles(sums + 8 * c * (width + 2)), np.int32(c), np.int32(0)
        for i in range(count):
            size = np.int32(size + (new[i] == label))
        own[width] += size
        for j in range(width if size else 0):
            x, centre = doubles(columns + 8 * BLOCK * j), doubles(centres)[c * width + j]
            gaps = squares = 0.0
            for i in range(count):
                gap = x[i] - centre
                gap = gap if new[i] == label else 0.0
                gaps, squares = gaps + gap, squares + gap * gap
            own[j] += gaps
            own[width + 1] += squares


@inlined_part
def add_gaps(row: int, centre: int, width: int, sign: float, sums: int) -> float:
    """Add or take away a row's gaps and a count. Gives the gaps' squares."""
    squares, whole, lanes, factor = 0.0, width & -LANES, splat(0.0), splat(sign)
    for at in range(0, 8 * whole, 8 * LANES):
        gaps = load(row + at) - load(centre + at)
        store(sums + at, fused(factor, gaps, load(sums + at)))
        lanes = fused(gaps, gaps, lanes)
    for j in range(whole, width):
        gap = doubles(row)[j] - doubles(centre)[j]
        doubles(sums)[j] += sign * gap
        squares += gap * gap
    doubles(sums)[width] += sign
    return squares + total(lanes) if whole else squares
