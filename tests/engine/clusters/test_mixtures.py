"""The models of the EM loop."""

import numpy as np
import pytest
from scipy import special, stats
from scipy.spatial.distance import cdist
from sklearn import datasets, metrics, mixture

import splaydb
from splaydb.ml import (
    BinomialMixture,
    DirichletMixture,
    FuzzyCMeans,
    GaussianMixture,
    MultinomialMixture,
    from_value,
    to_value,
)

IRIS, SPECIES = datasets.load_iris(return_X_y=True)
RNG = np.random.default_rng(0)
CHANCES = np.array([[0.1, 0.1, 0.2, 0.6], [0.3, 0.5, 0.1, 0.1], [0.6, 0.1, 0.25, 0.05]])
SOURCES = RNG.choice(3, 5000, p=[0.5, 0.3, 0.2])
WORDS, HITS = RNG.multinomial(12, CHANCES[SOURCES]), RNG.binomial(12, CHANCES[SOURCES])
MODELS = {
    "full": GaussianMixture(k=4),
    "diagonal": GaussianMixture(k=4, covariance="diagonal", mixing="equal"),
    "floored": GaussianMixture(k=4, floor=0.3),
    "dirichlet": DirichletMixture(k=6),
    "multinomial": MultinomialMixture(k=4, smoothing=2),
    "binomial": BinomialMixture(k=4, trials=12, smoothing=1),
    "fuzzy": FuzzyCMeans(k=4, fuzziness=1.5),
}


def variant(name, **options):
    return type(MODELS[name])(**MODELS[name].get_params() | options)


def test_the_published_iris_optima():
    def fit(rows):
        return GaussianMixture(k=3, start=IRIS[rows], tolerance=1e-10, iterations=999).fit(IRIS)

    local, best = fit([0, 50, 100]), fit([10, 60, 110])
    assert local.log_likelihood_ == pytest.approx(-186.569, abs=1e-3)
    confusion = metrics.confusion_matrix(SPECIES, local.labels_)
    assert confusion.tolist() == [[50, 0, 0], [0, 49, 1], [0, 16, 34]]
    assert best.log_likelihood_ == pytest.approx(-180.185, abs=1e-3)
    assert (best.labels_ == SPECIES).sum() == 145
    assert GaussianMixture(k=3).fit(IRIS).log_likelihood_ == pytest.approx(-180.185, abs=0.02)


@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize("width", [1, 4, 7])
@pytest.mark.parametrize(("ours", "theirs"), [("full", "full"), ("diagonal", "diag")])
def test_gaussians_follow_scikit_learn_from_the_same_start(ours, theirs, width):
    X = datasets.make_blobs(4321, width, centers=3, cluster_std=3, random_state=0)[0] + 1000
    precision = (
        np.linalg.inv(np.atleast_2d(np.cov(X.T, ddof=0))) if ours == "full" else 1 / X.var(0)
    )
    start = {"weights_init": [1 / 3] * 3, "means_init": X[:3], "precisions_init": [precision] * 3}
    expected = mixture.GaussianMixture(
        3, covariance_type=theirs, tol=0, reg_covar=0, max_iter=9, **start
    ).fit(X)
    model = GaussianMixture(k=3, covariance=ours, start=X[:3], iterations=9, tolerance=0).fit(X)
    for name in "weights_", "means_", "covariances_":
        np.testing.assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-6)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(model.score_samples(X), expected.score_samples(X), rtol=1e-6)
    assert model.log_likelihood_ == pytest.approx(len(X) * expected.score(X))


@pytest.mark.parametrize("start", ["kmeans", "random"])
@pytest.mark.parametrize("name", MODELS)
def test_no_round_makes_a_fit_worse(name, start):
    weights = np.random.default_rng(1).uniform(0.2, 3, 400)
    model = variant(name, start=start, iterations=60, tolerance=0, restarts=1)
    history = model.fit(HITS[:400], sample_weight=weights).history_ * model.value[1]
    assert len(history) == 61 and history[-1] > history[0]
    assert np.diff(history).min() > -1e-9 * abs(history[-1])


