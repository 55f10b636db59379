"""Reading one table at one snapshot."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.arrays import DAY, frame_of, from_arrow, offsets_of, tick_length
from ..engine.errors import Error, StoreError
from ..engine.parallel import stop_flag
from ..engine.ticks.sources import Sources
from . import bundles
from .bundles import Bundle
from .extracting import afford_frame, extracted, joined_series
from .file_sizes import FileSizes
from .files import MOST_MAPS, ColumnData, ColumnFiles, Stack
from .keeping import Maker, T
from .keys import Keys
from .pieces import (
    CODE,
    EARLIEST,
    LATEST,
    SEGMENT,
    START,
    STOP,
    Pieces,
    Selection,
    Span,
    around,
    interleaved,
    key_ranges,
    within_spans,
)
from .records import Records
from .schema import Column, Schema
from .segments import Segment, partitions_of
from .times import coarse, period_starts

# Of a range with its layouts, and of what `stacks` knows of a file.
_BYTES_A_RANGE, _BYTES_A_FILE = 96, 256


def as_key(wanted: np.ndarray | None) -> bytes | None:
    return None if wanted is None else wanted.tobytes()


class StoredTable:
    def __init__(self, schema: Schema, keys: Keys, records: Records, files: ColumnFiles) -> None:
        self.schema, self.keys = schema, keys
        self._records, self.files = records, files

    @cached_property
    def partition_rows(self) -> dict[int, int]:
        return self._records.partition_rows(self.schema.id)

    @cached_property
    def rows(self) -> int:
        """A guess, for planning."""
        return self._records.estimated_rows(self.schema.id)

    def segments(self, first: int = EARLIEST, last: int = LATEST) -> list[Segment]:
        return self._records.segments(self.schema.id, first, last)

    def load(self, segment: Segment, column: Column) -> ColumnData:
        if isinstance(segment, Bundle):
            return bundles.held(self, segment, column).loaded[0]
        return self.files.load(self.schema, segment, column)

    def kept(
        self, key: Hashable, segments: Sequence[Segment], make: Maker[T], holds_files: bool = False
    ) -> T:
        """A value that follows from the `key`, the table's layout and those segments' records."""

        def weighed() -> tuple[T, int | None]:
            value, size = make()
            return value, None if size is None else size + sum(each.nbytes for each in segments)

        layout = self.schema.key, self.schema.time, len(self.keys)
        kept = self.files.stacks if holds_files else self.files.kept
        return kept.get((key, layout, *segments), weighed)

    def bundled(
        self,
        segments: list[Segment],
        selection: Selection,
        columns: Iterable[Column],
        most_rows: int,
        by_key: bool = False,
    ) -> list[Segment]:
        """The same rows with small partitions in bundles, if those columns of them can be held.

        They stay in the table's order, unless they are wanted `by_key`.
        """
        return bundles.bundled(self, segments, selection, columns, most_rows, by_key)

    @property
    def ranks(self) -> np.ndarray:
        return self.keys.ranks(key.dtype) if (key := self.schema.key) else np.zeros(1, np.int64)

    def stacks(
        self, segments: list[Segment], columns: Sequence[Column], reads_keys: bool
    ) -> list[Stack]:
        """Those columns, none of which is the key, once their files have been checked.

        Keys are read from the catalog, but a damaged copy of them should not go unnoticed.
        """
        if not segments:
            return [Stack([ColumnData(pa.nulls(0, c.arrow_type), 0)]) for c in columns]
        if len(segments) == 1 and isinstance(segments[0], Bundle):
            return [bundles.held(self, segments[0], column) for column in columns]
        key, is_new = self.schema.key_stem if reads_keys else None, False

        def opened() -> tuple[tuple[list[Stack], FileSizes], int | None]:
            nonlocal is_new
            stacks = [self._stack(segments, column) for column in columns]
            loaded, is_new = [data for stack in stacks for data in stack.loaded], True
            files = [data.file for data in loaded if data.file] + [
                (self.files.check(self.schema, each, key), each.files[key].size)
                for each in segments
                if key and each.inline is None and key in each.files
            ]
            # The buffers of a column of NULLs overlap, and Arrow would count only the first.
            nulls = (data.array.buffers() for data in loaded if not data.weight)
            made_up = sum(max((each.size for each in own if each), default=0) for own in nulls)
            # It would keep a bundle's columns after their cache had let them go.
            has_bundles = any(isinstance(each, Bundle) for each in segments)
            size = None if has_bundles else _BYTES_A_FILE * len(files) + made_up
            return (stacks, FileSizes(files)), size

        stacks, sizes = self.kept((key, *columns), segments, opened, holds_files=True)
        return stacks if is_new or sizes.are_unchanged() else opened()[0][0]

    def _stack(self, segments: list[Segment], column: Column) -> Stack:
        if stop_flag()[0]:
            raise Error("interrupted")
        are_tiny = segments[1:] and all(each.is_tiny and each.files for each in segments)
        with self.files.turn_at_tiny_files if are_tiny else nullcontext():
            return Stack([self.load(each, column) for each in segments])

    def sources(self, segments: list[Segment], columns: Sequence[Column]) -> Sequence[Sources]:
        """The same, for a batch."""
        return self.stacks(segments, columns, reads_keys=True)

    def candidates(self, selection: Selection) -> list[Segment]:
        """The segments of the partitions that the selection's times can lie in."""
        time, period, spans = self.schema.time, self.schema.period, selection.spans
        if spans == ():
            return []
        if spans is None or time is None or period is None:
            return self.segments()
        # A local date is within a day of UTC's.
        first, last = (t * tick_length(time.dtype) // DAY for t in (spans[0][0], spans[-1][1]))
        first, last = (min(max(day, -(10**9)), 10**9) for day in (first - 1, last + 1))
        near = self.segments(int(period_starts(first, period)), last)
        # Each of those that has no such time would still be a piece of work.
        low, high = coarse(spans[0][0], time.dtype), coarse(spans[-1][1], time.dtype)
        hit = {each.partition for each in near if each.last_time >= low and each.first_time <= high}
        return [each for each in near if each.partition in hit]

    def select(self, segments: Iterable[Segment], selection: Selection) -> Iterator[Pieces]:
        """The selected rows of those segments, one partition at a time."""
        return self.select_codes(segments, self.keys.marked(selection.keys), selection)

    def select_codes(
        self,
        segments: Iterable[Segment],
        wanted: np.ndarray | None,
        selection: Selection,
        near: Span | None = None,
    ) -> Iterator[Pieces]:
        """The same for the keys whose codes are true in `wanted`, whichever the selection has.

        It may leave out rows that are neither within `near` nor next to it.
        """
        wanted = self._allowed(wanted)
        for partition in partitions_of(segments):
            found = [(s, r) for s in partition if len(r := self._ranges(s, wanted, selection))]
            if near and (time := self.schema.time):
                found = [(s, around(r, self.load(s, time).numbers, near)) for s, r in found]
            if len(found) == 1:
                yield Pieces([found[0][0]], found[0][1])
            elif found:
                yield self._interleave(found)

    def _allowed(self, wanted: np.ndarray | None) -> np.ndarray | None:
        return wanted

    def select_together(
        self,
        segments: list[Segment],
        wanted: np.ndarray | None,
        selection: Selection,
        near: Span | None = None,
    ) -> Pieces:
        """All that `select_codes` gives. It is kept if the catalog alone decides it."""

        def selected() -> Pieces:
            return Pieces.joined(list(self.select_codes(segments, wanted, selection, near)))

        def weighed() -> tuple[Pieces, int | None]:
            pieces, is_known = selected(), all(map(self.are_in_turn, partitions_of(segments)))
            return pieces, _BYTES_A_RANGE * len(pieces.ranges) if is_known else None

        if near or not segments or not self._covers(selection.spans, segments):
            return selected()
        return self.kept(as_key(self._allowed(wanted)), segments, weighed)

    def is_in_catalog(self, segments: list[Segment], selection: Selection) -> bool:
        """Whether selecting from them looks at no row."""
        is_whole = not segments or self._covers(selection.spans, segments)
        return is_whole and all(map(self.are_in_turn, partitions_of(segments)))

    def _covers(self, spans: tuple[Span, ...] | None, segments: list[Segment]) -> bool:
        """Whether one of the spans holds every time of those segments."""
        if spans is None or (time := self.schema.time) is None:
            return True
        first, last = min(s.first_time for s in segments), max(s.last_time for s in segments)
        place = bisect_left(spans, first, key=lambda span: coarse(span[1], time.dtype))
        return any(
            coarse(low - 1, time.dtype) < first and coarse(high + 1, time.dtype) > last
            for low, high in spans[place : place + 1]
        )

    def are_in_turn(self, segments: list[Segment]) -> bool:
        """Whether the catalog shows that none has a row before the last of an earlier one."""
        if len(segments) < 2 or (time := self.schema.time) is None:
            return True
        gap = coarse(1, time.dtype) == 0  # it cannot tell nanoseconds apart
        return all(a.last_time + gap <= b.first_time for a, b in pairwise(segments))

    def _ranges(
        self, segment: Segment, wanted: np.ndarray | None, selection: Selection
    ) -> np.ndarray:
        self.check_runs(segment)
        time, spans = self.schema.time, selection.spans
        if spans is None or time is None:
            return key_ranges(segment, wanted)
        first = bisect_left(spans, segment.first_time, key=lambda s: coarse(s[1], time.dtype))
        last = bisect_right(spans, segment.last_time, key=lambda s: coarse(s[0], time.dtype))
        if first == last:
            return np.empty((0, 4), np.int64)
        ranges = key_ranges(segment, wanted)
        if not len(ranges) or self._covers(spans[first : first + 1], [segment]):
            return ranges
        return within_spans(ranges, self.load(segment, time).numbers, spans[first:last])

    def check_runs(self, segment: Segment) -> None:
        # Kernels trust these numbers with memory.
        if segment.keys_needed > max(len(self.keys), 1):
            raise StoreError(
                f"the catalog is damaged at segment {segment.id} of {self.schema.name!r}"
            )

    def _interleave(self, found: list[tuple[Segment, np.ndarray]]) -> Pieces:
        time = self.schema.time
        segments = [segment for segment, _ in found]
        for position, (_, ranges) in enumerate(found):
            ranges[:, SEGMENT] = position
        times = None
        if time and not self.are_in_turn(segments):
            times = [self.load(segment, time).numbers for segment in segments]
        ranges = np.concatenate([ranges for _, ranges in found])
        return Pieces(segments, interleaved(ranges, self.ranks, times))

    def frame(self, partitions: Iterable[Pieces], columns: Sequence[Column]) -> pl.DataFrame:
        """The columns are named by stem."""
        key, partitions = self.schema.key, list(partitions)
        chunks: dict[Column, list[pa.Array]] = {c: [] for c in columns if c != key}
        afford_frame(partitions, columns, key)
        has_many_files = sum(len(each.segments) for each in partitions) * len(chunks) > MOST_MAPS
        for pieces in partitions:
            stacks = self.stacks(pieces.segments, list(chunks), key in columns)
            taken = extracted(pieces, stacks, has_many_files)
            for arrays, more in zip(chunks.values(), taken, strict=True):
                arrays += more
        return frame_of(
            (column.stem, joined_series(chunks[column], column))
            if column in chunks
            else (column.stem, self._key_series(Pieces.joined(partitions).ranges, column))
            for column in dict.fromkeys(columns)
        )

    def in_order_of_arrival(self, segments: list[Segment]) -> pl.DataFrame:
        """Each segment in its own order, oldest first. A stable sort then keeps ties by arrival.

        The rows are about to be written again, so damage must not get a new checksum.
        """
        columns = {}
        for column in self.schema.columns:
            if column.stem == self.schema.key_stem:
                for segment in segments:
                    self.check_runs(segment)
                runs = np.concatenate([key_ranges(segment, None) for segment in segments])
                columns[column.stem] = self._key_series(runs, column)
            else:
                arrays = [self.files.verified(self.schema, segment, column) for segment in segments]
                columns[column.stem] = joined_series(arrays, column)
        return pl.DataFrame(columns)

    def slices_of(self, segment: Segment, rows: int) -> Iterator[pl.DataFrame]:
        """As `in_order_of_arrival`, so many rows at a time."""
        self.check_runs(segment)
        schema, runs = self.schema, key_ranges(segment, None)
        stored = [column for column in schema.columns if column != schema.key]
        arrays = {column: self.files.verified(schema, segment, column) for column in stored}
        for start in range(0, segment.rows, rows):
            some = runs[(runs[:, STOP] > start) & (runs[:, START] < start + rows)]
            some[:, [START, STOP]] = some[:, [START, STOP]].clip(start, start + rows)
            yield pl.DataFrame(
                {
                    c.stem: from_arrow(arrays[c].slice(start, rows))
                    if c in arrays
                    else self._key_series(some, c)
                    for c in schema.columns
                }
            )

    def _key_series(self, ranges: np.ndarray, key: Column) -> pl.Series:
        offsets = offsets_of(ranges[:, STOP] - ranges[:, START])
        return self.keys.along(key.dtype, ranges[:, CODE], offsets)
