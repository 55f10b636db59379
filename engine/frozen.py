"""Frozen dataclasses that are quick to define, since a first query imports dozens.

`dataclass` compiles six methods for a frozen class. Here only `__init__` is the class's own, and it
is the type checker that forbids assignment.
"""

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T", bound=type)


def _compared(self: Any) -> tuple[Any, ...]:
    return tuple(getattr(self, each.name) for each in fields(self) if each.compare)


def _equals(self: Any, other: Any) -> Any:
    return _compared(self) == _compared(other) if type(self) is type(other) else NotImplemented


def _hash(self: Any) -> int:
    return hash(_compared(self))


def _text(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__name__}({', '.join(shown)})"


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: T) -> T:
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work out a signature for it
    for name, method in {"__eq__": _equals, "__hash__": _hash, "__repr__": _text}.items():
        if vars(cls).get(name) is None:
            setattr(cls, name, method)
    dataclass(cls, eq=False, repr=False)
    return cls
