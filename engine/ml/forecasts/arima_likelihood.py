"""The exact likelihood of a seasonal ARIMA model, by the Kalman filter on Harvey's form.

Polynomials in the lag lead with 1, so the autoregressive one holds minus the coefficients.
The next value is predicted by `intercept + state[0]`, and variances are in units of the noise's.
A series without gaps comes differenced, and costs a step of O(states). Any other keeps its
differencing in the state, so that no value is lost, and costs O(states²) after each gap.
"""

import math
from typing import NamedTuple

import numpy as np

from ...jit import Callback, inlined_part, part
from ...memory import doubles, uint8s
from .lanes import LANE_BYTES, Lanes, any_above, folded, lanes, spread
from .optimiser import LENGTH, REPORTED, SETTINGS, report
from .polynomials import multiply, stationary, step_up

# A job's settings: p, q, seasonal p and seasonal q, and then these. A point holds the angles of
# the partial autocorrelations of those four factors, and then any mean of the differences.
_PERIOD, _D, _SEASONAL_D, _STATES, _MEAN, _MEAN_STRIDE, _GENERAL = range(
    SETTINGS + 4, SETTINGS + 11
)
MOST_ORDER = 50
MEAN, INTERCEPT, _FACTORS = range(REPORTED, REPORTED + 3)
ARRAYS = _FACTORS + 4 * (MOST_ORDER + 1)
# The workspace goes on with arrays of one width. The last one is a square.
_WHOLE, _MA, _STATE, _UNCERTAINTY = range(4)
_SCRATCH = 8

_LARGEST_CORRELATION = 1 - 1e-7
# The variance of a value that is missing from those which differencing uses up.
_DIFFUSE = 1e7


class Layout(NamedTuple):
    """Where a workspace holds what, for a model with so many states."""

    states: int

    @property
    def width(self) -> int:
        return self.states + 2

    @property
    def kept(self) -> int:
        return ARRAYS + (_UNCERTAINTY + self.width) * self.width

    @property
    def room(self) -> int:
        return self.kept + _SCRATCH * self.width

    def arrays(self, workspaces: np.ndarray) -> tuple[np.ndarray, ...]:
        """The two whole polynomials, the state and its upper covariances."""
        rows, states = workspaces[:, ARRAYS:].reshape(len(workspaces), -1, self.width), self.states
        whole, ma = rows[:, _WHOLE, 1 : states + 1], rows[:, _MA, 1 : states + 1]
        square = rows[:, _UNCERTAINTY : _UNCERTAINTY + states, :states]
        return whole, ma, rows[:, _STATE, :states], square


def factors(workspaces: np.ndarray) -> np.ndarray:
    """By factor and job, the polynomial after its 1. What follows its order means nothing."""
    return workspaces[:, _FACTORS:ARRAYS].reshape(len(workspaces), 4, -1)[..., 1:].swapaxes(0, 1)


@inlined_part
def _array(work: int, states: int, index: int) -> Lanes:
    return lanes(work, ARRAYS + index * (states + 2))


