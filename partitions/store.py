"""A data set on disk: its snapshots and its commits."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..engine.errors import NotFoundError, QueryError, StoreError
from . import history, leftovers
from .catalog import FILE_NAME, Catalog
from .commit import Commit
from .files import ColumnFiles
from .keys import Keys
from .snapshot import Definitions, Snapshot
from .syncing import sync
from .times import time_zone


def is_data_set(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


class _RolledBack(Exception):
    pass


class _Life:
    """It is freed when its thread ends."""


class _Thread(threading.local):
    commit: Commit | None = None
    life: _Life | None = None


class Store:
    def __init__(self, folder: Path, timezone: str | None, create: bool) -> None:
        if timezone is not None:
            time_zone(timezone)
        self.root = folder.expanduser().resolve()
        self._files = ColumnFiles(self.root)
        with self._explaining("open"):
            if not is_data_set(self.root):
                if not create:
                    raise NotFoundError(f"there is no data set at {folder}")
                self.root.mkdir(parents=True, exist_ok=True)
                sync(self.root.parent)
            # A new or an older catalog would take the files of a lost one for leftovers.
            self._catalog = Catalog(self.root, begun=leftovers.last_begun(self._files))
        self._known_keys: dict[int, Keys] = {}
        self._definitions = Definitions()
        self._log_ends: dict[int, int] = {}
        self._thread = _Thread()
        self._begun: dict[int, ExitStack] = {}
        self._reclaiming = threading.Lock()
        with self._catalog.reading() as records:
            self.timezone = records.setting("timezone") or "UTC"
        if timezone not in (None, self.timezone):
            with self._catalog.writing() as records:
                self.timezone = str(timezone)
                records.set_setting("timezone", self.timezone)

    @property
    def in_transaction(self) -> bool:
        return self._thread.commit is not None

    @contextmanager
    def snapshot(self, version: int | None = None, committed: bool = False) -> Iterator[Snapshot]:
        """Its files stay on disk until the block ends, whatever is committed meanwhile.

        The latest shows the thread's open transaction, unless only what is `committed` is wanted.
        """
        if self._thread.commit and not committed and version is None:
            yield self._thread.commit
            return
        with self._catalog.reading() as records:
            known, latest = self._definitions, records.latest_version()
            if known.version != latest:
                known = self._definitions = Definitions(latest)
            snapshot = Snapshot(records, self._files, self._known_keys, known)
            yield snapshot if version is None else snapshot.at(version)

    @contextmanager
    def commit(self, operation: str) -> Iterator[Commit]:
        """Within another commit of the thread, it is a step of that one."""
        if commit := self._thread.commit:
            with self._explaining("write to"), commit.step():
                yield commit
            return
        if self._log_ends:  # readers that held files back last time have had time to end
            self._reclaim()
        with self._explaining("write to"), self._catalog.writing() as records:
            commit = self._thread.commit = Commit(records, self._files, self._known_keys, operation)
            try:
                yield commit
                commit.finish()
                has_garbage = records.value("SELECT 1 FROM garbage")
            except BaseException:
                commit.remove_files()
                raise
            finally:
                self._thread.commit = None
        self._known_keys.update(commit.keys_by_table)
        if has_garbage:
            self._reclaim()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A commit whose block is the user's, and so raises errors that are not about the store."""
        failure = None
        with suppress(_RolledBack), self.commit("transaction"):
            try:
                yield
            except BaseException as error:
                failure = error
                raise _RolledBack from None
        if failure:
            raise failure

    def begin(self) -> None:
        """Open a transaction, which lasts until `end`."""
        if self.in_transaction:
            raise QueryError("a transaction is open already")
        opened = ExitStack()
        opened.enter_context(self.commit("transaction"))
        self._begun[thread := threading.get_ident()] = opened
        if self._thread.life is None:
            self._thread.life = _Life()
            weakref.finalize(self._thread.life, _abandon, weakref.ref(self), thread).atexit = False

    @contextmanager
    def script(self) -> Iterator[None]:
        """If it fails after a BEGIN, its COMMIT never comes, and later writes would wait for it."""
        was_in_transaction = self.in_transaction
        try:
            yield
        except BaseException:
            if self.in_transaction and not was_in_transaction:
                self.end(keep=False)
            raise

    def abandon(self, thread: int) -> None:
        if thread in self._begun:
            self.end(keep=False, thread=thread)

    def end(self, keep: bool, thread: int | None = None) -> None:
        if thread is None and self._thread.commit and self._thread.commit.open_steps:
            raise QueryError("a transaction block within BEGIN has to end first")
        if not (opened := self._begun.pop(thread or threading.get_ident(), None)):
            raise QueryError("no transaction has been opened by BEGIN")
        with suppress(_RolledBack), opened:
            if not keep:
                raise _RolledBack

    def vacuum(self, keep: int) -> None:
        if self.in_transaction:
            raise StoreError("vacuum cannot be undone, so it cannot be part of a transaction")
        with self.commit("vacuum") as commit:
            history.keep_latest(commit.records, keep)
            leftovers.remove_all(commit.records, self._files)

    def _reclaim(self) -> None:
        """Delete the files that no version has, once no reader can need them."""
        # A failure here loses nothing, and the next commit tries again.
        with suppress(OSError, StoreError):
            with self._catalog.reading() as records:
                garbage = records.garbage()
            if not (unseen := self._unseen(list(garbage))):
                return
            self._files.forget({garbage[id][2] for id in unseen})
            # As a writer, so that no other is about to use a folder that this removes.
            with self._catalog.writing() as records:
                for id in unseen:
                    records.execute("DELETE FROM garbage WHERE id = ?", id)
                paths = [path for id in unseen for path in self._files.paths(*garbage[id])]
                leftovers.remove_files(paths, self.root)

    def _unseen(self, garbage: list[int]) -> list[int]:
        """Those of which every reader has seen that they are garbage.

        That lies within the log as it was when we first met it. SQLite starts the log again only
        when every reader has seen all of it.
        """
        # One at a time, so that each length is compared with an earlier one.
        with self._reclaiming:
            logged, seen = self._catalog.checkpoint() if garbage else (0, 0)
            ends = {id: self._log_ends.get(id, logged) for id in garbage}
            self._log_ends = {id: end for id, end in ends.items() if seen < end <= logged}
            return [id for id in garbage if id not in self._log_ends]

    @contextmanager
    def _explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
            raise StoreError(f"cannot {action} {self.root}: {reason or error}") from None

    def close(self) -> None:
        unfinished = list(self._begun)
        for thread in unfinished:
            self.end(keep=False, thread=thread)
        self._catalog.close()
        self._files.forget()
        if unfinished:
            raise StoreError("BEGIN had no COMMIT, so its changes have been rolled back")


def _abandon(store: "weakref.ref[Store]", thread: int) -> None:
    """A thread that ends after BEGIN must not keep other writers waiting."""
    if alive := store():
        alive.abandon(thread)
