"""Lloyd's loop, for any distance and any rule for centres."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from ...jit import kernel
from .assignment import Assignment
from .parted import AnySpace, PartedAssignment
from .rules import Rule
from .runs import Batch

# A centre that jumps this many variances leaves too much rounding in its sums.
_FAR = 1e4


class Round(NamedTuple):
    """A run after one more round: the rows that changed cluster, and the squared movement."""

    number: int
    centres: np.ndarray
    changed: int
    moved: float


class Stops(NamedTuple):
    iterations: int
    tolerance: float = 1e-4
    changes: float = 0.0
    until: Callable[[Round], bool] | None = None


def lloyd(
    space: AnySpace, batch: Batch, centres: np.ndarray, rule: Rule, stops: Stops
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inertia of each run, its centres, which are moved in place, and its rounds."""
    runs, k, _ = centres.shape
    assigned = space.assignment(batch.groups, k, counts_changes=bool(stops.changes or stops.until))
    variances = space.variances[batch.groups].mean(1)
    still, far = stops.tolerance * variances, _FAR * variances
    few = stops.changes * space.counts[batch.groups]
    is_active, is_last = np.ones(runs, np.bool_), np.zeros(runs, np.bool_)
    changed, moved, rounds = np.zeros(runs, np.int64), np.zeros(runs), np.zeros(runs, np.int64)
    for number in count(1):
        changed[is_active] = assigned.update(centres, is_active)
        is_active &= ~is_last & (changed > 0)
        if not (active := int(np.count_nonzero(is_active))):
            break
        new = rule(assigned, centres, is_active)
        is_odd = _move(new, is_active, far, assigned.sizes, assigned.sums, centres, moved)
        is_last = (moved <= still) | (changed <= few)
        if is_odd:
            is_refilled = _refill(assigned, centres, is_active & (assigned.sizes == 0).any(axis=1))
            for run in np.flatnonzero(is_refilled | (is_active & (moved > far))):
                assigned.forget(int(run))
            is_last &= ~is_refilled
        if number == stops.iterations:
            is_last[:] = True
        for run in np.flatnonzero(is_active) if stops.until else ():
            state = Round(number, centres[run].copy(), int(changed[run]), float(moved[run]))
            is_last[run] |= bool(stops.until and stops.until(state))
        rounds += is_active
        batch.report(number, active)
    return assigned.inertia(centres), centres, rounds


@kernel
def _move(
    new: np.ndarray,
    is_active: np.ndarray,
    far: np.ndarray,
    sizes: np.ndarray,
    sums: np.ndarray,
    centres: np.ndarray,
    moved: np.ndarray,
) -> bool:
    """The active runs' centres, and their sums with them. Whether any is empty, or went far."""
    runs, k, width = centres.shape
    place, is_odd = 0, False
    for run in range(runs):
        if not is_active[run]:
            continue
        squares = 0.0
        for c in range(k):
            is_odd |= sizes[run, c] == 0
            for j in range(width):
                step, centres[run, c, j] = new[place, c, j] - centres[run, c, j], new[place, c, j]
                sums[run, c, j] -= sizes[run, c] * step
                squares += step * step
        moved[run], place = squares, place + 1
        is_odd |= squares > far[run]
    return is_odd


def _refill(
    assigned: Assignment | PartedAssignment, centres: np.ndarray, has_empty: np.ndarray
) -> np.ndarray:
    """Move empty clusters to the rows that are farthest from their centres. Gives where it did."""
    if not has_empty.any():
        return has_empty
    is_empty, is_refilled = assigned.sizes == 0, has_empty.copy()
    for run, (costs, rows) in assigned.farthest(centres, is_empty.sum(axis=1) * has_empty).items():
        # What rounding leaves between equal rows and their centre is no reason to part them.
        far = rows[costs > 1e-28 * assigned.space.variances[assigned.groups[run]].sum()]
        centres[run, np.flatnonzero(is_empty[run])[: len(far)]] = far
        is_refilled[run] = len(far) > 0
    return is_refilled
