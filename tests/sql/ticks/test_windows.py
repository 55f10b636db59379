"""Generated windows of built-in functions give what stock DuckDB gives."""

import pytest
from tick_tables import listed, vwap_in_stock

FINITE = ["price", "size", "cost", "price * size"]
NUMBERS = [*FINITE, "wild"]
RUNNING = ["", "ROWS UNBOUNDED PRECEDING", "RANGE UNBOUNDED PRECEDING"]
JOINED = """(SELECT t.* REPLACE (q.price AS price) FROM trade t ASOF LEFT JOIN quote q
    ON t.sym = q.sym AND t.time >= q.time)"""
JOINED_IN_STOCK = """(SELECT * REPLACE ((SELECT last(price ORDER BY time, n) FROM quote
    WHERE sym = t.sym AND time <= t.time) AS price) FROM trade t)"""
SOURCES = [
    "trade",
    "trade",
    "trades",
    "(FROM trade WHERE size > 1)",
    "(SELECT * REPLACE (price + 1 AS price) FROM trade WHERE note <> '')",
    JOINED,
]


def frame_for(market, rng):
    a, b = sorted(rng.choice([0, 1, 2, 5, 100]) for _ in range(2))
    near, far = sorted((market.span(rng) for _ in range(2)), key=market.ticks)
    bounded = [
        f"ROWS {b} PRECEDING",
        f"ROWS BETWEEN {a} PRECEDING AND {b} FOLLOWING",
        f"ROWS BETWEEN {b} PRECEDING AND {a} PRECEDING",
        f"ROWS BETWEEN {a} FOLLOWING AND {b} FOLLOWING",
        f"RANGE {far} PRECEDING",
        f"RANGE BETWEEN {far} PRECEDING AND {near} FOLLOWING",
        f"RANGE BETWEEN {far} PRECEDING AND {near} PRECEDING",
        f"RANGE BETWEEN {near} FOLLOWING AND {far} FOLLOWING",
        f"RANGE BETWEEN {far} PRECEDING AND CURRENT ROW EXCLUDE GROUP",
    ]
    return rng.choice(bounded + RUNNING)


def call_for(rng, partition, frame, direction=""):
    """A function's name, a call of it over a window, and the same for stock DuckDB."""
    x, y, anything = rng.choice(FINITE), rng.choice(FINITE), rng.choice([*NUMBERS, "n", "note"])
    price, ranked = rng.choice(["price", "gappy", "cost"]), rng.choice(["price", "size"])
    nulls = rng.choice(["", " IGNORE NULLS"])
    steps = rng.choice([anything, f"{anything}, 3", f"{anything}, 0", "size, 2, -1"])
    calls = {
        "count": rng.choice([anything, "*"]),
        **dict.fromkeys(["sum", "avg", "min", "max"], rng.choice(NUMBERS)),
        **dict.fromkeys(["var_samp", "var_pop", "stddev", "stddev_pop"], x),
        **dict.fromkeys(["covar_samp", "covar_pop", "corr", "regr_slope"], f"{y}, {x}"),
        **dict.fromkeys(["first_value", "last_value"], anything + nulls),
        **dict.fromkeys(["lag", "lead"], steps),
        "vwap": f"{price}, size",
        "row_number": "",
    }
    if frame not in RUNNING:
        calls |= {"median": ranked, "quantile_cont": f"{ranked}, {rng.choice([0, 0.1, 0.75, 1])}"}
    name = rng.choice(list(calls))
    call = f"{name}({calls[name]})"
    if name in ("lag", "lead", "row_number"):
        frame = ""
    by_time = f"{partition} ORDER BY time {direction}"
    ours = over = f"OVER ({by_time} {frame})"
    if frame.startswith("ROWS") or name in ("lag", "lead", "row_number"):
        over = f"OVER ({by_time}, n {direction} {frame})"
    elif name.endswith("_value"):
        # RANGE takes only one key, so the ties are settled among the frame's rows.
        only = f"FILTER ({anything} IS NOT NULL)" if nulls else ""
        row = f"struct_pack(time, arrival := n, x := {anything})"
        end = "min" if name == "first_value" else "max"
        return name, f"{call} {ours}", f"({end}({row}) {only} {over}).x"
    theirs = vwap_in_stock(price, "size", over) if name == "vwap" else f"{call} {over}"
    return name, f"{call} {ours}", theirs


def check(market, source, calls, path):
    names, ours, theirs = zip(*calls, strict=True)
    in_stock = JOINED_IN_STOCK if source == JOINED else source
    expected = market.stock(f"SELECT n, {listed(theirs)} FROM {in_stock}")
    paths = {path.format(name) for name in names} if path else ()
    market.check(f"SELECT n, {listed(ours)} FROM {source}", expected, *paths)


def test_generated_windows(market, cases):
    for rng in cases(16):
        source, partition = rng.choice(SOURCES), "PARTITION BY sym"
        if not market.keyed:
            partition = partition if source == "trades" else ""
        elif rng.random() < 0.15:
            source, partition = f"trade WHERE sym = {market.key(rng)}", ""
        elif market.has_clock and rng.random() < 0.3:
            partition += ", time::DATE"
        calls = [call_for(rng, partition, frame_for(market, rng)) for _ in range(5)]
        check(market, source, calls, "kernel: window {}")


@pytest.mark.parametrize(
    ("partition", "frame", "direction"),
    [
        ("PARTITION BY sym", "ROWS BETWEEN 1 PRECEDING AND UNBOUNDED FOLLOWING", ""),
        ("PARTITION BY sym", "ROWS 2 PRECEDING", "DESC"),
        ("PARTITION BY sym, size % 2", "ROWS 2 PRECEDING", ""),
    ],
)
def test_other_windows_give_the_same(market, cases, partition, frame, direction):
    for rng in cases(1):
        check(market, "trade", [call_for(rng, partition, frame, direction) for _ in range(6)], None)


def test_windows_over_bars(market, cases):
    bucket = "time::DATE" if market.shape.time.is_temporal() else "time // 4"
    query = f"""WITH bars AS (SELECT sym, {bucket} AS bucket, max(price) AS high FROM trade
            GROUP BY ALL)
        SELECT *, lag(high) OVER w AS before, avg(high) OVER (w ROWS 2 PRECEDING) AS mean
        FROM bars WINDOW w AS (PARTITION BY sym ORDER BY bucket)"""
    paths = ["kernel: groups", "kernel: window lag", "kernel: window avg"] * market.keyed
    for _ in cases(2):
        market.check(query, market.stock(query), *paths)


@pytest.mark.parametrize(
    "call", ["lag({}) OVER w", "max({}) OVER w", "max({}) OVER (w ROWS 2 PRECEDING)"]
)
def test_a_window_over_the_result_of_one_with_the_same_frame(market, call):
    bucket = "time::DATE" if market.shape.time.is_temporal() else "time // 4"
    window = "WINDOW w AS (PARTITION BY sym ORDER BY bucket)"
    query = f"""WITH bars AS (SELECT sym, {bucket} AS bucket, max(price) AS high FROM trade
            GROUP BY ALL), once AS (SELECT *, {call.format("high")} AS x FROM bars {window})
        SELECT *, {call.format("x")} AS twice FROM once {window}"""
    market.check(query, market.stock(query), *["kernel: window"] * market.keyed)
