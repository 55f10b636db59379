"""What an aggregate keeps of its rows, and the statistics that follow from that.

An accumulator is a count, an integer and five doubles. Each kind uses the first few, and a kernel
is compiled for one kind, so the others cost nothing. Rows are only ever added: taking one away
again would leave the rounding of a huge value, or an infinity, behind.
"""

import math
from typing import Any

from ..jit import inlined_part, inlined_summing_part
from .words import LOWEST, NULL, as_double, as_word, from_sortable, sortable, whole_as_double

# PLAIN_EXTREME is for doubles among which there is no NaN.
EXTREME, PLAIN_EXTREME, SUM, INTEGER_SUM, WEIGHTED, MOMENTS, PAIRS = range(7)
# By kind, the words of an accumulator, and of a state, which adds the centres.
WORDS, STATE_WORDS = (2, 3, 3, 3, 4, 4, 7), (2, 3, 3, 3, 4, 6, 9)
# Those from VAR on are of a sample.
COUNT, MIN, MAX, TOTAL, MEAN, VAR_POP, STD_POP, COV_POP, CORR, SLOPE, VAR, STD, COV = range(13)
# Stands for a sum of integers that does not fit a word.
OVERFLOW = NULL + 1

Sums = tuple[int, int, float, float, float, float, float]
# Squares are summed about these values of x and y. They lie among the rows, so little cancels.
Centres = tuple[float, float]
# The statistic that is wanted, and whether the words are doubles.
Goal = tuple[int, bool]


@inlined_part
def nothing(kind: int) -> Sums:
    x = -math.inf if kind == PLAIN_EXTREME else 0.0
    return 0, LOWEST if kind == EXTREME else 0, x, 0.0, 0.0, 0.0, 0.0


@inlined_part
def is_present(kind: int, x: int, y: int) -> bool:
    if kind == WEIGHTED:
        return not (math.isnan(as_double(x)) | math.isnan(as_double(y)))
    return (x != NULL) & (kind != PAIRS or y != NULL)


@inlined_part
def of_row(kind: int, x: int, y: int, centres: Centres, goal: Goal, dense: bool) -> Sums:
    """`dense` rows are known to be present."""
    count = 1 * (dense or is_present(kind, x, y))
    if SUM <= kind <= WEIGHTED:  # a branch would keep their sums from vectorising
        x, y = x & -count, y & -count
    elif not count:
        return nothing(kind)
    if kind == PLAIN_EXTREME:
        return 1, 0, -as_double(x) if goal[0] == MIN else as_double(x), 0.0, 0.0, 0.0, 0.0
    if kind == EXTREME:
        return 1, sortable(x, goal[1]) ^ -(goal[0] == MIN), 0.0, 0.0, 0.0, 0.0, 0.0
    if kind == INTEGER_SUM:  # the double shows whether the integer has wrapped around
        return count, x, whole_as_double(x), 0.0, 0.0, 0.0, 0.0
    if kind == SUM:
        return count, 0, as_double(x), 0.0, 0.0, 0.0, 0.0
    if kind == WEIGHTED:
        return count, 0, as_double(x) * as_double(y), as_double(y), 0.0, 0.0, 0.0
    dx, dy = as_double(x) - centres[0], as_double(y) - centres[1]
    return 1, 0, dx, dx * dx, dy, dy * dy, dx * dy


@inlined_summing_part
def joined(kind: int, p: Sums, q: Sums) -> Sums:
    integer = max(p[1], q[1]) if kind == EXTREME else p[1] + q[1]
    x = (p[2] if p[2] > q[2] else q[2]) if kind == PLAIN_EXTREME else p[2] + q[2]
    return p[0] + q[0], integer, x, p[3] + q[3], p[4] + q[4], p[5] + q[5], p[6] + q[6]


@inlined_part
def moved(sums: Sums, old: Centres, new: Centres) -> Sums:
    """The same rows' sums about other centres."""
    n, _, x, xx, y, yy, xy = sums
    dx, dy = old[0] - new[0], old[1] - new[1]
    xx, yy = xx + dx * (2 * x + n * dx), yy + dy * (2 * y + n * dy)
    return n, 0, x + n * dx, xx, y + n * dy, yy, xy + dx * y + dy * x + n * dx * dy


@inlined_part
def means(sums: Sums, centres: Centres) -> Centres:
    return centres[0] + sums[2] / sums[0], centres[1] + sums[4] / sums[0]


