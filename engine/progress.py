"""Showing how far long work has come, in one bar, on a terminal or in a notebook."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from typing import Any

import numpy as np

from .budget import budget
from .watch import Watch

_SECONDS_BEFORE_SHOWING = 2
_WITH_SHARE, _WITHOUT_SHARE = "{l_bar}{bar}| {remaining} left", "{desc}: {elapsed}"


class Job:
    """Work in parts, each of which has a number of steps and a counter of those that are done."""

    def __init__(self, name: str, gives_way: bool) -> None:
        self.name, self.gives_way, self.began = name, gives_way, time.monotonic()
        self.is_hidden = False
        self.parts: list[tuple[int, np.ndarray]] = []
        # A notebook tells by the context which cell some output belongs to.
        self._context = copy_context()

    def look(self) -> None:
        self._context.run(_bar.draw)


JOB: ContextVar[Job | None] = ContextVar("job", default=None)


class _Bar:
    """It shows the outermost job. A query gives way to a fit within it, which knows more."""

    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self._lock, self._shown = threading.Lock(), None
        self._meter: Any = None

    def draw(self) -> None:
        with self._lock:
            if any(job.is_hidden for job in self.jobs):
                return
            due = [j for j in self.jobs if time.monotonic() - j.began > _SECONDS_BEFORE_SHOWING]
            if (job := min(due, key=lambda job: job.gives_way, default=None)) is None:
                return
            steps = sum(steps for steps, _ in job.parts)
            done = sum(min(int(counter[0]), steps) for steps, counter in job.parts)
            # Once a query has read its rows, nothing says how long the rest will take.
            shape = _WITH_SHARE if done < steps or not job.gives_way else _WITHOUT_SHARE
            if job is not self._shown:
                self._open(job, steps, done, shape)
            self._meter.total, self._meter.n, self._meter.bar_format = steps, done, shape
            self._meter.refresh()

    def _open(self, job: Job, steps: int, done: int, shape: str) -> None:
        from tqdm import tqdm  # slow to import

        self._close()
        self._meter = tqdm(None, job.name, steps, leave=False, dynamic_ncols=True, bar_format=shape)
        self._meter.start_t, self._shown = time.time() - (time.monotonic() - job.began), job

    def _close(self) -> None:
        if self._shown:
            self._shown = None
            self._meter.close()

    def hide(self, job: Job) -> None:
        with self._lock:
            job.is_hidden = True
            self._close()

    def end(self, job: Job) -> None:
        with self._lock:
            self.jobs.remove(job)
            if job is self._shown:
                self._close()


_bar = _Bar()


def _is_seen() -> bool:
    if not budget().shows_progress:
        return False
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False


def working(name: str, gives_way: bool = True) -> AbstractContextManager[None]:
    """A job whose steps are told by `expect` as they become known."""
    return _shown(name, gives_way) if _is_seen() else nullcontext()


@contextmanager
def _shown(name: str, gives_way: bool) -> Iterator[None]:
    token = JOB.set(job := Job(name, gives_way))
    _bar.jobs.append(job)
    try:
        with Watch(job.look):
            yield
    finally:
        _bar.end(job)
        JOB.reset(token)


def hide_progress() -> None:
    """For the rest of the job at hand, whose results now need the terminal."""
    if job := JOB.get():
        _bar.hide(job)


def expect(steps: int) -> np.ndarray:
    """Add steps to the query at hand. Gives the counter of those that are done, in one word."""
    counter = np.zeros(1, np.int64)
    if (job := JOB.get()) and (job.gives_way or not job.parts):
        job.parts.append((steps, counter))
    return counter


@contextmanager
def progress(job: str, steps: int) -> Iterator[np.ndarray]:
    """Gives a counter of one word, which kernels raise by `atomic_add(counter.ctypes.data, 1)`."""
    with working(job, gives_way=False):
        yield expect(steps)
