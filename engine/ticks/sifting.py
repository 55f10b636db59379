"""Testing which values lie between two bounds, where they are stored."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..jit import inlined_part, kernel
from ..memory import address_of, int32s, prefetch, words
from .copying import source_of
from .gathering import Slices, bytes_for
from .sources import Sources
from .words import sortable

_BYTES_AHEAD = 2048


class Bounds(NamedTuple):
    """The least and the greatest word that pass, which for doubles are `sortable` ones."""

    low: int
    high: int


def passing(column: Sources, rows: Slices, bounds: Bounds) -> np.ndarray:
    """Packed bits for the rows. It takes doubles, integers of 4 or 8 bytes, and short decimals."""
    bits = rows.bits(column, 0) if column.has_nulls else np.full(bytes_for(rows.count), 255, "u1")
    given = column.addresses, column.firsts, column.width, pa.types.is_floating(column.kind)
    _clear_outside(*given, *rows.ranges, *bounds, bits)
    return bits


@inlined_part
def _outside(address: int, count: int, width: int, is_float: bool, low: int, high: int) -> Any:
    mask = 0
    for i in range(count):
        word = np.int64(int32s(address)[i]) if width == 4 else words(address)[i * (width >> 3)]
        value = sortable(int(word), is_float)
        mask |= np.int64((value < low) | (value > high)) << i
    return mask


@kernel
def _clear_outside(
    addresses: np.ndarray,
    firsts: np.ndarray,
    width: int,
    is_float: bool,
    starts: np.ndarray,
    stops: np.ndarray,
    low: int,
    high: int,
    bits: np.ndarray,
) -> None:
    at = source = 0
    for k in range(len(starts)):
        source = source_of(words(address_of(firsts)), len(addresses), starts[k], source)
        address = addresses[source] + (starts[k] - firsts[source]) * width
        end = at + stops[k] - starts[k]
        while at < end:
            count = min(end - at, 64 - (at & 63))
            for line in range(0, count * width, 64):
                prefetch(address + _BYTES_AHEAD + line)
            # Each call has constants of its own, so that its loop vectorises.
            if is_float:
                mask = _outside(address, count, 8, True, low, high)
            elif width == 8:
                mask = _outside(address, count, 8, False, low, high)
            elif width == 4:
                mask = _outside(address, count, 4, False, low, high)
            else:
                mask = _outside(address, count, 16, False, low, high)
            words(address_of(bits))[at >> 6] &= ~(mask << (at & 63))
            at, address = at + count, address + count * width
