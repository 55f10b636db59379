"""User-user and item-item recommenders, as products of sparse rows."""

import math
from typing import ClassVar

import numpy as np

from ...arrays import offsets_of
from ...jit import Callback
from ...labels import Labels
from ...limits import afford
from ...memory import address_of, doubles, int32s, words
from ..estimator import Arrays, Shape
from ..predictors import Predictor
from .base import Count, Ratings, Recommender, afford_steps
from .ranking import OWN, consider, new_heaps, ranking, themselves, write_best
from .sparse import Sparse, find

# Which of the two matrices holds the weights of a mean. A cosine has none.
_COSINE, _LEFT, _RIGHT = range(3)
# Less than this share is rounding noise.
_NOISE = 1e-12


def _centred(cells: Sparse) -> tuple[Sparse, np.ndarray]:
    """And the mean of each row."""
    rows = cells.rows
    means = np.bincount(rows, cells.values, cells.size) / np.maximum(cells.counts, 1)
    gaps = cells.values - means[rows]
    return cells.holding(np.where(np.abs(gaps) > _NOISE * np.abs(cells.values), gaps, 0)), means


def _by_cosine(cells: Sparse, k: int) -> Predictor:
    """A ranking of the other rows whose centred values have a cosine above 0."""
    centred, rows = _centred(cells)[0], cells.rows
    lengths = np.sqrt(np.bincount(rows, np.square(centred.values), cells.size))
    units = cells.holding(centred.values / np.where(lengths, lengths, 1)[rows])
    return _by_product(units, units.transposed(), _COSINE, 0, k, themselves(cells.size))


