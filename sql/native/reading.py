"""Reading DuckDB's vectors as doubles, or as words that sort as their values do."""

import math

from ...engine.arrays import DAY
from ...engine.errors import DataError
from ...engine.jit import part
from ...engine.memory import (
    copy_bytes,
    doubles,
    floats,
    int8s,
    int16s,
    int32s,
    uint64s,
    words,
)
from ...engine.ticks.words import HIGHEST, LOWEST
from .capi import action, getter
from .logical import Id, SqlType, decimal_bytes

# How a vector holds its values.
_F64, _I64, _I32, _I16, _I8, _U32, _U16, _U8, _U64, _I128, _F32, _NULL = range(12)
# The words of a vector's view.
DATA, VALIDITY, SELECTION, _, VIEW_WORDS = range(5)
# The flags of a sort key.
DESCENDING, NULLS_FIRST = 1, 2

_NUMBERS: dict[int, int] = {
    Id.DOUBLE: _F64,
    Id.FLOAT: _F32,
    Id.BOOLEAN: _U8,
    Id.TINYINT: _I8,
    Id.SMALLINT: _I16,
    Id.INTEGER: _I32,
    Id.BIGINT: _I64,
    Id.HUGEINT: _I128,
    Id.UTINYINT: _U8,
    Id.USMALLINT: _U16,
    Id.UINTEGER: _U32,
    Id.UBIGINT: _U64,
    Id.NULL: _NULL,
}
_TICKS: dict[int, int] = {
    Id.DATE: DAY,
    Id.TIMESTAMP_S: 10**9,
    Id.TIMESTAMP_MS: 10**6,
    **dict.fromkeys([Id.TIME, Id.TIMESTAMP, Id.TIMESTAMPTZ], 10**3),
    **dict.fromkeys([Id.TIME_NS, Id.TIMESTAMP_NS, Id.TIMESTAMPTZ_NS], 1),
}
_TIMES = dict.fromkeys(_TICKS, _I64) | {Id.DATE: _I32}

_get_view = action("vector_get_view")
_flatten = action("vector_flatten")
get_child = getter("vector_get_child")


def is_number(kind: SqlType) -> bool:
    return kind.id in _NUMBERS or kind.id == Id.DECIMAL


def number_format(kind: SqlType, what: str) -> tuple[int, int]:
    """The storage and the decimal scale that `read_numbers` takes. `what` names the value."""
    if kind.id == Id.DECIMAL:
        storage = {2: _I16, 4: _I32, 8: _I64, 16: _I128}[decimal_bytes(kind.parameter(0))]
        return storage, kind.parameter(1)
    if kind.id not in _NUMBERS:
        raise DataError(f"{what} must be a number, not {kind.text}")
    return _NUMBERS[kind.id], 0


def tick_of(kind: SqlType) -> int | None:
    """The nanoseconds in one step of a date or time."""
    return _TICKS.get(kind.id)


def sort_storage(kind: SqlType) -> int | None:
    """The storage that `read_sort_keys` takes, or None if the values do not fit in a word."""
    storage = number_format(kind, "")[0] if is_number(kind) else _TIMES.get(kind.id)
    return None if storage == _I128 else storage


@part
def open_view(vector: int, view: int, err: int) -> bool:
    return not _get_view(vector, view, 0) or not (
        _flatten(vector, err) or _get_view(vector, view, err)
    )


@part
def position(view: int, row: int) -> int:
    """Where the value of `row` is, or -1 for NULL. A constant or a dictionary has a selection."""
    selection, validity = words(view)[SELECTION], words(view)[VALIDITY]
    at = int32s(selection)[row] + 0 if selection else row
    return -1 if validity and not (words(validity)[at >> 6] >> (at & 63)) & 1 else at


@part
def holds_plain_doubles(view: int, storage: int) -> bool:
    return storage == _F64 and not words(view)[SELECTION] and not words(view)[VALIDITY]


@part
def holds_plain_words(view: int, storage: int) -> bool:
    return storage == _I64 and not words(view)[SELECTION] and not words(view)[VALIDITY]


@part
def read_numbers(
    view: int, storage: int, scale: int, start: int, count: int, out: int, step: int
) -> None:
    """Write `count` doubles, `step` words apart, with NaN for NULL."""
    data = words(view)[DATA]
    plain = step == 1 and not scale and not words(view)[SELECTION] and not words(view)[VALIDITY]
    if plain and storage == _F64:
        copy_bytes(out, data + 8 * start, 8 * count)
    elif plain and storage == _I64:
        for k in range(count):
            doubles(out)[k] = words(data)[start + k]
    elif plain and storage == _I32:
        for k in range(count):
            doubles(out)[k] = int32s(data)[start + k]
    else:
        divisor = math.pow(10.0, float(scale)) if scale else 1.0
        for k in range(count):
            at = position(view, start + k)
            if at < 0 or storage == _NULL:
                value = math.nan
            elif storage == _F64:
                value = doubles(data)[at]
            elif storage == _F32:
                value = float(floats(data)[at])
            elif storage == _U64:
                value = float(uint64s(data)[at])
            elif storage == _I128:
                low, high = words(data)[2 * at], words(data)[2 * at + 1]
                value = (float(high) + (1.0 if low < 0 else 0.0)) * 2.0**64 + float(low)
            else:
                value = float(_integer(data, storage, at))
            doubles(out)[k * step] = value / divisor if scale else value


@part
def read_sort_keys(view: int, storage: int, flags: int, count: int, out: int) -> None:
    data = words(view)[DATA]
    for k in range(count):
        at = position(view, k)
        if at < 0 or storage == _NULL:
            words(out)[k] = LOWEST if flags & NULLS_FIRST else HIGHEST
            continue
        if storage in (_F64, _F32):
            value = doubles(data)[at] if storage == _F64 else float(floats(data)[at])
            doubles(out)[k] = value + 0.0  # -0 equals 0
            bits = words(out)[k]
            key = HIGHEST - 1 if math.isnan(value) else bits ^ HIGHEST if bits < 0 else bits
        elif storage == _U64:
            key = words(data)[at] ^ LOWEST
        else:
            key = _integer(data, storage, at)
        words(out)[k] = ~key if flags & DESCENDING else key


@part
def read_word(data: int, storage: int, at: int, out: int) -> None:
    """One value that fits a word, as an integer or a double."""
    if storage == _F32:
        doubles(out)[0] = floats(data)[at]
    else:
        words(out)[0] = words(data)[at] if storage in (_F64, _U64) else _integer(data, storage, at)


@part
def _integer(data: int, storage: int, at: int) -> int:
    if storage == _I64:
        return words(data)[at]
    if storage == _I32:
        return int32s(data)[at] + 0
    if storage == _I16:
        return int16s(data)[at] + 0
    if storage == _I8:
        return int8s(data)[at] + 0
    if storage == _U32:
        return int32s(data)[at] & 0xFFFFFFFF
    if storage == _U16:
        return int16s(data)[at] & 0xFFFF
    return int8s(data)[at] & 0xFF


@part
def open_lists(vector: int, lists: int, elements: int, err: int) -> bool:
    return open_view(vector, lists, err) and open_view(get_child(vector, 0, err), elements, err)


@part
def list_at(lists: int, row: int, fixed_length: int) -> tuple[int, int]:
    """The first element and the length of a row's list or array. The first is -1 for NULL."""
    at = position(lists, row)
    if at < 0:
        return -1, 0
    if fixed_length >= 0:
        return at * fixed_length, fixed_length
    entries = words(words(lists)[DATA])
    return entries[2 * at], entries[2 * at + 1]
