"""A DuckDB database for a user's own connections, whose views mirror what is stored."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from typing import Any

import duckdb
import polars as pl

from ..engine.budget import Budget
from ..engine.errors import Error
from ..partitions.snapshot import Snapshot
from .connections import Connection, limits_of
from .execution import Sink, execute
from .native.extension import open_database
from .native.logical import quoted
from .native.tables import Tables, alias_of
from .planner.context import Engine
from .planner.rewriting import Plan
from .planner.syntax import Syntax, literal
from .planner.tokens import Tokens
from .queries import Query
from .stored_views import StoredViews

Snapshots = Callable[[], AbstractContextManager[Snapshot]]

_COMMENT = "'stored by splaydb'"
_OBJECTS = f"""(
    SELECT table_name AS name, database_name, schema_name, false AS is_mirror FROM duckdb_tables()
    UNION ALL
    SELECT view_name, database_name, schema_name, comment IS NOT DISTINCT FROM {_COMMENT}
    FROM duckdb_views() WHERE NOT internal
)"""
_IN_MAIN = f"""SELECT lower(name), is_mirror FROM {_OBJECTS}
    WHERE database_name = 'memory' AND schema_name = 'main'"""
OWN_NAMES = f"""SELECT lower(name) FROM {_OBJECTS}
    WHERE NOT is_mirror
    AND (database_name = 'temp' OR in_search_path(database_name, schema_name))"""


class _LastingViews(StoredViews):
    @contextmanager
    def shown(self, query: str, engine: Engine) -> Iterator[None]:
        yield


class MirroredQuery(Query):
    """It is planned without kernels, and then left to the caller to run."""

    def __init__(
        self, connection: Connection, syntax: Syntax, tables: Tables, parameters: Any
    ) -> None:
        super().__init__(connection, syntax, tables, parameters, kernels=False)
        self._views = _LastingViews(connection, syntax, tables)

    def hand_over(
        self, tokens: Tokens, take: Callable[[str, Any], object], is_kept: bool = False
    ) -> None:
        """`take` gets the text and the parameters, and those of a plainer plan if it fails."""
        self._take, self._strategy = take, replace(self._strategy, is_kept=is_kept)
        try:
            self.run_here(tokens)
        finally:
            del self._take  # the planner's cycles would keep it, and so the snapshot

    def _result(self, tokens: Tokens, plan: Plan, sink: Sink | None) -> pl.DataFrame:
        self._take(plan.text, self._used(plan.text))
        return pl.DataFrame()


class Mirrors:
    """What a connection and its cursors share."""

    def __init__(self, snapshots: Snapshots, timezone: str, budget: Budget) -> None:
        self.snapshots, self.timezone, self.budget = snapshots, timezone, budget
        spill = tempfile.TemporaryDirectory(prefix="splaydb-spill-")
        weakref.finalize(self, spill.cleanup)
        self.database = database = open_database({"temp_directory": spill.name} | limits_of(budget))
        database.execute(f"SET GLOBAL TimeZone = {literal(timezone)}").fetchall()
        # On a new cursor each time, so that parsing disturbs no result and works on any thread.
        self.syntax = Syntax(database.cursor)
        self._lock, self._version, self._edition = threading.Lock(), -1, -1
        # The columns of each table and the query of each view, as they were when last mirrored.
        self._definitions: dict[str, Any] = {}

    @property
    def edition(self) -> int:
        """It rises with each statement, of any cursor, that can change what a name means."""
        return self.database._catalog_version()  # pyright: ignore[reportAttributeAccessIssue]

    def follow(self, snapshot: Snapshot) -> None:
        version = snapshot.records.latest_version()
        with self._lock:
            if version > self._version or (
                version == self._version and self.edition != self._edition
            ):
                with closing(self.database.cursor()) as cursor:
                    self._mirror(cursor, Tables(snapshot))
                self._version, self._edition = version, self.edition

    def _mirror(self, cursor: duckdb.DuckDBPyConnection, tables: Tables) -> None:
        snapshot = tables.snapshot
        wanted = {name: snapshot.table(name).schema.columns for name in snapshot.names}
        wanted |= snapshot.views
        changed = {name for name, old in self._definitions.items() if wanted.get(name) != old}
        if changed or wanted.keys() - self._definitions.keys():
            changed |= snapshot.views.keys()  # whose columns follow those of what they read
        present = dict(execute(cursor, _IN_MAIN, None, tables).rows())
        for name in changed:
            if present.get(name.lower()):
                cursor.execute(f"DROP VIEW {quoted(name)}")
                del present[name.lower()]
        missing = [name for name in wanted if name.lower() not in present]
        connection = Connection(self.database, cursor, self.timezone)

        def run(text: str, _: Any = None) -> None:
            execute(cursor, text, None, tables)

        def create(name: str, body: str | None = None) -> None:
            body = body or self.syntax.text(StoredViews(connection, self.syntax, tables).tree(name))
            statement = Tokens(f"CREATE VIEW {quoted(name)} AS {body}")
            MirroredQuery(connection, self.syntax, tables, None).hand_over(statement, run)
            run(f"COMMENT ON VIEW {quoted(name)} IS {_COMMENT}")

        for name in (name for name in missing if name not in snapshot.views):
            create(name, f"FROM {alias_of(name)}")
        views = [name for name in missing if name in snapshot.views]
        for name, failure in _in_any_order(create, views).items():
            problem = literal(f"the stored view {name!r} is broken: {failure}")
            create(name, f"SELECT NULL AS broken WHERE error({problem})")
        self._definitions = wanted


def _in_any_order(create: Callable[[str], None], names: list[str]) -> dict[str, str]:
    """A view binds only after those that it reads. It gives the reason for each that never does."""
    failures: dict[str, str] = {}
    for name in names:
        try:
            create(name)
        except Error as error:
            failures[name] = str(error)
    return _in_any_order(create, list(failures)) if 0 < len(failures) < len(names) else failures
