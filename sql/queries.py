"""Planning and running one statement that leaves the store as it is."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import duckdb
import polars as pl

from ..engine.budget import thread_count
from ..engine.errors import Error, QueryError
from ..engine.ticks.words import TooManyGroups, Unfit
from ..engine.workers import current_workers
from ..partitions.snapshot import Snapshot
from .answers import Answers
from .connections import Connection
from .execution import Sink, as_ours, execute, execute_in_parts
from .native.aggregates import UnsortableKey
from .native.tables import Tables
from .planner.rewriting import Plan, plan_statement
from .planner.statements import is_analysis
from .planner.strategy import Strategy
from .planner.syntax import Node, Syntax
from .planner.tokens import Tokens
from .prepared import Repeated, is_settled
from .rehearsal import rehearsed
from .stored_views import lists_tables, needs_a_view

if TYPE_CHECKING:
    from .splitting.statements import Spread

_KEEPS_A_QUERY = {"view", "macro", "function"}
_BEFORE_RUNNING = duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException
_CHANGED_MEANING = "DuckDB: all: a setting or a macro has changed what ordinary SQL means"


class Query(Answers):
    def __init__(
        self, connection: Connection, syntax: Syntax, tables: Tables, parameters: Any, kernels: bool
    ) -> None:
        super().__init__(connection, syntax, tables, parameters)
        names = tuple(tables.snapshot.names) if connection.own_names else ()
        kernels &= connection.suits_kernels
        self._strategy = Strategy(kernels, presort=connection.has_own_order, behind_views=names)
        self._notes = [] if connection.suits_kernels else [_CHANGED_MEANING]
        self._has_given_rows = self._stays_here = self._is_storing = False
        self._lasting_plan: Plan | None = None
        self._lasting_split: Spread | None = None
        self._repeated: Repeated | None = None

    def suspend(self) -> bool:
        """After a run: whether its plan can serve another. If so, it has to be released."""
        self._parameters = None
        self._tables.lent.clear()
        for frame in self._tables.frames.values():
            frame.drop_rows()
        return bool(self._lasting_plan or self._lasting_split)

    @property
    def is_prepared(self) -> bool:
        return self._repeated is not None and self._repeated.is_prepared

    def release(self) -> None:
        """Let go of what DuckDB keeps for its next run."""
        if self._repeated:
            self._repeated.release()
            self._repeated = None

    def resume(self, tables: Tables, parameters: Any) -> bool:
        """Before another run, with a snapshot of the same version: whether the frames suit it."""
        self._tables.snapshot.records.resume(tables.snapshot.records)
        self._parameters = parameters
        frames = self._tables.frames.items()
        return all(frame.take_rows_of(tables.frames[name]) for name, frame in frames)

    @property
    def is_all_kernels(self) -> bool:
        return bool(self._lasting_plan and self._lasting_plan.result)

    @property
    def is_template(self) -> bool:
        """Whether its plan can serve its text with other keys and times."""
        return bool(self._lasting_plan and self._lasting_plan.template) and not current_workers()

    def take_strings(self, strings: tuple[str, ...]) -> bool:
        """Whether such a plan now serves its text with those strings."""
        plan = self._lasting_plan
        if plan and plan.template and (result := plan.template.result_with(strings)):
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
        self._is_storing = True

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
                    give = sink and partial(self._give, sink)
                    if give and plan.may_overflow and tokens.is_query and not self._is_storing:
                        rehearsed(partial(self._result, tokens, plan), give)
                        return pl.DataFrame()
                    return self._result(tokens, plan, give)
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
        # A plan lasts unless it may have seen a file, the clock, a parameter or a frame's rows.
        self._glances += any(frame.has_shown_rows for frame in self._tables.frames.values())
        # Each run that lists tables leaves scans `findable` while the query is kept.
        if not (self._glances or plan.loads or lists_tables(plan.text)):
            self._lasting_plan = plan
        return plan

    def _give(self, sink: Sink, frame: pl.DataFrame) -> None:
        self._has_given_rows |= self._is_storing or frame.height > 0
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
        return is_settled(tree, self._syntax, lambda x: self.table(x) and not needs_a_view(x))

    def columns(self, tokens: Tokens) -> list[tuple[str, Any]]:
        """The names and SQL types of a query's result."""
        return self.describe(
            plan_statement(tokens, self._syntax, self, replace(self._strategy, kernels=False)).text
        )

    def parse(self, tokens: Tokens) -> Node | None:
        return self._syntax.parse(tokens.text(0))


QueryAt = Callable[[Snapshot], Query]
