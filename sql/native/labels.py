"""Reading DuckDB's vectors of text or other labels as the codes of a dictionary."""

import math
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import from_arrow, read_only
from ...engine.dictionary import MISSING, Dictionary, code_of
from ...engine.errors import DataError
from ...engine.jit import kernel, part
from ...engine.labels import Labels, ranked
from ...engine.memory import doubles, stack_words, uint32s, words
from ...engine.parallel import over_rows
from ...engine.ticks.columns import array_of, flags_of
from . import reading
from .logical import Id, SqlType, arrow_type_of
from .writing import INLINE_BYTES

# Beside those of `reading`, the ways in which a vector holds its values.
TEXT, WIDE = -1, -2
_RECENT, _SCATTER = 64, 0x4F1BBCDCBFA53E0B


def label_type(kind: SqlType, what: str) -> pa.DataType:
    if (found := arrow_type_of(kind)) is None or kind.id in (Id.BLOB, Id.NULL):
        raise DataError(f"{what} must be text, a number, a date or a time: cast the {kind.text}")
    return found


class LabelReader:
    """The labels that one argument has held so far."""

    def __init__(self, kind: SqlType, what: str) -> None:
        self.type, self.dictionary = label_type(kind, what), Dictionary()
        narrow = reading.sort_storage(kind)
        self.storage = TEXT if kind.id == Id.VARCHAR else WIDE if narrow is None else narrow
        self._ranked = np.array([-1]), from_arrow(pa.nulls(0, self.type))

    def labels(self, codes: np.ndarray) -> Labels:
        """`codes` are doubles, as `read_codes` gave them."""
        ranks, values = self._ranked
        if len(ranks) <= len(self.dictionary):
            ranks, values = ranked(self._distinct())
            ranks, values = self._ranked = np.append(ranks, -1), values
        given, out = read_only(np.ascontiguousarray(codes)), np.empty(len(codes), np.int64)
        over_rows(partial(_rank_codes, given, ranks, out), len(out), 2)
        return Labels(out, values)

    def _distinct(self) -> pl.Series:
        offsets, content = self.dictionary.contents()
        if self.storage in (TEXT, WIDE):
            data = [offsets, content] if self.storage == TEXT else [content]
            buffers = [None, *map(pa.py_buffer, data)]
            return from_arrow(pa.Array.from_buffers(self.type, len(offsets) - 1, buffers))
        keys = content.view(np.int64)
        if self.type == pa.bool_():
            return from_arrow(flags_of(keys != 0))
        return from_arrow(array_of(keys, self.type, np.True_))


@kernel
def _rank_codes(
    codes: np.ndarray, ranks: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        out[i] = -1 if math.isnan(codes[i]) else ranks[np.uint64(codes[i])]


@part
def read_codes(
    view: int, storage: int, dictionary: int, adds: bool, start: int, count: int, out: int
) -> bool:
    """Write `count` doubles, with NaN for NULL and for a new label unless it `adds` those."""
    data, word = words(view)[reading.DATA], stack_words()
    # Labels repeat, so most are found here by the two words that the vector holds for them.
    slots, is_whole = _RECENT if count >= _RECENT else 1, True
    recent = np.full((slots, 3), MISSING)
    words(word)[1] = 0
    for k in range(count):
        at, code = reading.position(view, start + k), MISSING
        if at >= 0:
            key, length = data + 16 * at, 16
            if storage >= 0:
                key, length = word, 8
                reading.read_word(data, storage, at, word)
            low, high = words(key)[0], words(key)[1]
            slot = np.uint64((low + high) * _SCATTER >> 56 & (slots - 1))
            code = recent[slot, 2]
            if (code == MISSING) | (recent[slot, 0] != low) | (recent[slot, 1] != high):
                if storage == TEXT:
                    length = uint32s(key)[0] + 0
                    key = key + 4 if length <= INLINE_BYTES else high
                code = code_of(dictionary, key, length, adds)
                recent[slot, 0], recent[slot, 1], recent[slot, 2] = low, high, code
                is_whole &= code != MISSING
        doubles(out)[k] = math.nan if code == MISSING else float(code)
    return is_whole
