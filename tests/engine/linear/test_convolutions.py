import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from gradients import check_gradient
from numpy.lib.stride_tricks import sliding_window_view

import splaydb
from splaydb.engine.ml import losses
from splaydb.engine.ml.networks.layers import vector_of
from splaydb.ml import NetworkClassifier, NetworkRegressor, from_value, to_value

# Options, and the channels, lines and columns that they read.
GRIDS = [
    ({"filters": 5, "windows": 4, "pooling": 3}, (1, 1, 14)),
    ({"filters": (3, 2), "windows": (1, 2), "pooling": (1, 2), "channels": 2}, (2, 1, 8)),
    ({"filters": 2, "image_width": 7}, (1, 6, 7)),
    ({"filters": (9, 2), "windows": (2, 1), "pooling": (2, 1), "image_width": 5}, (1, 6, 5)),
    ({"filters": (2, 3), "windows": 2, "pooling": 1, "image_width": 3, "channels": 3}, (3, 4, 3)),
]


def by_hand(model, X, grid, poolings):
    values = X.reshape(len(X), *grid)
    layers = list(zip(model.coefs_, model.intercepts_, strict=True))
    for (weights, biases), pool in zip(layers, poolings, strict=False):
        seen = sliding_window_view(values, weights.shape[1:3], axis=(2, 3))
        sums = np.einsum("ncyxij,cijf->nfyx", seen, weights) + biases[:, None, None]
        tall = pool if model.image_width else 1
        pools = sliding_window_view(sums, (tall, pool), axis=(2, 3))[:, :, ::tall, ::pool]
        values = np.maximum(pools.max((4, 5)), 0)
    (hidden, biases), (last, bias) = layers[len(poolings) :]
    return (np.maximum(values.reshape(len(X), -1) @ hidden + biases, 0) @ last + bias)[:, 0]


@pytest.mark.parametrize("count", [1, 131])
@pytest.mark.parametrize(("options", "grid"), GRIDS)
def test_predictions_agree_with_a_naive_convolution(options, grid, count):
    X = np.random.default_rng(0).normal(3, 2, size=(131, np.prod(grid)))
    model = NetworkRegressor(6, iterations=2, batch_norm=True, **options).fit(X, X[:, 0])
    poolings = np.broadcast_to(model.pooling, np.size(model.filters))
    expected = by_hand(model, X[:count], grid, poolings)
    np.testing.assert_allclose(model.predict(X[:count]), expected, rtol=1e-11)


@pytest.mark.parametrize(
    "more",
    [
        {"activation": "tanh"},
        {"activation": "prelu", "batch_norm": True, "dropout": 0.2, "max_shift": 1, "flip": True},
    ],
)
@pytest.mark.parametrize(("options", "grid"), GRIDS)
def test_gradients_agree_with_central_differences(options, grid, more):
    width = int(np.prod(grid))
    objective = NetworkClassifier(2, **options, **more).objective(width, 3, losses.CROSS_ENTROPY)
    if objective.model["gains"][0]:
        vector_of(objective.model[0], "gains", objective.starts)[0, 0] = -1
    check_gradient(objective, 3, width, count=21)


@pytest.mark.parametrize("normalisation", [{}, {"batch_norm": True}])
@pytest.mark.parametrize(("options", "grid"), GRIDS)
def test_the_stored_model_has_the_cost_that_its_fit_reached(options, grid, normalisation):
    """Scaling and normalisation are folded into the filters, whatever each channel's units."""
    rng = np.random.default_rng(0)
    units = 10.0 ** (3 * np.arange(grid[0]))[:, None]
    X = ((1e4 + rng.normal(size=(40, grid[0], grid[1] * grid[2]))) * units).reshape(40, -1)
    y = X[:, 0] - X[:, -1] / units[-1]
    # So high a rate takes some of the gains below 0.
    options = options | normalisation | {"alpha": 0, "tolerance": 0, "learning_rate": 0.7}
    model = NetworkRegressor(4, "tanh", iterations=8, **options).fit(X, y)
    next_cost = NetworkRegressor(4, "tanh", iterations=9, **options).fit(X, y).cost_history()[-1]
    assert np.square(model.predict(X) - y).mean() / y.var() / 2 == pytest.approx(next_cost, 1e-6)


