"""Naive Bayes, nearest neighbours and distances."""

from typing import Any

import numpy as np

import splaydb

from .harness import Race, case
from .learning import FEATURES, classification, regression, stored
from .stores import Stores

_QUERIES = 5000


def _their_bayes() -> Any:
    from sklearn.naive_bayes import GaussianNB

    return GaussianNB(var_smoothing=0).fit(*classification()[:2])


@case
def bayes(stores: Stores) -> Race:
    """fit naive Bayes to 200,000 rows of 20 features"""
    (X, y, _, _), query = classification(), f"SELECT fit_naive_bayes({FEATURES}, label) FROM train"
    return Race(
        lambda: splaydb.ml.NaiveBayes().fit(X, y).var_,
        {"scikit-learn": lambda: _their_bayes().var_},
    ).and_sql(lambda: splaydb.ml.from_value(stored().sql(query).item()).var_)


def _knn(width: int, metric: str = "euclidean", queries: int = _QUERIES) -> Race:
    X, y, held, _ = classification()
    X, held = np.ascontiguousarray(X[:, :width]), np.ascontiguousarray(held[:queries, :width])

    def theirs() -> np.ndarray:
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(metric=metric, n_jobs=-1).fit(X, y).predict(held)

    def in_python() -> np.ndarray:
        return splaydb.ml.KNNClassifier(metric=metric, standardize=False).fit(X, y).predict(held)

    features = f"struct_pack({', '.join(f'x{j}' for j in range(width))})"
    fit = f"fit_knn_classifier({features}, label, metric := '{metric}', standardize := false)"
    # Each group holds 100 of the held rows.
    query = f"""SELECT predict(model, h) FROM held h, (SELECT {fit} AS model FROM train)
        WHERE g < {queries // 100}"""
    race = Race(in_python, {"scikit-learn": theirs})
    return race.and_sql(lambda: stored().sql(query).to_series().to_numpy())


@case
def knn(stores: Stores) -> Race:
    """fit 5 neighbours to those rows, and classify 5,000 more"""
    return _knn(20)


@case
def knn_3d(stores: Stores) -> Race:
    """the same on 3 features, where both use a k-d tree"""
    return _knn(3)


@case
def knn_manhattan(stores: Stores) -> Race:
    """20 features by Manhattan distance, for 1,000 rows"""
    return _knn(20, "manhattan", 1000)


@case
def knn_small(stores: Stores) -> Race:
    """fit 5 neighbours to 400 rows, and predict 100"""
    from sklearn.neighbors import KNeighborsRegressor

    (X, y), held = regression().groups()[0], regression().held_X[:100]
    return Race(
        lambda: splaydb.ml.KNNRegressor(standardize=False).fit(X, y).predict(held),
        {"scikit-learn": lambda: KNeighborsRegressor().fit(X, y).predict(held)},
    )


@case
def distance_matrix(stores: Stores) -> Race:
    """all Euclidean distances among 3,000 rows of 20 features"""
    from scipy.spatial.distance import cdist

    X = regression().X[:3000]
    return Race(lambda: splaydb.ml.distance_matrix(X), {"SciPy": lambda: cdist(X, X)})
