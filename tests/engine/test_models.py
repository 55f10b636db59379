import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_model import FITS
from sklearn import cluster, linear_model
from sklearn.datasets import load_iris, make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import splaydb
from splaydb.engine.ml.seals import is_intact, sealed
from splaydb.ml import KMeans, Ridge, from_value, to_value


@pytest.fixture
def regression():
    rng = np.random.default_rng(0)
    X = rng.normal(3, [1, 100, 0.01, 5], (700, 4))
    return X, X @ [1, -0.02, 50, 0] + rng.normal(size=700)


@pytest.mark.parametrize("alpha", [0, 0.1, 1000])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_agrees_with_scikit_learn(regression, alpha, fit_intercept):
    X, y = regression
    ours = Ridge(alpha=alpha, standardize=False, fit_intercept=fit_intercept).fit(X, y)
    theirs = linear_model.Ridge(alpha, fit_intercept=fit_intercept, solver="svd").fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-8)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-9)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    assert to_value(ours)["r2"] == pytest.approx(theirs.score(X, y))


def test_ridge_standardises_and_reports_original_units(regression):
    X, y = regression
    X = np.column_stack([X, np.full(len(X), 0.1)])
    ours = Ridge(alpha=50).fit(X, y)
    theirs = make_pipeline(StandardScaler(), linear_model.Ridge(50)).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs[1].coef_ / theirs[0].scale_, atol=1e-9)
    np.testing.assert_allclose(X @ ours.coef_ + ours.intercept_, theirs.predict(X))


def test_ridge_on_real_data(data):
    wine = pl.read_csv(data / "ml/winequality-red.csv", separator=";", infer_schema_length=None)
    X, y = wine.drop("quality"), wine["quality"]
    expected = linear_model.Ridge().fit(X.to_numpy(), y.to_numpy()).coef_
    np.testing.assert_allclose(Ridge(standardize=False).fit(X, y).coef_, expected, rtol=1e-8)


def test_least_squares_with_collinear_or_distant_features():
    a = np.array([1.0, 2, 3, 4])
    collinear = Ridge(alpha=0).fit({"a": a, "b": 2 * a}, [6, 11, 16, 21])
    assert collinear.predict({"a": [5], "b": [10]}) == pytest.approx([26])
    distant = Ridge(alpha=0).fit({"x": 1_750_000_000 + np.arange(5)}, [2, 2.5, 3, 3.5, 4])
    assert distant.coef_ == pytest.approx([0.5])
    assert distant.predict([[1_750_000_010]]) == pytest.approx([7])


def test_rows_with_nulls_are_dropped_and_counted():
    X = pl.DataFrame({"a": [1, 2, None, 4, 5]})
    model = Ridge(alpha=0).fit(X, [2, 4, 100, np.nan, 10])
    assert (to_value(model)["rows"], to_value(model)["dropped"]) == (3, 2)
    np.testing.assert_allclose(model.predict(X), [2, 4, np.nan, 8, 10])
    assert KMeans(k=2).fit(X).labels_.tolist() == [0, 0, -1, 1, 1]


