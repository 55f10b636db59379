"""Running a query to its end before its first rows go to a reader who cannot give them back."""

from collections.abc import Callable

import polars as pl

from ..engine.limits import room
from .execution import Sink

_MOST_BYTES = 256 * 2**20


def rehearsed(run: Callable[[Sink], object], sink: Sink) -> None:
    """So any failure comes before the first frame. A result too large to hold is made twice."""
    held, left = list[pl.DataFrame](), min(_MOST_BYTES, room() // 8)

    def hold(frame: pl.DataFrame) -> None:
        nonlocal left
        left -= frame.estimated_size()
        held.clear() if left < 0 else held.append(frame)

    run(hold)
    if left < 0:
        run(sink)
    while held:
        sink(held.pop(0))
