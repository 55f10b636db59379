"""What kernels work out themselves, or prove from a few rows, means what it does in DuckDB."""

import datetime as dt
import math

import polars as pl
import pytest
from tick_tables import answer, listed

import splaydb

WINDOW = "kernel: window"
NUMBERS = ["price", "gappy", "wild", "size", "n", "cost", "2", "-3", "0.1", "1e3", "0", "NULL"]
NUMBERS += ["4611686018427387904", "3000000000", "sign(gappy)"]
FORMS = [
    *(f"({{}} {operator} {{}})" for operator in "+-*/"),
    *("abs({})", "-({})", "({})::DOUBLE", "sqrt(abs({}))", "nullif({}, {})"),
    *("floor({})", "sign({})", "ln(abs({}))", "coalesce({}, {})", "({})::HUGEINT::DOUBLE"),
    *("greatest({}, {})", "least({}, {})", "({})::SMALLINT", "({})::INT"),
    "CASE WHEN {c} THEN 1 WHEN size > 2 THEN {} ELSE {} END",
    *(
        "nullif({}, 'NaN'::DOUBLE)",
        "CASE WHEN {c} THEN {} END",
        "CASE WHEN {c} THEN {} ELSE {} END",
    ),
]


def number(rng, depth):
    if not depth:
        return rng.choice(NUMBERS)
    parts = [number(rng, rng.randrange(depth)) for _ in range(2)]
    return rng.choice(FORMS).format(*parts, c=condition(rng, depth - 1))


def condition(rng, depth):
    if depth and rng.random() < 0.4:
        return f"({condition(rng, depth - 1)} {rng.choice(['AND', 'OR'])} {condition(rng, 0)})"
    if rng.random() < 0.3:
        forms = [
            "{} IS NULL",
            "{} IN ({}, 2)",
            "{} NOT IN (1.5, {})",
            "{} IS NOT NULL",
            "{} BETWEEN {} AND 5",
            "NOT ({} < {} AND size > 1)",
        ]
        return rng.choice(forms).format(number(rng, depth), number(rng, 0))
    return f"{number(rng, depth)} {rng.choice(['<', '<=', '=', '<>', '>=', '>'])} {number(rng, 0)}"


@pytest.mark.parametrize("market", ["ns", "integer"], indirect=True)
def test_generated_arithmetic(market, cases):
    for rng in cases(150):
        items = f"n, {number(rng, 2)} AS x, {condition(rng, 1)} AS y"
        items += ", row_number() OVER (PARTITION BY sym ORDER BY time) AS k"
        query = f"SELECT {items} FROM trade WHERE {condition(rng, 1)}"
        try:
            market.db.sql(query, kernels=False)
        except splaydb.QueryError:
            continue
        answer(market.db, query, WINDOW)


def test_generated_parts_of_times(market, cases):
    if not market.has_clock:
        return
    parts = ["hour(time)", "minute(time)", "second(time)", "time::DATE", "time::DATE = other::DATE"]
    parts += [
        "epoch_ns(time) - epoch_ns(other)",
        "epoch_us(other)",
        "time > other",
    ]
    if not market.shape.time.time_zone:
        parts += ["time::TIME <= '12:00'", "other::TIME BETWEEN '00:00:01' AND TIME '11:59:59'"]
    rows = f"SELECT *, lag(time) OVER ({'PARTITION BY sym' * market.keyed} ORDER BY time) AS other"
    for _ in cases(2):
        answer(market.db, f"SELECT n, {listed(parts)} FROM ({rows} FROM trade)", WINDOW)


