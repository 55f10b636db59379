"""AdaBoost: each tree is grown with more weight on the rows that those before it got wrong."""

import math
from collections.abc import Sequence

import numpy as np

from ...jit import Callback
from ...memory import address_of, atomic_add, doubles, invoke, words
from ..estimator import Arrays
from ..predictors import Predictor, run, softmax
from ..training import Training
from .base import AnyTrees, ClassTrees, Depth, NumberTrees, TreeCount
from .boosting import from_log_odds
from .grower import enter_rows, keep_trees, must_end
from .growing import grow_groups
from .plans import Method
from .records import grower_at, start_at
from .walking import VALUES, VOTES, add_last_tree, add_trees

# A tree without errors is taken to have this much, so that its weight is finite.
_LEAST_ERROR = 1e-10
_LEAST_WEIGHT = 1e-60


class _AdaBoost(AnyTrees):
    trees: TreeCount = 50

    def learn(self, rows: Training) -> Sequence[Arrays]:
        settings = np.array([add_trees.address])
        method = Method(self.declaration.name, _fit, settings, self.trees, is_boosted=True)
        return grow_groups(rows, self.plan(rows), method, lambda _, trees: self.stored(trees))

    @property
    def estimator_weights_(self) -> np.ndarray:
        """Each tree's alpha."""
        return self.grown.factors.copy()


class AdaBoostClassifier(ClassTrees, _AdaBoost, kind="adaboost_classifier"):
    """Discrete AdaBoost (SAMME for K > 2 classes) of up to `trees` trees, by default stumps.

    A tree with weighted error e votes with alpha = ½·ln((K - 1)(1 - e)/e). Boosting stops at a tree
    with no error, or no better than chance. Probabilities are the softmax of twice the votes.

    Example:
        SELECT fit_adaboost_classifier([open, volume], close > open, trees := 20).trees FROM daily
    """

    max_depth: Depth = 1

    def combined(self) -> Predictor:
        trees, classes = self.grown, self.class_count
        if classes > 2:
            return trees.scaled(2 * trees.factors).predictor(VOTES).then(softmax)
        odds = trees.scaled(4 * trees.factors).predictor(VOTES, start=-2 * trees.factors.sum())
        return from_log_odds(odds, classes)


class AdaBoostRegressor(NumberTrees, _AdaBoost, kind="adaboost_regressor"):
    """AdaBoost.R2 with linear loss: the weighted median of up to `trees` trees of reweighted rows.

    Example:
        SELECT fit_adaboost_regressor([open], close, trees := 20).trees FROM daily
    """

    max_depth: Depth = 3

    def combined(self) -> Predictor:
        trees = self.grown
        each = trees.scaled(1.0).predictor(VALUES, trees.size)
        return each.then(_weighted_median, trees.size, trees.factors, outputs=1)


@Callback
def _fit(grower: int, settings: int, group: int, first: int, last: int) -> None:
    g = grower_at(grower, 0)
    examples, rows, outputs, classes = doubles(g.examples), g.rows, g.outputs, max(g.classes, 2)
    losses, whole = np.empty(rows * outputs), 0.0
    for row in range(rows):
        whole += examples[2 * row]
    for tree in range(last):
        enter_rows(g, rows)
        invoke(g.grow, (grower, rows, tree))
        if must_end(g):
            return
        for i in range(len(losses)):
            losses[i] = 0.0
        add_last_tree(g, words(settings)[0], VOTES if g.classes else VALUES, 0, address_of(losses))
        error = worst = 0.0
        for row in range(rows):
            target = examples[2 * row + 1]
            loss = (
                1 - losses[row * outputs + int(target)]
                if outputs > 1
                else abs(losses[row] - target)
            )
            losses[row], error, worst = loss, error + examples[2 * row] * loss, max(worst, loss)
        error = error / whole / worst if worst else 0.0
        odds = (classes - 1) * (1 - error) / max(error, _LEAST_ERROR)
        is_useful = odds > 1 + _LEAST_ERROR
        start_at(g.starts, g.trees - 1).factor = math.log(odds) / 2 if is_useful else 0.0
        if tree and not is_useful:
            keep_trees(g, g.trees - 1)
        if not (is_useful and error):
            atomic_add(g.progress, last - tree)
            return
        total = 0.0
        for row in range(rows):
            examples[2 * row] *= (
                1 + (odds - 1) * losses[row] if g.classes else odds ** (losses[row] / worst)
            )
            total += examples[2 * row]
        for row in range(rows):
            examples[2 * row] = max(examples[2 * row] * (whole / total), _LEAST_WEIGHT)
        atomic_add(g.progress, 1)


@Callback
def _weighted_median(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    trees, weights, half = words(parameters)[1], doubles(words(parameters)[2]), 0.0
    guesses = np.empty((count, trees))
    run(words(parameters)[0], width, columns, count, address_of(guesses))
    for tree in range(trees):
        half += weights[tree] / 2
    for row in range(count):
        # Quickselect, without moving anything: the median is above `low` and at most `high`.
        low, high = -math.inf, math.inf
        for tree in range(trees):
            pivot = guesses[row, tree]
            if low < pivot < high:
                below = 0.0
                for other in range(trees):
                    below += weights[other] * (guesses[row, other] <= pivot)
                low, high = (low, pivot) if below >= half else (pivot, high)
        doubles(out)[row] = high
