"""What models of trees share: their options, their stored form, and ways to look at them."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from ...errors import OptionError
from ...jit import Callback
from ...memory import doubles, words
from ...options import Between, NonNegative, Seed
from ...text import one_line
from ..class_scores import outputs_for
from ..estimator import Arrays, Shape
from ..methods import model_method, row_method
from ..model import Model
from ..predictors import Predictor, run
from ..roles import Classifier, Regressor
from ..training import Training
from ..values import CLASSES
from .bins import MOST_BINS
from .plans import UNLIMITED, Plan
from .printing import Printer
from .records import ABSOLUTE, BEST, EACH, ENTROPY, MISCLASSIFICATION, SQUARES
from .stored import Trees
from .walking import ONE_LEAF

TreeCount = Annotated[int, Between(1, 1_000_000)]
Place = Annotated[int, Between(0, UNLIMITED)]
Depth = Annotated[int, Between(1, 1_000_000)] | None
Leaves = Annotated[int, Between(2, 100_000)] | None
BinCount = Annotated[int, Between(2, MOST_BINS)]
MinSplit = Annotated[int, Between(2, UNLIMITED)]
FeatureCount = (
    Literal["all", "sqrt", "third"]
    | Annotated[int, Between(1, UNLIMITED)]
    | Annotated[float, Between(0, 1)]
)

_CRITERIA = {
    "gini": SQUARES,
    "squared_error": SQUARES,
    "entropy": ENTROPY,
    "misclassification": MISCLASSIFICATION,
    "absolute_error": ABSOLUTE,
}
# The impurity for classes, and the rules for numbers and for categories.
_ALGORITHMS = {
    "cart": ("gini", BEST, BEST),
    "aid": ("gini", BEST, BEST),
    "thaid": ("misclassification", BEST, BEST),
    "id3": ("entropy", EACH, EACH),
    "c4.5": ("entropy", BEST, EACH),
}


def features_tried(wanted: str | float, width: int) -> int:
    if isinstance(wanted, str):
        return max(1, {"all": width, "sqrt": math.isqrt(width), "third": width // 3}[wanted])
    return wanted if isinstance(wanted, int) else max(1, int(wanted * width))


def with_first_class(predictor: Predictor, classes: int) -> Predictor:
    """Trees of two classes know only the second one's share."""
    if classes not in (1, 2):
        return predictor
    return predictor.then(_both_classes, classes, outputs=classes)


