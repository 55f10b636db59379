"""Registering our scans, functions and casts with the DuckDB databases that we open."""

import ctypes as C
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import duckdb

from ...engine.errors import QueryError
from ...engine.index import INDEX
from . import (
    aggregate_loops,
    aggregates,
    binding,
    casts,
    planned,
    row_results,
    scalars,
    scan,
    scan_loop,
)
from .callbacks import lazy_addresses
from .capi import call, get, owned, set_error, symbol
from .logical import sql_type

_AGGREGATE_CALLBACKS = {
    "size": aggregates.size,
    "init": aggregate_loops.init,
    "update": aggregate_loops.update,
    "combine": aggregate_loops.combine,
    "finalize": aggregates.finalize,
    "destroy": aggregate_loops.destroy,
}

_POSITIONAL, _MORE_POSITIONAL, _MORE_NAMED = 0, 2, 4
_NULL_HANDLING, _SPECIAL = 0x10100, 0x10101
_ORDER_DEPENDENT, _NO = 0x30000, 0x30001

# An extension joins every database that the process opens, and ours must not join a user's.
_opening = threading.local()
_first_open = threading.Lock()


def open_database(config: dict[str, Any]) -> duckdb.DuckDBPyConnection:
    with _first_open:
        _addresses()
    _opening.is_ours = True
    try:
        return duckdb.connect(config=config)
    finally:
        _opening.is_ours = False


class _Input(C.Structure):
    _fields_ = tuple((name, C.c_int64) for name in ("get_api", "extension", "context", "err"))


class _Descriptor(C.Structure):
    _fields_ = (
        ("version", C.c_uint32),
        *((name, C.c_void_p) for name in ("set_error", "internal")),
        *((name, C.c_char_p) for name in ("name", "extension_version", "api_version")),
        *(
            (name, C.c_void_p)
            for name in ("entry_cpp", "entry_v1", "entry_v2", "database_callback")
        ),
    )


@C.CFUNCTYPE(None, C.POINTER(_Input))
def _entry(given: Any) -> None:
    if getattr(_opening, "is_ours", False):
        try:
            _Registrar(given.contents.extension, given.contents.context).register_all()
        except BaseException as error:
            set_error(given.contents.err, error)


@C.CFUNCTYPE(C.c_int32, C.POINTER(_Descriptor))
def _describe(descriptor: Any) -> int:
    about = descriptor.contents
    about.version, about.name, about.extension_version, about.api_version = 1, *_NAMES
    about.entry_v2 = C.cast(_entry, C.c_void_p)
    return 0


_NAMES = b"splaydb", b"0", b"v2.0.0"


@cache
def _addresses() -> dict[Any, int]:
    loops = aggregate_loops
    compiled = [loops.init, loops.update, loops.combine, loops.destroy, casts.cast_times]
    compiled += [scan_loop.fill_chunk, scan_loop.report_place, scalars.run]
    if symbol("duckdb_register_static_extension")(_describe):
        raise QueryError("DuckDB refused splaydb's extension")
    return lazy_addresses(compiled)


class _Registrar:
    def __init__(self, extension: int, context: int) -> None:
        self._extension, self._context = extension, context
        self._factory = get("context_get_factory", context)

    def register_all(self) -> None:
        self._scan()
        for cast in casts.CASTS:
            self._cast(cast)
        forms = dict.fromkeys([planned.SCALAR, planned.LEND, planned.REDEEM], "scalar")
        hidden = {
            name: ("", form, "") for name, form in (forms | {planned.AGGREGATE: "ordered"}).items()
        }
        for name, (_, form, summary) in (INDEX | hidden).items():
            if form == "scalar":
                callbacks = {**binding.scalar_callbacks(name), "exec": scalars.run}
                self._function("scalar_function", name, summary, callbacks)
            elif form != "formula":
                callbacks = binding.aggregate_callbacks(name) | _AGGREGATE_CALLBACKS
                self._function("aggregate_function", name, summary, callbacks, form == "ordered")
        callbacks = {"bind": row_results.bind, "exec": row_results.fetch}
        with self._new("scalar_function", callbacks) as handle:
            signature = self._declare("scalar_function", handle, row_results.FUNCTION, {})
            place = sql_type(self._context, "BIGINT")
            call("function_signature_add_parameter", signature, "place", place, None, _POSITIONAL)
            call("function_signature_set_return_type", signature, sql_type(self._context, "DOUBLE"))

    @contextmanager
    def _new(self, kind: str, callbacks: Mapping[str, Any]) -> Iterator[int]:
        with owned(kind, get(f"{kind}_create", self._factory)) as handle:
            for step, callback in callbacks.items():
                setter = "_".join(filter(None, [kind, "set", step, "callback"]))
                call(setter, handle, _addresses().get(callback, callback))
            yield handle
            call(f"extension_register_{kind}", self._extension, handle)

    def _declare(self, kind: str, handle: int, name: str, parameters: Mapping[str, int]) -> int:
        """Parameters take any type, so that binding can say exactly what is wrong with a call."""
        call(f"{kind}_set_name", handle, name)
        signature = get(f"{kind}_get_signature", handle)
        anything = sql_type(self._context, "ANY")
        for parameter, passing in parameters.items():
            call("function_signature_add_parameter", signature, parameter, anything, None, passing)
        return signature

    def _function(
        self, kind: str, name: str, summary: str, callbacks: Mapping[str, Any], ordered: bool = True
    ) -> None:
        with self._new(kind, callbacks) as handle:
            parameters = {"arguments": _MORE_POSITIONAL, "options": _MORE_NAMED}
            signature = self._declare(kind, handle, name, parameters)
            call("function_signature_set_return_type", signature, sql_type(self._context, "ANY"))
            call("function_docs_set_description", get(f"{kind}_get_docs", handle), summary)
            call(f"{kind}_set_property", handle, _NULL_HANDLING, _SPECIAL)
            if not ordered:
                call(f"{kind}_set_property", handle, _ORDER_DEPENDENT, _NO)

    def _scan(self) -> None:
        callbacks = {
            "bind": scan.bind,
            "filter_pushdown": scan.push_filters,
            "init_global": scan.start,
            "init_local": scan.start_thread,
            "exec": scan_loop.fill_chunk,
            "partition_data": scan_loop.report_place,
        }
        with self._new("table_function", callbacks) as handle:
            parameters = {"name": _POSITIONAL, "use": _POSITIONAL, "options": _MORE_NAMED}
            self._declare("table_function", handle, scan.FUNCTION, parameters)
            call("table_function_set_projection_pushdown", handle, 1)
        with self._new("replacement_scan", {"": scan.replace_name}):
            pass

    def _cast(self, cast: casts.Cast) -> None:
        with self._new("cast_function", {"exec": casts.cast_times}) as handle:
            for side, text in (("source", cast.source.name), ("target", cast.target.name)):
                call(f"cast_function_set_{side}_type", handle, sql_type(self._context, text))
            call("cast_function_set_implicit_cast_cost", handle, cast.cost)
            call("cast_function_set_user_data", handle, C.byref((C.c_int64 * 3)(cast.word)))
