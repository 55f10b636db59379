"""The E step: each row's share in each component, and the sums from which the M step estimates.

A component has an origin, factors and a constant. With g a row's gap from the origin, its score is:

    FULL      constant - ½|F·g|², for an upper triangle F
    DIAGONAL  the same, for a diagonal
    COUNTS    constant + F·g, where the origin is 0
    FUZZY     -log|g|² / (fuzziness - 1)

Shares are the softmax of the scores. `detail` is the fuzziness, or the trials of binomial counts.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...jit import Callback, inlined_part, kernel, part
from ...memory import address_of, copy_bytes, doubles, words
from ...transposing import as_columns
from ..clusters.points import squared_gaps
from ..clusters.runs import COUNT, RUN, START, Pieces
from ..estimator import Arrays
from ..losses import decay, logarithm
from ..parts import added
from ..passes import Rows
from ..products import add_inner_products, fill, inner, multiply, padded
from ..training import Training
from .blocks import BLOCK, add_sums, scaled, weighted_gaps, whitened

FULL, DIAGONAL, COUNTS, FUZZY = range(4)
# HARD gives each row wholly to its best component. WHOLE also counts the ways to get the counts.
SOFT, HARD, WHOLE = range(3)
# What the predictor gives.
SHARES, LIKELIEST, LOG_DENSITY = range(3)
_RUN = 8 * BLOCK
# Smaller shares would slow the products down, as their terms underflow.
_NEGLIGIBLE = 1e-100
_LISTED_FACTORIALS = 256
_LOG_FACTORIALS = np.array([math.lgamma(x + 1) for x in range(_LISTED_FACTORIALS)])


class Moments(NamedTuple):
    """For each run and component: its rows' weight, mean, and any covariance or variances."""

    sizes: np.ndarray
    means: np.ndarray
    spreads: np.ndarray
    # For each run, the log-likelihood, or minus the fuzzy objective.
    values: np.ndarray
    # Of all of a run's rows, a model may note what it measures each feature's variance in.
    units: Any = None

    def take(self, runs: np.ndarray) -> "Moments":
        return Moments(*(each[runs] for each in self if each is not None))


def factor_shape(family: int, width: int) -> tuple[int, ...]:
    return (width, width) if family == FULL else (width,)


def about(origins: np.ndarray, family: int) -> Arrays:
    """Components that score rows by their distances from these."""
    runs, k, width = origins.shape
    unit = np.eye(width) if family == FULL else np.full(width, float(family != COUNTS))
    factors = np.tile(unit, (runs, k) + (1,) * unit.ndim)
    return {"origins": origins, "factors": factors, "constants": np.zeros((runs, k))}


def expect(
    rows: Rows, pieces: Pieces, family: int, detail: float, fit: Arrays, mode: int = SOFT
) -> Moments:
    """Of the runs that have pieces. `fit` holds the components of all runs."""
    (runs, k, width), wanted = fit["origins"].shape, pieces.table[pieces.firsts, RUN]
    shape, about = factor_shape(family, width), (family, float(detail), mode)
    parts = fit["origins"], fit["factors"].reshape(runs, k, -1), fit["constants"]
    if isinstance(rows, Training):
        sums, values = _sums(about, parts, rows, pieces)
    else:
        sums, values = rows.summed(partial(_sums, about, [x[wanted] for x in parts]), added)
    means = sums[..., 1:] / np.where(sums[..., :1] > 0, sums[..., :1], np.inf)
    steps, squares = means[..., :width], means[..., width:]
    if family >= COUNTS:
        return Moments(sums[..., 0], fit["origins"][wanted] + steps, squares, values)
    squares = squares.reshape(-1, k, *shape)
    if family == FULL:
        squares = np.where(np.tri(width, dtype=np.bool_), squares, squares.swapaxes(2, 3))
    spreads = squares - (steps[..., None] * steps[..., None, :] if family == FULL else steps**2)
    return Moments(sums[..., 0], fit["origins"][wanted] + steps, spreads, values)


