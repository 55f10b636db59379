"""Putting rows in the store's order: by partition, key, time and arrival."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.arrays import DAY, from_arrow, offsets_of, tick_length, to_arrow
from ..engine.budget import thread_count
from ..engine.dictionary import Dictionary
from ..engine.parallel import parallel_map
from ..engine.strings import viewed
from ..engine.ticks.columns import numbers_of
from ..engine.ticks.ordering import sort_by_time
from ..engine.ticks.ranking import counting_order_of_parts
from ..engine.ticks.words import empty
from .files import file_array
from .schema import Schema
from .times import period_starts, ticks_of

# The libraries sort fewer within a few milliseconds, and have nothing to compile.
_KEYS_WORTH_A_KERNEL, _TIMES_WORTH_A_KERNEL = 100_000, 20_000
_ROWS_WORTH_HASHING = 1000
_ROWS_WORTH_A_THREAD = 250_000


class SortedRows(NamedTuple):
    """One partition's rows. Run `i` holds `keys[i]`, in rows `bounds[i]` to `bounds[i + 1]`."""

    # An array is already as its file holds it. A series has yet to be put in the `order`.
    columns: Mapping[str, pl.Series | pa.Array]
    order: pl.Series | None
    keys: pl.Series | None
    bounds: np.ndarray

    def array(self, stem: str) -> pa.Array:
        """A column as its file holds it."""
        if (column := self.columns.get(stem)) is None:
            assert self.keys is not None
            return _key_array(self.keys, self.bounds)
        if isinstance(column, pl.Series):
            return file_array(column if self.order is None else column.rechunk()[self.order])
        return column


class Ordering(NamedTuple):
    """The rows by key, time and arrival (None if they are so), and their runs as above."""

    order: np.ndarray | None
    keys: pl.Series | None
    bounds: np.ndarray
    # The ticks in that order, if sorting has left them.
    times: np.ndarray | None


def _key_array(keys: pl.Series, bounds: np.ndarray) -> pa.Array:
    count, known = len(keys), len(keys) - keys.null_count()
    runs = np.arange(count, dtype=np.min_scalar_type(-count)).repeat(bounds[1:] - bounds[:-1])
    valid = None
    if known < count:
        runs[bounds[known] :] = 0
        valid = pa.py_buffer(np.packbits(np.arange(len(runs)) < bounds[known], bitorder="little"))
    rows = pa.Array.from_buffers(
        pa.from_numpy_dtype(runs.dtype), len(runs), [valid, pa.py_buffer(runs)]
    )
    return pa.DictionaryArray.from_arrays(
        rows, to_arrow(keys.head(known) if valid else keys), safe=False
    )


def by_partition(frame: pl.DataFrame, schema: Schema) -> dict[int, pl.DataFrame]:
    frame, numbers, cuts = in_partitions(frame, schema)
    if len(numbers) == 1:
        return {numbers[0]: frame}
    parts = zip(numbers, pairwise(map(int, cuts)), strict=False)
    return {number: frame[start:stop] for number, (start, stop) in parts if start < stop}


