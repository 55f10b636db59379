"""Adding rows to one table within one commit."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.budget import thread_count
from ..engine.errors import DataError, OptionError
from ..engine.limits import room
from ..engine.parallel import parallel_map, shared_map
from ..engine.ticks.columns import numbers_of
from .commit import Commit
from .dtypes import exact_cast, nulls, size_in_memory
from .encoding import encode
from .files import ColumnFiles
from .frames import Layout, admit, by_stem, new_schema
from .names import check_name, file_stem
from .pieces import Selection
from .reader import StoredTable
from .schema import Column, Schema
from .segments import FileRecord, Segment
from .sorting import SortedRows, by_partition, sort_rows
from .sorting_together import sorted_together
from .sources import as_frame, parts_of
from .times import coarse, is_calendar, period_for

if TYPE_CHECKING:
    from .staging import Staging

# An append this small is kept in the catalog, which spares a sync per column.
_LARGEST_INLINE = 128 * 1024
# So many of those gather before they merge, since a merge costs more than an append.
_INLINE_IN_A_ROW = 16
_LARGEST_PENDING = 2**28
# From so many rows on, idle threads take some of a segment's columns.
_ROWS_WORTH_SHARING = 20_000
# Sorting and encoding rows takes about so many times their size.
COPIES = 4


class TableWriter:
    """Collects frames, and writes them as one new segment per partition."""

    def __init__(self, commit: Commit, name: str, layout: Layout = Layout()) -> None:  # noqa: B008
        check_name(name, "table")
        self.commit, self.name, self.layout = commit, name, layout
        stored = commit.find(name)
        self.schema = self._saved = stored.schema if stored else None
        self._pending: list[pl.DataFrame] = []
        self._pending_bytes = self.rows = 0
        # If set, rows wait there for a cluster's workers to write them.
        self.staging: Staging | None = None
        if self.schema:
            layout.check_against(self.schema)
            self.layout = layout.completed_by(self.schema)
        else:
            commit.check_new_name(name)

    def as_frame(self, data: Any) -> pl.DataFrame:
        return as_frame(data, self.layout.time)

    def _fits(self, data: Any) -> bool:
        """Whether it has just the table's columns and types, as most appends do."""
        if self.schema is None or not isinstance(data, pl.DataFrame) or self.layout.timezone:
            return False
        return (data.columns, data.dtypes) == self.schema.names_and_dtypes

    def admit(self, frame: pl.DataFrame, is_partial: bool = False) -> tuple[Schema, pl.DataFrame]:
        """Grow the schema to hold a frame. A partial one gets none of the columns that it lacks."""
        schema, records = self.schema, self.commit.records
        if schema is None:
            folder = file_stem(self.name, records.table_folders())
            schema = new_schema(records.next_table_id(), self.name, folder, frame, self.layout)
        is_wider = any(not schema.find(name) for name in frame.columns)
        taken = records.stems_ever(schema.id) if is_wider else set()
        self.schema, frame = admit(
            schema, frame, self.layout.timezone, self._values_so_far, taken, is_partial
        )
        return self.schema, frame

    def add(self, data: Any) -> Schema:
        if self.schema and self._fits(data):
            schema, frame = self.schema, by_stem(self.schema, data)
        else:
            schema, frame = self.admit(self.as_frame(data))
        self.rows += frame.height
        self.add_stored(frame)
        return schema

    def add_all(self, data: Any) -> None:
        """One frame, or those of an iterator, an Arrow reader or a lazy query."""
        is_empty = True
        for part in parts_of(data):
            self.add(part)
            is_empty = False
        if is_empty and self.schema is None:
            raise DataError(f"there are no frames to make table {self.name!r} from")

    def add_stored(self, frame: pl.DataFrame) -> None:
        """Rows that fit the schema, with their columns named by stem."""
        if self.staging:
            return self.staging.add(frame)
        size, most = size_in_memory(frame), room() // (2 * COPIES)
        rows = max(frame.height * most // max(size, 1), 1)
        for part in frame.iter_slices(rows) if size > 2 * most else [frame]:
            self._pending.append(part)
            self._pending_bytes += size * part.height // max(frame.height, 1)
            if self._pending_bytes >= largest_pending(room()):
                self.flush()
                # Arrow keeps freed pages, which Polars and NumPy cannot use.
                if most < _LARGEST_PENDING / 2:
                    pa.default_memory_pool().release_unused()

    def _values_so_far(self, column: Column) -> Iterator[pl.Series]:
        yield from (frame[column.stem] for frame in self._pending if column.stem in frame.columns)
        yield from self.staging.values_of(column) if self.staging else ()
        if self._saved and (stored := self._saved.find(column.name)):
            table = self.commit.table(self.name)
            for pieces in table.select(table.segments(), Selection()):
                yield table.frame([pieces], [stored])[stored.stem]

    def finish(self) -> None:
        self.flush()

    def flush(self) -> None:
        if self.schema is None:
            return
        frames = [in_schema(frame, self.schema) for frame in self._pending or [pl.DataFrame()]]
        frame = pl.concat(frames) if frames[1:] else frames[0]
        self._pending, self._pending_bytes = [], 0
        if self._saved is None:
            self.schema = self._with_period(self.schema, frame)
        if self.schema is not self._saved and self.schema != self._saved:
            self.commit.put_schema(self.schema)
            self._saved = self.schema
        self.write(by_partition(frame, self.schema) if frame.height else {})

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

    def clear(self, partitions: Iterable[int]) -> None:
        """Remove what the mode replaces, before rows are written to those partitions."""

    def write(self, partitions: dict[int, pl.DataFrame]) -> None:
        self.clear(partitions)
        commit, table = self.commit, self.commit.table(self.name)
        jobs, most = [], room() // (COPIES * max(min(thread_count(), len(partitions)), 2))
        for id, (number, frame) in enumerate(partitions.items(), commit.records.next_segment_id()):
            older = self.absorb(table, number, frame.height, partial(size_in_memory, frame), most)
            jobs.append((id, number, frame, *older))
        new = {number: frame for _, number, frame, absorbed, _ in jobs if not absorbed}
        ready = sorted_together(new, table.schema)
        write = partial(written_segment, commit.write_file, commit.files, table)
        # What is left to do for those is all Python, at which two threads are slower than one.
        written = [write(*job, rows=ready[job[1]]) for job in jobs if job[1] in ready]
        written += parallel_map(lambda job: write(*job), [j for j in jobs if j[1] not in ready])
        self.add_segments(table, sorted(written, key=lambda each: each[0].id))

    def absorb(
        self, table: StoredTable, partition: int, rows: int, size: Callable[[], float], most: int
    ) -> tuple[list[Segment], bool]:
        """Retire the segments that new rows merge with. It gives them, and whether others stay."""
        older = table.segments(partition, partition)
        absorbed = older and _worth_merging(older, rows, size(), most)
        self.commit.retire(table.schema, absorbed, destroys=False)
        return absorbed, len(absorbed) < len(older)

    def add_segments(
        self, table: StoredTable, written: list[tuple[Segment, list[str | None]]]
    ) -> None:
        commit = self.commit
        keys = commit.add_keys(table, [text for _, texts in written for text in texts])
        for segment, texts in written:
            codes = np.array(list(map(keys.codes.__getitem__, texts)) or [0])
            commit.add_segment(table.schema, replace(segment, codes=codes))


def written_segment(
    write_file: Callable[[str, pa.Buffer], object],
    files_of: ColumnFiles,
    table: StoredTable,
    id: int,
    partition: int,
    frame: pl.DataFrame,
    absorbed: list[Segment],
    has_files: bool,
    rows: SortedRows | None = None,
) -> tuple[Segment, list[str | None]]:
    """The segment, still without key codes, and its keys. `rows` are the frame's, if sorted."""
    schema = table.schema
    if absorbed:
        frame = pl.concat([table.in_order_of_arrival(absorbed), frame])
    rows, ends = rows or sort_rows(frame, schema), [0, 0]
    is_inline = has_files and _is_small(size_in_memory(frame))
    # In the catalog, the codes say all about the key.
    columns = [c for c in schema.columns if not (is_inline and c.stem == schema.key_stem)]

    def written(column: Column) -> tuple[FileRecord, Any]:
        array = rows.array(column.stem)
        if column.stem == schema.time_stem:
            ticks = numbers_of(array)
            found = ticks[rows.bounds[:-1]].min(), ticks[rows.bounds[1:] - 1].max()
            ends[:] = (coarse(int(end), column.dtype) for end in found)
        content, record = encode(column.name, array)
        if is_inline:
            return record, content
        write_file(files_of.path(schema, partition, id, column.stem), content)
        return record, None

    is_long = frame.height >= _ROWS_WORTH_SHARING
    done = shared_map(written, columns) if is_long else list(map(written, columns))
    files = {column.stem: record for column, (record, _) in zip(columns, done, strict=True)}
    blob = b"".join(content for _, content in done) if is_inline else None
    first, last = ends
    segment = Segment(
        id, partition, frame.height, first, last, np.empty(0), rows.bounds, files, blob
    )
    return segment, [] if rows.keys is None else rows.keys.cast(pl.String).to_list()


def largest_pending(memory: int) -> float:
    """The bytes of rows to gather before they are sorted and written, within so much room."""
    return min(_LARGEST_PENDING, 0.9 * (memory // (2 * COPIES)))


def _is_small(size: float) -> bool:
    return size < _LARGEST_INLINE


def _worth_merging(older: list[Segment], rows: int, size: float, most_bytes: int) -> list[Segment]:
    """The latest segments, for as long as each is no more than twice what follows it.

    Sizes then more than halve from one segment to the next, so a partition has few of them, and
    a row is rewritten few times. A compressed one stays as it is, and so does one that would
    make more than `most_bytes`.
    """
    keep = len(older)
    while keep and older[keep - 1].inline is not None:
        keep -= 1
        rows += older[keep].rows
    if keep and _is_small(size) and len(older) - keep < _INLINE_IN_A_ROW:
        return []
    while keep and older[keep - 1].rows <= 2 * rows and not older[keep - 1].is_compressed:
        if size + size_when_read(older[keep - 1 :]) > most_bytes:
            break
        keep -= 1
        rows += older[keep].rows
    return older[keep:]


def size_when_read(segments: list[Segment]) -> int:
    """About that of their rows as a frame, in which the key takes more than in its file."""
    return sum(
        16 * each.rows
        + sum(max(file.size, 8 * each.rows * each.is_compressed) for file in each.files.values())
        for each in segments
    )


def in_schema(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """A frame that was admitted before later ones added or widened columns."""
    if frame.dtypes == schema.names_and_dtypes[1]:
        return frame
    absent = nulls(frame.height)
    columns = {
        c.stem: exact_cast(frame.get_column(c.stem, default=absent), c.dtype)
        for c in schema.columns
    }
    assert all(column is not None for column in columns.values()), "widening changed a value"
    return pl.DataFrame(columns)
