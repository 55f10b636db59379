"""Deep forest (gcForest): forests that scan windows of the features, then a cascade of forests.

Every forest reads some columns of one wide table, and writes its outputs to later ones.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from ...arrays import read_only
from ...errors import DataError, OptionError
from ...jit import Callback
from ...limits import afford
from ...memory import address_of, copy_bytes, doubles, words
from ...options import Between, Seed
from ..class_scores import outputs_for
from ..estimator import Arrays, Shape
from ..predictors import OUTPUTS, Predictor, run
from ..training import Training
from ..values import CLASSES
from .bagging import bag
from .base import Classifying, Depth, MinSplit, OfTrees, Regressing, features_tried
from .forests import COMPLETELY_RANDOM, averaged, score_of
from .plans import UNLIMITED, Plan
from .stored import Trees
from .walking import VALUES

Length = Annotated[int, Between(1, 1_000_000)]
_ForestSize = Annotated[int, Between(2, 1_000_000)]


class _Step(NamedTuple):
    """One forest. `reads` has a row of columns for each slice, and it writes from `first` on."""

    reads: np.ndarray
    first: int
    end: int
    is_random: bool


class _DeepForest(OfTrees):
    trees: _ForestSize = 1000
    forests: Annotated[int, Between(1, 100)] = 4
    max_layers: Annotated[int, Between(1, 100)] = 10
    folds: Annotated[int, Between(2, 100)] = 3
    max_depth: Depth = None
    min_split: MinSplit = 10
    windows: tuple[Length, ...] = ()
    image_width: Length | None = None
    stride: Length = 1
    scan_trees: _ForestSize = 30
    seed: Seed = 0

    summary: ClassVar = {"layers": int, "cascade_features": int, "validation_score": float}

    def check_options(self) -> None:
        if self.trees < self.folds or (self.windows and self.scan_trees < self.folds):
            raise OptionError(
                f"{self.declaration.name}: each of the {self.folds} folds needs a tree"
            )

    def _slices(self, width: int, window: int) -> np.ndarray:
        across = self.image_width or width
        if width % across:
            raise DataError(f"{width:,} features are not an image that is {across:,} wide")
        shape = (window if self.image_width else 1), window
        if shape[0] > width // across or window > across:
            raise DataError(
                f"a window of {window:,} does not fit {width // across:,} by {across:,} features"
            )
        views = sliding_window_view(np.arange(width).reshape(-1, across), shape)
        views = views[:: self.stride, :: self.stride]
        afford(8 * views.size, f"the slices of a window of {window:,}", "raise the stride")
        return views.reshape(-1, math.prod(shape))

    def _stages(self, width: int, classes: int) -> Iterator[list[_Step]]:
        """The forests that scan, and then those of each layer."""
        outputs, end = max(classes, 1), width

        def step(reads: np.ndarray, forest: int) -> _Step:
            nonlocal end
            first, end = end, end + len(reads) * outputs
            return _Step(reads, first, end, forest % 2 == 1)

        yield [step(self._slices(width, window), k) for window in self.windows for k in range(2)]
        reads = base = np.arange(width if self.windows else 0, end)
        for _ in range(self.max_layers):
            yield (layer := [step(reads[None], k) for k in range(self.forests)])
            reads = np.append(base, np.arange(layer[0].first, end))

    def learn(self, rows: Training) -> Sequence[Arrays]:
        if self.windows and rows.categories.any():
            raise DataError(f"{self.declaration.name}: windows scan numbers, not text")
        rows = rows.shuffled(self.seed)
        return [self._learn_one(rows.between(*ends)) for ends in pairwise(rows.offsets.tolist())]

    def _learn_one(self, rows: Training) -> Arrays:
        table, forests, best, layers, cascade_features = rows.features, [], -math.inf, 0, 0
        for stage, steps in enumerate(self._stages(rows.width, rows.classes)):
            trees = self.trees if stage else self.scan_trees
            grown = [
                self._grow(rows, table, x, trees, len(forests) + k) for k, x in enumerate(steps)
            ]
            if stage:
                means = np.mean([outputs for _, outputs in grown], axis=0)
                score = score_of(means, rows.target, rows.weights, rows.classes)
                if layers and not score > best:
                    break
                best, layers, cascade_features = (
                    score,
                    stage,
                    cascade_features or steps[0].reads.size,
                )
            forests += [forest for forest, _ in grown]
            table = np.hstack([table, *(outputs for _, outputs in grown)])
        arrays = dict(
            zip(self.summary, map(np.float64, [layers, cascade_features, best]), strict=True)
        )
        for k, forest in enumerate(forests):
            arrays |= forest.arrays(f"{k} ")
        return arrays

    def _grow(
        self, rows: Training, table: np.ndarray, step: _Step, trees: int, number: int
    ) -> tuple[Trees, np.ndarray]:
        """A forest, and its outputs for each row by the trees that left out that row's fold."""
        (slices, width), count = step.reads.shape, len(table)
        afford(24 * count * step.reads.size, f"{count * slices:,} slices", "raise the stride")
        features = read_only(table.take(step.reads, axis=1).reshape(-1, width))
        target, weights = (read_only(x.repeat(slices)) for x in (rows.target, rows.weights))
        categories = np.append(rows.categories, 0)[np.minimum(step.reads[0], rows.width)]
        offsets = np.array([0, len(features)])
        own = Training(
            features, target, weights, offsets, rows.classes, categories, rows.is_weighted
        )
        plan = Plan(features_tried=features_tried("sqrt" if rows.classes else "third", width))
        plan = COMPLETELY_RANDOM._replace(min_split=self.min_split) if step.is_random else plan
        seed = np.random.default_rng([self.seed, number]).integers(2**63)
        plan = plan._replace(max_depth=self.max_depth or UNLIMITED, seed=int(seed))

        def finish(_: int, forest: Trees, seen: np.ndarray) -> tuple[Trees, np.ndarray]:
            means = forest.means_of_unseen(features, seen, VALUES)
            means = np.hstack([1 - means, means]) if rows.classes == 2 else means
            return forest, means.reshape(count, -1)

        name = self.declaration.name
        return bag(name, own, plan, finish, trees, not step.is_random, self.folds, slices)[0]

    def _steps(self) -> list[_Step]:
        layers = self.fitted.arrays["layers"]
        if np.shape(layers) or layers not in range(1, self.max_layers + 1):
            raise ValueError("its layers do not add up")
        stages = zip(
            range(int(layers) + 1), self._stages(self.width, self.class_count), strict=False
        )
        return [step for _, steps in stages for step in steps]

    def shapes(self) -> dict[str, Shape]:
        shapes: dict[str, Shape] = dict.fromkeys(self.summary, (float,))
        for k in range(len(self._steps())):
            shapes |= Trees.shapes(outputs_for(self.class_count), f"{k} ")
        return shapes | ({} if self.target is np.ndarray else {CLASSES: (pl.Series, CLASSES)})

    def check_indexes(self) -> None:
        for k, step in enumerate(self._steps()):
            Trees.of(self.fitted.arrays, f"{k} ").check(step.reads.shape[1])

    def _predictor(self, steps: list[_Step], first: int, parts: int) -> Predictor:
        """It gives the mean of `parts` equal runs of the table's columns from `first` on."""
        arrays, classes = self.fitted.arrays, self.class_count
        forests = [averaged(Trees.of(arrays, f"{k} "), classes) for k in range(len(steps))]
        parameters: list[Any] = [len(steps), steps[-1].end, first, parts]
        for forest, step in zip(forests, steps, strict=True):
            parameters += forest, step.reads, *step.reads.shape, step.first
        cost = sum(forest.steps * len(x.reads) for forest, x in zip(forests, steps, strict=True))
        outputs = (steps[-1].end - first) // parts
        return Predictor(_predict, parameters, outputs, steps=cost, handles_nulls=True)

    def combined(self) -> Predictor:
        steps = self._steps()
        return self._predictor(steps, steps[-self.forests].first, self.forests)

    def scanner(self) -> Predictor:
        if not self.windows:
            raise OptionError(f"{self!r} scans nothing: give it windows")
        return self._predictor(self._steps()[: 2 * len(self.windows)], self.width, 1)

    def scan(self, X: Any) -> np.ndarray:
        """What the cascade sees of each row: a column for each window, forest, slice and class."""
        return self.outputs("scanner", X)

    def details(self) -> list[str]:
        layers, features, score = (float(self.fitted.arrays[name]) for name in self.summary)
        cascade = f"layers {layers:.0f}, each of {self.forests} forests on {features:,.0f} features"
        return [f"{cascade}; out-of-fold score {score:.4f}"]

    @property
    def n_layers_(self) -> int:
        """The layers that the model kept."""
        return int(self.fitted.arrays["layers"])


