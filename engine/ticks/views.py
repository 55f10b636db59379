"""Text as Polars holds it: a view of 16 bytes for each, which holds a short text itself."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..jit import kernel
from ..memory import address_of, copy_bytes, int32s, words
from ..strings import INLINE_BYTES, bytes_in, layout_of, texts_of
from .columns import packed_bits
from .words import empty

_ROWS_WORTH_A_KERNEL = 20_000


def with_offsets(texts: Any) -> pa.Array:
    """The same texts as a column file holds them. None is NULL."""
    _, views, *buffers = texts.buffers()
    first, offsets = views.address + 16 * texts.offset, empty(len(texts) + 1)
    has_long = any(each.size for each in buffers)
    size = bytes_in(layout_of(texts), len(texts)) if has_long else INLINE_BYTES * len(texts)
    data = empty(size + 16, np.uint8)
    _copy_texts(first, np.array([each.address for each in buffers], np.int64), offsets, data)
    return texts_of(offsets, data[: offsets[-1] + 16])


def with_views(texts: Any) -> pa.Array:
    """The reverse, with any NULLs. Polars would take five times as long, and hold the GIL."""
    _, offsets, data = texts.buffers()
    if len(texts) < _ROWS_WORTH_A_KERNEL or not data or data.size >= 2**31:
        return texts
    views = empty(2 * len(texts))
    has_long = _view_texts(offsets.address + 8 * texts.offset, data.address, data.size, views)
    valid = pa.py_buffer(packed_bits(texts, 0)) if texts.null_count else None
    parts = [valid, pa.py_buffer(views), *[data] * has_long]
    return pa.Array.from_buffers(pa.string_view(), len(texts), parts)


@kernel
def _view_texts(offsets: int, data: int, size: int, views: np.ndarray) -> bool:
    """Whether any text is too long for its view."""
    out, has_long = words(address_of(views)), False
    for row in range(len(views) // 2):
        start, length = words(offsets)[row], words(offsets)[row + 1] - words(offsets)[row]
        if length > INLINE_BYTES:
            out[2 * row] = length | np.int64(int32s(data + start)[0]) << 32
            out[2 * row + 1], has_long = start << 32, True
        elif start + INLINE_BYTES <= size:
            head, tail = 8 * min(length, 4), 4 * max(length - 4, 0)
            out[2 * row] = length | (int32s(data + start)[0] & ((1 << head) - 1)) << 32
            out[2 * row + 1] = words(data + start + 4)[0] & ((1 << tail << tail) - 1)
        else:
            out[2 * row], out[2 * row + 1] = length, 0
            copy_bytes(address_of(views) + 16 * row + 4, data + start, length)
    return has_long


@kernel
def _copy_texts(views: int, buffers: np.ndarray, offsets: np.ndarray, data: np.ndarray) -> None:
    """`data` has room to spare, so that a short text is copied without regard to its length."""
    ends, total = words(address_of(offsets) + 8), 0
    offsets[0] = 0
    for row in range(len(offsets) - 1):
        view, target = views + 16 * row, address_of(data) + total
        total = ends[row] = total + int32s(view)[0]
        if int32s(view)[0] <= INLINE_BYTES:
            copy_bytes(target, view + 4, INLINE_BYTES)
        else:
            copy_bytes(target, buffers[int32s(view)[2]] + int32s(view)[3], int32s(view)[0])
