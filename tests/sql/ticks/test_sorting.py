"""ORDER BY and LIMIT give the rows, and the order, that DuckDB gives."""

import polars as pl
from polars.testing import assert_frame_equal
from tick_tables import MANY_ROWS, assert_paths

NUMBERS = ["price", "gappy", "wild", "size", "time", "price * size", "-n"]
OTHERS = ["sym", "note", "cost", "size > 2", "upper(venue)"]


def in_order(db, query, *paths):
    assert_frame_equal(db.sql(query), db.sql(query, kernels=False))
    assert_paths(db.explain(query), *paths)


def key(rng, choices):
    nulls = rng.choice(["", "NULLS FIRST", "NULLS LAST"])
    return f"{rng.choice(choices)} {rng.choice(['', 'DESC'])} {nulls}"


def test_generated_limits(market, large_cases):
    for rng in large_cases(12):
        keys = f"{key(rng, NUMBERS)}, {key(rng, OTHERS[:-1])}, n"
        limit = f"LIMIT {rng.choice([0, 2, 5, 100])} {rng.choice(['', 'OFFSET 3'])}"
        where = rng.choice(["", "WHERE n > 9"])
        query = f"SELECT n, sym, wild FROM trade {where} ORDER BY {keys} {limit}"
        in_order(market.db, query, "kernel: leading rows")
        in_order(market.db, f"SELECT n + 1 FROM ({query}) WHERE wild > 2 ORDER BY 1", "kernel")


def test_equal_times_follow_their_arrival(market, large_cases):
    for rng in large_cases(6):
        keys = rng.choice(["time", "time DESC", "size, time DESC", "size DESC, time"])
        in_order(market.db, f"SELECT n FROM trade ORDER BY {keys} LIMIT 7", "kernel: leading rows")


def test_generated_orders_of_a_flow(market, cases):
    window = f"lag(n) OVER ({'PARTITION BY sym' * market.keyed} ORDER BY time)"
    for rng in cases(10):
        keys = rng.choice(
            [f"{key(rng, NUMBERS + OTHERS)}, n DESC", "sym, time, n", "time", "time DESC"]
        )
        where = rng.choice(["", f"WHERE sym = {market.key(rng)}"])
        query = f"SELECT n, note, {window} FROM trade {where} ORDER BY {keys}"
        in_order(market.db, query, "kernel: window")


def test_a_limit_among_many_rows_and_ties(db, monkeypatch):
    monkeypatch.setattr(MANY_ROWS, 0)
    n = pl.int_range(20_000, eager=True)
    rows = pl.DataFrame({"time": n, "sym": n % 7, "x": n * 7919 % 10_007, "tied": n % 2})
    db.write("t", rows, time="time", by="sym")
    for keys in ["x, time", "x DESC, time", "tied, x DESC, time"]:
        in_order(db, f"FROM t ORDER BY {keys} LIMIT 20", "kernel: leading rows")
    limited = "SELECT time FROM t ORDER BY time DESC LIMIT $1"
    assert [db.sql(limited, [count]).height for count in (3, 5)] == [3, 5]
    db.sql(
        "CREATE TABLE u AS SELECT sym, count(*) AS n FROM t GROUP BY sym ORDER BY n, sym LIMIT 2"
    )
    assert sorted(db.sql("FROM u").rows()) == [(1, 2857), (2, 2857)]


def test_a_few_rows_without_nulls_at_the_ends_of_their_types(db):
    floats = [float("nan"), float("inf"), -float("inf"), 0.0, -0.0, 1.5] * 4
    integers = [2**63 - 1, -(2**63), 0, -1] * 6
    db.write("t", {"time": range(24), "x": floats, "i": integers}, time="time")
    for keys in ["x, i", "x DESC, i", "i DESC, x DESC", "x DESC, i DESC"]:
        query = f"SELECT x, i, lag(time) OVER (ORDER BY time) FROM t ORDER BY {keys}, time DESC"
        in_order(db, query, "kernel: window")
