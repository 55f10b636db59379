"""Copying columns in Arrow's layout, such as the mapped files, into DuckDB's vectors.

A type is a tree of nodes, listed parents first. `shape` describes the nodes of a type and
`buffers` those of one array, each as a matrix of words for the compiled loop.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.arrays import NANOSECONDS
from ...engine.jit import Callback, part
from ...engine.memory import copy_bytes, free, int8s, malloc, uint8s, uint32s, words
from ...engine.ticks.columns import present, raw_words
from .capi import action, getter
from .logical import decimal_bytes
from .reading import get_child

# How a node's values are copied.
_FIXED, _BITS, _NARROW, _TO_MICROS, _INTERVAL, _TEXT, _NOTHING, _STRUCT, _LIST, _ARRAY = range(10)
# The words of a node in a shape, after the number of nodes. SIZE is a width in bytes, the
# nanoseconds of a tick, or an array's length.
_KIND, _SIZE, _PARENT, _CHILD, _SHAPE_WORDS = range(5)
# The words of a node in an array's buffers.
_VALIDITY, _DATA, _BYTES, _OFFSET, _BUFFER_WORDS = range(5)
# The words of a slice: rows of one source array.
SOURCE, START, COUNT, SLICE_WORDS = range(4)

INLINE_BYTES = 12

set_size = action("vector_set_size")
get_vector = getter("data_chunk_get_vector")
get_size = getter("vector_get_size")
get_data = getter("vector_get_data_mutable")
_get_validity = getter("vector_flat_get_validity_mutable")
_get_arena = getter("vector_get_arena")
_allocate = getter("arena_allocate")


_shapes: dict[pa.DataType, np.ndarray] = {}


def shape(kind: pa.DataType) -> np.ndarray:
    """Its address is good for ever. With `cache`, a second thread's would replace and free it."""
    if (found := _shapes.get(kind)) is not None:
        return found
    nodes: list[tuple[int, int, int, int]] = []

    def add(kind: Any, parent: int, child: int) -> None:
        node = len(nodes)
        nodes.append((*_copying(kind), parent, child))
        for i in range(kind.num_fields):
            add(kind.field(i).type, node, i)

    add(kind, -1, 0)
    return _shapes.setdefault(kind, np.append(len(nodes), nodes))


def _copying(kind: Any) -> tuple[int, int]:
    is_a = pa.types
    if is_a.is_null(kind):
        return _NOTHING, 0
    if is_a.is_boolean(kind):
        return _BITS, 0
    if is_a.is_large_string(kind) or is_a.is_large_binary(kind):
        return _TEXT, 0
    if is_a.is_struct(kind):
        return _STRUCT, 0
    if is_a.is_large_list(kind):
        return _LIST, 0
    if is_a.is_fixed_size_list(kind):
        return _ARRAY, kind.list_size
    if is_a.is_decimal(kind):
        return _NARROW, decimal_bytes(kind.precision)
    if is_a.is_duration(kind):
        return _INTERVAL, NANOSECONDS[kind.unit]
    if is_a.is_timestamp(kind) and kind.tz and kind.unit == "ms":
        return _TO_MICROS, NANOSECONDS[kind.unit]
    return _FIXED, kind.byte_width


def is_cut(array: Any) -> bool:
    """Whether it holds a duration with nanoseconds, for which an INTERVAL has no room."""
    if "duration[ns]" not in str(array.type):
        return False
    if pa.types.is_duration(array.type):
        return bool((raw_words(array)[present(array)] % 1000).any())
    return any(
        map(is_cut, array.flatten() if pa.types.is_struct(array.type) else [array.flatten()])
    )


def buffers(array: pa.Array) -> np.ndarray:
    """The addresses are good for as long as `array` lives."""
    return np.array(list(_nodes(array)), np.int64)


def _nodes(array: Any) -> Iterator[tuple[int, int, int, int]]:
    own = [buffer.address if buffer else 0 for buffer in array.buffers()[: array.type.num_buffers]]
    validity, data, text = [*own, 0, 0, 0][:3]
    yield validity if array.null_count else 0, data, text, array.offset
    if pa.types.is_struct(array.type):
        for i in range(array.type.num_fields):
            yield from _nodes(array.field(i))
    elif array.type.num_fields:
        yield from _nodes(array.values)


