import subprocess
import sys

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from splaydb.engine.labels import Labels

TEXTS = st.tuples(st.sampled_from(["", "seven b", "more than twelve"]), st.text("a\0é", max_size=3))


@given(st.lists(TEXTS.map("".join)))
def test_texts_are_numbered_in_ascending_order(texts):
    column = pl.concat([pl.Series(["before", *texts]), pl.Series(texts, dtype=pl.String)] * 2)[1:]
    codes, values = Labels.of(column, "texts")
    assert values.to_list() == sorted({*texts, "before"})
    assert values[codes].to_list() == column.to_list()


def test_threads_read_a_dictionary_at_once():
    """A deadlock would hold the GIL, so only another process can notice it."""
    code = """from concurrent.futures import ThreadPoolExecutor
import polars as pl
from splaydb.engine.dictionary import Dictionary
texts = Dictionary(pl.int_range(100_000, eager=True).cast(pl.String))
with ThreadPoolExecutor(4) as pool:
    assert set(pool.map(lambda _: len(texts.contents()[0]), range(300))) == {100_001}"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
