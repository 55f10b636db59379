"""Dividing a table: its partitions into slabs, and its keys into lanes."""

from collections.abc import Callable
from heapq import heapreplace
from typing import NamedTuple

import numpy as np

from ...engine.limits import rows_at_once
from ...partitions.cutting import share_of_files, time_cuts
from ...partitions.pieces import Selection
from ...partitions.reader import StoredTable, partitions_of
from ...partitions.segments import Segment

# What each key costs the steps in each batch.
_ROWS_WORTH_A_RUN = 10
_MOST_UNEVEN = 1.15


class Slab(NamedTuple):
    segments: list[Segment]
    times: Selection
    rows: int

    @property
    def is_read_in_place(self) -> bool:
        return len(self.segments) == 1 and not self.segments[0].is_compressed


def slabs_of(
    table: StoredTable,
    segments: list[Segment],
    wanted: np.ndarray | None,
    size: int,
    width: int,
    is_worth_keeping_apart: Callable[[int], bool],
) -> tuple[list[Slab], np.ndarray]:
    """At least one, of about `size` wanted rows; and the wanted rows of each key.

    A partition stays alone if the rows that this spares copying are worth it.
    """
    by_key, most = np.zeros(max(len(table.keys), 1), np.int64), rows_at_once()
    slabs, held, everything = [], [], Selection()
    rows = unpacked = partitions = files = 0
    for partition in partitions_of(segments):
        own = 0
        for segment in partition:
            table.check_runs(segment)
            lengths = segment.bounds[1:] - segment.bounds[:-1]
            lengths = lengths if wanted is None else lengths * wanted[segment.codes]
            by_key[segment.codes] += lengths
            own += int(lengths.sum())
        cuts = time_cuts(table, partition, wanted) if own > most else [everything]
        is_full = rows >= size or unpacked >= most or files >= 1
        spared = min(rows, own) - _ROWS_WORTH_A_RUN * len(partition[0].codes)
        is_full |= partitions == 1 and is_worth_keeping_apart(spared)
        if held and (is_full or cuts[1:]):
            slabs.append(Slab(held, everything, rows))
            held, rows, unpacked, partitions, files = [], 0, 0, 0, 0
        if cuts[1:]:
            slabs += [Slab(partition, times, own // len(cuts)) for times in cuts]
        else:
            held += partition
            rows, partitions = rows + own, partitions + 1
            files += share_of_files(partition, width)
            unpacked += sum(segment.rows for segment in partition if segment.is_compressed)
    if held or not slabs:
        slabs.append(Slab(held, everything, rows))
    return slabs, by_key


def lanes_of(table: StoredTable, by_key: np.ndarray, count: int) -> list[np.ndarray]:
    total, key = int(by_key.sum()), table.schema.key
    if key is None or count == 1:
        return []
    ranks = table.keys.ranks(key.dtype)
    in_order = by_key[np.argsort(ranks)]
    lanes = ((in_order.cumsum() - in_order / 2) * count // total)[ranks]
    return [(lanes == lane) & (by_key > 0) for lane in sorted(set(lanes[by_key > 0].tolist()))]


def are_even(slabs: list[Slab], threads: int) -> bool:
    """Whether threads that each take the next when they are free would end at about one time."""
    loads = [0] * threads
    for slab in slabs:
        heapreplace(loads, loads[0] + slab.rows)
    return max(loads) * threads <= _MOST_UNEVEN * sum(loads)
