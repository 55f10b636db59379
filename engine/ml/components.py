"""Fewer features, along the directions in which the rows vary most."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from ..arrays import as_array
from ..errors import DataError, Error
from ..jit import Callback, kernel
from ..limits import afford
from ..memory import address_of, doubles, words
from ..options import Between
from ..parallel import parallel_map, stop_flag
from ..transposing import as_columns
from .estimator import Arrays, Shape
from .predictors import Predictor
from .products import add_inner_products, fill, multiply, padded, stride_for
from .training import Training
from .transformers import Transformer

_CELLS_AT_ONCE, _PARTS_PER_TASK, _SAMPLE = 1 << 16, 8, 64
# Products of the features lose half the digits of a singular value this far below the first.
_WEAKEST = 1e-4
# With more features, BLAS repays the copy that it needs.
_NARROW, _BLOCK = 48, 160
# The rows and their gaps stay in the first cache, for up to about 20 features.
_PROJECTED = 88


class _Spread(NamedTuple):
    means: np.ndarray
    variances: np.ndarray
    # Those of the centred features, summed. Few rows are decomposed without them.
    products: np.ndarray | None


class _Projection(Transformer):
    components: Annotated[int, Between(1, 100_000)] | None = None

    summary: ClassVar = {"explained": float}

    def frame(self, spread: _Spread) -> tuple[np.ndarray, np.ndarray]:
        """The centres and the scales."""
        return np.zeros(spread.means.shape), np.ones(spread.means.shape)

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        name, width = self.declaration.name, rows.width
        if (self.components or 0) > width:
            problem = f"components is {self.components}, above the features (n_features={width})"
            raise DataError(f"{name}: {problem}")
        size = 64 * width * min(width, int(rows.counts.max()))
        afford(size, f"{name} of {width:,} features", "use fewer features")

        def fit(x: np.ndarray) -> Arrays | None:
            if len(x) < max(self.components or 0, 2):
                return None
            centres, scales = self.frame(spread := _spread_of(x))
            values, axes = _decomposed(x, spread, centres, scales, self.components)
            axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
            offsets = axes @ ((spread.means - centres) / scales)
            variances = np.maximum(values**2 / len(x) - offsets**2, 0)
            shares = variances / ((spread.variances / scales**2).sum() or np.inf)
            return {
                "centres": centres,
                "scales": scales,
                "axes": axes,
                "singular_values": values,
                "variances": variances * len(x) / (len(x) - 1),
                "shares": shares,
                "explained": shares.sum(),
            }

        return [fit(rows.features[start:stop]) for start, stop in pairwise(rows.offsets.tolist())]

    def shapes(self) -> dict[str, Shape]:
        return {
            **dict.fromkeys(["centres", "scales"], (float, self.width)),
            **dict.fromkeys(["singular_values", "variances", "shares"], (float, "axes")),
            "axes": (float, "axes", self.width),
            "explained": (float,),
        }

    def _stretches(self) -> np.ndarray:
        """What each output is divided by."""
        return np.ones(len(self.components_))

    def transformer(self) -> Predictor:
        arrays = self.fitted.arrays
        weights = self.components_ / arrays["scales"] / self._stretches()[:, None]
        parameters = len(weights), arrays["centres"], weights
        steps = weights.size // 4 + self.width
        return Predictor(_project, parameters, len(weights), steps=steps, block=_PROJECTED)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows that these outputs stand for."""
        outputs = as_array(X).astype(float, copy=False)
        scaled = outputs * self.as_fitted()._stretches() @ self.components_
        return scaled * self.fitted.arrays["scales"] + self.fitted.arrays["centres"]

    def transformed_names(self) -> pl.Series:
        return pl.Series(
            "", [f"component_{i + 1}" for i in range(len(self.components_))], pl.String
        )

    def details(self) -> list[str]:
        return [
            f"{name}, {share:.1%}: " + ", ".join(map("{} {:.4g}".format, self.column_names, axis))
            for name, share, axis in zip(
                self.transformed_names(),
                self.explained_variance_ratio_,
                self.components_,
                strict=True,
            )
        ]

    @property
    def components_(self) -> np.ndarray:
        """A row for each axis, with a column for each feature."""
        return self.fitted.arrays["axes"]

    @property
    def singular_values_(self) -> np.ndarray:
        """One for each axis."""
        return self.fitted.arrays["singular_values"]

    @property
    def explained_variance_(self) -> np.ndarray:
        """The variance along each axis."""
        return self.fitted.arrays["variances"]

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        """Each axis's share of the whole variance."""
        return self.fitted.arrays["shares"]


class PCA(_Projection, kind="pca"):
    """For `transform`: the first principal `components`, or all. `explained` is their share.

    That is of the variance. `standardize` first scales each feature to a variance of 1, and
    `whiten` scales each output so. A component's largest loading is positive.

    Example:
        SELECT describe_model(fit_pca(struct_pack(open, close, volume), components := 2)) FROM daily
    """

    standardize: bool = False
    whiten: bool = False

    def frame(self, spread: _Spread) -> tuple[np.ndarray, np.ndarray]:
        is_scaled = (spread.variances > 0) & self.standardize
        return spread.means, np.where(is_scaled, np.sqrt(spread.variances), 1.0)

    def _stretches(self) -> np.ndarray:
        deviations = np.sqrt(self.explained_variance_)
        return np.where(
            (deviations > 1e-14 * deviations.max(initial=0)) & self.whiten, deviations, 1
        )


