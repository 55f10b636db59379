"""Our own per-row functions give what their naive versions give, on the fast path and off it."""

import naive
import polars as pl
import pytest
from tick_tables import answer, listed

import splaydb


def call_for(market, rng):
    """A call, its frame, and a function from one partition's rows to the expected values."""
    x = rng.choice(["price", "gappy", "cost"])
    name = rng.choice(["ema", "ewm_std", "diff", "returns", "log_returns", "zscore", "drawdown"])
    if name in ("ema", "diff", "zscore"):  # ratios would meet a size of zero
        x = rng.choice([x, x, "size"])
    function, span = getattr(naive, name), market.span(rng)
    ticks = market.ticks(span)
    if name in ("zscore", "drawdown"):
        frame, extent = rng.choice(frames_for(rng, span, ticks))
        return f"{name}({x})", frame, lambda rows: function(rows[x], frames_of(rows, extent))
    if name == "ema" and "INTERVAL" in span and ticks and rng.random() < 0.6:
        call = f"ema({x}, half_life := {span})"
        return call, "", lambda rows: naive.ema_in_time(rows[x], rows["time"], ticks)
    options = [("span", 5), ("alpha", 0.25), ("half_life", 1.5)]
    option, value = rng.choice(options if name[0] == "e" else [("n", 1), ("n", 2), ("n", 4)])
    call = f"{name}({x})" if (option, value) == ("n", 1) else f"{name}({x}, {option} := {value})"
    return call, "", lambda rows: function(rows[x], **{option: value})


def frames_for(rng, span, ticks):
    back = rng.choice([0, 1, 3, 100])
    return [
        ("", {}),
        (f"ROWS {back} PRECEDING", {"rows": back + 1}),
        (f"RANGE {span} PRECEDING", {"span": ticks}),
    ]


def frames_of(rows, extent):
    return naive.frames(rows.height, times=rows["time"].to_list(), **extent)


def partitions(market, source, keys, direction=""):
    rows = market.stock(f"FROM {source} ORDER BY time {direction}, n {direction}")
    return rows.partition_by([key.replace("time::DATE", "day") for key in keys]) if keys else [rows]


def check(market, calls, source, keys, direction="", *, fast):
    def expected_for(rows):
        columns = {f"c{index}": function(rows) for index, (*_, function) in enumerate(calls)}
        return rows.select("n").hstack(pl.DataFrame(columns).fill_nan(None))

    expected = pl.concat(map(expected_for, partitions(market, source, keys, direction)))
    window = f"PARTITION BY {', '.join(keys)} " * bool(keys) + f"ORDER BY time {direction}"
    columns = listed(f"{call} OVER ({window} {frame})" for call, frame, _ in calls)
    paths = {f"kernel: window {call.split('(')[0]}" for call, *_ in calls if fast}
    market.check(f"SELECT n, {columns} FROM {source}", expected, *paths)


def test_generated_windows(market, cases):
    for rng in cases(6):
        source = rng.choice(["trade", "trades", "(FROM trade WHERE size > 1)"])
        keys = ["sym"] if market.keyed or source == "trades" else []
        if keys and market.has_clock and rng.random() < 0.3:
            keys.append("time::DATE")
        check(market, [call_for(market, rng) for _ in range(5)], source, keys, fast=True)


def test_other_windows_give_the_same(market, cases):
    joined = "(FROM trade JOIN (VALUES ('N'), ('P')) venues(venue) USING (venue))"
    for rng in cases(1):
        calls = [call_for(market, rng) for _ in range(8)]
        check(market, calls, "trade", ["sym", "venue"], fast=False)
        check(market, calls, joined, ["sym"], fast=False)
        by_rows = [each for each in calls if "INTERVAL" not in each[0] and "RANGE" not in each[1]]
        check(market, by_rows, "trade", ["sym"], "DESC", fast=False)


