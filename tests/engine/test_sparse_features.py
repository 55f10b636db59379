import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.naive_bayes import MultinomialNB

import splaydb
from splaydb.ml import Logistic, NaiveBayes

RNG = np.random.default_rng(0)
DENSE = RNG.poisson(0.4, (200, 12)) * RNG.uniform(0.5, 2, 12)
DENSE[:, 3], DENSE[:, 5] = 0, 0.7
SCORES = DENSE @ RNG.normal(size=12) + RNG.normal(size=200)
WEIGHTS = RNG.integers(0, 4, 200) / 3
DENSE[7, 2] = np.nan
X = sparse.csr_array(DENSE)


def lists(rows):
    return pl.Series(
        [[{"index": j + 1, "value": x} for j, x in enumerate(row) if x] for row in rows]
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        *(NaiveBayes(kind=kind) for kind in ("gaussian", "multinomial", "bernoulli")),
        Logistic(tolerance=1e-14),
        Logistic(tolerance=1e-14, standardize=False, multiclass="one_vs_all"),
        Logistic(tolerance=1e-14, fit_intercept=False),
        Logistic(tolerance=1e-14, alpha=8, l1_ratio=0.9),
        Logistic(optimizer="adam", iterations=30),
    ],
    ids=repr,
)
def test_sparse_rows_give_the_model_of_dense_ones(model, classes):
    y = np.digitize(SCORES, np.quantile(SCORES, np.arange(1, classes) / classes))
    expected = model.fit(DENSE, y, WEIGHTS).predict_proba(DENSE)
    labels, dropped = model.predict(DENSE), model.fitted.dropped
    assert np.isnan(expected[7]).all()
    for fitted_on in X, lists(DENSE):
        assert model.fit(fitted_on, y, WEIGHTS).fitted.dropped == dropped
        for rows in DENSE, X.tocoo(), lists(DENSE):
            np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-5)
            np.testing.assert_array_equal(model.predict(rows), labels)


def test_batches_do_not_depend_on_the_order_of_rows():
    y, model = SCORES > 0, Logistic(optimizer="adam", batch_size=16, learning_rate=0.01)
    first = model.fit(X, y).coef_
    assert np.array_equal(model.fit(X[::-1], y[::-1]).coef_, first)
    np.testing.assert_allclose(first, Logistic().fit(X, y).coef_, atol=0.15)


def test_a_higher_index_is_an_unknown_word():
    rows, y = np.nan_to_num(DENSE), SCORES > 0
    wider = np.column_stack([rows, np.arange(200) % 3])
    theirs = MultinomialNB().fit(wider * (np.arange(13) < 12), y).predict_proba(wider)
    model = NaiveBayes(kind="multinomial").fit(lists(rows), y)
    np.testing.assert_allclose(model.predict_proba(sparse.csr_array(wider)), theirs)
    with pytest.raises(splaydb.DataError, match="expecting 12 features"):
        model.fit(X, y).predict(sparse.csr_array(wider))


def test_rows_too_wide_to_be_dense():
    rows, y = 50_000, np.arange(50_000) % 2
    columns = RNG.integers(100_000, size=(rows, 10)) * 2 + y[:, None]
    wide = sparse.csr_array((np.ones(10 * rows), columns.ravel(), np.arange(rows + 1) * 10))
    for model in Logistic(iterations=10), NaiveBayes(kind="multinomial"):
        assert model.fit(wide, y).score(wide, y) == 1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"index": 0, "value": 1.0}, "must be from 1"),
        ({"index": 2**40, "value": 1.0}, "must be from 1"),
        ({"index": 2**31 - 1, "value": 1.0}, "GiB"),
        ({"index": 1, "value": np.inf}, "infinite"),
        ({"key": 1, "value": 1.0}, r"struct\(index, value\)"),
    ],
)
def test_bad_vectors_are_refused(entry, message):
    for model in Logistic(), NaiveBayes():
        with pytest.raises(splaydb.DataError, match=message):
            model.fit(pl.Series([[entry], [entry]]), [0, 1])


@pytest.mark.parametrize(
    ("name", "options"),
    [("cross_validate", {}), ("walk_forward", {"train": 50}), ("grid_search", {"alpha": [1, 2]})],
)
def test_folds_refuse_sparse_vectors(name, options):
    with pytest.raises(splaydb.DataError, match=f"{name} takes no sparse vectors"):
        getattr(splaydb.ml, name)(X, SCORES > 0, model="logistic", **options)
