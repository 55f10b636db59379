"""The as-of join: a merge with the right side's partitions, from the nearest in time outwards."""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Set

import numpy as np
import pyarrow as pa

from ...engine.arrays import offsets_of
from ...engine.frozen import frozen
from ...engine.ticks.columns import flags_of
from ...engine.ticks.gathering import Chosen, row_numbers
from ...engine.ticks.nearest import (
    EMPTY_FROM,
    GAP_HIGH,
    GAP_LOW,
    GROUP_WORDS,
    NEAREST,
    Search,
    give_up,
    match_nearest,
    next_partitions,
    start_groups,
)
from ...engine.ticks.search import Limits, Ranges
from ...engine.ticks.sources import Sources
from ...engine.ticks.words import empty
from ...partitions.batches import Batch
from ...partitions.pieces import Span
from .flow import Step, Worker
from .lookup import Lookup, Places
from .pairing import Pairing
from .pieces import batch_rows, is_worth_a_batch
from .probes import Probe
from .right_runs import RightRuns, runs_of_groups

# By then, few groups are left to look up, and none has found a gap of its own.
_TURNS_BEFORE_GAPS = 2
_TURNS_KEPT_MAPPED = 4


@frozen
class AsOf(Step):
    """Of the rows from `first` to `last` nanoseconds after a row's time, the latest or earliest.

    The end that it looks towards is None if there is no tolerance.
    """

    pairing: Pairing
    first: int | None
    last: int | None
    looks_back: bool
    # The name of each copy, and of the right side's column.
    copies: Mapping[str, str]
    found: str

    @property
    def adds(self) -> Set[str]:
        return {self.found, *self.copies}

    def needs(self, wanted: Set[str]) -> Set[str]:
        return (wanted - self.adds) | self.pairing.left_columns

    def worker(self, wanted: Set[str]) -> Worker:
        copies = {new: old for new, old in self.copies.items() if new in wanted}
        lookup = Lookup(self.pairing, set(copies.values()))
        matcher, ticks = (
            Matcher(lookup, self.looks_back),
            (self.pairing.left_tick, self.pairing.right.tick),
        )

        def join(batch: Batch, _: bool) -> Batch:
            probe = self.pairing.probe(batch)
            ends = (self.last, None if self.first is None else self.first - 1)
            near, far = (
                None if shift is None else Limits.of(probe.times, ticks[0], shift, ticks[1])
                for shift in (ends if self.looks_back else reversed(ends))
            )
            assert near is not None
            chosen, arrays = matcher.match(probe, near, far, set(copies.values()))
            columns = {self.found: flags_of(chosen.found)} if self.found in wanted else {}
            copied = dict(
                zip(arrays, chosen.of_each([*map(Sources, arrays.values())]), strict=True)
            )
            for new, old in copies.items():
                if old in copied:
                    columns[new] = copied[old]
                elif key := lookup.run.key:
                    codes = np.repeat(np.maximum(probe.codes, 0), probe.groups.lengths)
                    columns[new] = key.array(_in_batch_order(codes, probe), chosen.found)
            return batch.beside(columns)

        return join


def _in_batch_order(values: np.ndarray, probe: Probe) -> np.ndarray:
    if probe.order is None:
        return values
    out = empty(len(values))
    out[probe.order] = values
    return out