def test_forward_fill_keeps_the_type(market, cases):
    keys = ["sym"] * market.keyed
    for rng in cases(3):
        span, columns = market.span(rng), ["gappy", "size", "cost", "note"]
        frame, extent = rng.choice(frames_for(rng, span, market.ticks(span)))
        expected = pl.concat(
            rows.select("n", "time").hstack(
                [
                    pl.Series(
                        x, naive.forward_fill(rows[x], frames_of(rows, extent)), rows[x].dtype
                    )
                    for x in columns
                ]
            )
            for rows in partitions(market, "trade", keys)
        )
        calls = ", ".join(f"forward_fill({x}) OVER w AS {x}" for x in columns)
        window = "PARTITION BY sym " * market.keyed + f"ORDER BY time {frame}"
        query = f"SELECT n, time, {calls} FROM trade WINDOW w AS ({window})"
        if "span" in extent:
            # Only the last of equal times has no later row in its frame.
            last = market.stock(f"SELECT max(n) FROM trade GROUP BY {', '.join([*keys, 'time'])}")
            query = f"FROM ({query}) WHERE n IN {last.to_series().to_list()}"
            expected = expected.filter(pl.col("n").is_in(last.to_series().implode()))
        market.check(query, expected, "kernel: window forward_fill")


def test_a_half_life_in_time_is_one_in_rows_when_ticks_are_regular(db):
    times = pl.Series(range(0, 6000, 1000)).cast(pl.Datetime("ms"))
    db.write("t", {"time": times, "x": [1.0, 4, 2, 8, 5, 7]}, time="time")
    calls = listed(
        f"{name}(x, half_life := INTERVAL 2 SECOND) OVER w" for name in ("ema", "ewm_std")
    )
    query = f"SELECT time, {calls} FROM t WINDOW w AS (ORDER BY time) ORDER BY time"
    result, x = answer(db, query), db["t"].read()["x"]
    assert result["c0"].to_numpy() == pytest.approx(naive.ema(x, half_life=2))
    assert result["c1"].to_numpy() == pytest.approx(naive.ewm_std(x, half_life=2), nan_ok=True)


def test_the_difference_of_big_integers_is_exact(db, run):
    db.write("t", {"time": [1, 2, 3], "x": [2**62, 2**62 + 1, 2**62 - 2]}, time="time")
    result = run("SELECT diff(x) OVER (ORDER BY time) FROM t ORDER BY time", "kernel: window diff")
    assert result.to_series().to_list() == [None, 1, -3]


UNFRAMED = ["ema(x, span := 2)", "ewm_std(x, span := 2)", "diff(x)", "returns(x)", "log_returns(x)"]
FRAMED = ["zscore(x)", "drawdown(x)", "forward_fill(x)"]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("ema(x) OVER w", "span"),
        ("ema(x, span := 2, alpha := 0.5) OVER w", "alpha"),
        ("ema(x, alpha := 1.5) OVER w", "alpha"),
        ("ewm_std(x, spam := 2) OVER w", "spam"),
        *((f"{call} OVER (w ROWS 2 PRECEDING)", "frame") for call in UNFRAMED),
        *(
            (f"{call} OVER (w ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)", "FOLLOWING|ahead")
            for call in FRAMED
        ),
        *((call, "OVER") for call in UNFRAMED + FRAMED),
    ],
)
def test_a_mistake_is_named(db, call, named):
    db.write("t", {"time": [1, 2], "x": [1.0, 2.0]}, time="time")
    for kernels in (True, False):
        with pytest.raises(splaydb.Error, match=named):
            db.sql(f"SELECT {call} FROM t WINDOW w AS (ORDER BY time)", kernels=kernels)


def test_a_window_over_a_description(db):
    query = """
        SELECT diff(length(column_name)) OVER (ORDER BY column_name)
        FROM (DESCRIBE SELECT 1 AS a, 2 AS bbb)"""
    assert db.sql(query).to_series().to_list() == [None, 2]
