"""The two passes of a plot over its points: their bounds, and what falls in each cell.

A point with a NULL or an infinity is left out.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import read_only
from ..jit import kernel
from ..memory import address_of, doubles, words
from ..parallel import over_rows
from .extremes import extremes

_BLOCK, _PIECE = 512, 2**15
_MOST_COLUMNS = 3
# Neighbours often share a cell, and would wait for each other if a small grid had one copy.
_COPIES, _MOST_CELLS_COPIED = 4, 1024
_NO_VALUES, _NO_UNITS = read_only(np.empty(0)), (0.0, 0.0, 0.0)

Ends = tuple[float, float]
# A value times the first, less the second, and times the third, is near a whole number of units.
Units = tuple[float, float, float]


class Bounds(NamedTuple):
    points: int
    # The lowest and the highest of each column.
    ends: list[Ends]


def bounds_of(*columns: np.ndarray) -> Bounds:
    given = tuple(map(read_only, columns + columns[:1] * (_MOST_COLUMNS - len(columns))))
    counts, parts = [], []

    def search(start: int, stop: int) -> None:
        counts.append(_search(given, start, stop, ends := np.empty((len(columns), 2))))
        parts.append(ends.tolist())

    over_rows(search, len(columns[0]), len(columns))
    by_column = zip(*parts, strict=True)
    ends = [(min(low for low, _ in each), max(high for _, high in each)) for each in by_column]
    return Bounds(sum(counts), ends)


@kernel
def _search(columns: tuple[np.ndarray, ...], start: int, stop: int, out: np.ndarray) -> int:
    # A flaw is NaN for a point that is left out, and 0 for any other.
    flaws, kept, points = np.empty(_BLOCK), np.empty(_BLOCK), 0
    for j in range(len(out)):
        out[j, 0], out[j, 1] = math.inf, -math.inf
    for block in range(start, stop, _BLOCK):
        rows, whole = min(_BLOCK, stop - block), 0
        for j in range(len(out)):
            x, whole = doubles(address_of(columns[j]) + 8 * block), 0
            for i in range(rows):
                flaws[i] = flaw = (flaws[i] if j else 0.0) + 0.0 * x[i]
                whole += flaw == 0
        points += whole
        for j in range(len(out)):
            if whole == rows:
                low, high = extremes(columns[j], block, block + rows)
            else:
                x = doubles(address_of(columns[j]) + 8 * block)
                for i in range(rows):
                    kept[i] = x[i] + flaws[i]
                low, high = extremes(kept, 0, rows)
            out[j, 0], out[j, 1] = min(out[j, 0], low), max(out[j, 1], high)
    return points


def units_of(ends: Ends, points: int, is_sum: bool) -> Units:
    """A scale on which the sums of so many values are exact.

    Rounding would depend on the order of rows, and the ramp would blow it up where means are equal.
    """
    scale = math.ldexp(1, -max(math.frexp(max(-ends[0], ends[1]))[1], -1000))
    origin = 0.0 if is_sum else ends[0] * scale
    largest = max(abs(end * scale - origin) for end in ends)
    return scale, origin, math.ldexp(1, 52 - points.bit_length() - math.frexp(largest)[1])


def tallied(
    cells_of: Callable[[slice], np.ndarray],
    rows: int,
    size: int,
    z: np.ndarray = _NO_VALUES,
    units: Units = _NO_UNITS,
) -> np.ndarray:
    """For each of `size` cells, its points and the total of their `z`, or else their number again.

    `cells_of` gives the int32 cells of some rows, with a negative one for a point left out.
    """
    parts, z = [], read_only(z)

    def add(start: int, stop: int) -> None:
        out = np.zeros((_COPIES if size <= _MOST_CELLS_COPIED else 1, size, 2), np.int64)
        for first in range(start, stop, _PIECE):
            some = slice(first, min(first + _PIECE, stop))
            _add(cells_of(some), z[some], units, out)
        parts.append(out.sum(axis=0))

    over_rows(add, rows, 8 * (rows > 8 * size))
    tallies = sum(parts[1:], parts[0])
    if not len(z):
        tallies[:, 1] = tallies[:, 0]
    return tallies


@kernel
def _add(cells: np.ndarray, z: np.ndarray, units: Units, out: np.ndarray) -> None:
    (scale, origin, factor), (copies, size, _) = units, out.shape
    for i in range(len(cells)):
        if cells[i] >= 0:
            cell = words(address_of(out) + 16 * ((i & (copies - 1)) * size + cells[i]))
            if not len(z):
                cell[0] += 1
            elif math.isfinite(z[i]):
                cell[0] += 1
                cell[1] += np.int64(np.rint((z[i] * scale - origin) * factor))
