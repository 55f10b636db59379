"""The E step: the sums of the rows' shares, from which the M step estimates."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...jit import kernel, part
from ...memory import address_of, copy_bytes, doubles
from ...transposing import as_columns
from ..clusters.runs import COUNT, RUN, START, Pieces
from ..estimator import Arrays
from ..losses import logarithm
from ..parts import added
from ..passes import Rows
from ..products import add_inner_products, fill, inner, padded
from ..training import Training
from .blocks import BLOCK, add_sums, weighted_gaps
from .scoring import (
    COUNTS,
    DIAGONAL,
    FULL,
    FUZZY,
    Room,
    log_ways,
    raise_to,
    room_in,
    runs_needed,
    score_block,
)

# HARD gives each row wholly to its best component. WHOLE also counts the ways to get the counts.
SOFT, HARD, WHOLE = range(3)
_RUN = 8 * BLOCK
# Smaller shares would slow the products down, as their terms underflow.
_NEGLIGIBLE = 1e-100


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
    buffer = np.zeros(runs_needed(k, width) * BLOCK)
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
            room, real = room_in(buffer, k, width), min(BLOCK, end - start)
            count = padded(real)
            as_columns(address_of(rows) + 8 * width * start, width, real, room.rows, BLOCK)
            for i in range(real, count):
                for j in range(width):
                    doubles(room.rows)[j * BLOCK + i] = doubles(room.rows)[j * BLOCK]
            score_block(family, detail, fit, k, width, count, room)
            own = address_of(weights) + 8 * start
            values[piece] += _weigh(family, detail, mode, own, k, width, real, room)
            for c in range(k):
                out = address_of(sums) + 8 * (piece * k + c) * sums.shape[2]
                origin, shares = fit[0] + 8 * c * width, room.shares + _RUN * c
                _add_moments(family, origin, shares, width, count, room, out)


@part
def _weigh(
    family: int, detail: float, mode: int, weights: int, k: int, width: int, count: int, room: Room
) -> float:
    """Turn `shares` into the weight of each row in each component. Gives the rows' value."""
    totals, weight = doubles(room.totals), doubles(weights)
    highest = doubles(room.highest)
    for i in range(count):
        totals[i] = 1 / totals[i]
    if family == FUZZY:
        copy_bytes(room.gaps, room.totals, 8 * count)
        raise_to(room.gaps, count, detail - 1)
        for i in range(count):
            highest[i] *= doubles(room.gaps)[i]
    else:
        for i in range(count):
            highest[i] -= logarithm(totals[i])
    for i in range(count if family == COUNTS and mode == WHOLE else 0):
        highest[i] += log_ways(detail, room.rows + 8 * i, width)
    fill(room.totals, count if mode == HARD else 0, 1.0)
    for c in range(k):
        out = doubles(room.shares + _RUN * c)
        for i in range(count if mode == HARD else 0):
            out[i] = totals[i] if out[i] == 1 else 0.0
            totals[i] -= out[i]
        for i in range(0 if mode == HARD else count):
            out[i] *= totals[i]
        raise_to(room.shares + _RUN * c, count, detail if family == FUZZY else 1.0)
        for i in range(count):
            share = out[i]
            out[i] = (share if share > _NEGLIGIBLE else 0.0) * weight[i]
        fill(room.shares + _RUN * c + 8 * count, padded(count) - count, 0.0)
    return inner(room.highest, weights, count)


@part
def _add_moments(
    family: int, origin: int, shares: int, width: int, count: int, room: Room, out: int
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
