"""Planning and running one statement that leaves the store as it is."""

import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import duckdb
import polars as pl
import pyarrow as pa

from ..engine.budget import thread_count
from ..engine.errors import Error, QueryError
from ..engine.registry import FUNCTIONS
from ..engine.ticks.words import TooManyGroups, Unfit
from ..engine.workers import current_workers
from ..partitions.dtypes import stored_type
from ..partitions.schema import arrow_type
from ..partitions.snapshot import Snapshot
from .connections import Connection
from .conversion import to_frame, used_parameters
from .execution import Sink, as_ours, bound, execute, execute_in_parts, running
from .native.aggregates import UnsortableKey
from .native.callbacks import Execution
from .native.logical import quoted, type_text
from .native.tables import ComputedTable, Table, Tables
from .planner.lending import lend_parameters
from .planner.rewriting import Plan, plan_statement
from .planner.statements import is_analysis
from .planner.strategy import Strategy
from .planner.syntax import Node, Syntax, subquery
from .planner.tokens import Tokens
from .prepared import Repeated, is_settled
from .stored_views import StoredViews, lists_tables

if TYPE_CHECKING:
    from .splitting.statements import Spread

_KEEPS_A_QUERY = {"view", "macro", "function"}
_BEFORE_RUNNING = duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException
_CHANGED_MEANING = "DuckDB: all: a setting or a macro has changed what ordinary SQL means"
_MOST_ANSWERS = 4096
# A plan holds the keys that pass its filters.
_MOST_KEYS_KEPT = 20_000


