"""The steps that take batches through a `Grouping`, and which of them a flow needs."""

from collections.abc import Set
from dataclasses import replace
from functools import partial

import numpy as np

from ...engine.frozen import frozen
from ...engine.ticks.columns import array_of
from ...partitions.batches import Batch
from ...partitions.cutting import has_long_run
from ...partitions.pieces import Selection
from ...partitions.reader import partitions_of
from ...partitions.segments import time_bounds
from .buckets import Buckets
from .calls import outputs_of
from .feeds import Feed
from .flow import Flow, Step, Types, Worker
from .groups import Grouping
from .held import Held


def grouped(flow: Flow, grouping: Grouping, types: Types) -> Flow:
    """`types` are those of the calls' results."""
    is_whole = grouping.by_key and _within_partitions(flow, grouping.buckets)
    if is_whole:
        flow = flow.resting_on(partial(_within_partitions, buckets=grouping.buckets))
    if is_whole or all(call.merger for call in grouping.calls):
        flow, feed = Feed.taken_from(flow, grouping.calls)
        grouping = replace(grouping, feed=feed)
        parts = _Summarise(grouping), _Join(grouping)
        steps = (_WholeGroups(grouping, keeps_state=False),) if is_whole else parts
    else:
        steps = (_WholeGroups(grouping),)
    return grouping.with_its_columns(replace(flow, steps=flow.steps + steps), types)


def _within_partitions(flow: Flow, buckets: Buckets | None) -> bool:
    """Whether no bucket has rows in two partitions."""
    if buckets is None or not flow.is_row_wise or not flow.table.schema.id:
        return False
    partitions = partitions_of(flow.table.candidates(flow.selection))
    wanted = flow.table.keys.marked(flow.selection.keys)
    if any(has_long_run(flow.table, partition, wanted) for partition in partitions):
        return False  # it will be cut by time
    firsts, lasts = time_bounds(partitions, flow.types[buckets.time])
    times = array_of(
        np.column_stack([lasts[:-1], firsts[1:]]).ravel(),
        flow.schema.column(buckets.time).arrow_type,
        np.True_,
    )
    offsets, _ = buckets.split(Batch.of_one_run({buckets.time: times}, len(times)))
    return bool(np.isin(np.arange(1, len(times), 2), offsets).all())


@frozen
class _GroupStep(Step):
    grouping: Grouping

    is_row_wise = False  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    @property
    def shrinks(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.grouping.by_key and self.grouping.buckets is not None

    @property
    def skims(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        grouping = self.grouping
        has_work = grouping.buckets or grouping.feed.steps
        return not has_work and all(call.skims for call in grouping.calls)

    @property
    def streams(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return not self.keeps_state and self.grouping.feed.folder(self.grouping.calls).takes_all

    @property
    def spans_files(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.streams and not self.grouping.buckets

    @property
    def reads_in_place(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.grouping.reads_in_place

    @property
    def gives_keys_whole(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.keeps_state and self.grouping.buckets is None

    def times_for(self, times: Selection) -> Selection | None:
        return self.grouping.buckets and self.grouping.buckets.times_for(times)

    def needs(self, wanted: Set[str]) -> Set[str]:
        return self.grouping.needs(wanted)


class _Summarise(_GroupStep):
    """Each batch's part of each group, which any thread can do in any order."""

    shrinks = False  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    def worker(self, wanted: Set[str]) -> Worker:
        grouping, calls = self.grouping, self.grouping.used(wanted)

        def summarise(batch: Batch, _: bool) -> Batch:
            if grouping.by_key:
                return grouping.summaries(batch, calls)
            return grouping.across_keys(batch, calls)

        return summarise


class _Join(_GroupStep):
    keeps_state, is_costly = True, False

    @property
    def merges_lanes(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return not self.grouping.by_key

    def times_for(self, times: Selection) -> Selection:
        return times

    def needs(self, wanted: Set[str]) -> Set[str]:
        label, calls = self.grouping.label, self.grouping.used(wanted)
        return outputs_of(calls) | ({label.name} if label else set())

    def worker(self, wanted: Set[str]) -> Worker:
        grouping, calls = self.grouping, self.grouping.used(wanted)
        buckets = grouping.by_label if grouping.by_key else None
        held = Held(buckets, None if buckets else partial(grouping.folded, calls=calls))

        def join(batch: Batch, is_last: bool) -> Batch | None:
            if is_last and held.is_unused:
                return grouping.results(batch, calls)
            parts = held.whole_groups(batch, is_last)
            if parts and buckets:
                parts = grouping.joined(parts, calls)
            return parts and grouping.results(parts, calls)

        return join


@frozen
class _WholeGroups(_GroupStep):
    """For groups that each batch holds whole, or that have to be gathered, as for a median."""

    keeps_state: bool = True

    @property
    def gathers(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.gives_keys_whole

    def worker(self, wanted: Set[str]) -> Worker:
        grouping, calls = self.grouping, self.grouping.used(wanted)
        held, inputs = Held(grouping.buckets), self.needs(wanted)

        def summarise(batch: Batch, is_last: bool) -> Batch | None:
            is_whole = not self.keeps_state or (is_last and held.is_unused)
            rows = batch if is_whole else held.whole_groups(batch.read(), is_last)
            if rows and not grouping.by_key:
                rows = grouping.as_one_run(rows, inputs)
            return rows and grouping.results(grouping.summaries(rows, calls), calls)

        return summarise
