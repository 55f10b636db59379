"""Logistic regression and the perceptron."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from ...errors import OptionError
from ...jit import Callback, part
from ...memory import doubles, invoke
from ...numerics import DEPENDENT
from ...options import NonNegative, Positive, Seed, Share
from ..class_scores import outputs_for, probabilities_of, winner_of
from ..estimator import Arrays, Shape
from ..losses import CROSS_ENTROPY, LOG, PERCEPTRON
from ..optimisers.batches import add_linear_row, weights_of
from ..optimisers.driver import (
    BatchSize,
    Iterations,
    Momentum,
    Objective,
    Optima,
    Settings,
    optimise,
)
from ..optimisers.history import Optimised
from ..optimisers.parted import optimise_by_passes
from ..optimisers.runs import run_at
from ..optimisers.search import NO_COST
from ..optimisers.sparse import optimise_sparse
from ..passes import Rows
from ..predictors import Predictor
from ..products import add_inner_products, multiply, padded
from ..roles import Classifier
from ..sparse_classifier import SparseClassifier, SparseRows
from ..training import Examples, Training, spread_width
from .terms import LinearModel

_BLOCK_ROWS = 512
# With more parameters, a Hessian costs more than the steps that it saves.
_MOST_FOR_NEWTON = 128


@Callback
def _add_block(address: int) -> None:
    run = run_at(address)
    shape, count, stride = (run.outputs, run.width + 1), padded(run.rows), run.stride
    scores, curvatures = run.scratch, run.scratch + 8 * run.outputs * stride
    multiply(run.point, shape[1], 1, shape, run.block, scores, count, stride)
    invoke(run.add_losses, (address, scores, curvatures))
    add_inner_products(scores, run.block, shape, count, stride, run.gradient, shape[1], False)
    for k in range(run.outputs if run.hessian else 0):
        for other in range(0 if run.loss == CROSS_ENTROPY else k, k + 1):
            _add_hessian(run, curvatures, k, other)


@part
def _add_hessian(run: Any, curvatures: int, k: int, other: int) -> None:
    """The part that belongs to the terms of two outputs."""
    terms, count, stride = run.width + 1, padded(run.rows), run.stride
    factors, weighted = doubles(curvatures + 8 * k * stride), curvatures + 8 * run.outputs * stride
    if run.loss == CROSS_ENTROPY:
        chances, others = factors, doubles(curvatures + 8 * other * stride)
        factors, weights = doubles(run.scratch), weights_of(run)
        for row in range(count):
            factors[row] = weights[row] * chances[row] * ((k == other) - others[row])
    for j in range(terms):
        source, target = doubles(run.block + 8 * j * stride), doubles(weighted + 8 * j * stride)
        for row in range(count):
            target[row] = factors[row] * source[row]
    out = run.hessian + 8 * terms * (k * run.size + other)
    add_inner_products(
        weighted, run.block, (terms, terms), count, stride, out, run.size, k == other
    )


def _hessians(
    centres: np.ndarray, scales: np.ndarray, one: float, points: np.ndarray, rows: Training
) -> np.ndarray:
    """That of the log loss, at each output's point."""
    scaled = (rows.features - centres) * scales
    design = np.column_stack([scaled, np.full(len(scaled), one)])
    odds = (np.exp(-np.abs(design @ point)) for point in points)
    return np.array([(design.T * (rows.weights * x / (1 + x) ** 2)) @ design for x in odds])


def _is_small(classes: int, width: int) -> bool:
    return outputs_for(classes) * (width + 1) <= _MOST_FOR_NEWTON


def linear_objective(name: str, loss: int, outputs: int, width: int) -> Objective:
    """The parameters are each output's coefficients, and then its intercept."""
    penalised = np.tile(np.append(np.ones(width), 0.0), outputs)
    starts, scratch = np.zeros((1, len(penalised))), 2 * outputs + width + 1
    parts = _add_block, np.empty(0), loss, outputs, starts, penalised, _BLOCK_ROWS, scratch
    return Objective(name, *parts, add_row=None if loss == CROSS_ENTROPY else add_linear_row)


