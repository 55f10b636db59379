import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_digits, load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB

import splaydb
from splaydb.ml import NaiveBayes, from_value, to_value


def test_the_published_figures_on_iris(data):
    iris = pl.read_csv(data / "ml/bezdekIris.data", has_header=False).drop_nulls()
    X, y = iris[:, :4], iris[:, 4]
    model = NaiveBayes().fit(X, y)
    means = [[5.006, 3.428, 1.462, 0.246], [5.936, 2.77, 4.26, 1.326], [6.588, 2.974, 5.552, 2.026]]
    variances = [
        [0.121764, 0.140816, 0.029556, 0.010884],
        [0.261104, 0.0965, 0.2164, 0.038324],
        [0.396256, 0.101924, 0.298496, 0.073924],
    ]
    np.testing.assert_allclose(model.class_prior_, 1 / 3)
    np.testing.assert_allclose(model.theta_, means)
    np.testing.assert_allclose(model.var_, variances, atol=1e-8)
    assert model.score(X, y) == 0.96
    assert "mean 5.006, variance 0.121764" in model.describe()


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (NaiveBayes(var_smoothing=0), GaussianNB(var_smoothing=0)),
        (NaiveBayes("multinomial", alpha=0.5), MultinomialNB(alpha=0.5)),
        (NaiveBayes("bernoulli", alpha=2), BernoulliNB(alpha=2)),
    ],
)
def test_it_agrees_with_scikit_learn(ours, theirs, is_weighted):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 4, 900)
    X = rng.poisson(rng.uniform(0.3, 3, (4, 6))[y])
    weights = rng.uniform(0, 3, len(y)) if is_weighted else None
    # The slot for unknown words.
    wider = np.column_stack([X, 0 * y]) if isinstance(theirs, MultinomialNB) else X
    ours, theirs = from_value(to_value(ours.fit(X, y, weights))), theirs.fit(wider, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(wider), atol=1e-12)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(wider))


def test_it_finds_spam(data):
    lines = (data / "ml/sms_spam/SMSSpamCollection").read_text(encoding="utf-8").splitlines()
    y, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    X = CountVectorizer(max_features=500).fit_transform(texts).toarray()
    assert NaiveBayes("multinomial").fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.97


def test_units_offsets_and_constant_features_change_nothing():
    X, y = load_iris(return_X_y=True)
    X = np.round(X * 10)
    moved = np.column_stack([X * [1e-9, 1, 1e9, 1] + [0, 1.75e9, 0, 0], np.full(150, 0.1)])
    expected = NaiveBayes().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(NaiveBayes().fit(moved, y).predict_proba(moved), expected, atol=1e-6)


@pytest.mark.parametrize("smoothing", [0, 1e-9])
def test_a_class_that_never_varies_and_a_distant_row(smoothing):
    model = NaiveBayes(var_smoothing=smoothing).fit([[1], [1], [4], [6]], list("aabb"))
    assert model.predict([[1], [1.5], [1e6]]).tolist() == list("abb")
    assert model.predict_proba([[1e6]]).tolist() == [[0, 1]]


@pytest.mark.parametrize("weight", [1e-6, 1, 1e6])
@pytest.mark.parametrize("near", [np.ones(200), np.linspace(-1, 1, 200)])
def test_a_far_class_does_not_blur_a_constant_one_into_its_neighbour(near, weight):
    X = np.r_[[0] * 50, near, np.linspace(500, 1500, 50)][:, None]
    y = np.repeat([0, 1, 2], [50, 200, 50])
    model = NaiveBayes().fit(X, y, np.full(len(y), weight))
    assert model.predict([[0], [1], [1000]]).tolist() == [0, 1, 2]


def test_pixels_that_a_digit_never_showed_do_not_outweigh_the_rest():
    X, y = load_digits(return_X_y=True)
    ours, theirs = (x.fit(X[::2], y[::2]) for x in (NaiveBayes(), GaussianNB()))
    assert ours.score(X[1::2], y[1::2]) >= theirs.score(X[1::2], y[1::2])
    sparse = NaiveBayes().fit(csr_array(X[::2]), y[::2], np.full(len(X[::2]), 0.1))
    np.testing.assert_allclose(sparse.var_, ours.var_, rtol=1e-9)
    plain = NaiveBayes(var_smoothing=0).fit(X, y)
    np.testing.assert_allclose(plain.var_, GaussianNB(var_smoothing=0).fit(X, y).var_, atol=1e-12)


def test_counts_cannot_be_negative():
    with pytest.raises(splaydb.DataError, match="takes counts"):
        NaiveBayes("multinomial").fit([[1], [-1]], [0, 1])
