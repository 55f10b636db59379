"""Putting rows in the store's order: by partition, key, time and arrival."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.arrays import offsets_of
from .dtypes import to_arrow
from .schema import Schema
from .times import period_starts


class SortedRows(NamedTuple):
    """One partition's rows. Run `i` holds `keys[i]`, in rows `bounds[i]` to `bounds[i + 1]`."""

    columns: dict[str, pl.Series]
    keys: pl.Series | None
    bounds: np.ndarray


def key_array(keys: pl.Series, bounds: np.ndarray) -> pa.Array:
    """The key column of sorted rows, as its file holds it."""
    present = keys.drop_nulls()
    runs = pl.Series(np.arange(len(keys), dtype=np.min_scalar_type(-len(keys))))
    runs = runs.scatter(len(present), None) if keys.has_nulls() else runs
    rows = runs.gather(np.repeat(np.arange(len(keys), dtype=np.uint32), np.diff(bounds)))
    return pa.DictionaryArray.from_arrays(to_arrow(rows), to_arrow(present), safe=False)


def by_partition(frame: pl.DataFrame, schema: Schema) -> dict[int, pl.DataFrame]:
    if schema.period is None or schema.time is None:
        return {0: frame}
    days = frame[schema.time.stem].dt.date().to_physical().to_numpy()
    first, last = int(days.min()), int(days.max())
    if schema.period != "day":
        days = period_starts(np.arange(first, last + 1), schema.period).astype(np.int32)[
            days - first
        ]
    if (days[1:] < days[:-1]).any():
        order = stable_order(days - days.min())
        frame, days = frame[order], days[order]
    cuts = [0, *(np.flatnonzero(days[1:] != days[:-1]) + 1).tolist(), len(days)]
    return {int(days[cuts[i]]): frame[cuts[i] : cuts[i + 1]] for i in range(len(cuts) - 1)}


def sort_rows(frame: pl.DataFrame, schema: Schema) -> SortedRows:
    columns = {series.name: series for series in frame}
    times = columns[schema.time.stem].to_physical().to_numpy() if schema.time else None
    keys, ranks = _ranked(columns.pop(schema.key.stem)) if schema.key else (None, None)
    order, bounds = sorting_order(ranks, times, frame.height)
    if order is not None:
        rows = pl.Series(order).cast(pl.get_index_type())
        columns = {name: series.gather(rows) for name, series in columns.items()}
    return SortedRows(columns, keys, bounds)


def sorting_order(
    ranks: np.ndarray | None, times: np.ndarray | None, rows: int, least_ranks: int = 0
) -> tuple[np.ndarray | None, np.ndarray]:
    """The rows by rank, time and arrival (None if they are so), and the bounds of each rank."""
    order, bounds = None, np.array([0, rows])
    if ranks is not None:
        bounds = offsets_of(np.bincount(ranks, minlength=least_ranks))
        order = stable_order(ranks)
        if times is not None and not _ascends_within(times[order], bounds):
            order = np.argsort(times, kind="stable")
            order = order[stable_order(ranks[order])]
    elif times is not None and not _ascends_within(times, bounds):
        order = np.argsort(times, kind="stable")
    return order if order is not None and (order[1:] < order[:-1]).any() else None, bounds


def _ranked(keys: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct keys in order, with NULL last, and each row's place among them."""
    if keys.dtype == pl.Null:
        return keys[:1].cast(pl.String), np.zeros(len(keys), np.uint8)
    distinct = keys.unique().sort(nulls_last=True)
    if keys.dtype == pl.String:
        ranks = keys.cast(pl.Enum(distinct.drop_nulls())).to_physical().cast(pl.UInt32)
    else:
        ranks = keys.rank("dense") - 1
    return distinct, ranks.fill_null(len(distinct) - 1).to_numpy()


def stable_order(small: np.ndarray) -> np.ndarray:
    # NumPy sorts integers of up to 16 bits by counting.
    return np.argsort(small.astype(np.min_scalar_type(small.max(initial=0))), kind="stable")


def _ascends_within(times: np.ndarray, bounds: np.ndarray) -> bool:
    falls = np.zeros(len(times) + 1, np.bool_)
    np.less(times[1:], times[:-1], out=falls[1:-1])
    falls[bounds] = False
    return not falls.any()
