"""Copying chosen rows out of Arrow arrays. Rows are numbered through several arrays in turn."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import offsets_of, read_only
from ..budget import thread_count
from ..limits import afford
from ..parallel import CROWDED, over_groups, parallel_map
from ..pool import is_in_pool
from . import copying
from .runs import in_order_of_places
from .search import Ranges
from .sources import Sources, width_of
from .words import empty

_NONE = np.empty(0, np.int64)
_VALUES_WORTH_SHARING = 500_000
_ROWS_WORTH_A_KERNEL = 8192


def row_numbers(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every row of the given ranges."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def bytes_for(bits: int) -> int:
    """In whole words, with one to spare."""
    return 8 * (bits // 64 + 2)


class _Copier:
    """Takes the same rows from any column."""

    count: int

    def of(self, arrays: Sequence[Any]) -> pa.Array:
        return self.of_each([Sources(arrays)])[0]

    def of_each(self, columns: Sequence[Sources]) -> list[pa.Array]:
        """Their arrays have the same lengths. One compiled call copies all that are flat."""
        count, copies, plan = self.count, [], []
        for column in columns:
            if column.width:
                data = pa.allocate_buffer(count * column.width)
                plan.append((column.table, column.width, data.address))
                copies.append(self._array(column, data))
            elif pa.types.is_boolean(column.kind):
                copies.append(self._array(column, self._bits(column, 1)))
            elif pa.types.is_large_string(column.kind):
                offsets, begins, places = self._texts(column)
                _afford_copy(size := int(places[-1]))
                copying.join_bytes(begins, places, (data := pa.allocate_buffer(size)).address)
                copies.append(self._array(column, pa.py_buffer(offsets), data))
            else:
                copies.append(self._other(column))
        if plan:
            self._copy(np.array(plan), columns[0].firsts)
        return copies

    def _array(self, column: Sources, *data: pa.Buffer) -> pa.Array:
        validity = self._bits(column, 0) if column.has_nulls else self._validity
        return pa.Array.from_buffers(column.kind, self.count, [validity, *data])

    @property
    def _validity(self) -> pa.Buffer | None:
        """That of a copy from arrays without NULLs."""
        return None

    def _copy(self, plan: np.ndarray, firsts: np.ndarray) -> None:
        raise NotImplementedError

    def _bits(self, column: Sources, buffer: int) -> pa.Buffer:
        raise NotImplementedError

    def _texts(self, column: Sources) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The copy's offsets; the addresses of stretches of text, and their offsets in the copy."""
        raise NotImplementedError

    def _other(self, column: Sources) -> pa.Array:
        raise NotImplementedError


def _afford_copy(size: int) -> None:
    afford(size, "the rows that a step needs at once", "raise memory_limit")


class Chosen(_Copier):
    """Single rows. Row -1 gives NULL."""

    def __init__(self, rows: np.ndarray, are_found: bool = False) -> None:
        self.rows, self.count, self._are_found = rows, len(rows), are_found

    @cached_property
    def found(self) -> np.ndarray:
        return np.ones(self.count, np.bool_) if self._are_found else self.rows >= 0

    @cached_property
    def _validity(self) -> pa.Buffer | None:  # pyright: ignore[reportIncompatibleMethodOverride]
        everything = self._are_found or not np.count_nonzero(self.rows < 0)
        return None if everything else pa.py_buffer(np.packbits(self.found, bitorder="little"))

    def of(self, arrays: Sequence[Any]) -> pa.Array:
        array = arrays[0]
        is_small = len(arrays) == 1 and self.count < _ROWS_WORTH_A_KERNEL and len(array)
        if not is_small or array.null_count or width_of(array.type) != 8:
            return super().of(arrays)
        words = np.frombuffer(array.buffers()[1], np.int64, len(array), 8 * array.offset)
        buffers = [self._validity, pa.py_buffer(words.take(self.rows))]
        return pa.Array.from_buffers(array.type, self.count, buffers)

    def of_each(self, columns: Sequence[Sources]) -> list[pa.Array]:
        if columns and not columns[0].firsts[-1]:  # the loops read row 0 in place of row -1
            return [pa.nulls(self.count, c.kind) if c.width else self._other(c) for c in columns]
        return super().of_each(columns)

    def _copy(self, plan: np.ndarray, firsts: np.ndarray) -> None:
        copying.copy_rows(plan, firsts, self.rows)

    def _bits(self, column: Sources, buffer: int) -> pa.Buffer:
        out = empty(self.count, np.uint8)
        copying.copy_bits(*column.bitmaps(buffer), column.firsts, self.rows, out)
        return pa.py_buffer(np.packbits(out, bitorder="little"))

    def _texts(self, column: Sources) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        offsets, begins = empty(self.count + 1), empty(self.count)
        given = column.addresses, column.contents, column.firsts
        copying.find_texts(*given, self.rows, offsets, begins)
        return offsets, begins, offsets

    def _other(self, column: Sources) -> pa.Array:
        arrays = column.arrays
        if pa.types.is_dictionary(column.kind):
            codes = self.of([array.indices for array in arrays])
            return pa.DictionaryArray.from_arrays(codes, arrays[0].dictionary, safe=False)
        return self._through_arrow(arrays, column.firsts)

    def _through_arrow(self, arrays: Sequence[Any], firsts: np.ndarray) -> pa.Array:
        rows = self.rows
        if len(arrays) > 1:  # joining them whole could copy far more than is chosen
            sources = firsts.searchsorted(rows, "right")
            order = np.argsort(sources, kind="stable")
            cuts = offsets_of(np.bincount(sources, minlength=len(firsts)))
            parts = [
                Chosen(rows[order[cuts[i + 1] : cuts[i + 2]]] - firsts[i]).of([array])
                for i, array in enumerate(arrays)
            ]
            arrays, rows = [pa.concat_arrays(parts)], np.empty_like(rows)
            rows[order] = np.arange(len(rows)) - cuts[1]
        if pa.types.is_struct(arrays[0].type) and len(rows) > len(arrays[0]):
            size = arrays[0].nbytes / max(len(arrays[0]), 1) * len(rows)
            job, advice = "a copy of a model or struct in each row", "use it only in predict"
            afford(2 * thread_count() * size, job, advice)
        buffers = [self._validity, pa.py_buffer(rows)]
        return arrays[0].take(pa.Array.from_buffers(pa.int64(), len(rows), buffers))


