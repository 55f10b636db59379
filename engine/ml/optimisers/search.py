"""Newton's method and L-BFGS, which choose a direction and halve the step until the cost falls.

With an L1 penalty, Newton's step minimises the penalised quadratic, and L-BFGS keeps each step
within an orthant (OWL-QN). Both reach exact zeros.
"""

import math
from typing import Any

import numpy as np

from ...jit import Callback, part
from ...memory import copy_bytes, doubles
from ..losses import shrunk
from ..products import inner
from .quadratics import minimise, solve_active
from .runs import (
    CONVERGED,
    LBFGS,
    RUNNING,
    end_iteration,
    finish_gradient,
    penalty_at_point,
    run_at,
    vector,
)

# The last point that was accepted, and vectors that belong to it. Pairs of changes follow.
_BASE, _GRADIENT, _DIRECTION, _SPARE, _PAIRS = range(5)
_MEMORY = 10
NEWTON_VECTORS, LBFGS_VECTORS = _PAIRS, _PAIRS + 2 * _MEMORY

_ENOUGH_OF_THE_SLOPE, _SHORTEST = 1e-4, 1e-20
_PATIENCE = 3
# It keeps a step finite along a direction that the loss does not see.
_DAMPING = 1e-11
_SWEEPS = 200
# Separable classes have no minimum: the cost falls for ever.
NO_COST = 1e-14


@part
def _accepts(run: Any) -> bool:
    """Whether the point is a new base. If not, a nearer one is up next, or the run is over."""
    cost = run.loss_sum / run.total_weight + penalty_at_point(run)
    if run.iteration and not cost <= run.mark + _ENOUGH_OF_THE_SLOPE * run.length * run.slope:
        if run.length < _SHORTEST:
            run.status = CONVERGED
        _try(run, 0.5 * run.length if run.status == RUNNING else 0.0)
        return False
    finish_gradient(run, run.total_weight)
    end_iteration(run, cost, run.mark - cost, _PATIENCE)
    run.mark = cost
    return run.status == RUNNING


@part
def _try(run: Any, length: float) -> None:
    base, direction = doubles(vector(run, _BASE)), doubles(vector(run, _DIRECTION))
    keeps_signs, run.length = run.method == LBFGS and run.l1 > 0, length
    for i in range(run.size):
        value = base[i] + length * direction[i] if length else base[i]
        crosses = keeps_signs and doubles(run.penalised)[i] * value * base[i] < 0
        doubles(run.point)[i] = 0.0 if crosses else value


@Callback
def advance_newton(address: int) -> None:
    run = run_at(address)
    if not _accepts(run):
        return
    size, hessian, l1 = run.size, doubles(run.hessian), vector(run, _SPARE)
    share = 1 / run.total_weight
    for i in range(size):
        for j in range(i):
            hessian[j * size + i] = hessian[i * size + j] = hessian[i * size + j] * share
        diagonal = hessian[i * size + i] * share * (1 + _DAMPING)
        hessian[i * size + i] = diagonal + run.l2 * doubles(run.penalised)[i]
        doubles(l1)[i] = run.l1 * doubles(run.penalised)[i]
    copy_bytes(vector(run, _BASE), run.point, 8 * size)
    copy_bytes(vector(run, _GRADIENT), run.gradient, 8 * size)
    if run.l1:
        minimise(run.hessian, size, size, l1, run.point, run.gradient, _SWEEPS, 1e-20 * run.mark)
    else:
        solve_active(run.hessian, size, size, l1, run.point, run.gradient)
    run.slope, run.length = 0.0, 1.0
    for i in range(size):
        new, old = doubles(run.point)[i], doubles(vector(run, _BASE))[i]
        doubles(vector(run, _DIRECTION))[i] = new - old
        run.slope += doubles(vector(run, _GRADIENT))[i] * (new - old)
        run.slope += doubles(l1)[i] * (abs(new) - abs(old))
    # So near the minimum, the step just taken needs no check.
    if -run.slope <= run.tolerance * run.mark or run.mark < NO_COST:
        run.status = CONVERGED


@Callback
def advance_lbfgs(address: int) -> None:
    run = run_at(address)
    if not _accepts(run):
        return
    size, downhill, direction = run.size, vector(run, _SPARE), vector(run, _DIRECTION)
    if run.iteration > 1:
        _remember(run)
    copy_bytes(vector(run, _BASE), run.point, 8 * size)
    copy_bytes(vector(run, _GRADIENT), run.gradient, 8 * size)
    for i in range(size):
        value, slope = doubles(run.point)[i], doubles(run.gradient)[i]
        l1 = run.l1 * doubles(run.penalised)[i]
        doubles(downhill)[i] = -(slope + math.copysign(l1, value) if value else shrunk(slope, l1))
    copy_bytes(direction, downhill, 8 * size)
    if run.iteration == 1:
        run.curvature = math.sqrt(inner(downhill, downhill, size))
    _apply_inverse_hessian(run, direction)
    for i in range(size if run.l1 else 0):
        is_at_zero = doubles(run.penalised)[i] and not doubles(run.point)[i]
        if is_at_zero and doubles(direction)[i] * doubles(downhill)[i] <= 0:
            doubles(direction)[i] = 0.0
    run.slope = -inner(direction, downhill, size)
    if run.slope < 0:
        _try(run, 1.0)
    else:
        run.status = CONVERGED


@part
def _pair(run: Any, number: int) -> tuple[int, int]:
    """A change of the point, and that of the gradient."""
    first = _PAIRS + 2 * (number % _MEMORY)
    return vector(run, first), vector(run, first + 1)


@part
def _remember(run: Any) -> None:
    size, moved, turned = run.size, vector(run, _BASE), vector(run, _GRADIENT)
    for i in range(size):
        doubles(moved)[i] = doubles(run.point)[i] - doubles(moved)[i]
        change = doubles(run.gradient)[i] - doubles(turned)[i]
        # A weight that the penalty holds at zero says nothing about the others' curvature.
        doubles(turned)[i] = change if doubles(moved)[i] or not run.l1 else 0.0
    product = inner(moved, turned, size)
    if product > 0:
        run.curvature = inner(turned, turned, size) / product
        slots = _pair(run, run.pairs)
        copy_bytes(slots[0], moved, 8 * size)
        copy_bytes(slots[1], turned, 8 * size)
        run.pairs += 1
    else:
        # The cost curves downwards here, so the next step can be longer.
        run.curvature *= 0.25


@part
def _apply_inverse_hessian(run: Any, values: int) -> None:
    size, known = run.size, min(run.pairs, _MEMORY)
    shares, products = np.empty(_MEMORY), np.empty(_MEMORY)
    for back in range(known):
        moved, turned = _pair(run, run.pairs - 1 - back)
        products[back] = inner(moved, turned, size)
        shares[back] = inner(moved, values, size) / products[back]
        _add_scaled(values, turned, -shares[back], size)
    for i in range(size):
        doubles(values)[i] /= run.curvature
    for back in range(known - 1, -1, -1):
        moved, turned = _pair(run, run.pairs - 1 - back)
        _add_scaled(
            values, moved, shares[back] - inner(turned, values, size) / products[back], size
        )


@part
def _add_scaled(target: int, source: int, scale: float, size: int) -> None:
    for i in range(size):
        doubles(target)[i] += scale * doubles(source)[i]
