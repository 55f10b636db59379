"""Cutting each key's times into cells of one width."""

import numpy as np

from ..arrays import read_only
from ..jit import kernel
from ..memory import address_of, words
from .search import advance
from .words import empty, shifted


def cut_into_cells(
    times: np.ndarray, offsets: np.ndarray, width: int, origin: int
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the cells that hold rows, and the time at which each begins."""
    cuts, begins = empty(len(times) + 1), empty(len(times))
    count = _cut(read_only(times), offsets, width, origin % width, cuts, begins)
    return cuts[: count + 1], begins[:count]


@kernel
def _cut(
    times: np.ndarray,
    offsets: np.ndarray,
    width: int,
    origin: int,
    cuts: np.ndarray,
    begins: np.ndarray,
) -> int:
    time, count = words(times.ctypes.data), 0
    for group in range(len(offsets) - 1):
        at, stop = offsets[group], offsets[group + 1]
        while at < stop:
            into = time[at] % width - origin
            into += width if into < 0 else 0
            cuts[count], begins[count] = at, shifted(time[at], -into)
            at = advance(address_of(times), at + 1, stop, shifted(time[at], width - 1 - into))
            count += 1
    cuts[count] = offsets[-1]
    return count
