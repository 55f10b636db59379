import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from every_model import MODELS, small
from sklearn import exceptions, metrics
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.validation import has_fit_parameter

import splaydb
from splaydb.ml import Ridge

# For each kind of model, the checks that it fails, and why.
EXPECTED_FAILURES = {
    "perceptron": {
        "check_sample_weight_equivalence_on_dense_data": "a weight lengthens a row's one step",
    },
    **{
        f"{kind}_{task}": {"check_sample_weight_equivalence_on_dense_data": reason}
        for task in ("classifier", "regressor")
        for kind, reason in [
            ("bagging", "repeated rows are drawn apart"),
            ("forest", "repeated rows are drawn apart"),
            ("deep_forest", "repeated rows are drawn apart"),
            ("completely_random_forest", "min_split counts rows, not weights"),
        ]
    },
    **{
        kind: {"check_sample_weight_equivalence_on_dense_data": "repeated rows draw another start"}
        for kind in MODELS
        if kind.endswith(("_mixture", "fuzzy_cmeans"))
    },
    "scaler": dict.fromkeys(
        ["check_estimator_sparse_array", "check_estimator_sparse_matrix"],
        "the check sets with_mean on any class that is named Scaler",
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", MODELS)
def test_check_estimator(kind):
    model = small(kind)
    results = estimator_checks.check_estimator(model, on_fail=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) >= 40
    assert failures.keys() == EXPECTED_FAILURES.get(kind, {}).keys(), failures
    # scikit-learn runs it only on its own subclasses, and always with negative features.
    if isinstance(model, splaydb.ml.Clusterer) and not get_tags(model).input_tags.positive_only:
        estimator_checks.check_clustering(kind, model)


@pytest.mark.parametrize("kind", MODELS)
def test_fit_shows_sample_weight_only_where_it_is_taken(kind):
    takes = "weight" in MODELS[kind].declaration.arguments
    assert has_fit_parameter(small(kind), "sample_weight") == takes


def test_an_unfitted_model_raises_our_error_and_theirs():
    with pytest.raises(exceptions.NotFittedError) as caught:
        Ridge().predict([[1]])
    again = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(again, splaydb.Error) and isinstance(again, exceptions.NotFittedError)


def test_models_do_not_load_scikit_learn():
    code = """import splaydb, sys
assert not hasattr(splaydb.ml.Ridge(), 'coef_')
assert 'sklearn' not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_score_takes_weights():
    X, y, weights = np.random.default_rng(0).uniform(size=(3, 40))
    model = Ridge().fit(X := X[:, None], y)
    expected = metrics.r2_score(y, model.predict(X), sample_weight=weights)
    assert model.score(X, y, sample_weight=weights) == pytest.approx(expected)
    with pytest.raises(splaydb.DataError, match="nothing to score"):
        model.score(X, y * np.nan)


def test_a_frame_of_one_column_is_a_target():
    with pytest.warns(exceptions.DataConversionWarning):
        model = Ridge(alpha=0).fit({"x": [1, 2, 3]}, pl.DataFrame({"y": [2, 4, 6]}))
    assert model.coef_ == pytest.approx([2])
