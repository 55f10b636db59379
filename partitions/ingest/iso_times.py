"""Many timestamps like 2024-01-02T09:30:00.123, which a kernel reads far faster than Polars."""

import re

import numpy as np
import polars as pl

from ...engine.arrays import recycled
from ...engine.jit import inlined_part, kernel
from ...engine.memory import address_of, uint8s
from ...engine.parallel import over_rows
from ...engine.strings import layout_of, text_at, viewed

_FORM = re.compile(r"%Y(.)%m(.)%d(.)%H:%M:%S(?:([.,])%([369])f)?(Z?)")
_ZERO, _FRACTION, _STEPS_A_ROW = ord("0"), 20, 30
# Nanoseconds hold all of these.
_FIRST_YEAR, _LAST_YEAR = 1678, 2261
_MONTHS = np.arange(12 * (_FIRST_YEAR - 1970), 12 * (_LAST_YEAR - 1969) + 1).astype("M8[M]")


def parse_iso(cells: pl.Series, form: str) -> pl.Series | None:
    """None unless every cell has just that form, and is a real time."""
    if not (parts := _FORM.fullmatch(form)) or cells.has_nulls():
        return None
    first, second, gap, point, digits, zone = parts.groups("")
    count = int(digits or 0)
    shape = f"0000{first}00{second}00{gap}00:00:00{point}{'0' * count}{zone}"
    if not shape.isascii() or re.search(r"[\d%]", first + second + gap):
        return None
    texts, ticks, faults = viewed(cells), recycled(len(cells), np.int64), []
    given = layout_of(texts), np.frombuffer(shape.encode(), np.uint8), count
    month_starts = _MONTHS.astype("M8[D]").view(np.int64)
    over_rows(
        lambda start, stop: faults.append(_parse(*given, month_starts, start, stop, ticks)),
        len(cells),
        _STEPS_A_ROW,
    )
    dtype = pl.Datetime("ns" if count == 9 else "us", "UTC" if zone else None)
    return None if any(faults) else pl.Series(cells.name, ticks).cast(dtype)


@inlined_part
def _number(text: int, digits: int) -> int:
    number = 0
    for place in range(digits):
        number = 10 * number + uint8s(text)[place] - _ZERO
    return number


@kernel
def _parse(
    layout: np.ndarray,
    shape: np.ndarray,
    digits: int,
    month_starts: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> bool:
    """Whether it met a fault. The `shape` has a zero for each digit."""
    a_second, scale = (10**9 if digits == 9 else 10**6), (1000 if digits == 3 else 1)
    for row in range(start, stop):
        text, length = text_at(address_of(layout), row)
        if length != len(shape):
            return True
        is_wrong = False
        for place in range(length):
            is_wrong |= np.uint8(uint8s(text)[place] - shape[place]) > 9 * (shape[place] == _ZERO)
        year, month, day = _number(text, 4), _number(text + 5, 2), _number(text + 8, 2)
        if is_wrong or not (_FIRST_YEAR <= year <= _LAST_YEAR and 1 <= month <= 12 and day):
            return True
        months = 12 * (year - _FIRST_YEAR) + month - 1
        days = month_starts[months] + day - 1
        hour, minute, second = _number(text + 11, 2), _number(text + 14, 2), _number(text + 17, 2)
        if days >= month_starts[months + 1] or hour > 23 or minute > 59 or second > 59:
            return True
        seconds = ((24 * days + hour) * 60 + minute) * 60 + second
        out[row] = seconds * a_second + scale * _number(text + _FRACTION, digits)
    return False
