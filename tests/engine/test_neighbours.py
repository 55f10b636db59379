import datetime as dt

import numpy as np
import polars as pl
import pytest
from sklearn import neighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import splaydb
from splaydb.ml import KNNClassifier, KNNRegressor, NearestRows, distance_matrix

METRICS = ["euclidean", "squared_euclidean", "manhattan", "hamming", "minkowski", "gower"]
METRICS += ["cosine", "correlation", "spearman"]


def assert_finds_the_nearest(X, queries, k, **options):
    """Against a stable sort of all the distances."""
    found = NearestRows(k=k, standardize=False, **options).fit(X).nearest_rows(queries)
    if options.get("metric") == "gower":
        options["ranges"] = np.ptp(X, axis=0)
    expected = [
        (row, i, distances[i])
        for row, distances in enumerate(distance_matrix(queries, X, **options))
        for i in np.argsort(distances, kind="stable")[:k]
        if np.isfinite(distances[i])
    ]
    assert found.rows() == expected


# Between them, these are scanned, sifted and put in a tree.
@pytest.mark.parametrize("shape", [(40, 3), (1501, 3), (1003, 9)])
@pytest.mark.parametrize("metric", METRICS)
def test_the_search_is_exact_among_many_ties(metric, shape):
    rng = np.random.default_rng(0)
    X, queries = rng.integers(0, 4, shape) / 1, rng.integers(-1, 5, (37, shape[1])) / 1
    queries[3, 0], queries[4] = np.nan, 0
    assert_finds_the_nearest(X, queries, 7, metric=metric, p=1.5)
    assert_finds_the_nearest(X, queries[:2], 60, metric=metric, p=3)


def test_a_tree_of_more_rows_than_the_cache_holds():
    rows = np.random.default_rng(0).normal(size=(20_011, 2)).round(2)
    assert_finds_the_nearest(rows[:-9], rows[-9:], 32)


@pytest.mark.parametrize("width", [1, 2, 7, 130])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x + 1e12,
        lambda x: x * 1e-170,
        lambda x: x * 1e-30,
        lambda x: x * 1e100,
        lambda x: x * np.logspace(-9, 9, x.shape[1]),
        lambda x: x * 1e-7 + np.sign(x[:, :1]),
        lambda x: x * np.where(np.arange(len(x)) % 97, 1, 1e25)[:, None],
        lambda x: x * np.where(np.arange(len(x)) < 700, 1, 1e60)[:, None],
        lambda x: x * 0,
    ],
)
def test_the_search_is_exact_where_singles_cannot_tell_rows_apart(change, width):
    rows = change(np.random.default_rng(width).normal(size=(740, width)))
    rows[-1, 0] = np.inf
    assert_finds_the_nearest(rows[:700], rows[690:], 4)
    for p in (1.5, 20):
        assert_finds_the_nearest(rows[:700], rows[-5:], 4, metric="minkowski", p=p)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_predictions_agree_with_scikit_learn(metric, weights):
    rng = np.random.default_rng(0)
    X, queries = np.split(rng.normal(5, [1, 100, 0.01, 3, 1], (900, 5)), [600])
    y = X[:, 0] + rng.normal(size=600)
    labels = np.array(list("dcba"))[np.digitize(y, [4, 5, 6])]

    def fitted(ours, theirs, target):
        theirs = make_pipeline(StandardScaler(), theirs(6, metric=metric, weights=weights))
        return ours(6, metric, weights=weights).fit(X, target), theirs.fit(X, target)

    ours, theirs = fitted(KNNRegressor, neighbors.KNeighborsRegressor, y)
    np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries))
    ours, theirs = fitted(KNNClassifier, neighbors.KNeighborsClassifier, labels)
    np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    assert ours.predict(queries).tolist() == theirs.predict(queries).tolist()


@pytest.mark.parametrize(("weights", "median"), [("uniform", 0.942), ("distance", 0.954)])
def test_the_published_accuracy_on_iris(data, weights, median):
    iris = pl.read_csv(data / "ml/bezdekIris.data", has_header=False).drop_nulls()
    model, scores = KNNClassifier(standardize=False, weights=weights), []
    for seed in range(60):
        rows = iris[np.random.default_rng(seed).permutation(150)]
        scores.append(model.fit(rows[:30, :4], rows[:30, 4]).score(rows[30:, :4], rows[30:, 4]))
    assert np.median(scores) == pytest.approx(median, abs=0.015)


