"""Compressed column files: Parquet in the encoding that suits the column, or Arrow with zstd."""

import zlib
from typing import Any

import pyarrow as pa

from .segments import FileRecord

_LEVEL, _TRIAL_LEVEL = 9, 1
_PARTS, _FEWEST_ROWS, _CLOSE = 8, 8192, 1.5


def compressed(name: str, array: pa.Array) -> tuple[pa.Buffer, FileRecord]:
    encodings = _best_first(name, array, _encodings(array.type))
    content = _to_parquet(name, array, encodings[0]) if encodings else _to_arrow(name, array)
    suffix = "parquet" if encodings else "zstd.arrow"
    return content, FileRecord(content.size, zlib.crc32(content), suffix)


def _best_first(name: str, array: pa.Array, encodings: list[str | None]) -> list[str | None]:
    """Only those that do well on a part of a long column are tried on all of it."""
    part = len(array) // _PARTS
    for rows in [array.slice(part * (_PARTS // 2), part)] * (part >= _FEWEST_ROWS) + [array]:
        if encodings[1:]:
            sizes = {each: _to_parquet(name, rows, each, _TRIAL_LEVEL).size for each in encodings}
            close = (each for each in encodings if sizes[each] <= _CLOSE * min(sizes.values()))
            encodings = sorted(close, key=sizes.__getitem__)
    return encodings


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
