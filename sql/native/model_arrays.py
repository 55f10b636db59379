"""Functions that give one of a model's arrays, for many models at once."""

import ctypes as C
from collections.abc import Callable

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import offsets_of
from ...engine.jit import kernel
from ...engine.memory import address_of, copy_bytes, uint32s, words
from ...engine.ml.values import HASH_BYTES, from_value, like_the_first
from ...engine.results import array_of, nested
from ...engine.ticks.columns import doubles_of
from . import reading
from .model_methods import MethodCall, content


class ArrayMethodCall(MethodCall):
    """One model of each layout is decoded, and shows where the others keep the array."""

    def array(self, argument: Callable[[int], int], count: int) -> pa.Array:
        cells, lengths = np.zeros((2, count), np.int64)
        view = self.blobs(argument)
        _find_blobs(C.addressof(view), cells, lengths)
        left, found, sizes = np.flatnonzero(cells), [], np.zeros(count, np.int64)
        if (lengths[left] <= HASH_BYTES).any():  # it was lent, or is no model
            each = self.values(argument, count)
            return array_of(self.type, [x if x is None else pl.Series(x) for x in each])
        while len(left):
            blob = content(int(cells[left[0]]))
            wanted = self._function.of(from_value(blob))()
            start = (wanted.ctypes.data - np.frombuffer(blob, np.uint8).ctypes.data) // 8
            rows = left[lengths[left] == len(blob)]
            blobs = np.empty((len(rows), len(blob) // 8), np.uint64)
            _copy_blobs(cells[rows], blobs)
            rows = rows[is_alike := like_the_first(blobs)]
            found.append((rows, blobs[is_alike, start : start + len(wanted)].view(np.float64)))
            left, sizes[rows] = np.setdiff1d(left, rows, assume_unique=True), len(wanted)
        offsets = offsets_of(sizes)
        numbers = np.empty(offsets[-1])
        for rows, values in found:
            numbers[offsets[rows, None] + np.arange(values.shape[1])] = values
        return nested(self.type, cells != 0, offsets, children=[doubles_of(numbers)])


@kernel
def _find_blobs(view: int, cells: np.ndarray, lengths: np.ndarray) -> None:
    for row in range(len(cells)):
        at = reading.position(view, row)
        if at >= 0:
            cells[row] = words(view)[reading.DATA] + 16 * at
            lengths[row] = uint32s(cells[row])[0]


@kernel
def _copy_blobs(cells: np.ndarray, out: np.ndarray) -> None:
    size = 8 * out.shape[1]
    for row in range(len(cells)):
        copy_bytes(address_of(out) + row * size, words(cells[row])[1], size)
