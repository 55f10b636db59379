"""A data set, opened."""

import datetime as dt
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl

from ..engine.budget import Budget
from ..engine.errors import OptionError
from ..engine.workers import using
from ..partitions import history
from ..sql.conversion import Parameters
from ..sql.delivery import Outlet
from ..sql.native.logical import quoted
from ..sql.requests import Request
from .database_changes import DatabaseChanges
from .pictures import shown_whole
from .table import Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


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
    Polars has one pool for the process: set POLARS_MAX_THREADS before importing it.
    Long work shows its `progress` on a terminal or in a notebook.
    `cluster` is a Dask client or cluster, or a scheduler's address, whose workers share the work.
    """
    budget = Budget.of(threads, memory_limit, progress)
    return Database(path, timezone=timezone, create=create, budget=budget, cluster=cluster)


class Database(DatabaseChanges):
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

    def workers(self) -> AbstractContextManager[None]:
        """Within it, this thread's forests and searches in Python run on the cluster too."""
        self._store()
        if self._workers is None:
            raise OptionError("this data set has no workers: connect with cluster=")
        return using(self._workers)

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
        time and key; one column of lists can hold them all. A series is the `target`, in the order
        of `order_by` or of its table. Other models take their columns by their own names, such as
        `user="customer"`.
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
        plan = self._sql().explain(query, request)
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
