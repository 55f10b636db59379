"""A flow's rows straight into Polars, when the query leaves nothing for DuckDB to do."""

import sys
from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import cache, partial
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from ...engine.arrays import frame_from_arrow, frame_of
from ...engine.limits import check_result
from ...engine.parallel import STOP, new_stop_flag, parallel_map
from ...engine.progress import expect
from ...engine.ticks.sources import width_of
from ...engine.workers import if_cancelled
from ...partitions.batches import Batch
from ...partitions.cutting import bundled_parts
from ...partitions.schema import arrow_type
from .expressions import Compute, Keep
from .flow import Flow
from .pieces import batch_rows
from .running import Run
from .sorting import Order

_VIEW_BYTES = 16


@cache
def _width_of(dtype: pl.DataType) -> int:
    return 1 if dtype == pl.Boolean else width_of(arrow_type(dtype))


def _content(array: pa.Array) -> int:
    """Its bytes beside the views, which take the place of a text's offsets or codes."""
    if isinstance(array, pa.DictionaryArray):
        return 0
    return array.nbytes - 8 * len(array) * isinstance(array, pa.LargeStringArray)


def is_as_from_duckdb(dtype: pl.DataType) -> bool:
    """Whether a column is the same after a trip through DuckDB, but for its time zone."""
    if isinstance(dtype, pl.Datetime):
        return dtype.time_zone is None or dtype.time_unit != "ms"
    if isinstance(dtype, pl.List | pl.Struct):
        members: list[Any] = (
            [dtype.inner] if isinstance(dtype, pl.List) else [x.dtype for x in dtype.fields]
        )
        are_plain = not any(getattr(x, "time_zone", None) or x == pl.Int128 for x in members)
        return bool(members) and are_plain and all(map(is_as_from_duckdb, members))
    return dtype.is_numeric() or dtype in (pl.String, pl.Binary, pl.Boolean, pl.Date, pl.Time)


class Result(NamedTuple):
    flow: Flow
    # For each column of the result, its name and its column in the flow.
    columns: dict[str, str]
    timezone: str
    order: Order | None = None
    # Whether the rows come in the table's own order, as they would from DuckDB's scan.
    keeps_order: bool = False

    def frames(self, pieces_at_once: int) -> Iterator[pl.DataFrame]:
        if self.order:
            yield self._sorted(self.order)
        elif self.flow.steps:
            yield from self._computed(pieces_at_once)
        else:
            yield from self._stored_rows(pieces_at_once)

    def _computed(self, pieces_at_once: int) -> Iterator[pl.DataFrame]:
        """With an order, its sort columns follow the result's own."""
        order, names = self.order, list(self.columns.values())
        sorted_by = order.columns if order else ()
        stop, context = new_stop_flag(), copy_context()
        context.run(STOP.set, stop)

        def stoppable(work: Callable[..., Any], *arguments: Any) -> Any:
            with if_cancelled(lambda: stop.fill(True)):
                return context.run(work, *arguments)

        run = stoppable(Run, self.flow, {*names, *sorted_by})  # which may fit a model
        pieces = run.batches(self.keeps_order)
        # A plain filter's pieces are brief, so this thread can take some and still see Ctrl-C.
        is_brief = self.keeps_order and all(isinstance(x, Compute | Keep) for x in self.flow.steps)
        shown = [*self.columns, *(order.sort_names if order else ())]
        numbers = list(map(str, range(len(shown))))
        row_bytes, uneven = self._sizes()

        def rows(held: list[int], compute: Callable[[], Batch | None]) -> pa.RecordBatch | None:
            """`held` counts the bytes of the batches that are kept together."""
            if (batch := compute()) is None:
                return None
            arrays = [*map(batch.for_polars, names), *(order.sort_arrays(batch) if order else ())]
            size = batch.rows * row_bytes + sum(_content(batch[name]) for name in uneven)
            held[0] += size
            check_result(held[0])
            return pa.RecordBatch.from_arrays(arrays, names=numbers)

        for first in range(0, len(pieces), pieces_at_once):
            some = pieces[first : first + pieces_at_once]
            watched = stop if len(some) > 1 and not is_brief else None
            found = stoppable(parallel_map, partial(rows, [0]), some, watched)
            found = [each for each in found if each is not None]
            if found := [each for each in found if each.num_rows] or found[:1]:
                frame = frame_from_arrow(found)
                frame.columns = shown
                yield self._in_zone(frame)

    def _sorted(self, order: Order) -> pl.DataFrame:
        frame = next(self._computed(sys.maxsize))
        rows = order.rows([frame.drop_in_place(name) for name in order.sort_names])
        return frame[rows]

    def _stored_rows(self, pieces_at_once: int) -> Iterator[pl.DataFrame]:
        """In the table's own order."""
        table, columns = self.flow.table, {n: self.flow.stored[n] for n in self.columns.values()}
        partitions, rows = [], 0

        def frame() -> pl.DataFrame:
            read = table.frame(partitions, list(columns.values()))
            if read.width == len(self.columns):
                read.columns = list(self.columns)
                return self._in_zone(read)
            named = ((shown, columns[name].stem) for shown, name in self.columns.items())
            return self._in_zone(frame_of((shown, read.get_column(stem)) for shown, stem in named))

        parts = partial(bundled_parts, table, self.flow.selection, columns.values())
        if pieces_at_once == sys.maxsize:
            partitions += parts()
            yield frame()
            return
        most, done = (
            pieces_at_once * batch_rows(len(columns)),
            expect(table.rows),
        )
        for each in parts(most):
            if partitions and rows + each.rows > most:
                yield frame()
                done += rows
                partitions, rows = [], 0
            partitions.append(each)
            rows += each.rows
        yield frame()

    def _sizes(self) -> tuple[int, list[str]]:
        """The bytes that Polars holds for any row, and the columns whose values add to those."""
        row_bytes, uneven = 0, []
        for name in self.columns.values():
            width = _width_of(self.flow.types[name])
            row_bytes += width or _VIEW_BYTES
            if not width and name != self.flow.key:
                uneven.append(name)
        return row_bytes, uneven

    def _in_zone(self, frame: pl.DataFrame) -> pl.DataFrame:
        for place, dtype in enumerate(frame.dtypes):
            if isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, self.timezone):
                times = frame.to_series(place).dt.convert_time_zone(self.timezone)
                frame.replace_column(place, times)
        return frame
