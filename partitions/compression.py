"""Compressed column files: Parquet in whichever encoding is smallest, or Arrow with zstd."""

import zlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from .segments import FileRecord

_LEVEL = 9


def compressed(name: str, array: pa.Array) -> tuple[pa.Buffer, FileRecord]:
    content, suffix = min(_candidates(name, array), key=lambda each: each[0].size)
    return content, FileRecord(content.size, zlib.crc32(content), suffix)


def _candidates(name: str, array: pa.Array) -> Iterator[tuple[pa.Buffer, str]]:
    import pyarrow.parquet as parquet  # slow to import

    table, kind, is_a = pa.table([array], [name]), array.type, pa.types
    encodings: list[str | None] = []
    if is_a.is_integer(kind) or is_a.is_temporal(kind):
        encodings = [None, "DELTA_BINARY_PACKED"]
    elif is_a.is_floating(kind):
        encodings = [None, "PLAIN", "BYTE_STREAM_SPLIT"]
    elif is_a.is_large_string(kind) or is_a.is_decimal(kind) or is_a.is_dictionary(kind):
        encodings = [None]
    else:  # Parquet does not give every nested type back as it was
        sink, codec = pa.BufferOutputStream(), pa.Codec("zstd", _LEVEL)
        with pa.ipc.new_file(
            sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)
        ) as writer:
            writer.write_table(table)
        yield sink.getvalue(), "zstd.arrow"
    for encoding in encodings:
        sink = pa.BufferOutputStream()
        options: Any = {"column_encoding": encoding, "use_dictionary": False} if encoding else {}
        parquet.write_table(
            table,
            sink,
            compression="zstd",
            compression_level=_LEVEL,
            write_statistics=False,
            row_group_size=max(len(array), 1),
            **options,
        )
        yield sink.getvalue(), "parquet"


def from_parquet(content: pa.Buffer) -> pa.Array:
    import pyarrow.parquet as parquet

    return (
        parquet.ParquetFile(pa.BufferReader(content))
        .read(use_threads=False)
        .column(0)
        .combine_chunks()
    )
