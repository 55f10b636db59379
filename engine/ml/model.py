"""What all models share: the declaration, scikit-learn's protocol and the handling of NULLs."""

import dataclasses
import importlib
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from ..arrays import Groups, as_numbers, read_only
from ..errors import DataError, Error
from ..jit import Callback, kernel
from ..memory import invoke
from ..parallel import over_groups
from ..registry import Function
from .features import check_width, complete_rows, feature_matrix, in_content_order, named_columns

Arrays = dict[str, np.ndarray]
_BLOCK = 256


class NotFittedError(Error, ValueError, AttributeError):
    """A model was used before `fit`."""


class Fitted(NamedTuple):
    """What a fit learned, as plain arrays, and how and from what it learned."""

    arrays: Arrays
    options: dict[str, Any]
    features: tuple[str, ...] | None
    width: int
    rows: int
    dropped: int


class Fit(Function):
    """The aggregate `fit_<name>` of a model."""

    def __init__(self, model: type["Model"]) -> None:
        arguments = ["features", "target"] if model.supervised else ["features"]
        super().__init__(f"fit_{model.kind}", arguments, model)
        self.model = model


@dataclass_transform(eq_default=False)
class Model:
    """A subclass names its `kind`, lists its options as fields, and supplies the parts below."""

    kind: ClassVar[str]
    declaration: ClassVar[Fit]
    supervised: ClassVar[bool]
    # The type of a prediction, and the numbers that SQL shows as fields of the model's value.
    predicts: ClassVar[type[float] | type[int]]
    summary: ClassVar[dict[str, type]]
    # `predictor(parameters, width, columns, count, out)` reads `width` columns of `count` doubles.
    predictor: ClassVar[Callback]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind
            cls.declaration = Fit(dataclasses.dataclass(eq=False)(cls))

    def learn(self, rows: Groups) -> Sequence[Arrays | None]:
        """A fit per group of complete rows, whose last column is the target if there is one.

        None for a group that has too few rows.
        """
        raise NotImplementedError

    def shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        """The arrays that `learn` gives, so that stored ones can be checked before use."""
        raise NotImplementedError

    def parameters(self) -> np.ndarray:
        """The doubles that `predictor` reads."""
        raise NotImplementedError

    def details(self, features: Sequence[str]) -> list[str]:
        """Lines that show what was learned."""
        raise NotImplementedError

    def fit_groups(self, rows: Groups, features: Sequence[str] | None) -> list[Fitted | None]:
        width = rows.values.shape[1] - self.supervised
        if width < 1:
            raise DataError(f"{self.declaration.name} needs at least one feature")
        labels = [f"feature {name!r}" for name in features or range(1, width + 1)]
        complete = complete_rows(rows, [*labels, "the target"])
        if "seed" in self.declaration.options.by_name:
            complete = in_content_order(complete)
        options, names = self.options(), None if features is None else tuple(features)
        counts = zip(
            np.diff(rows.offsets).tolist(), np.diff(complete.offsets).tolist(), strict=True
        )
        return [
            None if arrays is None else Fitted(arrays, options, names, width, kept, given - kept)
            for arrays, (given, kept) in zip(self.learn(complete), counts, strict=True)
        ]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a data frame, a dict of columns or a matrix. Rows with a NULL are dropped."""
        columns, rows = named_columns(X), feature_matrix(X, None)
        if self.supervised:
            if getattr(y, "name", None) in (columns or ()):
                raise DataError(f"the target {y.name!r} is also among the features")
            rows = np.column_stack([rows, _target(y, len(rows))])
        checked = type(self)(**self.options())
        (fitted,) = checked.fit_groups(Groups.of([rows]), list(columns) if columns else None)
        if fitted is None:
            raise DataError(f"{self!r} cannot be fitted: too few of the rows are free of NULLs")
        self.fitted_ = fitted
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A prediction per row. One with a NULL feature gives NaN, or -1 for a cluster."""
        rows = feature_matrix(X, self.fitted.features)
        check_width(self.fitted.width, rows.shape[1])
        parameters, out = self.parameters(), np.empty(len(rows))
        model = self.predictor.address, parameters.ctypes.data, read_only(rows)
        shares = np.arange(65) * len(rows) // 64
        over_groups(
            lambda first, last: _predict_rows(*model, shares[first], shares[last], out),
            shares,
            len(parameters),
        )
        return out if self.predicts is float else np.nan_to_num(out, nan=-1).astype(np.int32)

    def describe(self) -> str:
        """What the model learned, as text."""
        fitted = self.fitted
        features = fitted.features or [f"[{i + 1}]" for i in range(fitted.width)]
        heading = f"{self.as_fitted()!r}: {fitted.rows:,} rows, {fitted.dropped:,} dropped"
        return "\n".join([heading, *self.details(features)])

    def as_fitted(self) -> Self:
        """An unfitted model with the options of the fit, which `set_params` may have changed."""
        return type(self)(**self.fitted.options)

    def options(self) -> dict[str, Any]:
        return self.declaration.options.checked(self.get_params())

    @property
    def fitted(self) -> Fitted:
        if not hasattr(self, "fitted_"):
            raise NotFittedError(f"{self!r} is not fitted yet: call fit first")
        return self.fitted_

    @property
    def n_features_in_(self) -> int:
        return self.fitted.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.fitted.features is None:
            raise AttributeError("the model was fitted on features without names")
        return np.array(self.fitted.features, object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.declaration.options.by_name}

    def set_params(self, **options: Any) -> Self:
        self.declaration.options.checked(options)
        vars(self).update(options)
        return self

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn calls this, so it is installed.
        utils = importlib.import_module("sklearn.utils")
        return utils.Tags(
            estimator_type="regressor" if self.supervised else "clusterer",
            target_tags=utils.TargetTags(required=self.supervised),
            regressor_tags=utils.RegressorTags() if self.supervised else None,
            input_tags=utils.InputTags(allow_nan=True),
        )


class Regressor(Model):
    supervised = True
    predicts = float

    def score(self, X: Any, y: Any) -> float:
        """R² over the rows that have every feature and a target."""
        predicted = self.predict(X)
        target = _target(y, len(predicted))
        known = ~np.isnan(target - predicted)
        unexplained = np.square(target - predicted)[known].mean()
        spread = target[known].var()
        return float(1 - unexplained / spread if spread else unexplained == 0)


def _target(y: Any, rows: int) -> np.ndarray:
    if y is None:
        raise DataError("this model needs a target: pass y")
    target = as_numbers(y, "the target")
    if len(target) != rows:
        raise DataError(f"there are {rows:,} rows of features but {len(target):,} targets")
    return target


@kernel
def _predict_rows(
    predictor: int, parameters: int, rows: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    width = rows.shape[1]
    columns = np.empty(width * _BLOCK)
    for first in range(start, stop, _BLOCK):
        count = min(_BLOCK, stop - first)
        for row in range(count):
            for j in range(width):
                columns[j * count + row] = rows[first + row, j]
        target = np.int64(out.ctypes.data) + 8 * first
        invoke(predictor, (parameters, width, np.int64(columns.ctypes.data), count, target))
