"""The functions of `splaydb.series` that give a value per row, against pandas or naive ones."""

import datetime as dt
import math

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest

import splaydb
from splaydb import series

ROWS = 120
SECONDS = np.random.default_rng(0).choice([0, 0, 1, 1, 2, 9], ROWS).cumsum()
TIMES = np.datetime64("2024-01-02", "ns") + SECONDS * np.timedelta64(1, "s")
WINDOWS = [1, 2, 7, 1000, dt.timedelta(0), dt.timedelta(seconds=3), dt.timedelta(days=1)]


def prices(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(4, 40, ROWS) / 4
    x[rng.random(ROWS) < 0.2] = x[:2] = x[50:60] = np.nan
    x[80:90] = 3
    return x


X, Y = prices(1), prices(2)


def assert_close(result, expected):
    assert isinstance(result, np.ndarray)
    assert result.dtype == np.float64
    np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-9)


def framed(window):
    """The options that go with a window, and the rows in each frame."""
    if isinstance(window, int):
        return {}, naive.frames(ROWS, rows=window)
    return {"time": TIMES}, naive.frames(ROWS, times=SECONDS, span=window.total_seconds())


@pytest.mark.parametrize("name", ["ema", "ewm_std"])
@pytest.mark.parametrize("option", [{"span": 20}, {"alpha": 0.3}, {"half_life": 2.5}], ids=str)
def test_exponential_weights_agree_with_pandas(name, option):
    assert_close(getattr(series, name)(X, **option), getattr(naive, name)(X, **option))


@pytest.mark.parametrize(
    "times",
    [TIMES, TIMES.astype("M8[ms]"), pl.Series(TIMES).dt.replace_time_zone("UTC"), pd.Series(TIMES)],
    ids=["ns", "ms", "zoned", "pandas"],
)
def test_a_half_life_in_time(times):
    result = series.ema(X, half_life=dt.timedelta(seconds=4), time=times)
    assert_close(result, naive.ema_in_time(X, SECONDS, 4))


@pytest.mark.parametrize("name", ["diff", "returns", "log_returns", "lag", "lead"])
@pytest.mark.parametrize("options", [{}, {"n": 2}, {"n": 5}], ids=str)
def test_steps(name, options):
    for x in (X, X[2:5]):
        assert_close(getattr(series, name)(x, **options), getattr(naive, name)(x, **options))


def test_the_difference_of_big_integers_is_exact():
    assert_close(series.diff(np.array([2**62, 2**62 + 1, 2**62 - 2])), [np.nan, 1, -3])


@pytest.mark.parametrize("name", ["zscore", "drawdown", "forward_fill"])
@pytest.mark.parametrize("window", [None, *WINDOWS], ids=str)
def test_functions_that_honour_a_window(name, window):
    options, frames = ({}, naive.frames(ROWS)) if window is None else framed(window)
    if window is not None:
        options["window"] = window
    # Only the last of equal times has no later row to fill from.
    rows = [name != "forward_fill" or frame[-1] == row for row, frame in enumerate(frames)]
    expected = naive.floats(getattr(naive, name)(X, frames))
    assert_close(getattr(series, name)(X, **options)[rows], expected[rows])


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_rolling_statistics(window):
    options, frames = framed(window)
    windows = [pd.Series(X[rows]) for rows in frames]
    for name in ["count", "mean", "min", "max", "var", "std", "median"]:
        expected = [getattr(each.dropna(), name)() for each in windows]
        assert_close(getattr(series, f"rolling_{name}")(X, window, **options), expected)
    assert_close(series.rolling_sum(X, window, **options), [w.sum(min_count=1) for w in windows])
    expected = [each.quantile(0.9) for each in windows]
    assert_close(series.rolling_quantile(X, window, quantile=0.9, **options), expected)


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_rolling_statistics_of_pairs(window):
    def statistics(rows):
        pairs = np.array([Y[rows], X[rows]])
        pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
        (yy, xy), (_, xx) = np.cov(pairs) if pairs.shape[1] > 1 else np.full((2, 2), np.nan)
        with np.errstate(invalid="ignore"):
            return xy, xy / np.sqrt(xx * yy), xy / xx

    options, frames = framed(window)
    expected = np.transpose([statistics(rows) for rows in frames])
    for name, values in zip(["cov", "corr", "slope"], expected, strict=True):
        assert_close(getattr(series, f"rolling_{name}")(Y, X, window, **options), values)


@pytest.mark.parametrize("name", ["sum", "min", "max"])
def test_running_totals_skip_missing_values(name):
    expected = getattr(pd.Series(X).expanding(min_periods=1), name)()
    assert_close(getattr(series, f"cum_{name}")(X), expected)


def test_huge_and_infinite_values_leave_the_window():
    x = [3, 4e16, 7, 1, 4, 4, 4]
    assert series.rolling_std(x, 3)[-3:] == pytest.approx([3, math.sqrt(3), 0], rel=1e-12, abs=0)
    assert series.rolling_mean(x, 3)[-3:].tolist() == [4, 3, 4]
    assert series.rolling_std([1e-9, 2e-9, 4e-9], 3)[-1] == pytest.approx(1.527525e-9, abs=1e-15)
    means = series.rolling_mean([1, np.inf, -np.inf, 2, 4, np.nan, 6, 8], 2)
    assert_close(means, [1, np.inf, np.nan, -np.inf, 3, 4, 6, 7])


def test_twap_and_ohlc():
    assert series.twap(X, time=TIMES) == pytest.approx(naive.twap(X, SECONDS))
    assert series.twap([1, 2, None], time=TIMES[[5, 5, -1]]) == 2
    bar = series.ohlc(X)
    assert (bar.open, bar.high, bar.low, bar.close) == naive.ohlc(X)


@pytest.mark.parametrize(
    "kind", [list, pl.Series, pd.Series, lambda x: pd.Series(x, dtype="Int64")]
)
def test_any_kind_of_series(kind):
    assert_close(series.ema(kind([None, 2, None, 8, 4]), alpha=0.5), [np.nan, 2, 2, 5, 4.5])


def test_a_strided_read_only_array_and_an_empty_one():
    x = np.arange(6.0)[::-2]
    x.flags.writeable = False
    assert_close(series.rolling_mean(x, 2), [5, 4, 2])
    for result in [series.rolling_median([], 3), series.ema([], span=2), series.diff([])]:
        assert_close(result, [])


@pytest.mark.parametrize(
    ("name", "options", "named"),
    [
        ("ema", {}, "span"),
        ("ema", {"span": 2, "alpha": 0.5}, "alpha"),
        ("ema", {"alpha": 0}, "alpha"),
        ("ema", {"half_life": dt.timedelta(seconds=1)}, "time"),
        ("rolling_mean", {"window": 0}, "window"),
        ("rolling_mean", {"window": dt.timedelta(seconds=1)}, "time"),
        ("rolling_mean", {"window": dt.timedelta(seconds=1), "time": TIMES[:5]}, "time|length"),
        ("rolling_mean", {"window": dt.timedelta(seconds=1), "time": TIMES[::-1]}, "time|order"),
        ("rolling_quantile", {"window": 3, "quantile": 1.5}, "quantile"),
        ("returns", {"n": -1}, "n"),
    ],
)
def test_a_mistake_is_named(name, options, named):
    with pytest.raises(splaydb.Error, match=named):
        getattr(series, name)(X, **options)
