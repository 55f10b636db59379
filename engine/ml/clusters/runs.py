"""Many runs of a loop over rows, such as the restarts of many groups, which advance side by side.

A run's rows are cut into pieces by their number alone, so threads cannot change a sum of pieces.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...arrays import offsets_of, read_only
from ...jit import inlined_part, kernel
from ...parallel import over_groups, stop_flag
from ...progress import progress
from ..training import Training
from ..transformers import summaries
from .points import BLOCK

# The columns of a table of pieces. START is among all rows, and PLACE among those of the runs.
RUN, GROUP, START, COUNT, PLACE = range(5)
_SMALLEST_PIECE, _MOST_PIECES = 25 * BLOCK, 24
_CELLS_AT_ONCE = 1 << 22
# A run's share of the progress bar: a step for each of its first rounds, and the rest at its end.
_STEPS = 50


class Pieces(NamedTuple):
    """Those of the active runs among one for each of `groups`. None of them is empty."""

    group_offsets: np.ndarray
    groups: np.ndarray
    table: np.ndarray
    # The rows before each piece, and each active run's first piece.
    offsets: np.ndarray
    firsts: np.ndarray

    @classmethod
    def of(cls, offsets: np.ndarray, groups: np.ndarray) -> "Pieces":
        given = read_only(offsets), read_only(groups)
        return cls(*given, *_cut(*given, np.ones(len(groups), np.bool_)))

    def only(self, is_active: np.ndarray) -> "Pieces":
        return Pieces(*self[:2], *_cut(*self[:2], is_active))

    def each(self, kernel: Callable[..., None], steps_per_row: int, *arguments: object) -> None:
        """Call `kernel(table, first, last, stop, *arguments)` on every core."""
        table, stop = self.table, stop_flag()
        over_groups(
            lambda a, b: kernel(table, a, b, stop, *arguments), self.offsets, steps_per_row, stop
        )

    def by_run(self, values: np.ndarray, how: np.ufunc = np.add) -> np.ndarray:
        """Merge a value for each piece into one for each run."""
        return values if len(self.firsts) == len(values) else how.reduceat(values, self.firsts)


@kernel
def _cut(
    offsets: np.ndarray, groups: np.ndarray, is_active: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pieces = runs = 0
    for run in range(len(groups)):
        rows = int(offsets[groups[run] + 1] - offsets[groups[run]])
        if is_active[run] and rows:
            pieces, runs = pieces - (-rows // _piece_size(rows)), runs + 1
    table, before = np.empty((pieces, 5), np.int64), np.zeros(pieces + 1, np.int64)
    firsts = np.empty(runs, np.int64)
    piece = runs = place = 0
    for run in range(len(groups)):
        start, end = int(offsets[groups[run]]), int(offsets[groups[run] + 1])
        if is_active[run] and end > start:
            firsts[runs], runs, size = piece, runs + 1, _piece_size(end - start)
            for first in range(start, end, size):
                table[piece, RUN], table[piece, GROUP] = run, groups[run]
                table[piece, START], table[piece, COUNT] = first, min(size, end - first)
                table[piece, PLACE] = place + first - start
                before[piece + 1] = before[piece] + table[piece, COUNT]
                piece += 1
        place += end - start
    return table, before, firsts


@inlined_part
def _piece_size(rows: int) -> int:
    return max(_SMALLEST_PIECE, -(-rows // (_MOST_PIECES * BLOCK)) * BLOCK)


class Spread(NamedTuple):
    """Each has a row for each group, and a column for each feature."""

    means: np.ndarray
    variances: np.ndarray
    ranges: np.ndarray

    @classmethod
    def of(cls, rows: Training) -> "Spread":
        pieces = Pieces.of(rows.offsets, np.arange(rows.size))
        mean, deviation, low, high = summaries(rows._replace(offsets=pieces.offsets))
        if len(pieces.table) == rows.size:
            return cls(mean, deviation**2, high - low)
        groups, counts = pieces.table[:, RUN], pieces.table[:, COUNT]
        low, high = pieces.by_run(low, np.minimum), pieces.by_run(high, np.maximum)
        shares = (counts / rows.counts[groups])[:, None]
        means = low + pieces.by_run(shares * (mean - low[groups]))
        squares = deviation**2 + (mean - means[groups]) ** 2
        return cls(means, pieces.by_run(shares * squares), high - low)


class Batch(NamedTuple):
    """The group of each of some runs, and which restart it is."""

    groups: np.ndarray
    restarts: np.ndarray
    counter: np.ndarray

    def report(self, rounds: int, runs: int) -> None:
        """That many runs have made that round."""
        self.counter[0] += runs * (rounds <= _STEPS)


def best_runs(
    job: str,
    counts: np.ndarray,
    held: np.ndarray,
    least_rows: int,
    restarts: int,
    cells: int,
    run: Callable[[Batch], Sequence[np.ndarray]],
) -> list[list[np.ndarray] | None]:
    """For each group that has enough rows, the results of its run of least cost.

    `run` gives the costs of a batch of runs, and then their other results. One holds about `cells`
    numbers, and one for each of its group's `held` rows.
    """
    groups = np.repeat(np.flatnonzero(counts >= least_rows), restarts)
    batches = offsets_of(held[groups] + 4 * cells)[:-1] // _CELLS_AT_ONCE
    cuts = [*_heads(batches).tolist(), len(groups)]
    best: list[list[np.ndarray] | None] = [None] * len(counts)
    with progress(job, len(groups) * _STEPS) as done:
        for first, last in pairwise(cuts):
            results = run(Batch(groups[first:last], np.arange(first, last) % restarts, done))
            order = np.lexsort((results[0], own := groups[first:last]))
            for i in order[_heads(own)].tolist():
                if (so_far := best[own[i]]) is None or results[0][i] < so_far[0]:
                    best[own[i]] = [each[i].copy() for each in results]
            done[0] = last * _STEPS
    return best


def _heads(ascending: np.ndarray) -> np.ndarray:
    """The first place of each value."""
    is_first = np.ones(len(ascending), np.bool_)
    is_first[1:] = ascending[1:] != ascending[:-1]
    return is_first.nonzero()[0]
