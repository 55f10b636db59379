"""Functions that users write in Python or numba, declared so that SQL can call them."""

import datetime as dt
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import pairwise
from types import FunctionType
from typing import Annotated, Any, get_args, get_origin

import numba
import numpy as np
import polars as pl
import pyarrow as pa
from numba.extending import is_jitted

from .arrays import as_numbers, as_series, from_arrow
from .errors import Error, OptionError, QueryError
from .in_order import InOrder, PerRow
from .labels import Labels
from .options import Options
from .parallel import stop_flag
from .registry import Function
from .results import array_of, arrow_type

EMPTY = inspect.Parameter.empty
COLUMNS = np.ndarray, pl.Series
_PLAIN = float, int, bool, str, bytes, dt.date, dt.datetime


class Own(Function):
    """What users' functions share. `hints` has each argument's type, or `EMPTY`."""

    is_users = True

    def __init__(self, function: Callable[..., Any], name: str, returns: Any) -> None:
        # What makes it again on a cluster's worker.
        self.recipe: tuple[Any, ...] = type(self), function, name, returns
        self.is_compiled = is_jitted(function)
        written: Any = getattr(function, "py_func", function)
        signature = _signature(written, name)
        given = [p for p in signature.parameters.values() if p.kind != p.KEYWORD_ONLY]
        self.hints = [_unwrapped(p.annotation) for p in given]
        self.takes_columns = any(hint in COLUMNS for hint in self.hints)
        self.returns = self._kind(name, returns or _unwrapped(signature.return_annotation))
        self.function = _without_gil(function) if self.is_compiled else function

        def declaration() -> None: ...

        declaration.__doc__, vars(declaration)["__signature__"] = written.__doc__, signature
        optional = sum(p.default is not EMPTY for p in given)
        self._check(name)
        super().__init__(name, [p.name for p in given], declaration, optional)

    def _check(self, name: str) -> None:
        """Raise if the function cannot be of this form."""

    def _kind(self, name: str, hint: Any) -> Any:
        """As `arrow_type` takes it. None stands for a number, of which numba may know the type."""
        return None if hint in (EMPTY, *COLUMNS) else _kind_of(name, hint)

    def all_options(self, given: dict[str, Any]) -> dict[str, Any]:
        options = {name: option.default for name, option in self.options.by_name.items()} | given
        return {name: _plain(value) for name, value in options.items()}

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failure = QueryError(f"{self.name} raised {type(error).__name__}: {error}")
            raise failure.with_traceback(error.__traceback__) from error

    def array(self, values: Any, count: int) -> pa.Array:
        return array_of(arrow_type(self.returns or float), self.conformed(values, count))

    def conformed(self, values: Any, count: int) -> Any:
        """What the function gave for `count` rows or groups, as the type that it declares."""
        kind = self.returns or float
        if not hasattr(values, "__len__") or len(values) != count:
            found = f"{len(values):,}" if hasattr(values, "__len__") else repr(values)
            raise QueryError(
                f"{self.name} must give a value for each of {count:,} rows, not {found}"
            )
        try:
            return _conformed(values, kind)
        except (
            TypeError,
            ValueError,
            LookupError,
            OverflowError,
            pl.exceptions.PolarsError,
        ) as error:
            problem = f"{self.name} did not give {arrow_type(kind)}: {str(error).splitlines()[0]}"
            raise QueryError(f"{problem}. Declare its result by a hint, or by returns=") from None


def _signature(function: Callable[..., Any], name: str) -> inspect.Signature:
    """With hints that are evaluated, and that `Options` can read."""
    try:
        signature = inspect.signature(function, eval_str=True)
    except (TypeError, ValueError, NameError) as error:
        raise OptionError(f"cannot read the parameters of {name}: {error}") from None
    parameters = []
    for p in signature.parameters.values():
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            raise OptionError(f"{name} must name each of its parameters, without * or **")
        if p.kind == p.KEYWORD_ONLY and p.name != p.name.lower():
            raise OptionError(f"{name}: write the option {p.name} in lower case, as SQL reads it")
        is_read = p.kind != p.KEYWORD_ONLY or Options.can_read(p.annotation)
        parameters.append(p if is_read else p.replace(annotation=Annotated[Any, "a constant"]))
    return signature.replace(parameters=parameters)


def _unwrapped(hint: Any) -> Any:
    """`float | None` is `float`, and `NDArray[…]` is `np.ndarray`."""
    if type(None) in (members := get_args(hint)) and len(members) == 2:
        return _unwrapped(members[members[0] is type(None)])
    is_array = get_origin(hint) is np.ndarray or getattr(hint, "__name__", "") == "NDArray"
    return np.ndarray if is_array else hint


def _kind_of(name: str, hint: Any) -> Any:
    if hint in _PLAIN:
        return hint
    if get_origin(hint) is list and get_args(hint)[0] in _PLAIN:
        return list(get_args(hint))
    if hasattr(hint, "_fields"):
        fields = inspect.get_annotations(hint, eval_str=True)
        return {
            field: _kind_of(name, _unwrapped(fields.get(field, float))) for field in hint._fields
        }
    kinds = "float, int, bool, str, bytes, date, datetime, a list of one, or a NamedTuple"
    raise OptionError(f"{name} must return {kinds}, not {hint}")


def _plain(option: Any) -> Any:
    if isinstance(option, list):
        return tuple(map(_plain, option))
    return float(option) if isinstance(option, Decimal) else option


