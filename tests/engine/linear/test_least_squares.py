import re

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler

import splaydb
from splaydb.ml import ElasticNet, Lasso, Linear, Ridge, from_value, to_value


def in_sql(db, X, y, weights=None, call="fit_linear", options=""):
    frame = pl.DataFrame({f"x{j}": x for j, x in enumerate(X.T)} | {"y": y, "w": weights})
    features, weight = ", ".join(frame.columns[:-2]), "" if weights is None else ", w"
    db.write("t", frame.cast(pl.Float64), mode="overwrite")
    query = f"SELECT {call}(struct_pack({features}), y{weight}{options}) FROM t"
    return from_value(db.sql(query).item())


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(3, [1, 100, 0.01, 5, 1], (1203, 5))
    return X, X @ [1, -0.02, 50, 0, 0] + rng.normal(size=len(X)), rng.uniform(0.1, 3, len(X))


def digits(found, certified):
    errors = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return min(15.0, -np.log10(max(errors.max(), 1e-300)))


NIST = {"Norris": 13.5, "Pontius": 13, "NoInt1": 14.5, "NoInt2": 15, "Filip": 7, "Longley": 14}
NIST |= {"Wampler1": 15, "Wampler2": 13, "Wampler3": 15, "Wampler4": 15, "Wampler5": 15}


@pytest.mark.parametrize("name", NIST)
def test_certified_regressions(db, data, name):
    text = (data / f"nist/{name}.dat").read_text()
    terms, errors = np.array(re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)", text, re.M), float).T
    y, *x = np.loadtxt(text.splitlines()[60:]).T
    has_intercept = "NoInt" not in name
    powers = range(1, len(terms) + (not has_intercept))
    X = np.column_stack(x if len(x) > 1 else [x[0] ** k for k in powers])
    # At its default tolerance, it drops some of the terms and gets no digit right.
    theirs = linear_model.LinearRegression(fit_intercept=has_intercept, tol=0).fit(X, y)
    to_beat = digits(np.append(theirs.intercept_, theirs.coef_)[-len(terms) :], terms)
    for model in (
        Linear(fit_intercept=has_intercept).fit(X, y),
        in_sql(db, X, y, options=f", fit_intercept := {has_intercept}"),
    ):
        table = model.coefficients().tail(len(terms))
        assert digits(table["coefficient"].to_numpy(), terms) >= max(to_beat, NIST[name])
        assert digits(table["standard_error"].to_numpy(), errors) >= (7 if name == "Filip" else 8)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_standard_errors_agree_with_statsmodels(db, rows, is_weighted):
    X, y, weights = *rows[:2], rows[2] if is_weighted else None
    theirs = sm.WLS(y, sm.add_constant(X), weights if is_weighted else 1).fit()
    for ours in (Linear().fit(X, y, weights), in_sql(db, X, y, weights)):
        expected = [theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues]
        np.testing.assert_allclose(ours.coefficients()[:, 2:].to_numpy().T, expected, rtol=1e-7)
        assert to_value(ours)["r2"] == pytest.approx(theirs.rsquared)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_sparse_fits_agree_with_scikit_learn(db, rows, l1_ratio, standardize, fit_intercept):
    X, y, weights = rows
    scale = StandardScaler().fit(X, sample_weight=weights).scale_ if standardize else 1
    options = {"alpha": 0.2, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    theirs = linear_model.ElasticNet(**options, tol=1e-13, max_iter=10**6, precompute=True)
    theirs.fit(X / scale, y, weights)
    options["standardize"] = standardize
    listed = "".join(f", {name} := {value}" for name, value in options.items())
    for ours in (
        ElasticNet(**options).fit(X, y, weights),
        in_sql(db, X, y, weights, "fit_elastic_net", listed),
    ):
        np.testing.assert_allclose(ours.coef_ * scale, theirs.coef_, rtol=1e-6)
        assert ours.intercept_ == pytest.approx(theirs.intercept_)
        assert to_value(ours)["r2"] == pytest.approx(theirs.score(X / scale, y, weights))
        assert to_value(ours)["converged"]


def test_the_lasso_converges_on_lagged_prices():
    prices = 100 + np.random.default_rng(0).normal(size=20_000).cumsum()
    lags = np.lib.stride_tricks.sliding_window_view(prices, 11)
    ours = Lasso(alpha=0.001, standardize=False, iterations=200).fit(lags[:, :-1], lags[:, -1])
    theirs = linear_model.LassoLars(0.001).fit(lags[:, :-1], lags[:, -1])
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-6)
    assert 0 < np.count_nonzero(ours.coef_) < 10 and to_value(ours)["converged"]


def test_correlated_pairs():
    x, noise = np.random.default_rng(0).normal(size=(2, 10_000))
    model = Linear().fit({"x": x}, 0.8 * x + 0.6 * noise)
    assert (model.intercept_, *model.coef_) == pytest.approx((-0.009, 0.803), abs=0.02)


