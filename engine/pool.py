"""The threads that kernels share. Handing them work costs a fraction of what futures do."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

# Polars' handler of Ctrl-C resumes an endless wait, so Python would never get to raise.
SECONDS_BETWEEN_LOOKS = 0.1


class _OfThread(threading.local):
    has_seat = False


_own = _OfThread()


def is_in_pool() -> bool:
    """Whether this thread is at work on an item."""
    return _own.has_seat


class _Job:
    """Items that start in their order, on whichever threads come."""

    def __init__(
        self, function: Callable[[Any], Any], items: Sequence[Any], stop: np.ndarray | None
    ) -> None:
        self._function: Any = function
        self._context: Any = copy_context()
        self.waiting, self._stop = deque(enumerate(items)), stop
        self._results: list[Any] = [None] * len(items)
        self._failures: dict[int, BaseException] = {}
        # By thread, the place of the item that it has.
        self._running: dict[int, int] = {}
        self._lock, self._ended = threading.Lock(), SimpleQueue[None]()

    def work(self) -> None:
        thread = threading.get_ident()
        while taken := self._next(thread):
            try:
                self._results[taken[0]] = self._context.copy().run(self._function, taken[1])
            except BaseException as failure:
                self.waiting.clear()
                # Ctrl-C goes before any error.
                self._failures[-1 if isinstance(failure, KeyboardInterrupt) else taken[0]] = failure

    def _next(self, thread: int) -> tuple[int, Any] | None:
        with self._lock, suppress(IndexError):
            self._running[thread] = len(self._results)
            taken = self.waiting.popleft()
            self._running[thread] = taken[0]
            return taken
        with self._lock:
            del self._running[thread]
            if not self._running:
                self._ended.put(None)
            # Earlier items may end first, so that the threads do not decide which error is raised.
            elif self._failures and min(self._failures) < min(self._running.values()):
                self._ask_to_stop()
        return None

    def _ask_to_stop(self) -> None:
        if self._stop is not None:
            self._stop[0] = True

    def wait(self) -> None:
        while self.waiting or self._running:
            with suppress(Empty):
                self._ended.get(timeout=SECONDS_BETWEEN_LOOKS)

    def abandon(self) -> None:
        self.waiting.clear()
        self._ask_to_stop()
        with self._lock:
            self._running.pop(threading.get_ident(), None)
        self.wait()

    def results(self) -> list[Any]:
        """It then holds no data, since it may stay in the pool's queue behind other jobs."""
        results, self._results = self._results, []
        self._function = self._context = None
        if self._failures:
            self._ask_to_stop()
            try:
                raise self._failures[min(self._failures)]
            finally:
                self._failures = {}
        return results


class Pool:
    """A thread needs one of its seats to work, also a caller that takes part."""

    def __init__(self, threads: int) -> None:
        self._threads, self._started = threads, 0
        self._jobs, self._lock = SimpleQueue[_Job](), threading.Lock()
        # Threads, and not a count: Ctrl-C can come between any two steps, and then a caller must
        # be able to give up its seat without knowing whether it has one.
        self._seated, self._queueing = set[int](), set[int]()
        self._freed = SimpleQueue[None]()

    def map(
        self,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        stop: np.ndarray | None,
        takes_part: bool,
    ) -> list[Any]:
        """A caller that `takes_part` starts at once, and need not be woken at the end."""
        job, is_guest = _Job(function, items, stop), takes_part and not _own.has_seat
        try:
            if is_guest:
                self._sit()
            self._offer(job, min(len(items), self._threads) - _own.has_seat)
            if _own.has_seat:
                job.work()
            if is_guest:
                self._stand()
            job.wait()
        except BaseException:
            if is_guest:
                self._stand()
            job.abandon()
            raise
        return job.results()

    def _sit(self) -> bool:
        """Take a seat, if one is free."""
        with self._lock:
            if len(self._seated) < self._threads:
                self._seated.add(threading.get_ident())
                _own.has_seat = True
        return _own.has_seat

    def _stand(self) -> None:
        _own.has_seat = False
        self._seated.discard(threading.get_ident())
        if self._queueing:
            self._freed.put(None)

    def _offer(self, job: _Job, helpers: int) -> None:
        for _ in range(helpers):
            self._jobs.put(job)
            if self._started < self._threads:
                self._start_one()

    def _start_one(self) -> None:
        """It is counted last, since one too many would only wait for a seat."""
        with self._lock:
            if self._started < self._threads:
                name = f"splaydb pool {self._started}"
                threading.Thread(target=self._serve, name=name, daemon=True).start()
                self._started += 1

    def _serve(self) -> None:
        while True:
            self._help(self._jobs.get())

    def _help(self, job: _Job) -> None:
        if job.waiting:
            self._queueing.add(threading.get_ident())
            while not self._sit():
                with suppress(Empty):
                    self._freed.get(timeout=SECONDS_BETWEEN_LOOKS)
            self._queueing.discard(threading.get_ident())
            job.work()
            self._stand()


pool_of = cache(Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool_of.cache_clear)
