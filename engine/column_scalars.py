"""Declaring scalar functions that take a whole column at a time."""

from collections.abc import Callable
from typing import Any

import polars as pl

from .arrays import as_series
from .registry import Function, positional, users_signature


class ColumnScalar(Function):
    """`compute` takes a series of any type, which it checks, and gives one that is as long.

    In Python, a single text gives a single value.
    """

    form = "scalar"

    def __init__(self, compute: Callable[..., pl.Series], returns: Any) -> None:
        super().__init__(compute.__name__, positional(compute)[0], compute)
        self.returns, self.__signature__ = returns, users_signature(compute, Any)

    def __call__(self, *given: Any, **named: Any) -> Any:
        options = {name: named.pop(name) for name in list(named) if name not in self.arguments}
        (data,) = self.__signature__.bind(*given, **named).args
        column = as_series([data] if isinstance(data, str) else data, self.name)
        found = self.source(column, **self.options.checked(options))
        return found.to_list()[0] if isinstance(data, str) else found


def column_scalar(returns: Any) -> Callable[[Callable[..., pl.Series]], ColumnScalar]:
    return lambda compute: ColumnScalar(compute, returns)