class Slices(_Copier):
    """Ranges of rows. Each lies within one array. A single one is not copied."""

    def __init__(self, ranges: Ranges) -> None:
        if not (has_rows := ranges.starts < ranges.stops).all():
            ranges = ranges.of(has_rows)
        self.ranges = Ranges(*map(np.ascontiguousarray, ranges))
        self.count = int(ranges.stops.sum() - ranges.starts.sum())
        self._is_one = not (ranges.starts[1:] != ranges.stops[:-1]).any()
        self._by_place: dict[bytes, tuple[Ranges, np.ndarray] | None] = {}

    def is_free(self, arrays: int) -> bool:
        """Whether it takes its rows from so many arrays without a copy."""
        return self._is_one and (arrays == 1 or not self.count)

    def of(self, arrays: Sequence[Any]) -> pa.Array:
        return self._slice(arrays[0]) if self.is_free(len(arrays)) else super().of(arrays)

    def of_each(self, columns: Sequence[Sources]) -> list[pa.Array]:
        if not columns or self.is_free(len(columns[0].arrays)):
            return [self._slice(column.arrays[0]) for column in columns]
        _afford_copy(self.count * max(column.width for column in columns))
        if self.count == len(self.ranges.starts):
            return Chosen(self.ranges.starts, are_found=True).of_each(columns)
        return super().of_each(columns)

    def by_place(self, offsets: np.ndarray, firsts: np.ndarray) -> tuple[Ranges, np.ndarray] | None:
        """See `in_order_of_places`. It is kept, since a table's ranges serve many queries."""
        if (key := offsets.tobytes()) not in self._by_place:
            self._by_place[key] = in_order_of_places(self.ranges, offsets, firsts)
        return self._by_place[key]

    def among(self, rows: np.ndarray) -> Chosen:
        """Those of its rows that have these ascending places among them. It overwrites `rows`."""
        if len(rows):
            copying.renumber(rows, *self.ranges)
        return Chosen(rows, are_found=True)

    def bits(self, column: Sources, buffer: int) -> np.ndarray:
        """Its rows' packed validity (0) or truths (1), as whole words."""
        out = np.zeros(bytes_for(self.count), np.uint8)
        copying.copy_bit_ranges(*column.bitmaps(buffer), column.firsts, *self.ranges, out)
        return out

    def _slice(self, array: pa.Array) -> pa.Array:
        if self.count == len(array):
            return array
        return array.slice(int(self.ranges.starts[0]) if self.count else 0, self.count)

    def _copy(self, plan: np.ndarray, firsts: np.ndarray) -> None:
        if self.count * len(plan) < _VALUES_WORTH_SHARING or is_in_pool() or CROWDED.get():
            return copying.copy_ranges(plan, firsts, *self.ranges)
        offsets = offsets_of(self.ranges.lengths)

        def copy(start: int, stop: int) -> None:
            first, last = offsets.searchsorted(start, "right") - 1, offsets.searchsorted(stop)
            starts, stops = (ends[first:last].copy() for ends in self.ranges)
            starts[0] += start - offsets[first]
            stops[-1] -= offsets[last] - stop
            own = plan.copy()
            own[:, 2] += start * plan[:, 1]
            copying.copy_ranges(own, firsts, starts, stops)

        cuts = np.arange(thread_count() + 1) * self.count // thread_count()
        parallel_map(lambda ends: copy(*ends), list(pairwise(sorted(set(cuts.tolist())))))

    def _bits(self, column: Sources, buffer: int) -> pa.Buffer:
        return pa.py_buffer(self.bits(column, buffer))

    def _texts(self, column: Sources) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ranges = len(self.ranges.starts)
        found = empty(self.count + 1), empty(ranges), empty(ranges + 1)
        copying.copy_offsets(column.addresses, column.contents, column.firsts, *self.ranges, *found)
        return found

    def _other(self, column: Sources) -> pa.Array:
        rows = row_numbers(self.ranges.starts, self.ranges.lengths)
        return Chosen(rows, are_found=True).of_each([column])[0]


def repeated_texts(
    texts: Any, codes: np.ndarray, offsets: np.ndarray | None, valid: Any
) -> pa.Array:
    """Text views, each for a run of rows or for one. `valid` is the bitmap of the result."""
    _, views, *data = texts.buffers()
    out = empty(2 * (len(codes) if offsets is None else int(offsets[-1])))
    given, codes = views.address + 16 * texts.offset, read_only(codes)
    if offsets is None:
        copying.repeat_views(given, codes, _NONE, out)
    else:
        over_groups(
            lambda a, b: copying.repeat_views(given, codes[a:b], offsets[a:], out), offsets, 1
        )
    return pa.Array.from_buffers(texts.type, len(out) // 2, [valid, pa.py_buffer(out), *data])
