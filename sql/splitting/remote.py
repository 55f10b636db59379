"""A query that runs on the workers, and its rows as a table that DuckDB scans as they come."""

import copyreg
import threading
from collections.abc import Callable, Generator, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

import duckdb
import numpy as np
import polars as pl
from duckdb.sqltypes import DuckDBPyType

from ...engine.errors import Error
from ...engine.workers import Workers
from ...partitions.batches import Batch
from ...partitions.files import file_array
from ...partitions.keys import Keys
from ...partitions.pieces import Selection
from ...partitions.pinned import Pinned, Share
from ..conversion import as_scanned
from ..flows.flow import Types, schema_with
from .merging import PLACE
from .own_code import defined
from .survey import Baggage

Frames = Generator[pl.DataFrame, None, None]


def _sql_type(text: str) -> Any:
    return duckdb.sqltype(text)


# A parameter can hold its type.
copyreg.pickle(DuckDBPyType, lambda kind: (_sql_type, (str(kind),)))


@dataclass(frozen=True)
class Work:
    """What the tasks of one query share."""

    sql: str
    parameters: Any
    # For each name under which the query reads a share of a table, that table.
    parted: dict[str, str]
    baggage: Baggage
    kernels: bool
    timezone: str


def run_share(share: Share, pinned: Pinned, work: Work) -> pl.DataFrame:
    """One task. Under their own names, the tables stay whole."""
    from ..pinned import run_pinned

    cut = pinned.only(dict.fromkeys(work.parted.values(), share)).snapshot()
    tables = work.baggage.frames | {alias: cut.table(name) for alias, name in work.parted.items()}
    options: Any = {"frames": tables, "kernels": work.kernels, "timezone": work.timezone}
    try:
        with defined(work.baggage.code):
            return run_pinned(pinned, work.sql, work.parameters, **options)
    except Error as error:  # the user did not write this text
        error.args = (str(error).partition("\n\nLINE ")[0],)
        raise


@dataclass(frozen=True)
class Job:
    work: Work
    shares: list[Share]
    pin: Callable[[], Pinned]
    # For EXPLAIN.
    summary: str

    def frames(self, workers: Workers) -> Frames:
        return workers.map(run_share, self.shares, self.pin(), self.work, job="query")


class RemoteTable:
    """Its last column numbers the rows in the order of their tasks."""

    def __init__(self, job: Job, workers: Workers, types: Types, rows: int) -> None:
        self.schema = schema_with({**types, PLACE: pl.Int64()}, None, None)
        self.keys, self.rows = Keys(), rows
        self._job, self._workers, self._types = job, workers, types
        self._scans: list[_InTurn] = []

    def batches(self, names: Set[str], selection: Selection) -> list[Callable[[], Batch | None]]:
        self._scans.append(results := _InTurn(self._job.frames(self._workers)))
        return [partial(self._batch, results, i, names) for i in range(len(self._job.shares))]

    def _batch(self, results: "_InTurn", task: int, names: Set[str]) -> Batch | None:
        if not (frame := results.take(task)).height:
            return None
        columns = {
            name: file_array(as_scanned(each, dtype))
            for (name, dtype), each in zip(self._types.items(), frame, strict=True)
            if name in names
        }
        if PLACE in names:
            columns[PLACE] = file_array(pl.Series(np.arange(frame.height) + (task << 40)))
        return Batch.of_one_run(columns, frame.height)

    def close(self) -> None:
        while self._scans:
            self._scans.pop().close()


class _InTurn:
    """DuckDB's threads start their tasks in order, but may come for the results in another."""

    def __init__(self, frames: Frames) -> None:
        self._frames, self._lock = frames, threading.Lock()
        self._ready: dict[int, pl.DataFrame] = {}
        self._count = 0
        self._failure: Exception | None = None

    def take(self, task: int) -> pl.DataFrame:
        with self._lock:
            while task not in self._ready and not self._failure:
                try:
                    self._ready[self._count] = next(self._frames)
                    self._count += 1
                except Exception as error:
                    self._failure = error
            if self._failure:
                raise self._failure
            return self._ready.pop(task)

    def close(self) -> None:
        """DuckDB's threads may still be reading ahead for a stream that has been dropped."""
        self._failure = self._failure or Error("the query has ended")
        with self._lock:
            self._frames.close()
