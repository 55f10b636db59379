"""Series functions and models, from Python and in SQL."""

from functools import cache

import numpy as np
import polars as pl
from arch.unitroot import ADF
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from statsmodels.tsa.stattools import acf

import splaydb

from .harness import Race, case
from .stores import Stores


@cache
def _walks() -> np.ndarray:
    """100 series of 2,520 prices: ten years of days."""
    return 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, (100, 2520)).cumsum(axis=1))


@cache
def _daily() -> splaydb.Database:
    series, days = _walks().shape
    frame = {
        "sym": np.repeat([f"S{i:03}" for i in range(series)], days),
        "date": np.tile(np.busday_offset("2010-01-04", np.arange(days)), series),
        "close": _walks().ravel(),
    }
    db = splaydb.connect()
    db.write("daily", frame, time="date", by="sym")
    return db


def _by_symbol(call: str) -> np.ndarray:
    result = _daily().sql(f"SELECT {call} FROM daily GROUP BY sym ORDER BY sym")
    return np.array(result.to_series().to_list())


# arch has p-value tables of its own, so the statistics are compared.
_ADF_PEERS = {"arch": lambda: [ADF(x).stat for x in _walks()]}
_ACF_PEERS = {"statsmodels": lambda: [acf(x, nlags=20) for x in _walks()]}


@case
def adf_python(stores: Stores) -> Race:
    """adf on 100 series of 2,520 points, one call each"""
    return Race(lambda: [splaydb.series.adf(x).statistic for x in _walks()], _ADF_PEERS)


@case
def adf_sql(stores: Stores) -> Race:
    """the same by GROUP BY on a stored table"""
    return Race(lambda: _by_symbol("adf(close ORDER BY date).statistic"), _ADF_PEERS)


@case
def acf_python(stores: Stores) -> Race:
    """acf to lag 20 on those series, one call each"""
    return Race(lambda: [splaydb.series.acf(x, lags=20) for x in _walks()], _ACF_PEERS)


@case
def acf_sql(stores: Stores) -> Race:
    """the same by GROUP BY; the peer starts from arrays"""
    return Race(lambda: _by_symbol("acf(close, lags := 20 ORDER BY date)"), _ACF_PEERS)


@cache
def _regression() -> tuple[np.ndarray, np.ndarray, splaydb.Database]:
    """200,000 rows of 20 features, in 500 groups of 400."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200_000, 20))
    target = features @ rng.normal(size=20) + rng.normal(size=len(features))
    frame = pl.from_numpy(features, [f"x{i}" for i in range(20)])
    db = splaydb.connect()
    db.write("t", frame.with_columns(y=target, g=np.arange(len(target)) // 400), by="g")
    return features, target, db


_FIT = "fit_ridge(struct_pack(*COLUMNS('x.*')), y, standardize := false)"


@case
def ridge_python(stores: Stores) -> Race:
    """ridge on 200,000 rows of 20 features"""
    features, target, _ = _regression()
    return Race(
        lambda: splaydb.ml.Ridge(standardize=False).fit(features, target).coef_,
        {"scikit-learn": lambda: Ridge().fit(features, target).coef_},
    )


@case
def ridge_sql(stores: Stores) -> Race:
    """500 ridge models of 400 rows by GROUP BY, against a loop"""
    features, target, db = _regression()
    groups = list(zip(np.split(features, 500), np.split(target, 500), strict=True))

    def check(models: pl.DataFrame, theirs: list[Ridge]) -> None:
        ours = [splaydb.ml.from_value(model).coef_ for model in models.to_series()]
        np.testing.assert_allclose(ours, [model.coef_ for model in theirs], atol=1e-9)

    return Race(
        lambda: db.sql(f"SELECT {_FIT} FROM t GROUP BY g ORDER BY g"),
        {"scikit-learn": lambda: [Ridge().fit(*group) for group in groups]},
        check,
    )


@case
def predict_sql(stores: Stores) -> Race:
    """one ridge model over all trades, against reading them and calling the peer"""
    db, columns = stores.splaydb("trade"), ["price", "size"]
    sample = db["trade"].read(keys=stores.ticks.names[-5:], columns=columns)
    target = np.log(sample["price"].to_numpy())
    ours = splaydb.ml.Ridge(standardize=False).fit(sample, target)
    theirs = Ridge().fit(sample.to_numpy(), target)
    query = "SELECT avg(predict($model, struct_pack(price, size))) FROM trade"
    return Race(
        lambda: db.sql(query, {"model": ours}).item(),
        {
            "scikit-learn": lambda: theirs.predict(
                db["trade"].read(columns=columns).to_numpy()
            ).mean()
        },
    )


@case
def kmeans_python(stores: Stores) -> Race:
    """k-means on those features, k = 8, 10 restarts of 20 rounds"""
    features, _, _ = _regression()

    def check(ours: float, theirs: float) -> None:
        np.testing.assert_allclose(ours, theirs, rtol=0.01)

    return Race(
        lambda: splaydb.ml.KMeans(k=8, iterations=20).fit(features).inertia_,
        {"scikit-learn": lambda: KMeans(8, n_init=10, max_iter=20).fit(features).inertia_},
        check,
    )
