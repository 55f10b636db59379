"""Declaring functions that give a value for each row of a series."""

import datetime as dt
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec

import numpy as np
import polars as pl
import pyarrow as pa

from .arrays import Times, as_exact_integers, as_numbers, as_times, frame_of, from_arrow, read_only
from .errors import OptionError
from .registry import Function
from .ticks.columns import doubles_of

P = ParamSpec("P")
STATE_WORDS = 6


class Rows(NamedTuple):
    """Many series end to end, as `Groups` has them. NaN is NULL."""

    values: np.ndarray
    offsets: np.ndarray
    # A row of `STATE_WORDS` zeros for a series that starts here, or what its last part left.
    states: np.ndarray
    times: Times | None = None
    # The values as words, if they are integers, which doubles would round beyond 2**53.
    integers: np.ndarray | None = None


class RowFunction(Function, Generic[P]):
    """A window function with a kernel of its own, which takes `Rows` and gives as many doubles.

    A series may come in parts. A function with the option `n` then gets the last n rows again,
    and any other carries on from its state.
    """

    form = "ordered"
    _after = " OVER (PARTITION BY key ORDER BY time)"

    def __init__(
        self, compute: Callable[Concatenate[Rows, P], np.ndarray], takes_integers: bool = False
    ) -> None:
        super().__init__(compute.__name__, ["x"], compute)
        self.compute: Callable[..., np.ndarray] = compute
        self.takes_integers = takes_integers
        series, *options = inspect.signature(compute).parameters.values()
        time = inspect.Parameter("time", inspect.Parameter.KEYWORD_ONLY, default=None)
        parameters = [series.replace(annotation=Any), *options, time]
        self.__signature__ = inspect.Signature(parameters, return_annotation=np.ndarray)

    def rows_again(self, options: dict[str, Any]) -> int:
        option = self.options.by_name.get("n")
        return options.get("n", option.default) if option else 0

    @staticmethod
    def needs_times(options: dict[str, Any]) -> bool:
        return any(isinstance(value, dt.timedelta) for value in options.values())

    def check(self, options: dict[str, Any], tick: int | None) -> None:
        """Raise what a call with those options would, were it given no rows."""
        none = read_only(np.empty(0))
        times = Times(none.view(np.int64), tick)
        self.compute(Rows(none, np.zeros(1, np.int64), new_states(0), times), **options)

    def __call__(self, x: Any, *_: Any, time: Any = None, **options: Any) -> np.ndarray:
        if _:
            raise OptionError(f"{self.name} takes one series, and then options by name")
        values = read_only(as_numbers(x, f"{self.name}: the series"))
        times = None if time is None else as_times(time, self.name, len(values))
        integers = as_exact_integers(x) if self.takes_integers else None
        rows = Rows(values, np.array([0, len(values)]), new_states(1), times, integers)
        return self.compute(rows, **self.options.checked(options))


def _can_change(array: Any) -> bool:
    """A read-only view, such as pandas gives, may be of an array that can."""
    return isinstance(array, np.ndarray) and (array.flags.writeable or _can_change(array.base))


def new_states(count: int) -> np.ndarray:
    return np.zeros((count, STATE_WORDS))


def row_function(
    takes_integers: bool = False,
) -> Callable[[Callable[Concatenate[Rows, P], np.ndarray]], RowFunction[P]]:
    """Declare a `RowFunction`."""
    return lambda compute: RowFunction(compute, takes_integers)


class FrameFunction(Function):
    """A window function that honours a frame, because it is a formula of those that SQL has.

    In the formula, `x` is the argument, and each `OVER ()` stands for the caller's window.
    """

    form = "formula"
    _after = " OVER (PARTITION BY key ORDER BY time [frame])"

    def __init__(self, compute: Callable[..., Any], formula: str) -> None:
        super().__init__(compute.__name__, ["x"], lambda: None)
        self.source, self.__doc__, self.formula = compute, inspect.getdoc(compute), formula


def frame_function(formula: str) -> Callable[[Callable[P, Any]], Callable[P, Any]]:
    """Declare a `FrameFunction`, of which the decorated function is the form in Python."""

    def declare(compute: Callable[P, Any]) -> Callable[P, Any]:
        FrameFunction(compute, formula)
        return compute

    return declare


class LagFunction(Function):
    """A window function that gives a struct of earlier values, each by SQL's own `lag`.

    `lags` takes the options, and says how many rows back each field lies.
    """

    form = "formula"
    _after = " OVER (PARTITION BY key ORDER BY time)"

    def __init__(self, lags: Callable[..., dict[str, int]]) -> None:
        super().__init__(lags.__name__, ["x"], lags)
        series = inspect.Parameter("x", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        parameters = [series, *inspect.signature(lags).parameters.values()]
        self.__signature__ = inspect.Signature(parameters, return_annotation=pl.DataFrame)

    def formula(self, options: dict[str, Any]) -> str:
        lags = self.source(**self.options.checked(options))
        fields = [f"{name} := lag(x, {rows}) OVER ()" for name, rows in lags.items()]
        return f"struct_pack({', '.join(fields)})"

    def __call__(self, x: Any, *_: Any, **options: Any) -> pl.DataFrame:
        if _:
            raise OptionError(f"{self.name} takes one series, and then options by name")
        lags = self.source(**self.options.checked(options))
        values = as_numbers(x, f"{self.name}: the series")
        # The columns share their rows, so those must not be an array that the caller can change.
        values = values.copy() if _can_change(values) else values
        count = len(values)
        most = min(max(lags.values()), count)
        padded = from_arrow(pa.chunked_array([pa.nulls(most, pa.float64()), doubles_of(values)]))
        return frame_of(
            (name, padded.slice(most - min(k, most), count)) for name, k in lags.items()
        )
