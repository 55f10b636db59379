"""Handing each statement's result over in parts, on the caller's own thread."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import polars as pl

from ..engine.errors import QueryError
from ..engine.ticks.words import Unfit
from .collecting import ROWS_AT_ONCE
from .execution import Sink

# Told whether a statement is its script's last, it gives a sink for as long as that runs. The sink
# gets rows, or one empty frame, or nothing if the statement has no result.
Outlet = Callable[[bool], AbstractContextManager[Sink]]
# So that the first screen of a slow result does not wait for much more.
_ROWS_IN_A_PART = 2**15
# With no rows, these are how DuckDB says that a statement has no result.
_NO_RESULT = ([], ["Success"], ["Count"])


def deliver(run: Callable[[Sink, bool], pl.DataFrame], sink: Sink, is_query: bool) -> None:
    """`run` is told whether kernels may be used, and returns what it has not given to its sink."""
    empty, has_rows = None, False

    def take(frame: pl.DataFrame) -> None:
        nonlocal empty, has_rows
        if frame.height:
            has_rows = True
            sink(frame)
        elif frame.width:
            empty = frame

    def attempt(kernels: bool) -> None:
        token = ROWS_AT_ONCE.set(_ROWS_IN_A_PART if is_query else ROWS_AT_ONCE.get())
        try:
            rest = run(take, kernels)
        finally:
            ROWS_AT_ONCE.reset(token)
        if rest.height or rest.columns not in _NO_RESULT:
            take(rest)

    try:
        attempt(True)
    except Unfit as error:
        if has_rows:
            raise QueryError(f"{error}. Run the query with --no-kernels") from None
        attempt(False)
    if not has_rows and empty is not None:
        sink(empty)
