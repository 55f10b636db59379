"""GROUP BY the key, a bucket of time, or both. A group's rows lie together: nothing is hashed."""

from collections.abc import Set
from dataclasses import field, replace
from functools import cached_property, partial

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.frozen import frozen
from ...engine.ticks.columns import array_of, states_array, words_of
from ...engine.ticks.scattered import Scattered, by_label, by_rank
from ...partitions.batches import Batch, UnreadBatch, merged
from ...partitions.cutting import has_long_run
from ...partitions.pieces import Selection
from ...partitions.reader import partitions_of
from ...partitions.schema import Column
from ...partitions.segments import time_bounds
from .buckets import Buckets, Split, split
from .calls import Aggregate, Arrays, Call, inputs_of, outputs_of, used
from .feeds import PASSED, Feed
from .flow import Flow, Step, Types, Worker
from .held import Held


@frozen
class Grouping:
    by_key: bool
    buckets: Buckets | None
    # The column that gives each group's bucket.
    label: Column | None
    calls: tuple[Call, ...]
    feed: Feed
    # By the columns that were wanted, for the next run of the plan.
    _used: dict[frozenset[str], list[Call]] = field(default_factory=dict, compare=False)

    @property
    def by_label(self) -> Buckets | None:
        return self.label and Buckets(self.label.name)

    def used(self, wanted: Set[str]) -> list[Call]:
        if (names := frozenset(wanted)) not in self._used:
            self._used[names] = used(self.calls, wanted)
        return self._used[names]

    def needs(self, wanted: Set[str]) -> Set[str]:
        return self.feed.needs(self._inputs(self.used(wanted)))

    def _inputs(self, calls: list[Call]) -> set[str]:
        return inputs_of(calls) | ({self.buckets.time} if self.buckets else set())

    @cached_property
    def _unfed(self) -> "Grouping":
        return replace(self, feed=self.feed.emptied)

    @cached_property
    def _in_place(self) -> Set[str]:
        """The `output` of each call that leaves the rows in their files."""
        calls = () if self.buckets or self.feed.steps else self.calls
        return {call.output for call in calls if call.reads_in_place(self.feed.types)}

    @cached_property
    def reads_in_place(self) -> bool:
        readers = {call.output for call in self.calls if call.inputs}
        return bool(readers) and readers == self._in_place

    def across_keys(self, batch: Batch, calls: list[Call]) -> Batch:
        """One summary for each bucket."""
        if not (self.buckets and self.label):
            whole = Batch({}, np.zeros(1, np.int64), np.array([0, batch.rows]), None)
            if states := self.feed.folder(calls).over_files(batch, whole.offsets):
                return self._with_states(whole, split(None, whole), calls, states)
            rows = batch if self.reads_in_place else batch.read()
            return self.summaries(self.as_one_run(rows, self.feed.needs(inputs_of(calls))), calls)
        batch = batch.read()
        if not self.buckets.are_sparse(batch):
            return self.joined(self.summaries(batch, calls), calls)
        if not (rows := self.feed.rows(batch, self._inputs(calls))).rows:
            return self.joined(self._unfed.summaries(rows, calls), calls)
        return self._scattered(rows, *self.buckets.across_keys(rows), calls)

    def _scattered(
        self, rows: Batch, groups: Scattered, labels: np.ndarray, calls: list[Call]
    ) -> Batch:
        assert self.label is not None
        columns = {n: a for c in calls for n, a in c.summarise_scattered(rows, groups).items()}
        columns[self.label.name] = array_of(labels, self.label.arrow_type, np.True_)
        return Batch.of_one_run(columns, len(labels)).at(np.flatnonzero(groups.sizes))

    def summaries(self, batch: Batch, calls: list[Call]) -> Batch:
        """Of rows that have yet to pass through the feed."""
        if linked := [call for call in calls if call.output in self._in_place]:
            columns = {n: a for c in linked for n, a in c.summarise(batch, batch.offsets).items()}
            if others := [call for call in calls if call.output not in self._in_place]:
                return self.summaries(batch.only(inputs_of(others)), others).beside(columns)
            return Batch(columns, batch.codes, np.arange(len(batch.offsets)), batch.key)
        folder = self.feed.folder(calls)
        if not self.buckets and (states := folder.over_files(batch, batch.offsets)):
            return self._with_states(batch, split(None, batch), calls, states)
        batch = batch.read() if batch.shifts is None else batch
        groups = split(self.buckets, batch)
        if (states := folder(batch, groups.offsets)) is None and self.feed.steps:
            rows = self.feed.rows(batch, inputs := self._inputs(calls))
            rows = rows if self.by_key or self.buckets else self.as_one_run(rows, inputs)
            return self._unfed.summaries(rows, calls)
        return self._with_states(batch, groups, calls, states or {})

    def _with_states(
        self, batch: Batch, groups: Split, calls: list[Call], states: dict[str, np.ndarray]
    ) -> Batch:
        """The summaries, given the states of those calls that were folded."""
        passed = states.pop(PASSED, None)
        folded = {name: states_array(each) for name, each in states.items()}
        if others := [call for call in calls if call.output not in folded]:
            batch = self.feed.rows(batch, inputs_of(others))
        found = self._summaries(batch, groups, others, folded)
        if passed is None or not (self.by_key or self.buckets) or passed[:, 0].all():
            return found
        return found.at(np.flatnonzero(passed[:, 0]))

    def _summaries(self, batch: Batch, groups: Split, calls: list[Call], more: Arrays) -> Batch:
        columns = {n: a for c in calls for n, a in c.summarise(batch, groups.offsets).items()}
        if self.label:
            columns[self.label.name] = array_of(groups.labels, self.label.arrow_type, np.True_)
        return Batch(columns | more, batch.codes, groups.of_keys, batch.key)

    def joined(self, summaries: Batch, calls: list[Call]) -> Batch:
        """With one summary for each group."""
        mergers = [call.merger or call for call in calls]
        if not self.by_key and self.buckets and self.label and summaries.rows:
            labels = words_of(summaries[self.label.name])
            return self._scattered(summaries, *by_label(labels, self.buckets.step), mergers)
        if not self.by_key:
            summaries = self.as_one_run(summaries, summaries.columns.keys())
        return self._summaries(summaries, split(self.by_label, summaries), mergers, {})

    def folded(self, parts: list[Batch], calls: list[Call]) -> Batch:
        """The same for several batches. Keys' states are merged with no need to sort them."""
        key, are_states = parts[0].key, all(isinstance(call, Aggregate) for call in calls)
        if are_states and not (self.by_key or self.buckets):
            states = {c.output: pa.concat_arrays([part[c.output] for part in parts]) for c in calls}
            return self.joined(Batch.of_one_run(states, sum(part.rows for part in parts)), calls)
        if not (self.by_key and key and are_states and any(part.rows for part in parts)):
            return self.joined(merged(parts), calls)
        groups, codes = by_rank(np.concatenate([part.codes for part in parts]), key.ranks)
        states = {c.output: pa.concat_arrays([part[c.output] for part in parts]) for c in calls}
        for call in calls:
            states |= (call.merger or call).summarise_scattered(states, groups)
        return Batch(states, codes, np.arange(len(codes) + 1), key)

    def as_one_run(self, batch: Batch, names: Set[str]) -> Batch:
        if self.buckets:
            return Batch.of_one_run({name: batch[name] for name in names}, batch.rows)
        # Without GROUP BY, even no rows are a group.
        run = np.zeros(1, np.int64), np.array([0, batch.rows]), None
        if self._in_place and isinstance(batch, UnreadBatch) and names <= batch.stored.keys():
            return UnreadBatch({}, *run, batch.stored, batch.stored_rows)
        return Batch({name: batch[name] for name in names}, *run)

    def results(self, summaries: Batch, calls: list[Call]) -> Batch:
        return summaries.beside({n: a for call in calls for n, a in call.finish(summaries).items()})


def grouped(flow: Flow, grouping: Grouping, types: Types) -> Flow:
    """`types` are those of the calls' results."""
    label, key = grouping.label, flow.key if grouping.by_key else None
    ordering: dict[str, pl.DataType] = {key: flow.types[key]} if key else {}
    ordering |= {label.name: label.dtype} if label else {}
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
    return replace(
        flow,
        steps=flow.steps + steps,
        types={**ordering, **types},
        key=key,
        time=label and label.name,
    )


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
