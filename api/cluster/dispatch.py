"""Handing tasks to Dask a few at a time, and giving their results in order."""

import hashlib
import pickle
import time
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

from ...engine.errors import ClusterError, Error
from ...engine.parallel import in_one_context, stop_flag
from ...engine.progress import progress
from ...engine.workers import AHEAD
from .link import SECONDS_BETWEEN_LOOKS, Link
from .tasks import LARGEST_LASTING, Packed, pickled

R = TypeVar("R")

# A smaller shared value goes with each task, which is quicker than a message of its own.
_LARGEST_REPEATED = 16 * 1024
_MOST_TRIES, _MOST_REMEMBERED = 10, 1024


@dataclass
class Traffic:
    """What the caller has sent and got so far. Dask adds its own headers."""

    tasks: int = 0
    sent: int = 0
    received: int = 0


class DaskWorkers:
    """The `Workers` of a Dask cluster."""

    def __init__(self, cluster: Any) -> None:
        self.link, self.traffic = Link(cluster), Traffic()
        # The shared values that workers are likely still to have.
        self.lasting: set[str] = set()

    @property
    def threads(self) -> int:
        return self.link.threads()

    def map(
        self, function: Callable[..., R], items: Sequence[Any], *shared: Any, job: str = "tasks"
    ) -> Generator[R, None, None]:
        # Any thread may take the next result, and the progress bar lives in the context.
        return in_one_context(self._results(function, items, shared, job), copy_context())

    def _results(
        self, function: Callable[..., R], items: Sequence[Any], shared: Sequence[Any], job: str
    ) -> Generator[R, None, None]:
        if not items:
            return
        call = _Call(self, function, items, shared)
        try:
            with progress(job, len(items)) as done:
                for number in range(len(items)):
                    result = call.result(number)
                    done += 1
                    yield result
        finally:
            call.end()

    def close(self) -> None:
        self.link.close()


class _Call:
    def __init__(
        self, workers: DaskWorkers, function: Any, items: Sequence[Any], shared: Sequence[Any]
    ) -> None:
        self._link, self._traffic, self._lasting = workers.link, workers.traffic, workers.lasting
        self._id, self._items, self._stop = uuid.uuid4().hex, items, stop_flag()
        self._large: dict[str, bytes] = {}
        self._function = self._packed(pickled(function))
        self._shared = [self._packed(pickled(each)) for each in shared]
        # Each task's item, and when it was handed over.
        self._running: dict[Future[tuple[str, Any]], tuple[int, float]] = {}
        self._outcomes: dict[int, tuple[str, bytes]] = {}
        self._tries, self._begun, self._needed = Counter[int](), 0, len(items)
        self._sent_again: dict[str, float] = {}
        # Counted ahead of `_running`, since Ctrl-C can come between a task's start and its entry.
        self._unanswered = 0

    def _packed(self, content: bytes) -> Packed:
        if len(content) <= _LARGEST_REPEATED:
            return content
        self._large[digest := hashlib.sha256(content).hexdigest()] = content
        return digest

    def result(self, number: int) -> Any:
        while True:
            if self._stop[0]:
                raise Error("interrupted")
            self._fill(number)
            patience = 0 if number in self._outcomes else SECONDS_BETWEEN_LOOKS
            if ended := wait(self._running, patience, FIRST_COMPLETED).done:
                for future in ended:
                    self._take(future)
            elif number in self._outcomes:
                break
        how, content = self._outcomes.pop(number)
        if how == "failed":
            raise pickle.loads(content)
        return pickle.loads(content)

    def _fill(self, wanted: int) -> None:
        threads = self._link.threads()
        if not self._begun:
            self._send({key: x for key, x in self._large.items() if key not in self._lasting})
        while self._begun < min(self._needed, wanted + AHEAD * threads):
            # A task in reserve spares a thread the wait for its next. But near the end, it might
            # wait behind a long one while another thread is idle.
            is_near_end = self._needed - self._begun <= threads
            if len(self._running) >= threads * (1 if is_near_end else 2):
                break
            self._submit(self._begun)
            self._begun += 1

    def _submit(self, number: int) -> None:
        self._tries[number] += 1
        packed = self._function, pickled(self._items[number]), *self._shared
        key = f"splaydb-{self._id}-{number}-{self._tries[number]}"
        self._unanswered += 1
        self._running[self._link.submit(key, self._id, packed)] = number, time.monotonic()
        self._traffic.tasks += 1
        self._traffic.sent += sum(map(len, packed))

    def _take(self, future: Future[tuple[str, Any]]) -> None:
        (number, handed_over), (how, content) = self._running.pop(future), future.result()
        self._unanswered -= 1
        if how == "unlike":
            raise ClusterError(
                f"a worker has {content}, and this is splaydb {self._link.version}: install the "
                "same version on every worker"
            )
        if how == "lacking":  # it has just joined, or has let a value go
            if self._tries[number] == _MOST_TRIES:
                raise ClusterError(f"the worker {content} does not get what tasks share")
            if self._sent_again.get(content, 0) < handed_over:
                self._send(self._large, content)
                self._sent_again[content] = time.monotonic()
            return self._submit(number)
        if how == "failed":
            self._needed = min(self._needed, number + 1)
        self._outcomes[number] = how, content
        self._traffic.received += len(content)

    def _send(self, values: dict[str, bytes], worker: str | None = None) -> None:
        if not values:
            return
        self._link.waited_for(self._link.tell("keep", values, worker=worker))
        self._traffic.sent += sum(map(len, values.values()))
        if len(self._lasting) > _MOST_REMEMBERED:
            self._lasting.clear()
        self._lasting.update(key for key, x in values.items() if len(x) <= LARGEST_LASTING)

    def end(self) -> None:
        for future in self._running:
            with suppress(RuntimeError):  # the client's loop has closed
                future.cancel()
        passing = [key for key, content in self._large.items() if len(content) > LARGEST_LASTING]
        if self._unanswered or passing:
            with suppress(ClusterError):
                self._link.tell("finish", self._id, passing)
