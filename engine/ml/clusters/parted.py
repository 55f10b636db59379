"""Lloyd's loop on rows in parts: each round is a pass, which sums the rows of each centre."""

from functools import partial

import numpy as np

from ...arrays import read_only
from ...chance import mixed
from ...jit import kernel
from ..content_order import hash_rows
from ..neighbours.distances import SQUARED
from ..parts import Means, added, part_rows, side_by_side
from ..passes import Passes, Rows
from ..training import Training
from ..transformers import summaries
from .assignment import Assignment, Space
from .runs import Spread
from .samples import Sample, Sampler, Scored

_SALTS = 1024


class PartedSpace:
    """Like a `Space` of one group, by squared distances. `rows` are only those last sampled."""

    metric, power = SQUARED, 2.0

    def __init__(self, rows: Passes, will_sample: bool) -> None:
        merge = side_by_side(Means.pooled, np.minimum, np.maximum, np.add)
        summary = rows.summed(partial(_summary, will_sample), merge)
        (_, means, variances), low, high, self._tallies = summary
        self.passes, self.width, self.counts = rows, rows.width, rows.counts
        self.spread, self.variances = Spread(means, variances, high - low), variances
        self.scales, self.rows = np.ones(means.shape), np.empty((0, rows.width))
        self.held = np.minimum(self.counts, part_rows(rows.width))
        self._weights: dict[int, np.ndarray] = {}

    def sample(self, group: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        if most not in self._weights and self.counts[0] <= most:
            self.rows = self.passes.gathered().features
            self._weights = {most: np.ones(len(self.rows))}
        elif most not in self._weights:
            variances = np.full(self.width, self.variances.sum())
            sampler = Sampler(most, self._tallies)
            step = partial(_sample, sampler, self.spread.means[0], variances)
            sample = self.passes.summed(step, sampler.merge)
            self.rows, self._weights = read_only(sample.rows), {most: sampler.weights(sample)}
        return np.arange(len(self._weights[most])), self._weights[most]

    def assignment(self, groups: np.ndarray, k: int, counts_changes: bool) -> "PartedAssignment":
        return PartedAssignment(self, len(groups), k, counts_changes)


AnySpace = Space | PartedSpace


def space_for(
    rows: Rows,
    metric: int = SQUARED,
    power: float = 2.0,
    will_sample: bool = True,
    reused: bool = True,
) -> AnySpace:
    if isinstance(rows, Training):
        return Space(rows, metric, power, reused=reused)
    return PartedSpace(rows, will_sample)


class PartedAssignment:
    """Like an `Assignment`, but it keeps no labels, and so sums all rows in each update."""

    def __init__(self, space: PartedSpace, runs: int, k: int, counts_changes: bool) -> None:
        self.space, self.groups, self._counts_changes = space, np.zeros(runs, int), counts_changes
        self.sizes, self.sums = np.zeros((runs, k)), np.zeros((runs, k, space.width))
        # Those of each run's last update.
        self._centres, self._inertia = np.zeros(self.sums.shape), np.zeros(runs)
        self._hashes = np.zeros(runs, np.int64)

    def update(self, centres: np.ndarray, is_active: np.ndarray) -> np.ndarray:
        """Gives how many rows changed cluster. Unless it `counts_changes`, that is all or none."""
        space, now, is_new = self.space, centres[is_active], ~self.sizes[is_active].any(axis=1)
        earlier = self._centres[is_active & self._counts_changes]
        sums = space.passes.summed(partial(_sums, space.spread, now, earlier), added)
        self.sums[is_active], self.sizes[is_active], self._inertia[is_active], changes = sums
        self._centres[is_active] = now
        if not self._counts_changes:
            is_new |= changes != self._hashes[is_active]
            self._hashes[is_active], changes = changes, 0
        return np.where(is_new, space.counts, changes)

    def forget(self, run: int) -> None:
        self.sums[run] = self.sizes[run] = 0

    def inertia(self, centres: np.ndarray) -> np.ndarray:
        """A run ends on an update, so its centres have not moved since."""
        return self._inertia

    def farthest(
        self, centres: np.ndarray, counts: np.ndarray
    ) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        runs = np.flatnonzero(counts)
        step = partial(
            _farthest, self.space.spread, self._centres[runs], centres[runs], counts[runs]
        )
        merges = side_by_side(*(partial(_farthest_of_both, count) for count in counts[runs]))
        return dict(zip(runs.tolist(), self.space.passes.summed(step, merges), strict=True))


def _assigned(space: Space, centres: np.ndarray) -> Assignment:
    """The step of a fit in memory, from rows that have no labels yet."""
    assigned = Assignment(space, np.zeros(len(centres), np.int64), centres.shape[1])
    assigned.update(centres, np.ones(len(centres), np.bool_))
    return assigned


def _sums(
    spread: Spread, centres: np.ndarray, earlier: np.ndarray, rows: Training
) -> tuple[np.ndarray, ...]:
    """And the rows that the `earlier` centres label otherwise or, without any, a hash of labels."""
    space = Space(rows, spread=spread, reused=len(centres) + len(earlier) > 1)
    assigned = _assigned(space, centres)
    labels = assigned.labels.reshape(len(centres), -1)
    if len(earlier):
        changes = (_assigned(space, earlier).labels.reshape(labels.shape) != labels).sum(axis=1)
    else:
        # An odd factor of its own keeps a part's hash from cancelling another's.
        _hash_labels(labels, changes := np.zeros(len(labels), np.int64))
        changes *= _hashes(rows.features[:1]).view(int) | 1
    return assigned.sums, assigned.sizes, assigned.squares.sum(axis=1), changes


@kernel
def _hash_labels(labels: np.ndarray, out: np.ndarray) -> None:
    salts = np.empty(_SALTS, np.uint32)
    for i in range(_SALTS):
        salts[i] = np.uint32(mixed(np.uint64(i + 1)) | np.uint64(1))
    for run in range(len(labels)):
        for start in range(0, labels.shape[1], _SALTS):
            total = np.uint32(0)
            for i in range(np.uint64(min(_SALTS, labels.shape[1] - start))):
                total = np.uint32(total + np.uint32(labels[run, np.uint64(start) + i]) * salts[i])
            out[run] = (out[run] + np.int64(total)) * 0x2545F4914F6CDD1D


def _hashes(rows: np.ndarray) -> np.ndarray:
    """Those by which rows in memory are put in order."""
    hash_rows(read_only(rows), out := np.zeros(len(rows), np.uint64))
    return out


def _farthest(
    spread: Spread, centres: np.ndarray, moved: np.ndarray, counts: np.ndarray, rows: Training
) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
    assigned = _assigned(Space(rows, spread=spread), centres)
    return tuple(assigned.farthest(moved, np.minimum(counts, rows.counts)).values())


def _farthest_of_both(
    count: int, first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    costs, rows = map(np.concatenate, zip(first, second, strict=True))
    # In memory, rows that tie come in the order of their hashes.
    order = np.lexsort((_hashes(rows), -costs))[:count]
    return costs[order], rows[order]


def _summary(will_sample: bool, rows: Training) -> tuple[Means, np.ndarray, np.ndarray, np.ndarray]:
    means, deviations, low, high = summaries(rows)
    moments = Means(rows.counts.astype(float), means, deviations**2)
    if not will_sample:
        return moments, low, high, np.empty(0)
    return moments, low, high, Scored.of(rows.features, means[0], moments.variances[0]).tallies()


def _sample(sampler: Sampler, means: np.ndarray, variances: np.ndarray, rows: Training) -> Sample:
    return sampler.of(Scored.of(rows.features, means, variances))
