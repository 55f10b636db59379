"""Gradient boosting, with XGBoost's second-order gains."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np

from ...options import Between, Level, NonNegative, Seed, Share
from ..class_scores import outputs_for
from ..estimator import Arrays, Shape
from ..losses import CROSS_ENTROPY, LOG, SQUARED
from ..predictors import Predictor, softmax, squashed
from ..training import Training
from .base import (
    BinCount,
    Classifying,
    Depth,
    Leaves,
    Regressing,
    TreeCount,
    TreeModel,
    with_first_class,
)
from .bins import LARGE_BINS
from .gradients import Boosting, advance, boost, derive
from .growing import grow_groups
from .machine import new_record
from .plans import UNLIMITED, Method, Plan
from .records import NEWTON
from .stored import Trees
from .walking import VALUES, add_trees


def complexity(leaves: np.ndarray, gamma: float, reg_lambda: float) -> float:
    """The penalty on a tree whose leaves have those values."""
    return gamma * len(leaves) + reg_lambda * float(np.square(leaves).sum()) / 2


def from_log_odds(predictor: Predictor, classes: int) -> Predictor:
    return with_first_class(predictor.then(squashed), classes)


class _Boosting(TreeModel):
    trees: TreeCount = 100
    max_leaves: Leaves = None
    learning_rate: Share = 0.1
    max_depth: Depth = None
    reg_lambda: NonNegative = 1.0
    gamma: NonNegative = 0.0
    min_leaf_weight: NonNegative = 1e-3
    early_stopping: Annotated[int, Between(1, UNLIMITED)] | None = None
    validation: Level = 0.1
    bins: BinCount = LARGE_BINS
    seed: Seed = 0

    summary: ClassVar = {**TreeModel.summary, "validation_loss": float}
    _fits_gradients = True

    @property
    def depends_on_order(self) -> bool:
        return self.early_stopping is not None

    @property
    def trees_per_round(self) -> int:
        return outputs_for(self.class_count)

    def learn(self, rows: Training) -> Sequence[Arrays]:
        turns = outputs_for(rows.classes)
        results = np.empty((rows.size, turns + 1))
        settings = new_record(
            Boosting,
            loss=CROSS_ENTROPY if turns > 1 else LOG if rows.classes else SQUARED,
            turns=turns,
            learning_rate=self.learning_rate,
            is_second_order=getattr(self, "second_order", True),
            patience=self.early_stopping or 0,
            validation=self.validation,
            results=results,
            derive=derive.address,
            advance=advance.address,
            add_trees=add_trees.address if self.early_stopping else 0,
        )
        plan = Plan(
            NEWTON,
            max_depth=self.max_depth or (UNLIMITED if self.max_leaves else 1),
            max_leaves=self.max_leaves or UNLIMITED,
            min_leaf=self.min_leaf_weight,
            min_gain=self.gamma,
            penalty=self.reg_lambda,
            bins=self.bins,
        )

        def finish(group: int, trees: Trees) -> Arrays:
            arrays = self.stored(trees, validation_loss=results[group, -1])
            return arrays | {"first_scores": results[group, :-1]}

        method = Method(self.declaration.name, boost, settings, self.trees, is_boosted=True)
        rows = rows.shuffled(self.seed) if self.early_stopping else rows
        return grow_groups(rows, plan, method, finish)

    def shapes(self) -> dict[str, Shape]:
        return super().shapes() | {"first_scores": (float, self.trees_per_round)}

    def combined(self) -> Predictor:
        classes, start = self.class_count, self.fitted.arrays["first_scores"]
        scores = self.grown.predictor(VALUES, self.trees_per_round, start)
        if classes > 2:
            return scores.then(softmax)
        return from_log_odds(scores, classes) if classes else scores

    def details(self) -> list[str]:
        trees, scores = self.grown, self.fitted.arrays["first_scores"]
        penalty = complexity(trees.values[trees.is_leaf], self.gamma, self.reg_lambda)
        start = ", ".join(map("{:.6g}".format, scores))
        return [f"starts at {start}; the trees' penalty is {penalty:.6g}", *super().details()]

    @property
    def n_iter_(self) -> int:
        """The rounds that the model kept."""
        return self.grown.size // self.trees_per_round


class BoostingClassifier(_Boosting, Classifying, kind="boosting_classifier"):
    """Gradient boosting of the log loss: `trees` rounds of one tree, or of one for each class.

    Trees are stumps unless `max_leaves` or `max_depth` is given. With gradients and hessians that
    sum to G and H, a leaf is -G/(H + `reg_lambda`), times `learning_rate`. A split must gain more
    than `gamma`, and leave an H of `min_leaf_weight` on each side. Without `second_order`, splits
    heed only the gradients. With `early_stopping`, a random `validation` share of the rows is held
    out; the fit ends when their loss has not fallen for that many rounds, and keeps the best round.

    Example:
        SELECT fit_boosting_classifier(
            struct_pack(sym, open, volume), close > open, max_leaves := 31, early_stopping := 10
        ).validation_loss FROM daily
    """

    second_order: bool = True


class BoostingRegressor(_Boosting, Regressing, kind="boosting_regressor"):
    """Gradient boosting of half the squared error, with the options of `fit_boosting_classifier`.

    Example:
        SELECT sym, fit_boosting_regressor([open, volume], close, max_leaves := 8).leaves
        FROM daily GROUP BY sym
    """
