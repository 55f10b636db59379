"""Series functions and metrics on the batches of a flow, against their way through DuckDB."""

import numpy as np
import polars as pl
import pytest
from tick_tables import PIECE_ROWS, answer

WINDOW = "FROM t WINDOW w AS (PARTITION BY sym ORDER BY time)"


@pytest.fixture
def gappy(db, monkeypatch):
    monkeypatch.setattr(PIECE_ROWS, 1)
    rng, count = np.random.default_rng(0), 200
    values = [None, None, None, np.nan, np.inf, -0.0, 1.5, 2.5]
    columns = {
        "time": pl.Series(np.sort(rng.integers(0, 99, count)) * 3_600_000).cast(pl.Datetime("ms")),
        "sym": pl.Series(["A", None, "rare"])[rng.choice(3, count, p=[0.8, 0.17, 0.03])],
        "x": pl.Series(values, dtype=float)[rng.integers(0, len(values), count)],
        "n": np.arange(count),
    }
    frame = pl.DataFrame(columns).with_columns(
        text=pl.col("x").cast(str), cents=pl.col("n").cast(pl.Decimal(9, 2)), up=pl.col("x") > 2
    )
    db.write("t", frame, time="time", by="sym", partition="day")
    return db


def test_a_double_is_carried_over_partitions_but_not_over_buckets(gappy):
    daily = "forward_fill(x) OVER (PARTITION BY sym, date_trunc('day', time) ORDER BY time)"
    calls = f"forward_fill(x) OVER w, forward_fill(x * n) OVER w, count(x) OVER w, {daily}"
    for rows in ("t", "t WHERE n < 0"):
        query = f"SELECT n, {calls} {WINDOW.replace('FROM t', f'FROM {rows}')}"
        answer(gappy, query, "kernel: window forward_fill")


def test_columns_of_any_type_are_packed(gappy):
    calls = [
        f"lagged({x}, n := 3) OVER w" for x in ("x", "n", "text", "sym", "cents", "up", "time")
    ]
    calls += ["{'a': x, 'b': n, 'c': sym}", "struct_pack(text, up, time)", "{'a': x, 'b': n + 1}"]
    answer(
        gappy, f"SELECT n, {', '.join(calls[:2])}, {{'a': x, 'b': n}} {WINDOW}", "kernel: window"
    )
    answer(gappy, f"SELECT n, {', '.join(calls)} {WINDOW}", "kernel: window lagged")


@pytest.mark.parametrize("key", ["sym", "sym.length()::INTEGER"])
def test_a_search_across_the_keys_of_a_table(gappy, key):
    gappy.write(
        "u",
        gappy.sql(f"FROM t SELECT time, {key} AS k, sin(n * n) + if(x < 2, NULL, 0) AS y"),
        time="time",
        by="k",
        partition="day",
    )
    call = "similar_windows(y, by := k, pattern := [1, 3, 2], k := 50 ORDER BY time)"
    for rest in ("", "WHERE y < -9", "WHERE y > -0.9", "WHERE k IS NULL"):
        answer(gappy, f"SELECT {call}, count(y) FROM u {rest}", "kernel: ")
    bars = "SELECT k, time_bucket(INTERVAL 2 HOUR, time) AS time, max(y) AS y FROM u GROUP BY ALL"
    for rows in (
        f"({bars})",
        "(SELECT k, time, diff(y) OVER (PARTITION BY k ORDER BY time) AS y FROM u)",
    ):
        answer(gappy, f"SELECT {call} FROM {rows}")
    answer(gappy, f"SELECT k, {call} FROM u GROUP BY k")


def test_whole_numbers_are_counted_and_summed_as_they_are_stored(gappy):
    columns = "n % 3 - 1 AS a, n % 2 AS b, n::SMALLINT AS short, n > 99 AS late, n % 2 = 0 AS even"
    gappy.write("u", gappy.sql(f"SELECT *, {columns} FROM t"), time="time", by="sym")
    calls = """accuracy(a, b), f1_score(late, even), matthews(n, short), confusion_matrix(a, b),
        cluster_accuracy(up, even), mse(n, a), vwap(cents, n)"""
    for rest in ("", "WHERE n < 0", "WHERE sym = 'A'", "GROUP BY sym"):
        answer(gappy, f"SELECT {calls} FROM u {rest}", "kernel: ")
