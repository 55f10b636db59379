"""Running SQL on a data set."""

import re
import tempfile
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any
from weakref import WeakSet

import duckdb
import polars as pl

from ..engine.budget import Budget
from ..engine.errors import Error, QueryError
from ..engine.progress import working
from ..engine.ticks.words import Unfit
from ..engine.workers import Allowed, Workers, current_workers
from ..partitions.keeping import kept_models
from ..partitions.snapshot import Snapshot
from ..partitions.store import Store
from .connections import Connection, Connections, changes_connection, limits_of
from .conversion import parameters_for
from .delivery import deliver
from .execution import Sink, as_ours
from .native.extension import open_database
from .native.tables import Tables
from .plan_cache import LONGEST_QUERY, MOST_QUERIES, Call, Options, PlanCache
from .planner.context import Context
from .planner.statements import (
    Alter,
    Change,
    CopyFrom,
    Create,
    Drop,
    Edit,
    Insert,
    change_to_store,
    transaction_step,
    without_change,
)
from .planner.syntax import Syntax, literal
from .planner.tokens import Tokens
from .queries import Query, QueryAt
from .requests import Request, frames_named
from .streaming import Stream

# Parameters, several statements, and what DuckDB's parser reads otherwise than its tokenizer.
_NEEDS_PARSING = re.compile(r"[$?\0]|;\s*\S|/\*|pivot")


