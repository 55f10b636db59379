import numpy as np
import polars as pl
import pytest
from every_model import in_sql
from scipy import stats
from sklearn import linear_model, model_selection, naive_bayes
from sklearn.datasets import load_iris

import splaydb
from splaydb.engine.ml.folds import dealt, k_folds
from splaydb.ml import NaiveBayes, Ridge, cross_validate, grid_search, random_search

RNG = np.random.default_rng(0)
X = RNG.normal(size=(103, 2))
Y = X @ [1, -0.5] + RNG.normal(size=103)
PLAIN = {"model": "ridge", "standardize": False}


@pytest.fixture
def rows(db):
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y, "sym": "A"}).with_row_index("t")
    others = (
        frame.with_columns(sym=pl.lit("B"), y=pl.col("a")),
        frame[:3].with_columns(sym=pl.lit("C")),
    )
    db.write("rows", pl.concat([frame, *others]).sample(fraction=1, shuffle=True, seed=0))


def purged(count, k, left_out):
    for train, test in model_selection.KFold(k).split(range(count)):
        yield train[(train < test[0] - left_out) | (train > test[-1] + left_out)], test


@pytest.mark.parametrize(
    ("options", "splits", "scoring"),
    [
        ({}, model_selection.KFold(5), "r2"),
        (
            {"folds": 4, "gap": 6, "score": "mae"},
            list(purged(103, 4, 5)),
            "neg_mean_absolute_error",
        ),
        ({"method": "forward"}, model_selection.TimeSeriesSplit(5), "r2"),
        ({"method": "forward", "gap": 4}, model_selection.TimeSeriesSplit(5, gap=3), "r2"),
    ],
)
def test_folds_agree_with_scikit_learn(db, rows, options, splits, scoring):
    theirs = model_selection.cross_validate(
        linear_model.Ridge(), X, Y, cv=splits, scoring=scoring, return_indices=True
    )
    ours = cross_validate(X, Y, **PLAIN, **options)
    np.testing.assert_allclose(ours["score"], theirs["test_score"] * (1 if scoring == "r2" else -1))
    assert ours["trained"].to_list() == list(map(len, theirs["indices"]["train"]))
    assert ours["tested"].to_list() == list(map(len, theirs["indices"]["test"]))
    call = f"cross_validate([a, b], y{in_sql(PLAIN | options)} ORDER BY t)"
    first, _, too_short = db.sql(f"SELECT {call} FROM rows GROUP BY sym ORDER BY sym").to_series()
    np.testing.assert_allclose(first.struct.unnest(), ours)
    assert too_short is None


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("score", [None, "f1_score", "recall_score", "matthews", "auc", "log_loss"])
def test_scores_of_classes_agree_with_scikit_learn(score, classes):
    y = np.digitize(Y, [-0.5, 0.5][: classes - 1])
    average = "" if classes == 2 else "_macro"
    scoring = {"f1_score": f"f1{average}", "recall_score": f"recall{average}", "auc": "roc_auc_ovr"}
    scoring |= {"matthews": "matthews_corrcoef", "log_loss": "neg_log_loss"}
    theirs = model_selection.cross_val_score(
        naive_bayes.GaussianNB(), X, y, cv=model_selection.KFold(5), scoring=scoring.get(score)
    )
    ours = cross_validate(X, np.array(list("abc"))[y], model=NaiveBayes(), score=score)["score"]
    np.testing.assert_allclose(ours, -theirs if score == "log_loss" else theirs, atol=1e-6)


@pytest.mark.parametrize("method", ["shuffled", "stratified"])
def test_shuffled_folds_depend_on_the_seed_and_not_on_the_order(db, rows, method):
    options = {"model": "ridge", "method": method, "seed": 3}
    scores = cross_validate(X, Y, **options)["score"].to_list()
    call = f"cross_validate([a, b], y{in_sql(options)})"
    found = db.sql(f"SELECT {call} FROM rows GROUP BY sym ORDER BY sym").item(0, 0)
    assert found.struct.field("score").to_list() == pytest.approx(scores)
    assert cross_validate(X, Y, **options | {"seed": 4})["score"].to_list() != scores


