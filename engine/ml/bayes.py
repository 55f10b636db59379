"""Naive Bayes: each class's moments or counts, and the likelihoods that follow from them."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..errors import DataError
from ..jit import Callback, kernel
from ..limits import afford
from ..memory import doubles, words
from ..options import NonNegative, Positive
from ..parallel import over_groups
from ..sparse_vectors import arrays_of, csr
from .estimator import Arrays, Shape
from .optimisers.sparse import moments
from .parts import Means
from .passes import Rows
from .predictors import Predictor, likeliest, softmax
from .sparse_classifier import SparseClassifier, SparseRows
from .training import Training

_KINDS = "gaussian", "multinomial", "bernoulli"
_GAUSSIAN, _MULTINOMIAL, _BERNOULLI = range(3)
# Even without smoothing, a class that is constant in a feature must have a density.
_LEAST_SMOOTHING = 1e-30
# A smaller share of the whole variance is what rounding leaves of none.
_ROUNDING = 1e-24


@Callback
def _log_likelihoods(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    kind, classes, biases = words(parameters)[0], words(parameters)[1], words(parameters)[2]
    factors, means = doubles(words(parameters)[3]), doubles(words(parameters)[4])
    totals = np.empty(count)
    for k in range(classes):
        for row in range(count):
            totals[row] = doubles(biases)[k]
        for j in range(width):
            column = doubles(columns + 8 * j * count)
            factor, mean = factors[k * width + j], means[k * width + j]
            if kind == _GAUSSIAN:
                for row in range(count):
                    totals[row] -= (factor * (column[row] - mean)) ** 2
            elif kind == _MULTINOMIAL:
                for row in range(count):
                    totals[row] += factor * column[row]
            else:
                for row in range(count):
                    totals[row] += factor if column[row] > 0 else 0.0
        for row in range(count):
            doubles(out)[row * classes + k] = totals[row]


def _finest_spreads(means: np.ndarray, variances: np.ndarray, rounding: np.ndarray) -> Any:
    """For a constant class, the least variance or squared gap between constants. For others, 0.

    The whole variance will not do: one far class would blur all the near ones.
    """
    if (varies := variances > rounding).all():
        return 0.0
    gaps = np.diff(np.sort(np.where(varies, np.nan, means), axis=1), axis=1)
    spreads = np.concatenate([variances, gaps**2], axis=1)
    finest = spreads.min(axis=1, keepdims=True, where=spreads > rounding, initial=np.inf)
    return np.where(varies | np.isinf(finest), 0.0, finest)


class NaiveBayes(SparseClassifier, kind="naive_bayes"):
    """A classifier that takes the features to be independent within each class.

    `kind` says what they are: normal numbers ('gaussian'), counts ('multinomial') or flags that
    are set when above 0 ('bernoulli'). Priors are the classes' shares of the weight. `alpha` is
    added to each count, and the multinomial keeps one more slot for unknown words. Each variance
    grows by `var_smoothing` times that feature's variance over all rows, so units do not matter.
    A class that is constant there also gets √`var_smoothing` times the finest spread of the others.
    The features can be a sparse vector. For one of words, choose 'multinomial' or 'bernoulli'.

    Example:
        SELECT sym, describe_model(fit_naive_bayes(struct_pack(open, volume), close > open))
        FROM daily GROUP BY sym
    """

    # On the class, `kind` stays the model's name.
    kind: Literal["gaussian", "multinomial", "bernoulli"] = "gaussian"  # pyright: ignore
    alpha: Positive = 1.0
    var_smoothing: NonNegative = 1e-9

    takes_weights = True

    @property
    def takes_passes(self) -> bool:
        return True

    def learn(self, rows: Rows) -> Sequence[Arrays | None]:
        return self._fits(*rows.summed(self._means, Means.pooled))

    def _means(self, rows: Training) -> Means:
        kind, shape = _KINDS.index(self.kind), (rows.size, rows.classes, rows.width)
        self._check(rows.features, shape)
        out = Means(np.zeros(shape[:2]), np.zeros(shape), np.zeros(shape))
        given = kind, rows.features, rows.target, rows.weights, rows.offsets
        over_groups(lambda a, b: _moments(*given, a, b, *out), rows.offsets, 2 * rows.width)
        return out

    def learn_sparse(self, rows: SparseRows) -> Arrays:
        self._check(rows.features.data, (2, rows.classes, rows.features.shape[1]))
        found = moments(rows._replace(features=self._as_seen(rows.features)))
        return self._fits(*(x[None] for x in found))[0]

    def _check(self, values: np.ndarray, shape: tuple[int, int, int]) -> None:
        if self.kind == "multinomial" and values.min(initial=0) < 0:
            raise DataError("Negative values in data: multinomial naive Bayes takes counts")
        job = f"naive Bayes of {shape[1]:,} classes and {shape[2]:,} features"
        afford(32 * math.prod(shape), job, "use fewer")

    def _as_seen(self, rows: Any) -> Any:
        if self.kind != "bernoulli":
            return rows
        offsets, columns, values = arrays_of(rows)
        return csr(offsets, columns, np.heaviside(values, 0), rows.shape[1])

    def _fits(self, weights: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> list[Arrays]:
        kind = _KINDS.index(self.kind)
        priors, weights = weights / weights.sum(axis=1, keepdims=True), weights[..., None]
        if kind == _GAUSSIAN:
            learned = {"means": means, "variances": self._smoothed(priors, means, spreads)}
        elif kind == _MULTINOMIAL:
            counts = means * weights + self.alpha
            totals = counts.sum(axis=2, keepdims=True) + self.alpha
            learned = {"chances": counts / totals, "unknown": self.alpha / totals[..., 0]}
        else:
            flagged = np.stack([means, np.maximum(1 - means, 0)])
            chances = (flagged * weights + self.alpha) / (weights + 2 * self.alpha)
            # Beside a tiny alpha, 1 - chance would round to 0.
            learned = {"chances": chances[0], "complements": chances[1]}
        learned["priors"] = priors
        return [{name: x[group] for name, x in learned.items()} for group in range(len(priors))]

    def _smoothed(self, priors: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        shares, gaps = priors[..., None], means - means[:, :1]
        gaps -= (shares * gaps).sum(axis=1, keepdims=True)
        overall = (shares * (variances + gaps**2)).sum(axis=1, keepdims=True)
        finest = _finest_spreads(means, variances, _ROUNDING * overall)
        share = max(self.var_smoothing, _LEAST_SMOOTHING)
        return variances + share * overall + math.sqrt(self.var_smoothing) * finest

    def shapes(self) -> dict[str, Shape]:
        tables = [("means", "variances"), ("chances",), ("chances", "complements")]
        classes = len(self.classes())
        shapes = dict.fromkeys(tables[_KINDS.index(self.kind)], (float, classes, self.width))
        own = ["priors", "unknown"] if self.kind == "multinomial" else ["priors"]
        return {**dict.fromkeys(own, (float, classes)), **shapes}

    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        arrays, kind = self.fitted.arrays, _KINDS.index(self.kind)
        biases = np.log(self.class_prior_)
        if kind == _GAUSSIAN:
            # A feature that never varies tells nothing.
            varies = (self.var_ > 0).all(axis=0)
            deviations = np.sqrt(2 * np.where(varies, self.var_, 1))
            factors, biases = varies / deviations, biases - np.log(deviations).sum(axis=1)
        else:
            factors = self.feature_log_prob_
        if kind == _BERNOULLI:
            unset = np.log(arrays["complements"])
            factors, biases = factors - unset, biases + unset.sum(axis=1)
        return biases, factors

    def sparse_scores(self, rows: Any, beyond: np.ndarray) -> np.ndarray:
        biases, factors = self._terms()
        if self.kind == "gaussian":
            squares, means = factors**2, self.theta_
            gains = rows @ (2 * squares * means).T - rows.power(2) @ squares.T
            return gains + biases - (squares * means**2).sum(axis=1)
        scores = self._as_seen(rows) @ factors.T + biases
        if self.kind == "multinomial":
            scores += np.outer(beyond, np.log(self.fitted.arrays["unknown"]))
        return scores

    def _scores(self) -> Predictor:
        (biases, factors), kind = self._terms(), _KINDS.index(self.kind)
        parameters = kind, len(biases), biases, factors, self.fitted.arrays.get("means", factors)
        return Predictor(_log_likelihoods, parameters, len(biases), steps=factors.size)

    def probabilities(self, scores: Predictor | None = None) -> Predictor:
        return (scores or self._scores()).then(softmax)

    def predictor(self, scores: Predictor | None = None) -> Predictor:
        return (scores or self._scores()).then(likeliest, outputs=1)

    def details(self) -> list[str]:
        arrays, lines = self.fitted.arrays, []
        for k, label in enumerate(self.classes()):
            lines.append(f"{label}: prior {self.class_prior_[k]:.6g}")
            for j, name in enumerate(self.column_names):
                lines.append(
                    f"  {name}: mean {self.theta_[k, j]:.6g}, variance {self.var_[k, j]:.6g}"
                    if "means" in arrays
                    else f"  {name}: chance {arrays['chances'][k, j]:.6g}"
                )
        return lines

    def _table(self, name: str) -> np.ndarray:
        if name not in self.fitted.arrays:
            raise AttributeError(f"this kind of naive Bayes has no {name}")
        return self.fitted.arrays[name]

    @property
    def class_prior_(self) -> np.ndarray:
        """The prior probability of each of `classes_`."""
        return self._table("priors")

    @property
    def theta_(self) -> np.ndarray:
        """Each feature's mean, with a row for each class."""
        return self._table("means")

    @property
    def var_(self) -> np.ndarray:
        """Each feature's variance, with a row for each class."""
        return self._table("variances")

    @property
    def feature_log_prob_(self) -> np.ndarray:
        """The log of each feature's probability, with a row for each class."""
        return np.log(self._table("chances"))


@kernel
def _moments(
    kind: int,
    rows: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    first: int,
    last: int,
    totals: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Each class's weight, its means and, for the Gaussian, its variances."""
    classes, width = means.shape[1:]
    # Summing gaps from a class's first row makes the mean of a constant feature exact.
    origins = np.zeros((classes, width))
    for group in range(first, last):
        for row in range(offsets[group], offsets[group + 1]):
            k, weight = int(target[row]), weights[row]
            for j in range(width if kind == _GAUSSIAN and not totals[group, k] else 0):
                origins[k, j] = rows[row, j]
            totals[group, k] += weight
            if kind == _BERNOULLI:
                for j in range(width):
                    means[group, k, j] += weight if rows[row, j] > 0 else 0.0
            else:
                for j in range(width):
                    means[group, k, j] += weight * (rows[row, j] - origins[k, j])
        for k in range(classes):
            for j in range(width):
                means[group, k, j] = origins[k, j] + means[group, k, j] / totals[group, k]
        for row in range(offsets[group], offsets[group + 1] if kind == _GAUSSIAN else 0):
            k = int(target[row])
            share = weights[row] / totals[group, k]
            for j in range(width):
                variances[group, k, j] += share * (rows[row, j] - means[group, k, j]) ** 2
