"""Functions that give one of a model's arrays, for many models at once."""

import ctypes as C
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.arrays import offsets_of
from ...engine.jit import kernel
from ...engine.memory import address_of, copy_bytes, uint32s, words
from ...engine.ml.values import HASH_BYTES, from_value, like_the_first
from ...engine.results import nested
from ...engine.ticks.columns import doubles_of
from . import reading
from .model_methods import MethodCall, blob_at, content


class ArrayMethodCall(MethodCall):
    """One model of each layout is decoded, and shows where the others keep the array."""

    def array(self, argument: Callable[[int], int], count: int) -> pa.Array:
        cells, lengths = find_blobs(self.blobs(argument), count)
        found, sizes = [], np.zeros(count, np.int64)
        for rows, model, first, blobs in by_layout(cells, lengths, np.flatnonzero(cells)):
            wanted = self._function.of(model)()
            start = (wanted.ctypes.data - np.frombuffer(first, np.uint8).ctypes.data) // 8
            found.append((rows, blobs[:, start : start + len(wanted)].view(np.float64)))
            sizes[rows] = len(wanted)
        offsets = offsets_of(sizes)
        numbers = np.empty(offsets[-1])
        for rows, values in found:
            numbers[offsets[rows, None] + np.arange(values.shape[1])] = values
        return nested(self.type, cells != 0, offsets, children=[doubles_of(numbers)])


def find_blobs(view: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's string header, or 0 for NULL, and its blob's length."""
    cells, lengths = np.zeros((2, count), np.int64)
    _find_blobs(C.addressof(view), cells, lengths)
    return cells, lengths


def by_layout(
    cells: np.ndarray, lengths: np.ndarray, left: np.ndarray
) -> Iterator[tuple[np.ndarray, Any, bytes, np.ndarray]]:
    """Of the rows `left`: those of one layout, the first's model and blob, and all as words."""
    lent = {row: blob_at(int(cells[row])) for row in left[lengths[left] == HASH_BYTES].tolist()}
    lengths = lengths.copy()
    lengths[list(lent)] = list(map(len, lent.values()))
    while len(left):
        first = blob_at(int(cells[left[0]]))
        model, rows = from_value(first), left[lengths[left] == len(first)]
        blobs = np.empty((len(rows), len(first) // 8), np.uint64)
        if lent:
            for row, out in zip(rows.tolist(), blobs, strict=True):
                out[:] = np.frombuffer(lent.get(row) or content(int(cells[row])), np.uint64)
        else:
            _copy_blobs(cells[rows], blobs)
        rows = rows[is_alike := like_the_first(blobs)]
        yield rows, model, first, blobs[is_alike]
        left = np.setdiff1d(left, rows, assume_unique=True)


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
