import os
import subprocess
import sys
import threading

import numpy as np
import polars as pl
import pytest
from gradients import check_gradient
from sklearn.datasets import make_moons
from sklearn.neural_network import MLPClassifier

import splaydb
from splaydb.engine.ml import losses
from splaydb.engine.ml.linear.classifiers import linear_objective
from splaydb.engine.parallel import STOP, new_stop_flag
from splaydb.ml import NetworkClassifier, NetworkRegressor, from_value, to_value


@pytest.mark.parametrize("loss", ["SQUARED", "LOG", "PERCEPTRON", "CROSS_ENTROPY"])
def test_linear_gradients_agree_with_central_differences(loss):
    check_gradient(linear_objective("", getattr(losses, loss), 5, 3), 5)


@pytest.mark.parametrize(
    ("options", "loss", "outputs"),
    [
        ({"activation": "relu"}, losses.SQUARED, 1),
        ({"activation": "leaky_relu", "dropout": 0.3}, losses.LOG, 1),
        ({"activation": "prelu", "dropout": 0.3, "batch_norm": True}, losses.CROSS_ENTROPY, 3),
        ({"activation": "sigmoid", "batch_norm": True}, losses.SQUARED_SIGMOID, 3),
        ({"activation": "tanh"}, losses.LOG, 4),
    ],
)
def test_network_gradients_agree_with_central_differences(options, loss, outputs):
    check_gradient(NetworkClassifier((5, 4), **options).objective(3, outputs, loss), outputs)


def test_each_step_on_a_parabola_multiplies_the_error_by_three_fifths():
    # Half the squared error of b·√2 against 2√2 is (b - 2)².
    options = {"standardize": False, "fit_intercept": False, "alpha": 0, "learning_rate": 0.2}
    model = NetworkRegressor((), optimizer="descent", iterations=10, **options)
    errors = model.fit([[2**0.5]], [2 * 2**0.5]).cost_history().sqrt().to_numpy()
    np.testing.assert_allclose(errors[1:] / errors[:-1], 0.6)


def test_published_error_on_xor():
    X, y = [[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]], [0, 1, 1, 0]
    options = {"output": "sigmoid", "standardize": False, "fit_intercept": False, "alpha": 0}
    # Our cost is the mean over the four rows, so the published rate of 0.1 is 0.4.
    steps = {"optimizer": "descent", "learning_rate": 0.4, "iterations": 8000, "tolerance": 0}
    models = (
        NetworkRegressor(4, "sigmoid", "uniform", seed=s, **options, **steps) for s in range(9)
    )
    errors = [np.square(model.fit(X, y).predict(X) - y).sum() for model in models]
    assert 0.009 <= np.median(errors) <= 0.054


@pytest.mark.filterwarnings("ignore")
def test_digits_are_learned_as_well_as_by_scikit_learn(data):
    table = pl.read_csv(data / "ml/mnist_2k.csv.gz", has_header=False).to_numpy()
    X, y = table[:, :-1] / 255, table[:, -1]
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), 2)
    ours = NetworkClassifier(40, "sigmoid", alpha=1, optimizer="lbfgs", iterations=40)
    ours.set_params(standardize=False).fit(X[train], y[train])
    theirs = MLPClassifier(40, "logistic", solver="lbfgs", alpha=1, max_iter=40, random_state=0)
    theirs.fit(X[train], y[train])
    assert ours.score(X[test], y[test]) >= theirs.score(X[test], y[test]) - 0.015
    assert to_value(ours)["cost"] <= theirs.loss_ * 1.1


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "prelu", "start": "he", "batch_norm": True, "dropout": 0.1},
        {"activation": "tanh", "loss": "squared", "networks": 3},
        {"activation": "leaky_relu", "optimizer": "lbfgs", "batch_norm": True, "loss": "log"},
    ],
)
def test_moons_far_from_zero(db, options):
    X, y = make_moons(900, noise=0.1, random_state=0)
    frame = pl.DataFrame({"a": X[:, 0] + 1e9, "b": X[:, 1] * 1e-6, "y": y})
    options = options | {"layers": [16, 8], "iterations": 100, "learning_rate": 0.01}
    db.write("t", frame[:600].reverse())
    listed = "".join(f", {name} := {value!r}" for name, value in options.items())
    value = db.sql(f"SELECT fit_network_classifier({{a: a, b: b}}, y{listed}) FROM t").item()
    assert value == to_value(NetworkClassifier(**options).fit(frame[:600, :2], frame["y"][:600]))
    assert from_value(value).score(frame[600:], frame["y"][600:]) > 0.98


