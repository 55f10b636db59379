"""One commit: new files are written and synced, then published by one catalog transaction."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from .files import ColumnFiles, sync
from .keys import Keys
from .reader import StoredTable
from .records import Records
from .schema import Schema
from .snapshot import Snapshot

_SYNCS_AT_ONCE = 32


class Commit(Snapshot):
    """A snapshot that changes, and that sees its own changes."""

    def __init__(
        self, records: Records, files: ColumnFiles, known_keys: dict[int, Keys], operation: str
    ) -> None:
        # A copy, because keys added here may yet be rolled back.
        super().__init__(records, files, dict(known_keys))
        self.version = records.add_commit(operation)
        self._written: list[str] = []

    @property
    def keys_by_table(self) -> dict[int, Keys]:
        return self._known_keys

    def put_schema(self, schema: Schema) -> None:
        self.records.put_schema(schema, self.version)
        self._ids[schema.name] = schema.id
        self._tables.pop(schema.id, None)

    def add_keys(self, table: StoredTable, texts: Iterable[str | None]) -> Keys:
        id, known = table.schema.id, len(table.keys)
        keys = self._known_keys[id] = table.keys.including(texts)
        self.records.add_keys(id, known, keys.texts[known:])
        self._tables.pop(id, None)
        return keys

    def drop(self, table: StoredTable) -> None:
        for segment in table.segments():
            self.records.retire_segment(segment, self.version)
        self.records.retire_schema(table.schema.id, self.version)
        del self._ids[table.schema.name]

    def write_file(
        self, schema: Schema, partition: int, id: int, stem: str, content: pa.Buffer
    ) -> None:
        path = self._files.path(schema, partition, id, stem)
        self._written.append(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Path(path).write_bytes(content)

    def sync_files(self) -> None:
        # After all the writes, since the file system then flushes its journal only once.
        folders = {os.path.dirname(path) for path in self._written}
        folders |= {os.path.dirname(folder) for folder in folders}
        if folders:
            # More threads than cores: they wait, and the disk serves many of them in one flush.
            with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
                list(pool.map(sync, [*self._written, *folders, self._files.root]))

    def remove_files(self) -> None:
        remove_files(self._written, self._files.root)


def remove_files(paths: list[str], root: Path) -> None:
    """Remove column files, and the folders that this leaves empty."""
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
    for folder in {Path(path).parent for path in paths}:
        with suppress(OSError):
            folder.rmdir()
            if folder.parent != root:
                folder.parent.rmdir()
