"""Exponentially weighted averages and deviations."""

import datetime as dt
import math
from typing import Annotated

import numpy as np

from ..arrays import read_only
from ..errors import OptionError
from ..jit import inlined_part, kernel, part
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
# On its way through the groups: its group, its row, the row where it next halts, and its average.
_Walker = tuple[int, int, int, _Average]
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
        _average(x.values, x.offsets, share, x.states.copy(), x.states, out)
    else:
        _moments(x.values, x.offsets, share, times, rate, name == "ema", x.states, out)
    return out


@inlined_part
def _towards(mean: float, value: float, alpha: float) -> float:
    """One comparison sees both a NaN and an equal value, which leave the mean exactly as it is."""
    moves = (mean < value) | (mean > value)
    return multiply_add(1 - alpha, mean, alpha * value) if moves else mean


@inlined_part
def _moved(average: _Average, value: float, alpha: float) -> _Average:
    if average[0] and alpha < 1:
        return True, _towards(average[1], value, alpha)
    return average if math.isnan(value) else (True, value)


@inlined_part
def _loaded(states: np.ndarray, group: int) -> _Average:
    started = states[group, _STARTED] > 0
    return started, states[group, _MEAN] if started else math.nan


@part
def _walker_near(row: int, offsets: np.ndarray, alpha: float, before: np.ndarray) -> _Walker:
    """It starts afresh in a group that is long enough to forget that, or else with the group."""
    group = 0
    while offsets[group + 1] <= row:
        group += 1
    if row > offsets[group] and (offsets[group + 1] - row) * alpha > 2 * _STEPS_TO_FORGET:
        return group, row, row, (False, math.nan)
    return group, offsets[group], offsets[group], _loaded(before, group)


@part
def _going_on(
    walker: _Walker, end: int, offsets: np.ndarray, before: np.ndarray, after: np.ndarray
) -> _Walker:
    """Into the next group that has rows if it has finished its own, unless it is at its `end`."""
    group, row, _, average = walker
    while row == offsets[group + 1]:
        after[group, _STARTED], after[group, _MEAN] = average
        if row == end:
            break
        group += 1
        average = _loaded(before, group)
    return group, row, min(offsets[group + 1], end), average


@kernel
def _average(
    values: np.ndarray,
    offsets: np.ndarray,
    alpha: float,
    before: np.ndarray,
    after: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each step has to wait for the one before, so three parts of the rows take turns.

    One that starts afresh is then done again from the true average, until that gives the same
    bits, as it soon does since an average forgets its start. `after` starts as a copy of `before`.
    """
    x, result = doubles(values.ctypes.data), doubles(out.ctypes.data)
    first, last = offsets[0], offsets[-1]
    if first == last:
        return
    a = _walker_near(first, offsets, alpha, before)
    b = _walker_near(first + (last - first) // 3, offsets, alpha, before)
    c = _walker_near(first + 2 * (last - first) // 3, offsets, alpha, before)
    c = b if c[1] < b[1] else c
    ends, count = (b[1], c[1], last), 1
    while count:
        a = _going_on(a, ends[0], offsets, before, after)
        b = _going_on(b, ends[1], offsets, before, after)
        c = _going_on(c, ends[2], offsets, before, after)
        count, i, j, k = min(a[2] - a[1], b[2] - b[1], c[2] - c[1]), a[1], b[1], c[1]
        p, q, r = a[3], b[3], c[3]
        done = 0
        while done < count and not (p[0] and q[0] and r[0] and alpha < 1):
            p, q = _moved(p, x[i + done], alpha), _moved(q, x[j + done], alpha)
            r = _moved(r, x[k + done], alpha)
            result[i + done], result[j + done], result[k + done] = p[1], q[1], r[1]
            done += 1
        u, v, w = p[1], q[1], r[1]
        for n in range(done, count):
            u, v = _towards(u, x[i + n], alpha), _towards(v, x[j + n], alpha)
            w = _towards(w, x[k + n], alpha)
            result[i + n], result[j + n], result[k + n] = u, v, w
        p, q, r = (p[0], u), (q[0], v), (r[0], w)
        a, b, c = (a[0], i + count, 0, p), (b[0], j + count, 0, q), (c[0], k + count, 0, r)
    # Each part ends alone, and is then mended from the `true` end of the one before.
    true, start = a, first
    for walker, end in ((a, ends[0]), (b, ends[1]), (c, ends[2])):
        group, row, stop, average = _going_on(walker, end, offsets, before, after)
        while row < end:
            for n in range(row, stop):
                average = _moved(average, x[n], alpha)
                result[n] = average[1]
            group, row, stop, average = _going_on(
                (group, stop, 0, average), end, offsets, before, after
            )
        own = group, row, stop, average
        if max(first, offsets[true[0]]) < start < offsets[true[0] + 1]:
            group, row, stop, average = _going_on(true, end, offsets, before, after)
            while row < stop:
                average = _moved(average, x[row], alpha)
                if as_word(average[1]) == as_word(result[row]) and not math.isnan(average[1]):
                    break
                result[row], row = average[1], row + 1
            if row == stop:
                mended = _going_on((group, row, 0, average), row, offsets, before, after)
                own = mended if row == end else own
        true, start = own, end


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
