from unittest import mock

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB

import splaydb
from splaydb import ml
from splaydb.engine.ml.trees import plans, search


def held_out(model, X, y, train, splits=15):
    for seed in range(splits):
        A, B, a, b = train_test_split(X, y, train_size=train, random_state=seed)
        yield model.fit(A, a).predict(B), b


def test_published_figures(wdbc, wine):
    X, y = wdbc
    forest = ml.ForestClassifier(trees=20, algorithm="c4.5")
    assert 0.944 <= np.median([np.mean(p == b) for p, b in held_out(forest, X, y, 426)]) <= 0.986
    stumps = held_out(ml.AdaBoostClassifier(trees=50), X[:, :10], y, 426)
    assert 0.925 <= np.median([np.mean(p == b) for p, b in stumps]) <= 0.965
    forests = held_out(ml.ForestRegressor(trees=20), *wine, 1199)
    assert 0.552 <= np.median([np.mean((p - b) ** 2) ** 0.5 for p, b in forests]) <= 0.61


def test_a_bag_has_n_rows_and_the_score_is_of_the_others():
    # Each tree reproduces exactly the targets that it drew.
    X, y = np.arange(200.0)[:, None], np.random.default_rng(0).normal(size=200).cumsum()
    model = ml.BaggingRegressor(trees=30).fit(X, y)
    trees = model.grown
    assert (trees.records("notes")["rows"][trees.starts[:-1, 0]] == 200).all()
    each = trees.values[trees.is_leaf, 0][model.leaf_indices(X)]
    np.testing.assert_allclose(each.mean(axis=1), model.predict(X))
    is_out = each != y[:, None]
    assert is_out.mean() == pytest.approx(np.exp(-1), abs=0.02)
    errors = (each * is_out).sum(axis=1) / is_out.sum(axis=1) - y
    assert model.oob_score_ == pytest.approx(1 - np.mean(errors**2) / y.var())
    np.testing.assert_allclose(model.first_trees(7).predict(X), each[:, :7].mean(axis=1))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_forest_is_as_good_as_scikit_learns(sample, classes):
    X, y = sample(1600, classes)
    ours = ml.ForestClassifier(trees=40).fit(X[:800], y[:800])
    theirs = ensemble.RandomForestClassifier(40, oob_score=True, random_state=0).fit(
        X[:800], y[:800]
    )
    assert ours.score(X[800:], y[800:]) == pytest.approx(theirs.score(X[800:], y[800:]), abs=0.025)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.03)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.025)
    votes = 8 * ml.ForestClassifier(trees=8, max_depth=3, voting="hard").fit(X, y).predict_proba(X)
    assert (votes == votes.round()).all() and (votes.sum(axis=1) == 8).all()


def test_completely_random_trees_split_anywhere_until_pure_or_small(sample):
    X, y = sample(300, 2)
    X[:, 4] = 1
    model = ml.CompletelyRandomForestClassifier(trees=200).fit(X, y)
    trees = model.grown
    notes, roots = trees.records("notes"), trees.records("splits")[trees.starts[:-1, 0]]
    assert (trees.is_leaf == ((notes["rows"] < 10) | (notes["impurity"] == 0))).all()
    assert np.bincount(roots["feature"], minlength=5) == pytest.approx([50] * 4 + [0], abs=18)
    low, high = X.min(axis=0)[roots["feature"]], X.max(axis=0)[roots["feature"]]
    places = np.sort((roots["threshold"] - low) / (high - low))
    np.testing.assert_allclose(places, np.linspace(0, 1, 200), atol=0.12)
    assert model.score(*sample(500, 2, seed=1)) > 0.72


@pytest.mark.parametrize("classes", [2, 3])
def test_adaboost_is_scikit_learns(sample, classes):
    X, y = sample(400, classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, 400)
    ours = ml.AdaBoostClassifier(trees=15).fit(X, y, weights)
    theirs = ensemble.AdaBoostClassifier(n_estimators=15).fit(X, y, weights)
    np.testing.assert_allclose(2 * ours.estimator_weights_, theirs.estimator_weights_)
    for count, expected in enumerate(theirs.staged_predict(X), 1):
        np.testing.assert_array_equal(ours.first_trees(count).predict(X), expected)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.parametrize("classes", [2, 3])