class _LinearClassifier(Optimised, LinearModel, Classifier):
    takes_weights = True

    def _optimised(self, rows: Rows, loss: int, settings: Settings) -> tuple[Optima, list[Any]]:
        outputs = outputs_for(rows.classes)
        objective = partial(linear_objective, self.declaration.name, loss, outputs, rows.width)
        if isinstance(rows, Training):
            found = optimise(objective(), settings, rows)
        else:
            found = optimise_by_passes(objective, settings, rows)
        return found, self._fits(found, loss, outputs)

    def _fits(self, found: Optima, loss: int, outputs: int) -> list[Arrays]:
        groups = len(found.points)
        terms = np.roll(found.in_users_units(found.points.reshape(groups, outputs, -1)), 1, -1)
        if loss == CROSS_ENTROPY:
            terms[..., 0] -= terms[..., 0].mean(axis=1, keepdims=True)
        last_costs = found.costs[np.arange(groups), found.iterations - 1]
        converged = found.converged & (last_costs >= NO_COST if loss != PERCEPTRON else True)
        fits = zip(terms, found.costs, found.iterations.tolist(), converged, strict=True)
        return [
            {"terms": terms, **self.history_arrays(costs[:count], has_converged)}
            for terms, costs, count, has_converged in fits
        ]

    def shapes(self) -> dict[str, Shape]:
        terms = float, outputs_for(len(self.classes())), self.width + 1
        return super().shapes() | dict.fromkeys(
            {"terms", *({"errors"} & self.fitted.arrays.keys())}, terms
        )

    def output_names(self) -> list[str | None]:
        return self.classes().cast(str).to_list()[-len(self.coef_) :]

    def predictor(self, scores: Predictor | None = None) -> Predictor:
        return winner_of(scores or self.scores(), len(self.classes()))

    def decision_function(self, X: Any) -> np.ndarray:
        """The score of each class for each row; with two classes, only that of the second."""
        scores = self.outputs("scores", X)
        return scores if scores.shape[1] > 1 else scores[:, 0]

    @property
    def coef_(self) -> np.ndarray:
        """A row for each linear score, with a coefficient for each feature."""
        return self.fitted.arrays["terms"][:, 1:]

    @property
    def intercept_(self) -> np.ndarray:
        """One for each row of `coef_`."""
        return self.fitted.arrays["terms"][:, 0]


