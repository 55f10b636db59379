"""Row functions as DuckDB runs them, for windows that no flow serves.

DuckDB has no custom window functions. So an aggregate over the whole partition works out every
row's result and gives the place of the first, and a scalar function fetches each by its place.
"""

import ctypes as C
import threading

import numpy as np

from ...engine.errors import QueryError
from ...engine.ticks.columns import doubles_of
from . import writing
from .callbacks import Execution, Unchanging, current, held, python_callback, reporting
from .capi import call, get
from .logical import HIDDEN

FUNCTION = f"{HIDDEN}row result"


class RowResults:
    """Those of one statement, end to end."""

    def __init__(self) -> None:
        self.values, self._used, self._lock = np.empty(0), 0, threading.Lock()

    def add(self, values: np.ndarray) -> int:
        with self._lock:
            first, self._used = self._used, self._used + len(values)
            if self._used > len(self.values):
                self.values = np.concatenate(
                    [self.values[:first], np.empty(self._used + len(values))]
                )
            self.values[first : self._used] = values
            return first


def results_of(execution: Execution) -> RowResults:
    return execution.kept.setdefault(FUNCTION, RowResults())


@python_callback
def bind(info: int, result: int, context: int) -> None:
    bound = Unchanging(np.zeros(1), current())
    bound.identity = FUNCTION
    bound.hand_over("scalar_function_bind_set_bind_data", result)


@reporting
def fetch(info: int, context: int, err: int) -> None:
    values = results_of(held(get("scalar_function_exec_get_bind_data", info)).execution).values
    vector, count = (
        get("scalar_function_exec_get_arg", info, 0),
        get("scalar_function_exec_get_row_count", info),
    )
    view = (C.c_int64 * 4)()
    call("vector_flatten", vector)
    call("vector_get_view", vector, view)
    places = np.frombuffer((C.c_int64 * count).from_address(view[0]), np.int64)
    if ((places < 0) | (places >= len(values))).any():
        raise QueryError(f"{FUNCTION} is for the planner's use")
    writing.write(get("scalar_function_exec_get_result", info), doubles_of(values[places]), 0, err)
