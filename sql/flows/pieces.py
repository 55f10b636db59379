"""Cutting a table into pieces of work.

A slab is some consecutive partitions, and a lane is some consecutive keys. The pieces of a lane
follow one another through time, so a step can carry what it knows of each key from one to the next.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...engine.budget import thread_count
from ...engine.limits import room, rows_at_once
from ...partitions.cutting import key_groups, rows_by_key, share_of_files, time_cuts
from ...partitions.pieces import Selection
from ...partitions.reader import StoredTable, as_key, partitions_of
from ...partitions.segments import Segment
from .slabs import are_even, lanes_of, slabs_of

# Fewer would spend the time in Python, and more would leave the processor's cache.
PIECE_ROWS = 500_000
# Rows that are gathered are held in parts, then whole, and then by the function.
GATHERED_COPIES = 3
_MANY_SEGMENTS, _VERY_MANY_SEGMENTS = 8, 256
_MOST_GATHERED = 2**30
_ROWS_WORTH_A_SEGMENT = 50_000
_SLOW_ROWS = 2048
_SPANNED_PIECES = 8
# More would keep Ctrl-C waiting.
_MOST_PIECES_AS_ONE = 256


class Piece(NamedTuple):
    segments: list[Segment]
    # By code, whether it takes a key. None takes all.
    wanted: np.ndarray | None
    lane: int
    slab: int
    slabs: int
    # Some of the times of a partition that is too large to take whole.
    times: Selection = Selection()
    # A lane that has to end first, to make room.
    after: int | None = None
    # Whether its partitions stay one after another, so that a key has a run in each.
    as_stored: bool = False
    # Which of how many equal parts of those rows it takes.
    part: tuple[int, int] = (0, 1)


class Demand(NamedTuple):
    """What a flow's steps ask of its pieces."""

    keeps_order: bool
    # Whether a costly step takes a lane's pieces in turn; and whether they then cannot run side by
    # side, so that each thread needs a lane.
    takes_turns: bool
    waits: bool
    # The most columns in a step; those that joining partitions would copy in full; and those that
    # a step holds for a whole lane.
    width: int
    copied: int
    gathered: int
    # Whether they only skim the rows, so that no more lanes are needed than memory asks for.
    skims: bool
    # Whether the first passes over them once, so that each thread's share can be one batch.
    streams: bool
    # Whether it does so over many partitions at once.
    spans_files: bool
    # Whether a step takes so long over a row that the threads should share even a few thousand.
    is_slow: bool
    # Whether the first reads in place, and whether it gathers. Both would rather have one slab.
    in_place: bool
    gathers_first: bool


def is_few(rows: int) -> bool:
    """Whether a batch of so many would cost more in Python than in kernels."""
    return rows < PIECE_ROWS // 5


def batch_rows(width: int = 0) -> int:
    """The most that a batch with so many columns should hold."""
    return min(PIECE_ROWS, rows_at_once(width))


def is_worth_a_batch(rows: Any, copied: int) -> Any:
    """Alone, a partition is read in place. With others, so many of its columns are copied."""
    return copied > 0 and rows * copied >= PIECE_ROWS // 2 + copied * PIECE_ROWS // 50


def cut(
    table: StoredTable, segments: list[Segment], wanted: np.ndarray | None, demand: Demand
) -> list[Piece]:
    """At least one piece, in the order in which they have to start."""

    def pieces() -> tuple[list[Piece], int | None]:
        found = (_in_stored_order if demand.keeps_order else _in_lanes)(
            table, segments, wanted, demand
        )
        masks = {id(each.wanted) for each in found}
        size = 256 * len(found) + len(masks) * len(table.keys)
        # Cuts of time come from the rows, and not from the catalog.
        return found, None if any(each.times.spans for each in found) else size

    return table.kept(
        (demand, as_key(wanted), room(), thread_count(), PIECE_ROWS), segments, pieces
    )


