"""From the sums of `moments` to coefficients.

Least squares and ridge take Cholesky's method without its square roots, at the sums' own
precision. A row of `out` has R², the degrees of freedom or whether the fit converged, the
intercept, the coefficients, and then any standard errors.
"""

import math

import numpy as np

from ...jit import inlined_part, kernel
from ...lanes import LANES, load, splat, store
from ...memory import address_of, doubles
from ..optimisers.quadratics import minimise
from .moments import LOW, ROWS, place
from .wide import plus, reciprocal, times

R2, FREEDOM, TERMS = range(3)
CONVERGED = FREEDOM
# What is left of a sum of squares below this share comes from rounding the data or the sums.
NOISE = 1e-27
# The rows of a matrix of figures about each column.
_SQUARES, _SPREAD, _PIVOT, _PENALTY, _GRADIENT, _FIGURES = range(6)


@inlined_part
def _unpack(state: int, matrix: np.ndarray, about: np.ndarray) -> None:
    """Fill in the high and low parts of the whole square, and each column's sums of squares."""
    sums = doubles(state)
    inverse = reciprocal(sums[place(0, 0)], sums[place(0, 0) + LOW])
    for i in range(matrix.shape[1]):
        for j in range(i + 1):
            matrix[0, i, j] = matrix[0, j, i] = sums[place(i, j)]
            matrix[1, i, j] = matrix[1, j, i] = sums[place(i, j) + LOW]
        high, low = matrix[0, i, 0], matrix[1, i, 0]
        mean = times(high, low, inverse[0], inverse[1])
        offset = times(-high, -low, mean[0], mean[1])
        spread = plus(matrix[0, i, i], matrix[1, i, i], offset[0], offset[1])[0]
        about[_SQUARES, i] = matrix[0, i, i]
        about[_SPREAD, i] = spread if spread > NOISE * matrix[0, i, i] else 0.0


@inlined_part
def _eliminate(matrix: np.ndarray, about: np.ndarray, j: int, is_used: bool) -> None:
    """Regress the later columns on column j, unless it depends on earlier ones.

    The start of each later row then holds its coefficients, negated, and the rest holds the
    products of what is left unexplained.
    """
    noise, width = about[_SQUARES, j], matrix.shape[2]
    for k in range(j):
        noise += matrix[0, j, k] * matrix[0, j, k] * about[_SQUARES, k]
    is_used = is_used and matrix[0, j, j] > NOISE * noise
    about[_PIVOT, j] = matrix[0, j, j] if is_used else 0.0
    inverse = reciprocal(-matrix[0, j, j], -matrix[1, j, j]) if is_used else (0.0, 0.0)
    pivot_row, to_low = address_of(matrix) + 8 * j * width, 8 * matrix.shape[1] * width
    for i in range(j + 1, matrix.shape[1]):
        share = times(matrix[0, i, j], matrix[1, i, j], inverse[0], inverse[1])
        row = address_of(matrix) + 8 * i * width
        for at in range(0, 8 * width, 8 * LANES):
            source = pivot_row + at
            taken = times(splat(share[0]), splat(share[1]), load(source), load(source + to_low))
            high, low = plus(load(row + at), load(row + at + to_low), taken[0], taken[1])
            store(row + at, high)
            store(row + at + to_low, low)
        matrix[0, i, j], matrix[1, i, j] = share


@inlined_part
def _variance(about: np.ndarray, j: int, standardize: bool) -> float:
    """What the square of a coefficient is scaled by in the penalty."""
    return about[_SPREAD, j] / about[_SQUARES, 0] if standardize and about[_SPREAD, j] else 1.0


@inlined_part
def _r2(unexplained: float, spread: float) -> float:
    return min(1.0, 1 - unexplained / spread) if spread else math.nan


