"""The arrays of a grower whose sizes are known before it starts, in one block of memory."""

import numpy as np

from ...arrays import start_of
from ...jit import inlined_part, kernel
from ...memory import words
from .presorted import SPARE_KEYS
from .records import BENCH_BYTES, CHOICE_BYTES, TASK_ROWS, bench_at, grower_at

# Vectors read and write past the last code.
_SPARE_CODES = 128
_LINE = 64


def furnished(grower: int, most_codes: int) -> np.ndarray:
    """The block, which must be kept for as long as the grower."""
    codes = most_codes + _SPARE_CODES
    room = np.empty(_lay_out(grower, codes, 0) + _LINE, np.uint8)
    _lay_out(grower, codes, start_of(room))
    return room


@inlined_part
def _after(address: int, size: int) -> int:
    """Each array starts a line of the cache, and has a spare one before it."""
    return (address + size + 2 * _LINE - 1) & -_LINE


@kernel
def _lay_out(grower: int, codes: int, start: int) -> int:
    """Gives their end. From 0, that is their size, and nothing is written there."""
    g = grower_at(grower, 0)
    rows, width, sorted_rows = g.column_length, g.width, g.most_sorted_rows
    g.examples = _after(start, 0)
    g.pairs = _after(g.examples, 16 * (rows + 4))
    g.lefts = _after(g.pairs, 16 * (rows + 4))
    g.rights = _after(g.lefts, 8 * rows)
    g.numbered = _after(g.rights, 8 * rows)
    g.numbered_pairs = _after(g.numbered, 16 * sorted_rows)
    g.keys = _after(g.numbered_pairs, 16 * sorted_rows)
    g.sides = _after(g.keys, 8 * (width + SPARE_KEYS) * sorted_rows)
    g.gains = _after(g.sides, sorted_rows)
    g.best_gains = _after(g.gains, 8 * (width + 3) * sorted_rows)
    g.task_counts = _after(g.best_gains, 8 * (width + 3))
    g.branch_of = _after(g.task_counts, 8 * (rows // TASK_ROWS + 2))
    g.shuffled = _after(g.branch_of, 2 * codes)
    g.choices = _after(g.shuffled, 4 * width)
    g.totals = _after(g.choices, CHOICE_BYTES * width)
    g.free_histograms = _after(g.totals, 8 * g.lanes)
    g.histograms = _after(g.free_histograms, 8 * g.histogram_count)
    g.partial_histograms = _after(g.histograms, g.histogram_bytes * g.histogram_count)
    partial = g.members - 1 if g.histogram_count else 0
    g.benches = _after(g.partial_histograms, g.histogram_bytes * partial)
    end = _after(g.benches, BENCH_BYTES * g.members)
    for member in range(g.members):
        sums = end
        seen = _after(sums, 8 * codes * g.lanes)
        order = _after(seen, codes)
        own_codes = _after(order, 2 * codes)
        keys = _after(own_codes, 2 * (rows + codes))
        known = _after(keys, 8 * codes)
        left = _after(known, 8 * g.lanes)
        right = _after(left, 8 * g.lanes)
        end = _after(right, 8 * g.lanes)
        if start:
            bench = bench_at(g.benches, member)
            bench.sums, bench.seen, bench.order, bench.codes = sums, seen, order, own_codes
            bench.keys, bench.known, bench.left, bench.right = keys, known, left, right
            for word in range((end - sums) // 8):
                words(sums)[word] = 0
    return end
