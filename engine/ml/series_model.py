"""Models of one series in order."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from ..arrays import Groups, as_numbers, offsets_of, read_only
from ..errors import DataError
from ..registry import Function
from ..results import Result, array_of
from ..series_functions import SeriesFunction
from .estimator import Arrays, Estimator, Fitted
from .values import value_fields, values_of


class _Models(Result):
    def __init__(self, model: type[Estimator]) -> None:
        super().__init__(value_fields(model, None))
        self._model = model

    def array(self, output: list[Fitted | None]) -> pa.Array:
        return array_of(self.type, values_of(self._model, output))

    def values(self, output: list[Fitted | None]) -> list[Any]:
        return [fitted and self._model.of(fitted) for fitted in output]


class SeriesFit(SeriesFunction[Any]):
    """The aggregate `fit_<kind>` of a series model."""

    def __init__(self, model: type["SeriesModel"]) -> None:
        Function.__init__(self, f"fit_{model.kind}", ["x"], model)
        self.result, self.undefined, self.needs_times = _Models(model), model.undefined, False
        self.returns = self.result.kind
        self.compute = lambda x, **options: model(**options).checked().fit_groups(x)


class SeriesModel(Estimator):
    """A subclass supplies `learn`, besides the parts of an `Estimator`."""

    # Which series cannot be fitted.
    undefined: ClassVar[str]

    @classmethod
    def declare(cls) -> SeriesFit:
        return SeriesFit(cls)

    def learn(self, x: Groups) -> Sequence[Arrays | None]:
        """A fit for each series, or None. They come as they were given, NULLs and all."""
        raise NotImplementedError

    def fit_groups(self, x: Groups) -> list[Fitted | None]:
        options, nulls = self.get_params(), np.diff(offsets_of(np.isnan(x.values))[x.offsets])
        counts = zip((np.diff(x.offsets) - nulls).tolist(), nulls.tolist(), strict=True)
        return [
            None if arrays is None else Fitted(arrays, options, None, 1, *count)
            for arrays, count in zip(self.learn(x), counts, strict=True)
        ]

    def fit(self, x: Any) -> Self:
        """Learn from an array, a list, or a Polars or pandas series."""
        series = Groups.of([read_only(as_numbers(x, "the series"))])
        (fitted,) = self.checked().fit_groups(series)
        if fitted is None:
            raise DataError(f"{self!r} cannot be fitted: {self.undefined}")
        self.fitted_ = fitted
        return self

    def fit_each(self, many: Any) -> list[Self | None]:
        """A new model for each of many series or columns, on every core; None where it fails."""
        assert isinstance(self.declaration, SeriesFit)
        return self.declaration.each(many, **self.get_params())
