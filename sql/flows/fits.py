"""A fit that keeps sums, over each frame of a window."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ...engine.frozen import frozen
from ...engine.ml.linear.frames import FrameSums, sliding_slopes
from ...engine.reductions import Mergeable
from ...engine.ticks.columns import array_of, words_of
from ...engine.ticks.frames import Frames, frames_at, listed, stops_so_far
from ...engine.ticks.search import Ranges
from .calls import Arrays, Call, Columns


@frozen
class FitCall(Call):
    """Its inputs are the features, the target and any weights. A model's fields are its outputs."""

    state: Mergeable
    width: int
    fields: Mapping[str, Any]
    # Whether it is plain least squares of one feature, with an intercept and without weights.
    is_line: bool = False

    @property
    def outputs(self) -> Set[str]:
        return self.fields.keys()

    def narrowed(self, wanted: Set[str]) -> Self:
        return replace(self, fields={k: field for k, field in self.fields.items() if k in wanted})

    def new_states(self, count: int) -> np.ndarray:
        return np.zeros((count, self.state.words), np.int64)

    def over_frames(self, rows: Columns, frames: Frames) -> Arrays:
        if self.is_line and [field.name for field in self.fields.values()] == ["slope"]:
            return self._slopes(rows, frames)
        return self._fitted(rows, listed(frames))

    def _fitted(self, rows: Columns, frames: Ranges) -> Arrays:
        return self._finished(self._sums(rows).sliding(*map(np.ascontiguousarray, frames)))

    def _slopes(self, rows: Columns, frames: Frames) -> Arrays:
        (output,), (x, y) = self.fields, (words_of(rows[name], True) for name in self.inputs)
        slopes, doubts = sliding_slopes(x, y, frames)
        if len(doubts):
            slopes[doubts] = words_of(self._fitted(rows, frames_at(frames, doubts))[output])
        return {output: array_of(slopes, pa.float64())}

    def running(
        self, rows: Columns, offsets: np.ndarray, times: np.ndarray | None, states: np.ndarray
    ) -> Arrays:
        return self._finished(
            self._sums(rows).running(offsets, stops_so_far(offsets, times), states)
        )

    def _sums(self, rows: Columns) -> FrameSums:
        columns = [words_of(rows[name], True).view(np.float64) for name in self.inputs]
        return FrameSums(columns, self.width)

    def _finished(self, chunks: Iterator[np.ndarray]) -> Arrays:
        kind = pa.struct(self.fields.values())
        parts: list[Any] = [self.state.finish(states, kind) for states in chunks]
        whole: Any = pa.concat_arrays(parts) if parts else pa.nulls(0, kind)
        return {output: whole.field(i) for i, output in enumerate(self.fields)}