class DeepForestClassifier(_DeepForest, Classifying, kind="deep_forest_classifier"):
    """gcForest: layers of `forests` forests, by turns random and completely random.

    A layer sees the features and the out-of-fold probabilities of the layer before it. Layers are
    added while their out-of-fold accuracy, `validation_score`, rises. A forest's `trees` are shared
    among the `folds`, and completely random ones do not split fewer than `min_split` rows.

    With `windows`, two forests of `scan_trees` classify each slice of each length, `stride` apart,
    and their probabilities replace the features. With `image_width`, the features are the rows of
    an image one after another, and windows are squares.

    Example:
        SELECT fit_deep_forest_classifier([open], close > open, trees := 6).layers FROM daily
    """


class DeepForestRegressor(_DeepForest, Regressing, kind="deep_forest_regressor"):
    """As `fit_deep_forest_classifier`, for numbers. `validation_score` is an R².

    Example:
        SELECT fit_deep_forest_regressor([open], close, trees := 6).validation_score FROM daily
    """


@Callback
def _predict(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    given = words(parameters)
    steps, end, first, parts = given[0], given[1], given[2], given[3]
    table = np.empty((end, count))
    copy_bytes(address_of(table), columns, 8 * width * count)
    for step in range(steps):
        about = words(parameters + 8 * (4 + 5 * step))
        forest, reads, window, outputs = (
            about[0],
            words(about[1]),
            about[3],
            words(about[0])[OUTPUTS],
        )
        inputs, results = np.empty((window, count)), np.empty((count, outputs))
        for piece in range(about[2]):
            for j in range(window):
                column = address_of(table) + 8 * count * reads[piece * window + j]
                copy_bytes(address_of(inputs) + 8 * count * j, column, 8 * count)
            run(forest, window, address_of(inputs), count, address_of(results))
            for k in range(outputs):
                for row in range(count):
                    table[about[4] + piece * outputs + k, row] = results[row, k]
    outputs = (end - first) // parts
    for row in range(count):
        for k in range(outputs):
            total = 0.0
            for column in range(first + k, end, outputs):
                total += table[column, row]
            doubles(out)[row * outputs + k] = total / parts