class Matcher:
    def __init__(self, lookup: Lookup, looks_back: bool) -> None:
        self._lookup, self._looks_back = lookup, looks_back
        sizes, width = lookup.sizes if looks_back else lookup.sizes[::-1], len(lookup.wanted) + 1
        ends = (lookup.firsts, lookup.lasts)
        # A small partition is read with those before it, as far as the waiting rows reach.
        before, places = offsets_of(sizes), np.arange(len(sizes))
        fitting = np.minimum(before.searchsorted(before[1:] - batch_rows(width)), places)
        firsts = np.where(is_worth_a_batch(sizes, width), places, fitting)
        self._partitions = np.array([*(ends if looks_back else ~np.flip(ends)), firsts], np.int64)
        # For some keys, a stretch of partitions (low, high] that holds none of their rows. Without
        # it, a key that the right side lacks would have every batch search all partitions.
        self._gaps: dict[Hashable, tuple[int, int]] = {}

    def match(
        self, probe: Probe, near: Limits, far: Limits | None, names: Set[str]
    ) -> tuple[Chosen, dict[str, list[pa.Array]]]:
        """For each row of the probe's batch, its match among the rows of a column's arrays."""
        groups = empty(GROUP_WORDS * len(probe.codes)).reshape(-1, GROUP_WORDS)
        start_groups(*probe.groups, probe.codes, len(self._lookup.sizes), groups)
        tolerance, active = far or Limits(near.times[:0], 0), np.empty(len(groups), np.bool_)
        search = Search(groups, *near, *tolerance, self._looks_back, active)
        rows, base = empty(len(probe.times)), 0
        arrays: dict[str, list[pa.Array]] = {name: [] for name in names & self._lookup.wanted}
        for turn, runs in enumerate(self._runs(probe, search)):
            columns, count = {name: runs.columns[name] for name in arrays}, runs.rows
            keeps_all = turn < (_TURNS_KEPT_MAPPED if runs.are_mapped else 1)
            before = None if keeps_all else search.waiting.lengths
            match_nearest(runs.sources, search, probe.codes, runs.code_count, base, rows)
            if before is not None:  # keep only what matched, lest many partitions be held at once
                settled = self._settled(search.waiting, before)
                settled = settled[rows[settled] >= 0]
                chosen, count = Chosen(rows[settled] - base), len(settled)
                columns = {name: [chosen.of(each)] for name, each in columns.items()}
                rows[settled] = np.arange(base, base + count)
            for name, each in columns.items():
                arrays[name] += each
            base += count
        are_found = not give_up(groups, rows) and far is None
        chosen = Chosen(_in_batch_order(rows, probe), are_found)
        return chosen, {n: each or [self._lookup.no_rows()[n]] for n, each in arrays.items()}

    def _settled(self, waiting: Ranges, lengths_before: np.ndarray) -> np.ndarray:
        lengths = lengths_before - waiting.lengths
        return row_numbers(waiting.stops if self._looks_back else waiting.starts - lengths, lengths)

    def _runs(self, probe: Probe, search: Search) -> Iterator[RightRuns]:
        """The partitions that may hold a match for the rows that are still waiting."""
        lookup, groups, active = self._lookup, search.groups, search.active
        final, gaps = len(lookup.sizes) - 1, empty(3 * len(groups)).reshape(-1, 3)
        for turn in itertools.count():
            if self._gaps and turn == _TURNS_BEFORE_GAPS:
                left = np.flatnonzero((groups[:, NEAREST] >= 0) & (search.waiting.lengths > 0))
                known = [self._gaps.get(name, (-1, -1)) for name in probe.names(left)]
                groups[left, GAP_LOW : GAP_HIGH + 1] = np.reshape(known, (-1, 2))
            first, last, found = next_partitions(self._partitions, search, gaps)
            if found:
                names, ends = probe.names(gaps[:found, 0].copy()), gaps[:found, 1:].tolist()
                self._gaps.update(zip(names, map(tuple, ends), strict=True))
            if last < 0:
                return
            places = (first, last) if self._looks_back else (final - last, final - first)
            if lookup.is_searched_in_place(places):
                yield from filter(None, [lookup.in_place(places, probe, active)])
            elif stretches := lookup.stretches(places, probe, active):
                groups[active, EMPTY_FROM] = -1  # for all that it knows, since it passes some by
                yield from self._in_stretches(places, stretches, probe, search)
            elif (part := lookup.part(places, probe, active, search.span)).groups.lengths.any():
                yield runs_of_groups(*part, lookup.time)

    def _in_stretches(
        self, places: Places, stretches: list[Span], probe: Probe, search: Search
    ) -> Iterator[RightRuns]:
        """Those of a partition that is too large to take whole, the nearest first."""
        active = search.active
        for stretch in reversed(stretches) if self._looks_back else stretches:
            active &= search.waiting.lengths > 0
            if not active.any():
                return
            low, high = span = search.span()
            if stretch[0] <= high if self._looks_back else stretch[1] > low:
                part = self._lookup.part(places, probe, active, lambda s=span: s, stretch)
                if part.groups.lengths.any():
                    yield runs_of_groups(*part, self._lookup.time)
