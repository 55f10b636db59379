"""ORDER BY and LIMIT of a flow's rows."""

from collections.abc import Set
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import frame_of, from_arrow
from ...engine.frozen import frozen
from ...engine.ticks.aggregates import Statistic
from ...partitions.batches import Batch
from ...partitions.schema import arrow_type
from ..native.logical import HIDDEN
from . import pieces
from .calls import Aggregate
from .feeds import PASSED, Feed
from .flow import Flow, Step, Worker
from .routes import Collect

# The best values of stretches of so many rows give a bound, and most stretches fall short of it.
_STRETCHES = (64, 1)
# Polars takes as long to wake its threads as NumPy to sort so many rows.
_FEW_ROWS = 2000
# By the id of a type, how NumPy can hold its values. Those of 16 bytes it cannot compare.
_NUMBERS = {
    **{kind.id: "i8" for kind in (pa.int64(), pa.timestamp("ns"), pa.time64("ns"))},
    **{kind.id: "i4" for kind in (pa.int32(), pa.date32())},
    **{kind.id: "V16" for kind in (pa.string_view(), pa.decimal128(1))},
    **{pa.float64().id: "f8", pa.float32().id: "f4", pa.int16().id: "i2", pa.int8().id: "i1"},
}


class SortKey(NamedTuple):
    column: str
    descends: bool
    nulls_last: bool


class Order(NamedTuple):
    keys: tuple[SortKey, ...]
    # Whether rows that tie come in the reverse of the flow's order.
    reverses_ties: bool = False
    offset: int = 0
    limit: int | None = None

    @property
    def columns(self) -> set[str]:
        return {key.column for key in self.keys}

    @property
    def sort_names(self) -> list[str]:
        return [f"{HIDDEN}sort {place}" for place in range(len(self.keys))]

    def sort_arrays(self, batch: Batch) -> list[pa.Array]:
        return [_sortable(batch, key.column) for key in self.keys]

    def rows(self, sort_columns: list[pl.Series]) -> pl.Series:
        """The numbers of the rows that it takes, in its order."""
        if len(sort_columns[0]) <= _FEW_ROWS and all(map(_is_plain, sort_columns)):
            rows = self._few_rows([column.to_numpy() for column in sort_columns])
            return pl.Series(rows.astype(np.uint32))
        numbered = frame_of(zip(self.sort_names, sort_columns, strict=True)).with_row_index("row")
        ordered = numbered.lazy().sort(
            [*self.sort_names, "row"],
            descending=[*(key.descends for key in self.keys), self.reverses_ties],
            nulls_last=[*(key.nulls_last for key in self.keys), True],
        )
        return ordered.slice(self.offset, self.limit).collect(engine="in-memory")["row"]

    def of_few(self, arrays: list[pa.Array]) -> list[pa.Array] | None:
        """The rows that it takes of columns that end in its `sort_arrays`, if that is quick."""
        shown, sorted_by = arrays[: -len(self.keys)], arrays[-len(self.keys) :]
        kinds = [_NUMBERS.get(array.type.id) for array in arrays]
        are_plain = None not in kinds and not any(array.null_count for array in arrays)
        if not (are_plain and 0 < len(arrays[0]) <= _FEW_ROWS) or "V16" in kinds[len(shown) :]:
            return None
        rows = self._few_rows([_values(array) for array in sorted_by])
        if len(rows) == len(arrays[0]) and not np.count_nonzero(rows[1:] < rows[:-1]):
            return shown
        return [_taken(array, rows) for array in shown]

    def _few_rows(self, sort_columns: list[np.ndarray]) -> np.ndarray:
        keys = []
        for key, values in zip(self.keys, sort_columns, strict=True):
            values = values.view(np.int64) if values.dtype.kind == "M" else values
            if not key.descends:
                keys.append(values)
            elif values.dtype.kind == "f":  # NaN is the greatest, but stays last when negated
                keys += [values == values, -values]
            else:
                keys.append(~values)
        if self.reverses_ties:
            keys.append(np.arange(len(keys[0]), 0, -1))
        return np.lexsort(keys[::-1])[self.offset :][: self.limit]


