"""A stored table, read without SQL."""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from ..engine.arrays import read_only
from ..engine.errors import NotFoundError, OptionError
from ..partitions.dtypes import from_arrow
from ..partitions.pieces import EARLIEST, LATEST, Selection
from ..partitions.reader import StoredTable
from ..partitions.schema import Column, Schema
from ..partitions.store import Store
from ..partitions.times import Period, date_of, first_tick_from, period_label, period_starts


class Table:
    """Each call sees the latest commit."""

    def __init__(self, store: Callable[[], Store], name: str) -> None:
        self._store, self.name = store, name

    @contextmanager
    def _stored(self) -> Iterator[StoredTable]:
        with self._store().snapshot() as snapshot:
            yield snapshot.table(self.name)

    @property
    def _schema(self) -> Schema:
        with self._stored() as table:
            return table.schema

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema(self._schema.dtypes)

    @property
    def columns(self) -> list[str]:
        return self.schema.names()

    @property
    def time(self) -> str | None:
        """The name of the time column."""
        return column.name if (column := self._schema.time) else None

    @property
    def by(self) -> str | None:
        """The name of the key column."""
        return column.name if (column := self._schema.key) else None

    @property
    def partition(self) -> Period | None:
        """What one partition covers."""
        return self._schema.period

    @property
    def partitions(self) -> list[dt.date]:
        """The first day of each partition, in order. An unpartitioned table has none."""
        with self._stored() as table:
            return list(map(date_of, table.partition_rows)) if table.schema.period else []

    def __len__(self) -> int:
        with self._stored() as table:
            return sum(table.partition_rows.values())

    def read(
        self,
        *,
        start: Any = None,
        end: Any = None,
        keys: Iterable[Any] | str | int | None = None,
        columns: Iterable[str] | str | None = None,
    ) -> pl.DataFrame:
        """The rows of `keys` with `start <= time < end`, by partition, then key, then time.

        A bound is a date, a datetime or ISO text; one without a zone is in the column's.
        """
        with self._stored() as table:
            schema = table.schema
            chosen = schema.columns if columns is None else list(map(schema.column, _many(columns)))
            selection = _of_keys(schema, keys) & _of_times(schema, start, end)
            frame = table.frame(table.select(table.candidates(selection), selection), chosen)
        frame.columns = [column.name for column in dict.fromkeys(chosen)]
        return frame

    def column(self, name: str, partition: dt.date | str | int | None = None) -> np.ndarray:
        """One column of one partition, as a read-only NumPy array in the order of `read`.

        For numbers, timestamps and durations it is a view of the file, unless the partition has
        appends that are not merged yet. NULL is NaN in floats, and masked in integers, dates,
        timestamps and durations. Zoned times are in UTC.
        """
        with self._stored() as table:
            column, number = table.schema.column(name), _partition_number(table, partition)
            segments = table.segments(number, number)
            if len(segments) == 1 and column != table.schema.key and _is_viewable(column):
                data = table.load(segments[0], column)
                values, series = data.numbers, from_arrow(data.array)
            else:
                series = table.frame(table.select(segments, Selection()), [column]).to_series()
                values = series.to_numpy()
                if series.dtype.is_integer():
                    values = series.fill_null(0).to_numpy()
        if column.dtype in (pl.Datetime, pl.Duration):
            values = values.view(series.clear().to_numpy().dtype)
        if series.has_nulls() and values.dtype.kind in "iuMm":
            return np.ma.MaskedArray(read_only(values), series.is_null().to_numpy())
        return read_only(values)

    def __repr__(self) -> str:
        with self._stored() as table:
            schema, rows = table.schema, sum(table.partition_rows.values())
        time, by = (column and column.name for column in (schema.time, schema.key))
        layout = f"time={time!r}, by={by!r}, partition={schema.period!r}"
        columns = "".join(f"\n  {name!r}: {dtype}" for name, dtype in schema.dtypes.items())
        return f"Table {self.name!r}: {rows:,} rows, {layout}{columns}"


def _many(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _is_viewable(column: Column) -> bool:
    dtype = column.dtype
    return dtype.is_integer() or dtype.is_float() or dtype in (pl.Datetime, pl.Duration)


def _of_keys(schema: Schema, keys: Any) -> Selection:
    if keys is None:
        return Selection()
    if schema.key is None:
        raise OptionError(f"table {schema.name!r} has no key to select by")
    wanted = _many(keys)
    kind = int | np.integer if schema.key.dtype.is_integer() else str
    for key in wanted:
        if not isinstance(key, kind | None):
            raise OptionError(f"the keys of {schema.name!r} are {schema.key.dtype}, unlike {key!r}")
    return Selection(keys=frozenset(None if key is None else str(key) for key in wanted))


def _of_times(schema: Schema, start: Any, end: Any) -> Selection:
    if start is None and end is None:
        return Selection()
    if schema.time is None:
        raise OptionError(f"table {schema.name!r} has no time column for start and end")
    low = EARLIEST if start is None else first_tick_from(start, schema.time.dtype, "start")
    high = LATEST if end is None else first_tick_from(end, schema.time.dtype, "end") - 1
    return Selection.between(low, high)


def _partition_number(table: StoredTable, partition: Any) -> int:
    name, period = table.schema.name, table.schema.period
    if period is None:
        if partition is not None:
            raise OptionError(f"table {name!r} has no partitions: leave out the partition")
        return 0
    if partition is None:
        raise OptionError(f"table {name!r} has partitions: name one of its `partitions`")
    day = first_tick_from(str(partition)[:10], pl.Date(), "partition")
    number = int(period_starts(day, period))
    if number not in table.partition_rows:
        raise NotFoundError(f"table {name!r} has no partition {period_label(number, period)}")
    return number
