import re
from itertools import product

import naive_trees as naive
import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import splaydb
from splaydb.engine.arrays import read_only
from splaydb.engine.ml.training import Training
from splaydb.engine.ml.trees.bins import binned
from splaydb.ml import TreeClassifier, TreeRegressor

TENNIS = """\
root: Yes (n = 14, error = 35.7%)
|  Outlook = Overcast: Yes (n = 4, error = 0.0%)
|  Outlook = Rain: Yes (n = 5, error = 40.0%)
|  |  Wind = Strong: No (n = 2, error = 0.0%)
|  |  Wind = Weak: Yes (n = 3, error = 0.0%)
|  Outlook = Sunny: No (n = 5, error = 40.0%)
|  |  Humidity = High: No (n = 3, error = 0.0%)
|  |  Humidity = Normal: Yes (n = 2, error = 0.0%)"""


def test_play_tennis(tennis, db):
    db.write("tennis", tennis)
    features = "struct_pack(Outlook, Temperature, Humidity, Wind)"
    fit = f"fit_tree_classifier({features}, Play, algorithm := 'id3')"
    assert db.sql(f"SELECT describe_model({fit}) FROM tennis").item().endswith(TENNIS)
    gains = {"Outlook": 0.2467, "Humidity": 0.1518, "Wind": 0.0481, "Temperature": 0.0292}
    for name, bits in gains.items():
        stump = TreeClassifier(algorithm="id3").fit(tennis[[name]], tennis["Play"])
        assert stump.grown.records("notes")["gain"][0] / 14 == pytest.approx(bits, abs=5e-5)


def test_play_tennis_in_graphviz(tennis):
    model = TreeClassifier(algorithm="id3").fit(tennis.drop("Play"), tennis["Play"])
    dot = model.tree_graphviz()
    assert dot.startswith("digraph tree {") and dot.endswith("}")
    nodes = dict(re.findall(r'^  (\d+) \[label="(.*)"\];$', dot, re.MULTILINE))
    edges = re.findall(r'(\d+) -> (\d+) \[label="= (.*)"\];', dot)
    root = r"Yes (n = 14, error = 35.7%)\nOutlook"
    rain, sunny = r"Yes (n = 5, error = 40.0%)\nWind", r"No (n = 5, error = 40.0%)\nHumidity"
    assert [(nodes[parent], value, nodes[child]) for parent, child, value in edges] == [
        (root, "Overcast", "Yes (n = 4, error = 0.0%)"),
        (root, "Rain", rain),
        (rain, "Strong", "No (n = 2, error = 0.0%)"),
        (rain, "Weak", "Yes (n = 3, error = 0.0%)"),
        (root, "Sunny", sunny),
        (sunny, "High", "No (n = 3, error = 0.0%)"),
        (sunny, "Normal", "Yes (n = 2, error = 0.0%)"),
    ]
    assert model.tree_graphviz(max_depth=1).count("->") == 3


def test_iris(iris):
    assert "[3] <= 2.45" in TreeClassifier().fit(*iris).tree_text().splitlines()[1]
    scores = []
    for seed in range(31):
        X, U, y, v = train_test_split(*iris, train_size=111, stratify=iris[1], random_state=seed)
        scores.append(TreeClassifier().fit(X, y).score(U, v))
    assert 0.92 <= np.median(scores) <= 0.976


