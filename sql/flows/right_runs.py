"""Some of the right side's rows, as `match_nearest` takes them."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...engine.arrays import offsets_of
from ...engine.ticks.columns import words_of
from ...engine.ticks.search import Ranges
from ...partitions.reader import StoredTable
from ...partitions.segments import Segment
from .calls import Arrays
from .running import Run


class RightRuns(NamedTuple):
    # Each has an array for each source.
    columns: Mapping[str, Sequence[pa.Array]]
    rows: int
    sources: np.ndarray
    # The keys of the table, or 0 if each run is a group's own.
    code_count: int
    # Whether keeping the columns costs no memory.
    are_mapped: bool
    # What the `sources` point into.
    held: Any


def runs_of_groups(columns: Arrays, groups: Ranges, time: str) -> RightRuns:
    times, ends = words_of(columns[time]), [each.ctypes.data for each in groups]
    source = np.array([[times.ctypes.data, len(times), 0, len(groups.starts), 0, *ends]], np.int64)
    arrays = {name: [array] for name, array in columns.items()}
    return RightRuns(arrays, len(times), source, 0, False, (times, groups))


def stored_runs(
    table: StoredTable, run: Run, segments: list[Segment], wanted: np.ndarray, time: str
) -> RightRuns | None:
    """Those of the segments that hold any `wanted` key, as they lie in the files."""
    codes, firsts, sources = table.kept("runs", segments, lambda: _directory(table, segments))
    has_keys = np.logical_or.reduceat(wanted.take(codes), firsts)
    if not (segments := list(compress(segments, has_keys.tolist()))):
        return None
    stacks, sources, widened = run.stacks_of(segments), sources[has_keys], []
    times = stacks[time]
    if times.width < 8:
        widened = [words_of(array) for array in times.arrays]
    sources[:, 0] = [each.ctypes.data for each in widened] or times.addresses
    sources[:, 2] = times.firsts[:-1]
    columns = {name: stack.arrays for name, stack in stacks.items()}
    are_mapped = not any(segment.is_compressed for segment in segments)
    held = segments, widened
    return RightRuns(columns, int(times.firsts[-1]), sources, len(wanted), are_mapped, held)


def _directory(table: StoredTable, segments: list[Segment]) -> tuple[Any, int]:
    """All their codes, where each segment's start, and its source but for the column of times."""
    sources = []
    for segment in segments:
        table.check_runs(segment)
        codes, bounds = segment.codes.ctypes.data, segment.bounds.ctypes.data
        sources.append((0, segment.rows, 0, len(segment.codes), codes, bounds, bounds + 8))
    codes = np.concatenate([segment.codes for segment in segments], dtype=np.int64)
    firsts = offsets_of([len(segment.codes) for segment in segments])[:-1]
    return (codes, firsts, np.array(sources, np.int64)), codes.nbytes + 64 * len(segments)
