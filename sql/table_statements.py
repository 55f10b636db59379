"""The statements that create, alter and drop stored tables and views."""

from collections.abc import Callable

import polars as pl

from ..engine.errors import NotFoundError, QueryError
from ..partitions import definitions
from ..partitions.commit import Commit
from ..partitions.store import Store
from ..partitions.writer import TableWriter
from .native.logical import quoted
from .planner.statements import Alter, Create, Drop
from .planner.tokens import Cursor, Tokens
from .queries import Query, QueryAt
from .row_statements import counted, store_result

_CONSTRAINTS = ("not", "null", "default", "primary", "unique", "check", "references", "foreign")
_CONSTRAINTS += ("constraint", "as", "collate", "using")


def drop(store: Store, statement: Drop) -> pl.DataFrame:
    with store.commit("drop") as commit:
        view, table = commit.find_view(statement.name), commit.find(statement.name)
        if statement.is_view and view:
            commit.put_view(view, None)
        elif statement.is_view and (table or not statement.if_exists):
            raise NotFoundError(
                f"there is no view {statement.name!r}" + ", but a table" * bool(table)
            )
        elif table or view or not statement.if_exists:
            commit.drop(commit.table(statement.name))
    return pl.DataFrame()


def create(
    store: Store, statement: Create, query_at: QueryAt, on_its_own: Callable[[Commit], Query]
) -> pl.DataFrame:
    """`on_its_own` runs a query without the caller's temporary tables, frames and parameters."""
    is_step, name = store.in_transaction, statement.name
    with store.commit("create") as commit:
        table, view = commit.find(name), commit.find_view(name)
        if (table or view) and statement.if_missing:
            return pl.DataFrame()
        if (view if statement.is_view else table) and not statement.replace:
            raise QueryError(f"{name!r} already exists: use CREATE OR REPLACE")
        query = statement.query
        if query and statement.columns:
            query = f"FROM ({query}) AS {quoted(name)}({statement.columns})"
        if statement.is_view:
            if not view:
                commit.check_new_name(name)
            commit.put_view(name, query)
            on_its_own(commit).columns(Tokens(f"FROM {quoted(name)}"))
            return pl.DataFrame()

        def writer() -> TableWriter:
            if table:
                commit.drop(table)
            return TableWriter(commit, name, statement.layout)

        return counted(
            store_result(store, is_step, query_at, query or _no_rows(statement.columns), writer)
        )


def _no_rows(columns: str) -> str:
    cursor, items = Cursor(Tokens(columns)), []
    while cursor.word:
        name, kind = _column(cursor, ",")
        items.append(f"NULL::{kind} AS {quoted(name)}")
        cursor.skip(",")
    return f"SELECT {', '.join(items)} LIMIT 0"


def _column(cursor: Cursor, *following: str) -> tuple[str, str]:
    name = "" if cursor.word in _CONSTRAINTS else cursor.take()
    kind = cursor.until(*following, *_CONSTRAINTS, "generated")  # which can also be a name
    if cursor.word not in ("", *following):
        raise QueryError(
            f"a stored table has no constraints or defaults, so {cursor.word.upper()} would be lost"
        )
    return name, kind


def alter(store: Store, statement: Alter, query_at: QueryAt) -> pl.DataFrame:
    cursor, name = Cursor(statement.action), statement.name
    with store.commit("alter") as commit:
        if statement.if_exists and not (commit.find(name) or commit.find_view(name)):
            return pl.DataFrame()
        if statement.is_view and commit.find(name):
            raise NotFoundError(f"there is no view {name!r}, but a table")
        if cursor.skip("rename", "to"):
            _rename(commit, name, cursor.take())
            return pl.DataFrame()
        schema, action = commit.table(name).schema, cursor.take().lower()
        cursor.skip("column")
        if action == "rename":
            old, _, new = cursor.take(), cursor.take(), cursor.take()
            definitions.rename_column(commit, name, old, new)
        elif action == "drop":
            if_exists, column = cursor.skip("if", "exists"), cursor.take()
            if schema.find(column) or not if_exists:
                definitions.drop_column(commit, name, column)
        elif action == "add":
            if_missing, (column, kind) = (
                cursor.skip("if", "not", "exists"),
                _column(cursor, "default"),
            )
            if not (if_missing and schema.find(column)):
                rows = query_at(commit).run(Tokens(f"SELECT NULL::{kind} LIMIT 0"))
                definitions.add_column(commit, name, column, rows.dtypes[0])
            if cursor.word:
                raise QueryError(
                    "a stored table has no defaults, so DEFAULT would be lost: UPDATE the column"
                )
        else:
            raise QueryError(
                "ALTER TABLE can add, drop or rename a stored column, or rename the table"
            )
        if cursor.word:
            raise QueryError(
                f"ALTER TABLE takes one whole column, and nothing after it such as {cursor.word}"
            )
    return pl.DataFrame()


def _rename(commit: Commit, old: str, new: str) -> None:
    if view := commit.find_view(old):
        query = commit.views[view]
        commit.put_view(view, None)
        commit.check_new_name(new)
        commit.put_view(new, query)
    else:
        definitions.rename_table(commit, old, new)