@pytest.mark.parametrize(
    ("impurity", "classes", "rows", "is_weighted"),
    [
        *product(["gini", "entropy"], [2, 4], [900], [False, True]),
        *product(["squared_error"], [0], [6000], [False, True]),
        # Without weights, many cuts tie.
        ("absolute_error", 0, 300, True),
    ],
)
def test_cart_is_scikit_learns(sample, impurity, classes, rows, is_weighted):
    (X, y), U = sample(rows, classes), sample(500, seed=1)[0]
    weights = np.random.default_rng(0).uniform(0.1, 2, rows) if is_weighted else None
    kinds = (
        (TreeClassifier, DecisionTreeClassifier)
        if classes
        else (TreeRegressor, DecisionTreeRegressor)
    )
    # These keep the nodes too large for ties.
    for depth, leaves, least in [(3, None, 1), (None, 9, 20)]:
        ours = kinds[0](impurity=impurity, max_depth=depth, max_leaves=leaves, min_leaf=least)
        theirs = kinds[1](
            criterion=impurity, max_depth=depth, max_leaf_nodes=leaves, min_samples_leaf=least
        )
        ours.fit(X, y, weights), theirs.fit(X, y, weights)
        method = "predict_proba" if classes else "predict"
        np.testing.assert_allclose(getattr(ours, method)(U), getattr(theirs, method)(U), atol=1e-12)
        np.testing.assert_allclose(
            ours.feature_importances_, theirs.feature_importances_, atol=1e-9
        )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("algorithm", "impurity", "classes"),
    [
        ("cart", "gini", 2),
        ("cart", "gini", 4),
        ("cart", "entropy", 2),
        ("id3", "entropy", 3),
        ("c4.5", "entropy", 3),
        ("thaid", "misclassification", 2),
        ("thaid", "misclassification", 3),
        ("aid", "squared_error", 0),
        ("c4.5", "squared_error", 0),
        ("id3", "absolute_error", 0),
    ],
)
def test_each_node_has_the_best_split_by_brute_force(algorithm, impurity, classes, seed):
    rng, rows, min_leaf = np.random.default_rng(seed), 50, 1 + (seed == 2 and algorithm == "id3")
    X = rng.integers(0, [4, 5, 3, 6], (rows, 4)).astype(float)
    y = X[:, 0] % 2 + X[:, 1] / 3 + rng.normal(0, 0.7, rows)
    y = np.argsort(np.argsort(y)) * classes // rows if classes else y
    X[rng.random(X.shape) < 0.1 * seed] = np.nan
    w = rng.uniform(0.5, 2, rows)
    frame = pl.DataFrame(X, list("abcd"), nan_to_null=True).fill_nan(None)
    frame = frame.with_columns(pl.col("a", "c").cast(int).cast(str))
    kind = TreeClassifier if classes else TreeRegressor
    options = {"impurity": impurity} if impurity in ("absolute_error", "entropy") else {}
    model = kind(algorithm=algorithm, max_depth=2, min_leaf=min_leaf, **options).fit(frame, y, w)
    trees = model.grown
    splits, notes = trees.records("splits"), trees.records("notes")

    def check(node, shares, depth):
        x, t, own, share = (a[shares > 0] for a in (X, y, w, shares))
        assert notes[node]["weight"] == pytest.approx(own @ share)
        assert notes[node]["impurity"] == pytest.approx(naive.impurity(impurity, t, own * share))
        if classes:
            expected = np.bincount(t, own * share, classes)[classes == 2 :] / (own @ share)
        elif impurity == "absolute_error":
            expected = naive.median(t, own * share)
        else:
            expected = np.average(t, weights=own * share)
        assert trees.values[node] == pytest.approx(expected)
        may_split = depth < 2 and share.sum() > 1.999
        best = may_split and naive.best_merit(
            impurity, algorithm, x, (0, 2), t, own, share, min_leaf
        )
        if not notes[node]["branches"]:
            assert best < 1e-9
            return
        column = X[:, splits[node]["feature"]]
        masks = naive.branches_of(trees, node, column)
        found = naive.merit(impurity, algorithm, [m[shares > 0] for m in masks], t, own * share)
        assert found == pytest.approx(best, rel=1e-5)
        for k, mask in enumerate(masks):
            check(
                splits[node]["child"] + k,
                shares * (mask + np.isnan(column) / len(masks)),
                depth + 1,
            )

    check(0, np.ones(rows), 0)
    reached = [naive.leaves_reached(trees, row) for row in X]
    pooled = [np.average(trees.values[r, -1], weights=notes["weight"][r]) for r in reached]
    predicted = model.predict_proba(frame)[:, -1] if classes else model.predict(frame)
    np.testing.assert_allclose(predicted, pooled, atol=1e-12)


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize(
    ("rows", "bins", "has_ties"), [(150, None, True), (150, None, False), (2500, 40, True)]
)
def test_presorted_nodes_split_as_histograms_do(sample, classes, rows, bins, has_ties):
    X, y = sample(rows, classes, width=7)
    if has_ties:
        X[:, 1::2] = X[:, 1::2].round()
    kind = TreeClassifier if classes else TreeRegressor
    for weights, least in [(None, 3), (np.random.default_rng(0).uniform(0.1, 2, rows), 1)]:
        presorted = kind(bins=bins, min_leaf=least).fit(X, y, weights)
        # A limit on the leaves rules out presorting.
        tallied = kind(bins=bins, min_leaf=least, max_leaves=rows).fit(X, y, weights)
        assert presorted.tree_text() == tallied.tree_text()


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x.round() * 0.0 ** (x < 1),
        lambda x: np.where(x > 0.3, np.nan, x),
        lambda x: x * np.nan,
        lambda x: np.sign(x) * 10 ** (60 * x).clip(-320, 130),
        # Keys of 32 bits cannot tell some of these apart, or most.
        lambda x: x.round(2) + 1e-12 * x[::-1],
        lambda x: x * 1e-100,
    ],
)
def test_the_codes_of_short_groups_are_ranks(change):
    offsets = np.array([0, 300, 301, 500])
    X = read_only(change(np.random.default_rng(0).normal(size=(500, 5))))
    rows = Training(X, X[:, 0], X[:, 0], offsets, 0, np.zeros(5, np.int64), False)
    for groups in ([0], [1], [0, 2, 1]):
        bins = binned(rows, np.array(groups), None, 1)
        for (i, group), j in product(enumerate(groups), range(5)):
            column = X[offsets[group] : offsets[group + 1], j]
            values, codes = np.unique(column, return_inverse=True)
            known = values[~np.isnan(values)]
            assert bins.sizes[i, j] == len(known)
            assert bins.has_nulls[i, j] == np.isnan(column).any()
            np.testing.assert_array_equal(bins.by_column[i, j, : len(codes)], codes)
            np.testing.assert_array_equal(bins.edges[i, bins.slots[j] :, 1][: len(known)], known)


