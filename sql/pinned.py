"""Running SQL on a worker, at a snapshot that the caller pinned."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import polars as pl

from ..engine.budget import budget
from ..engine.errors import ClusterError
from ..partitions.commit import Commit
from ..partitions.pinned import Pinned
from ..partitions.snapshot import Snapshot
from ..partitions.store import Store
from .conversion import Parameters
from .planner.context import Context
from .requests import Request
from .session import Session


def run_pinned(
    pinned: Pinned,
    sql: str,
    parameters: Parameters = None,
    *,
    frames: Mapping[str, Any] | None = None,
    kernels: bool = True,
    timezone: str | None = None,
) -> pl.DataFrame:
    """As `Database.sql`, within a task. `timezone` is the caller's, if a SET has changed it."""
    with _session(pinned, timezone) as session:
        return session.run(sql, Request(parameters, frames or {}, (), kernels, None))


@contextmanager
def planning(pinned: Pinned, parameters: Any, timezone: str) -> Iterator[Context]:
    """Within a task, what is needed to plan a flow and to run it."""
    with _session(pinned, timezone) as session:
        yield session.planning(_own.store.current, parameters)


@contextmanager
def _session(pinned: Pinned, timezone: str | None) -> Iterator[Session]:
    settings = timezone or pinned.timezone, budget()
    if _own.settings != settings:
        if _own.settings:
            _own.settings = None
            _own.session.close()
        _own.store = _Store(settings[0])
        _own.session, _own.settings = Session(_own.store, settings[1]), settings
    _own.store.current = pinned.snapshot()
    try:
        yield _own.session
    finally:
        del _own.store.current


class _Store(Store):
    """It has no catalog, but only the snapshot of the task at hand."""

    current: Snapshot

    def __init__(self, timezone: str) -> None:
        self.timezone = timezone

    @property
    def in_transaction(self) -> bool:
        """So that no plan is kept for the next task, which sees other rows at the same version."""
        return True

    @contextmanager
    def snapshot(self, version: int | None = None, committed: bool = False) -> Iterator[Snapshot]:
        yield self.current

    def commit(self, operation: str) -> AbstractContextManager[Commit]:  # pyright: ignore[reportIncompatibleMethodOverride]
        raise ClusterError("a worker cannot change the data set")


class _OfThread(threading.local):
    """Each of a worker's threads has a DuckDB of its own, with its share of the memory."""

    settings: object = None
    store: _Store
    session: Session


_own = _OfThread()
