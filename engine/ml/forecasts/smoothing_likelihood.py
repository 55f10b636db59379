"""The recursions of exponential smoothing, and a first guess at their initial states.

A multiplicative season is held as its factors less 1, and the level as its distance from the
series' centre, so that both forms share their code and lose no digits far from zero.
"""

import math

import numpy as np

from ...jit import Callback, inlined_part, kernel
from ...memory import doubles
from .lanes import Lanes, folded, lanes, spread
from .optimiser import LENGTH, REPORTED, SETTINGS, report

# A job's settings. The period is 0 without a season, and the centre is 0 with additive errors.
# A point holds the angles of the weights, and then the initial states over their strides.
_TREND, _DAMPED, _PERIOD, _CENTRE, _STRIDE = range(SETTINGS, SETTINGS + 5)
# The workspace ends with the initial seasons, and then the last ones in the same order.
ALPHA, BETA, GAMMA, PHI, FIRST_LEVEL, FIRST_SLOPE, LEVEL, SLOPE, SEASONS = range(
    REPORTED, REPORTED + 9
)
# A slope's stride as a share of a level's.
SLOPE_STRIDE = 0.05
_LEAST_DAMPING, _MOST_DAMPING = 0.8, 0.98


@inlined_part
def _share(angle: Lanes) -> Lanes:
    return 0.5 + 0.5 * math.sin(angle)


@Callback
def likelihood(job: int, series: int, point: int, work: int, stop: int) -> None:
    settings, x, u, out = doubles(job), doubles(series), lanes(point, 0), lanes(work, 0)
    trend, damped, period = int(settings[_TREND]), int(settings[_DAMPED]), int(settings[_PERIOD])
    length, centre, stride = int(settings[LENGTH]), settings[_CENTRE], settings[_STRIDE]
    zero, one = spread(0.0), spread(1.0)
    alpha = _share(u[0])
    beta = alpha * _share(u[1]) if trend else zero
    phi = _LEAST_DAMPING + (_MOST_DAMPING - _LEAST_DAMPING) * _share(u[2]) if damped else one
    used = 1 + trend + damped
    gamma = (1.0 - alpha) * _share(u[used]) if period else zero
    used += period > 0
    level, slope = stride * u[used], SLOPE_STRIDE * stride * u[used + 1] if trend else zero
    out[ALPHA], out[BETA], out[GAMMA], out[PHI] = alpha, beta, gamma, phi
    out[FIRST_LEVEL], out[FIRST_SLOPE] = level, slope
    seasons, total = lanes(work, SEASONS + period), zero
    seasons[0] = zero
    for i in range(period):
        # They sum to zero, which fixes the last.
        effect = (stride / (centre or 1.0)) * u[used + 1 + trend + i] if i < period - 1 else total
        out[SEASONS + i] = seasons[i] = effect
        total -= effect

    squares, product, logs, phase, terms = zero, one, zero, 0, length
    for t in range(length):
        slope *= phi
        level += slope
        if math.isnan(x[t]):
            terms -= 1
        elif centre:
            factor, base = 1.0 + seasons[phase], level + centre
            error = x[t] - level - base * seasons[phase]
            size = base * factor * (1 / centre)
            squares += error * error / (size * size)
            product, logs = folded(product * size * size, logs)
            change = error / factor
            level += alpha * change
            slope += beta * change
            seasons[phase] += gamma * error / (level + centre)
        else:
            error = (x[t] - seasons[phase] if period else spread(x[t])) - level
            squares += error * error
            level += alpha * error
            slope += beta * error
            if period:
                seasons[phase] += gamma * error
        phase = phase + 1 if phase + 1 < period else 0
    out[LEVEL], out[SLOPE] = level, slope
    report(work, squares, logs + math.log(product), terms)


@kernel
def guess_states(values: np.ndarray, jobs: np.ndarray, window: int, out: np.ndarray) -> None:
    """A line and the seasons' mean distances from it, over each series' first `window` values.

    A row of `out` is the level, the slope and the seasons, in the units of the series.
    """
    for job in range(len(jobs)):
        start, length = int(jobs[job, 0]), min(int(jobs[job, LENGTH]), window)
        period, centre = max(int(jobs[job, _PERIOD]), 1), jobs[job, _CENTRE]
        rise, pairs = 0.0, 0
        for t in range(start + period, start + length if jobs[job, _TREND] else 0):
            change = values[t] - values[t - period]
            if not math.isnan(change):
                rise, pairs = rise + change, pairs + 1
        slope, level, seen = rise / (max(pairs, 1) * period), 0.0, 0
        for phase in range(period):
            total, count = 0.0, 0
            for t in range(phase, length, period):
                if not math.isnan(values[start + t]):
                    total, count = total + values[start + t] - slope * (t + 1), count + 1
            out[job, 2 + phase] = total / count
            if count:
                level, seen = level + total / count, seen + 1
        level /= seen
        # A factor is an effect over the level at the middle of the window.
        shrink = centre / (centre + level + slope * length / 2) if centre else 1.0
        for phase in range(period):
            effect = (out[job, 2 + phase] - level) * shrink
            out[job, 2 + phase] = 0.0 if math.isnan(effect) else effect
        out[job, 0], out[job, 1] = level, slope