def test_any_weighted_classifier_is_boosted_as_by_scikit_learn(sample, classes):
    X, y = sample(400, classes)
    ours = ml.adaboost(ml.NaiveBayes(var_smoothing=0), X, y, rounds=5)
    theirs = ensemble.AdaBoostClassifier(GaussianNB(var_smoothing=0), n_estimators=5).fit(X, y)
    alphas = theirs.estimator_weights_[: len(theirs.estimators_)]
    assert len(alphas) > 1
    np.testing.assert_allclose(2 * ours.alphas, alphas, rtol=1e-6)
    for count, expected in enumerate(theirs.staged_predict(X), 1):
        np.testing.assert_array_equal(ours.predict(X, count), expected)
    with pytest.raises(splaydb.DataError, match="no better than chance"):
        ml.adaboost(ml.NaiveBayes(), [[0], [1]] * 2, ["a", "a", "b", "b"])


def test_adaboost_stops_at_no_error_and_at_chance():
    perfect = ml.AdaBoostClassifier().fit([[0], [1]], ["a", "b"])
    assert perfect.grown.size == 1 and perfect.predict([[0], [1]]).tolist() == ["a", "b"]
    useless = ml.AdaBoostClassifier().fit([[0]] * 4, [0, 0, 0, 1])
    assert useless.grown.size == 1
    np.testing.assert_allclose(useless.predict_proba([[0]]), [[0.75, 0.25]])


def test_adaboost_of_numbers_is_r2_with_weights(sample):
    X, y = sample(300)
    weights, guesses, alphas = np.ones(300), [], []
    for _ in range(6):
        guesses.append(ml.TreeRegressor(max_depth=3).fit(X, y, weights).predict(X))
        losses = abs(guesses[-1] - y) / abs(guesses[-1] - y).max()
        beta = (error := np.average(losses, weights=weights)) / (1 - error)
        weights, alphas = weights * beta ** (1 - losses), [*alphas, -np.log(beta)]
    expected = np.quantile(guesses, 0.5, axis=0, weights=alphas, method="inverted_cdf")
    np.testing.assert_allclose(ml.AdaBoostRegressor(trees=6).fit(X, y).predict(X), expected)


def test_scanning_gives_the_published_count():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9, 400)), np.arange(9) % 3
    model = ml.DeepForestClassifier(trees=3, scan_trees=3, windows=[100], max_layers=1).fit(X, y)
    scanned = model.scan(X)
    assert scanned.shape == (9, 1806) and model.fitted.arrays["cascade_features"] == 1806
    np.testing.assert_allclose(scanned.reshape(9, -1, 3).sum(axis=2), 1)


def test_squares_find_a_shape_wherever_it_is():
    rng = np.random.default_rng(0)
    images, y = rng.normal(0, 0.1, (240, 8, 8)), np.arange(240) % 2
    for image, is_upright, (i, j) in zip(images, y, rng.integers(0, 6, (240, 2)), strict=True):
        (image.T if is_upright else image)[i, j : j + 3] += 1
    X = images.reshape(240, -1)
    model = ml.DeepForestClassifier(trees=15, scan_trees=9, windows=[3], image_width=8)
    model = ml.from_value(ml.to_value(model.fit(X[:120], y[:120])))
    assert model.scan(X).shape == (240, 2 * 36 * 2)
    plain = ml.ForestClassifier().fit(X[:120], y[:120])
    assert model.score(X[120:], y[120:]) > 0.95 > 0.8 > plain.score(X[120:], y[120:])
    with pytest.raises(splaydb.DataError, match="does not fit 8 by 8"):
        model.set_params(windows=[9]).fit(X, y)


