import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from splaydb.engine.arrays import from_arrow
from splaydb.engine.ticks.views import with_views


@pytest.mark.parametrize("longest", [0, 3, 12, 30])
@pytest.mark.parametrize("nulls", [[], [None]])
def test_texts_of_every_length_become_views(monkeypatch, longest, nulls):
    monkeypatch.setattr("splaydb.engine.ticks.views._ROWS_WORTH_A_KERNEL", 0)
    choices = [("é" * (n // 2) + "x" * (n % 2)) for n in range(longest + 1)] + nulls
    texts = [choices[i] for i in np.random.default_rng(0).integers(0, len(choices), 300)]
    for first in (0, 3, 296, 300):
        views = with_views(pa.array(texts, pa.large_string())[first:])
        views.validate(full=True)
        assert from_arrow(views).equals(pl.Series(values=texts[first:], dtype=pl.String))