@pytest.mark.parametrize("place", ["python", "sql"])
def test_collinear_and_distant_features(db, place):
    def fit(X, y, weights=None):
        X, y = np.array(X, float).T, np.array(y, float)
        return Linear().fit(X, y, weights) if place == "python" else in_sql(db, X, y, weights)

    collinear = fit([[1, 2, 3, 4], [2, 4, 6, 8]], [6, 11, 16, 21])
    assert (collinear.coef_.tolist(), collinear.predict([[5, 10]]).item()) == ([5, 0], 26)
    distant = fit([1_750_000_000 + np.arange(5)], [2, 2.5, 3, 3.5, 4])
    assert distant.coef_ == pytest.approx([0.5], rel=1e-12)
    assert distant.predict([[1_750_000_010]]) == pytest.approx([7])
    steps, weights = np.arange(50_001), np.random.default_rng(0).uniform(1, 2, 50_001)
    assert fit([1.75e12 + steps], steps / 2, weights).coef_ == pytest.approx([0.5], rel=1e-12)
    bid, gap = np.random.default_rng(0).normal([[5000], [0.25]], [[3], [0.01]], (2, len(steps)))
    ask, constant = bid + gap, np.full(len(steps), 0.1)
    quotes = fit([constant, bid, ask, gap, (bid + ask) / 2], ask + weights)
    assert (quotes.coef_ != 0).tolist() == [False, True, True, False, False]


def test_categories_keep_their_meaning(db):
    db.write("t", {"c": list("aabbcc"), "y": [1, 3, 10, 12, 20, 22]})
    db.write("new", {"n": [1, 2, 3], "c": list("cbd")})
    query = "SELECT predict((SELECT fit_linear({c: c}, y) FROM t), new) FROM new ORDER BY n"
    assert db.sql(query).to_series().to_list() == [pytest.approx(21), pytest.approx(11), None]
    model = Linear().fit({"c": list("aabbcc")}, [1, 3, 10, 12, 20, 22])
    np.testing.assert_allclose(model.predict({"c": list("cbd")}), [21, 11, np.nan])


def test_several_targets(db, rows):
    X, y, other = rows
    targets = np.column_stack([y, other])
    ours = from_value(to_value(Ridge(standardize=False).fit(X, targets)))
    theirs = linear_model.Ridge().fit(X, targets)
    np.testing.assert_allclose(ours.coef_, theirs.coef_)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    with pytest.raises(splaydb.DataError, match="one target"):
        db.sql("SELECT predict($m, [1, 2, 3, 4, 5])", {"m": ours})


def test_sums_need_no_memory_for_each_row(db):
    db.sql("SET memory_limit = '40MB'")
    query = "SELECT fit_ridge({x: i % 7}, 2 * (i % 7), alpha := 0).slope FROM range(3000000) t(i)"
    assert db.sql(query).item() == 2


@pytest.mark.parametrize("width", [100, 101])
def test_wide_fits_by_interleaved_groups(db, width):
    X = np.random.default_rng(0).normal(size=(900, width + 1))
    db.write("t", pl.from_numpy(X).rename({f"column_{width}": "y"}).with_row_index())
    fit = "fit_ridge(struct_pack(*COLUMNS('column')), y, standardize := false)"
    models = db.sql(f"SELECT {fit} FROM t GROUP BY index % 3 ORDER BY index % 3").to_series()
    for g, model in enumerate(models):
        expected = linear_model.Ridge().fit(X[g::3, :-1], X[g::3, -1]).coef_
        np.testing.assert_allclose(from_value(model).coef_, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("{x: i}, 1 / (i - 50)", "the target holds an infinite"),
        ("{x: i}, i + 1, 1 / i", "the weight holds an infinite"),
        ("{x: i}, i + 1, i - 5", "a weight is negative"),
    ],
)
def test_sums_refuse_what_a_fit_refuses(db, arguments, message):
    with pytest.raises(splaydb.DataError, match=message):
        db.sql(f"SELECT fit_linear({arguments}) FROM range(100) t(i)")


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("alpha", [2, 1e-9])
def test_ridge_on_more_features_than_rows(alpha, standardize, fit_intercept):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(1, 3, (30, 120)), rng.normal(5, 1, 30), rng.uniform(0.1, 3, 30)
    X[:, 7] = 0.1
    scales = StandardScaler().fit(X, sample_weight=weights).scale_ if standardize else 1
    theirs = linear_model.Ridge(alpha, fit_intercept=fit_intercept, solver="svd")
    theirs.fit(X / scales, y, weights)
    ours = from_value(to_value(Ridge(alpha, standardize, fit_intercept).fit(X, y, weights)))
    np.testing.assert_allclose(ours.coef_, theirs.coef_ / scales, atol=1e-10)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-9)
    assert to_value(ours)["r2"] == pytest.approx(theirs.score(X / scales, y, weights), abs=1e-12)


def test_wide_ridge_by_group_and_past_the_width_that_sums_allow(db):
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(171, 110)), rng.normal(size=171), [0] + [1] * 20 + [2] * 150
    db.write("t", pl.DataFrame({"x": (X + 1e6).tolist(), "y": y, "g": groups}))
    query = "SELECT slopes(fit_ridge(x, y, standardize := false)) FROM t GROUP BY g ORDER BY g"
    alone, wide, tall = db.sql(query).to_series()
    assert alone is None
    for found, own in (wide, slice(1, 21)), (tall, slice(21, None)):
        np.testing.assert_allclose(found, linear_model.Ridge().fit(X[own], y[own]).coef_, atol=1e-8)
    X, y = rng.normal(size=(10, 100_000)), y[:10]
    expected = linear_model.Ridge().fit(X, y).coef_
    np.testing.assert_allclose(Ridge(standardize=False).fit(X, y).coef_, expected, atol=1e-12)
