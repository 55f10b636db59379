"""What scikit-learn expects of a model beyond its methods. Nothing here loads scikit-learn."""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from ..arrays import as_array
from ..errors import DataError, Error, OptionError


class NotFittedError(Error, ValueError, AttributeError):
    """A model was used before `fit`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return not_fitted, self.args


class NotOfferedError(DataError, AttributeError):
    """A model lacks a method that others of its family have."""


def _theirs(name: str) -> Any:
    return getattr(sys.modules.get("sklearn.exceptions"), name, None)


@functools.cache
def _both(theirs: type) -> type[NotFittedError]:
    return type(NotFittedError.__name__, (NotFittedError, theirs), {})


def not_fitted(message: str) -> NotFittedError:
    """It is scikit-learn's error too, if anything could be waiting to catch that."""
    theirs = _theirs("NotFittedError")
    return (_both(theirs) if theirs else NotFittedError)(message)


def as_one_column(y: Any) -> Any:
    """A matrix or a data frame of one column as that column. Anything else stays as it is."""
    if not hasattr(y, "shape") and not isinstance(y, list | tuple):
        y = as_array(y)
    if getattr(y, "shape", ())[1:] != (1,):
        return y
    problem = "A column-vector y was passed when a 1d array was expected: taking its one column"
    warnings.warn(problem, _theirs("DataConversionWarning") or UserWarning, stacklevel=4)
    return y[next(iter(getattr(y, "columns", ())))] if hasattr(y, "dtypes") else as_array(y)[:, 0]


def showing_weights(fit: Callable[..., Any], is_shown: bool) -> Callable[..., Any]:
    """scikit-learn passes `sample_weight` to any `fit` whose signature has it."""
    fit = inspect.unwrap(fit)
    if is_shown:
        return fit

    @functools.wraps(fit)
    def without(*arguments: Any, **named: Any) -> Any:
        return fit(*arguments, **named)

    signature = inspect.signature(fit)
    shown = [p for p in signature.parameters.values() if p.name != "sample_weight"]
    vars(without)["__signature__"] = signature.replace(parameters=shown)
    return without


class Offered:
    """A method that `hasattr` finds only on the models that override the method `basis`."""

    def __init__(self, method: Callable[..., Any], basis: Callable[..., Any], lack: str) -> None:
        self._method, self._basis, self._lack = method, basis, lack

    def __get__(self, model: Any, owner: Any) -> Callable[..., Any]:
        if model is not None and getattr(owner, self._basis.__name__) is self._basis:
            raise NotOfferedError(f"a {owner.kind} model {self._lack}")
        return self._method.__get__(model, owner)


def offered_with(basis: Callable[..., Any], lack: str) -> Callable[[Callable[..., Any]], Offered]:
    return lambda method: Offered(method, basis, lack)


class Framing:
    """For a transformer whose result can be a data frame."""

    get_feature_names_out: Callable[..., np.ndarray]

    def set_output(
        self, *, transform: Literal["default", "pandas", "polars"] | None = None
    ) -> Self:
        """Choose what `transform` gives: a NumPy array by default, or a data frame."""
        if transform not in (None, "default", "pandas", "polars"):
            raise OptionError(
                f"transform must be 'default', 'pandas' or 'polars', not {transform!r}"
            )
        if transform is not None:  # under the name that scikit-learn's `clone` copies
            vars(self)["_sklearn_output_config"] = {"transform": transform}
        return self

    def _framed(self, matrix: np.ndarray, given: Any) -> Any:
        kind = vars(self).get("_sklearn_output_config", {}).get("transform")
        if kind is None and "sklearn" in sys.modules:
            kind = sys.modules["sklearn"].get_config()["transform_output"]
        if kind == "polars":
            return pl.from_numpy(matrix, self.get_feature_names_out().tolist(), orient="row")
        if kind == "pandas":
            import pandas as pd

            index = given.index if isinstance(given, pd.DataFrame | pd.Series) else None
            return pd.DataFrame(matrix, index, self.get_feature_names_out(), copy=False)
        return matrix


def tags_of(model: Any) -> Any:
    utils, kind = sys.modules["sklearn.utils"], model._estimator_type
    return utils.Tags(
        estimator_type=kind,
        target_tags=utils.TargetTags(required=model.target is not None),
        regressor_tags=utils.RegressorTags() if kind == "regressor" else None,
        classifier_tags=utils.ClassifierTags() if kind == "classifier" else None,
        transformer_tags=utils.TransformerTags() if hasattr(model, "transform") else None,
        input_tags=utils.InputTags(sparse=model.takes_sparse, allow_nan=True),
    )
