"""Minimising a quadratic plus an L1 penalty: the lasso, and each step of Newton's method.

Every argument is the address of doubles. `hessian` is symmetric, with its rows `step` apart, and
`gradient` is the quadratic's at `point`. The two move together. `l1` has each weight's penalty.
"""

import math

import numpy as np

from ...jit import part
from ...memory import address_of, doubles
from ...numerics import cholesky, substitute_back
from ..losses import shrunk

_SWEEPS_BETWEEN_SOLVES = 8


@part
def minimise(
    hessian: int,
    step: int,
    size: int,
    l1: int,
    point: int,
    gradient: int,
    sweeps: int,
    enough: float,
) -> bool:
    """Coordinate descent, until no weight's move gains more than `enough`. Whether it got there.

    Descent crawls where features are correlated, so the weights that it has found to be other
    than zero are solved for from time to time.
    """
    x = doubles(point)
    for sweep in range(1, sweeps + 1):
        gain = 0.0
        for j in range(size):
            curvature = doubles(hessian)[j * step + j]
            if curvature > 0:
                best = shrunk(x[j] - doubles(gradient)[j] / curvature, doubles(l1)[j] / curvature)
                gain = max(gain, curvature * (best - x[j]) * (best - x[j]))
                _move(hessian, step, size, point, gradient, j, best)
        if gain <= enough:
            return True
        if sweep % max(_SWEEPS_BETWEEN_SOLVES, size // 8) == 0:
            for _ in range(_SWEEPS_BETWEEN_SOLVES):
                if solve_active(hessian, step, size, l1, point, gradient):
                    break
    return False


@part
def _move(
    hessian: int, step: int, size: int, point: int, gradient: int, j: int, value: float
) -> None:
    change, doubles(point)[j] = value - doubles(point)[j], value
    for k in range(size if change else 0):
        doubles(gradient)[k] += change * doubles(hessian)[j * step + k]


@part
def solve_active(hessian: int, step: int, size: int, l1: int, point: int, gradient: int) -> bool:
    """Go to the minimum over the free and the non-zero weights, or until one would change sign."""
    x, active, count = doubles(point), np.empty(size, np.int64), 0
    for j in range(size):
        if x[j] != 0 or doubles(l1)[j] == 0:
            active[count] = j
            count += 1
    # Factoring the gradient as a last row does the forward substitution.
    factor = np.empty((count + 1, count + 1))
    for i in range(count):
        j = active[i]
        for k in range(i + 1):
            factor[i, k] = doubles(hessian)[j * step + active[k]]
        factor[count, i] = -doubles(gradient)[j] - math.copysign(doubles(l1)[j], x[j])
    factor[count, count] = 0.0
    cholesky(factor)
    substitute_back(factor, doubles(address_of(factor) + 8 * count * (count + 1)), count)
    share, stopper = 1.0, -1
    for i in range(count - 1, -1, -1):
        j, change = active[i], factor[count, i]
        if doubles(l1)[j] > 0 and (x[j] + share * change) * x[j] < 0:
            share, stopper = -x[j] / change, j
    for i in range(count):
        j = active[i]
        value = 0.0 if j == stopper else x[j] + share * factor[count, i]
        _move(hessian, step, size, point, gradient, j, value)
    return stopper < 0
