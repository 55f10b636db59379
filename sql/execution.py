"""Handing one statement to DuckDB, and turning its failures into ours."""

import re
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from ..engine.errors import Error, NotFoundError, QueryError, suggest
from ..engine.watch import Watch
from ..engine.workers import if_cancelled
from .collecting import batches, reader_of, whole
from .conversion import to_frame
from .native.callbacks import CURRENT, Execution
from .native.tables import Tables

# Takes a result in parts. It gets at least one.
Sink = Callable[[pl.DataFrame], object]


@contextmanager
def bound(
    cursor: duckdb.DuckDBPyConnection, sql: str, parameters: Any, tables: Tables
) -> Iterator[Any]:
    """The statement as DuckDB's relation, which is None if it has run and has no result."""
    with running(cursor, Execution(tables), sql, parameters):
        yield cursor.sql(sql, params=parameters)


@contextmanager
def running(
    cursor: duckdb.DuckDBPyConnection, execution: Execution, sql: str = "", parameters: Any = None
) -> Iterator[None]:
    """What DuckDB binds within the block belongs to the execution."""
    with _serving(cursor, execution, sql, parameters), interruptible(cursor, execution.stop):
        yield


@contextmanager
def _serving(
    cursor: duckdb.DuckDBPyConnection, execution: Execution, sql: str, parameters: Any
) -> Iterator[None]:
    token = CURRENT.set(execution)
    try:
        yield
    except duckdb.Error as error:
        from .mistakes.clues import of_binding

        cause = _cause(error, execution)
        if sql and "clue" not in vars(cause):
            vars(cause)["clue"] = of_binding(error, cursor, sql, parameters, execution.tables)
        raise cause from None
    finally:
        CURRENT.reset(token)


def execute(
    cursor: duckdb.DuckDBPyConnection,
    sql: str,
    parameters: Any,
    tables: Tables,
    is_query: bool = False,
) -> pl.DataFrame:
    with running(cursor, Execution(tables), sql, parameters):
        return whole(cursor, sql, parameters, is_query)


def execute_in_parts(
    cursor: duckdb.DuckDBPyConnection, sql: str, parameters: Any, tables: Tables, sink: Sink
) -> None:
    """Ctrl-C is not held back from the sink, which may be slow or wait for its reader."""
    execution = Execution(tables)
    with _serving(cursor, execution, sql, parameters):
        with interruptible(cursor, execution.stop):
            if (relation := cursor.sql(sql, params=parameters)) is None:
                return
            types, reader = relation.types, reader_of(relation)
        # `empty_table` would import pandas.
        empty = [pa.nulls(0, kind) for kind in reader.schema.types]
        table, parts = pa.Table.from_arrays(empty, schema=reader.schema), batches(reader)
        try:
            while table is not None:
                sink(to_frame(table, types))
                with interruptible(cursor, execution.stop):
                    batch = next(parts, None)
                table = None if batch is None else pa.Table.from_batches([batch])
        except KeyboardInterrupt:
            execution.stop[0] = True
            cursor.interrupt()
            raise


def as_ours(error: Exception) -> QueryError:
    """With the clue by which `mistakes` finds its place."""
    ours = QueryError(str(error))
    vars(ours).update(vars(error))
    return ours


def _cause(error: duckdb.Error, execution: Execution) -> BaseException:
    message, names = str(error), execution.tables.snapshot.names
    for failure in execution.failures:
        if isinstance(failure, duckdb.Error):  # of a query within the statement
            return failure
        if not isinstance(failure, Error):
            return QueryError(f"{type(failure).__name__}: {failure}").with_traceback(
                failure.__traceback__
            )
        if str(failure) in message:
            return failure
    ways = "takes only plain INSERT, UPDATE and DELETE; to merge, write with mode='upsert'"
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
def interruptible(cursor: duckdb.DuckDBPyConnection, stop: np.ndarray) -> Iterator[None]:
    """Hold Ctrl-C back until DuckDB has stopped.

    Python would raise it on entering the next callback, where it is swallowed along with the
    callback's work.
    """
    pressed = []

    def interrupt(*_: object) -> None:
        pressed.append(True)
        stop[0] = True
        cursor.interrupt()

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        with if_cancelled(interrupt):
            yield
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        # DuckDB forgets an interruption that comes just before a query starts.
        with Watch(lambda: cursor.interrupt() if pressed else None):
            yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            raise KeyboardInterrupt from None
