import numpy as np
import polars as pl
import pytest
from tick_tables import answer

BARS = "kernel: groups by"
HOUR = "date_trunc('hour', time) AS bar"


@pytest.fixture(scope="module")
def shuffled():
    """Large enough for kernels, with times that tie, and NULL keys and prices."""
    random, rows = np.random.default_rng(0), 500_000
    return pl.DataFrame(
        {
            "time": np.datetime64("2024-01-01", "ms") + 600_000 * random.integers(0, 50, rows),
            "sym": pl.Series(["A", "B", None]).gather(random.integers(0, 3, rows)),
            "n": np.arange(rows),
        }
    ).with_columns(price=pl.when(pl.col("n") % 3 > 0).then("n"))


@pytest.mark.parametrize("key", ["sym, ", ""])
def test_equal_times_keep_the_frames_order(db, shuffled, key):
    calls = "first(n ORDER BY time) AS open, last(price ORDER BY time), arg_max(price, time)"
    query = f"SELECT {key}{HOUR}, {calls}, sum(n) FROM f WHERE n % 7 > 0 GROUP BY ALL"
    found = answer(db, query, BARS, tables={"f": shuffled})
    rows = shuffled.filter(pl.col("n") % 7 > 0).sort("time", maintain_order=True)
    groups = rows.group_by(*["sym"][: bool(key)], pl.col("time").dt.truncate("1h"))
    assert sorted(found["open"]) == sorted(groups.agg(pl.col("n").first())["n"])


def test_what_the_sort_would_change_or_lose_is_not_sorted(db, shuffled):
    query = f"SELECT sym, {HOUR}, first(n), last(n ORDER BY time) FROM f GROUP BY ALL"
    assert BARS not in db.explain(query, tables={"f": shuffled})
    gappy = shuffled.with_columns(pl.when(pl.col("n") > 9).then("time"))
    query = f"SELECT sym, {HOUR}, count(*), arg_min(n, time) FROM f GROUP BY ALL"
    assert answer(db, query, tables={"f": gappy})["count_star()"].sum() == len(gappy)


CALLS = [
    "first(n ORDER BY time)",
    "last(note ORDER BY time)",
    "first(wild ORDER BY time DESC)",
    "last(cost ORDER BY time DESC NULLS FIRST) FILTER (size > 2)",
]
ANY_ORDER = ["count(*)", "sum(size)", "avg(price)", "max(gappy)", "min(time)", "vwap(price, size)"]


def test_any_bars_of_a_frame_are_as_without_kernels(market, large_cases):
    is_temporal = market.shape.time.is_temporal()
    bucket = "date_trunc('day', time)" if is_temporal else "time // 10"
    calls = CALLS + ["arg_max(price, time)", "arg_min(note, time)"] * is_temporal
    for rng in large_cases(4):
        groups = [*rng.choice([[], ["sym"], ["venue"], ["size"]]), bucket]
        items = ", ".join(groups + rng.sample(calls, 2) + rng.sample(ANY_ORDER, 2))
        where = rng.choice(["true", "price > 3", "venue = 'N'", "n < 0", "sym IS NULL"])
        query = f"SELECT {items} FROM quotes WHERE {where} GROUP BY ALL"
        answer(market.db, query, BARS, tables=market.frames)
