"""The compiled loop of a table scan: it fills one chunk from the ranges of a thread's task."""

from ...engine.jit import Callback, part
from ...engine.memory import copy_bytes, free, invoke, malloc, words
from ...partitions.pieces import CODE, SEGMENT, START, STOP
from . import writing
from .capi import VECTOR_SIZE, action, getter
from .writing import get_data, get_vector, set_size

# The words of a thread's cursor. It calls CLAIM for a new task when no rows are LEFT.
CLAIM, COPY, COLUMNS, COLUMN_COUNT, RANGE, ROW, LEFT, NUMBER, NULL_CODE, CURSOR_WORDS = range(10)
# What an output column holds: a column's values, one value per key, or the rows' numbers.
STORED, PER_KEY, ROW_NUMBER = range(3)
# The words of an output column. SOURCES lists buffers by segment, or 16-byte cells by key.
MODE, SHAPE, SOURCES, WIDTH, PLACEHOLDER, COLUMN_WORDS = range(6)

_RANGE_BYTES = 32
# DuckDB groups and joins a constant key far faster, which repays a chunk that is not full.
_ROWS_WORTH_A_CHUNK = 192

_get_cursor = getter("table_function_exec_get_local_state")
_get_chunk = getter("table_function_exec_get_output_chunk")
_make_constant = action("vector_make_constant")
_set_constant_valid = action("vector_constant_set_valid")
_get_partition_cursor = getter("table_function_partition_data_get_local_state")
_set_batch = action("table_function_partition_data_set_batch_index")


@Callback
def fill_chunk(info: int, context: int, err: int) -> None:
    address = _get_cursor(info, err)
    cursor = words(address)
    if not cursor[LEFT]:
        invoke(cursor[CLAIM], (address, err))
    if not cursor[LEFT]:
        return
    chunk, by_key = _get_chunk(info, err), False
    for column in range(cursor[COLUMN_COUNT]):
        by_key |= words(cursor[COLUMNS])[column * COLUMN_WORDS + MODE] == PER_KEY
    slices = malloc(VECTOR_SIZE * 8 * (writing.SLICE_WORDS + 2))
    if not slices:
        writing.out_of_memory(get_vector(chunk, 0, err), err)
        return
    runs = slices + VECTOR_SIZE * 8 * writing.SLICE_WORDS
    rows, slice_count, run_count = _take_rows(address, by_key, slices, runs)
    for column in range(cursor[COLUMN_COUNT]):
        about, vector = cursor[COLUMNS] + 8 * column * COLUMN_WORDS, get_vector(chunk, column, err)
        if set_size(vector, rows, err):
            break
        if words(about)[MODE] == STORED:
            shape, sources = words(about)[SHAPE], words(about)[SOURCES]
            invoke(cursor[COPY], (vector, shape, sources, slices, slice_count, 0, err))
        elif words(about)[MODE] == PER_KEY:
            _repeat_keys(vector, about, runs, run_count, cursor[NULL_CODE], err)
        else:
            data, first = get_data(vector, err), cursor[NUMBER]
            for row in range(rows):
                words(data)[row] = first + row
    cursor[NUMBER] += rows
    free(slices)


@part
def _take_rows(address: int, by_key: bool, slices: int, runs: int) -> tuple[int, int, int]:
    """Advance the cursor by a chunk. List its rows as slices, and as runs of (key, length)."""
    cursor = words(address)
    rows = slice_count = run_count = 0
    end = segment = -1
    while cursor[LEFT] and rows < VECTOR_SIZE:
        here = words(cursor[RANGE])
        available = min(here[STOP] - cursor[ROW], cursor[LEFT])
        alone = by_key and available >= _ROWS_WORTH_A_CHUNK
        if alone and rows:
            break
        count = min(available, VECTOR_SIZE - rows)
        if here[SEGMENT] != segment or cursor[ROW] != end:
            piece = words(slices + 8 * writing.SLICE_WORDS * slice_count)
            piece[writing.SOURCE], piece[writing.START] = here[SEGMENT], cursor[ROW]
            piece[writing.COUNT] = 0
            slice_count += 1
        words(slices)[writing.SLICE_WORDS * (slice_count - 1) + writing.COUNT] += count
        if not run_count or words(runs)[2 * run_count - 2] != here[CODE]:
            words(runs)[2 * run_count], words(runs)[2 * run_count + 1] = here[CODE], 0
            run_count += 1
        words(runs)[2 * run_count - 1] += count
        rows += count
        segment, end = here[SEGMENT], cursor[ROW] + count
        cursor[ROW], cursor[LEFT] = end, cursor[LEFT] - count
        if end == here[STOP] and cursor[LEFT]:
            cursor[RANGE] += _RANGE_BYTES
            cursor[ROW] = words(cursor[RANGE])[START]
        if alone:
            break
    return rows, slice_count, run_count


@part
def _repeat_keys(vector: int, about: int, runs: int, count: int, null_code: int, err: int) -> None:
    cells, width = words(about)[SOURCES], words(about)[WIDTH]
    if count == 1:
        if not _make_constant(vector, words(about)[PLACEHOLDER], words(runs)[1], err):
            copy_bytes(get_data(vector, err), cells + 16 * words(runs)[0], width)
            _set_constant_valid(vector, int(words(runs)[0] != null_code), err)
        return
    data, row = get_data(vector, err), 0
    for run in range(count):
        cell, stop = cells + 16 * words(runs)[2 * run], row + words(runs)[2 * run + 1]
        if width == 16:
            for k in range(row, stop):
                words(data)[2 * k], words(data)[2 * k + 1] = words(cell)[0], words(cell)[1]
        else:
            for k in range(row, stop):
                copy_bytes(data + k * width, cell, width)
        for k in range(row, stop if words(runs)[2 * run] == null_code else row):
            writing.set_null(vector, k, err)
        row = stop


@Callback
def report_place(info: int, context: int, err: int) -> None:
    """A number that rises with the rows, by which DuckDB keeps them in order across threads.

    It changes every 65,536 rows, since COPY writes one row group a change and holds the rest.
    """
    _set_batch(info, words(_get_partition_cursor(info, err))[NUMBER] >> 16, err)
