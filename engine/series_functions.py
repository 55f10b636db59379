"""Declaring functions of a series in order."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from inspect import Parameter
from typing import Any, Generic, TypeVar, get_origin, overload

import numpy as np
import polars as pl

from .arrays import Groups, as_numbers, as_times, read_only
from .chains import Chain, Timed
from .errors import DataError, OptionError
from .registry import Function, positional, users_signature
from .results import Result, result_of

R = TypeVar("R")


class SeriesFunction(Function, Generic[R]):
    """A series in order goes in, or a few of one length, and one value comes out.

    `compute` takes each argument of many groups as `Groups`, or else as a `Chain`, which spares a
    query copying it, and then perhaps its first as `Timed`. An argument with a default may be left
    out. `results.result_of` says what it must give.
    """

    form = "ordered"
    _clauses = " ORDER BY time"
    takes_chains = False

    def __init__(self, compute: Callable[..., Any], returns: Any, undefined: str) -> None:
        hints, optional = positional(compute)
        super().__init__(compute.__name__, hints, compute, optional)
        self.compute, self.undefined = compute, undefined
        self.result: Result = result_of(returns)
        self.returns = self.result.kind
        self.needs_times = Timed in hints.values()
        self.takes_chains = self.needs_times or Chain in hints.values()
        shown = users_signature(compute, pl.DataFrame if get_origin(returns) is list else returns)
        time = [Parameter("time", Parameter.KEYWORD_ONLY)] * self.needs_times
        self.__signature__ = shown.replace(parameters=[*shown.parameters.values(), *time])

    def __call__(self, *series: Any, **options: Any) -> R:
        for name in self.required[len(series) :]:
            series += (options.pop(name),) if name in options else ()
        time, checked = self._checked(len(series), options)
        columns = list(map(as_numbers, series, self._labels))
        rows = len(columns[0])
        for column in columns[1:]:
            self._check_lengths(len(column), rows)
        ticks = as_times(time, self.name, rows).ticks if self.needs_times else None
        (result,) = self.result.values(self.of_groups(columns, np.array((0, rows)), checked, ticks))
        return self._defined(result)

    def _defined(self, result: R | None) -> R:
        if result is None:
            raise DataError(f"{self.name} is undefined: {self.undefined}")
        return result

    def each(self, *many: Iterable[Any], **options: Any) -> list[R | None]:
        """The result for each of many series or columns, on every core; None if undefined."""
        times, checked = self._checked(len(many), options)
        first, *others = map(self._members, many, self._labels)
        for members in others:
            self._check_lengths(list(map(len, members)), list(map(len, first)))
        if not first:
            return []
        ticks = None
        if self.needs_times:
            pairs = zip(times, first, strict=True)
            ticks = np.concatenate([as_times(t, self.name, len(x)).ticks for t, x in pairs])
        values, offsets = Groups.of(first)
        columns = [values, *(Groups.of(members).values for members in others)]
        return self.result.values(self.of_groups(columns, offsets, checked, ticks))

    def _checked(self, count: int, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The times and the options of a call with so many series."""
        if not len(self.required) <= count <= len(self.arguments):
            takes = "one series" if len(self.arguments) == 1 else ", ".join(self.arguments)
            raise OptionError(f"{self.name} takes {takes}, and then options by name")
        if (times := options.pop("time", None) if self.needs_times else ()) is None:
            raise OptionError(f"{self.name} needs the time of each value: give it as time=")
        return times, self.options.checked(options)

    def _check_lengths(self, found: Any, expected: Any) -> None:
        if found != expected:
            raise DataError(f"{self.name}: the series differ in length")

    def check_unnamed(self, count: int, named: Collection[str]) -> None:
        """In `sparkline(x, 20)`, the number is more likely meant for an option than for `low`."""
        rest = self.arguments[count:]
        if count > len(self.required) and rest and not any(name in named for name in rest):
            names = *self.arguments[len(self.required) :], *self.options.by_name
            raise OptionError(f"{self.name}: name what follows the series: {', '.join(names)}")

    @cached_property
    def _labels(self) -> list[str]:
        """What errors call each argument."""
        names = self.arguments if len(self.arguments) > 1 else ["the series"]
        return [f"{self.name}: {name}" for name in names]

    @staticmethod
    def _members(many: Any, what: str) -> list[np.ndarray]:
        columns = getattr(many, "items", None)  # a dict or a pandas frame
        return [as_numbers(x, what) for x in ((x for _, x in columns()) if columns else many)]

    def of_groups(
        self,
        columns: Sequence[Any],
        offsets: np.ndarray,
        options: dict[str, Any],
        times: Any,
    ) -> Any:
        """The columns and any times are arrays, or chains if it takes those."""
        if not self.takes_chains:
            return self.compute(*[Groups(read_only(x), offsets) for x in columns], **options)
        given = columns if times is None else (*columns, times)
        chains: list[Any] = [x if type(x) is Chain else Chain.of(x, offsets) for x in given]
        if times is not None:
            chains[0] = Timed(chains[0], chains.pop())
        return self.compute(*chains, **options)


_Declares = Callable[[Callable[..., Any]], SeriesFunction[R]]


@overload
def series_function(returns: type[list[Any]], undefined: str = "") -> _Declares[pl.DataFrame]: ...  # pyright: ignore[reportOverlappingOverload]
@overload
def series_function(returns: type[R], undefined: str = "") -> _Declares[R]: ...
def series_function(returns: Any, undefined: str = "") -> _Declares[Any]:
    """Declare a `SeriesFunction`. `undefined` says which series have no result."""
    return lambda compute: SeriesFunction(compute, returns, undefined)
