"""The runs of a batch, each of which holds one key's rows."""

import numpy as np

from ..jit import inlined_part, kernel
from ..memory import address_of, words
from .copying import source_of
from .search import Ranges
from .words import empty


def runs_among(rows: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The runs that hold some of the ascending rows, and their offsets among those rows."""
    runs, firsts = np.empty((2, min(len(rows) + 1, len(offsets))), np.int64)
    count = _runs_among(rows, offsets, runs, firsts)
    return runs[:count], firsts[: count + 1]


@kernel
def _runs_among(rows: np.ndarray, offsets: np.ndarray, runs: np.ndarray, firsts: np.ndarray) -> int:
    count = run = 0
    for k in range(len(rows)):
        if rows[k] >= offsets[run]:
            while rows[k] >= offsets[run]:
                run += 1
            runs[count], firsts[count], count = run - 1, k, count + 1
    firsts[count] = len(rows)
    return count


def in_order_of_places(
    rows: Ranges, offsets: np.ndarray, firsts: np.ndarray
) -> tuple[Ranges, np.ndarray] | None:
    """The ranges as they lie in the arrays that start at `firsts`, and the group of each.

    They are cut at the groups' `offsets` among them. None if an array's ranges do not ascend.
    """
    most = len(rows.starts) + len(offsets)
    starts, stops, groups = empty(most), empty(most), empty(most, np.int32)
    count = _in_order_of_places(*rows, offsets, firsts, starts, stops, groups)
    if count < 0:
        return None
    return Ranges(starts[:count].copy(), stops[:count].copy()), groups[:count].copy()


@kernel
def _in_order_of_places(
    given_starts: np.ndarray,
    given_stops: np.ndarray,
    offsets: np.ndarray,
    firsts: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    groups: np.ndarray,
) -> int:
    # By array: its ranges in the first pass, and the place of its next one in the second.
    places, count = np.zeros(len(firsts) - 1, np.int64), 0
    for turn in range(2):
        source = group = passed = 0
        for k in range(len(given_starts)):
            start = given_starts[k]
            source = 0 if start < firsts[source] else source  # as the next key starts
            source = source_of(words(address_of(firsts)), len(places), start, source)
            while start < given_stops[k]:
                while offsets[group + 1] <= passed:
                    group += 1
                stop, at = min(given_stops[k], start + offsets[group + 1] - passed), places[source]
                if turn:
                    starts[at], stops[at], groups[at] = start, stop, group
                places[source], passed, start = at + 1, passed + stop - start, stop
        for source in range(0 if turn else len(places)):
            places[source], count = count, count + places[source]
    kept = 0
    for k in range(count):
        if kept and starts[k] < stops[kept - 1]:
            return -1
        joins = kept > 0 and groups[k] == groups[kept - 1] and starts[k] == stops[kept - 1]
        if not joins or _is_among(firsts, starts[k]):
            starts[kept], groups[kept], kept = starts[k], groups[k], kept + 1
        stops[kept - 1] = stops[k]
    return kept


@inlined_part
def _is_among(firsts: np.ndarray, row: int) -> bool:
    return firsts[source_of(words(address_of(firsts)), len(firsts) - 1, row, 0)] == row


def in_order_of_keys(
    rows: Ranges, codes: np.ndarray, firsts: np.ndarray, ranks: np.ndarray
) -> tuple[Ranges, np.ndarray, np.ndarray]:
    """The ranges by their keys' ranks, and the codes and offsets of the runs that they make.

    Neighbours are joined, unless they lie in two of the arrays that start at `firsts`.
    """
    given = [np.ascontiguousarray(each, np.int64) for each in (*rows, codes, ranks)]
    starts, stops = empty(len(codes)), empty(len(codes))
    run_codes, offsets = np.empty((2, min(len(codes), len(ranks)) + 1), np.int64)
    ranges, runs = _in_order_of_keys(firsts, starts, stops, run_codes, offsets, *given)
    return Ranges(starts[:ranges], stops[:ranges]), run_codes[:runs], offsets[: runs + 1]


@kernel
def _in_order_of_keys(
    firsts: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    run_codes: np.ndarray,
    offsets: np.ndarray,
    given_starts: np.ndarray,
    given_stops: np.ndarray,
    codes: np.ndarray,
    ranks: np.ndarray,
) -> tuple[int, int]:
    # By rank: its ranges and then the place of its next one, its rows, and its code.
    keys = np.zeros((len(ranks), 3), np.int64)
    for k in range(len(codes)):
        rank = ranks[codes[k]]
        keys[rank, 0] += 1
        keys[rank, 1] += given_stops[k] - given_starts[k]
        keys[rank, 2] = codes[k]
    place = runs = offsets[0] = 0
    for rank in range(len(ranks)):
        if keys[rank, 0]:
            run_codes[runs], offsets[runs + 1] = keys[rank, 2], offsets[runs] + keys[rank, 1]
            keys[rank, 0], place, runs = place, place + keys[rank, 0], runs + 1
    for k in range(len(codes)):
        rank = ranks[codes[k]]
        starts[keys[rank, 0]], stops[keys[rank, 0]] = given_starts[k], given_stops[k]
        keys[rank, 0] += 1
    last = source = 0
    for k in range(1, len(codes)):
        if starts[k] == stops[last]:
            source = source_of(words(address_of(firsts)), len(firsts) - 1, starts[k], source)
        if starts[k] != stops[last] or starts[k] == firsts[source]:
            last += 1
            starts[last] = starts[k]
        stops[last] = stops[k]
    return last + 1, runs
