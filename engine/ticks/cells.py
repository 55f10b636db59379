"""Cutting each key's times into cells of one width."""

from typing import Any

import numpy as np

from ..arrays import read_only
from ..jit import inlined_part, kernel, part
from ..memory import address_of, count_bits, words
from .search import advance
from .words import LOWEST, as_double, as_word, empty, shifted

EXACT = 2**51
_AT_ONCE, _ROWS_WORTH_A_SEARCH = 64, 256


def cut_into_cells(
    times: np.ndarray,
    offsets: np.ndarray,
    width: int,
    origin: int,
    shifts: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the cells that hold rows, and the time at which each begins.

    Each key's rows lie later among the times than its offset says, by its shift.
    """
    shifts = np.zeros(len(offsets), np.int64) if shifts is None else shifts
    cuts, begins = empty(offsets[-1] + 1), empty(offsets[-1])
    count = _cut(read_only(times), offsets, shifts, width, origin % width, cuts, begins)
    return cuts[: count + 1], begins[:count]


@inlined_part
def whole_widths(ticks: float, width: float) -> int:
    """How many fit into so many ticks. Unlike integers, this vectorises. It is `EXACT` so far."""
    return as_word(np.floor(ticks / width) + 2.0**52) - as_word(2.0**52)


@kernel
def _cut(
    times: np.ndarray,
    offsets: np.ndarray,
    shifts: np.ndarray,
    width: int,
    origin: int,
    cuts: np.ndarray,
    begins: np.ndarray,
) -> int:
    count, cells = 0, np.empty(_AT_ONCE + 1, np.int64)
    for group in range(len(offsets) - 1):
        at, stop, address = (
            offsets[group],
            offsets[group + 1],
            address_of(times) + 8 * shifts[group],
        )
        time = words(address)
        while at < stop:
            into = time[at] % width - origin
            into += width if into < 0 else 0
            begin, end = shifted(time[at], -into), shifted(time[at], width - 1 - into)
            span = float(time[stop - 1]) - float(begin)
            are_short = float(width) * (stop - at) < _ROWS_WORTH_A_SEARCH * span
            if are_short and width < span < EXACT and begin > LOWEST:
                found = address_of(cuts) + 8 * count, address_of(begins) + 8 * count
                count += _read_through(time, at, stop, begin, width, cells, found)
                break
            cuts[count], begins[count], count = at, begin, count + 1
            at = stop if time[stop - 1] <= end else advance(address, at + 1, stop, end)
    cuts[count] = offsets[-1]
    return count


@part
def _read_through(
    time: Any, at: int, stop: int, begin: int, width: int, cells: Any, found: tuple[int, int]
) -> int:
    """Gives the number of cells. Their first rows and times go to the addresses in `found`."""
    cell, count = words(address_of(cells)), 0
    cell[0] = -1
    for first in range(at, stop, _AT_ONCE):
        rows, heads = min(stop - first, _AT_ONCE), 0
        for i in range(rows):
            ticks = as_double(time[first + i] - begin + as_word(2.0**52)) - 2.0**52
            cell[i + 1] = whole_widths(ticks, float(width))
        for i in range(rows):
            heads |= np.int64(cell[i + 1] != cell[i]) << i
        while heads:
            i = count_bits((heads - 1) & ~heads)
            words(found[0])[count], words(found[1])[count] = first + i, begin + cell[i + 1] * width
            heads, count = heads & (heads - 1), count + 1
        cell[0] = cell[rows]
    return count
