"""Column files: each is an Arrow IPC file with one column in one batch, and never changes."""

import os
import threading
import time
import zlib
from collections import OrderedDict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.errors import StoreError
from .dtypes import exact_cast, from_arrow, to_arrow
from .names import trusted_stem
from .schema import Column, Schema
from .segments import FileRecord, Segment
from .times import period_label

# Reading a small file is quicker than mapping it, and a process has only some 65,000 maps.
_SMALLEST_MAPPED = 64 * 1024
_MOST_MAPS = 4096
_MOST_COPIED_BYTES = 256 * 2**20


def encode(name: str, array: pa.Array) -> tuple[pa.Buffer, FileRecord]:
    batch, sink = pa.record_batch([array], names=[name]), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)
    content = sink.getvalue()
    return content, FileRecord(content.size, zlib.crc32(content))


def sync(path: str | Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut."""
    if os.name == "nt" and os.path.isdir(path):
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class ColumnData:
    """One column of one segment, in memory."""

    def __init__(self, array: pa.Array, weight: int, mapped: str = "") -> None:
        self.array, self.weight, self.mapped = array, weight, mapped
        # For readers to keep what they derive from `array`, for as long as it is loaded.
        self.derived: dict[str, Any] = {}

    @cached_property
    def numbers(self) -> np.ndarray:
        """A read-only view of a column of numbers or times, as the file holds them."""
        kind = self.array.type
        letter = (
            "f"
            if pa.types.is_floating(kind)
            else "u"
            if pa.types.is_unsigned_integer(kind)
            else "i"
        )
        view = np.frombuffer(self.array.buffers()[1], f"{letter}{kind.byte_width}", len(self.array))
        view.flags.writeable = False
        return view


class ColumnFiles:
    """The column files of a data set, with the recently used ones kept in memory."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._loaded: OrderedDict[tuple[int, Column, int], ColumnData] = OrderedDict()
        self._weight, self._next_sweep = 0, 0.0
        self._lock = threading.Lock()

    def folder(self, schema: Schema, partition: int) -> str:
        if schema.period is None:
            return f"{self.root}{os.sep}{schema.folder}"
        label = period_label(partition, schema.period)
        return f"{self.root}{os.sep}{label}{os.sep}{schema.folder}"

    def path(self, schema: Schema, partition: int, segment_id: int, stem: str) -> str:
        name = f"{trusted_stem(stem)}.{int(segment_id)}.arrow"
        return f"{self.folder(schema, partition)}{os.sep}{name}"

    def check(self, schema: Schema, segment: Segment, column: Column) -> None:
        """Refuse a missing or short file: touching a map beyond its file's end would crash."""
        if segment.inline is not None or column.stem not in segment.files:
            return
        path = self.path(schema, segment.partition, segment.id, column.stem)
        try:
            size = os.stat(path).st_size
        except OSError as error:
            raise StoreError(f"cannot read {path}: {error.strerror}") from None
        if size != (expected := segment.files[column.stem].size):
            raise StoreError(f"{path} is damaged: it has {size:,} bytes, not {expected:,}")

    def load(self, schema: Schema, segment: Segment, column: Column) -> ColumnData:
        self.check(schema, segment, column)
        record = segment.files.get(column.stem)
        if record is None:
            return ColumnData(pa.nulls(segment.rows, column.arrow_type), 0)
        # The checksum tells a segment from one whose commit failed, and whose id was reused.
        identity = segment.id, column, record.crc32
        with self._lock:
            if data := self._loaded.get(identity):
                self._loaded.move_to_end(identity)
                return data
        self._forget_deleted()
        data = self._read(schema, segment, column)
        with self._lock:
            if self._loaded.setdefault(identity, data) is data:
                self._weight += data.weight
            while self._weight > _MOST_COPIED_BYTES:
                self._weight -= self._loaded.popitem(last=False)[1].weight
        return data

    def forget(self, segment_ids: set[int] | None = None) -> None:
        """Let go of those segments, or of all: a mapped file keeps its space even when deleted."""
        with self._lock:
            for identity in list(self._loaded):
                if segment_ids is None or identity[0] in segment_ids:
                    self._weight -= self._loaded.pop(identity).weight

    def _forget_deleted(self) -> None:
        """Now and then, since another process may have replaced files that are mapped here."""
        if time.monotonic() > self._next_sweep:
            self._next_sweep = time.monotonic() + 1
            with self._lock:
                mapped = [
                    (key[0], data.mapped) for key, data in self._loaded.items() if data.mapped
                ]
            self.forget({id for id, path in mapped if not os.path.exists(path)})

    def _read(self, schema: Schema, segment: Segment, column: Column) -> ColumnData:
        size, crc32 = segment.files[column.stem]
        path = self.path(schema, segment.partition, segment.id, column.stem)
        mapped = segment.inline is None and size >= _SMALLEST_MAPPED
        try:
            if mapped:
                with pa.memory_map(path) as file:
                    content = file.read_buffer()
            elif segment.inline is None:
                content = pa.py_buffer(Path(path).read_bytes())
            else:
                stems, records = list(segment.files), list(segment.files.values())
                start = sum(record.size for record in records[: stems.index(column.stem)])
                content = pa.py_buffer(segment.inline[start : start + size])
            if not mapped and zlib.crc32(content) != crc32:
                raise ValueError("its checksum is wrong")
            array = pa.ipc.open_file(content).get_batch(0).column(0)
            # Kernels follow the offsets of text and lists unchecked.
            array.validate(full=not pa.types.is_primitive(array.type))
            if len(array) != segment.rows:
                raise ValueError(f"it has {len(array):,} rows, not {segment.rows:,}")
        except (OSError, ValueError, pa.ArrowException) as error:
            raise StoreError(f"{path} is damaged: {error}") from None
        if array.type == column.arrow_type and mapped:
            return ColumnData(array, _MOST_COPIED_BYTES // _MOST_MAPS, path)
        if array.type == column.arrow_type:
            return ColumnData(array, size + 1024)
        widened = exact_cast(from_arrow(array), column.dtype)
        if widened is None:
            raise StoreError(f"{path} is damaged: it holds {array.type}, not {column.arrow_type}")
        array = file_array(widened)
        return ColumnData(array, array.nbytes + 1024)


def file_array(series: pl.Series) -> pa.Array:
    """The series as a file holds it. A NULL float is also NaN, so a bare view of it is right."""
    array = to_arrow(series)
    if series.dtype.is_float() and array.null_count:
        validity = np.packbits(series.is_not_null().to_numpy(), bitorder="little")
        buffers = [pa.py_buffer(validity), pa.py_buffer(series.to_numpy())]
        return pa.Array.from_buffers(array.type, len(array), buffers)
    return array
