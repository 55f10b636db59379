"""Adding rows to one table within one commit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ..engine.errors import OptionError
from ..engine.parallel import parallel_map
from .commit import Commit
from .dtypes import exact_cast, nulls
from .files import encode, file_array
from .frames import Layout, admit, new_schema
from .names import check_name, file_stem
from .pieces import Selection
from .reader import StoredTable
from .schema import Column, Schema
from .segments import Segment
from .sorting import by_partition, key_array, sort_rows
from .sources import as_frame
from .times import coarse, is_calendar, period_for

# An append this small is kept in the catalog, which spares a sync per column.
_LARGEST_INLINE = 128 * 1024


class TableWriter:
    """Collects frames, and writes them as one new segment per partition."""

    def __init__(
        self, commit: Commit, name: str, layout: Layout, largest_pending: int = 2**30
    ) -> None:
        check_name(name, "table")
        self._commit, self._name, self.layout = commit, name, layout
        stored = commit.find(name)
        self.schema = stored.schema if stored else None
        self._saved = self.schema
        self._pending: list[pl.DataFrame] = []
        self._pending_bytes, self._largest_pending = 0, largest_pending
        self.rows = 0
        if self.schema:
            layout.check_against(self.schema)
            self.layout = layout.completed_by(self.schema)

    def add(self, data: Any) -> Schema:
        schema, layout = self.schema, self.layout
        frame = as_frame(data, layout.time)
        if schema is None:
            records = self._commit.records
            folder = file_stem(self._name, records.table_folders())
            schema = new_schema(records.next_table_id(), self._name, folder, frame, layout)
        self.schema, frame = admit(schema, frame, layout.timezone, self._values_so_far)
        self._pending.append(frame)
        self._pending_bytes += frame.estimated_size()
        self.rows += frame.height
        if self._pending_bytes > self._largest_pending:
            self.flush()
        return self.schema

    def _values_so_far(self, column: Column) -> Iterator[pl.Series]:
        yield from (frame[column.stem] for frame in self._pending if column.stem in frame.columns)
        if self._saved and (stored := self._saved.find(column.name)):
            table = self._commit.table(self._name)
            for pieces in table.select(table.segments(), Selection()):
                yield table.frame([pieces], [stored])[stored.stem]

    def flush(self) -> None:
        if self.schema is None or not self._pending:
            return
        frame = pl.concat([_in_schema(frame, self.schema) for frame in self._pending])
        self._pending, self._pending_bytes = [], 0
        if self._saved is None:
            self.schema = self._with_period(self.schema, frame)
        if self.schema != self._saved:
            self._commit.put_schema(self.schema)
            self._saved = self.schema
        if frame.height:
            self._write(self._commit.table(self._name), by_partition(frame, self.schema))

    def _with_period(self, schema: Schema, frame: pl.DataFrame) -> Schema:
        asked = self.layout.partition
        if schema.time is None or asked == "none":
            return schema
        if is_calendar(schema.time.dtype):
            return replace(schema, period=asked or period_for(frame[schema.time.stem]))
        if asked:
            found = f"{schema.time.name!r} holds {schema.time.dtype}"
            raise OptionError(f"partition={asked!r} needs dates or timestamps, but {found}")
        return schema

    def _write(self, table: StoredTable, partitions: dict[int, pl.DataFrame]) -> None:
        commit, schema = self._commit, table.schema
        jobs = []
        for id, (partition, frame) in enumerate(
            partitions.items(), commit.records.next_segment_id()
        ):
            older = table.segments(partition, partition)
            absorbed = _worth_merging(older, frame.height)
            for segment in absorbed:
                commit.records.retire_segment(segment, commit.version)
            jobs.append((id, partition, frame, absorbed, len(absorbed) < len(older)))
        written = parallel_map(lambda job: self._write_segment(table, *job), jobs)
        keys = commit.add_keys(table, [text for _, texts in written for text in texts])
        for segment, texts in written:
            codes = np.array([keys.codes[text] for text in texts] or [0])
            commit.records.add_segment(schema.id, replace(segment, codes=codes), commit.version)

    def _write_segment(
        self,
        table: StoredTable,
        id: int,
        partition: int,
        frame: pl.DataFrame,
        absorbed: list[Segment],
        has_files: bool,
    ) -> tuple[Segment, list[str | None]]:
        """The segment, still without key codes, and its keys."""
        schema = table.schema
        if absorbed:
            # Each in its own order, oldest first: the stable sort below keeps ties by arrival.
            apart = (pieces for old in absorbed for pieces in table.select([old], Selection()))
            frame = pl.concat([table.frame(apart, schema.columns), frame])
        rows = sort_rows(frame, schema)
        inline: list[Any] | None = (
            [] if has_files and frame.estimated_size() < _LARGEST_INLINE else None
        )
        files = {}
        for column in schema.columns:
            if rows.keys is not None and column == schema.key:
                array = key_array(rows.keys, rows.bounds)
            else:
                array = file_array(rows.columns[column.stem])
            content, files[column.stem] = encode(column.name, array)
            if inline is None:
                self._commit.write_file(table.schema, partition, id, column.stem, content)
            else:
                inline.append(content)
        first = last = 0
        if time := schema.time:
            ticks: Any = frame[time.stem].to_physical()
            first, last = coarse(ticks.min(), time.dtype), coarse(ticks.max(), time.dtype)
        blob = None if inline is None else b"".join(inline)
        segment = Segment(
            id, partition, frame.height, first, last, np.empty(0), rows.bounds, files, blob
        )
        return segment, [] if rows.keys is None else rows.keys.cast(pl.String).to_list()


def _worth_merging(older: list[Segment], rows: int) -> list[Segment]:
    """The latest segments, for as long as each is no more than twice what follows it.

    Sizes then more than halve from one segment to the next, so a partition has few of them, and
    a row is rewritten few times.
    """
    keep = len(older)
    while keep and older[keep - 1].rows <= 2 * rows:
        keep -= 1
        rows += older[keep].rows
    return older[keep:]


def _in_schema(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """A frame that was admitted before later ones added or widened columns."""
    if frame.dtypes == [column.dtype for column in schema.columns]:
        return frame
    absent = nulls(frame.height)
    return pl.DataFrame(
        {
            c.stem: exact_cast(frame.get_column(c.stem, default=absent), c.dtype)
            for c in schema.columns
        }
    )
