"""Column files: each is an Arrow IPC file with one column in one batch, and never changes."""

import os
import threading
import time
import zlib
from collections import OrderedDict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.arrays import from_arrow, read_only, to_arrow
from ..engine.errors import StoreError
from ..engine.limits import afford, room
from ..engine.ticks.columns import numbers_of
from ..engine.ticks.sources import Sources
from . import syncing
from .compression import from_parquet
from .dtypes import exact_cast
from .encoding import decode, decode_sound
from .keeping import Kept
from .names import trusted_stem
from .schema import Column, Schema
from .segments import FileRecord, Segment
from .times import period_label

# Reading a small file is quicker than mapping it, and a process has only some 65,000 maps.
_SMALLEST_MAPPED = 64 * 1024
MOST_MAPS = 4096
_SUFFIXES = ("arrow", "zstd.arrow", "parquet")
_MOST_COPIED_BYTES, _MOST_BUNDLED_BYTES = 256 * 2**20, 512 * 2**20


class ColumnData:
    """One column of one segment, in memory."""

    def __init__(self, array: pa.Array, weight: int, is_mapped: bool = False) -> None:
        self.array, self.weight, self.is_mapped = array, weight, is_mapped
        # The path and the size of its file, if it has one.
        self.file: tuple[str, int] | None = None
        # For readers to keep what they derive from `array`, for as long as it is loaded.
        self.derived: dict[str, Any] = {}

    @cached_property
    def numbers(self) -> np.ndarray:
        """A read-only view of a column of numbers or times, as the file holds them."""
        return read_only(numbers_of(self.array))


class Stack(Sources):
    """One column of several segments."""

    def __init__(self, loaded: list[ColumnData]) -> None:
        super().__init__([data.array for data in loaded])
        self.loaded = loaded
        # Those that take memory of their own, which any slice keeps whole.
        self.unmapped_rows = sum(len(data.array) for data in loaded if not data.is_mapped)
        self.derived: dict[str, Any] = {}


