import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn import linear_model
from sklearn.datasets import load_iris, make_classification
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler

import splaydb
from splaydb.ml import Logistic, Perceptron, from_value, one_vs_all, to_value


def sample(classes, rows=700):
    X, y = make_classification(
        rows, 6, n_informative=4, n_redundant=0, n_classes=classes, flip_y=0.1, random_state=0
    )
    return X, y, np.random.default_rng(0).uniform(0.2, 2, rows)


def exact(alpha, l1_ratio=0, **options):
    solver = "saga" if l1_ratio else "newton-cholesky"
    return linear_model.LogisticRegression(
        C=1 / alpha, l1_ratio=l1_ratio, solver=solver, tol=1e-9, max_iter=9999, **options
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_every_optimiser_finds_scikit_learns_minimum(classes, l1_ratio):
    X, y, weights = sample(classes)
    theirs = exact(30, l1_ratio, random_state=0).fit(X, y, weights)
    for optimizer in ("newton", "lbfgs", "descent", "momentum", "adagrad", "adam"):
        rate = {"adam": 0.02, "momentum": 0.1}.get(optimizer, 0.5)
        options = {"optimizer": optimizer, "learning_rate": rate, "tolerance": 1e-13}
        ours = Logistic(30, l1_ratio, standardize=False, iterations=3000, **options)
        ours.fit(X, y, weights)
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4, err_msg=optimizer)
        np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0, optimizer)
    assert (theirs.coef_ == 0).any() == (l1_ratio > 0)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_long_fit_is_summed_in_shares_and_standardised(fit_intercept):
    X, y, _ = sample(2, 80_000)
    X = X * [1, 100, 0.01, 1, 1, 1] + [0, 50, 0, 1, 0, 0]
    scale = StandardScaler().fit(X).scale_
    theirs = exact(100, fit_intercept=fit_intercept).fit(X / scale, y)
    ours = Logistic(100, fit_intercept=fit_intercept).fit(X, y)
    np.testing.assert_allclose(ours.coef_ * scale, theirs.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)
    assert (ours.cost_history().diff().drop_nulls() < 0).all() and to_value(ours)["converged"]


@pytest.mark.parametrize("batch_size", [1, 32])
def test_small_batches_come_near_the_minimum_whatever_the_order_of_rows(batch_size):
    X, y, _ = sample(2)
    model = Logistic(optimizer="adagrad", batch_size=batch_size, iterations=60)
    first = model.fit(X, y).coef_
    np.testing.assert_allclose(first, Logistic().fit(X, y).coef_, atol=0.05)
    np.testing.assert_array_equal(model.fit(X[::-1], y[::-1]).coef_, first)
    assert (model.set_params(seed=1).fit(X, y).coef_ != first).all()


def test_standard_errors_agree_with_statsmodels():
    X, y, _ = sample(2)
    theirs = sm.Logit(y, sm.add_constant(X := X * 10 + 7)).fit(disp=0)
    table = Logistic(alpha=0).fit(X, y).coefficients()
    expected = [theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues]
    np.testing.assert_allclose(table[:, 2:].to_numpy().T, expected, rtol=1e-5)
    collinear = Logistic(alpha=0).fit(X[:, [0, 0]], y).coefficients()
    assert collinear["standard_error"].null_count() == 3


def test_one_against_all():
    X, y, _ = sample(4)
    theirs = OneVsRestClassifier(exact(1)).fit(X, y)
    ours = Logistic(multiclass="one_vs_all", standardize=False).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    of_any = one_vs_all(Logistic(standardize=False), X, np.array(list("abcd"))[y])
    assert of_any.predict(X).tolist() == ["abcd"[k] for k in theirs.predict(X)]
    assert np.isnan(one_vs_all(Perceptron(), X, y).predict(X[:1] * np.nan)).all()


@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"alpha": 0, "optimizer": "lbfgs"}])
def test_separable_classes(db, options):
    rows = {"x": [-3, -2, -1, 1, 2, 3], "y": [0, 0, 0, 1, 1, 1]}
    db.write("t", rows)
    listed = "".join(f", {name} := {value!r}" for name, value in options.items())
    value = db.sql(f"SELECT fit_logistic([x], y{listed}) FROM t").item()
    for model in (from_value(value), Logistic(**options).fit({"x": rows["x"]}, rows["y"])):
        assert np.isfinite(model.coef_).all() and to_value(model)["converged"] == (not options)
        assert model.predict({"x": rows["x"]}).tolist() == rows["y"]
        query = (
            "SELECT predict_proba($m, [x])[2] FROM (VALUES (-1000), (0), (1000)) v(x) ORDER BY x"
        )
        for chances in (
            db.sql(query, {"m": model}).to_series().to_list(),
            model.predict_proba([[-1000], [0], [1000]])[:, 1],
        ):
            assert chances == pytest.approx([0, 0.5, 1], abs=1e-9)


