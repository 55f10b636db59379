"""Keeping each key's last rows, to put them before its rows in the next batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ..jit import kernel
from ..memory import address_of, copy_bytes, uint8s
from .columns import numbers_of, present
from .words import empty

Arrays = dict[str, pa.Array]
# The codes, offsets, held rows and moved offsets that `_move` takes.
_Runs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
_MOST_VALUES = 2**22


class Tails:
    """Up to `reach` rows of each key, in columns of numbers and times."""

    def __init__(self, keys: int, reach: int) -> None:
        self._reach, self._held = reach, np.zeros(keys, np.int64)
        self._values: dict[str, np.ndarray] = {}
        # Only of the columns that have had a NULL.
        self._present: dict[str, np.ndarray] = {}

    @staticmethod
    def suit(keys: int, reach: int, arrays: Mapping[str, pa.Array]) -> bool:
        is_a = pa.types
        tests = is_a.is_integer, is_a.is_floating, is_a.is_temporal, is_a.is_decimal
        are_flat = all(any(test(array.type) for test in tests) for array in arrays.values())
        return are_flat and keys * reach <= _MOST_VALUES

    def extended(
        self, arrays: Mapping[str, pa.Array], codes: np.ndarray, offsets: np.ndarray
    ) -> tuple[Arrays, np.ndarray, np.ndarray]:
        """Each run after its key's tail: the arrays, their offsets, and the runs' starts."""
        held, moved = np.empty(len(codes), np.int64), np.empty(len(offsets), np.int64)
        _count_in(codes, offsets, self._reach, self._held, held, moved)
        columns = {}
        for name, array in arrays.items():
            values, valid = self._moved(name, array, (codes, offsets, held, moved))
            columns[name] = _array(array.type, int(moved[-1]), values, valid)
        return columns, moved, moved[:-1] + held

    def lagged(
        self, arrays: Mapping[str, pa.Array], codes: np.ndarray, offsets: np.ndarray
    ) -> tuple[Arrays, pa.Array]:
        """For each row, the one `reach` before it, and whether there is one."""
        rows, full = int(offsets[-1]), np.full(len(codes), self._reach)
        found = np.full(rows // 8 + 1, 255, np.uint8)
        is_whole = not _clear_firsts(codes, offsets, self._reach, self._held, found)
        columns = {}
        for name, array in arrays.items():
            values, valid = self._moved(name, array, (codes, offsets, full, offsets))
            valid = (None if is_whole else found) if valid is None else valid & found[: len(valid)]
            columns[name] = _array(array.type, rows, values, valid)
        return columns, _array(pa.bool_(), rows, found, None)

    def _moved(
        self, name: str, array: pa.Array, runs: _Runs
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The values as bytes, and the validity as bits."""
        size, width = len(self._held) * self._reach, array.type.byte_width

        def move(source: np.ndarray, width: int, tails: np.ndarray) -> np.ndarray:
            out = empty(width * int(runs[-1][-1]), np.uint8)
            _move(source.ctypes.data, width, *runs, self._reach, tails, out)
            return out

        if name not in self._values:
            self._values[name] = np.zeros(size * width, np.uint8)
        if array.null_count and name not in self._present:
            self._present[name] = np.ones(size, np.uint8)
        values = move(numbers_of(array), width, self._values[name])
        if name not in self._present:
            return values, None
        return values, np.packbits(move(present(array), 1, self._present[name]), bitorder="little")


def _array(kind: pa.DataType, rows: int, values: np.ndarray, valid: np.ndarray | None) -> pa.Array:
    buffers: Any = [None if valid is None else pa.py_buffer(valid), pa.py_buffer(values)]
    return pa.Array.from_buffers(kind, rows, buffers)


@kernel
def _count_in(
    codes: np.ndarray,
    offsets: np.ndarray,
    reach: int,
    by_code: np.ndarray,
    held: np.ndarray,
    moved: np.ndarray,
) -> None:
    moved[0] = 0
    for run in range(len(codes)):
        held[run] = by_code[codes[run]]
        rows = held[run] + offsets[run + 1] - offsets[run]
        moved[run + 1], by_code[codes[run]] = moved[run] + rows, min(rows, reach)


@kernel
def _clear_firsts(
    codes: np.ndarray, offsets: np.ndarray, reach: int, by_code: np.ndarray, bits: np.ndarray
) -> int:
    """The bits of the rows that have fewer than `reach` before them. Gives their count."""
    cleared = 0
    for run in range(len(codes)):
        count = min(reach - by_code[codes[run]], offsets[run + 1] - offsets[run])
        for row in range(offsets[run], offsets[run] + count):
            bits[row >> 3] &= 255 ^ (1 << (row & 7))
        by_code[codes[run]] += count
        cleared += int(count)
    return cleared


@kernel
def _move(
    source: int,
    width: int,
    codes: np.ndarray,
    offsets: np.ndarray,
    held: np.ndarray,
    moved: np.ndarray,
    reach: int,
    tails: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each run's `held` rows and then its own, as many as fit between the `moved` offsets."""
    for run in range(len(codes)):
        tail, own = address_of(tails) + width * reach * codes[run], source + width * offsets[run]
        target, room = address_of(out) + width * moved[run], width * (moved[run + 1] - moved[run])
        old, new = width * held[run], width * (offsets[run + 1] - offsets[run])
        copy_bytes(target, tail, min(old, room))
        copy_bytes(target + old, own, max(room - old, 0))
        taken = min(new, width * reach)
        kept = min(old, width * reach - taken)
        later = uint8s(tail + old - kept)
        for byte in range(kept if kept < old else 0):
            uint8s(tail)[byte] = later[byte]
        copy_bytes(tail + kept, own + new - taken, taken)
