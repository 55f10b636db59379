import numpy as np
import pandas as pd
import pytest
from arch.unitroot import VarianceRatio
from frames import daily_prices
from scipy import special, stats
from scipy.signal import fftconvolve, lfilter

import splaydb
from splaydb.series import diff, dominant_period, frac_diff, half_life, hurst, variance_ratio


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_variance_ratio_agrees(x, **options):
    theirs = VarianceRatio(x, **options)
    expected = [theirs.stat, theirs.pvalue, theirs.vr, theirs.nobs]
    np.testing.assert_allclose(variance_ratio(x, **options), expected, rtol=1e-9, atol=1e-10)


def test_variance_ratio_agrees_with_arch_on_real_prices(data):
    for prices in daily_prices(data).values():
        assert_variance_ratio_agrees(np.log(prices))
        assert_variance_ratio_agrees(prices, lags=21)


@pytest.mark.parametrize("trend", ["n", "c"])
@pytest.mark.parametrize("robust", [True, False])
def test_variance_ratio_with_each_option(trend, robust):
    for n, lags in [(10, 8), (300, 2), (5000, 64)]:
        assert_variance_ratio_agrees(
            (noise(n) + 0.1).cumsum(), lags=lags, trend=trend, robust=robust
        )


def test_variance_ratio_keeps_its_size_across_gaps():
    walks = np.where(noise(1000, 1000, seed=1) > 1.3, np.nan, noise(1000, 1000).cumsum(1))
    pvalues = [result.pvalue for result in variance_ratio.each(walks, lags=4)]
    assert stats.kstest(pvalues, "uniform").statistic < 0.05


def test_hurst_and_half_life_follow_their_definitions():
    x = pd.Series(lfilter([1], [1, -0.9], noise(500)) + 7)
    x[[0, 30, 31, 200]] = np.nan
    lags = np.arange(1, 13)
    slope = np.polyfit(np.log(lags), np.log([x.diff(k).std(ddof=0) for k in lags]), 1)[0]
    assert hurst(x, lags=12) == pytest.approx(slope)
    pairs = pd.concat([x.shift(), x], axis=1).dropna().to_numpy()
    assert half_life(x) == pytest.approx(np.log(0.5) / np.log(np.polyfit(*pairs.T, 1)[0]))


@pytest.mark.parametrize("exponent", [0.3, 0.5, 0.7])
def test_hurst_finds_the_exponent_of_fractional_brownian_motion(exponent):
    k = np.abs(np.arange(-(2**15), 2**15))
    covariance = sum(w * np.abs(k + s) ** (2 * exponent) for s, w in [(-1, 1), (0, -2), (1, 1)])
    root = np.sqrt(np.abs(np.fft.rfft(covariance)))
    path = np.fft.irfft(root * np.fft.rfft(noise(len(k))))[: 2**15].cumsum()
    assert hurst(path) == pytest.approx(exponent, abs=0.02)


def test_half_life_of_a_decay_and_of_growth():
    t = np.arange(60)
    assert half_life(3 + 0.5 ** (t / 7)) == pytest.approx(7)
    assert half_life(1.1**t) == np.inf


@pytest.mark.parametrize("d", [0.2, 0.5, 1.4])
def test_frac_diff_is_the_binomial_filter(d):
    x, lags = noise(3000).cumsum(), np.arange(51)
    expected = fftconvolve(x, (-1.0) ** lags * special.binom(d, lags))[:3000]
    x[100] = expected[:50] = expected[100:151] = np.nan
    np.testing.assert_allclose(frac_diff(x, d=d, n=50), expected, atol=1e-11)
    np.testing.assert_array_equal(frac_diff(x[:1777], d=d), frac_diff(x, d=d)[:1777])


def test_frac_diff_of_a_whole_order():
    x = noise(50)
    np.testing.assert_array_equal(frac_diff(x, d=0), x)
    np.testing.assert_allclose(frac_diff(x, d=2), diff(x, n=2))
    assert np.isnan(frac_diff(x, d=0.5)).all()


@pytest.mark.parametrize("period", [2, 3, 7, 12, 29.53, 365.25])
def test_dominant_period_of_a_wave_on_a_trend(period):
    t = np.arange(3000)
    x = np.cos(2 * np.pi * t / period) + 0.01 * t + 0.5 * noise(3000)
    x[::37] = np.nan
    found, variance = dominant_period(x), 1 if period == 2 else 0.5
    assert found.period == pytest.approx(period, rel=0.1 * period / 3000)
    assert found.strength == pytest.approx(variance / (variance + 0.25), abs=0.05)


@pytest.mark.parametrize("period", [4, 5, 7, 12, 24])
def test_dominant_period_of_spikes_is_not_a_harmonic(period):
    many = [(np.arange(n) % period == 1) + 0.02 * noise(n) for n in range(200, 600, 13)]
    assert {round(found.period) for found in dominant_period.each(many)} == {period}


def test_dominant_period_within_bounds():
    t = np.arange(1000)
    x = np.sin(2 * np.pi * t / 50) + 0.3 * np.sin(2 * np.pi * t / 7)
    assert dominant_period(x, max_period=30).period == pytest.approx(7, abs=0.01)
    assert dominant_period(noise(1000)).strength < 0.03
    assert dominant_period.each([x], min_period=501) == [None]
    with pytest.raises(splaydb.OptionError, match="below min_period"):
        dominant_period(x, min_period=9, max_period=8)
