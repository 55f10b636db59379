"""Walk-forward prediction: each row by a model that was fitted on earlier rows alone."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
import polars as pl

from ..errors import OptionError
from ..in_order import PerRow
from ..labels import Labels
from ..results import Like
from .by_name import Gap, ModelOrName, OfAnyModel, RowCount, model_named
from .folds import held_out, walking
from .model import Model
from .roles import Clusterer, labels_at
from .training import Examples


class _Walk(OfAnyModel, PerRow):
    def model(self, options: Any) -> Model:
        model = super().model(options)
        if options.get("probability_of") is not None and not hasattr(model, "predict_proba"):
            raise OptionError(f"{self.name}: a {type(model).kind} model gives no probabilities")
        return model

    def settled(self, options: dict[str, Any], given: int) -> Self:
        model = self.model(options)
        is_class = model.target is Labels and options.get("probability_of") is None
        number = np.int32 if isinstance(model, Clusterer) else float
        return self._with(self.kinds_for(model, given), Like("target") if is_class else number)

    def of_rows(
        self, columns: Sequence[Any], offsets: np.ndarray, options: dict[str, Any]
    ) -> pl.Series:
        return self.compute(self.examples(columns, offsets, options), **options)

    def __call__(
        self, X: Any, y: Any = None, sample_weight: Any = None, **options: Any
    ) -> pl.Series:
        return self.computed(X, y, sample_weight, options).alias(self.name)


@_Walk
def walk_forward(
    examples: Examples,
    *,
    model: ModelOrName,
    train: RowCount | None = None,
    every: RowCount = 1,
    gap: Gap = 1,
    expanding: bool = False,
    probability_of: Annotated[Any, "a class"] = None,
    **options: Any,
) -> pl.Series:
    """Each row's prediction by a model that is fitted on earlier rows, anew `every` so many rows.

    `gap` counts the rows until a target is known: a fit at row t learns from the `train` rows up to
    t - `gap`. With `expanding`, or without `train`, it learns from all rows up to there. Rows
    before the first fit get NULL. A row needs no target of its own. Other options go to the model.

    A classifier gives a class, or with `probability_of` the chance of that class.

    Example:
        SELECT sym, date, walk_forward(
            struct_pack(open), close, model := 'ridge', train := 100, every := 21, alpha := 0.5
        ) OVER (PARTITION BY sym ORDER BY date) FROM daily
    """
    chosen, classes = model_named("walk_forward", model, options), examples.classes
    folds = walking(examples.offsets, train or every, every, gap, expanding or train is None)
    if classes is not None and probability_of is not None:
        is_wanted = (classes == _as_class(probability_of, classes)).to_numpy()
        chances = held_out(chosen, examples, folds, chances=True)
        found = chances @ is_wanted if len(classes) else np.full(len(chances), np.nan)
        return pl.Series(values=found, nan_to_null=True)
    predicted = held_out(chosen, examples, folds)[:, 0]
    if classes is not None:
        return labels_at(classes, predicted)
    found = pl.Series(values=predicted, nan_to_null=True)
    return found.cast(pl.Int32) if isinstance(chosen, Clusterer) else found


def _as_class(value: Any, classes: pl.Series) -> pl.Series:
    given = pl.Series([value])
    try:
        if given.dtype == pl.String and classes.dtype.is_temporal():
            return given.str.strptime(classes.dtype)  # pyright: ignore[reportArgumentType]
        if (given.dtype == pl.String) == (classes.dtype == pl.String):
            return given if given.dtype.is_numeric() else given.cast(classes.dtype)
    except pl.exceptions.PolarsError:
        pass
    problem = f"probability_of must be a class of the type {classes.dtype}"
    raise OptionError(f"walk_forward: {problem}, not {value!r}")
