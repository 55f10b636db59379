"""Passing the pieces of a flow through its steps, on whichever threads ask for them."""

import threading
from collections.abc import Callable, Set
from functools import partial

import numpy as np

from ...engine.errors import Error
from ...engine.parallel import CROWDED, stop_flag
from ...engine.progress import expect
from ...engine.ticks.sources import Sources
from ...partitions.batches import Batch, read_batch
from ...partitions.keys import Keys
from ...partitions.pieces import Pieces, Selection, Span
from ...partitions.segments import Segment
from .flow import Deferring, Flow, Step
from .pieces import Piece
from .routes import Schedule, route_of


class _Stage:
    """A step's workers. Those with state take the pieces of their lane strictly in turn."""

    def __init__(self, step: Step, wanted: Set[str]) -> None:
        self.step, self.wanted = step, wanted
        # The first is made on the planning thread, because it may read the catalog.
        self.workers = {0: step.worker(wanted)}
        self.turns: dict[int, int] = {}

    def work(
        self,
        batch: Batch | None,
        lane: int,
        is_last: bool,
        end_turn: Callable[[], None] | None = None,
    ) -> Batch | None:
        worker = rest = None
        if batch and not (worker := self.workers.get(lane)):
            worker = self.workers[lane] = self.step.worker(self.wanted)
        if batch and isinstance(worker, Deferring):
            rest = worker.start(batch, is_last)
        elif batch and worker:
            batch = worker(batch, is_last)
        if is_last and self.step.keeps_state:
            self.workers.pop(lane, None)
        if end_turn:
            end_turn()
        batch = rest() if rest else batch
        return batch and batch.only(self.wanted)


class _Turns:
    """What the threads of one run know of each other."""

    def __init__(self) -> None:
        self.ended_lanes: set[int] = set()
        self._progress = threading.Condition()
        self._failure: BaseException | None = None

    def wait_for(self, is_ready: Callable[[], bool]) -> None:
        with self._progress:
            self._progress.wait_for(lambda: is_ready() or self._failure)
        if self._failure:
            raise self._failure

    def tell(self, failure: BaseException | None = None) -> None:
        with self._progress:
            self._failure = self._failure or failure
            self._progress.notify_all()

    def through(self, stage: _Stage, batch: Batch | None, piece: Piece) -> Batch | None:
        if not stage.step.keeps_state:
            return stage.work(batch, 0, True)

        def end_turn() -> None:
            stage.turns[piece.lane] = piece.slab + 1
            self.tell()

        self.wait_for(lambda: stage.turns.get(piece.lane, 0) == piece.slab)
        return stage.work(batch, piece.lane, piece.slab == piece.slabs - 1, end_turn)


class Run:
    """One execution of a flow, for some of its columns."""

    def __init__(self, flow: Flow, wanted: Set[str]) -> None:
        route = self.route = route_of(flow, wanted)
        self.key, self.segments, self.wanted = route.key, route.segments, route.wanted
        self._stages = [_Stage(*each) for each in route.stages[::-1]][::-1]

    def batches(self, keeps_order: bool = False) -> list[Callable[[], Batch | None]]:
        """Each must be started after those before it, and then they can run side by side.

        Only a flow that does no more than compute and filter can keep the table's order.
        """
        schedule = self.route.schedule(keeps_order)
        count = len(schedule.pieces)
        work = partial(self._compute, schedule, _Turns() if count > 1 else None, expect(count))
        return [partial(work, place) for place in range(count)]

    def _compute(
        self, schedule: Schedule, turns: _Turns | None, done: np.ndarray, place: int
    ) -> Batch | None:
        token = CROWDED.set(schedule.is_crowded or CROWDED.get())
        try:
            if turns:
                return self._in_turn(schedule, turns, place)
            return self._alone(self.route.rows_for(schedule, 0), schedule.pieces[0].as_stored)
        except BaseException as failure:
            if turns:
                turns.tell(failure)
            raise
        finally:
            CROWDED.reset(token)
            done[0] += 1

    def _in_turn(self, schedule: Schedule, turns: _Turns, place: int) -> Batch | None:
        own = piece = schedule.pieces[place]
        if own.after is not None:
            turns.wait_for(lambda: own.after in turns.ended_lanes)
        batch, stop = self._read(self.route.rows_for(schedule, place), own.as_stored), stop_flag()
        for stage in self._stages:
            if stop[0]:
                raise Error("interrupted")
            if stage.step.merges_lanes:
                piece = piece._replace(lane=0, slab=place, slabs=len(schedule.pieces))
            batch = turns.through(stage, batch, piece)
        if self.route.gathered and own.slab == own.slabs - 1:
            turns.ended_lanes.add(own.lane)
            turns.tell()
        return batch

    def _alone(self, pieces: Pieces, as_stored: bool) -> Batch | None:
        """For rows that no others come before or after."""
        batch, stop = self._read(pieces, as_stored), stop_flag()
        for stage in self._stages:
            if stop[0]:
                raise Error("interrupted")
            batch = stage.work(batch, 0, True)
        return batch

    def _read(self, pieces: Pieces, as_stored: bool) -> Batch:
        route = self.route
        return read_batch(
            route.table, pieces, route.columns, route.key, as_stored, route.stays_unread
        )

    def rows_in(self, pieces: Pieces) -> Batch:
        """The result for any rows, of a flow that is row-wise."""
        batch = self._alone(pieces, False)
        assert batch is not None
        return batch

    def rows_of(
        self,
        segments: list[Segment],
        wanted: np.ndarray | None,
        near: Span | None = None,
        within: Span | None = None,
    ) -> Batch:
        """The same for consecutive partitions. See `select_codes`."""
        table, selection = self.route.table, self.route.selection
        selection = selection & Selection.between(*within) if within else selection
        near = None if self._stages else near
        return self.rows_in(table.select_together(segments, wanted, selection, near))

    def stacks_of(self, segments: list[Segment]) -> dict[str, Sources]:
        """The stored columns of those segments, whole. The flow has no steps."""
        table, columns = self.route.table, self.route.columns
        return dict(zip(columns, table.stacks(segments, [*columns.values()], True), strict=True))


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
