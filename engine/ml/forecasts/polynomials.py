"""Polynomials in the lag, which lead with 1 and hold `lanes`, and an ARMA model's covariances."""

import math

from ...jit import part
from .lanes import Lanes, spread


@part
def step_up(polynomial: Lanes, order: int) -> None:
    """Levinson's step, by the reflection coefficient at `order`."""
    for i in range(1, order // 2 + 1):
        low, high = polynomial[i], polynomial[order - i]
        polynomial[i] = low + polynomial[order] * high
        polynomial[order - i] = high + polynomial[order] * low


@part
def multiply(polynomial: Lanes, degree: int, factor: Lanes, order: int, lag: int) -> None:
    for i in range(degree, 0, -1):
        for j in range(1, min(order, i // lag) + 1):
            polynomial[i] += factor[j] * polynomial[i - j * lag]


@part
def stationary(
    ar: Lanes, p: int, ma: Lanes, q: int, states: int, spare: Lanes, cross: Lanes
) -> Lanes:
    """The variance of the first error, and in `cross` its covariances with the later states."""
    # Places in `spare`, after a polynomial: the autocovariances without the MA part, and with it.
    pure, mixed = states + 2, 3 * (states + 2)
    for i in range(p + 1):
        spare[i] = ar[i]
    spare[pure] = spread(1.0)
    for order in range(p, 0, -1):
        reflection = spare[order]
        # Through a root, so that it is NaN if rounding has left the stationary region.
        root = math.sqrt(1.0 - reflection * reflection)
        growth = 1.0 / (root * root)
        spare[pure] *= growth
        for i in range(1, order // 2 + 1):
            low, high = spare[i], spare[order - i]
            spare[i] = (low - reflection * high) * growth
            spare[order - i] = (high - reflection * low) * growth
    for lag in range(1, states + q + 1):
        if lag <= p:
            step_up(spare, lag)
        for i in range(1, min(lag, p) + 1):
            spare[pure + lag] -= spare[i] * spare[pure + lag - i]
    for shift in range(-q, q + 1):
        weight = spread(0.0)
        for i in range(q + 1 - abs(shift)):
            weight += ma[i] * ma[i + abs(shift)]
        for lag in range(states + 1):
            spare[mixed + lag] += weight * spare[pure + abs(lag + shift)]
    for i in range(states):
        for j in range(min(i + 1, p) + 1):
            cross[i] += ar[j] * spare[mixed + i + 1 - j]
    return spare[mixed]