class Session:
    def __init__(self, store: Store, budget: Budget, workers: Workers | None = None) -> None:
        self._store, self._budget, self._workers = store, budget, workers
        self._spill = tempfile.TemporaryDirectory(prefix="splaydb-spill-")
        self._database = open_database(
            {
                "python_enable_replacements": False,
                "temp_directory": self._spill.name,
                "arrow_large_buffer_size": True,
                # The layout of text in Polars, which then needs no conversion.
                "arrow_output_version": "1.4",
                "produce_arrow_string_view": True,
            }
            | limits_of(budget)
        )
        self._database.execute(f"SET GLOBAL TimeZone = {literal(store.timezone)}").fetchall()
        self._connections = Connections(self._database, store.timezone)
        self._streams: WeakSet[Stream] = WeakSet()
        self._syntax = Syntax(lambda: self._connections.own.cursor, is_reused=True)
        self._plans, self._parsed_before = PlanCache(), lru_cache(MOST_QUERIES)(self._parsed)
        self._lone_query_before = lru_cache(MOST_QUERIES)(_lone_query)

    def close(self) -> None:
        self._plans = PlanCache()
        for stream in list(self._streams):
            stream.cut_short("the data set was closed")
        self._database.close()
        self._spill.cleanup()
        kept_models.clear()

    def run(self, sql: str, request: Request) -> pl.DataFrame:
        """The result of the last statement."""
        with Allowed(self._budget, self._workers):
            if not request.outlet and (tokens := self._lone_query(sql)):
                return self._run_unparsed(sql, tokens, request)
            return self._run_script(sql, request)

    def _lone_query(self, sql: str) -> Tokens | None:
        is_short = isinstance(sql, str) and len(sql) <= LONGEST_QUERY
        return self._lone_query_before(sql) if is_short else None

    def _run_unparsed(self, sql: str, tokens: Tokens, request: Request) -> pl.DataFrame:
        """Planning or running it finds any mistake in its syntax, so only then is it parsed."""
        try:
            return self._outcome(tokens, None, request, True)
        except Exception as error:
            failure = error
        try:
            self._statements(sql, request)
            raise _explained(failure, sql, 0, request) if isinstance(failure, Error) else failure
        finally:
            del failure  # whose traceback holds this frame

    def _run_script(self, sql: str, request: Request) -> pl.DataFrame:
        with self._store.script():
            result, statements = None, self._statements(sql, request)
            for number, (tokens, given) in enumerate(statements):
                try:
                    result = self._outcome(tokens, given, request, number == len(statements) - 1)
                except Error as error:
                    raise _explained(error, sql, number, request)  # noqa: B904
        return pl.DataFrame() if result is None else result

    def _outcome(self, tokens: Tokens, given: Any, request: Request, is_last: bool) -> pl.DataFrame:
        run = partial(self._run_into, tokens, given, request)
        if request.outlet:
            with request.outlet(is_last) as sink:
                deliver(run, sink, tokens.is_query)
            return pl.DataFrame()
        try:
            return self._statement(tokens, given, request)
        except Unfit:  # it came after rows had gone to a commit, which is now undone
            return run(None, False)

    def _run_into(
        self, tokens: Tokens, given: Any, request: Request, sink: Sink | None, kernels: bool
    ) -> pl.DataFrame:
        changed = request._replace(sink=sink, kernels=kernels and request.kernels)
        return self._statement(tokens, given, changed)

    def explain(self, sql: str, request: Request) -> pl.DataFrame:
        """Only the first statement of a script would be explained, and the others would run."""
        if len(self._statements(sql := f"EXPLAIN {sql}", request)) > 1:
            raise QueryError("explain takes one statement")
        return self.run(sql, request)

    def stream(self, sql: str, request: Request, rows: int) -> Iterator[pl.DataFrame]:
        statements, own = self._statements(sql, request), self._connections.caught_up()
        if len(statements) != 1 or not statements[0][0].is_query:
            raise QueryError("stream takes one query, and no other statement")
        ((tokens, given),) = statements
        # Another thread cannot see a transaction, nor what DuckDB holds for this one.
        if self._store.in_transaction or own.holds_objects:
            return self.run(sql, request).iter_slices(rows)

        def produce(sink: Sink) -> None:
            with (
                Allowed(self._budget, self._workers),
                self._store.snapshot(request.version) as snapshot,
            ):
                self._connections.own.take_settings(own)
                try:
                    self._query(tokens, given, request, snapshot).run(tokens, sink)
                except Unfit as error:
                    raise QueryError(f"{error}. Stream the query with kernels=False") from None
                except Error as error:
                    raise _explained(error, sql, 0, request)  # noqa: B904

        self._streams.add(stream := Stream(produce, rows))
        return stream

    def _statements(self, sql: str, request: Request) -> list[tuple[Tokens, Any]]:
        if not isinstance(sql, str):
            raise QueryError(f"a query must be text, not {type(sql).__name__}")
        if not sql.isascii() and sql.encode(errors="replace").decode() != sql:
            raise QueryError("the query is not UTF-8 text")
        # Parsing a PRAGMA runs it in part.
        is_remembered = len(sql) <= LONGEST_QUERY and "pragma" not in sql.lower()
        try:
            parsed = self._parsed_before(sql) if is_remembered else self._parsed(sql)
        except QueryError as error:
            raise _explained(error, sql, None, request)  # noqa: B904
        return [(tokens, parameters_for(names, request.parameters)) for tokens, names in parsed]

    def _parsed(self, sql: str) -> list[tuple[Tokens, set[str]]]:
        """Each statement, and the names of its parameters."""
        try:
            statements = self._connections.own.cursor.extract_statements(sql)
        except duckdb.Error as error:
            from .mistakes.clues import of_parsing

            failure = as_ours(error)
            vars(failure)["clue"] = of_parsing(self._connections.own.cursor, sql)
            raise failure from None
        return [
            (Tokens(each.query).with_numbered_parameters(), each.named_parameters)
            for each in statements
        ]

    def _statement(self, tokens: Tokens, parameters: Any, request: Request) -> pl.DataFrame:
        with working("query"):
            connection = self._connections.caught_up()
            try:
                if not tokens.is_query:
                    return self._command(tokens, parameters, request, connection)
                with self._store.snapshot(request.version) as snapshot:
                    return self._rows(tokens, parameters, request, connection, snapshot)
            except duckdb.Error as error:
                raise as_ours(error) from None

    def _rows(
        self,
        tokens: Tokens,
        parameters: Any,
        request: Request,
        connection: Connection,
        snapshot: Snapshot,
    ) -> pl.DataFrame:
        tables = Tables(snapshot, frames_named(tokens, request, snapshot))
        query, names = partial(self._query_of, tables, request=request), tuple(tables.own)
        # A plan for workers would hold the rows of its frames, and a worker's plan its shares.
        holds_rows = names and (current_workers() or len(tables.frames) < len(names))
        if holds_rows or self._store.in_transaction or request.sink:
            return query(parameters).run(tokens, request.sink)
        options = Options(request.kernels, request.version, connection.last_set, names)
        return self._plans.run(tokens, parameters, Call(options, tables, query))

    def _command(
        self, tokens: Tokens, parameters: Any, request: Request, connection: Connection
    ) -> pl.DataFrame:
        """Any statement that is not a query."""
        query_at = partial(self._query, tokens, parameters, request)
        if tokens.word(0) == "explain":
            tokens = without_change(tokens, connection.own_names)
        step, change = transaction_step(tokens), change_to_store(tokens, connection.own_names)
        if (step or change) and request.version is not None:
            raise QueryError(f"version {request.version} is in the past, and cannot be changed")
        if change and connection.is_elsewhere:
            raise QueryError("stored tables cannot be changed while USE names another database")
        if step:
            self._store.begin() if step == "begin" else self._store.end(keep=step == "commit")
            return pl.DataFrame()
        if change:
            return self._change(change, query_at)
        with self._store.snapshot(request.version) as snapshot:
            result = self._query(tokens, parameters, request, snapshot).run(tokens)
        if changes_connection(tokens):
            self._plans.forget()
            self._connections.has_run(tokens)
        return result

    def _change(self, change: Change, query_at: QueryAt) -> pl.DataFrame:
        from . import row_statements, table_statements  # so that a query starts sooner

        store = self._store
        if isinstance(change, Create):
            return table_statements.create(store, change, query_at, self._on_its_own)
        if isinstance(change, Alter):
            return table_statements.alter(store, change, query_at)
        if isinstance(change, Drop):
            return table_statements.drop(store, change)
        if isinstance(change, Insert):
            return row_statements.insert(store, change, query_at)
        if isinstance(change, Edit):
            return row_statements.edit(store, change, query_at)
        assert isinstance(change, CopyFrom)
        return row_statements.copy_from(store, change)

    def planning(self, snapshot: Snapshot, parameters: Any) -> Context:
        """For a flow that is planned apart from any statement."""
        query = Query(self._connections.own, self._syntax, Tables(snapshot), parameters, True)
        return Context(self._syntax, query, self._syntax.text)

    def _on_its_own(self, snapshot: Snapshot) -> Query:
        fresh = Connection(self._database, self._database.cursor(), self._store.timezone)
        return Query(fresh, self._syntax, Tables(snapshot), None, kernels=False)

    def _query(
        self, tokens: Tokens, parameters: Any, request: Request, snapshot: Snapshot
    ) -> Query:
        tables = Tables(snapshot, frames_named(tokens, request, snapshot))
        return self._query_of(tables, parameters, request)

    def _query_of(self, tables: Tables, parameters: Any, request: Request) -> Query:
        return Query(self._connections.own, self._syntax, tables, parameters, request.kernels)


def _explained(error: Error, script: str, number: int | None, request: Request) -> Error:
    """The same error, so that it keeps its class and its cause."""
    from .mistakes import explain_failure

    explain_failure(error, script, number, request.ours)
    return error


def _lone_query(sql: str) -> Tokens | None:
    if not sql.isascii() or _NEEDS_PARSING.search(sql.lower()):
        return None
    return tokens if (tokens := Tokens(sql)).is_query else None
