import numpy as np
import pytest
from arch import arch_model
from forecast_series import arma, closes, garch, with_gaps
from numpy.testing import assert_allclose
from scipy.stats import norm

from splaydb.ml import GARCH


def check(x):
    model, theirs = GARCH().fit(x), arch_model(x, rescale=False)
    assert model.converged_
    assert model.log_likelihood_ > theirs.fit(disp="off").loglikelihood - 1e-5
    result = theirs.fix([model.mean_, model.omega_, model.alpha_, model.beta_])
    assert model.log_likelihood_ == pytest.approx(result.loglikelihood, abs=1e-6)
    assert (model.aic_, model.bic_) == pytest.approx((result.aic, result.bic))
    # To forecast, arch starts the variance again, from errors about the fitted mean.
    variances = result.forecast(horizon=20).variance.iloc[-1]
    assert_allclose(
        model.forecast(20)["value"] ** 2, variances, 1e-4 if model.beta_ > 0.99 else 1e-7
    )
    return model, result


@pytest.mark.parametrize("x", [garch(1000), garch(500, 0.5, 0.5, 0), garch(25_000), arma(500)])
def test_generated_returns_agree_with_arch(x):
    check(x)


@pytest.mark.parametrize("symbol", ["AAPL", "GS", "KO", "NKE"])
def test_real_returns_agree_with_arch(data, symbol):
    check(100 * np.diff(np.log(closes(data, symbol))))


def test_the_interval_holds_the_volatility_as_often_as_it_says():
    model, result = check(garch(1000))
    rng = np.random.default_rng(1).standard_normal
    simulated = result.forecast(horizon=30, method="simulation", simulations=10_000, rng=rng)
    paths = np.sqrt(simulated.simulations.variances[-1, :, 1:])
    first, later = (forecast := model.forecast(30, level=0.9))[0], forecast[1:]
    assert first["lower"].item() == first["value"].item() == first["upper"].item()
    assert_allclose((paths < later["lower"].to_numpy()).mean(axis=0), 0.05, atol=0.015)
    assert_allclose((paths > later["upper"].to_numpy()).mean(axis=0), 0.05, atol=0.015)


def test_a_gap_moves_the_variance_to_its_expectation():
    x = with_gaps(garch(400), 100, 101, 398)
    model, total = GARCH().fit(x), 0.0
    backcast = np.average((x[:75] - np.nanmean(x)) ** 2, weights=0.94 ** np.arange(75))
    variance = model.omega_ + (model.alpha_ + model.beta_) * backcast
    for error in x - model.mean_:
        total += 0 if np.isnan(error) else norm.logpdf(error, scale=variance**0.5)
        square = variance if np.isnan(error) else error**2
        variance = model.omega_ + model.alpha_ * square + model.beta_ * variance
    assert (model.log_likelihood_, model.volatility_) == pytest.approx((total, variance**0.5))
