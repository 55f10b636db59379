"""The right side of a join by time: finding its rows for the keys of a batch on the left."""

import threading
from collections.abc import Callable, Set
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.budget import thread_count
from ...engine.limits import afford, room, rows_at_once
from ...engine.ticks.columns import array_of
from ...engine.ticks.equality import words_to_match
from ...engine.ticks.gathering import Chosen
from ...engine.ticks.scattered import by_values
from ...engine.ticks.search import Ranges
from ...engine.ticks.words import LOWEST, Unfit
from ...partitions.batches import Batch
from ...partitions.cutting import even_cuts, rows_by_key
from ...partitions.pieces import Span
from ...partitions.reader import partitions_of
from ...partitions.segments import Segment, time_bounds
from ...partitions.spilling import mapped
from .calls import Arrays
from .pairing import Pairing
from .probes import Probe, grouped
from .right_runs import RightRuns, stored_runs
from .running import Run

# A value's 8 bytes as it is read, in order, and among those that sorting works on.
_BYTES_A_VALUE = 24
_FEWEST_ROWS = 4096
# The first and the last of some consecutive partitions.
Places = tuple[int, int]


class Part(NamedTuple):
    """Right rows from some partitions, with those of each group in order of time."""

    columns: Arrays
    groups: Ranges


class _Regrouped(NamedTuple):
    """A `Part` with the right side's own groups, and their keys as a `Probe` has them."""

    part: Part
    codes: np.ndarray
    others: list[pa.Array]


