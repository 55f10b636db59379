"""Selected rows as the columns of a data frame. Long stretches share the files' memory."""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from ..engine.arrays import from_arrow
from ..engine.limits import TooLarge, afford_peak, fits
from .files import Stack
from .pieces import Pieces
from .schema import Column

# A slice costs about as much as copying this many rows.
_ROWS_WORTH_A_SLICE = 1000
# So many slices take less time than loading a kernel.
_FEW_SLICES = 32
# Polars would be slow to work on shorter chunks.
_ROWS_WORTH_A_CHUNK = 16_384


def extracted(pieces: Pieces, stacks: list[Stack], spares_maps: bool) -> list[list[pa.Array]]:
    """For each stack, arrays of the rows in turn. It copies short ones if it `spares_maps`."""
    rows = pieces.layout(None).rows
    if not stacks or len(rows.ranges.starts) > _FEW_SLICES + rows.count // _ROWS_WORTH_A_SLICE:
        return [[array] for array in rows.of_each(stacks)]
    firsts, (starts, stops) = stacks[0].firsts, rows.ranges
    sources = firsts.searchsorted(starts, "right") - 1
    parts = sources, starts - firsts[sources], stops - starts
    slices = list(zip(*(each.tolist() for each in parts), strict=True))
    copies_all = spares_maps and rows.count < _ROWS_WORTH_A_CHUNK * len(slices)

    def taken(stack: Stack) -> list[pa.Array]:
        views = [stack.arrays[i].slice(start, length) for i, start, length in slices]
        keeps_too_much = 0 < 2 * rows.count < stack.unmapped_rows
        return [pa.concat_arrays(views)] if copies_all or keeps_too_much else views

    return list(map(taken, stacks))


def joined_series(arrays: list[pa.Array], column: Column) -> pl.Series:
    if not arrays:
        return pl.Series(dtype=column.dtype)
    if len(arrays) > 1 and sum(map(len, arrays)) < _ROWS_WORTH_A_CHUNK * len(arrays):
        return from_arrow(pa.concat_arrays(arrays))
    return from_arrow(pa.chunked_array(arrays))


def afford_frame(partitions: list[Pieces], columns: Sequence[Column], key: Column | None) -> None:
    if fits(32 * len(columns) * sum(pieces.rows for pieces in partitions)):
        return
    size = 0
    for pieces in partitions:
        rows = pieces.layout(None).rows
        is_long = rows.count >= _ROWS_WORTH_A_CHUNK * len(rows.ranges.starts)
        is_mapped = is_long and not any(segment.is_compressed for segment in pieces.segments)
        for column in columns:
            is_a_view = is_mapped and column != key
            size += rows.count * (16 if column.dtype == pl.String else 0 if is_a_view else 8)
    afford_peak(size, "the result", TooLarge.FOR_A_RESULT)
