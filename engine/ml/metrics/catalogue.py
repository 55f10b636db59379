"""The metrics by name, for whatever chooses between models."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from .classes import accuracy, f1_score, matthews, precision_score, recall_score
from .numbers import mae, mse, r2, rmse
from .probabilities import auc, log_loss


class Metric(NamedTuple):
    # Of the actual values and the predictions. It gives NaN where it is undefined.
    function: Callable[..., float]
    # Probabilities are those of `predict_proba`, and the others those of `predict`.
    takes: Literal["classes", "probabilities", "numbers"]
    higher_is_better: bool


METRICS = {
    metric.function.__name__: metric
    for metric in [
        *(Metric(f, "classes", True) for f in (accuracy, precision_score, recall_score)),
        *(Metric(f, "classes", True) for f in (f1_score, matthews)),
        Metric(auc, "probabilities", True),
        Metric(log_loss, "probabilities", False),
        *(Metric(f, "numbers", False) for f in (mse, rmse, mae)),
        Metric(r2, "numbers", True),
    ]
}