@inlined_part
def with_row(
    kind: int, sums: Sums, centres: Centres, x: int, y: int, goal: Goal
) -> tuple[Sums, Centres]:
    """The centres start at the first row, and move to the means whenever the count has doubled."""
    if kind >= MOMENTS and sums[0] == 0:
        centres = as_double(x), as_double(y)
    sums = joined(kind, sums, of_row(kind, x, y, centres, goal, False))
    if kind >= MOMENTS and sums[0] and sums[0] & (sums[0] - 1) == 0:
        middle = means(sums, centres)
        return moved(sums, centres, middle), middle
    return sums, centres


@inlined_part
def result(kind: int, sums: Sums, goal: Goal) -> int:
    """The statistic as a word. Where it is undefined, it is NULL or NaN as DuckDB's is."""
    count, integer, x, xx, y, yy, xy = sums
    # Unlike a conversion, this vectorises.
    n, statistic = as_double(count | as_word(2.0**52)) - 2.0**52, goal[0]
    if kind == EXTREME and statistic == COUNT:
        return count
    if count == 0:
        return NULL
    if kind == EXTREME:
        return from_sortable(integer ^ -(statistic == MIN), goal[1])
    if kind == PLAIN_EXTREME:
        return as_word(-x if statistic == MIN else x)
    if kind == INTEGER_SUM:
        fits = abs(x) < 9e18
        if statistic == TOTAL:
            return integer if fits else OVERFLOW
        return as_word((integer if fits else x) / n)
    if kind == SUM:
        return as_word(x if statistic == TOTAL else x / n)
    if kind == WEIGHTED:
        return NULL if xx == 0 or math.isnan(x / xx) else as_word(x / xx)
    of_sample = statistic >= VAR
    if of_sample & (count == 1):
        return NULL
    xx -= x * (x / n)
    xx = 0.0 if xx < 0 else xx
    if kind == MOMENTS:
        variance = xx / (n - of_sample)
        return as_word(
            math.sqrt(variance) if (statistic == STD) | (statistic == STD_POP) else variance
        )
    yy, xy = yy - y * (y / n), xy - y * (x / n)
    if statistic == CORR:
        return as_word(xy / (math.sqrt(xx) * math.sqrt(yy)))
    return as_word(xy / yy if statistic == SLOPE else xy / (n - of_sample))


@inlined_part
def store(kind: int, memory: Any, at: int, step: int, sums: Sums, dense: bool) -> None:
    """Its words lie `step` apart. The count of `dense` rows is not kept."""
    if not dense:
        memory[at] = sums[0]
    if (kind == EXTREME) | (kind == INTEGER_SUM):
        memory[at + step] = sums[1]
    if kind != EXTREME:
        memory[at + 2 * step] = as_word(sums[2])
    if kind >= WEIGHTED:
        memory[at + 3 * step] = as_word(sums[3])
    if kind == PAIRS:
        memory[at + 4 * step], memory[at + 5 * step] = as_word(sums[4]), as_word(sums[5])
        memory[at + 6 * step] = as_word(sums[6])


@inlined_part
def load(kind: int, memory: Any, at: int, step: int, dense: bool, rows: int) -> Sums:
    count = rows if dense else memory[at]
    integer = memory[at + step] if (kind == EXTREME) | (kind == INTEGER_SUM) else 0
    x = as_double(memory[at + 2 * step]) if kind != EXTREME else 0.0
    xx = as_double(memory[at + 3 * step]) if kind >= WEIGHTED else 0.0
    if kind != PAIRS:
        return count, integer, x, xx, 0.0, 0.0, 0.0
    y, yy = as_double(memory[at + 4 * step]), as_double(memory[at + 5 * step])
    return count, 0, x, xx, y, yy, as_double(memory[at + 6 * step])


@inlined_part
def store_state(kind: int, states: Any, number: int, sums: Sums, centres: Centres) -> None:
    at = number * STATE_WORDS[kind]
    store(kind, states, at, 1, sums, False)
    if kind >= MOMENTS:
        states[at + WORDS[kind]] = as_word(centres[0])
        states[at + WORDS[kind] + 1] = as_word(centres[1])


@inlined_part
def load_state(kind: int, states: Any, number: int) -> tuple[Sums, Centres]:
    """A state of all zeros holds no rows."""
    at = number * STATE_WORDS[kind]
    sums = load(kind, states, at, 1, False, 0) if states[at] else nothing(kind)
    if kind < MOMENTS:
        return sums, (0.0, 0.0)
    return sums, (as_double(states[at + WORDS[kind]]), as_double(states[at + WORDS[kind] + 1]))
