"""Cutting up a partition that is too large to copy at once: by keys, and a key by time."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from ..engine.arrays import offsets_of
from ..engine.limits import rows_at_once
from .pieces import EARLIEST, LATEST, START, STOP, Pieces, Selection, Span, key_ranges
from .reader import StoredTable
from .schema import Column
from .segments import Segment, partitions_of

_SAMPLES_A_CUT = 64
_ROWS_TOGETHER = 2**19
# A process has only some 65,000 maps, for all its threads. Files that are not mapped count less.
_FILES_AT_ONCE, _SHARE_OF_TINY = 1024, 1 / 16


def share_of_files(segments: Iterable[Segment], columns: int) -> float:
    """What part those are of the files that one thread may hold."""
    files = sum(_SHARE_OF_TINY if segment.is_tiny else 1 for segment in segments)
    return files * max(columns, 4) / _FILES_AT_ONCE


def rows_by_key(
    table: StoredTable, segments: list[Segment], wanted: np.ndarray | None
) -> np.ndarray:
    rows = np.zeros(max(len(table.keys), 1), np.int64)
    for segment in segments:
        table.check_runs(segment)
        rows[segment.codes] += np.diff(segment.bounds)
    return rows if wanted is None or not len(wanted) else rows * wanted


def has_long_run(table: StoredTable, partition: list[Segment], wanted: np.ndarray | None) -> bool:
    """Whether one key has more rows in the partition than a thread may copy."""
    most = rows_at_once()
    if table.schema.time is None or sum(segment.rows for segment in partition) <= most:
        return False
    return bool(rows_by_key(table, partition, wanted).max() > most)


def time_cuts(
    table: StoredTable, partition: list[Segment], wanted: np.ndarray | None
) -> list[Selection]:
    """Stretches that cover all time, in order. In each, no key has very many rows."""
    if not has_long_run(table, partition, wanted):
        return [Selection()]
    most = rows_at_once()
    is_long = rows_by_key(table, partition, wanted) > most
    spans = even_cuts(table, partition, is_long, most * int(is_long.sum()) // 2)
    return [Selection.between(*span) for span in spans]


def even_cuts(
    table: StoredTable, partition: list[Segment], wanted: np.ndarray | None, rows: int
) -> list[Span]:
    """Spans that cover all time, in order, each with about so many of the wanted keys' rows."""
    assert table.schema.time is not None
    stride, samples = rows // _SAMPLES_A_CUT + 1, [np.empty(0, np.int64)]
    chance = np.random.default_rng(0)  # even strides could fall at the same time in every run
    for segment in partition:
        ranges = key_ranges(segment, wanted)
        before = offsets_of(ranges[:, STOP] - ranges[:, START])
        places = np.arange(0, before[-1], stride)
        places += chance.integers(0, stride, len(places))
        if len(places := places[places < before[-1]]):
            runs = before.searchsorted(places, "right") - 1
            times = table.load(segment, table.schema.time).numbers
            samples.append(times[ranges[runs, START] + places - before[runs]].astype(np.int64))
    cuts = np.unique(np.sort(np.concatenate(samples))[_SAMPLES_A_CUT::_SAMPLES_A_CUT]).tolist()
    return [(a, b - 1) for a, b in pairwise([EARLIEST, *cuts, LATEST + 1])]


def key_groups(table: StoredTable, by_key: np.ndarray, rows: int) -> list[np.ndarray]:
    """Marks for consecutive keys with at most so many rows together, or for one with more."""
    key = table.schema.key
    order = np.argsort(table.keys.ranks(key.dtype)) if key else np.zeros(1, np.int64)
    order = order[by_key[order] > 0]
    before, first, groups = offsets_of(by_key[order]), 0, []
    while first < len(order):
        stop = max(int(before.searchsorted(before[first] + rows, "right")) - 1, first + 1)
        groups.append(marks := np.zeros(len(by_key), np.bool_))
        marks[order[first:stop]], first = True, stop
    return groups


def parts(
    table: StoredTable, segments: Iterable[Segment], selection: Selection, rows: int = LATEST
) -> Iterator[Pieces]:
    """As `table.select`, in the same order, but with small partitions together, and with never
    more than so many rows at once.

    Merging segments whose times overlap takes memory for each row, so that is done in parts too.
    """
    wanted, most = table.keys.marked(selection.keys), rows_at_once()
    for some in few_at_a_time(segments, min(most, _ROWS_TOGETHER), len(table.schema.columns)):
        cuts = [(wanted, selection)]
        if some[1:] and sum(segment.rows for segment in some) > most:
            groups = key_groups(table, rows_by_key(table, some, wanted), most)
            cuts = [(g, selection & t) for g in groups for t in time_cuts(table, some, g)]
        for keys, times in cuts:
            if (pieces := table.select_together(some, keys, times)).segments:
                yield from [pieces] if rows == LATEST else _split(pieces, rows)


def bundled_parts(
    table: StoredTable, selection: Selection, columns: Iterable[Column], rows: int = LATEST
) -> Iterator[Pieces]:
    """The same from the whole table, for a reader of those columns."""
    most = min(rows_at_once(), _ROWS_TOGETHER)
    segments = table.bundled(table.candidates(selection), selection, columns, most)
    return parts(table, segments, selection, rows)


def few_at_a_time(segments: Iterable[Segment], most: int, columns: int) -> Iterator[list[Segment]]:
    """Whole partitions: one, or several with at most so many rows together."""
    held, rows, files = list[Segment](), 0, 0.0
    for partition in partitions_of(segments):
        own = sum(segment.rows for segment in partition)
        if held and (rows + own > most or files >= 1):
            yield held
            held, rows, files = [], 0, 0.0
        held += partition
        rows, files = rows + own, files + share_of_files(partition, columns)
    if held:
        yield held


def _split(pieces: Pieces, rows: int) -> Iterator[Pieces]:
    if pieces.rows <= rows:
        yield pieces
        return
    for start, stop in pairwise([*range(0, pieces.rows, rows), pieces.rows]):
        yield pieces.between(start, stop)
