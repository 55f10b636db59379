"""Lloyd's loop and the other models of centres."""

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score

import splaydb
from splaydb.engine import parallel
from splaydb.ml import (
    BisectingKMeans,
    KMeans,
    KMedians,
    KMedoids,
    MeanShift,
    SphericalKMeans,
    from_value,
    kmeans_step,
    to_value,
)

IRIS = datasets.load_iris().data
NOISE = np.random.default_rng(0).normal(size=(9001, 5))
BLOBS, TRUTH = datasets.make_blobs(600, 3, centers=5, cluster_std=0.5, random_state=3)
STARTS = ["kmeans++", "random", "farthest", "separated", "hierarchical"]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def medoid(metric, **options):
    return lambda rows: rows[cdist(rows, rows, metric, **options).sum(axis=1).argmin()]


@pytest.mark.parametrize("rounds", [1, 7, 300])
def test_kmeans_follows_scikit_learn_from_the_same_start(rounds):
    ours = KMeans(k=13, start=NOISE[:13], iterations=rounds, tolerance=0).fit(NOISE)
    theirs = cluster.KMeans(13, init=NOISE[:13], max_iter=rounds, tol=0).fit(NOISE)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize(
    ("model", "metric", "options", "rule"),
    [
        (KMedians(), "cityblock", {}, lambda rows: np.median(rows, axis=0)),
        (SphericalKMeans(), "cosine", {}, lambda rows: unit(unit(rows).mean(axis=0))),
        (
            SphericalKMeans(metric="correlation"),
            "correlation",
            {},
            lambda rows: unit(unit(rows - rows.mean(axis=1, keepdims=True)).mean(axis=0)),
        ),
        (KMedoids(), "euclidean", {}, medoid("euclidean")),
        (KMedoids(metric="cosine"), "cosine", {}, medoid("cosine")),
        (KMedoids(metric="minkowski", p=3), "minkowski", {"p": 3}, medoid("minkowski", p=3)),
    ],
)
def test_each_rule_follows_a_plain_loop(model, metric, options, rule):
    X, centres = NOISE[:500], NOISE[:6]
    model.set_params(k=6, start=centres, iterations=5, tolerance=0).fit(X)
    for _ in range(5):
        labels = cdist(X, centres, metric, **options).argmin(axis=1)
        centres = np.array([rule(X[labels == i]) for i in range(6)])
    distances = cdist(X, centres, metric, **options)
    np.testing.assert_allclose(model.cluster_centers_, centres, atol=1e-12)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())
    assert model.score(X) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("start", STARTS)
def test_every_start_reaches_the_published_iris_clusters(start):
    model = KMeans(k=3, start=start, restarts=20).fit(IRIS)
    assert model.inertia_ == pytest.approx(78.8514, abs=1e-4)
    assert np.bincount(model.labels_).tolist() == [50, 62, 38]


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("kind", [KMeans, KMedians, KMedoids])
def test_duplicates_leave_two_used_clusters(kind, start):
    model = kind(k=3, start=start).fit({"x": [1, 1, 1, 9, 9]})
    assert model.inertia_ == 0 and np.isfinite(model.cluster_centers_).all()
    assert model.cluster_centers_[model.labels_, 0].tolist() == [1, 1, 1, 9, 9]
    assert len(set(model.labels_)) == 2


@pytest.mark.parametrize("start", ["kmeans++", "farthest"])
def test_a_few_remote_rows_among_very_many_get_a_centre(start):
    X = np.vstack([np.tile(NOISE, (12, 1)), np.full((2, 5), 1000.0)])
    model = KMeans(k=2, start=start, restarts=1, iterations=1).fit(X)
    assert np.bincount(model.labels_).tolist() == [len(X) - 2, 2]


def test_an_empty_cluster_is_filled_and_far_starts_leave_no_rounding():
    model = KMeans(k=2, start=[[1e18], [1e100]]).fit({"x": [0, 1, 10, 11]})
    assert sorted(model.cluster_centers_.ravel()) == [0.5, 10.5]


def test_gaps_too_fine_for_single_precision_are_seen():
    X = np.vstack([BLOBS * 1e-3 + 1e6, [[-1e9] * 3]])
    model = KMeans(k=6, tolerance=0).fit(X)
    assert adjusted_rand_score(TRUTH, model.labels_[:-1]) == 1
    assert model.inertia_ == pytest.approx(KMeans(k=5).fit(BLOBS).inertia_ * 1e-6, rel=1e-5)


