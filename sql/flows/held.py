"""Rows, or summaries of rows, that wait for the rest of their groups."""

from collections.abc import Callable

import pyarrow as pa

from ...engine.limits import afford_peak, peak_room, room
from ...engine.ticks.search import Ranges
from ...engine.ticks.sources import width_of
from ...engine.ticks.words import Unfit
from ...partitions.batches import Batch, merged
from .buckets import Buckets, split
from .pieces import GATHERED_COPIES


def _size_of(batch: Batch) -> int:
    # Arrow is slow to measure a slice, so it is asked only where values differ in size.
    return sum(
        len(a) * (width_of(a.type) or a.type == pa.bool_()) or a.nbytes
        for a in batch.columns.values()
    )


class Held:
    def __init__(
        self, buckets: Buckets | None, fold: Callable[[list[Batch]], Batch] | None = None
    ) -> None:
        """`fold` makes fewer rows that stand for the same. It is for groups without buckets."""
        self._buckets, self._batches, self._fold = buckets, [], fold
        self._bytes = self._folded_bytes = 0

    @property
    def is_unused(self) -> bool:
        return not (self._batches or self._bytes)

    def _hold(self, batch: Batch, is_last: bool) -> None:
        self._batches.append(batch)
        self._bytes += _size_of(batch)
        if self._fold and self._bytes > max(2 * self._folded_bytes, room() // 64):
            self._batches = [self._fold(self._batches)]
            self._bytes = self._folded_bytes = _size_of(self._batches[0])
        if (size := GATHERED_COPIES * self._bytes) > (room() if self._fold else peak_room()):
            if self._fold:  # DuckDB's own grouping can spill to the disk
                raise Unfit("the groups do not fit in memory")
            self._batches = []  # it only counts from here, to say how much is needed
            if is_last or self._buckets:
                advice = "raise memory_limit, or use fewer rows, such as those of bars"
                afford_peak(size, "holding the rows of one group", advice)

    def whole_groups(self, batch: Batch, is_last: bool) -> Batch | None:
        self._hold(batch, is_last)
        if self._buckets is None and not is_last:
            return None
        batch, self._batches = (self._fold or merged)(self._batches), []
        if is_last:
            return batch
        offsets, _, of_keys = split(self._buckets, batch)
        cuts = offsets[of_keys[1:] - 1]
        self._batches = [batch.part(Ranges(cuts, batch.runs.stops))]
        self._bytes = _size_of(self._batches[0])
        return batch.part(Ranges(batch.runs.starts, cuts))
