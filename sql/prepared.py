"""A short query that comes again, which DuckDB then keeps bound and optimised."""

import itertools
import re
import time
from collections.abc import Callable
from contextlib import suppress

import duckdb
import polars as pl

from .collecting import has_no_limit, whole
from .execution import execute, running
from .native import scan
from .native.callbacks import Execution
from .native.logical import HIDDEN, quoted
from .native.tables import Tables
from .planner.syntax import Node, Syntax, built_in_name, walk

# Until its next run, DuckDB keeps the hash tables and sorted rows of the last. A short run bounds
# those, and a long one has nothing to gain.
LONGEST_RUN = 0.02
_READ_NOTHING_ELSE = {scan.FUNCTION, "unnest", "range", "generate_series"}
# DuckDB would keep their values from the run that prepared them, or show our EXECUTE.
_OF_THIS_RUN = {"age", "current_query", "current_query_id"}
# The operators that are known to forget their last run. The as-of join and the join by two
# inequalities do not, and their error leaves the whole database unusable.
_START_AFRESH = {
    *(name.upper() for name in _READ_NOTHING_ELSE),
    *("EXECUTE", "DUMMY_SCAN", "EMPTY_RESULT", "COLUMN_DATA_SCAN", "INOUT_FUNCTION"),
    *("PROJECTION", "FILTER", "UNION", "CTE", "CTE_SCAN", "REC_CTE", "REC_CTE_SCAN"),
    *("UNGROUPED_AGGREGATE", "HASH_GROUP_BY", "PERFECT_HASH_GROUP_BY"),
    *("WINDOW", "STREAMING_WINDOW", "ORDER_BY", "TOP_N", "STREAMING_LIMIT", "LIMIT"),
    *("HASH_JOIN", "CROSS_PRODUCT", "PIECEWISE_MERGE_JOIN", "NESTED_LOOP_JOIN"),
}
_numbers = itertools.count()


def is_settled(tree: Node | None, syntax: Syntax, is_table: Callable[[str], object]) -> bool:
    """Whether binding it again could change nothing, as it could for a file or a sample's seed.

    DuckDB itself binds again for the clock and for its settings. It works out a table function's
    arguments only once, even if they draw by chance.
    """
    nodes = list(walk(tree, into_queries=True)) if tree else []
    ctes = {x["key"].lower() for node in nodes for x in node.get("cte_map", {}).get("map", ())}

    def suits(node: Node) -> bool:
        if node.get("type") == "TABLE_FUNCTION":
            _, *given = walk(node["function"], into_queries=True)
            is_known = node["function"]["function_name"].lower() in _READ_NOTHING_ELSE
            return is_known and not any(map(syntax.kind, given))
        if node.get("type") == "BASE_TABLE":
            name = node["table_name"]
            return not node["schema_name"] and bool(name.lower() in ctes or is_table(name))
        return node.get("type") != "SHOW_REF" and built_in_name(node) not in _OF_THIS_RUN

    return bool(tree) and all(suits(node) and not node.get("sample") for node in nodes)


class Repeated:
    """The runs of one text without parameters, on the same tables. It has to be released."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection, sql: str, tables: Tables) -> None:
        self._cursor, self.sql, self._tables = cursor, sql, tables
        self._name = quoted(f"{HIDDEN}{next(_numbers)}")
        self._was_short, self._suits = False, True
        # That which the prepared statement was bound in.
        self._execution: Execution | None = None

    @property
    def is_prepared(self) -> bool:
        return self._execution is not None

    def run(self, is_settled: Callable[[], bool]) -> pl.DataFrame:
        began = time.perf_counter()
        if self._was_short and self._suits and not self._execution:
            self._suits = has_no_limit() and is_settled()
            if self._suits:
                self._prepare()
        if execution := self._execution:
            with running(self._cursor, execution.resumed()):
                result = whole(self._cursor, f"EXECUTE {self._name}", None, is_query=True)
            self._suits &= execution.rewind()
        else:
            result = execute(self._cursor, self.sql, None, self._tables, is_query=True)
        self._was_short = time.perf_counter() - began < LONGEST_RUN
        if not (self._suits and self._was_short):
            self.release()
        return result

    def _prepare(self) -> None:
        execution = self._execution = Execution(self._tables, bound=[])
        with running(self._cursor, execution):
            self._cursor.execute(f"PREPARE {self._name} AS {self.sql}").fetchall()
            plan = self._cursor.execute(f"EXPLAIN (FORMAT json) EXECUTE {self._name}").fetchall()
        execution.end_binding()
        operators = set(re.findall(r'"name": "(\w+)"', plan[-1][-1]))
        # A constant model is lent while DuckDB optimises, and its blob is not kept.
        self._suits = not self._tables.lent and {"EXECUTE"} < operators <= _START_AFRESH

    def release(self) -> None:
        if self._execution:
            self._execution.bound = self._execution = None
            with suppress(duckdb.Error):  # the connection is closed, and so holds nothing
                self._cursor.execute(f"DEALLOCATE {self._name}").fetchall()
