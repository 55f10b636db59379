"""Consecutive small partitions, read as one segment whose columns are held in memory.

A query then pays nothing for each of them, and has no files to check. The catalog alone decides
where a row lies in its bundle.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ..engine.arrays import offsets_of
from ..engine.errors import Error
from ..engine.parallel import stop_flag
from ..engine.ticks.gathering import Slices
from ..engine.ticks.search import Ranges
from .files import ColumnData, Stack
from .pieces import Layout, Selection
from .schema import Column
from .segments import Segment, partitions_of

if TYPE_CHECKING:
    from .reader import StoredTable

# Fewer cost a query less than its other work.
FEWEST_SEGMENTS = 8
_MOST_PARTITIONS, _MOST_SPANS, _BYTES_A_MEMBER = 1024, 4, 1024
# The files of a tiny segment are read whole in any case. A small one is copied if its keys have to
# be brought together, which is worth keeping if all of them are wanted.
TINY_ROWS, SMALL_ROWS = 8192, 100_000

Partition = list[Segment]


@dataclass(frozen=True, eq=False)
class Bundle(Segment):
    """Unless it is `by_key`, it keeps the table's order, and so a key has many runs."""

    members: tuple[Segment, ...]
    by_key: bool
    # Its rows among those of the members.
    sources: Slices
    reading: Lock = field(default_factory=Lock)

    @classmethod
    def of(cls, members: Sequence[Segment], ranks: np.ndarray, by_key: bool) -> "Bundle":
        """Their runs have been checked, and none has a row before the last of an earlier one."""
        firsts, runs = offsets_of([m.rows for m in members]), [len(m.codes) for m in members]
        codes = np.concatenate([member.codes for member in members])
        starts = np.concatenate([m.bounds[:-1] for m in members]) + firsts[:-1].repeat(runs)
        places = ranks[codes]
        if not by_key:
            places = places + np.repeat([m.partition * len(ranks) for m in members], runs)
        order = np.argsort(places, kind="stable")
        rows = Ranges(starts, np.append(starts[1:], firsts[-1])).of(order)
        sources, codes, bounds = Layout.of(rows, codes[order], firsts, None)
        first, times = members[0], (members[0].first_time, members[-1].last_time)
        segment = first.id, first.partition, sources.count, *times, codes, bounds, {}, None
        return cls(*segment, tuple(members), by_key, sources)

    @cached_property
    def nbytes(self) -> int:
        own = 12 * len(self.codes) + 16 * len(self.sources.ranges.starts)
        return own + sum(member.nbytes for member in self.members)

    def joined(self, arrays: Sequence[pa.Array]) -> pa.Array:
        """A column from those of its members. It shares no memory with them."""
        return pa.concat_arrays(arrays) if self.sources.is_free(1) else self.sources.of(arrays)


def bundled(
    table: "StoredTable",
    segments: list[Segment],
    selection: Selection,
    columns: Iterable[Column],
    most_rows: int,
    by_key: bool,
) -> list[Segment]:
    # Every span is looked for in every run of a bundle.
    if len(segments) < FEWEST_SEGMENTS or len(selection.spans or ()) > _MOST_SPANS:
        return segments
    largest = SMALL_ROWS if by_key and selection.keys is None else TINY_ROWS
    stored = tuple(column for column in columns if column.stem != table.schema.key_stem)
    room = table.files.bundles.capacity // 2  # a join has two sides

    def found() -> tuple[list[Segment], int]:
        groups = list(_grouped(partitions_of(segments), largest, most_rows, table.are_in_turn))
        small = (each for some, is_bundle in groups if is_bundle for each in some)
        if _bytes_of(small, stored) >= room:
            return segments, 0
        parts = ([_bundle(table, some, by_key)] if joins else some for some, joins in groups)
        result = list(chain.from_iterable(parts))
        return result, sum(each.nbytes for each in result if isinstance(each, Bundle))

    return table.kept((stored, room, largest, most_rows, by_key), segments, found)


def held(table: "StoredTable", bundle: Bundle, column: Column) -> Stack:
    """Its column, from the cache or else from its members' files."""
    files, members = table.files, bundle.members

    def array_of(member: Segment) -> pa.Array:
        array = files.passing(table.schema, member, column)
        return table.load(member, column).array if array is None else array

    def read() -> tuple[Stack, int]:
        if stop_flag()[0]:
            raise Error("interrupted")
        with files.turn_at_tiny_files if members[0].is_tiny else nullcontext():
            arrays = list(map(array_of, members))
        size = (array := bundle.joined(arrays)).get_total_buffer_size()
        return Stack([ColumnData(array, size)]), size + _BYTES_A_MEMBER * len(members)

    with bundle.reading:
        return files.bundles.get((column, table.schema.key, bundle.by_key, members), read)


def _bundle(table: "StoredTable", members: list[Segment], by_key: bool) -> Bundle:
    def made() -> tuple[Bundle, int]:
        for member in members:
            table.check_runs(member)
            table.files.check(table.schema, member, table.schema.key_stem or "")
        return (bundle := Bundle.of(members, table.ranks, by_key)), bundle.nbytes

    return table.kept(("bundle", by_key), members, made)


def _bytes_of(segments: Iterable[Segment], columns: Sequence[Column]) -> int:
    return sum(
        record.size if (record := segment.files.get(column.stem)) else 8 * segment.rows
        for segment in segments
        for column in columns
    )


def _grouped(
    partitions: list[Partition],
    largest: int,
    most_rows: int,
    are_in_turn: Callable[[list[Segment]], bool],
) -> Iterator[tuple[list[Segment], bool]]:
    """All the segments in groups, each with whether it should be a bundle."""
    waiting: list[Partition] = []
    for partition in partitions:
        rows = sum(segment.rows for segment in partition)
        # Appends are still coming to it, and each would have its bundle made again.
        is_open = partition is partitions[-1] and partition[-1].inline is not None
        is_small = rows < min(largest * len(partition), most_rows) and not is_open
        suits = is_small and are_in_turn(partition) and not any(s.is_compressed for s in partition)
        if waiting and not (suits and are_in_turn([waiting[-1][-1], partition[0]])):
            yield from _halved(waiting, most_rows)
            waiting = []
        if suits:
            waiting.append(partition)
        else:
            yield partition, False
    if waiting:
        yield from _halved(waiting, most_rows)


def _halved(partitions: list[Partition], most_rows: int) -> Iterator[tuple[list[Segment], bool]]:
    """It cuts at the roundest day, so that queries of other times share all but their ends."""
    segments = [segment for partition in partitions for segment in partition]
    if len(partitions) <= _MOST_PARTITIONS and sum(each.rows for each in segments) <= most_rows:
        yield segments, len(segments) > 1
        return
    days = [partition[0].partition % 2**32 for partition in partitions]
    changes = [before ^ after for before, after in pairwise(days)]
    cut = changes.index(max(changes)) + 1
    yield from _halved(partitions[:cut], most_rows)
    yield from _halved(partitions[cut:], most_rows)