@pytest.mark.parametrize("rows", [1, 255, 256, 257, 3000])
def test_formulas_and_filters_across_blocks(db, rows):
    n = pl.int_range(rows, eager=True)
    frame = pl.DataFrame({"time": n, "sym": n // 700, "x": n * 37 % 101 / 4, "k": n.cast(pl.Int32)})
    frame = frame.with_columns(y=pl.when(pl.col("k") % 7 > 0).then("x"), flag=pl.col("k") % 3 > 0)
    db.write("t", frame, time="time", by="sym")
    items = "time, y / (x + 1) - k AS a, flag AND y > 9 AS b, lag(x, 2) OVER w, lead(k) OVER w"
    for where in ["k >= 3", "k % 500 > 0", "y > 20", "time >= 3", "flag OR y < 2", "x < 0"]:
        window = "WINDOW w AS (PARTITION BY sym ORDER BY time)"
        answer(db, f"SELECT {items} FROM t WHERE {where} {window}", WINDOW)
        counts = "count(y), count(*) FILTER (flag), sum(y)"
        answer(db, f"SELECT sym, time // 100, {counts} FROM t WHERE {where} GROUP BY ALL", "kernel")


def test_generated_filters_on_the_time(market, cases):
    times = market.db.sql(
        "SELECT time::VARCHAR AS text, time::DATE::VARCHAR FROM trade"
        if market.shape.time.is_temporal()
        else "SELECT time::VARCHAR, time::VARCHAR FROM trade"
    )
    subjects = ["time", "time::DATE" if market.shape.time.is_temporal() else "time"]
    partition = "PARTITION BY sym" * market.keyed

    def comparison(rng):
        which = rng.randrange(2)
        a, b = sorted(rng.choice(times.to_series(which).to_list()) for _ in range(2))
        test = rng.choice(
            [f"{op} '{a}'" for op in ("<", "<=", "=", ">=", ">", "<>")]
            + [f"BETWEEN '{a}' AND '{b}'"]
        )
        return f"{subjects[which]} {test}"

    for rng in cases(20):
        where = " AND ".join(comparison(rng) for _ in range(rng.randint(1, 2)))
        answer(
            market.db,
            f"SELECT n, lag(n) OVER ({partition} ORDER BY time) FROM trade WHERE {where}",
            WINDOW,
        )


@pytest.fixture
def large(db):
    values = {"time": [1, 2, 3], "sym": ["A"] * 3, "x": [2**62, 2**62, 2**62], "y": [1.0, 0, -1]}
    db.write("t", values, time="time", by="sym")
    return db


def test_a_sum_beyond_64_bits_is_exact(large):
    assert large.sql("SELECT sym, sum(x) FROM t GROUP BY sym").rows() == [("A", 3 * 2**62)]
    running = large.sql("SELECT sum(x) OVER (PARTITION BY sym ORDER BY time) FROM t ORDER BY time")
    assert running.to_series().to_list() == [2**62, 2 * 2**62, 3 * 2**62]
    large.sql("CREATE TABLE u AS SELECT sym, sum(x) AS total FROM t GROUP BY sym")
    assert large.sql("SELECT total FROM u").item() == 3 * 2**62


@pytest.mark.parametrize(
    ("x", "error"), [("x + x", "Overflow"), ("(y * 1e10)::INTEGER", "out of range")]
)
def test_an_error_is_not_skipped(large, x, error):
    with pytest.raises(splaydb.QueryError, match=error):
        large.sql(f"SELECT sym, max({x}) FROM t GROUP BY sym")


def test_a_filter_guards_the_expressions_after_it(large):
    query = "SELECT sym, max(ln(y)) FROM t WHERE y > 0 AND ln(y) < 5 GROUP BY sym"
    assert answer(large, query, "kernel: groups").rows() == [("A", 0)]


def test_parts_of_a_time_can_filter(db):
    times = [dt.datetime(2024, 1, 2, hour, tzinfo=dt.UTC) for hour in (9, 15, 16)]
    db.write("t", {"time": times, "sym": ["A"] * 3}, time="time", by="sym")
    query = "SELECT sym, year(time), count(*) FROM t WHERE hour(time) < 12 GROUP BY ALL"
    assert answer(db, query, "kernel: groups").rows() == [("A", 2024, 1)]
    db.sql("SET TimeZone = 'America/New_York'")
    assert answer(db, query, "kernel: groups").rows() == [("A", 2024, 3)]


def test_a_zones_odd_offset_is_not_misplaced(tmp_path):
    """Until 1972, Monrovia was 44 minutes and 30 seconds behind UTC."""
    times = [dt.datetime(1970, 6, 1, 0, 44, second, tzinfo=dt.UTC) for second in (29, 30)]
    with splaydb.connect(tmp_path, timezone="Africa/Monrovia") as db:
        db.write("t", pl.DataFrame({"time": times}), time="time")
        days = db.sql("SELECT time::DATE, count(*) FROM t GROUP BY 1 ORDER BY 1").rows()
    assert days == [(dt.date(1970, 5, 31), 1), (dt.date(1970, 6, 1), 1)]


def test_a_setting_reaches_the_expressions(large):
    large.sql("SET integer_division = true")
    query = "SELECT sym, sum(time / 2), min(y / 2) FROM t GROUP BY sym"
    assert answer(large, query, "kernel: groups").rows() == [("A", 2, -0.5)]
    within = "SELECT sym, sum((time / 2) * y) FROM t GROUP BY sym"
    assert answer(large, within, "kernel: groups").rows() == [("A", -1)]
    large.sql("SET default_order = 'DESC'")
    assert "kernel:" not in large.explain(query)
    assert math.isclose(large.sql(query).row(0)[2], -0.5)
