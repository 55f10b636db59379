"""Exponentially weighted averages and deviations."""

import datetime as dt
import math
from typing import Annotated

import numpy as np

from ..arrays import read_only
from ..errors import OptionError
from ..jit import inlined_part, kernel
from ..memory import doubles, multiply_add, words
from ..options import Between
from ..rows import Rows, row_function
from ..ticks.words import HIGHEST, LOWEST, as_double, as_word, empty

Span = Annotated[float, Between(1)] | None
Alpha = Annotated[float, Between(1e-15, 1)] | None
HalfLife = Annotated[float, Between(1e-15)] | dt.timedelta | None

_STARTED, _MEAN, _VARIANCE, _UNSHARED, _TIME = range(5)
# Whether it has started, and its value, which is NaN until then.
_Average = tuple[bool, float]
# In units of 1 / alpha rows, for the 53 bits of a double.
_STEPS_TO_FORGET = 37


@row_function()
def ema(
    x: Rows, *, span: Span = None, alpha: Alpha = None, half_life: HalfLife = None
) -> np.ndarray:
    """The exponential moving average, which starts at the first value.

    Each value moves it by the share `alpha`. Give that, or `span` (alpha is 2 / (span + 1)), or
    the `half_life` in rows or as an interval of time. A NULL repeats the average and does not
    age it. This is pandas' `ewm(adjust=False, ignore_na=True).mean()`.

    Example:
        SELECT sym, date, ema(close, span := 20) OVER (PARTITION BY sym ORDER BY date) FROM daily
    """
    return _weighted("ema", x, span, alpha, half_life)


@row_function()
def ewm_std(
    x: Rows, *, span: Span = None, alpha: Alpha = None, half_life: HalfLife = None
) -> np.ndarray:
    """The standard deviation under the weights of `ema`, corrected for bias as pandas does.

    Example:
        SELECT sym, date,
               ewm_std(close, half_life := INTERVAL 7 DAY) OVER (PARTITION BY sym ORDER BY date)
        FROM daily
    """
    return _weighted("ewm_std", x, span, alpha, half_life)


def _weighted(name: str, x: Rows, span: Span, alpha: Alpha, half_life: HalfLife) -> np.ndarray:
    if (span, alpha, half_life).count(None) != 2:
        raise OptionError(f"{name} takes exactly one of span, alpha and half_life")
    times, rate = read_only(np.empty(0, np.int64)), 0.0
    if isinstance(half_life, dt.timedelta):
        if x.times is None or x.times.tick is None:
            raise OptionError(f"{name}: a half_life in time needs rows ordered by a date or time")
        times, rate = x.times.ticks, math.log(2) * x.times.tick / (half_life.total_seconds() * 1e9)
    elif half_life:
        alpha = -math.expm1(-math.log(2) / half_life)
    out, share = empty(len(x.values), np.float64), alpha or 2 / ((span or 1) + 1)
    if name == "ema" and not rate:
        _average(x.values, x.offsets, share, x.states, out)
    else:
        _moments(x.values, x.offsets, share, times, rate, name == "ema", x.states, out)
    return out


@inlined_part
def _moved(average: _Average, value: float, alpha: float) -> _Average:
    started, mean = average
    if math.isnan(value):
        return average
    moves = started and alpha < 1 and mean != value
    return True, multiply_add(1 - alpha, mean, alpha * value) if moves else value


@kernel
def _average(
    values: np.ndarray, offsets: np.ndarray, alpha: float, states: np.ndarray, out: np.ndarray
) -> None:
    """Each step has to wait for the one before, so the thirds of a long series take turns.

    The later two start afresh. They are then done again from the true average, until that gives
    the same bits, as it soon does since an average forgets its start.
    """
    x, result = doubles(values.ctypes.data), doubles(out.ctypes.data)
    for group in range(len(offsets) - 1):
        start, stop = offsets[group], offsets[group + 1]
        share = (stop - start) // 3 if (stop - start) * alpha > 6 * _STEPS_TO_FORGET else 0
        started = states[group, _STARTED] > 0
        a = started, states[group, _MEAN] if started else math.nan
        b = c = False, math.nan
        for row in range(start, start + share):
            a, b = _moved(a, x[row], alpha), _moved(b, x[row + share], alpha)
            c = _moved(c, x[row + 2 * share], alpha)
            result[row], result[row + share], result[row + 2 * share] = a[1], b[1], c[1]
        for first, at_end in ((start + share, b), (start + 2 * share, c)):
            for row in range(first, first + share):
                a = _moved(a, x[row], alpha)
                if as_word(a[1]) == as_word(result[row]) and not math.isnan(a[1]):
                    a = at_end
                    break
                result[row] = a[1]
        for row in range(start + 3 * share, stop):
            a = _moved(a, x[row], alpha)
            result[row] = a[1]
        states[group, _STARTED], states[group, _MEAN] = a


@kernel
def _moments(
    values: np.ndarray,
    offsets: np.ndarray,
    alpha: float,
    times: np.ndarray,
    rate: float,
    wants_mean: bool,
    states: np.ndarray,
    out: np.ndarray,
) -> None:
    """`unshared` is 1 less the sum of the squared weights, which corrects the variance's bias."""
    x, result = doubles(values.ctypes.data), doubles(out.ctypes.data)
    time = words(times.ctypes.data)
    for group in range(len(offsets) - 1):
        state = states[group]
        started, mean, variance = state[_STARTED] > 0, state[_MEAN], state[_VARIANCE]
        unshared, before = state[_UNSHARED], as_word(state[_TIME])
        for row in range(offsets[group], offsets[group + 1]):
            now = time[row] if rate else 0
            if not math.isnan(x[row]) and LOWEST < now < HIGHEST:
                share = -math.expm1(-rate * (now - before)) if rate else alpha
                if not started or share == 1:
                    mean, variance, unshared = x[row], 0.0, 0.0
                elif share:
                    step = x[row] - mean
                    mean = (1 - share) * mean + share * x[row] if step else mean
                    variance = (1 - share) * (variance + share * step * step)
                    unshared = (1 - share) * ((1 - share) * unshared + 2 * share)
                started, before = True, now
            value = mean if wants_mean else math.sqrt(variance / unshared)
            result[row] = value if started else math.nan
        state[_STARTED], state[_MEAN], state[_VARIANCE] = started, mean, variance
        state[_UNSHARED], state[_TIME] = unshared, as_double(before)
