"""An order of rows that their values alone decide.

DuckDB's threads deliver rows in any order, and that must not change a model. Equal rows end up side
by side, so a model that steps through the rows, or holds some out, must still shuffle them.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..arrays import read_only
from ..chance import mixed
from ..jit import kernel
from ..parallel import over_groups, over_rows


def content_order(columns: Sequence[np.ndarray], offsets: np.ndarray) -> np.ndarray:
    """The rows of each group in turn. Each of `columns` is a column or a matrix."""
    rows = int(offsets[-1])
    hashes, order = np.zeros(rows, np.uint64), np.empty(rows, np.uint64)
    matrices = [read_only(x.reshape(rows, -1)) for x in columns]
    # A hash's lowest bits give way to its row, since sorting is much quicker than `argsort`.
    low = np.uint64(2 ** rows.bit_length() - 1)

    def hash_some(start: int, stop: int) -> None:
        for x in matrices:
            hash_rows(x[start:stop], hashes[start:stop])
        _write_keys(hashes, low, start, stop, order)

    def sort(first: int, last: int) -> None:
        for start, stop in pairwise(offsets[first : last + 1].tolist()):
            order[start:stop].sort()
        _settle(order, hashes, low, read_only(offsets[first : last + 1]))

    over_rows(hash_some, rows, 4 * sum(x.shape[1] for x in matrices))
    over_groups(sort, offsets, 10)
    return order.view(np.int64)


@kernel
def hash_rows(rows: np.ndarray, out: np.ndarray) -> None:
    """Mix each row into its word of `out`."""
    bits = rows.view(np.uint64)
    salts = np.empty(rows.shape[1], np.uint64)
    for column in range(len(salts)):
        salts[column] = mixed(np.uint64(column))
    for row in range(len(out)):
        state = out[row]
        for column in range(len(salts)):
            # NaN has many patterns of bits, and 0 has two.
            word = bits[row, column] if abs(rows[row, column]) > 0 else np.uint64(0)
            is_null = np.uint64(math.isnan(rows[row, column]))
            state += mixed(word + is_null + salts[column])
        out[row] = mixed(state)


@kernel
def _write_keys(hashes: np.ndarray, low: np.uint64, start: int, stop: int, out: np.ndarray) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        out[row] = hashes[row] & ~low | np.uint64(row)


@kernel
def _settle(order: np.ndarray, hashes: np.ndarray, low: np.uint64, offsets: np.ndarray) -> None:
    """From sorted keys to their rows, with those whose high bits tie in order of the whole hash."""
    for group in range(len(offsets) - 1):
        before = np.uint64(0)
        for i in range(offsets[group], offsets[group + 1]):
            high, row, place = order[i] & ~low, order[i] & low, i
            while high == before and place > offsets[group]:
                if hashes[order[place - 1]] <= hashes[row]:
                    break
                order[place] = order[place - 1]
                place -= 1
            order[place], before = row, high