@pytest.mark.parametrize("name", MODELS)
def test_a_weight_is_as_many_rows(name, db):
    X, weights = HITS[:300], np.arange(300) % 4
    start = (X[: MODELS[name].k] + 1) / (14 if "nomial" in name else 1)
    model = variant(name, start=start, iterations=8, tolerance=0)
    repeated = model.fit(X.repeat(weights, axis=0)).means_
    np.testing.assert_allclose(model.fit(X, sample_weight=weights).means_, repeated)
    db.write("t", {"x": X.astype(float), "w": weights})
    options = model.get_params() | {"start": start.tolist()}
    named = "".join(f", {option} := ${option}" for option in options)
    found = db.sql(f"SELECT fit_{model.kind}(x, w{named}) FROM t", options).item()
    np.testing.assert_array_equal(from_value(found).means_, model.means_)


@pytest.mark.parametrize("name", MODELS)
def test_groups_are_fitted_as_if_alone(name, db):
    groups, model = np.digitize(np.arange(5000), [2, 90]), variant(name, iterations=12)
    db.write("t", {"x": HITS.astype(float), "g": groups})
    named = "".join(f", {option} := ${option}" for option in model.get_params())
    query = f"SELECT fit_{model.kind}(x{named}) FROM t GROUP BY g ORDER BY g"
    expected = [to_value(model.fit(HITS[groups == g][::-1])) for g in (1, 2)]
    assert db.sql(query, model.get_params()).to_series().to_list() == [None, *expected]


@pytest.mark.parametrize(
    ("model", "X", "log_chance"),
    [
        (MultinomialMixture(k=3), WORDS, lambda x, p: stats.multinomial.logpmf(x, 12, p)),
        (BinomialMixture(k=3, trials=12), HITS, lambda x, p: stats.binom.logpmf(x, 12, p).sum(1)),
    ],
)
def test_mixtures_of_counts_find_their_sources(model, X, log_chance):
    model.fit(X)
    np.testing.assert_allclose(model.means_, CHANCES, atol=0.015)
    np.testing.assert_allclose(model.weights_, [0.5, 0.3, 0.2], atol=0.02)
    scores = np.log(model.weights_) + np.transpose([log_chance(X, p) for p in model.means_])
    np.testing.assert_allclose(model.score_samples(X), special.logsumexp(scores, axis=1))
    np.testing.assert_allclose(model.predict_proba(X), special.softmax(scores, axis=1))
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X).sum())


def test_a_description_shows_each_mean_and_deviation():
    lines = GaussianMixture().fit({"x": [0, 2, 0, 2, 100, 104]}).describe().splitlines()
    assert lines[1:] == ["0: x 1 ± 1; weight 0.6667", "1: x 102 ± 2; weight 0.3333"]


def test_two_coins_with_fixed_weights():
    heads, chances = np.array([[5], [9], [8], [4], [7]]), np.array([0.6, 0.5])
    model = BinomialMixture(
        trials=10, start=chances[:, None], mixing=[3, 1], iterations=10, tolerance=0
    )
    for _ in range(10):
        shares = special.softmax(np.log([3, 1]) + stats.binom.logpmf(heads, 10, chances), axis=1)
        chances = (shares * heads).sum(axis=0) / (10 * shares.sum(axis=0))
    np.testing.assert_allclose(model.fit(heads).means_.ravel(), chances)
    assert model.weights_.tolist() == [0.75, 0.25]


def test_one_component_is_the_maximum_likelihood_estimate():
    weights = np.arange(1, 151)
    model = GaussianMixture(k=1).fit(IRIS, sample_weight=weights)
    np.testing.assert_allclose(model.covariances_[0], np.cov(IRIS.T, aweights=weights, ddof=0))
    assert BinomialMixture(k=1).fit([[1], [0], [1], [1]]).means_.item() == 0.75
    smoothed = MultinomialMixture(k=1, smoothing=1).fit([[3, 0], [5, 0]])
    np.testing.assert_allclose(smoothed.means_, [[0.9, 0.1]])


