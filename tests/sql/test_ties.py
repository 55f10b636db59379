"""DuckDB's own order-dependent operations follow the order of arrival where times tie."""

import polars as pl
import pytest
from frames import ticks
from polars.testing import assert_frame_equal

import splaydb

TRADES, QUOTES = ticks(150_000), ticks(200_000, seed=1)
IN_ORDER = TRADES.sort("sym", "time", "n")


@pytest.fixture(scope="module")
def db():
    with splaydb.connect() as db:
        db.write("trade", TRADES, time="time", by="sym", partition="day")
        db.write("quote", QUOTES[:199_000], time="time", by="sym", partition="day")
        db.write("quote", QUOTES[199_000:])
        db.write("renamed", QUOTES.select(qt="time", s="sym", m="n"), time="qt", by="s")
        db.sql("SET threads = 8; CREATE TEMP VIEW v AS FROM quote")
        yield db


def test_the_last_quote_wins_and_a_filter_stays_above_the_join(db):
    db.write("t", {"t": [4, 5, 6]}, time="t")
    db.write("q", {"t": [3, 5, 5, 5], "bid": [9, 12, 14, 11]}, time="t")
    join = "SELECT bid FROM t ASOF JOIN q ON t.t >= q.t {} ORDER BY t.t"
    assert db.sql(join.format(""))["bid"].to_list() == [9, 11, 11]
    assert db.sql(join.format("WHERE bid <> 11"))["bid"].to_list() == [9]


@pytest.mark.parametrize(
    ("join", "match", "options"),
    [
        ("quote q USING (sym, time)", "q.n", {}),
        ("quote q ON t.sym = q.sym AND t.time >= q.time", "q.n", {}),
        ("quote q ON q.time < t.time AND q.sym = t.sym", "q.n", {"allow_exact_matches": False}),
        ("quote q ON t.sym = q.sym AND t.time <= q.time", "q.n", {"strategy": "forward"}),
        (
            "(FROM quote WHERE size > 0) q ON t.sym = q.sym AND q.time >= t.time",
            "q.n",
            {"strategy": "forward"},
        ),
        ("v q ON t.sym = q.sym AND t.time >= q.time", "q.n", {}),
        ("renamed ON sym = s AND time >= qt", "m", {}),
        ("c ON sym = s AND time <= qt", "m", {"strategy": "forward"}),
    ],
)
def test_as_of_joins_agree_with_polars(db, join, match, options):
    query = (
        f"WITH c AS (FROM renamed) SELECT {match} FROM trade t ASOF LEFT JOIN {join} ORDER BY t.n"
    )
    quotes = QUOTES.sort("time", "n").select("time", "sym", match="n")
    expected = IN_ORDER.join_asof(quotes, on="time", by="sym", check_sortedness=False, **options)
    assert db.sql(query).to_series().to_list() == expected.sort("n")["match"].to_list()


def test_a_join_shows_no_hidden_column(db):
    result = db.sql("FROM trade ASOF JOIN renamed ON sym = s AND time >= qt LIMIT 1")
    assert result.columns == [*TRADES.columns, "qt", "s", "m"]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("first(n ORDER BY time)", pl.first("n")),
        ("last(n ORDER BY time)", pl.last("n")),
        ("first(n ORDER BY time DESC)", pl.last("n")),
        ("last(n)", pl.last("n")),
        ("arg_min(n, time)", pl.first("n")),
        ("arg_max(n, trade.time)", pl.last("n")),
        ("list(n ORDER BY time)", pl.col("n")),
        ("list(DISTINCT size ORDER BY size)", pl.col("size").unique().sort()),
    ],
)
def test_bars(db, call, expected):
    bucket = "time_bucket(INTERVAL 1 HOUR, time)"
    query = f"SELECT sym, {bucket} AS bucket, {call} AS n FROM trade GROUP BY ALL"
    bars = IN_ORDER.group_by("sym", bucket=pl.col("time").dt.truncate("1h")).agg(n=expected)
    assert_frame_equal(db.sql(query), bars, check_dtypes=False, check_row_order=False)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("lag(n) OVER w", pl.col("n").shift()),
        ("lead(n, 2) OVER w", pl.col("n").shift(-2)),
        ("row_number() OVER w", pl.int_range(1, pl.len() + 1)),
        ("first_value(n) OVER w", pl.first("n")),
        ("sum(size) OVER (w ROWS UNBOUNDED PRECEDING)", pl.col("size").cum_sum()),
        # These treat equal times alike.
        ("rank() OVER w", pl.col("time").rank("min")),
        ("count(*) OVER w", pl.col("time").rank("max")),
    ],
)
def test_windows(db, call, expected):
    query = f"SELECT {call} FROM trade WINDOW w AS (PARTITION BY sym ORDER BY time) ORDER BY n"
    expected = IN_ORDER.select("n", x=expected.over("sym")).sort("n")["x"]
    assert db.sql(query).to_series().to_list() == expected.to_list()


def test_results_in_order_of_time(db):
    assert_frame_equal(db.sql("FROM trade ORDER BY sym, time"), IN_ORDER)
    latest = IN_ORDER.group_by("sym", maintain_order=True).last().select(TRADES.columns)
    assert_frame_equal(
        db.sql("SELECT DISTINCT ON (sym) * FROM trade ORDER BY sym, time DESC"), latest
    )
    ranked = "QUALIFY row_number() OVER (PARTITION BY sym ORDER BY time DESC) = 1"
    assert_frame_equal(db.sql(f"FROM trade {ranked} ORDER BY sym"), latest)


def test_a_subquerys_own_order_is_left_alone(db):
    query = "SELECT list(n) FROM (FROM trade ORDER BY n DESC LIMIT 3)"
    assert db.sql(query).to_dict(as_series=False) == {"list(n)": [[149_999, 149_998, 149_997]]}
