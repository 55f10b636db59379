"""What a `Database` holds open, and how each of its calls gets a snapshot, a commit or SQL."""

import copy
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from ..engine.budget import Budget
from ..engine.errors import Error, OptionError, StoreError
from ..engine.workers import Allowed, Workers
from ..partitions.commit import Commit
from ..partitions.snapshot import Snapshot
from ..partitions.store import Store
from ..sql.session import Session

_first_process: int | None = None


class Opened:
    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        *,
        timezone: str | None,
        create: bool,
        budget: Budget,
        cluster: Any = None,
    ) -> None:
        _refuse_after_fork()
        self.budget = budget
        self._resources = ExitStack()
        self._close = weakref.finalize(self, _close_in, os.getpid(), self._resources)
        self._workers: Workers | None = None
        if cluster is not None:
            from .cluster import workers_of

            self._workers = self._resources.enter_context(closing(workers_of(cluster)))
        if path == ":memory:" and not os.path.isdir(":memory:"):
            path = None  # as DuckDB and SQLite take it
        self._is_temporary = path is None
        if path is None:
            path = tempfile.mkdtemp(prefix="splaydb-")
            self._resources.callback(shutil.rmtree, path, ignore_errors=True)
        elif not isinstance(path, str | os.PathLike) or path == "":
            raise OptionError(f"a data set is named by the path of a folder, not {path!r}")
        self._opened = Store(Path(path), timezone, create)
        self._resources.callback(self._opened.close)
        self._session: Session | None = None
        self._lock = threading.Lock()
        # For an earlier version: its number, and the object that it was asked of.
        self._version: int | None = None
        self._owner: Opened | None = None

    @property
    def path(self) -> Path:
        """The data set's folder."""
        return self._opened.root

    def close(self) -> None:
        """Let go of the files. A temporary data set is deleted."""
        if self._owner is None:
            self._close()

    def _store(self) -> Store:
        _refuse_after_fork()
        if not self._close.alive:
            raise Error(f"the data set at {self.path} is closed")
        return self._opened

    def _writable(self) -> Store:
        if self._version is not None:
            raise StoreError(f"version {self._version} is in the past, and cannot be changed")
        return self._store()

    @contextmanager
    def _commit(self, operation: str) -> Iterator[Commit]:
        with (
            Allowed(self.budget, self._workers),
            self._writable().commit(operation) as commit,
        ):
            yield commit

    @contextmanager
    def _snapshot(self, committed: bool = False) -> Iterator[Snapshot]:
        with (
            Allowed(self.budget, self._workers),
            self._store().snapshot(self._version, committed) as snapshot,
        ):
            yield snapshot

    def _sql(self) -> Session:
        store, owner = self._store(), self._owner or self
        if owner._session:
            return owner._session
        with self._lock:
            if owner._session is None:
                owner._session = Session(store, self.budget, self._workers)
                self._resources.callback(owner._session.close)
        return owner._session

    def _at(self, version: int) -> Self:
        """Another view of the same resources, which stay this one's to close."""
        past = copy.copy(self)
        past._version, past._owner = version, self._owner or self
        return past

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        # Closing reports an unfinished transaction, but that must not hide what interrupted it.
        with suppress(*([StoreError] if failure else [])):
            self.close()


def _close_in(process: int, resources: ExitStack) -> None:
    """A forked child must leave its parent's files alone."""
    if process == os.getpid():
        resources.close()


def _refuse_after_fork() -> None:
    global _first_process
    _first_process = _first_process or os.getpid()
    if _first_process != os.getpid():
        raise Error(
            "this process was forked from one that uses splaydb, whose threads and locks do not "
            "survive that: use multiprocessing.get_context('spawn')"
        )