def test_a_dirichlet_process_keeps_the_components_that_it_needs():
    X, truth = datasets.make_blobs(
        [300, 200, 100], centers=[[0, 0], [9, 0], [0, 9]], random_state=0
    )
    model = DirichletMixture().fit(X)
    assert (model.labels_ == truth).all() and model.weights_[:3].sum() > 0.98
    ours = DirichletMixture(k=3, start=[[0, 0], [9, 0], [0, 9]], tolerance=1e-12).fit(X)
    fits = (
        mixture.BayesianGaussianMixture(
            n_components=3, tol=1e-9, reg_covar=0, random_state=seed
        ).fit(X)
        for seed in range(99)
    )
    theirs = next(fit for fit in fits if (fit.predict(X) == truth).all())
    for name in "weights_", "means_", "covariances_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6)
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-6)


@pytest.mark.parametrize("fuzziness", [2, 1.4])
def test_fuzzy_c_means_follows_a_plain_loop(fuzziness):
    centres = IRIS[[0, 50, 100]] + 0.01
    model = FuzzyCMeans(k=3, start=centres, iterations=6, tolerance=0, fuzziness=fuzziness).fit(
        IRIS
    )
    for _ in range(7):
        squares, last = cdist(IRIS, centres, "sqeuclidean"), centres
        memberships = squares ** (-1 / (fuzziness - 1))
        memberships /= memberships.sum(axis=1, keepdims=True)
        pulls = memberships**fuzziness
        centres = pulls.T @ IRIS / pulls.sum(axis=0)[:, None]
    np.testing.assert_allclose(model.cluster_centers_, last)
    np.testing.assert_allclose(model.predict_proba(IRIS), memberships)
    assert model.objective_ == pytest.approx((pulls * squares).sum())
    np.testing.assert_allclose(model.predict_proba(last), np.eye(3), atol=1e-12)


@pytest.mark.parametrize("kind", [GaussianMixture, DirichletMixture, FuzzyCMeans])
def test_duplicates_constants_and_tiny_scales_do_no_harm(kind):
    model = kind(k=3).fit({"x": [1, 1, 1, 9, 9] * 9, "same": [0.1] * 45})
    assert metrics.adjusted_rand_score(model.labels_, [0, 0, 0, 1, 1] * 9) == 1
    assert np.isfinite(model.history_).all()
    tiny, plain = (kind(k=3).fit(IRIS * scale).labels_ for scale in (2.0**-40, 1))
    assert metrics.adjusted_rand_score(tiny, plain) > 0.9


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (MultinomialMixture(), -WORDS, "Negative values"),
        (BinomialMixture(), HITS, "a count of 12 is above trials, which is 1"),
        (BinomialMixture(start=[[2], [0]]), [[0], [1]], "start must hold chances"),
        (GaussianMixture(mixing=[1, 2, 3]), IRIS, "mixing has 3 weights"),
        (GaussianMixture(), np.zeros((2, 10**6)), "GiB.*covariance := 'diagonal'"),
    ],
)
def test_bad_input_is_named(model, X, message):
    with pytest.raises(splaydb.Error, match=message):
        model.fit(X)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize("remote", [1, 200])
def test_remote_rows_do_not_blur_the_other_components(covariance, remote):
    near, next_, far = np.split(np.random.default_rng(0).normal(size=(400 + remote, 2)), [200, 400])
    parts = near, next_ + np.array([20, 0]), far + np.array([1e8, 0])
    model = GaussianMixture(k=3, covariance=covariance).fit(np.vstack(parts))
    variances = model.covariances_.diagonal(0, 1, 2) if covariance == "full" else model.covariances_
    np.testing.assert_allclose(model.means_, [part.mean(axis=0) for part in parts])
    np.testing.assert_allclose(variances[:2], [part.var(axis=0) for part in parts[:2]])
