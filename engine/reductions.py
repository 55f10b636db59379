"""Declaring aggregates that keep a few sums."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from .arrays import as_numbers, read_only
from .errors import DataError
from .jit import Callback, kernel, part
from .memory import address_of, doubles, invoke, words
from .parallel import over_rows
from .registry import Function
from .ticks.words import whole_as_double

# Each piece has sums of its own, so that no thread affects them, and a block stays in the cache.
_PIECE, _BLOCK = 2**16, 2**10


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
        if named or len(series) != len(self.arguments):
            series = self.__signature__.bind(*series, **named).args
        columns = list(map(self._column, series, self.arguments))
        lengths = list(map(len, columns))
        if len(set(lengths)) > 1:
            raise DataError(f"{self.name}: the series differ in length: {lengths}")
        return float(self.finish(self.sums_of(columns))[0])

    def _column(self, data: Any, argument: str) -> np.ndarray:
        if isinstance(data, pl.Series) and data.dtype == pl.Int64 and not data.has_nulls():
            data = data.to_numpy()
        if type(data) is np.ndarray and data.dtype == np.int64 and data.ndim == 1:
            return np.ascontiguousarray(data)
        return as_numbers(data, f"{self.name}: {argument}")

    def sums_of(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """One row of sums, on every core. A column holds doubles or int64, and is contiguous."""
        are_whole = tuple([column.dtype.kind == "i" for column in columns])
        bits = tuple([read_only(column.view(np.int64)) for column in columns])
        sums = np.zeros((len(bits[0]) // _PIECE + 1, self.sums))
        add = partial(_add_pieces, self.accumulate.address, bits, are_whole, sums)
        if len(sums) == 1:
            add(0, 1)
            return sums
        over_rows(add, len(sums), _PIECE * len(bits))
        if not self.merge:
            return sums.sum(axis=0, keepdims=True)
        sources = sums.ctypes.data + sums.strides[0] * np.arange(1, len(sums))
        targets = np.full(len(sources), sums.ctypes.data)
        self.merge(targets.ctypes.data, sources.ctypes.data, len(sources), 0)
        return sums[:1]


@kernel
def _add_pieces(
    accumulate: int,
    columns: tuple[np.ndarray, ...],
    are_whole: tuple[bool, ...],
    sums: np.ndarray,
    first: int,
    last: int,
) -> None:
    count, rows = len(columns), len(columns[0])
    room = np.empty(count * (1 + _BLOCK), np.int64)  # each block's address, and then its doubles
    for start in range(first * _PIECE, min(last * _PIECE, rows), _BLOCK):
        size = min(_BLOCK, rows - start)
        for i in range(count):
            given = room[i] = address_of(columns[i]) + 8 * start
            if are_whole[i]:
                own = room[i] = address_of(room) + 8 * (count + i * _BLOCK)
                _convert(given, own, size)
        state = address_of(sums) + start // _PIECE * sums.strides[0]
        invoke(accumulate, (state, address_of(room), 0, size))


@part
def _convert(integers: int, out: int, count: int) -> None:
    given, result = words(integers), doubles(out)
    for row in range(count):
        result[row] = whole_as_double(given[row])


def reduction(
    arguments: Iterable[str], accumulate: Callback, sums: int, merge: Callback | None = None
) -> Callable[[Callable[[np.ndarray], np.ndarray]], Reduction]:
    """Declare a `Reduction`."""
    return lambda finish: Reduction(finish, arguments, accumulate, sums, merge)
