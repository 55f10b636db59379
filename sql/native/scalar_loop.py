"""The compiled callback of a function of a model and features, such as `predict`.

Each run of rows with one model is one call of that model's kernel. A model is decoded once, in
Python, and then found by the hash that its blob starts with.
"""

import math

from ...engine.jit import Callback, part
from ...engine.memory import copy_bytes, doubles, free, int32s, invoke, malloc, stack_words, words
from ...engine.ml.values import HASH_BYTES
from . import reading
from .capi import getter
from .writing import get_data, out_of_memory, set_null

# The words of a bound call. FIELDS counts a struct's, and is -1 for a list, which LENGTH, STORAGE
# and SCALE describe. A table of decoded models follows.
DECODE, WRONG_LENGTH, BLOB_FIELD, FIELDS, LENGTH, STORAGE, SCALE, IS_INTEGER, TABLE = range(9)
SLOTS, PROBES = 1 << 19, 16
# The words of a decoded model. The field, storage and scale of each feature follow.
HASH_LOW, HASH_HIGH, KERNEL, PARAMETERS, WIDTH, FEATURES = range(6)

_VIEW_BYTES = 8 * reading.VIEW_WORDS
# The doubles that are passed to a kernel at once.
_BATCH_WORDS = 4096

_get_call = getter("scalar_function_exec_get_bind_data")
_get_count = getter("scalar_function_exec_get_row_count")
_get_argument = getter("scalar_function_exec_get_arg")
_get_result = getter("scalar_function_exec_get_result")


@Callback
def apply_models(info: int, context: int, err: int) -> None:
    bound, rows, result = _get_call(info, err), _get_count(info, err), _get_result(info, err)
    # The predictions, then a view of each field (or of the lists and their elements).
    out = malloc(8 * rows + _VIEW_BYTES * max(words(bound)[FIELDS], 2))
    if not out:
        out_of_memory(result, err)
        return
    if _predict(info, bound, rows, out, out + 8 * rows, err):
        data = get_data(result, err)
        nulls = 0
        for row in range(rows):
            nulls += math.isnan(doubles(out)[row])
        for row in range(rows if nulls else 0):
            if math.isnan(doubles(out)[row]):
                doubles(out)[row] = 0.0
                set_null(result, row, err)
        if words(bound)[IS_INTEGER]:
            for row in range(rows):
                int32s(data)[row] = int(doubles(out)[row])
        else:
            copy_bytes(data, out, 8 * rows)
    free(out)


@part
def _predict(info: int, bound: int, rows: int, out: int, views: int, err: int) -> bool:
    call, blobs, features = words(bound), stack_words(), _get_argument(info, 1, err)
    opened = reading.open_view(
        reading.get_child(_get_argument(info, 0, err), call[BLOB_FIELD], err), blobs, err
    )
    if call[FIELDS] < 0:
        opened &= reading.open_lists(features, views, views + _VIEW_BYTES, err)
    for field in range(call[FIELDS]):
        child = reading.get_child(features, field, err)
        opened &= reading.open_view(child, views + field * _VIEW_BYTES, err)
    start = batch = capacity = 0
    while opened and start < rows:
        blob = _blob(blobs, start)
        if not blob:
            doubles(out)[start] = math.nan
            start += 1
            continue
        model = _decoded(bound, blob, err)
        if not model:
            break
        width = words(model)[WIDTH]
        if width > capacity:
            free(batch)
            capacity = max(width, _BATCH_WORDS)
            batch = malloc(8 * capacity)
            if not batch:
                out_of_memory(_get_result(info, err), err)
                break
        stop, limit = start + 1, min(rows, start + capacity // width)
        selection = words(blobs)[reading.SELECTION]
        while selection and stop < limit and int32s(selection)[stop] == int32s(selection)[start]:
            stop += 1
        while stop < limit and _is_model(_blob(blobs, stop), model):
            stop += 1
        if not _read_features(bound, model, views, start, stop - start, batch, err):
            break
        arguments = words(model)[PARAMETERS], width, batch, stop - start, out + 8 * start
        invoke(words(model)[KERNEL], arguments)
        start = stop
    free(batch)
    return start == rows


@part
def _blob(blobs: int, row: int) -> int:
    """The address of the row's 16-byte string header, or 0 for NULL."""
    at = reading.position(blobs, row)
    return words(blobs)[reading.DATA] + 16 * at if at >= 0 else 0


@part
def _is_model(blob: int, model: int) -> bool:
    if not blob or int32s(blob)[0] < HASH_BYTES:
        return False
    content = words(words(blob)[1])
    return content[0] == words(model)[HASH_LOW] and content[1] == words(model)[HASH_HIGH]


@part
def _decoded(bound: int, blob: int, err: int) -> int:
    for probe in range(PROBES if int32s(blob)[0] >= HASH_BYTES else 0):
        model = words(bound)[TABLE + ((words(words(blob)[1])[0] + probe) & (SLOTS - 1))]
        if model and _is_model(blob, model):
            return model
    found = stack_words()
    words(found)[0] = 0
    invoke(words(bound)[DECODE], (bound, blob, found, err))
    return words(found)[0]


@part
def _read_features(
    bound: int, model: int, views: int, start: int, count: int, out: int, err: int
) -> bool:
    call, width = words(bound), words(model)[WIDTH]
    if call[FIELDS] >= 0:
        for j in range(width):
            about = words(model + 8 * (FEATURES + 3 * j))
            view = views + about[0] * _VIEW_BYTES
            reading.read_numbers(view, about[1], about[2], start, count, out + 8 * j * count, 1)
        return True
    for row in range(count):
        first, length = reading.list_at(views, start + row, call[LENGTH])
        target, elements = out + 8 * row, views + _VIEW_BYTES
        if first < 0:
            for j in range(width):
                doubles(target)[j * count] = math.nan
        elif length == width:
            reading.read_numbers(elements, call[STORAGE], call[SCALE], first, width, target, count)
        else:
            invoke(call[WRONG_LENGTH], (bound, width, length, err))
            return False
    return True
