"""Classifiers that also take sparse vectors, and never make them dense."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from ..arrays import offsets_of, recycled, to_arrow
from ..documents import hashes_of
from ..errors import DataError
from ..jit import Callback
from ..labels import Labels
from ..memory import doubles
from ..results import arrow_type, column_of, nested
from ..sparse_vectors import Vectors, arrays_of, csr, holds_vectors
from .estimator import Arrays, Fitted
from .predictors import Predictor
from .roles import Classifier, labels_at
from .training import LARGEST, Examples, negative_weight, too_large
from .values import CLASSES

# Among the arrays of a fit on lists, which did not say how wide they are.
_IS_OPEN = "is_open"


class SparseRows(NamedTuple):
    """One group's usable rows, as `Training` describes them."""

    features: Any
    target: np.ndarray
    weights: np.ndarray
    classes: int


class SparseClassifier(Classifier):
    """A subclass's `predictor` and `probabilities` take the predictor of scores to start from."""

    takes_sparse = True

    def learn_sparse(self, rows: SparseRows) -> Arrays:
        raise NotImplementedError

    def sparse_scores(self, rows: Any, beyond: np.ndarray) -> np.ndarray:
        """Those of a CSR matrix. `beyond` sums each row's values past the width of the fit."""
        raise NotImplementedError

    def features_of(self, X: Any) -> Any:
        return Vectors.of(X) if holds_vectors(X) else super().features_of(X)

    def fit_groups(self, examples: Examples) -> list[Fitted | None]:
        vectors: Any = examples.features
        if not isinstance(vectors, Vectors):
            return super().fit_groups(examples)
        if vectors.values.shape[1] < 1:
            raise DataError(f"{self.declaration.name} needs at least one feature")
        usable, bounds = _usable(vectors.values, examples), examples.offsets.tolist()
        return [
            self._fit_rows(
                vectors, examples, start + np.flatnonzero(usable[start:end]), end - start
            )
            for start, end in pairwise(bounds)
        ]

    def _fit_rows(
        self, vectors: Vectors, examples: Examples, rows: np.ndarray, given: int
    ) -> Fitted | None:
        if not len(rows) or examples.classes is None:
            return None
        matrix = vectors.take(rows).values
        target, classes = Labels.of_doubles(examples.target[rows], examples.classes).take(
            slice(None)
        )
        weights = examples.weights[rows] if len(examples.weights) else np.ones(len(rows))
        if self.depends_on_order:
            order = np.lexsort((weights, target, _hashes(matrix)))
            matrix, target, weights = matrix[order], target[order], weights[order]
        arrays: Arrays = {CLASSES: self.as_classes(classes)}
        arrays |= self.learn_sparse(SparseRows(matrix, target, weights, len(classes)))
        arrays |= {_IS_OPEN: np.True_} if vectors.is_open else {}
        return Fitted(
            arrays, self.get_params(), None, matrix.shape[1], len(rows), given - len(rows)
        )

    def outputs(self, method: str, X: Any, **options: Any) -> np.ndarray:
        if not holds_vectors(X):
            return super().outputs(method, X, **options)
        model = self.as_fitted()
        scores = model._scores_of(Vectors.of(X))
        if method == "scores":
            return scores
        given = Predictor(_as_given, [], scores.shape[1])
        return getattr(model, method)(given).for_users_rows(None)(scores)

    def _scores_of(self, vectors: Vectors) -> np.ndarray:
        matrix, width = vectors.values, self.fitted.width
        if self.categories:
            raise DataError("the model has features of text, so it takes no sparse vector")
        if matrix.shape[1] != width and not (vectors.is_open or _IS_OPEN in self.fitted.arrays):
            expected = f"{type(self).__name__} is expecting {width} features as input"
            raise DataError(f"X has {matrix.shape[1]} features, but {expected}")
        beyond = np.zeros(matrix.shape[0])
        if matrix.shape[1] > width:
            beyond, matrix = matrix[:, width:].sum(axis=1), matrix[:, :width]
        scores = self.sparse_scores(csr(*arrays_of(matrix), width), beyond)
        scores[np.isnan(beyond)] = math.nan
        return scores

    def predictor_of_columns(self, vectors: pl.Series) -> pa.Array:
        return to_arrow(labels_at(self.classes(), self.outputs("predictor", vectors)[:, 0]))

    def probabilities_of_columns(self, vectors: pl.Series) -> pa.Array:
        return lists_of(self.outputs("probabilities", vectors))


def lists_of(rows: np.ndarray) -> pa.Array:
    """A list for each row of a matrix, or NULL for one that starts with NaN."""
    valid = ~np.isnan(rows[:, 0])
    kept = rows if valid.all() else rows[valid]
    if kept.dtype != float:
        singles, kept = kept, recycled(kept.shape)
        kept[:] = singles
    offsets, numbers = offsets_of(valid * rows.shape[1]), column_of(float, kept.ravel())
    return nested(arrow_type([float]), valid, offsets, children=[numbers])


def _usable(matrix: Any, examples: Examples) -> np.ndarray:
    """As `Examples.usable` chooses them."""

    def rows_with(cells: np.ndarray) -> np.ndarray:
        return matrix.indptr.searchsorted(np.flatnonzero(cells), "right") - 1

    keep, weights = ~np.isnan(examples.target), examples.weights
    keep[rows_with(np.isnan(matrix.data))] = False
    if len(weights):
        if (weights < 0).any():
            raise negative_weight()
        keep &= weights > 0
        if (weights[keep] >= LARGEST).any():
            raise too_large("the weight")
    if keep[rows_with(np.abs(matrix.data) >= LARGEST)].any():
        raise too_large("a sparse vector")
    return keep


def _hashes(matrix: Any) -> np.ndarray:
    offsets, columns, values = arrays_of(matrix)
    return 3 * hashes_of(offsets, columns) + hashes_of(2 * offsets, values.view(np.int32))


@Callback
def _as_given(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    for row in range(count):
        for k in range(width):
            doubles(out)[row * width + k] = doubles(columns)[k * count + row]
