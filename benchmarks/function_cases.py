"""Models, from Python and in SQL."""

from functools import cache

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge

import splaydb

from .harness import Race, case
from .stores import Stores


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