def test_a_model_for_each_group(db):
    X, y, _ = sample(3, 1500)
    groups = np.minimum(np.arange(1500) // 200, 3)
    y = np.where(groups == 0, 2, np.where(groups == 1, y % 2, y))
    db.write("t", pl.from_numpy(X).with_columns(y=y, g=groups), by="g")
    fit = "fit_logistic(struct_pack(*COLUMNS('column')), y, standardize := false)"
    first, *others = map(from_value, db.sql(f"SELECT {fit} FROM t GROUP BY g ORDER BY g")[:, 0])
    assert set(first.predict(X)) == {2} and (first.predict_proba(X) == 1).all()
    for g, model in enumerate(others, 1):
        theirs = exact(1).fit(X[groups == g], y[groups == g])
        np.testing.assert_allclose(model.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_published_accuracy_on_breast_cancer(data):
    table = pl.read_csv(data / "ml/wdbc.data", has_header=False, infer_schema_length=None)
    X, y = table[:, 2:12].to_numpy(), table[:, 1].to_numpy()
    steps = {"optimizer": "descent", "iterations": 10_000, "tolerance": 0, "learning_rate": 0.1}
    scores = []
    for seed in range(9):
        train, test = np.split(np.random.default_rng(seed).permutation(569), [426])
        models = Logistic(0.1, standardize=False, **steps), Logistic(0.1)
        scores.append([m.fit(X[train], y[train]).score(X[test], y[test]) for m in models])
    unscaled, converged = np.median(scores, axis=0)
    assert 0.762 <= unscaled <= 0.876 and 0.909 <= converged <= 0.965


@pytest.mark.parametrize("optimizer", ["descent", "momentum", "adagrad", "adam"])
def test_each_descent_takes_the_textbook_steps(optimizer):
    X, y, _ = sample(2, 50)
    design, point, v, squares = np.column_stack([X, np.ones(50)]), *np.zeros((3, 7))
    for t in range(1, 6):
        g = (design.T @ (expit(design @ point) - y) + 2 * np.append(point[:-1], 0)) / 50
        v, squares = 0.9 * v + 0.1 * g, (0.999 if optimizer == "adam" else 1) * squares + g * g
        point -= {
            "descent": 0.1 * g,
            "momentum": v,
            "adagrad": 0.1 * g / np.sqrt(squares + 1e-8),
            "adam": 0.1 * v / (1 - 0.9**t) / np.sqrt(0.001 * squares / (1 - 0.999**t)),
        }[optimizer]
    ours = Logistic(2, standardize=False, optimizer=optimizer, iterations=5).fit(X, y)
    np.testing.assert_allclose(np.append(ours.coef_, ours.intercept_), point, rtol=1e-3)


def test_the_perceptron_separates_what_can_be_separated():
    X, y = load_iris(return_X_y=True)
    model = Perceptron().fit(X, y == 0)
    assert model.score(X, y == 0) == 1 and model.cost_history()[-1] == 0
    ours = [Perceptron(seed=seed).fit(X, y).score(X, y) for seed in range(9)]
    scaled = StandardScaler().fit_transform(X)
    theirs = [
        linear_model.Perceptron(random_state=s).fit(scaled, y).score(scaled, y) for s in range(9)
    ]
    assert np.median(ours) >= np.median(theirs) - 0.03


def test_a_batch_size_needs_a_descent():
    with pytest.raises(splaydb.OptionError, match="batch_size needs a descent"):
        Logistic(batch_size=10).fit([[1], [2]], [0, 1])


@pytest.mark.parametrize("optimizer", ["auto", "adam"])
def test_a_large_model_repeats_exactly_whatever_the_order_of_rows(optimizer):
    X, y, _ = sample(2)
    frame = pl.DataFrame(X).with_columns(text=(pl.int_range(len(X)) % 150).cast(str))
    model = Logistic(optimizer=optimizer, iterations=50)
    first = model.fit(frame, y).coef_
    np.testing.assert_array_equal(model.fit(frame.reverse(), y[::-1]).coef_, first)
