"""Passing the pieces of a flow through its steps, on whichever threads ask for them."""

import threading
from collections import defaultdict
from collections.abc import Callable, Set
from functools import partial

import numpy as np

from ...engine.errors import Error
from ...engine.parallel import stop_flag
from ...partitions.batches import Batch, KeyColumn, read_batch
from ...partitions.keys import Keys
from ...partitions.pieces import Selection
from ...partitions.segments import Segment
from .flow import Flow, Step
from .pieces import Piece, pieces_of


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
        for step in reversed(flow.steps):
            if step.adds is None or step.adds & wanted:
                self._stages.insert(0, _Stage(step, wanted))
                wanted = step.needs(wanted)
        table = flow.table
        self._columns = {
            n: c for n, c in flow.stored.items() if n in wanted and c != table.schema.key
        }
        keys = (
            KeyColumn(n, table.keys, c.dtype)
            for n, c in flow.stored.items()
            if c == table.schema.key
        )
        self.key = next(keys, None)
        self.segments = table.candidates(flow.selection)
        self.wanted = table.keys.marked(flow.selection.keys)
        self._progress = threading.Condition()
        self._failure: BaseException | None = None

    def batches(self) -> list[Callable[[], Batch | None]]:
        """Each must be started after those before it, and then they can run side by side."""
        takes_turns = any(stage.step.keeps_state and stage.step.is_costly for stage in self._stages)
        pieces = pieces_of(self._flow.table, self.segments, self.wanted, takes_turns)
        return [partial(self._batch, piece) for piece in pieces]

    def rows_of(self, segments: list[Segment], wanted: np.ndarray | None) -> Batch:
        """The result for any one partition, of a flow that is row-wise."""
        batch = self._batch(Piece(segments, wanted, 0, 1, 0, 1))
        assert batch is not None
        return batch

    def _batch(self, piece: Piece) -> Batch | None:
        table, stop = self._flow.table, stop_flag()
        try:
            partitions = table.select_codes(piece.segments, piece.wanted, self._flow.selection)
            batch = read_batch(table, partitions, self._columns, self.key)
            for stage in self._stages:
                if stop[0]:
                    raise Error("interrupted")
                piece = piece.in_one_lane() if stage.step.merges_lanes else piece
                batch = self._through(stage, batch, piece)
                batch = batch and batch.only(stage.wanted)
            return batch
        except BaseException as failure:
            with self._progress:
                self._failure = self._failure or failure
                self._progress.notify_all()
            raise

    def _through(self, stage: _Stage, batch: Batch | None, piece: Piece) -> Batch | None:
        if not stage.step.keeps_state:
            return batch and stage.workers[0](batch, True)
        with self._progress:
            self._progress.wait_for(lambda: stage.turns[piece.lane] == piece.slab or self._failure)
        if self._failure:
            raise self._failure
        batch = batch and stage.workers[piece.lane](batch, piece.slab == piece.slabs - 1)
        with self._progress:
            stage.turns[piece.lane] += 1
            self._progress.notify_all()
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
        return self.flow.table.rows

    def batches(self, names: Set[str], selection: Selection) -> list[Callable[[], Batch | None]]:
        return Run(self.flow.narrowed(selection), names).batches()
