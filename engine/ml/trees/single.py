"""One decision tree."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np

from ...options import Between, NonNegative
from ..estimator import Arrays
from ..predictors import Predictor
from ..training import Training
from .bagging import bag
from .base import AnyTrees, ClassTrees, NumberTrees, TreeModel, with_first_class
from .pruning import pruned_by_cost, pruned_pessimistically, validated_alpha
from .stored import Trees
from .walking import VALUES


class _Tree(AnyTrees):
    ccp_alpha: NonNegative | Literal["cv"] = 0.0
    folds: Annotated[int, Between(2, 1000)] = 5

    summary: ClassVar = {**TreeModel.summary, "ccp_alpha": float}

    def learn(self, rows: Training) -> Sequence[Arrays]:
        name, plan, others = self.declaration.name, self.plan(rows), []
        if self.ccp_alpha == "cv":
            rows = rows.shuffled(self.seed)
            others = bag(name, rows, plan, lambda _, trees, __: trees, self.folds, folds=self.folds)

        def finish(group: int, tree: Trees, _: np.ndarray) -> Arrays:
            if (alpha := self.ccp_alpha) == "cv":
                own = slice(*rows.offsets[group : group + 2])
                held = rows.features[own], rows.target[own], rows.weights[own]
                power = 1 if self.impurity == "absolute_error" else 2
                alpha = validated_alpha(tree, others[group], *held, rows.classes > 0, power)
            tree = pruned_by_cost(tree, alpha) if alpha else tree
            return self.stored(self._pruned_further(tree), ccp_alpha=alpha)

        return bag(name, rows, plan, finish)

    def _pruned_further(self, tree: Trees) -> Trees:
        return tree

    def combined(self) -> Predictor:
        return with_first_class(self.grown.predictor(VALUES), self.class_count)

    @property
    def ccp_alpha_(self) -> float:
        """The cost of a leaf by which the tree was pruned."""
        return float(self.fitted.arrays["ccp_alpha"])


class TreeClassifier(ClassTrees, _Tree, kind="tree_classifier"):
    """A decision tree of classes, by CART, ID3, C4.5 or THAID. It takes text and NULLs.

    `impurity` overrides the algorithm's own. A split must gain more than `min_gain`, and is sought
    among `max_features` features: a count, a share or a rule. With `max_leaves`, the best splits
    come first. `ccp_alpha` prunes by cost-complexity, and 'cv' chooses it by `folds` folds.
    `pessimistic_z` prunes by the upper Wilson bound of each node's error.

    Example:
        SELECT describe_model(fit_tree_classifier(struct_pack(close, volume), sym, max_depth := 2))
        FROM daily
    """

    pessimistic_z: Annotated[float, Between(0, 100, exclusive=True)] | None = None

    @property
    def depends_on_order(self) -> bool:
        return self.ccp_alpha == "cv"

    def _pruned_further(self, tree: Trees) -> Trees:
        return pruned_pessimistically(tree, self.pessimistic_z) if self.pessimistic_z else tree


class TreeRegressor(NumberTrees, _Tree, kind="tree_regressor"):
    """A decision tree of numbers, with the options of `fit_tree_classifier`.

    A leaf gives its mean, or its median if `impurity` is 'absolute_error'.

    Example:
        SELECT sym, fit_tree_regressor(struct_pack(open), close, min_leaf := 20).leaves
        FROM daily GROUP BY sym
    """