def write(vector: int, array: pa.Array, first_row: int, err: int) -> None:
    """Copy a whole array into a vector, from Python."""
    nodes = buffers(array)
    table = np.array([nodes.ctypes.data, 0, 0, len(array)])
    sources, slices = table.ctypes.data, table[1:].ctypes.data
    copy_slices(vector, shape(array.type).ctypes.data, sources, slices, 1, first_row, err)


@Callback
def copy_slices(
    vector: int, shape: int, sources: int, slices: int, count: int, first_row: int, err: int
) -> None:
    """Copy `count` slices of the arrays whose buffers `sources` lists, one after another."""
    nodes = words(shape)[0]
    if nodes == 1:
        _copy_node(vector, shape + 8, 0, sources, slices, count, first_row, err)
        return
    # For each node, what its children need: its vector, their first row, their slices and how many.
    scratch, done = malloc(32 * nodes), 0
    if not scratch:
        out_of_memory(vector, err)
        return
    for node in range(nodes):
        about, mine = shape + 8 * (1 + node * _SHAPE_WORDS), words(scratch + 32 * node)
        if node:
            parents = words(scratch + 32 * words(about)[_PARENT])
            vector = get_child(parents[0], words(about)[_CHILD], err)
            first_row, slices, count = parents[1], parents[2], parents[3]
        child_row = _copy_node(vector, about, node, sources, slices, count, first_row, err)
        if child_row < 0:
            break
        most = count + 1
        for i in range(count if words(about)[_KIND] == _LIST else 0):
            most += words(slices)[SLICE_WORDS * i + COUNT]
        theirs = malloc(8 * SLICE_WORDS * most)
        if not theirs:
            out_of_memory(vector, err)
            break
        mine[0], mine[1], mine[2] = vector, child_row, theirs
        mine[3], done = _slice_children(about, node, sources, slices, count, theirs), node + 1
    for node in range(done):
        free(words(scratch + 32 * node)[2])
    free(scratch)


@part
def _slice_children(about: int, node: int, sources: int, slices: int, count: int, out: int) -> int:
    """Write the slices of a node's children. How many there are."""
    kind, made = words(about)[_KIND], 0
    for i in range(count):
        piece = words(slices + 8 * SLICE_WORDS * i)
        source = words(words(sources)[piece[SOURCE]] + 8 * _BUFFER_WORDS * node)
        start, rows = piece[START] + source[_OFFSET], piece[COUNT]
        first, length = piece[START], rows
        if kind == _ARRAY:
            first, length = start * words(about)[_SIZE], rows * words(about)[_SIZE]
        elif kind == _LIST and rows:
            # Arrow lets a NULL list span elements, which DuckDB's functions would look at.
            offsets = words(source[_DATA])
            first = offsets[start]
            for row in range(start, start + rows if source[_VALIDITY] else start):
                if offsets[row] < offsets[row + 1] and _is_null(source[_VALIDITY], row):
                    _set_slice(out, made, piece[SOURCE], first, offsets[row] - first)
                    first, made = offsets[row + 1], made + 1
            length = offsets[start + rows] - first
        _set_slice(out, made, piece[SOURCE], first, length)
        made += 1
    return made


@part
def _set_slice(slices: int, place: int, source: int, start: int, count: int) -> None:
    piece = words(slices + 8 * SLICE_WORDS * place)
    piece[SOURCE], piece[START], piece[COUNT] = source, start, count


@part
def _is_null(validity: int, row: int) -> bool:
    return validity != 0 and not (uint8s(validity)[row >> 3] >> (row & 7)) & 1


@part
def plain_values(shape: int, sources: int) -> tuple[int, int]:
    """The first source's values and their bytes each, or 0 and 0 unless they copy as they are."""
    about, source = words(shape + 8), words(words(sources)[0])
    if about[_KIND] != _FIXED or source[_VALIDITY]:
        return 0, 0
    return source[_DATA] + source[_OFFSET] * about[_SIZE], about[_SIZE]


@part
def flags_in(shape: int, sources: int) -> int:
    """The first two values of the first source as bits, or -1 unless they are booleans."""
    source = words(words(sources)[0])
    if words(shape + 8)[_KIND] != _BITS or source[_VALIDITY] or source[_OFFSET]:
        return -1
    return uint8s(source[_DATA])[0] & 3


@part
def out_of_memory(vector: int, err: int) -> None:
    """Fail the query, by asking DuckDB for what it cannot have."""
    set_size(vector, 1 << 62, err)


