"""Columns of text, which kernels read where they lie: as Polars' views, or by Arrow's offsets."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from .arrays import elements_of, offsets_of, read_only, recycled
from .jit import inlined_part, kernel
from .memory import address_of, copy_bytes, int32s, uint8s, words

# The words of a layout. The addresses of the buffers of bytes come last.
_IS_VIEWS, _CELLS, _BUFFERS = range(3)
_VIEW_BYTES, INLINE_BYTES = 16, 12
_VIEWS = pa.string_view(), pa.binary_view()
_NEWEST = pl.CompatLevel.newest()
_SPACE = ord(" ")


class TextLists(NamedTuple):
    """Row `i` holds `texts[offsets[i]:offsets[i + 1]]`. A NULL row is empty. No text is NULL."""

    is_present: np.ndarray
    offsets: np.ndarray
    texts: pa.Array

    @classmethod
    def of(cls, column: pl.Series) -> "TextLists":
        """From lists of text. A NULL in a list is left out."""
        lists, is_present = column.to_arrow(compat_level=_NEWEST), presence(column)
        offsets = np.frombuffer(lists.buffers()[1], np.int64, len(lists) + 1, 8 * lists.offset)
        texts = lists.values[offsets[0] : offsets[-1]]
        if not texts.null_count and not (lists.null_count and np.diff(offsets)[~is_present].any()):
            return cls(is_present, offsets - offsets[0], texts)
        column = column.list.drop_nulls()
        texts = viewed(elements_of(column))
        return cls(is_present, offsets_of(column.list.len().fill_null(0).to_numpy()), texts)

    def array(self) -> pa.Array:
        buffers = map(pa.py_buffer, [np.packbits(self.is_present, bitorder="little"), self.offsets])
        kind, rows = pa.large_list(self.texts.type), len(self.is_present)
        return pa.Array.from_buffers(kind, rows, list(buffers), children=[self.texts])


def presence(column: pl.Series) -> np.ndarray:
    return column.is_not_null().to_numpy() if column.null_count() else np.ones(len(column), bool)


def viewed(texts: pl.Series) -> pa.Array:
    """Without a copy of the bytes. NULL becomes empty."""
    return (texts.fill_null("") if texts.null_count() else texts).to_arrow(compat_level=_NEWEST)


def texts_of(offsets: np.ndarray, content: np.ndarray | bytes) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def layout_of(texts: pa.Array) -> np.ndarray:
    """What `text_at` takes. It holds addresses, so `texts` has to outlive it."""
    _, cells, *buffers = (buffer.address if buffer else 0 for buffer in texts.buffers())
    is_views = texts.type in _VIEWS
    return np.array([is_views, cells + (_VIEW_BYTES if is_views else 8) * texts.offset, *buffers])


@inlined_part
def text_at(layout: int, row: int) -> tuple[int, int]:
    """Its address and its length."""
    cells = words(layout)[_CELLS]
    if not words(layout)[_IS_VIEWS]:
        start = words(cells)[row]
        return words(layout)[_BUFFERS] + start, words(cells)[row + 1] - start
    view = cells + _VIEW_BYTES * row
    length = int32s(view)[0] + 0
    if length <= INLINE_BYTES:
        return view + 4, length
    return words(layout)[_BUFFERS + int32s(view)[2]] + int32s(view)[3], length


@kernel
def bytes_in(layout: np.ndarray, rows: int) -> int:
    total = 0
    for row in range(rows):
        total += text_at(address_of(layout), row)[1]
    return total


@inlined_part
def view_at(layout: int, row: int) -> int:
    """The address of its view, or 0 if it has none. Equal views hold equal texts."""
    return words(layout)[_CELLS] + _VIEW_BYTES * row if words(layout)[_IS_VIEWS] else 0


def ascending(distinct: pl.Series) -> np.ndarray:
    """The order of texts with no NULL. Their first bytes decide most of it, and sort far faster."""
    heads, texts = np.empty(len(distinct), np.uint64), viewed(distinct)
    _read_heads(layout_of(texts), heads)
    heads = heads[order := heads.argsort()]
    if (is_repeat := heads[1:] == heads[:-1]).any():
        tied = order[is_tied := np.append(is_repeat, False) | np.append(False, is_repeat)]
        order[is_tied] = tied[distinct[tied].arg_sort().to_numpy()]
    return order


@kernel
def _read_heads(layout: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        (text, length), head = text_at(address_of(layout), row), 0
        for i in range(8):
            head = head << 8 | (uint8s(text)[i] + 0 if i < length else 0)
        out[row] = head


def joined(texts: pa.Array, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The texts of each range, which is not empty, with spaces between them."""
    given = layout_of(texts), read_only(starts), read_only(ends)
    offsets = recycled(len(starts) + 1, np.int64)
    _join(*given, offsets, np.empty(0, np.uint8))
    content = recycled(int(offsets[-1]) + _VIEW_BYTES, np.uint8)
    _join(*given, offsets, content)
    return texts_of(offsets, content)


@kernel
def _join(
    layout: np.ndarray, starts: np.ndarray, ends: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """With no room in `out`, it only measures."""
    used = offsets[0] = 0
    is_views = layout[_IS_VIEWS]
    for run in range(len(starts)):
        for row in range(starts[run], ends[run]):
            text, length = text_at(address_of(layout), row)
            if len(out):
                if is_views and length <= INLINE_BYTES:  # A fixed size needs no call.
                    copy_bytes(address_of(out) + used, text, INLINE_BYTES)
                else:
                    copy_bytes(address_of(out) + used, text, length)
                out[np.uint64(used + length)] = _SPACE
            used += length + 1
        used = offsets[run + 1] = used - 1
