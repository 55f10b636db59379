"""Showing how far a long job has come, on a terminal or in a notebook."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_SECONDS_BEFORE_SHOWING, _SECONDS_BETWEEN_UPDATES = 2, 0.2


@contextmanager
def progress(job: str, steps: int) -> Iterator[np.ndarray]:
    """Gives a counter of one word, which kernels raise by `atomic_add(counter.ctypes.data, 1)`."""
    counter = np.zeros(1, np.int64)
    if not (sys.stderr is not None and sys.stderr.isatty()) and "ipykernel" not in sys.modules:
        yield counter
        return
    ended = threading.Event()

    def show() -> None:
        if ended.wait(_SECONDS_BEFORE_SHOWING):
            return
        from tqdm.auto import tqdm  # slow to import

        shape = "{l_bar}{bar}| {remaining} left"
        with tqdm(None, job, steps, leave=False, initial=int(counter[0]), bar_format=shape) as bar:
            while not ended.wait(_SECONDS_BETWEEN_UPDATES):
                bar.update(min(int(counter[0]), steps) - bar.n)

    watcher = threading.Thread(target=show, daemon=True)
    watcher.start()
    try:
        yield counter
    finally:
        ended.set()
        watcher.join()
