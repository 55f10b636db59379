"""Users' numba functions of one row, which DuckDB's threads run without entering Python."""

import ctypes as C
import math
from functools import lru_cache
from typing import Any

import numba
import numpy as np
import pyarrow as pa
from numba import types

from ...engine import memory
from ...engine.errors import DataError, QueryError
from ...engine.jit import Callback, part
from ...engine.memory import doubles, free, invoke, malloc, stack_words, uint8s, words
from ...engine.own_functions import OwnScalar
from ...engine.results import arrow_type
from . import reading
from .callbacks import Unchanging, current, held, python_callback
from .capi import getter
from .logical import INTEGERS, Arguments, Id
from .python_scalars import given_to_own
from .writing import get_data, out_of_memory, set_null

# The words of a bound call. Each argument's index, storage, scale and whether it is whole follow.
_RUN, _LOOP, _FAIL, _GIVES_DOUBLES, _ARGUMENTS, _HEADER_WORDS = range(6)
# A row's mark.
_WANTED, _NULL, _FAILED = range(3)
_NUMBA = {float: types.float64, int: types.int64, bool: types.boolean}
_CELLS = {float: "doubles", int: "words", bool: "uint8s"}

_LOOP_TEXT = """
def loop(columns, count, marks, out):
    {columns}
    for row in range(count):
        if not uint8s(marks)[row]:
            try:
                {cells}(out)[row] = function({arguments})
            except Exception:
                uint8s(marks)[row] = {failed}
                return
"""


def suits(function: OwnScalar, arguments: Arguments) -> bool:
    """Whether it takes and gives only numbers."""
    given = map(arguments.type, arguments.given_to(function))
    is_plain = function.returns in (None, float, int, bool) and all(map(reading.is_number, given))
    if not (function.is_compiled and is_plain) or function.takes_columns:
        return False
    return loop_of(function, arguments)[0] is not None


@lru_cache(maxsize=256)
def _compiled(
    function: OwnScalar, kinds: tuple[type, ...], options: tuple[tuple[str, Any, type], ...]
) -> tuple[Any, type]:
    """The loop over the rows, and the kind of its results."""
    names = {f"option{i}": value for i, (_, value, _) in enumerate(options)}
    named = [f"{name}=option{i}" for i, (name, _, _) in enumerate(options)]
    scope: dict[str, Any] = {**vars(memory), **names, "function": function.function}
    plain = [f"x{i}" for i in range(len(kinds))]
    exec(f"def once({', '.join(plain)}): return function({', '.join([*plain, *named])})", scope)
    try:
        once: Any = numba.njit(tuple(_NUMBA[kind] for kind in kinds))(scope["once"])
    except numba.NumbaError as error:
        raise QueryError(f"numba cannot compile {function.name}: {error}") from None
    gives = once.nopython_signatures[0].return_type
    # From the narrowest. A result can be declared wider than it is.
    families = {bool: types.Boolean, int: types.Integer, float: types.Float}
    fitting = [kind for kind, family in families.items() if isinstance(gives, family)]
    result = function.returns or (fitting or [float])[0]
    if not fitting or list(families).index(fitting[0]) > list(families).index(result):
        return None, result
    cells = [f"x{i}[row]{' != 0' * (kind is bool)}" for i, kind in enumerate(kinds)]
    columns = (
        f"x{i} = {'doubles' if kind is float else 'words'}(columns + 8 * count * {i})"
        for i, kind in enumerate(kinds)
    )
    text = _LOOP_TEXT.format(
        columns="; ".join(columns), cells=_CELLS[result], arguments=", ".join(cells), failed=_FAILED
    )
    exec(text, scope := {**scope, "function": once})
    return numba.cfunc(types.void(*[types.intp] * 4))(scope["loop"]), result


