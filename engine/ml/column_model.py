"""Models that learn from named columns, such as ratings or documents, with rows in any order."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ..column_functions import Column, Gathering
from ..errors import DataError
from ..results import Like
from .estimator import Arrays, Estimator, Fitted
from .ids import Ids
from .values import value_fields, values_of

T = TypeVar("T")
# What follows from a fit holds addresses, so it is kept apart from the model, which may be pickled.
_derived: WeakKeyDictionary[Any, tuple[Fitted, dict[Any, Any]]] = WeakKeyDictionary()


class ColumnFit(Gathering):
    """The aggregate `fit_<kind>` of a column model."""

    def __init__(self, model: type["ColumnModel"]) -> None:
        super().__init__(f"fit_{model.kind}", model.columns, model, model.optional_columns)
        self.model, self.kinds = model, list(model.columns.values())
        fields = value_fields(model, None)
        typed = {field: Like(column) for field, column in model.typed.items()}
        self.returns = {x: fields[x] for x in fields if x != "data"} | typed | {"data": bytes}

    def of_groups(
        self, columns: Sequence[Column], offsets: np.ndarray, options: dict[str, Any]
    ) -> list[Any]:
        model = self.model(**options).checked()
        return values_of(self.model, self.each_group(model.fit_group, columns, offsets))


class ColumnModel(Estimator):
    """A subclass supplies `learn`, and a `fit` that names its columns and calls `fit_columns`.

    To give labels back in a column's type, a fit keeps them as the array of that column's name,
    and the model lists it in `typed`.
    """

    # The type of `Column` for each argument. Only the first can be `Features`.
    columns: ClassVar[Mapping[str, type]]
    # How many of the last ones can be left out.
    optional_columns: ClassVar[int] = 0
    # Which rows cannot be fitted.
    undefined: ClassVar[str]

    @classmethod
    def declare(cls) -> ColumnFit:
        return ColumnFit(cls)

    def learn(self, *columns: Any, **_: Any) -> tuple[Arrays, int] | None:
        """One group's fit and the number of rows that it used, or None. They come NULLs and all."""
        raise NotImplementedError

    def fit_group(self, *columns: Column) -> Fitted | None:
        if (learned := self.learn(*columns)) is None:
            return None
        (arrays, used), first = learned, columns[0]
        given = len(first if isinstance(first, np.ndarray) else first[0])
        return Fitted(arrays, self.get_params(), None, 1, used, given - used)

    def fit_columns(self, *given: Any) -> Self:
        """Learn from arrays, lists, or Polars or pandas series."""
        assert isinstance(self.declaration, ColumnFit)
        model, (columns, rows) = self.checked(), self.declaration.users_columns(given)
        if (fitted := model.fit_group(*columns) if rows else None) is None:
            raise DataError(f"{self!r} cannot be fitted: {self.undefined}")
        self.fitted_ = fitted
        return self

    def derived(self, compute: Callable[..., T], *given: Any) -> T:
        """`compute(self, *given)`, once for each fit. SQL asks again for each vector of rows."""
        fitted, found = _derived.get(self, (None, {}))
        if fitted is not self.fitted:
            _derived[self] = self.fitted, (found := {})
        if (key := (compute, given)) not in found:
            found[key] = compute(self, *given)
        return found[key]

    def ids(self, name: str) -> Ids:
        """The fit's array of labels of that name."""
        return self.derived(_ids, name)


def _ids(model: ColumnModel, name: str) -> Ids:
    return Ids(model.fitted.arrays[name])
