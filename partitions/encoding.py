"""A column as the bytes of an Arrow IPC file, and back.

Around plain values with no NULLs, those bytes follow from the name, the type and the length. Arrow
takes longer over them than over a short column's values, so they are remembered.
"""

import struct
import zlib
from functools import lru_cache
from typing import Any

import pyarrow as pa

from ..engine.ticks.sources import width_of
from .segments import FileRecord

_OPTIONS = pa.ipc.IpcWriteOptions(use_threads=False)
_SHORT, _LONG, _MOST_REMEMBERED = 8192, 64 * 1024, 4096
_MAGIC_BYTES, _MESSAGE = 8, struct.Struct("<4xI")
# The type and the length of the plain values that follow each head.
_shapes: dict[bytes, tuple[pa.DataType, int]] = {}


def encode(name: str, array: Any) -> tuple[pa.Buffer, FileRecord]:
    kind, rows = array.type, len(array)
    if 0 < rows <= _SHORT and not array.null_count and (width := width_of(kind)):
        head, tail = _around(name, kind, rows)
        values = array.buffers()[1].slice(array.offset * width, rows * width)
        content = pa.py_buffer(b"".join((head, values, tail)))
    else:
        content = _by_arrow(name, array)
    return content, FileRecord(content.size, zlib.crc32(content))


def decode(content: Any) -> pa.Array:
    """From a buffer, which it does not copy."""
    array = pa.ipc.open_file(content).get_batch(0).column(0)
    # Kernels follow the offsets of text and lists unchecked.
    array.validate(full=not pa.types.is_primitive(array.type))
    return array


def decode_sound(content: bytes) -> pa.Array:
    """From bytes whose checksum is right."""
    buffer, head = pa.py_buffer(content), content[: _head_size(content)]
    if (shape := _shapes.get(head)) is not None:
        return pa.Array.from_buffers(*shape, [None, buffer.slice(min(len(head), buffer.size))])
    array: Any = decode(buffer)
    is_plain = len(array) and not array.null_count and width_of(array.type)
    if is_plain and array.buffers()[1].address == buffer.address + len(head):
        if len(_shapes) >= _MOST_REMEMBERED:
            _shapes.clear()
        _shapes[head] = array.type, len(array)
    return array


def _head_size(content: Any) -> int:
    """That of the messages with the schema and with the batch's layout."""
    size = _MAGIC_BYTES
    for _ in range(2):
        if size + _MESSAGE.size <= len(content):
            size += _MESSAGE.size + _MESSAGE.unpack_from(content, size)[0]
    return size


@lru_cache(maxsize=_MOST_REMEMBERED)
def _around(name: str, kind: pa.DataType, rows: int) -> tuple[bytes, bytes]:
    zeros = pa.py_buffer(bytes(rows * width_of(kind)))
    content = _by_arrow(name, pa.Array.from_buffers(kind, rows, [None, zeros]))
    start = decode(content).buffers()[1].address - content.address  # pyright: ignore[reportOptionalMemberAccess]
    return content[:start].to_pybytes(), content[start + zeros.size :].to_pybytes()


def _by_arrow(name: str, array: pa.Array) -> pa.Buffer:
    batch = pa.RecordBatch.from_arrays([array], schema=_schema_of(name, array.type))

    def written_to(sink: Any) -> Any:
        with pa.ipc.new_file(sink, batch.schema, options=_OPTIONS) as writer:
            writer.write_batch(batch)
        return sink

    if len(array) < _LONG:
        return written_to(pa.BufferOutputStream()).getvalue()
    # A stream that grows would copy its bytes again and again.
    content = pa.allocate_buffer(written_to(pa.MockOutputStream()).size())
    written_to(pa.FixedSizeBufferWriter(content))
    return content


@lru_cache(maxsize=4096)
def _schema_of(name: str, kind: pa.DataType) -> pa.Schema:
    return pa.schema([(name, kind)])
