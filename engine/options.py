"""Named options: read from a declaration's type hints, and checked alike in SQL and Python."""

import datetime as dt
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import numpy as np

from .arrays import nanoseconds
from .errors import OptionError, suggest

_REQUIRED = inspect.Parameter.empty
_REFUSED = object()
_NOT_NUMBERS = bool, np.timedelta64


@dataclass(frozen=True)
class Between:
    """The range of a number, as in `Annotated[int, Between(1, 100)]`."""

    low: float = -math.inf
    high: float = math.inf
    # Whether the ends themselves are refused.
    exclusive: bool = False

    def holds(self, number: float) -> bool:
        if self.exclusive:
            return self.low < number < self.high
        return self.low <= number <= self.high and abs(number) != math.inf

    def __str__(self) -> str:
        low, high = f"{self.low:,}", f"{self.high:,}"
        if math.isinf(self.high):
            bound = f" above {low}" if self.exclusive else f", {low} or more"
            return "" if math.isinf(self.low) else bound
        return f" above {low} and below {high}" if self.exclusive else f" from {low} to {high}"


Seed = Annotated[int, Between(0, 2**63 - 1)]
Positive = Annotated[float, Between(0, exclusive=True)]
NonNegative = Annotated[float, Between(0)]
Share = Annotated[float, Between(0, 1)]
# Such as the confidence of an interval.
Level = Annotated[float, Between(0, 1, exclusive=True)]


class _Form(NamedTuple):
    """One member of an option's type: its values in words, and how to make one plain."""

    allowed: str
    read: Callable[[Any], Any]


class Option:
    def __init__(self, parameter: inspect.Parameter) -> None:
        self.name, self.default = parameter.name, parameter.default
        self._form = _form(parameter.annotation)
        self.allowed = self._form.allowed

    @property
    def default_in_sql(self) -> str:
        if self.default is _REQUIRED:
            return "…"
        shown = list(self.default) if isinstance(self.default, tuple) else self.default
        return "NULL" if shown is None else repr(shown).lower()

    def checked(self, owner: str, value: Any) -> Any:
        if (plain := self._form.read(value)) is _REFUSED:
            shown = str(value) if isinstance(value, Decimal | dt.timedelta) else repr(value)
            raise OptionError(f"{owner}: {self.name} must be {self.allowed}, not {shown[:200]}")
        return plain


class Options:
    """Those of a function are its keyword-only parameters, and those of a class are all."""

    def __init__(self, owner: str, declaration: Callable[..., Any]) -> None:
        self._owner = owner
        self.by_name = {
            parameter.name: Option(parameter)
            for parameter in inspect.signature(declaration).parameters.values()
            if parameter.kind == parameter.KEYWORD_ONLY or isinstance(declaration, type)
        }
        self._required = [o for o in self.by_name.values() if o.default is _REQUIRED]

    @staticmethod
    def can_read(hint: Any) -> bool:
        try:
            return bool(_form(hint))
        except (LookupError, TypeError):
            return False

    def check_names(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.by_name:
                hint = suggest(name, self.by_name)
                raise OptionError(f"{self._owner} has no option {name!r}. {hint}")

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given options as plain Python values, or an error that names the bad one."""
        if not (given or self._required):
            return {}
        self.check_names(given)
        for option in self._required:
            if option.name not in given:
                raise OptionError(f"{self._owner} needs the option {option.name}: {option.allowed}")
        return {name: self.by_name[name].checked(self._owner, given[name]) for name in given}


class OpenOptions(Options):
    """Those of a function with `**others`, which it checks itself."""

    def check_names(self, names: Iterable[str]) -> None:
        pass

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {**given, **super().checked({x: given[x] for x in given if x in self.by_name})}


def _form(hint: Any) -> _Form:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated and parts[0] is Any:  # the function checks it, and the text describes it
        return _Form(parts[1], lambda x: x)
    if origin in (Union, UnionType):
        return _any_of([_form(part) for part in parts])
    if origin is Annotated or hint in (int, float):
        return _number(*parts) if parts else _number(hint, Between())
    if origin is Literal:
        return _Form(
            "one of " + ", ".join(map(repr, parts)),
            lambda x: x.lower() if isinstance(x, str) and x.lower() in parts else _REFUSED,
        )
    return _list_of(_form(parts[0])) if origin is tuple else _PLAIN[hint]


def _any_of(forms: list[_Form]) -> _Form:
    def read(value: Any) -> Any:
        for form in forms:
            if (plain := form.read(value)) is not _REFUSED:
                return plain
        return _REFUSED

    return _Form(", or ".join(form.allowed for form in forms if form.allowed), read)


def _number(kind: Any, between: Between) -> _Form:
    accepted: Any = (int, Integral) if kind is int else (float, Real, Decimal)

    def read(value: Any) -> Any:
        if not isinstance(value, accepted) or isinstance(value, _NOT_NUMBERS):
            return _REFUSED
        return number if between.holds(number := kind(value)) else _REFUSED

    return _Form(f"a {'whole' if kind is int else 'finite'} number{between}", read)


def _list_of(element: _Form) -> _Form:
    def read(value: Any) -> Any:
        if not isinstance(value, list | tuple) and not _is_array(value):
            return _REFUSED
        if type(value) is np.ndarray and value.dtype == np.float64:
            value = value.tolist()
        plain = tuple(map(element.read, value))
        return _REFUSED if _REFUSED in plain else plain

    return _Form(f"a list, each {element.allowed}", read)


def _is_array(value: Any) -> bool:
    """A matrix is a list of its rows."""
    dimensions = len(getattr(value, "shape", ()))
    return dimensions == 1 or (dimensions == 2 and isinstance(value, np.ndarray))


def _interval(value: Any) -> Any:
    if isinstance(value, dt.timedelta | np.timedelta64) and nanoseconds(value) >= 1000:
        return dt.timedelta(microseconds=nanoseconds(value) // 1000)
    return _REFUSED


_PLAIN: dict[type, _Form] = {
    NoneType: _Form("", lambda x: None if x is None else _REFUSED),
    bool: _Form("true or false", lambda x: bool(x) if isinstance(x, bool | np.bool_) else _REFUSED),
    str: _Form("text", lambda x: x if isinstance(x, str) else _REFUSED),
    dt.timedelta: _Form("an interval of fixed length, a microsecond or more", _interval),
}
