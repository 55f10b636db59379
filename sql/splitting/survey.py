"""What the tables and functions of one statement are, and which of them workers can have."""

from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple

import duckdb
import polars as pl

from ...engine.errors import Error
from ...engine.rows import RowFunction
from ...partitions.memory_tables import MemoryTable
from ...partitions.pieces import Selection
from ...partitions.reader import StoredTable
from ..connections import Connection
from ..native.tables import Table, Tables
from ..planner import gaps, ties, window_join
from ..planner.context import Context, Miss
from ..planner.function_kinds import Kind
from ..planner.registered_calls import registered_in
from ..planner.rewriting import plan_statement
from ..planner.strategy import Strategy
from ..planner.syntax import Node, Syntax, built_in_name, our_function, walk
from ..planner.tokens import Tokens
from ..queries import Query
from .expansion import INPUTS, LEAF, MAKES_ROWS, Expansion, called, contracted, is_users, leaves_of
from .own_code import FUNCTION, MODEL, Name, OwnCode, packed

# The most rows that every task may read whole, and the most bytes of a frame that it may be sent.
SMALL_TABLE, SMALL_FRAME = 1_000_000, 2**24
_ALIKE_EVERYWHERE = ("count", "count_star", "min", "max", "sum", "avg")
_OF_THE_LATEST = {"last", "max", *ties.AT_HIGHEST}
# What a row costs, where a filter or a sum costs 1.
STATISTIC, FIT = 10, 500
_SEARCHES = ("walk_forward", "cross_validate", "grid_search", "random_search", "matrix_profile")
_SEARCHES += ("motifs", "anomalies")


class Caller(NamedTuple):
    """What a statement would run with locally."""

    connection: Connection
    syntax: Syntax
    tables: Tables
    parameters: Any
    kernels: bool


class Baggage(NamedTuple):
    """What only the caller has, and sends with a query."""

    frames: dict[str, pl.DataFrame]
    code: OwnCode