class TruncatedSVD(_Projection, kind="truncated_svd"):
    """As `fit_pca`, but the features are not centred.

    Example:
        WITH m AS (SELECT fit_truncated_svd([open, close], components := 1) AS model FROM daily)
        SELECT sym, date, transform(model, [open, close]) FROM daily, m
    """


def _part_rows(width: int) -> int:
    return max(_CELLS_AT_ONCE // width, 4 * width)


def _parts(rows: np.ndarray) -> list[np.ndarray]:
    step = _part_rows(rows.shape[1])
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def _check_stop() -> None:
    if stop_flag()[0]:
        raise Error("interrupted")


def _gaps(part: np.ndarray, origin: np.ndarray) -> np.ndarray:
    _check_stop()
    return part - origin


@kernel
def _products(rows: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The sums of the gaps from `origin`, and below them those of their products."""
    count, width = rows.shape
    # A run of ones follows the features, and zeros make up whole tiles.
    runs, stride = width + 3 - width % 3, stride_for(_BLOCK)
    room, sums = np.zeros(runs * stride + 8), np.zeros((runs, runs))
    for first in range(0, count, _BLOCK):
        real, block = min(_BLOCK, count - first), (address_of(room) + 63) & -64
        as_columns(address_of(rows) + 8 * first * width, width, real, block, stride)
        fill(block + 8 * width * stride, real, 1.0)
        for j in range(width):
            column, centre = doubles(block + 8 * j * stride), origin[j]
            for i in range(real):
                column[i] -= centre
            fill(block + 8 * (j * stride + real), padded(real) - real, 0.0)
        shape = runs, runs
        add_inner_products(block, block, shape, padded(real), stride, address_of(sums), runs, True)
    out = np.empty((width + 1, width))
    for j in range(width):
        out[0, j] = sums[width, j]
        for i in range(width):
            out[1 + i, j] = sums[max(i, j), min(i, j)]
    return out


def _spread_of(rows: np.ndarray, means: np.ndarray | None = None) -> _Spread:
    """In one pass, about the medians of a sample, which are exact for a constant feature."""
    count, is_tall = len(rows), len(rows) >= 2 * rows.shape[1]
    sample = np.sort(rows[:: max(count // _SAMPLE, 1)], axis=0)
    origin, width = sample[len(sample) // 2] if means is None else means, rows.shape[1]
    step = _PARTS_PER_TASK * _part_rows(width)

    def summed(some: np.ndarray) -> np.ndarray:
        """The sums, and below them the products or only the squares."""
        if is_tall and width <= _NARROW:
            _check_stop()
            return _products(some, origin)
        total: Any = 0
        for part in _parts(some):
            gaps = _gaps(part, origin)
            second = gaps.T @ gaps if is_tall else np.einsum("ij,ij->j", gaps, gaps)
            total += np.vstack([np.ones(len(gaps)) @ gaps, second])
        return total

    totals: Any = sum(parallel_map(summed, [rows[i : i + step] for i in range(0, count, step)]))
    shift, second = totals[0] / count, totals[1:]
    variances = (second.diagonal() if is_tall else second[0]) / count - shift**2
    # Sums about a sample that lies far from the mean have lost digits.
    if means is None and (shift**2 > 10 * variances).any():
        return _spread_of(rows, origin + shift)
    products = second - count * np.outer(shift, shift) if is_tall else None
    return _Spread(origin + shift, np.maximum(variances, 0), products)


def _decomposed(
    rows: np.ndarray, spread: _Spread, centres: np.ndarray, scales: np.ndarray, wanted: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The highest singular values of the scaled rows, and their right vectors."""
    if spread.products is not None:
        offsets = spread.means - centres
        products = spread.products + len(rows) * np.outer(offsets, offsets)
        squares, axes = np.linalg.eigh(products / scales / scales[:, None])
        squares, axes = squares[::-1][:wanted], axes.T[::-1][:wanted]
        if squares[-1] > _WEAKEST**2 * squares[0]:
            return np.sqrt(squares), axes.copy()
    triangle = np.empty((0, rows.shape[1]))
    for part in _parts(rows):
        triangle = np.linalg.qr(np.vstack([triangle, _gaps(part, centres) / scales]), mode="r")
    _, values, axes = np.linalg.svd(triangle, full_matrices=False)
    return values[:wanted], axes[:wanted]


@Callback
def _project(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    outputs, centres, weights = words(parameters)[0], words(parameters)[1], words(parameters)[2]
    stride = stride_for(count)
    room = np.empty((width + outputs) * stride)
    for j in range(width):
        own, centre = address_of(room) + 8 * j * stride, doubles(centres)[j]
        for i in range(count):
            doubles(own)[i] = doubles(columns + 8 * j * count)[i] - centre
        fill(own + 8 * count, padded(count) - count, 0.0)
    gaps, shape = address_of(room), (outputs, width)
    multiply(weights, width, 1, shape, gaps, gaps + 8 * width * stride, padded(count), stride)
    for c in range(outputs):
        found, target = doubles(address_of(room) + 8 * (width + c) * stride), doubles(out + 8 * c)
        for i in range(count):
            target[i * outputs] = found[i]
