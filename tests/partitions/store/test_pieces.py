"""Reading a table without holding all of it: `scan`, `map_partitions` and `stream`."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import splaydb

TIME, SYM, V = pl.col("time"), pl.col("sym"), pl.col("v")
SECOND, THIRD = dt.datetime(2024, 1, 2, 10), dt.datetime(2024, 1, 3)


@pytest.mark.parametrize(
    "query",
    [
        lambda f: f,
        lambda f: f.select("v", "sym"),
        lambda f: f.select(pl.len()),
        lambda f: f.head(3),
        lambda f: f.filter(V > 2).head(3),
        lambda f: f.head(3).filter(SYM == "b"),
        lambda f: f.filter(TIME > SECOND).select("v"),
        lambda f: f.filter(TIME <= SECOND),
        lambda f: f.filter(TIME == SECOND),
        lambda f: f.filter(TIME.is_between(SECOND, THIRD), SYM != "a"),
        lambda f: f.filter(TIME.dt.hour() == 11),
        lambda f: f.filter((TIME >= THIRD) | (SYM == "a")),
        lambda f: f.filter(~SYM.is_in(["a"])),
        lambda f: f.filter(SYM.is_null()),
        lambda f: f.filter(SYM == "absent"),
        lambda f: f.group_by("sym").agg(V.sum()).sort("sym"),
    ],
)
def test_scan_answers_as_the_whole_frame_would(db, t, rows, query):
    db.write("t", rows((2, 10, None, 7), (2, 9, "a", 8)))
    assert_frame_equal(query(t.scan()).collect(), query(t.read().lazy()).collect())


@pytest.mark.parametrize(
    ("unneeded", "query", "expected"),
    [
        ("*/t/time.*", lambda f: f.select("v"), [1, 2, 3, 4, 5, 6, 7]),
        ("2024-01-01/t/*", lambda f: f.filter(TIME >= SECOND), [3, 4, 5, 6, 7]),
        ("2024-01-0[134]/t/*", lambda f: f.filter(TIME >= SECOND, TIME < THIRD, V > 3), [4]),
        ("2024-01-0[134]/t/*", lambda f: f.filter(TIME.is_between(SECOND, SECOND)), [3]),
        ("2024-01-04/t/*", lambda f: f.filter(SYM == "a"), [1, 3, 5]),
        ("2024-01-0[123]/t/*", lambda f: f.filter(SYM.is_in(["c", "absent"])), [7]),
    ],
)
def test_scan_reads_only_what_it_needs(db, t, rows, unneeded, query, expected):
    db.write("t", rows((4, 9, "c", 7)))
    paths = list(db.path.glob(unneeded))
    for path in paths:
        path.unlink()
    assert paths and query(t.scan()).collect()["v"].to_list() == expected


def test_map_partitions_gives_one_result_for_each_in_order(db, t, rows):
    db.write("t", rows((1, 9, "a", 7)))
    assert t.map_partitions(lambda frame: frame["v"].to_list()) == [[7, 1, 2], [3, 4], [5, 6]]
    narrowed = {"columns": ["v"], "keys": ["a"], "start": "2024-01-01 10:00", "end": "2024-01-03"}
    assert t.map_partitions(pl.DataFrame.rows, **narrowed) == [[(1,)], [(3,)]]


def test_map_partitions_passes_on_the_functions_error(t):
    with pytest.raises(ZeroDivisionError):
        t.map_partitions(lambda frame: 1 // (frame["v"][0] - 3))


@pytest.mark.parametrize("most", [777, 5000, 1_000_000])
def test_a_stream_is_the_result_in_batches(db, most):
    db.write("t", {"x": np.arange(20_000)})
    query = "SELECT x, x::TEXT AS text FROM t WHERE x >= $least ORDER BY x DESC"
    batches = list(db.stream(query, {"least": 5}, rows=most))
    assert all(0 < batch.height <= most for batch in batches)
    assert_frame_equal(pl.concat(batches), db.sql(query, {"least": 5}))


def test_a_stream_keeps_its_snapshot_while_the_caller_queries_and_writes(db, t, stored):
    seen = []
    for batch in db.stream("FROM t", rows=2):
        seen += batch["v"].to_list()
        db.write("t", batch.with_columns(v=-V))
        db.sql("DELETE FROM t WHERE v > 0")
        assert db.sql("SELECT count(*) FROM t").item() == len(seen)
    assert (seen, stored()) == ([1, 2, 3, 4, 5, 6], [-1, -2, -3, -4, -5, -6])


def test_an_abandoned_stream_holds_nothing(db, t, files):
    for _ in db.stream("FROM t", rows=1):
        break
    db.drop("t")
    db.vacuum()
    assert files() == []


@pytest.mark.parametrize(
    ("query", "most", "message"),
    [
        ("FROM absent", 10, "absent"),
        ("FROM t", 0, "rows"),
        ("SELECT if(range < 900_000, 0, error('late')) FROM range(1_000_000)", 100_000, "late"),
    ],
)
def test_a_stream_that_fails_says_so(db, t, query, most, message):
    with pytest.raises(splaydb.Error, match=message):
        list(db.stream(query, rows=most))