class Survey:
    def __init__(self, caller: Caller, written: str, parsed: Node) -> None:
        self._caller, self.syntax, self.snapshot = caller, caller.syntax, caller.tables.snapshot
        self.parameters, self.kernels = caller.parameters, caller.kernels
        self.timezone, self._engine = caller.connection.timezone, self.query({}, kernels=False)
        self.context = Context(self.syntax, self._engine, self._general_text)
        self._described: dict[str, list[tuple[str, Any]]] = {}
        self._packed: dict[tuple[Name, ...], OwnCode] = {}
        self.written, self.tree = written, Expansion(self.context).of(parsed, {})
        schemas = [self.table(leaf).schema for leaf in leaves_of(self.tree)]
        self.keys = {schema.key.name.lower() for schema in schemas if schema.key}
        # The names under which the query knows a time, whose ties are in order of arrival.
        self.times = ties.names_of_times(schemas, list(walk(self.tree, True)))

    def query(self, tables: dict[str, Table], kernels: bool) -> Query:
        """One that sees those tables too."""
        caller = self._caller
        both = Tables(self.snapshot, caller.tables.own | tables)
        return Query(caller.connection, self.syntax, both, self.parameters, kernels)

    def run(self, text: str, tables: dict[str, Table]) -> pl.DataFrame:
        return self.query(tables, kernels=False).run_here(Tokens(text))

    def _general_text(self, tree: Node) -> str:
        tokens = Tokens(self.syntax.text(tree))
        return plan_statement(tokens, self.syntax, self._engine, Strategy(kernels=False)).text

    def reads_nanosecond_durations(self) -> bool:
        columns = (c for leaf in leaves_of(self.tree) for c in self.table(leaf).schema.columns)
        return any("duration[ns]" in str(column.arrow_type) for column in columns)

    def takes_latest_rows(self, select: Node) -> bool:
        """Whether a kernel finds them from the newest partition back, and reads nothing else."""
        nodes = list(walk(select, True))
        calls = {built_in_name(node) for node in nodes if self.syntax.is_aggregate(node)}
        is_backwards = calls or any(node.get("type") == "DESCENDING" for node in nodes)
        if not (self.kernels and is_backwards and calls <= _OF_THE_LATEST):
            return False
        tokens, engine = Tokens(self.text(select)), self.query({}, kernels=True)
        notes = plan_statement(tokens, self.syntax, engine, Strategy()).notes
        return notes == ["kernel: latest rows"] and sum(LEAF in node for node in nodes) == 1

    def selections(self, tree: Node) -> dict[int, Selection]:
        """What DuckDB would read of each use of a table, wherever the query's filters stand."""
        if not any(node.get("where_clause") or node.get("having") for node in walk(tree, True)):
            return {}
        uses = {leaf[LEAF]: copy(table) for leaf in leaves_of(tree) if (table := self.stored(leaf))}
        names = {leaf: f"use:{leaf}" for leaf in uses}
        tables = Tables(self.snapshot, self._caller.tables.own | {names[n]: uses[n] for n in uses})
        scans = tables.scans = []
        query = Query(self._caller.connection, self.syntax, tables, self.parameters, False)
        try:
            query.run_here(Tokens(f"EXPLAIN {self.text(tree, names)}"))
        except (duckdb.Error, Error):
            return {}
        # Planning may have bound a table before, to learn its columns.
        last = scans[-1].execution if scans else None
        return {
            leaf: Selection.any_of(found)
            for leaf, table in uses.items()
            if (found := [s.selection for s in scans if s.table is table and s.execution is last])
        }

    def table(self, leaf: Node) -> Any:
        return self.context.table(leaf["table_name"])

    def stored(self, leaf: Node) -> StoredTable | None:
        """Unless it is a data frame, or a table as only this statement has it."""
        table = self.table(leaf) if LEAF in leaf else None
        return table if type(table) is StoredTable else None

    def reads_only_the_store(self) -> bool:
        return all(
            self.stored(node) or called(node) in (*MAKES_ROWS, window_join.NAME, gaps.NAME)
            for node in walk(self.tree, True)
            if node.get("type") in ("BASE_TABLE", "TABLE_FUNCTION")
        )

    def parts_of(self, leaves: list[Node]) -> dict[int, str]:
        """The names under which a task reads its share of each. Here they mean the whole table."""
        names = {leaf[LEAF]: f"{self.table(leaf).schema.name}:part" for leaf in leaves}
        for leaf in leaves:
            self._engine.add_table(names[leaf[LEAF]], self.table(leaf))
        return names

    def rows(self, tree: Node) -> int:
        return sum(self.table(leaf).rows for leaf in leaves_of(tree))

    def text(self, query: Node, renamed: Mapping[int, str] = {}) -> str:
        return self.syntax.text(contracted(query, renamed))

    def describe(self, query: Node | str) -> list[tuple[str, Any]]:
        text = query if isinstance(query, str) else self.text(query)
        if text not in self._described:
            try:
                self._described[text] = self._engine.columns(Tokens(text))
            except (duckdb.Error, Error) as error:
                cause = str(error).splitlines()[0]
                raise Miss(f"a part of it cannot stand alone: {cause}") from None
        return self._described[text]

    def baggage(self, tree: Node) -> Baggage:
        """It refuses all else that only the caller has."""
        frames, own = {}, [(MODEL, name) for name in registered_in(tree, self.context)]
        for node in walk(tree, True):
            if is_users(node):
                own.append((FUNCTION, node["function_name"].lower()))
            elif node.get("type") == "TABLE_FUNCTION":
                if called(node) not in (*MAKES_ROWS, window_join.NAME):
                    raise Miss(f"{called(node)} runs only in the caller")
            elif node.get("type") == "BASE_TABLE" and not self.stored(node):
                name, table = node["table_name"], self.table(node) if LEAF in node else None
                if not isinstance(table, MemoryTable):
                    raise Miss(f"{name} is not a stored table")
                if (frame := table.as_given()).estimated_size() > SMALL_FRAME:
                    raise Miss(f"the data frame {name} is too large to send with each task")
                frames[name.lower()] = frame
        if (names := tuple(sorted(set(own)))) not in self._packed:
            self._packed[names] = packed(names)
        return Baggage(frames, self._packed[names])

    def check_whole(self, tree: Node, is_searched: bool = False) -> None:
        """That every task can work it out, cheaply and with the same result.

        The right side of a join by time `is_searched` in place, if it only filters a table.
        """
        nodes = list(walk(tree, True))
        names = ", ".join(dict.fromkeys(leaf["table_name"] for leaf in leaves_of(tree)))
        is_searched &= sum(LEAF in node for node in nodes) == 1
        for node in nodes:
            kind, modifier = self.syntax.kind(node), str(node.get("type")).endswith("_MODIFIER")
            picks = "limit" in node or node.get("distinct_on_targets") or INPUTS in node
            picks = picks or node.get("class") == "WINDOW" or node.get("ref_type") == "ASOF"
            if picks or (Kind.AGGREGATE in kind and built_in_name(node) not in _ALIKE_EVERYWHERE):
                raise Miss(f"every task would repeat the work on {names or 'a subquery'}")
            groups = node.get("group_sets") or node.get("aggregate_handling") == "FORCE_AGGREGATES"
            is_searched &= not (kind or groups or (modifier and node.get("orders", True)))
        if not is_searched and self.rows(tree) > SMALL_TABLE:
            raise Miss(f"every task would have to read all of {names}")

    def check_subqueries(self, clauses: Any) -> None:
        """Those within expressions, which read their tables whole."""
        for node in walk(clauses, False):
            if node.get("class") == "SUBQUERY":
                self.check_whole(query := node["subquery"]["node"])
                if any(map(self.syntax.is_aggregate, walk(query, True))):
                    self.describe(query)  # or else it may aggregate the rows around it


def cost_of(tree: Node) -> int:
    """Roughly, of one row."""
    cost = 1
    for function in filter(None, map(our_function, walk(tree, True))):
        is_fit = function.name.startswith("fit_") and not getattr(function, "can_merge", False)
        is_python = function.is_users and not getattr(function, "is_compiled", False)
        if is_fit or is_python or function.name in _SEARCHES:
            return FIT
        if not (function.name == "vwap" or function.form == "formula"):
            cost = cost if isinstance(function, RowFunction) else STATISTIC
    return cost