class CompiledCall(Unchanging):
    def __init__(self, function: OwnScalar, arguments: Arguments) -> None:
        self._function, self._options = (
            function,
            function.all_options(arguments.options_of(function)),
        )
        self._kinds, (self._loop, result) = (
            _kinds(function, arguments),
            loop_of(function, arguments),
        )
        formats = [
            (index, *reading.number_format(arguments.type(index), ""), kind is not float)
            for index, kind in zip(arguments.given_to(function), self._kinds, strict=True)
        ]
        header = _run.address, self._loop.address, _fail, result is float, len(formats)
        super().__init__(np.array([*header, *np.ravel(formats)], np.int64), current())
        self.identity = function, formats, self._options

    @classmethod
    def result_type(cls, function: OwnScalar, arguments: Arguments) -> pa.DataType:
        return arrow_type(loop_of(function, arguments)[1])

    def raise_for(self, cell: int, count: int) -> None:
        """Compiled code cannot tell what it caught, so the row is run again."""
        row = [
            kind(
                (C.c_double if kind is float else C.c_int64)
                .from_address(cell + 8 * count * i)
                .value
            )
            for i, kind in enumerate(self._kinds)
        ]
        with self._function.blamed():
            self._function.function(*row, **self._options)
        raise QueryError(f"{self._function.name} raised an exception for {tuple(row)}")


def _kinds(function: OwnScalar, arguments: Arguments) -> tuple[type, ...]:
    kinds = []
    for (name, index), hint in zip(
        given_to_own(function, arguments).items(), function.hints, strict=False
    ):
        id = arguments.type(index).id
        is_whole = id in INTEGERS - {Id.HUGEINT, Id.UBIGINT}
        if hint is int and not is_whole and id != Id.NULL:
            raise DataError(f"{function.name}: cast {name} to BIGINT")
        kinds.append(
            hint if hint in _NUMBA else int if is_whole else bool if id == Id.BOOLEAN else float
        )
    return tuple(kinds)


def loop_of(function: OwnScalar, arguments: Arguments) -> tuple[Any, type]:
    """The loop is None if the results are not always numbers of the declared kind."""
    options = function.all_options(arguments.options_of(function))
    typed = tuple((name, value, type(value)) for name, value in options.items())
    return _compiled(function, _kinds(function, arguments), typed)


@python_callback
def _fail(address: int, cell: int, count: int) -> None:
    held(address).raise_for(cell, count)


_get_call = getter("scalar_function_exec_get_bind_data")
_get_count = getter("scalar_function_exec_get_row_count")
_get_argument = getter("scalar_function_exec_get_arg")
_get_result = getter("scalar_function_exec_get_result")


@Callback
def _run(info: int, context: int, err: int) -> None:
    bound, count, result = _get_call(info, err), _get_count(info, err), _get_result(info, err)
    call, out = words(bound), get_data(result, err)
    columns = malloc(8 * count * call[_ARGUMENTS] + count + 1)
    marks = columns + 8 * count * call[_ARGUMENTS]
    if not columns:
        out_of_memory(result, err)
    elif out and _read(info, bound, count, columns, marks, err):
        invoke(call[_LOOP], (columns, count, marks, out))
        for row in range(count):
            if uint8s(marks)[row] == _FAILED:
                invoke(call[_FAIL], (bound, columns + 8 * row, count, err))
                break
            if uint8s(marks)[row] or (call[_GIVES_DOUBLES] and math.isnan(doubles(out)[row])):
                set_null(result, row, err)
    free(columns)


@part
def _read(info: int, bound: int, count: int, columns: int, marks: int, err: int) -> bool:
    view = stack_words()
    for row in range(count):
        uint8s(marks)[row] = _WANTED
    for i in range(words(bound)[_ARGUMENTS]):
        about, column = words(bound + 8 * (_HEADER_WORDS + 4 * i)), columns + 8 * count * i
        if not reading.open_view(_get_argument(info, about[0], err), view, err):
            return False
        if about[3]:
            reading.read_sort_keys(view, about[1], 0, count, column)
        else:
            reading.read_numbers(view, about[1], about[2], 0, count, column, 1)
        for row in range(count if words(view)[reading.VALIDITY] else 0):
            uint8s(marks)[row] |= reading.position(view, row) < 0
    return True
