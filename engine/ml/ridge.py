"""Ridge regression, by the Cholesky factor of the centred Gram matrix."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np

from ..jit import Callback, kernel, part
from ..memory import doubles, words
from ..numerics import cholesky, dot
from ..options import Between
from ..parallel import over_groups
from .estimator import Arrays, Shape
from .model import Regressor
from .predictors import Predictor
from .training import Training

_BLOCK = 256


@Callback
def _predict(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    for row in range(count):
        doubles(out)[row] = doubles(parameters)[1]
    for j in range(width):
        coefficient = doubles(words(parameters)[0])[j]
        for row in range(count):
            doubles(out)[row] += coefficient * doubles(columns)[j * count + row]


class Ridge(Regressor, kind="ridge"):
    """Least squares with the penalty `alpha` · Σ coefficient², as in scikit-learn.

    With `standardize`, the penalty applies to features scaled to unit variance; without it, the
    numbers are scikit-learn's. Coefficients are always in the original units. At `alpha` 0, a
    feature that depends on earlier ones gets the coefficient 0.

    Example:
        SELECT sym, fit_ridge(struct_pack(open, volume), close, alpha := 0.5).r2
        FROM daily GROUP BY sym
    """

    alpha: Annotated[float, Between(0)] = 1.0
    standardize: bool = True
    fit_intercept: bool = True

    summary: ClassVar = {"r2": float}

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        out = np.empty((rows.size, rows.width + 2))
        values = np.column_stack([rows.features, rows.target])
        settings = self.alpha, self.standardize, self.fit_intercept
        over_groups(
            lambda first, last: _solve(values, rows.offsets, first, last, *settings, out),
            rows.offsets,
            out.shape[1] ** 2,
        )
        return [
            {"coefficients": fit[:-2], "intercept": fit[-2], "r2": fit[-1]} if count > 1 else None
            for fit, count in zip(out, np.diff(rows.offsets), strict=True)
        ]

    def shapes(self) -> dict[str, Shape]:
        return {"coefficients": (float, self.width), "intercept": (float,), "r2": (float,)}

    def predictor(self) -> Predictor:
        parameters = self.coef_, self.intercept_
        return Predictor(_predict, parameters, steps=self.width, handles_nulls=True)

    def details(self) -> list[str]:
        terms = [("intercept", self.intercept_), *zip(self.column_names, self.coef_, strict=True)]
        widest = max(len(name) for name, _ in terms)
        return [f"{name:<{widest}} {value: .6g}" for name, value in terms]

    @property
    def coef_(self) -> np.ndarray:
        return self.fitted.arrays["coefficients"]

    @property
    def intercept_(self) -> float:
        return float(self.fitted.arrays["intercept"])


@kernel
def _solve(
    rows: np.ndarray,
    offsets: np.ndarray,
    first: int,
    last: int,
    alpha: float,
    standardize: bool,
    fit_intercept: bool,
    out: np.ndarray,
) -> None:
    """Each row of `out` receives the coefficients, the intercept and R²."""
    width = rows.shape[1] - 1
    for group in range(first, last):
        count = offsets[group + 1] - offsets[group]
        if count < 2:
            continue
        means, scatter = _moments(rows, offsets[group], offsets[group + 1])
        factor = np.empty((width + 1, width + 1))
        for i in range(width + 1):
            for j in range(i + 1):
                factor[i, j] = scatter[i, j] + (
                    0.0 if fit_intercept else count * means[i] * means[j]
                )
            variance = scatter[i, i] / count
            factor[i, i] += alpha * (variance if standardize and variance > 0 else 1.0)
        cholesky(factor)
        offset, unexplained = means[width], scatter[width, width]
        for j in range(width - 1, -1, -1):
            value = factor[width, j]
            for i in range(j + 1, width):
                value -= factor[i, j] * out[group, i]
            coefficient = out[group, j] = value / factor[j, j] if factor[j, j] > 0 else 0.0
            offset -= coefficient * means[j]
            unexplained += coefficient * (coefficient * scatter[j, j] - 2 * scatter[width, j])
            for i in range(j + 1, width):
                unexplained += 2 * coefficient * out[group, i] * scatter[i, j]
        unexplained += 0.0 if fit_intercept else count * offset * offset
        spread = scatter[width, width]
        out[group, width] = offset if fit_intercept else 0.0
        out[group, width + 1] = min(1.0, 1 - unexplained / spread) if spread > 0 else math.nan


@part
def _moments(rows: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns' means, and the lower triangle of their centred cross products."""
    columns = rows.shape[1]
    means, scatter = np.zeros(columns), np.zeros((columns, columns))
    # Summing distances from the first row makes the mean of a constant column exact.
    for row in range(start, stop):
        for j in range(columns):
            means[j] += rows[row, j] - rows[start, j]
    for j in range(columns):
        means[j] = rows[start, j] + means[j] / (stop - start)
    block = np.empty(columns * _BLOCK)
    for first in range(start, stop, _BLOCK):
        count = min(_BLOCK, stop - first)
        for row in range(count):
            for j in range(columns):
                block[j * _BLOCK + row] = rows[first + row, j] - means[j]
        for i in range(columns):
            for j in range(i + 1):
                scatter[i, j] += dot(block, i * _BLOCK, block, j * _BLOCK, count)
    return means, scatter
