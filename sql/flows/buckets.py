"""Splitting each key's rows into buckets of time."""

from collections.abc import Callable
from dataclasses import field
from typing import NamedTuple

import numpy as np
import polars as pl

from ...engine.arrays import read_only
from ...engine.frozen import frozen
from ...engine.ticks.cells import cut_into_cells
from ...engine.ticks.columns import words_of
from ...engine.ticks.scattered import Scattered, by_cell
from ...engine.ticks.search import Limits, Ranges, rows_after
from ...engine.ticks.words import Unfit
from ...partitions.batches import Batch
from ...partitions.pieces import EARLIEST, LATEST, Selection

_FEW_ROWS = 4


@frozen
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
        times = words_of(batch.in_place(self.time))
        offsets, begins = cut_into_cells(
            times, batch.offsets, self.width, self.origin, batch.shifts
        )
        return offsets, self._labels(begins)

    def _labels(self, begins: np.ndarray) -> np.ndarray:
        longer, shorter = self.scale
        if longer > shorter:
            return begins * (longer // shorter)
        return begins // (shorter // longer) if shorter > longer else begins

    def times_for(self, labels: Selection) -> Selection | None:
        """Those of the buckets that have such labels."""
        if not labels.spans:
            return labels
        (longer, shorter), spans = self.scale, []
        for low, high in labels.spans:
            first, last = -(-low * shorter // longer), ((high + 1) * shorter - 1) // longer
            first += (self.origin - first) % self.width
            last += self.width - 1 - (last - self.origin) % self.width
            ends = EARLIEST if low == EARLIEST else first, LATEST if high == LATEST else last
            spans.append(Selection.between(*ends))
        return Selection.any_of(spans)

    def _cells_among(self, times: np.ndarray, runs: Ranges) -> tuple[int, int]:
        """The start of the first, and their number. That is 0 if sums of the times may overflow."""
        low, high = int(times[runs.starts].min()), int(times[runs.stops - 1].max())
        low -= (low - self.origin) % self.width
        return low, (high - low) // self.width + 1 if max(-low, high) < 2**62 else 0

    def are_sparse(self, batch: Batch) -> bool:
        """Whether each key has so few rows in a bucket that summing them apart would not pay."""
        if len(batch.codes) < 2:
            return False
        _, count = self._cells_among(words_of(batch[self.time]), batch.runs)
        return count <= batch.rows < _FEW_ROWS * count * len(batch.codes)

    def across_keys(self, batch: Batch) -> tuple[Scattered, np.ndarray]:
        """Each row's bucket, and the labels of the buckets. Some may hold no rows."""
        low, count = self._cells_among(times := words_of(batch[self.time]), batch.runs)
        labels = self._labels(low + np.arange(count) * self.width)
        return by_cell(times, low, self.width, count), labels


@frozen
class LocalCells(Buckets):
    """Cells that must also begin at whole steps of a zone's clock, and hold no change of it."""

    tick: int = field(kw_only=True)
    timezone: str = field(kw_only=True)

    def _labels(self, begins: np.ndarray) -> np.ndarray:
        longer, shorter = max(self.tick // 1000, 1), max(1000 // self.tick, 1)  # to microseconds
        firsts, width = np.unique(begins) * longer // shorter, self.width * longer // shorter
        ends = pl.Series(np.append(firsts, firsts + width - 1)).cast(pl.Datetime("us", "UTC"))
        clock = ends.dt.convert_time_zone(self.timezone).dt.replace_time_zone(None)
        first, last = clock.to_physical().to_numpy().reshape(2, -1)
        if (first % width).any() or (last - first != width - 1).any():
            raise Unfit("a bucket starts at an unusual time")
        return begins


@frozen
class LabelledBuckets(Buckets):
    """Buckets that follow a calendar or a zone. Each is some cells, which DuckDB labels."""

    labels_of: Callable[[np.ndarray], np.ndarray] = field(kw_only=True)

    @property
    def step(self) -> int:
        return 1

    def are_sparse(self, batch: Batch) -> bool:
        return False

    def times_for(self, labels: Selection) -> None:
        return None

    def split(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        if found := self._split_at_edges(batch):
            return found
        offsets, begins = super().split(batch)
        cells, places = np.unique(begins, return_inverse=True)
        labels, is_head = self._of_cells(cells)[places], np.ones(len(offsets), np.bool_)
        is_head[1:-1] = labels[1:] != labels[:-1]
        is_head[offsets.searchsorted(batch.offsets)] = True
        return offsets[is_head], labels[is_head[:-1]]

    def _of_cells(self, cells: np.ndarray) -> np.ndarray:
        sides = 2 if self.width > 1 else 1
        ends = self.labels_of(np.column_stack([cells, cells + self.width - 1][:sides]).ravel())
        if (ends[::sides] != ends[sides - 1 :: sides]).any() or (ends[1:] < ends[:-1]).any():
            raise Unfit("a bucket starts at an unusual time")
        return ends[::sides]

    def _split_at_edges(self, batch: Batch) -> tuple[np.ndarray, np.ndarray] | None:
        """If the keys share few cells, each key is searched for the starts of the buckets."""
        keys = len(batch.codes)
        if keys < 2:
            return None
        times, runs = words_of(batch[self.time]), batch.runs
        low, count = self._cells_among(times, runs)
        if not count or _FEW_ROWS * count > batch.rows:
            return None
        labels = self._of_cells(cells := low + np.arange(count) * self.width)
        heads = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
        if keys * len(heads) > batch.rows:
            return None
        every = Ranges(np.zeros(keys, np.int64), np.full(keys, len(heads)))
        starts = rows_after(times, runs, Limits(read_only(cells[heads]), -1), every)
        has_rows = np.diff(starts, append=batch.rows) > 0
        return np.append(starts[has_rows], batch.rows), np.tile(labels[heads], keys)[has_rows]


def starts_of_months(days: np.ndarray, months: int) -> np.ndarray:
    """The first day of each day's bucket of so many months, which count from the year 2000."""
    count = days.view("M8[D]").astype("M8[M]").view(np.int64)
    return (count - (count - 360) % months).view("M8[M]").astype("M8[D]").view(np.int64)


class Split(NamedTuple):
    offsets: np.ndarray
    labels: np.ndarray
    # The offsets of each key's groups among them.
    of_keys: np.ndarray


def split(buckets: Buckets | None, batch: Batch) -> Split:
    if buckets is None:
        return Split(batch.offsets, batch.codes, np.arange(len(batch.offsets)))
    offsets, labels = buckets.split(batch)
    return Split(offsets, labels, offsets.searchsorted(batch.offsets))
