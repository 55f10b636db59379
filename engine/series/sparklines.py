"""A series drawn as one line of text."""

import math
import sys
from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np

from ..arrays import Groups, as_numbers
from ..chains import BLOCK, Chain, block_of, new_room
from ..errors import DataError
from ..jit import kernel, part
from ..options import Between
from ..parallel import over_groups
from ..rare_parts import rare_part
from ..series_functions import SeriesFunction
from .binning import bin_of
from .blocks import ends_of

_LEVELS, _BLANK = 8, -1
# In UTF-8 the marks U+2581..U+2588 and the blank U+2008 take three bytes each.
_MARK_BYTES = 3
_LARGEST = sys.float_info.max
_NO_BOUND = Chain(0, np.zeros(1, np.int64), None)


class _Sparkline(SeriesFunction[str]):
    """In Python, each end of the scale is one number."""

    def __init__(self, compute: Any) -> None:
        super().__init__(compute, str, "")

    def __call__(self, x: Any, *scale: Any, **options: Any) -> str:  # pyright: ignore[reportIncompatibleMethodOverride]
        if not (scale or "low" in options or "high" in options):
            return super().__call__(x, **options)
        self.check_unnamed(1 + len(scale), options)
        return self.each([x], *scale, **options)[0] or ""

    def each(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, many: Iterable[Any], low: Any = None, high: Any = None, **options: Any
    ) -> list[str | None]:
        """A sparkline for each of many series or columns. `low` and `high` hold for them all."""
        if low is None and high is None:
            return super().each(many, **options)
        members = self._members(many, self._labels[0])
        ends = as_numbers([low, high], "sparkline: the scale")
        bounds = ([np.full(len(x), end) for x in members] for end in ends)
        return super().each(members, *bounds, **options)


@_Sparkline
def sparkline(
    x: Chain,
    low: Chain = _NO_BOUND,
    high: Chain = _NO_BOUND,
    *,
    width: Annotated[int, Between(1, 10**6)] | None = None,
) -> Groups:
    """The series as text, one of `▁▂▃▄▅▆▇█` per value, from its lowest value to its highest.

    A longer series than `width` shrinks to that many marks. Each two of them show the lowest and
    the highest value of their stretch, so no spike is lost, up or down.

    `low` and `high` set the ends of the scale, so that groups can share one. They can be named,
    and need not be constant: a group takes its least `low` and its greatest `high`.

    A NULL is a blank, a constant series is all `▅`, and a value off the scale takes the end mark.

    Example:
        SELECT sym, sparkline(close, width := 40 ORDER BY date) AS own,
               sparkline(close, low := 0, high := (SELECT max(close) FROM daily), width := 40
                         ORDER BY date) AS shared
        FROM daily GROUP BY sym
    """
    places = _places(x.offsets, width or sys.maxsize)
    text = np.empty(_MARK_BYTES * places[-1], np.uint8)

    def draw(first: int, last: int) -> None:
        if not _draw(x.links, x.offsets, low.links, high.links, first, last, places, text):
            raise DataError("sparkline: low is above high")

    over_groups(draw, x.offsets, 1)
    return Groups(text, _MARK_BYTES * places)


@kernel
def _places(offsets: np.ndarray, width: int) -> np.ndarray:
    """Where each group's marks start."""
    places = np.zeros(len(offsets), np.int64)
    for group in range(len(offsets) - 1):
        places[group + 1] = places[group] + min(offsets[group + 1] - offsets[group], width)
    return places


@kernel
def _draw(
    values: int,
    offsets: np.ndarray,
    given_lows: int,
    given_highs: int,
    first: int,
    last: int,
    places: np.ndarray,
    text: np.ndarray,
) -> bool:
    room = new_room()
    for group in range(first, last):
        start, stop = offsets[group], offsets[group + 1]
        rows, marks = stop - start, places[group + 1] - places[group]
        # The ends of each mark's stretch. Only these are searched again for the scale.
        ends = np.empty(2 * marks if marks < rows else 0)
        for mark in range(len(ends) // 2):
            least, most = ends_of(
                values, start + mark * rows // marks, start + (mark + 1) * rows // marks, False
            )
            ends[2 * mark], ends[2 * mark + 1] = least, most
        low, high = _own_scale(values, start, stop, ends)
        floor = ends_of(given_lows, start, stop, True)[0] if given_lows else math.inf
        ceiling = ends_of(given_highs, start, stop, True)[1] if given_highs else -math.inf
        if math.isfinite(floor) and math.isfinite(ceiling):
            if floor > ceiling:
                return False
            low, high = floor, ceiling
        elif math.isfinite(floor):
            low, high = floor, high if high > floor else _LARGEST
        elif math.isfinite(ceiling):
            low, high = low if low < ceiling else -_LARGEST, ceiling
        elif low > high:
            low = high = 0.0
        if marks < rows:
            _shrink(ends, low, high, places[group], text)
            continue
        for row in range(0, rows, BLOCK):
            block = block_of(values, start + row, min(start + row + BLOCK, stop), room)
            for i in range(len(block)):
                level = _BLANK if math.isnan(block[i]) else bin_of(block[i], low, high, _LEVELS)
                _put(text, places[group] + row + i, level)
    return True


@part
def _own_scale(values: int, start: int, stop: int, ends: np.ndarray) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    for mark in range(len(ends) // 2):
        low, high = min(low, ends[2 * mark]), max(high, ends[2 * mark + 1])
    if math.isinf(low) or math.isinf(high):
        return ends_of(values, start, stop, True)
    return low, high


@rare_part
def _shrink(ends: np.ndarray, low: float, high: float, place: int, text: np.ndarray) -> None:
    """Marks that are not blank go in twos, and the last three together if their number is odd."""
    marks, count = len(ends) // 2, 0
    drawn = np.empty((marks, 3), np.int64)  # each one's place, lowest level and highest level
    for mark in range(marks):
        _put(text, place + mark, _BLANK)
        if ends[2 * mark] <= ends[2 * mark + 1]:
            drawn[count, 0] = place + mark
            drawn[count, 1] = bin_of(ends[2 * mark], low, high, _LEVELS)
            drawn[count, 2] = bin_of(ends[2 * mark + 1], low, high, _LEVELS)
            count += 1
    for first in range(0, max(count - 1, min(count, 1)), 2):
        stop = count if count - first <= 3 else first + 2
        bottom = top = first
        for i in range(first, stop):
            _put(text, drawn[i, 0], (drawn[i, 1] + drawn[i, 2]) // 2)
            bottom = i if drawn[i, 1] < drawn[bottom, 1] else bottom
            top = i if drawn[i, 2] > drawn[top, 2] else top
        lowest, highest = drawn[bottom, 1], drawn[top, 2]
        if top == bottom and stop - first > 1:
            # The one that stands out more keeps its place, and the other moves next door.
            other = top + 1 if top + 1 < stop else top - 1
            if highest - drawn[other, 2] >= drawn[other, 1] - lowest:
                bottom = other
            else:
                top = other
        _put(text, drawn[bottom, 0], lowest)
        _put(text, drawn[top, 0], highest)


@part
def _put(text: np.ndarray, place: int, level: int) -> None:
    text[3 * place] = 0xE2
    text[3 * place + 1] = 0x80 if level == _BLANK else 0x96
    text[3 * place + 2] = 0x88 if level == _BLANK else 0x81 + level
