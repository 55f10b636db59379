"""A flow's rows straight into Polars, when the query leaves nothing for DuckDB to do."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import Context, copy_context
from functools import cache, cached_property, partial
from typing import Any

import polars as pl
import pyarrow as pa

from ...engine.arrays import frame_from_arrow, frame_of
from ...engine.frozen import frozen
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
# A batch's columns as Polars holds them. With an order, its sort columns follow the result's own.
_Arrays = list[pa.Array]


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


@frozen
class Result:
    flow: Flow
    # For each column of the result, its name and its column in the flow.
    columns: dict[str, str]
    timezone: str
    order: Order | None = None
    # Whether the rows come in the table's own order, as they would from DuckDB's scan.
    keeps_order: bool = False

    def frames(self, pieces_at_once: int) -> Iterator[pl.DataFrame]:
        if self.order:
            yield self._sorted(self.order, next(self._computed(sys.maxsize)))
        elif self.flow.steps:
            for batches in self._computed(pieces_at_once):
                yield self._frame(batches)
        else:
            yield from self._stored_rows(pieces_at_once)

    def _computed(self, pieces_at_once: int) -> Iterator[list[_Arrays]]:
        stop, context = new_stop_flag(), copy_context()
        context.run(STOP.set, stop)
        run = _stoppable(context, Run, self.flow, self._wanted)  # which may fit a model
        pieces = run.batches(self.keeps_order)
        for first in range(0, len(pieces), pieces_at_once):
            some = pieces[first : first + pieces_at_once]
            watched = stop if len(some) > 1 and not self._is_brief else None
            found = _stoppable(context, parallel_map, partial(self._arrays, [0]), some, watched)
            found = [each for each in found if each is not None]
            if found := [each for each in found if len(each[0])] or found[:1]:
                yield found

    @cached_property
    def _wanted(self) -> frozenset[str]:
        return frozenset([*self.columns.values(), *(self.order.columns if self.order else ())])

    @property
    def _is_brief(self) -> bool:
        """A plain filter's pieces are, so this thread can take some and still see Ctrl-C."""
        return self.keeps_order and all(isinstance(x, Compute | Keep) for x in self.flow.steps)

    def _arrays(self, held: list[int], compute: Callable[[], Batch | None]) -> _Arrays | None:
        """`held` counts the bytes of the batches that are kept together."""
        if (batch := compute()) is None:
            return None
        arrays, (row_bytes, uneven) = [*map(batch.for_polars, self.columns.values())], self._sizes
        size = batch.rows * row_bytes + sum(_content(batch[name]) for name in uneven)
        held[0] += size
        check_result(held[0])
        return arrays + self.order.sort_arrays(batch) if self.order else arrays

    def _frame(self, batches: list[_Arrays], hidden: Sequence[str] = ()) -> pl.DataFrame:
        numbers = list(map(str, range(len(batches[0]))))
        frame = frame_from_arrow([pa.RecordBatch.from_arrays(x, names=numbers) for x in batches])
        frame.columns = [*self.columns, *hidden]
        return self._in_zone(frame)

    def _sorted(self, order: Order, batches: list[_Arrays]) -> pl.DataFrame:
        if len(batches) == 1 and (arrays := order.of_few(batches[0])):
            return self._frame([arrays])
        frame = self._frame(batches, order.sort_names)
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

    @cached_property
    def _sizes(self) -> tuple[int, list[str]]:
        """The bytes that Polars holds for any row, and the columns whose values add to those."""
        row_bytes, uneven = 0, []
        for name in self.columns.values():
            width = _width_of(self.flow.types[name])
            row_bytes += width or _VIEW_BYTES
            if not width and name != self.flow.key:
                uneven.append(name)
        return row_bytes, uneven

    @cached_property
    def _in_other_zones(self) -> list[int]:
        zones = (getattr(self.flow.types[x], "time_zone", None) for x in self.columns.values())
        return [place for place, zone in enumerate(zones) if zone not in (None, self.timezone)]

    def _in_zone(self, frame: pl.DataFrame) -> pl.DataFrame:
        for place in self._in_other_zones:
            frame.replace_column(place, frame.to_series(place).dt.convert_time_zone(self.timezone))
        return frame


def _stoppable(context: Context, work: Callable[..., Any], *arguments: Any) -> Any:
    with if_cancelled(partial(context[STOP].fill, True)):
        return context.run(work, *arguments)
