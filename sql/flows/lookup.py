"""The right side of a join by time: finding its rows for the keys of a batch on the left."""

import threading
from collections.abc import Callable, Set
from functools import cache, lru_cache, partial
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.budget import thread_count
from ...engine.frozen import frozen
from ...engine.limits import afford, room, rows_at_once
from ...engine.ticks.columns import array_of, present
from ...engine.ticks.equality import words_to_match
from ...engine.ticks.gathering import Chosen
from ...engine.ticks.scattered import by_values
from ...engine.ticks.search import Ranges
from ...engine.ticks.words import LOWEST, Unfit
from ...partitions.batches import Batch, as_series
from ...partitions.cutting import even_cuts, rows_by_key
from ...partitions.keys import Keys
from ...partitions.pieces import Span
from ...partitions.reader import partitions_of
from ...partitions.segments import Segment, time_bounds
from ...partitions.spilling import mapped
from .calls import Arrays
from .flow import Flow
from .probes import Grouped, Probe, grouped
from .right_runs import RightRuns, stored_runs
from .running import Run

# A value's 8 bytes as it is read, in order, and among those that sorting works on.
_BYTES_A_VALUE = 24
_FEWEST_ROWS = 4096
_UNKNOWN = -2
# The first and the last of some consecutive partitions.
Places = tuple[int, int]


class Equal(NamedTuple):
    left: str
    right: str
    nulls_match: bool = False


@frozen
class Pairing:
    """Which rows of a flow that keeps no state belong with a row on the left."""

    right: Flow
    keys: tuple[Equal, ...]
    left_time: str
    left_tick: int
    # Whether each key's rows on the left are in order of `left_time`.
    is_in_order: bool

    @property
    def left_columns(self) -> set[str]:
        return {self.left_time, *(key.left for key in self.keys)}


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
        self._own = next((i for i, key in enumerate(self._keys) if key.right == right.key), None)
        # Whether the right side's runs are the groups.
        self._is_plain = [key.right for key in self._keys] == ([right.key] if right.key else [])
        self.wanted = {*wanted, self.time} - ({right.key} if self._own is not None else set())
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
        self._others = [key for place, key in enumerate(self._keys) if place != self._own]
        self._known: dict[Keys, np.ndarray] = {}
        self._row_bytes = _BYTES_A_VALUE * (len(self.wanted) + len(self._keys) + 1)

    @property
    def joins_own_key(self) -> bool:
        return self._own is not None

    def probe(self, batch: Batch) -> Probe:
        time, names = self._pairing.left_time, [key.left for key in self._keys]
        if not names and self._pairing.is_in_order and batch.key:
            names = [batch.key.name]  # which spares the sorting
        rows = grouped(batch, names, time, self._pairing.is_in_order)
        codes, others = self._codes_of(batch, rows), []
        if self._others or batch[time].null_count:
            chosen = rows.firsts()
            others = [chosen.of([batch[key.left]]) for key in self._others]
            strict = [a for a, key in zip(others, self._others, strict=True) if not key.nulls_match]
            for each in [chosen.of([batch[time]]), *strict]:
                codes[~present(each)] = -1
        return Probe(rows.order, rows.times, Ranges.between(rows.offsets), codes, others)

    def _codes_of(self, batch: Batch, rows: Grouped) -> np.ndarray:
        """The right table's codes for the keys of those groups."""
        if self._own is None:
            return np.zeros(len(rows.offsets) - 1, np.int64)
        name = self._keys[self._own].left
        if not batch.key or name != batch.key.name:
            return self._codes(as_series(rows.firsts().of([batch[name]])).cast(pl.String).to_list())
        if (keys := batch.key.keys) not in self._known:
            self._known[keys] = np.full(len(keys), _UNKNOWN)
        known, codes = self._known[keys], rows.codes(batch)
        if len(new := codes[known[codes] == _UNKNOWN]):
            known[new] = self._codes(list(map(keys.texts.__getitem__, new.tolist())))
        return known[codes]

    def _codes(self, texts: list[Any]) -> np.ndarray:
        assert self._own is not None
        known, nulls_match = self._pairing.right.table.keys.codes, self._keys[self._own].nulls_match
        codes = np.fromiter(map(known.get, texts, repeat(-1)), np.int64, len(texts))
        if not nulls_match and None in known:
            codes[codes == known[None]] = -1
        if self.run.wanted is not None and known:
            codes[~self.run.wanted[codes]] = -1
        return codes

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
        return self.joins_own_key and self._lies_ready(self._segments(places))

    def in_place(self, places: Places, probe: Probe, active: np.ndarray) -> RightRuns | None:
        """The files that have rows for the `active` groups, if any do."""
        wanted, table = self._keys_for(probe, active), self._pairing.right.table
        assert wanted is not None
        return stored_runs(table, self.run, self._segments(places), wanted, self.time)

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
            if stretch is None and self._takes_most(segments, wanted):
                rows = self._whole(places, None)()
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
            [firsts.of([batch[key.right]]) for key in self._others],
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
