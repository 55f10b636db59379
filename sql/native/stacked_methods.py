"""Running a method once for all the models of a vector that have one layout."""

import ctypes as C
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.arrays import offsets_of
from ...engine.errors import QueryError
from ...engine.jit import kernel
from ...engine.memory import address_of
from ...engine.ml.methods import ModelMethod
from ...engine.ml.values import stacked
from ...engine.results import nested
from ...engine.ticks import columns
from .capi import call
from .logical import Arguments
from .model_arrays import by_layout, find_blobs
from .model_methods import MethodCall
from .reading import VIEW_WORDS, number_format, read_numbers


class StackedMethodCall(MethodCall):
    def __init__(self, function: ModelMethod, arguments: Arguments) -> None:
        super().__init__(function, arguments)
        self._formats = [
            number_format(arguments.type(index), f"{function.name}: {name}")
            for index, name in zip(self._given, function.arguments[1:], strict=False)
        ]

    def array(self, argument: Callable[[int], int], count: int) -> pa.Array:
        given = np.empty((len(self._given), count))
        for index, how, out in zip(self._given, self._formats, given, strict=True):
            view = _view_of(argument(index))
            _read_numbers(C.addressof(view), *how, out)
        cells, sizes = find_blobs(self.blobs(argument), count)
        valid = (cells != 0) & ~np.isnan(given).any(axis=0)
        lengths, results = np.zeros(count, np.int64), []
        for numbers in np.unique(given.T[valid], axis=0):
            plain = [int(number) if number.is_integer() else number for number in numbers.tolist()]
            asked = np.flatnonzero(valid & (numbers == given.T).all(axis=1))
            for rows, model, first, blobs in by_layout(cells, sizes, asked):
                fields = self._function.of(model)(stacked(first, blobs), *plain, **self._options)
                results.append((rows, fields))
                lengths[rows] = next(iter(fields.values())).shape[1]
        offsets = offsets_of(lengths)
        return nested(self.type, valid, offsets, children=[self._structs(results, offsets)])

    def _structs(self, results: list[tuple[np.ndarray, Any]], offsets: np.ndarray) -> pa.Array:
        kind, children = self.type.value_type, []
        for field in kind:
            is_double = field.type == pa.float64()
            flat = np.empty(offsets[-1], float if is_double else np.int64)
            for rows, fields in results:
                matrix = fields[field.name]
                flat[offsets[rows, None] + np.arange(matrix.shape[1])] = matrix
            children.append(
                columns.doubles_of(flat) if is_double else columns.array_of(flat, field.type)
            )
        return nested(kind, np.ones(offsets[-1], np.bool_), children=children)


def _view_of(vector: int) -> Any:
    view = (C.c_int64 * VIEW_WORDS)()
    try:
        call("vector_get_view", vector, view)
    except QueryError:  # a sequence has none
        call("vector_flatten", vector)
        call("vector_get_view", vector, view)
    return view


@kernel
def _read_numbers(view: int, storage: int, scale: int, out: np.ndarray) -> None:
    read_numbers(view, storage, scale, 0, len(out), address_of(out), 1)
