"""Arrow arrays as words, and words as Arrow arrays."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import read_only
from ..jit import kernel
from ..memory import words as words_at
from .bits import find_numbers, mark_nulls
from .words import NULL, Unfit, empty

_ROWS_WORTH_A_KERNEL = 2**15
# By the id of a type.
_COMMON: dict[int, np.dtype] = {pa.float64().id: np.dtype(np.float64)}
_COMMON |= {kind.id: np.dtype(np.int64) for kind in (pa.int64(), pa.timestamp("ns"))}


def numbers_of(array: Any) -> np.ndarray:
    kind = array.type
    if (dtype := _COMMON.get(kind.id)) is None:
        if (is_a := pa.types).is_boolean(kind):
            return _bits(array, 1)
        letter = "f" if is_a.is_floating(kind) else "u" if is_a.is_unsigned_integer(kind) else "i"
        dtype = np.dtype((np.int64, 2) if is_a.is_decimal(kind) else f"{letter}{kind.byte_width}")
    data = array.buffers()[1] or b""
    return np.frombuffer(data, dtype, len(array), array.offset * kind.byte_width * bool(data))


def _bits(array: Any, buffer: int) -> np.ndarray:
    if not len(array):
        return np.zeros(0, np.bool_)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[array.offset // 8 :]
    count = array.offset % 8 + len(array)
    return np.unpackbits(packed, count=count, bitorder="little")[array.offset % 8 :].view(np.bool_)


def packed_bits(array: Any, buffer: int) -> np.ndarray:
    """Those of the validity (0) or of truths (1), from the array's first row on."""
    if array.offset % 8 or not len(array):
        return np.packbits(_bits(array, buffer), bitorder="little")
    return np.frombuffer(array.buffers()[buffer], np.uint8, -(-len(array) // 8), array.offset // 8)


def packed_truths(array: pa.Array) -> np.ndarray:
    bits = packed_bits(array, 1)
    return bits & packed_bits(array, 0) if array.null_count else bits


def raw_words(array: pa.Array) -> np.ndarray:
    """Of doubles, signed integers, decimals or times, with anything in place of NULL."""
    values = numbers_of(array)
    if values.ndim == 2:
        return _low_words(array, values)
    return values.view(np.int64) if values.itemsize == 8 else _as(values, np.int64)


def _as(values: np.ndarray, dtype: Any) -> np.ndarray:
    if values.dtype == dtype:
        return values
    # What lies under a NULL may be a signalling NaN.
    with np.errstate(invalid="ignore"):
        np.copyto(copy := empty(len(values), dtype), values, "unsafe")
    return copy


def _low_words(array: pa.Array, pairs: np.ndarray) -> np.ndarray:
    low = empty(len(pairs))
    if _narrow(pairs.ctypes.data, low):
        _refuse_long(array, low >> 63 != pairs[:, 1])
    return low


def _refuse_long(array: pa.Array, are_long: np.ndarray) -> None:
    if (are_long & present(array)).any():
        raise Unfit("a number needs more than 64 bits")


@kernel
def _narrow(pairs: int, out: np.ndarray) -> int:
    """Keeps the low word of each pair. Gives 0 if that lost nothing."""
    pair, lost = words_at(pairs), 0
    for row in range(len(out)):
        out[row] = pair[2 * row]
        lost |= (pair[2 * row] >> 63) ^ pair[2 * row + 1]
    return lost


def present(array: pa.Array) -> np.ndarray:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _bits(array, 0)


def truths(array: pa.Array) -> np.ndarray:
    return _bits(array, 1) & present(array) if array.null_count else _bits(array, 1)


def words_of(array: pa.Array, as_doubles: bool = False) -> np.ndarray:
    """Numbers or times. Floats become doubles, and others stay whole unless `as_doubles`."""
    values = numbers_of(array)
    if values.ndim == 2:
        values = _low_words(array, values)
        if as_doubles:
            values = np.divide(values, 10.0**array.type.scale, empty(len(values), np.float64))
    elif values.dtype == np.uint64 and not as_doubles:
        _refuse_long(array, (values := values.view(np.int64)) < 0)
    wide = np.float64 if as_doubles or values.dtype.kind == "f" else np.int64
    words = _as(values, wide).view(np.int64)
    if not array.null_count:
        return read_only(words)
    valid, marked = packed_bits(array, 0), empty(len(words))
    mark_nulls(words.ctypes.data, valid.ctypes.data, marked)
    return read_only(marked)


def values_of(array: pa.Array, as_doubles: bool = False) -> np.ndarray:
    """Like `words_of`, for a kernel that tells NULL by its word, which an integer can equal."""
    words = words_of(array, as_doubles)
    may_equal = not (as_doubles or pa.types.is_floating(array.type)) and array.type.bit_width > 32
    if may_equal and words.max(initial=0) >= NULL:
        check_count(array, int(np.count_nonzero(words != NULL)))
    return words


def check_count(array: pa.Array, found: int) -> None:
    """A kernel has `found` so many values, and must have taken none for NULL."""
    if found != len(array) - array.null_count:
        raise Unfit("a value has the bits that stand for NULL")


def marks(flags: np.ndarray) -> np.ndarray:
    """Words that are NULL except where a flag is set."""
    return read_only(np.multiply(~flags, NULL, out=empty(len(flags))))


def array_of(words: np.ndarray, kind: pa.DataType, valid: Any = None) -> pa.Array:
    """The reverse of `words_of`. Those that are `valid` are by default the ones not NULL."""
    valid = words != NULL if valid is None else valid
    values = words
    if pa.types.is_decimal(kind):
        values = empty(2 * len(words))
        values[::2] = words
        np.right_shift(words, 63, values[1::2])
    elif pa.types.is_float32(kind):
        values = words.view(np.float64).astype(np.float32)
    elif kind.byte_width < 8:
        values = _as(words, f"i{kind.byte_width}")
    validity = (
        None if valid is np.True_ or np.count_nonzero(valid) == len(words) else _packed(valid)
    )
    return pa.Array.from_buffers(kind, len(words), [validity, pa.py_buffer(values)])


def doubles_of(values: np.ndarray) -> pa.Array:
    """NaN becomes NULL."""
    if (rows := len(values)) < _ROWS_WORTH_A_KERNEL:
        return array_of(values.view(np.int64), pa.float64(), values == values)
    data, bits = pa.py_buffer(values), empty(-(-rows // 64))
    nulls = rows - find_numbers(data.address, rows, bits)
    buffers: Any = [pa.py_buffer(bits) if nulls else None, data]
    return pa.Array.from_buffers(pa.float64(), rows, buffers, nulls)


def flags_of(flags: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, _packed(flags)])


def _packed(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def states_array(states: np.ndarray) -> pa.Array:
    kind = pa.binary(8 * states.shape[1])
    return pa.Array.from_buffers(kind, len(states), [None, pa.py_buffer(states.reshape(-1))])


def states_of(array: pa.Array) -> np.ndarray:
    width = array.type.byte_width // 8
    words = np.frombuffer(array.buffers()[1] or b"", np.int64).reshape(-1, width)
    return words[array.offset :][: len(array)]
