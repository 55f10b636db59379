"""Metrics of predicted classes."""

from typing import Literal

import numpy as np

from ...errors import OptionError
from .declaring import ClassMetric, Label, is_flag, place_of
from .tallies import Tallies

Average = Literal["binary", "macro", "weighted"]


@ClassMetric
def accuracy(tallies: Tallies) -> np.ndarray:
    """The share of rows whose predicted class is the actual one.

    Every metric leaves out rows with a NULL, and is NULL (NaN in Python) where it is undefined.
    Classes can be of any type, and are compared by value.

    Example:
        SELECT sym, accuracy(close > open, volume > 500) FROM daily GROUP BY sym
    """
    return tallies.sum(tallies.hits) / tallies.sum(tallies.actual)


@ClassMetric
def precision_score(
    tallies: Tallies, *, positive: Label = None, average: Average = "binary"
) -> np.ndarray:
    """Of the rows predicted to be of the class `positive`, the share that are.

    That class is true or 1 by default, and must be named if the classes are not flags. With
    `average`, each class is the positive one in turn, and an undefined score counts as 0: 'macro'
    is the plain mean, and 'weighted' weighs by each class's actual rows.

    Example:
        SELECT sym, precision_score(close > open, volume > 500) FROM daily GROUP BY sym
    """
    return _averaged(tallies, tallies.predicted, positive, average)


@ClassMetric
def recall_score(
    tallies: Tallies, *, positive: Label = None, average: Average = "binary"
) -> np.ndarray:
    """Of the rows of the class `positive`, the share that were predicted to be.

    The options are those of `precision_score`.

    Example:
        SELECT recall_score(sign(close - open), sign(volume - 500), positive := -1) FROM daily
    """
    return _averaged(tallies, tallies.actual, positive, average)


@ClassMetric
def f1_score(
    tallies: Tallies, *, positive: Label = None, average: Average = "binary"
) -> np.ndarray:
    """The harmonic mean of precision and recall.

    The options are those of `precision_score`.

    Example:
        SELECT f1_score(sign(close - open), sign(volume - 500), average := 'macro') FROM daily
    """
    return _averaged(tallies, (tallies.actual + tallies.predicted) / 2, positive, average)


def _averaged(tallies: Tallies, tries: np.ndarray, positive: Label, average: Average) -> np.ndarray:
    """Of each class's hits over its `tries`."""
    owner = tallies.owner
    if average != "binary":
        if positive is not None:
            raise OptionError(f"{owner}: give either positive or average := {average!r}")
        weights = tallies.actual if average == "weighted" else np.ones(len(tries))
        scores = np.where(tries > 0, tallies.hits / tries, 0)
        return tallies.sum(weights * scores) / tallies.sum(weights)
    if positive is None and len(tallies.classes) and not is_flag(tallies.classes):
        advice = f"such as positive := {tallies.classes[-1]!r}, or else average := 'macro'"
        raise OptionError(f"{owner} needs to know the positive class, {advice}")
    chosen = tallies.places == place_of(1 if positive is None else positive, tallies.classes, owner)
    return tallies.sum(chosen * tallies.hits) / tallies.sum(chosen * tries)


@ClassMetric
def matthews(tallies: Tallies) -> np.ndarray:
    """Matthews' correlation of the actual and predicted classes, from -1 to 1.

    It is 0 if either never varies, as in scikit-learn.

    Example:
        SELECT sym, matthews(close > open, volume > 500) FROM daily GROUP BY sym
    """
    truths, guesses, rows = tallies.actual, tallies.predicted, tallies.sum(tallies.actual)
    own_rows = rows[tallies.groups]
    agreement = tallies.sum(tallies.hits * own_rows - truths * guesses)
    spread = tallies.sum(truths * (own_rows - truths)) * tallies.sum(guesses * (own_rows - guesses))
    return np.where(spread > 0, agreement / np.sqrt(spread), np.where(rows > 0, 0, np.nan))
