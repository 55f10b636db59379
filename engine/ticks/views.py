"""Text as Polars holds it: a view of 16 bytes for each, which holds a short text itself."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..jit import kernel
from ..memory import address_of, copy_bytes, int32s, words
from .words import empty

_INLINE_BYTES = 12


def with_offsets(texts: Any) -> pa.Array:
    """The same texts as a column file holds them. None is NULL."""
    _, views, *buffers = texts.buffers()
    first, offsets = views.address + 16 * texts.offset, empty(len(texts) + 1)
    _add_lengths(first, offsets)
    data = empty(int(offsets[-1]) + 16, np.uint8)
    _copy_texts(first, np.array([each.address for each in buffers], np.int64), offsets, data)
    parts = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(texts), parts)


@kernel
def _add_lengths(views: int, offsets: np.ndarray) -> None:
    total = offsets[0] = 0
    for row in range(len(offsets) - 1):
        total += int32s(views)[4 * row]
        offsets[row + 1] = total


@kernel
def _copy_texts(views: int, buffers: np.ndarray, offsets: np.ndarray, data: np.ndarray) -> None:
    """`data` has room to spare, so that a short text is copied without regard to its length."""
    given = words(address_of(offsets))
    for row in range(len(offsets) - 1):
        view, target = views + 16 * row, address_of(data) + given[row]
        if int32s(view)[0] <= _INLINE_BYTES:
            copy_bytes(target, view + 4, _INLINE_BYTES)
        else:
            copy_bytes(target, buffers[int32s(view)[2]] + int32s(view)[3], int32s(view)[0])
