import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from frames import daily_prices
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.tsa import stattools

import splaydb
from splaydb.series import acf, adf, sparkline, vwap


def walk(n, seed=0):
    return 50 + np.random.default_rng(seed).normal(size=n).cumsum()


def assert_adf_agrees(ours, x, **options):
    theirs = stattools.adfuller(x, result_object=False, **options)
    assert (ours.lags, ours.nobs) == theirs[2:4]
    expected = [*theirs[:2], *theirs[4].values()]
    np.testing.assert_allclose([*ours[:2], *ours[4:]], expected, rtol=0, atol=1e-8)


def test_adf_and_acf_agree_with_statsmodels_on_real_prices(data):
    for prices in daily_prices(data).values():
        for x in (prices, np.diff(np.log(prices))):
            assert_adf_agrees(adf(x), x)
            np.testing.assert_allclose(acf(x), stattools.acf(x), rtol=0, atol=1e-12)


@pytest.mark.parametrize("trend", ["n", "c", "ct", "ctt"])
@pytest.mark.parametrize("n", [15, 41, 500])
def test_adf_with_every_trend_and_lag_rule(trend, n):
    noise = np.random.default_rng(n).normal(size=n + 2)
    x = (noise[2:] + 0.8 * noise[:-2]).cumsum() + 0.3 * np.arange(n)
    for rule in ("aic", "bic", "t-stat"):
        assert_adf_agrees(adf(x, trend=trend, autolag=rule), x, regression=trend, autolag=rule)
    assert_adf_agrees(adf(x, trend=trend, max_lags=2), x, regression=trend, maxlag=2)
    for lags in (0, 3):
        assert_adf_agrees(
            adf(x, trend=trend, lags=lags), x, regression=trend, maxlag=lags, autolag=None
        )


@pytest.mark.parametrize("lags", [0, 1, 4])
def test_adf_leaves_out_rows_that_touch_a_null(lags):
    x = pd.Series(walk(300))
    x[[0, 1, 40, 43, 44, 120, 299]] = np.nan
    change = x.diff()
    design = pd.concat([x.shift(), *[change.shift(k + 1) for k in range(lags)]], axis=1)
    fit = sm.OLS(change.to_numpy(), sm.add_constant(design.to_numpy()), missing="drop").fit()
    result = adf(x, lags=lags)
    assert (result.statistic, result.nobs) == (pytest.approx(fit.tvalues[1], abs=1e-9), fit.nobs)


def test_adf_keeps_half_of_the_rows_of_a_series_with_many_nulls():
    x = walk(3000)
    x[::10] = np.nan
    assert adf(x).nobs >= 1200


@pytest.mark.parametrize("lags", [0, 2])
def test_adf_on_nearly_deterministic_series(lags):
    t, noise = np.arange(500), np.random.default_rng(0).normal(size=500)
    for x, trend in [
        (1.035**t + noise, "c"),
        (t**2 + 0.01 * noise, "ctt"),
        (np.append(1e8, noise), "c"),
    ]:
        expected = stattools.adfuller(x, lags, trend, None, result_object=False)[0]
        assert adf(x, lags=lags, trend=trend).statistic == pytest.approx(expected, rel=1e-5)


def test_white_noise_is_stationary_and_a_walk_is_not():
    assert adf(np.diff(walk(1000))).pvalue < 0.01 < 0.1 < adf(walk(1000)).pvalue


@pytest.mark.parametrize(
    "x",
    [
        *(5 + 3 * np.arange(n) for n in (40, 41, 60)),
        1e9 + 0.1 * np.arange(100),
        [2.5] * 30,
        np.sin(np.arange(100)),
        np.sin(0.1 * np.arange(1000)),
        1.01 ** np.arange(300),
        np.arange(50) ** 2,
        [1, 2] * 40,
        [],
        [1, 2, 4],
        [None] * 30,
        [*walk(50), np.inf],
    ],
)
def test_adf_makes_no_p_value_of_rounding_noise(x):
    with pytest.raises(splaydb.DataError, match="adf is undefined"):
        adf(x)
    assert adf.each([x, walk(99)]) == [None, adf(walk(99))]


