"""Matrix factorisation: of ratings, of yes-or-no answers, of counts of activity, and SVD++."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np

from ...errors import DataError, Error
from ...labels import Labels
from ...limits import afford
from ...options import Between, NonNegative, Positive, Seed
from ...parallel import stop_flag
from ...progress import progress
from ...singles import padded_rows
from ..estimator import Arrays, Shape
from ..losses import LOG, SQUARED
from ..predictors import Predictor
from . import solvers
from .base import Count, Ratings, Recommender
from .descents import add_histories
from .ranking import by_cosine, by_products, products, squashed
from .solvers import Penalty, Problem
from .sparse import Sparse

Rank = Annotated[int, Between(1, 4096)]
Start = Literal["normal", "uniform"]

_SPREAD = 0.1
# The penalty and the most rounds, unless they are given.
_DEFAULTS = {"als": (10.0, 15), "als_wr": (0.1, 15), "sgd": (0.1, 40), "gradient": (10.0, 100)}


class _Factors(Recommender):
    """A subclass supplies `learn`, by way of `_problem` and `_learned`."""

    rank: Rank = 10
    seed: Seed = 0

    summary: ClassVar[Mapping[str, Any]] = {**Recommender.summary, "iterations": int}

    def _problem(
        self,
        cells: Sparse,
        penalty: Penalty,
        biases: bool,
        start: Start,
        loss: int = SQUARED,
    ) -> Problem:
        job = f"{self.rank:,} factors for {cells.size:,} users and {cells.width:,} items"
        afford(32 * (cells.size + cells.width) * (self.rank + 2), job, "lower the rank")
        rng, sides = np.random.default_rng(self.seed), []
        for bias, each in enumerate([cells, cells.transposed()]):
            draw = rng.random if start == "uniform" else rng.standard_normal
            factors = draw((each.size, self.rank), np.float32)
            factors *= 1 if start == "uniform" else _SPREAD
            with np.errstate(over="ignore"):
                sides.append(solvers.side_of(each, factors, bias if biases else None, penalty))
        shift = float(cells.values.mean()) if biases else 0.0
        if biases and loss == LOG:
            count = len(cells.values)
            shift = math.log((shift * count + 0.5) / ((1 - shift) * count + 0.5))
        return Problem(sides[0], sides[1], self.rank, loss, shift)

    def _run(
        self, problem: Problem, rounds: Iterator[None], most: int, tolerance: float = 0
    ) -> int:
        """Gives the number of rounds taken."""
        stop, cost = stop_flag(), math.inf
        with progress(self.declaration.name, most) as taken, np.errstate(all="ignore"):
            for _ in islice(rounds, most):
                taken[0] += 1
                if stop[0]:
                    raise Error("interrupted")
                before, cost = cost, problem.cost() if tolerance else cost
                if abs(before - cost) < tolerance * cost:
                    break
        return int(taken[0])

    def _learned(self, problem: Problem, iterations: int) -> Arrays:
        learned: Arrays = {
            "intercept": np.float64(problem.shift),
            "iterations": np.int64(iterations),
        }
        for bias, (name, side) in enumerate([("user", problem.users), ("item", problem.items)]):
            if not np.isfinite(side.vectors).all():
                steps = "lower learning_rate, or " * hasattr(self, "learning_rate")
                raise DataError(f"{self.declaration.name} diverged: {steps}scale the values down")
            biases = side.vectors[:, self.rank + bias : self.rank + bias + 1].sum(axis=1)
            learned[f"{name} factors"] = side.vectors[:, : self.rank].copy()
            learned[f"{name} biases"] = biases
        return learned

    def shapes(self) -> dict[str, Shape]:
        shapes = super().shapes() | {"intercept": (float,), "iterations": (np.int64,)}
        for side in ("user", "item"):
            shapes[f"{side} factors"] = np.float32, f"{side}s", self.rank
            shapes[f"{side} biases"] = np.float32, f"{side}s"
        return shapes

    def details(self) -> list[str]:
        return [*super().details(), f"{self.rank:,} factors after {self.n_iter_:,} iterations"]

    def _vectors(self) -> tuple[np.ndarray, np.ndarray, float]:
        users = [self.user_factors_, self.user_biases_, np.ones(len(self.users_))]
        items = [self.item_factors_, np.ones(len(self.items_)), self.item_biases_]
        return np.column_stack(users), np.column_stack(items), self.intercept_

    def rating_of(self) -> Predictor:
        return products(*self._vectors())

    def best_items(self, k: int, left_out: Sparse | None) -> Predictor:
        return by_products(*self._vectors(), k, left_out)

    def alike(self, side: str, k: int) -> Predictor:
        return by_cosine(self.fitted.arrays[f"{side} factors"], k)

    @property
    def user_factors_(self) -> np.ndarray:
        """A row for each of `users_`."""
        return self.fitted.arrays["user factors"]

    @property
    def item_factors_(self) -> np.ndarray:
        return self.fitted.arrays["item factors"]

    @property
    def user_biases_(self) -> np.ndarray:
        return self.fitted.arrays["user biases"]

    @property
    def item_biases_(self) -> np.ndarray:
        return self.fitted.arrays["item biases"]

    @property
    def intercept_(self) -> float:
        return float(self.fitted.arrays["intercept"])

    @property
    def n_iter_(self) -> int:
        return int(self.fitted.arrays["iterations"])


class _OfRatings(_Factors):
    biases: bool = True
    learning_rate: Positive = 0.01
    shuffle: bool = True
    start: Start = "normal"

    def _order(self) -> np.random.Generator | None:
        return np.random.default_rng([self.seed, 1]) if self.shuffle else None


class MatrixFactorization(_OfRatings, kind="matrix_factorization"):
    """Predicts a rating as the product of `rank` factors of the user and of the item, plus biases.

    It minimises the squared error of the rated pairs, plus `alpha` times the squares of the
    factors and biases. 'als' and 'gradient' count that penalty once, and by default it is 10.
    'als_wr' and 'sgd' count it for each rating, and it is 0.1. Both defaults suit thousands of
    ratings from 1 to 5.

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
        alpha = alpha if self.alpha is None else self.alpha
        penalty = Penalty(alpha, self.method in ("als_wr", "sgd"))
        problem = self._problem(ratings.cells, penalty, self.biases, self.start)
        if self.method == "sgd":
            rounds = solvers.by_sgd(problem, self.learning_rate, alpha, self._order())
        elif self.method == "gradient":
            rounds = solvers.by_gradient(problem)
        else:
            rounds = solvers.alternate(problem, self.cg_steps, False)
        taken = self._run(problem, rounds, self.iterations or most, self.tolerance)
        return ratings.fit(self._learned(problem, taken))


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
            ratings.cells, Penalty(self.alpha, True), self.biases, self.start, LOG
        )
        if self.method == "sgd":
            rounds = solvers.by_sgd(problem, self.learning_rate, self.alpha, self._order())
        else:
            rounds = solvers.by_gradient(problem)
        taken = self._run(problem, rounds, self.iterations, self.tolerance)
        return ratings.fit(self._learned(problem, taken))

    def rating_of(self) -> Predictor:
        return super().rating_of().then(squashed, 1)

    def best_items(self, k: int, left_out: Sparse | None) -> Predictor:
        return super().best_items(k, left_out).then(squashed, 2)


