"""The statistics that kernels give over frames and groups, by their names in SQL."""

from typing import NamedTuple

import numpy as np

from ..arrays import offsets_of, read_only
from . import accumulators as a
from . import aggregate_loops as loops
from .frames import Frames, RowFrames, count_of
from .scattered import Scattered
from .sliding import GAP, SOME_NULLS, sliding, starts_with_gap
from .words import Unfit, empty

_STATISTICS = {
    "count": (a.EXTREME, a.COUNT),
    "min": (a.EXTREME, a.MIN),
    "max": (a.EXTREME, a.MAX),
    "sum": (a.SUM, a.TOTAL),
    **dict.fromkeys(["avg", "mean"], (a.SUM, a.MEAN)),
    "vwap": (a.WEIGHTED, a.MEAN),
    **dict.fromkeys(["var_samp", "variance"], (a.MOMENTS, a.VAR)),
    "var_pop": (a.MOMENTS, a.VAR_POP),
    **dict.fromkeys(["stddev_samp", "stddev"], (a.MOMENTS, a.STD)),
    "stddev_pop": (a.MOMENTS, a.STD_POP),
    "covar_samp": (a.PAIRS, a.COV),
    "covar_pop": (a.PAIRS, a.COV_POP),
    "corr": (a.PAIRS, a.CORR),
    "regr_slope": (a.PAIRS, a.SLOPE),
}
Columns = list[np.ndarray]


class Statistic(NamedTuple):
    """Its methods take the words of each argument, and give words or a matrix of states."""

    kind: int
    goal: a.Goal

    @classmethod
    def named(cls, name: str, of_doubles: bool = True) -> "Statistic | None":
        if name not in _STATISTICS:
            return None
        kind, statistic = _STATISTICS[name]
        is_exact = kind == a.SUM and not of_doubles
        return cls(a.INTEGER_SUM if is_exact else kind, (statistic, of_doubles))

    @property
    def arity(self) -> int:
        return 2 if self.kind in (a.WEIGHTED, a.PAIRS) else 1

    def new_states(self, count: int) -> np.ndarray:
        return np.zeros((count, a.STATE_WORDS[self.kind]), np.int64)

    def sliding(self, columns: Columns, frames: Frames) -> np.ndarray:
        self.slide(columns, frames, out := empty(count_of(frames)))
        return self.checked(out)

    def slide(
        self, columns: Columns, frames: Frames, out: np.ndarray, places: np.ndarray | None = None
    ) -> bool:
        """Whether a result may be NULL. Those of each group of `RowFrames` go to its place."""
        if by_rows := isinstance(frames, RowFrames):
            places = offsets_of(frames.asked.lengths)[:-1] if places is None else places
            groups, ends = np.column_stack([*frames.groups, *frames.asked, places]), frames.offsets
        else:
            groups = np.array([[0, 0, 0, len(frames.starts), 0]])
            ends = frames.starts.ctypes.data, frames.stops.ctypes.data

        def run(kind: int, dense_goal: a.Goal | None) -> int:
            # Only a frame's worth is touched. The odd length keeps rows apart in the cache.
            scratch = np.empty((2, a.WORDS[kind], (len(columns[0]) | 511) + 73), np.int64)
            slide = sliding(kind, by_rows, dense_goal)
            return slide(columns[0], columns[-1], groups, ends, self.goal, scratch, out)

        ending, (statistic, of_doubles) = GAP, self.goal
        if statistic != a.COUNT and not any(starts_with_gap(x, of_doubles) for x in columns):
            is_plain = self.kind == a.EXTREME and of_doubles
            ending = run(a.PLAIN_EXTREME if is_plain else self.kind, self.goal)
        return (run(self.kind, None) if ending == GAP else ending) == SOME_NULLS

    def running(
        self, columns: Columns, offsets: np.ndarray, times: np.ndarray | None, states: np.ndarray
    ) -> np.ndarray:
        """For each row, of its group's state and rows so far. Equal `times` get one result."""
        out = empty(len(columns[0]))
        loops.running(self.kind)(columns[0], columns[-1], offsets, self.goal, states, out)
        if times is not None:
            loops.share_with_ties(times, offsets, out)
        return self.checked(out)

    def states(self, columns: Columns, offsets: np.ndarray) -> np.ndarray:
        """With no column, it counts the rows."""
        if not columns:
            out = self.new_states(len(offsets) - 1)
            np.subtract(offsets[1:], offsets[:-1], out[:, 0])
            return out
        out = self._unset_states(len(offsets) - 1)
        loops.summarising(self.kind)(columns[0], columns[-1], offsets, self.goal, out)
        return out

    def scattered(self, columns: Columns, groups: Scattered) -> np.ndarray:
        out = self.new_states(len(groups.sizes))
        if columns:
            loops.scattering(self.kind)(columns[0], columns[-1], groups.numbers, self.goal, out)
        else:
            out[:, 0] = groups.sizes
        return out

    def merged(self, states: np.ndarray, groups: Scattered) -> np.ndarray:
        out = self.new_states(len(groups.sizes))
        loops.merging(self.kind)(read_only(states), groups.numbers, out)
        return out

    def results(self, states: np.ndarray) -> np.ndarray:
        out = empty(len(states))
        loops.finishing(self.kind)(read_only(states), self.goal, out)
        return self.checked(out)

    def _unset_states(self, count: int) -> np.ndarray:
        return empty(count * a.STATE_WORDS[self.kind]).reshape(count, a.STATE_WORDS[self.kind])

    def checked(self, out: np.ndarray) -> np.ndarray:
        if self.kind == a.INTEGER_SUM and (out == a.OVERFLOW).any():
            raise Unfit("a sum of integers needs more than 64 bits")
        return out
