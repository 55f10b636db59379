"""Declaring functions that fit any model, which they take by its name, with its options."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np

from ..errors import DataError, OptionError, suggest
from ..features import Features
from ..in_order import InOrder
from ..options import Between, OpenOptions
from ..registry import FUNCTIONS
from .model import Fit, Model
from .training import Examples

ModelOrName = Annotated[Any, "the name of a model, such as 'ridge'"]
RowCount = Annotated[int, Between(1, 10**12)]
Gap = Annotated[int, Between(0, 10**12)]


def model_class(owner: str, model: Any) -> type[Model]:
    if isinstance(model, Model):
        return type(model)
    if isinstance(model, type) and issubclass(model, Model):
        return model
    if isinstance(fit := FUNCTIONS.get(f"fit_{str(model).lower()}"), Fit):
        return fit.model
    fits = (FUNCTIONS[name] for name in FUNCTIONS if name.startswith("fit_"))
    hint = suggest(str(model), (each.model.kind for each in fits if isinstance(each, Fit)))
    raise OptionError(f"{owner}: there is no model of features named {model!r}. {hint}")


def model_named(owner: str, model: Any, options: Mapping[str, Any]) -> Model:
    """An unfitted model that predicts. In Python, one can stand for its name and its options."""
    kind = model_class(owner, model)
    options = {**model.get_params(), **options} if isinstance(model, Model) else options
    if not hasattr(kind, "predict"):
        raise OptionError(f"{owner}: a {kind.kind} model predicts nothing")
    known = [*FUNCTIONS[owner].options.by_name, *kind.declaration.options.by_name]
    for name in set(options) - set(known):
        problem = f"neither {owner} nor {kind.kind} has the option {name!r}"
        raise OptionError(f"{problem}. {suggest(name, known)}")
    return kind(**options).checked()


class OfAnyModel(InOrder):
    """`compute` takes `Examples`, its own options, and those of the model as `**options`."""

    __call__: Callable[..., Any]

    def __init__(self, compute: Callable[..., Any]) -> None:
        super().__init__(compute.__name__, ["features", "target", "weight"], compute, optional=2)
        self.compute, self.options = compute, OpenOptions(self.name, compute)
        _, *options = inspect.signature(compute).parameters.values()
        given = list(inspect.signature(Model.fit).parameters.values())[1:]
        self.__signature__ = inspect.Signature(
            [*given, *options], return_annotation=inspect.signature(self.__call__).return_annotation
        )

    def models_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: x for name, x in options.items() if name not in self.options.by_name}

    def model(self, options: Mapping[str, Any]) -> Model:
        return model_named(self.name, options["model"], self.models_options(options))

    def kinds_for(self, model: Model, given: int) -> list[type]:
        fit = model.declaration
        if not len(fit.required) <= given <= len(fit.arguments):
            takes = ", ".join(fit.required) + "[, weight]" * ("weight" in fit.arguments)
            raise OptionError(f"{self.name} of a {type(model).kind} model takes {takes}")
        return [Features, model.target or np.ndarray, np.ndarray]

    def examples(
        self, columns: Sequence[Any], offsets: np.ndarray, options: Mapping[str, Any]
    ) -> Examples:
        """For a call from SQL."""
        target = model_class(self.name, options["model"]).target
        return Examples.of(offsets, *columns, has_target=bool(target))

    def computed(self, X: Any, y: Any, sample_weight: Any, options: Mapping[str, Any]) -> Any:
        """For a call from Python."""
        options = self.options.checked(options)
        examples: Examples = self.model(options).examples_of(X, y, sample_weight)
        if not isinstance(examples.features, Features):
            raise DataError(f"{self.name} takes no sparse vectors: make them dense")
        return self.compute(examples, **options)
