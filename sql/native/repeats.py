"""Gathering a pair of labels once, with how often it came, in place of each time."""

import numpy as np

from ...engine.jit import part
from ...engine.memory import doubles, words

_WORTH_COUNTING = 64


@part
def condensed(columns: int, start: int, stop: int) -> int:
    """Rewrite a run of two columns of codes and one of counts, and give where it now starts.

    Pairs with a NULL may be left out.
    """
    firsts, seconds = doubles(words(columns)[0]), doubles(words(columns)[1])
    repeats, highest = doubles(words(columns)[2]), 0.0
    for row in range(start, stop if stop - start >= _WORTH_COUNTING else start):
        code = firsts[row] if firsts[row] > seconds[row] else seconds[row]
        highest = code if code > highest else highest
    size = int(highest) + 1
    if stop - start < max(_WORTH_COUNTING, 2 * size * size):
        for row in range(start, stop):
            repeats[row] = 1.0
        return start
    counts, first = np.zeros(size * size, np.int64), stop
    for row in range(start, stop):
        pair = firsts[row] * size + seconds[row]
        if pair >= 0:
            counts[np.uint64(np.int64(pair))] += 1
    for place in range(len(counts)):
        if counts[place]:
            first -= 1
            firsts[first], seconds[first] = float(place // size), float(place % size)
            repeats[first] = float(counts[place])
    if first == stop:  # A run must keep a record, and this one has a NULL.
        first, repeats[stop - 1] = stop - 1, 1.0
    return first
