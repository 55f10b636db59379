"""Formulas, filters and aggregates in one pass, so that no column is written out between them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import field, replace
from functools import cached_property
from typing import cast

import numpy as np

from ...engine.frozen import frozen
from ...engine.ticks import block_operations as op
from ...engine.ticks.accumulators import COUNT, EXTREME, MOMENTS, Goal
from ...engine.ticks.aggregates import Statistic
from ...engine.ticks.folds import COUNTING, folding
from ...engine.ticks.programs import ALL, NONE, Formula, Program
from ...engine.ticks.scattered import Scattered
from ...engine.ticks.search import Ranges
from ...partitions.batches import Batch, UnreadBatch
from .calls import Aggregate, Call
from .expressions import Compute, Keep
from .flow import Flow, Step, Types
from .values import Declined, Kind, Value, Values, column_value, typed

# Among the states, the name of those that count the rows that passed the filters.
PASSED = ""
_COUNT = Statistic(EXTREME, (COUNT, False))
# Each file ends in a block that is partly filled, so shorter ones are first copied together.
_ROWS_WORTH_A_FILE = 1024


@frozen
class Feed:
    """The last steps before some aggregates, which the aggregates' own step has taken over."""

    types: Types
    steps: tuple[Compute | Keep, ...] = ()
    # By their calls, for the next run of the plan.
    _folders: dict[tuple[str, ...], "Folder"] = field(default_factory=dict, compare=False)

    @classmethod
    def taken_from(cls, flow: Flow, calls: Sequence[Call]) -> tuple[Flow, "Feed"]:
        """A filter is taken if the rows that it drops can cheaply be carried along instead."""
        steps, feed = list[Step](flow.steps), cls(flow.types)
        while steps and isinstance(step := steps[-1], Compute | Keep):
            if isinstance(step, Keep):
                if feed._is_costly or not all(map(feed.can_fold, calls)):
                    break
            elif not all(e.shortcut and e.shortcut.is_formula for e in step.expressions.values()):
                break
            feed = cls(flow.types, (step, *feed.steps))
            steps.pop()
        return replace(flow, steps=tuple(steps)), feed

    @cached_property
    def emptied(self) -> "Feed":
        """For rows that have been through the steps."""
        return Feed(self.types)

    @cached_property
    def filters(self) -> bool:
        return any(isinstance(step, Keep) for step in self.steps)

    @property
    def _is_costly(self) -> bool:
        computed = (e for s in self.steps if isinstance(s, Compute) for e in s.expressions.values())
        return any(each.shortcut and each.shortcut.is_costly for each in computed)

    def can_fold(self, call: Call) -> bool:
        if not isinstance(call, Aggregate) or call.statistic.kind >= MOMENTS:
            return False
        try:
            return all(typed(NONE, ALL, self.types[name]) for name in call.inputs)
        except Declined:
            return False

    def needs(self, wanted: Set[str]) -> Set[str]:
        for step in reversed(self.steps):
            wanted = step.needs({*wanted, step.condition} if isinstance(step, Keep) else wanted)
        return wanted

    def rows(self, batch: Batch, wanted: Set[str]) -> Batch:
        """What the steps give when each runs by itself."""
        batch, workers = batch.read(), []
        for step in reversed(self.steps):
            if step.adds is None or step.adds & wanted:
                workers.insert(0, step.worker(wanted))
                wanted = step.needs(wanted)
        for worker in workers:
            batch = worker(batch, True) or batch
        return batch

    def folder(self, calls: Sequence[Call]) -> "Folder":
        if (names := tuple(call.output for call in calls)) not in self._folders:
            self._folders[names] = Folder(self, calls)
        return self._folders[names]


