"""Passing the pieces of a flow through its steps, on whichever threads ask for them."""

import threading
from collections import defaultdict
from collections.abc import Callable, Set
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from ...engine.budget import thread_count
from ...engine.errors import Error
from ...engine.parallel import CROWDED, stop_flag
from ...engine.progress import expect
from ...engine.ticks.sources import Sources
from ...partitions.batches import Batch, KeyColumn, merged, read_batch
from ...partitions.keys import Keys
from ...partitions.pieces import Pieces, Selection, Span
from ...partitions.segments import Segment
from .expressions import Compute, Keep
from .flow import Flow, Step, Worker
from .pieces import Demand, Piece, batch_rows, cut, is_few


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


class _Stage:
    """A step's workers. Those with state take the pieces of their lane strictly in turn."""

    def __init__(self, step: Step, wanted: Set[str]) -> None:
        self.step, self.wanted = step, wanted
        self.workers = defaultdict(partial(step.worker, wanted))
        self.turns: dict[int, int] = defaultdict(int)
        self.workers[0]  # on the planning thread, because it may read the catalog


class Run:
    """One execution of a flow, for some of its columns."""

    def __init__(self, flow: Flow, wanted: Set[str]) -> None:
        self._flow, self._stages = flow, []
        self._width, self._gathered = len(wanted), 0
        for step in reversed(flow.steps):
            if step.adds is None or step.adds & wanted:
                if step.shrinks and self._stages:
                    self._stages.insert(0, _Stage(Collect(), wanted))
                self._stages.insert(0, _Stage(step, wanted))
                wanted = step.needs(wanted)
                self._width = max(self._width, len(wanted))
                if step.merges_lanes:
                    self._gathered = 0
                elif step.gathers:
                    self._gathered = len(wanted)
        table = flow.table
        self._columns = {
            n: c for n, c in flow.stored.items() if n in wanted and c.stem != table.schema.key_stem
        }
        keys = (
            KeyColumn(n, table.keys, c.dtype)
            for n, c in flow.stored.items()
            if c.stem == table.schema.key_stem
        )
        self.key = next(keys, None)
        self._tested = self._columns_tested()
        self._streams = bool(self._stages) and self._stages[0].step.streams
        self.segments = table.candidates(flow.selection)
        self.wanted = table.keys.marked(flow.selection.keys)
        self._progress = threading.Condition()
        self._failure: BaseException | None = None
        self._ended_lanes: set[int] = set()

    def _columns_tested(self) -> int | None:
        """If it starts with a filter, how many stored columns that has to have in a batch."""
        steps = [stage.step for stage in self._stages]
        computed = list(takewhile(lambda step: isinstance(step, Compute), steps))
        if not (steps[len(computed) :] and isinstance(steps[len(computed)], Keep)):
            return None
        names: Set[str] = {
            name
            for stage in self._stages[: len(computed)]
            for name in stage.wanted - self._columns.keys()
        }
        for step in reversed(computed):
            names = step.needs(names)
        return len(names & self._columns.keys())

    def bundled(self, by_key: bool = True) -> list[Segment]:
        """Its `segments`, with small partitions as one."""
        flow, columns, most = self._flow, self._columns.values(), batch_rows(self._width)
        return flow.table.bundled(self.segments, flow.selection, columns, most, by_key)

    def batches(self, keeps_order: bool = False) -> list[Callable[[], Batch | None]]:
        """Each must be started after those before it, and then they can run side by side.

        Only a flow that does no more than compute and filter can keep the table's order.
        """
        steps = takewhile(
            lambda step: not isinstance(step, Collect), (s.step for s in self._stages)
        )
        takes_turns = any(step.keeps_state and step.is_costly for step in steps)
        skims = bool(self._stages) and self._stages[0].step.skims and not takes_turns
        copied = self._width if self._tested is None else self._tested
        shrinks = bool(self._stages) and self._stages[0].step.shrinks  # its own columns are short
        if shrinks or (self._tested is None and not takes_turns):
            copied = max(len(self._columns), 1)
        sizes, is_slow = (
            (self._width, copied, self._gathered),
            any(s.step.is_slow for s in self._stages),
        )
        demand = Demand(keeps_order, takes_turns, *sizes, skims, self._streams, is_slow)
        pieces = cut(self._flow.table, self.bundled(not keeps_order), self.wanted, demand)
        side_by_side = pieces[-1].lane + 1 if takes_turns else len(pieces)
        is_crowded, done = (
            side_by_side >= thread_count() and not self._gathered,
            expect(len(pieces)),
        )

        def compute(place: int) -> Batch | None:
            token = CROWDED.set(is_crowded or CROWDED.get())
            try:
                return self._batch(pieces[place], (place, len(pieces)))
            finally:
                CROWDED.reset(token)
                done[0] += 1

        return [partial(compute, place) for place in range(len(pieces))]

    def rows_of(
        self,
        segments: list[Segment],
        wanted: np.ndarray | None,
        near: Span | None = None,
        within: Span | None = None,
    ) -> Batch:
        """The result for consecutive partitions, of a flow that is row-wise. See `select_codes`."""
        times = Selection.between(*within) if within else Selection()
        batch = self._batch(
            Piece(segments, wanted, 0, 0, 1, times), (0, 1), None if self._stages else near
        )
        assert batch is not None
        return batch

    def stacks_of(self, segments: list[Segment]) -> dict[str, Sources]:
        """The stored columns of those segments, whole. The flow has no steps."""
        stacks = self._flow.table.stacks(segments, [*self._columns.values()], True)
        return dict(zip(self._columns, stacks, strict=True))

    def _batch(self, piece: Piece, turn: tuple[int, int], near: Span | None = None) -> Batch | None:
        """`turn` is its place among the pieces of all lanes, and their number."""
        table, stop, own = self._flow.table, stop_flag(), piece
        try:
            if own.after is not None:
                self._wait_for(lambda: own.after in self._ended_lanes)
            selection = self._flow.selection & piece.times
            found = table.select_together(piece.segments, piece.wanted, selection, near)
            batch = self._read(found.part(*piece.part), piece.as_stored)
            for stage in self._stages:
                if stop[0]:
                    raise Error("interrupted")
                if stage.step.merges_lanes:
                    piece = piece._replace(lane=0, slab=turn[0], slabs=turn[1])
                batch = self._through(stage, batch, piece)
                batch = batch and batch.only(stage.wanted)
            if self._gathered and own.slab == own.slabs - 1:
                with self._progress:
                    self._ended_lanes.add(own.lane)
                    self._progress.notify_all()
            return batch
        except BaseException as failure:
            with self._progress:
                self._failure = self._failure or failure
                self._progress.notify_all()
            raise

    def _wait_for(self, is_ready: Callable[[], bool]) -> None:
        with self._progress:
            self._progress.wait_for(lambda: is_ready() or self._failure)
        if self._failure:
            raise self._failure

    def _through(self, stage: _Stage, batch: Batch | None, piece: Piece) -> Batch | None:
        if not stage.step.keeps_state:
            return batch and stage.workers[0](batch, True)
        self._wait_for(lambda: stage.turns[piece.lane] == piece.slab)
        is_last = piece.slab == piece.slabs - 1
        batch = batch and stage.workers[piece.lane](batch, is_last)
        if is_last:
            stage.workers.pop(piece.lane, None)
        with self._progress:
            stage.turns[piece.lane] += 1
            self._progress.notify_all()
        return batch

    def _read(self, pieces: Pieces, as_stored: bool) -> Batch:
        stays_unread = self._tested is not None or self._streams
        return read_batch(
            self._flow.table, pieces, self._columns, self.key, as_stored, stays_unread
        )

    def rows_in(self, pieces: Pieces) -> Batch:
        """The result for any rows, of a flow that is row-wise."""
        batch: Any = self._read(pieces, False)
        for stage in self._stages:
            batch = stage.workers[0](batch, True).only(stage.wanted)
        return batch


class FlowTable:
    """A flow as DuckDB scans it."""

    def __init__(self, flow: Flow, name: str) -> None:
        self.flow, self.schema = flow, flow.schema.renamed(name)

    @property
    def keys(self) -> Keys:
        return self.flow.table.keys if self.flow.key else Keys()

    @property
    def rows(self) -> int:
        if any(step.gives_keys_whole for step in self.flow.steps):
            return max(len(self.keys), 1)
        return self.flow.table.rows

    def batches(self, names: Set[str], selection: Selection) -> list[Callable[[], Batch | None]]:
        return Run(self.flow.narrowed(selection), names).batches()
