"""Reading DuckDB's vectors of text or other labels as the codes of a dictionary."""

import math

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import from_arrow
from ...engine.dictionary import MISSING, Dictionary, code_of
from ...engine.errors import DataError
from ...engine.jit import part
from ...engine.labels import Labels, ranked
from ...engine.memory import doubles, stack_words, uint32s, words
from ...engine.ticks.columns import array_of, flags_of
from . import reading
from .logical import Id, SqlType, arrow_type_of
from .writing import INLINE_BYTES

# Beside those of `reading`, the ways in which a vector holds its values.
TEXT, WIDE = -1, -2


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
        return Labels(ranks[Labels.of_doubles(codes, values).codes], values)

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


@part
def read_codes(
    view: int, storage: int, dictionary: int, adds: bool, start: int, count: int, out: int
) -> bool:
    """Write `count` doubles, with NaN for NULL and for a new label unless it `adds` those."""
    data, word = words(view)[reading.DATA], stack_words()
    previous, code, is_whole = -1, MISSING, True
    for k in range(count):
        at = reading.position(view, start + k)
        if at >= 0 and at != previous:
            key, length, previous = data + 16 * at, 16, at
            if storage == TEXT:
                length = uint32s(key)[0] + 0
                key = key + 4 if length <= INLINE_BYTES else words(key)[1]
            elif storage != WIDE:
                key, length = word, 8
                reading.read_word(data, storage, at, word)
            code = code_of(dictionary, key, length, adds)
            is_whole &= code != MISSING
        doubles(out)[k] = math.nan if at < 0 or code == MISSING else float(code)
    return is_whole
