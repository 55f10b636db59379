"""A table's keys as DuckDB's vectors hold them, ready to be repeated along their runs."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import to_arrow
from ...partitions.keys import Keys
from .writing import INLINE_BYTES


class Cells(NamedTuple):
    """16 bytes per key, of which `width` count. The cell of a long text points into `array`."""

    bytes: np.ndarray
    width: int
    array: pa.Array


_made: WeakKeyDictionary[Keys, dict[pl.DataType | None, Cells]] = WeakKeyDictionary()


def key_cells(keys: Keys, dtype: pl.DataType | None) -> Cells:
    """The keys' values as `dtype`, or their codes. They live for as long as `keys` does."""
    made = _made.setdefault(keys, {})
    if dtype not in made:
        values = pl.Series(np.arange(max(len(keys), 1))) if dtype is None else keys.series(dtype)
        made.setdefault(dtype, _cells(values))
    return made[dtype]


def _cells(values: pl.Series) -> Cells:
    cells = np.zeros((len(values), 16), np.uint8)
    array: Any = to_arrow(values)
    if values.dtype != pl.String:
        width = array.type.byte_width
        cells[:, :width] = values.fill_null(0).to_numpy().view(np.uint8).reshape(-1, width)
        return Cells(cells, width, array)
    _, offsets, text = array.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(values) + 1)
    lengths = np.diff(offsets)
    cells.view(np.uint32)[:, 0] = lengths
    for i in range(min(INLINE_BYTES, lengths.max(initial=0))):
        cells[lengths > i, 4 + i] = np.frombuffer(text, np.uint8)[offsets[:-1][lengths > i] + i]
    if (long := lengths > INLINE_BYTES).any():
        cells.view(np.int64)[long, 1] = text.address + offsets[:-1][long]
    return Cells(cells, 16, array)
