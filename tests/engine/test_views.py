import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from splaydb.engine.arrays import from_arrow
from splaydb.engine.strings import viewed
from splaydb.engine.ticks.equality import words_to_match
from splaydb.engine.ticks.views import with_offsets, with_views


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


@pytest.mark.parametrize("longest", [0, 7, 8, 12, 30])
def test_views_become_offsets_and_then_words_that_tell_them_apart(longest):
    choices = [end.rjust(n, "x") for n in range(1, longest + 1) for end in "x\0"] + [""]
    texts = [choices[i] for i in np.random.default_rng(0).integers(0, len(choices), 300)]
    for first in (0, 3, 299):
        array = with_offsets(viewed(pl.Series(texts))[first:])
        array.validate(full=True)
        assert array.to_pylist() == texts[first:]
        words = words_to_match([array]).tolist()
        pairs = set(zip(words, texts[first:], strict=True))
        assert len(pairs) == len(set(words)) == len(set(texts[first:]))
