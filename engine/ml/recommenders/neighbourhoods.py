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
from .cosines import by_sparse_cosine, centred_units
from .ranking import OWN, consider, new_heaps, sparse_ranking, write_best
from .sparse import Sparse, find

# Which of the two matrices holds the weights of a mean.
_LEFT, _RIGHT = range(2)


@Callback
def _rank_means(parameters: int, _: int, columns: int, count: int, out: int) -> None:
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
                cell[1] += left if weights == _LEFT else right
        heap = address_of(room) + 8 * row * room.shape[1]
        for i in range(found):
            other = met[i] + 0
            score = means[asker if weights == _LEFT else other] + sums[other, 0] / sums[other, 1]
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
        units, means = centred_units(cells)
        codes = np.arange(float(size))
        pairs = by_sparse_cosine(units, k)(codes[:, None]).reshape(size, k, 2)
        # Each is the first of its own neighbours.
        neighbours = np.column_stack([codes, pairs[:, :-1, 0]])
        similarities = np.column_stack([np.ones(size), pairs[:, :-1, 1]])[
            is_found := neighbours >= 0
        ]
        learned = {"ratings": ratings.cells.values, "means": means}
        learned |= {"starts": offsets_of(is_found.sum(axis=1)), "similarities": similarities}
        return ratings.fit(learned | {"neighbours": neighbours[is_found].astype(np.int32)})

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
            return sparse_ranking(_rank_means, self._neighbours, centred, k, left_out, _LEFT, means)
        weights = self._neighbours.transposed()
        return sparse_ranking(_rank_means, centred, weights, k, left_out, _RIGHT, means)

    def alike(self, side: str, k: int) -> Predictor:
        cells = self.seen.holding(self.fitted.arrays["ratings"])
        units = centred_units(cells if side == "user" else cells.transposed())[0]
        return by_sparse_cosine(units, k)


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
