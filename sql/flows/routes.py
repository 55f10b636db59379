"""All that a run of a flow has to know before it reads a row. A plan keeps it for its next run."""

from collections.abc import Callable, Hashable, Set
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

from ...engine.budget import budget, thread_count
from ...partitions.batches import Batch, KeyColumn, merged
from ...partitions.pieces import Pieces
from ...partitions.segments import Segment
from . import pieces
from .expressions import Compute, Keep
from .flow import Flow, Step, Worker
from .pieces import Demand, Piece, batch_rows, cut, is_few

T = TypeVar("T")

# There are many plans, so each keeps only so much: of the catalog's records, which they share, and
# of ranges of rows. A run that needs more has little to gain.
_MOST_BYTES_KEPT, MOST_RANGES_KEPT = 2**23, 8192


class Collect(Step):
    """Joins small batches, since each costs every later step the same time in Python."""

    keeps_state, is_costly = True, False

    def needs(self, wanted: Set[str]) -> Set[str]:
        return wanted

    def worker(self, wanted: Set[str]) -> Worker:
        held: list[Batch] = []

        def collect(batch: Batch, is_last: bool) -> Batch | None:
            held.append(batch)
            if not is_last and is_few(sum(each.rows for each in held)):
                return None
            whole, held[:] = merged(held), []
            return whole

        return collect


class Schedule(NamedTuple):
    pieces: list[Piece]
    # The rows of each, if the catalog alone decides them.
    known: list[Pieces | None]
    # Whether there is a piece at a time for every thread.
    is_crowded: bool


def route_of(flow: Flow, wanted: Set[str]) -> "Route":
    if (route := flow.routes.get(key := frozenset(wanted))) is None:
        route = Route(flow, wanted)
        if route.is_kept:
            flow.routes[key] = route
    return route


class Route:
    """For some of a flow's columns. It follows from the catalog, and holds no row and no file."""

    def __init__(self, flow: Flow, wanted: Set[str]) -> None:
        table = self.table = flow.table
        self.selection = flow.selection
        # The steps that those columns need, each with the columns that are wanted of it.
        self.stages: list[tuple[Step, Set[str]]] = []
        self.width, self.gathered = len(wanted), 0
        for step in reversed(flow.steps):
            if step.adds is None or step.adds & wanted:
                if step.shrinks and self.stages:
                    self.stages.insert(0, (Collect(), wanted))
                self.stages.insert(0, (step, wanted))
                wanted = step.needs(wanted)
                self.width = max(self.width, len(wanted))
                if step.merges_lanes:
                    self.gathered = 0
                elif step.gathers:
                    self.gathered = len(wanted)
        stored, key_stem = flow.stored.items(), table.schema.key_stem
        self.columns = {n: c for n, c in stored if n in wanted and c.stem != key_stem}
        keys = (KeyColumn(n, table.keys, c.dtype) for n, c in stored if c.stem == key_stem)
        self.key = next(keys, None)
        self._steps = [step for step, _ in self.stages]
        self._tested = self._columns_tested()
        first = self._steps[0] if self._steps else Step()
        self._streams, self._whole = first.streams, (first.reads_in_place, first.gathers)
        self.stays_unread = self._tested is not None or self._streams or any(self._whole)
        self.segments = table.candidates(flow.selection)
        self.wanted = table.keys.marked(flow.selection.keys)
        weight = sum(segment.nbytes for segment in self.segments)
        self.is_kept = bool(table.schema.id) and weight <= _MOST_BYTES_KEPT
        self._kept: dict[Hashable, Any] = {}

    def _columns_tested(self) -> int | None:
        """If it starts with a filter, how many stored columns that has to have in a batch."""
        steps = self._steps
        computed = list(takewhile(lambda step: isinstance(step, Compute), steps))
        if not (steps[len(computed) :] and isinstance(steps[len(computed)], Keep)):
            return None
        names: Set[str] = {
            name
            for _, wanted in self.stages[: len(computed)]
            for name in wanted - self.columns.keys()
        }
        for step in reversed(computed):
            names = step.needs(names)
        return len(names & self.columns.keys())

    def kept(self, key: Hashable, make: Callable[[], tuple[T, bool]]) -> T:
        """`make` gives a value, and whether that is small and follows from the catalog alone."""
        if (value := self._kept.get(key := (key, budget(), pieces.PIECE_ROWS))) is None:
            value, is_known = make()
            if is_known and self.is_kept:
                self._kept[key] = value
        return value

    def bundled(self, by_key: bool = True) -> list[Segment]:
        """Its `segments`, with small partitions as one."""
        columns, most = self.columns.values(), batch_rows(self.width)
        return self.table.bundled(self.segments, self.selection, columns, most, by_key)

    def schedule(self, keeps_order: bool) -> Schedule:
        return self.kept(keeps_order, lambda: self._scheduled(keeps_order))

    def _scheduled(self, keeps_order: bool) -> tuple[Schedule, bool]:
        steps = self._steps
        first = takewhile(lambda step: not isinstance(step, Collect), steps)
        defers = [step.defers for step in first if step.keeps_state and step.is_costly]
        takes_turns, waits = bool(defers), not all(defers)
        skims = bool(steps) and steps[0].skims and not takes_turns
        copied = self.width if self._tested is None else self._tested
        shrinks = bool(steps) and steps[0].shrinks  # its own columns are short
        if shrinks or (self._tested is None and not takes_turns):
            copied = max(len(self.columns), 1)
        sizes, is_slow = (self.width, copied, self.gathered), any(step.is_slow for step in steps)
        spans = self._streams and steps[0].spans_files and not (skims or takes_turns)
        demand = Demand(
            keeps_order,
            takes_turns,
            waits,
            *sizes,
            skims,
            self._streams,
            spans,
            is_slow,
            *self._whole,
        )
        found = cut(self.table, self.bundled(not keeps_order), self.wanted, demand)
        side_by_side = found[-1].lane + 1 if waits else len(found)
        is_crowded = side_by_side >= thread_count() and not self.gathered
        # Cuts of time come from the rows.
        is_known = not any(piece.times.spans for piece in found)
        return Schedule(found, [None] * len(found), is_crowded), is_known

    def rows_for(self, schedule: Schedule, place: int) -> Pieces:
        if (rows := schedule.known[place]) is None:
            piece = schedule.pieces[place]
            selection = self.selection & piece.times
            rows = self.table.select_together(piece.segments, piece.wanted, selection)
            rows = rows.part(*piece.part)
            is_light = len(rows.ranges) * len(schedule.pieces) <= MOST_RANGES_KEPT
            if self.is_kept and is_light and self.table.is_in_catalog(piece.segments, selection):
                schedule.known[place] = rows
        return rows
