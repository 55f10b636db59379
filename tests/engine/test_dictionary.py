import subprocess
import sys


def test_threads_read_a_dictionary_at_once():
    """A deadlock would hold the GIL, so only another process can notice it."""
    code = """from concurrent.futures import ThreadPoolExecutor
import polars as pl
from splaydb.engine.dictionary import Dictionary
texts = Dictionary(pl.int_range(100_000, eager=True).cast(pl.String))
with ThreadPoolExecutor(4) as pool:
    assert set(pool.map(lambda _: len(texts.contents()[0]), range(300))) == {100_001}"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
