"""Arrow arrays as the loops that copy rows find them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa


def width_of(kind: pa.DataType) -> int:
    """The bytes of a value, or 0 if values do not lie side by side in whole bytes."""
    is_a = pa.types
    is_flat = is_a.is_primitive(kind) or is_a.is_decimal(kind) or is_a.is_fixed_size_binary(kind)
    return kind.bit_width // 8 if is_flat and not is_a.is_null(kind) else 0


class Sources:
    """One or more arrays of a type, whose rows are numbered through them in turn."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self.arrays, self.kind = arrays, arrays[0].type
        self.width = width_of(self.kind)
        self.has_nulls = any(array.null_count for array in arrays)
        self._bitmaps: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def firsts(self) -> np.ndarray:
        return np.array([0, *accumulate(map(len, self.arrays))])

    @cached_property
    def addresses(self) -> np.ndarray:
        """Of each array's first value, or of its first offset."""
        width = self.width or 8
        return np.array(
            [a.buffers()[1].address + width * a.offset if len(a) else 0 for a in self.arrays]
        )

    @cached_property
    def table(self) -> int:
        """The address of the `addresses`."""
        # Since Python 3.12, another thread may yet replace a cached property.
        return vars(self).setdefault("_in_table", self.addresses).ctypes.data

    def finished(self, rows: pa.Array) -> pa.Array:
        """Some of its rows as a batch holds them."""
        return rows

    def bitmaps(self, buffer: int) -> tuple[np.ndarray, np.ndarray]:
        """The address of each, or 0 if it has none, and the place of its first bit."""
        if buffer not in self._bitmaps:
            addresses = [getattr(array.buffers()[buffer], "address", 0) for array in self.arrays]
            self._bitmaps[buffer] = np.array(addresses), np.array([a.offset for a in self.arrays])
        return self._bitmaps[buffer]

    @property
    def contents(self) -> np.ndarray:
        """The address of each array's texts."""
        return self.bitmaps(2)[0]
