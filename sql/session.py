"""Running SQL on a data set."""

import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import duckdb
import polars as pl

from ..engine.errors import Error, QueryError
from ..partitions.schema import Schema
from ..partitions.snapshot import Snapshot
from ..partitions.store import Store
from ..partitions.writer import TableWriter
from .conversion import Parameters, parameters_for
from .execution import execute
from .native import scan
from .native.aggregates import UnsortableKey
from .native.extension import open_database
from .native.logical import quoted
from .planner.rewriting import Strategy, rewrite
from .planner.statements import CreateTable, DropTable, change_to_store
from .planner.syntax import Syntax, literal
from .planner.tokens import Tokens

_LISTS_TABLES = re.compile(
    r"show|information_schema|duckdb_(tables|views|columns)|sqlite_(master|schema)"
    r"|(pragma_)?(table_info|show_tables)"
)
_OWN_ORDER = """SELECT current_setting('default_order') NOT ILIKE 'asc%'
    OR current_setting('default_null_order') NOT ILIKE 'nulls_last'"""
_MAY_CHANGE_THE_THREAD = (
    "pragma",
    "create",
    "drop",
    "alter",
    "attach",
    "detach",
    "use",
    "set",
    "reset",
)


class _Thread(threading.local):
    """DuckDB wants a connection per thread. Temporary tables and settings belong to it."""

    def __init__(self, database: duckdb.DuckDBPyConnection) -> None:
        self.cursor = database.cursor()
        # DuckDB's own tables and views, which hide stored ones of the same name.
        self.own_names: set[str] = set()
        # Whether a setting has changed what a plain ORDER BY means.
        self.has_own_order = False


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
        self._thread = _Thread(self._database)
        self._syntax = Syntax(lambda: self._thread.cursor)

    def close(self) -> None:
        self._database.close()
        self._spill.cleanup()

    def run(self, sql: str, parameters: Parameters) -> pl.DataFrame:
        """The result of the last statement."""
        if not isinstance(sql, str):
            raise QueryError(f"a query must be text, not {type(sql).__name__}")
        result = pl.DataFrame()
        try:
            for statement in self._thread.cursor.extract_statements(sql):
                given = parameters_for(statement.named_parameters, parameters)
                result = self._statement(Tokens(statement.query), given)
        except duckdb.Error as error:
            raise QueryError(str(error)) from None
        return result

    def _statement(self, tokens: Tokens, parameters: Any) -> pl.DataFrame:
        change = change_to_store(tokens)
        if isinstance(change, CreateTable):
            return self._create(change, parameters)
        if isinstance(change, DropTable) and change.name.lower() not in self._thread.own_names:
            with self._store.commit("drop") as commit:
                if not change.if_exists or commit.find(change.name):
                    commit.drop(commit.table(change.name))
            return pl.DataFrame()
        with self._store.snapshot() as snapshot:
            result = self._query(tokens, parameters, snapshot)
        if tokens.word(0) in _MAY_CHANGE_THE_THREAD:
            names = self._thread.cursor.execute("SHOW TABLES").fetchall()
            self._thread.own_names = {name.lower() for (name,) in names}
            self._thread.has_own_order = self._thread.cursor.execute(_OWN_ORDER).fetchall()[0][0]
        return result

    def _create(self, create: CreateTable, parameters: Any) -> pl.DataFrame:
        if create.name.lower() in self._thread.own_names:
            raise QueryError(f"a temporary table or view is named {create.name!r}: drop it first")
        # The query runs inside the commit, so that replacing a table by a query of itself
        # cannot lose rows that another process appends meanwhile.
        with self._store.commit("create") as commit:
            existing = commit.find(create.name)
            if existing and create.if_missing:
                return pl.DataFrame()
            if existing and not create.replace:
                raise QueryError(f"table {create.name!r} already exists: use CREATE OR REPLACE")
            frame = self._query(Tokens(create.query), parameters, commit)
            if existing:
                commit.drop(existing)
            writer = TableWriter(commit, create.name, create.layout)
            writer.add(frame)
            writer.flush()
        return pl.DataFrame({"Count": [frame.height]})

    def _query(self, tokens: Tokens, parameters: Any, snapshot: Snapshot) -> pl.DataFrame:
        def stored(name: str) -> Schema | None:
            table = None if name.lower() in self._thread.own_names else snapshot.find(name)
            return table and table.schema

        strategy = Strategy(presort=self._thread.has_own_order)
        if self._thread.own_names:
            strategy = replace(strategy, behind_views=tuple(snapshot.names))
        rewritten = rewrite(tokens, self._syntax, stored, strategy)
        while True:
            try:
                with self._tables_listed(tokens, snapshot):
                    return execute(
                        self._thread.cursor, rewritten or tokens.text(), parameters, snapshot
                    )
            except UnsortableKey:
                if strategy.presort:
                    raise
                strategy = replace(strategy, presort=True)
                rewritten = rewrite(tokens, self._syntax, stored, strategy)
            except duckdb.Error as error:
                if rewritten is None:
                    raise
                # The position would point into text that the user did not write.
                failure = QueryError(re.split(r"\n+LINE \d+:", str(error))[0])
                if not (isinstance(error, duckdb.BinderException) and strategy.local_days):
                    raise failure from None
                # Without our additions, either it binds or the error names only the user's own.
                strategy = replace(strategy, settles_ties=False, local_days=strategy.settles_ties)
                try:
                    rewritten = rewrite(tokens, self._syntax, stored, strategy)
                except Error:
                    raise failure from None

    @contextmanager
    def _tables_listed(self, tokens: Tokens, snapshot: Snapshot) -> Iterator[None]:
        """Show the stored tables as views, for one statement that lists tables.

        Lasting views would cost time at every connect, and keep filters from reaching the scan.
        """
        cursor, own = self._thread.cursor, self._thread.own_names
        lists = any(_LISTS_TABLES.fullmatch(token.word) for token in tokens)
        names = [name for name in snapshot.names if name.lower() not in own] if lists else []
        try:
            for name in names:
                body = f"FROM {scan.FUNCTION}({literal(name)}, '{scan.findable(snapshot)}')"
                execute(cursor, f"CREATE TEMP VIEW {quoted(name)} AS {body}", None, snapshot)
            yield
        finally:
            for name in names:
                cursor.execute(f"DROP VIEW IF EXISTS temp.{quoted(name)}").fetchall()