def _conformed(values: Any, kind: Any) -> Any:
    """As `array_of` takes them, with nothing rounded on the way."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = as_series(values, "the result")
    if isinstance(kind, list):
        return [None if x is None else _conformed(x, kind[0]) for x in values]
    if isinstance(kind, dict):
        rows = [
            x if x is None or isinstance(x, Mapping) else dict(zip(kind, x, strict=True))
            for x in values
        ]
        fields = {
            name: _conformed([row and row[name] for row in rows], kind[name]) for name in kind
        }
        return [row and {name: fields[name][i] for name in kind} for i, row in enumerate(rows)]
    if isinstance(values, list):
        values = [x.item() if isinstance(x, np.generic) else x for x in values]
    series = values if isinstance(values, pl.Series) else pl.Series(values=values, strict=False)
    series = series.fill_nan(None) if series.dtype.is_float() else series
    cast = series.cast(from_arrow(pa.nulls(0, arrow_type(kind))).dtype)
    is_text = (series.dtype == pl.String) != (kind is str) and series.count()
    if is_text or (kind in (int, bool) and (cast.cast(series.dtype) != series).any()):
        raise TypeError(f"found {series.dtype}")
    return cast


def _without_gil(function: Any) -> Any:
    """Also without numba's own threads, which abort when two of DuckDB's enter them."""
    written, code = function.py_func, function.py_func.__code__
    # numba confuses the defaults of keyword-only parameters, so they become ordinary ones.
    named = code.co_kwonlyargcount
    code = code.replace(co_argcount=code.co_argcount + named, co_kwonlyargcount=0)
    defaults = *(written.__defaults__ or ()), *[None] * named
    plain = FunctionType(code, written.__globals__, None, defaults, written.__closure__)
    options = {**function.targetoptions, "nogil": True, "nopython": True, "parallel": False}
    return numba.jit(locals=function.locals, **options)(plain)


class OwnScalar(Own):
    form = "scalar"

    def of_columns(self, columns: list[pl.Series], count: int, options: dict[str, Any]) -> pa.Array:
        function, options = self.function, self.all_options(options)
        if self.takes_columns:
            given = [
                x if hint is pl.Series else np.array(as_numbers(x, f"{self.name}: {name}"))
                for x, hint, name in zip(columns, self.hints, self.arguments, strict=False)
            ]
            with self.blamed():
                values = function(*given, **options)
            return self.array(values, count)
        lists = [
            (x.cast(pl.Float64) if hint is float else x).to_list()
            for x, hint in zip(columns, self.hints, strict=False)
        ]
        rows = zip(*lists, strict=True) if lists else [()] * count
        with self.blamed():
            values = [None if None in row else function(*row, **options) for row in rows]
        return self.array(values, count)


class _OfColumns(Own, InOrder):
    def _check(self, name: str) -> None:
        if not self.hints or any(hint not in (EMPTY, *COLUMNS) for hint in self.hints):
            kinds = "each np.ndarray or pl.Series, and then keyword-only options"
            raise OptionError(f"{name} must take one or more columns, {kinds}")
        self.kinds = [Labels if hint is pl.Series else np.ndarray for hint in self.hints]

    def each(
        self, columns: Sequence[Any], offsets: np.ndarray, options: dict[str, Any]
    ) -> list[Any]:
        whole = [
            x.values.gather(pl.Series(x.codes).replace(-1, None)) if isinstance(x, Labels) else x
            for x in columns
        ]
        function, options, stop, results = self.function, self.all_options(options), stop_flag(), []
        with self.blamed():
            for start, end in pairwise(offsets.tolist()):
                if not stop[0]:
                    results.append(function(*[x[start:end] for x in whole], **options))
        if stop[0]:
            raise Error("interrupted")
        return results


class OwnAggregate(_OfColumns):
    def __init__(
        self, function: Callable[..., Any], name: str, returns: Any, ordered: bool
    ) -> None:
        self._is_ordered = ordered
        super().__init__(function, name, returns)
        self.recipe += (ordered,)

    def _kind(self, name: str, hint: Any) -> Any:
        return [float] if hint in COLUMNS else super()._kind(name, hint) or float

    def needs_order(self, options: dict[str, Any]) -> bool:
        return self._is_ordered

    def of_groups(
        self, columns: Sequence[Any], offsets: np.ndarray, options: dict[str, Any]
    ) -> list[Any]:
        return list(self.conformed(self.each(columns, offsets, options), len(offsets) - 1))


class OwnWindow(_OfColumns, PerRow):
    def _kind(self, name: str, hint: Any) -> Any:
        kind = super()._kind(name, hint) or float
        if isinstance(kind, dict):
            raise OptionError(f"{name} must return plain values, one for each row")
        return kind[0] if isinstance(kind, list) else kind

    def of_rows(
        self, columns: Sequence[Any], offsets: np.ndarray, options: dict[str, Any]
    ) -> pl.Series:
        parts, counts = self.each(columns, offsets, options), np.diff(offsets).tolist()
        shapes = [part.shape if type(part) is np.ndarray else None for part in parts]
        if shapes == [(count,) for count in counts] and len({x.dtype.kind for x in parts}) == 1:
            parts, counts = [np.concatenate(parts)], [sum(counts)]
        return from_arrow(pa.chunked_array(list(map(self.array, parts, counts))))
