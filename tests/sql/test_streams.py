"""The frames of a stream have one schema, and end only with the rows."""

import os
import signal
import threading
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from tick_tables import PIECE_ROWS, assert_same

import splaydb
from splaydb.sql.collecting import ROWS_AT_ONCE

WIDE_IN_ONE = "SELECT CASE WHEN range = {} THEN 1::HUGEINT << 70 ELSE range END AS x FROM range({})"


def test_a_wide_integer_in_one_frame_only(db):
    rows = ROWS_AT_ONCE.get() + 1
    frames = list(db.stream(WIDE_IN_ONE.format(0, rows)))
    assert len(frames) > 1 and {frame["x"].dtype for frame in frames} == {pl.Int128}
    assert pl.concat(frames)["x"].sum() == 2**70 + sum(range(rows))
    with pytest.raises(splaydb.QueryError, match="'x' outgrows the Int64 of the earlier frames"):
        list(db.stream(WIDE_IN_ONE.format(rows - 1, rows)))


RUNNING = "OVER (ORDER BY time ROWS 1 PRECEDING)"


@pytest.fixture
def long_at_the_end(db, monkeypatch):
    monkeypatch.setattr(PIECE_ROWS, 10)
    rows = {
        "time": np.datetime64("2024-01-01") + np.arange(400),
        "whole": [1] * 398 + [2**62] * 2,
        "unsigned": pl.Series([1] * 399 + [2**63], dtype=pl.UInt64),
        "cost": pl.Series([Decimal(1)] * 399 + [Decimal(10**20)], dtype=pl.Decimal(38, 2)),
    }
    db.write("t", rows, time="time", partition="month")
    return db


@pytest.mark.parametrize("are_many", [False, True])
@pytest.mark.parametrize(
    "item",
    [
        f"(sum(whole) {RUNNING})::DECIMAL(38)",
        f"avg(whole) {RUNNING}",
        f"max(unsigned) {RUNNING}",
        f"sum(cost) {RUNNING}",
        f"stddev(cost) {RUNNING}",
        f"(max(cost) {RUNNING})::VARCHAR COLLATE nocase",
    ],
)
def test_late_values_that_kernels_cannot_take(long_at_the_end, item, are_many, monkeypatch):
    if are_many:
        monkeypatch.setattr("splaydb.sql.rehearsal._MOST_BYTES", 0)
    db, query = long_at_the_end, f"SELECT time, {item} AS x FROM t"
    assert "kernel:" in db.explain(query)
    for text in (query, f"{query} WHERE time < '2025-01-01'"):
        assert_same(pl.concat(db.stream(text)), db.sql(text, kernels=False))


def test_a_plain_sum_streams_at_once_and_says_why_it_ends_early(long_at_the_end):
    frames = long_at_the_end.stream(f"SELECT sum(whole) {RUNNING} FROM t")
    assert next(frames).height
    with pytest.raises(splaydb.QueryError, match=r"more than 64 bits.*kernels=False"):
        list(frames)


def test_closing_the_data_set_does_not_look_like_the_end():
    with splaydb.connect() as db:
        unread, begun, ended = (db.stream("FROM range(9)", rows=2) for _ in range(3))
        assert (next(begun).height, pl.concat(ended).height) == (2, 9)
    for stream in (unread, begun):
        with pytest.raises(splaydb.Error, match="closed before"):
            list(stream)
    assert not list(ended)


@pytest.mark.parametrize("kernels", [True, False])
def test_ctrl_c_stops_the_work_behind_a_stream(db, kernels):
    db.write("t", {"x": np.random.default_rng(0).normal(size=50_000)})
    query = "SELECT fit_kmeans([x], k := {}, restarts := {}) FROM t"
    db.sql(query.format(200, 1), kernels=kernels)
    before = set(threading.enumerate())
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        db.stream(query.format(200, 10_000), kernels=kernels)  # it would take minutes
    assert "splaydb stream" not in {thread.name for thread in {*threading.enumerate()} - before}
