"""Linear models and networks, from Python and in SQL. In SQL, the peer starts from arrays."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import polars as pl

import splaydb
from splaydb import ml

from .harness import Race, case
from .learning import FEATURES, Sample, as_good, classification, regression, stored
from .stores import Stores

_UNSCALED = "standardize := false"


def _theirs(name: str, **options: Any) -> Any:
    from sklearn import exceptions, linear_model, neural_network

    warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
    return getattr(neural_network if "MLP" in name else linear_model, name)(**options)


def _one(sample: Sample, ours: Any, fit: str, theirs: Any, within: float = 1e-3) -> Race:
    X, y = sample[:2]
    peers = {"scikit-learn": lambda: theirs.fit(X, y)}
    race = Race(lambda: ours.fit(X, y), peers, as_good(sample, within))
    return race.and_sql(lambda: stored().sql(f"SELECT {fit} FROM train"))


def _by_group(sample: Sample, fit: str, theirs: str) -> Race:
    groups, make = sample.groups(), type(_theirs(theirs))
    return Race(
        lambda: stored().sql(f"SELECT {fit} FROM train GROUP BY g ORDER BY g"),
        {"scikit-learn": lambda: [make().fit(*group) for group in groups]},
        as_good(sample),
    )


def _small(sample: Sample, ours: Callable[[], Any], theirs: Callable[[], Any], fits: int) -> Race:
    groups = sample.groups()[:fits]
    return Race(
        lambda: [ours().fit(*group) for group in groups],
        {"scikit-learn": lambda: [theirs().fit(*group) for group in groups]},
        as_good(sample, 0.01),
    )


@case
def linear(stores: Stores) -> Race:
    """least squares on 200,000 rows of 20 features"""
    return _one(
        regression(), ml.Linear(), f"fit_linear({FEATURES}, y)", _theirs("LinearRegression")
    )


@case
def linear_small(stores: Stores) -> Race:
    """least squares on 400 rows, 50 times from Python"""
    return _small(regression(), ml.Linear, lambda: _theirs("LinearRegression"), 50)


@case
def ridge_groups(stores: Stores) -> Race:
    """500 ridge models of 400 rows by GROUP BY, against a loop"""
    return _by_group(regression(), f"fit_ridge({FEATURES}, y, {_UNSCALED})", "Ridge")


@case
def logistic(stores: Stores) -> Race:
    """logistic regression on 200,000 rows of 20 features"""
    fit = f"fit_logistic({FEATURES}, label)"
    return _one(classification(), ml.Logistic(), fit, _theirs("LogisticRegression"))


@case
def logistic_small(stores: Stores) -> Race:
    """logistic regression on 400 rows, 50 times from Python"""
    return _small(classification(), ml.Logistic, lambda: _theirs("LogisticRegression"), 50)


@case
def logistic_groups(stores: Stores) -> Race:
    """500 logistic models of 400 rows by GROUP BY, against a loop"""
    fit = f"fit_logistic({FEATURES}, label, {_UNSCALED})"
    return _by_group(classification(), fit, "LogisticRegression")


@case
def network(stores: Stores) -> Race:
    """a network of 100 units, 5 epochs on 200,000 rows of 20 features"""
    theirs = _theirs("MLPClassifier", max_iter=5, random_state=0)
    fit = f"fit_network_classifier({FEATURES}, label, iterations := 5)"
    return _one(classification(), ml.NetworkClassifier(iterations=5), fit, theirs, 0.005)


@case
def network_small(stores: Stores) -> Race:
    """that network for 200 epochs on 400 rows, 5 times from Python"""
    return _small(
        classification(), ml.NetworkClassifier, lambda: _theirs("MLPClassifier", random_state=0), 5
    )


@cache
def _pairs() -> splaydb.Database:
    """Returns of a market and of each of 1,000 symbols, for 2,000 days."""
    rng, db = np.random.default_rng(0), splaydb.connect()
    sym, day = np.divmod(np.arange(2_000_000), 2000)
    x = rng.normal(0, 0.01, 2000)[day]
    frame = {"sym": sym, "day": day, "x": x, "y": x * sym / 500 + rng.normal(0, 0.01, len(x))}
    db.write("returns", frame, time="day", by="sym")
    return db


@case
def rolling_beta(stores: Stores) -> Race:
    """the slope over 250 rows, for each of 2 million"""
    window = "OVER (PARTITION BY sym ORDER BY day ROWS 249 PRECEDING)"

    def mean_of(slope: str, kernels: bool = True) -> float:
        query = f"SELECT avg(b) FROM (SELECT day, {slope} AS b FROM returns) WHERE day >= 249"
        return _pairs().sql(query, kernels=kernels).item()

    def by_polars() -> float:
        slope = pl.rolling_cov("x", "y", window_size=250) / pl.col("x").rolling_var(250)
        return _pairs()["returns"].read().select(slope.over("sym").mean()).item()

    return Race(
        lambda: mean_of(f"(fit_linear(struct_pack(x), y) {window}).slope"),
        {
            "DuckDB's regr_slope": lambda: mean_of(f"regr_slope(y, x) {window}", kernels=False),
            "Polars": by_polars,
        },
    )


def _predicting(stores: Stores, ours: Any, theirs: Any, within: float) -> Race:
    db, columns = stores.splaydb("trade"), ["price", "size"]
    sample = db["trade"].read(keys=stores.ticks.names[-5:], columns=columns)
    target = np.log(sample["price"].to_numpy())
    if hasattr(ours, "predict_proba"):
        target = (target + np.random.default_rng(0).normal(size=len(target)) > target.mean()) * 1
    ours.fit(sample, target)
    theirs.fit(sample.to_numpy(), target)
    query = "SELECT avg(predict($model, struct_pack(price, size))) FROM trade"

    def read_and_predict() -> float:
        return theirs.predict(db["trade"].read(columns=columns).to_numpy()).mean()

    return Race(
        lambda: db.sql(query, {"model": ours}).item(),
        {"scikit-learn": read_and_predict},
        lambda ours, theirs: np.testing.assert_allclose(ours, theirs, rtol=within),
    )


@case
def predict_sql(stores: Stores) -> Race:
    """one ridge model over all trades, against reading them and calling the peer"""
    return _predicting(stores, ml.Ridge(standardize=False), _theirs("Ridge"), 1e-8)


@case
def predict_class(stores: Stores) -> Race:
    """the same with a logistic model"""
    theirs = _theirs("LogisticRegression", solver="newton-cholesky", tol=1e-10)
    return _predicting(stores, ml.Logistic(standardize=False), theirs, 1e-4)
