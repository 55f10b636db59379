"""Declaring metrics that score many groups of labelled rows in one call."""

from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

import numpy as np
import polars as pl

from ...column_functions import Column, ColumnFunction
from ...errors import OptionError, suggest
from ...labels import Labels
from . import pairs
from .tallies import Tallies

# The option that names a class. A date or a time is given as text.
Label = bool | int | float | str | None
# In place of the repeats, where each row counts once.
_ONCE = np.empty(0)


class _Metric(ColumnFunction):
    def _takes(self, kinds: dict[str, type]) -> None:
        """Its arguments, where they are not those of `compute`."""
        self.arguments = self.required = tuple(kinds)
        self.kinds = list(kinds.values())
        shown = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in kinds]
        shown += [p for p in self.__signature__.parameters.values() if p.kind == p.KEYWORD_ONLY]
        self.__signature__ = self.__signature__.replace(parameters=shown)


class LabelMetric(_Metric):
    """`compute` takes two columns and the groups' offsets, and gives a double for each group."""

    def __init__(self, compute: Callable[..., np.ndarray]) -> None:
        super().__init__(compute, float, "")
        self._takes(dict(zip(self.arguments[:2], self.kinds, strict=False)))

    def of_groups(
        self, columns: Sequence[Column], offsets: np.ndarray, options: dict[str, Any]
    ) -> list[Any]:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.compute(*columns, offsets, **options).tolist()


class PairFunction(_Metric):
    """`compute` takes a group's two columns of labels, with no NULL, and each row's repeats."""

    counts_repeats = True

    def __init__(self, compute: Callable[..., Any], returns: Any, undefined: str) -> None:
        super().__init__(compute, returns, undefined)
        self._takes(dict.fromkeys(self.arguments[:2], Labels))

    def users_columns(self, given: Sequence[Any]) -> tuple[list[Column], int]:
        if counted := pairs.of_integers(*given):
            return list(counted), len(counted[2])
        return super().users_columns(given)

    def of_groups(
        self, columns: Sequence[Column], offsets: np.ndarray, options: dict[str, Any]
    ) -> list[Any]:
        def compute(first: Labels, second: Labels, repeats: np.ndarray = _ONCE) -> Any:
            first, second, repeats = pairs.of_labels(first, second, repeats)
            known = np.flatnonzero((first.codes >= 0) & (second.codes >= 0))
            repeats = repeats[known] if len(repeats) else np.ones(len(known))
            if not len(known):
                return None
            return self.compute(first.take(known), second.take(known), repeats, **options)

        return self.each_group(compute, columns, offsets)


def pair_function(returns: Any, undefined: str) -> Callable[[Callable[..., Any]], PairFunction]:
    """Declare a `PairFunction`. `undefined` says which groups have no result."""
    return lambda compute: PairFunction(compute, returns, undefined)


class ClassMetric(PairFunction):
    """`compute` takes the `Tallies` of the actual and the predicted classes, of many groups."""

    def __init__(self, compute: Callable[..., np.ndarray]) -> None:
        super().__init__(compute, float, "")
        self._takes({"actual": Labels, "predicted": Labels})

    def of_groups(
        self, columns: Sequence[Any], offsets: np.ndarray, options: dict[str, Any]
    ) -> list[Any]:
        actual, predicted, repeats = [*columns, _ONCE][:3]
        tallies = Tallies.of(actual, predicted, repeats, offsets, self.name)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.compute(tallies, **options).tolist()


def is_flag(classes: pl.Series) -> bool:
    """Whether they are false and true, 0 and 1, or -1 and 1, so that 1 is the positive class."""
    is_number = classes.dtype.is_numeric() or classes.dtype in (pl.Boolean, pl.Null)
    return (
        is_number and len(classes) < 3 and any({*classes.to_list()} <= {low, 1} for low in (0, -1))
    )


def place_of(positive: Label, classes: pl.Series, owner: str) -> int:
    """Where that class is. It is past the end if the rows merely happen to lack it."""
    named = (classes.cast(pl.String) if isinstance(positive, str) else classes).to_list()
    if classes.dtype == pl.Datetime and isinstance(positive, str):
        named = [str(time.replace(tzinfo=None)) for time in classes]
    if positive not in named and len(named) > 1:
        hint = suggest(str(positive), map(str, named))
        raise OptionError(f"{owner}: the positive class {positive!r} does not occur. {hint}")
    return [*named, positive].index(positive)
