"""Running SQL on a data set."""

import tempfile
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import duckdb
import polars as pl

from ..engine.errors import QueryError
from ..engine.ticks.words import Unfit
from ..partitions.memory_tables import MemoryTable, schema_of
from ..partitions.snapshot import Snapshot
from ..partitions.sources import as_frame, is_frame
from ..partitions.store import Store
from . import storing
from .connections import Connections
from .conversion import Parameters, parameters_for
from .native.extension import open_database
from .native.tables import Table, Tables
from .planner.statements import CreateTable, DropTable, Insert, change_to_store, without_change
from .planner.syntax import Syntax, literal
from .planner.tokens import Tokens
from .queries import Query

# Where a statement can name a table. A string can be a table function's argument.
_BEFORE_A_TABLE = ("from", "join", ",", "(", "pivot", "unpivot", "describe", "summarize", "copy")


class Request(NamedTuple):
    parameters: Parameters
    # Data frames by name, which hide stored tables.
    frames: Mapping[str, Any]
    # The caller's variables. Those that are data frames are tables too, unless one is stored.
    variables: Mapping[str, Any]
    kernels: bool


class Session:
    def __init__(self, store: Store) -> None:
        self._store = store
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
        )
        self._database.execute(f"SET GLOBAL TimeZone = {literal(store.timezone)}").fetchall()
        self._connections = Connections(self._database, store.timezone)
        self._syntax = Syntax(lambda: self._connections.own.cursor)

    def close(self) -> None:
        self._database.close()
        self._spill.cleanup()

    def run(self, sql: str, request: Request) -> pl.DataFrame:
        """The result of the last statement."""
        if not isinstance(sql, str):
            raise QueryError(f"a query must be text, not {type(sql).__name__}")
        result = pl.DataFrame()
        try:
            for statement in self._connections.own.cursor.extract_statements(sql):
                tokens = Tokens(statement.query).with_numbered_parameters()
                given = parameters_for(statement.named_parameters, request.parameters)
                try:
                    result = self._statement(tokens, partial(self._query, tokens, given, request))
                except Unfit:  # it came after rows had gone to a commit, which is now undone
                    plain = request._replace(kernels=False)
                    result = self._statement(tokens, partial(self._query, tokens, given, plain))
        except duckdb.Error as error:
            raise QueryError(str(error)) from None
        return result

    def _statement(self, tokens: Tokens, query_at: Callable[[Snapshot], Query]) -> pl.DataFrame:
        change, connection = change_to_store(tokens), self._connections.own
        if tokens.word(0) == "explain":
            tokens = without_change(tokens, connection.own_names)
        is_temporary = change is not None and change.name.lower() in connection.own_names
        if isinstance(change, CreateTable):
            if is_temporary:
                raise QueryError(
                    f"a temporary table or view is named {change.name!r}: drop it first"
                )
            return storing.create(self._store, change, query_at)
        if isinstance(change, Insert) and not is_temporary:
            return storing.insert(self._store, change, query_at)
        if isinstance(change, DropTable) and not is_temporary:
            return storing.drop(self._store, change)
        with self._store.snapshot() as snapshot:
            result = query_at(snapshot).run(tokens)
        connection.has_run(tokens)
        return result

    def _query(
        self, tokens: Tokens, parameters: Any, request: Request, snapshot: Snapshot
    ) -> Query:
        given = {str(name).lower(): frame for name, frame in request.frames.items()}
        frames: dict[str, Table] = {}
        for name in {
            t.value for i, t in enumerate(tokens) if tokens.word(i - 1) in _BEFORE_A_TABLE
        }:
            if name.lower() in given:
                frames[name.lower()] = _frame_table(name, given[name.lower()])
            elif is_frame(variable := request.variables.get(name)) and not snapshot.find(name):
                frames[name.lower()] = _frame_table(name, variable)
        tables = Tables(snapshot, frames)
        return Query(self._connections.own, self._syntax, tables, parameters, request.kernels)


def _frame_table(name: str, data: Any) -> MemoryTable:
    """It is converted only if the name turns out to mean a table."""
    frame = cache(lambda: as_frame(data, None))
    return MemoryTable(lambda: schema_of(name, frame().schema), frame)
