"""Scalar functions that run in Python, on a vector of rows at a time."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import to_arrow
from ...engine.errors import DataError, OptionError, QueryError
from ...engine.features import check_width
from ...engine.ml.methods import ModelMethod
from ...engine.ml.registered import Registered, registered
from ...engine.own_functions import OwnScalar
from ...engine.results import arrow_type
from . import writing
from .callbacks import Unchanging, current, held, reporting
from .capi import get
from .features import feature_types
from .logical import INTEGERS, Arguments, Id
from .reading import is_number
from .vectors import check_readable, series_of


class PythonCall(Unchanging):
    """A subclass has `result_type`, as a `ScalarCall` does, and `compute`."""

    def __init__(self, name: str, arguments: Arguments, given: dict[str, int]) -> None:
        super().__init__(np.array([_run]), current())
        self.types = {index: arguments.type(index) for index in given.values()}
        for what, index in given.items():
            check_readable(self.types[index], f"{name}: {what}")
        self.identity = name, self.types

    def compute(self, columns: list[pl.Series], count: int) -> pa.Array:
        raise NotImplementedError


@reporting
def _run(info: int, context: int, err: int) -> None:
    def ask(what: str, *arguments: int) -> int:
        return get(f"scalar_function_exec_get_{what}", info, *arguments)

    bound, count = held(ask("bind_data")), ask("row_count")
    columns = [series_of(ask("arg", index), kind, count) for index, kind in bound.types.items()]
    writing.write(ask("result"), bound.compute(columns, count), 0, err)


def given_to_own(function: OwnScalar, arguments: Arguments) -> dict[str, int]:
    """The index of each argument, whose type has to suit its hint."""
    given = dict(zip(function.arguments, arguments.given_to(function), strict=False))
    for (name, index), hint in zip(given.items(), function.hints, strict=False):
        kind = arguments.type(index)
        suits = {
            float: is_number(kind),
            int: kind.id in INTEGERS,
            bool: kind.id == Id.BOOLEAN,
            str: kind.id == Id.VARCHAR,
        }
        if kind.id != Id.NULL and not suits.get(hint, True):
            raise DataError(f"{function.name}: {name} must be {hint.__name__}, not {kind.text}")
    return given


class OwnCall(PythonCall):
    def __init__(self, function: OwnScalar, arguments: Arguments) -> None:
        super().__init__(function.name, arguments, given_to_own(function, arguments))
        self._function, self._options = function, arguments.options_of(function)
        self.identity = function, self.types, self._options

    @classmethod
    def result_type(cls, function: OwnScalar, arguments: Arguments) -> pa.DataType:
        return arrow_type(function.returns or float)

    def compute(self, columns: list[pl.Series], count: int) -> pa.Array:
        return self._function.of_columns(columns, count, self._options)


class RegisteredCall(PythonCall):
    """A function of a model, whose first argument names a scikit-learn estimator."""

    def __init__(self, function: ModelMethod, arguments: Arguments) -> None:
        super().__init__(function.name, arguments, {"a feature": 1})
        self._model, self._method = self._named(function, arguments), function.name
        arguments.options_of(function)
        features = feature_types(arguments.type(1), function.name)
        self._chosen = (
            None if features.elements else self._model.chosen(features.names, len(features.fields))
        )
        self.identity = self._model, self._method, self.types

    def rewind(self) -> bool:
        """The name may come to mean another estimator."""
        return False

    @staticmethod
    def _named(function: ModelMethod, arguments: Arguments) -> Registered:
        arguments.given_to(function)
        try:
            return registered(arguments.value(0))
        except QueryError:
            raise OptionError(f"{function.name}: the name of a model must be a constant") from None

    @classmethod
    def result_type(cls, function: Any, arguments: Arguments) -> pa.DataType:
        dtype = cls._named(function, arguments).dtype(function.name)
        return to_arrow(pl.Series(dtype=dtype)).type

    def compute(self, columns: list[pl.Series], count: int) -> pa.Array:
        (features,) = columns
        if self._chosen is None:
            width = int(features.list.len().drop_nulls().append(pl.Series([1], dtype=pl.UInt32))[0])
            for length in features.list.len().drop_nulls().unique():
                check_width(len(self._model.chosen(None, width)), length)
            rows = pl.DataFrame({str(j): features.list.get(j) for j in range(width)})
        else:
            rows = features.struct.unnest()[:, self._chosen]
        return to_arrow(self._model.apply(self._method, rows))
