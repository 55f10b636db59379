"""The threads of a cluster, for the work that can be spread over them."""

import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from threading import Event
from typing import Any, Protocol, TypeVar

from .budget import BUDGET, Budget
from .errors import ClusterError
from .libraries import blas_within
from .watch import Watch

R = TypeVar("R")

# For each thread: the tasks that it may be ahead of the result that is wanted next.
AHEAD = 4
# Each task has a cost, but a few for each thread even out the ends.
TASKS_A_THREAD = 4


class Workers(Protocol):
    @property
    def threads(self) -> int:
        """How many tasks can run at once. With no workers, it waits a little and then raises."""
        ...

    def map(
        self, function: Callable[..., R], items: Sequence[Any], *shared: Any, job: str = "tasks"
    ) -> Generator[R, None, None]:
        """`function(item, *shared)` of each item, in order, only a few ahead of those taken.

        Everything is pickled. A large shared value goes to each worker once, also for later calls,
        so tasks must not change it. A task may run twice. It has a budget of one thread and its
        share of the worker's memory, a `stop_flag()`, and no workers of its own.

        A task's error is raised in its turn. An error, Ctrl-C or closing the generator cancels
        the rest. `job` names the progress bar.
        """
        ...


WORKERS: ContextVar[Workers | None] = ContextVar("workers", default=None)


def current_workers() -> Workers | None:
    """Those of the data set whose call this is, if it is connected to a cluster."""
    return WORKERS.get()


# Within a task or a stream. A task's `stop_flag()` is set as well, but also by a failure within it.
CANCELLED: ContextVar[Event | None] = ContextVar("cancelled", default=None)


def if_cancelled(interrupt: Callable[[], None]) -> AbstractContextManager[None]:
    """For work that cannot poll a flag. It is called again and again, since it may come early."""
    if cancelled := CANCELLED.get():
        return Watch(lambda: interrupt() if cancelled.is_set() else None)
    return nullcontext()


def unpickled(content: bytes, what: str = "the task") -> Any:
    """On a worker."""
    try:
        return pickle.loads(content)
    except (ImportError, AttributeError) as error:
        raise ClusterError(f"a worker lacks code that {what} needs: {error}") from None


def shares(count: int, most: int) -> list[range]:
    """The numbers below `count`, in at most so many runs of about equal length."""
    runs = max(min(count, most), 1)
    return [range(i * count // runs, (i + 1) * count // runs) for i in range(runs)]


@contextmanager
def using(workers: Workers | None) -> Iterator[None]:
    """For this thread, and the work that it hands to others."""
    token = WORKERS.set(workers)
    try:
        yield
    finally:
        WORKERS.reset(token)


class Allowed:
    """The budget and the workers of a data set, for the length of one of its calls."""

    def __init__(self, budget: Budget, workers: Workers | None) -> None:
        self._budget, self._workers = budget, workers

    def __enter__(self) -> None:
        self._blas = blas_within(self._budget.threads)
        self._blas.__enter__()
        self._tokens = BUDGET.set(self._budget), WORKERS.set(self._workers)

    def __exit__(self, *_: object) -> None:
        BUDGET.reset(self._tokens[0])
        WORKERS.reset(self._tokens[1])
        self._blas.__exit__(None, None, None)
