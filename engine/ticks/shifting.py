"""For each asked row of each group, the row that lies a fixed distance from it, or else NULL."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ..jit import inlined_part, kernel
from ..memory import address_of, copy_bytes, uint8s
from .frames import RowFrames, count_of
from .sources import Sources, width_of
from .words import empty


def shifted_rows(
    arrays: Mapping[str, pa.Array], frames: RowFrames
) -> tuple[dict[str, pa.Array], pa.Array] | None:
    """Those in frames of one row, and whether there is one. None unless stretches can be copied."""
    if any(array.null_count or not width_of(array.type) for array in arrays.values()):
        return None
    count, groups = count_of(frames), np.column_stack([*frames.groups, *frames.asked])
    found = np.full(count // 8 + 1, 255, np.uint8)
    is_whole, bits = not _clear_lacking(groups, frames.offsets[0], found), pa.py_buffer(found)
    columns = {}
    for name, array in arrays.items():
        column, out = Sources([array]), empty(count * array.type.byte_width, np.uint8)
        _copy_shifted(groups, frames.offsets[0], int(column.addresses[0]), column.width, out)
        buffers = [None if is_whole else bits, pa.py_buffer(out)]
        columns[name] = pa.Array.from_buffers(array.type, count, buffers)
    return columns, pa.Array.from_buffers(pa.bool_(), count, [None, bits])


@inlined_part
def _having_rows(groups: np.ndarray, group: int, shift: int) -> tuple[int, int, int]:
    """Among a group's asked rows, the first and the end of those that have one; and their count."""
    first, count = groups[group, 2] + shift, groups[group, 3] - groups[group, 2]
    low, high = groups[group, 0] - first, groups[group, 1] - first
    return min(max(low, 0), count), min(max(high, 0), count), count


@kernel
def _clear_lacking(groups: np.ndarray, shift: int, bits: np.ndarray) -> int:
    at = cleared = 0
    for group in range(len(groups)):
        low, high, count = _having_rows(groups, group, shift)
        for start, stop in ((at, at + low), (at + high, at + count)):
            for row in range(start, stop):
                bits[row >> 3] &= 255 ^ (1 << (row & 7))
        at, cleared = at + count, cleared + count - (high - low)
    return cleared


@kernel
def _copy_shifted(groups: np.ndarray, shift: int, source: int, width: int, out: np.ndarray) -> None:
    """NULLs are zeros."""
    target = address_of(out)
    for group in range(len(groups)):
        low, high, count = _having_rows(groups, group, shift)
        if low < high:
            given = source + width * (groups[group, 2] + shift + low)
            copy_bytes(target + width * low, given, width * (high - low))
        for start, stop in ((0, low), (high, count)):
            for byte in range(width * start, width * stop):
                uint8s(target)[byte] = 0
        target += width * count
