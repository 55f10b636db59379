"""Cutting tables into shares, one for each task."""

import heapq
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from ...partitions.memory_tables import MemoryTable, schema_of
from ...partitions.pieces import CODE, START, STOP, Selection
from ...partitions.pinned import Share
from ...partitions.reader import StoredTable, partitions_of
from ...partitions.segments import Segment, time_bounds
from ..planner.kernels.trees import identity
from ..planner.syntax import Node, select_from, table
from .expansion import LEAF
from .shapes import ITSELF, Cut, Shape
from .survey import Survey

# Keys are weighed by at most so many segments.
_MOST_SEGMENTS = 128
_BOUNDS = "partition:bounds"


class Lots(NamedTuple):
    """The least shares that there can be: each key, or each run of partitions that has to stay."""

    cut: Cut
    shares: list[Share]
    rows: np.ndarray

    def joined(self, starts: np.ndarray) -> "Lots":
        """The partitions from each of those lots to the next become one."""
        ends = pairwise([*starts.tolist(), len(self.shares)])
        shares = [self.shares[i]._replace(last=self.shares[j - 1].last) for i, j in ends]
        return Lots(self.cut, shares, np.add.reduceat(self.rows, starts))

    def dealt(self, count: int, at_once: int) -> "Lots":
        """In at most so many shares. Of keys, each `at_once` shares are smaller than those before.

        Rows are only a guess at what a key costs, and short tasks at the end make up for that.
        """
        if self.cut is Cut.PARTITION:
            tasks = (self.rows.cumsum() - self.rows / 2) * count // self.rows.sum()
            return self.joined(np.flatnonzero(np.diff(tasks, prepend=-1)))
        # Each key, from the heaviest, goes to the task that is least full for its size.
        count = min(count, len(self.shares))
        sizes = [-(-left // at_once) for left in range(count, 0, -1)]
        hands = [(0.0, number, 0.0, []) for number in range(count)]
        for lot in np.argsort(-self.rows, kind="stable").tolist():
            _, number, rows, keys = hands[0]
            rows += float(self.rows[lot])
            keys += self.shares[lot].keys
            heapq.heapreplace(hands, (rows / sizes[number], number, rows, keys))
        hands.sort(key=lambda hand: -hand[2])
        shares = [Share(keys=frozenset(keys)) for *_, keys in hands]
        return Lots(self.cut, shares, np.array([rows for _, _, rows, _ in hands]))


def lots_of(survey: Survey, cut: Cut, rows: Shape, selections: Mapping[int, Selection]) -> Lots:
    """`selections` holds what the statement's filters leave of each use of a table."""
    uses = [(survey.table(leaf), selections.get(leaf[LEAF], Selection())) for leaf in rows.leaves]
    return _of_keys(uses) if cut is Cut.KEY else _of_partitions(survey, *uses[0], rows.needs)


def _of_keys(uses: list[tuple[StoredTable, Selection]]) -> Lots:
    weights: dict[str | None, float] = {}
    for stored, selection in uses:
        segments, wanted = stored.candidates(selection), stored.keys.marked(selection.keys)
        step, rows = -(-len(segments) // _MOST_SEGMENTS) or 1, np.zeros(len(stored.keys))
        for segment in segments[::step]:
            for pieces in stored.select_codes([segment], wanted, selection):
                ranges = pieces.ranges
                rows[ranges[:, CODE]] += step * (ranges[:, STOP] - ranges[:, START])
        if step > 1:  # a key may have rows in the other segments
            rows = np.maximum(rows, 1 if wanted is None else wanted)
        for code in np.flatnonzero(rows).tolist():
            text = stored.keys.texts[code]
            weights[text] = weights.get(text, 0) + rows[code]
    shares = [Share(keys=frozenset([text])) for text in weights]
    return Lots(Cut.KEY, shares, np.array(list(weights.values())))


def _of_partitions(
    survey: Survey, stored: StoredTable, selection: Selection, needs: list[list[Node]]
) -> Lots:
    wanted = stored.keys.marked(selection.keys)

    def rows_of(segment: Segment) -> int:
        if selection == Selection():
            return segment.rows
        return sum(pieces.rows for pieces in stored.select_codes([segment], wanted, selection))

    weighed = [(p, sum(map(rows_of, p))) for p in partitions_of(stored.candidates(selection))]
    partitions, rows = [p for p, rows in weighed if rows], [rows for _, rows in weighed if rows]
    if not partitions:
        return Lots(Cut.PARTITION, [], np.zeros(0))
    starts = np.flatnonzero(np.append(True, _can_cut(survey, stored, partitions, needs)))
    # The filter on the keys may stand in the caller's part of the query.
    shares = [Share(p[0].partition, p[0].partition, selection.keys) for p in partitions]
    return Lots(Cut.PARTITION, shares, np.array(rows, float)).joined(starts)


def _can_cut(
    survey: Survey, stored: StoredTable, partitions: list[list[Segment]], needs: list[list[Node]]
) -> np.ndarray:
    """After each partition but the last: whether no bucket holds rows from both sides.

    A trace never falls, so it is enough that it rises from one's last time to the next one's first.
    """
    assert stored.schema.time is not None
    dtype = stored.schema.time.dtype
    firsts, lasts = time_bounds(partitions, dtype)
    is_clean = lasts[:-1] < firsts[1:]
    needs = [traces for traces in needs if ITSELF not in traces]
    if not needs or len(partitions) == 1:
        return is_clean
    traces = {identity(trace): trace for each in needs for trace in each}
    times = pl.DataFrame({"x": pl.Series(np.append(lasts[:-1], firsts[1:])).cast(dtype)})
    bounds = MemoryTable(lambda: schema_of(_BOUNDS, times.schema), lambda: times)
    text = survey.syntax.text(select_from(table(_BOUNDS), list(traces.values())))
    values, count = survey.run(text, {_BOUNDS: bounds}), len(is_clean)
    rises = {
        key: (each.head(count) < each.tail(count)).fill_null(False).to_numpy()
        for key, each in zip(traces, values, strict=True)
    }
    for each in needs:
        is_clean &= np.any([rises[identity(trace)] for trace in each], axis=0)
    return is_clean