def test_a_regressor_learns_a_target_as_small_as_returns():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    y = 5 + 1e-4 * X[:, 0] * X[:, 1]
    model = NetworkRegressor(iterations=40).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.97
    (first, second), (bias, last) = model.coefs_, model.intercepts_
    by_hand = np.maximum(X @ first + bias, 0) @ second + last
    np.testing.assert_allclose(model.predict(X), by_hand[:, 0], rtol=1e-12)


def test_fits_repeat_on_any_number_of_threads():
    code = """import numpy as np, splaydb
X = np.random.default_rng(0).normal(size=(9000, 9))
for options in ({'networks': 3, 'dropout': 0.1}, {'optimizer': 'lbfgs'}):
    model = splaydb.ml.NetworkRegressor(iterations=3, **options).fit(X, X[:, 0] ** 2)
    print(splaydb.ml.to_value(model)['data'][:16].hex())"""
    one, five = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"NUMBA_NUM_THREADS": n}
        )
        for n in "15"
    )
    assert one == five and len(one.split()) == 2


@pytest.mark.parametrize("batch_size", [200, None])
def test_a_long_fit_stops_when_asked(batch_size):
    X = np.random.default_rng(0).normal(size=(9000, 9))
    token = STOP.set(stop := new_stop_flag())
    threading.Timer(0.1, stop.fill, [True]).start()
    with pytest.raises(splaydb.Error, match="interrupted"):
        NetworkRegressor(iterations=10**6, tolerance=0, batch_size=batch_size).fit(X, X[:, 0])
    STOP.reset(token)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "descent", "learning_rate": 1e6}, "diverged: lower learning_rate"),
        ({"optimizer": "lbfgs", "dropout": 0.5}, "dropout needs a descent"),
        ({"output": "sigmoid"}, "a target from 0 to 1"),
        ({"layers": [10**6, 10**6]}, "use smaller layers"),
        ({"layers": [0]}, "layers must be"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(splaydb.Error, match=message):
        NetworkRegressor(**options).fit([[1], [2], [4]], [1, 5, 2])


@pytest.mark.parametrize(
    ("start", "bound"), [("glorot", (6 / 250) ** 0.5), ("he", (6 / 50) ** 0.5), ("uniform", 1)]
)
def test_weights_start_in_the_published_ranges(start, bound):
    unmoved = {"iterations": 1, "learning_rate": 1e-300, "standardize": False}
    X = np.random.default_rng(0).normal(size=(9, 50))
    model = NetworkRegressor(200, "prelu", start, **unmoved).fit(X, X[:, 0])
    (first, second), (bias, last) = model.coefs_, model.intercepts_
    np.testing.assert_allclose(np.quantile(first / bound, [0, 0.25, 1]), [-1, -0.5, 1], atol=0.02)
    hidden = X @ first + bias
    by_hand = np.maximum(hidden, 0.1 * hidden) @ second + last
    np.testing.assert_allclose(model.predict(X), by_hand[:, 0])


def test_normalisation_is_folded_by_a_fair_sample_of_rows_that_repeat():
    X = np.random.default_rng(0).integers(0, 2, (90_000, 2))
    model = NetworkRegressor(8, batch_norm=True, iterations=2, learning_rate=0.01)
    assert model.fit(X, X @ [1, 2]).score(X, X @ [1, 2]) > 0.99
