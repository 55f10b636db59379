"""Factorisation machines, against sums over every pair of features."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest

import splaydb
from splaydb import ml
from splaydb.engine.ml.losses import SQUARED
from splaydb.engine.ml.recommenders import interactions

RNG = np.random.default_rng(0)
A, B, X = RNG.integers(6, size=2000), RNG.integers(5, size=2000), RNG.normal(3, 2, 2000)
FEATURES = pl.DataFrame({"a": A.astype(str), "b": B.astype(str), "x": X})
Y = 50 + 10 * (A % 2 * 2 - 1) * (B % 2 * 2 - 1) + (A - 2.5) * (X - 3)
either = pytest.mark.parametrize("field_aware", [False, True])


def naive(table, cells):
    """`cells` has a field, a slot and a value for each feature that a row has."""
    factors = table[:, 8:].reshape(len(table), -1, 8)
    score = table[-1, 0] + sum(table[slot, 0] * x for _, slot, x in cells)
    for (f, i, x), (g, j, y) in combinations(cells, 2):
        score += x * y * factors[i, g % factors.shape[1]] @ factors[j, f % factors.shape[1]]
    return score


@either
def test_a_score_sums_over_the_features_that_a_row_has(field_aware):
    model = ml.FmRegressor(rank=3, field_aware=field_aware, iterations=2).fit(FEATURES, Y)
    a, b, x = (0, 4, 1.0), (1, 6 + 2, 1.0), (2, 11, (5 - X.mean()) / X.std())
    rows = {"a": ["4", "new", "4", None], "b": ["2", "2", "2", None], "x": [5, 5, None, None]}
    table = model.fitted.arrays["table"][0]
    expected = [
        Y.mean() + Y.std() * naive(table, cells) for cells in ([a, b, x], [b, x], [a, b], [])
    ]
    np.testing.assert_allclose(model.predict(rows), expected, rtol=1e-6)


@either
def test_a_step_follows_the_gradient(field_aware):
    fields, values = 3 if field_aware else 1, np.array([[0.5, -2, 1.5]])
    table, cells = RNG.normal(size=(4, 8 + 8 * fields)), [(j, j, values[0, j]) for j in range(3)]
    nudges = 1e-6 * np.eye(table.size).reshape(-1, *table.shape)
    losses = [[(naive(table + s * x, cells) - 1) ** 2 / 2 for x in nudges] for s in (1, -1)]
    slopes = (np.subtract(*losses) / 2e-6).reshape(table.shape)

    layout, state = (
        (np.arange(4), np.zeros(3), np.ones(3)),
        np.array([table, 1 + 0 * table], np.float32),
    )
    machine, counter = np.array([*(x.ctypes.data for x in layout), 32, fields]), np.zeros(1, int)
    rows = np.broadcast_to(values, (1, 3)), np.broadcast_to(np.ones(1), (1,))
    rest = np.zeros(1), counter.ctypes.data, np.zeros(1, bool)
    interactions.train(machine, *rows, state, SQUARED, 0.1, 0.0, *rest)
    np.testing.assert_allclose(state[0], table - 0.1 * slopes / np.hypot(1, slopes), atol=1e-6)


@either
def test_it_learns_products_that_a_linear_model_cannot(field_aware):
    assert ml.Ridge().fit(FEATURES, Y).score(FEATURES, Y) < 0.1
    assert ml.FmRegressor(field_aware=field_aware).fit(FEATURES, Y).score(FEATURES, Y) > 0.97
    classes = np.array(["low", "middle", "high"])[(A + B) % 3]
    model = ml.FmClassifier(field_aware=field_aware).fit(FEATURES, classes)
    assert model.score(FEATURES, classes) > 0.97
    assert model.predict_proba({"a": ["new"], "b": [None], "x": [1]}).sum() == pytest.approx(1)


@either
def test_rows_that_repeat_give_each_cell_its_rate(field_aware):
    rng = np.random.default_rng(0)
    a, b = rng.integers(3, size=(2, 20_000))
    rates = rng.uniform(0.2, 0.8, (3, 3))[a, b]
    rows, clicks = {"a": a.astype(str), "b": b.astype(str)}, rng.random(len(a)) < rates
    options = {"field_aware": field_aware, "alpha": 0}
    chances = ml.FmClassifier(**options).fit(rows, clicks).predict_proba(rows)[:, 1]
    np.testing.assert_allclose(chances, rates, atol=0.04)
    means = ml.FmRegressor(**options).fit(rows, 1.0 * clicks).predict(rows)
    np.testing.assert_allclose(means, rates, atol=0.04)


def test_a_field_aware_machine_combines_the_leaves_of_boosted_trees():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (3000, 2))
    signs = np.sign(rows)
    y = signs.sum(axis=1) + 2 * signs.prod(axis=1)
    # Stumps can only add up the two signs, and miss their product.
    stumps = ml.BoostingRegressor(trees=6, learning_rate=1).fit(rows[:2000], y[:2000])
    leaves = stumps.leaf_indices(rows)
    machine = ml.FmRegressor(field_aware=True, categorical=True).fit(leaves[:2000], y[:2000])
    assert stumps.score(rows[2000:], y[2000:]) < 0.4
    assert machine.score(leaves[2000:], y[2000:]) > 0.9


def test_numbers_can_be_categories():
    ids = np.column_stack([A * 1000.5 - 7, B, A * B])
    model = ml.FmClassifier(categorical=True).fit(ids, (A + B) % 2)
    assert model.score(ids, (A + B) % 2) == 1
    unseen, null = model.predict_proba([[3, 1, 2.5], [np.nan, 1, np.nan]])
    np.testing.assert_array_equal(unseen, null)


def test_too_many_factors_are_refused():
    with pytest.raises(splaydb.DataError, match="lower the rank"):
        ml.FmRegressor(1024, True, True).fit(RNG.random((100, 2000)), np.ones(100))