class SvdPlusPlus(_OfRatings, kind="svd_plus_plus"):
    """SVD++: a factorisation by SGD, in which a user's factors also follow from what they rated.

    Each item has a second vector. Those of a user's n items, summed and divided by √n, are added
    to the user's factors. `alpha` is the penalty for each rating.

    Example:
        SELECT describe_model(fit_svd_plus_plus(sym, date, ln(close), rank := 4)) FROM daily
    """

    alpha: NonNegative = 0.05
    iterations: Count = 20

    def learn(self, user: Labels, item: Labels, rating: np.ndarray) -> tuple[Arrays, int] | None:
        if (ratings := Ratings.of(user, item, rating)) is None:
            return None
        problem = self._problem(ratings.cells, Penalty(self.alpha, True), self.biases, self.start)
        traces = padded_rows(*problem.items.vectors.shape)
        steps = self.learning_rate, self.alpha, self._order()
        taken = self._run(problem, solvers.with_history(problem, traces, *steps), self.iterations)
        add_histories(*ratings.cells[:2], traces, problem.users.vectors)
        return ratings.fit(self._learned(problem, taken))


class ImplicitAls(_Factors, kind="implicit_als"):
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
        problem = self._problem(cells, Penalty(self.alpha, False), False, "normal")
        taken = self._run(problem, solvers.alternate(problem, self.cg_steps, True), self.iterations)
        return ratings.fit(self._learned(problem, taken))
