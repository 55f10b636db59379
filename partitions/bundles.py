"""Consecutive small partitions, read as one segment whose columns are held in memory.

A query then pays nothing for each of them, and has no files to check. The catalog alone decides
where a row lies in its bundle.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from threading import Lock

import numpy as np
import pyarrow as pa

from ..engine.arrays import offsets_of
from ..engine.ticks.gathering import Slices
from ..engine.ticks.search import Ranges
from .pieces import Layout
from .schema import Column
from .segments import Segment

# Fewer cost a query less than its other work.
FEWEST_SEGMENTS = 8
_MOST_PARTITIONS = 1024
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


def bytes_of(segments: Iterable[Segment], columns: Sequence[Column]) -> int:
    return sum(
        record.size if (record := segment.files.get(column.stem)) else 8 * segment.rows
        for segment in segments
        for column in columns
    )


def grouped(
    partitions: list[Partition],
    largest: int,
    most_rows: int,
    are_in_turn: Callable[[list[Segment]], bool],
) -> Iterator[tuple[list[Segment], bool]]:
    """All the segments in groups, each with whether it should be a bundle."""
    held: list[Partition] = []
    for partition in partitions:
        rows = sum(segment.rows for segment in partition)
        # Appends are still coming to it, and each would have its bundle made again.
        is_open = partition is partitions[-1] and partition[-1].inline is not None
        is_small = rows < min(largest * len(partition), most_rows) and not is_open
        suits = is_small and are_in_turn(partition) and not any(s.is_compressed for s in partition)
        if held and not (suits and are_in_turn([held[-1][-1], partition[0]])):
            yield from _halved(held, most_rows)
            held = []
        if suits:
            held.append(partition)
        else:
            yield partition, False
    if held:
        yield from _halved(held, most_rows)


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