def _values(array: Any) -> np.ndarray:
    dtype = np.dtype(_NUMBERS[array.type.id])
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _taken(array: Any, rows: np.ndarray) -> pa.Array:
    """Arrow's own `take` is slow to import."""
    values = pa.py_buffer(_values(array).take(rows).view(np.uint8))
    return pa.Array.from_buffers(array.type, len(rows), [None, values, *array.buffers()[2:]])


def _is_plain(column: pl.Series) -> bool:
    return has_bounds(column.dtype) and not column.null_count()


def _sortable(batch: Batch, name: str) -> pa.Array:
    """Ranks stand for the table's keys, since they compare sooner than text."""
    if not (key := batch.key) or name != key.name or None in key.keys.codes:
        return batch.for_polars(name)
    ranks = key.ranks[batch.codes].astype(np.int32).repeat(batch.runs.lengths)
    return pa.Array.from_buffers(pa.int32(), len(ranks), [None, pa.py_buffer(ranks)])


def has_bounds(dtype: pl.DataType) -> bool:
    """Whether the leading rows by such a column can be found without sorting."""
    return dtype in (pl.Float64, pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.Date, pl.Datetime)


@frozen
class Leading(Step):
    """Drops from each batch most of the rows that cannot be within a LIMIT."""

    order: Order
    # The best of a group's values of the first key.
    best: Aggregate
    feed: Feed

    is_row_wise = False  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    def needs(self, wanted: Set[str]) -> Set[str]:
        return self.feed.needs(wanted | self.order.columns)

    def worker(self, wanted: Set[str]) -> Worker:
        count = self.order.offset + (self.order.limit or 0)
        order, few = self.order._replace(offset=0, limit=count), count + pieces.PIECE_ROWS // 500

        def narrowed(batch: Batch, feed: Feed) -> Batch:
            for stretch in _STRETCHES:
                if count and batch.rows > max(few, 2 * count * stretch):
                    if (bits := self._within_bound(batch, feed, count, stretch)) is None:
                        break
                    batch = batch.where(bits)
            return batch

        def leading(batch: Batch, _: bool) -> Batch:
            batch = self.feed.rows(narrowed(batch, self.feed), wanted | order.columns)
            batch = narrowed(batch, self.feed.emptied) if self.feed.steps else batch
            if batch.rows <= few:
                return batch
            rows = order.rows([*map(from_arrow, order.sort_arrays(batch))])
            return batch.at(np.sort(rows.to_numpy()).astype(np.int64))

        return leading

    def _within_bound(
        self, batch: Batch, feed: Feed, count: int, stretch: int
    ) -> np.ndarray | None:
        """Packed bits. NumPy sorts NaN last, as SQL does, and no comparison here drops one."""
        key, statistic = self.order.keys[0], self.best.statistic
        offsets = np.arange(0, batch.rows + stretch, stretch)
        offsets[-1] = batch.rows
        if not (states := feed.folder([self.best])(batch, offsets)):
            return None
        own = states[self.best.output]
        values = statistic.results(own).view(np.float64 if statistic.goal[1] else np.int64)
        keeps = own[:, 0] > 0
        if count <= len(found := values[keeps]):
            place = -count if key.descends else count - 1
            bound = np.partition(found, place)[place]
            keeps &= ~(values < bound if key.descends else values > bound)
        if not key.nulls_last or count > len(found):
            keeps |= own[:, 0] < (states[PASSED][:, 0] if feed.filters else np.diff(offsets))
        if stretch == 1:
            return np.packbits(keeps, bitorder="little")
        return (-keeps.astype(np.int64)).view(np.uint8)[: -(-batch.rows // 8)]


def with_leading(flow: Flow, order: Order) -> Flow:
    key, dtype = order.keys[0], flow.types[order.keys[0].column]
    statistic = Statistic.named("max" if key.descends else "min", dtype == pl.Float64)
    assert statistic is not None
    best = Aggregate(key.column, (key.column,), statistic, arrow_type(dtype))
    flow, feed = Feed.taken_from(flow, [best])
    return flow.then(Leading(order, best, feed)).then(Collect())
