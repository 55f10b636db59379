"""A query's result in parts, worked out on another thread while the caller takes them."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

import polars as pl

from ..engine.errors import Error, QueryError
from ..engine.pool import SECONDS_BETWEEN_LOOKS
from ..engine.workers import CANCELLED
from .execution import Sink


class _Closed(Error):
    pass


class Stream(Iterator[pl.DataFrame]):
    """Frames from one snapshot, which it holds until it ends, is closed or is dropped."""

    def __init__(self, produce: Callable[[Sink], object], rows: int) -> None:
        self._channel = channel = _Channel(rows)
        self._thread = threading.Thread(None, channel.run, "splaydb stream", [produce], daemon=True)
        self._thread.start()
        # Why it has no more frames, if that is not the end of its rows.
        self._cut_by = ""
        # So that a mistake in the query shows at once, and its snapshot is of now.
        self._next: list[pl.DataFrame | None] = []
        self._next = [self._take()]

    def _take(self) -> pl.DataFrame | None:
        try:
            part = self._channel.take()
        except BaseException:
            self.cut_short("the query was interrupted")
            raise
        if isinstance(part, BaseException):
            self._next = [None]
            raise part
        return part

    def __next__(self) -> pl.DataFrame:
        if (part := self._next.pop() if self._next else self._take()) is None:
            self.close()
            if self._cut_by:
                raise Error(f"{self._cut_by} before the stream's last frame was taken")
            raise StopIteration
        return part

    def close(self) -> None:
        self._next = [None]
        self._channel.closed.set()
        while self._thread.is_alive():
            self._thread.join(SECONDS_BETWEEN_LOOKS)

    def cut_short(self, cause: str) -> None:
        """Close it behind its reader's back, who must not take the frames so far for all."""
        if not any(part is None for part in self._next):
            self._cut_by = cause
        self.close()

    def __del__(self) -> None:
        self._channel.closed.set()


class _Channel:
    """Apart from its stream, which can then be dropped while the thread runs."""

    def __init__(self, rows: int) -> None:
        self._parts: queue.Queue[pl.DataFrame | BaseException | None] = queue.Queue(1)
        self.closed, self._rows = threading.Event(), rows
        self._dtypes: list[pl.DataType] = []

    def run(self, produce: Callable[[Sink], object]) -> None:
        CANCELLED.set(self.closed)
        with suppress(_Closed):
            try:
                produce(self._give)
                self._put(None)
            except BaseException as error:
                self._put(error)

    def take(self) -> pl.DataFrame | BaseException | None:
        while not self.closed.is_set():
            with suppress(queue.Empty):
                return self._parts.get(timeout=SECONDS_BETWEEN_LOOKS)
        return None

    def _give(self, frame: pl.DataFrame) -> None:
        if frame.height:
            for part in self._like_the_first(frame).iter_slices(self._rows):
                self._put(part)

    def _like_the_first(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A sum of integers comes as an Int128 only in the parts where it needs to be."""
        self._dtypes = self._dtypes or frame.dtypes
        for name, dtype, first in zip(frame.columns, frame.dtypes, self._dtypes, strict=True):
            if (first, dtype) == (pl.Int128, pl.Int64):
                frame = frame.cast({name: pl.Int128})
            elif (first, dtype) == (pl.Int64, pl.Int128):
                raise QueryError(
                    f"{name!r} outgrows the Int64 of the earlier frames: cast it to DECIMAL(38)"
                )
        return frame

    def _put(self, part: pl.DataFrame | BaseException | None) -> None:
        while not self.closed.is_set():
            with suppress(queue.Full):
                return self._parts.put(part, timeout=0.05)
        raise _Closed
