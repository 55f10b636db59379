"""Losses of a score against a target, and penalties on weights.

A loss is chosen by its code. The parts are free of calls and branches, so a loop over rows
vectorises if the code is a constant.
"""

import math

import numpy as np

from ..jit import inlined_part, part
from ..memory import doubles, multiply_add

# SQUARED is half the squared error, and SQUARED_SIGMOID the same of the score's sigmoid. For LOG
# and PERCEPTRON the target is 0 or 1. CROSS_ENTROPY takes a score for each class: see `softmax`.
SQUARED, LOG, SQUARED_SIGMOID, PERCEPTRON, CROSS_ENTROPY = range(5)

_EXP_SERIES = np.array([1 / math.factorial(k) for k in range(13, 1, -1)])
_ATANH_SERIES = np.array([2 / k for k in range(33, 1, -2)])
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_UNDERFLOW = -708.0
# Added to a whole number, it leaves that number's biased exponent in the lowest bits.
_TO_EXPONENT = 2.0**52 + 1023
_FRACTION, _BITS_OF_1, _BITS_OF_2_TO_52 = 2**52 - 1, 1023 << 52, (1023 + 52) << 52


@inlined_part
def power_series(factors: np.ndarray, count: int, x: float) -> float:
    """From the highest power down, two terms at a time, so that each waits for half as many."""
    total, square = multiply_add(factors[0], x, factors[1]), x * x
    for k in range(2, count, 2):
        total = multiply_add(total, square, multiply_add(factors[k], x, factors[k + 1]))
    return total


@inlined_part
def decay(x: float) -> float:
    """exp(-|x|), several times quicker than the C library's when it vectorises."""
    x = -abs(x)
    twos = np.floor(x * (1 / math.log(2.0)) + 0.5)
    rest = multiply_add(twos, -_LOG_2_LOW, multiply_add(twos, -_LOG_2_HIGH, x))
    total = multiply_add(multiply_add(power_series(_EXP_SERIES, 12, rest), rest, 1.0), rest, 1.0)
    bits = np.float64(twos + _TO_EXPONENT).view(np.int64) << 52
    result = total * np.int64(bits).view(np.float64)
    return 0.0 if x < _UNDERFLOW else result


@inlined_part
def _log_one_plus(x: float) -> float:
    """For x from 0 to 1."""
    ratio = x / (2.0 + x)
    return multiply_add(power_series(_ATANH_SERIES, 16, ratio * ratio), ratio * ratio, 2.0) * ratio


@inlined_part
def logarithm(x: float) -> float:
    """For finite x of 0 or more, to within about 1e-16 when small. That of 0 is -709."""
    bits = np.float64(x).view(np.int64)
    twos = np.int64(bits >> 52 | _BITS_OF_2_TO_52).view(np.float64) - _TO_EXPONENT
    rest = np.int64(bits & _FRACTION | _BITS_OF_1).view(np.float64)
    return multiply_add(twos, math.log(2.0), _log_one_plus(rest - 1.0)) + (x - x)


@inlined_part
def sigmoid(score: float) -> float:
    small = decay(score)
    return (1.0 if score >= 0 else small) * (1.0 / (1.0 + small))


@inlined_part
def loss_value(loss: int, score: float, target: float) -> float:
    if loss == LOG:
        return ((1.0 if score >= 0 else 0.0) - target) * score + _log_one_plus(decay(score))
    if loss == PERCEPTRON:
        return max(0.0, (1.0 - 2.0 * target) * score)
    error = (sigmoid(score) if loss == SQUARED_SIGMOID else score) - target
    return 0.5 * error * error


@inlined_part
def loss_gradient(loss: int, score: float, target: float) -> float:
    """The derivative by the score."""
    if loss == LOG:
        # sigmoid(score) - target, which would lose all its digits near 1.
        small = decay(score)
        tail = small * (1.0 / (1.0 + small))
        return (1.0 - target) - tail if score >= 0 else tail - target
    if loss == PERCEPTRON:
        return 1.0 - 2.0 * target if (1.0 - 2.0 * target) * score >= 0 else 0.0
    if loss == SQUARED_SIGMOID:
        return (sigmoid(score) - target) * _sigmoid_slope(score)
    return score - target


@inlined_part
def loss_hessian(loss: int, score: float, target: float) -> float:
    """The second derivative by the score, for SQUARED and LOG."""
    return _sigmoid_slope(score) if loss == LOG else 1.0


@inlined_part
def _sigmoid_slope(score: float) -> float:
    small = decay(score)
    share = 1.0 / (1.0 + small)
    return small * share * share


@part
def softmax(scores: int, classes: int, step: int) -> float:
    """Turn the doubles at `scores`, `step` apart, into probabilities p. Gives log Σ exp(score).

    The cross-entropy is that less the true class's score. Its gradient is p less 1 for the true
    class, and the diagonal of its Hessian is p·(1 - p).
    """
    values, highest, total = doubles(scores), -math.inf, 0.0
    for k in range(classes):
        highest = max(highest, values[k * step])
    for k in range(classes):
        values[k * step] = math.exp(values[k * step] - highest)
        total += values[k * step]
    for k in range(classes):
        values[k * step] /= total
    return highest + math.log(total)


@inlined_part
def penalty(weight: float, l1: float, l2: float) -> float:
    return l1 * abs(weight) + 0.5 * l2 * weight * weight


@inlined_part
def shrunk(value: float, by: float) -> float:
    """The step that an L1 penalty takes: towards zero, and exactly to it if that is near."""
    return value - by if value > by else value + by if value < -by else value - value