class Folder:
    """Works out those of some calls that it can. It has a program for each set of NULLs."""

    def __init__(self, feed: Feed, calls: Sequence[Call]) -> None:
        self._feed, self._calls = feed, cast(list[Aggregate], list(filter(feed.can_fold, calls)))
        self.takes_all = len(self._calls) == len(calls)
        self._columns = feed.needs({name for call in self._calls for name in call.inputs})
        self._programs: dict[frozenset[str], tuple[Program, Mapping[str, int | None]]] = {}

    def __call__(self, batch: Batch, offsets: np.ndarray) -> dict[str, np.ndarray] | None:
        """The states of the groups for each call. None for a doubt."""
        if batch.key and batch.key.name in self._columns:  # which is made, and has no place
            batch = batch.read()
        arrays, groups = (
            {name: batch.in_place(name) for name in self._columns},
            Ranges.between(offsets),
        )
        if batch.shifts is not None:
            shifts = batch.shifts.repeat(np.diff(offsets.searchsorted(batch.offsets)))
            groups = Ranges(groups.starts + shifts, groups.stops + shifts)
        nullable = frozenset(name for name, array in arrays.items() if array.null_count)
        program, terms = self._programs.get(nullable) or self._compile(nullable)
        if (states := program.run(arrays, groups)) is None:
            return None
        return {n: _COUNT.states([], offsets) if t is None else states[t] for n, t in terms.items()}

    def over_files(self, batch: Batch, offsets: np.ndarray) -> dict[str, np.ndarray] | None:
        """The same from several files where they lie. None if they have to be copied first."""
        if not (isinstance(batch, UnreadBatch) and self.takes_all and batch.rows):
            return None
        if not self._columns or not self._columns <= batch.stored.keys():
            return None
        columns = {name: batch.stored[name] for name in self._columns}
        firsts = next(iter(columns.values())).firsts
        if len(firsts) < 3 or firsts[-1] < _ROWS_WORTH_A_FILE * (len(firsts) - 1):
            return None
        if not (found := batch.stored_rows.by_place(offsets, firsts)):
            return None
        nullable = frozenset(name for name, each in columns.items() if each.has_nulls)
        program, terms = self._programs.get(nullable) or self._compile(nullable)
        if (states := program.run(columns, found[0])) is None:
            return None
        groups, kinds = Scattered(found[1], np.diff(offsets)), {c.output: c for c in self._calls}
        return {
            name: _COUNT.states([], offsets)
            if term is None
            else (kinds[name].statistic if name in kinds else _COUNT).merged(states[term], groups)
            for name, term in terms.items()
        }

    def _compile(self, nullable: frozenset[str]) -> tuple[Program, Mapping[str, int | None]]:
        terms = _Terms(self._feed, nullable)
        folds = {call.output: terms.fold(call) for call in self._calls}
        if self._feed.filters:
            folds[PASSED] = terms.count(ALL)
        wanted = [term for term in folds.values() if term is not None]
        self._programs[nullable] = Program(terms.formula, wanted, terms.among), folds
        return self._programs[nullable]


class _Terms(Values):
    """One formula for all the steps of a feed."""

    def __init__(self, feed: Feed, nullable: Set[str]) -> None:
        super().__init__(Formula())
        self._types, self._nullable, self._computed = feed.types, nullable, dict[str, Value]()
        for step in feed.steps:
            if isinstance(step, Keep):
                self.among = self.formula.both(self.among, self._column(step.condition).term)
                continue
            for name, each in step.expressions.items():
                assert each.shortcut is not None
                value = each.shortcut.value_in(self.formula, self._column, self.among)
                self._computed[name] = value

    def _column(self, name: str) -> Value:
        if name in self._computed:
            value = self._computed[name]
            return typed(value.term, value.valid, self._types[name])
        return column_value(self.formula, name, self._types[name], name in self._nullable)

    def count(self, bits: int, checked: int = NONE) -> int | None:
        """The term that is `checked` is worked out only for its doubts."""
        if bits == self.among == ALL and checked == NONE:
            return None
        return self._into(COUNTING, checked, NONE, bits)

    def fold(self, call: Aggregate) -> int | None:
        """The term of its states. None stands for a count of all rows."""
        given, (kind, goal) = list(map(self._column, call.inputs)), call.statistic
        if not given:
            return self.count(ALL)
        if call.counts == "truths":
            return self.count(given[0].term)
        if call.counts:
            is_checked = call.inputs[0] in self._computed and given[0].kind != Kind.TRUTH
            return self.count(given[0].valid, given[0].term if is_checked else NONE)
        x, y = (self.as_double(each) if goal[1] else each for each in (given[0], given[-1]))
        valid = self.formula.both(x.valid, y.valid)
        return self._into(kind, x.term, y.term, valid, *([goal] if kind == EXTREME else []))

    def _into(self, kind: int, x: int, y: int, valid: int, *goal: Goal) -> int:
        bits = self.formula.both(self.among, valid)
        marks = ALL if bits == ALL else self.formula.term(op.CHOOSE, bits, ALL, NONE)
        return self.formula.term(folding(kind, bits == ALL, *goal), x, y, marks)