def test_renormalisation_agrees_with_a_naive_version():
    X = np.random.default_rng(0).normal(1, 3, size=(30, 2))
    y, rate, steps = np.sin(X[:, 0]), 0.05, 300
    options = {"optimizer": "descent", "learning_rate": rate, "standardize": False, "alpha": 0}
    model = NetworkRegressor(3, "tanh", batch_renorm=True, iterations=steps, tolerance=0, **options)
    start = model.objective(2, 1, losses.SQUARED).starts[0]
    first, last, terms = start[:9].reshape(3, 3).T, start[9:13], np.c_[X, np.ones(30)]
    gain, shift, mean, deviation = np.ones(3), np.zeros(3), np.zeros(3), np.ones(3)
    for step in range(steps):
        sums, most, furthest = terms @ first, 1 + 2 * step / 1000, 5 * step / 1000
        own_mean, own_deviation = sums.mean(0), np.sqrt(sums.var(0) + 1e-5)
        r = np.clip(own_deviation / deviation, 1 / most, most)
        d = np.clip((own_mean - mean) / deviation, -furthest, furthest)
        normal = (sums - own_mean) / own_deviation
        hidden = np.c_[np.tanh(gain * (normal * r + d) + shift), np.ones(30)]
        error = (hidden @ last - y) / 30
        delta = np.outer(error, last[:3]) * (1 - hidden[:, :3] ** 2)
        by_sums = delta - delta.mean(0) - normal * (delta * normal).mean(0)
        first = first - rate * terms.T @ (by_sums * gain * r / own_deviation)
        last = last - rate * error @ hidden
        gain, shift = gain - rate * (delta * (normal * r + d)).sum(0), shift - rate * delta.sum(0)
        mean += (own_mean - mean) / min(step + 1, 100)
        deviation += (own_deviation - deviation) / min(step + 1, 100)
    expected = np.tanh(gain * (terms @ first - mean) / deviation + shift) @ last[:3] + last[3]
    np.testing.assert_allclose(model.fit(X, y).predict(X), expected, rtol=1e-9)


def variants_of(image, shift, flip):
    down = shift if len(image) > 1 else 0
    for each in [image, image[:, ::-1]][: 1 + flip]:
        padded = np.pad(each, [(down, down), (shift, shift)], "edge")
        yield from sliding_window_view(padded, image.shape).reshape(-1, image.size)


@pytest.mark.parametrize(
    ("lines", "shift", "flip"), [(1, 2, False), (1, 0, True), (3, 1, True), (3, 1, False)]
)
def test_a_row_is_learned_as_each_of_its_shifts_and_mirror_images(lines, shift, flip):
    """At a rate too low to matter, the cost of each step tells which variant it saw."""
    image = np.random.default_rng(0).normal(size=(lines, 4))
    options = {"standardize": False, "alpha": 0, "learning_rate": 1e-300, "tolerance": 0}
    grid = {"image_width": 4 if lines > 1 else None, "max_shift": shift, "flip": flip}
    model = NetworkRegressor((), **options, **grid).fit(image.reshape(1, -1), [9])
    costs = (model.predict(np.array(list(variants_of(image, shift, flip)))) - 9) ** 2 / 2
    assert set(model.cost_history().to_numpy().round(9)) == set(np.round(costs, 9))


