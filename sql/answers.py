"""What the planner asks of DuckDB and of the tables, for one statement."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from ..engine.errors import Error
from ..engine.registry import FUNCTIONS
from ..partitions.dtypes import stored_type
from ..partitions.schema import arrow_type
from .connections import Connection
from .conversion import to_frame, used_parameters
from .execution import bound, execute, running
from .native.callbacks import Execution
from .native.logical import quoted, type_text
from .native.tables import ComputedTable, Table, Tables
from .planner.lending import lend_parameters
from .planner.syntax import Node, Syntax, image, subquery
from .stored_views import StoredViews

_MOST_ANSWERS, _UNKNOWN = 4096, object()
# A plan holds the keys that pass its filters.
_MOST_KEYS_KEPT = 20_000


class Answers:
    """The planner's `Engine`."""

    def __init__(
        self, connection: Connection, syntax: Syntax, tables: Tables, parameters: Any
    ) -> None:
        self._connection, self._syntax, self._tables = connection, syntax, tables
        self._parameters, self.timezone = parameters, connection.timezone
        self._numbers = itertools.count()
        self._views = StoredViews(connection, syntax, tables)
        # How often it has looked beyond the stored tables, the settings and the query's text.
        self._glances = 0

    def _used(self, query: str) -> Any:
        self._glances += "$" in query
        return lend_parameters(query, used_parameters(query, self._parameters), self._tables.lent)

    def table(self, name: str) -> Table | None:
        return None if name.lower() in self._connection.own_names else self._tables.find(name)

    def is_stored(self, name: str) -> bool:
        return name.lower() not in self._tables.own

    def check_workers_agree(self, query: Node) -> None:
        self._connection.check_workers_agree(query)

    def parameters_of(self, query: str) -> Any:
        return self._used(query)

    def next_number(self) -> int:
        return next(self._numbers)

    def table_at(self, name: str, version: Any) -> Table:
        self._glances += 1
        return self._tables.snapshot.at(version).table(name)

    def view(self, name: str) -> Node | None:
        if text := self._connection.views.get(name.lower()):
            tree = self._syntax.parse(text)
            return tree and tree["from_table"]
        stored = self._tables.snapshot.find_view(name)
        return (
            subquery(self._views.tree(stored))
            if stored and not self._views.is_hidden(name)
            else None
        )

    def view_names(self) -> set[str]:
        return {*self._connection.views, *map(str.lower, self._tables.snapshot.views)}

    def add_table(self, name: str, table: Table) -> None:
        self._tables.own[name.lower()] = table

    def _asked(self, query: str) -> AbstractContextManager[Any]:
        """It may read a file or the clock, so the plan will not last unless it is `remembered`."""
        self._glances += 1
        return bound(self._connection.cursor, query, self._used(query), self._tables)

    def describe(self, query: str) -> list[tuple[str, Any]]:
        """Making a relation would run a query that has effects, such as `nextval`."""
        self._glances += 1
        with self._views.shown(query, self):
            columns = self._columns_of(self._connection.cursor, query)
            if all(kind.id != "unknown" for _, kind in columns):
                return columns
            with self._asked(query) as relation:  # a PIVOT has to find its columns
                return list(zip(relation.columns, relation.types, strict=True))

    def _columns_of(self, cursor: Any, query: str) -> list[tuple[str, Any]]:
        used = self._used(query)
        with running(cursor, Execution(self._tables), query, used):
            names, types, *_ = cursor._bind(query, values=used or None)
        return list(zip(names, types, strict=True))

    def frame(self, query: str) -> pl.DataFrame:
        with self._views.shown(query, self):
            return execute(self._connection.cursor, query, self._used(query), self._tables, True)

    @contextmanager
    def _apart(self, query: str, table: ComputedTable | None) -> Iterator[Any]:
        tables = Tables(self._tables.snapshot, {table.schema.name: table} if table else {})
        tables.lent, tables.cut_columns = self._tables.lent, self._tables.cut_columns
        with (
            self._connection.helper() as cursor,
            bound(cursor, query, self._used(query), tables) as relation,
        ):
            yield relation

    def value(self, query: str) -> Any:
        with self._asked(query) as relation:
            return relation.to_arrow_table().column(0)[0].as_py()

    def evaluate(self, query: str, table: ComputedTable) -> pa.Table:
        self._glances += table.rows > _MOST_KEYS_KEPT
        with self._apart(query, table) as relation:
            return relation.to_arrow_table()

    def text_apart(self, expression: Node) -> str:
        answers, key = self._connection.answers, image(expression)
        if (text := answers.get(key)) is None:
            with self._connection.helper() as cursor:
                text = answers[key] = Syntax(lambda: cursor).expression_text(expression)
        return text

    def type_of(self, expression: str, columns: Mapping[str, pl.DataType]) -> Any:
        nulls = (
            f"NULL::{type_text(arrow_type(x))} AS {quoted(name)}" for name, x in columns.items()
        )
        query = f"SELECT {expression} FROM (SELECT {', '.join(nulls) or 1})"
        with self._connection.helper() as cursor:
            return self._columns_of(cursor, query)[0][1]

    def dtype_of(self, sql_type: Any) -> pl.DataType:
        def dtype() -> pl.DataType:
            with self._apart(f"SELECT NULL::{sql_type}", None) as relation:
                return stored_type(
                    to_frame(relation.to_arrow_table(), relation.types).dtypes[0], ""
                )

        if str(sql_type) == "HUGEINT":
            return pl.Int128()
        try:
            return self.remembered(("dtype", str(sql_type)), "", dtype)
        except (duckdb.Error, Error):
            return pl.Null()

    def remembered(self, key: Any, query: str, compute: Callable[[], Any]) -> Any:
        answers: dict[Any, Any] = self._connection.answers
        if "$" in query:
            return compute()
        if (answer := answers.get(key := (key, FUNCTIONS.edition), _UNKNOWN)) is _UNKNOWN:
            if len(answers) > _MOST_ANSWERS:
                answers.clear()
            glances = self._glances
            answer = answers[key] = compute()
            self._glances = glances
        return answer
