"""Plans of queries that ran before, for as long as nothing that they rest on has changed."""

import threading
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import polars as pl

from ..engine.registry import FUNCTIONS
from ..partitions.snapshot import Snapshot
from .literals import with_literals
from .native.tables import Tables
from .planner.tokens import Tokens
from .queries import Query

MOST_QUERIES, MOST_PREPARED, LONGEST_QUERY = 128, 16, 10_000

# The least recently used comes first.
_Queries = dict[Hashable, Query]


class Options(NamedTuple):
    """What a plan depends on, besides its text and the basis."""

    kernels: bool
    version: int | None
    last_set: object
    # The names of data frames.
    frames: tuple[str, ...]


class Call(NamedTuple):
    """What one run has, besides its text and parameters."""

    options: Options
    tables: Tables
    # From the parameters.
    new_query: Callable[[Any], Query]


class _Life:
    """It is freed when its thread ends."""


class _OfThread(threading.local):
    """A plan belongs to the connection that made it, and serves one run at a time."""

    def __init__(self, ended: list[_Queries]) -> None:
        self.basis: object = None
        self.queries: _Queries = {}
        # The texts that DuckDB has a part in. With parameters, one plan serves all their values.
        self.keep_parameters: set[Hashable] = set()
        self.life = _Life()
        weakref.finalize(self.life, ended.append, self.queries).atexit = False


class PlanCache:
    """A plan holds no file, segment or data frame: each run brings its own snapshot and frames.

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

    def run(self, tokens: Tokens, parameters: Any, call: Call) -> pl.DataFrame:
        """For a query at a committed version."""
        own, basis, options = self._own, self._basis(call.tables.snapshot), call.options
        if basis != own.basis or len(own.keep_parameters) > MOST_QUERIES:
            own.keep_parameters.clear()
        if basis != own.basis:
            own.basis = basis
            _drop(own.queries)
        while self._ended:
            with suppress(IndexError):
                _drop(self._ended.pop())
        key = tokens.text(), options
        may_spell = parameters and options.kernels and key not in own.keep_parameters
        if not (spelled := may_spell and with_literals(tokens, parameters)):
            return self._run(tokens, parameters, call)[0]
        result, query = self._run(spelled, None, call)
        if not query.is_all_kernels:
            own.keep_parameters.add(key)
        return result

    def _taken(self, tokens: Tokens, parameters: Any, call: Call) -> Query | None:
        """A kept query that is ready for this run."""
        queries, basis, (shape, strings) = self._own.queries, self._own.basis, tokens.shape
        own = queries.pop((tokens.text(), call.options), None)
        if not (query := own or queries.pop((shape, call.options), None)):
            return None
        try:
            suits = query.resume(call.tables, parameters)
        except BaseException:
            query.release()
            raise
        if suits and (own or query.take_strings(strings)):
            return query
        if suits and basis == self._own.basis and query.suspend():  # it still serves other strings
            queries[shape, call.options] = query
        else:
            query.release()
        return None

    def _run(self, tokens: Tokens, parameters: Any, call: Call) -> tuple[pl.DataFrame, Query]:
        own, text, options = self._own, tokens.text(), call.options
        queries, basis, shape = own.queries, own.basis, tokens.shape[0]
        query = self._taken(tokens, parameters, call) or call.new_query(parameters)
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
        return result, query


def _drop(queries: _Queries) -> None:
    while queries:
        queries.popitem()[1].release()
