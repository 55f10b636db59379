"""The rule by which every text picture cuts a range into equal bins."""

import math
from decimal import Decimal

import numpy as np

from ..arrays import read_only
from ..jit import inlined_part, kernel
from ..memory import address_of, doubles, int32s

# The cell of a point that is left out. It stays negative when another is added to it.
NOWHERE = -(2**29)
_BLOCK = 512


@inlined_part
def bin_of(value: float, low: float, high: float, bins: int) -> int:
    """A value beyond the range takes the bin at that end. A range of no width has a middle."""
    if value < low or value > high:
        return 0 if value < low else bins - 1
    shrink = 0.5 if math.isinf(high - low) else 1.0
    share = (value * shrink - low * shrink) / (high * shrink - low * shrink) if high > low else 0.5
    return min(bins - 1, int(bins * share))


def edges_of(low: float, high: float, cells: int) -> list[float]:
    """Worked out in decimals, so that a fifth of the way from 0 to 3 is 0.6 and not just over."""
    (a, b), (c, d) = (Decimal(repr(float(end))).as_integer_ratio() for end in (low, high))
    start, end, divisor = a * d, c * b, b * d * cells
    return [(start * (cells - i) + end * i) / divisor for i in range(cells + 1)]


class Ruler:
    """Equal cells between two ends. Those that have no width have a middle.

    A value on an edge is in the cell above it, where `bin_of` might round it into the one below.
    """

    def __init__(self, low: float, high: float, cells: int) -> None:
        self._first, cells = (0, cells) if low < high else (cells // 2, 1)
        self._edges = np.array([-math.inf, *edges_of(low, high, cells)[1:-1], math.inf])
        # In halves, which cannot overflow.
        factor = cells / (high / 2 - low / 2 or 1.0)
        # Rounding cannot move a value, or an edge, by this share of a cell.
        self._guess = low / 2, factor, 4 * math.ulp(max(-low, high)) * factor + 1e-9

    def cells_of(
        self, values: np.ndarray, step: int = 1, added: np.ndarray | None = None
    ) -> np.ndarray:
        """`step` times each one's cell, on top of `added`. It is `NOWHERE` if not finite."""
        out = np.zeros(len(values), np.int32) if added is None else added
        _place(read_only(values), self._edges, self._guess, self._first, step, out)
        return out


@kernel
def _place(
    values: np.ndarray,
    edges: np.ndarray,
    guess: tuple[float, float, float],
    first: int,
    step: int,
    out: np.ndarray,
) -> None:
    (origin, factor, doubt), last = guess, len(edges) - 2.0
    found = np.empty(_BLOCK, np.int32)
    for block in range(0, len(values), _BLOCK):
        x, cells = doubles(address_of(values) + 8 * block), int32s(address_of(out) + 4 * block)
        rows, doubts = min(_BLOCK, len(values) - block), 0
        for i in range(rows):
            place = (0.5 * x[i] - origin) * factor
            cell = place if place > 0 else 0.0
            cell = np.floor(cell if cell < last else last)
            is_sure = abs(place - cell - 0.5) < 0.5 - doubt
            found[i], doubts = np.int32(cell if is_sure else -1 - cell), doubts + (not is_sure)
        for i in range(rows if doubts else 0):
            if found[i] < 0:
                found[i] = _by_edges(x[i], edges, -1 - found[i])
        for i in range(rows):
            cells[i] = NOWHERE if found[i] < 0 else cells[i] + np.int32((first + found[i]) * step)


@inlined_part
def _by_edges(value: float, edges: np.ndarray, cell: int) -> int:
    if not math.isfinite(value):
        return -1
    while value >= edges[cell + 1]:
        cell += 1
    while value < edges[cell]:
        cell -= 1
    return cell
