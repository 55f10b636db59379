"""GROUP BY the key, a bucket of time, or both. A group's rows lie together: nothing is hashed."""

from collections.abc import Set
from dataclasses import field, replace
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.frozen import frozen
from ...engine.ticks.columns import array_of, states_array, words_of
from ...engine.ticks.scattered import Scattered, by_label, by_rank
from ...partitions.batches import Batch, UnreadBatch, merged
from ...partitions.schema import Column
from .buckets import Buckets, Split, split
from .calls import Aggregate, Arrays, Call, inputs_of, used
from .feeds import PASSED, Feed
from .flow import Flow, Types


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

    def with_its_columns(self, flow: Flow, types: Types) -> Flow:
        """The flow as its last steps leave it: with a group's key and bucket, and those results."""
        label, key = self.label, flow.key if self.by_key else None
        ordering: dict[str, pl.DataType] = {key: flow.types[key]} if key else {}
        ordering |= {label.name: label.dtype} if label else {}
        return replace(flow, types={**ordering, **types}, key=key, time=label and label.name)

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
