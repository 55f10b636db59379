"""What planning one statement can ask for, and what it reports."""

import datetime as dt
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import duckdb
import polars as pl
import pyarrow as pa

from ...engine.errors import Error
from ...partitions.schema import Schema
from ..native.logical import HIDDEN
from ..native.tables import ComputedTable, Table
from .arrival import Scope
from .strategy import Strategy
from .syntax import Node, Syntax, copied, walk

# Kernels that gain nothing from the rows' order repay their loading only from so many rows on.
MANY_ROWS = 50_000


class Miss(Exception):
    """Kernels cannot run this part of a query. The text says why."""


class Interval(NamedTuple):
    months: int
    days: int
    nanoseconds: int


class Engine(Protocol):
    """DuckDB, with the statement's tables and parameters."""

    timezone: str

    def table(self, name: str) -> Table | None: ...

    def next_number(self) -> int: ...

    def is_stored(self, name: str) -> bool: ...

    def check_workers_agree(self, query: Node) -> None: ...

    def parameters_of(self, query: str) -> Any: ...

    def table_at(self, name: str, version: Any) -> Table: ...

    def view(self, name: str) -> Node | None:
        """A view as a subquery, the way that it was written."""

    def view_names(self) -> set[str]:
        """In lower case: all for which `view` may give one."""
        ...

    def add_table(self, name: str, table: Table) -> None: ...

    def describe(self, query: str) -> list[tuple[str, Any]]:
        """The names and SQL types of a query's columns."""
        ...

    def frame(self, query: str) -> pl.DataFrame: ...

    def value(self, query: str) -> Any: ...

    def evaluate(self, query: str, table: ComputedTable) -> pa.Table:
        """Run a query of that table alone. Any thread may, also within the statement."""
        ...

    def text_apart(self, expression: Node) -> str:
        """As `Syntax.expression_text`. Any thread may ask, also within the statement."""
        ...

    def type_of(self, expression: str, columns: Mapping[str, pl.DataType]) -> Any:
        """The SQL type of an expression of such columns. Any thread may ask."""

    def dtype_of(self, sql_type: Any) -> pl.DataType: ...

    def remembered(self, key: Any, query: str, compute: Callable[[], Any]) -> Any:
        """What depends only on `key`, unless the query has parameters."""


class Context:
    def __init__(
        self,
        syntax: Syntax,
        engine: Engine,
        general: Callable[[Node], str],
        strategy: Strategy | None = None,
    ) -> None:
        """`general` gives the text of a query, rewritten as for DuckDB alone."""
        self.syntax, self.engine, self._general = syntax, engine, general
        self.strategy = strategy or Strategy()
        self.hidden_tables: set[str] = set()
        # Each call of `window_join`, by the number that its subquery is marked with.
        self.window_joins: list[Any] = []
        self.notes: list[str] = []
        self.now = ""
        # The columns of flows that hold the order of arrival of a data frame that they have sorted.
        self.places: set[str] = set()
        # Whether kernels take values of a type that can outgrow their 64 bits, or add up integers.
        self.has_long_numbers = self.has_whole_sums = False

    def fresh(self, hint: str = "") -> str:
        """A name for a column or a table, which nothing else has."""
        return f"{HIDDEN}{self.engine.next_number()}:{hint.rpartition(':')[2]}"

    def table(self, name: str) -> Table | None:
        return None if name.lower() in self.hidden_tables else self.engine.table(name)

    def schema(self, name: str) -> Schema | None:
        table = self.table(name)
        return table.schema if table else None

    def is_large(self, table: Table | None) -> bool:
        """Whether it has enough rows to repay planning a flow."""
        is_known = table and (getattr(table, "is_given", False) or table.schema.id)
        return bool(table and is_known and table.rows >= MANY_ROWS)

    def missed(self, part: str, miss: Miss | str) -> None:
        if (note := f"DuckDB: {part}: {miss}") not in self.notes:
            self.notes.append(note)

    def constant(self, expression: Node, what: str) -> Any:
        """The value of an expression that needs no row. An interval comes as an `Interval`."""
        if expression["class"] == "CONSTANT" and expression["literal"]["kind"] in _LITERALS:
            return _LITERALS[expression["literal"]["kind"]](expression["literal"]["text"])
        nodes = [node for node in walk(expression, True) if "class" in node]
        if any(node["class"] in ("COLUMN_REF", "SUBQUERY", "WINDOW", "STAR") for node in nodes):
            raise Miss(f"{what} is not a constant")
        text = self.syntax.expression_text(expression | {"alias": ""})
        is_pure = not any(map(self.syntax.kind, nodes))
        # DuckDB refuses a quantile that differs from row to row, also where a macro hides that.
        check = "" if is_pure else f" FROM (SELECT quantile_cont(0, (({text}) IS NULL)::INT))"
        query = f"SELECT {text}{check}"

        def value() -> Any:
            return self.engine.value(query)

        try:
            found = self.engine.remembered(query, query, value) if is_pure else value()
        except (duckdb.Error, Error) as error:
            why = str(error).splitlines()[0]
            why = "it differs from row to row" if check and '"quantile_cont"' in why else why
            raise Miss(f"{what} is not a constant: {why}") from None
        return Interval(*found) if isinstance(found, pa.MonthDayNano) else found

    def span(self, expression: Node, what: str) -> Any:
        """A constant length of time. As in SQL, text stands for an interval."""
        value = self.constant(expression, what)
        if isinstance(value, str):
            return self.constant(self.syntax.expression("x::INTERVAL", x=expression), what)
        return value

    def tolerance(self, expression: Node) -> Any:
        """A `span` that bounds a difference. A bare number in text need not count seconds."""
        value = self.constant(expression, "the tolerance")
        if not isinstance(value, str):
            return value
        if not any(each.isalpha() or each == ":" for each in value):
            raise Miss("the tolerance is text without a unit")
        return self.span(expression, "the tolerance")

    def option(self, expression: Node, what: str) -> Any:
        """A constant as a function's option takes it."""
        value = self.constant(expression, what)
        if isinstance(value, Interval) and not value.months:
            return dt.timedelta(value.days, microseconds=value.nanoseconds // 1000)
        return value

    def standing_alone(self, query: Node, scope: Scope) -> Node:
        """A copy of a query that brings along the CTEs that it can see."""
        for cte in scope.values():
            if not cte.entry or any(scope[name] is not other for name, other in cte.scope.items()):
                raise Miss("it lies in a recursive CTE, or under two CTEs of one name")
        outer = self.syntax.query("FROM (SELECT 1)")
        outer["from_table"]["subquery"]["node"] = query
        return copied(outer | {"cte_map": {"map": [cte.entry for cte in scope.values()]}})

    def describe(self, query: Node, scope: Scope) -> dict[str, Any]:
        """The SQL types of a query's columns, by the names that they have in a subquery."""
        return dict(self.engine.describe(self._general(self.standing_alone(query, scope))))


_LITERALS: Mapping[str, Callable[[str], Any]] = {"INTEGER": int, "STRING": str}