def test_filters_learn_digits_better_than_dense_layers(data):
    table = pl.read_csv(data / "ml/mnist_2k.csv.gz", has_header=False).to_numpy()
    X, y = table[:, :-1], table[:, -1]
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), 2)
    options = {"image_width": 28, "iterations": 8, "batch_size": 32, "learning_rate": 0.003}
    dense, filtered = (
        NetworkClassifier(32, **options, **more).fit(X[train], y[train]).score(X[test], y[test])
        for more in ({}, {"filters": (8, 16), "batch_renorm": True, "max_shift": 1})
    )
    assert filtered > max(dense + 0.03, 0.93)


def test_sql_finds_a_pattern_anywhere_in_a_series(db):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 30)), rng.integers(0, 2, 1500)
    for row in np.flatnonzero(y):
        X[row, (at := rng.integers(26)) : at + 4] += [4, -4, 4, -4]
    db.write("t", pl.DataFrame({"x": X, "y": y, "is_known": np.arange(1500) < 1000}))
    options = {"layers": [], "filters": 4, "windows": 4, "pooling": 27, "learning_rate": 0.03}
    listed = "".join(f", {name} := {value!r}" for name, value in options.items())
    fit = f"SELECT fit_network_classifier(x, y{listed}) FROM t WHERE is_known"
    value, model = db.sql(fit).item(), NetworkClassifier(**options).fit(X[:1000], y[:1000])
    assert value["data"] == to_value(from_value(value))["data"]
    np.testing.assert_array_equal(from_value(value).predict_proba(X), model.predict_proba(X))
    score = f"SELECT avg((predict(({fit}), x) = y)::INT) FROM t WHERE NOT is_known"
    assert db.sql(score).item() == model.score(X[1000:], y[1000:]) > 0.98


def test_fits_repeat_on_any_number_of_threads():
    code = """import numpy as np, splaydb
X = np.random.default_rng(0).normal(size=(600, 256))
options = {'filters': (8, 8), 'image_width': 16, 'batch_renorm': True, 'max_shift': 2}
model = splaydb.ml.NetworkRegressor(iterations=2, **options).fit(X, X[:, 0])
print(model.predict(X).sum().hex())"""
    one, five = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"NUMBA_NUM_THREADS": n}
        )
        for n in "15"
    )
    assert one == five and one.strip()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filters": (2, 2), "windows": (3,)}, "windows must be one number, or a list as long"),
        ({"filters": 2, "channels": 5}, "12 features are not 5 channels"),
        ({"filters": 2, "image_width": 5}, "12 points are not an image that is 5 wide"),
        ({"filters": 2, "image_width": 4}, "convolution 1 gets 3 by 4 points, too few"),
        ({"filters": (2, 2, 2)}, "convolution 3 gets 1 points, too few"),
        ({"max_shift": 3, "image_width": 4}, "a max_shift of 3 leaves none of 3 by 4 points"),
        ({"flip": True, "optimizer": "lbfgs"}, "flip needs a descent"),
        ({"batch_renorm": True, "batch_size": 1}, "batch_renorm needs a batch_size above 1"),
        ({"filters": (10**6, 10**6)}, "use smaller layers"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(splaydb.Error, match=message):
        NetworkRegressor(**options).fit(np.eye(12), np.arange(12))


def test_text_is_no_point_of_a_series():
    with pytest.raises(splaydb.Error, match="has numbers, not text"):
        NetworkRegressor(flip=True).fit(pl.DataFrame({"a": ["x", "y"], "b": [1, 2]}), [1, 2])


@pytest.mark.parametrize("features", ["x", ["x"], None])
def test_a_stored_list_of_pixels_is_fitted_within_a_small_limit(tmp_path, features):
    X = np.random.default_rng(0).normal(size=(200, 784))
    model = NetworkRegressor(filters=8, image_width=28, iterations=1)
    expected = model.fit(X, X[:, 0]).predict(X)
    with splaydb.connect(tmp_path, memory_limit="200MB") as db:
        db.write("t", pl.DataFrame({"x": X, "y": X[:, 0]}))
        found = db.fit(model, "t", features=features, target="y").predict(X)
    np.testing.assert_array_equal(found, expected)
