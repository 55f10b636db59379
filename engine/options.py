"""Named options: read from a declaration's type hints, and checked alike in SQL and Python."""

import datetime as dt
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from types import NoneType
from typing import Annotated, Any, Literal, cast, get_args, get_origin

import numpy as np

from .arrays import nanoseconds
from .errors import OptionError, suggest


@dataclass(frozen=True)
class Between:
    """The range of a number, as in `Annotated[int, Between(1, 100)]`. Both ends are allowed."""

    low: float
    high: float = math.inf


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    kind: type
    optional: bool
    choices: tuple[str, ...]
    between: Between | None
    takes_intervals: bool

    @property
    def default_in_sql(self) -> str:
        return "NULL" if self.default is None else repr(self.default).lower()

    @property
    def allowed(self) -> str:
        """The values that this option takes, in words."""
        if self.choices:
            return "one of " + ", ".join(map(repr, self.choices))
        if self.between is None:
            return "true or false"
        noun = "a whole number" if self.kind is int else "a finite number"
        if math.isinf(self.between.high):
            also = ", or an interval of fixed length" if self.takes_intervals else ""
            return f"{noun}, {self.between.low:,} or more{also}"
        return f"{noun} from {self.between.low:,} to {self.between.high:,}"

    def checked(self, owner: str, value: Any) -> Any:
        if value is None and self.optional:
            return None
        if self.takes_intervals and isinstance(value, dt.timedelta | np.timedelta64):
            if (length := nanoseconds(value)) >= 1000:
                return dt.timedelta(microseconds=length // 1000)
            raise OptionError(f"{owner}: {self.name} must be a microsecond or more, not {value}")
        is_truth = isinstance(value, bool | np.bool_)
        if self.choices:
            if isinstance(value, str) and value.lower() in self.choices:
                return value.lower()
        elif self.between is None:
            if is_truth:
                return bool(value)
        elif not is_truth and isinstance(value, Integral if self.kind is int else Real | Decimal):
            number = cast(Any, self.kind)(value)
            if self.between.low <= number <= self.between.high and number != math.inf:
                return number
        shown = value if isinstance(value, Decimal) else repr(value)
        raise OptionError(f"{owner}: {self.name} must be {self.allowed}, not {shown}")


class Options:
    """The options of a function or class: each of its parameters that has a default."""

    def __init__(self, owner: str, declaration: Callable[..., Any]) -> None:
        self._owner = owner
        self.by_name = {
            parameter.name: _option(parameter)
            for parameter in inspect.signature(declaration).parameters.values()
            if parameter.default is not parameter.empty
        }

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given options as plain Python values, or an error that names the bad one."""
        for name in given:
            if name not in self.by_name:
                hint = suggest(name, self.by_name)
                raise OptionError(f"{self._owner} has no option {name!r}. {hint}")
        return {name: self.by_name[name].checked(self._owner, given[name]) for name in given}


def _option(parameter: inspect.Parameter) -> Option:
    hint, between, choices = parameter.annotation, None, ()
    optional, intervals = NoneType in get_args(hint), dt.timedelta in get_args(hint)
    if optional:
        hint = get_args(hint)[0]
    if get_origin(hint) is Annotated:
        hint, between = get_args(hint)
    if get_origin(hint) is Literal:
        hint, choices = str, get_args(hint)
    return Option(parameter.name, parameter.default, hint, optional, choices, between, intervals)
