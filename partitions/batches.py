"""Some of a table's rows in memory, with each key's rows together and in order of time."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.arrays import from_arrow, offsets_of, to_arrow
from ..engine.frozen import frozen
from ..engine.ticks.bits import count_between, count_set, rows_of
from ..engine.ticks.columns import array_of
from ..engine.ticks.gathering import Chosen, Slices, repeated_texts
from ..engine.ticks.runs import runs_among
from ..engine.ticks.search import Ranges
from ..engine.ticks.sifting import Bounds, passing
from ..engine.ticks.sources import Sources
from ..engine.ticks.views import with_views
from .keys import Keys
from .pieces import Layout, Pieces
from .reader import StoredTable
from .schema import Column

_ROWS_WORTH_A_SLICE = 64
_ROWS_WORTH_A_GAP = 256


@frozen
class KeyColumn:
    name: str
    keys: Keys
    dtype: pl.DataType

    @cached_property
    def _values(self) -> pa.Array:
        return to_arrow(self.keys.series(self.dtype))

    @property
    def ranks(self) -> np.ndarray:
        return self.keys.ranks(self.dtype)

    def array(self, codes: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
        """The keys that have those codes. Text stays encoded."""
        kept = codes != self.keys.codes.get(None, -1)
        kept = kept if valid is None else kept & valid
        if self.dtype != pl.String:
            return Chosen(np.where(kept, codes, -1)).of([self._values])
        return pa.DictionaryArray.from_arrays(
            array_of(codes, pa.int64(), kept), self._values, safe=False
        )


@frozen
class Batch:
    """Run `i` holds the key `codes[i]`, in rows `offsets[i]` to `offsets[i + 1]`.

    Runs are not empty and are in the order of their keys. Without a key there is at most one.
    """

    columns: Mapping[str, pa.Array]
    codes: np.ndarray
    offsets: np.ndarray
    key: KeyColumn | None

    @classmethod
    def of_one_run(cls, columns: Mapping[str, pa.Array], rows: int) -> "Batch":
        runs = min(rows, 1)
        return cls(columns, np.zeros(runs, np.int64), np.array([0, rows][: runs + 1]), None)

    @property
    def rows(self) -> int:
        return int(self.offsets[-1])

    @property
    def runs(self) -> Ranges:
        return Ranges.between(self.offsets)

    def __getitem__(self, name: str) -> pa.Array:
        if self.key and name == self.key.name:
            return self.key.array(np.repeat(self.codes, self.runs.lengths))
        return self.columns[name]

    @property
    def shifts(self) -> np.ndarray | None:
        """For each run, how much later its rows lie in a column that is left `in_place`."""
        return None

    def in_place(self, name: str) -> pa.Array:
        return self[name]

    def read(self) -> "Batch":
        return self

    def series(self, name: str) -> pl.Series:
        if self.key and name == self.key.name:
            return self.key.keys.along(self.key.dtype, self.codes, self.offsets)
        return as_series(self.columns[name])

    def for_polars(self, name: str) -> pa.Array:
        """The column in a layout that Polars takes at little cost."""
        if (array := self.columns.get(name)) is not None:
            return _for_polars(array)
        assert self.key is not None and name == self.key.name
        return self.key.keys.array_along(self.key.dtype, self.codes, self.offsets)

    def only(self, names: Collection[str]) -> "Batch":
        return Batch(
            {n: a for n, a in self.columns.items() if n in names},
            self.codes,
            self.offsets,
            self.key,
        )

    def beside(self, columns: Mapping[str, pa.Array]) -> "Batch":
        return Batch({**self.columns, **columns}, self.codes, self.offsets, self.key)

    def holding(self, columns: Mapping[str, pa.Array], lengths: np.ndarray) -> "Batch":
        """Other rows of the same keys, so many for each run."""
        return Batch(columns, self.codes[lengths > 0], offsets_of(lengths[lengths > 0]), self.key)

    def part(self, ranges: Ranges) -> "Batch":
        """A range of each run."""
        return self.holding(self._taken(Slices(ranges)), ranges.lengths)

    def within(self, name: str, bounds: Bounds) -> np.ndarray:
        """Packed bits for the rows in which that column lies within the bounds."""
        rows = Slices(Ranges.between(np.array([0, self.rows])))
        return passing(Sources([self[name]]), rows, bounds)

    def where(self, bits: np.ndarray) -> "Batch":
        """The rows whose packed bits are set."""
        if (count := count_set(bits, self.rows)) == self.rows:
            return self
        if self.rows - count >= self.rows // _ROWS_WORTH_A_SLICE:
            return self.at(rows_of(bits, self.rows, count))
        gaps = rows_of(~bits, self.rows, self.rows - count)
        kept = Slices(Ranges(np.append(0, gaps + 1), np.append(gaps, self.rows)))
        return self.holding(self._taken(kept), count_between(bits, self.offsets))

    def at(self, rows: np.ndarray) -> "Batch":
        """Some rows, whose numbers ascend."""
        runs, offsets = runs_among(rows, self.offsets)
        return Batch(self._taken(Chosen(rows, are_found=True)), self.codes[runs], offsets, self.key)

    def _taken(self, rows: Chosen | Slices) -> dict[str, pa.Array]:
        return _taken({name: Sources([array]) for name, array in self.columns.items()}, rows)


@frozen
class UnreadBatch(Batch):
    """Its `stored` columns stay in the files, for a filter to test or for groups to sum."""

    stored: Mapping[str, Sources]
    stored_rows: Slices

    def __getitem__(self, name: str) -> pa.Array:
        if name in self.stored:
            return _taken({name: self.stored[name]}, self.stored_rows)[name]
        return super().__getitem__(name)

    @cached_property
    def shifts(self) -> np.ndarray | None:  # pyright: ignore[reportIncompatibleMethodOverride]
        rows, arrays = self.stored_rows, {len(each.arrays) for each in self.stored.values()}
        are_long = self.rows >= _ROWS_WORTH_A_GAP * len(rows.ranges.starts)
        if self.columns or arrays != {1} or rows.is_free(1) or not are_long:
            return None
        starts, lasts = (
            rows.among(x).rows for x in (self.offsets[:-1].copy(), self.offsets[1:] - 1)
        )
        are_whole = (lasts + 1 - starts == self.runs.lengths).all() and (
            starts[1:] > lasts[:-1]
        ).all()
        return starts - self.offsets[:-1] if are_whole else None

    def in_place(self, name: str) -> pa.Array:
        is_stored = name in self.stored and self.shifts is not None
        return self.stored[name].arrays[0] if is_stored else self[name]

    def read(self) -> Batch:
        columns = {**_taken(self.stored, self.stored_rows), **self.columns}
        return Batch(columns, self.codes, self.offsets, self.key)

    def only(self, names: Collection[str]) -> Batch:
        stored = {name: each for name, each in self.stored.items() if name in names}
        columns = super().only(names).columns
        return UnreadBatch(columns, self.codes, self.offsets, self.key, stored, self.stored_rows)

    def beside(self, columns: Mapping[str, pa.Array]) -> Batch:
        columns, rows = {**self.columns, **columns}, self.stored_rows
        return UnreadBatch(columns, self.codes, self.offsets, self.key, self.stored, rows)

    def within(self, name: str, bounds: Bounds) -> np.ndarray:
        if name in self.stored:
            return passing(self.stored[name], self.stored_rows, bounds)
        return super().within(name, bounds)

    def where(self, bits: np.ndarray) -> Batch:
        count, rows = count_set(bits, self.rows), self.stored_rows
        is_free = all(rows.is_free(len(each.arrays)) for each in islice(self.stored.values(), 1))
        if count == self.rows or (is_free and self.rows - count < self.rows // _ROWS_WORTH_A_SLICE):
            return self.read().where(bits)
        batch = self.at(kept := rows_of(bits, self.rows, count))
        return batch.beside(_taken(self.stored, rows.among(kept)))


def _taken(columns: Mapping[str, Sources], rows: Chosen | Slices) -> dict[str, pa.Array]:
    taken = zip(columns.items(), rows.of_each(list(columns.values())), strict=True)
    return {name: sources.finished(array) for (name, sources), array in taken}


def merged(batches: Sequence[Batch]) -> Batch:
    """One batch, in which each key has its rows from the first, then from the second, and so on."""
    filled = [batch for batch in batches if batch.rows]
    if len(filled) < 2:
        return filled[0] if filled else batches[-1]
    firsts = offsets_of([batch.rows for batch in filled])
    starts = np.concatenate(
        [b.offsets[:-1] + first for b, first in zip(filled, firsts[:-1], strict=True)]
    )
    codes = np.concatenate([batch.codes for batch in filled])
    rows, key = Ranges(starts, np.append(starts[1:], firsts[-1])), filled[0].key
    layout = Layout.of(rows, codes, firsts, key and key.ranks)
    columns = {name: Sources([b.columns[name] for b in filled]) for name in filled[0].columns}
    return Batch(_taken(columns, layout.rows), layout.codes, layout.offsets, key)


def read_batch(
    table: StoredTable,
    pieces: Pieces,
    columns: Mapping[str, Column],
    key: KeyColumn | None,
    as_stored: bool = False,
    stays_unread: bool = False,
) -> Batch:
    """The selected rows of some partitions, in time order. `columns` gives each its name.

    If they are left `as_stored`, a key has a run for each partition.
    """
    segments = pieces.segments
    stored = dict(zip(columns, table.sources(segments, [*columns.values()]), strict=True))
    rows, codes, offsets = pieces.layout(key.ranks if key and not as_stored else None)
    if len(segments) == 1 and segments[0].is_compressed and 2 * rows.count < segments[0].rows:
        # A slice that a step keeps would keep all that was unpacked.
        copies = {name: pa.concat_arrays([a]) for name, a in _taken(stored, rows).items()}
        return Batch(copies, codes, offsets, key)
    if stays_unread:
        return UnreadBatch({}, codes, offsets, key, stored, rows)
    return Batch(_taken(stored, rows), codes, offsets, key)


def _for_polars(array: Any) -> pa.Array:
    if type(array) is pa.LargeStringArray:
        return with_views(array)
    if type(array) is not pa.DictionaryArray:
        return array
    values, codes = from_arrow(array.dictionary), array.indices
    if not len(values) or codes.offset:
        return values.gather(from_arrow(codes)).to_arrow(compat_level=pl.CompatLevel.newest())
    views = values.to_arrow(compat_level=pl.CompatLevel.newest())
    numbers = np.frombuffer(codes.buffers()[1], np.int64, len(codes))
    return repeated_texts(views, numbers, None, codes.buffers()[0])


def as_series(array: pa.Array) -> pl.Series:
    return from_arrow(_for_polars(array))
