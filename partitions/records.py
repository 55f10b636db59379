"""The catalog's tables, and their rows as Python objects."""

import json
import sqlite3
from functools import lru_cache
from typing import Any

import numpy as np

from .names import trusted_stem
from .schema import Schema, decode_columns, encode_columns
from .segments import FileRecord, Segment, SegmentCache

TABLES = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE commits (version INTEGER PRIMARY KEY, time TEXT NOT NULL, operation TEXT NOT NULL);
CREATE TABLE tables (
    id INTEGER NOT NULL, created INTEGER NOT NULL, retired INTEGER, name TEXT NOT NULL,
    folder TEXT NOT NULL, columns BLOB NOT NULL, time TEXT, key TEXT, period TEXT,
    PRIMARY KEY (id, created)
);
CREATE TABLE keys (
    table_id INTEGER NOT NULL, code INTEGER NOT NULL, value TEXT, PRIMARY KEY (table_id, code)
) WITHOUT ROWID;
CREATE TABLE segments (
    id INTEGER PRIMARY KEY AUTOINCREMENT, table_id INTEGER NOT NULL, created INTEGER NOT NULL,
    retired INTEGER, partition INTEGER NOT NULL, rows INTEGER NOT NULL,
    first_time INTEGER NOT NULL, last_time INTEGER NOT NULL, files TEXT NOT NULL,
    codes BLOB NOT NULL, bounds BLOB NOT NULL, inline BLOB
);
CREATE INDEX live_segments ON segments (table_id, partition, id, rows) WHERE retired IS NULL;
CREATE INDEX retired_segments ON segments (retired) WHERE retired IS NOT NULL
"""
_SCHEMA_FIELDS = "id, name, folder, columns, time, key, period"
_SEGMENT_FIELDS = "id, partition, rows, first_time, last_time, codes, bounds, files, inline"


class Records:
    """The catalog's rows within one transaction."""

    def __init__(self, connection: sqlite3.Connection, segments: SegmentCache) -> None:
        self._connection, self._segments = connection, segments

    def execute(self, statement: str, *parameters: Any) -> list[Any]:
        return self._connection.execute(statement, parameters).fetchall()

    def value(self, statement: str, *parameters: Any) -> Any:
        rows = self.execute(statement, *parameters)
        return rows[0][0] if rows else None

    def setting(self, name: str) -> str | None:
        return self.value("SELECT value FROM settings WHERE name = ?", name)

    def set_setting(self, name: str, value: str) -> None:
        self.execute("REPLACE INTO settings VALUES (?, ?)", name, value)

    def add_commit(self, operation: str) -> int:
        return self.value(
            "INSERT INTO commits (time, operation) "
            "VALUES (strftime('%Y-%m-%dT%H:%M:%fZ'), ?) RETURNING version",
            operation,
        )

    def table_ids(self) -> dict[str, int]:
        return dict(self.execute("SELECT name, id FROM tables WHERE retired IS NULL"))

    def table_folders(self) -> set[str]:
        return {row[0] for row in self.execute("SELECT folder FROM tables WHERE retired IS NULL")}

    def next_table_id(self) -> int:
        return self.value("SELECT coalesce(max(id), 0) + 1 FROM tables")

    def schema(self, table_id: int) -> Schema:
        """The table's latest definition, even if it has been dropped."""
        query = f"SELECT {_SCHEMA_FIELDS} FROM tables WHERE id = ? ORDER BY created DESC LIMIT 1"
        return _schema(*self.execute(query, table_id)[0])

    def put_schema(self, schema: Schema, version: int) -> None:
        self.retire_schema(schema.id, version)
        self.execute(
            f"REPLACE INTO tables (created, {_SCHEMA_FIELDS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(version, schema.id, schema.name, schema.folder, encode_columns(schema.columns)),
            *(schema.time_stem, schema.key_stem, schema.period),
        )

    def retire_schema(self, table_id: int, version: int) -> None:
        query = "UPDATE tables SET retired = ? WHERE id = ? AND retired IS NULL"
        self.execute(query, version, table_id)

    def keys_from(self, table_id: int, first_code: int) -> list[str | None]:
        query = "SELECT value FROM keys WHERE table_id = ? AND code >= ? ORDER BY code"
        return [row[0] for row in self.execute(query, table_id, first_code)]

    def add_keys(self, table_id: int, first_code: int, texts: tuple[str | None, ...]) -> None:
        rows = [(table_id, code, text) for code, text in enumerate(texts, first_code)]
        self._connection.executemany("INSERT INTO keys VALUES (?, ?, ?)", rows)

    def partition_rows(self, table_id: int) -> dict[int, int]:
        return dict(
            self.execute(
                "SELECT partition, sum(rows) FROM segments WHERE table_id = ? AND retired IS NULL "
                "GROUP BY partition ORDER BY partition",
                table_id,
            )
        )

    def segments(self, table_id: int, first: int, last: int) -> list[Segment]:
        """Those in partitions `first` to `last`, by partition and then by arrival."""
        rows = self.execute(
            "SELECT id FROM segments WHERE table_id = ? AND retired IS NULL "
            "AND partition BETWEEN ? AND ? ORDER BY partition, id",
            *(table_id, first, last),
        )
        return [self._segments.get(id) or self._segments.add(self._segment(id)) for (id,) in rows]

    def _segment(self, id: int) -> Segment:
        query = f"SELECT {_SEGMENT_FIELDS} FROM segments WHERE id = ?"
        return _segment(*self.execute(query, id)[0])

    def next_segment_id(self) -> int:
        return (self.value("SELECT seq FROM sqlite_sequence WHERE name = 'segments'") or 0) + 1

    def add_segment(self, table_id: int, segment: Segment, version: int) -> None:
        self.execute(
            f"INSERT INTO segments (table_id, created, {_SEGMENT_FIELDS}) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(table_id, version, segment.id, segment.partition, segment.rows),
            *(segment.first_time, segment.last_time),
            *(segment.codes.astype("<i4").tobytes(), segment.bounds.astype("<i8").tobytes()),
            *(json.dumps(segment.files), segment.inline),
        )

    def retire_segment(self, segment: Segment, version: int) -> None:
        if segment.inline is None:
            self.execute("UPDATE segments SET retired = ? WHERE id = ?", version, segment.id)
        else:  # SQLite itself keeps it for older readers
            self.delete_segment(segment)

    def retired_segments(self) -> list[tuple[int, Segment]]:
        query = f"SELECT table_id, {_SEGMENT_FIELDS} FROM segments WHERE retired IS NOT NULL"
        return [(table_id, _segment(*row)) for table_id, *row in self.execute(query)]

    def delete_segment(self, segment: Segment) -> None:
        self.execute("DELETE FROM segments WHERE id = ?", segment.id)


@lru_cache(maxsize=1024)
def _schema(id: int, name: str, folder: str, columns: bytes, *layout: Any) -> Schema:
    return Schema(id, name, trusted_stem(folder), decode_columns(columns), *layout)


def _segment(*row: Any) -> Segment:
    id, partition, rows, first_time, last_time, codes, bounds, files, inline = row
    records = {stem: FileRecord(*record) for stem, record in json.loads(files).items()}
    runs = np.frombuffer(codes, "<i4"), np.frombuffer(bounds, "<i8")
    return Segment(id, partition, rows, first_time, last_time, *runs, records, inline)
