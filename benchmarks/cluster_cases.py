"""Clusters and mixtures, from Python and in SQL."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import polars as pl

import splaydb
from splaydb import ml

from .harness import Race, case
from .learning import WIDTH, regression, stored
from .stores import Stores

_WIDTH = 16


def _features(width: int = _WIDTH) -> str:
    return f"struct_pack({', '.join(f'x{j}' for j in range(width))})"


@cache
def blobs(count: int) -> np.ndarray:
    """Blobs that overlap so much that no fit settles within 20 rounds."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(40, _WIDTH))[rng.integers(40, size=count)] + rng.normal(
        size=(count, _WIDTH)
    )


def _query(count: int, select: str, **parameters: Any) -> Callable[[], Any]:
    db = splaydb.connect()
    db.write(
        "t", pl.from_numpy(blobs(count), [f"x{j}" for j in range(_WIDTH)]).with_row_index("id")
    )
    return lambda: db.sql(f"SELECT {select} FROM t", parameters).item()


def _within(share: float) -> Callable[[Any, Any], None]:
    return lambda ours, theirs: np.testing.assert_allclose(ours, theirs, rtol=share)


def _kmeans_race(ours: Callable[[], float], start: Any, share: float) -> Race:
    from sklearn.cluster import KMeans

    model = KMeans(32, init=start, n_init=1, max_iter=20, tol=0, random_state=0)
    return Race(ours, {"scikit-learn": lambda: model.fit(blobs(10**6)).inertia_}, _within(share))


@case
def kmeans(stores: Stores) -> Race:
    """k-means on 1M rows of 16 features, k = 32, 20 rounds from the same centres"""
    X = blobs(10**6)
    model = ml.KMeans(k=32, iterations=20, tolerance=0, start=X[:32])
    fit = f"fit_kmeans({_features()}, k := 32, iterations := 20, tolerance := 0, start := $start)"
    in_sql = _query(10**6, f"{fit}.inertia", start=X[:32].tolist())
    return _kmeans_race(lambda: model.fit(X).inertia_, X[:32], 1e-6).and_sql(in_sql)


@case
def kmeans_plus_plus(stores: Stores) -> Race:
    """the same from Python, each from its own k-means++ start"""
    model = ml.KMeans(k=32, iterations=20, tolerance=0, restarts=1)
    return _kmeans_race(lambda: model.fit(blobs(10**6)).inertia_, "k-means++", 0.02)


@case
def kmeans_groups(stores: Stores) -> Race:
    """k-means in SQL for 500 groups of 400 rows of 20 features, k = 4, 3 restarts"""
    from sklearn.cluster import KMeans

    fit = f"fit_kmeans({_features(WIDTH)}, k := 4, restarts := 3)"
    query = f"SELECT {fit}.inertia FROM train GROUP BY g"
    db, groups, model = stored(), regression().groups(), KMeans(4, n_init=3, random_state=0)
    return Race(
        lambda: db.sql(query).to_series().sum(),
        {"scikit-learn": lambda: sum(model.fit(X).inertia_ for X, _ in groups)},
        _within(0.002),
    )


def _mixture_race(ours: Callable[[], float]) -> Race:
    from sklearn.mixture import GaussianMixture

    def theirs() -> float:
        with warnings.catch_warnings(action="ignore"):
            model = GaussianMixture(8, max_iter=20, tol=0, random_state=0).fit(blobs(200_000))
        return 200_000 * model.lower_bound_

    return Race(ours, {"scikit-learn": theirs}, _within(0.005))


@case
def mixture(stores: Stores) -> Race:
    """8 full Gaussians on 200,000 rows of 16 features, 20 rounds from k-means"""
    model = ml.GaussianMixture(k=8, iterations=20, tolerance=0, restarts=1)
    options = "k := 8, iterations := 20, tolerance := 0, restarts := 1"
    in_sql = _query(200_000, f"fit_gaussian_mixture({_features()}, {options}).log_likelihood")
    return _mixture_race(lambda: model.fit(blobs(200_000)).log_likelihood_).and_sql(in_sql)


def _ward_race(ours: Callable[[], Any]) -> Race:
    def theirs(name: str) -> Callable[[], np.ndarray]:
        def run() -> np.ndarray:
            import fastcluster

            return getattr(fastcluster, name)(blobs(10_000), "ward")[:, 2]

        return run

    return Race(
        ours, {f"fastcluster {name}": theirs(name) for name in ("linkage", "linkage_vector")}
    )


@case
def ward(stores: Stores) -> Race:
    """Ward's merges of 10,000 rows of 16 features"""
    ids, merges = np.arange(10_000), _query(10_000, f"agglomerative_merges({_features()}, id)")
    race = _ward_race(lambda: ml.agglomerative_merges(blobs(10_000), ids)["distance"].to_numpy())
    return race.and_sql(lambda: merges().struct["distance"].to_numpy())
