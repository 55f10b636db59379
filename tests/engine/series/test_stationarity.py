import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from arch.unitroot import PhillipsPerron
from frames import daily_prices
from scipy.signal import lfilter
from statsmodels.tsa import stattools
from statsmodels.tsa.adfvalues import mackinnoncrit, mackinnonp

import splaydb
from splaydb.series import adf, kpss, ndiffs, phillips_perron, stationarity

pytestmark = pytest.mark.filterwarnings("ignore:The test statistic is outside")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def generated():
    for n in (25, 200, 3000):
        for memory in (-0.6, 0, 0.9, 1):
            yield lfilter([1], [1, -memory], noise(n, seed=n)) + 3


def assert_kpss_agrees(x, trend, lags=None):
    ours = kpss(x, trend=trend, lags=lags)
    theirs = stattools.kpss(x, trend, "auto" if lags is None else lags, result_object=False)
    expected = [*theirs[:3], len(x), *(theirs[3][level] for level in ("1%", "5%", "10%"))]
    np.testing.assert_allclose(ours, expected, rtol=1e-9)


def assert_phillips_perron_agrees(x, **options):
    ours, theirs = phillips_perron(x, **options), PhillipsPerron(x, **options)
    assert (ours.lags, ours.nobs) == (theirs.lags, theirs.nobs)
    assert ours.statistic == pytest.approx(theirs.stat, abs=1e-8)
    # We have MacKinnon's tables, as statsmodels does. arch simulated its own.
    assert ours.pvalue == pytest.approx(mackinnonp(theirs.stat, theirs.trend), abs=1e-8)
    np.testing.assert_allclose(ours[4:], mackinnoncrit(1, theirs.trend, theirs.nobs))
    assert ours.pvalue == pytest.approx(theirs.pvalue, abs=0.01)


def test_the_tests_agree_with_their_oracles_on_real_prices(data):
    for prices in daily_prices(data).values():
        returns = np.diff(np.log(prices))
        for x in (prices, returns):
            assert_kpss_agrees(x, "c")
            assert_kpss_agrees(x, "ct")
            assert_phillips_perron_agrees(x)
        assert stationarity(returns)[:2] == ("stationary", 0)
        assert stationarity(np.log(prices))[:2] == ("non-stationary", 1)


@pytest.mark.parametrize("lags", [None, 0, 7])
def test_the_tests_agree_with_their_oracles_on_generated_series(lags):
    for x in generated():
        for trend in ("c", "ct"):
            assert_kpss_agrees(x, trend, lags)
        for trend in ("n", "c", "ct"):
            assert_phillips_perron_agrees(x, trend=trend, lags=lags)


def with_gaps(x):
    x = pd.Series(x)
    x[[0, 1, 40, 43, 44, 120, len(x) - 1]] = np.nan
    return x


def bartlett(residuals, lags):
    products = [(residuals * residuals.shift(k)).sum() for k in range(lags + 1)]
    return 2 * np.dot(products, 1 - np.arange(lags + 1) / (lags + 1)) - products[0]


def test_kpss_keeps_a_null_in_place():
    x = with_gaps(noise(300).cumsum())
    residuals = sm.OLS(x, sm.add_constant(x.index), missing="drop").fit().resid.reindex(x.index)
    expected = (residuals.cumsum() ** 2).sum() / x.count() / bartlett(residuals, 6)
    result = kpss(x, trend="ct", lags=6)
    assert (result.statistic, result.nobs) == (pytest.approx(expected), x.count())


def test_phillips_perron_leaves_out_rows_that_touch_a_null():
    x = with_gaps(noise(300).cumsum())
    fit = sm.OLS(x.diff(), sm.add_constant(x.shift().rename("level")), missing="drop").fit()
    short, long = fit.ssr / fit.nobs, bartlett(fit.resid.reindex(x.index), 6) / fit.nobs
    correction = (long - short) * fit.nobs * fit.bse["level"] / (2 * np.sqrt(long * fit.scale))
    expected = np.sqrt(short / long) * fit.tvalues["level"] - correction
    assert phillips_perron(x, lags=6).statistic == pytest.approx(expected)


@pytest.mark.parametrize("trend", ["n", "c", "ct", "ctt"])
def test_adf_chooses_its_lag_across_gaps(trend):
    x = with_gaps(lfilter([1], [1, -0.4, -0.3], noise(400)).cumsum())
    chosen = adf(x, trend=trend)
    columns = [x.shift(), *(x.diff().shift(k + 1) for k in range(chosen.lags))]
    terms = np.vander(x.index / 400, ["n", "c", "ct", "ctt"].index(trend))
    fit = sm.OLS(x.diff().to_numpy(), np.column_stack([*columns, terms]), missing="drop").fit()
    assert chosen.lags >= 2
    assert (chosen.statistic, chosen.nobs) == (pytest.approx(fit.tvalues[0], abs=1e-9), fit.nobs)


