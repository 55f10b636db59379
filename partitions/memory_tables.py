"""A data frame that is read as a stored table is."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.arrays import from_arrow
from ..engine.errors import DataError
from ..engine.ticks.columns import array_of
from ..engine.ticks.gathering import Chosen
from ..engine.ticks.sources import Sources
from ..engine.ticks.views import with_offsets
from ..engine.ticks.words import Unfit
from .files import ColumnData, file_array
from .keeping import Maker, T
from .keys import Keys
from .pieces import EARLIEST, LATEST
from .reader import StoredTable
from .schema import Column, Schema
from .segments import Segment
from .sorting import Ordering, ordering_of
from .times import coarse

# Rows in no order are cut into partitions of this size, for the threads to share.
_PARTITION_ROWS = 2**18
_ROWS_WORTH_A_KERNEL = 100_000
# Not among a schema's columns: for each row of a table that is `sorted_by`, where it was before.
PLACE = Column("place", "place", pl.Int64())


def schema_of(name: str, dtypes: pl.Schema) -> Schema:
    columns = tuple(Column(n, str(i), dtype) for i, (n, dtype) in enumerate(dtypes.items()))
    schema = Schema(0, name, "", columns, None, None, None)
    if twin := next((c for c in columns if schema.find(c.name) is not c), None):
        raise DataError(f"SQL cannot tell column {twin.name!r} of {name!r} from another: rename it")
    return schema


class MemoryTable(StoredTable):
    """Its schema and its rows are asked for when they are first needed."""

    def __init__(
        self, schema: Callable[[], Schema], rows: Callable[[], pl.DataFrame], is_given: bool = False
    ) -> None:
        """The rows of one that `is_given` by the user can be counted before the query runs."""
        self._schema, self._frame, self.is_given = schema, rows, is_given
        self._exported: dict[str, pa.Array] = {}
        self._loaded: dict[tuple[int, str], ColumnData] = {}
        self._locks: dict[tuple[int, str], threading.Lock] = {}

    @cached_property
    def schema(self) -> Schema:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._schema()

    def as_given(self) -> pl.DataFrame:
        return self._frame()

    def sorted_by(self, key: Column | None, time: Column, needs_times: bool) -> "MemoryTable":
        """In order of key and time. Rows without a time are left out, unless it `needs_times`."""

        def rows() -> pl.DataFrame:
            frame = self._frame()
            times = frame.get_column(time.name)
            if times.has_nulls() and needs_times:
                raise Unfit(f"{time.name!r} holds NULLs")
            return frame.filter(times.is_not_null()) if times.has_nulls() else frame

        schema = replace(self.schema, time_stem=time.stem, key_stem=key and key.stem)
        return MemoryTable(lambda: schema, rows)

    @cached_property
    def _columns(self) -> dict[str, pl.Series]:
        return {self.schema.column(series.name).stem: series for series in self._frame()}

    @cached_property
    def _ordering(self) -> Ordering:
        stems, rows = (self.schema.key_stem, self.schema.time_stem), self._columns
        key, time = (rows[stem] if stem else None for stem in stems)
        return ordering_of(key, time, max(map(len, rows.values()), default=0))

    @cached_property
    def keys(self) -> Keys:  # pyright: ignore[reportIncompatibleVariableOverride]
        values = self._ordering.keys if self.schema.key else None
        return Keys(() if values is None else values.cast(pl.String).to_list())

    @cached_property
    def _segments(self) -> list[Segment]:
        bounds, time = self._ordering.bounds, self.schema.time
        if time and bounds[-1]:
            ticks = self._columns[time.stem].to_physical().to_numpy()
            first, last = (coarse(int(t), time.dtype) for t in (ticks.min(), ticks.max()))
            if last > LATEST:  # kernels read times as signed
                raise Unfit(f"{time.name!r} does not stay below 2^63")
            codes = np.arange(len(bounds) - 1, dtype=np.int32)
            return [Segment(0, 0, int(bounds[-1]), first, last, codes, bounds, {}, None)]
        sizes = np.diff([*range(0, bounds[-1], _PARTITION_ROWS), bounds[-1]]).tolist()
        return [
            Segment(i, i, size, 0, 0, np.zeros(1, np.int32), np.array([0, size]), {}, None)
            for i, size in enumerate(sizes)
        ]

    @cached_property
    def rows(self) -> int:
        return self._frame().height

    def segments(self, first: int = EARLIEST, last: int = LATEST) -> list[Segment]:
        return self._segments

    def load(self, segment: Segment, column: Column) -> ColumnData:
        """Only the columns that are read get sorted, and each by one thread."""
        place = segment.id, column.stem
        with self._locks.setdefault(place, threading.Lock()):
            if place not in self._loaded:
                self._loaded[place] = ColumnData(self._in_order(segment, column), 0)
        return self._loaded[place]

    def sources(self, segments: list[Segment], columns: Sequence[Column]) -> Sequence[Sources]:
        """Texts and doubles stay as they are, since a filter may want few of them."""
        if self.schema.time or not segments:
            return super().sources(segments, columns)
        return [
            self._unconverted(segments, column)
            if column.dtype in (pl.String, pl.Float64)
            else Sources([self.load(segment, column).array for segment in segments])
            for column in columns
        ]

    def _unconverted(self, segments: list[Segment], column: Column) -> Sources:
        with self._locks.setdefault((-1, column.stem), threading.Lock()):
            if column.stem not in self._exported:
                self._exported[column.stem] = _as_held(self._columns[column.stem])
        return _Unconverted(self._exported[column.stem], segments)

    def kept(
        self, key: Hashable, segments: Sequence[Segment], make: Maker[T], holds_files: bool = False
    ) -> T:
        return make()[0]

    def bundled(self, segments: list[Segment], *_: Any, **__: Any) -> list[Segment]:
        return segments

    def _in_order(self, segment: Segment, column: Column) -> pa.Array:
        order, ticks = self._ordering.order, self._ordering.times
        if column is PLACE:
            places = np.arange(segment.rows) if order is None else order.astype(np.int64)
            return array_of(places, pa.int64(), np.True_)
        series = self._columns[column.stem].slice(segment.id * _PARTITION_ROWS, segment.rows)
        if order is None:
            return _converted(series)
        if ticks is not None and column.stem == self.schema.time_stem:
            return array_of(ticks, file_array(series.head(0)).type, np.True_)
        if series.dtype.is_numeric() or series.dtype.is_temporal():
            rows = Chosen(order.astype(np.int64, copy=False), are_found=True)
            return rows.of([file_array(series)])
        return _converted(series[pl.Series(order.astype(np.uint32, copy=False))])


class _Unconverted(Sources):
    """Parts of a column as Polars holds it. The view of a text is copied as any 16 bytes are."""

    def __init__(self, whole: pa.Array, segments: list[Segment]) -> None:
        self._whole = whole
        if pa.types.is_string_view(whole.type):
            whole = _retyped(whole, pa.binary(16), [])
        super().__init__([whole.slice(each.id * _PARTITION_ROWS, each.rows) for each in segments])

    def finished(self, rows: pa.Array) -> pa.Array:
        if pa.types.is_floating(rows.type):
            return file_array(from_arrow(rows))
        texts = _retyped(rows, self._whole.type, self._whole.buffers()[2:])
        return (
            file_array(from_arrow(texts))
            if texts.null_count or not len(texts)
            else with_offsets(texts)
        )


def _as_held(series: pl.Series) -> pa.Array:
    return series.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())


def _retyped(array: pa.Array, kind: pa.DataType, more: list[Any]) -> pa.Array:
    return pa.Array.from_buffers(
        kind, len(array), [*array.buffers()[:2], *more], offset=array.offset
    )


def _converted(series: pl.Series) -> pa.Array:
    is_long_text = series.dtype == pl.String and len(series) >= _ROWS_WORTH_A_KERNEL
    return (
        with_offsets(_as_held(series))
        if is_long_text and not series.has_nulls()
        else file_array(series)
    )
