"""Plans of queries that ran before, for as long as nothing that they rest on has changed."""

import threading
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import polars as pl

from ..engine.registry import FUNCTIONS
from ..partitions.snapshot import Snapshot
from .planner.tokens import Tokens
from .queries import Query

MOST_QUERIES, MOST_PREPARED, LONGEST_QUERY = 128, 16, 10_000

# The least recently used comes first.
_Queries = dict[Hashable, Query]


class _Life:
    """It is freed when its thread ends."""


class _OfThread(threading.local):
    """A plan belongs to the connection that made it, and serves one run at a time."""

    def __init__(self, ended: list[_Queries]) -> None:
        self.basis: object = None
        self.queries: _Queries = {}
        self.life = _Life()
        weakref.finalize(self.life, ended.append, self.queries).atexit = False


class PlanCache:
    """A plan names no file or segment: each run looks them up in its own snapshot.

    One that serves other keys and times is kept by the shape of its text.
    """

    def __init__(self) -> None:
        # Those of threads that have ended. What DuckDB has bound keeps their connections open.
        self._ended: list[_Queries] = []
        self._own, self._era = _OfThread(self._ended), object()

    def forget(self) -> None:
        """On every thread, since some settings and objects of DuckDB's are shared by all."""
        self._era = object()
        _drop(self._own.queries)

    def _basis(self, snapshot: Snapshot) -> object:
        """All that a lasting plan rests on, besides its key. Any change to it drops every plan."""
        return self._era, snapshot.latest_version, FUNCTIONS.edition

    def run(
        self,
        tokens: Tokens,
        options: Hashable,
        parameters: Any,
        snapshot: Snapshot,
        new_query: Callable[[], Query],
    ) -> pl.DataFrame:
        """For a query of stored tables at a committed version, without data frames."""
        own, basis, text = self._own, self._basis(snapshot), tokens.text()
        queries = own.queries
        if basis != own.basis:
            own.basis = basis
            _drop(queries)
        while self._ended:
            with suppress(IndexError):
                _drop(self._ended.pop())
        query, (shape, strings) = queries.pop((text, options), None), tokens.shape
        if query:
            query.resume(snapshot, parameters)
        elif query := queries.get((shape, options)):
            query.resume(snapshot, None)
            query = queries.pop((shape, options)) if query.take_strings(strings) else None
        query = query or new_query()
        was_prepared, is_kept = query.is_prepared, False
        try:
            result = query.run(tokens)
            # A function of the user's may have run a query that moved the basis on.
            is_kept = len(text) <= LONGEST_QUERY and basis == own.basis and query.suspend()
        finally:
            if not is_kept:
                query.release()
        if is_kept:
            is_shared = query.is_template and (shape, options) not in queries
            queries[shape if is_shared else text, options] = query
            if len(queries) > MOST_QUERIES:
                queries.pop(next(iter(queries))).release()
            if query.is_prepared and not was_prepared:
                for older in [x for x in queries.values() if x.is_prepared][:-MOST_PREPARED]:
                    older.release()
        return result


def _drop(queries: _Queries) -> None:
    while queries:
        queries.popitem()[1].release()
