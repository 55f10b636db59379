"""What a model predicts and how it is scored: a number, a class or a cluster."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from ..errors import DataError
from ..labels import Labels
from ..results import Like
from . import scikit
from .methods import model_method, row_method
from .model import Model, weights_of
from .predictors import Predictor, likeliest
from .values import CLASSES, FIRST_CLASS


def _mean(values: np.ndarray, known: np.ndarray, sample_weight: Any) -> float:
    weights = (
        np.ones(len(known)) if sample_weight is None else weights_of(sample_weight, len(known))
    )
    known = known & (weights > 0)
    if not known.any():
        raise DataError("there is nothing to score: no row has a prediction and a target")
    return float(np.average(values[known], weights=weights[known]))


def explained(target: np.ndarray, predicted: np.ndarray, mean: Callable[..., Any]) -> float:
    """R², as scikit-learn's `score` gives it."""
    unexplained = mean(np.square(target - predicted))
    spread = mean(np.square(target - mean(target)))
    return float(1 - unexplained / spread if spread else unexplained == 0)


def labels_at(labels: pl.Series, places: np.ndarray) -> pl.Series:
    """The places are doubles, and NaN gives NULL."""
    return labels.gather(pl.Series(places, nan_to_null=True).cast(pl.Int64))


class Regressor(Model):
    target = np.ndarray
    _estimator_type = "regressor"

    def predict(self, X: Any) -> np.ndarray:
        """A prediction for each row, or NaN."""
        return self.outputs("predictor", X)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² over the rows that have a prediction and a target."""
        predicted = self.predict(X)
        target = self._target(y, len(predicted))
        mean = partial(_mean, known=~np.isnan(target - predicted), sample_weight=sample_weight)
        return explained(target, predicted, mean)


class Classifier(Model):
    """A subclass supplies `probabilities`, and `predictor` only if it has a quicker way."""

    target = Labels
    _estimator_type = "classifier"

    @row_method("predict_proba", [float])
    def probabilities(self) -> Predictor:
        """The probability of each class for one row, in the order of `model_classes`.

        Example:
            SELECT predict_proba(model, [volume])[2] AS chance_of_a_rise
            FROM daily, (SELECT fit_naive_bayes([volume], close > open) AS model FROM daily)
        """
        raise DataError(f"a {self.kind} model gives no probabilities")

    def predictor(self) -> Predictor:
        return self.probabilities().then(likeliest, outputs=1)

    def as_classes(self, labels: pl.Series) -> pl.Series:
        if labels.dtype.is_float() and ((labels != labels.round()) | labels.is_infinite()).any():
            problem = "Unknown label type: the target is continuous"
            raise DataError(f"{problem}. Use a regressor, or turn it into classes")
        return labels

    @model_method("model_classes", [Like(FIRST_CLASS)])
    def classes(self) -> pl.Series:
        """The classes that a classifier was fitted on, in ascending order.

        Example:
            SELECT model_classes(fit_naive_bayes([close], sym)) FROM daily
        """
        return self.fitted.arrays[CLASSES]

    @property
    def classes_(self) -> np.ndarray:
        """The classes of the fit, in ascending order."""
        return self.classes().to_numpy()

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class for each row, or NaN or None."""
        return self.classes_at(self.outputs("predictor", X)[:, 0])

    def classes_at(self, places: np.ndarray) -> np.ndarray:
        if not np.isnan(places).any():
            return self.classes_[places.astype(np.intp)]
        return labels_at(self.classes(), places).to_numpy()

    @scikit.offered_with(probabilities, "gives no probabilities")
    def predict_proba(self, X: Any) -> np.ndarray:
        """A row for each of `X`, with a column for each of `classes_`."""
        return self.outputs("probabilities", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy over the rows that have a prediction and a target."""
        places = self.outputs("predictor", X)[:, 0]
        target = self._target(y, len(places))
        place_of = {x: i for i, x in enumerate(self.classes())}
        expected = np.array([*(place_of.get(x, -1) for x in target.values), np.nan])[target.codes]
        return _mean(places == expected, ~np.isnan(places + expected), sample_weight)


class Clusterer(Model):
    """Its summary must have `clusters`, by which SQL knows that it predicts integers."""

    _estimator_type = "clusterer"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from a data frame, a dict of columns or a matrix."""
        self.labels_ = super().fit(X, y, sample_weight).predict(X)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row, or -1."""
        return np.fmax(self.outputs("predictor", X)[:, 0], -1).astype(np.int32)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and give the cluster of each row."""
        return self.fit(X).labels_