@pytest.mark.parametrize("stride", [1, 2])
def test_each_slice_is_a_square_of_the_image(stride):
    rng = np.random.default_rng(0)
    images = rng.normal(size=(60, 4, 6))
    model = ml.DeepForestRegressor(
        trees=3, scan_trees=6, max_layers=1, windows=[2], image_width=6, stride=stride
    ).fit(images.reshape(60, -1), images.sum(axis=(1, 2)))
    corners = [(i, j) for i in range(0, 3, stride) for j in range(0, 5, stride)]
    scanned = model.scan(images.reshape(60, -1)).reshape(60, 2, len(corners))
    for place, (i, j) in enumerate(corners):
        moved = np.zeros(images.shape)
        moved[:, :2, :2] = images[:, i : i + 2, j : j + 2]
        first = model.scan(moved.reshape(60, -1)).reshape(scanned.shape)[..., 0]
        np.testing.assert_allclose(scanned[..., place], first)
    assert scanned.std(axis=0).min() > 0


def test_only_forests_that_are_grown_need_a_tree_for_each_fold(sample):
    model = ml.DeepForestClassifier(trees=4, scan_trees=2, folds=4, max_layers=1)
    assert model.fit(*sample(40, 2)).n_layers_ == 1
    with pytest.raises(splaydb.OptionError, match="each of the 4 folds needs a tree"):
        model.set_params(windows=[2]).fit(*sample(40, 2))


def test_the_cascade_grows_while_it_improves_out_of_fold():
    X = np.random.default_rng(0).normal(size=(900, 8))
    y = np.digitize(X.sum(axis=1), [-1, 1])
    model = ml.DeepForestClassifier(trees=30).fit(X[:500], y[:500])
    scores = [
        ml.DeepForestClassifier(trees=30, max_layers=layers).fit(X[:500], y[:500]).fitted.arrays
        for layers in range(1, model.n_layers_ + 2)
    ]
    steps = np.diff([arrays["validation_score"] for arrays in scores])
    assert model.n_layers_ > 1 and (steps[:-1] > 0).all() and steps[-1] == 0
    assert model._steps()[-1].reads.size == 8 + 4 * 3
    plain = ml.ForestClassifier().fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > plain.score(X[500:], y[500:]) + 0.05
    noise = ml.DeepForestClassifier(trees=30).fit(X, np.random.default_rng(0).permutation(y))
    assert noise.fitted.arrays["validation_score"] < 0.4


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize(("bins", "is_weighted"), [(None, False), (16, True)])
def test_random_cuts_need_no_histogram_to_be_the_same(classes, bins, is_weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 4)).round(2) * [1, 1e9, 1e-2, 0]
    y = X[:, 0] + rng.normal(size=len(X))
    y = np.digitize(y, [0, -1, -2][: classes - 1]) if classes else y
    weights, kind = rng.uniform(0.1, 3, len(X)), "Classifier" if classes else "Regressor"
    model = getattr(ml, f"CompletelyRandomForest{kind}")(trees=3, bins=bins)
    given = X, y, weights if is_weighted else None
    quick, fields = model.fit(*given).grown, plans._fields
    general = {"examine": search.examine.address, "judge": search.judge.address, "sum_upwards": 0}
    with mock.patch.object(plans, "_fields", lambda *x: fields(*x) | general):
        expected = model.fit(*given).grown
    np.testing.assert_array_equal(quick.splits, expected.splits)
    np.testing.assert_allclose(quick.values, expected.values, atol=1e-12)
    for name in ("weight", "rows", "impurity", "gain"):
        notes = (trees.records("notes")[name] for trees in (quick, expected))
        np.testing.assert_allclose(*notes, atol=1e-8)


@pytest.mark.parametrize(
    ("kind", "tried"),
    [(ml.ForestClassifier, 6), (ml.ForestRegressor, 12), (ml.BaggingClassifier, 36)],
)
def test_how_many_features_a_node_tries(kind, tried):
    # A root splits on the one feature that counts whenever it tries that.
    X = np.random.default_rng(0).normal(size=(60, 36))
    trees = kind(trees=2000, max_depth=1).fit(X, (X[:, 7] > 0).astype(int)).grown
    roots = trees.records("splits")[trees.starts[:-1, 0]]
    assert np.mean(roots["feature"] == 7) == pytest.approx(tried / 36, abs=0.025)
