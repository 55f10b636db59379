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
        self._guess = low / 2, cells / (high / 2 - low / 2 or 1.0)

    def cells_of(
        self, values: np.ndarray, step: int = 1, added: np.ndarray | None = None
    ) -> np.ndarray:
        """`step` times each one's cell, on top of `added`. It is `NOWHERE` if not finite."""
        out = np.zeros(len(values), np.int32) if added is None else added
        _place(read_only(values), self._edges, *self._guess, self._first, step, out)
        return out


@kernel
def _place(
    values: np.ndarray,
    edges: np.ndarray,
    origin: float,
    factor: float,
    first: int,
    step: int,
    out: np.ndarray,
) -> None:
    edge, last, guesses = doubles(address_of(edges)), len(edges) - 2.0, np.empty(_BLOCK, np.int32)
    for block in range(0, len(values), _BLOCK):
        x, cells = doubles(address_of(values) + 8 * block), int32s(address_of(out) + 4 * block)
        rows = min(_BLOCK, len(values) - block)
        for i in range(rows):
            guess = (0.5 * x[i] - origin) * factor
            guess = guess if guess > 0 else 0.0
            guesses[i] = np.int32(guess if guess < last else last)
        for i in range(rows):
            value, cell = x[i], np.int64(guesses[i])
            if not (edge[cell] < value < edge[cell + 1]):
                if not math.isfinite(value):
                    cells[i] = NOWHERE
                    continue
                while value >= edge[cell + 1]:
                    cell += 1
                while value < edge[cell]:
                    cell -= 1
            cells[i] += (first + cell) * step
