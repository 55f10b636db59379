"""DuckDB's C API v2: for Python through ctypes, and for compiled code by symbol name.

Every function of the API ends in a pointer through which it reports an error. In a callback,
passing on DuckDB's own `err` makes a failure there the query's error.
"""

import ctypes as C
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import _duckdb
import duckdb
import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ...engine.errors import Error, QueryError
from ...engine.memory import intrinsic

VECTOR_SIZE = 2048
_INVALID_INPUT, _NOT_RESOLVED = 2001, 5010
_library = C.CDLL(_duckdb.__file__)


class Text(C.Structure):
    _fields_ = (("ptr", C.c_void_p), ("len", C.c_uint64))

    def __str__(self) -> str:
        return C.string_at(self.ptr, self.len).decode(errors="replace") if self.len else ""


class _GivenText(C.Structure):
    """A `Text` that keeps its bytes alive."""

    _fields_ = (("ptr", C.c_char_p), ("len", C.c_uint64))


def _view(text: str) -> Any:
    encoded = text.encode(errors="replace")
    return C.byref(_GivenText(encoded, len(encoded)))


@cache
def symbol(name: str) -> Any:
    try:
        return getattr(_library, name)
    except AttributeError:
        problem = f"duckdb {duckdb.__version__} lacks {name}"
        raise Error(f"{problem}: install the version that splaydb requires") from None


def call(name: str, *arguments: Any) -> None:
    """Call `duckdb_v2_<name>`. An int is passed as a word, and a str as a pointer to a view."""
    error = C.c_void_p()
    passed = [
        C.c_int64(a) if isinstance(a, int) else _view(a) if isinstance(a, str) else a
        for a in arguments
    ]
    if symbol(f"duckdb_v2_{name}")(*passed, C.byref(error)):
        message = Text()
        symbol("duckdb_v2_error_info_get_text")(error, C.byref(message))
        failure = QueryError(str(message))
        destroy("error_info", error.value or 0)
        raise failure


def get(name: str, *arguments: Any, kind: Any = C.c_int64) -> Any:
    """Call a function that gives its result through a pointer."""
    out = kind()
    call(name, *arguments, C.byref(out))
    return str(out) if kind is Text else getattr(out, "value", out)


def get_rendered(name: str, handle: int) -> str:
    """Call a function that writes text into the caller's buffer."""
    buffer = C.create_string_buffer(get(name, handle, None, 0) + 1)
    length = get(name, handle, buffer, len(buffer))
    return buffer.raw[:length].decode(errors="replace")


def destroy(kind: str, handle: int) -> None:
    symbol(f"duckdb_v2_{kind}_destroy")(C.byref(C.c_int64(handle)))


@contextmanager
def owned(kind: str, handle: int) -> Iterator[int]:
    try:
        yield handle
    finally:
        destroy(kind, handle)


class Unresolved(Exception):
    """An argument's type is not known yet, as in a macro. DuckDB binds again when it is."""


def set_error(err: int, error: BaseException) -> None:
    slot, message = C.c_void_p.from_address(err), str(error) or type(error).__name__
    code = _NOT_RESOLVED if isinstance(error, Unresolved) else _INVALID_INPUT
    symbol("duckdb_v2_error_info_set_code")(slot, code)
    symbol("duckdb_v2_error_info_set_text")(slot, _view(message))


def _compiled(name: str, has_result: bool = False) -> Any:
    # By name and not by address, so that code which calls it can be cached.
    full_name = f"duckdb_v2_{name}"
    llvm.add_symbol(full_name, C.cast(symbol(full_name), C.c_void_p).value)
    word = ir.IntType(64)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        values = list(cgutils.unpack_tuple(builder, args[0]))
        out = cgutils.alloca_once_value(builder, word(0))
        if has_result:
            values.insert(-1, builder.ptrtoint(out, word))
        shape = ir.FunctionType(ir.IntType(32), [word] * len(values))
        status = builder.call(
            cgutils.get_or_insert_function(builder.module, shape, full_name), values
        )
        return builder.load(out) if has_result else builder.zext(status, word)

    def api(_: Any, *arguments: Any) -> Any:
        return types.intp(types.StarArgUniTuple(types.intp, len(arguments))), build

    return intrinsic(api)


def getter(name: str) -> Callable[..., int]:
    """For compiled code: `f(arguments…, err)` gives the result, or 0 on failure."""
    return _compiled(name, has_result=True)


def action(name: str) -> Callable[..., int]:
    """For compiled code: `f(arguments…, err)` gives 0 on success."""
    return _compiled(name)


def destroyer(kind: str) -> Callable[[int], int]:
    """For compiled code: `f(address of a handle)` destroys it, unless it is 0."""
    return _compiled(f"{kind}_destroy")
