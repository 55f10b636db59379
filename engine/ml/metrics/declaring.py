"""Declaring metrics that score many groups of labelled rows in one call."""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Any

import numpy as np
import polars as pl

from ...column_functions import Column, ColumnFunction
from ...errors import OptionError, suggest
from ...labels import Labels
from .tallies import Tallies

# The option that names a class. A date or a time is given as text.
Label = bool | int | float | str | None


class LabelMetric(ColumnFunction):
    """`compute` takes two columns and the groups' offsets, and gives a double for each group."""

    def __init__(self, compute: Callable[..., np.ndarray]) -> None:
        super().__init__(compute, float, "")
        self._takes(dict(zip(self.arguments[:2], self.kinds, strict=False)))

    def _takes(self, kinds: dict[str, type]) -> None:
        self.arguments = self.required = tuple(kinds)
        self.kinds = list(kinds.values())
        shown = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in kinds]
        shown += [p for p in self.__signature__.parameters.values() if p.kind == p.KEYWORD_ONLY]
        self.__signature__ = Signature(shown, return_annotation=float)

    def of_groups(
        self, columns: Sequence[Column], offsets: np.ndarray, options: dict[str, Any]
    ) -> list[Any]:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.compute(*columns, offsets, **options).tolist()


class ClassMetric(LabelMetric):
    """`compute` takes the `Tallies` of the actual and the predicted classes."""

    counts_repeats = True

    def __init__(self, compute: Callable[..., np.ndarray]) -> None:
        super().__init__(compute)
        self._takes({"actual": Labels, "predicted": Labels})

    def of_groups(
        self, columns: Sequence[Any], offsets: np.ndarray, options: dict[str, Any]
    ) -> list[Any]:
        actual, predicted, repeats = [*columns, np.empty(0)][:3]
        tallies = Tallies.of(actual, predicted, repeats, offsets, self.name)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.compute(tallies, **options).tolist()


def is_flag(classes: pl.Series) -> bool:
    """Whether they are false and true, 0 and 1, or -1 and 1, so that 1 is the positive class."""
    is_number = classes.dtype.is_numeric() or classes.dtype in (pl.Boolean, pl.Null)
    return is_number and len(classes) < 3 and any({*classes} <= {low, 1} for low in (0, -1))


def place_of(positive: Label, classes: pl.Series, owner: str) -> int:
    """Where that class is. It is past the end if the rows merely happen to lack it."""
    named = list(classes.cast(pl.String) if isinstance(positive, str) else classes)
    if classes.dtype == pl.Datetime and isinstance(positive, str):
        named = [str(time.replace(tzinfo=None)) for time in classes]
    if positive not in named and len(named) > 1:
        hint = suggest(str(positive), map(str, named))
        raise OptionError(f"{owner}: the positive class {positive!r} does not occur. {hint}")
    return [*named, positive].index(positive)
