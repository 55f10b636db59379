"""Reading integer labels as they are, which takes no hashing and no lock.

Every word is an integer, so none is free to mean NULL. The few that start as `_NULL` does go to a
dictionary, and are read as `_NULL` plus 1 plus their code.
"""

from typing import Any

import numpy as np

from ...engine.arrays import from_arrow
from ...engine.dictionary import MISSING, code_of, lock, unlock
from ...engine.jit import part
from ...engine.labels import Labels
from ...engine.memory import copy_bytes, words
from ...engine.ticks.columns import array_of
from . import reading
from .labels import LabelReader

# The bits of NaN, which is what a gathered row holds for any other NULL.
_CODE_BITS, _NULL = 48, 0x7FF8 << 48


class IntegerReader(LabelReader):
    def labels(self, codes: np.ndarray) -> Labels:
        """`codes` have the bits that `read_integers` wrote."""
        numbers = codes.view(np.int64)
        valid = numbers != _NULL
        if len(self.dictionary):
            numbers, is_coded = numbers.copy(), valid & _is_reserved(numbers)
            reserved = self.dictionary.contents()[1].view(np.int64)
            numbers[is_coded] = reserved[numbers[is_coded] - _NULL - 1]
        return Labels.of(from_arrow(array_of(numbers, self.type, valid)), "")


@part
def _is_reserved(word: Any) -> Any:
    return word >> _CODE_BITS == _NULL >> _CODE_BITS


@part
def read_integers(view: int, storage: int, dictionary: int, count: int, out: int) -> bool:
    """Write `count` words. False if there is no memory."""
    data = words(view)[reading.DATA]
    if reading.holds_plain_words(view, storage):
        reserved = 0
        for k in range(count):
            reserved |= _is_reserved(words(data)[k])
        if not reserved:
            copy_bytes(out, data, 8 * count)
            return True
    for k in range(count):
        at = reading.position(view, k)
        if at < 0:
            words(out)[k] = _NULL
            continue
        reading.read_word(data, storage, at, out + 8 * k)
        if _is_reserved(words(out)[k]):
            lock(dictionary)
            code = code_of(dictionary, out + 8 * k, 8, True)
            unlock(dictionary)
            if code == MISSING:
                return False
            words(out)[k] = _NULL + 1 + code
    return True
