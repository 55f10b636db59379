"""Series for the tests of forecasts."""

import numpy as np
import polars as pl
from scipy.signal import lfilter


def arma(n, ar=(), ma=(), seed=0):
    noise = np.random.default_rng(seed).normal(size=n + 200)
    return lfilter([1, *ma], [1, *np.negative(ar)], noise)[200:]


def seasonal(n, period=4, seed=0):
    """A wandering level with a drift, a slowly changing season, and noise."""
    rng = np.random.default_rng(seed)
    season = 4 * np.sin(np.arange(period) * 2 * np.pi / period + 1)
    seasons = season + rng.normal(0, 0.3, (n // period + 1, period)).cumsum(axis=0)
    return 50 + rng.normal(0.2, 0.5, n).cumsum() + seasons.ravel()[:n] + rng.normal(0, 0.7, n)


def garch(n, omega=0.05, alpha=0.1, beta=0.85, seed=0):
    returns, variance = np.random.default_rng(seed).normal(size=n), 1.0
    for t in range(n):
        returns[t] *= variance**0.5
        variance = omega + alpha * returns[t] ** 2 + beta * variance
    return returns + 0.05


def with_gaps(x, *places):
    x = np.array(x)
    x[list(places)] = np.nan
    return x


def closes(data, symbol):
    path = data / "djia" / "daily" / f"{symbol}_2006-01-01_to_2018-01-01.csv.gz"
    return pl.read_csv(path)["Close"].to_numpy()