@part
def set_null(vector: int, row: int, err: int) -> None:
    mask = _get_validity(vector, err)
    if mask:
        words(mask)[row >> 6] &= ~(1 << (row & 63))


@part
def _copy_node(
    vector: int, about: int, node: int, sources: int, slices: int, count: int, row: int, err: int
) -> int:
    """The row of the children at which theirs belong, or -1 on failure."""
    kind, size = words(about)[_KIND], words(about)[_SIZE]
    child_row = row * size if kind == _ARRAY else row
    data = get_data(vector, err) if kind != _STRUCT and kind != _ARRAY else 0
    arena = _get_arena(vector, err) if kind == _TEXT else 0
    if kind == _LIST:
        child_row = get_size(get_child(vector, 0, err), err)
    elements = child_row
    for i in range(count):
        piece = words(slices + 8 * SLICE_WORDS * i)
        source = words(words(sources)[piece[SOURCE]] + 8 * _BUFFER_WORDS * node)
        start, rows, values = piece[START] + source[_OFFSET], piece[COUNT], source[_DATA]
        if rows and (source[_VALIDITY] or kind == _NOTHING):
            mask = _get_validity(vector, err)
            if not mask:
                return -1
            _copy_nulls(mask, row, source[_VALIDITY], start, rows)
        if kind == _FIXED:
            copy_bytes(data + row * size, values + start * size, rows * size)
        elif kind == _TEXT:
            if not _copy_text(
                data + 16 * row, values + 8 * start, source[_BYTES], rows, arena, err
            ):
                return -1
        elif kind == _BITS:
            for k in range(rows):
                uint8s(data)[row + k] = (uint8s(values)[(start + k) >> 3] >> ((start + k) & 7)) & 1
        elif kind == _NARROW:
            for k in range(rows):
                if size == 8:
                    words(data)[row + k] = words(values)[2 * (start + k)]
                else:
                    copy_bytes(data + (row + k) * size, values + 16 * (start + k), size)
        elif kind == _TO_MICROS:
            for k in range(rows):
                words(data)[row + k] = words(values)[start + k] * 1000
        elif kind == _INTERVAL:
            for k in range(rows):
                ticks = words(values)[start + k]
                words(data)[2 * (row + k)] = 0
                words(data)[2 * (row + k) + 1] = (
                    ticks // 1000 if size == 1 else ticks * (size // 1000)
                )
        elif kind == _LIST:
            for k in range(rows):
                length = words(values)[start + k + 1] - words(values)[start + k]
                length = 0 if _is_null(source[_VALIDITY], start + k) else length
                words(data)[2 * (row + k)], words(data)[2 * (row + k) + 1] = elements, length
                elements += length
        row += rows
    if kind == _LIST and set_size(get_child(vector, 0, err), elements, err):
        return -1
    return child_row


@part
def _copy_nulls(mask: int, row: int, validity: int, start: int, rows: int) -> None:
    """Clear the bits of `mask` whose rows are NULL, which is all if `validity` is 0."""
    done = 0
    while done < rows:
        source, target = start + done, row + done
        bits = min(rows - done, 8 - (source & 7), 8 - (target & 7))
        valid = int8s(validity)[source >> 3] >> (source & 7) if validity else 0
        uint8s(mask)[target >> 3] &= ~((~valid & ((1 << bits) - 1)) << (target & 7))
        done += bits


@part
def _copy_text(cells: int, offsets: int, text: int, rows: int, arena: int, err: int) -> bool:
    # Long strings are copied, because a result can outlive the file's map.
    spilled = 0
    for k in range(rows):
        length = words(offsets)[k + 1] - words(offsets)[k]
        spilled += length if length > INLINE_BYTES else 0
    spill = _allocate(arena, spilled, err) if spilled else 0
    if spilled and not spill:
        return False
    for k in range(rows):
        cell, source = cells + 16 * k, text + words(offsets)[k]
        length = words(offsets)[k + 1] - words(offsets)[k]
        words(cell)[0] = words(cell)[1] = 0
        uint32s(cell)[0] = length
        if length > INLINE_BYTES:
            copy_bytes(spill, source, length)
            uint32s(cell)[1], words(cell)[1] = uint32s(source)[0], spill
            spill += length
        else:
            copy_bytes(cell + 4, source, length)
    return True
