"""Running a statement with the help of a cluster, or saying why not."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import duckdb
import polars as pl

from ...engine.errors import ClusterError, Error
from ...engine.workers import Workers
from ...partitions.commit import Commit
from ..execution import Sink
from ..planner.context import Miss
from ..planner.statements import explained, is_analysis
from ..planner.tokens import Tokens
from .expansion import leaves_of
from .planning import Splitter
from .remote import Job
from .survey import Caller, Survey


@dataclass
class Spread:
    """A statement, of which some parts run on the workers."""

    survey: Survey
    splitter: Splitter
    workers: Workers
    # What the caller runs, unless the workers' rows are the result.
    text: str
    is_explain: bool
    # Those that its tasks were cut for.
    threads: int
    # Whether it can serve the next run at the same version.
    is_lasting: bool

    def run(self, sink: Sink | None) -> pl.DataFrame:
        if self.is_explain:
            return self._explanation()
        if self.splitter.tables:
            with ExitStack() as running:
                for table in self.splitter.tables.values():
                    running.enter_context(closing(table))
                return self._finish(sink)
        with closing(self.splitter.jobs[0].frames(self.workers)) as frames:
            if sink is None:
                # A sum of integers is an Int128 only in the parts where it needs to be.
                return pl.concat(list(frames), how="vertical_relaxed", rechunk=False)
            for frame in frames:
                sink(frame)
        return pl.DataFrame()

    def _finish(self, sink: Sink | None) -> pl.DataFrame:
        kernels = self.survey.kernels and any(leaves_of(self.survey.tree))
        query = self.survey.query(dict(self.splitter.tables), kernels)
        return query.run_here(Tokens(self.text), sink)

    def _explanation(self) -> pl.DataFrame:
        lines, plan = [], pl.DataFrame()
        for job in self.splitter.jobs:
            plan = self._plan_of(job)
            lines += [f"cluster: {job.summary}", f"  each task: {job.work.sql}"]
            lines += [f"  {line}" for line in _notes(plan)]
        lines += [f"local: {reason}" for reason in dict.fromkeys(self.splitter.reasons)]
        plan = self._finish(None) if self.splitter.tables else plan.filter(pl.first() != "kernels")
        row = dict(zip(plan.columns, ("cluster", "\n".join(lines)), strict=True))
        return pl.concat([pl.DataFrame(row), plan])

    def _plan_of(self, job: Job) -> pl.DataFrame:
        stored = self.survey.snapshot.table
        tables = {alias.lower(): stored(name) for alias, name in job.work.parted.items()}
        query = self.survey.query(dict(tables), job.work.kernels)
        return query.run_here(Tokens(f"EXPLAIN {job.work.sql}"))


def _notes(plan: pl.DataFrame) -> Iterator[str]:
    for name, text in plan.iter_rows():
        yield from text.splitlines() if name == "kernels" else ()


def spread(tokens: Tokens, caller: Caller, workers: Workers, has_sink: bool) -> Spread | str:
    """Or else why the statement runs locally."""
    try:
        return _spread(tokens, caller, workers, has_sink)
    except Miss as miss:
        return str(miss)
    except ClusterError:
        raise
    except (duckdb.Error, Error) as error:  # the local run will put it in the user's own terms
        return f"it cannot be split: {str(error).splitlines()[0]}"


def _spread(tokens: Tokens, caller: Caller, workers: Workers, has_sink: bool) -> Spread:
    is_explain = tokens.word(0) == "explain"
    if is_explain and is_analysis(tokens):
        raise Miss("EXPLAIN ANALYZE times one process")
    first, stop = (start := explained(tokens) if is_explain else 0), len(tokens)
    if (tokens.word(first), tokens.word(first + 1)) == ("copy", "("):
        first, stop = first + 2, tokens.end_of_group(first + 2)
    written = tokens.text(first, stop)
    if not tokens.starts_query(first) or not (parsed := caller.syntax.parse(written)):
        raise Miss("it is not a plain query")
    if isinstance(caller.tables.snapshot, Commit):
        raise Miss("workers cannot see an open transaction")
    caller.connection.check_workers_agree(parsed)
    survey = Survey(caller, written, parsed)
    if caller.tables.cut_columns is not None and survey.reads_nanosecond_durations():
        raise Miss("only a local scan notices nanoseconds that SQL would cut")
    is_of_the_store = survey.reads_only_the_store()
    splitter = Splitter(survey, workers, is_streamed=has_sink or first > start)
    splitter.split(may_skip_duckdb=first == start)
    if not splitter.jobs:
        raise Miss("; ".join(dict.fromkeys(splitter.reasons)) or "it reads no stored table")
    text = survey.text(survey.tree)
    if splitter.tables and survey.describe(text) != survey.describe(written):
        raise Miss("its columns would differ")
    text = f"{tokens.text(0, first)} {text} {tokens.text(stop)}"
    sends_code = any(job.work.baggage.code.recipes for job in splitter.jobs)
    is_lasting = is_of_the_store and not (caller.parameters or has_sink or sends_code)
    return Spread(survey, splitter, workers, text, is_explain, workers.threads, is_lasting)