def test_each_stop():
    model, seen = KMeans(k=9, start=NOISE[:9], tolerance=0), []
    model.fit_until(NOISE, lambda state: seen.append(state))
    assert [state.number for state in seen] == list(range(1, model.n_iter_ + 1))
    stopped = model.fit_until(NOISE, lambda state: state.number == 4)
    np.testing.assert_array_equal(stopped.cluster_centers_, seen[3].centres)
    few = next(state.number for state in seen if state.changed <= 0.02 * len(NOISE))
    assert model.set_params(changes=0.02).fit(NOISE).n_iter_ == few < len(seen)
    still = next(state.number for state in seen if state.moved <= 0.01 * NOISE.var(axis=0).mean())
    assert model.set_params(changes=0, tolerance=0.01).fit(NOISE).n_iter_ == still < len(seen)


def test_the_steps_of_parts_add_up(db):
    db.write("t", {"x": NOISE, "part": np.arange(len(NOISE)) % 3})
    steps = db.sql(
        "SELECT unnest(kmeans_step(x, centres := $centres), max_depth := 2) FROM t GROUP BY part",
        {"centres": NOISE[:4].tolist()},
    ).sort("cluster")
    sums = np.array(steps["sums"].to_list()).reshape(4, 3, 5).sum(axis=1)
    counts = steps["count"].to_numpy().reshape(4, 3).sum(axis=1)
    expected = KMeans(k=4, start=NOISE[:4], iterations=1).fit(NOISE).cluster_centers_
    np.testing.assert_allclose(sums / counts[:, None], expected)
    inertia = cdist(NOISE, NOISE[:4], "sqeuclidean").min(axis=1).sum()
    assert steps["inertia"].sum() == pytest.approx(inertia)
    assert kmeans_step(NOISE, centres=NOISE[:4])["count"].to_list() == counts.tolist()


@pytest.mark.parametrize("kind", [KMeans, KMedians, KMedoids, SphericalKMeans, BisectingKMeans])
def test_groups_are_fitted_as_if_alone_on_any_threads(db, kind, monkeypatch):
    groups = np.digitize(np.arange(len(NOISE)), [2, 37, 700])
    db.write("t", {"x": NOISE, "g": groups})
    query = f"SELECT fit_{kind.kind}(x, k := 4, restarts := 2) FROM t GROUP BY g ORDER BY g"
    too_few, *values = db.sql(query).to_series()
    monkeypatch.setattr(parallel, "_WORTH_A_THREAD", 10**18)
    alone = [to_value(kind(k=4, restarts=2).fit(NOISE[groups == g][::-1])) for g in (1, 2, 3)]
    assert (too_few, values) == (None, alone)


def test_a_start_is_given_in_sql(db):
    query = "SELECT fit_kmeans([i], k := 2, start := [[9], [0.5]]) FROM range(10) r(i)"
    assert from_value(db.sql(query).item()).cluster_centers_.tolist() == [[7], [2]]


def test_medoids_of_text_and_rows_without_a_direction():
    frame = pl.DataFrame({"size": [1, 2, 3, 50, 51, 52], "sort": list("aaabbb")})
    model = KMedoids(k=2, metric="gower").fit(frame)
    assert model.describe().splitlines()[1:] == ["0: size 2, sort a", "1: size 51, sort b"]
    model = SphericalKMeans(k=2).fit([[0, 0], [0, 3], [2, 0]])
    assert (model.labels_.tolist(), model.fitted.dropped) == ([-1, 0, 1], 1)


@pytest.mark.parametrize(
    ("split", "theirs"), [("inertia", "biggest_inertia"), ("size", "largest_cluster")]
)
def test_bisecting_agrees_with_scikit_learn(split, theirs):
    X = BLOBS[20:]
    ours = BisectingKMeans(k=4, split=split, restarts=20).fit(X)
    expected = cluster.BisectingKMeans(4, n_init=20, bisecting_strategy=theirs, random_state=0).fit(
        X
    )
    assert adjusted_rand_score(ours.labels_, expected.labels_) == 1
    assert ours.inertia_ == pytest.approx(expected.inertia_)
    assert BisectingKMeans(k=4).fit({"x": [1, 1, 1, 9, 9]}).inertia_ == 0


