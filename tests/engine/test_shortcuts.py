"""Columns that skip Polars are the same as those that go through it."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_series_equal

from splaydb.engine.labels import Labels
from splaydb.engine.results import array_of


@pytest.mark.parametrize("sizes", [[None, 5], [3, None, 0, 20], [200_000, None, 0, 7]])
def test_buffers_make_the_same_column_as_bytes(sizes):
    blobs = [None if size is None else np.random.default_rng(size).bytes(size) for size in sizes]
    array = array_of(pa.large_binary(), [None if x is None else pa.py_buffer(x) for x in blobs])
    array.validate(full=True)
    assert array.to_pylist() == blobs


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64, np.uint64])
def test_an_array_of_integers_has_the_labels_of_its_series(dtype):
    given = np.array([3, 9, 0, 9, -1, 9, 3, 9]).astype(dtype)[::2]
    ours, theirs = Labels.of(given, "y"), Labels.of(pl.Series(given), "y")
    assert ours.codes.tolist() == theirs.codes.tolist()
    assert_series_equal(ours.values, theirs.values)
    assert ours.values.gather(ours.codes).to_list() == given.tolist()
