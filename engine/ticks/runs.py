"""The runs of a batch, each of which holds one key's rows."""

import numpy as np

from ..jit import kernel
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
