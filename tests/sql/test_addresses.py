"""An address that one thread has taken outlasts another's making the same thing."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from splaydb.engine.ticks.sources import Sources
from splaydb.sql.native import writing


def test_threads_that_meet_a_type_together_share_its_shape(monkeypatch):
    both, copying = threading.Barrier(2, timeout=30), writing._copying

    def together(kind):
        both.wait()
        return copying(kind)

    monkeypatch.setattr(writing, "_copying", together)
    kind = pa.struct({"met by two threads": pa.int8()})
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(writing.shape, [kind, kind])
    assert first is second is writing.shape(kind)


def test_a_table_of_sources_outlasts_their_replaced_addresses():
    sources = Sources([pa.array([1, 2])])
    table, first = sources.table, weakref.ref(sources.addresses)
    sources.addresses = sources.addresses.copy()
    assert first().ctypes.data == table
