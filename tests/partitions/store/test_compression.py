"""Compacting and compressing change the files, and never the rows."""

import io

import numpy as np
import polars as pl
import pytest
from frames import every_type
from polars.testing import assert_frame_equal


def trades(day, count=50_000):
    rng = np.random.default_rng(day)
    weights = 1 / np.arange(1, 101)
    symbols = rng.choice(100, count, p=weights / weights.sum())
    clock = np.sort(rng.integers(34_200 * 10**9, 57_600 * 10**9, count))
    prices = (20 + 3 * symbols) * np.exp(rng.normal(0, 2e-5, count).cumsum())
    return pl.DataFrame(
        {
            "time": np.datetime64(f"2024-01-0{day}", "ns") + clock,
            "sym": [f"S{symbol}" for symbol in symbols],
            "price": prices.round(2),
            "size": 100 * rng.geometric(0.3, count),
            "venue": rng.choice(["N", "P", "Q", "D"], count),
        }
    )


def parquet_size(frame):
    frame.write_parquet(file := io.BytesIO(), compression="zstd")
    return len(file.getvalue())


@pytest.mark.parametrize("count", [50_000, 100_000])
def test_compressed_ticks_take_no_more_than_parquet(db, files, count):
    days = [trades(2, count), trades(3, count)]
    db.write("t", pl.concat(days), time="time", by="sym", partition="day")
    before = db["t"].read()
    db["t"].compress()
    size = sum(path.stat().st_size for path in files())
    assert size <= sum(map(parquet_size, days))
    assert size <= sum(parquet_size(day.sort("sym", "time")) for day in days)
    assert_frame_equal(db["t"].read(), before, check_exact=True)
    assert db.check() == []


def test_only_partitions_before_the_date_are_compressed(t, files):
    before = [files(day) for day in ("2024-01-01", "2024-01-02")]
    t.compress(before="2024-01-02")
    assert files("2024-01-01") != before[0]
    assert files("2024-01-02") == before[1]


def test_every_type_survives_compression(db):
    db.write("t", every_type(50))
    in_python, in_sql = db["t"].read(), db.sql("FROM t")
    db["t"].compress()
    assert_frame_equal(db["t"].read(), in_python, check_exact=True)
    assert_frame_equal(db.sql("FROM t"), in_sql, check_exact=True)


def test_a_compressed_table_still_reads_and_changes(db, t, rows, stored):
    version = db.version
    t.compress()
    assert t.column("v", "2024-01-02").tolist() == [3, 4]
    assert t.read(keys=["b"], start="2024-01-02")["v"].to_list() == [4, 6]
    latest = db.sql("SELECT sym, last(v ORDER BY time) FROM t GROUP BY sym ORDER BY sym")
    assert latest.rows() == [("a", 5), ("b", 6)]
    db.write("t", rows((1, 10, "a", 7)).with_columns(v=7.5))
    t.delete(start="2024-01-03 11:00")
    t.compress()
    assert stored() == [1, 7.5, 2, 3, 4, 5]
    assert db.at(version)["t"].read()["v"].to_list() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("sizes", [(100, 1), (40_000, 10_000, 100, 1)])
def test_compacting_leaves_one_file_for_each_column(db, files, sizes):
    for size in sizes:
        db.write("t", trades(2, size), time="time", by="sym", partition="day")
    before = db["t"].read()
    db["t"].compact()
    db.vacuum()
    assert [pl.read_ipc(path).height for path in files()] == [sum(sizes)] * before.width
    assert_frame_equal(db["t"].read(), before, check_exact=True)