@pytest.mark.parametrize("change", [lambda x: x + 1e9, lambda x: x * 1e200, lambda x: x * 1e-200])
def test_statistics_ignore_offset_and_scale(change):
    x = np.round(walk(500) * 1024) / 1024
    np.testing.assert_allclose(adf(change(x)), adf(x), rtol=1e-9)
    np.testing.assert_allclose(acf(change(x)), acf(x), rtol=1e-9)


def test_acf_keeps_a_null_in_place():
    expected = [1, -1 / 34, 5 / 17]
    np.testing.assert_allclose(acf([1, 3, None, 2, 6, 4, 8], lags=2), expected)
    np.testing.assert_allclose(acf([np.nan, 1, 3, None, 2, 6, 4, 8, None], lags=2), expected)


def test_acf_of_a_sine_at_long_lags():
    result = acf(np.sin(2 * np.pi * 0.2 * np.linspace(0, 20, 10_000)), lags=2500)
    np.testing.assert_allclose(result[[1250, 2500]], [-0.875, 0.750], atol=5e-4)


def test_acf_is_undefined_for_short_flat_and_infinite_series():
    assert acf.each([[1, 2, 3], [0.1] * 9, [], [1, np.inf, 2, 3, 4]], lags=3) == [None] * 4


def test_many_series_at_once_give_what_each_gives_alone():
    many = [walk(n, seed=n) for n in range(2000, 2040)]
    assert adf.each(many) == [adf(x) for x in many]
    np.testing.assert_array_equal(acf.each(many, lags=200), [acf(x, lags=200) for x in many])


@pytest.mark.parametrize(
    ("x", "drawn"),
    [
        ([0, 0, 0], "▅▅▅"),
        ([7], "▅"),
        ([], ""),
        ([None, 1, None, 9], "\u2008▁\u2008█"),
        ([-np.inf, 1, 2, np.inf], "▁▁██"),
        ([-1e308, 0, 1e308], "▁▅█"),
    ],
)
def test_sparkline_edges(x, drawn):
    assert sparkline(x) == drawn


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, unique=True))
def test_sparkline_follows_the_binning_rule(x):
    levels = [min(7, int(8 * ((value - min(x)) / (max(x) - min(x))))) for value in x]
    assert sparkline(x) == "".join(chr(0x2581 + level) for level in levels)


def test_vwap_leaves_out_incomplete_rows():
    assert vwap([10, 20, None, 99], size=[1, 3, 5, np.nan]) == 17.5
    assert np.isnan(vwap([10], [0]))
    with pytest.raises(splaydb.DataError, match="differ in length"):
        vwap([1, 2], [1])


@pytest.mark.parametrize(
    "convert",
    [
        pl.Series,
        pd.Series,
        lambda x: pd.Series(x, dtype="Int64"),
        lambda x: pl.Series(x).cast(pl.Decimal(9, 2)),
        lambda x: pl.Series(x).to_arrow(),
        lambda x: np.ma.masked_equal([v or 0 for v in x], 0),
        lambda x: np.array([x, x], float).T[:, 0],
    ],
)
def test_any_kind_of_series(convert):
    assert sparkline(convert([1, None, 9])) == "▁\u2008█"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: acf(x, lag=3), "no option 'lag'. Did you mean 'lags'"),
        (lambda x: acf(x, lags=-1), "lags must be a whole number from 0"),
        (lambda x: acf(x, lags=1.5), "not 1.5"),
        (lambda x: acf(x, lags=True), "not True"),
        (lambda x: adf(x, trend="x"), "one of 'n', 'c', 'ct', 'ctt'"),
        (lambda x: adf(x, lags=1, max_lags=2), "not both"),
        (lambda x: adf(["1", "2"]), "must hold numbers"),
        (lambda x: adf(np.ones((9, 2))), r"shape \(9, 2\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(splaydb.Error, match=message):
        call(walk(50))


def test_functions_look_like_functions():
    assert list(inspect.signature(acf).parameters) == ["x", "lags"]
    assert pickle.loads(pickle.dumps(adf)) is adf
