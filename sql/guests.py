"""Planning the statements of a user's own DuckDB cursor, each with a snapshot of its own."""

import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from types import FrameType
from typing import Any

import duckdb

from ..engine.errors import Error, QueryError
from ..engine.parallel import new_stop_flag
from ..partitions.snapshot import Snapshot
from .connections import Connection, changes_connection
from .conversion import parameters_for
from .execution import running
from .mirrors import OWN_NAMES, MirroredQuery, Mirrors
from .native.callbacks import Execution
from .native.tables import Tables
from .planner.statements import change_to_store, explained, is_analysis
from .planner.tokens import Cursor, Tokens

# It takes a statement and its parameters, and gives a call of DuckDB's with no frame in between.
Calling = Callable[[Any, Any], Callable[[], Any]]

_CALL = compile("splaydb_call()", "<splaydb>", "eval")
_BETWEEN = ("contextlib", "duckdb.", __name__, f"{__package__}.duckdb_connection")
# Whose statement is being planned, and the frame of the code that gave it.
_WITHIN: ContextVar[tuple["Guest", FrameType]] = ContextVar("within")


class Guest:
    def __init__(self, cursor: duckdb.DuckDBPyConnection, mirrors: Mirrors) -> None:
        self.mirrors, self.stop, self._lock = mirrors, new_stop_flag(), threading.Lock()
        self._connection = Connection(mirrors.database, weakref.proxy(cursor), mirrors.timezone)
        # Asking DuckDB what a statement changed would discard its result, so that waits.
        self._unnoted: list[Tokens] = []
        self._edition = -1

    @property
    def is_planning(self) -> bool:
        return _WITHIN.get((None,))[0] is self

    def run(
        self,
        calling: Calling,
        statement: Any,
        values: Any = None,
        *,
        binds: bool = False,
        is_kept: bool = False,
    ) -> Any:
        """What DuckDB gives for the planned statement, which it runs unless it only `binds`."""
        if self.is_planning:
            return _as_the_caller(calling(statement, values))
        cursor, outcomes = self._connection.cursor, []
        parsed = cursor.extract_statements(statement) if isinstance(statement, str) else [statement]
        if len(parsed) != 1 or not isinstance(parsed[0], duckdb.Statement):
            return calling(statement, values)()  # for DuckDB to ignore or refuse
        names = parsed[0].named_parameters
        tokens = Tokens(parsed[0].query).with_numbered_parameters()
        with self.statement() as execution:

            def take(text: str, used: Any) -> None:
                execution.failures.clear()
                with running(cursor, execution, text, used):
                    try:
                        outcomes.append(_as_the_caller(calling(text, used if names else values)))
                    except duckdb.Error as error:
                        outcomes.append(type(error))
                        raise

            try:
                self._refuse_changes(tokens, execution.tables.snapshot)
                given, syntax = parameters_for(names, values), self.mirrors.syntax
                query = MirroredQuery(self._connection, syntax, execution.tables, given)
                query.hand_over(tokens, take, is_kept)
            except Error as error:
                from .mistakes import explain_failure

                explain_failure(error, parsed[0].query, 0, ours=0)
                # Tools, and DuckDB's own relations, tell errors apart by DuckDB's classes.
                kind = outcomes[-1] if outcomes else duckdb.InvalidInputException
                raise kind(str(error)) from None
        if changes_connection(tokens) and not binds:
            self._unnoted.append(tokens)
        return outcomes.pop()

    @contextmanager
    def statement(self) -> Iterator[Execution]:
        """Its snapshot lasts while DuckDB holds anything that was bound in the block."""
        held = ExitStack()
        snapshot = held.enter_context(self.mirrors.snapshots())
        with self.mirrors.budget.applied():
            execution = Execution(Tables(snapshot))
            weakref.finalize(execution, held.close).atexit = False
            token, self.stop = _WITHIN.set((self, _callers_frame())), execution.stop
            try:
                self.mirrors.follow(snapshot)
                # A failed transaction answers nothing, but its ROLLBACK must get through.
                with (
                    self._lock,
                    suppress(duckdb.Error),
                    running(self._connection.cursor, execution),
                ):
                    self._catch_up()
                yield execution
            finally:
                _WITHIN.reset(token)
                execution.failures.clear()  # whose tracebacks would keep the snapshot

    def _catch_up(self) -> None:
        connection, edition = self._connection, self.mirrors.edition
        if self._unnoted or edition != self._edition:
            connection.read_settings()
            for tokens in self._unnoted or [Tokens("ALTER")]:
                connection.has_run(tokens)
            rows = connection.cursor.execute(OWN_NAMES).fetchall()
            connection.own_names = {name for (name,) in rows}
            self._unnoted, self._edition = [], edition

    def _refuse_changes(self, tokens: Tokens, snapshot: Snapshot) -> None:
        if tokens.word(0) == "prepare":
            raise QueryError("PREPARE would hold on to an old snapshot: pass parameters instead")
        if tokens.word(0) == "explain" and is_analysis(tokens):
            tokens = Tokens(tokens.text(explained(tokens)))
        if tokens[-1].word == "cascade":
            tokens = Tokens(tokens.text(0, -1))
        change = None
        with suppress(Error):  # what the store does not take may still suit DuckDB's own tables
            if not self._connection.is_elsewhere:
                change = change_to_store(tokens, self._connection.own_names)
        if change and (snapshot.find(change.name) or snapshot.find_view(change.name)):
            raise QueryError(f"{change.name!r} is stored, and db.duckdb() only reads: use db.sql")
        if what := _made_in_memory(tokens, self._connection.is_elsewhere):
            advice = f"Store it by db.sql or db.write, or use CREATE TEMP {what}."
            advice = "ATTACH a database for it." if what == "SCHEMA" else advice
            raise QueryError(f"db.duckdb() only reads, so the {what} would be lost. {advice}")


def _made_in_memory(tokens: Tokens, is_elsewhere: bool) -> str | None:
    """What the statement would put beside the mirrors, where it would pass for stored."""
    cursor = Cursor(tokens)
    if not (cursor.skip("create", "or", "replace") or cursor.skip("create")):
        return None
    if (what := cursor.take().upper()) not in ("TABLE", "VIEW", "SCHEMA"):
        return None
    cursor.skip("if", "not", "exists")
    is_there = not is_elsewhere or tokens[cursor.position].value.lower() == "memory"
    return what if is_there and cursor.table_name() is not None else None


def _callers_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_BETWEEN):
        frame = frame.f_back
    return frame


def _as_the_caller(call: Callable[[], Any]) -> Any:
    """DuckDB takes data frames from the variables of whichever frame calls it."""
    frame = _WITHIN.get()[1]
    return eval(_CALL, frame.f_globals, {**frame.f_locals, "splaydb_call": call})