@pytest.mark.parametrize("bandwidth", [None, 0.6])
def test_mean_shift_agrees_with_scikit_learn(bandwidth):
    ours, theirs = (kind(bandwidth=bandwidth).fit(IRIS) for kind in (MeanShift, cluster.MeanShift))
    assert ours.bandwidth_ == pytest.approx(bandwidth or cluster.estimate_bandwidth(IRIS))
    assert adjusted_rand_score(ours.labels_, theirs.labels_) > 0.97
    assert len(ours.cluster_centers_) == len(theirs.cluster_centers_)
    assert adjusted_rand_score(MeanShift(2, seeds=50).fit_predict(BLOBS), TRUTH) == 1


@pytest.mark.parametrize(("k", "is_grey"), [(3, 1), (5, 1), (7, 1), (8, 0), (16, 0), (32, 0)])
def test_an_image_is_reduced_to_a_few_colours(k, is_grey):
    pixels = datasets.load_sample_image("china.jpg")[::4, ::4].reshape(-1, 3).astype(float)
    pixels = pixels.mean(axis=1, keepdims=True) if is_grey else pixels
    model = KMeans(k=k, restarts=3).fit(pixels)
    reduced = model.cluster_centers_[model.labels_]
    assert len(np.unique(reduced, axis=0)) == k
    assert (
        np.square(reduced - pixels).sum()
        < 1.03 * cluster.KMeans(k, random_state=0).fit(pixels).inertia_
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KMeans(start=[[1.0]]).fit(IRIS), "start has 1 centres, so k must be that"),
        (lambda: KMeans(k=1, start=[[1.0]]).fit(IRIS), "has 1 features, and the rows have 4"),
        (lambda: KMeans(start="first").fit(IRIS), "start must be one of 'kmeans"),
        (lambda: KMedoids(k=2).fit(np.zeros((10**6, 1))), "pairs .* fit a sample"),
        (lambda: kmeans_step(IRIS, centres=[]), "at least one centre"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(splaydb.Error, match=message):
        call()


@pytest.mark.parametrize(("k", "width"), [(1, 1), (4, 2), (3, 5), (9, 3), (5, 4), (6, 7)])
def test_a_step_and_its_inertia_follow_numpy_though_some_rows_are_remote(k, width):
    rng = np.random.default_rng(0)
    X, centres = rng.normal(size=(9001, width)), rng.normal(size=(k, width))
    X[1, 0], X[2], X[3, -1] = 1e25, -1e100, np.nan
    step, rows = splaydb.ml.kmeans_step(X, centres=centres), np.delete(X, 3, axis=0)
    gaps = cdist(rows, centres, "sqeuclidean")
    labels = gaps.argmin(axis=1)
    assert step["count"].to_list() == np.bincount(labels, minlength=k).tolist()
    np.testing.assert_allclose(step["inertia"], np.bincount(labels, gaps.min(axis=1), k))
    sums = [rows[labels == c].sum(axis=0) for c in range(k)]
    np.testing.assert_allclose(step["sums"].to_list(), sums, atol=1e-9)
    for some, own in (rows, labels), (rows[3:] + 1e6, labels[3:]):
        expected = sum(some[own == c].var(axis=0).sum() * (own == c).sum() for c in set(own))
        assert splaydb.ml.inertia(some, own) == pytest.approx(expected, rel=1e-9)
    assert splaydb.ml.inertia(X[3:], np.append(0, labels[3:])) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("kind", "start", "chance"),
    # It is the worse of the two candidates, so both of the draws have to be of it.
    [
        (KMeans, "kmeans++", (4 / 10) ** 2),
        (KMedians, "kmeans++", (2 / 8) ** 2),
        (KMeans, "farthest", 1),
    ],
)
def test_how_often_a_start_takes_the_farthest_row(kind, start, chance):
    X = np.repeat([0.0, -1, 2], [993, 6, 1])[:, None]
    fits = (kind(k=2, start=start, restarts=1, iterations=1, seed=s).fit(X) for s in range(600))
    is_taken = [fit.cluster_centers_.max() == 2 for fit in fits]
    assert np.mean(is_taken) == pytest.approx(chance, abs=0.035)
