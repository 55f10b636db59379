"""Models that keep their rows: k nearest neighbours, and a search for the nearest rows."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, cast

import numpy as np
import polars as pl

from ...errors import OptionError
from ...features import Features
from ...labels import Labels
from ...options import Between
from ...parallel import over_rows
from ...registry import FUNCTIONS
from ...results import Like
from ..estimator import Arrays, Shape
from ..methods import row_method
from ..model import Model
from ..predictors import Predictor
from ..roles import Classifier, Regressor
from ..training import Training
from ..transformers import summaries
from ..values import CLASSES, FIRST_CLASS
from . import boxes, distances, heaps, search, sieve, votes
from .distances import GOWER, HAMMING, MINKOWSKI, Metric, Power, is_angle, sums_squares

Count = Annotated[int, Between(1, 100_000)]
# With fewer rows than this, measuring them all is quickest.
_FEW_ROWS = 256
# A block of queries ends soon enough for Ctrl-C, and its heaps stay small.
_BLOCK_STEPS, _BLOCK_ENTRIES = 1 << 30, 1 << 18


class Neighbours(Model):
    footprint = 5, 4
    k: Count = 5
    metric: Metric = "euclidean"
    p: Power = 2.0
    standardize: bool = True

    @property
    def _metric(self) -> int:
        return distances.code_of(self.metric, self.p)

    def _compares_text(self) -> bool:
        return self._metric in (HAMMING, GOWER)

    takes_categories = cast(bool, property(_compares_text))

    @property
    def depends_on_order(self) -> bool:
        return True

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        means, deviations, lows, highs = summaries(rows)
        centres, scales = np.zeros(means.shape), np.ones(means.shape)
        if self._metric == GOWER:
            scales = distances.gower_scales(highs - lows, rows.categories > 0)
        elif self.standardize and self._metric != HAMMING:
            centres, scales = means, 1 / np.where(deviations > 0, deviations, 1)
        spreads = ((highs - lows) * scales).max(axis=1)
        return [
            self._index(
                rows.features[start:stop],
                rows.target[start:stop],
                {
                    "centres": centres[g],
                    "scales": scales[g],
                    "origin": means[g],
                    "spread": spreads[g],
                },
            )
            for g, (start, stop) in enumerate(pairwise(rows.offsets.tolist()))
        ]

    def _index(self, rows: np.ndarray, targets: np.ndarray, arrays: Arrays) -> Arrays | None:
        metric, width, scales = self._metric, rows.shape[1], arrays["scales"]
        if is_angle(metric):
            moved, scales = (rows - arrays["centres"]) * scales, np.ones(width)
            over_rows(partial(distances.prepare_rows, metric, moved), len(rows), 10 * width)
            if not (has_direction := ~np.isnan(moved[:, 0])).any():
                return None
            rows, targets = moved[has_direction], targets[has_direction]
            arrays |= {"origin": rows.mean(axis=0), "spread": np.float64(1)}
        tree = np.empty((0, 2, width))
        # The sieve is so quick that a tree needs many more rows to beat it than to beat a scan.
        if len(rows) >= max(_FEW_ROWS, 16 * (4 if sums_squares(metric) else 2) ** width):
            order, tree = boxes.build(rows, scales)
            rows, targets = rows.take(order, axis=0), targets[order]
        return arrays | {"boxes": tree, "rows": rows, "targets": targets}

    def shapes(self) -> dict[str, Shape]:
        return {
            **dict.fromkeys(["centres", "scales", "origin"], (float, self.width)),
            "spread": (float,),
            "boxes": (float, "nodes", 2, self.width),
            "rows": (float, "count", self.width),
            "targets": (float, "count"),
        }

    def check_indexes(self) -> None:
        arrays = self.fitted.arrays
        targets = arrays["targets"]
        if not len(targets) or len(arrays["boxes"]) == 1 or not np.isfinite(targets).all():
            raise ValueError("its rows are incomplete")
        if self.target is Labels and not 0 <= targets.min() <= targets.max() < len(arrays[CLASSES]):
            raise ValueError("a row's class is not among its classes")

    def _nearest(self, k: int, by_target: bool = False) -> Predictor:
        arrays, metric = self.fitted.arrays, self._metric
        rows, (count, width) = arrays["rows"], arrays["rows"].shape
        k, scales = min(k, count), np.ones(width) if is_angle(metric) else arrays["scales"]
        way, own, measured, fewest = search.scan, [], count, 1
        if len(arrays["boxes"]):
            way, own = boxes.descend, boxes.parameters_of(arrays["boxes"])
            measured = min(count, 16 * k << width)
        elif (sums_squares(metric) or (metric == MINKOWSKI and self.p > 1)) and count >= _FEW_ROWS:
            way, fewest = sieve.sift, sieve.QUERIES
            own = sieve.parameters_of(rows, scales, arrays["origin"], float(arrays["spread"]))
        given = [way.address, metric, self.p, k, count, rows, arrays["targets"], by_target, scales]
        given += arrays["centres"], arrays["scales"], *own
        steps = measured * width * (128 if distances.is_slow(metric, self.p) else 1)
        block = max(1, min(256, max(fewest, _BLOCK_STEPS // steps), _BLOCK_ENTRIES // k))
        return Predictor(search.nearest, given, k * heaps.ENTRY, steps=steps, block=block)

    def details(self) -> list[str]:
        scales = zip(self.column_names, self.fitted.arrays["scales"], strict=True)
        return [f"{name}: " + ("text" if x < 0 else f"scaled by {x:.6g}") for name, x in scales]


class KNN(Neighbours):
    weights: Literal["uniform", "distance", "similarity"] = "uniform"

    def check_options(self) -> None:
        if self.weights == "similarity" and not is_angle(self._metric):
            metrics = "'cosine', 'correlation' or 'spearman'"
            raise OptionError(f"weights := 'similarity' needs the metric {metrics}")

    def _voting(self) -> tuple[int, int]:
        classes = len(self.fitted.arrays[CLASSES]) if self.target is Labels else 0
        return votes.WEIGHTINGS.index(self.weights), classes

    def predictor(self) -> Predictor:
        return self.predictor_by_k(k=(self.k,))

    @row_method("predict_by_k", [None])
    def predictor_by_k(self, *, k: tuple[Count, ...]) -> Predictor:
        """What a k-nearest-neighbours model would predict with each of a list of k, by one search.

        Example:
            SELECT predict_by_k(model, [open], k := [1, 5, 25])
            FROM daily, (SELECT fit_knn_regressor([open], close) AS model FROM daily)
        """
        if not k:
            raise OptionError("predict_by_k: the list of k is empty")
        given = *self._voting(), len(k), np.array(k, np.int64)
        return self._nearest(max(k)).then(votes.answers, *given, outputs=len(k))

    def predict_by_k(self, X: Any, k: Sequence[int]) -> np.ndarray:
        """A row for each of `X`, with a prediction for each of `k`."""
        options = FUNCTIONS["predict_by_k"].options.checked({"k": k})
        found = self.outputs("predictor_by_k", X, **options)
        if not isinstance(self, Classifier):
            return found
        return self.classes_at(found.ravel()).reshape(found.shape)


class KNNRegressor(KNN, Regressor, kind="knn_regressor"):
    """The weighted mean of the targets of the `k` nearest rows.

    The options are those of `fit_knn_classifier`.

    Example:
        SELECT predict(fit_knn_regressor([open], close, weights := 'distance'), [100]) FROM daily
    """


class KNNClassifier(KNN, Classifier, kind="knn_classifier"):
    """The class with the most weight among the `k` nearest rows; of equal ones, the smallest.

    `metric` and `p` are as in `distance`. With `standardize`, features are first given mean 0 and
    variance 1; 'gower' takes their ranges instead. `weights` are equal, 1 / distance (exact
    matches then take all) or, for 'similarity', 1 - distance if that is above 0. The search is
    exact. Among rows at one distance it chooses as if at random, but always alike, whatever order
    they came in.

    Example:
        SELECT predict(fit_knn_classifier([close], sym, k := 9), [100]) FROM daily
    """

    def probabilities(self) -> Predictor:
        return self._nearest(self.k).then(
            votes.shares, *self._voting(), outputs=len(self.classes())
        )


class NearestRows(Neighbours, Classifier, kind="nearest_rows"):
    """Rows for `nearest_rows` to search, each known by its target: an id of any type.

    The options are as in `fit_knn_classifier`. `predict` gives the id of the nearest row.

    Example:
        SELECT sym, predict(fit_nearest_rows([open, close], date), [100, 101])
        FROM daily GROUP BY sym
    """

    _estimator_type = None

    def as_classes(self, labels: pl.Series) -> pl.Series:
        return labels

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Without ids `y`, rows are known by their positions."""
        ids = np.arange(len(Features.of(X).values)) if y is None else y
        return super().fit(X, ids, sample_weight)

    def predictor(self) -> Predictor:
        # The plain mean of one neighbour's id.
        nearest = self._nearest(1, by_target=True)
        return nearest.then(votes.answers, 0, 0, 1, np.ones(1, np.int64), outputs=1)

    @row_method("nearest_rows", [{"id": Like(FIRST_CLASS), "distance": float}])
    def finder(self, *, k: Count | None = None) -> Predictor:
        """The `k` rows of a `fit_nearest_rows` model that are nearest to one row, nearest first.

        Of rows at one distance, the smaller id comes first. By default `k` is the model's.

        Example:
            SELECT unnest(nearest_rows(model, [100, 101], k := 3), recursive := true)
            FROM (SELECT fit_nearest_rows([open, close], date) AS model FROM daily WHERE sym = 'KO')
        """
        nearest = self._nearest(k or self.k, by_target=True)
        return nearest.then(votes.pairs, outputs=2 * nearest.outputs // heaps.ENTRY)

    def nearest_rows(self, X: Any, k: int | None = None) -> pl.DataFrame:
        """The `id` and `distance` of those nearest to each `row` of `X`, in order."""
        found = self.outputs("finder", X, **FUNCTIONS["nearest_rows"].options.checked({"k": k}))
        rows, ranks = np.nonzero(~np.isnan(found[:, ::2]))
        ids = self.classes().gather(found[rows, 2 * ranks].astype(np.int64))
        return pl.DataFrame({"row": rows, "id": ids, "distance": found[rows, 2 * ranks + 1]})
