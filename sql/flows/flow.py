"""A flow: the rows of a table, and the steps that they pass through."""

from collections.abc import Callable, Mapping, Set
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import polars as pl

from ...engine.arrays import tick_length
from ...engine.frozen import frozen
from ...partitions.batches import Batch
from ...partitions.pieces import Selection
from ...partitions.reader import StoredTable
from ...partitions.schema import Column, Schema

Types = Mapping[str, pl.DataType]
# It takes a batch, and whether that is the last. Before then, it may give nothing.
Worker = Callable[[Batch, bool], Batch | None]


class Deferring:
    """A worker with state that needs its lane's turn only to `start`."""

    def start(self, batch: Batch, is_last: bool) -> Callable[[], Batch | None]:
        """Gives the rest of the work, which touches no state."""
        raise NotImplementedError

    def __call__(self, batch: Batch, is_last: bool) -> Batch | None:
        return self.start(batch, is_last)()


class Step:
    """Batches in, batches out. Each key's rows arrive in order of time, equal times together."""

    # Whether a row's result depends on other rows of the flow. Each lane then gets its own worker.
    keeps_state = False
    # Whether that worker has to see the batches of all keys.
    merges_lanes = False
    # Whether it does enough for each row that its turns would hold the threads up.
    is_costly = True
    # Whether it does most of that after its turn, as a `Deferring` worker.
    defers = False
    # Whether all the rows that it gives of a key are in one batch. The keys then come in order.
    gives_keys_whole = False
    # Whether it holds all the rows of its lane until the last has come.
    gathers = False
    # Whether it tends to make a small batch of a large one.
    shrinks = False
    # Whether it looks only at the ends of each key's rows, which is no work to share.
    skims = False
    # Whether it passes over the rows once and writes little, so that no batch is too large.
    streams = False
    # Whether it also reads many partitions where they lie, so that joining them copies nothing.
    spans_files = False
    # Whether it copies no rows and shares out its own work, so that one batch of all is best.
    reads_in_place = False
    # Whether it only computes or drops rows, so that they can come in any order.
    keeps_places = False
    # Whether it spends microseconds on a row, and on one thread.
    is_slow = False

    @property
    def is_row_wise(self) -> bool:
        """Whether each row that it gives comes of one row, with the same time."""
        return not self.keeps_state

    @property
    def adds(self) -> Set[str] | None:
        """The new columns, if they are all that the step is for."""
        return None

    def for_keys(self, keys: frozenset[str | None] | None) -> "Step":
        """For a step that reads the flow's table itself."""
        return self

    def times_for(self, times: Selection) -> Selection | None:
        """The times that it must be given to give just those. None if it needs all."""
        return times if self.is_row_wise else None

    def needs(self, wanted: Set[str]) -> Set[str]:
        """The columns that it must be given, in order to give those."""
        raise NotImplementedError

    def worker(self, wanted: Set[str]) -> Worker:
        raise NotImplementedError


@frozen
class Flow:
    """Columns have names that are unique within a statement."""

    table: StoredTable
    stored: Mapping[str, Column]
    # The columns after the last step, of which `key` and `time` order the rows.
    types: Types
    key: str | None
    time: str | None
    selection: Selection = Selection()
    steps: tuple[Step, ...] = ()
    # For `templates`: each filter that made the selection, with the flow that it met, or None for
    # one that DuckDB had to read. And what has to hold of any other selection for the same steps.
    spelled: tuple[tuple["Flow", Any] | None, ...] = ()
    premises: tuple[Callable[[Selection], bool], ...] = ()
    # By the columns that were wanted, for the next run of the plan.
    routes: dict[frozenset[str], Any] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def then(self, step: Step, types: Types | None = None) -> "Flow":
        return replace(self, steps=(*self.steps, step), types={**self.types, **(types or {})})

    def resting_on(self, holds: Callable[["Flow"], bool]) -> "Flow":
        """For a plan that is right only because that holds of the rows that are selected."""

        def premise(selection: Selection) -> bool:
            return holds(replace(self, selection=selection))

        return replace(self, premises=(*self.premises, premise))

    @property
    def is_row_wise(self) -> bool:
        return all(step.is_row_wise for step in self.steps)

    @property
    def keeps_places(self) -> bool:
        return all(step.keeps_places for step in self.steps)

    @property
    def has_one_key(self) -> bool:
        if self.key is None or not self.table.schema.id:
            return self.key is None
        keys = self.table.keys.texts if self.selection.keys is None else self.selection.keys
        return len(keys) < 2

    @property
    def tick(self) -> int:
        assert self.time is not None
        return tick_length(self.types[self.time])

    def times_for(self, times: Selection) -> Selection | None:
        """The stored times that give just those of its result. None if it needs all."""
        needed: Selection | None = times
        for step in reversed(self.steps):
            needed = needed and step.times_for(needed)
        return needed

    @property
    def skips_times(self) -> bool:
        """Whether `narrowed` leaves exactly the times that it is asked for."""
        return self.times_for(Selection()) is not None

    def narrowed(self, selection: Selection) -> "Flow":
        """Reading only what can matter to those keys and times of its result."""
        if selection.keys is None and selection.spans is None:
            return self
        spans = (self.times_for(Selection(None, selection.spans)) or Selection()).spans
        steps = tuple(step.for_keys(selection.keys) for step in self.steps)
        return replace(
            self, selection=self.selection & Selection(selection.keys, spans), steps=steps
        )

    @cached_property
    def schema(self) -> Schema:
        return schema_with(self.types, self.key, self.time)


def schema_with(types: Types, key: str | None, time: str | None) -> Schema:
    columns = tuple(Column(name, name, dtype) for name, dtype in types.items())
    return Schema(0, "", "", columns, time, key, None)
