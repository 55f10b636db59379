"""Taking a query's whole result into memory, unless it is too large."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from ..engine.budget import budget, machine, private_memory, size_text
from ..engine.limits import TooLarge, check_result, rows_at_once
from ..engine.parallel import result_of
from ..engine.watch import Watch
from .conversion import to_frame
from .native.callbacks import current

ROWS_AT_ONCE = ContextVar("rows at once", default=2**20)
_MOST_OF_THE_MACHINE = 0.92
_ROWS_OF_A_BATCH = 2**17


def reader_of(relation: Any) -> pa.RecordBatchReader:
    return relation.to_arrow_reader(min(ROWS_AT_ONCE.get(), rows_at_once(len(relation.types))))


def batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """The main thread leaves the waiting to another, since Arrow never looks for Ctrl-C."""
    is_main = threading.current_thread() is threading.main_thread()

    def fetch() -> pa.RecordBatch | None:
        if is_main:
            return result_of(_fetcher().submit(copy_context().run, next, reader, None))
        return next(reader, None)

    try:
        while (batch := fetch()) is not None:
            yield batch
    except (OSError, pa.ArrowException) as error:  # as which Arrow passes DuckDB's on
        raise duckdb.Error(str(error)) from None


@cache
def _fetcher() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, thread_name_prefix="splaydb fetcher")


def has_no_limit() -> bool:
    return budget().memory >= machine().memory


def whole(cursor: Any, sql: str, parameters: Any, is_query: bool) -> pl.DataFrame:
    """DuckDB converts on all its threads only if it is asked for everything at once."""
    if has_no_limit() and is_query:
        with _while_memory_lasts(cursor):
            # What a relation calls in the end. Making one would bind the query a second time.
            result = cursor._submit(sql, parameters or None, "arrow", _ROWS_OF_A_BATCH)
            types, table = [column[1] for column in result.description], result.arrow_table()
        return to_frame(table, types)
    if (relation := cursor.sql(sql, params=parameters)) is None:
        return pl.DataFrame()
    return to_frame(_within_the_limit(relation), relation.types)


def _within_the_limit(relation: Any) -> pa.Table:
    reader, held, size = reader_of(relation), [], 0
    with reader:
        for batch in batches(reader):
            check_result(size := size + batch.get_total_buffer_size())
            held.append(batch)
        return pa.Table.from_batches(held, reader.schema)


@contextmanager
def _while_memory_lasts(cursor: duckdb.DuckDBPyConnection) -> Iterator[None]:
    execution, used = current(), 0

    def look() -> None:
        nonlocal used
        if (now := private_memory()) > _MOST_OF_THE_MACHINE * machine().memory:
            used, execution.stop[0] = now, True
            cursor.interrupt()

    try:
        with Watch(look):
            yield
    except duckdb.Error:
        if not used:
            raise
        raise TooLarge(
            f"the query was stopped with {size_text(used)} of the machine's memory in use: "
            f"{TooLarge.FOR_A_RESULT}"
        ) from None
