"""Cutting text of any script into tokens."""

from functools import cache

import numpy as np
import polars as pl

from .arrays import read_only, recycled
from .jit import kernel
from .memory import address_of, uint8s
from .strings import TextLists, bytes_in, layout_of, presence, text_at, texts_of, viewed

# A token is a run of _WORD, a run of _KATAKANA, or one _SINGLE. A _MARK only extends a token.
_BETWEEN, _WORD, _KATAKANA, _SINGLE, _MARK = range(5)
# A later pattern overrules an earlier one.
_PATTERNS = {
    _WORD: r"[\p{L}\p{N}_]",
    _KATAKANA: r"[\p{Katakana}&&\p{L}]|[\x{30FC}\x{FF70}]",
    _SINGLE: r"[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}&&[\p{L}\p{Nl}]]",
    _MARK: r"[\p{M}\x{200C}\x{200D}\x{FF9E}\x{FF9F}]",
}
_ASCII, _END_OF_LETTERS, _SURROGATES = 0x80, 0x34000, slice(0xD800, 0xE000)


@cache
def _classes(end: int) -> np.ndarray:
    """That of each code point below `end`."""
    points, classes = np.arange(end, dtype="<u4"), np.zeros(end, np.uint8)
    points[_SURROGATES] = ord(" ")
    characters = pl.Series(list(points.tobytes().decode("utf-32-le")))
    for kind, pattern in _PATTERNS.items():
        classes[characters.str.contains(pattern).to_numpy()] = kind
    return read_only(classes)


def split(column: pl.Series) -> TextLists:
    """The tokens of each text, as they are spelled there."""
    layout, rows = layout_of(texts := viewed(column)), np.zeros(len(texts) + 1, np.int64)
    size = bytes_in(layout, len(texts))
    starts, content = recycled(size // 2 + len(rows), np.int64), recycled(size + 1, np.uint8)
    if not _split(layout, _classes(_ASCII), rows, starts, content):
        _split(layout, _classes(_END_OF_LETTERS), rows, starts, content)
    starts = starts[: rows[-1] + 1]
    return TextLists(presence(column), rows, texts_of(starts, content[: starts[-1]]))


@kernel
def _split(
    layout: np.ndarray, classes: np.ndarray, rows: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> bool:
    """False if the classes are those of ASCII and the text is not. It seldom branches."""
    found = used = 0
    for row in range(len(rows) - 1):
        place, length = text_at(address_of(layout), row)
        end, within = place + length, _BETWEEN
        while place < end:
            point, size = np.int64(uint8s(place)[0]), 1
            out[np.uint64(used)] = point
            if point >= _ASCII:
                if len(classes) == _ASCII:
                    return False
                size = min(2 + (point >= 0xE0) + (point >= 0xF0), end - place)
                point &= 0x7F >> size
                for i in range(1, size):
                    out[used + i] = uint8s(place)[i]
                    point = (point << 6) | (uint8s(place)[i] & 0x3F)
                point = point if point < len(classes) else 0
            kind = np.int64(classes[np.uint64(point)])
            is_letter = (kind != _BETWEEN) & (kind != _MARK)
            starts[np.uint64(found)] = used
            found += is_letter & ((kind != within) | (kind == _SINGLE))
            within = within if kind == _MARK else kind
            used += size * (within != _BETWEEN)
            place += size
        rows[row + 1] = found
    starts[found] = used
    return True