class Logistic(_LinearClassifier, SparseClassifier, kind="logistic"):
    """Logistic regression. `alpha` is scikit-learn's 1/C, and `l1_ratio` the share of L1 in it.

    Three or more classes share a softmax, or each is told from all the others. `standardize` is as
    for ridge. The optimiser 'auto' is Newton's method up to 128 parameters, and then L-BFGS. The
    descents take `learning_rate` and `batch_size`, which by default is all the rows.
    The features can be a sparse vector, for which 'auto' is L-BFGS.

    Example:
        SELECT sym, coefficients(fit_logistic(struct_pack(volume), close > open, alpha := 0))
        FROM daily GROUP BY sym
    """

    alpha: NonNegative = 1.0
    l1_ratio: Share = 0.0
    standardize: bool = True
    fit_intercept: bool = True
    multiclass: Literal["softmax", "one_vs_all"] = "softmax"
    optimizer: Literal["auto", "newton", "lbfgs", "descent", "momentum", "adagrad", "adam"] = "auto"
    iterations: Iterations = 1000
    tolerance: NonNegative = 1e-8
    learning_rate: Positive = 0.1
    batch_size: BatchSize | None = None
    momentum: Momentum = 0.9
    seed: Seed = 0

    def arranged(self, batch: Examples) -> Examples:
        """Sorting would add half to a small model's time, and rounding has few steps to grow in."""
        assert batch.classes is not None
        width = spread_width(batch.features.values.shape[1], batch.features.categories)
        is_quick = self.batch_size is None and _is_small(len(batch.classes), width)
        return batch if is_quick else super().arranged(batch)

    def check_options(self) -> None:
        if self.batch_size is not None and self.optimizer in ("auto", "newton", "lbfgs"):
            raise OptionError(
                "fit_logistic: batch_size needs a descent, such as optimizer := 'adam'"
            )

    def _loss(self, classes: int) -> int:
        return CROSS_ENTROPY if classes > 2 and self.multiclass == "softmax" else LOG

    @property
    def takes_passes(self) -> bool:
        return self.batch_size is None

    def learn(self, rows: Rows) -> Sequence[Arrays | None]:
        best = "newton" if _is_small(rows.classes, rows.width) else "lbfgs"
        chosen, loss = {"auto": best}.get(self.optimizer, self.optimizer), self._loss(rows.classes)
        found, fits = self._optimised(rows, loss, Settings.of(self, optimizer=chosen))
        for group, fit in enumerate(fits if self.alpha == 0 and loss == LOG else ()):
            if fit["converged"]:
                fit["errors"] = self._standard_errors(rows, found, group)
        return fits

    def learn_sparse(self, rows: SparseRows) -> Arrays:
        if self.optimizer == "newton":
            raise OptionError("fit_logistic: Newton's method takes no sparse vectors: use 'lbfgs'")
        chosen = {"auto": "lbfgs"}.get(self.optimizer, self.optimizer)
        loss, outputs = self._loss(rows.classes), outputs_for(rows.classes)
        settings = Settings.of(self, optimizer=chosen)
        found = optimise_sparse(self.declaration.name, loss, outputs, settings, rows)
        return self._fits(found, loss, outputs)[0]

    def sparse_scores(self, rows: Any, beyond: np.ndarray) -> np.ndarray:
        return np.column_stack([rows @ slopes for slopes in self.coef_]) + self.intercept_

    def _standard_errors(self, rows: Rows, found: Optima, group: int) -> np.ndarray:
        """From the inverse of the Hessian. NaN if the features are collinear."""
        centres, scales = found.centres[group], found.scales[group]
        points = found.points[group].reshape(-1, rows.width + 1)
        if isinstance(rows, Training):
            rows = rows.between(*rows.offsets[group : group + 2])
        step = partial(_hessians, centres, scales, float(self.fit_intercept), points)
        # Each row gives a term in the users' units, from the parameters.
        terms = np.vstack([np.append(-centres * scales, 1), np.diag(np.append(scales, 0))[:-1]])
        errors = []
        for hessian in rows.summed(step, np.add):
            sizes = np.sqrt(np.diag(hessian))
            used = sizes > 0
            values, axes = np.linalg.eigh(
                hessian[used][:, used] / np.outer(sizes[used], sizes[used])
            )
            values = np.where(values > DEPENDENT, values, np.nan)
            errors.append(np.sqrt(np.square(terms[:, used] / sizes[used] @ axes) @ (1 / values)))
        return np.where(errors, errors, np.nan)

    def probabilities(self, scores: Predictor | None = None) -> Predictor:
        classes = len(self.classes())
        return probabilities_of(scores or self.scores(), classes, self._loss(classes))


class Perceptron(_LinearClassifier, kind="perceptron"):
    """Rosenblatt's perceptron: each mistaken row is added to the weights, or taken from them.

    Three or more classes are each told from all the others. It stops once ten epochs in a row
    have improved on the best by less than `tolerance`, and it gives no probabilities.

    Example:
        SELECT describe_model(fit_perceptron(struct_pack(open, close), close > open)) FROM daily
    """

    alpha: NonNegative = 0.0
    l1_ratio: Share = 0.0
    standardize: bool = True
    fit_intercept: bool = True
    iterations: Iterations = 1000
    tolerance: NonNegative = 1e-2
    seed: Seed = 0

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        settings = Settings.of(self, optimizer="descent", batch_size=1, learning_rate=1.0)
        return self._optimised(rows, PERCEPTRON, settings)[1]