@kernel
def solve_squares(
    states: np.ndarray,
    first: int,
    last: int,
    width: int,
    alpha: float,
    standardize: bool,
    fit_intercept: bool,
    stop: np.ndarray,
    out: np.ndarray,
) -> None:
    terms = width + 1
    matrix = np.zeros((2, terms + 1, (terms + LANES) & -LANES))
    about = np.zeros((_FIGURES, terms + 1))
    for group in range(first, last):
        _unpack(address_of(states) + 8 * group * states.shape[1], matrix, about)
        for j in range(1, terms if alpha else 0):
            added = about[_PENALTY, j] = alpha * _variance(about, j, standardize)
            matrix[0, j, j], matrix[1, j, j] = plus(matrix[0, j, j], matrix[1, j, j], added, 0.0)
        freedom = states[group, ROWS]
        for j in range(terms):
            if stop[0]:
                return
            _eliminate(matrix, about, j, fit_intercept or j > 0)
            freedom -= about[_PIVOT, j] > 0
        unexplained = matrix[0, terms, terms]
        for j in range(terms):
            value = out[group, TERMS + j] = 0.0 - (matrix[0, terms, j] + matrix[1, terms, j])
            unexplained -= about[_PENALTY, j] * value * value
        out[group, R2], out[group, FREEDOM] = _r2(unexplained, about[_SPREAD, terms]), freedom
        variance = max(unexplained, 0.0) / freedom if freedom > 0 else math.nan
        for k in range(out.shape[1] - TERMS - terms):
            share = 1 / about[_PIVOT, k] if about[_PIVOT, k] else math.nan
            for j in range(k + 1, terms):
                if about[_PIVOT, j]:
                    share += matrix[0, j, k] * matrix[0, j, k] / about[_PIVOT, j]
            out[group, TERMS + terms + k] = math.sqrt(variance * share)


@kernel
def solve_sparse(
    states: np.ndarray,
    first: int,
    last: int,
    width: int,
    l1: float,
    l2: float,
    standardize: bool,
    fit_intercept: bool,
    sweeps: int,
    tolerance: float,
    stop: np.ndarray,
    out: np.ndarray,
) -> None:
    terms, step = width + 1, (width + 1 + LANES) & -LANES
    matrix, about = np.zeros((2, terms + 1, step)), np.zeros((_FIGURES, terms + 1))
    for group in range(first, last):
        _unpack(address_of(states) + 8 * group * states.shape[1], matrix, about)
        _eliminate(matrix, about, 0, fit_intercept)
        weight = about[_SQUARES, 0]
        for j in range(1, terms):
            variance = _variance(about, j, standardize)
            is_constant = fit_intercept and not about[_SPREAD, j]
            matrix[0, j, j] = 0.0 if is_constant else matrix[0, j, j] + l2 * weight * variance
            about[_PENALTY, j] = l1 * weight * math.sqrt(variance)
            about[_GRADIENT, j], out[group, TERMS + j] = -matrix[0, terms, j], 0.0
        hessian, unexplained = address_of(matrix) + 8 * (step + 1), matrix[0, terms, terms]
        penalties = address_of(about) + 8 * (_PENALTY * (terms + 1) + 1)
        gradient = address_of(about) + 8 * (_GRADIENT * (terms + 1) + 1)
        point = address_of(out) + 8 * (group * out.shape[1] + TERMS + 1)
        enough, left, converged = tolerance * tolerance * abs(unexplained), sweeps, False
        while left and not converged and not stop[0]:
            now = min(left, max(64, width // 8))
            converged = minimise(hessian, step, width, penalties, point, gradient, now, enough)
            left -= now
        intercept = 0.0 - matrix[0, terms, 0]
        for j in range(1, terms):
            value = out[group, TERMS + j]
            intercept += value * matrix[0, j, 0]
            penalised = l2 * weight * _variance(about, j, standardize) * value
            unexplained += value * (about[_GRADIENT, j] - matrix[0, terms, j] - penalised)
        out[group, R2], out[group, CONVERGED] = _r2(unexplained, about[_SPREAD, terms]), converged
        out[group, TERMS] = intercept
