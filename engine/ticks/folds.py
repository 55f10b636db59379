"""Operations that end a formula in accumulators, while its block of rows is still in the cache."""

from functools import cache

from ..jit import Callback, inlined_part
from ..memory import words
from . import accumulators as a
from .block_operations import (
    BLOCK,
    DOUBT,
    FIRST_GROUP,
    FIRST_ROW,
    LAST_GROUP,
    OVERRUN,
    STARTS,
    STOPS,
    Operation,
)
from .words import NULL, as_word

# Beside the kinds of accumulator: one that only counts, in the state of an EXTREME.
COUNTING = -1
# A block of integers that are no further from zero cannot overflow.
_SMALL = 2**62 // BLOCK


@cache
def folding(kind: int, dense: bool, goal: a.Goal = (a.TOTAL, True)) -> Operation:
    """Adds to each group's state. Unless `dense`, rows count whose third operand is -1, not 0.

    Only an EXTREME needs its `goal`.
    """
    held = a.EXTREME if kind == COUNTING else kind

    @inlined_part
    def summed(xs: int, ys: int, marks: int, rows: int, is_whole: bool) -> tuple[a.Sums, int]:
        """And a doubt. Short groups all take one turn of the vector loop, which is predictable."""
        sums, high = a.nothing(held), 0
        for row in range(rows if is_whole else (rows + OVERRUN - 1) & -OVERRUN):
            mark = (-1 if dense else words(marks)[row]) & -(is_whole | (row < rows))
            if kind == a.WEIGHTED:  # which skips a NaN
                one = a.of_row(
                    held, words(xs)[row] | ~mark, words(ys)[row], (0.0, 0.0), goal, False
                )
            else:
                one = a.of_row(held, words(xs)[row] & mark, 0, (0.0, 0.0), goal, True)
                word = 0 if kind == COUNTING else one[1] & mark | a.nothing(held)[1] & ~mark
                one = -mark, word, one[2] if kind == a.SUM else 0.0, 0.0, 0.0, 0.0, 0.0
                high |= (words(xs)[row] & mark) + _SMALL
            sums = a.joined(held, sums, one)
        count = rows if dense and kind != a.WEIGHTED else sums[0]
        if kind == a.INTEGER_SUM:
            return (count, sums[1], float(sums[1]), 0.0, 0.0, 0.0, 0.0), high & -2 * _SMALL
        return (count, sums[1], sums[2], sums[3], 0.0, 0.0, 0.0), 0

    def fold(out: int, xs: int, ys: int, marks: int, block: int) -> None:
        about, states, doubt = words(block), words(out), 0
        starts, stops, first = words(about[STARTS]), words(about[STOPS]), about[FIRST_ROW]
        for group in range(about[FIRST_GROUP], about[LAST_GROUP] + 1):
            start, stop = max(starts[group] - first, 0), stops[group] - first
            if stop - start >= BLOCK:
                sums, more = summed(xs, ys, marks, BLOCK, True)
            else:
                at = 8 * start
                sums, more = summed(xs + at, ys + at, marks + at, stop - start, False)
            if starts[group] < first:
                sums = a.joined(held, a.load_state(held, states, group)[0], sums)
            if kind == a.EXTREME:
                more = (sums[0] > 0) & (a.result(held, sums, goal) == NULL)
            doubt |= as_word(sums[2]) == NULL if kind == a.SUM else more
            a.store_state(held, states, group, sums, (0.0, 0.0))
        about[DOUBT] |= doubt

    return Operation(Callback(fold), state_words=a.STATE_WORDS[held])
