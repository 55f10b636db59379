"""From a predictor of scores to one of probabilities, or of the winning class."""

import math

import numpy as np

from ..jit import Callback
from ..memory import address_of, doubles, words
from .losses import CROSS_ENTROPY, LOG, loss_value, sigmoid, softmax
from .predictors import Predictor, likeliest, run


def outputs_for(classes: int) -> int:
    """Two classes need only the score of the second."""
    return classes if classes > 2 else 1


def probabilities_of(scores: Predictor, classes: int, loss: int) -> Predictor:
    """Under cross-entropy by softmax, and otherwise by sigmoids that are scaled to sum to 1."""
    return scores.then(_chances, classes, loss, outputs=classes, handles_nulls=False)


def winner_of(scores: Predictor, classes: int) -> Predictor:
    if classes > 2:
        return scores.then(likeliest, outputs=1)
    return scores.then(_by_sign, float(classes - 1))


@Callback
def _chances(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    inner, classes, loss = words(parameters)[0], words(parameters)[1], words(parameters)[2]
    if classes <= 2:
        scores = np.empty(count)
        run(inner, width, columns, count, address_of(scores))
        for row in range(count if classes == 2 else 0):
            score = scores[row]
            doubles(out)[2 * row], doubles(out)[2 * row + 1] = sigmoid(-score), sigmoid(score)
        for row in range(count if classes == 1 else 0):
            doubles(out)[row] = 1.0
        return
    run(inner, width, columns, count, out)
    # By logarithms, since every sigmoid could underflow.
    for i in range(0 if loss == CROSS_ENTROPY else count * classes):
        doubles(out)[i] = -loss_value(LOG, doubles(out)[i], 1.0)
    for row in range(count):
        softmax(out + 8 * row * classes, classes, 1)


@Callback
def _by_sign(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    run(words(parameters)[0], width, columns, count, out)
    second = doubles(parameters)[1]
    for row in range(count):
        score = doubles(out)[row]
        doubles(out)[row] = second if score > 0 else 0.0 if score <= 0 else math.nan
