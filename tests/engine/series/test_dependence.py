import re

import numpy as np
import pytest
from frames import daily_prices
from scipy import stats
from scipy.signal import lfilter
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa import stattools

import splaydb
from splaydb.series import acf, acf_bands, ccf, ljung_box, pacf, pacf_bands


def persistent(n, seed=0):
    return lfilter([1], [1, -0.5, 0.3], np.random.default_rng(seed).normal(size=n))


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-10)


def assert_all_agree(x):
    for function, bands, theirs in [
        (acf, acf_bands, stattools.acf(x, alpha=0.1, result_object=True)),
        (pacf, pacf_bands, stattools.pacf(x, method="ywm", alpha=0.1)),
    ]:
        rows = bands(x, level=0.9)
        assert rows["lag"].to_list() == list(range(len(theirs[0])))
        assert_close(function(x), theirs[0])
        assert_close(rows.drop("lag").to_numpy(), np.column_stack([theirs[0], theirs[1]]))
    tested = acorr_ljungbox(x, model_df=1)
    assert_close(ljung_box(x, model_df=1), [*tested.iloc[-1], len(tested)])


def test_agreement_with_statsmodels_on_real_prices(data):
    for prices in daily_prices(data).values():
        assert_all_agree(prices)
        assert_all_agree(np.diff(np.log(prices)))


@pytest.mark.parametrize("n", [11, 40, 2049, 5000])
def test_agreement_with_statsmodels_on_generated_series(n):
    assert_all_agree(persistent(n))


@pytest.mark.parametrize(
    "name",
    ["Lew", "Lottery", "Mavro", "Michelso", "PiDigits", "NumAcc1", "NumAcc2", "NumAcc3", "NumAcc4"],
)
def test_certified_autocorrelations(data, name):
    text = (data / "nist" / f"{name}.dat").read_text()
    certified = float(re.findall(r"r\(1\):\s+(\S+)", text)[0])
    x = np.array(text.rpartition("---")[2].split(), float)
    # NumAcc4's decimals lose 9 digits on becoming doubles.
    assert acf(x, lags=1)[1] == pytest.approx(certified, abs=1e-10 if "Num" in name else 1e-13)


@pytest.mark.parametrize(
    ("n", "lags"),
    [(50, 49), (5000, 300), (5000, 4999), (70_000, 500), (300_000, 9), (300_000, 999)],
)
def test_every_way_of_summing_the_products(n, lags):
    x, y = persistent(n), np.roll(persistent(n), -3) + persistent(n, seed=1)
    assert_close(ccf(x, y, lags=lags), stattools.ccf(x, y, adjusted=False)[: lags + 1])
    assert ccf(x, y, lags=lags).argmax() == 3
    x[7::100] = np.nan
    assert_close(acf(x, lags=lags), stattools.acf(x, nlags=lags, missing="conservative"))
    found = acf.each([x, np.ones(n), np.append(x, np.inf), [np.nan, *x]], lags=lags)
    assert found[1:3] == [None, None]
    np.testing.assert_array_equal(found[0], found[3])


def test_ccf_drops_the_ends_at_which_either_series_is_null():
    x, y = persistent(50), persistent(50, seed=1)
    assert_close(ccf([9, *x, None], [None, *y, 9]), ccf(x, y))
    assert_close(ccf(x, x), acf(x))


def test_pacf_stays_between_minus_one_and_one():
    x = [1, 5, 1, 5, 1, 5, 1, 6, 2, 5]
    expected = [1, -0.851923, 0.309247, 0.260047, -0.139409]
    np.testing.assert_allclose(pacf(x, lags=4), expected, atol=1e-6)
    with pytest.raises(splaydb.DataError, match="fewer than two values for each lag"):
        pacf(x, lags=6)
    t = np.linspace(-12, 12, 400)
    assert np.nanmax(abs(pacf(t * np.exp(-(t**2)), lags=200))) <= 1


def test_ljung_box_keeps_its_size_when_many_values_are_null():
    rng = np.random.default_rng(0)
    many = np.where(rng.random((2000, 500)) < 0.3, np.nan, rng.normal(size=(2000, 500)))
    pvalues = [result.pvalue for result in ljung_box.each(many)]
    assert stats.kstest(pvalues, "uniform").statistic < 0.04


def test_ljung_box_needs_a_degree_of_freedom():
    with pytest.raises(splaydb.OptionError, match="more than model_df"):
        ljung_box(persistent(99), lags=2, model_df=2)
    assert ljung_box.each([persistent(10)], model_df=2) == [None]