class Lookup:
    def __init__(self, pairing: Pairing, wanted: Set[str]) -> None:
        self._pairing, right = pairing, pairing.right
        assert right.time is not None
        self.time, self._keys = right.time, pairing.keys
        self.joins_own_key = pairing.own is not None
        # Whether the right side's runs are the groups.
        self._is_plain = [key.right for key in self._keys] == ([right.key] if right.key else [])
        self.wanted = {*wanted, self.time} - ({right.key} if self.joins_own_key else set())
        self.run = Run(right, self.wanted | {key.right for key in self._keys})
        dtype, segments = right.types[self.time], self.run.route.bundled()
        self.partitions, self.sizes, self.firsts, self.lasts = right.table.kept(
            ("partitions", dtype),
            segments,
            lambda: (_outline(segments, dtype), 128 * len(segments)),
        )
        if dtype == pl.Int64 and LOWEST in self.firsts:
            raise Unfit("no limit can lie before the lowest integer")
        self._whole = lru_cache(3 if not self._keys else thread_count() + 2)(
            lambda places, stretch: _once(partial(self._shared, places, stretch))
        )
        self._cuts: dict[Places, list[Span]] = {}
        # Those of the `_whole` partitions that it still holds.
        self._at_hand = WeakValueDictionary[Places, Callable[[], _Regrouped]]()
        self._mapped: dict[Places, RightRuns] = {}
        self._row_bytes = _BYTES_A_VALUE * (len(self.wanted) + len(self._keys) + 1)

    def _keys_for(self, probe: Probe, active: np.ndarray) -> np.ndarray | None:
        """The marks of the keys to read."""
        if not self.joins_own_key:
            return self.run.wanted
        wanted = np.zeros(len(self._pairing.right.table.keys), np.bool_)
        wanted[probe.codes[active]] = True
        return wanted

    def _segments(self, places: Places) -> list[Segment]:
        return [segment for each in self.partitions[places[0] : places[1] + 1] for segment in each]

    def _lies_ready(self, segments: list[Segment]) -> bool:
        """Whether the runs of the files, one after another, are the groups in order of time."""
        right = self._pairing.right
        if not self._is_plain or right.steps or right.selection.spans is not None:
            return False
        return len(segments) == 1 or (
            self.joins_own_key
            and all(a.last_time < b.first_time for a, b in pairwise(segments))
            and not any(segment.is_compressed for segment in segments)
        )

    def _is_view(self, segments: list[Segment]) -> bool:
        """Whether the whole files cost nothing, and some of their rows a copy."""
        return len(segments) == 1 and self._lies_ready(segments)

    def is_searched_in_place(self, places: Places) -> bool:
        return places in self._mapped or (
            self.joins_own_key and self._lies_ready(self._segments(places))
        )

    def in_place(self, places: Places, probe: Probe, active: np.ndarray) -> RightRuns | None:
        """The files that have rows for the `active` groups, if any do."""
        if runs := self._mapped.get(places):
            return runs
        wanted, segments = self._keys_for(probe, active), self._segments(places)
        assert wanted is not None
        runs = stored_runs(self._pairing.right.table, self.run, segments, wanted, self.time)
        if runs and runs.are_mapped and len(runs.sources) == len(segments):
            # The next batch mostly looks back into them. No thread changes another's dictionary.
            self._mapped = dict([*self._mapped.items()][-thread_count() :]) | {places: runs}
        return runs

    def _most_rows(self) -> int:
        return max(room() // (2 * thread_count() * self._row_bytes), _FEWEST_ROWS)

    def stretches(self, places: Places, probe: Probe, active: np.ndarray) -> list[Span]:
        """Those in which to take the partition's `part`, if it would not fit. Else none."""
        segments, table, most = self._segments(places), self._pairing.right.table, self._most_rows()
        if sum(segment.rows for segment in segments) <= most or self._is_view(segments):
            return []
        wanted = self._keys_for(probe, active)
        if rows_by_key(table, segments, wanted).sum() <= most:
            return []
        if self.joins_own_key:
            return even_cuts(table, segments, wanted, most)
        if places not in self._cuts:
            self._cuts[places] = even_cuts(table, segments, wanted, most)
        return self._cuts[places]

    def part(
        self,
        places: Places,
        probe: Probe,
        active: np.ndarray,
        span: Callable[[], Span],
        stretch: Span | None = None,
    ) -> Part:
        """The rows for the `active` groups, which can all match. The others get none.

        Of a large partition, it may give only those within the `span` and next to it.
        """
        segments, right = self._segments(places), self._pairing.right
        wanted = self._keys_for(probe, active)
        is_large = sum(segment.rows for segment in segments) > rows_at_once()
        if self.joins_own_key and wanted is not None:
            if not any(wanted[segment.codes].any() for segment in segments):
                segments = []
            elif self._is_view(segments):
                wanted = None
        if not self._keys:
            columns, whole = self._whole(places, stretch)().part
            groups = whole.of(np.zeros(len(active), np.int64))
        elif self._is_plain:
            is_copied = wanted is not None or len(segments) > 1
            near = span() if is_large and is_copied else None
            batch = self.run.rows_of(segments, wanted, near, stretch)
            starts, stops = np.zeros((2, len(right.table.keys) + 2), np.int64)
            starts[batch.codes], stops[batch.codes] = batch.runs
            columns, groups = (
                {n: batch[n] for n in self.wanted},
                Ranges(starts, stops).of(probe.codes),
            )
        else:
            if stretch is None and (whole := self._at_hand.get(places)):
                rows = whole()
            elif stretch is None and self._takes_most(segments, wanted):
                self._at_hand[places] = whole = self._whole(places, None)
                rows = whole()
            else:
                rows = self._regrouped(self.run.rows_of(segments, wanted, within=stretch))
            columns, groups = rows.part.columns, self._paired(rows, probe)
        return Part(columns, Ranges(groups.starts * active, groups.stops * active))

    def no_rows(self) -> Arrays:
        batch = self.run.rows_of([], None)
        return {name: batch[name] for name in self.wanted}

    def _takes_most(self, segments: list[Segment], wanted: np.ndarray | None) -> bool:
        """Whether to regroup the whole partition, so that the next batches can use it too."""
        rows = sum(segment.rows for segment in segments)
        if not 0 < rows <= self._most_rows() // 2:
            return False
        return 3 * rows_by_key(self._pairing.right.table, segments, wanted).sum() >= rows

    def _shared(self, places: Places, stretch: Span | None) -> _Regrouped:
        """A stretch waits on the disk, since each batch on the left may want it."""
        batch = self.run.rows_of(self._segments(places), self.run.wanted, within=stretch)
        if not self._keys and len(batch.codes) > 1:
            job = "a join without keys, which sorts its right side by time,"
            afford(self._row_bytes * batch.rows, job, "raise memory_limit")
        rows = self._regrouped(batch)
        columns, groups = rows.part
        if stretch and batch.rows:
            spilled = mapped(pa.RecordBatch.from_pydict(dict(columns)))
            columns = {name: spilled[name] for name in columns}
        groups = groups if self._keys else Ranges.between(np.array([0, batch.rows]))
        return rows._replace(part=Part(columns, groups))

    def _regrouped(self, batch: Batch) -> _Regrouped:
        rows = grouped(batch, [key.right for key in self._keys], self.time, is_in_order=True)
        columns = {name: batch[name] for name in self.wanted}
        if rows.order is not None:
            chosen, time = Chosen(rows.order, are_found=True), columns.pop(self.time)
            columns = {name: chosen.of([array]) for name, array in columns.items()}
            columns[self.time] = array_of(rows.times, time.type, np.True_)
        firsts = rows.firsts()
        return _Regrouped(
            Part(columns, Ranges.between(rows.offsets)),
            rows.codes(batch) if self.joins_own_key else np.zeros(0, np.int64),
            [firsts.of([batch[key.right]]) for key in self._pairing.others],
        )

    def _paired(self, rows: _Regrouped, probe: Probe) -> Ranges:
        """For each of the probe's groups, the right rows that have the same keys."""
        groups = rows.part.groups
        # The right side's groups go first, and so get their own places for numbers.
        columns = [np.append(rows.codes, probe.codes)] if self.joins_own_key else []
        columns += map(words_to_match, zip(rows.others, probe.others, strict=True))
        found, _ = by_values([(each, False) for each in columns], len(columns[0]))
        numbers = np.minimum(found.numbers[len(groups.starts) :], len(groups.starts))
        return Ranges(*(np.append(ends, 0)[numbers] for ends in groups))


def _outline(
    segments: list[Segment], dtype: pl.DataType
) -> tuple[list[list[Segment]], np.ndarray, np.ndarray, np.ndarray]:
    """The partitions, with their rows and their first and last times."""
    partitions = partitions_of(segments)
    sizes = np.array([sum(segment.rows for segment in each) for each in partitions], np.int64)
    return partitions, sizes, *time_bounds(partitions, dtype)


def _once(compute: Callable[[], _Regrouped]) -> Callable[[], _Regrouped]:
    """A thread that asks while another is at it waits for the answer."""
    lock, kept = threading.Lock(), cache(compute)

    def result() -> _Regrouped:
        with lock:
            return kept()

    return result
