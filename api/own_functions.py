"""The decorators that make a user's function one of SQL's, in every data set of this process."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, overload

import duckdb

from ..engine.errors import NotFoundError, OptionError
from ..engine.index import INDEX
from ..engine.own_functions import Own, OwnAggregate, OwnScalar, OwnWindow
from ..engine.registry import FUNCTIONS
from ..sql.planner import gaps, window_join

F = TypeVar("F", bound=Callable[..., Any])

_TAKEN = """SELECT function_name FROM duckdb_functions()
    UNION SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"""


@overload
def scalar_function(function: F, /, *, name: str = "", returns: Any = None) -> F: ...
@overload
def scalar_function(*, name: str = "", returns: Any = None) -> Callable[[F], F]: ...
def scalar_function(function: Any = None, /, *, name: str = "", returns: Any = None) -> Any:
    """Let SQL call a Python or numba function of one row's values. NULL gives NULL.

    If it takes `np.ndarray` or `pl.Series`, it gets many rows at once, with their NULLs.
    `returns` is the type of one result, in place of the hint; by default it is a float.
    """
    return _declare(OwnScalar, function, name, returns)


@overload
def aggregate_function(
    function: F, /, *, name: str = "", returns: Any = None, ordered: bool = False
) -> F: ...
@overload
def aggregate_function(
    *, name: str = "", returns: Any = None, ordered: bool = False
) -> Callable[[F], F]: ...
def aggregate_function(
    function: Any = None, /, *, name: str = "", returns: Any = None, ordered: bool = False
) -> Any:
    """Let SQL call a Python or numba function that turns a group's columns into one value.

    The rows follow the call's ORDER BY. With `ordered`, a call that has none is an error.
    """
    return _declare(OwnAggregate, function, name, returns, ordered)


@overload
def window_function(function: F, /, *, name: str = "", returns: Any = None) -> F: ...
@overload
def window_function(*, name: str = "", returns: Any = None) -> Callable[[F], F]: ...
def window_function(function: Any = None, /, *, name: str = "", returns: Any = None) -> Any:
    """Let SQL call a function that turns a partition's columns, in order, into a value a row."""
    return _declare(OwnWindow, function, name, returns)


def forget_function(name: str) -> None:
    """Undo one of the decorators."""
    if not isinstance(FUNCTIONS.declared.get(name.lower()), Own):
        raise NotFoundError(f"you have defined no function {name!r}")
    del FUNCTIONS.declared[name.lower()]
    FUNCTIONS.edition += 1


def _declare(kind: Callable[..., Own], function: Any, name: str, *settings: Any) -> Any:
    def declare(function: F) -> F:
        if not callable(function):
            raise OptionError(f"{function!r} is not a function. Give a name as name=")
        kind(function, _free(name or getattr(function, "__name__", "")), *settings)
        FUNCTIONS.edition += 1
        return function

    return declare if function is None else declare(function)


def _free(name: str) -> str:
    if not re.fullmatch(r"[^\W\d]\w*", name):
        raise OptionError(f"{name!r} cannot name a function in SQL: give another as name=")
    name = name.lower()
    is_ours = name in (*INDEX, gaps.NAME, window_join.NAME) or name.startswith(("fit_", "splaydb"))
    if is_ours or name in _of_duckdb():
        owner = "splaydb" if is_ours else "DuckDB"
        raise OptionError(f"the name {name!r} belongs to {owner}: give another as name=")
    return name


@cache
def _of_duckdb() -> frozenset[str]:
    with duckdb.connect() as stock:
        return frozenset(name.lower() for (name,) in stock.sql(_TAKEN).fetchall())
