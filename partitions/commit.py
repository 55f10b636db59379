"""One commit: new files are written and synced, then published by one catalog transaction."""

import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from ..engine.errors import DataError, StoreError
from . import history, leftovers, syncing
from .files import ColumnFiles
from .keys import Keys
from .names import check_name
from .reader import StoredTable
from .records import Records
from .schema import Schema
from .segments import Segment
from .snapshot import Snapshot

# A larger file goes to the disk while the next is made. Smaller ones are cheaper all at once.
_SYNCED_EARLY = 2**18
_TIDY_EVERY = 16


class Commit(Snapshot):
    """A snapshot that changes, and that sees its own changes."""

    def __init__(
        self, records: Records, files: ColumnFiles, known_keys: dict[int, Keys], operation: str
    ) -> None:
        # A copy, because keys added here may yet be rolled back.
        super().__init__(records, files, dict(known_keys))
        self.version, self._operation = records.latest_version() + 1, operation
        # The tables and views that it changes, and whether it takes anything away from them.
        self._changed: dict[str, None] = {}
        self._destroys, self.open_steps = False, 0
        self._written: list[str] = []
        self._places: set[str] = set()
        self._syncs: dict[str, Future[None]] = {}
        # Those of the written files.
        self._folders: set[str] = set()
        self._lock = threading.Lock()
        leftovers.remove_if_failed(records, files, self.version)

    @property
    def keys_by_table(self) -> dict[int, Keys]:
        return self._known_keys

    def changes(self, name: str, destroys: bool = False) -> None:
        self._changed[name] = None
        self._destroys |= destroys
        self.forget()

    def check_new_name(self, name: str) -> None:
        check_name(name, "table or view")
        if self.find(name) or self.find_view(name):
            raise DataError(
                f"a {'table' if self.find(name) else 'view'} named {name!r} already exists"
            )

    def put_schema(self, schema: Schema, destroys: bool = False) -> None:
        self.records.put_schema(schema, self.version)
        self.changes(schema.name, destroys)

    def put_view(self, name: str, query: str | None) -> None:
        """None drops it."""
        known = self.find_view(name)
        self.records.put_view(known or name, query, self.version)
        self.changes(name, destroys=known is not None)

    def add_keys(self, table: StoredTable, texts: Iterable[str | None]) -> Keys:
        id = table.schema.id
        known = self._known_keys[id]
        keys = self._known_keys[id] = known.including(texts)
        self.records.add_keys(id, len(known), keys.texts[len(known) :])
        return keys

    def add_segment(self, schema: Schema, segment: Segment) -> None:
        self.records.add_segment(schema.id, segment, self.version)
        self._changed[schema.name] = None
        self._tables.pop(schema.id, None)

    def retire(self, schema: Schema, segments: Iterable[Segment], destroys: bool = True) -> None:
        """Their files stay at least until the commit ends."""
        for segment in segments:
            self.records.retire_segment(schema.id, segment, self.version)
            self.changes(schema.name, destroys)

    def drop(self, table: StoredTable) -> None:
        self.retire(table.schema, table.segments())
        self.records.retire_schema(table.schema.id, self.version)
        self.changes(table.schema.name, destroys=True)

    def write_file(self, path: str, content: pa.Buffer) -> None:
        self._expect(path)
        syncing.write(path, content)
        if content.size >= _SYNCED_EARLY:
            self._syncs[path] = syncing.start_sync(path)

    def adopt_file(self, path: str, staged: str) -> None:
        self._expect(path)
        shutil.move(staged, path)

    def _expect(self, path: str) -> None:
        self._written.append(path)
        if (folder := os.path.dirname(path)) not in self._folders:
            with self._lock:
                self._announce(leftovers.place_of(folder, self.files.root))
            os.makedirs(folder, exist_ok=True)
            self._folders.add(folder)

    def _announce(self, place: str) -> None:
        if place not in self._places:
            leftovers.announce(self.files, self.version, place, is_first=not self._places)
            self._places.add(place)

    @contextmanager
    def staging_folder(self) -> Iterator[Path]:
        """A new folder for a cluster's workers to write in. What is not adopted goes with it."""
        folder = leftovers.new_staging_folder(self.files.root)
        self._announce(folder.name)
        folder.mkdir()
        try:
            yield folder
        finally:
            leftovers.remove_staging_folder(folder)

    @contextmanager
    def step(self) -> Iterator[None]:
        """A part that is undone alone if it fails."""
        before = dict(self._known_keys), dict(self._changed), self._destroys, len(self._written)
        self._check_open()
        self.records.execute("SAVEPOINT step")
        self.open_steps += 1
        try:
            yield
        except BaseException as error:
            self._check_open(f" ({error})")
            self.records.execute("ROLLBACK TO step")
            self._known_keys, self._changed, self._destroys, count = before
            self.forget()
            self.remove_files(count)
            raise
        finally:
            self.open_steps -= 1
            if self.records.in_transaction:
                self.records.execute("RELEASE step")

    def _check_open(self, cause: str = "") -> None:
        if not self.records.in_transaction:
            raise StoreError(
                f"a failure to write the catalog{cause} has rolled back the whole transaction"
            )

    def finish(self) -> None:
        """All but ending the catalog's transaction. One that changed nothing makes no version."""
        self._check_open()
        if self._places:
            folders = {*self._folders, *map(os.path.dirname, self._folders), str(self.files.root)}
            waiting = [path for path in self._written if path not in self._syncs]
            syncing.sync_all([*waiting, *folders], self._syncs.values())
        if self._changed:
            history.add_version(
                self.records, self.version, self._operation, list(self._changed), self._destroys
            )
        # Small appends leave nothing to free, and need not each pay for looking.
        if self._changed and (self._places or self._destroys or self.version % _TIDY_EVERY == 0):
            history.expire(self.records, self.version)

    def remove_files(self, first: int = 0) -> None:
        paths, self._written = self._written[first:], self._written[:first]
        self._folders = set(map(os.path.dirname, self._written))  # those left empty go too
        syncs = {self._syncs.pop(path) for path in paths if path in self._syncs}
        # Without the lock, these names may be another writer's by now. The next commit tidies up.
        if self.records.in_transaction:
            wait(syncs)
            leftovers.remove_files(paths, self.files.root)
