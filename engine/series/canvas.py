"""Points as a grid of characters, beside an axis of round numbers."""

import math
import sys
from collections.abc import Sequence
from decimal import Context, Decimal, localcontext
from typing import Annotated, NamedTuple

import numpy as np

from ..arrays import Groups
from ..jit import kernel
from ..options import Between
from ..text import printed_width
from .binning import bin_of
from .extremes import extremes

Cells = Annotated[int, Between(1, 1000)]
HEAT_RAMP = " .-:=+x#%@"
POINT_RAMP = HEAT_RAMP[1:]
_BLANK, _LARGEST = ord(" "), sys.float_info.max
# With the digits for a difference of any two doubles.
_EXACT = Context(700, traps=[])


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
    with localcontext(_EXACT):
        least, most = Decimal(repr(low)), Decimal(repr(high))
        leading, power = _scientific(most - least)
        span = Decimal(next(n for n in (1, 2, 5, 10) if leading <= n)).scaleb(power)
        leading, power = _scientific(span / (max(lines // 2, 2) - 1))
        digit = 1 if 2 * leading < 3 else 2 if leading < 3 else 5 if leading < 7 else 10
        digit, power = (1, power + 1) if digit == 10 else (digit, power)
        step = Decimal(digit).scaleb(power)
        first, last = math.floor(least / step), math.ceil(most / step)
        for tick in range(first, last + 1):
            line = min(lines - 1, lines * (tick - first) // (last - first))
            if not labels[line] or tick == last:
                labels[line] = format(tick * step, "f" if abs(power) < 10 else "e") if tick else "0"
        return Axis(
            (max(float(first * step), -_LARGEST), min(float(last * step), _LARGEST)), labels
        )


def _scientific(number: Decimal) -> tuple[Decimal, int]:
    return number.scaleb(-number.adjusted()), number.adjusted()


def shaded(tallies: np.ndarray, ramp: str, is_sum: bool = False) -> np.ndarray:
    """A byte for each cell of `tallied`. One with points gets their mean or sum, on the ramp."""
    return _shade(tallies, np.frombuffer(ramp.encode(), np.uint8), is_sum)


@kernel
def _shade(tallies: np.ndarray, ramp: np.ndarray, is_sum: bool) -> np.ndarray:
    shades, out = np.empty(len(tallies)), np.empty(len(tallies), np.uint8)
    for cell in range(len(out)):
        points = tallies[cell, 0]
        shades[cell] = tallies[cell, 1] / (1 if is_sum else points) if points else math.nan
    low, high = extremes(shades, 0, len(shades))
    for cell in range(len(out)):
        out[cell] = ramp[bin_of(shades[cell], low, high, len(ramp))] if tallies[cell, 0] else _BLANK
    return out


def framed(labels: Sequence[str], grid: np.ndarray) -> str:
    """The quotation marks show where blank cells end."""
    widths, text, length = list(map(printed_width, labels)), grid.tobytes().decode(), grid.shape[1]
    widest = max(widths)
    return "\n".join(
        f'{" " * (widest - width)}{label}| "{text[start : start + length]}"'
        for label, width, start in zip(labels, widths, range(0, len(text), length), strict=True)
    )


def as_groups(texts: Sequence[str]) -> Groups:
    """As a series function gives them."""
    return Groups.of([np.frombuffer(text.encode(), np.uint8) for text in texts or [""]])
