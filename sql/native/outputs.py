"""Writing a predictor's doubles into a DuckDB vector, as numbers, classes or lists of them."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.jit import part
from ...engine.memory import copy_bytes, doubles, int32s, invoke, uint8s, words
from ...engine.results import Like
from . import writing
from .reading import get_child
from .writing import get_data, get_size, set_null, set_size

# The words that describe a result. FIELDS is 0 unless it is a list of structs. Each one's kind
# follows, or else the only one.
_COPY, _CLASS_SHAPE, _IS_LIST, _FIELDS, _KINDS = range(5)
_DOUBLE, _INTEGER, _BIGINT, _CLASS = range(4)
# `write` needs this many spare words after the doubles, for each of them.
SCRATCH_WORDS = writing.SLICE_WORDS


def described(kind: Any, classes: pa.DataType | None) -> np.ndarray:
    """For a kind as `arrow_type` takes it."""
    element = kind[0] if isinstance(kind, list) else kind
    fields = list(element.values()) if isinstance(element, dict) else []
    codes = {float: _DOUBLE, np.int32: _INTEGER, int: _BIGINT}
    kinds = [_CLASS if isinstance(each, Like) else codes[each] for each in fields or [element]]
    copy = (writing.copy_slices.address, writing.shape(classes).ctypes.data) if classes else (0, 0)
    return np.array([*copy, isinstance(kind, list), len(fields), *kinds], np.int64)


@part
def write_null(about: int, vector: int, row: int, err: int) -> None:
    set_null(vector, row, err)
    if words(about)[_IS_LIST]:
        entries = words(get_data(vector, err))
        entries[2 * row] = entries[2 * row + 1] = 0


@part
def write(
    about: int, classes: int, vector: int, row: int, count: int, out: int, each: int, err: int
) -> bool:
    """`out` holds `each` doubles for each of `count` rows.

    A list of numbers is NULL if they are all NaN. A struct that starts with NaN is left out.
    """
    scratch, fields = out + 8 * count * each, words(about)[_FIELDS]
    step, first, total = max(fields, 1), row, count
    if words(about)[_IS_LIST]:
        entries, elements = words(get_data(vector, err)), get_child(vector, 0, err)
        first, total = get_size(elements, err), 0
        for k in range(count):
            before, known = total, 0
            for i in range(k * each, (k + 1) * each, step):
                known += not math.isnan(doubles(out)[i])
                if not (fields and math.isnan(doubles(out)[i])):
                    for field in range(step):
                        doubles(out)[total * step + field] = doubles(out)[i + field]
                    total += 1
            if not known:
                total = before
                set_null(vector, row + k, err)
            entries[2 * (row + k)], entries[2 * (row + k) + 1] = first + before, total - before
        if set_size(elements, first + total, err):
            return False
        vector = elements
    for field in range(step):
        column, values = get_child(vector, field, err) if fields else vector, out + 8 * field
        _write_column(about, field, classes, column, first, total, values, step, scratch, err)
    return True


@part
def _write_column(
    about: int,
    field: int,
    classes: int,
    vector: int,
    row: int,
    count: int,
    values: int,
    step: int,
    scratch: int,
    err: int,
) -> None:
    kind, data, nulls = words(about)[_KINDS + field], get_data(vector, err), 0
    for k in range(count):
        nulls += math.isnan(doubles(values)[k * step])
    for k in range(count if nulls else 0):
        if math.isnan(doubles(values)[k * step]):
            doubles(values)[k * step] = 0.0
            set_null(vector, row + k, err)
    if kind == _DOUBLE and step == 1:
        copy_bytes(data + 8 * row, values, 8 * count)
        return
    if kind == _CLASS and step == 1 and _write_plain(about, classes, data, row, count, values):
        return
    for k in range(count):
        value = doubles(values)[k * step]
        if kind == _DOUBLE:
            doubles(data)[row + k] = value
        elif kind == _INTEGER:
            int32s(data)[row + k] = int(value)
        elif kind == _BIGINT:
            words(data)[row + k] = int(value)
        else:
            piece = words(scratch + 8 * writing.SLICE_WORDS * k)
            piece[writing.SOURCE], piece[writing.START], piece[writing.COUNT] = 0, int(value), 1
    if kind == _CLASS:
        shape = words(about)[_CLASS_SHAPE]
        invoke(words(about)[_COPY], (vector, shape, classes, scratch, count, row, err))


@part
def _write_plain(about: int, classes: int, data: int, row: int, count: int, places: int) -> bool:
    """Classes that are numbers or booleans need no slice for each row."""
    labels, size = writing.plain_values(words(about)[_CLASS_SHAPE], classes)
    flags = writing.flags_in(words(about)[_CLASS_SHAPE], classes)
    for k in range(count if size == 8 else 0):
        words(data)[row + k] = words(labels)[int(doubles(places)[k])]
    for k in range(count if size == 4 else 0):
        int32s(data)[row + k] = int32s(labels)[int(doubles(places)[k])]
    for k in range(count if flags >= 0 else 0):
        uint8s(data)[row + k] = (flags >> int(doubles(places)[k])) & 1
    return size in (4, 8) or flags >= 0
