"""A data set, opened."""

import dataclasses
import datetime as dt
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, Never, TypeVar

import polars as pl

from ..engine.budget import Budget
from ..engine.errors import OptionError, suggest
from ..engine.progress import working
from ..engine.workers import using
from ..partitions import history
from ..partitions.ingest import Paths, ReadOptions, find_files
from ..partitions.mode_names import Mode
from ..partitions.times import Period
from ..sql.conversion import Parameters
from ..sql.delivery import Outlet
from ..sql.native.logical import quoted
from ..sql.session import Request
from .opened import Opened
from .pictures import shown_whole
from .table import Table

# What only changes the store is imported where it is used, so that a query starts sooner.
if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from ..partitions.loading import Loaded

Frames = Mapping[str, Any] | None
M = TypeVar("M")


def connect(
    path: str | os.PathLike[str] | None = None,
    *,
    timezone: str | None = None,
    create: bool = True,
    memory_limit: str | int | None = None,
    threads: int | None = None,
    progress: bool = True,
    cluster: Any = None,
) -> "Database":
    """Open the data set in a folder, which is made if need be. No path gives a temporary one.

    `timezone` is SQL's, and is stored with the data set. It starts as UTC.
    `memory_limit`, such as "4GB", and `threads` bound DuckDB and the kernels together.
    Long work shows its `progress` on a terminal or in a notebook.
    `cluster` is a Dask client or cluster, or a scheduler's address, whose workers share the work.
    """
    budget = Budget.of(threads, memory_limit, progress)
    return Database(path, timezone=timezone, create=create, budget=budget, cluster=cluster)


