"""Cutting text of any script into tokens."""

from functools import cache

import numpy as np
import polars as pl
import pyarrow as pa

from .arrays import from_arrow, read_only, to_arrow
from .dictionary import MISSING, Dictionary, code_of
from .jit import kernel
from .memory import address_of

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


def split(texts: pl.Series) -> tuple[np.ndarray, np.ndarray, pl.Series]:
    """The number of tokens in each text, their codes end to end, and the token of each code."""
    array, dictionary = to_arrow(texts.fill_null("")), Dictionary()
    _, ends, content = (buffer or b"" for buffer in array.buffers())
    offsets = read_only(np.frombuffer(ends, np.int64, len(array) + 1, 8 * array.offset))
    content = read_only(np.frombuffer(content, np.uint8))
    classes = _classes(_ASCII if content.max(initial=0) < _ASCII else _END_OF_LETTERS)
    counts = np.zeros(len(array), np.int64)
    codes = np.empty(len(content) // 2 + len(array), np.int32)
    if not _split(content, offsets, classes, dictionary.address, counts, codes):
        raise MemoryError("no room for the distinct tokens")
    buffers = [None, *map(pa.py_buffer, dictionary.contents())]
    tokens = pa.Array.from_buffers(pa.large_string(), len(dictionary), buffers)
    return counts, codes[: counts.sum()], from_arrow(tokens)


@kernel
def _split(
    content: np.ndarray,
    offsets: np.ndarray,
    classes: np.ndarray,
    dictionary: int,
    counts: np.ndarray,
    codes: np.ndarray,
) -> bool:
    found = 0
    for text in range(len(counts)):
        place, end = offsets[text], offsets[text + 1]
        start, within = place, _BETWEEN
        while place <= end:
            point, size = np.int64(content[np.uint64(place)] if place < end else 0), 1
            if point >= _ASCII:
                size = min(2 + (point >= 0xE0) + (point >= 0xF0), end - place)
                point &= 0x7F >> size
                for i in range(1, size):
                    point = (point << 6) | (content[place + i] & 0x3F)
            kind = classes[np.uint64(point)] + 0 if point < len(classes) else _BETWEEN
            if (kind != within or kind == _SINGLE) and kind != _MARK:
                if within != _BETWEEN:
                    key = address_of(content) + start
                    codes[found] = code_of(dictionary, key, place - start, end > 0)
                    if codes[found] == MISSING:
                        return False
                    found, counts[text] = found + 1, counts[text] + 1
                start, within = place, kind
            place += size
    return True
