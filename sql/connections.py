"""A thread's connection to DuckDB, with the temporary tables and settings that belong to it."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import duckdb

from ..engine.budget import Budget, machine
from .planner.context import Miss
from .planner.syntax import Node, walk
from .planner.tokens import Tokens

_SETTINGS = """SELECT current_setting('TimeZone'),
    current_setting('default_order') NOT ILIKE 'asc%'
    OR current_setting('default_null_order') NOT ILIKE 'nulls_last',
    coalesce(current_setting('default_collation'), '') = ''
    AND current_setting('preserve_insertion_order')"""
_ELSEWHERE = "SELECT (current_database(), current_schema()) <> ('memory', 'main')"
_REDEFINED = """SELECT function_name FROM duckdb_functions()
    GROUP BY ALL HAVING count(DISTINCT internal) > 1"""
_OWN_TYPES = "SELECT lower(type_name) FROM duckdb_types() WHERE NOT internal"
# The settings that change answers, as a cluster's workers have them. They are sent the time zone.
_OF_WORKERS = {
    "Calendar": "gregorian",
    "dialect_compatibility_mode": "NONE",
    "disable_timestamptz_casts": "false",
    "ieee_floating_point_ops": "true",
    "integer_division": "false",
    "order_by_non_integer_literal": "false",
    "scalar_subquery_error_on_multiple_rows": "true",
}
_VIEWS = "SELECT view_oid, lower(view_name) FROM duckdb_views() WHERE temporary AND NOT internal"
_NOT_SHARED = ("schema", "search_path", "enable_progress_bar")
_SETTING = ("pragma", "set", "reset")
_MAY_CHANGE_IT = (*_SETTING, "create", "drop", "alter", "attach", "detach", "use")


@dataclass
class Connection:
    database: duckdb.DuckDBPyConnection
    cursor: duckdb.DuckDBPyConnection
    timezone: str
    # DuckDB's own tables and views, which hide stored ones of the same name.
    own_names: set[str] = field(default_factory=set)
    # Whether a setting has changed what a plain ORDER BY means, and whether kernels may run.
    has_own_order: bool = False
    suits_kernels: bool = True
    # Each temporary view as the subquery that its user wrote.
    views: dict[str, str] = field(default_factory=dict)
    # Answers of DuckDB's that hold until a setting changes.
    answers: dict[Any, Any] = field(default_factory=dict)
    holds_objects: bool = False
    is_elsewhere: bool = False  # whether USE has chosen another database or schema
    # The last SET, of any thread, that it has caught up with.
    last_set: object = None
    _redefines: bool = False
    _unlike_workers: tuple[str, ...] = ()
    _view_texts: dict[int, str] = field(default_factory=dict)
    _settings: dict[str, Any] = field(default_factory=dict)
    _idle_helpers: list[duckdb.DuckDBPyConnection] = field(default_factory=list)

    def has_run(self, tokens: Tokens) -> None:
        """Catch up with a statement that `changes_connection`."""
        cursor = self.cursor
        self.holds_objects |= tokens.word(0) in ("create", "use") or tokens.word(1) == "variable"
        self.own_names = {name.lower() for (name,) in cursor.execute("SHOW TABLES").fetchall()}
        self.is_elsewhere = cursor.execute(_ELSEWHERE).fetchall()[0][0]
        if {"macro", "function"} & {token.word for token in tokens[:6]}:
            self._redefines = bool(cursor.execute(_REDEFINED).fetchall())
            self.read_settings()
        views = dict(cursor.execute(_VIEWS).fetchall())
        if (created := _created_view(tokens)) is not None:
            name, text, replaces = created
            for id in (
                id for id in views if views[id] == name and (replaces or id not in self._view_texts)
            ):
                self._view_texts[id] = text
        self._view_texts = {id: text for id, text in self._view_texts.items() if id in views}
        self.views = {views[id]: text for id, text in self._view_texts.items() if text}

    def read_settings(self) -> None:
        cursor, listing = self.cursor, "SELECT name, value FROM duckdb_settings()"
        self.timezone, self.has_own_order, is_usual = cursor.execute(_SETTINGS).fetchall()[0]
        self.suits_kernels = is_usual and not (self.has_own_order or self._redefines)
        with closing(self.database.cursor()) as fresh:
            usual = dict(fresh.execute(listing).fetchall())
        self.answers, own = {}, dict(cursor.execute(listing).fetchall())
        self._unlike_workers = tuple(name for name in _OF_WORKERS if own[name] != _OF_WORKERS[name])
        self._idle_helpers = []
        self._settings = {
            name: value
            for name, value in own.items()
            if usual.get(name) != value and name not in _NOT_SHARED and "profil" not in name
        }

    def check_workers_agree(self, query: Node) -> None:
        """That it means to a cluster's workers what it means here."""
        if self.is_elsewhere or not self.suits_kernels:
            raise Miss("a setting or a macro has changed what ordinary SQL means")
        if self._unlike_workers:
            raise Miss(f"the setting {self._unlike_workers[0]} has been changed")
        if self.holds_objects:
            named = {node.get("type_name", "").lower() for node in walk(query, True)}
            for (name,) in self.cursor.execute(_OWN_TYPES).fetchall():
                if name in named:
                    raise Miss(f"the type {name} is defined only in this process")

    def take_settings(self, other: "Connection") -> None:
        self.timezone, self._settings = other.timezone, other._settings
        self.has_own_order, self.suits_kernels = other.has_own_order, other.suits_kernels
        self._unlike_workers, self._idle_helpers = other._unlike_workers, []
        self._apply_settings(self.cursor)

    def _apply_settings(self, cursor: duckdb.DuckDBPyConnection) -> None:
        for name, value in self._settings.items():
            cursor.execute(f"SET SESSION {name} = $1", [value]).fetchall()

    @contextmanager
    def helper(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Another connection with the same settings, for use while this one is busy."""
        idle = self._idle_helpers
        try:
            cursor = idle.pop()
        except IndexError:
            self._apply_settings(cursor := self.database.cursor())
        try:
            yield cursor
        except BaseException:
            cursor.close()
            raise
        idle.append(cursor)


def limits_of(budget: Budget) -> dict[str, Any]:
    """DuckDB's settings. It gets half the memory, since it does not see our kernels' buffers."""
    memory = {"memory_limit": f"{budget.memory // 2}B"} if budget.memory < machine().memory else {}
    return {"threads": budget.threads, **memory}


def changes_connection(tokens: Tokens) -> bool:
    return tokens.word(0) in _MAY_CHANGE_IT


def _created_view(tokens: Tokens) -> tuple[str, str, bool] | None:
    """The name, the subquery (or "" if it cannot be one) and whether it replaces another."""
    words = [token.word for token in tokens]
    if words[0] != "create" or "view" not in words[:6] or "as" not in words:
        return None
    body = words.index("as")
    columns = words.index("(") if "(" in words[:body] else body
    text = f"FROM ({tokens.text(body + 1)}) v{tokens.text(columns, body)}"
    return (
        tokens[columns - 1].value.lower(),
        "" if "recursive" in words[:body] else text,
        "replace" in words[:3],
    )


class _OfThread(threading.local):
    def __init__(self, database: duckdb.DuckDBPyConnection, timezone: str) -> None:
        self.connection = Connection(database, database.cursor(), timezone)


class Connections:
    """DuckDB wants a connection per thread, though some of its settings hold for them all."""

    def __init__(self, database: duckdb.DuckDBPyConnection, timezone: str) -> None:
        self._of_thread, self._last_set = _OfThread(database, timezone), None

    @property
    def own(self) -> Connection:
        return self._of_thread.connection

    def caught_up(self) -> Connection:
        """This thread's, before a statement."""
        own, last_set = self.own, self._last_set
        if own.last_set is not last_set:
            own.read_settings()
            own.last_set = last_set
        return own

    def has_run(self, tokens: Tokens) -> None:
        if tokens.word(0) in _SETTING:
            self._last_set = object()
        self.own.has_run(tokens)