class Database(Opened):
    """A data set. Threads can share one; other processes open their own."""

    @property
    def timezone(self) -> str:
        """The time zone of SQL."""
        return self._opened.timezone

    @property
    def tables(self) -> list[str]:
        """The names of the stored tables."""
        with self._snapshot() as snapshot:
            return snapshot.names

    @property
    def views(self) -> dict[str, str]:
        """The query of each stored view."""
        with self._snapshot() as snapshot:
            return dict(sorted(snapshot.views.items()))

    def __getitem__(self, name: str) -> Table:
        with self._snapshot() as snapshot:
            return Table(self._snapshot, self._commit, self.sql, snapshot.table(name).schema.name)

    def __contains__(self, name: str) -> bool:
        with self._snapshot() as snapshot:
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
        start: Any = None,
        end: Any = None,
        match: Sequence[str] | str | None = None,
        batch_id: str | int | None = None,
    ) -> int:
        """Store the rows of a Polars, pandas or Arrow frame or a dict of arrays, in one commit.

        An iterator of frames, an Arrow reader or a LazyFrame is written a part at a time.

        The first write settles the table's `time` column, its key (`by`) and its `partition`,
        which is otherwise chosen from how dense the rows are. `timezone` names the zone of
        times that have none. Returns the number of rows, or 0 if the table has had this `batch_id`.

        Besides "append", `mode` can be "replace_partitions" (those that the rows lie in), "replace"
        (from `start` up to `end`), "overwrite" (the table) or "upsert" (by the `match` columns).
        """
        from ..partitions.frames import Layout
        from ..partitions.modes import Writing

        layout, how = (
            Layout(time, by, partition, timezone),
            Writing(mode, start, end, match, batch_id),
        )
        with self._commit(mode) as commit:
            if how.is_done(commit, table):
                return 0
            with how.writer(commit, table, layout) as writer:
                writer.add_all(frame)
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
        mode: Mode | None = None,
        start: Any = None,
        end: Any = None,
        match: Sequence[str] | str | None = None,
        batch_id: str | int | None = None,
        date_format: str | None = None,
        decimal: str | None = None,
        separator: str | None = None,
        encoding: str | None = None,
        missing: str | None = None,
        text_columns: str | None = None,
        columns: str | None = None,
        header: str | None = None,
        footer: str | None = None,
        key_from_name: str | None = None,
        epoch: str | None = None,
        combine: str | None = None,
        date: str | None = None,
        order: str | None = None,
        **unknown: Never,
    ) -> "Loaded":
        """Like `write`, for files named by paths, globs or folders. It gives a report.

        A file whose content the table already has is skipped, and one that has changed needs a
        `mode`. The options from `date_format` on settle what a file leaves open, and the error
        that needs one names it.
        """
        from ..partitions.frames import Layout
        from ..partitions.loading import Known, load_files, warn_of_skipped
        from ..partitions.modes import Writing

        known = [field.name for field in dataclasses.fields(ReadOptions)]
        options = {name: value for name, value in locals().items() if name in known}
        for name in unknown:
            hint = suggest(name, [*known, "time", "by", "partition", "timezone", "mode"])
            raise OptionError(f"load has no option {name!r}. {hint}")
        layout, reading = Layout(time, by, partition, timezone), ReadOptions(**options)
        how, files = Writing(mode or "append", start, end, match, batch_id), find_files(paths)
        known_files = Known.ADD_CHANGED if mode else Known.REFUSE_CHANGED
        with self._commit("load") as commit, working("load"):
            report = load_files(commit, table, files, layout, how, reading, known=known_files)
        warn_of_skipped(report)
        return report

    def transaction(self) -> AbstractContextManager[None]:
        """Make one commit of this thread's writes and statements, or none if the block fails."""
        return self._writable().transaction()

    def workers(self) -> AbstractContextManager[None]:
        """Within it, this thread's forests and searches in Python run on the cluster too."""
        self._store()
        if self._workers is None:
            raise OptionError("this data set has no workers: connect with cluster=")
        return using(self._workers)

    def drop(self, table: str) -> None:
        """Remove a table. Versions that are kept still have it."""
        with self._commit("drop") as commit:
            commit.drop(commit.table(table))

    def rename(self, table: str, name: str) -> None:
        """Give a table another name."""
        from ..partitions import definitions

        with self._commit("alter") as commit:
            definitions.rename_table(commit, table, name)

    def sql(
        self,
        query: str,
        parameters: Parameters = None,
        *,
        tables: Frames = None,
        kernels: bool = True,
    ) -> pl.DataFrame:
        """Run DuckDB SQL over the stored tables. `parameters` fill `$name`, `$1` or `?`.

        `tables` names data frames for the query. One in a variable of the caller's needs no naming.
        `kernels=False` leaves everything to DuckDB, which gives the same answer more slowly.
        """
        return shown_whole(
            self._sql().run(query, self._request(parameters, tables, kernels)), query
        )

    def _send(
        self, query: str, outlet: Outlet, parameters: Parameters = None, *, kernels: bool = True
    ) -> None:
        """For the command line: each statement's result goes to the outlet, in parts."""
        self._sql().run(query, Request(parameters, {}, (), kernels, self._version, outlet))

    def stream(
        self,
        query: str,
        parameters: Parameters = None,
        *,
        rows: int = 1_000_000,
        tables: Frames = None,
        kernels: bool = True,
    ) -> Iterator[pl.DataFrame]:
        """A query's result as frames of at most so many rows, worked out as they are taken."""
        if not isinstance(rows, int) or rows < 1:
            raise OptionError(f"rows must be a whole number from 1 up, not {rows!r}")
        return self._sql().stream(query, self._request(parameters, tables, kernels), rows)

    def fit(
        self,
        model: M,
        source: str | Table,
        *,
        features: Sequence[str] | str | None = None,
        target: str | None = None,
        weight: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        tables: Frames = None,
        **columns: Sequence[str] | str,
    ) -> M:
        """Fit a model of `splaydb.ml` to columns of a table or a query, as `fit_<name>` does.

        The rows need not fit in memory. `features` defaults to all other columns but a table's
        time and key. A series is the `target`, in the order of `order_by` or of its table. Other
        models take their columns by their own names, such as `user="customer"`.
        """
        from . import fitting

        if not isinstance(parameters, Mapping | None):
            raise OptionError("fit takes its parameters as a dict, by their names")
        request = self._request(None, tables, True)

        def run(query: str, options: Mapping[str, Any]) -> pl.DataFrame:
            given = {**(parameters or {}), **options}
            return self._sql().run(
                query, request._replace(parameters=given or None, ours=sys.maxsize)
            )

        name, unused = source.name if isinstance(source, Table) else source, []
        rows = fitting.source_of(name)
        with self._snapshot() as snapshot:
            if stored := snapshot.find(name):
                rows = quoted(name)
                unused = [each.name for each in (stored.schema.time, stored.schema.key) if each]
        given = {"features": features, "target": target, "weight": weight, **columns}
        return fitting.fit(run, model, rows, given, unused)

    def explain(
        self,
        query: str,
        parameters: Parameters = None,
        *,
        tables: Frames = None,
        kernels: bool = True,
    ) -> str:
        """Which parts of a query run as kernels, why others do not, and DuckDB's plan."""
        request = self._request(parameters, tables, kernels)._replace(ours=len("EXPLAIN "))
        plan = self._sql().run(f"EXPLAIN {query}", request)
        return "\n".join(plan.to_series(1))

    def duckdb(self) -> "DuckDBPyConnection":
        """A new DuckDB connection that has the stored tables, the views and splaydb's functions.

        It is for JupySQL, marimo, Ibis and the like. Each statement reads the latest commit. It
        cannot change the data set, and joins and windows run without the kernels of `sql`.
        """
        from ..sql.duckdb_connection import connect

        return connect(
            lambda: self._store().snapshot(self._version, True), self.timezone, self.budget
        )

    @property
    def version(self) -> int:
        """The number of the latest commit, or 0 if there has been none."""
        with self._store().snapshot() as snapshot:
            return self._version or snapshot.records.latest_version()

    def history(self) -> pl.DataFrame:
        """A row for each commit, oldest first. Those that are `kept` can be read and restored."""
        with self._store().snapshot() as snapshot:
            return history.listing(snapshot.records)

    def at(self, version: int | dt.datetime) -> "Database":
        """The data set as it was at a version or a moment, for reading."""
        with self._store().snapshot() as snapshot:
            return self._at(history.kept_version(snapshot.records, version))

    def restore(self, version: int | dt.datetime, table: str | None = None) -> None:
        """Make a new version in which one table, or everything, is as it was then."""
        from ..partitions import definitions

        with self._commit("restore") as commit:
            definitions.restore(commit, version, table)

    def vacuum(self, keep: int = 1) -> None:
        """Forget all but the last `keep` versions, and delete the files that no reader needs."""
        if not isinstance(keep, int) or keep < 1:
            raise OptionError(f"keep must be a number of versions from 1 up, not {keep!r}")
        self._writable().vacuum(keep)

    def check(self) -> list[str]:
        """Verify every checksum. It gives a sentence for each thing that is damaged."""
        from ..partitions import upkeep

        with self.budget.applied(), self._store().snapshot(committed=True) as snapshot:
            return upkeep.problems(snapshot)

    def _request(self, parameters: Parameters, tables: Frames, kernels: bool) -> Request:
        if not isinstance(tables, Mapping | None):
            raise OptionError(
                f"tables must be a dict of frames by name, not {type(tables).__name__}"
            )
        caller = sys._getframe(2)
        variables = caller.f_locals, caller.f_globals
        return Request(parameters, tables or {}, variables, kernels, self._version)

    def _repr_html_(self) -> str | None:
        from .jupyter import of_data_set

        if not self._close.alive:
            return None
        where = "A temporary data set" if self._is_temporary else f"The data set at {self.path}"
        with self._snapshot() as snapshot:
            return of_data_set(snapshot, f"{where}, version {self.version}")

    def __repr__(self) -> str:
        state = f"tables {self.tables}" if self._close.alive else "closed"
        when = f", version {self._version}" if self._version else ""
        return f"<splaydb.Database at {self.path}{when}: {state}>"
