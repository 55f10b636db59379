"""Methods that label the rows that they are given, and scores of clusters."""

import re

import numpy as np
import polars as pl
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn import cluster, datasets, metrics

import splaydb
from splaydb import ml

LINKAGES = ["ward", "single", "complete", "average", "weighted", "centroid", "median"]
X = np.random.default_rng(0).normal(size=(700, 4))
IDS = np.arange(len(X))


def merges(rows, **options):
    found = ml.agglomerative_merges(rows, np.arange(len(rows)), **options)
    return found.select("a", "b", "distance", "size").to_numpy()


@pytest.mark.parametrize("linkage", LINKAGES)
def test_merges_are_those_of_scipy(linkage):
    for rows in X, X[:2], X[:161] + 1e6:
        np.testing.assert_allclose(merges(rows, linkage=linkage), hierarchy.linkage(rows, linkage))
    for ours, theirs in ("manhattan", "cityblock"), ("correlation", "correlation"):
        expected = hierarchy.linkage(pdist(X, theirs), linkage)
        np.testing.assert_allclose(merges(X, linkage=linkage, metric=ours), expected, atol=1e-12)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_equal_rows_merge_first(linkage):
    found = ml.agglomerative_clusters(X[IDS % 5], IDS, k=5, linkage=linkage)
    assert found["cluster"].to_list() == (IDS % 5).tolist()


def test_cuts_join_by_id_and_leave_out_nulls(db):
    names = [f"row {i:03}" for i in IDS]
    rows = pl.DataFrame({"name": [*names, "null", None], "x": [*X.tolist(), None, [0.0] * 4]})
    db.write("t", rows.sample(fraction=1, shuffle=True, seed=0))
    call = "agglomerative_clusters(x, name, k := [1, 4, 9, 1000])"
    found = db.sql(f"SELECT unnest({call}, recursive := true) FROM t")
    for k, own in found.group_by("k"):
        expected = hierarchy.fcluster(hierarchy.ward(X), k[0], "maxclust")
        assert own["id"].to_list() == names
        assert metrics.adjusted_rand_score(own["cluster"], expected) == 1
    pair = ml.agglomerative_merges([[0], [1], [5]], ["b", "a", "c"], linkage="single")
    assert pair.rows() == [(3, 0, 1, 1, 2, "a", "b"), (4, 2, 3, 4, 3, "c", None)]


def test_the_published_ward_figures(db, data):
    text = (data.parent / "algorithms.md").read_text()
    published = "\n".join(re.findall(r'^.\| ".*"    (.\| ".*")$', text, re.M))
    iris = pl.read_csv(data / "ml" / "iris.data", has_header=False).drop_nulls()
    iris.columns = ["a", "b", "x", "y", "species"]
    db.write("iris", iris.with_row_index("id"))
    query = """SELECT plot_scatter(x, y, cluster), cluster_accuracy(species, cluster),
                      map_values(histogram(cluster))
               FROM iris JOIN (
                   SELECT unnest(agglomerative_clusters([a, b, x, y], id, k := 3, squared := {}),
                                 recursive := true) FROM iris
               ) USING (id)"""
    assert db.sql(query.format("false")).row(0) == (published, 136 / 150, [50, 64, 36])
    assert db.sql(query.format("true")).row(0)[1:] == (134 / 150, [50, 64, 36])


def test_a_dendrogram():
    rows, names = [[0], [10], [2], [14], [3]], ["a", "b", "c\n", "日本", "e"]
    assert ml.dendrogram(rows, names, linkage="single", width=8).splitlines() == [
        "a    ──┬────┐",
        "c\\n  ─┬┘    │",
        "e    ─┘     │",
        "b    ────┬──┘",
        "日本 ────┘",
        "     0      7",
    ]
    assert ml.dendrogram(rows, names, leaves=2, width=8).startswith("a +2 ───────┐\nb +1 ───────┘")
    assert ml.dendrogram([[1]], ["a"], width=4) == "a\n  0  0"


def test_symbols_cluster_by_their_trades(db, data):
    db.load("daily", data / "djia/daily/*.csv.gz", time="Date", by="Name", partition="year")
    found = db.sql("""
        SELECT unnest(series_clusters(Name, Date, r, k := 9), recursive := true)
        FROM (SELECT *, returns(Close) OVER (PARTITION BY Name ORDER BY Date) AS r FROM daily)
    """)
    of = dict(found.select("key", "cluster").rows())
    trades = [["CVX", "XOM"], ["AXP", "GS", "JPM"], ["MRK", "PFE"], ["CSCO", "INTC", "MSFT"]]
    assert len(of) == 31
    assert len({of[sym] for trade in trades for sym in trade}) == len(trades)
    assert all(len({of[sym] for sym in trade}) == 1 for trade in trades)


