"""Models of rows of features, with scikit-learn's protocol."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from ..arrays import as_numbers
from ..column_functions import Gathering
from ..errors import DataError
from ..features import Features, matrix_like, named_columns, spread_names
from ..labels import Labels
from ..results import Like
from . import scikit
from .estimator import Arrays, Estimator, Fitted
from .methods import row_method
from .predictors import Predictor
from .training import Examples, Training, category_counts, spread_width
from .values import CATEGORIES, CLASSES, value_fields, values_of


class Fit(Gathering):
    """The aggregate `fit_<kind>` of a model."""

    advice = (
        "fit a sample (USING SAMPLE 1000000 ROWS), raise memory_limit, or choose a model that "
        "learns by passes, such as ridge, logistic or kmeans"
    )

    def __init__(self, model: type["Model"]) -> None:
        kinds = {"features": Features, "target": model.target}
        kinds["weight"] = np.ndarray if model.takes_weights else None
        given = {name: kind for name, kind in kinds.items() if kind}
        super().__init__(f"fit_{model.kind}", given, model, optional="weight" in given)
        self.model, self.kinds = model, list(given.values())
        self.takes_sparse = model.takes_sparse
        self.copies, self.spare_words = model.footprint
        self.returns = value_fields(model, Like("target") if model.target is Labels else None)

    def of_groups(
        self, columns: Sequence[Any], offsets: np.ndarray, options: dict[str, Any]
    ) -> list[Any]:
        examples = Examples.of(offsets, *columns, has_target=bool(self.model.target))
        return values_of(self.model, self.model(**options).checked().fit_groups(examples))

    def takes_passes(self, options: dict[str, Any]) -> bool:
        return self.model(**options).takes_passes

    def by_passes(
        self, read: Callable[[int, int], Sequence[Any]], rows: int, options: dict[str, Any]
    ) -> Any:
        from .passes import Ranges, fit_by_passes

        model, parts = self.model(**options).checked(), Ranges(read, rows, bool(self.model.target))
        return values_of(self.model, [fit_by_passes(model, parts, parts.names, parts.width)])[0]


class Model(Estimator):
    """A subclass supplies `learn` and `predictor`, besides the parts of an `Estimator`."""

    # What the target is: numbers (`np.ndarray`), `Labels`, or None if there is none.
    target: ClassVar[type | None] = None
    takes_weights: ClassVar[bool] = False
    # If not, a fit drops the rows that lack a feature, and they are predicted as NULL.
    takes_nulls: ClassVar[bool] = False
    # If not, a feature of text becomes a column of 0 and 1 for each of its categories.
    takes_categories: ClassVar[bool] = False
    takes_sparse: ClassVar[bool] = False
    # At the peak of a fit in SQL: the copies of its rows, and the further words for each row.
    footprint: ClassVar[tuple[int, int]] = 4, 6
    _estimator_type: ClassVar[str | None] = None

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__(kind)
        if kind is not None:
            cls.fit = scikit.showing_weights(cls.fit, "weight" in cls.declaration.arguments)

    @classmethod
    def declare(cls) -> Fit:
        return Fit(cls)

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        """A fit for each group, or None for one that has too few rows. None is empty."""
        raise NotImplementedError

    @row_method("predict", None)
    def predictor(self) -> Predictor:
        """The model's prediction for one row: a number, a class or a cluster.

        A class has the type of the target, and a cluster is an INTEGER from 0. Struct fields are
        matched by name, and extra ones are ignored; a list is matched by position. A NULL model
        gives NULL. So does a NULL feature or a text that the fit never saw, except for trees.

        Example:
            WITH models AS (
                SELECT sym, fit_ridge(struct_pack(open), close) AS model FROM daily GROUP BY sym
            )
            SELECT sym, date, predict(model, d) FROM daily d JOIN models USING (sym)
        """
        raise DataError(f"predict does not apply to a {self.kind} model")

    @property
    def depends_on_order(self) -> bool:
        """Whether the order of the rows could change more than a fit's last digits."""
        return "seed" in self.declaration.options.by_name

    @property
    def takes_passes(self) -> bool:
        """Whether `learn` also takes `Passes`, and so needs no room for the rows."""
        return False

    @property
    def makes_few_passes(self) -> bool:
        """Whether they are sure to cost less than gathering the rows and putting them in order."""
        return False

    def arranged(self, batch: Examples) -> Examples:
        return batch.in_content_order() if self.depends_on_order else batch

    def fit_groups(self, examples: Examples) -> list[Fitted | None]:
        names, width = examples.features.names, examples.features.values.shape[1]
        if width < 1:
            found = f"found 0 feature(s) (shape={examples.features.values.shape})"
            raise DataError(f"{self.declaration.name} {found} while a minimum of 1 is required.")
        ends = examples.offsets
        given, options = (ends[1:] - ends[:-1]).tolist(), self.get_params()
        fits: list[Fitted | None] = [None] * len(given)
        for groups, batch in examples.usable(self.takes_nulls).by_labels():
            labels = {f"{CATEGORIES}{j}": x for j, x in batch.features.categories.items()}
            labels |= {} if batch.classes is None else {CLASSES: self.as_classes(batch.classes)}
            rows = self.arranged(batch).training(self.takes_categories)
            learned = zip(groups.tolist(), self.learn(rows), rows.counts.tolist(), strict=True)
            for group, arrays, kept in learned:
                if arrays is not None:
                    dropped = given[group] - kept
                    fits[group] = Fitted(arrays | labels, options, names, width, kept, dropped)
        return fits

    def as_classes(self, labels: pl.Series) -> pl.Series:
        """The distinct targets, or an error if they do not suit the model."""
        return labels

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from a data frame, a dict of columns or a matrix."""
        model, examples = self.checked(), self.examples_of(X, y, sample_weight)
        (fitted,) = model.fit_groups(examples)
        if fitted is None:
            usable = "NULLs" if sample_weight is None else "NULLs and have a weight above zero"
            problem = f"too few of the rows (n_samples={examples.offsets[-1]}) are free of {usable}"
            if sample_weight is None and examples.usable(False).offsets[-1] == examples.offsets[-1]:
                problem = f"there are too few rows (n_samples={examples.offsets[-1]})"
            raise DataError(f"{self!r} cannot be fitted: {problem}")
        self.fitted_ = fitted
        return self

    def features_of(self, X: Any) -> Any:
        return Features.of(X)

    def examples_of(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        features = self.features_of(X)
        rows = features.values.shape[0]
        columns: list[Any] = [features]
        if self.target:
            for name in named_columns(y) or [getattr(y, "name", None)]:
                if name in (features.names or ()):
                    raise DataError(f"the target {name!r} is also among the features")
            columns.append(self._target(y, rows))
        if sample_weight is not None:
            if "weight" not in self.declaration.arguments:
                raise DataError(f"{type(self).__name__} takes no weights: omit sample_weight")
            columns.append(weights_of(sample_weight, rows))
        return Examples.of(np.array([0, rows]), *columns, has_target=bool(self.target))

    def _target(self, y: Any, rows: int) -> Any:
        if y is None:
            problem = "it requires y to be passed, but the target y is None"
            raise DataError(f"{type(self).__name__} needs a target: {problem}")
        read = Labels.of if self.target is Labels else as_numbers
        target = read(scikit.as_one_column(y), "the target")
        _check_length(rows, len(target.codes if isinstance(target, Labels) else target), "targets")
        return target

    def rows_of(self, X: Any) -> np.ndarray:
        """`X` as the matrix of the features of the fit."""
        fitted = self.fitted
        return matrix_like(X, fitted.features, fitted.width, self.categories, type(self).__name__)

    def for_users_rows(self, predictor: Predictor) -> Predictor:
        spreads = self.categories and not self.takes_categories
        return predictor.for_users_rows(self.category_counts if spreads else None)

    def outputs(self, method: str, X: Any, **options: Any) -> np.ndarray:
        """A row of outputs for each of `X`, by the predictor that the named method gives."""
        model = self.as_fitted()
        return model.for_users_rows(getattr(model, method)(**options))(self.rows_of(X))

    @property
    def categories(self) -> dict[int, pl.Series]:
        """The texts of each feature that has them, by its position."""
        named = [each for each in self.fitted.arrays.items() if each[0].startswith(CATEGORIES)]
        return {int(name.removeprefix(CATEGORIES)): texts for name, texts in named}

    @property
    def category_counts(self) -> np.ndarray:
        return category_counts(self.fitted.width, self.categories)

    @property
    def width(self) -> int:
        """The number of columns that `learn` and the predictors see."""
        return spread_width(self.fitted.width, {} if self.takes_categories else self.categories)

    @property
    def column_names(self) -> list[str]:
        """The name of each of those."""
        spread = {} if self.takes_categories else self.categories
        return spread_names(self.fitted.features, self.fitted.width, spread)

    @property
    def n_features_in_(self) -> int:
        """The number of features of the fit."""
        return self.fitted.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the features of the fit, if they had any."""
        if self.fitted.features is None:
            raise AttributeError("the model was fitted on features without names")
        return np.array(self.fitted.features, object)

    def __sklearn_tags__(self) -> Any:
        return scikit.tags_of(self)


def _check_length(rows: int, count: int, what: str) -> None:
    if count != rows:
        raise DataError(f"there are {rows:,} rows of features but {count:,} {what}")


def weights_of(given: Any, rows: int) -> np.ndarray:
    _check_length(rows, len(weights := as_numbers(given, "the weights")), "weights")
    return weights