class Query:
    """It is also the planner's `Engine`."""

    def __init__(
        self, connection: Connection, syntax: Syntax, tables: Tables, parameters: Any, kernels: bool
    ) -> None:
        self._connection, self._syntax, self._tables = connection, syntax, tables
        self._parameters, self.timezone = parameters, connection.timezone
        names = tuple(tables.snapshot.names) if connection.own_names else ()
        kernels &= connection.suits_kernels
        self._strategy = Strategy(kernels, presort=connection.has_own_order, behind_views=names)
        self._notes = [] if connection.suits_kernels else [_CHANGED_MEANING]
        self._has_given_rows = self._stays_here = False
        self._numbers = itertools.count()
        self._views = StoredViews(connection, syntax, tables)
        # How often planning has seen more than the stored tables, the settings and the text.
        self._glances = 0
        self._lasting_plan: Plan | None = None
        self._lasting_split: Spread | None = None
        self._repeated: Repeated | None = None

    def suspend(self) -> bool:
        """After a run: whether its plan can serve another. Until then, it must be released."""
        self._parameters = None
        self._tables.lent.clear()
        return bool(self._lasting_plan or self._lasting_split)

    @property
    def is_prepared(self) -> bool:
        return self._repeated is not None and self._repeated.is_prepared

    def release(self) -> None:
        """Let go of what DuckDB keeps for its next run."""
        if self._repeated:
            self._repeated.release()
            self._repeated = None

    def resume(self, snapshot: Snapshot, parameters: Any) -> None:
        """Before another run, with a snapshot of the same version."""
        self._tables.snapshot.records.resume(snapshot.records)
        self._parameters = parameters

    def is_a_read_of(self, texts: tuple[str, ...]) -> bool:
        """Whether its plan is a read in which those strings are the keys and the times."""
        read = self._lasting_plan and self._lasting_plan.read
        return read is not None and read.texts == texts and not current_workers()

    def read_instead(self, texts: tuple[str, ...]) -> bool:
        """For such a plan: whether it now reads those."""
        plan = self._lasting_plan
        if plan and plan.read and (result := plan.read.result_with(texts)):
            plan.result = result
            return True
        return False

    def run(self, tokens: Tokens, sink: Sink | None = None) -> pl.DataFrame:
        """With a `sink`, the rows go there in parts. `Unfit` after the first is for it to retry."""
        if not (workers := current_workers()) or self._stays_here:
            return self.run_here(tokens, sink)
        from .splitting.statements import Caller, spread

        given = self._connection, self._syntax, self._tables, self._parameters
        split, self._lasting_split = self._lasting_split, None
        if not split or split.threads != workers.threads:
            caller = Caller(*given, self._strategy.kernels)
            split = spread(tokens, caller, workers, sink is not None)
        if not isinstance(split, str):
            self._lasting_split = split if split.is_lasting else None
            return split.run(sink)
        self._notes += [f"local: {split}"] if tokens.word(0) == "explain" else []
        self._stays_here = not self._parameters
        return self.run_here(tokens, sink)

    def run_for_storing(self, tokens: Tokens, sink: Sink, in_parts: bool = True) -> None:
        """It refuses durations that may have lost their nanoseconds on the way through DuckDB."""
        cut = self._tables.cut_columns = set()

        def checked(rows: pl.DataFrame) -> None:
            if cut and "Duration(" in str(rows.dtypes):
                raise QueryError(
                    f"SQL would cut the nanoseconds of {min(cut)!r}: use read and write instead"
                )
            sink(rows)

        self.run(tokens, checked) if in_parts else checked(self.run(tokens))

    def run_here(self, tokens: Tokens, sink: Sink | None = None) -> pl.DataFrame:
        if tokens.word(0) == "create" and _KEEPS_A_QUERY & {token.word for token in tokens[:6]}:
            self._strategy = replace(self._strategy, kernels=False, is_kept=True)
        if self._strategy.streams != (sink is not None):
            self._strategy = replace(self._strategy, streams=sink is not None)
        first_failure = None
        while True:
            plan = None
            try:
                plan = self._lasting_plan or self._planned(tokens)
                if self.is_prepared or (plan.result and not plan.loads and not sink):
                    return self._result(tokens, plan, None)
                with self._views.shown(plan.text, self):
                    return self._result(tokens, plan, sink and partial(self._give, sink))
            except (duckdb.Error, UnsortableKey, Unfit) as error:
                self._glances += not isinstance(error, TooManyGroups)
                self._lasting_plan = None
                self.release()
                failure = error if isinstance(error, Error) else as_ours(error)
                plainer = None if self._has_given_rows else self._plainer(error, plan)
                if plainer is None:
                    raise failure from None
                # A plainer plan may not be possible, and its reason would hide the user's mistake.
                is_users = plan and not plan.uses_kernels and isinstance(error, _BEFORE_RUNNING)
                first_failure, self._strategy = failure if is_users else None, plainer
            except Error as error:
                raise (first_failure if first_failure and not plan else error) from None

    def _planned(self, tokens: Tokens) -> Plan:
        plan = plan_statement(tokens, self._syntax, self, self._strategy)
        # Each run that lists tables leaves scans `findable` while the query is kept.
        if not (self._glances or plan.loads or lists_tables(plan.text)):
            self._lasting_plan = plan
        return plan

    def _give(self, sink: Sink, frame: pl.DataFrame) -> None:
        self._has_given_rows = True
        sink(frame)

    def _plainer(self, error: Exception, plan: Plan | None) -> Strategy | None:
        strategy, cause = self._strategy, str(error).splitlines()[0]
        if isinstance(error, UnsortableKey):
            return None if strategy.presort else replace(strategy, presort=True)
        if isinstance(error, TooManyGroups) and strategy.expects_few_groups:
            return replace(strategy, expects_few_groups=False)
        is_of_kernels = not plan or (plan.uses_kernels and isinstance(error, _BEFORE_RUNNING))
        if strategy.kernels and (is_of_kernels or isinstance(error, Unfit)):
            self._notes.append(f"DuckDB: all: {cause}")
            return replace(strategy, kernels=False)
        is_ours = plan and plan.is_rewritten and isinstance(error, duckdb.BinderException)
        if is_ours and strategy.local_days:
            # Without our additions, either it binds or the error names only the user's own.
            self._notes.append(f"DuckDB: equal times are in no set order: {cause}")
            settled = strategy.settles_ties
            return replace(strategy, kernels=False, settles_ties=False, local_days=settled)
        return None

    def _result(self, tokens: Tokens, plan: Plan, sink: Sink | None) -> pl.DataFrame:
        is_explain = tokens.word(0) == "explain"
        for load in plan.loads:
            load(is_explain and not is_analysis(tokens))
        if plan.result and sink:
            for frame in plan.result.frames(4 * thread_count()):
                sink(frame)
            return pl.DataFrame()
        if plan.result:
            return next(plan.result.frames(sys.maxsize))
        if tokens.is_query and plan is self._lasting_plan and not (sink or self._parameters):
            cursor = self._connection.cursor
            self._repeated = self._repeated or Repeated(cursor, plan.text, self._tables)
            return self._repeated.run(partial(self._is_settled, plan.text))
        statement = self._connection.cursor, plan.text, self._used(plan.text), self._tables
        if sink:
            execute_in_parts(*statement, sink)
            return pl.DataFrame()
        result = execute(*statement, tokens.is_query)
        notes = sorted(plan.notes + self._notes, key=lambda note: not note.startswith("kernel"))
        if is_explain and notes:
            row = dict(zip(result.columns, ("kernels", "\n".join(notes)), strict=True))
            return pl.concat([pl.DataFrame(row), result])
        return result

    def _is_settled(self, query: str) -> bool:
        """A macro can hide a file."""
        tree = None if self._connection.holds_objects else self._syntax.parse(query)
        return is_settled(tree, self.table)

    def columns(self, tokens: Tokens) -> list[tuple[str, Any]]:
        """The names and SQL types of a query's result."""
        return self.describe(
            plan_statement(tokens, self._syntax, self, replace(self._strategy, kernels=False)).text
        )

    def parse(self, tokens: Tokens) -> Node | None:
        return self._syntax.parse(tokens.text(0))

    def _used(self, query: str) -> Any:
        self._glances += "$" in query
        return lend_parameters(query, used_parameters(query, self._parameters), self._tables.lent)

    def table(self, name: str) -> Table | None:
        return None if name.lower() in self._connection.own_names else self._tables.find(name)

    def is_stored(self, name: str) -> bool:
        return name.lower() not in self._tables.own

    def check_workers_agree(self, query: Node) -> None:
        self._connection.check_workers_agree(query)

    def parameters_of(self, query: str) -> Any:
        return self._used(query)

    def next_number(self) -> int:
        return next(self._numbers)

    def table_at(self, name: str, version: Any) -> Table:
        self._glances += 1
        return self._tables.snapshot.at(version).table(name)

    def view(self, name: str) -> Node | None:
        if text := self._connection.views.get(name.lower()):
            tree = self._syntax.parse(text)
            return tree and tree["from_table"]
        stored = self._tables.snapshot.find_view(name)
        return (
            subquery(self._views.tree(stored))
            if stored and not self._views.is_hidden(name)
            else None
        )

    def view_names(self) -> set[str]:
        return {*self._connection.views, *map(str.lower, self._tables.snapshot.views)}

    def add_table(self, name: str, table: Table) -> None:
        self._tables.own[name.lower()] = table

    def _asked(self, query: str) -> AbstractContextManager[Any]:
        """It may read a file or the clock, so the plan will not last unless it is `remembered`."""
        self._glances += 1
        return bound(self._connection.cursor, query, self._used(query), self._tables)

    def describe(self, query: str) -> list[tuple[str, Any]]:
        with self._views.shown(query, self), self._asked(query) as relation:
            return list(zip(relation.columns, relation.types, strict=True))

    def frame(self, query: str) -> pl.DataFrame:
        with self._views.shown(query, self):
            return execute(self._connection.cursor, query, self._used(query), self._tables, True)

    @contextmanager
    def _apart(self, query: str, table: ComputedTable | None) -> Iterator[Any]:
        tables = Tables(self._tables.snapshot, {table.schema.name: table} if table else {})
        tables.lent, tables.cut_columns = self._tables.lent, self._tables.cut_columns
        with (
            self._connection.helper() as cursor,
            bound(cursor, query, self._used(query), tables) as relation,
        ):
            yield relation

    def value(self, query: str) -> Any:
        with self._asked(query) as relation:
            return relation.to_arrow_table().column(0)[0].as_py()

    def evaluate(self, query: str, table: ComputedTable) -> pa.Table:
        self._glances += table.rows > _MOST_KEYS_KEPT
        with self._apart(query, table) as relation:
            return relation.to_arrow_table()

    def type_of(self, expression: str, columns: Mapping[str, pl.DataType]) -> Any:
        nulls = (
            f"NULL::{type_text(arrow_type(x))} AS {quoted(name)}" for name, x in columns.items()
        )
        query = f"SELECT {expression} FROM (SELECT {', '.join(nulls) or 1})"
        used, execution = self._used(query), Execution(self._tables)
        with self._connection.helper() as cursor, running(cursor, execution, query, used):
            return cursor._bind(query, values=used or None)[1][0]  # pyright: ignore[reportAttributeAccessIssue]

    def dtype_of(self, sql_type: Any) -> pl.DataType:
        def dtype() -> pl.DataType:
            with self._apart(f"SELECT NULL::{sql_type}", None) as relation:
                return stored_type(
                    to_frame(relation.to_arrow_table(), relation.types).dtypes[0], ""
                )

        if str(sql_type) == "HUGEINT":
            return pl.Int128()
        try:
            return self.remembered(("dtype", str(sql_type)), "", dtype)
        except (duckdb.Error, Error):
            return pl.Null()

    def remembered(self, key: Any, query: str, compute: Callable[[], Any]) -> Any:
        answers: dict[Any, Any] = self._connection.answers
        if "$" in query:
            return compute()
        if (key := (key, FUNCTIONS.edition)) not in answers:
            if len(answers) > _MOST_ANSWERS:
                answers.clear()
            glances = self._glances
            answers[key], self._glances = compute(), glances
        return answers[key]


QueryAt = Callable[[Snapshot], Query]
