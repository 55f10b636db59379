"""The rules that make a centre of a cluster's rows.

Each gives new centres for the active runs. That of an empty cluster stays where it is.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...arrays import offsets_of
from ...jit import kernel
from ...memory import address_of
from ...parallel import over_groups, over_rows, stop_flag
from ..neighbours.boxes import select
from .assignment import Assignment
from .points import BLOCK, afford_pairs, blocks_of, measure
from .runs import COUNT, PLACE, RUN, START

# Only `mean` also takes a `PartedAssignment`.
Rule = Callable[[Any, np.ndarray, np.ndarray], np.ndarray]


def mean(assigned: Assignment, centres: np.ndarray, is_active: np.ndarray) -> np.ndarray:
    return _means(centres, assigned.sums, assigned.sizes, is_active, False)


def direction(assigned: Assignment, centres: np.ndarray, is_active: np.ndarray) -> np.ndarray:
    """The mean at unit length. Rows that cancel out leave their centre as it is."""
    return _means(centres, assigned.sums, assigned.sizes, is_active, True)


@kernel
def _means(
    centres: np.ndarray, sums: np.ndarray, sizes: np.ndarray, is_active: np.ndarray, is_unit: bool
) -> np.ndarray:
    runs, k, width = centres.shape
    count = 0
    for run in range(runs):
        count += is_active[run]
    out, place = np.empty((count, k, width)), 0
    for run in range(runs):
        for c in range(k if is_active[run] else 0):
            size, squares = sizes[run, c] if sizes[run, c] > 0 else math.inf, 0.0
            for j in range(width):
                out[place, c, j] = value = centres[run, c, j] + sums[run, c, j] / size
                squares += value * value
            length = math.sqrt(squares)
            for j in range(width if is_unit else 0):
                unit = out[place, c, j] / length
                out[place, c, j] = unit if length > 1e-12 else centres[run, c, j]
        place += is_active[run]
    return out


def median(assigned: Assignment, centres: np.ndarray, is_active: np.ndarray) -> np.ndarray:
    (members, offsets), out = _members(assigned, is_active), centres[is_active]
    given = assigned.space.rows, members, offsets, out.reshape(-1, out.shape[2])
    over_groups(lambda a, b: _medians(*given, a, b), offsets, 10 * out.shape[2])
    return out


def medoid(assigned: Assignment, centres: np.ndarray, is_active: np.ndarray) -> np.ndarray:
    """The member with the least total distance to the others."""
    (members, offsets), space, out = (
        _members(assigned, is_active),
        assigned.space,
        centres[is_active],
    )
    sizes, costs, stop = np.diff(offsets), np.empty(len(members)), stop_flag()
    afford_pairs("a medoid", int(sizes.max()), "fit a sample, or use fit_kmedians")
    groups = np.repeat(assigned.groups[is_active], assigned.k)
    given = space.metric, space.power, space.scales, groups, space.rows, members, offsets, stop
    steps = int(sizes.max()) * space.width // 4 + 1
    over_rows(lambda a, b: _total_distances(*given, a, b, costs), len(members), steps, stop)
    starts = offsets[:-1][sizes > 0]
    best = np.flatnonzero(costs == np.repeat(np.minimum.reduceat(costs, starts), sizes[sizes > 0]))
    out.reshape(-1, space.width)[sizes > 0] = space.rows[members[best[best.searchsorted(starts)]]]
    return out


def _members(assigned: Assignment, is_active: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each cluster of the active runs, and their offsets."""
    sizes = (assigned.sizes * is_active[:, None]).astype(np.int64)
    members = np.empty(sizes.sum(), np.int64)
    places = offsets_of(sizes.ravel())[:-1].reshape(sizes.shape)
    _list_members(assigned.pieces.only(is_active).table, assigned.labels, places, members)
    return members, offsets_of(sizes[is_active].ravel())


@kernel
def _list_members(
    pieces: np.ndarray, labels: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    for piece in range(len(pieces)):
        run = pieces[piece, RUN]
        for i in range(pieces[piece, COUNT]):
            label = labels[pieces[piece, PLACE] + i]
            out[places[run, label]] = pieces[piece, START] + i
            places[run, label] += 1


@kernel
def _medians(
    rows: np.ndarray,
    members: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
    first: int,
    last: int,
) -> None:
    for cluster in range(first, last):
        start, count = offsets[cluster], offsets[cluster + 1] - offsets[cluster]
        keys, unused = np.empty(count), np.empty(count, np.int64)
        for j in range(rows.shape[1] if count else 0):
            for i in range(count):
                keys[i] = rows[members[start + i], j]
            select(keys, unused, 0, count, count // 2)
            below, above = -math.inf, math.inf
            for i in range(count // 2):
                below = max(below, keys[i])
            for i in range(count // 2, count):
                above = min(above, keys[i])
            out[cluster, j] = above if count % 2 else (below + above) / 2


@kernel
def _total_distances(
    metric: int,
    power: float,
    scales: np.ndarray,
    groups: np.ndarray,
    rows: np.ndarray,
    members: np.ndarray,
    offsets: np.ndarray,
    stop: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    """From each of a range of the members to the rest of its cluster."""
    width = rows.shape[1]
    for cluster in range(len(groups)):
        start, end = offsets[cluster], offsets[cluster + 1]
        if max(start, first) >= min(end, last):
            continue
        blocks = blocks_of(rows, members, start, end - start)
        found, own = np.empty(len(blocks) * BLOCK), address_of(scales) + 8 * width * groups[cluster]
        for i in range(max(start, first), min(end, last)):
            if stop[0]:
                return
            row, total = address_of(rows) + 8 * width * members[i], 0.0
            measure(metric, power, own, row, blocks, 0, address_of(found))
            for other in range(end - start):
                total += found[other]
            out[i] = total
