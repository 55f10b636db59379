import numpy as np
import pytest
from forecast_series import arma, closes, seasonal, with_gaps
from numpy.testing import assert_allclose
from statsmodels.tsa.statespace.sarimax import SARIMAX

from splaydb.engine.errors import DataError, OptionError
from splaydb.ml import ARIMA

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels", "ignore:::.*test_arima")


def oracle(model, x):
    """statsmodels' model of the same orders, and our estimates as its parameters."""
    orders = model.seasonal_p_, model.seasonal_d_, model.seasonal_q_, model.period_
    theirs = SARIMAX(
        x,
        order=(model.p_, model.d_, model.q_),
        seasonal_order=orders,
        trend="c" if model.mean_ else "n",
        use_exact_diffuse=True,
    )
    intercept = model.mean_ * (1 - model.ar_.sum()) * (1 - model.seasonal_ar_.sum())
    coefficients = *model.ar_, *model.ma_, *model.seasonal_ar_, *model.seasonal_ma_
    return theirs, np.array([*[intercept] * bool(model.mean_), *coefficients, model.sigma2_])


def scored(result):
    """The log likelihood without the values that only settle the differencing."""
    diffuse = result.filter_results.forecasts_error_diffuse_cov
    return result.llf if diffuse is None else result.llf_obs[diffuse[0, 0] < 1e-8].sum()


def sarima(p, d, q, seasonal_p, seasonal_d, seasonal_q, period):
    return ARIMA(p, d, q, seasonal_p, seasonal_d, seasonal_q, period)


WALK = 100 + (0.3 + arma(200, [0.5], [0.3])).cumsum()
CASES = {
    "noise": (ARIMA(0, 0, 0), arma(50) + 3),
    "walk": (ARIMA(0, 1, 0), WALK),
    "ar": (ARIMA(3, 0, 0), arma(150, [0.5, -0.3, 0.4]) + 10),
    "ma": (ARIMA(0, 0, 3), arma(150, [], [0.5, -0.3, 0.4])),
    "arma": (ARIMA(2, 0, 1), arma(300, [1.2, -0.5], [0.6]) - 5),
    "no constant": (ARIMA(1, 0, 0, constant=False), arma(100, [0.5]) + 2),
    "drift": (ARIMA(1, 1, 1, constant=True), WALK),
    "twice": (ARIMA(1, 2, 1), WALK.cumsum() / 10),
    "too often": (ARIMA(0, 1, 1), arma(80)),
    "airline": (sarima(0, 1, 1, 0, 1, 1, 12), seasonal(96, 12)),
    "every term": (sarima(1, 0, 1, 1, 1, 1, 4), seasonal(120)),
    "gaps": (ARIMA(2, 0, 1), with_gaps(arma(200, [1.2, -0.5], [0.6]), 1, 50, 51, 52, 198)),
    "gaps in a walk": (ARIMA(1, 1, 1, constant=True), with_gaps(WALK, 1, 90, 91, 198)),
    "gaps in seasons": (sarima(1, 1, 0, 0, 1, 1, 4), with_gaps(seasonal(100), 2, 4, 6, 40, 97)),
}


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_statsmodels(name):
    model, x = CASES[name]
    theirs, estimates = oracle(model.fit(x), x)
    result = theirs.filter(estimates, cov_type="none")
    assert model.converged_
    assert model.log_likelihood_ == pytest.approx(scored(result), abs=1e-4)
    assert model.aic_ == pytest.approx(2 * len(estimates) - 2 * model.log_likelihood_)
    ours, expected = model.forecast(30, level=0.9), result.get_forecast(30)
    assert ours["step"].to_list() == list(range(1, 31))
    assert_allclose(ours["value"], expected.predicted_mean, rtol=1e-6, atol=1e-6)
    assert_allclose(ours["lower", "upper"], expected.conf_int(alpha=0.1), rtol=1e-6, atol=1e-5)
    assert model.log_likelihood_ > scored(theirs.fit(disp=False, cov_type="none")) - 1e-4


@pytest.mark.parametrize(("symbol", "orders"), [("KO", (2, 1, 2)), ("IBM", (1, 0, 1))])
def test_prices_get_a_likelihood_at_least_as_high(data, symbol, orders):
    x = closes(data, symbol)
    model = ARIMA(*orders).fit(x)
    theirs, estimates = oracle(model, x)
    assert model.log_likelihood_ == pytest.approx(scored(theirs.filter(estimates)), abs=1e-4)
    assert model.log_likelihood_ > scored(theirs.fit(disp=False, cov_type="none")) - 1e-4


def test_orders_are_found():
    many = [arma(600, [0.6, -0.5]), arma(600, [], [0.7]).cumsum(), (arma(600) + 0.5).cumsum()]
    ar, integrated, drifting = ARIMA().fit_each(many)
    assert (ar.p_, ar.d_, ar.q_) == (2, 0, 0)
    assert (integrated.d_, integrated.mean_) == (1, 0)
    assert integrated.aicc_ <= ARIMA(0, 1, 1).fit(many[1]).aicc_ + 1e-6
    assert drifting.d_ == 1
    assert drifting.mean_ == pytest.approx(0.5, abs=0.1)
    partly = ARIMA(p=1, d=0, constant=False).fit(many[0])
    assert (partly.p_, partly.mean_) == (1, 0)
    assert partly.q_ > 0


def test_a_season_is_differenced_only_if_it_is_strong():
    x = seasonal(156, 12)
    strong, none = ARIMA(period=12).fit_each([x[:-12], arma(144).cumsum()])
    assert (strong.seasonal_d_, none.seasonal_d_) == (1, 0)
    assert np.abs(strong.forecast(12)["value"].to_numpy() - x[-12:]).mean() < 2


def test_noise_seldom_gets_roots_that_cancel():
    models = ARIMA(d=0).fit_each([arma(300, seed=seed) for seed in range(20)])
    assert sum(model.p_ + model.q_ <= 1 for model in models) >= 12


def test_a_search_on_filled_gaps_ends_with_the_exact_fit():
    x = with_gaps(seasonal(220, 12), 3, 50, 51, 52, 215)
    found = ARIMA(period=12).fit(x)
    theirs, estimates = oracle(found, x)
    assert found.log_likelihood_ == pytest.approx(scored(theirs.filter(estimates)), abs=1e-3)
    orders = found.p_, found.d_, found.q_, found.seasonal_p_, found.seasonal_d_, found.seasonal_q_
    exact = ARIMA(*orders, 12, bool(found.mean_)).fit(x)
    assert found.log_likelihood_ == pytest.approx(exact.log_likelihood_, abs=1e-3)


def test_a_line_goes_on():
    for model in ARIMA(), ARIMA(0, 2, 0), ARIMA(1, 1, 0, constant=True):
        assert_allclose(model.fit(5 + 3 * np.arange(40)).forecast(2)["value"], [125, 128])


def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(DataError, match="too short"):
        ARIMA(2, 1, 2).fit(arma(7))
    with pytest.raises(OptionError, match="need a period"):
        ARIMA(seasonal_q=1).fit(WALK)
    with pytest.raises(OptionError, match="reach back 1,095"):
        ARIMA(seasonal_q=3, period=365).fit(WALK)