def _by_product(
    left: Sparse, right: Sparse, weights: int, means: np.ndarray | int, k: int, out: Sparse | None
) -> Predictor:
    steps = int(right.counts[left.columns].sum()) // left.size + 1
    own = [*left[:3], *right, weights, means]
    block = min(2048, 1 + 10**7 // steps)
    return ranking(_rank_sparse, min(k, right.width), out, own, 4 * steps, block)


@Callback
def _rank_sparse(parameters: int, _: int, columns: int, count: int, out: int) -> None:
    own = words(parameters + 8 * OWN)
    left_offsets, left_columns, left_values = words(own[0]), int32s(own[1]), doubles(own[2])
    right_offsets, right_columns, right_values = words(own[3]), int32s(own[4]), doubles(own[5])
    size, weights, means = own[6], own[7], doubles(own[8])
    room, sums, met = (
        new_heaps(parameters, count),
        np.zeros((size, 2)),
        np.empty(size + 1, np.int32),
    )
    for row in range(count):
        if math.isnan(doubles(columns)[row]):
            continue
        asker, found = int(doubles(columns)[row]), 0
        for i in range(left_offsets[asker], left_offsets[asker + 1]):
            via, left = left_columns[i], left_values[i]
            for j in range(right_offsets[via], right_offsets[via + 1]):
                cell, right = doubles(address_of(sums) + 16 * right_columns[j]), right_values[j]
                met[np.uint64(found)] = right_columns[j]
                found += cell[1] == 0
                cell[0] += left * right
                cell[1] += left if weights == _LEFT else right if weights == _RIGHT else 1.0
        heap = address_of(room) + 8 * row * room.shape[1]
        for i in range(found):
            other = met[i] + 0
            score = sums[other, 0]
            if weights != _COSINE:
                score = means[asker if weights == _LEFT else other] + score / sums[other, 1]
            if weights != _COSINE or score > _NOISE:
                consider(parameters, heap, asker, other, score)
            sums[other, 0] = sums[other, 1] = 0.0
    write_best(parameters, room, out)


@Callback
def _rate(parameters: int, _: int, columns: int, count: int, out: int) -> None:
    given = words(parameters)
    offsets, neighbours, weights = words(given[0]), int32s(given[1]), doubles(given[2])
    centred, means, is_by_user = doubles(given[5]), doubles(given[6]), given[7]
    for row in range(count):
        user, item = doubles(columns)[row], doubles(columns)[count + row]
        doubles(out)[row] = math.nan
        if math.isnan(user + item):
            continue
        own, total, weight = int(user if is_by_user else item), 0.0, 0.0
        for i in range(offsets[own], offsets[own + 1]):
            cell = (neighbours[i] + 0, int(item)) if is_by_user else (int(user), neighbours[i] + 0)
            place = find(given[3], given[4], cell[0], cell[1])
            total += weights[i] * centred[place] if place >= 0 else 0.0
            weight += weights[i] if place >= 0 else 0.0
        doubles(out)[row] = means[own] + total / weight


class _Neighbourhood(Recommender):
    k: Count = 30

    # Which are each other's neighbours: "user" or "item".
    side: ClassVar[str]

    def learn(self, user: Labels, item: Labels, rating: np.ndarray) -> tuple[Arrays, int] | None:
        if (ratings := Ratings.of(user, item, rating)) is None:
            return None
        cells = ratings.cells if self.side == "user" else ratings.cells.transposed()
        size, k = cells.size, min(self.k, cells.size)
        job = f"{self.declaration.name}: comparing {size:,} {self.side}s"
        advice = "use fit_matrix_factorization"
        afford(64 * size * k, job, f"lower k, or {advice}")
        afford_steps(np.square(np.bincount(cells.columns), dtype=float).sum(), job, advice)
        codes = np.arange(float(size))[:, None]
        others = _by_cosine(cells, k)(codes).reshape(size, k, 2)[:, :-1]
        pairs = np.hstack([np.dstack([codes, np.ones((size, 1))]), others])
        is_found = pairs[:, :, 0] >= 0
        neighbours, similarities = pairs[is_found].T
        learned = {"ratings": ratings.cells.values, "means": _centred(cells)[1]}
        learned |= {"starts": offsets_of(is_found.sum(axis=1)), "similarities": similarities.copy()}
        return ratings.fit(learned | {"neighbours": neighbours.astype(np.int32)})

    def shapes(self) -> dict[str, Shape]:
        size = len(self.fitted.arrays[self.side])
        shapes = {"ratings": (float, "ratings"), "means": (float, size)}
        shapes |= {"neighbours": (np.int32, "pairs"), "similarities": (float, "pairs")}
        return super().shapes() | shapes | {"starts": (np.int64, size + 1)}

    def check_indexes(self) -> None:
        super().check_indexes()
        self._neighbours.check()
        # A candidate counts as met once its weight is not 0.
        if not (self._neighbours.values > 0).all():
            raise ValueError("a similarity is not above 0")

    def details(self) -> list[str]:
        others = self._neighbours.counts.mean() - 1
        return [*super().details(), f"{others:.1f} other {self.side}s in a neighbourhood"]

    @property
    def _neighbours(self) -> Sparse:
        arrays = self.fitted.arrays
        size = len(arrays["means"])
        return Sparse(arrays["starts"], arrays["neighbours"], arrays["similarities"], size)

    def _centred_ratings(self) -> Sparse:
        arrays, seen = self.fitted.arrays, self.seen
        means = arrays["means"][seen.rows if self.side == "user" else seen.columns]
        return seen.holding(arrays["ratings"] - means)

    def rating_of(self) -> Predictor:
        given = [*self._neighbours[:3], *self._centred_ratings()[:3], self.fitted.arrays["means"]]
        return Predictor(_rate, [*given, int(self.side == "user")], steps=500, handles_nulls=True)

    def best_items(self, k: int, left_out: Sparse | None) -> Predictor:
        centred, means = self._centred_ratings(), self.fitted.arrays["means"]
        if self.side == "user":
            return _by_product(self._neighbours, centred, _LEFT, means, k, left_out)
        return _by_product(centred, self._neighbours.transposed(), _RIGHT, means, k, left_out)

    def alike(self, side: str, k: int) -> Predictor:
        cells = self.seen.holding(self.fitted.arrays["ratings"])
        return _by_cosine(cells if side == "user" else cells.transposed(), k)


class UserUser(_Neighbourhood, kind="user_user"):
    """Recommends what the `k` most correlated users liked. A user counts as one of the `k`.

    Each user's ratings are centred, and gaps count as 0. A score is the user's mean plus the
    weighted mean of the centred ratings of those neighbours who rated the item, or NULL if none
    did. A neighbour's correlation, which is its weight, must be above 0.

    Example:
        SELECT describe_model(fit_user_user(sym, date, close / open, k := 5)) FROM daily
    """

    side = "user"


class ItemItem(_Neighbourhood, kind="item_item"):
    """Recommends items like those that a user liked. An item counts as one of its own `k`.

    Each item's ratings are centred, and gaps count as 0. A score is the item's mean plus the
    weighted mean of the user's centred ratings of its `k` most similar items, or NULL if the user
    rated none. A neighbour's cosine, which is its weight, must be above 0.

    Example:
        SELECT describe_model(fit_item_item(date, sym, close / open, k := 5)) FROM daily
    """

    side = "item"
