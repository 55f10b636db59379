"""A fit that keeps sums, over each frame of a window."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ...engine.ml.linear.frames import FrameSums
from ...engine.reductions import Mergeable
from ...engine.ticks.columns import words_of
from ...engine.ticks.frames import Frames, listed, stops_so_far
from .calls import Arrays, Call, Columns


@dataclass(frozen=True)
class FitCall(Call):
    """Its inputs are the features, the target and any weights. A model's fields are its outputs."""

    state: Mergeable
    width: int
    fields: Mapping[str, Any]

    @property
    def outputs(self) -> Set[str]:
        return self.fields.keys()

    def narrowed(self, wanted: Set[str]) -> Self:
        return replace(self, fields={k: field for k, field in self.fields.items() if k in wanted})

    def new_states(self, count: int) -> np.ndarray:
        return np.zeros((count, self.state.words), np.int64)

    def over_frames(self, rows: Columns, frames: Frames) -> Arrays:
        return self._finished(self._sums(rows).sliding(*map(np.ascontiguousarray, listed(frames))))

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
