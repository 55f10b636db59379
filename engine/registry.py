"""Each function is declared once, here. SQL, Python and the reference page read this."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import numpy as np

from .arrays import Groups, Timed, as_numbers, as_times, read_only
from .errors import DataError, OptionError
from .jit import Callback
from .options import Options

P = ParamSpec("P")
R = TypeVar("R")


class Function:
    """What every declaration has: a name in SQL, arguments, options and a docstring."""

    _clauses = _after = ""

    def __init__(self, name: str, arguments: Iterable[str], source: Callable[..., Any]) -> None:
        self.name = self.__name__ = name
        self.arguments = tuple(arguments)
        self.options = Options(name, source)
        self.__doc__ = inspect.getdoc(source)
        FUNCTIONS[name] = self

    @property
    def summary(self) -> str:
        return " ".join((self.__doc__ or "").split("\n\n")[0].split())

    @property
    def usage(self) -> str:
        """A call in SQL, with every option at its default."""
        options = [f"{o.name} := {o.default_in_sql}" for o in self.options.by_name.values()]
        return f"{self.name}({', '.join([*self.arguments, *options])}{self._clauses}){self._after}"

    def __repr__(self) -> str:
        return f"<splaydb function {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _declared, (self.name,)


FUNCTIONS: dict[str, Function] = {}


def _declared(name: str) -> Function:
    return FUNCTIONS[name]


class SeriesFunction(Function, Generic[P, R]):
    """A series in order goes in, and one value comes out.

    `compute` takes many series as `Groups`, or as `Timed`. What it gives depends on `returns`:

    - `float`: one for each group, which is NaN if undefined;
    - a NamedTuple of numbers: a matrix with a row per group, which starts with NaN if undefined;
    - `np.ndarray`: `Groups` of floats, where one that is empty or starts with NaN is undefined;
    - `str`: `Groups` of UTF-8 bytes.
    """

    _clauses = " ORDER BY time"

    def __init__(
        self, compute: Callable[Concatenate[Any, P], Any], returns: type[R], undefined: str
    ) -> None:
        super().__init__(compute.__name__, ["x"], compute)
        self.compute, self.returns, self._undefined = compute, returns, undefined
        self.__signature__ = _signature(compute, returns)
        self.needs_times = inspect.get_annotations(compute)["x"] is Timed
        self.fields: dict[str, type] = inspect.get_annotations(returns)

    def __call__(self, x: Any, *_: P.args, **options: P.kwargs) -> R:
        if _:
            raise OptionError(f"{self.name} takes one series, and then options by name")
        named: Any = options
        if self.needs_times and named.get("time") is not None:
            named["time"] = [named["time"]]
        (result,) = self.each([x], *_, **options)
        if result is None:
            raise DataError(f"{self.name} is undefined: {self._undefined}")
        return result

    def each(self, many: Iterable[Any], *_: P.args, **options: P.kwargs) -> list[R | None]:
        """The result for each of many series or columns, on every core; None if undefined."""
        named: Any = options
        if (times := named.pop("time", None) if self.needs_times else ()) is None:
            raise OptionError(f"{self.name} needs the time of each value: give it as time=")
        checked = self.options.checked(options)
        columns = getattr(many, "items", None)  # a dict or a pandas frame
        series = (column for _, column in columns()) if columns else many
        members = [as_numbers(x, f"{self.name}: the series") for x in series]
        if not members:
            return []
        ticks = None
        if self.needs_times:
            pairs = zip(times, members, strict=True)
            ticks = np.concatenate([as_times(t, self.name, len(x)).ticks for t, x in pairs])
        return self._values(self.of_groups(Groups.of(members), checked, ticks))

    def of_groups(self, series: Groups, options: dict[str, Any], times: np.ndarray | None) -> Any:
        compute: Callable[..., Any] = self.compute
        x = Groups(read_only(series.values), series.offsets)
        return compute(x if times is None else Timed(*x, read_only(times)), **options)

    def _values(self, result: Any) -> list[Any]:
        if self.returns is float:
            return [value if value == value else None for value in result.tolist()]
        if self.fields:
            kinds = self.fields.values()
            return [
                self.returns(*[kind(value) for kind, value in zip(kinds, row, strict=True)])
                if row[0] == row[0]
                else None
                for row in result.tolist()
            ]
        members = map(result.member, range(result.size))
        if self.returns is str:
            return [member.tobytes().decode() for member in members]
        return [member if len(member) and member[0] == member[0] else None for member in members]


def series_function(
    returns: type[R], undefined: str = ""
) -> Callable[[Callable[Concatenate[Any, P], Any]], SeriesFunction[P, R]]:
    """Declare a `SeriesFunction`. `undefined` says which series have no result."""
    return lambda compute: SeriesFunction(compute, returns, undefined)


class Reduction(Function):
    """An aggregate of rows in any order, which keeps a few sums and no memory per row.

    `accumulate(sums, columns, start, stop)` adds rows to the sums; `columns` holds the address
    of each argument's doubles. The sums of two sets of rows merge by addition. The declared
    function finishes: it turns a matrix of sums, a row per group, into floats (NaN for NULL).
    """

    def __init__(
        self,
        finish: Callable[[np.ndarray], np.ndarray],
        arguments: Iterable[str],
        accumulate: Callback,
        sums: int,
    ) -> None:
        super().__init__(finish.__name__, arguments, finish)
        self.finish, self.accumulate, self.sums = finish, accumulate, sums
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [inspect.Parameter(name, kind) for name in self.arguments]
        self.__signature__ = inspect.Signature(parameters, return_annotation=float)

    def __call__(self, *series: Any, **named: Any) -> float:
        given = self.__signature__.bind(*series, **named).arguments
        columns = [as_numbers(x, f"{self.name}: {name}") for name, x in given.items()]
        lengths = [len(column) for column in columns]
        if len(set(lengths)) > 1:
            raise DataError(f"{self.name}: the series differ in length: {lengths}")
        sums = np.zeros((1, self.sums))
        addresses = np.array([column.ctypes.data for column in columns])
        self.accumulate(sums.ctypes.data, addresses.ctypes.data, 0, lengths[0])
        return float(self.finish(sums)[0])


def reduction(
    arguments: Iterable[str], accumulate: Callback, sums: int
) -> Callable[[Callable[[np.ndarray], np.ndarray]], Reduction]:
    """Declare a `Reduction`."""
    return lambda finish: Reduction(finish, arguments, accumulate, sums)


def _signature(compute: Callable[..., Any], returns: type) -> inspect.Signature:
    series, *options = inspect.signature(compute).parameters.values()
    return inspect.Signature([series.replace(annotation=Any), *options], return_annotation=returns)
