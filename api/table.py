"""A stored table, read without SQL."""

import datetime as dt
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import polars as pl

from ..engine.arrays import from_arrow, read_only
from ..engine.limits import rows_at_once
from ..engine.parallel import own_pool
from ..engine.workers import current_workers
from ..partitions import cutting
from ..partitions.commit import Commit
from ..partitions.pieces import Pieces, Selection
from ..partitions.reader import StoredTable, partitions_of
from ..partitions.schema import Column, Schema
from ..partitions.segments import Segment
from ..partitions.selections import many, of_keys, of_times, partition_number
from ..partitions.snapshot import Snapshot
from ..partitions.times import Period, date_of
from .table_changes import KeysGiven, TableChanges

if TYPE_CHECKING:
    from .charts import Charts
    from .excerpts import Every, Excerpt, Sql
    from .overviews import Overview

R = TypeVar("R")
_ROWS_IN_A_PART = 2**17


class Table(TableChanges):
    """Each call sees the latest commit, and each change is one."""

    def __init__(
        self,
        snapshot: Callable[[bool], AbstractContextManager[Snapshot]],
        commit: Callable[[str], AbstractContextManager[Commit]],
        sql: "Sql",
        name: str,
    ) -> None:
        super().__init__(commit, name)
        self._snapshot, self._sql = snapshot, sql

    @contextmanager
    def _stored(self, committed: bool = False) -> Iterator[StoredTable]:
        with self._snapshot(committed) as snapshot:
            yield snapshot.table(self.name)

    @property
    def _schema(self) -> Schema:
        with self._stored() as table:
            return table.schema

    @property
    def schema(self) -> pl.Schema:
        """The Polars type of each column."""
        return pl.Schema(self._schema.dtypes)

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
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
        keys: KeysGiven = None,
        columns: Iterable[str] | str | None = None,
    ) -> pl.DataFrame:
        """The rows of `keys` with `start <= time < end`, by partition, then key, then time.

        A bound is a date, a datetime or ISO text; one without a zone is in the column's.
        """
        with self._stored() as table:
            selection = of_keys(table.schema, keys) & of_times(table.schema, start, end)
            names = None if columns is None else many(columns)
            parts = cutting.bundled_parts(table, selection, _columns(table, names))
            return _frame(table, parts, names)

    def _parts(
        self, start: Any, end: Any, keys: KeysGiven, columns: list[str] | None
    ) -> Generator[pl.DataFrame]:
        """What `read` gives, in parts that fit in memory. Only a lone one is empty."""
        with self._stored() as table:
            selection = of_keys(table.schema, keys) & of_times(table.schema, start, end)
            waiting, rows, is_empty = [], 0, True
            most = rows_at_once(len(table.schema.columns))
            for pieces in cutting.parts(table, table.candidates(selection), selection, most):
                waiting.append(pieces)
                if (rows := rows + pieces.rows) >= _ROWS_IN_A_PART:
                    yield _frame(table, waiting, columns)
                    waiting, rows, is_empty = [], 0, False
            if rows or is_empty:
                yield _frame(table, waiting, columns)

    def scan(self) -> pl.LazyFrame:
        """When collected, it reads only the columns, keys and partitions that its query needs."""
        from .lazy import lazy_frame

        # Polars reads on any of its threads, so it cannot be sure to see this one's transaction.
        return lazy_frame(lambda: self._stored(committed=True), self.schema)

    def __arrow_c_schema__(self) -> object:
        from .arrow_streams import arrow_schema

        return arrow_schema(self.schema).__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The rows of the latest commit, read a part at a time as they are taken."""
        from .arrow_streams import reader

        return reader(self._stored(committed=True)).__arrow_c_stream__(requested_schema)

    def map_partitions(
        self,
        function: Callable[[pl.DataFrame], R],
        *,
        start: Any = None,
        end: Any = None,
        keys: KeysGiven = None,
        columns: Iterable[str] | str | None = None,
    ) -> list[R]:
        """`function` of each partition that has rows which `read` would give, on every core.

        With a cluster it runs on the workers, and may run twice for a partition if one dies.
        """
        names = columns if columns is None else many(columns)
        with self._snapshot(False) as snapshot:
            table = snapshot.table(self.name)
            selection = of_keys(table.schema, keys) & of_times(table.schema, start, end)

            def results(table: StoredTable, segments: list[Segment]) -> list[R]:
                return [
                    function(_frame(table, [each], names))
                    for each in table.select(segments, selection)
                ]

            if workers := current_workers():
                from .cluster.mapping import over_partitions

                return over_partitions(workers, snapshot, self.name, selection, results)
            # Threads of its own, since the function may run queries that need the shared ones.
            partitions = partitions_of(table.candidates(selection))
            with own_pool(len(partitions)) as pool:
                found = pool.map(partial(results, table), partitions)
                return [result for each in found for result in each]

    def explore(
        self,
        column: str | None = None,
        *,
        start: Any = None,
        end: Any = None,
        keys: KeysGiven = None,
        every: "Every" = None,
        width: int = 30,
    ) -> "Overview":
        """A frame with each key's sparkline, return, volatility, stationarity and autocorrelation.

        `column` is by default the obvious one, such as close or price. Ticks are measured on bars,
        whose length is `every`, such as "5 minutes", or else suits the span.
        """
        from .overviews import explore

        read = partial(self.read, start=start, end=end)
        return explore(self._excerpt(keys, start, end), read, column, every, width)

    @property
    def plot(self) -> "Charts":
        """Charts by matplotlib: `line`, `candlestick`, `correlogram` and `forecast`."""
        from .charts import Charts

        return Charts(self._excerpt, self.read)

    def _excerpt(self, keys: KeysGiven, start: Any, end: Any) -> "Excerpt":
        from .excerpts import Excerpt

        with self._stored() as table:
            return Excerpt(table, self._sql, keys, start, end)

    def sizes(self) -> pl.DataFrame:
        """For each partition: its rows, segments and bytes, and whether it is compressed."""
        from ..partitions import upkeep

        with self._stored() as table:
            return upkeep.sizes(table)

    def column(self, name: str, partition: dt.date | str | int | None = None) -> np.ndarray:
        """One column of one partition, as a read-only NumPy array in the order of `read`.

        For numbers, timestamps and durations it is a view of the file, unless the partition has
        appends that are not merged yet. NULL is NaN in floats, and masked in integers, dates,
        timestamps and durations. Zoned times are in UTC.
        """
        with self._stored() as table:
            column, number = table.schema.column(name), partition_number(table, partition)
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

    def _repr_html_(self) -> str:
        from .jupyter import of_table

        with self._stored() as table:
            return of_table(table)

    def __repr__(self) -> str:
        with self._stored() as table:
            schema, rows = table.schema, sum(table.partition_rows.values())
        time, by = (column and column.name for column in (schema.time, schema.key))
        layout = f"time={time!r}, by={by!r}, partition={schema.period!r}"
        columns = "".join(f"\n  {name!r}: {dtype}" for name, dtype in schema.dtypes.items())
        return f"Table {self.name!r}: {rows:,} rows, {layout}{columns}"


def _columns(table: StoredTable, names: Iterable[str] | str | None) -> Sequence[Column]:
    return table.schema.columns if names is None else list(map(table.schema.column, many(names)))


def _frame(
    table: StoredTable, partitions: Iterable[Pieces], names: Iterable[str] | str | None
) -> pl.DataFrame:
    frame = table.frame(partitions, columns := _columns(table, names))
    frame.columns = [column.name for column in dict.fromkeys(columns)]
    return frame


def _is_viewable(column: Column) -> bool:
    dtype = column.dtype
    return dtype.is_integer() or dtype.is_float() or dtype in (pl.Datetime, pl.Duration)
