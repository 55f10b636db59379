"""What most functions first ask of a series, when it comes as the links of a `Chain`."""

import math

from ..chains import BLOCK, block_of, new_room, value_at
from ..jit import inlined_part, part
from .detrending import shared_span
from .extremes import extremes, finite_extremes, scale_between

# NULLs at the ends are mostly few, and a block that has any is copied.
_FEW_ROWS = 32


@inlined_part
def ends_of(links: int, start: int, stop: int, are_finite: bool) -> tuple[float, float]:
    """As `extremes`, or as `finite_extremes`."""
    low, high, room = math.inf, -math.inf, new_room()
    for first in range(start, stop, BLOCK):
        block = block_of(links, first, min(first + BLOCK, stop), room)
        if are_finite:
            least, most = finite_extremes(block, 0, len(block))
        else:
            least, most = extremes(block, 0, len(block))
        low, high = min(low, least), max(high, most)
    return low, high


@inlined_part
def scale_with(value: float, links: int, start: int, stop: int) -> float:
    """`unit_scale` of those rows and one more value."""
    low, high = ends_of(links, start, stop, False)
    return scale_between(min(low, value), max(high, value))


@inlined_part
def present_span(x: int, y: int, start: int, stop: int) -> tuple[int, int]:
    """As `shared_span`."""
    if start == stop or not (_is_gap(x, y, start) or _is_gap(x, y, stop - 1)):
        return start, stop
    return _without_gaps_at_ends(x, y, start, stop)


@part
def _without_gaps_at_ends(x: int, y: int, start: int, stop: int) -> tuple[int, int]:
    while start < stop:
        end = min(start + _FEW_ROWS, stop)
        start = _span_within(x, y, start, end)[0]
        if start < end:
            break
    while start < stop:
        begin = max(stop - _FEW_ROWS, start)
        first, end = _span_within(x, y, begin, stop)
        if first < end:
            return start, end
        stop = begin
    return start, stop


@inlined_part
def _is_gap(x: int, y: int, row: int) -> bool:
    return math.isnan(value_at(x, row)) or (x != y and math.isnan(value_at(y, row)))


@part
def _span_within(x: int, y: int, start: int, stop: int) -> tuple[int, int]:
    own = block_of(x, start, stop, new_room())
    first, end = shared_span(own, block_of(y, start, stop, new_room()), 0, len(own))
    return start + first, start + end
