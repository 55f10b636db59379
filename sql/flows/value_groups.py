"""GROUP BY columns that do not order the rows, such as an exchange, while the groups are few."""

from collections.abc import Mapping, Set
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.frozen import frozen
from ...engine.ticks.columns import array_of
from ...engine.ticks.equality import words_to_match
from ...engine.ticks.gathering import Chosen
from ...engine.ticks.scattered import by_values
from ...partitions.batches import Batch, merged
from .calls import Arrays, Call, outputs_of
from .flow import Flow, Step, Types, Worker
from .groups import Grouping

# Of a batch, whose table should fit the processor's cache, and of the whole.
MOST_AT_ONCE, MOST_GROUPS = 2**16, 2**19


def can_group_by(dtype: pl.DataType) -> bool:
    is_number = dtype.is_numeric() and dtype not in (pl.Int128, pl.UInt64)
    return is_number or dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime, pl.Time)


def grouped_by_values(
    flow: Flow, grouping: Grouping, values: tuple[str, ...], types: Types
) -> Flow:
    """Its rows have no key and no time, though those may be among the groups."""
    values += (flow.key,) if grouping.by_key and flow.key else ()
    groups = {name: flow.types[name] for name in values}
    groups |= {grouping.label.name: grouping.label.dtype} if grouping.label else {}
    steps = _Summarise(grouping, values), _Join(grouping, tuple(groups))
    return replace(flow, steps=flow.steps + steps, types={**groups, **types}, key=None, time=None)


def _summaries(rows: Batch, columns: Mapping[str, pa.Array], calls: list[Call], most: int) -> Batch:
    words = [(words_to_match([a]), pa.types.is_floating(a.type)) for a in columns.values()]
    groups, firsts = by_values(words, most)
    chosen = Chosen(firsts, are_found=True)
    found: Arrays = {name: chosen.of([array]) for name, array in columns.items()}
    for call in calls:
        found |= call.summarise_scattered(rows, groups)
    return Batch.of_one_run(found, len(firsts))


@frozen
class _Summarise(Step):
    grouping: Grouping
    values: tuple[str, ...]

    is_row_wise = False  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    def needs(self, wanted: Set[str]) -> Set[str]:
        return self.grouping.needs(wanted) | set(self.values)

    def worker(self, wanted: Set[str]) -> Worker:
        buckets, label = self.grouping.buckets, self.grouping.label
        calls = self.grouping.used(wanted)

        def summarise(batch: Batch, _: bool) -> Batch:
            columns = {name: batch[name] for name in self.values}
            if buckets and label:
                offsets, labels = buckets.split(batch)
                of_rows = np.repeat(labels, np.diff(offsets))
                columns[label.name] = array_of(of_rows, label.arrow_type, np.True_)
            return _summaries(batch, columns, calls, MOST_AT_ONCE)

        return summarise


@frozen
class _Join(Step):
    grouping: Grouping
    columns: tuple[str, ...]

    keeps_state, merges_lanes, is_costly = True, True, False

    def needs(self, wanted: Set[str]) -> Set[str]:
        return outputs_of(self.grouping.used(wanted)) | set(self.columns)

    def worker(self, wanted: Set[str]) -> Worker:
        calls, held = self.grouping.used(wanted), list[Batch]()
        mergers = [call.merger or call for call in calls]

        def join(batch: Batch, is_last: bool) -> Batch | None:
            held.append(batch)
            if len(held) > 1 and (is_last or sum(each.rows for each in held) > 2 * MOST_GROUPS):
                parts = merged(held)
                columns = {name: parts[name] for name in self.columns}
                held[:] = [_summaries(parts, columns, mergers, MOST_GROUPS)]
            return self.grouping.results(held[0], calls) if is_last else None

        return join
