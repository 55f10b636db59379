"""Our series functions, written slowly and plainly. A missing value is None or NaN."""

import math
import statistics
from itertools import pairwise

import numpy as np
import pandas as pd


def is_present(value):
    return value is not None and value == value


def present(values):
    return [value for value in values if is_present(value)]


def floats(values):
    return np.array([math.nan if value is None else float(value) for value in values])


def frames(count, rows=None, times=None, span=None):
    """The rows in each row's frame: the last `rows`, those in [t - span, t], or all so far."""
    if span is not None:
        return [[j for j, t in enumerate(times) if now - span <= t <= now] for now in times]
    return [range(max(0, i + 1 - (rows or count)), i + 1) for i in range(count)]


def _ewm(x, **option):
    option = {name.replace("_", ""): value for name, value in option.items()}
    return pd.Series(floats(x)).ewm(adjust=False, ignore_na=True, **option)


def ema(x, **option):
    return _ewm(x, **option).mean().to_numpy()


def ewm_std(x, **option):
    return _ewm(x, **option).std().to_numpy()


def ema_in_time(x, times, half_life):
    averages, average, then = [], None, None
    for value, now in zip(floats(x), times, strict=True):
        if is_present(value):
            if average is None:
                average = value
            else:
                average += (1 - 2 ** ((then - now) / half_life)) * (value - average)
            then = now
        averages.append(average)
    return floats(averages)


def lag(x, n=1):
    return pd.Series(floats(x)).shift(n).to_numpy()


def lead(x, n=1):
    return lag(x, -n)


def diff(x, n=1):
    return floats(x) if n == 0 else diff(floats(x) - lag(x), n - 1)


def returns(x, n=1):
    return floats(x) / lag(x, n) - 1


def log_returns(x, n=1):
    return np.log(floats(x) / lag(x, n))


def zscore(x, frames):
    def score(value, window):
        spread = statistics.stdev(window) if len(window) > 1 else 0
        return (value - statistics.mean(window)) / spread if spread else None

    x = floats(x).tolist()
    return floats(score(x[i], present(x[j] for j in rows)) for i, rows in enumerate(frames))


def drawdown(x, frames):
    x = floats(x)
    return x / floats(max(present(x[j] for j in rows), default=None) for rows in frames) - 1


def forward_fill(x, frames):
    return [[None, *present(x[j] for j in rows)][-1] for rows in frames]


def twap(prices, times):
    ticks = [(float(p), t) for p, t in zip(prices, times, strict=True) if is_present(p)]
    if not ticks:
        return None
    if ticks[0][1] == ticks[-1][1]:
        return ticks[-1][0]
    area = sum(price * (until - since) for (price, since), (_, until) in pairwise(ticks))
    return area / (ticks[-1][1] - ticks[0][1])


def ohlc(prices):
    x = present(prices)
    return (x[0], max(x), min(x), x[-1]) if x else (None,) * 4
