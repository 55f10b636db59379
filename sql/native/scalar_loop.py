"""The compiled callback of a function of a model and features, such as `predict`.

Each run of rows with one model is one call of that model's kernel. A model is decoded once, in
Python, and then found by the hash that its blob starts with.
"""

import math

from ...engine.jit import Callback, kernel, part
from ...engine.memory import doubles, free, int32s, invoke, malloc, stack_words, words
from ...engine.ml.predictors import BLOCK, OUTPUTS, run
from ...engine.ml.values import HASH_BYTES
from . import outputs, reading
from .capi import getter
from .labels import TEXT, read_codes
from .writing import out_of_memory

# The words of a bound call. FIELDS counts a struct's, and is -1 for a list, which LENGTH, STORAGE
# and SCALE describe. RESULT is for `outputs`. If TAKES_IDS, the fields are the arguments after the
# model, and each has a dictionary, or 0 if it is read as a number.
# A table of decoded models follows.
RUN, DECODE, WRONG_LENGTH, SHARE_OUT, BLOB_FIELD, FIELDS, LENGTH, STORAGE, SCALE = range(9)
RESULT, TAKES_IDS, TABLE = range(9, 12)
SLOTS, PROBES = 1 << 19, 16
# The words of a decoded model. Each feature's field, storage and scale or dictionary follow.
# A run of at least SLOW_ROWS rows, unless that is 0, is shared out over the cores.
HASH_LOW, HASH_HIGH, PREDICTOR, WIDTH, SLOW_ROWS, CLASSES, FEATURES = range(7)

_VIEW_BYTES = 8 * reading.VIEW_WORDS
_ROWS_COMPARED_AT_ONCE = 64

_get_call = getter("scalar_function_exec_get_bind_data")
_get_count = getter("scalar_function_exec_get_row_count")
_get_argument = getter("scalar_function_exec_get_arg")
_get_result = getter("scalar_function_exec_get_result")


@Callback
def apply_models(info: int, context: int, err: int) -> None:
    bound, result = _get_call(info, err), _get_result(info, err)
    # A view of each field, or of the lists and their elements.
    views = malloc(_VIEW_BYTES * max(words(bound)[FIELDS], 2))
    if views:
        _apply(info, bound, result, views, err)
    else:
        out_of_memory(result, err)
    free(views)


@part
def _apply(info: int, bound: int, result: int, views: int, err: int) -> None:
    call, blobs, features = words(bound), stack_words(), _get_argument(info, 1, err)
    models = reading.get_child(_get_argument(info, 0, err), call[BLOB_FIELD], err)
    is_well = reading.open_view(models, blobs, err)
    if call[FIELDS] < 0:
        is_well &= reading.open_lists(features, views, views + _VIEW_BYTES, err)
    for field in range(call[FIELDS]):
        if call[TAKES_IDS]:
            child = _get_argument(info, 1 + field, err)
        else:
            child = reading.get_child(features, field, err)
        is_well &= reading.open_view(child, views + field * _VIEW_BYTES, err)
    rows, selection = _get_count(info, err), words(blobs)[reading.SELECTION]
    start = room = capacity = 0
    while is_well and start < rows:
        blob = _blob(blobs, start)
        if not blob:
            outputs.write_null(call[RESULT], result, start, err)
            start += 1
            continue
        model = _decoded(bound, blob, err)
        if not model:
            break
        width, predictor = words(model)[WIDTH], words(model)[PREDICTOR]
        slow_rows, block = words(model)[SLOW_ROWS], words(predictor)[BLOCK]
        stop, limit = start + 1, rows if slow_rows else min(rows, start + block)
        if selection:
            stop = _end_of_repeats(selection, start, limit)
        while stop < limit and _is_model(_blob(blobs, stop), model):
            stop += 1
        is_slow = 0 < slow_rows <= stop - start
        stop = stop if is_slow else min(stop, start + block)
        count, each = stop - start, words(predictor)[OUTPUTS]
        if count * (width + each * (1 + outputs.SCRATCH_WORDS)) > capacity:
            free(room)
            capacity = count * (width + each * (1 + outputs.SCRATCH_WORDS))
            room = malloc(8 * capacity)
            if not room:
                out_of_memory(result, err)
                break
        out = room + 8 * count * width
        is_well = _read_features(bound, model, views, start, count, room, err)
        if is_well:
            if is_slow:
                invoke(call[SHARE_OUT], (bound, blob, room, count, out, err))
            else:
                run(predictor, width, room, count, out)
            classes = words(model)[CLASSES]
            is_well = outputs.write(call[RESULT], classes, result, start, count, out, each, err)
        start = stop
    free(room)


@part
def _end_of_repeats(selection: int, start: int, limit: int) -> int:
    """The first row that selects another value than `start` does, or `limit`."""
    rows, stop, step = int32s(selection), start, _ROWS_COMPARED_AT_ONCE
    while stop + step <= limit and rows[stop + step - 1] == rows[start]:
        differences = 0
        for k in range(step):  # With no early exit, it vectorises.
            differences |= rows[stop + k] ^ rows[start]
        if differences:
            break
        stop += step
    while stop < limit and rows[stop] == rows[start]:
        stop += 1
    return stop


@part
def _blob(blobs: int, row: int) -> int:
    """The address of the row's 16-byte string header, or 0 for NULL."""
    at = reading.position(blobs, row)
    return words(blobs)[reading.DATA] + 16 * at if at >= 0 else 0


@kernel
def blob_in(blobs: int, row: int) -> int:
    return _blob(blobs, row)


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
            view, column = views + about[0] * _VIEW_BYTES, out + 8 * j * count
            if about[1] == TEXT or (call[TAKES_IDS] and about[2]):
                read_codes(view, about[1], about[2], False, start, count, column)
            else:
                reading.read_numbers(view, about[1], about[2], start, count, column, 1)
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
