"""Compiled kernels on disk, which processes share."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property
from typing import IO, Any

from llvmlite import binding as llvm
from numba.core import caching, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import _nrt_python  # pyright: ignore[reportAttributeAccessIssue]

from .fingerprints import fingerprint
from .parallel import stop_flag

# The kind of numba event that starts when a kernel is not in the cache.
COMPILING = "splaydb:compiling"

_SECONDS_BETWEEN_TRIES = 0.02
# After this long, the process that has the turn is taken to be suspended.
_MOST_SECONDS_TO_WAIT = 60


def use_cache(compiled: Any, function: Callable[..., Any]) -> None:
    """`compiled` is numba's wrapper of `function`."""
    compiled._cache, load_or_compile = _DeferredCache(function), compiled.compile

    def in_turn(*signature: Any) -> Any:
        with global_compiler_lock, compiled._cache.turn():
            return load_or_compile(*signature)

    compiled.compile = in_turn


def can_be_written() -> bool:
    return _opened(_SourceCache, lambda: None).cache_path is not None


class _Serialiser(caching.CompileResultCacheImpl):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Closures share a name, and each has a fingerprint of its own.
        if function.__closure__:
            self._filename_base += f".{fingerprint(function)[:16]}"

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        # Without the line's number, so that an edit further up costs no compiling.
        return (
            f"{fullname.replace('<', '').replace('>', '')}.{sys.implementation.cache_tag}{abiflags}"
        )

    def reduce(self, cres: Any) -> Any:
        # Loading an environment imports its module, and an empty one serves no compiled code.
        *payload, environments = super().reduce(cres._replace(type_annotation=None))
        return *payload, tuple(each for each in environments if each.consts)

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        """numba would parse the kernel's bitcode, which only compiling a caller of it needs."""
        (name, kind, (machine_code, bitcode)), described, *rest = payload
        entries = described.llvm_cpython_wrapper_name, described.llvm_cfunc_wrapper_name
        target_context.codegen()._engine._defined_symbols.update(entries)
        library = name, kind, (machine_code, _empty_bitcode())
        compiled = super().rebuild(target_context, (library, described, *rest))
        compiled.library._get_module_for_linking = cache(lambda: llvm.parse_bitcode(bitcode))
        return compiled


@cache
def _empty_bitcode() -> bytes:
    return llvm.parse_assembly("").as_bitcode()


@cache
def _name_the_runtime() -> None:
    """numba would also compile the rest of its runtime, of which each kernel has a copy."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class _Index(caching.IndexDataCacheFile):
    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except (AttributeError, ImportError):  # its signatures name a class that is gone
            return {}


class _SourceCache(caching.FunctionCache):
    """numba's cache, made stale by a change to any function or constant that a kernel includes."""

    _impl_class = _Serialiser

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Index(self.cache_path, self._impl.filename_base, fingerprint(function))

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # numba would pickle what a closure holds, and an intrinsic pickles anew in each process.
        if self._py_func.__closure__:
            return sig, codegen.magic_tuple()
        return super()._index_key(sig, codegen)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first imports all of numba's compiler, which cached code does not need.
        _name_the_runtime()
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


class _OnlyRead:
    def ensure_cache_path(self: Any) -> None:
        os.stat(self.get_cache_path())


class _ReadOnlySerialiser(_Serialiser):
    _locator_classes: Any = tuple(
        type(each.__name__, (_OnlyRead, each), {})
        for each in (caching.UserProvidedCacheLocator, caching.InTreeCacheLocator)
    )


class _ReadOnlyCache(_SourceCache):
    """Kernels that another user compiled, in a folder that numba passes over as not writable."""

    _impl_class = _ReadOnlySerialiser


def _opened(kind: type[_SourceCache], function: Callable[..., Any]) -> Any:
    try:
        return kind(function)
    except RuntimeError:  # no folder will do
        return caching.NullCache()


class _DeferredCache:
    """Keeps the cache's file system work out of `import`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._has_turn = function, False

    @cached_property
    def _cache(self) -> Any:
        return _opened(_SourceCache, self._function)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One process compiles a kernel, and the others wait and load it.

        Two that saved at once could also file different signatures under the same number.
        """
        with ExitStack() as stack:
            if not self._has_turn and (folder := self._cache.cache_path):
                path = os.path.join(folder, f"{self._cache._impl.filename_base}.lock")
                with suppress(ImportError, OSError):  # a system or a disk without locks
                    _lock(stack.enter_context(open(path, "ab")))
                self._has_turn = True
                stack.callback(setattr, self, "_has_turn", False)
            yield

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        compiled = self._cache.load_overload(sig, target_context)
        if compiled is None:
            shared = _opened(_ReadOnlyCache, self._function)
            if shared.cache_path != self._cache.cache_path:
                with suppress(OSError):
                    compiled = shared.load_overload(sig, target_context)
        if compiled is None:
            event.start_event(COMPILING)
            _announce_compiling()
            _let_compiling_stop()
            target_context.refresh()
        return compiled

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)


def _lock(file: IO[bytes]) -> None:
    import fcntl

    deadline = time.monotonic() + _MOST_SECONDS_TO_WAIT
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _stop_if_asked()
        time.sleep(_SECONDS_BETWEEN_TRIES)


def _stop_if_asked() -> None:
    if stop_flag()[0]:
        raise KeyboardInterrupt  # numba would take any other for a kernel's own mistake


class _Stopper(event.Listener):
    """A query holds Ctrl-C back, so the compiler looks for it between its passes."""

    def on_start(self, event: event.Event) -> None:
        _stop_if_asked()

    def on_end(self, event: event.Event) -> None:
        pass


@cache
def _let_compiling_stop() -> None:
    event.register("numba:run_pass", _Stopper())


@cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(
            "splaydb: compiling kernels on their first use; later runs skip this", file=sys.stderr
        )