def test_weights():
    exact = KNNRegressor(k=9, weights="distance").fit([[0], [0], [1], [4]], [1, 2, 10, 40])
    assert exact.predict([[0], [2]]) == pytest.approx([1.5, (0.5 + 1 + 10 + 20) / 2.5])
    alike = KNNRegressor(k=3, metric="cosine", weights="similarity", standardize=False)
    alike.fit([[3, 4], [1, 0], [-1, 0], [0, 0]], [10, 20, 1000, 5000])
    np.testing.assert_allclose(alike.predict([[2, 0], [0, 0]]), [26 / 1.6, np.nan])
    with pytest.raises(splaydb.OptionError, match="needs the metric 'cosine'"):
        KNNRegressor(weights="similarity").fit([[1]], [1])


def test_equal_votes_go_to_the_smallest_class():
    model = KNNClassifier(k=4).fit([[0], [1], [2], [3]], list("bbaa"))
    assert model.predict([[0], [3]]).tolist() == ["a", "a"]


def test_tied_rows_are_chosen_fairly_and_whatever_their_order():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 200, (20_000, 1)), rng.random(20_000) < 0.1
    queries, order = np.arange(200)[:, None], rng.permutation(len(y))
    chances = KNNClassifier().fit(X, y).predict_proba(queries)
    assert chances[:, 1].mean() == pytest.approx(0.1, abs=0.03)
    assert (KNNClassifier().fit(X[order], y[order]).predict_proba(queries) == chances).all()


def test_gower_counts_text_as_equal_or_not():
    X = pl.DataFrame({"age": [20, 30, 60], "job": ["a", "z", "m"]})
    found = NearestRows(metric="gower").fit(X).nearest_rows({"age": [30], "job": ["a"]})
    assert found.rows() == [(0, 0, 0.125), (0, 1, 0.5), (0, 2, 0.875)]


@pytest.fixture
def rows(db):
    rng, n = np.random.default_rng(0), 3000
    frame = pl.from_numpy(rng.normal(size=(n, 6)), list("abcdef")).with_columns(
        g=np.minimum(rng.integers(0, 30, n), 2),
        y=rng.normal(size=n),
        label=rng.choice(["a class with a long name", "b", "c"], n),
        day=pl.date_range(dt.date(2000, 1, 1), dt.date(2020, 1, 1), eager=True)[:n],
    )
    db.write("t", frame)
    return frame


FEATURES = "struct_pack(a, b, c, d, e, f)"


@pytest.mark.parametrize(("model", "target"), [(KNNClassifier, "label"), (KNNRegressor, "y")])
def test_a_list_of_k_for_each_group(db, rows, model, target):
    found = db.sql(
        f"""SELECT g, predict_by_k(m, t, k := [8, 1, 200]) AS answers FROM t JOIN (
            SELECT g, fit_{model.kind}({FEATURES}, {target}) AS m FROM t GROUP BY g
        ) USING (g) ORDER BY day"""
    )
    for (g,), own in rows.group_by("g"):
        fits = [model(k).fit(own[:, :6], own[target]) for k in (8, 1, 200)]
        expected = np.column_stack([fit.predict(own) for fit in fits]).tolist()
        assert found.filter(g=g)["answers"].to_list() == expected
        assert fits[0].predict_by_k(own, [8, 1, 200]).tolist() == expected


def test_nearest_rows_in_sql(db, rows):
    db.sql(f"CREATE TABLE m AS SELECT fit_nearest_rows({FEATURES}, day, k := 3) AS model FROM t")
    found = db.sql("SELECT nearest_rows(model, t), predict(model, t) FROM t, m ORDER BY day")
    scaled = StandardScaler().fit_transform(rows[:, :6].to_numpy())
    distances, places = neighbors.NearestNeighbors().fit(scaled).kneighbors(scaled, 3)
    pairs = found.to_series().explode().struct.unnest()
    assert pairs["id"].equals(rows["day"][places.ravel()])
    np.testing.assert_allclose(pairs["distance"], distances.ravel(), atol=1e-7)
    assert found.to_series(1).equals(rows["day"])
    query = """SELECT len(nearest_rows(model, [0, 0, 0, 0, 0, 0], k := 5000)),
        nearest_rows(model, [0, 0, 0, 0, 0, NULL]) FROM m"""
    assert db.sql(query).row(0) == (3000, None)


def test_a_slow_model_in_sql_gives_what_it_does_in_python(db):
    """Long runs of one model are shared out over the cores, and short ones are not."""
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(6000, 20)), rng.normal(size=(3000, 20))
    models = [KNNClassifier(k).fit(X, np.where(X[:, 0] > 0, "up", "down")) for k in (1, 9)]
    chosen = np.arange(3000) % 1000 < 700
    t = pl.DataFrame({"x": queries, "is_first": chosen})
    query = "SELECT predict(CASE WHEN is_first THEN $a ELSE $b END, x) FROM t"
    found = db.sql(query, dict(zip("ab", models, strict=True)), tables={"t": t}).to_series()
    assert found.to_list() == np.where(chosen, *(m.predict(queries) for m in models)).tolist()
