"""Binding the functions that take a whole vector of texts, words or sparse vectors in Python."""

import ctypes as C
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import from_arrow, to_arrow
from ...engine.column_scalars import ColumnScalar
from ...engine.errors import DataError
from ...engine.jit import kernel
from ...engine.memory import int32s, words
from ...engine.ml.methods import ModelMethod, RowMethod
from ...engine.ml.values import HASH_BYTES
from ...engine.results import arrow_type
from ...engine.sparse_vectors import SPARSE_VECTOR
from .decoded import model_in
from .kept_columns import is_sparse_vector
from .logical import Arguments, Id
from .model_kinds import is_of_text, result_kind
from .model_methods import MethodCall, RowMethodCall, blob_at, content
from .python_scalars import PythonCall
from .scalar_loop import blob_in
from .vectors import check_readable, series_of


def takes_columns(arguments: Arguments) -> bool:
    """Whether a function such as `predict` is given a model of text, or a sparse vector."""
    return arguments.positional == 2 and (
        is_of_text(_field_names(arguments)) or is_sparse_vector(arguments.type(1))
    )


def _field_names(arguments: Arguments) -> list[str]:
    model = arguments.type(0)
    return [name for name, _ in model.parameters] if model.id == Id.STRUCT else []


class ColumnMethodCall(MethodCall):
    """Each model among the rows gets its own in one call of its `<method>_of_columns`."""

    def __init__(self, function: ModelMethod, arguments: Arguments) -> None:
        super().__init__(function, arguments)
        self._types = [arguments.type(index) for index in self._given]
        for name, kind in zip(function.arguments[1:], self._types, strict=True):
            check_readable(kind, f"{function.name}: {name}")
        self._methods: dict[bytes, Callable[..., pa.Array]] = {}

    @classmethod
    def result_type(cls, function: ModelMethod, arguments: Arguments) -> pa.DataType:
        if not isinstance(function, RowMethod):
            return super().result_type(function, arguments)
        usual = RowMethodCall.result_type(function, arguments)
        is_sparse = result_kind(function, _field_names(arguments), True) is SPARSE_VECTOR
        return arrow_type(SPARSE_VECTOR) if is_sparse else usual

    def rewind(self) -> bool:
        self._methods = {}
        return super().rewind()

    def array(self, argument: Callable[[int], int], count: int) -> pa.Array:
        view, (cells, hashes) = self.blobs(argument), np.zeros((2, count), np.int64)
        _list_models(C.addressof(view), cells, hashes)
        given = zip(self._given, self._types, strict=True)
        columns = [series_of(argument(index), kind, count) for index, kind in given]
        if count and (hashes == hashes[0]).all():
            return self._of_model(int(cells[0]), columns)
        order = np.argsort(hashes, kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(hashes[order])) + 1) if count else []
        parts = [self._of_model(int(cells[run[0]]), [x[run] for x in columns]) for run in runs]
        return to_arrow(from_arrow(pa.chunked_array(parts, self.type)).gather(order.argsort()))

    def _of_model(self, cell: int, columns: list[pl.Series]) -> pa.Array:
        if not cell:
            return pa.nulls(len(columns[0]), self.type)
        if (digest := content(cell, HASH_BYTES)) not in self._methods:
            self._methods[digest] = self._method_of(model_in(blob_at(cell)))
        found = self._methods[digest](*columns, **self._options)
        try:
            return found if found.type == self.type else found.cast(self.type)
        except pa.ArrowException:
            name = self._function.name
            raise DataError(f"{name}: a model is among others of another type") from None

    def _method_of(self, model: Any) -> Callable[..., pa.Array]:
        name = f"{self._function.source.__name__}_of_columns"
        if not hasattr(model, name):
            self._function.of(model)  # It raises if the function does not apply at all.
            problem = f"of a {type(model).kind} model does not take {self._types[0].text}"
            raise DataError(f"{self._function.name} {problem}")
        return getattr(model, name)


@kernel
def _list_models(view: int, cells: np.ndarray, hashes: np.ndarray) -> None:
    """Each row's blob, and a word that tells it from the others. Both are 0 for NULL."""
    for row in range(len(cells)):
        cell = cells[row] = blob_in(view, row)
        if cell:
            hashes[row] = words(words(cell)[1])[0] | 2 if int32s(cell)[0] >= HASH_BYTES else 1


class ColumnScalarCall(PythonCall):
    def __init__(self, function: ColumnScalar, arguments: Arguments) -> None:
        given = dict(zip(function.arguments, arguments.given_to(function), strict=True))
        super().__init__(function.name, arguments, given)
        self._function, self._options = function, arguments.options_of(function)
        self.identity = function.name, self.types, self._options

    @classmethod
    def result_type(cls, function: ColumnScalar, arguments: Arguments) -> pa.DataType:
        return arrow_type(function.returns)

    def compute(self, columns: list[pl.Series], count: int) -> pa.Array:
        return self._function.source(*columns, **self._options)
