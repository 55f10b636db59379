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
def bayes_python(stores: Stores) -> Race:
    """fit naive Bayes to 200,000 rows of 20 features"""
    X, y, _, _ = classification()
    return Race(
        lambda: splaydb.ml.NaiveBayes().fit(X, y).var_,
        {"scikit-learn": lambda: _their_bayes().var_},
    )


@case
def bayes_sql(stores: Stores) -> Race:
    """the same from a stored table; the peer starts from arrays"""
    db, query = stored(), f"SELECT fit_naive_bayes({FEATURES}, label) FROM train"
    return Race(
        lambda: splaydb.ml.from_value(db.sql(query).item()).var_,
        {"scikit-learn": lambda: _their_bayes().var_},
    )


def _knn(width: int, in_sql: bool, metric: str = "euclidean", queries: int = _QUERIES) -> Race:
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
    ours = (lambda: stored().sql(query).to_series().to_numpy()) if in_sql else in_python
    return Race(ours, {"scikit-learn": theirs})


@case
def knn_python(stores: Stores) -> Race:
    """fit 5 neighbours to those rows, and classify 5,000 more"""
    return _knn(20, False)


@case
def knn_sql(stores: Stores) -> Race:
    """the same from stored tables"""
    return _knn(20, True)


@case
def knn_3d_python(stores: Stores) -> Race:
    """the same on 3 features, where both use a k-d tree"""
    return _knn(3, False)


@case
def knn_3d_sql(stores: Stores) -> Race:
    """the same from stored tables"""
    return _knn(3, True)


@case
def knn_manhattan(stores: Stores) -> Race:
    """20 features by Manhattan distance, for 1,000 rows"""
    return _knn(20, False, "manhattan", 1000)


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
