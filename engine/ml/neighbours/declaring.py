"""Declaring scalar functions of rows."""

from collections.abc import Callable
from typing import Any

from ...registry import Function, positional, users_signature


class Measure(Function):
    """A scalar function of one or two rows, which SQL works out by the parts of `distances`."""

    form = "scalar"

    def __init__(self, compute: Callable[..., float]) -> None:
        super().__init__(compute.__name__, positional(compute)[0], compute)
        self.__signature__ = users_signature(compute, float)

    def __call__(self, *rows: Any, **named: Any) -> float:
        given = {name: named.pop(name) for name in self.arguments if name in named}
        return self.source(*rows, **given, **self.options.checked(named))
