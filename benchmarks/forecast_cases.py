"""Fitting ARIMA and GARCH, with a likelihood at least as high as each peer's, and forecasting."""

import json
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import splaydb

from .harness import Race, case
from .stores import Stores

_STATSFORECAST = ["uv", "run", "--quiet", "--no-project", "--isolated"]
_STATSFORECAST += ["--with", "statsforecast>=2.1,<3", "python"]
_CALLS = {
    "arima": "fit_arima(x, p := 2, d := 1, q := 2 ORDER BY t)",
    "garch": "fit_garch(x ORDER BY t)",
}


def arma_prices(count: int, length: int) -> np.ndarray:
    """Their changes are ARMA(2,2) noise."""
    from scipy.signal import lfilter

    noise = np.random.default_rng(0).normal(size=(count, length))
    return 100 + lfilter([1, -0.3, 0.2], [1, -0.5, 0.4], noise).cumsum(axis=1)


def _walks(count: int) -> np.ndarray:
    """Their changes are white noise, in which a likelihood has many maxima."""
    return 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, (count, 2520)).cumsum(axis=1))


@cache
def garch_returns(count: int, length: int) -> np.ndarray:
    """In per cent, from a GARCH(1,1)."""
    returns, variance = np.random.default_rng(0).normal(size=(count, length)), 1.0
    for series in returns:
        for t, shock in enumerate(series.tolist()):
            series[t] = shock * variance**0.5
            variance = 0.02 + (0.08 * shock * shock + 0.9) * variance
    return returns + 0.03


def _table(series: np.ndarray) -> splaydb.Database:
    db, (keys, times) = splaydb.connect(), np.indices(series.shape).reshape(2, -1)
    db.write("s", {"g": keys, "t": times, "x": series.ravel()}, time="t", by="g")
    return db


def their_arima(x: np.ndarray) -> Any:
    """Of the differences, with the variance concentrated out and no smoothing, as is fastest."""
    from statsmodels.tsa.arima.model import ARIMA

    with warnings.catch_warnings(action="ignore"):
        model = ARIMA(np.diff(x), order=(2, 0, 2), trend="n", concentrate_scale=True)
        return model.fit(cov_type="none", low_memory=True)


def their_garch(x: np.ndarray) -> Any:
    from arch import arch_model

    return arch_model(x, rescale=False)


def _statsforecast(kind: str, series: np.ndarray) -> Callable[[], Any]:
    @cache
    def worker() -> tuple[subprocess.Popen, Any]:
        file = tempfile.NamedTemporaryFile(suffix=".npy")  # noqa: SIM115
        np.save(file.name, series)
        script = Path(__file__).with_name("statsforecast_worker.py")
        command, pipe = [*_STATSFORECAST, script, kind, file.name], subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True), file

    def run() -> Any:
        print(file=worker()[0].stdin, flush=True)
        return json.loads(worker()[0].stdout.readline())

    return run


def _race(kind: str, series: np.ndarray) -> Race:
    model = splaydb.ml.ARIMA(2, 1, 2) if kind == "arima" else splaydb.ml.GARCH()
    db = _table(series)

    def ours() -> Any:
        return [fit.log_likelihood_ for fit in model.fit_each(series)]

    def in_sql() -> Any:
        query = f"SELECT {_CALLS[kind]}.log_likelihood FROM s GROUP BY g ORDER BY g"
        return db.sql(query).to_series().to_list()

    def check(ours: list[float], theirs: list[Any]) -> None:
        if isinstance(theirs[0], list):  # parameters
            theirs = [
                their_garch(x).fix(p).loglikelihood for x, p in zip(series, theirs, strict=True)
            ]
        shortfall = np.subtract(theirs, ours).max()
        assert shortfall < 1e-3, f"our log likelihood is lower by {shortfall}"

    peers: dict[str, Callable[[], Any]] = {"statsforecast": _statsforecast(kind, series)}
    if kind == "arima":
        peers["statsmodels"] = lambda: [their_arima(x).llf for x in series]
    else:
        peers["arch"] = lambda: [their_garch(x).fit(disp="off").loglikelihood for x in series]
    return Race(ours, peers, check).and_sql(in_sql)


@case
def arima(stores: Stores) -> Race:
    """ARIMA(2,1,2) on 16 random walks of 2,520 points, since statsmodels is slow"""
    return _race("arima", _walks(16))


@case
def arima_long(stores: Stores) -> Race:
    """ARIMA(2,1,2) on one series of 100,000 points, since the peers are slow"""
    return _race("arima", arma_prices(1, 100_000))


@case
def garch(stores: Stores) -> Race:
    """GARCH(1,1) on 100 series of 2,520 returns"""
    return _race("garch", garch_returns(100, 2520))


@case
def garch_long(stores: Stores) -> Race:
    """GARCH(1,1) on one series of a million returns"""
    return _race("garch", garch_returns(1, 1_000_000))


@case
def forecast_sql(stores: Stores) -> Race:
    """10 steps from each of 10,000 stored ARIMA(1,1,1) models"""
    db = _table(arma_prices(10_000, 100))
    fit = "fit_arima(x, p := 1, d := 1, q := 1 ORDER BY t)"
    db.sql(f"CREATE TABLE models AS SELECT g, {fit} AS model FROM s GROUP BY g")
    return Race(lambda: db.sql("SELECT g, forecast(model, 10) FROM models"), {})
