"""Declaring aggregates that keep a few sums."""

import inspect
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from .arrays import as_numbers
from .chains import INTEGERS, WORDS, Chain
from .errors import DataError
from .jit import Callback
from .registry import Function
from .sums import OF_REDUCTION, Summing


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

    @property
    def summing(self) -> Summing:
        return Summing(self.words, self.add.address, self.merge.address, self.detail)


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
        if named or len(series) != len(self.arguments):
            series = self.__signature__.bind(*series, **named).args
        columns = list(map(self._column, series, self.arguments))
        lengths = list(map(len, columns))
        if len(set(lengths)) > 1:
            raise DataError(f"{self.name}: the series differ in length: {lengths}")
        offsets = np.array((0, lengths[0]))
        chains = [Chain.of(x, offsets, INTEGERS if x.dtype.kind == "i" else WORDS) for x in columns]
        states = self.summing.states(chains)
        return float(self.finish(states.view(np.float64))[0])

    def _column(self, data: Any, argument: str) -> np.ndarray:
        if isinstance(data, pl.Series) and data.dtype == pl.Int64 and not data.has_nulls():
            data = data.to_numpy()
        if type(data) is np.ndarray and data.dtype == np.int64 and data.ndim == 1:
            return np.ascontiguousarray(data)
        return as_numbers(data, f"{self.name}: {argument}")

    @cached_property
    def summing(self) -> Summing:
        merge = self.merge.address if self.merge else 0
        return Summing(self.sums, self.accumulate.address, merge, OF_REDUCTION)


def reduction(
    arguments: Iterable[str], accumulate: Callback, sums: int, merge: Callback | None = None
) -> Callable[[Callable[[np.ndarray], np.ndarray]], Reduction]:
    """Declare a `Reduction`."""
    return lambda finish: Reduction(finish, arguments, accumulate, sums, merge)
