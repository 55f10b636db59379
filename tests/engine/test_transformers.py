import numpy as np
import polars as pl
import pytest
from sklearn import preprocessing

from splaydb.ml import OneHot, Scaler

THEIRS = {
    "zscore": preprocessing.StandardScaler(),
    "minmax": preprocessing.MinMaxScaler(),
    "centre": preprocessing.StandardScaler(with_std=False),
}


@pytest.mark.parametrize("method", THEIRS)
def test_scaling_agrees_with_scikit_learn(method):
    X = np.random.default_rng(0).normal([0, 1e9, 0.1], [1, 10, 0], (300, 3))
    X[::7, 0] = X[0, 1] = np.nan
    scaled = (model := Scaler(method)).fit_transform(X)
    np.testing.assert_allclose(scaled, THEIRS[method].fit_transform(X), atol=1e-6)
    np.testing.assert_allclose(model.inverse_transform(scaled), X)
    assert not scaled[:, 2].any()


@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_agrees_with_scikit_learn(drop_first):
    rows = pl.DataFrame({"s": list("cabca"), "t": list("xxyyx")})
    theirs = preprocessing.OneHotEncoder(drop="first" if drop_first else None, sparse_output=False)
    ours = OneHot(drop_first)
    np.testing.assert_array_equal(ours.fit_transform(rows), theirs.fit_transform(rows))
    names = [name.replace("_", "=") for name in theirs.get_feature_names_out()]
    assert ours.get_feature_names_out().tolist() == names


def test_an_unseen_text_takes_no_other_code(db):
    query = """SELECT transform(model, new), transformed_names(model)
        FROM (VALUES ('c', 1), ('d', 2), (NULL, NULL)) new(s, x), (
            SELECT fit_one_hot(old) AS model FROM (VALUES ('b', 0), ('c', 0)) old(s, x)
        ) ORDER BY x"""
    encoded, names = db.sql(query)
    assert encoded.to_list() == [[0, 1, 1], [None, None, 2], None]
    assert names[0].to_list() == ["s=b", "s=c", "x"]


def test_scaled_features_feed_another_model(db):
    query = """WITH t AS (SELECT i % 2 AS g, i AS x, 3 * i AS y FROM range(10) r(i)),
            s AS (SELECT g, fit_scaler([x], method := 'minmax') AS scaler FROM t GROUP BY g),
            scaled AS (SELECT g, transform(scaler, [x]) AS f, y FROM t JOIN s USING (g))
        SELECT predict(fit_ridge(f, y, alpha := 0), [1]) FROM scaled GROUP BY g ORDER BY g"""
    assert db.sql(query).to_series().to_list() == pytest.approx([24, 27])


def test_scaling_onto_minus_one_to_one():
    scaled = Scaler("signed_minmax").fit_transform([[2, 7], [10, 7], [4, 7], [np.nan, 7]])
    np.testing.assert_array_equal(scaled, [[-1, 0], [1, 0], [-0.5, 0], [np.nan, 0]])
