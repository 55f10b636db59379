"""Declaring aggregates that keep a few sums."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .arrays import as_numbers
from .errors import DataError
from .jit import Callback
from .registry import Function


class Mergeable(NamedTuple):
    """A state whose size depends on the call, and which merges in a way of its own.

    It starts as `words` zeros. `add(states, columns, count, detail)` takes the address of each
    row's state, and `merge(targets, sources, count, detail)` those of pairs. `finish` turns a
    matrix of states into an array of the given type.
    """

    words: int
    add: Callback
    merge: Callback
    detail: int
    finish: Callable[[np.ndarray, pa.DataType], pa.Array]


class Reduction(Function):
    """An aggregate of rows in any order, which keeps a few sums and no memory per row.

    `accumulate(sums, columns, start, stop)` adds rows to the sums; `columns` holds the address
    of each argument's doubles. The sums of two sets of rows merge by addition, unless there is a
    `merge` like that of a `Mergeable`. The declared function finishes: it turns a matrix of sums,
    a row per group, into floats (NaN for NULL).
    """

    form = "unordered"

    def __init__(
        self,
        finish: Callable[[np.ndarray], np.ndarray],
        arguments: Iterable[str],
        accumulate: Callback,
        sums: int,
        merge: Callback | None = None,
    ) -> None:
        super().__init__(finish.__name__, arguments, finish)
        self.finish, self.accumulate, self.sums, self.merge = finish, accumulate, sums, merge
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [inspect.Parameter(name, kind) for name in self.arguments]
        self.__signature__ = inspect.Signature(parameters, return_annotation=float)

    def __call__(self, *series: Any, **named: Any) -> float:
        given = self.__signature__.bind(*series, **named).arguments
        columns = [as_numbers(x, f"{self.name}: {name}") for name, x in given.items()]
        lengths = [len(column) for column in columns]
        if len(set(lengths)) > 1:
            raise DataError(f"{self.name}: the series differ in length: {lengths}")
        sums = np.zeros((1, self.sums))
        addresses = np.array([column.ctypes.data for column in columns])
        self.accumulate(sums.ctypes.data, addresses.ctypes.data, 0, lengths[0])
        return float(self.finish(sums)[0])


def reduction(
    arguments: Iterable[str], accumulate: Callback, sums: int, merge: Callback | None = None
) -> Callable[[Callable[[np.ndarray], np.ndarray]], Reduction]:
    """Declare a `Reduction`."""
    return lambda finish: Reduction(finish, arguments, accumulate, sums, merge)
