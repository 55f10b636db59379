"""Models, from Python and in SQL."""

import numpy as np
from sklearn.cluster import KMeans

import splaydb

from .harness import Race, case
from .learning import regression
from .stores import Stores


@case
def kmeans_python(stores: Stores) -> Race:
    """k-means on 200,000 rows of 20 features, k = 8, 10 restarts of 20 rounds"""
    features = regression().X

    def check(ours: float, theirs: float) -> None:
        np.testing.assert_allclose(ours, theirs, rtol=0.01)

    return Race(
        lambda: splaydb.ml.KMeans(k=8, iterations=20).fit(features).inertia_,
        {"scikit-learn": lambda: KMeans(8, n_init=10, max_iter=20).fit(features).inertia_},
        check,
    )