@Callback
def _both_classes(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    run(words(parameters)[0], width, columns, count, out)
    shares = doubles(out)
    for row in range(count - 1, -1, -1):
        if words(parameters)[1] == 1:
            shares[row] = 1.0
        else:
            shares[2 * row], shares[2 * row + 1] = 1.0 - shares[row], shares[row]


class OfTrees(Model):
    """A subclass supplies `combined`, and is also one of the two classes below."""

    takes_weights = takes_nulls = takes_categories = True

    @property
    def class_count(self) -> int:
        return len(self.fitted.arrays.get(CLASSES, ()))

    def combined(self) -> Predictor:
        """The prediction of a number, or the probability of each class."""
        raise NotImplementedError


class Classifying(OfTrees, Classifier):
    def probabilities(self) -> Predictor:
        return self.combined()


class Regressing(OfTrees, Regressor):
    def predictor(self) -> Predictor:
        return self.combined()


class TreeModel(OfTrees):
    """A model of one list of trees."""

    footprint = 4, 12
    summary: ClassVar = {"trees": int, "leaves": int}
    # Whether the trees fit gradients, and not the target.
    _fits_gradients: ClassVar[bool] = False

    @property
    def grown(self) -> Trees:
        return Trees.of(self.fitted.arrays)

    @property
    def trees_per_round(self) -> int:
        return 1

    @staticmethod
    def stored(trees: Trees, /, **numbers: float) -> Arrays:
        numbers |= {"trees": trees.size, "leaves": int(np.count_nonzero(trees.is_leaf))}
        return trees.arrays() | {name: np.float64(x) for name, x in numbers.items()}

    def shapes(self) -> dict[str, Shape]:
        outputs = 1 if self._fits_gradients else outputs_for(self.class_count)
        labels: dict[str, Shape] = (
            {CLASSES: (pl.Series, CLASSES)} if self.target is not np.ndarray else {}
        )
        return Trees.shapes(outputs) | dict.fromkeys(self.summary, (float,)) | labels

    def check_indexes(self) -> None:
        self.grown.check(self.width)

    def details(self) -> list[str]:
        trees, ranked = (
            self.grown,
            self.feature_importances().sort("importance", descending=True, maintain_order=True),
        )
        numbers = [(name, float(self.fitted.arrays[name])) for name in self.summary]
        lines = [
            ", ".join(
                f"{name} {x:,.{0 if x.is_integer() else 4}f}" for name, x in numbers if x == x
            )
        ]
        if trees.size == 1:
            return lines + self._printer(0).text(None)
        return lines + [f"{one_line(name)}: importance {x:.4f}" for name, x in ranked.rows()]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of what the splits gained."""
        trees = self.grown
        gains, sizes = trees.records("notes")["gain"], np.diff(trees.starts[:, 0])
        if not self._fits_gradients:
            totals = np.add.reduceat(gains, trees.starts[:-1, 0])
            gains = gains * np.repeat(trees.factors / np.where(totals > 0, totals, 1), sizes)
        sums = np.bincount(trees.records("splits")["feature"], gains, self.width)
        return sums / (sums.sum() or 1)

    @model_method("feature_importances", [{"feature": str, "importance": float}])
    def feature_importances(self) -> pl.DataFrame:
        """Each feature's share of the gains of all the splits in a model of trees.

        Example:
            SELECT unnest(feature_importances(model), recursive := true)
            FROM (SELECT fit_tree_regressor(struct_pack(sym, open), close) AS model FROM daily)
        """
        return pl.DataFrame({"feature": self.column_names, "importance": self.feature_importances_})

    def _printer(self, tree: int) -> Printer:
        trees = self.grown
        if not 0 <= tree < trees.size:
            raise OptionError(f"tree must be from 0 to {trees.size - 1}, not {tree}")
        classes = None if self._fits_gradients else self.fitted.arrays.get(CLASSES)
        categories = {j: texts.to_list() for j, texts in self.categories.items()}
        about = self.column_names, categories, classes, not self._fits_gradients
        return Printer(trees.between(tree, tree + 1), *about)

    @model_method("tree_text", str)
    def tree_text(self, *, tree: Place = 0, max_depth: Place | None = None) -> str:
        """One of a model's trees as indented text, with the rows and the error of each node.

        Trees are counted from 0. At most 10,000 nodes are shown.

        Example:
            SELECT tree_text(fit_tree_regressor([open], close), max_depth := 2) FROM daily
        """
        return "\n".join(self._printer(tree).text(max_depth))

    @model_method("tree_graphviz", str)
    def tree_graphviz(self, *, tree: Place = 0, max_depth: Place | None = None) -> str:
        """The same as `tree_text`, in Graphviz's DOT language.

        Example:
            SELECT tree_graphviz(fit_tree_classifier(struct_pack(close), sym, max_depth := 2))
            FROM daily
        """
        return "\n".join(self._printer(tree).graphviz(max_depth))

    def first_trees(self, count: int) -> Self:
        """The model as it stood after `count` trees, or rounds of boosting."""
        if count < 1:
            raise OptionError(f"the number of trees must be 1 or more, not {count}")
        trees = self.grown
        if count * self.trees_per_round >= trees.size:
            return self.as_fitted()
        unknown = dict.fromkeys(self.summary, math.nan)
        arrays = self.stored(trees.between(0, count * self.trees_per_round), **unknown)
        fitted = self.fitted._replace(options=self.fitted.options | {"trees": count})
        return self.of(fitted._replace(arrays=fitted.arrays | arrays))

    @row_method("predict_first_trees", None)
    def predictor_of_first(self, *, trees: TreeCount = 1) -> Predictor:
        """As `predict`, by only the first `trees` trees of an ensemble, or rounds of boosting.

        In Python, `model.first_trees(count)` gives that smaller model.

        Example:
            SELECT predict_first_trees(model, [volume], trees := 5)
            FROM daily, (SELECT fit_boosting_regressor([volume], close) AS model FROM daily)
        """
        return self.first_trees(trees).predictor()

    @row_method("leaf_indices", [int])
    def leaf_finder(self) -> Predictor:
        """The leaf that a row reaches in each tree, as features for another model.

        Leaves are numbered from 0 across all the trees, up to the model's `leaves`. In Python,
        `leaf_indices(X)` gives these, and `leaf_features(X)` a sparse matrix of 0 and 1.

        Example:
            WITH m AS (SELECT fit_boosting_regressor([open], close, trees := 3) AS model FROM daily)
            SELECT leaf_indices(model, [open]) FROM daily, m
        """
        trees = self.grown.scaled(1.0)
        numbers = np.cumsum(trees.is_leaf, dtype=float)[:, None] - 1
        return trees._replace(values=numbers).predictor(ONE_LEAF, trees.size)

    def leaf_indices(self, X: Any) -> np.ndarray:
        return self.outputs("leaf_finder", X).astype(np.int64)

    def leaf_features(self, X: Any) -> Any:
        from scipy.sparse import csr_array

        indices = self.leaf_indices(X)
        rows = np.arange(len(indices) + 1) * indices.shape[1]
        shape = len(indices), np.count_nonzero(self.grown.is_leaf)
        return csr_array((np.ones(indices.size), indices.ravel(), rows), shape)


class AnyTrees(TreeModel):
    """Trees of any of the named algorithms."""

    algorithm: Any = "cart"
    impurity: Any = None
    max_depth: Depth = None
    max_leaves: Leaves = None
    min_split: MinSplit = 2
    min_leaf: Annotated[int, Between(1, UNLIMITED)] = 1
    min_gain: NonNegative = 0.0
    max_features: FeatureCount = "all"
    bins: BinCount | None = None
    seed: Seed = 0

    def plan(self, rows: Training) -> Plan:
        impurity, *rules = _ALGORITHMS[self.algorithm]
        return Plan(
            _CRITERIA[self.impurity or (impurity if rows.classes else "squared_error")],
            *rules,
            by_ratio=self.algorithm == "c4.5",
            features_tried=features_tried(self.max_features, rows.width),
            max_depth=self.max_depth or UNLIMITED,
            max_leaves=self.max_leaves or UNLIMITED,
            min_split=self.min_split,
            min_leaf=self.min_leaf,
            min_gain=self.min_gain,
            seed=self.seed,
            bins=self.bins,
        )


class ClassTrees(AnyTrees, Classifying):
    algorithm: Literal["cart", "id3", "c4.5", "thaid"] = "cart"
    impurity: Literal["gini", "entropy", "misclassification"] | None = None


class NumberTrees(AnyTrees, Regressing):
    algorithm: Literal["cart", "id3", "c4.5", "aid"] = "cart"
    impurity: Literal["squared_error", "absolute_error"] | None = None
