"""The catalog's rows as Python objects.

Tables, views, marks and the lives of segments each last from the version `created` until `retired`.
"""

import json
import sqlite3
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from .names import trusted_stem
from .schema import Schema, decode_columns, encode_columns
from .segments import FileRecord, Segment, SegmentCache

# What a table has been given: a batch by its id, or a file by the hash of its content.
MarkKind = Literal["batch", "file"]
_SCHEMA_FIELDS = "id, name, folder, columns, time, key, period"
_SEGMENT_FIELDS = "id, partition, rows, first_time, last_time, codes, bounds, files, inline"


def visible_at(version: int | None) -> str:
    if version is None:
        return "retired IS NULL"
    return f"created <= {int(version)} AND coalesce(retired > {int(version)}, 1)"


class Records:
    """The catalog's rows within one transaction, at the latest version or at an earlier one."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        segments: SegmentCache,
        version: int | None = None,
        may_change: bool = False,
    ) -> None:
        self._connection, self._segments, self._visible = connection, segments, visible_at(version)
        # Segments that this transaction wrote. If it fails their ids are used again.
        self.uncommitted: set[int] = set()
        self._may_change = may_change

    def at(self, version: int) -> "Records":
        earlier = Records(self._connection, self._segments, version, self._may_change)
        earlier.uncommitted = self.uncommitted
        return earlier

    def resume(self, later: "Records") -> None:
        """Go on in the transaction of `later`, which must show the same version."""
        self._connection = later._connection

    @property
    def in_transaction(self) -> bool:
        """SQLite ends one by itself on some failures, such as a full disk. A fork has none."""
        return self._connection.in_transaction

    def execute(self, statement: str, *parameters: Any) -> list[Any]:
        return self._connection.execute(statement, parameters).fetchall()

    def value(self, statement: str, *parameters: Any) -> Any:
        rows = self.execute(statement, *parameters)
        return rows[0][0] if rows else None

    def setting(self, name: str) -> str | None:
        return self.value("SELECT value FROM settings WHERE name = ?", name)

    def set_setting(self, name: str, value: str) -> None:
        self.execute("REPLACE INTO settings VALUES (?, ?)", name, value)

    def latest_version(self) -> int:
        return self.value("SELECT max(version) FROM commits") or 0

    def table_ids(self) -> dict[str, int]:
        return dict(self.execute(f"SELECT name, id FROM tables WHERE {self._visible}"))

    def table_folders(self) -> set[str]:
        return {row[0] for row in self.execute("SELECT folder FROM tables WHERE retired IS NULL")}

    def table_places(self) -> set[str]:
        """The folder of each table of any version, after "*/" if it lies in partitions."""
        ids = self.execute("SELECT DISTINCT id FROM tables")
        schemas = (self.schema(id) for (id,) in ids)
        return {"*/" * bool(schema.period) + schema.folder for schema in schemas}

    def next_table_id(self) -> int:
        return self.value("SELECT coalesce(max(id), 0) + 1 FROM tables")

    def schema(self, table_id: int) -> Schema:
        """The table's definition, or its last if it has been dropped."""
        order = f"ORDER BY {self._visible} DESC, created DESC LIMIT 1"
        return _schema(
            *self.execute(f"SELECT {_SCHEMA_FIELDS} FROM tables WHERE id = ? {order}", table_id)[0]
        )

    def stems_ever(self, table_id: int) -> set[str]:
        """Old segments may have files of these, which a new column must not take for its own."""
        rows = self.execute(f"SELECT {_SCHEMA_FIELDS} FROM tables WHERE id = ?", table_id)
        query = "SELECT DISTINCT key FROM segments, json_each(files) WHERE table_id = ?"
        stems = {column.stem for row in rows for column in _schema(*row).columns}
        return stems | {stem for (stem,) in self.execute(query, table_id)}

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

    def views(self) -> dict[str, str]:
        return dict(self.execute(f"SELECT name, query FROM views WHERE {self._visible}"))

    def put_view(self, name: str, query: str | None, version: int) -> None:
        self.execute(
            "UPDATE views SET retired = ? WHERE name = ? AND retired IS NULL", version, name
        )
        if query is not None:
            self.execute("INSERT INTO views VALUES (?, ?, NULL, ?)", name, version, query)

    def has_mark(self, table_id: int, kind: MarkKind, value: str) -> bool:
        query = (
            f"SELECT 1 FROM marks WHERE table_id = ? AND kind = ? AND value = ? AND {self._visible}"
        )
        return bool(self.value(query, table_id, kind, value))

    def loaded_paths(self, table_id: int) -> set[str]:
        query = f"SELECT path FROM marks WHERE table_id = ? AND kind = 'file' AND {self._visible}"
        return {path for (path,) in self.execute(query, table_id)}

    def paths_with(self, table_id: int, digest: str) -> list[str]:
        """Those from which the table has had that content."""
        query = "SELECT path FROM marks WHERE table_id = ? AND kind = 'file' AND value = ?"
        return [path for (path,) in self.execute(f"{query} AND {self._visible}", table_id, digest)]

    def add_mark(
        self, table_id: int, kind: MarkKind, value: str, version: int, path: str = ""
    ) -> None:
        self.execute(
            "REPLACE INTO marks VALUES (?, ?, ?, ?, NULL, ?)", table_id, kind, value, version, path
        )

    def forget_path(self, table_id: int, path: str, version: int) -> None:
        query = "UPDATE marks SET retired = ? WHERE table_id = ? AND kind = 'file' AND path = ?"
        self.execute(f"{query} AND retired IS NULL", version, table_id, path)

    def keys_from(self, table_id: int, first_code: int) -> list[str | None]:
        query = "SELECT value FROM keys WHERE table_id = ? AND code >= ? ORDER BY code"
        return [row[0] for row in self.execute(query, table_id, first_code)]

    def add_keys(self, table_id: int, first_code: int, texts: tuple[str | None, ...]) -> None:
        rows = [(table_id, code, text) for code, text in enumerate(texts, first_code)]
        self._connection.executemany("INSERT INTO keys VALUES (?, ?, ?)", rows)

    def partition_rows(self, table_id: int) -> dict[int, int]:
        query = f"SELECT partition, sum(rows) FROM lives WHERE table_id = ? AND {self._visible}"
        return dict(self.execute(f"{query} GROUP BY partition ORDER BY partition", table_id))

    def estimated_rows(self, table_id: int) -> int:
        """From its latest segments, since counting them all would slow a query of one day."""
        query = f"""SELECT sum(rows), count(*), min(partition), max(partition) FROM (
            SELECT rows, partition FROM lives WHERE table_id = ? AND {self._visible}
            ORDER BY partition DESC LIMIT 64)"""
        rows, count, low, high = self.execute(query, table_id)[0]
        if count < 64:
            return rows or 0
        first = self.value("SELECT min(partition) FROM lives WHERE table_id = ?", table_id)
        return rows * (high - first + 1) // (high - low + 1)

    def segments(self, table_id: int, first: int, last: int) -> list[Segment]:
        """Those in partitions `first` to `last`, by partition and then by arrival."""
        if self._may_change:
            return self._fetched(table_id, first, last)
        key = table_id, first, last, self._visible, self.latest_version()
        return self._segments.listed(key, lambda: self._fetched(table_id, first, last))

    def _fetched(self, table_id: int, first: int, last: int) -> list[Segment]:
        rows = self.execute(
            f"SELECT segment, compressed FROM lives WHERE table_id = ? AND {self._visible} "
            "AND partition BETWEEN ? AND ? ORDER BY partition, segment",
            *(table_id, first, last),
        )
        return [self._cached(*row) for row in rows]

    def _cached(self, id: int, compressed: int) -> Segment:
        if id in self.uncommitted:
            return self.segment(id)
        return self._segments.get(id, bool(compressed)) or self._segments.add(self.segment(id))

    def delete_segment(self, id: int) -> str | None:
        """It gives the record of its files, unless they lay in the catalog."""
        self._segments.forget(id)
        query = "DELETE FROM segments WHERE id = ? RETURNING iif(inline IS NULL, files, NULL)"
        return self.value(query, id)

    def segment(self, id: int) -> Segment:
        query = f"SELECT {_SEGMENT_FIELDS} FROM segments WHERE id = ?"
        return _segment(*self.execute(query, id)[0])

    def all_segments(self) -> list[tuple[int, int]]:
        """The table and the id of each that some kept version has."""
        return self.execute("SELECT table_id, id FROM segments ORDER BY id")

    def next_segment_id(self) -> int:
        return (self.value("SELECT seq FROM sqlite_sequence WHERE name = 'segments'") or 0) + 1

    def add_segment(self, table_id: int, segment: Segment, version: int) -> None:
        self.uncommitted.add(segment.id)
        self.execute(
            f"INSERT INTO segments (table_id, {_SEGMENT_FIELDS}) VALUES (?{', ?' * 9})",
            *(table_id, segment.id, segment.partition, segment.rows),
            *(segment.first_time, segment.last_time),
            *(segment.codes.astype("<i4").tobytes(), segment.bounds.astype("<i8").tobytes()),
            *(json.dumps(segment.files), segment.inline),
        )
        life = table_id, segment.partition, segment.id, version, segment.rows
        self.execute("INSERT INTO lives VALUES (?, ?, ?, ?, NULL, ?, 0)", *life)

    def retire_segment(self, table_id: int, segment: Segment, version: int) -> None:
        query = "UPDATE lives SET retired = ? WHERE table_id = ? AND partition = ? AND segment = ?"
        self.execute(
            f"{query} AND retired IS NULL", version, table_id, segment.partition, segment.id
        )

    def replace_files(self, table_id: int, segment: Segment, files: dict[str, FileRecord]) -> None:
        """By compressed ones of the same rows, in every version."""
        self.uncommitted.add(segment.id)
        self.discard_files(table_id, segment.partition, segment.id, json.dumps(segment.files))
        self.execute("UPDATE segments SET files = ? WHERE id = ?", json.dumps(files), segment.id)
        query = (
            "UPDATE lives SET compressed = 1 WHERE table_id = ? AND partition = ? AND segment = ?"
        )
        self.execute(query, table_id, segment.partition, segment.id)

    def discard_files(self, table_id: int, partition: int, segment: int, files: str) -> None:
        self.execute(
            "INSERT INTO garbage VALUES (NULL, ?, ?, ?, ?)", table_id, partition, segment, files
        )

    def garbage(self) -> dict[int, tuple[Schema, int, int, dict[str, FileRecord]]]:
        """By id: the table, partition, segment and files that wait until no reader needs them."""
        rows = self.execute("SELECT id, table_id, partition, segment, files FROM garbage")
        return {
            id: (self.schema(table), *place, _files(files)) for id, table, *place, files in rows
        }  # pyright: ignore[reportReturnType]


@lru_cache(maxsize=1024)
def _schema(id: int, name: str, folder: str, columns: bytes, *layout: Any) -> Schema:
    return Schema(id, name, trusted_stem(folder), decode_columns(columns), *layout)


def _files(text: str) -> dict[str, FileRecord]:
    return {stem: FileRecord(*record) for stem, record in json.loads(text).items()}


def _segment(*row: Any) -> Segment:
    id, partition, rows, first_time, last_time, codes, bounds, files, inline = row
    runs = np.frombuffer(codes, "<i4"), np.frombuffer(bounds, "<i8")
    return Segment(id, partition, rows, first_time, last_time, *runs, _files(files), inline)
