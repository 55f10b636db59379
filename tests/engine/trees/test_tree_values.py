"""Models of trees in SQL, as stored values, as text, and on any number of threads."""

import threading

import numpy as np
import polars as pl
import pytest

import splaydb
from splaydb import ml
from splaydb.engine.ml.trees import growing
from splaydb.engine.parallel import STOP, new_stop_flag

MODELS = {
    "tree_classifier": {},
    "tree_regressor": {"ccp_alpha": "cv", "min_leaf": 20},
    "forest_classifier": {"trees": 4},
    "completely_random_forest_regressor": {"trees": 4},
    "adaboost_classifier": {"trees": 4},
    "boosting_classifier": {"trees": 4, "max_leaves": 20},
    "boosting_regressor": {"trees": 4, "max_depth": 4, "early_stopping": 2},
    "deep_forest_regressor": {"trees": 3, "max_layers": 2, "max_depth": 5},
}
FEATURES = ["a", "b", "c", "d"]


@pytest.fixture(scope="module")
def frame(sample):
    """One large group, and small ones of many lengths."""
    X, y = sample(21_000, width=4)
    X[::17, 1] = np.nan
    groups = np.maximum(np.sqrt(np.maximum(np.arange(len(y)) - 18_000, 0)) // 3, 0).astype(int)
    return pl.DataFrame(X, FEATURES).with_columns(
        pl.col("c").round().clip(-1, 1).add(1).cast(str), y=y, label=y > 0, g=groups
    )


@pytest.mark.parametrize("kind", MODELS)
def test_sql_and_python_agree_on_any_threads(kind, frame, db, monkeypatch):
    target = "label" if "classifier" in kind else "y"
    options = "".join(f", {name} := {x!r}" for name, x in MODELS[kind].items())
    db.write("t", frame.sample(fraction=1, shuffle=True, seed=0))
    fit = f"fit_{kind}(struct_pack(a, b, c, d), {target}{options})"
    values = dict(db.sql(f"SELECT g, {fit} FROM t GROUP BY g").rows())
    for group, threads in [(0, 1), (0, 5), (1, 2), (12, 2)]:
        monkeypatch.setattr(growing, "thread_count", lambda threads=threads: threads)
        rows, model = frame.filter(g=group), ml.from_value(values[group])
        again = type(model)(**MODELS[kind]).fit(rows[FEATURES], rows[target])
        assert ml.to_value(again)["data"] == values[group]["data"]
    predicted = db.sql("SELECT t.*, predict($m, t) AS p FROM t LIMIT 3000", {"m": model})
    np.testing.assert_array_equal(predicted["p"], model.predict(predicted[FEATURES]))


def test_the_functions_of_a_model_in_sql(frame, db):
    db.write("t", rows := frame.head(500))
    model = ml.BoostingClassifier(trees=6, max_leaves=4).fit(rows[FEATURES], rows["label"])
    calls = "predict_first_trees($m, t, trees := 2) AS p, leaf_indices($m, t) AS leaves"
    found = db.sql(f"SELECT {calls} FROM t", {"m": model})
    assert found["p"].to_list() == model.first_trees(2).predict(rows).tolist()
    assert found["leaves"].to_list() == model.leaf_indices(rows).tolist()
    found = db.sql("SELECT unnest(feature_importances($m), recursive := true)", {"m": model})
    assert found.rows() == list(zip(FEATURES, model.feature_importances_, strict=True))
    assert db.sql("SELECT tree_text($m, tree := 5)", {"m": model}).item() == model.tree_text(tree=5)
    with pytest.raises(splaydb.Error, match="tree must be from 0 to 5"):
        db.sql("SELECT tree_graphviz($m, tree := 6)", {"m": model})


def test_users_text_stays_text():
    model = ml.TreeClassifier().fit({'a"]; x [': ["\\N&lt;", "\x1b[2J\n"]}, ['"', "b"])
    assert model.tree_graphviz().splitlines()[2:-1] == [
        r'  0 [label="\" (n = 2, error = 50.0%)\na\"]; x ["];',
        r'  1 [label="\" (n = 1, error = 0.0%)"];',
        r'  0 -> 1 [label="= \\N&amp;lt;"];',
        r'  2 [label="b (n = 1, error = 0.0%)"];',
        r'  0 -> 2 [label="= \\u001b[2J\\n"];',
    ]
    assert "\x1b" not in model.describe()
    assert model.tree_text(max_depth=0).endswith("… and 2 more nodes")


@pytest.mark.parametrize(
    ("array", "field", "place", "value"),
    [
        ("splits", "child", 1, 0),
        ("splits", "child", 0, 2),
        ("splits", "child", 0, 10**6),
        ("splits", "feature", 0, 4),
        ("splits", "feature", -1, -1),
        ("splits", "threshold", -1, 0),
        ("notes", "branches", 0, 3),
        ("notes", "branches", 0, -1),
        ("notes", "null_branch", 0, 2),
        ("notes", "routes", 0, 10**6),
        ("notes", "first_route", 0, -1),
        ("routes", "branch", 0, 2),
        ("starts", "node", 1, 10**6),
        ("starts", "route", 1, -1),
    ],
)
def test_a_stored_model_is_checked(frame, array, field, place, value):
    rows = frame.head(300)
    model = ml.BaggingRegressor(trees=2).fit(rows[FEATURES], rows["y"])
    ml.from_value(ml.to_value(model))
    model.grown.records(array)[field][place] = value
    with pytest.raises(splaydb.DataError, match="cannot read this model"):
        ml.from_value(ml.to_value(model))


@pytest.mark.parametrize("kind", [ml.BoostingRegressor, ml.AdaBoostRegressor])
def test_a_long_fit_stops(kind, frame):
    kind(trees=1).fit(frame[FEATURES], frame["y"])
    token = STOP.set(stop := new_stop_flag())
    threading.Timer(0.02, stop.fill, [True]).start()
    try:
        with pytest.raises(splaydb.Error, match="interrupted"):
            kind(trees=10**6, max_depth=8).fit(frame[FEATURES], frame["y"])
    finally:
        STOP.reset(token)


def test_a_forest_that_cannot_fit_in_memory_is_refused(frame):
    with pytest.raises(splaydb.DataError, match="GiB"):
        ml.ForestRegressor(trees=10**6, bins=5000).fit(frame[FEATURES][:5000], frame["y"][:5000])
