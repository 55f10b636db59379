"""Ratings as sparse rows, in an order that their ids alone decide."""

from typing import NamedTuple

import numpy as np

from ...arrays import offsets_of, read_only
from ...jit import inlined_part, kernel
from ...memory import int32s, words


class Sparse(NamedTuple):
    """Row `i` has the entries from `offsets[i]` to `offsets[i + 1]`. Their columns ascend."""

    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    width: int

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        columns: np.ndarray,
        values: np.ndarray,
        shape: tuple[int, int],
        adds_repeats: bool,
    ) -> "Sparse":
        """From cells in any order. A repeated cell holds the sum or else the mean of its values."""
        found = _bucketed(columns, rows, values, shape[1], shape[0]).transposed()
        is_first = np.ones(len(values), np.bool_)
        is_first[1:] = found.columns[1:] != found.columns[:-1]
        is_first[found.offsets[:-1][found.counts > 0]] = True
        if is_first.all():
            return found
        starts, values = np.flatnonzero(is_first), found.values
        counts = np.diff(starts, append=len(values))
        # A sum of three numbers depends on their order.
        if len(repeated := np.flatnonzero(np.repeat(counts > 2, counts))):
            cells = np.cumsum(is_first)[repeated]
            values[repeated] = values[repeated[np.lexsort((values[repeated], cells))]]
        sums = np.add.reduceat(values, starts) / (1 if adds_repeats else counts)
        return cls(offsets_of(is_first)[found.offsets], found.columns[starts], sums, shape[1])

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def rows(self) -> np.ndarray:
        """That of each entry."""
        return np.repeat(np.arange(self.size, dtype=np.int32), self.counts)

    def transposed(self) -> "Sparse":
        return _bucketed(self.columns, self.rows, self.values, self.width, self.size)

    def holding(self, values: np.ndarray) -> "Sparse":
        return self._replace(values=values)

    def check(self) -> None:
        """Raise a `ValueError` if an offset or a column would lead a kernel astray."""
        offsets, columns = self.offsets, self.columns
        is_well = offsets[0] == 0 and offsets[-1] == len(columns)
        is_well &= (offsets[1:] >= offsets[:-1]).all()
        if not is_well or columns.min(initial=0) < 0 or columns.max(initial=0) >= self.width:
            raise ValueError("its sparse rows are out of bounds")


def _bucketed(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, size: int, width: int
) -> Sparse:
    """Each row's entries stay in the order given."""
    count = len(values)
    out = Sparse(np.zeros(size + 1, np.int64), np.empty(count, np.int32), np.empty(count), width)
    rows, columns = (read_only(np.ascontiguousarray(x, np.int32)) for x in (rows, columns))
    _scatter(rows, columns, read_only(np.ascontiguousarray(values)), *out[:3])
    return out


@kernel
def _scatter(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    out_columns: np.ndarray,
    out_values: np.ndarray,
) -> None:
    for i in range(len(rows)):
        offsets[np.uint64(rows[i] + 1)] += 1
    start = 0
    for row in range(1, len(offsets)):
        offsets[row], start = start, start + offsets[row]
    for i in range(len(rows)):
        after = np.uint64(rows[i] + 1)
        place = np.uint64(offsets[after])
        out_columns[place], out_values[place] = columns[i], values[i]
        offsets[after] += 1


@inlined_part
def find(offsets: int, columns: int, row: int, column: int) -> int:
    """The place of a cell among the entries at those addresses, or -1."""
    low = words(offsets)[row]
    count = words(offsets)[row + 1] - low
    while count > 1:
        half = count >> 1
        low += half if int32s(columns)[low + half] <= column else 0
        count -= half
    return low if count > 0 and int32s(columns)[low] == column else -1