def test_stratified_folds_share_out_each_class():
    examples = NaiveBayes().examples_of(*load_iris(return_X_y=True), None)
    target, folds = dealt(examples, 4, 0, True).target, k_folds(examples.offsets, 4, 1, False)
    for start, stop in zip(folds.start, folds.stop, strict=True):
        assert set(np.bincount(target[start:stop].astype(int))) <= {12, 13}


def test_a_grid_search_agrees_with_scikit_learn(db, rows):
    grid = {"alpha": [1000, 0.5, 30], "fit_intercept": [True, False]}
    scoring = "neg_root_mean_squared_error"
    theirs = model_selection.GridSearchCV(linear_model.Ridge(), grid, scoring=scoring).fit(X, Y)
    ours = grid_search(X, Y, model=Ridge(standardize=False), score="rmse", **grid)
    assert ours.select(*grid).row(0, named=True) == theirs.best_params_
    np.testing.assert_allclose(ours["score"], np.sort(-theirs.cv_results_["mean_test_score"]))
    assert ours["deviation"][0] == pytest.approx(
        theirs.cv_results_["std_test_score"][theirs.best_index_]
    )
    call = f"grid_search([a, b], y, score := 'rmse'{in_sql(PLAIN | grid)} ORDER BY t)"
    found = db.sql(f"SELECT {call} FROM rows GROUP BY sym ORDER BY sym").item(0, 0)
    np.testing.assert_allclose(found.struct.unnest(), ours)


def test_an_option_that_is_a_list_is_varied_by_a_list_of_lists(db, rows):
    query = """SELECT unnest(grid_search([a, b], y, model := 'network_regressor', folds := 2,
        alpha := [0, 1e6], layers := {} ORDER BY t), recursive := true) FROM rows WHERE sym = 'A'"""
    assert db.sql(query.format([4, 2])).columns == ["alpha", "score", "deviation"]
    assert sorted(db.sql(query.format([[4], [4, 2]]))["layers"].to_list()) == [
        [4],
        [4],
        [4, 2],
        [4, 2],
    ]


def test_a_random_search_draws_from_lists_and_distributions():
    grid = {"model": "ridge", "alpha": np.logspace(-2, 3, 30), "standardize": [True, False]}
    drawn, again, other = (random_search(X, Y, tries=7, seed=s, **grid) for s in (1, 1, 2))
    assert drawn.equals(again) and not drawn.equals(other)
    assert len(set(drawn.rows()) & set(grid_search(X, Y, **grid).rows())) == 7
    alphas = random_search(X, Y, model="ridge", alpha=stats.loguniform(1, 10))["alpha"]
    assert alphas.n_unique() == 10 and alphas.is_between(1, 10).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("cross_validate([a], y, model := 'ridge')", "depends on the order of rows"),
        ("cross_validate([a], y, model := 'ridge', score := 'auc' ORDER BY t)", "no score for"),
        ("cross_validate([a], model := 'kmeans' ORDER BY t)", "no target to be scored"),
        ("cross_validate([a], y, model := 'ridge', method := 'shuffled', gap := 2)", "no gap"),
        ("grid_search([a], y, model := 'ridge', alpha := 1 ORDER BY t)", "needs a list"),
        ("grid_search([a], y, model := 'ridge', alpha := [1, -1] ORDER BY t)", "not -1"),
        ("grid_search([a], y, model := 'ridge', alpa := [1] ORDER BY t)", "mean 'alpha'"),
    ],
)
def test_mistakes_are_named(db, rows, call, message):
    with pytest.raises(splaydb.Error, match=message):
        db.sql(f"SELECT {call} FROM rows")
