"""Impurities, from the sums of some rows: their weight, and that of each output."""

import math

import numpy as np

from ...jit import inlined_part, part
from ...memory import doubles
from .records import ENTROPY, MISCLASSIFICATION, Grower

# Gains within this factor are equal but for rounding, and the first of them wins.
TIED = 1 + 1e-10
# A side with less than this share of the weight is lost in the rounding of the sums.
NEGLIGIBLE = 1e-14
# Shares of rows have only 24 bits.
NEARLY = 1 - 1e-6
_COUNTS = 2048
_COUNT_TIMES_LOG = np.array([count and count * math.log2(count) for count in range(_COUNTS)], float)


@inlined_part
def above(g: Grower, gain: float) -> float:
    """What another gain must exceed to beat it."""
    return gain * TIED + g.tolerance


@inlined_part
def least_side(g: Grower) -> float:
    """The least weight of a child, where weights stand for rows."""
    return max(g.min_leaf * NEARLY, NEGLIGIBLE * doubles(g.totals)[0])


@inlined_part
def times_log(x: float) -> float:
    """x·log₂ x. Most are small counts."""
    if x < _COUNTS and x == int(x):
        return _COUNT_TIMES_LOG[np.uint64(max(x, 0.0))]
    return x * math.log2(x) if x > 0 else 0.0


@part
def cost(g: Grower, address: int) -> float:
    """Their weight times their impurity. For squares, less a term that no split changes."""
    sums, total = doubles(address), 0.0
    # That of the first of two classes.
    implied = sums[0] - sums[1] if g.outputs == 1 else 0.0
    if g.criterion == ENTROPY:
        for k in range(1, g.outputs + 1):
            total += times_log(sums[k])
        return times_log(sums[0]) - total - times_log(implied)
    if g.criterion == MISCLASSIFICATION:
        for k in range(1, g.outputs + 1):
            total = max(total, sums[k])
        return sums[0] - max(total, implied)
    for k in range(1, g.outputs + 1):
        total += sums[k] * sums[k]
    return -g.scale * total / (sums[0] + g.penalty)
