import numpy as np
import pytest
from scipy.spatial.distance import cdist

from splaydb.engine.features import side_by_side
from splaydb.ml import distance_matrix


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 8, 11])
@pytest.mark.parametrize("rows", [0, 1, 7, 8, 67, 300])
def test_rows_and_columns_of_any_shape_turn_into_each_other(rows, width):
    X = np.random.default_rng(0).normal(size=(rows, width))
    X[3::50, -1] = np.nan
    np.testing.assert_array_equal(side_by_side(list(X.T)), X)
    point = np.arange(width)[None]
    np.testing.assert_allclose(distance_matrix(point, X), cdist(point, X), rtol=1e-14)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 16, 301])
def test_a_large_matrix_is_filled_past_the_cache(monkeypatch, width):
    monkeypatch.setattr("splaydb.engine.features._BYTES_IN_CACHE", 0)
    for first, rows in [(0, 0), (0, 1), (1, 1), (1, 2), (0, 2051), (3, 4100)]:
        X, out = np.random.default_rng(rows).random((rows, width)), np.zeros((rows + 5, width))
        side_by_side(list(X.T), out, first)
        np.testing.assert_array_equal(out, np.pad(X, ((first, 5 - first), (0, 0))))
