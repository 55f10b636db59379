"""Numbering integers by their place among the distinct ones, on every core."""

from functools import partial

import numpy as np

from .arrays import offsets_of, read_only, recycled
from .budget import thread_count
from .chance import mixed
from .jit import inlined_part, kernel
from .memory import address_of, prefetch
from .parallel import over_rows, parallel_map

# Integers that span no more are numbered by a plain table.
_PLACES_PER_ROW = 4
_ROWS_WORTH_A_THREAD = 200_000
_FIRST_SLOTS, _GROWTH = 2**10, 4
# A few classes all occur within so many rows, as a rule, which spares reading the rest.
_EARLY_ROWS = 8192
# How many rows ahead a slot is fetched.
_AHEAD = 24


def numbered(given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The code of each of some integers or booleans, and the distinct ones in ascending order."""
    if not len(given):
        return np.empty(0, np.int64), given
    keys, ends = read_only(np.ascontiguousarray(given, np.int64)), []
    codes = recycled(len(keys), np.int64)
    over_rows(lambda start, stop: ends.extend(_copy(keys, codes, start, stop)), len(keys), 2)
    first, span = min(ends), max(ends) - min(ends) + 1
    # The largest unsigned numbers have wrapped around.
    if span > _PLACES_PER_ROW * len(keys) or (first < 0 and given.dtype.kind == "u"):
        return _by_hashing(keys, given.dtype, codes)
    used = occurring(keys, first, span).nonzero()[0]
    if first or len(used) < span:
        ranks = np.empty(span, np.int64)
        ranks[used] = np.arange(len(used))
        over_rows(partial(_look_up, read_only(ranks), keys, first, codes), len(keys), 2)
    return codes, (used + first).astype(given.dtype)


@kernel
def _copy(keys: np.ndarray, out: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """Gives the lowest and highest. Keys that count from 0 are their own codes."""
    low = high = keys[0]
    for i in range(np.uint64(start), np.uint64(stop)):
        out[i], low, high = keys[i], min(low, keys[i]), max(high, keys[i])
    return low, high


def occurring(keys: np.ndarray, first: int, span: int) -> np.ndarray:
    """Whether each of `span` integers from `first` is among the keys, which hold no other."""
    is_used, keys = np.zeros(span, np.bool_), np.ascontiguousarray(keys, np.int64)
    mark = partial(_mark, read_only(keys), first, is_used)
    mark(0, early := min(len(keys), _EARLY_ROWS))
    if early < len(keys) and not is_used.all():
        over_rows(mark, len(keys), 1)
    return is_used


def looked_up(table: np.ndarray, keys: np.ndarray, first: int) -> np.ndarray:
    """`table[keys - first]`, or its last for a key outside it. All are int64."""
    out = recycled(len(keys), np.int64)
    given = read_only(table), read_only(np.ascontiguousarray(keys))
    over_rows(partial(_look_up, *given, first, out), len(keys), 2)
    return out


def _by_hashing(
    keys: np.ndarray, dtype: np.dtype, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each thread numbers some rows in its own way, and the numbers are then made to agree."""
    parts = min(thread_count(), 1 + len(keys) // _ROWS_WORTH_A_THREAD)
    cuts = [len(keys) * part // parts for part in range(parts + 1)]
    found = parallel_map(lambda i: _by_arrival(keys, codes, cuts[i], cuts[i + 1]), range(parts))
    values, ranks = np.unique(np.concatenate(found).astype(dtype), return_inverse=True)
    given, firsts = (read_only(ranks), read_only(codes)), offsets_of(list(map(len, found))).tolist()
    parallel_map(lambda i: _look_up(*given, -firsts[i], codes, cuts[i], cuts[i + 1]), range(parts))
    return codes, values


def _by_arrival(keys: np.ndarray, codes: np.ndarray, row: int, stop: int) -> np.ndarray:
    """Write those rows' codes, and give the key of each code."""
    known, size = np.empty(0, np.int64), _FIRST_SLOTS
    while row < stop:
        table = np.zeros((size, 2), np.int64), np.empty(size // 2, np.int64)
        _add(*table, 0, read_only(known), np.empty_like(known), 0, len(known))
        row, count = _add(*table, len(known), keys, codes, row, stop)
        known, size = table[1][:count], _GROWTH * size
    return known


@kernel
def _add(
    slots: np.ndarray,
    known: np.ndarray,
    count: int,
    keys: np.ndarray,
    codes: np.ndarray,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """A slot is a key, and its code plus 1. The row at which `known` was full, and its count."""
    mask = np.uint64(len(slots) - 1)
    for row in range(start, stop):
        early = _slot(keys[np.uint64(min(row + _AHEAD, stop - 1))], mask)
        prefetch(address_of(slots) + 16 * np.int64(early))
        key = keys[np.uint64(row)]
        slot = _slot(key, mask)
        while slots[slot, 1] and slots[slot, 0] != key:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot, 1]:
            if count == len(known):
                return row, count
            known[count] = slots[slot, 0] = key
            count += 1
            slots[slot, 1] = count
        codes[np.uint64(row)] = slots[slot, 1] - 1
    return stop, count


@inlined_part
def _slot(key: int, mask: np.uint64) -> np.uint64:
    return mixed(np.uint64(key)) & mask


@kernel
def _mark(keys: np.ndarray, first: int, is_used: np.ndarray, start: int, stop: int) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        # Threads that only read a line do not take it from each other.
        if not is_used[np.uint64(keys[i] - first)]:
            is_used[np.uint64(keys[i] - first)] = True


@kernel
def _look_up(
    table: np.ndarray, keys: np.ndarray, first: int, out: np.ndarray, start: int, stop: int
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        out[i] = table[min(np.uint64(keys[i] - first), np.uint64(len(table) - 1))]