def test_series_are_merged_as_their_standardised_rows():
    series = np.vstack([X.reshape(20, -1), np.ones(140)])
    key, time = np.indices(series.shape).reshape(2, -1)
    found = ml.series_clusters(key, time, series.ravel(), k=4)
    expected = ml.agglomerative_clusters(
        (series[:20] - series[:20].mean(1, keepdims=True)) / series[:20].std(1, keepdims=True),
        np.arange(20),
        k=4,
    )
    assert found.rows() == expected.rows()


@pytest.mark.parametrize("options", [{}, {"affinity": "gaussian"}, {"normalize": True}])
@pytest.mark.parametrize(("rows", "noise"), [(300, 0.05), (900, 0.07)])
def test_spectral_clustering_parts_two_circles(rows, noise, options):
    points, truth = datasets.make_circles(rows, factor=0.4, noise=noise, random_state=0)
    found = ml.spectral_clusters(points, np.arange(rows), **options)
    assert metrics.adjusted_rand_score(found["cluster"], truth) > 0.99


@pytest.mark.parametrize("rows", [300, 900])
def test_spectral_clusters_of_a_connected_graph_agree_with_scikit_learn(rows):
    points = datasets.make_blobs(rows, centers=[[0, 0], [4, 0], [0, 4]], random_state=0)[0]
    theirs = cluster.SpectralClustering(
        3, affinity="nearest_neighbors", n_neighbors=11, random_state=0
    )
    found = ml.spectral_clusters(points, np.arange(rows), k=3, normalize=True)
    assert metrics.adjusted_rand_score(found["cluster"], theirs.fit_predict(points)) > 0.97


def test_canopies_follow_a_plain_loop():
    distances, waiting, expected = cdist(X, X, "cityblock"), list(IDS), []
    while waiting:
        centre = waiting[0]
        expected += [(i, centre) for i in IDS if distances[centre, i] <= 3]
        waiting = [i for i in waiting if distances[centre, i] > 2]
    found = ml.canopies(X, IDS, loose=3, tight=2, metric="manhattan")
    assert found.select("id", "centre").rows() == expected
    np.testing.assert_allclose(found["distance"], distances[found["id"], found["centre"]])


def test_scores_agree_with_scikit_learn():
    labels = np.append(ml.KMeans(k=5).fit_predict(X)[:-1], 9)
    for metric in "euclidean", "cosine", "manhattan":
        expected = metrics.silhouette_score(X, labels, metric=metric)
        assert ml.silhouette(X, labels, metric=metric) == pytest.approx(expected)
    assert ml.silhouette(X, labels, sample=400) == pytest.approx(ml.silhouette(X, labels), abs=0.03)
    within, between, total = (
        ml.inertia(X + 1e7, labels, part=p) for p in ("within", "between", "total")
    )
    assert between / 5 / (within / 694) == pytest.approx(metrics.calinski_harabasz_score(X, labels))
    assert total == pytest.approx(len(X) * X.var(axis=0).sum())
    assert ml.inertia([[1], [3], [np.nan], [7]], ["a", "a", "a", None]) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (ml.agglomerative_merges, r"499,999,500,000 pairs \(3,725 GiB.* cluster a sample"),
        (lambda *a: ml.dendrogram(*a, linkage="average"), "3,725.3 GiB.* cluster a sample"),
        (lambda *a: ml.spectral_clusters(*a, affinity="gaussian"), "GiB.* use affinity"),
        (ml.silhouette, "pairs .* pass sample"),
        (lambda *_: ml.dendrogram(X[:2], [7, 7]), "the id 7 has more than one row"),
        (lambda *_: ml.dendrogram([[np.inf]], [7]), "feature 1 holds an infinite value"),
        (lambda *_: ml.canopies(X, IDS, loose=1, tight=2), "tight must be at most loose"),
        (lambda *_: ml.silhouette(X, IDS * 0), "two or more clusters"),
    ],
)
def test_what_cannot_be_done_is_refused(call, message):
    with pytest.raises(splaydb.Error, match=message):
        call(np.zeros((10**6, 1)), np.arange(10**6))


@pytest.mark.parametrize("seed", range(3))
def test_spectral_clustering_parts_circles_of_few_rows(seed):
    rows, rings = datasets.make_circles(100, noise=0.05, factor=0.5, random_state=seed)
    found = ml.spectral_clusters(rows, np.arange(100))["cluster"]
    assert metrics.adjusted_rand_score(rings, found) == 1