def _sums(
    about: tuple[int, float, int], fit: Any, rows: Training, pieces: Pieces | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Without `pieces`, each run takes all the rows."""
    runs, k, factors = fit[1].shape
    pieces = Pieces.of(rows.offsets, np.zeros(runs, np.int64)) if pieces is None else pieces
    count, squares = len(pieces.table), factors if about[0] < COUNTS else 0
    sums, values = np.zeros((count, k, 1 + rows.width + squares)), np.zeros(count)
    # Copies, since arrays that a worker unpickles may be read-only, and would compile anew.
    given = *about, rows.features, rows.weights, *(np.array(x, order="C") for x in fit)
    pieces.each(_expect, sums[0].size, *given, sums, values)
    return pieces.by_run(sums), pieces.by_run(values)


class _Room(NamedTuple):
    """The addresses of runs of BLOCK doubles."""

    rows: int
    gaps: int
    shares: int
    highest: int
    totals: int


@inlined_part
def _runs_needed(k: int, width: int) -> int:
    return 2 * width + k + 3


@inlined_part
def _room_in(buffer: np.ndarray, k: int, width: int) -> _Room:
    rows, size = (address_of(buffer) + 63) & -64, _RUN * width
    highest = rows + 2 * size + _RUN * k
    return _Room(rows, rows + size, rows + 2 * size, highest, highest + _RUN)


@part
def _score(
    family: int, detail: float, fit: tuple[int, ...], k: int, width: int, count: int, room: _Room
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
def _score_fuzzily(
    detail: float, origins: int, k: int, width: int, count: int, room: _Room
) -> None:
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
        _raise(room.shares + _RUN * c, count, 1 / (detail - 1))
        for i in range(count):
            totals[i] += out[i]


@part
def _raise(shares: int, count: int, power: float) -> None:
    """They are from 0 to 1."""
    values = doubles(shares)
    for i in range(count if power == 2 else 0):
        values[i] *= values[i]
    for i in range(0 if power == 1 or power == 2 else count):
        values[i] = decay(power * logarithm(values[i]))


@inlined_part
def _log_factorial(x: float) -> float:
    is_listed = x < _LISTED_FACTORIALS and x == int(x)
    return _LOG_FACTORIALS[np.uint64(x)] if is_listed else math.lgamma(x + 1)


@part
def _log_ways(trials: float, row: int, width: int) -> float:
    """The binomial coefficients of a row of a block, or without trials its multinomial one."""
    ways, total, whole = 0.0, 0.0, _log_factorial(trials)
    for j in range(width):
        x = doubles(row)[j * BLOCK]
        if x < 0 or x > trials > 0:
            return -math.inf
        ways += (whole - _log_factorial(trials - x) if trials else 0.0) - _log_factorial(x)
        total += x
    return ways if trials else ways + _log_factorial(total)


@kernel
def _expect(
    pieces: np.ndarray,
    first: int,
    last: int,
    stop: np.ndarray,
    family: int,
    detail: float,
    mode: int,
    rows: np.ndarray,
    weights: np.ndarray,
    origins: np.ndarray,
    factors: np.ndarray,
    constants: np.ndarray,
    sums: np.ndarray,
    values: np.ndarray,
) -> None:
    _, k, width = origins.shape
    buffer = np.zeros(_runs_needed(k, width) * BLOCK)
    for piece in range(first, last):
        run, end = pieces[piece, RUN], pieces[piece, START] + pieces[piece, COUNT]
        fit = (
            address_of(origins) + 8 * run * k * width,
            address_of(factors) + 8 * run * k * factors.shape[2],
            address_of(constants) + 8 * run * k,
        )
        for start in range(pieces[piece, START], end, BLOCK):
            if stop[0]:
                return
            room, real = _room_in(buffer, k, width), min(BLOCK, end - start)
            count = padded(real)
            as_columns(address_of(rows) + 8 * width * start, width, real, room.rows, BLOCK)
            for i in range(real, count):
                for j in range(width):
                    doubles(room.rows)[j * BLOCK + i] = doubles(room.rows)[j * BLOCK]
            _score(family, detail, fit, k, width, count, room)
            own = address_of(weights) + 8 * start
            values[piece] += _weigh(family, detail, mode, own, k, width, real, room)
            for c in range(k):
                out = address_of(sums) + 8 * (piece * k + c) * sums.shape[2]
                origin, shares = fit[0] + 8 * c * width, room.shares + _RUN * c
                _add_moments(family, origin, shares, width, count, room, out)


@part
def _weigh(
    family: int, detail: float, mode: int, weights: int, k: int, width: int, count: int, room: _Room
) -> float:
    """Turn `shares` into the weight of each row in each component. Gives the rows' value."""
    totals, weight = doubles(room.totals), doubles(weights)
    highest = doubles(room.highest)
    for i in range(count):
        totals[i] = 1 / totals[i]
    if family == FUZZY:
        copy_bytes(room.gaps, room.totals, 8 * count)
        _raise(room.gaps, count, detail - 1)
        for i in range(count):
            highest[i] *= doubles(room.gaps)[i]
    else:
        for i in range(count):
            highest[i] -= logarithm(totals[i])
    for i in range(count if family == COUNTS and mode == WHOLE else 0):
        highest[i] += _log_ways(detail, room.rows + 8 * i, width)
    fill(room.totals, count if mode == HARD else 0, 1.0)
    for c in range(k):
        out = doubles(room.shares + _RUN * c)
        for i in range(count if mode == HARD else 0):
            out[i] = totals[i] if out[i] == 1 else 0.0
            totals[i] -= out[i]
        for i in range(0 if mode == HARD else count):
            out[i] *= totals[i]
        _raise(room.shares + _RUN * c, count, detail if family == FUZZY else 1.0)
        for i in range(count):
            share = out[i]
            out[i] = (share if share > _NEGLIGIBLE else 0.0) * weight[i]
        fill(room.shares + _RUN * c + 8 * count, padded(count) - count, 0.0)
    return inner(room.highest, weights, count)


@part
def _add_moments(
    family: int, origin: int, shares: int, width: int, count: int, room: _Room, out: int
) -> None:
    """The weight, the sums of the gaps, and for Gaussians those of their products."""
    if family >= COUNTS:
        add_sums(origin, shares, room.rows, width, count, out)
        return
    for i in range(count):
        doubles(shares)[i] = math.sqrt(doubles(shares)[i])
    size, squares = inner(shares, shares, count), out + 8 * (1 + width)
    doubles(out)[0] += size
    for j in range(width if size else 0):
        x, gaps = room.rows + _RUN * j, room.gaps + _RUN * j
        doubles(out)[1 + j] += weighted_gaps(x, doubles(origin)[j], shares, count, gaps)
        if family == DIAGONAL:
            doubles(squares)[j] += inner(gaps, gaps, count)
    if family == FULL and size:
        shape, stride = (width, width), BLOCK
        add_inner_products(room.gaps, room.gaps, shape, count, stride, squares, width, True)


@Callback
def predict(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """Its parameters are what it gives, the family, the detail, k, and the components."""
    given, detail = words(parameters), doubles(parameters)[2]
    gives, family, k = given[0], given[1], given[3]
    buffer = np.zeros(_runs_needed(k, width) * BLOCK)
    for start in range(0, count, BLOCK):
        room, real = _room_in(buffer, k, width), min(BLOCK, count - start)
        for j in range(width):
            column, own = doubles(columns + 8 * (j * count + start)), doubles(room.rows + _RUN * j)
            for i in range(padded(real)):
                own[i] = column[i] if i < real else 0.0
        _score(family, detail, (given[4], given[5], given[6]), k, width, padded(real), room)
        for i in range(real):
            shares, total, found = doubles(room.shares + 8 * i), doubles(room.totals)[i], math.nan
            for c in range(k if gives == SHARES else 0):
                doubles(out)[(start + i) * k + c] = shares[c * BLOCK] / total
            for c in range(k if gives == LIKELIEST else 0):
                found = float(k - 1 - c) if shares[(k - 1 - c) * BLOCK] == 1 else found
            if gives == LOG_DENSITY:
                found = doubles(room.highest)[i] + math.log(total)
                found += _log_ways(detail, room.rows + 8 * i, width) if family == COUNTS else 0
            if gives != SHARES:
                doubles(out)[start + i] = found
