"""Handing functions and objects to DuckDB, and getting failures back intact."""

import ctypes as C
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from ...engine.budget import BUDGET, Budget, budget
from ...engine.errors import QueryError
from ...engine.jit import Callback
from ...engine.parallel import STOP, new_stop_flag
from ...engine.progress import JOB, Job
from ...engine.workers import WORKERS, Workers, current_workers
from .capi import Unresolved, call, set_error
from .tables import Tables


@dataclass
class Execution:
    """One run of a statement. DuckDB binds on the caller's thread, where `current` finds it."""

    tables: Tables
    # DuckDB keeps only an error's text, and the caller should get its class too.
    failures: list[BaseException] = field(default_factory=list)
    stop: np.ndarray = field(default_factory=new_stop_flag)
    budget: Budget = field(default_factory=budget)
    workers: Workers | None = field(default_factory=current_workers)
    job: Job | None = field(default_factory=JOB.get)
    unknown_tables: list[str] = field(default_factory=list)
    # Of the largest scan that has started, to say what a refused aggregate would need.
    most_rows: int = 0
    # What functions share for as long as the statement runs.
    kept: dict[str, Any] = field(default_factory=dict)
    # For a prepared statement: what DuckDB holds of it, and the keys that binding left in `kept`.
    bound: list["Held"] | None = None
    _kept_by_binding: frozenset[str] | None = None

    def note_bound(self, bound: "Held") -> None:
        if self.bound is not None and self._kept_by_binding is None:
            self.bound.append(bound)

    def end_binding(self) -> None:
        self._kept_by_binding = frozenset(self.kept)

    def resumed(self) -> "Execution":
        self.stop[0], self.job = False, JOB.get()
        return self

    def rewind(self) -> bool:
        """After a prepared statement has run: whether it can run again."""
        self.failures.clear()
        self.job = None
        for name in self.kept.keys() - (self._kept_by_binding or ()):
            del self.kept[name]
        return all(each.rewind() for each in self.bound or ())


CURRENT: ContextVar[Execution] = ContextVar("execution")


def current() -> Execution:
    if execution := CURRENT.get(None):
        return execution
    raise QueryError("splaydb's tables and functions work only through db.sql and db.duckdb()")


class Held:
    """A Python object that DuckDB keeps alive, and that compiled code sees as `words`."""

    def __init__(self, words: np.ndarray, execution: Execution) -> None:
        self.words, self.execution = words, execution
        self.address: int = words.ctypes.data
        # DuckDB computes two calls once if their bind data have equal identities.
        self.identity: object = self.address

    def release(self) -> None:
        """DuckDB is done with it, though the traceback of a failure may keep it for long."""

    def rewind(self) -> bool:
        """Forget all that came of a run's rows, so as to serve another. False if it cannot."""
        return False

    def hand_over(self, setter: str, info: int) -> None:
        self.execution.note_bound(self)
        _held[self.address] = self
        call(setter, info, C.byref((C.c_int64 * 3)(self.address, _RELEASE, _EQUAL)))


class Unchanging(Held):
    """One that no run leaves anything in."""

    def rewind(self) -> bool:
        return True


_held: dict[int, Any] = {}
_alive: list[object] = []


def held(address: int) -> Any:
    """The `Held` object at `address`. From here on, a failure is reported to its statement."""
    found = _held[address]
    CURRENT.set(found.execution)
    STOP.set(found.execution.stop)
    BUDGET.set(found.execution.budget)
    WORKERS.set(found.execution.workers)
    JOB.set(found.execution.job)
    return found


def _address_of(function: Callable[..., Any], arity: int, result: Any = None) -> int:
    pointer = C.CFUNCTYPE(result, *[C.c_int64] * arity)(function)
    _alive.append(pointer)
    return C.cast(pointer, C.c_void_p).value or 0


_RELEASE = _address_of(lambda address: _held.pop(address).release(), 1)
_EQUAL = _address_of(lambda a, b: _held[a].identity == _held[b].identity, 2, C.c_bool)


def reporting(function: Callable[..., None], arity: int = 0) -> int:
    """The address of a function whose last argument is `err`, where its exception goes."""

    def guarded(*arguments: int) -> None:
        try:
            function(*arguments)
        except BaseException as error:
            set_error(arguments[-1], error)
            if (execution := CURRENT.get(None)) and not isinstance(error, Unresolved):
                execution.failures.append(error)

    arity = arity or function.__code__.co_argcount
    return _address_of(lambda *arguments: copy_context().run(guarded, *arguments), arity)


def python_callback(function: Callable[..., None]) -> int:
    """The address of `function`, which C code calls with `err` as a further argument."""
    arity = function.__code__.co_argcount + 1
    return reporting(lambda *arguments: function(*arguments[:-1]), arity)


def lazy_addresses(callbacks: list[Callback]) -> dict[Callback, int]:
    """Addresses to register now for callbacks that compile or load only when first called.

    Each is a jump through a slot, which at first leads to Python code that fills it.
    """
    slots = np.zeros(len(callbacks), np.int64)
    jumps = []
    for i, callback in enumerate(callbacks):

        def resolve(*arguments: int, i: int = i, callback: Callback = callback) -> None:
            slots[i] = callback.address
            callback(*arguments)

        slots[i] = reporting(resolve, callback.arity)
        arguments = ", ".join(f"i64 %a{k}" for k in range(callback.arity))
        jumps.append(
            f"define void @jump{i}({arguments}) {{\n"
            f"  %target = load volatile ptr, ptr inttoptr (i64 {slots[i:].ctypes.data} to ptr)\n"
            f"  tail call void %target({arguments})\n  ret void\n}}"
        )
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly("\n".join(jumps)), machine)
    engine.finalize_object()
    _alive.extend([slots, engine])
    return {each: engine.get_function_address(f"jump{i}") for i, each in enumerate(callbacks)}