def test_features_match_by_name(regression):
    X, y = regression
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = Ridge().fit(frame, y)
    shuffled = frame[list("dcba")].assign(note="text").rename(columns={"a": "A"})
    np.testing.assert_array_equal(model.predict(shuffled), model.predict(X))
    with pytest.raises(splaydb.DataError, match="needs the feature 'b'"):
        model.predict(frame.drop(columns="b"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: Ridge().fit(f, f["y"]), "target 'y' is also among the features"),
        (lambda f: Ridge().fit(f, f.select("y")), "target 'y' is also among the features"),
        (lambda f: Ridge().fit(f, f.to_pandas()[["y"]]), "target 'y' is also among the features"),
        (lambda f: Ridge().fit(f), "needs a target"),
        (lambda f: Ridge().fit(f, [1]), "3 rows of features but 1 targets"),
        (lambda f: Ridge().fit(f, [1, np.inf, 2]), "the target holds an infinite value"),
        (lambda f: Ridge(alpha=-1).fit(f, [1, 2, 3]), "alpha must be"),
        (lambda f: Ridge().fit({"s": [[1], [2]]}, [1, 2]), "feature 's' must hold numbers"),
        (lambda f: Ridge().predict(f), "not fitted"),
        (lambda f: KMeans(k=4).fit(f), "there are too few rows"),
        (lambda f: KMeans(k=2).fit([[1], [np.nan]]), "too few of the rows .* are free of NULLs"),
        (lambda f: KMeans(k=1).fit(f).predict([[1]]), "X has 1 features, but KMeans is exp"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(splaydb.Error, match=message):
        call(pl.DataFrame({"x": [1, 2, 3], "y": [2, 4, 7]}))


def test_kmeans_on_iris():
    model = KMeans(k=3).fit(load_iris().data)
    assert model.inertia_ == pytest.approx(78.8514, abs=1e-4)
    assert np.bincount(model.labels_).tolist() == [50, 62, 38]


def test_kmeans_agrees_with_scikit_learn():
    X, _ = make_blobs(3000, 5, centers=7, cluster_std=2.5, random_state=0)
    ours = KMeans(k=7, tolerance=0).fit(X)
    assert ours.inertia_ <= cluster.KMeans(7, n_init=10, random_state=0).fit(X).inertia_ * 1.000001
    theirs = cluster.KMeans(7, init=ours.cluster_centers_).fit(X)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.score(X) == pytest.approx(-theirs.inertia_)


def test_kmeans_with_duplicates():
    model = KMeans(k=3).fit({"x": [1, 1, 1, 9, 9]})
    assert (model.inertia_, set(model.cluster_centers_.ravel())) == (0, {1, 9})
    assert len(set(model.labels_)) == 2
    for seed in range(50):
        model = KMeans(k=2, seed=seed, restarts=1).fit({"x": [0, 0, 0, 0, 10, 12]})
        assert (model.cluster_centers_.ravel().tolist(), model.inertia_) == ([0, 11], 2)


def test_kmeans_depends_on_its_seed_and_not_on_the_order_of_rows():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    first, reversed_, other = (
        KMeans(k=9, restarts=1, seed=seed).fit(rows).cluster_centers_
        for seed, rows in [(1, X), (1, X[::-1]), (2, X)]
    )
    np.testing.assert_array_equal(first, reversed_)
    assert not np.allclose(first, other)


def test_models_work_inside_scikit_learn(regression):
    X, y = regression
    search = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1e6, 0.1]})
    assert search.fit(X, y).best_params_ == {"ridge__alpha": 0.1}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize("model", [Ridge(alpha=2.5), KMeans(k=3)])
def test_a_value_holds_the_whole_model(regression, model):
    X, y = regression
    again = from_value(to_value(model.fit(X, y)))
    assert again.describe() == model.describe()
    np.testing.assert_array_equal(again.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("model", "changed"),
    [(Ridge(), {"alpha": 9.0}), (KMeans(k=3), {"k": 2}), (KMeans(k=3), {"k": 5})],
)
def test_options_set_after_a_fit_wait_for_the_next(regression, model, changed):
    value, description = to_value(model.fit(*regression)), model.describe()
    model.set_params(**changed)
    assert (to_value(model), model.describe()) == (value, description)
    assert from_value(to_value(model.fit(*regression))).get_params().items() >= changed.items()


def test_damaged_values_are_refused(regression):
    blob = to_value(KMeans(k=3).fit(regression[0]))["data"]

    def resealed(old, new):
        (changed,) = sealed([[blob.replace(old, new)]])
        return changed.to_pybytes()

    for bad, message in [
        (blob[:-1], "damaged"),
        (b"", "not a model"),
        (resealed(b'"k": 3', b'"k": 9'), "cannot read"),
        (resealed(b'"width": 4', b'"width": 0'), "do not add up"),
        (resealed(b'"format": 2', b'"format": 3'), "another version"),
    ]:
        with pytest.raises(splaydb.DataError, match=message):
            from_value(bad)


def test_threads_share_the_seal_of_a_large_value():
    large = np.random.default_rng(0).integers(256, size=3_000_001, dtype=np.uint8)
    given = [[bytes(24), b"abc", b""], [bytes(16), large[1:], large, np.float64(2)], [bytes(32)]]
    for parts, blob in zip(given, sealed(given), strict=True):
        padded = [(x := bytes(memoryview(part))) + bytes(-len(x) % 8) for part in parts]
        assert blob.to_pybytes()[16:] == b"".join(padded)[16:]
        assert is_intact(blob.to_pybytes())


def test_defaults_need_no_check():
    for fit in FITS:
        for name, option in fit.options.by_name.items():
            assert repr(option.checked(fit.name, option.default)) == repr(option.default), name


def test_features_can_be_a_lazy_frame():
    features = pl.LazyFrame({"x": [1, 2, 3]})
    assert Ridge(alpha=0).fit(features, [3, 5, 7]).predict(features) == pytest.approx([3, 5, 7])
