"""Splitting each key's rows into buckets of time."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...engine.ticks.cells import cut_into_cells
from ...engine.ticks.columns import words_of
from ...engine.ticks.words import Unfit
from ...partitions.batches import Batch


@dataclass(frozen=True)
class Buckets:
    """Buckets of one `width` from `origin`, both in ticks of the column `time`."""

    time: str
    width: int = 1
    origin: int = 0
    # A bucket's label is its start times the first of these, divided by the second.
    scale: tuple[int, int] = (1, 1)

    @property
    def step(self) -> int:
        """Two labels differ by at least this."""
        return max(self.width * self.scale[0] // self.scale[1], 1)

    def split(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The offsets of the buckets, and their labels."""
        times = words_of(batch[self.time])
        offsets, begins = cut_into_cells(times, batch.offsets, self.width, self.origin)
        times_longer, times_shorter = self.scale
        if times_longer > times_shorter:
            return offsets, begins * (times_longer // times_shorter)
        return offsets, begins // (
            times_shorter // times_longer
        ) if times_shorter > times_longer else begins


@dataclass(frozen=True)
class LabelledBuckets(Buckets):
    """Buckets that follow a calendar or a zone. Each is some cells, which DuckDB labels."""

    labels_of: Callable[[np.ndarray], np.ndarray] = field(kw_only=True)

    @property
    def step(self) -> int:
        return 1

    def split(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        offsets, begins = super().split(batch)
        cells, places = np.unique(begins, return_inverse=True)
        ends = self.labels_of(np.column_stack([cells, cells + self.width - 1]).ravel())
        if (ends[::2] != ends[1::2]).any() or (ends[1:] < ends[:-1]).any():
            raise Unfit("a bucket starts at an unusual time")
        labels, is_head = ends[::2][places], np.ones(len(offsets), np.bool_)
        is_head[1:-1] = labels[1:] != labels[:-1]
        is_head[offsets.searchsorted(batch.offsets)] = True
        return offsets[is_head], labels[is_head[:-1]]


def split(buckets: Buckets | None, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offsets and labels of the groups, and the offsets of each key's groups among them."""
    if buckets is None:
        return batch.offsets, np.zeros(len(batch.codes), np.int64), np.arange(len(batch.offsets))
    offsets, labels = buckets.split(batch)
    return offsets, labels, offsets.searchsorted(batch.offsets)
