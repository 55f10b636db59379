"""Reading and writing files, and making them and folders' lists of names survive a power cut.

Python's own file objects would take twice as long over a small one.
"""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

# More threads than cores: they wait, and the disk serves many of them in one flush.
_AT_ONCE = 24
_BINARY = getattr(os, "O_BINARY", 0)
_TO_WRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | _BINARY


def read(path: str, most: int) -> bytes:
    descriptor, parts = os.open(path, os.O_RDONLY | _BINARY), []
    try:
        while most and (part := os.read(descriptor, most)):
            parts.append(part)
            most -= len(part)
    finally:
        os.close(descriptor)
    return b"".join(parts)


def write(path: str, content: Any) -> None:
    descriptor, rest = os.open(path, _TO_WRITE, 0o666), memoryview(content)
    try:
        while rest:
            rest = rest[os.write(descriptor, rest) :]
    finally:
        os.close(descriptor)


def sync(path: str | Path) -> None:
    if os.name == "nt" and os.path.isdir(path):
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def started(function: Callable[..., T], *given: Any) -> Future[T]:
    """Work on files, on a thread beyond the budget's."""
    try:
        return _pool().submit(function, *given)
    except RuntimeError:  # Python is ending, and a write from `atexit` gets no threads
        (done := Future[T]()).set_result(function(*given))
        return done


def start_sync(*paths: str) -> Future[None]:
    return started(_sync_each, paths)


def sync_all(paths: Sequence[str], started: Iterable[Future[None]] = ()) -> None:
    """Nothing is still running when this returns or raises."""
    shares = range(min(_AT_ONCE, len(paths)))
    for each in wait([*started, *(start_sync(*paths[i::_AT_ONCE]) for i in shares)]).done:
        each.result()


def _sync_each(paths: Iterable[str]) -> None:
    for path in paths:
        sync(path)


@cache
def _pool() -> ThreadPoolExecutor:
    """It lasts, since starting its threads takes longer than a small commit."""
    pool, gate = ThreadPoolExecutor(_AT_ONCE, "splaydb sync"), threading.Event()
    try:
        for _ in range(_AT_ONCE):
            pool.submit(gate.wait)
    finally:
        gate.set()
    return pool


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
