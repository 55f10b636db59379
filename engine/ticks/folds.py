"""Operations that end a formula in accumulators, while its block of rows is still in the cache."""

from functools import cache

from ..jit import Callback
from ..memory import words
from . import accumulators as a
from .block_operations import BLOCK, DOUBT, FIRST_GROUP, FIRST_ROW, LAST_GROUP, OFFSETS, Operation
from .words import NULL, as_word

# Beside the kinds of accumulator: one that only counts, in the state of an EXTREME.
COUNTING = -1


def goal_word(goal: a.Goal) -> int:
    """What an EXTREME takes as its second operand."""
    return 2 * goal[0] + goal[1]


@cache
def folding(kind: int, dense: bool) -> Operation:
    """Adds to each group's state. Unless `dense`, a third operand of 0 skips a row, and -1 not."""
    held = a.EXTREME if kind == COUNTING else kind

    def fold(out: int, xs: int, ys: int, marks: int, block: int) -> None:
        about, states, centres = words(block), words(out), (0.0, 0.0)
        offsets, first = words(about[OFFSETS]), about[FIRST_ROW]
        goal = words(ys)[0] >> 1, kind != a.EXTREME or words(ys)[0] & 1 == 1
        for group in range(about[FIRST_GROUP], about[LAST_GROUP] + 1):
            start, sums = offsets[group] - first, a.nothing(held)
            for row in range(max(start, 0), min(offsets[group + 1] - first, BLOCK)):
                x, mark = words(xs)[row], -1 if dense else words(marks)[row]
                if kind == a.WEIGHTED:  # which skips a NaN
                    one = a.of_row(held, x | ~mark, words(ys)[row], centres, goal, False)
                else:
                    one = a.of_row(held, x & mark, 0, centres, goal, True)
                    word = one[1] if kind != COUNTING and mark else a.nothing(held)[1]
                    one = mark & 1, word, one[2], 0.0, 0.0, 0.0, 0.0
                sums = a.joined(held, sums, one)
            if start < 0:
                sums = a.joined(held, a.load_state(held, states, group)[0], sums)
            if kind == a.EXTREME:
                about[DOUBT] |= (sums[0] > 0) & (a.result(held, sums, goal) == NULL)
            elif kind == a.SUM:
                about[DOUBT] |= as_word(sums[2]) == NULL
            a.store_state(held, states, group, sums, centres)

    return Operation(Callback(fold), state_words=a.STATE_WORDS[held])
