"""Holding BLAS, which has threads of its own for the whole process, within the budget."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from typing import Any


def allowed_cores() -> int:
    """By the CPU affinity of the process."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_CORES = allowed_cores()
_lock = threading.Lock()
# The threads that each call at work may use, and what restores BLAS after the last.
_asked: list[int] = []
_limits: list[Any] = []


@lru_cache(1)
def _libraries(_has_scipy: bool) -> Any:
    """SciPy loads a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _settle() -> None:
    while _limits:
        _limits.pop().restore_original_limits()
    if _asked:
        found = _libraries("scipy.linalg" in sys.modules)
        now = [library.num_threads for library in found.lib_controllers]
        _limits.append(found.limit(limits=min(*_asked, *now, _CORES)))


def blas_within(threads: int) -> AbstractContextManager[None]:
    return nullcontext() if threads >= _CORES else _limited(threads)


@contextmanager
def _limited(threads: int) -> Iterator[None]:
    try:
        with _lock:
            _asked.append(threads)
            _settle()
        yield
    finally:
        with _lock:
            _asked.remove(threads)
            _settle()
