"""A data set, opened."""

import dataclasses
import os
import shutil
import sys
import tempfile
import threading
import weakref
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal, Self, get_args

import polars as pl

from ..engine.errors import DataError, Error, OptionError, suggest
from ..partitions.frames import Layout
from ..partitions.ingest import Paths, ReadOptions, find_files, read_file
from ..partitions.store import Store
from ..partitions.times import Period
from ..partitions.writer import TableWriter
from ..sql.conversion import Parameters
from ..sql.session import Request, Session
from .table import Table

Mode = Literal["append", "overwrite"]
MODES: tuple[Mode, ...] = get_args(Mode)
_first_process: int | None = None


def connect(
    path: str | os.PathLike[str] | None = None, *, timezone: str | None = None, create: bool = True
) -> "Database":
    """Open the data set in a folder, which is made if need be. No path gives a temporary one.

    `timezone` is SQL's, and is stored with the data set. It starts as UTC.
    """
    return Database(path, timezone=timezone, create=create)


class Database:
    """A data set. Threads can share one; other processes open their own."""

    def __init__(
        self, path: str | os.PathLike[str] | None, *, timezone: str | None, create: bool
    ) -> None:
        _refuse_after_fork()
        self._resources = ExitStack()
        self._close = weakref.finalize(self, _close_in, os.getpid(), self._resources)
        if path is None:
            path = tempfile.mkdtemp(prefix="splaydb-")
            self._resources.callback(shutil.rmtree, path, ignore_errors=True)
        elif not isinstance(path, str | os.PathLike) or path == "":
            raise OptionError(f"a data set is named by the path of a folder, not {path!r}")
        self._opened = Store(Path(path), timezone, create)
        self._resources.callback(self._opened.close)
        self._session: Session | None = None
        self._lock = threading.Lock()

    @property
    def path(self) -> Path:
        return self._opened.root

    @property
    def timezone(self) -> str:
        return self._opened.timezone

    @property
    def tables(self) -> list[str]:
        """The names of the stored tables."""
        with self._store().snapshot() as snapshot:
            return snapshot.names

    def __getitem__(self, name: str) -> Table:
        with self._store().snapshot() as snapshot:
            return Table(self._store, snapshot.table(name).schema.name)

    def __contains__(self, name: str) -> bool:
        with self._store().snapshot() as snapshot:
            return snapshot.find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def write(
        self,
        table: str,
        frame: Any,
        *,
        time: str | None = None,
        by: str | None = None,
        partition: Period | Literal["none"] | None = None,
        timezone: str | None = None,
        mode: Mode = "append",
    ) -> int:
        """Store the rows of a Polars, pandas or Arrow frame or a dict of arrays, in one commit.

        The first write settles the table's `time` column, its key (`by`) and its `partition`,
        which is otherwise chosen from how dense the rows are. `timezone` names the zone of
        times that have none. `mode="overwrite"` replaces the table. Returns the number of rows.
        """
        with self._writer(table, Layout(time, by, partition, timezone), mode) as writer:
            writer.add(frame)
        return writer.rows

    def load(
        self,
        table: str,
        paths: Paths,
        *,
        time: str | None = None,
        by: str | None = None,
        partition: Period | Literal["none"] | None = None,
        timezone: str | None = None,
        mode: Mode = "append",
        **options: str | None,
    ) -> int:
        """Like `write`, for CSV and Parquet files named by paths, globs or folders.

        `options`, such as `date_format`, settle what a file leaves open.
        """
        known = [field.name for field in dataclasses.fields(ReadOptions)]
        for name in options.keys() - known:
            hint = suggest(name, [*known, "time", "by", "partition", "timezone", "mode"])
            raise OptionError(f"load has no option {name!r}. {hint}")
        with self._writer(table, Layout(time, by, partition, timezone), mode) as writer:
            layout, stored = writer.layout, dict(writer.schema.dtypes if writer.schema else {})
            how, time, by = ReadOptions(**options), layout.time, layout.by
            for path in find_files(paths):
                parts = read_file(path, time=time, by=by, stored=stored, options=how, notes=[])
                for frame, _ in parts:
                    if frame.is_empty() and writer.schema is None:
                        continue  # a header alone cannot type a new table
                    try:
                        stored.update(writer.add(frame).dtypes)
                    except Error as error:
                        raise type(error)(f"{path}: {error}") from None
            if writer.schema is None:
                raise DataError(f"there are no rows to make table {table!r} from")
        return writer.rows

    @contextmanager
    def _writer(self, table: str, layout: Layout, mode: Mode) -> Iterator[TableWriter]:
        if mode not in MODES:
            raise OptionError(f"mode must be 'append' or 'overwrite', not {mode!r}")
        with self._store().commit(mode) as commit:
            if mode == "overwrite" and (existing := commit.find(table)):
                layout = layout.completed_by(existing.schema)
                commit.drop(existing)
            writer = TableWriter(commit, table, layout)
            yield writer
            writer.flush()

    def sql(
        self,
        query: str,
        parameters: Parameters = None,
        *,
        tables: Mapping[str, Any] | None = None,
        kernels: bool = True,
    ) -> pl.DataFrame:
        """Run DuckDB SQL over the stored tables. `parameters` fill `$name`, `$1` or `?`.

        `tables` names data frames for the query. One in a variable of the caller's needs no naming.
        `kernels=False` leaves everything to DuckDB, which gives the same answer more slowly.
        """
        return self._run(query, parameters, tables, kernels)

    def explain(
        self,
        query: str,
        parameters: Parameters = None,
        *,
        tables: Mapping[str, Any] | None = None,
        kernels: bool = True,
    ) -> str:
        """Which parts of a query run as kernels, why others do not, and DuckDB's plan."""
        return "\n".join(self._run(f"EXPLAIN {query}", parameters, tables, kernels).to_series(1))

    def _run(
        self, query: str, parameters: Parameters, tables: Mapping[str, Any] | None, kernels: bool
    ) -> pl.DataFrame:
        store, caller = self._store(), sys._getframe(2)
        if not isinstance(tables, Mapping | None):
            raise OptionError(
                f"tables must be a dict of data frames by name, not {type(tables).__name__}"
            )
        with self._lock:
            if self._session is None:
                self._session = Session(store)
                self._resources.callback(self._session.close)
        variables = ChainMap(caller.f_locals, caller.f_globals)
        return self._session.run(query, Request(parameters, tables or {}, variables, kernels))

    def close(self) -> None:
        self._close()

    def _store(self) -> Store:
        _refuse_after_fork()
        if not self._close.alive:
            raise Error(f"the data set at {self.path} is closed")
        return self._opened

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = f"tables {self.tables}" if self._close.alive else "closed"
        return f"<splaydb.Database at {self.path}: {state}>"


def _close_in(process: int, resources: ExitStack) -> None:
    """A forked child must leave its parent's files alone."""
    if process == os.getpid():
        resources.close()


def _refuse_after_fork() -> None:
    global _first_process
    _first_process = _first_process or os.getpid()
    if _first_process != os.getpid():
        raise Error(
            "this process was forked from one that uses splaydb, whose threads and locks do not "
            "survive that: use multiprocessing.get_context('spawn')"
        )