@Callback
def likelihood(job: int, series: int, point: int, work: int, stop: int) -> None:
    settings, u, out = doubles(job), lanes(point, 0), lanes(work, 0)
    states, period, general = int(settings[_STATES]), int(settings[_PERIOD]), settings[_GENERAL] > 0
    width = states + 2
    scratch = work + LANE_BYTES * (ARRAYS + (_UNCERTAINTY + width) * width)
    for i in range((_UNCERTAINTY + (width if general else 0)) * width):
        out[ARRAYS + i] = spread(0.0)
    for i in range(_SCRATCH * width):
        lanes(scratch, 0)[i] = spread(0.0)
    ar, differencing, cross = lanes(scratch, 0), lanes(scratch, width), lanes(scratch, 2 * width)
    whole, ma = _array(work, states, _WHOLE), _array(work, states, _MA)
    ar[0] = ma[0] = whole[0] = differencing[0] = spread(1.0)
    used = 0
    for index in range(4):
        factor, order = (
            lanes(work, _FACTORS + index * (MOST_ORDER + 1)),
            int(settings[SETTINGS + index]),
        )
        for j in range(1, order + 1):
            factor[j] = -_LARGEST_CORRELATION * math.sin(u[used + j - 1])
            step_up(factor, j)
        multiply(ma if index % 2 else ar, states, factor, order, period if index > 1 else 1)
        used += order
    d, seasonal_d = int(settings[_D]), int(settings[_SEASONAL_D])
    for order in range(d + seasonal_d):
        lag = 1 if order < d else period
        for i in range(states, lag - 1, -1):
            differencing[i] -= differencing[i - lag]
    lost = d + period * seasonal_d
    for i in range(states + 1):
        whole[i] = ar[i]
    multiply(whole, states, differencing, lost, 1)

    stride, state, tail = settings[_MEAN_STRIDE], _array(work, states, _STATE), spread(0.0)
    out[MEAN] = settings[_MEAN] + (stride * u[used] if stride else tail)
    for i in range(states - 1, -1, -1):
        tail -= ar[i + 1]
        state[i] = out[MEAN] * tail
    out[INTERCEPT] = out[MEAN] * (1.0 - tail)

    p = int(settings[SETTINGS] + period * settings[SETTINGS + 2])
    q = int(settings[SETTINGS + 1] + period * settings[SETTINGS + 3])
    variance = stationary(ar, p, ma, q, states, lanes(scratch, 3 * width), cross)
    spare, length = lanes(scratch, 3 * width), int(settings[LENGTH])
    if general:
        _propagate(_array(work, states, _UNCERTAINTY), states, ar, ma, variance, cross, -1)
        unknown = _condition(series, lost, ar, differencing, work, states, variance, spare)
        vague = 1e-3 * _DIFFUSE * variance
        _filter(series + 8 * lost, length - lost, work, states, unknown, vague, cross, stop)
    else:
        _filter_complete(series, length, work, states, variance, cross, spare, stop)


@part
def _filter_complete(
    series: int,
    length: int,
    work: int,
    states: int,
    variance: Lanes,
    cross: Lanes,
    change: Lanes,
    stop: int,
) -> None:
    """Chandrasekhar's recursions, which follow only the covariance's change, of rank one."""
    x, intercept = doubles(series), lanes(work, 0)[INTERCEPT]
    whole, state = _array(work, states, _WHOLE), _array(work, states, _STATE)
    for i in range(states + 1):
        change[i] = cross[i] - whole[i + 1] * variance
    squares, product, logs, t = spread(0.0), spread(1.0), spread(0.0), 0
    while t < length and not uint8s(stop)[0]:
        precision, error = 1.0 / variance, x[t] - intercept - state[0]
        weighted, reflection = error * precision, change[0] * precision
        squares += error * weighted
        product *= variance
        variance -= reflection * change[0]
        for i in range(states):
            state[i] = state[i + 1] - whole[i + 1] * x[t] + cross[i] * weighted
            change[i] = change[i + 1] - reflection * cross[i]
            cross[i] -= reflection * change[i + 1]
        t += 1
        if t & 7 == 0:
            product, logs = folded(product, logs)
            size = spread(0.0)
            for i in range(states):
                size += change[i] * change[i]
            if not any_above(size, 1e-14):
                break
    for i in range(states):
        cross[i] /= variance
    squares += _filter_steady(series, t, length, work, states, cross)[0] / variance
    report(work, squares, logs + math.log(product) + (length - t) * math.log(variance), length)


@part
def _filter_steady(
    series: int, t: int, length: int, work: int, states: int, gain: Lanes
) -> tuple[Lanes, int]:
    """With a gain that has settled: the squared errors up to the next gap, and its place."""
    x, intercept, squares = doubles(series), lanes(work, 0)[INTERCEPT], spread(0.0)
    whole, state = _array(work, states, _WHOLE), _array(work, states, _STATE)
    # The first two states stay in registers, and most models have no more.
    first, second, third = state[0], state[1], state[2]
    ar1, ar2, gain1, gain2 = whole[1], whole[2], gain[0], gain[1]
    while t < length and not math.isnan(x[t]):
        value = x[t]
        error = (value - intercept) - first
        squares += error * error
        first, second = (
            (second - ar1 * value) + gain1 * error,
            (third - ar2 * value) + gain2 * error,
        )
        if states > 2:
            for i in range(2, states):
                state[i] = state[i + 1] - whole[i + 1] * value + gain[i] * error
            third = state[2]
        t += 1
    state[0], state[1] = first, second
    return squares, t


