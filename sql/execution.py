"""Handing one statement to DuckDB, and turning its failures into ours."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import polars as pl

from ..engine.errors import Error, NotFoundError, QueryError, suggest
from ..partitions.snapshot import Snapshot
from .conversion import to_frame
from .native.callbacks import CURRENT, Execution


def execute(
    cursor: duckdb.DuckDBPyConnection, sql: str, parameters: Any, snapshot: Snapshot
) -> pl.DataFrame:
    execution = Execution(snapshot)
    token = CURRENT.set(execution)
    try:
        with _interruptible(cursor, execution):
            relation: Any = cursor.sql(sql, params=parameters)
            if relation is None:
                return pl.DataFrame()
            return to_frame(relation.to_arrow_table(), relation.types)
    except duckdb.Error as error:
        raise _cause(error, execution) from None
    finally:
        CURRENT.reset(token)


def _cause(error: duckdb.Error, execution: Execution) -> BaseException:
    message, names = str(error), execution.snapshot.names
    for failure in execution.failures:
        if not isinstance(failure, Error):
            return QueryError(f"{type(failure).__name__}: {failure}").with_traceback(
                failure.__traceback__
            )
        if str(failure) in message:
            return failure
    ways = "changes only by write, CREATE OR REPLACE TABLE … AS or DROP TABLE"
    if re.search("Can only (delete from|update|merge into) base table", message):
        return QueryError(f"a stored table {ways}")
    if isinstance(error, duckdb.CatalogException):

        def is_missing(name: str) -> bool:
            return f"with name {name.lower()} does not exist" in message.lower().replace('"', "")

        if name := next(filter(is_missing, names), None):
            return QueryError(f"{name!r} is a stored table, which {ways}")
        if name := next(filter(is_missing, execution.unknown_tables), None):
            return NotFoundError(f"there is no table {name!r}. {suggest(name, names)}")
    return error


@contextmanager
def _interruptible(cursor: duckdb.DuckDBPyConnection, execution: Execution) -> Iterator[None]:
    """Hold Ctrl-C back until DuckDB has stopped.

    Python would raise it on entering the next callback, where it is swallowed along with the
    callback's work.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = []

    def interrupt(number: int, _: object) -> None:
        pressed.append(number)
        execution.stop[0] = True
        cursor.interrupt()

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            raise KeyboardInterrupt from None
