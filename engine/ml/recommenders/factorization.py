"""Matrix factorisation: of ratings, of yes-or-no answers, of counts of activity, and SVD++."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ...errors import DataError
from ...labels import Labels
from ...options import NonNegative, Positive
from ...singles import padded_rows
from ..estimator import Arrays
from ..losses import LOG
from ..predictors import Predictor, squashed
from . import solvers
from .base import Count, Ratings
from .descents import add_histories
from .factors import Factors, Rank
from .ranking import squashed_scores
from .solvers import Penalty, Problem
from .sparse import Sparse

_SPREAD = 0.1
# Less than this share of a number is rounding, in single precision and in double.
_SINGLE_NOISE, _DOUBLE_NOISE = 1e-6, 1e-14
# The penalty and the most rounds, unless they are given.
_DEFAULTS = {"als": (10.0, 15), "als_wr": (0.1, 15), "sgd": (0.1, 40), "gradient": (10.0, 100)}


class _OfRatings(Factors):
    biases: bool = True
    learning_rate: Positive = 0.01
    shuffle: bool = True
    start: Literal["normal", "uniform"] = "normal"

    def _spread(self, deviation: float = 1.0) -> float | None:
        return _SPREAD * math.sqrt(deviation) if self.start == "normal" else None

    def _least_squares(
        self, cells: Sparse, alpha: float | None, default: Penalty
    ) -> tuple[Problem, float, tuple[float, float]]:
        """And the penalty, and the ratings' centre and unit. A default is for a deviation of 1."""
        size, deviation = float(np.abs(cells.values).max()) or 1.0, float(cells.values.std())
        if self.biases:
            centre, deviation = float(cells.values.mean()), max(deviation, _DOUBLE_NOISE * size)
        else:
            centre, deviation = 0.0, deviation if deviation > _SINGLE_NOISE * size else size
        unit, penalty = (
            (deviation, default) if alpha is None else (1.0, default._replace(alpha=alpha))
        )
        cells, spread = (
            cells.holding((cells.values - centre) / unit),
            self._spread(deviation / unit),
        )
        return self._problem(cells, penalty, self.biases, spread), penalty.alpha, (centre, unit)

    def _order(self) -> np.random.Generator | None:
        return np.random.default_rng([self.seed, 1]) if self.shuffle else None


class MatrixFactorization(_OfRatings, kind="matrix_factorization"):
    """Predicts a rating as the product of `rank` factors of the user and of the item, plus biases.

    It minimises the squared error of the rated pairs, plus `alpha` times the squares of the
    factors and biases. 'als' and 'gradient' count that penalty once, and 'als_wr' and 'sgd' once
    for each rating. Without `alpha`, the ratings are divided by their deviation for the fit, and it
    is 10 for the first two methods and 0.1 for the others.

    ALS solves for each user and each item by `cg_steps` of conjugate gradients, or exactly if that
    is NULL. `learning_rate` and `shuffle` are for 'sgd'. A fit stops after `iterations` (15 for
    ALS, 40 for 'sgd', 100 for 'gradient'), or once one changes the cost by less than the share
    `tolerance`.

    Example:
        SELECT describe_model(fit_matrix_factorization(sym, date, ln(close), rank := 4)) FROM daily
    """

    method: Literal["als", "als_wr", "sgd", "gradient"] = "als"
    alpha: NonNegative | None = None
    iterations: Count | None = None
    tolerance: NonNegative = 0.0
    cg_steps: Count | None = 3

    def learn(self, user: Labels, item: Labels, rating: np.ndarray) -> tuple[Arrays, int] | None:
        if (ratings := Ratings.of(user, item, rating)) is None:
            return None
        alpha, most = _DEFAULTS[self.method]
        default = Penalty(alpha, self.method in ("als_wr", "sgd"))
        problem, alpha, scale = self._least_squares(ratings.cells, self.alpha, default)
        if self.method == "sgd":
            rounds = solvers.by_sgd(problem, self.learning_rate, alpha, self._order())
        elif self.method == "gradient":
            rounds = solvers.by_gradient(problem)
        else:
            rounds = solvers.alternate(problem, self.cg_steps, False)
        taken = self._run(problem, rounds, self.iterations or most, self.tolerance)
        return ratings.fit(self._learned(problem, taken, *scale))


