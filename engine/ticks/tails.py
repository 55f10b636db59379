"""Keeping each key's last rows, to put them before its rows in the next batch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..arrays import offsets_of
from ..jit import kernel
from ..memory import address_of, copy_bytes, prefetch
from .columns import numbers_of, present
from .search import Ranges
from .words import empty

Arrays = dict[str, pa.Array]
_MOST_VALUES = 2**22
_RUNS_AHEAD = 8


class Earlier(NamedTuple):
    """The rows that come before each run of a batch, one run's after another's."""

    offsets: np.ndarray
    # How many each run is short of the tails' reach.
    lacking: np.ndarray
    # As bytes, and for the columns that have had a NULL a byte for each row's validity.
    values: Mapping[str, np.ndarray]
    present: Mapping[str, np.ndarray]

    def extended(
        self, arrays: Mapping[str, pa.Array], offsets: np.ndarray, lengths: np.ndarray
    ) -> tuple[Arrays, Ranges]:
        """These before so many rows of each run: the arrays, and where the runs' own rows lie."""
        moved, columns = self.offsets + offsets_of(lengths), {}
        for name, array in arrays.items():
            values, valid = self._joined(name, array, offsets, moved, 0)
            columns[name] = _array(array.type, int(moved[-1]), values, valid)
        return columns, Ranges(moved[1:] - lengths, moved[1:])

    def lagged(
        self, arrays: Mapping[str, pa.Array], offsets: np.ndarray, skipped: int = 0
    ) -> tuple[Arrays, pa.Array]:
        """Each run moved down to make room for these, and whether each row is then a real one.

        These must be padded. So many of each run's first are `skipped`.
        """
        rows, columns = int(offsets[-1]), {}
        found = np.full(rows // 8 + 1, 255, np.uint8)
        is_whole = not _clear_firsts(offsets, self.lacking, skipped, found)
        for name, array in arrays.items():
            values, valid = self._joined(name, array, offsets, offsets, skipped)
            valid = (None if is_whole else found) if valid is None else valid & found[: len(valid)]
            columns[name] = _array(array.type, rows, values, valid)
        return columns, _array(pa.bool_(), rows, found, None)

    def _joined(
        self, name: str, array: pa.Array, offsets: np.ndarray, moved: np.ndarray, skipped: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The values as bytes, and the validity as bits."""

        def join(tails: np.ndarray, source: np.ndarray, width: int) -> np.ndarray:
            out = empty(width * int(moved[-1]), np.uint8)
            _join(tails, self.offsets, skipped, source.ctypes.data, offsets, width, moved, out)
            return out

        values = join(self.values[name], numbers_of(array), array.type.byte_width)
        if name not in self.present:
            return values, None
        return values, np.packbits(join(self.present[name], present(array), 1), bitorder="little")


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

    def exchange(
        self, arrays: Mapping[str, pa.Array], codes: np.ndarray, offsets: np.ndarray, pads: bool
    ) -> Earlier:
        """Keeps the runs' last rows, and gives those that it had.

        If it always `pads`, any values go before them to make up its `reach`.
        """
        lacking, places = np.empty(len(codes), np.int64), np.empty(len(offsets), np.int64)
        _count_in(codes, offsets, self._reach, pads, self._held, lacking, places)
        size, values, valid = len(self._held) * self._reach, {}, {}

        def exchange(tails: np.ndarray, source: np.ndarray, width: int) -> np.ndarray:
            out = empty(width * int(places[-1]), np.uint8)
            _exchange(tails, self._reach, codes, source.ctypes.data, offsets, width, places, out)
            return out

        for name, array in arrays.items():
            if name not in self._values:
                self._values[name] = np.zeros(size * array.type.byte_width, np.uint8)
            if array.null_count and name not in self._present:
                self._present[name] = np.ones(size, np.uint8)
            values[name] = exchange(self._values[name], numbers_of(array), array.type.byte_width)
            if name in self._present:
                valid[name] = exchange(self._present[name], present(array), 1)
        return Earlier(places, lacking, values, valid)


def _array(kind: pa.DataType, rows: int, values: np.ndarray, valid: np.ndarray | None) -> pa.Array:
    buffers: Any = [None if valid is None else pa.py_buffer(valid), pa.py_buffer(values)]
    return pa.Array.from_buffers(kind, rows, buffers)


@kernel
def _count_in(
    codes: np.ndarray,
    offsets: np.ndarray,
    reach: int,
    pads: bool,
    by_code: np.ndarray,
    lacking: np.ndarray,
    places: np.ndarray,
) -> None:
    places[0] = 0
    for run in range(len(codes)):
        held = by_code[codes[run]]
        lacking[run], places[run + 1] = reach - held, places[run] + (reach if pads else held)
        by_code[codes[run]] = min(held + offsets[run + 1] - offsets[run], reach)


@kernel
def _clear_firsts(offsets: np.ndarray, counts: np.ndarray, less: int, bits: np.ndarray) -> bool:
    """Whether it cleared any."""
    has_cleared = False
    for run in range(len(counts)):
        for row in range(offsets[run], min(offsets[run] + counts[run] - less, offsets[run + 1])):
            bits[row >> 3] &= 255 ^ (1 << (row & 7))
            has_cleared = True
    return has_cleared


@kernel
def _exchange(
    tails: np.ndarray,
    reach: int,
    codes: np.ndarray,
    source: int,
    offsets: np.ndarray,
    width: int,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each run's tail goes to its place, and the last rows of the two make the next."""
    for run in range(len(codes)):
        tail, copy = (
            address_of(tails) + width * reach * codes[run],
            address_of(out) + width * places[run],
        )
        old = width * (places[run + 1] - places[run])
        taken = width * min(offsets[run + 1] - offsets[run], reach)
        kept = min(old, width * reach - taken)
        prefetch(source + width * offsets[min(run + _RUNS_AHEAD, len(codes))] - width)
        copy_bytes(copy, tail, old)
        copy_bytes(tail, copy + old - kept, kept)
        copy_bytes(tail + kept, source + width * offsets[run + 1] - taken, taken)


@kernel
def _join(
    tails: np.ndarray,
    places: np.ndarray,
    skipped: int,
    source: int,
    offsets: np.ndarray,
    width: int,
    moved: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each run's tail and then its own rows, as many as fit between the `moved` offsets."""
    for run in range(len(offsets) - 1):
        target, room = address_of(out) + width * moved[run], width * (moved[run + 1] - moved[run])
        old = min(width * (places[run + 1] - places[run] - skipped), room)
        copy_bytes(target, address_of(tails) + width * (places[run] + skipped), old)
        copy_bytes(target + old, source + width * offsets[run], room - old)
