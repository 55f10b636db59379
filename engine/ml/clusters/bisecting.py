"""Clusters from the top down, by splitting one in two at a time."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from ...arrays import offsets_of, read_only
from ...jit import Callback
from ...memory import address_of, doubles, words
from ...options import NonNegative, Seed
from ..estimator import Arrays, Shape
from ..predictors import Predictor
from ..training import Training, taken
from .assignment import Assignment, Space
from .centres import Centred, in_order
from .kmeans import Clusters, Iterations, KMeans, Restarts
from .points import BLOCK, squared_gaps
from .runs import Spread


class BisectingKMeans(Centred, kind="bisecting_kmeans"):
    """`k` clusters, by splitting that of most inertia, or of most rows, in two by `fit_kmeans`.

    Split number i makes cluster i. `predict` follows the splits, so a row's cluster need not have
    the nearest centre.

    Example:
        SELECT describe_model(fit_bisecting_kmeans(struct_pack(open, close), k := 4)) FROM daily
    """

    k: Clusters = 8
    split: Literal["inertia", "size"] = "inertia"
    iterations: Iterations = 300
    restarts: Restarts = 3
    tolerance: NonNegative = 1e-4
    seed: Seed = 0

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        groups, k = np.flatnonzero(rows.counts >= self.k), self.k
        each, whole = np.arange(len(groups)), Spread.of(rows)
        centres, halves = (np.zeros((len(groups), *x, rows.width)) for x in [(k,), (k - 1, 2)])
        inertias, sizes, parents = np.zeros((3, len(groups), k))
        centres[:, 0], sizes[:, 0] = whole.means[groups], rows.counts[groups]
        inertias[:, 0] = whole.variances[groups].sum(axis=1) * sizes[:, 0]
        members = [[np.arange(*rows.offsets[g : g + 2])] for g in groups]
        room = np.empty(rows.features.shape)
        halving = KMeans(
            2, self.iterations, self.restarts, tolerance=self.tolerance, seed=self.seed
        )
        for new in range(1, k if len(groups) else 0):
            merit = inertias if self.split == "inertia" else sizes * (inertias > 0)
            parents[:, new] = old = np.where(sizes > 1, merit, -1).argmax(axis=1)
            chosen = [own[i] for own, i in zip(members, old, strict=True)]
            offsets = offsets_of(list(map(len, chosen)))
            if offsets[-1] == len(rows.features):
                space = Space(rows, spread=whole)
            else:
                features = read_only(taken(rows.features, np.concatenate(chosen), room))
                space = Space(rows._replace(features=features, offsets=offsets))
            pairs = [best[1] for best in halving.best_centres(space) if best]
            halves[:, new - 1] = pairs = np.array([pair[in_order(pair)] for pair in pairs])
            assigned = Assignment(space, each, 2)
            assigned.update(pairs, np.ones(len(groups), np.bool_))
            costs = assigned.squares
            for kept, found in (centres, pairs), (inertias, costs), (sizes, assigned.sizes):
                kept[each, old], kept[:, new] = found[:, 0], found[:, 1]
            for i, (start, stop) in enumerate(pairwise(offsets.tolist())):
                is_new = assigned.labels[start:stop] == 1
                members[i][old[i]] = chosen[i].compress(~is_new)
                members[i].append(chosen[i].compress(is_new))
        fits: list[Arrays | None] = [None] * rows.size
        for i, group in enumerate(groups):
            numbers = {"clusters": np.float64(k), "inertia": inertias[i].sum()}
            fits[group] = {
                "centres": centres[i],
                "halves": halves[i],
                "parents": parents[i],
            } | numbers
        return fits

    def shapes(self) -> dict[str, Shape]:
        return {
            "centres": (float, self.k, self.width),
            "halves": (float, self.k - 1, 2, self.width),
            "parents": (float, self.k),
            **dict.fromkeys(["clusters", "inertia"], (float,)),
        }

    def predictor(self) -> Predictor:
        parameters = self.k, self.fitted.arrays["parents"], self.fitted.arrays["halves"]
        return Predictor(_descend, parameters, steps=self.k + 8 * self.width, block=BLOCK)


@Callback
def _descend(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    k, parents, halves = words(parameters)[0], words(parameters)[1], words(parameters)[2]
    labels, gaps = doubles(out), np.empty((2, count))
    for row in range(count):
        labels[row] = 0.0
    for new in range(1, k):
        old, pair, members = doubles(parents)[new], halves + 16 * width * (new - 1), 0
        for row in range(count):
            members += labels[row] == old
        for side in range(2 if members else 0):
            own = address_of(gaps) + 8 * count * side
            squared_gaps(pair + 8 * width * side, columns, width, count, own)
        for row in range(count if members else 0):
            to_old, to_new, label = gaps[0, row], gaps[1, row], labels[row]
            found = float(new) if to_new < to_old else old if to_old < math.inf else math.nan
            labels[row] = found if label == old else label
