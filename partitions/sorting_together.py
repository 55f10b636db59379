"""Sorting many small partitions at once, since each call of Polars costs more than their rows."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from ..engine.arrays import offsets_of
from ..engine.ticks.sources import width_of
from .files import file_array
from .schema import Schema, arrow_type
from .sorting import SortedRows, if_it_moves, ordering_of, stable_order

_FEWEST_PARTITIONS, _MOST_ROWS = 8, 4096


def sorted_together(frames: dict[int, pl.DataFrame], schema: Schema) -> dict[int, SortedRows]:
    """Those of the partitions that gain by it. Each gives the same files as from `sort_rows`."""
    frames = {number: frame for number, frame in frames.items() if frame.height <= _MOST_ROWS}
    if len(frames) < _FEWEST_PARTITIONS:
        return {}
    whole, sizes = pl.concat(frames.values()), [frame.height for frame in frames.values()]
    cuts = offsets_of(sizes)
    key, time = (
        None if stem is None else whole[stem].rechunk()
        for stem in (schema.key_stem, schema.time_stem)
    )
    order, keys, bounds, _ = ordering_of(key, time, whole.height)
    order = np.arange(whole.height) if order is None else order
    by_partition = stable_order(np.arange(len(sizes), dtype=np.int32).repeat(sizes)[order])
    order = order[by_partition].astype(np.uint32)
    ranks = np.arange(len(bounds) - 1, dtype=np.uint32).repeat(np.diff(bounds))[by_partition]
    is_head = np.ones(len(ranks) + 1, np.bool_)
    is_head[1:-1] = ranks[1:] != ranks[:-1]
    is_head[cuts] = True
    heads, rows = np.flatnonzero(is_head), pl.Series(order)
    others = [series for series in whole.get_columns() if series.name != schema.key_stem]
    flat = {series.name: file_array(series.rechunk()[rows]) for series in filter(_is_flat, others)}
    uneven = [series.name for series in others if series.name not in flat]
    found = {}
    for (number, frame), (first, last) in zip(
        frames.items(), pairwise(heads.searchsorted(cuts).tolist()), strict=True
    ):
        start, stop = int(heads[first]), int(heads[last])
        columns: dict[str, Any] = {name: array[start:stop] for name, array in flat.items()}
        columns |= {name: frame[name] for name in uneven}
        moved = if_it_moves(order[start:stop] - start) if uneven else None
        own = None if moved is None else pl.Series(moved)
        own_keys = keys
        if keys is not None and last - first < len(keys):
            own_keys = keys[pl.Series(ranks[heads[first:last]])]
        found[number] = SortedRows(columns, own, own_keys, heads[first : last + 1] - start)
    return found


def _is_flat(series: pl.Series) -> bool:
    """Whether a stretch of it is whole bytes. One of a bitmap would take its neighbours' bits."""
    return width_of(arrow_type(series.dtype)) > 0 and not series.has_nulls()