def in_partitions(frame: pl.DataFrame, schema: Schema) -> tuple[pl.DataFrame, list[int], Any]:
    """The rows by partition and arrival, and the partitions with their bounds. Some are empty."""
    if schema.period is None or schema.time is None:
        return frame, [0], [0, frame.height]
    times, period = frame[schema.time.stem], schema.period
    if getattr(times.dtype, "time_zone", None) not in (None, "UTC"):
        times = times.dt.date()
    ticks, in_a_day = ticks_of(times), DAY // tick_length(times.dtype)
    in_order = not (ticks[1:] < ticks[:-1]).any()
    ends = (ticks[0], ticks[-1]) if in_order else (ticks.min(), ticks.max())
    first, last = (int(end) // in_a_day for end in ends)
    of_day = period_starts(np.arange(first, last + 1), period)
    if of_day[0] == of_day[-1]:
        return frame, [int(of_day[0])], [0, frame.height]
    if in_order:
        days = np.flatnonzero(of_day[1:] != of_day[:-1]) + 1
        cuts, numbers = (
            [0, *ticks.searchsorted((first + days) * in_a_day), len(ticks)],
            of_day[[0, *days]],
        )
    else:
        numbers, of_day = np.unique(of_day, return_inverse=True)
        places = of_day[ticks // in_a_day - first]
        order, cuts = if_it_moves(stable_order(places)), offsets_of(np.bincount(places))
        frame = frame if order is None else _in_order(frame, order)
    return frame, numbers.tolist(), cuts


def _in_order(frame: pl.DataFrame, order: np.ndarray) -> pl.DataFrame:
    """Given the whole frame, Polars would use its own threads, which no budget holds."""
    rows, columns = pl.Series(order.astype(np.uint32, copy=False)), frame.get_columns()
    if len(rows) < _ROWS_WORTH_A_THREAD:
        return frame[rows]
    return pl.DataFrame(parallel_map(lambda series: series.rechunk()[rows], columns))


def sort_rows(frame: pl.DataFrame, schema: Schema) -> SortedRows:
    columns = {series.name: series for series in frame.get_columns()}
    key = columns.pop(schema.key_stem) if schema.key_stem else None
    time = columns[schema.time_stem] if schema.time_stem else None
    order, keys, bounds, _ = ordering_of(key, time, frame.height)
    rows = None if order is None else pl.Series(order.astype(np.uint32, copy=False))
    return SortedRows(columns, rows, keys, bounds)


def ordering_of(key: pl.Series | None, time: pl.Series | None, rows: int) -> Ordering:
    keys, order, bounds = (None, None, np.array([0, rows])) if key is None else _by_key(key)
    order, ticks = if_it_moves(order), None
    if time is not None:
        order, ticks = _by_time(order, bounds, ticks_of(time))
    return Ordering(order, keys, bounds, ticks)


def if_it_moves(order: np.ndarray | None) -> np.ndarray | None:
    return order if order is not None and (order[1:] < order[:-1]).any() else None


def _by_time(
    order: np.ndarray | None, bounds: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """An order of keys with those bounds, refined by the times; and perhaps those in that order."""
    if not (times[1:] < times[:-1]).any() or (order is None and _ascends_within(times, bounds)):
        return order, None
    if len(times) < _TIMES_WORTH_A_KERNEL or not np.can_cast(times.dtype, np.int64):
        ranks = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        by_time = np.lexsort((times if order is None else times[order], ranks))
        return by_time if order is None else order[by_time], None
    rows = empty(len(times))
    rows[:] = np.arange(len(times)) if order is None else order
    return rows, sort_by_time(rows, bounds, times)


def _by_key(keys: pl.Series) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """The distinct keys in order with NULL last, the rows in that order, and each key's bounds."""
    keys = keys.cast(pl.String) if keys.dtype == pl.Null else keys
    if not keys.has_nulls():
        return (_by_few_keys if len(keys) < _KEYS_WORTH_A_KERNEL else _by_many_keys)(keys)
    is_null, (distinct, order, bounds) = keys.is_null().to_numpy(), _by_key(keys.drop_nulls())
    order = np.append(np.flatnonzero(~is_null)[order], np.flatnonzero(is_null))
    return distinct.extend_constant(None, 1), order, np.append(bounds, len(keys))


def _by_few_keys(keys: pl.Series) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    met, numbers = keys, None
    if len(keys) >= _ROWS_WORTH_HASHING:  # so that Python sees each key once
        hashed: Any = keys.cast(pl.String).cast(pl.Categorical(pl.Categories.random())).to_arrow()
        met, numbers = from_arrow(hashed.dictionary).cast(keys.dtype), numbers_of(hashed.indices)
    values = met.to_list()
    places = {key: place for place, key in enumerate(sorted(set(values)))}
    ranks = np.fromiter(map(places.__getitem__, values), np.int32, len(values))
    ranks = ranks if numbers is None else ranks.take(numbers)
    distinct = pl.Series(list(places), dtype=keys.dtype)
    return distinct, stable_order(ranks), offsets_of(np.bincount(ranks))


def _by_many_keys(keys: pl.Series) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """Each thread numbers the keys of its own part."""
    size = max(-(-len(keys) // thread_count()), _ROWS_WORTH_A_THREAD)
    views = viewed(keys.cast(pl.String).rechunk())

    def numbered(start: int) -> tuple[np.ndarray, pl.Series]:
        known = Dictionary()
        return known.codes_of(views.slice(start, size), adds=True), known.texts()

    found = parallel_map(numbered, range(0, len(keys), size))
    met = pl.concat([own for _, own in found]).cast(keys.dtype)
    ranks = met.rank("dense").to_numpy() - 1
    places = np.empty(int(ranks.max()) + 1, np.int64)
    places[ranks] = np.arange(len(ranks))
    of_parts = np.split(ranks, offsets_of([len(own) for _, own in found])[1:-1])
    parts = [(numbers, own) for (numbers, _), own in zip(found, of_parts, strict=True)]
    order = empty(len(keys), np.uint32)
    return met.gather(places), order, counting_order_of_parts(parts, len(places), order)


def stable_order(small: np.ndarray) -> np.ndarray:
    # NumPy sorts integers of up to 16 bits by counting.
    return np.argsort(
        small.astype(np.min_scalar_type(small.max(initial=0)), copy=False), kind="stable"
    )


def _ascends_within(times: np.ndarray, bounds: np.ndarray) -> bool:
    falls = np.zeros(len(times) + 1, np.bool_)
    np.less(times[1:], times[:-1], out=falls[1:-1])
    falls[bounds] = False
    return not falls.any()
