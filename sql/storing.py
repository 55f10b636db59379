"""The statements that change the store.

Each query runs inside its commit, so that replacing a table by a query of itself cannot lose rows
that another process appends meanwhile. Its rows are written as they come.
"""

from collections.abc import Callable
from typing import Any

import polars as pl

from ..engine.errors import QueryError
from ..partitions.frames import Layout
from ..partitions.schema import Column
from ..partitions.snapshot import Snapshot
from ..partitions.store import Store
from ..partitions.writer import TableWriter
from .native.logical import quoted, type_text
from .planner.statements import CreateTable, DropTable, Insert
from .planner.tokens import Tokens
from .queries import Query

QueryAt = Callable[[Snapshot], Query]
_LARGEST_PENDING = 2**27


def drop(store: Store, statement: DropTable) -> pl.DataFrame:
    with store.commit("drop") as commit:
        if not statement.if_exists or commit.find(statement.name):
            commit.drop(commit.table(statement.name))
    return pl.DataFrame()


def create(store: Store, statement: CreateTable, query_at: QueryAt) -> pl.DataFrame:
    with store.commit("create") as commit, store.snapshot() as snapshot:
        if existing := commit.find(statement.name):
            if statement.if_missing:
                return pl.DataFrame()
            if not statement.replace:
                raise QueryError(f"table {statement.name!r} already exists: use CREATE OR REPLACE")
            commit.drop(existing)
        writer = TableWriter(commit, statement.name, statement.layout, _LARGEST_PENDING)
        query_at(snapshot).run(Tokens(statement.query), writer.add)
        writer.flush()
    return pl.DataFrame({"Count": [writer.rows]})


def insert(store: Store, statement: Insert, query_at: QueryAt) -> pl.DataFrame:
    with store.commit("append") as commit, store.snapshot() as snapshot:
        schema, query = snapshot.table(statement.name).schema, query_at(snapshot)
        given = query.columns(Tokens(f"{statement.ctes} FROM ({statement.query})"))
        names = [name for name, _ in given] if statement.by_name else statement.columns
        columns = list(map(schema.column, names)) or schema.columns
        if len(given) != len(columns) or len(set(columns)) < len(columns):
            counts = f"{len(given)} values for {len(set(columns))} columns"
            raise QueryError(f"INSERT INTO {schema.name} gives {counts}")
        items = [
            f"{_as_stored(quoted(name), kind, column)} AS {quoted(column.name)}"
            for (name, kind), column in zip(given, columns, strict=True)
        ]
        writer = TableWriter(commit, schema.name, Layout(), _LARGEST_PENDING)
        text = f"{statement.ctes} SELECT {', '.join(items)} FROM ({statement.query})"
        query.run(Tokens(text), writer.add)
        writer.flush()
    return pl.DataFrame({"Count": [writer.rows]})


def _as_stored(value: str, kind: Any, column: Column) -> str:
    """SQL's literals take the column's type. Other values widen it or are refused, as in write."""
    dtype = column.dtype
    is_naive = kind.id in ("date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns")
    if dtype.is_temporal() and (
        kind.id == "varchar" or (is_naive and getattr(dtype, "time_zone", None))
    ):
        return f"{value}::{type_text(column.arrow_type)}"
    is_inexact = kind.id == "decimal" and not dtype.is_decimal() and dtype.is_numeric()
    return f"{value}::DOUBLE" if is_inexact else value
