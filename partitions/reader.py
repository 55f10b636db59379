"""Reading one table at one snapshot."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.arrays import DAY, from_arrow, offsets_of, tick_length
from ..engine.errors import StoreError
from ..engine.limits import TooLarge, afford_peak, fits
from ..engine.ticks.gathering import row_numbers
from .files import ColumnData, ColumnFiles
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
from .segments import Segment
from .times import coarse, period_starts

# A slice shares the file's memory but costs about as much as copying this many rows.
_ROWS_WORTH_A_SLICE = 1000


def partitions_of(segments: Iterable[Segment]) -> list[list[Segment]]:
    return [list(each) for _, each in groupby(segments, lambda segment: segment.partition)]


class StoredTable:
    def __init__(self, schema: Schema, keys: Keys, records: Records, files: ColumnFiles) -> None:
        self.schema, self.keys = schema, keys
        self._records, self._files = records, files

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
        return self._files.load(self.schema, segment, column)

    def check_key_files(self, pieces: Pieces) -> None:
        """Keys are read from the catalog, but a damaged copy of them should not go unnoticed."""
        for segment in pieces.segments if self.schema.key_stem else ():
            self._files.check(self.schema, segment, self.schema.key_stem or "")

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
        return self.segments(int(period_starts(first, period)), last)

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
        for partition in partitions_of(segments):
            found = [(s, r) for s in partition if len(r := self._ranges(s, wanted, selection))]
            if near and (time := self.schema.time):
                found = [(s, around(r, self.load(s, time).numbers, near)) for s, r in found]
            if len(found) == 1:
                yield Pieces([found[0][0]], found[0][1])
            elif found:
                yield self._interleave(found)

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
        ranges, (low, high) = key_ranges(segment, wanted), spans[first]
        inside = coarse(low - 1, time.dtype) < segment.first_time
        inside &= coarse(high + 1, time.dtype) > segment.last_time
        if inside or not len(ranges):
            return ranges
        return within_spans(ranges, self.load(segment, time).numbers, spans[first:last])

    def check_runs(self, segment: Segment) -> None:
        # Kernels trust these numbers with memory.
        if segment.keys_needed > max(len(self.keys), 1):
            raise StoreError(
                f"the catalog is damaged at segment {segment.id} of {self.schema.name!r}"
            )

    def _interleave(self, found: list[tuple[Segment, np.ndarray]]) -> Pieces:
        time, key = self.schema.time, self.schema.key
        segments = [segment for segment, _ in found]
        for position, (_, ranges) in enumerate(found):
            ranges[:, SEGMENT] = position
        ranks = self.keys.ranks(key.dtype) if key else np.zeros(1, np.int64)
        times = [self.load(segment, time).numbers for segment in segments] if time else None
        return Pieces(segments, interleaved(np.concatenate([r for _, r in found]), ranks, times))

    def frame(self, partitions: Iterable[Pieces], columns: Sequence[Column]) -> pl.DataFrame:
        """The columns are named by stem."""
        chunks: dict[Column, list[pa.Array]] = {c: [] for c in columns if c != self.schema.key}
        runs, partitions = [np.empty((0, 4), np.int64)], list(partitions)
        self._afford_frame(partitions, columns)
        for pieces in partitions:
            runs.append(pieces.ranges)
            extract = _Extractor(pieces)
            for column, arrays in chunks.items():
                arrays += extract([self.load(segment, column).array for segment in pieces.segments])
            if self.schema.key in columns:
                self.check_key_files(pieces)
        return pl.DataFrame(
            {
                column.stem: _series(chunks[column], column)
                if column in chunks
                else self._key_series(np.concatenate(runs), column)
                for column in columns
            }
        )

    def _afford_frame(self, partitions: list[Pieces], columns: Sequence[Column]) -> None:
        segments = [segment for pieces in partitions for segment in pieces.segments]
        if fits(32 * len(columns) * sum(segment.rows for segment in segments)):
            return
        size = 0
        for pieces in partitions:
            first, rows = pieces.segments[0], pieces.rows
            is_long = rows >= 100 * _ROWS_WORTH_A_SLICE * len(_Extractor.runs_of(pieces)[0])
            for column in columns:
                is_a_view = is_long and not first.is_compressed and column != self.schema.key
                size += rows * (16 if column.dtype == pl.String else 0 if is_a_view else 8)
        afford_peak(size, "the result", TooLarge.FOR_A_RESULT)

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
                arrays = [
                    self._files.verified(self.schema, segment, column) for segment in segments
                ]
                columns[column.stem] = _series(arrays, column)
        return pl.DataFrame(columns)

    def slices_of(self, segment: Segment, rows: int) -> Iterator[pl.DataFrame]:
        """As `in_order_of_arrival`, so many rows at a time."""
        self.check_runs(segment)
        schema, runs = self.schema, key_ranges(segment, None)
        stored = [column for column in schema.columns if column != schema.key]
        arrays = {column: self._files.verified(schema, segment, column) for column in stored}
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


def _series(arrays: list[pa.Array], column: Column) -> pl.Series:
    if not arrays:
        return pl.Series(dtype=column.dtype)
    if len(arrays) == 1:
        return from_arrow(arrays[0])
    if sum(map(len, arrays)) < 100 * _ROWS_WORTH_A_SLICE * len(arrays):
        return from_arrow(pa.concat_arrays(arrays))
    return pl.concat(map(from_arrow, arrays), rechunk=False)


class _Extractor:
    """Takes a partition's selected rows from the arrays of any one column."""

    @staticmethod
    def runs_of(pieces: Pieces) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The segment, start and length of each stretch of consecutive rows."""
        ranges = pieces.ranges
        apart = (ranges[1:, START] != ranges[:-1, STOP]) | (
            ranges[1:, SEGMENT] != ranges[:-1, SEGMENT]
        )
        segments, starts = ranges[np.append(True, apart), :STOP].T
        return segments, starts, ranges[np.append(apart, True), STOP] - starts

    def __init__(self, pieces: Pieces) -> None:
        segments, starts, lengths = self.runs_of(pieces)
        self._slices, self._rows = [], None
        if len(starts) <= 1 + lengths.sum() // _ROWS_WORTH_A_SLICE:
            self._slices = list(
                zip(segments.tolist(), starts.tolist(), lengths.tolist(), strict=True)
            )
        else:
            firsts = offsets_of([segment.rows for segment in pieces.segments])
            self._rows = pl.Series(row_numbers(firsts[segments] + starts, lengths)).to_arrow()

    def __call__(self, arrays: list[pa.Array]) -> list[pa.Array]:
        if self._rows is not None:
            return pa.chunked_array(arrays).take(self._rows).chunks
        return [arrays[segment].slice(start, length) for segment, start, length in self._slices]
