"""Declaring scalar functions that take a whole column at a time."""

from collections.abc import Callable
from typing import Any

import polars as pl
import pyarrow as pa

from .arrays import as_series, from_arrow
from .budget import thread_count
from .parallel import parallel_map
from .registry import Function, positional, users_signature

_LEAST_ROWS_OF_A_SHARE = 4096


class ColumnScalar(Function):
    """`compute` takes a series of any type, which it checks, and gives an array that is as long.

    In Python, a single text gives a single value, and a long column is shared among the threads.
    """

    form = "scalar"

    def __init__(self, compute: Callable[..., pa.Array], returns: Any) -> None:
        super().__init__(compute.__name__, positional(compute)[0], compute)
        self.returns, self.__signature__ = returns, users_signature(compute, Any)

    def __call__(self, *given: Any, **named: Any) -> Any:
        options = {name: named.pop(name) for name in list(named) if name not in self.arguments}
        (data,) = self.__signature__.bind(*given, **named).args
        column = as_series([data] if isinstance(data, str) else data, self.name)
        options = self.options.checked(options)

        def compute(rows: pl.Series) -> pl.Series:
            return from_arrow(self.source(rows, **options))

        if len(column) > (step := max(_LEAST_ROWS_OF_A_SHARE, len(column) // 4 // thread_count())):
            shares = [column.slice(start, step) for start in range(0, len(column), step)]
            return pl.concat(parallel_map(compute, shares), rechunk=False)
        found = compute(column)
        return found.to_list()[0] if isinstance(data, str) else found


def column_scalar(returns: Any) -> Callable[[Callable[..., pa.Array]], ColumnScalar]:
    return lambda compute: ColumnScalar(compute, returns)