@part
def _propagate(
    square: Lanes, states: int, ar: Lanes, ma: Lanes, variance: Lanes, cross: Lanes, direction: int
) -> None:
    """Move the state's covariance, less the newest noise, past a value that is not seen.

    Each row reads the next, so going backwards gives the covariance that such a step keeps.
    """
    width = states + 2
    for row in range(states):
        i = row if direction > 0 else states - 1 - row
        through = ar[i + 1] * variance - cross[i]
        for j in range(i, states):
            added = ma[i + 1] * ma[j + 1] + through * ar[j + 1] - ar[i + 1] * cross[j]
            square[i * width + j] = square[(i + 1) * width + j + 1] + added


@part
def _condition(
    series: int,
    lost: int,
    ar: Lanes,
    differencing: Lanes,
    work: int,
    states: int,
    variance: Lanes,
    effect: Lanes,
) -> int:
    """Put into the state the values that differencing uses up, and count the missing ones."""
    state, square = _array(work, states, _STATE), _array(work, states, _UNCERTAINTY)
    x, value, unknown = doubles(series), 0.0, 0
    for t in range(lost):
        missing = math.isnan(x[t])
        value, unknown = value if missing else x[t], unknown + missing
        for i in range(states):
            effect[i] = spread(0.0)
            for lag in range(max(i - t, 0), i + 1):
                effect[i] -= ar[lag] * differencing[lost - t + i - lag]
            state[i] += value * effect[i]
        for i in range(states if missing else 0):
            for j in range(i, states):
                square[i * (states + 2) + j] += _DIFFUSE * variance * effect[i] * effect[j]
    return unknown


@part
def _filter(
    series: int,
    length: int,
    work: int,
    states: int,
    unknown: int,
    vague: Lanes,
    cross: Lanes,
    stop: int,
) -> None:
    """A value that only settles an `unknown` one has a `vague` prediction, and is not scored."""
    x, intercept, width = doubles(series), lanes(work, 0)[INTERCEPT], states + 2
    whole, ma = _array(work, states, _WHOLE), _array(work, states, _MA)
    state, square = _array(work, states, _STATE), _array(work, states, _UNCERTAINTY)
    squares, product, logs, t, terms = spread(0.0), spread(1.0), spread(0.0), 0, length
    while t < length and not uint8s(stop)[0]:
        variance, predicted, size = square[0] + 1.0, intercept + state[0], spread(0.0)
        for i in range(states):
            cross[i] = square[i + 1] + ma[i + 1]
            size += square[i * width + i]
        if math.isnan(x[t]):
            for i in range(states):
                state[i] = state[i + 1] - whole[i + 1] * predicted
            _propagate(square, states, whole, ma, variance, cross, 1)
            t, terms = t + 1, terms - 1
        elif not any_above(size, 1e-12):
            more, t = _filter_steady(series, t, length, work, states, cross)
            squares += more
        else:
            precision, error = 1.0 / variance, x[t] - predicted
            if unknown and any_above(variance, vague):
                unknown, terms = unknown - 1, terms - 1
            else:
                squares += error * error * precision
                product, logs = folded(product * variance, logs)
            for i in range(states):
                gain = cross[i] * precision
                state[i] = state[i + 1] - whole[i + 1] * x[t] + gain * error
                for j in range(i, states):
                    added = ma[i + 1] * ma[j + 1] - gain * cross[j]
                    square[i * width + j] = square[(i + 1) * width + j + 1] + added
            t += 1
    report(work, squares, logs + math.log(product), terms)
