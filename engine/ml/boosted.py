"""AdaBoost of any classifier that takes weights. That of trees is compiled, in `trees/`."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..errors import DataError, OptionError
from ..labels import Labels
from .roles import labels_at

_LEAST_ERROR = 1e-10


class Boosted(NamedTuple):
    """Fitted models, which predict places among the classes, and the vote of each."""

    classes: pl.Series
    models: list[Any]
    alphas: np.ndarray

    def predict(self, X: Any, rounds: int | None = None) -> np.ndarray:
        """The class with the most votes of the first `rounds` models, or NaN or None."""
        places = np.array([model.predict(X) for model in self.models[:rounds]], float)
        votes = [self.alphas[:rounds] @ (places == k) for k in range(len(self.classes))]
        best = np.where(np.isnan(places).any(axis=0), np.nan, np.argmax(votes, axis=0))
        return labels_at(self.classes, best).to_numpy()


def adaboost(model: Any, X: Any, y: Any, *, rounds: int = 50) -> Boosted:
    """Fit up to `rounds` copies of `model`, each weighted towards the mistakes of those before.

    It votes and stops as `AdaBoostClassifier` does. The weights have a mean of 1.
    """
    if not isinstance(rounds, int) or rounds < 1:
        raise OptionError(f"rounds must be a whole number from 1 up, not {rounds!r}")
    labels = Labels.of(y, "the target")
    target, others = labels.as_doubles(), max(len(labels.values) - 1, 1)
    weights, models, alphas = np.ones(len(target)), [], []
    for _ in range(rounds):
        fitted = copy.deepcopy(model).fit(X, target, sample_weight=weights)
        misses = np.asarray(fitted.predict(X), float) - target
        is_known, is_wrong = ~np.isnan(misses), np.abs(misses) > 0
        error = weights[is_wrong].sum() / weights[is_known].sum()
        odds = others * (1 - error) / max(error, _LEAST_ERROR)
        if odds <= 1 + _LEAST_ERROR:
            break
        models.append(fitted)
        alphas.append(math.log(odds) / 2)
        if not error:
            break
        weights = np.where(is_wrong, odds * weights, weights)
        weights /= weights[is_known].mean()
    if not models:
        raise DataError(f"{model!r} cannot be boosted: it does no better than chance")
    return Boosted(labels.values, models, np.array(alphas))
