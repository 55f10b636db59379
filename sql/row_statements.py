"""The statements that add, change or delete stored rows.

Each query runs inside its commit, so that no row that another process appends meanwhile is lost.
"""

from collections.abc import Callable
from functools import partial
from itertools import compress, count, groupby, starmap
from typing import Any

import polars as pl

from ..engine.errors import QueryError
from ..partitions.changes import PLACE, PlacedTable, delete_places, delete_selected, update_places
from ..partitions.edits import Edits
from ..partitions.frames import Layout
from ..partitions.ingest import ReadOptions, find_files
from ..partitions.loading import Known, load_files
from ..partitions.modes import Writing
from ..partitions.pieces import Selection
from ..partitions.schema import Schema
from ..partitions.store import Store
from ..partitions.writer import TableWriter
from .native.logical import HIDDEN, quoted
from .planner.statements import CopyFrom, Edit, Insert
from .planner.syntax import Node, built_in_name, expressions, walk
from .planner.tokens import Cursor, Tokens
from .queries import Query, QueryAt
from .stored_values import as_stored, may_round, without_decimals

_TARGET = f"{HIDDEN}target"


def counted(rows: int) -> pl.DataFrame:
    return pl.DataFrame({"Count": [rows]})


def store_result(
    store: Store, is_step: bool, query_at: QueryAt, query: str, writer: Callable[[], TableWriter]
) -> int:
    """Write a query's rows as they come. Only a transaction's own changes cannot be read so."""
    with store.snapshot(committed=not is_step) as snapshot:
        if is_step:
            whole: list[pl.DataFrame] = []
            query_at(snapshot).run_for_storing(Tokens(query), whole.append, in_parts=False)
            (target := writer()).add(whole[0])
        else:
            query_at(snapshot).run_for_storing(Tokens(query), (target := writer()).add)
    target.flush()
    return target.rows


class _Inserting(TableWriter):
    def as_frame(self, data: Any) -> pl.DataFrame:
        assert self.schema is not None
        return without_decimals(super().as_frame(data), self.schema)


def insert(store: Store, statement: Insert, query_at: QueryAt) -> pl.DataFrame:
    is_step, ctes = store.in_transaction, statement.ctes
    with store.commit("insert") as commit:
        if statement.by_name and statement.columns:
            raise QueryError("INSERT takes BY NAME or a list of columns, not both")
        schema = commit.table(statement.name).schema

        def insert_rows(rows: str) -> int:
            given = query_at(commit).columns(Tokens(f"{ctes} FROM ({rows})"))
            names = [name for name, _ in given] if statement.by_name else statement.columns
            columns = list(map(schema.column, names)) or schema.columns
            if len(given) != len(columns) or len(set(columns)) < len(columns):
                counts = f"{len(given)} values for {len(set(columns))} columns"
                raise QueryError(f"INSERT INTO {schema.name} gives {counts}")
            items = [(quoted(n), kind, c) for (n, kind), c in zip(given, columns, strict=True)]
            risky = [may_round(kind, column) for _, kind, column in items]
            if any(risky) and (runs := _runs_of_values(rows, ctes, query_at(commit), risky))[1:]:
                return sum(map(insert_rows, runs))
            query = f"{ctes} SELECT {', '.join(starmap(as_stored, items))} FROM ({rows})"
            writer = partial(_Inserting, commit, schema.name)
            return store_result(store, is_step, query_at, query, writer)

        return counted(insert_rows(statement.query))


def _runs_of_values(values: str, ctes: str, query: Query, risky: list[bool]) -> list[str]:
    """VALUES gives each column one type. Rows that differ in a `risky` one are kept apart."""
    cursor, rows = Cursor(Tokens(values)), []
    while cursor.skip("," if rows else "values") and cursor.word == "(":
        rows.append(cursor.group().removesuffix(","))
    if cursor.word or not rows[1:]:
        return [values]
    cells = query.columns(Tokens(f"{ctes} SELECT {', '.join(rows)}"))
    kinds = [str(kind) for _, kind in cells]
    # A double holds these exactly.
    kinds = ["DOUBLE" if kind in ('"NULL"', "INTEGER") else kind for kind in kinds]
    marks = (tuple(compress(kinds[i : i + len(risky)], risky)) for i in count(0, len(risky)))
    runs = groupby(zip(rows, marks, strict=False), lambda pair: pair[1])
    return ["VALUES " + ", ".join(f"({row})" for row, _ in run) for _, run in runs]