class LogisticFactorization(_OfRatings, kind="logistic_factorization"):
    """Predicts the chance of a yes, such as a click, as the sigmoid of a factorisation's score.

    A rating is a boolean, or a share from 0 to 1. It minimises the log loss, plus `alpha` / 2
    times the squares of a pair's factors and biases for each rating.

    Example:
        SELECT predict_rating(fit_logistic_factorization(sym, date, close > open), 'KO', max(date))
        FROM daily
    """

    method: Literal["sgd", "gradient"] = "sgd"
    alpha: NonNegative = 0.05
    learning_rate: Positive = 0.02
    iterations: Count = 20
    tolerance: NonNegative = 0.0

    def learn(self, user: Labels, item: Labels, rating: np.ndarray) -> tuple[Arrays, int] | None:
        if (rating < 0).any() or (rating > 1).any():
            advice = "pass a condition, such as rating >= 4"
            raise DataError(f"{self.declaration.name} takes ratings from 0 to 1: {advice}")
        if (ratings := Ratings.of(user, item, rating)) is None:
            return None
        problem = self._problem(
            ratings.cells, Penalty(self.alpha, True), self.biases, self._spread(), LOG
        )
        if self.method == "sgd":
            rounds = solvers.by_sgd(problem, self.learning_rate, self.alpha, self._order())
        else:
            rounds = solvers.by_gradient(problem)
        taken = self._run(problem, rounds, self.iterations, self.tolerance)
        return ratings.fit(self._learned(problem, taken))

    def rating_of(self) -> Predictor:
        return super().rating_of().then(squashed)

    def best_items(self, k: int, left_out: Sparse | None) -> Predictor:
        return super().best_items(k, left_out).then(squashed_scores)


class SvdPlusPlus(_OfRatings, kind="svd_plus_plus"):
    """SVD++: a factorisation by SGD, in which a user's factors also follow from what they rated.

    Each item has a second vector. Those of a user's n items, summed and divided by √n, are added
    to the user's factors. `alpha` is the penalty for each rating. Without it, the ratings are
    divided by their deviation for the fit, and it is 0.05.

    Example:
        SELECT describe_model(fit_svd_plus_plus(sym, date, ln(close), rank := 4)) FROM daily
    """

    alpha: NonNegative | None = None
    iterations: Count = 20

    def learn(self, user: Labels, item: Labels, rating: np.ndarray) -> tuple[Arrays, int] | None:
        if (ratings := Ratings.of(user, item, rating)) is None:
            return None
        problem, alpha, scale = self._least_squares(ratings.cells, self.alpha, Penalty(0.05, True))
        traces = padded_rows(*problem.items.vectors.shape)
        steps = self.learning_rate, alpha, self._order()
        taken = self._run(problem, solvers.with_history(problem, traces, *steps), self.iterations)
        add_histories(*ratings.cells[:2], traces, problem.users.vectors)
        return ratings.fit(self._learned(problem, taken, *scale))


class ImplicitAls(Factors, kind="implicit_als"):
    """Recommends from activity, such as plays or purchases, where there are no ratings.

    Every pair counts: one with activity has target 1 and weight 1 + `confidence` · count, and any
    other has target 0 and weight 1. A pair's counts are summed, so they can be a weight for each
    kind of action. Without them each row counts 1. `alpha` and `cg_steps` are as for 'als' in
    `fit_matrix_factorization`. A score is a preference, mostly from 0 to 1.

    Example:
        SELECT recommend(fit_implicit_als(sym, date, volume / 100, rank := 4), 'KO', k := 3)
        FROM daily WHERE close > open
    """

    rank: Rank = 32
    confidence: NonNegative = 1.0
    alpha: NonNegative = 1.0
    iterations: Count = 15
    cg_steps: Count | None = 3

    columns: ClassVar[Mapping[str, type]] = {"user": Labels, "item": Labels, "count": np.ndarray}
    optional_columns = 1
    undefined = "no row has a user, an item and a count above 0"

    def fit(self, user: Any, item: Any, count: Any = None) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Learn from columns: arrays, lists, or Polars or pandas series."""
        return self.fit_columns(user, item, *([] if count is None else [count]))

    def learn(
        self, user: Labels, item: Labels, count: np.ndarray | None = None
    ) -> tuple[Arrays, int] | None:
        count = np.ones(len(user.codes)) if count is None else count
        if (count < 0).any():
            raise DataError(f"{self.declaration.name}: a count is negative")
        if (ratings := Ratings.of(user, item, np.where(count, count, np.nan), True)) is None:
            return None
        cells = ratings.cells.holding(self.confidence * ratings.cells.values)
        problem = self._problem(cells, Penalty(self.alpha, False), False, _SPREAD)
        taken = self._run(problem, solvers.alternate(problem, self.cg_steps, True), self.iterations)
        return ratings.fit(self._learned(problem, taken))
