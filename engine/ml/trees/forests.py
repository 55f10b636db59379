"""Averages of many trees: bagging, random forests and completely random forests."""

import math
from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from ...options import Seed
from ..estimator import Arrays
from ..predictors import Predictor
from ..roles import explained
from ..training import Training
from .bagging import bag
from .base import (
    AnyTrees,
    BinCount,
    Classifying,
    ClassTrees,
    Depth,
    FeatureCount,
    MinSplit,
    NumberTrees,
    Regressing,
    TreeCount,
    TreeModel,
    with_first_class,
)
from .plans import UNLIMITED, Plan
from .pruning import likeliest_classes
from .records import RANDOM
from .stored import Trees
from .walking import VALUES, VOTES

COMPLETELY_RANDOM = Plan(number_rule=RANDOM, category_rule=RANDOM, features_tried=1)


def averaged(trees: Trees, classes: int, mode: int = VALUES) -> Predictor:
    return with_first_class(trees.predictor(mode, divisor=trees.size), classes)


def score_of(means: np.ndarray, target: np.ndarray, weights: np.ndarray, classes: int) -> float:
    """The accuracy or R² of the rows that have means."""
    if not (is_known := ~np.isnan(means[:, 0])).any():
        return math.nan
    means, target, weights = means[is_known], target[is_known], weights[is_known]
    if classes:
        return float(np.average(likeliest_classes(means) == target, weights=weights))
    return explained(target, means[:, 0], partial(np.average, weights=weights))


class _Bagged(AnyTrees):
    trees: TreeCount = 100

    summary: ClassVar = {**TreeModel.summary, "oob_score": float}

    @property
    def _mode(self) -> int:
        return VALUES

    def learn(self, rows: Training) -> Sequence[Arrays]:
        def finish(group: int, trees: Trees, seen: np.ndarray) -> Arrays:
            own = slice(*rows.offsets[group : group + 2])
            means = trees.means_of_unseen(rows.features[own], seen, self._mode)
            score = score_of(means, rows.target[own], rows.weights[own], rows.classes)
            return self.stored(trees, oob_score=score)

        return bag(self.declaration.name, rows, self.plan(rows), finish, self.trees, bootstrap=True)

    def combined(self) -> Predictor:
        return averaged(self.grown, self.class_count, self._mode)

    @property
    def oob_score_(self) -> float:
        """The score on the rows that each tree was not given."""
        return float(self.fitted.arrays["oob_score"])


class BaggingClassifier(ClassTrees, _Bagged, kind="bagging_classifier"):
    """`trees` trees as of `fit_tree_classifier`, each on n rows drawn with replacement.

    It averages their probabilities, or counts their votes if `voting` is 'hard'. `oob_score` is
    the accuracy on each row of the trees that did not draw it.

    Example:
        SELECT fit_bagging_classifier([close], sym, trees := 9, max_depth := 6).oob_score FROM daily
    """

    voting: Literal["soft", "hard"] = "soft"

    @property
    def _mode(self) -> int:
        return VOTES if self.voting == "hard" else VALUES


class BaggingRegressor(NumberTrees, _Bagged, kind="bagging_regressor"):
    """The mean of `trees` trees, each on n rows drawn with replacement. `oob_score` is an R².

    Example:
        SELECT fit_bagging_regressor([open], close, trees := 10).oob_score FROM daily
    """


class ForestClassifier(BaggingClassifier, kind="forest_classifier"):
    """A random forest: `fit_bagging_classifier` that tries √p of the p features at each node.

    Example:
        SELECT fit_forest_classifier([open, volume], close > open, trees := 10).oob_score FROM daily
    """

    max_features: FeatureCount = "sqrt"


class ForestRegressor(BaggingRegressor, kind="forest_regressor"):
    """A random forest: `fit_bagging_regressor` that tries a third of the features at each node.

    Example:
        SELECT fit_forest_regressor(struct_pack(sym, open), close, trees := 10).oob_score FROM daily
    """

    max_features: FeatureCount = "third"


class _CompletelyRandom(TreeModel):
    trees: TreeCount = 100
    max_depth: Depth = None
    min_split: MinSplit = 10
    bins: BinCount | None = None
    seed: Seed = 0

    def learn(self, rows: Training) -> Sequence[Arrays]:
        limits = {"max_depth": self.max_depth or UNLIMITED, "min_split": self.min_split}
        plan = COMPLETELY_RANDOM._replace(**limits, bins=self.bins, seed=self.seed)
        name = self.declaration.name
        return bag(name, rows, plan, lambda _, trees, __: self.stored(trees), self.trees)

    def combined(self) -> Predictor:
        return averaged(self.grown, self.class_count)


class CompletelyRandomForestClassifier(
    _CompletelyRandom, Classifying, kind="completely_random_forest_classifier"
):
    """The mean of `trees` trees on all rows, which split a random feature at a random place.

    Each grows until its nodes are pure, or have fewer than `min_split` rows.

    Example:
        SELECT fit_completely_random_forest_classifier([open], close > open, trees := 10).leaves
        FROM daily
    """


class CompletelyRandomForestRegressor(
    _CompletelyRandom, Regressing, kind="completely_random_forest_regressor"
):
    """As `fit_completely_random_forest_classifier`, for numbers.

    Example:
        SELECT fit_completely_random_forest_regressor([open], close, trees := 10).leaves FROM daily
    """