def edit(store: Store, statement: Edit, query_at: QueryAt) -> pl.DataFrame:
    with store.commit("update" if statement.assignments else "delete") as commit:
        table, query, alias = (
            commit.table(statement.name),
            query_at(commit),
            quoted(statement.alias),
        )
        reads_rows = statement.assignments or statement.where or statement.other_tables
        if not (reads_rows or statement.ctes):
            return counted(delete_selected(commit, statement.name, Selection()))
        query.add_table(_TARGET, PlacedTable(table))

        def select(items: list[str]) -> Tokens:
            # Last, or a subquery among the others could take a column of it for its own.
            target = f"{quoted(_TARGET)} AS {alias}"
            sources = ", ".join(filter(None, [statement.other_tables.removesuffix(","), target]))
            where = statement.where and f"WHERE {statement.where}"
            return Tokens(f"{statement.ctes} SELECT {', '.join(items)} FROM {sources} {where}")

        values = [f"({value})" for value in statement.assignments.values()]
        columns = list(map(table.schema.column, statement.assignments))
        if tree := query.parse(select([*values, "1"])):
            _check_clauses(tree, statement)
            _check_reads(tree, statement.alias, table.schema)
        kinds = [kind for _, kind in query.columns(select(values))] if values else []
        place = f"{alias}.{quoted(PLACE.name)}"
        edits = Edits()

        def note(rows: pl.DataFrame) -> None:
            changed = without_decimals(pl.DataFrame(rows.get_columns()[1:]), table.schema)
            edits.add(rows.to_series(0).to_numpy(), changed)

        query.run_for_storing(select([place, *map(as_stored, values, kinds, columns)]), note)
        return counted((update_places if values else delete_places)(commit, statement.name, edits))


def _check_clauses(select: Node, statement: Edit) -> None:
    """What the SELECT would take, though the change that it stands for does not."""
    ctes = {entry["key"].lower() for entry in select["cte_map"]["map"]}
    if statement.name.lower() in ctes and not statement.is_qualified:
        raise QueryError(f"{statement.name!r} names a CTE here, and only a table can be changed")
    for node in expressions(select):
        if node["class"] == "POSITIONAL_REFERENCE":
            raise QueryError("UPDATE and DELETE take no column by its number: name each column")
    for node in (node for item in select["select_list"] for node in walk(item, False)):
        if node.get("class") == "WINDOW" or built_in_name(node) in ("unnest", "unlist"):
            raise QueryError("SET takes no window or unnest: put it in a subquery after FROM")


def _check_reads(select: Node, alias: str, schema: Schema) -> None:
    """A whole row would show its hidden place, and an INTERVAL would cut nanoseconds."""
    for node in walk(select, into_queries=True):
        # `t.f()` is `f(t)`.
        names = [name.lower() for name in node.get("column_names", [node.get("schema", "")])]
        is_row = names == [alias.lower()] and not schema.find(alias)
        is_star = node.get("class") == "STAR" and (
            node["columns"] or node["relation_name"].lower() == alias.lower()
        )
        if is_row or is_star:
            raise QueryError("UPDATE and DELETE take no whole row or COLUMNS: name each column")
    for item in select["select_list"]:
        for node in walk(item, into_queries=True):
            column = schema.find(node.get("column_names", [""])[-1])
            if column and column.dtype == pl.Duration("ns"):
                raise QueryError(
                    f"SQL would cut the nanoseconds of {column.name!r}: write an upsert instead"
                )


def copy_from(store: Store, statement: CopyFrom) -> pl.DataFrame:
    with store.commit("load") as commit:
        schema, paths = commit.table(statement.name).schema, find_files(statement.path)
        report = load_files(
            commit, schema.name, paths, Layout(), Writing(), ReadOptions(), known=Known.ADD_ALL
        )
        # The values of a file without a header would go to new columns, beside NULLs.
        for column in commit.table(schema.name).schema.columns:
            if not schema.find(column.name):
                raise QueryError(
                    f"COPY matches columns by name, and {schema.name!r} has no {column.name!r}: "
                    "add it first, or use INSERT with a query of the file"
                )
    return counted(int(report))
