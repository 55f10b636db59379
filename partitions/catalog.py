"""The catalog: a SQLite file that says which column files make up each table."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..engine.errors import StoreError
from .catalog_formats import FORMATS
from .connection import Connection
from .presence import Presence
from .records import Records
from .segments import SegmentCache

FILE_NAME = "catalog.sqlite"
FORMAT_VERSION = len(FORMATS)
_APPLICATION_ID = int.from_bytes(b"SPLY")
# The first with RETURNING and DROP COLUMN.
_OLDEST_SQLITE = 3, 35
_LONGEST_LOG = 4 * 2**20
_SETTINGS = "synchronous = FULL", "fullfsync = ON", "trusted_schema = OFF"
# We checkpoint by ourselves, whenever the log's file has outgrown the size that it is cut back to.
_SETTINGS += "wal_autocheckpoint = 0", f"journal_size_limit = {_LONGEST_LOG}"
# Each catalog with the thread that is writing to it, which must not wait for itself. It has two
# if SQLite has rolled back the first one's transaction.
_writers: set[tuple[Path, int]] = set()


class Catalog:
    """Hands out transactions, each on a connection of its own."""

    def __init__(self, folder: Path, begun: int = 0) -> None:
        """It must have every version before the one that has been `begun` in the folder."""
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"splaydb needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or later, and this "
                f"Python has {sqlite3.sqlite_version}: use one from uv or conda"
            )
        self.path = folder / FILE_NAME
        # Before SQLite sees it, which would delete the log of a file that is empty.
        if begun and not (self.path.is_file() and self.path.stat().st_size):
            raise self._lost()
        self._idle: list[sqlite3.Connection] = []
        self._users: set[object] = set()
        self._closed, self._lock = False, threading.RLock()
        self._presence: Presence | None = None
        self._committed = SegmentCache()
        try:
            self._check(begun)
        except BaseException:
            self.close()
            raise

    def _check(self, begun: int) -> None:
        with self.reading() as records:
            stamp = records.value("PRAGMA application_id"), records.value("PRAGMA user_version")
            is_empty = not records.value("SELECT count(*) FROM sqlite_schema")
            if is_empty and begun:
                raise self._lost()
            if not is_empty and stamp[0] != _APPLICATION_ID:
                raise StoreError(f"{self.path} is not a splaydb catalog")
            if stamp[1] > FORMAT_VERSION:
                raise StoreError(
                    f"{self.path.parent} is in format {stamp[1]}, and this splaydb reads up to "
                    f"format {FORMAT_VERSION}: upgrade splaydb"
                )
            latest = records.latest_version() if begun else 0
        if latest < begun - 1:
            raise StoreError(
                f"{self.path} ends at version {latest}, though files have been written for version "
                f"{begun}: restore it with its -wal file, or delete writing.txt to give those up"
            )
        if stamp[1] < FORMAT_VERSION:
            self._upgrade()

    def _lost(self) -> StoreError:
        return StoreError(
            f"{self.path} is empty or missing, though tables have been written there: restore it "
            "with its -wal file, or delete the folder"
        )

    def _upgrade(self) -> None:
        with self._connection() as connection:
            _when_free(connection, "PRAGMA journal_mode = WAL")
        with self.writing() as records:
            for statements in FORMATS[records.value("PRAGMA user_version") :]:
                for statement in statements:
                    records.execute(statement)
                records.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                records.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def reading(self) -> Iterator["Records"]:
        """One snapshot, from its first read to its end."""
        with self._connection() as connection:
            connection.execute("BEGIN")
            yield Records(connection, self._committed)

    @contextmanager
    def writing(self) -> Iterator["Records"]:
        """All or nothing. Writers of all processes take turns."""
        with suppress(FileNotFoundError, StoreError):
            if os.path.getsize(f"{self.path}-wal") > _LONGEST_LOG:
                self.checkpoint()
        with self._turn_to_write() as records:
            yield records

    @contextmanager
    def _turn_to_write(self) -> Iterator["Records"]:
        if (writer := (self.path, threading.get_ident())) in _writers:
            raise StoreError(
                f"this thread has a transaction open on {self.path.parent}, by another connect"
            )
        with self._connection() as connection:
            _when_free(connection, "BEGIN IMMEDIATE")
            _writers.add(writer)
            try:
                yield Records(connection, self._committed, may_change=True)
            finally:
                _writers.remove(writer)
            connection.commit()

    def checkpoint(self) -> tuple[int, int]:
        """The length of SQLite's log, and how much of it every reader in every process sees.

        It keeps writers out, since SQLite before 3.51.3 can lose a commit that starts the log
        again just as a checkpoint begins.
        """
        with self._turn_to_write(), self._connection() as connection:
            _, logged, seen = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        if logged < 0:
            raise StoreError(f"{self.path} is being checkpointed")
        return logged, seen

    def close(self) -> None:
        self._closed = True
        self._close_if_unused()

    def _close_if_unused(self) -> None:
        if self._users:  # to leave would drop the locks of their transactions
            return
        with self._lock:
            presence, self._presence = self._presence, None
            if presence:
                # First, or SQLite would not find that it is the last user and fold its log away.
                presence.leave()
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        user = object()
        try:
            self._users.add(user)
            if self._closed:
                raise StoreError(f"the data set at {self.path.parent} is closed")
            try:
                connection = self._idle.pop()
            except IndexError:
                if stamp := self._frozen_stamp():
                    yield from self._frozen_connection(stamp)
                    return
                connection = self._connect("")
            try:
                if self._presence is None:
                    self._announce(connection)
                yield connection
            finally:
                connection.rollback()
                self._idle.append(connection)
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}") from None
        finally:
            self._users.discard(user)
            if self._closed:
                self._close_if_unused()

    def _announce(self, connection: sqlite3.Connection) -> None:
        # Reading opens the log, if the catalog is far enough along to have one.
        _when_free(connection, "SELECT count(*) FROM sqlite_schema")
        with self._lock:
            mode = connection.execute("PRAGMA journal_mode").fetchone()[0]
            if self._presence is None and mode == "wal":
                self._presence = Presence(self.path)

    def _frozen_stamp(self) -> tuple[int, int] | None:
        """The catalog's state, if we must do without the log that even a reader needs.

        One who may write only to the folder would leave a log there that the owner cannot write.
        """
        needed = filter(Path.exists, [self.path.parent, self.path])
        if all(os.access(path, os.W_OK) for path in needed) or Path(f"{self.path}-wal").exists():
            return None
        about = self.path.stat()
        return about.st_mtime_ns, about.st_size

    def _frozen_connection(self, stamp: tuple[int, int]) -> Iterator[sqlite3.Connection]:
        """Without locks, for one transaction, which counts only if nobody wrote meanwhile."""
        try:
            with closing(self._connect("?immutable=1")) as connection:
                yield connection
        finally:
            about = self.path.stat()
            if (about.st_mtime_ns, about.st_size) != stamp:
                raise StoreError(f"{self.path.parent} changed while it was being read: try again")

    def _connect(self, options: str) -> sqlite3.Connection:
        connection = Connection(
            self.path.as_uri() + options, uri=True, isolation_level=None, check_same_thread=False
        )
        for setting in _SETTINGS:
            _when_free(connection, f"PRAGMA {setting}")
        return connection


def _when_free(connection: sqlite3.Connection, statement: str) -> None:
    # Waiting in Python, not in one long call, lets Ctrl-C through.
    while True:
        try:
            connection.execute(statement)
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
