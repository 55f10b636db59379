"""Spreading kernels over the cores.

Kernels are serial and run on a shared pool, because numba's own `prange` aborts the process
when two of DuckDB's threads enter it at once.
"""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, ContextVar
from itertools import pairwise
from typing import TypeVar

import numpy as np

from .budget import BUDGET, Budget, budget, thread_count
from .errors import Error
from .pool import SECONDS_BETWEEN_LOOKS, is_in_pool, pool_of

T = TypeVar("T")
R = TypeVar("R")

# Below this many inner-loop steps, waking a thread costs more than it saves.
_WORTH_A_THREAD = 1_000_000


def new_stop_flag() -> np.ndarray:
    return np.zeros(1, np.bool_)


# Set by whoever wants the work to end early, such as a query on Ctrl-C.
STOP: ContextVar[np.ndarray] = ContextVar("stop")


# Set where every core has work like this thread's, so that sharing it out would only crowd them.
CROWDED: ContextVar[bool] = ContextVar("crowded", default=False)


def stop_flag() -> np.ndarray:
    """For a long kernel to poll, and for `over_groups` to be told of."""
    return new_stop_flag() if (flag := STOP.get(None)) is None else flag


def in_one_context(values: Generator[T, None, None], context: Context) -> Generator[T, None, None]:
    """For a generator that sets context variables, whichever threads take its values."""
    try:
        while True:
            yield context.run(next, values)
    except StopIteration:
        return
    finally:
        context.run(values.close)


def parallel_map(
    function: Callable[[T], R], items: Sequence[T], stop: np.ndarray | None = None
) -> list[R]:
    """`function` of each item, in order. Nothing is still running when this returns or raises."""
    if (len(items) < 2 and stop is None) or is_in_pool():
        return [function(item) for item in items]
    # Work that can be stopped leaves the main thread free to notice Ctrl-C.
    takes_part = stop is None or threading.current_thread() is not threading.main_thread()
    threads = thread_count()
    if CROWDED.get() or threads == 1:
        if takes_part:
            return [function(item) for item in items]
        if len(items) > 1:
            return parallel_map(lambda _: parallel_map(function, items), [None], stop)[0]
    return pool_of(threads).map(function, items, stop, takes_part)


def own_pool(jobs: int) -> ThreadPoolExecutor:
    """Threads apart from the shared ones, under the same budget."""

    def start(given: Budget) -> None:
        BUDGET.set(given)
        CROWDED.set(jobs >= given.threads)

    return ThreadPoolExecutor(thread_count(), initializer=start, initargs=(budget(),))


def result_of(future: Future[R]) -> R:
    """A wait that Ctrl-C can end."""
    while True:
        try:
            future.exception(SECONDS_BETWEEN_LOOKS)
        except TimeoutError:
            continue
        return future.result()


def shared_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """A `parallel_map` that one of the pool's threads can share with any that are idle."""
    if is_in_pool() and len(items) > 1:
        return pool_of(thread_count()).map(function, items, None, takes_part=True)
    return parallel_map(function, items)


def over_groups(
    run: Callable[[int, int], None],
    offsets: np.ndarray,
    steps_per_row: int,
    stop: np.ndarray | None = None,
) -> None:
    """Call `run(first, last)` on ranges that cover the groups and hold about equal rows."""
    groups = len(offsets) - 1
    if (groups < 2 and stop is None) or int(offsets[-1]) * steps_per_row < _WORTH_A_THREAD:
        run(0, groups)
    else:
        rows, count = int(offsets[-1]), 2 * thread_count()
        shares = [-(-rows * share // count) for share in range(1, count)]
        cuts = sorted({0, *offsets.searchsorted(shares).tolist(), groups})
        parallel_map(lambda bounds: run(*bounds), list(pairwise(cuts)), stop)
    if stop is not None and stop[0]:
        raise Error("interrupted")


def over_rows(
    run: Callable[[int, int], None], rows: int, steps_per_row: int, stop: np.ndarray | None = None
) -> None:
    """Call `run(start, end)` on ranges that cover the rows."""
    if rows * steps_per_row < _WORTH_A_THREAD and not (stop is not None and stop[0]):
        return run(0, rows)
    shares = 2 * thread_count()
    cuts = np.arange(shares + 1) * rows // shares
    over_groups(lambda a, b: run(int(cuts[a]), int(cuts[b])), cuts, steps_per_row, stop)
