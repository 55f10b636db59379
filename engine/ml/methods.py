"""Declaring methods of a model as scalar functions, whose first argument is the model's value."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..errors import DataError
from ..registry import Function, positional

F = TypeVar("F", bound=Callable[..., Any])
# A model's blob starts with a hash of the rest, by which a query knows it.
HASH_BYTES = 16


class ModelMethod(Function):
    """It runs in Python for each row, so it suits what is asked once of each model.

    `returns` is a kind as `results.arrow_type` takes it. The method checks its own arguments.
    """

    form = "scalar"

    def __init__(self, name: str, method: Callable[..., Any], returns: Any) -> None:
        (_, *arguments), optional = positional(method)
        super().__init__(name, ["model", *arguments], method, optional)
        self.returns = returns

    def of(self, model: Any) -> Callable[..., Any]:
        if not hasattr(model, self.source.__name__):
            kind = type(model).kind
            raise DataError(
                f"{self.name} does not apply to a{'n' * (kind[0] in 'aei')} {kind} model"
            )
        return getattr(model, self.source.__name__)


class ArrayMethod(ModelMethod):
    """The method gives a view of some doubles that lie together in one of the fit's arrays.

    SQL reads them from many models at once, so it suits a window, which has a model for each row.
    """


class StackedMethod(ModelMethod):
    """A function of a model and numbers to a list of structs, which takes many models at once.

    Beside the method is `<method>_stacked`. It takes first the arrays of fits that have one
    layout, each with a leading axis, and gives a matrix for each field with a row for each fit.
    Of a stack, only the shapes are checked, so no stored number may serve as an index.
    """

    takes_names = True

    def of(self, model: Any) -> Callable[..., Any]:
        return getattr(model, f"{super().of(model).__name__}_stacked")


class ColumnMethod(ModelMethod):
    """A function of a model and values such as words, which SQL gives a vector of rows at a time.

    Beside the method is `<method>_of_columns`. It takes a Polars series for each argument, and
    gives an Arrow array. A `RowMethod` has one too, if it takes texts or sparse vectors.
    """


class RowMethod(ModelMethod):
    """A function of a model and a row of features, which runs compiled.

    The method gives a `Predictor`. Its outputs for a row are a number, a list of numbers, or a
    list of structs with one field after another. A label is its place among the classes.
    In `returns`, None stands for whatever the model predicts.
    """

    def __init__(self, name: str, method: Callable[..., Any], returns: Any) -> None:
        super().__init__(name, method, returns)
        self.arguments = self.required = "model", "features"


class IdMethod(ModelMethod):
    """A function of a model and ids, such as a user and an item, which runs compiled.

    Each argument is named for an array of labels. The method gives a `Predictor`, whose features
    are places among those, or NaN for an id that is not there. Its outputs are as a `RowMethod`'s,
    and a `Like` in `returns` names one of the model's `typed` fields.
    """

    def __init__(self, name: str, method: Callable[..., Any], ids: list[str], returns: Any) -> None:
        super().__init__(name, method, returns)
        self.arguments = self.required = "model", *ids


def model_method(
    name: str, returns: Any, kind: type[ModelMethod] = ModelMethod
) -> Callable[[F], F]:
    """Declare a `ModelMethod`. Any model with a method of the same name has it."""

    def declare(method: F) -> F:
        kind(name, method, returns)
        return method

    return declare


def row_method(name: str, returns: Any) -> Callable[[F], F]:
    """Declare a `RowMethod`."""
    return model_method(name, returns, RowMethod)


def id_method(name: str, ids: list[str], returns: Any) -> Callable[[F], F]:
    """Declare an `IdMethod`."""

    def declare(method: F) -> F:
        IdMethod(name, method, ids, returns)
        return method

    return declare
