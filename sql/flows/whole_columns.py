"""Functions that take whole columns, and spread their own work over the cores.

Their step reads the flow before it by itself. So it runs once, on the thread that asks, where the
pool is free for the function.
"""

from collections.abc import Callable, Set
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import Groups, offsets_of
from ...engine.column_functions import Gathering
from ...engine.frozen import frozen
from ...engine.labels import Labels
from ...engine.limits import fits
from ...engine.ml.metrics.pairs import Pairs, of_integers
from ...engine.parallel import parallel_map, stop_flag
from ...engine.places import Keyed
from ...engine.results import array_of
from ...engine.ticks.columns import numbers_of, words_of
from ...engine.ticks.words import Unfit
from ...partitions.batches import Batch, merged
from ...partitions.pieces import Selection
from .arguments import Argument, Parts, doubles, is_plain_integer, labels
from .calls import Arrays, Columns, ValueCall, used
from .flow import Flow, Step, Types, Worker
from .groups import Grouping
from .running import Run
from .series_calls import SeriesCall

# More columns are better read in place, a partition at a time, than joined in one copy.
_FEW_COLUMNS = 2


@frozen
class GatherCall(ValueCall):
    function: Gathering
    arguments: tuple[Argument, ...]
    options: dict[str, Any]
    result: pa.DataType

    def _columns(self, rows: Columns, count: int) -> list[Any]:
        # The planner knew the size of all but documents and lists.
        size = sum(rows[each.columns[0]].nbytes for each in self.arguments if each.is_long)
        if size and not fits(2 * self.function.copies * size):
            raise Unfit(f"the rows of {self.function.name} may not fit in memory")
        columns = [each.read(rows) for each in self.arguments]
        return columns or [Labels(np.zeros(count, np.int64), pl.Series([""]))]

    def _counted(self, rows: Columns) -> Pairs | None:
        """Each pair of small integers once, if the function takes that: it spares numbering."""
        arrays = [rows[name] for name in self.inputs] if self.function.counts_repeats else []
        if not arrays or not all(is_plain_integer(array) for array in arrays):
            return None
        return of_integers(*map(numbers_of, arrays))

    def summarise(self, rows: Columns, offsets: np.ndarray) -> Arrays:
        values = [None] * (len(offsets) - 1)
        if len(values) == 1 and (pairs := self._counted(rows)):
            values = self.function.of_groups(pairs, np.array([0, len(pairs[2])]), self.options)
        elif count := int(offsets[-1]):
            values = self.function.of_groups(self._columns(rows, count), offsets, self.options)
        return self.parts_of(array_of(self.result, values))

    def each_row(self, batch: Batch) -> Arrays:
        if not batch.rows:
            return self.parts_of(pa.nulls(0, self.result))
        function: Any = self.function
        values = function.of_rows(self._columns(batch, batch.rows), batch.offsets, self.options)
        return self.parts_of(array_of(self.result, values))


@frozen
class AcrossKeys(SeriesCall):
    """A `PlaceFunction` by the table's key, of all the rows that `reader` gives as one run."""

    def summarise(self, rows: Any, offsets: np.ndarray) -> Arrays:
        (x, time), batches = (rows[name] for name in self.inputs), rows.columns.batches
        runs = offsets_of(np.concatenate([batch.runs.lengths for batch in batches]))
        keys = batches[0].key.array(np.concatenate([batch.codes for batch in batches]))
        source = Keyed.of_runs(Groups(doubles(x), offsets), words_of(time), runs, labels(keys))
        found = self.function.compute(source, **self.options)
        return self.parts_of(self.function.result.array(found))


def reader(flow: Flow, wanted: Set[str], by_key: bool) -> Callable[[], Batch]:
    """Gives all the rows. Unless `by_key` they are one run, though each key's are in order."""
    run, as_stored = Run(flow, wanted), not by_key and flow.keeps_places
    is_one_copy = not (flow.steps or any(segment.is_compressed for segment in run.segments))

    def read() -> Batch:
        if is_one_copy and (by_key or len(wanted) <= _FEW_COLUMNS):
            batches = [run.rows_of(run.route.bundled(), run.wanted)]
        else:
            pieces = run.batches(as_stored)
            found = parallel_map(lambda x: x(), pieces, stop_flag() if pieces[1:] else None)
            batches = [batch for batch in found if batch is not None]
            batches = batches if as_stored else [merged(batches)]
        if by_key:
            return batches[0]
        parts = Parts([batch for batch in batches if batch.rows] or batches[:1])
        return Batch(parts, np.zeros(1, np.int64), parts.firsts[[0, -1]], None)

    return read


@frozen
class _Reads(Step):
    flow: Flow

    keeps_state = True

    def for_keys(self, keys: frozenset[str | None] | None) -> Step:
        return replace(self, flow=self.flow.narrowed(Selection(keys)))

    def needs(self, wanted: Set[str]) -> Set[str]:
        return set()

    def as_flow(self, types: Types) -> Flow:
        """It reads no rows but through this step."""
        nothing = Selection(self.flow.selection.keys, ())
        return replace(self.flow, selection=nothing, steps=(self,), types=types)


@frozen
class _Groups(_Reads):
    grouping: Grouping

    @property
    def gives_keys_whole(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.grouping.buckets is None

    def worker(self, wanted: Set[str]) -> Worker:
        grouping, calls = self.grouping, used(self.grouping.calls, wanted)
        read = reader(self.flow, grouping.needs(wanted), grouping.by_key or bool(grouping.buckets))

        def work(*_: Any) -> Batch:
            rows = read()
            if grouping.buckets and not grouping.by_key:
                rows = grouping.as_one_run(rows, grouping.needs(wanted))
            return grouping.results(grouping.summaries(rows, calls), calls)

        return work


def grouped_whole(flow: Flow, grouping: Grouping, types: Types) -> Flow:
    """As `grouped`. With buckets, the groups must be within a key."""
    return grouping.with_its_columns(_Groups(flow, grouping).as_flow(flow.types), types)


@frozen
class _EachRow(_Reads):
    call: GatherCall

    def worker(self, wanted: Set[str]) -> Worker:
        calls = used((self.call,), wanted)
        inputs = {name for call in calls for name in call.inputs}
        read = reader(self.flow, (wanted - self.call.outputs) | inputs, by_key=True)

        def work(*_: Any) -> Batch:
            batch = read()
            return batch.beside(calls[0].each_row(batch)) if calls else batch

        return work


def with_values(flow: Flow, call: GatherCall, types: Types) -> Flow:
    """Those of a `PerRow` function of each key's rows."""
    return _EachRow(flow, call).as_flow({**flow.types, **types})
