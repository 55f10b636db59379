"""Linear models and networks, from Python and in SQL."""

import numpy as np
import polars as pl
from sklearn.linear_model import Ridge

import splaydb

from .harness import Race, case
from .learning import FEATURES, regression, stored
from .stores import Stores

_FIT = f"fit_ridge({FEATURES}, y, standardize := false)"


@case
def ridge_python(stores: Stores) -> Race:
    """ridge on 200,000 rows of 20 features"""
    features, target, *_ = regression()
    return Race(
        lambda: splaydb.ml.Ridge(standardize=False).fit(features, target).coef_,
        {"scikit-learn": lambda: Ridge().fit(features, target).coef_},
    )


@case
def ridge_sql(stores: Stores) -> Race:
    """500 ridge models of 400 rows by GROUP BY, against a loop"""
    db, groups = stored(), regression().groups()

    def check(models: pl.DataFrame, theirs: list[Ridge]) -> None:
        ours = [splaydb.ml.from_value(model).coef_ for model in models.to_series()]
        np.testing.assert_allclose(ours, [model.coef_ for model in theirs], atol=1e-9)

    return Race(
        lambda: db.sql(f"SELECT {_FIT} FROM train GROUP BY g ORDER BY g"),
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
