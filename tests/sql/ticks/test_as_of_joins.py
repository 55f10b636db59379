"""Generated as-of joins give what a plain join and a ranking give in stock DuckDB."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from frames import every_type
from polars.testing import assert_frame_equal
from tick_tables import PIECE_ROWS, answer, assert_paths

FAST = "kernel: as-of join"
COLUMNS = "t.n, t.time, t.note, q.n AS m, q.time AS seen, q.sym, q.wild, q.cost, q.note AS remark"
LEFTS = [
    "trade",
    "trade",
    "trades",
    "(FROM trade WHERE size > 1)",
    "(FROM trade WHERE n < 0)",
    "(FROM trade ORDER BY n DESC LIMIT 30)",
    "(SELECT * REPLACE (CASE WHEN n % 5 > 0 THEN time END AS time) FROM trade)",
    "(FROM trade UNION ALL SELECT * REPLACE (n + 1000 AS n) FROM quote)",
]
RIGHTS = [
    "quote",
    "quote",
    "quotes",
    "(FROM quote WHERE price > 4)",
    "(FROM quote WHERE n < 0)",
    "(SELECT * REPLACE (wild * 2 AS wild, upper(note) AS note) FROM quote WHERE size <> 2)",
]
MIRRORED = {">=": "<=", ">": "<", "<=": ">=", "<": ">"}


def ranked(market, left, right, kind, conditions, operator, columns=COLUMNS):
    order = market.order("DESC" if ">" in operator else "ASC", keyed=right != "quotes")
    order = ", ".join(f"q.{each}" for each in order.split(", "))
    return f"""SELECT {columns} FROM {left} t {kind} JOIN {right} q ON {" AND ".join(conditions)}
        QUALIFY row_number() OVER (PARTITION BY t.n ORDER BY {order}) = 1"""


def conditions_for(market, rng, operator):
    keys = [["sym"], ["sym"], [], ["venue"], ["sym", "venue"]]
    if market.has_clock:
        keys.append(["sym", "time::DATE"])
    conditions = [f"t.{key} = q.{key}" for key in rng.choice(keys)]
    moment, extra = "t.time", rng.choice(["", "tolerance", "shift"])
    if extra == "shift":
        moment += f" {rng.choice('+-')} {market.span(rng, days_as_numbers=True)}"
    elif extra == "tolerance":
        gap = "t.time - q.time" if ">" in operator else "q.time - t.time"
        # DuckDB counts the days between zoned times by the calendar.
        span = market.span(rng, long=market.shape.zone == "UTC", days_as_numbers=True)
        conditions.append(f"{gap} {rng.choice(['<=', '<'])} {span}")
    spellings = [f"{moment} {operator} q.time", f"q.time {MIRRORED[operator]} {moment}"]
    conditions.append(rng.choice(spellings))
    if rng.random() < 0.2:
        conditions.append("q.size > 1")
    return rng.sample(conditions, len(conditions))


def test_generated_joins(market, cases):
    for rng in cases(24):
        left, right = rng.choice(LEFTS), rng.choice(RIGHTS)
        kind, operator = rng.choice(["", "LEFT"]), rng.choice(list(MIRRORED))
        conditions = conditions_for(market, rng, operator)
        join = f"{left} t ASOF {kind} JOIN {right} q ON {' AND '.join(conditions)}"
        expected = market.stock(ranked(market, left, right, kind, conditions, operator))
        market.check(f"SELECT {COLUMNS} FROM {join}", expected, FAST)


@pytest.mark.parametrize("kind", ["", "LEFT"])
def test_using_shows_its_columns_once(market, cases, kind):
    for _ in cases(1):
        right = "(SELECT sym, time, n AS m FROM quote)"
        conditions = ["t.sym = q.sym", "t.time >= q.time"]
        columns = "t.* EXCLUDE (day), q.n AS m"
        expected = market.stock(ranked(market, "trade", "quote", kind, conditions, ">=", columns))
        market.check(f"FROM trade ASOF {kind} JOIN {right} USING (sym, time)", expected, FAST)


def test_several_joins_in_a_query(market, cases):
    for rng in cases(2):
        later = f"t.time + {market.span(rng, days_as_numbers=True)}"
        joins, expected = "", market.stock("SELECT n FROM trade")
        for name, moment, operator in [
            ("a", "t.time", ">="),
            ("b", later, ">="),
            ("c", later, "<"),
        ]:
            conditions = ["t.sym = q.sym", f"{moment} {operator} q.time"]
            on = " AND ".join(conditions).replace("q.", f"{name}.")
            joins += f" ASOF LEFT JOIN quote {name} ON {on}"
            columns = f"t.n, q.n AS {name}"
            one = ranked(market, "trade", "quote", "LEFT", conditions, operator, columns)
            expected = expected.join(market.stock(one), on="n")
        query = f"SELECT t.n, a.n AS a, b.n AS b, c.n AS c FROM trade t {joins}"
        market.check(query, expected, FAST, FAST, FAST)


def test_a_filter_after_the_join_changes_no_match(market, cases):
    conditions = ["t.sym = q.sym", "t.time >= q.time"]
    matches = ranked(market, "trade", "quote", "LEFT", conditions, ">=")
    join = f"SELECT {COLUMNS} FROM trade t ASOF LEFT JOIN quote q ON {' AND '.join(conditions)}"
    for rng in cases(4):
        bound = f"(SELECT time FROM trade WHERE n = {rng.randrange(60)})"
        filters = [f"time >= {bound}", f"seen < {bound}", "cost > 5", "m IS NULL"]
        where = rng.choice([*filters, f"sym = {market.key(rng)}"])
        expected = market.stock(f"FROM ({matches}) WHERE {where}")
        market.check(f"FROM ({join}) WHERE {where}", expected, FAST)


def test_every_type_comes_through_from_either_side(db):
    rows = every_type().with_columns(step=pl.int_range(4))
    db.write("wide", rows, time="step")
    db.write("narrow", {"step": [-1, 0, 1, 2, 3]}, time="step")
    stored = db.sql("FROM wide ORDER BY step")
    for join in ["narrow ASOF JOIN wide", "wide ASOF JOIN narrow"]:
        query = f"SELECT wide.* FROM {join} USING (step) ORDER BY step"
        assert_paths(db.explain(query), FAST)
        assert_frame_equal(db.sql(query), stored)


@pytest.mark.parametrize("is_late", [False, True])
def test_thousands_of_rows_in_unmerged_appends(db, monkeypatch, is_late):
    """Appends in order are searched where they lie, and late ones are merged first."""
    rng, count = np.random.default_rng(0), 4000
    for table in ("t", "q"):
        frame = pl.DataFrame(
            {
                "time": pl.Series(np.sort(rng.integers(0, 9 * 1440, count)) * 60_000),
                "sym": pl.Series(list("ABCD"))[rng.choice(4, count, p=[0.8, 0.15, 0.048, 0.002])],
                "venue": pl.Series(["N", "a long name", None])[rng.integers(0, 3, count)],
                "side": rng.choice(2, count, p=[0.99, 0.01]),
                "n": np.arange(count),
            }
        ).cast({"time": pl.Datetime("ms")})
        parts = [*frame.iter_slices(300)]
        for part in parts[::-1] if is_late else parts:
            db.write(table, part, time="time", by="sym", partition="day")
    for rows, keys, sign in [
        (500_000, "", ">="),
        (500, "", "<"),
        (500, "AND t.venue = q.venue", ">"),
        (50, "AND t.venue IS NOT DISTINCT FROM q.venue AND t.side = q.side", "<="),
    ]:
        monkeypatch.setattr(PIECE_ROWS, rows)
        condition = f"t.sym = q.sym {keys} AND t.time {sign} q.time"
        query = f"SELECT t.n, q.n AS m, q.venue FROM t ASOF LEFT JOIN q ON {condition}"
        answer(db, query, "kernel: as-of join")


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime])
@pytest.mark.parametrize(
    "condition",
    [
        "t.time >= q.time AND q.time >= t.time - INTERVAL 1 MONTH",
        "t.time BETWEEN q.time AND q.time + INTERVAL 1 MONTH",
    ],
)
def test_a_month_in_a_second_inequality_follows_the_calendar(db, run, kind, condition):
    def write(table, days):
        times = pl.Series([dt.date(2023, *day) for day in days]).cast(kind)
        db.write(table, {"time": times, "n": range(len(days))}, time="time")

    write("q", [(1, 1), (2, 2)])
    write("t", [(2, 1), (3, 2), (3, 3)])
    query = f"SELECT q.n FROM t ASOF LEFT JOIN q ON {condition} ORDER BY t.time"
    assert run(query)["n"].to_list() == [0, 1, None]


@pytest.mark.parametrize("quotes", ["q", "kept"])
@pytest.mark.parametrize(
    "narrow", ["q.ask > q.bid AND q.ask <= q.bid + 0.05", "ask BETWEEN bid AND bid + 0.05"]
)
def test_two_bounds_on_one_side_are_no_tolerance(db, run, quotes, narrow):
    """10.05 is at most 10 + 0.05, though 10.05 - 10 is above 0.05."""
    db.write("t", {"step": [5]}, time="step")
    db.write("q", {"step": [1, 2], "bid": [10.0, 10.0], "ask": [10.05, 11.0]}, time="step")
    db.sql("CREATE TEMP TABLE kept AS FROM q")
    query = f"SELECT q.step FROM t ASOF LEFT JOIN {quotes} q ON t.step >= q.step AND {narrow}"
    assert run(query).item() == 1


def test_a_number_in_text_bounds_a_difference_of_dates_in_days(db, run):
    db.write("q", {"day": [dt.date(2024, 1, 1)], "n": [7]}, time="day")
    db.write("t", {"day": [dt.date(2024, 1, 3), dt.date(2024, 1, 4)]}, time="day")
    condition = "t.day >= q.day AND t.day - q.day <= '2'"
    query = f"SELECT n FROM t ASOF LEFT JOIN q ON {condition} ORDER BY t.day"
    assert run(query)["n"].to_list() == [7, None]
