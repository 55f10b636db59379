"""Each row's share in each component, a block of rows at a time.

A component has an origin, factors and a constant. With g a row's gap from the origin, its score is:

    FULL      constant - ½|F·g|², for an upper triangle F
    DIAGONAL  the same, for a diagonal
    COUNTS    constant + F·g, where the origin is 0
    FUZZY     -log|g|² / (fuzziness - 1)

Shares are the softmax of the scores. `detail` is the fuzziness, or the trials of binomial counts.
"""

import math
from typing import NamedTuple

import numpy as np

from ...jit import Callback, inlined_part, part
from ...memory import address_of, doubles, words
from ..clusters.points import squared_gaps
from ..losses import decay, logarithm
from ..products import fill, multiply, padded
from .blocks import BLOCK, scaled, whitened

FULL, DIAGONAL, COUNTS, FUZZY = range(4)
# What the predictor gives.
SHARES, LIKELIEST, LOG_DENSITY = range(3)
_RUN = 8 * BLOCK
_LISTED_FACTORIALS = 256
_LOG_FACTORIALS = np.array([math.lgamma(x + 1) for x in range(_LISTED_FACTORIALS)])


class Room(NamedTuple):
    """The addresses of runs of BLOCK doubles."""

    rows: int
    gaps: int
    shares: int
    highest: int
    totals: int


@inlined_part
def runs_needed(k: int, width: int) -> int:
    return 2 * width + k + 3


@inlined_part
def room_in(buffer: np.ndarray, k: int, width: int) -> Room:
    rows, size = (address_of(buffer) + 63) & -64, _RUN * width
    highest = rows + 2 * size + _RUN * k
    return Room(rows, rows + size, rows + 2 * size, highest, highest + _RUN)


@part
def score_block(
    family: int, detail: float, fit: tuple[int, ...], k: int, width: int, count: int, room: Room
) -> None:
    """Leaves exp(score - the highest) in `shares`, and their sums in `totals`."""
    origins, factors, constants = fit
    highest, totals = doubles(room.highest), doubles(room.totals)
    fill(room.highest, count, -math.inf)
    fill(room.totals, count, 0.0)
    if family == FUZZY:
        _score_fuzzily(detail, origins, k, width, count, room)
        return
    if family == COUNTS:
        multiply(factors, width, 1, (k, width), room.rows, room.shares, count, BLOCK)
    for c in range(k):
        origin, shares = origins + 8 * c * width, room.shares + _RUN * c
        if family == FULL:
            whitened(origin, factors + 8 * c * width * width, room.rows, width, count, shares)
        elif family == DIAGONAL:
            scaled(origin, factors + 8 * c * width, room.rows, width, count, shares)
        out, constant = doubles(shares), doubles(constants)[c]
        for i in range(count):
            # A load within a choice would become a masked one, which is several times as slow.
            score, best = constant + (1.0 if family == COUNTS else -0.5) * out[i], highest[i]
            out[i], highest[i] = score, score if score > best else best
    for c in range(k):
        out = doubles(room.shares + _RUN * c)
        for i in range(count):
            out[i] = decay(out[i] - highest[i])
            totals[i] += out[i]


@part
def _score_fuzzily(detail: float, origins: int, k: int, width: int, count: int, room: Room) -> None:
    """Ratios of squares need no logarithm, so `highest` gets minus the least square instead."""
    highest, totals = doubles(room.highest), doubles(room.totals)
    for c in range(k):
        out = doubles(room.shares + _RUN * c)
        squared_gaps(origins + 8 * c * width, room.rows, width, BLOCK, room.shares + _RUN * c)
        for i in range(count):
            score, best = -out[i] - 1e-300, highest[i]
            out[i], highest[i] = score, score if score > best else best
    for c in range(k):
        out = doubles(room.shares + _RUN * c)
        for i in range(count):
            out[i] = highest[i] / out[i]
        raise_to(room.shares + _RUN * c, count, 1 / (detail - 1))
        for i in range(count):
            totals[i] += out[i]


@part
def raise_to(shares: int, count: int, power: float) -> None:
    """They are from 0 to 1."""
    values = doubles(shares)
    for i in range(count if power == 2 else 0):
        values[i] *= values[i]
    for i in range(0 if power == 1 or power == 2 else count):
        values[i] = decay(power * logarithm(values[i]))


@inlined_part
def _log_factorial(x: float) -> float:
    place = np.int64(x) & (_LISTED_FACTORIALS - 1) if 0 <= x < _LISTED_FACTORIALS else 0
    return _LOG_FACTORIALS[place] if x == place else math.lgamma(x + 1)


@part
def log_ways(trials: float, row: int, width: int) -> float:
    """The binomial coefficients of a row of a block, or without trials its multinomial one."""
    ways, total, whole = 0.0, 0.0, _log_factorial(trials)
    for j in range(width):
        x = doubles(row)[j * BLOCK]
        if x < 0 or x > trials > 0:
            return -math.inf
        ways += (whole - _log_factorial(trials - x) if trials else 0.0) - _log_factorial(x)
        total += x
    return ways if trials else ways + _log_factorial(total)


@Callback
def predict(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """Its parameters are what it gives, the family, the detail, k, and the components."""
    given, detail = words(parameters), doubles(parameters)[2]
    gives, family, k = given[0], given[1], given[3]
    buffer = np.zeros(runs_needed(k, width) * BLOCK)
    for start in range(0, count, BLOCK):
        room, real = room_in(buffer, k, width), min(BLOCK, count - start)
        for j in range(width):
            column, own = doubles(columns + 8 * (j * count + start)), doubles(room.rows + _RUN * j)
            for i in range(padded(real)):
                own[i] = column[i] if i < real else 0.0
        score_block(family, detail, (given[4], given[5], given[6]), k, width, padded(real), room)
        for i in range(real):
            shares, total, found = doubles(room.shares + 8 * i), doubles(room.totals)[i], math.nan
            for c in range(k if gives == SHARES else 0):
                doubles(out)[(start + i) * k + c] = shares[c * BLOCK] / total
            for c in range(k if gives == LIKELIEST else 0):
                found = float(k - 1 - c) if shares[(k - 1 - c) * BLOCK] == 1 else found
            if gives == LOG_DENSITY:
                found = doubles(room.highest)[i] + math.log(total)
                found += log_ways(detail, room.rows + 8 * i, width) if family == COUNTS else 0
            if gives != SHARES:
                doubles(out)[start + i] = found
