import os
import subprocess
import sys

import numpy as np
import pytest

from splaydb.engine.jit import kernel
from splaydb.engine.ml.products import add_inner_products, multiply


@kernel
def multiplied(weights, shape, block, out, count, stride, adds):
    multiply(weights, shape[1], 1, shape, block, out, count, stride, adds)


@kernel
def inner_products(left, right, shape, count, stride, out, is_symmetric):
    add_inner_products(left, right, shape, count, stride, out, shape[1], is_symmetric)


@pytest.mark.parametrize("count", [8, 16, 56, 72])
def test_products_of_every_small_shape_agree_with_numpy(count):
    rng = np.random.default_rng(0)
    for lefts in range(1, 10):
        for rights in range(1, 10):
            shape = lefts, rights
            left, right, weights = (rng.normal(size=x) for x in [(lefts, 80), (rights, 80), shape])
            for adds in (False, True):
                out, expected = left.copy(), left.copy()
                expected[:, :count] = (weights @ right + adds * left)[:, :count]
                given = weights.ctypes.data, shape, right.ctypes.data, out.ctypes.data
                multiplied(*given, count, 80, adds)
                np.testing.assert_allclose(out, expected, atol=1e-12)
            for is_symmetric in {False, lefts == rights}:
                out, wanted = weights.copy(), np.tril if is_symmetric else np.asarray
                given = left.ctypes.data, right.ctypes.data, shape, count, 80, out.ctypes.data
                inner_products(*given, is_symmetric)
                expected = weights + left[:, :count] @ right[:, :count].T
                np.testing.assert_allclose(wanted(out), wanted(expected), atol=1e-12)


def test_they_also_agree_in_narrow_registers():
    command = [sys.executable, "-m", "pytest", __file__, "-k", "small_shape"]
    subprocess.run(command, env=os.environ | {"NUMBA_ENABLE_AVX": "0"}, check=True)