def test_a_full_tree_fits_its_rows_exactly_even_far_from_zero(sample):
    X, y = sample(3000)
    for shifted in (y, y + 1.75e9, y * 1e-100):
        np.testing.assert_array_equal(TreeRegressor().fit(X, shifted).predict(X), shifted)


def test_neighbouring_doubles_are_told_apart():
    x = (1 + np.arange(6) * 2.0**-52)[:, None]
    assert TreeRegressor().fit(x, np.arange(6)).predict(x).tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("scale", [1e-130, 1e130])
def test_the_scale_of_the_weights_does_not_matter(sample, scale):
    X, y = sample(200, 2)
    expected = TreeClassifier().fit(X, y).tree_text()
    assert TreeClassifier().fit(X, y, np.full(200, scale)).tree_text() == expected


def test_limits_on_gain_and_rows(tennis):
    def leaves(**options):
        model = TreeClassifier(algorithm="id3", **options).fit(tennis.drop("Play"), tennis["Play"])
        return model.grown.is_leaf.sum()

    assert [leaves(min_gain=0.24), leaves(min_gain=0.25)] == [5, 1]
    assert [leaves(min_split=5), leaves(min_split=6), leaves(max_leaves=4)] == [5, 3, 4]
    # No gain is not enough.
    assert TreeClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]).grown.is_leaf.all()


def test_categories_at_predict():
    model = TreeRegressor().fit({"c": list("aabbcc")}, [1, 3, 10, 12, 20, 22])
    assert model.predict({"c": ["c", "b", "d", None]}) == pytest.approx([21, 11, 68 / 6, 68 / 6])


def test_many_categories_of_many_classes_are_ordered_by_a_class():
    codes = np.arange(400) % 40
    model = TreeClassifier().fit({"c": codes.astype(str)}, codes % 3)
    assert model.grown.is_leaf.sum() == 3
    assert model.score({"c": codes.astype(str)}, codes % 3) == 1


def test_large_data_is_binned_but_keeps_rare_values():
    x = np.random.default_rng(0).uniform(size=20_000)
    flag = np.arange(len(x)) == 7
    model = TreeRegressor().fit(np.column_stack([x, flag]), x + 100 * flag)
    assert model.grown.is_leaf.sum() == 255 + 1
    assert model.predict([[0.5, 0.49], [0.5, 0.51]]) == pytest.approx([0.5, 100 + x[7]], abs=0.005)
    assert TreeRegressor(bins=20_000).fit(x[:, None], x).grown.is_leaf.sum() == 20_000


def test_rows_of_many_nulls_are_cut_only_so_fine(sample):
    X, y = sample(4000, 2, width=8)
    X[np.random.default_rng(0).random(X.shape) < 0.6] = np.nan
    trees = TreeClassifier().fit(X, y).grown
    assert trees.records("notes")["rows"][trees.is_leaf].sum() == pytest.approx(4000)


def test_what_is_too_large_is_refused():
    many = np.arange(66_000)
    with pytest.raises(splaydb.DataError, match="at most 65,000"):
        TreeRegressor().fit({"id": many.astype(str)}, many)
    with pytest.raises(splaydb.DataError, match="200,000 classes would need"):
        TreeClassifier().fit(np.zeros((200_000, 1)), np.arange(200_000))
    with pytest.raises(splaydb.DataError, match="ID3 would branch on each"):
        TreeRegressor(algorithm="id3").fit(many[:, None], many)