def _in_stored_order(
    table: StoredTable, segments: list[Segment], wanted: np.ndarray | None, demand: Demand
) -> list[Piece]:
    """For steps that do not need each key's rows together. The threads get equal shares."""
    total, threads = sum(segment.rows for segment in segments), thread_count()
    most = min(PIECE_ROWS * (1 if demand.copied else 4), rows_at_once(demand.width))
    is_small = total <= most and total * max(demand.width, 4) < 3 * PIECE_ROWS
    if demand.is_slow and total >= 2 * _SLOW_ROWS:
        most, is_small = min(most, max(total // (2 * threads), _SLOW_ROWS)), False
    count = 1 if is_small else -(-total // (most * threads)) * threads
    size, whole = -(-total // max(count, 1)), Piece([], wanted, 0, 0, 1, as_stored=True)
    pieces, before, files, last_share = list[Piece](), 0, 0.0, None
    for partition in partitions_of(segments):
        rows = sum(segment.rows for segment in partition)
        share = (before + rows // 2) // size
        if rows > size and len(partition) == 1:
            parts = -(-rows // size)
            pieces += [whole._replace(segments=partition, part=(i, parts)) for i in range(parts)]
        elif rows > size:
            pieces += [
                whole._replace(segments=partition, wanted=keys, times=times)
                for keys in key_groups(table, rows_by_key(table, partition, wanted), size)
                for times in time_cuts(table, partition, keys)
            ]
        elif share != last_share or files >= 1 or is_worth_a_batch(rows, demand.copied):
            pieces.append(whole._replace(segments=partition))
            files = 0
        else:
            pieces[-1].segments.extend(partition)
        files += share_of_files(partition, demand.width)
        is_alone = rows > size or is_worth_a_batch(rows, demand.copied)
        before, last_share = before + rows, None if is_alone else share
    return pieces or [whole]


def _in_lanes(
    table: StoredTable, segments: list[Segment], wanted: np.ndarray | None, demand: Demand
) -> list[Piece]:
    _, takes_turns, waits, width, copied, gathered, skims, streams, spans_files, *_ = demand
    threads, size = thread_count(), batch_rows(width)
    key_count = len(table.keys) if wanted is None else int(np.count_nonzero(wanted))
    at_once = min(threads, max(key_count, 1)) if takes_turns else 1
    slabs, by_key = slabs_of(
        table, segments, wanted, size * at_once, width, _apart(at_once, copied)
    )
    total, row_bytes = int(by_key.sum()), 8 * GATHERED_COPIES * gathered
    if pieces := _through_all_time(table, segments, wanted, by_key, demand):
        return pieces
    if table.schema.key and total * row_bytes > min(room() // 2, _MOST_GATHERED):
        return _lane_after_lane(table, segments, by_key, width, row_bytes)
    # Each lane opens every segment, in Python, which a few rows do not repay.
    is_small = total < (size if len(segments) >= _MANY_SEGMENTS else size / 2)
    if spans_files and not is_small and _can_span(segments, by_key):
        size = min(_SPANNED_PIECES * PIECE_ROWS, rows_at_once(width))
        slabs, _ = slabs_of(table, segments, wanted, size, width, lambda _: False)
    enough_slabs = threads * (1 if len(segments) > _VERY_MANY_SEGMENTS else 4)
    is_shared = len(slabs) >= enough_slabs or are_even(slabs, threads)
    least = threads if waits or not is_shared else 1
    count = 1 if skims else least * max(round(total / (len(slabs) * max(least, 2) * size)), 1)
    if streams and not takes_turns and all(slab.is_read_in_place for slab in slabs):
        count = min(count, least)
    count = max(count, max(slab.rows for slab in slabs) // (2 * rows_at_once(width)))
    lanes = ([] if is_small else lanes_of(table, by_key, count)) or [wanted]
    return [
        Piece(slab.segments, keys, lane, number, len(slabs), slab.times)
        for number, slab in enumerate(slabs)
        for lane, keys in enumerate(lanes)
    ]


def _through_all_time(
    table: StoredTable,
    segments: list[Segment],
    wanted: np.ndarray | None,
    by_key: np.ndarray,
    demand: Demand,
) -> list[Piece]:
    """One for each lane, which spares holding and merging batches. None if that is too much."""
    total = int(by_key.sum())
    size = 8 * GATHERED_COPIES * demand.width * total
    if (
        not (demand.in_place or (demand.gathers_first and size <= _MOST_GATHERED))
        or total > _MOST_PIECES_AS_ONE * PIECE_ROWS
        or size > room() // 2  # even a step that reads in place copies short runs
        or share_of_files(segments, demand.width) >= 1
        or any(segment.is_compressed for segment in segments)
    ):
        return []
    is_one = demand.in_place or total < PIECE_ROWS // 2
    count = 1 if is_one else thread_count() * -(-total // (4 * PIECE_ROWS * thread_count()))
    lanes = lanes_of(table, by_key, count) or [wanted]
    return [Piece(segments, keys, lane, 0, 1) for lane, keys in enumerate(lanes)]


def _apart(lanes: int, copied: int) -> Callable[[int], bool]:
    """The lanes share the copying, but wait for one another's Python."""
    return lambda spared: is_worth_a_batch(spared // lanes**2, copied)


def _can_span(segments: list[Segment], by_key: np.ndarray) -> bool:
    """Whether the files are mapped, and lanes alone would share the work out."""
    return not any(each.is_compressed for each in segments) and 2 * by_key.max() < by_key.sum()


def _lane_after_lane(
    table: StoredTable, segments: list[Segment], by_key: np.ndarray, width: int, row_bytes: int
) -> list[Piece]:
    """For a step that gathers. A few lanes go through all time before the next few start."""
    threads, fitting = thread_count(), room() // row_bytes
    size = max(4 * PIECE_ROWS, _ROWS_WORTH_A_SEGMENT * len(segments))
    if any(segment.is_compressed for segment in segments):  # each lane unpacks them again
        size = fitting
    size = min(size, fitting // (2 * threads), int(by_key.sum()) // threads + 1)
    lanes, at_once = key_groups(table, by_key, size), fitting // max(size, int(by_key.max()), 1)
    wave, pieces = min(max(at_once, 1), threads), []
    for first in range(0, len(lanes), wave):
        some = lanes[first : first + wave]
        theirs, most = np.logical_or.reduce(some), wave * rows_at_once(width)
        slabs, _ = slabs_of(table, segments, theirs, most, width, _apart(wave, width))
        waits = first > 0 and at_once < 2 * threads
        pieces += [
            Piece(
                slab.segments,
                keys,
                lane,
                number,
                len(slabs),
                slab.times,
                lane - wave if waits else None,
            )
            for number, slab in enumerate(slabs)
            for lane, keys in enumerate(some, first)
        ]
    return pieces
