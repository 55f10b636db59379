"""DuckDB's own order-dependent operations follow the order of arrival where times tie."""

import datetime as dt

import duckdb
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


@pytest.fixture
def small():
    with splaydb.connect() as db:
        db.write("t", {"time": [4, 5, 6]}, time="time")
        db.write("q", {"time": [3, 5, 5, 5], "bid": [9, 12, 14, 11]}, time="time")
        yield db


AS_OF = "FROM t ASOF JOIN q ON t.time >= q.time"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            f"SELECT bid, lag(bid) OVER (ORDER BY t.time RANGE 5 PRECEDING) {AS_OF} ORDER BY 1",
            [9, 11, 11],
        ),
        (f"SELECT bid {AS_OF} AND bid > 0 ORDER BY t.time", [9, 11, 11]),
        ("SELECT last(bid ORDER BY time), count(q.*) FROM q", [11]),
        ("SELECT bid, time FROM q ORDER BY 2 DESC", [11, 14, 12, 9]),
        ("SELECT bid, time AS ts FROM q ORDER BY ts DESC", [11, 14, 12, 9]),
        ("SELECT first(bid ORDER BY time DESC, bid > 0) FROM q", [11]),
        ("SELECT arg_max(bid, ts) FROM (SELECT bid, time AS ts FROM q)", [11]),
        ("SELECT DISTINCT arg_max(bid, time) OVER () FROM q", [11]),
        ("CREATE TEMP VIEW v AS FROM q; SELECT bid FROM v ORDER BY time DESC", [11, 14, 12, 9]),
        ("CREATE TEMP VIEW v AS FROM q; SELECT arg_max(bid, time) FROM v", [11]),
        ("SELECT arg_max(bid, time, 2) FROM q", [[11, 14]]),
    ],
)
def test_other_spellings(small, query, expected):
    assert small.sql(query).to_series().to_list() == expected


@pytest.mark.parametrize(
    "query",
    [
        "SELECT row_number(ORDER BY bid) OVER (ORDER BY time) AS r, bid FROM q ORDER BY bid",
        "SELECT first_value(bid ORDER BY bid DESC) OVER (ORDER BY time) FROM q ORDER BY bid",
        "SELECT first(x), last(x) FROM (SELECT time, unnest([1, 2, 3]) x FROM t) GROUP BY time",
        "SELECT last(x) FROM t, unnest([1, 2, 3]) u(x) WHERE time = 4",
        "SELECT (SELECT to_json(x) FROM (SELECT t.*) x) FROM t ORDER BY time",
        "SELECT time FROM t, (SELECT 1 FROM q GROUP BY ()) ORDER BY time",
        "PIVOT q ON time IN (3, 5) USING list(bid ORDER BY bid), max(bid)",
        "SELECT time_bucket($1, TIME '10:07')",
        f"SELECT {' + '.join(['time'] * 100)} FROM t ORDER BY time",
        f"SELECT {' + '.join(['time'] * 400)} FROM t ORDER BY time",
        """CREATE TEMP TABLE tt AS FROM q; DELETE FROM tt WHERE rowid IN (
               SELECT rowid FROM tt QUALIFY row_number() OVER (PARTITION BY time ORDER BY bid) > 1
           ); FROM tt""",
    ],
    ids=lambda query: query[:60],
)
def test_a_query_means_what_it_does_in_duckdb(small, query):
    parameters = [dt.timedelta(minutes=5)] if "$1" in query else None
    with duckdb.connect() as stock:
        for name in small:
            stock.from_arrow(small[name].read().to_arrow()).create(name)
        assert_frame_equal(small.sql(query, parameters), stock.sql(query, params=parameters).pl())


@pytest.mark.parametrize(
    "joins",
    [
        "range(1), ask ASOF JOIN tied USING (time)",
        "range(1) JOIN (ask ASOF JOIN tied USING (time)) ON true",
    ],
)
def test_an_as_of_join_on_the_right_of_another_join_takes_the_last_tie(db, joins):
    db.write(
        "tied",
        {"time": [i // 100 for i in range(300)], "n": range(300)},
        time="time",
        mode="overwrite",
    )
    db.write("ask", {"time": [0, 2]}, time="time", mode="overwrite")
    assert sorted(db.sql(f"SELECT n FROM {joins}", kernels=False)["n"]) == [99, 299]


@pytest.mark.parametrize("call", ["first(t.v)", "list(v)", "arg_max(t.v, t.time)", "last(v + w)"])
def test_an_aggregate_of_outer_columns_stays_the_outer_querys(call):
    t, u = pl.DataFrame({"time": [1, 2, 3], "v": [5, 6, 7]}), pl.DataFrame({"time": [1], "w": [9]})
    query = f"SELECT (SELECT {call} FROM u) AS x FROM t ORDER BY x"
    with splaydb.connect() as db:
        db.write("t", t, time="time")
        db.write("u", u, time="time")
        assert db.sql(query).rows() == duckdb.sql(query).fetchall()
