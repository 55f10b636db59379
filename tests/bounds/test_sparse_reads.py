"""A few rows from each of many partitions do not keep those partitions in memory."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import splaydb
from splaydb.partitions import files, reader

DAYS, ROWS, LIMIT = 40, 5000, 1_000_000
LATEST = "SELECT DISTINCT ON (sym) n FROM t ORDER BY sym, time DESC"
ONE_KEY = "SELECT n FROM t WHERE sym = 'rare'"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Each day has a key of its own, and one row of a key that they all have."""
    n, path = pl.int_range(DAYS * ROWS, eager=True), tmp_path_factory.mktemp("sparse")
    sym = (n // ROWS + 100).cast(pl.String).scatter(np.arange(DAYS) * ROWS, "rare")
    rows = pl.DataFrame({"time": (n // ROWS).cast(pl.Date), "sym": sym, "n": n})
    with splaydb.connect(path) as db:
        for name in ("t", "plain", "added"):
            db.write(name, rows, time="time", by="sym", partition="day")
        db["t"].compress("2000-01-01")
        db["added"].drop_column("n")
        db["added"].add_column("n", pl.Int64)
    return path


def highest_while_reading(monkeypatch, measure):
    seen, read = [measure()], files.ColumnFiles.load
    monkeypatch.setattr(files.ColumnFiles, "load", lambda *x: seen.append(measure()) or read(*x))
    return lambda: max(seen) - seen[0]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (LATEST, [*range(ROWS - 1, DAYS * ROWS, ROWS), (DAYS - 1) * ROWS]),
        (ONE_KEY, [*range(0, DAYS * ROWS, ROWS)]),
    ],
)
def test_what_was_unpacked_is_let_go(path, monkeypatch, query, expected):
    with splaydb.connect(path, memory_limit=LIMIT) as db:
        db.sql("SET memory_limit = '200MB'")  # DuckDB cannot work in so little
        growth = highest_while_reading(monkeypatch, pa.total_allocated_bytes)
        assert db.sql(query)["n"].to_list() == expected
        assert 0 < growth() < LIMIT / 2


@pytest.mark.parametrize("query", [LATEST, ONE_KEY])
def test_so_are_the_nulls_of_an_added_column(path, monkeypatch, query):
    with splaydb.connect(path, memory_limit=LIMIT) as db:
        db.sql("SET memory_limit = '200MB'")
        growth = highest_while_reading(monkeypatch, pa.total_allocated_bytes)
        assert db.sql(query.replace("FROM t", "FROM added"))["n"].null_count() >= DAYS
        assert 0 < growth() < LIMIT / 2


@pytest.mark.skipif(sys.platform != "linux", reason="it counts maps in /proc")
def test_maps_are_let_go(path, monkeypatch):
    monkeypatch.setattr(files, "_SMALLEST_MAPPED", 1000)
    monkeypatch.setattr("splaydb.partitions.bundles.TINY_ROWS", 1000 // 8)
    monkeypatch.setattr(files, "MOST_MAPS", 4)
    monkeypatch.setattr(reader, "MOST_MAPS", 4)
    monkeypatch.setattr("splaydb.partitions.cutting._FILES_AT_ONCE", 16)
    with splaydb.connect(path) as db:
        growth = highest_while_reading(
            monkeypatch, lambda: Path("/proc/self/maps").read_text().count(str(path))
        )
        assert db["plain"].read(keys="rare")["n"].to_list() == [*range(0, DAYS * ROWS, ROWS)]
        assert 0 < growth() < DAYS / 2
