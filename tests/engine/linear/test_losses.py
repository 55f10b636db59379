import numpy as np
import pytest
from scipy.special import expit, log_expit

from splaydb.engine.jit import kernel
from splaydb.engine.ml import losses
from splaydb.engine.ml.losses import loss_gradient, loss_hessian, loss_value


@kernel
def _tabulate(loss, scores, target, out):
    for i in range(len(scores)):
        out[0, i] = loss_value(loss, scores[i], target)
        out[1, i] = loss_gradient(loss, scores[i], target)
        out[2, i] = loss_hessian(loss, scores[i], target)


@kernel
def _logarithms(values):
    for i in range(len(values)):
        values[i] = losses.logarithm(values[i])


def test_the_logarithm_is_numpys():
    x = np.concatenate([np.logspace(-300, 300, 999), np.linspace(0.4, 2.1, 999), [1, np.nan]])
    _logarithms(found := x.copy())
    np.testing.assert_allclose(found, np.log(x), rtol=1e-15, atol=4e-16)


def table(loss, scores, target):
    _tabulate(loss, scores, target, out := np.empty((3, len(scores))))
    return out


def test_log_loss_keeps_its_digits_in_both_tails():
    s = np.concatenate([np.linspace(-700, 700, 9999), np.linspace(-3, 3, 999), [-1e300, 1e300]])
    expected = [-log_expit(s), -expit(-s), expit(s) * expit(-s)]
    np.testing.assert_allclose(table(losses.LOG, s, 1.0), expected, rtol=2e-15)


@pytest.mark.parametrize("loss", ["SQUARED", "LOG", "SQUARED_SIGMOID", "PERCEPTRON"])
@pytest.mark.parametrize("target", [0.0, 1.0])
def test_derivatives_agree_with_central_differences(loss, target):
    code, s = getattr(losses, loss), np.linspace(-5, 5, 40)
    slopes = (table(code, s + 1e-6, target) - table(code, s - 1e-6, target)) / 2e-6
    orders = 2 if loss in ("SQUARED", "LOG") else 1
    np.testing.assert_allclose(table(code, s, target)[1:][:orders], slopes[:orders], atol=1e-8)
