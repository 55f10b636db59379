"""The nearest stored rows to each row of a block, exactly.

A way to search is a callback `(parameters, width, queries, count, out)`. It offers each query's
heap in `out` every row that could be among its nearest, so all ways give the same answer.
"""

import math

import numpy as np

from ...chance import mixed
from ...jit import Callback, inlined_part, part
from ...memory import address_of, doubles, invoke, words
from . import heaps
from .distances import finished, highest_total, is_angle, prepare, total_of, totals_of

# The parameters. An angle's rows were moved by CENTRES and STRETCHES before they were prepared.
WAY, METRIC, POWER, K, COUNT, ROWS, TARGETS, BY_TARGET, SCALES, CENTRES, STRETCHES, OWN = range(12)
_FEW_QUERIES = 8


@Callback
def nearest(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """For each row, K entries of a heap in order, whose values are targets. Spare ones are NaN."""
    given = words(parameters)
    metric, k = given[METRIC], given[K]
    room = np.empty((count + heaps.ENTRY, width))
    for row in range(count):
        for j in range(width):
            room[row, j] = doubles(columns)[j * count + row]
        for j in range(width if is_angle(metric) else 0):
            room[row, j] -= doubles(given[CENTRES])[j]
            room[row, j] *= doubles(given[STRETCHES])[j]
        queries = address_of(room)
        prepare(metric, queries + 8 * row * width, width, queries + 8 * count * width)
        heaps.clear(heap_of(parameters, out, row), k)
    invoke(given[WAY], (parameters, width, address_of(room), count, out))
    # Naming `room` here keeps numba from freeing it before the search.
    for row in range(len(room) - heaps.ENTRY):
        heaps.sort(heap_of(parameters, out, row), k)
        for i in range(row * k, (row + 1) * k):
            entry = doubles(out + 8 * heaps.ENTRY * i)
            entry[heaps.KEY] = math.nan if math.isnan(entry[heaps.VALUE]) else entry[heaps.KEY]


@inlined_part
def heap_of(parameters: int, out: int, query: int) -> int:
    return out + 8 * heaps.ENTRY * words(parameters)[K] * query


@part
def reach(parameters: int, width: int, heap: int) -> float:
    """No row with a higher total can enter the heap."""
    metric, power = words(parameters)[METRIC], doubles(parameters)[POWER]
    return highest_total(metric, power, heaps.highest(heap), width)


@part
def consider(parameters: int, width: int, heap: int, row: int, total: float) -> None:
    given = words(parameters)
    distance = finished(given[METRIC], doubles(parameters)[POWER], total, width)
    target = doubles(given[TARGETS])[row]
    # Equal rows lie side by side, and taking them in turn would favour one target.
    tie = target if given[BY_TARGET] else float(mixed(np.uint64(row)) >> np.uint64(11))
    heaps.offer(heap, given[K], distance, tie, target)


@part
def compare(parameters: int, width: int, query: int, heap: int, start: int, stop: int) -> None:
    """Offer one query a range of the rows."""
    given, power = words(parameters), doubles(parameters)[POWER]
    metric, rows, scales = given[METRIC], given[ROWS], given[SCALES]
    limit = reach(parameters, width, heap)
    for row in range(start, stop):
        total = total_of(metric, power, rows + 8 * row * width, query, scales, width)
        if total <= limit:
            consider(parameters, width, heap, row, total)
            limit = reach(parameters, width, heap)


@Callback
def scan(parameters: int, width: int, queries: int, count: int, out: int) -> None:
    """The way that measures every row."""
    given, power = words(parameters), doubles(parameters)[POWER]
    if count < _FEW_QUERIES:
        for i in range(count):
            heap = heap_of(parameters, out, i)
            compare(parameters, width, queries + 8 * i * width, heap, 0, given[COUNT])
        return
    columns, totals, limits = np.empty((width, count)), np.empty(count), np.empty(count)
    for i in range(count):
        limits[i] = math.inf
        for j in range(width):
            columns[j, i] = doubles(queries)[i * width + j]
    for row in range(given[COUNT]):
        own, block, near = given[ROWS] + 8 * row * width, address_of(columns), 0
        totals_of(given[METRIC], power, own, block, given[SCALES], width, count, address_of(totals))
        for i in range(count):
            near += totals[i] <= limits[i]
        for i in range(count if near else 0):
            if totals[i] <= limits[i]:
                consider(parameters, width, heap_of(parameters, out, i), row, totals[i])
                limits[i] = reach(parameters, width, heap_of(parameters, out, i))
