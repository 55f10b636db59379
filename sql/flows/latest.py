"""The latest rows of each key, read from the newest partition back and no further than need be."""

from collections.abc import Iterator, Set
from dataclasses import replace
from itertools import groupby

import numpy as np

from ...engine.frozen import frozen
from ...engine.limits import rows_at_once
from ...engine.ticks.columns import present, words_of
from ...engine.ticks.equality import words_to_match
from ...engine.ticks.picks import end_rows
from ...engine.ticks.scattered import by_values
from ...partitions.batches import Batch, merged
from ...partitions.cutting import few_at_a_time
from ...partitions.pieces import CODE, Pieces, Selection
from ...partitions.reader import partitions_of
from ...partitions.segments import Segment
from .flow import Flow, Step, Worker
from .routes import MOST_RANGES_KEPT
from .running import Run


def latest_rows(flow: Flow, present: tuple[str, ...]) -> Flow:
    """Each key's last row, and its last in which each of the `present` columns is not NULL.

    `flow` keeps no state. The result reads no rows itself: its one step does.
    """
    return replace(
        flow, selection=Selection(flow.selection.keys, ()), steps=(_Latest(flow, present),)
    )


@frozen
class _Latest(Step):
    flow: Flow
    present: tuple[str, ...]

    keeps_state = gives_keys_whole = True

    def for_keys(self, keys: frozenset[str | None] | None) -> Step:
        return replace(self, flow=self.flow.narrowed(Selection(keys)))

    def needs(self, wanted: Set[str]) -> Set[str]:
        return set()

    def worker(self, wanted: Set[str]) -> Worker:
        run = Run(self.flow, {*wanted, *self.present})
        if not (self.flow.steps or self.present):
            return lambda *_: merged(self._last_rows(run, len(wanted)) or [run.rows_of([], None)])
        return lambda *_: merged(
            self._found(run, wanted)[::-1] or [run.rows_of([], None).only(wanted)]
        )

    def _lacking(self, run: Run, count: int) -> np.ndarray:
        lacking = np.ones((count, max(len(self.flow.table.keys), 1)), np.bool_)
        return lacking if run.wanted is None or not len(run.wanted) else lacking & run.wanted

    def _last_places(self, run: Run, width: int) -> tuple[list[Pieces], bool]:
        """All are found first, so that small partitions can be read together."""
        table, selection = self.flow.table, self.flow.selection
        found, lacking = dict[int, Pieces](), self._lacking(run, 1)
        is_known = np.count_nonzero(lacking) <= MOST_RANGES_KEPT
        for segments, keys in _newest_first(run.segments, lacking):
            last = table.select_together(segments, keys, selection).last_rows
            found[segments[0].partition], lacking[0, last.ranges[:, CODE]] = last, False
            is_known = is_known and table.is_in_catalog(segments, selection)
        segments = [segment for each in found.values() for segment in each.segments]
        together = map(partitions_of, few_at_a_time(segments, rows_at_once(width), width))
        return [Pieces.joined([found[p[0].partition] for p in some]) for some in together], bool(
            is_known
        )

    def _last_rows(self, run: Run, width: int) -> list[Batch]:
        batches = []
        for places in run.route.kept("last", lambda: self._last_places(run, width)):
            batch = run.rows_in(places)
            # A slice would keep its whole segment while the others are read.
            batches.append(batch.at(np.arange(batch.rows)) if batches else batch)
        return batches

    def _found(self, run: Run, wanted: Set[str]) -> list[Batch]:
        found, lacking = [], self._lacking(run, 1 + len(self.present))
        for segments, keys in _newest_first(run.segments, lacking):
            is_free = len(segments) == 1 and not self.flow.steps
            batch, kept = run.rows_of(segments, None if is_free else keys), []
            for name, lacks in zip((None, *self.present), lacking, strict=True):
                has_nulls = name and batch[name].null_count
                rows = end_rows(
                    batch.runs, True, present(batch[name]) if name and has_nulls else None
                )
                kept.append(rows[(rows >= 0) & lacks[batch.codes]])
                lacks[batch.codes[rows >= 0]] = False
            rows = np.unique(np.concatenate(kept)) if self.present else kept[0]
            found.append(batch.only(wanted).at(rows))
        return found


def _newest_first(
    segments: list[Segment], lacking: np.ndarray
) -> Iterator[tuple[list[Segment], np.ndarray]]:
    """Of each partition, the segments that have keys which are still `lacking`, and those keys."""
    for _, partition in groupby(reversed(segments), lambda segment: segment.partition):
        if not (keys := np.logical_or.reduce(lacking)).any():
            return
        if some := [segment for segment in partition if keys.take(segment.codes).any()]:
            yield some[::-1], keys


@frozen
class Unbeaten(Step):
    """Of rows in no order, it drops those that a later time of their key beats in their batch."""

    key: str
    time: str

    is_row_wise = False  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    def needs(self, wanted: Set[str]) -> Set[str]:
        return {*wanted, self.key, self.time}

    def worker(self, wanted: Set[str]) -> Worker:
        def unbeaten(batch: Batch, _: bool) -> Batch:
            if not batch.rows or (times := batch[self.time]).null_count:
                return batch
            groups, _firsts = by_values([(words_to_match([batch[self.key]]), False)], batch.rows)
            return batch.only(wanted).at(groups.rows_at_highest(words_of(times)))

        return unbeaten
