"""Plans of queries that ran before, for as long as nothing that they rest on has changed."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import polars as pl

from ..engine.registry import FUNCTIONS
from ..partitions.snapshot import Snapshot
from .planner.tokens import Tokens
from .queries import Query

MOST_QUERIES, LONGEST_QUERY = 128, 10_000


class _OfThread(threading.local):
    """A plan belongs to the connection that made it, and serves one run at a time."""

    def __init__(self) -> None:
        self.basis: object = None
        # The least recently used comes first.
        self.queries: dict[Hashable, Query] = {}


class PlanCache:
    """A plan names no file or segment: each run looks them up in its own snapshot."""

    def __init__(self) -> None:
        self._own, self._era = _OfThread(), object()

    def forget(self) -> None:
        """On every thread, since some settings and objects of DuckDB's are shared by all."""
        self._own.queries, self._era = {}, object()

    def _basis(self, snapshot: Snapshot) -> object:
        """All that a lasting plan rests on, besides its key. Any change to it drops every plan."""
        return self._era, snapshot.records.latest_version(), FUNCTIONS.edition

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
        if basis != own.basis:
            own.basis, own.queries = basis, {}
        queries = own.queries
        if query := queries.pop((text, options), None):
            query.resume(snapshot, parameters)
        else:
            query = new_query()
        result = query.run(tokens)
        if len(text) <= LONGEST_QUERY and query.suspend():
            queries[text, options] = query
            if len(queries) > MOST_QUERIES:
                del queries[next(iter(queries))]
        return result
