"""Split queries on a real scheduler and two worker processes."""

import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from splits import LEAST_WORK, path_of

import splaydb

FITS = "SELECT sym, fit_ridge(struct_pack(size), price) AS model FROM trade GROUP BY sym ORDER BY 1"
LARGE = "FROM trade WHERE size > 50"
QUERIES = {
    FITS: "key, sorts",
    LARGE: "partition",
    "SELECT size, stddev(price), last(price) FROM trade GROUP BY 1 ORDER BY 1": "partition, merges",
}


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    monkeypatch.setattr(LEAST_WORK, 1000)


def test_answers_and_errors_are_the_local_ones(local, spread):
    for query, path in QUERIES.items():
        assert path_of(spread.explain(query)) == path
        before = spread._workers.traffic.tasks
        assert_frame_equal(spread.sql(query), local.sql(query))
        assert spread._workers.traffic.tasks > before + 1
    with pytest.raises(splaydb.QueryError, match="Could not convert string"):
        spread.sql("SELECT sum(sym::INT) FROM trade")


def test_a_killed_worker_changes_nothing(local, spread, cluster, killer):
    version = local.version
    cluster.run(killer.after("splaydb.sql.pinned:run_pinned", calls=2))
    spread.sql(f"CREATE TABLE large AS {LARGE} ORDER BY time")
    assert killer.has_killed
    assert local.version == version + 1
    assert_frame_equal(local.sql("FROM large"), local.sql(f"{LARGE} ORDER BY time"))


def test_workers_keep_nothing_of_what_was_there_before(tmp_path, trades, cluster):
    query = "SELECT sym, median(price) FROM trade WHERE sym <> 'B' GROUP BY sym ORDER BY sym"

    def check(rows):
        expected = rows.filter(pl.col("sym") != "B").group_by("sym").agg(pl.median("price"))
        assert db.sql(query).rows() == expected.sort("sym").rows()
        assert path_of(db.explain(query)) == "key, sorts"

    for rows in (trades, trades.with_columns(pl.col("sym", "price").reverse())):
        with splaydb.connect(tmp_path / "again", cluster=cluster) as db:
            db.write("trade", rows, time="time", by="sym")
            check(rows)
            db.drop("trade")
            db.write("trade", rows.tail(9000), time="time", by="sym")
            check(rows.tail(9000))
            db.restore(1)
            check(rows)
        shutil.rmtree(db.path)


def test_workers_read_a_table_that_is_named_like_a_file(spread, trades):
    spread.write("px.csv", trades, time="time", by="sym", partition="day")
    query = 'SELECT sym, count(DISTINCT time) AS n FROM "px.csv" GROUP BY sym'
    assert "local:" not in spread.explain(query)
    assert spread.sql(query)["n"].sum() == len(trades.drop_nulls("time").unique(["sym", "time"]))