class ColumnFiles:
    """The column files of a data set, with the recently used ones kept in memory."""

    def __init__(self, root: Path, bundles: bool = True) -> None:
        # What follows from the catalog; columns of several loaded files; and those of bundles.
        self.root, self.kept, self.stacks = root, Kept(), Kept(share=32)
        self.bundles = Kept(_MOST_BUNDLED_BYTES if bundles else 0, share=8, most_values=8192)
        self._loaded: OrderedDict[tuple[int, str, pa.DataType, int], ColumnData] = OrderedDict()
        self._weight, self._next_sweep = 0, 0.0
        self._lock = threading.Lock()
        # Reading those is all Python, at which two threads are slower than one.
        self.turn_at_tiny_files = threading.Lock()

    def folder(self, schema: Schema, partition: int) -> str:
        if schema.period is None:
            return f"{self.root}{os.sep}{schema.folder}"
        label = period_label(partition, schema.period)
        return f"{self.root}{os.sep}{label}{os.sep}{schema.folder}"

    def path(
        self, schema: Schema, partition: int, segment_id: int, stem: str, suffix: str = "arrow"
    ) -> str:
        if suffix not in _SUFFIXES:
            raise StoreError(f"the catalog is damaged: no file of splaydb's ends in {suffix!r}")
        name = f"{trusted_stem(stem)}.{int(segment_id)}.{suffix}"
        return f"{self.folder(schema, partition)}{os.sep}{name}"

    def paths(
        self, schema: Schema, partition: int, segment_id: int, files: dict[str, FileRecord]
    ) -> list[str]:
        return [
            self.path(schema, partition, segment_id, stem, r.suffix) for stem, r in files.items()
        ]

    def check(self, schema: Schema, segment: Segment, stem: str) -> str:
        """Refuse a missing or short file: touching a map beyond its file's end would crash."""
        if segment.inline is not None or stem not in segment.files:
            return f"the catalog's copy of {schema.folder}/{stem}.{segment.id}"
        record = segment.files[stem]
        path = self.path(schema, segment.partition, segment.id, stem, record.suffix)
        try:
            size = os.stat(path).st_size
        except OSError as error:
            raise StoreError(f"cannot read {path}: {error.strerror}") from None
        if size != record.size:
            raise StoreError(f"{path} is damaged: it has {size:,} bytes, not {record.size:,}")
        return path

    def load(self, schema: Schema, segment: Segment, column: Column) -> ColumnData:
        path = self.check(schema, segment, column.stem)
        record = segment.files.get(column.stem)
        if record is None:
            return ColumnData(pa.nulls(segment.rows, column.arrow_type), 0)
        # The checksum tells a segment from one whose commit failed, and whose id was reused.
        identity = segment.id, column.stem, column.arrow_type, record.crc32
        with self._lock:
            if data := self._loaded.get(identity):
                self._loaded.move_to_end(identity)
                return data
        self._forget_deleted()
        data = self._read(schema, segment, column, path)
        data.file = (path, record.size) if segment.inline is None else None
        with self._lock:
            if self._loaded.setdefault(identity, data) is data:
                self._weight += data.weight
            while self._weight > _most_kept() and len(self._loaded) > 1:
                self._weight -= self._loaded.popitem(last=False)[1].weight
                self.stacks.clear()
        return data

    def forget(self, segment_ids: set[int] | None = None) -> None:
        """Let go of those segments, or of all: a mapped file keeps its space even when deleted."""
        with self._lock:
            for identity in list(self._loaded):
                if segment_ids is None or identity[0] in segment_ids:
                    self._weight -= self._loaded.pop(identity).weight
            self.stacks.clear()
        if segment_ids is None:
            self.kept.clear()
            self.bundles.clear()

    def _forget_deleted(self) -> None:
        """Now and then, since another process may have replaced files that are mapped here."""
        if time.monotonic() > self._next_sweep:
            self._next_sweep = time.monotonic() + 1
            with self._lock:
                mapped = [
                    (k[0], d.file[0]) for k, d in self._loaded.items() if d.is_mapped and d.file
                ]
            if gone := {id for id, path in mapped if not os.path.exists(path)}:
                self.forget(gone)

    def verified(self, schema: Schema, segment: Segment, column: Column) -> pa.Array:
        if column.stem not in segment.files:
            return pa.nulls(segment.rows, column.arrow_type)
        array = self.as_written(schema, segment, column.stem, verify=True)
        return (
            array if array.type == column.arrow_type else self.load(schema, segment, column).array
        )

    def as_written(
        self, schema: Schema, segment: Segment, stem: str, verify: bool = False
    ) -> pa.Array:
        """A file that is mapped has its checksum tested only if asked to `verify` it."""
        return self._decoded(segment, stem, self.check(schema, segment, stem), verify)

    def passing(self, schema: Schema, segment: Segment, column: Column) -> pa.Array | None:
        """A small file's column, without keeping it. None leaves it to `load`, faults and all."""
        record = segment.files.get(stem := column.stem)
        if record is None or record.size >= _SMALLEST_MAPPED or segment.is_compressed:
            return None
        with suppress(StoreError):
            path = self.path(schema, segment.partition, segment.id, stem)
            if (array := self._decoded(segment, stem, path, True)).type == column.arrow_type:
                return array

    def _decoded(self, segment: Segment, stem: str, path: str, verify: bool) -> pa.Array:
        _, crc32, suffix = segment.files[stem]
        try:
            if is_mapped := _is_mapped(segment, stem):
                with pa.memory_map(path) as file:
                    content = file.read_buffer()
            else:
                content = _content(segment, stem, path)
            if (verify or not is_mapped) and zlib.crc32(content) != crc32:
                raise ValueError("its checksum is wrong")
            if suffix == "parquet":
                array = from_parquet(pa.py_buffer(content))
                array.validate(full=not pa.types.is_primitive(array.type))
            else:
                array = decode_sound(content) if isinstance(content, bytes) else decode(content)
            if len(array) != segment.rows:
                raise ValueError(f"it has {len(array):,} rows, not {segment.rows:,}")
        except (OSError, ValueError, pa.ArrowException) as error:
            raise StoreError(f"{path} is damaged: {error}") from None
        return array

    def _read(self, schema: Schema, segment: Segment, column: Column, path: str) -> ColumnData:
        if segment.is_compressed:
            afford(16 * segment.rows, f"unpacking {path}", "raise memory_limit")
        array = self._decoded(segment, column.stem, path, verify=False)
        if array.type == column.arrow_type and _is_mapped(segment, column.stem):
            return ColumnData(array, _most_kept() // MOST_MAPS, is_mapped=True)
        if array.type != column.arrow_type or (segment.is_compressed and array.null_count):
            if (widened := exact_cast(from_arrow(array), column.dtype)) is None:
                raise StoreError(
                    f"{path} is damaged: it holds {array.type}, not {column.arrow_type}"
                )
            array = file_array(widened)
        return ColumnData(array, array.get_total_buffer_size() + 1024)


def _content(segment: Segment, stem: str, path: str) -> bytes:
    if segment.inline is None:
        return syncing.read(path, segment.files[stem].size + 1)
    start = 0
    for own, record in segment.files.items():
        if own == stem:
            break
        start += record.size
    return segment.inline[start : start + segment.files[stem].size]


def _most_kept() -> int:
    return min(_MOST_COPIED_BYTES, room() // 4)


def _is_mapped(segment: Segment, stem: str) -> bool:
    is_plain_file = segment.inline is None and not segment.is_compressed
    return is_plain_file and segment.files[stem].size >= _SMALLEST_MAPPED


def file_array(series: pl.Series) -> pa.Array:
    """The series as a file holds it. A NULL float is also NaN, so a bare view of it is right.

    Every NaN has the usual bits, since the kernels take one unusual pattern for NULL.
    """
    array = to_arrow(series)
    if series.dtype == pl.Float64 and len(array) and np.isnan(numbers_of(array)).any():
        array = to_arrow(series := series.fill_nan(np.nan))
    if series.dtype.is_float() and array.null_count:
        validity = np.packbits(series.is_not_null().to_numpy(), bitorder="little")
        buffers = [pa.py_buffer(validity), pa.py_buffer(series.to_numpy())]
        return pa.Array.from_buffers(array.type, len(array), buffers)
    return array