def test_adf_is_accurate_beside_a_huge_last_change():
    x = np.append(noise(500), 1e8)
    expected = stattools.adfuller(x, 3, "n", None, result_object=False)[0]
    assert adf(x, lags=3, trend="n").statistic == pytest.approx(expected, rel=1e-7)


def test_a_series_long_enough_to_be_shared_among_threads():
    x = lfilter([1], [1, -0.4, -0.3], noise(300_000)).cumsum()
    expected = stattools.adfuller(x, 3, result_object=False)
    np.testing.assert_allclose(adf(x, max_lags=3)[:4], expected[:4], rtol=1e-8)
    assert adf.each([x[:99], x, x * np.nan, x]) == [adf(x[:99]), adf(x), None, adf(x)]
    assert_kpss_agrees(x, "c")


@pytest.mark.parametrize("trend", ["n", "c", "ct", "ctt"])
def test_a_long_series_with_gaps_where_its_pieces_meet(trend):
    x = pd.Series(lfilter([1], [1, -0.4, -0.3], noise(2**18 + 1) + 0.01).cumsum())
    x[[5, 2**17 - 1, 2**17 + 2]] = np.nan
    columns = [x.shift(), x.diff().shift(1), x.diff().shift(2)]
    terms = np.vander(x.index / len(x), ["n", "c", "ct", "ctt"].index(trend))
    fit = sm.OLS(x.diff().to_numpy(), np.column_stack([*columns, terms]), missing="drop").fit()
    found = adf(x, trend=trend, autolag="bic", max_lags=13)
    assert (found.lags, found.nobs) == (2, fit.nobs)
    assert found.statistic == pytest.approx(fit.tvalues[0], abs=1e-7)


def share_of(verdict, differences, many):
    return np.mean([found[:2] == (verdict, differences) for found in stationarity.each(many)])


def test_verdicts_on_series_whose_kind_is_known():
    shocks, t = noise(300, 1000), np.arange(1000)
    assert share_of("stationary", 0, shocks) >= 0.99
    assert share_of("stationary", 0, lfilter([1], [1, -0.8], shocks)) >= 0.98
    assert share_of("trend-stationary", 1, shocks + 0.01 * t) >= 0.98
    assert share_of("non-stationary", 1, shocks.cumsum(1)) >= 0.93
    assert share_of("stationary", 0, shocks.cumsum(1)) <= 0.03
    assert share_of("non-stationary", 2, shocks.cumsum(1).cumsum(1)) >= 0.93
    assert share_of("stationary", 0, shocks + (t > 500)) == 0


def test_stationarity_gives_the_p_values_behind_it():
    x = noise(500).cumsum()
    expected = [test(x, trend=trend).pvalue for trend in ("c", "ct") for test in (adf, kpss)]
    assert list(stationarity(x)[2:]) == expected
    assert stationarity(x, max_d=0).differences == 0


@pytest.mark.parametrize("test", ["kpss", "adf", "pp"])
def test_ndiffs(test):
    x, t = noise(600, seed=1), np.arange(200)
    many = [x, x.cumsum(), x.cumsum().cumsum(), [2.5] * 30, 1e9 + 0.1 * t, 0.1 * t**2]
    assert ndiffs.each(many, test=test, max_d=3) == [0, 1, 2, 0, 1, 2]
    assert ndiffs.each(many, test=test, max_d=1, alpha=0.01) == [0, 1, 1, 0, 1, 1]
    assert ndiffs.each([[], [1, 2], [None] * 9, [*x, np.inf]], test=test) == [None] * 4


@pytest.mark.parametrize("x", [5 + 3 * np.arange(41), 1e9 + 0.1 * np.arange(10**5), [2.5] * 30, []])
def test_no_p_value_is_made_of_rounding_noise(x):
    for test in (phillips_perron, stationarity, lambda x: kpss(x, trend="ct")):
        with pytest.raises(splaydb.DataError, match="is undefined"):
            test(x)


def test_prices_are_differenced_once(db, data):
    db.load("daily", str(data / "djia/daily/*.csv.gz"), time="Date", by="Name")
    orders = db.sql("""
        SELECT DISTINCT ndiffs(close), ndiffs(ln(close)), stationarity(close).differences,
               fit_arima(close, p := 0, q := 0).d
        FROM daily GROUP BY name""")
    assert orders.rows() == [(1, 1, 1, 1)]


def test_a_second_difference_is_for_a_slope_that_wanders_far():
    shocks = noise(300, 1000)
    assert set(ndiffs.each((shocks + np.linspace(0, 0.5, 1000)).cumsum(1))) == {1}
    slopes = shocks + 0.3 * noise(300, 1000, seed=1).cumsum(1)
    assert np.mean(np.equal(ndiffs.each(slopes.cumsum(1)), 2)) >= 0.95
