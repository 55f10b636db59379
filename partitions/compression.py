"""Compressed column files: Parquet in the encoding that suits the column, or Arrow with zstd."""

import zlib
from typing import Any

import pyarrow as pa

from .segments import FileRecord

_LEVEL, _TRIAL_LEVEL = 9, 1


def compressed(name: str, array: pa.Array) -> tuple[pa.Buffer, FileRecord]:
    encodings = _encodings(array.type)
    if encodings[1:]:
        encodings.sort(key=lambda encoding: _to_parquet(name, array, encoding, _TRIAL_LEVEL).size)
    content = _to_parquet(name, array, encodings[0]) if encodings else _to_arrow(name, array)
    suffix = "parquet" if encodings else "zstd.arrow"
    return content, FileRecord(content.size, zlib.crc32(content), suffix)


def _encodings(kind: pa.DataType) -> list[str | None]:
    """None is Parquet's dictionary. There are none for nested types, which Parquet may alter."""
    is_a = pa.types
    if is_a.is_integer(kind) or is_a.is_temporal(kind):
        return [None, "DELTA_BINARY_PACKED"]
    if is_a.is_floating(kind):
        return [None, "PLAIN", "BYTE_STREAM_SPLIT"]
    is_flat = is_a.is_large_string(kind) or is_a.is_decimal(kind) or is_a.is_dictionary(kind)
    return [None] * is_flat


def _to_arrow(name: str, array: pa.Array) -> pa.Buffer:
    table, sink = pa.table([array], [name]), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", _LEVEL))
    with pa.ipc.new_file(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _to_parquet(name: str, array: pa.Array, encoding: str | None, level: int = _LEVEL) -> pa.Buffer:
    import pyarrow.parquet as parquet  # slow to import

    sink = pa.BufferOutputStream()
    options: Any = {"column_encoding": encoding, "use_dictionary": False} if encoding else {}
    parquet.write_table(
        pa.table([array], [name]),
        sink,
        compression="zstd",
        compression_level=level,
        write_statistics=False,
        row_group_size=max(len(array), 1),
        **options,
    )
    return sink.getvalue()


def from_parquet(content: pa.Buffer) -> pa.Array:
    import pyarrow.parquet as parquet

    return (
        parquet.ParquetFile(pa.BufferReader(content))
        .read(use_threads=False)
        .column(0)
        .combine_chunks()
    )
