"""Any model of two classes as a model of many."""

import copy
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...labels import Labels
from ..roles import labels_at


class OneVsAll(NamedTuple):
    """A fitted model for each of the classes."""

    classes: pl.Series
    models: list[Any]

    def decision_function(self, X: Any) -> np.ndarray:
        """A column for each class: its model's probability of it, or else that model's score."""
        if hasattr(self.models[0], "predict_proba"):
            return np.column_stack([model.predict_proba(X)[:, -1] for model in self.models])
        return np.column_stack([model.decision_function(X) for model in self.models])

    def predict(self, X: Any) -> np.ndarray:
        """The class whose model is surest, or NaN or None."""
        scores = self.decision_function(X)
        places = np.where(np.isnan(scores).any(axis=1), np.nan, scores.argmax(axis=1))
        return labels_at(self.classes, places).to_numpy()


def one_vs_all(model: Any, X: Any, y: Any, **fit_options: Any) -> OneVsAll:
    """Fit a copy of `model` to tell each class from all the others."""
    labels = Labels.of(y, "the target")
    targets = (
        np.where(labels.codes < 0, np.nan, labels.codes == k) for k in range(len(labels.values))
    )
    return OneVsAll(labels.values, [copy.deepcopy(model).fit(X, t, **fit_options) for t in targets])
