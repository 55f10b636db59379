"""A flow's rows straight into Polars, when the query leaves nothing for DuckDB to do."""

import sys
from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from ...engine.arrays import frame_of
from ...engine.limits import check_result
from ...engine.parallel import STOP, new_stop_flag, parallel_map
from ...engine.progress import expect
from ...engine.workers import if_cancelled
from ...partitions.batches import Batch
from ...partitions.cutting import parts
from ...partitions.dtypes import size_in_memory
from .expressions import Compute, Keep
from .flow import Flow
from .pieces import batch_rows
from .running import Run
from .sorting import Order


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
            yield from self._computed(set(), pieces_at_once, self._frame)
        else:
            yield from self._stored_rows(pieces_at_once)

    def _computed(
        self, more: set[str], pieces_at_once: int, to_frame: Callable[[Batch], pl.DataFrame]
    ) -> Iterator[pl.DataFrame]:
        stop, context = new_stop_flag(), copy_context()
        context.run(STOP.set, stop)

        def stoppable(work: Callable[..., Any], *arguments: Any) -> Any:
            with if_cancelled(lambda: stop.fill(True)):
                return context.run(work, *arguments)

        run = stoppable(Run, self.flow, {*self.columns.values(), *more})  # which may fit a model
        pieces = run.batches(self.keeps_order)
        keys = {shown for shown, name in self.columns.items() if name == self.flow.key}
        # A plain filter's pieces are brief, so this thread can take some and still see Ctrl-C.
        is_brief = self.keeps_order and all(isinstance(x, Compute | Keep) for x in self.flow.steps)

        def frame(held: list[int], compute: Callable[[], Batch | None]) -> pl.DataFrame | None:
            """`held` counts the bytes of the frames that are kept together."""
            if (batch := compute()) is None:
                return None
            size = size_in_memory(made := to_frame(batch), shared=keys)
            held[0] += size
            check_result(held[0])
            return made

        for first in range(0, len(pieces), pieces_at_once):
            some = pieces[first : first + pieces_at_once]
            watched = stop if len(some) > 1 and not is_brief else None
            frames = stoppable(parallel_map, partial(frame, [0]), some, watched)
            frames = [frame for frame in frames if frame is not None]
            if frames := [frame for frame in frames if frame.height] or frames[:1]:
                yield pl.concat(frames, rechunk=False) if frames[1:] else frames[0]

    def _sorted(self, order: Order) -> pl.DataFrame:
        def to_frame(batch: Batch) -> pl.DataFrame:
            return self._frame(batch).hstack(order.sort_columns(batch), in_place=True)

        frame = next(self._computed(order.columns, sys.maxsize, to_frame))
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

        selection, segments = self.flow.selection, table.candidates(self.flow.selection)
        if pieces_at_once == sys.maxsize:
            partitions += parts(table, segments, selection)
            yield frame()
            return
        most, done = (
            pieces_at_once * batch_rows(len(columns)),
            expect(table.rows),
        )
        for each in parts(table, segments, selection, most):
            if partitions and rows + each.rows > most:
                yield frame()
                done += rows
                partitions, rows = [], 0
            partitions.append(each)
            rows += each.rows
        yield frame()

    def _frame(self, batch: Batch) -> pl.DataFrame:
        return self._in_zone(batch.frame(self.columns))

    def _in_zone(self, frame: pl.DataFrame) -> pl.DataFrame:
        for place, dtype in enumerate(frame.dtypes):
            if isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, self.timezone):
                times = frame.to_series(place).dt.convert_time_zone(self.timezone)
                frame.replace_column(place, times)
        return frame
