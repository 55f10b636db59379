"""Points as a grid of characters, beside an axis of round numbers."""

import math
import sys
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, NamedTuple

import numpy as np

from ..arrays import Groups
from ..options import Between
from ..text import printed_width
from .binning import shades_of

Cells = Annotated[int, Between(1, 1000)]
HEAT_RAMP = " .-:=+x#%@"
POINT_RAMP = HEAT_RAMP[1:]
_LARGEST = Fraction(sys.float_info.max)


class Axis(NamedTuple):
    ends: tuple[float, float]
    # One for each line, from the lowest up. Most are empty.
    labels: list[str]


def nice_axis(low: float, high: float, lines: int) -> Axis:
    """By Heckbert's rule. It works in decimals, where 1.1 - 0.9 is no more than 0.2."""
    low, high, labels = float(low), float(high), [""] * lines
    if low == high:
        labels[lines // 2] = f"{low:.15g}"
        return Axis((low, high), labels)
    least, most = Fraction(repr(low)), Fraction(repr(high))
    leading, power = _scientific(most - least)
    span = next(n for n in (1, 2, 5, 10) if leading <= n) * Fraction(10) ** power
    leading, power = _scientific(span / (max(lines // 2, 2) - 1))
    digit = 1 if leading < 1.5 else 2 if leading < 3 else 5 if leading < 7 else 10
    digit, power = (1, power + 1) if digit == 10 else (digit, power)
    step = digit * Fraction(10) ** power
    first, last = math.floor(least / step), math.ceil(most / step)
    for tick in range(first, last + 1):
        label = Decimal(f"{tick * digit}e{power}")
        line = min(lines - 1, lines * (tick - first) // (last - first))
        if not labels[line] or tick == last:
            labels[line] = format(label, "f" if abs(power) < 10 else "e") if tick else "0"
    return Axis((float(max(first * step, -_LARGEST)), float(min(last * step, _LARGEST))), labels)


def _scientific(number: Fraction) -> tuple[Fraction, int]:
    power = len(str(number.numerator)) - len(str(number.denominator))
    power -= number < Fraction(10) ** power
    return number / Fraction(10) ** power, power


def finite_rows(*columns: np.ndarray) -> Sequence[np.ndarray]:
    keep = np.logical_and.reduce([np.isfinite(column) for column in columns])
    return columns if keep.all() else [column[keep] for column in columns]


def shaded(
    cells: np.ndarray, z: np.ndarray | None, shape: tuple[int, int], ramp: str, is_sum: bool = False
) -> np.ndarray:
    """A grid of bytes. Each cell with points gets the mean or sum of their `z`, on the ramp."""
    counts = np.bincount(cells, minlength=shape[0] * shape[1])
    used = np.flatnonzero(counts)
    totals = counts if z is None else np.bincount(cells, _whole_units(z, is_sum), len(counts))
    shades = totals[used] if is_sum else totals[used] / counts[used]
    grid = np.full(len(counts), ord(" "), np.uint8)
    grid[used] = np.frombuffer(ramp.encode(), np.uint8)[shades_of(shades, len(ramp))]
    return grid.reshape(shape)


def _whole_units(z: np.ndarray, is_sum: bool) -> np.ndarray:
    """`z` on a scale where sums are exact.

    Rounding would depend on the order of rows, and the ramp would blow it up where means are equal.
    """
    z = np.ldexp(z, -math.frexp(max(-z.min(), z.max()))[1])
    z = z if is_sum else z - z.min()
    return np.rint(np.ldexp(z, 52 - len(z).bit_length() - math.frexp(max(-z.min(), z.max()))[1]))


def framed(labels: Sequence[str], grid: np.ndarray) -> str:
    """The quotation marks show where blank cells end."""
    widths = list(map(printed_width, labels))
    return "\n".join(
        f'{" " * (max(widths) - width)}{label}| "{cells.tobytes().decode()}"'
        for label, width, cells in zip(labels, widths, grid, strict=True)
    )


def as_groups(texts: Sequence[str]) -> Groups:
    """As a series function gives them."""
    return Groups.of([np.frombuffer(text.encode(), np.uint8) for text in texts or [""]])
