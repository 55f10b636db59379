"""Fast paths survive the SQL that people write around them, and `explain` says which ran."""

import datetime as dt

import polars as pl
import pytest
from frames import ticks
from tick_tables import PIECE_ROWS, answer, assert_paths, assert_same

import splaydb

AS_OF, WINDOW_JOIN, GROUPS = "kernel: as-of join", "kernel: window join", "kernel: groups"
TRADES, QUOTES = ticks(200), ticks(300, seed=1)
BY_KEY = "PARTITION BY sym ORDER BY time"
# Each gives the columns sym, time, n and x.
QUERIES = {
    AS_OF: "SELECT sym, time, t.n, q.price AS x FROM trade t ASOF JOIN quote q USING (sym, time)",
    WINDOW_JOIN: """SELECT sym, time, n, x FROM window_join('trade', 'quote',
        before := INTERVAL 1 HOUR, aggregates := ['max(price) AS x'])""",
    GROUPS: """SELECT sym, date_trunc('hour', trade.time) AS time, min(n) AS n,
        vwap(price, size) AS x FROM trade GROUP BY 1, 2""",
    "kernel: window avg": f"""SELECT sym, time, n,
        avg(price) OVER ({BY_KEY} ROWS 2 PRECEDING) AS x FROM trade""",
    "kernel: window ema": f"""SELECT sym, time, n,
        ema(price, span := 3) OVER ({BY_KEY}) AS x FROM trade""",
}
each_path = pytest.mark.parametrize("path", QUERIES)


@pytest.fixture(scope="module")
def db():
    with splaydb.connect() as db, pytest.MonkeyPatch.context() as patch:
        patch.setattr(PIECE_ROWS, 8)
        db.write("trade", TRADES, time="time", by="sym", partition="day")
        for rows in QUOTES.iter_slices(25):
            db.write("quote", rows, time="time", by="sym", partition="day")
        db.sql("CREATE TEMP VIEW large AS SELECT * RENAME (time AS ts) FROM quote WHERE size > 20")
        yield db


@each_path
@pytest.mark.parametrize(
    "around",
    [
        "WITH a AS ({}), b AS (FROM a WHERE x > 99) FROM b",
        "WITH a AS ({}) SELECT a.n, b.x FROM a JOIN a b ON a.n = b.n + 1",
        "SELECT c, d FROM ({}) renamed(a, b, c, d) WHERE a = 'B' AND b >= '2024-01-03'",
        "SELECT count(*) FROM ({})",
        "FROM ({}) ORDER BY n DESC LIMIT 5",
        "SELECT n FROM trade WHERE n IN (SELECT n FROM ({}) WHERE x > 100)",
        "SELECT n, x FROM ({}) UNION ALL SELECT -1, 0",
        "PIVOT (SELECT sym, n % 3 AS k, x FROM ({})) ON sym IN ('A', 'B') USING max(x)",
    ],
)
def test_inside_a_query(db, path, around):
    plain = db.sql(QUERIES[path], kernels=False)
    expected = db.sql(around.format("FROM plain"), tables={"plain": plain})
    assert_same(answer(db, around.format(QUERIES[path]), path), expected)


@each_path
def test_a_pivot_that_finds_its_own_columns(db, path):
    answer(db, f"PIVOT (SELECT sym, n % 3 AS k, x FROM ({QUERIES[path]})) ON sym USING max(x)")


@each_path
def test_inside_a_view(db, path):
    db.sql(f"CREATE OR REPLACE TEMP VIEW seen AS {QUERIES[path]}")
    assert_same(answer(db, "FROM seen", path), db.sql(QUERIES[path], kernels=False))


@each_path
def test_inside_a_statement(db, path, tmp_path):
    query, file = QUERIES[path], tmp_path / "result.parquet"
    db.sql("DROP TABLE IF EXISTS kept; DROP TABLE IF EXISTS held")
    for statement in [
        f"CREATE TABLE kept WITH (time = 'time', by = 'sym') AS {query}",
        f"INSERT INTO kept {query}",
        f"CREATE TEMP TABLE held AS {query}",
        f"COPY ({query}) TO '{file}'",
    ]:
        assert_paths(db.explain(statement), path)
        db.sql(statement)
    expected = db.sql(query, kernels=False)
    assert_same(db["kept"].read(), pl.concat([expected, expected]))
    assert_same(db.sql("FROM held"), expected)
    assert_same(pl.read_parquet(file), expected)


@pytest.mark.parametrize(
    ("path", "query"),
    [
        (AS_OF, "SELECT T.N, Q.N AS m FROM Trade T ASOF JOIN main.QUOTE Q USING (SYM, TIME)"),
        (
            AS_OF,
            "SELECT t.n, q.n AS m FROM trade t ASOF JOIN large q ON t.sym = q.sym AND time >= ts",
        ),
        (
            AS_OF,
            """WITH q(s, qt, m) AS (SELECT sym, time, n FROM quote)
            SELECT n, m FROM trade ASOF JOIN q ON (s = sym AND (qt < time))""",
        ),
        (
            AS_OF,
            """SELECT t.sym, avg(t.price - q.price) FROM trade t ASOF JOIN quote q USING (sym, time)
            WHERE t.size > q.size GROUP BY ALL HAVING count(*) > 1""",
        ),
        (AS_OF, "FROM trade a ASOF LEFT JOIN trade b ON a.sym = b.sym AND a.time > b.time"),
        (
            GROUPS,
            """SELECT sym AS s, time_bucket(INTERVAL '6 hours', t.time) AS b, max(n) - min(n)
            FROM trade t WHERE size > 10 GROUP BY s, b HAVING sum(size) > 100 ORDER BY count(*)""",
        ),
        (
            GROUPS,
            """SELECT sym, time::DATE, sum(CASE WHEN size > 50 THEN -size ELSE size END),
            round(vwap(ln(price), size + 1), 6) FROM trade GROUP BY ALL""",
        ),
        (GROUPS, "SELECT sym, count(*), first(n ORDER BY ts) FROM large GROUP BY sym"),
        (GROUPS, "SELECT sum(n) FROM trade GROUP BY date_trunc('day', time), sym"),
        ("kernel: window lag", f"FROM trade QUALIFY price > lag(price) OVER ({BY_KEY})"),
        (
            "kernel: window zscore",
            f"""SELECT n, 2 * zscore(ln(price) * size) OVER (w ROWS 4 PRECEDING) AS z FROM trade
            WHERE time >= '2024-01-03' WINDOW w AS ({BY_KEY}) QUALIFY z > 0 ORDER BY z""",
        ),
        (
            "kernel: window sum",
            "SELECT n, sum(size) OVER (PARTITION BY sym ORDER BY ts) FROM large",
        ),
        (
            "kernel: window stddev",
            f"""WITH r AS (SELECT *, log_returns(price) OVER ({BY_KEY}) AS change FROM trade)
            SELECT n, stddev(change) OVER ({BY_KEY} ROWS 9 PRECEDING) FROM r""",
        ),
        (
            "kernel: window ema",
            """SELECT sym, time::DATE AS day, ema(last(price ORDER BY time), span := 2)
            OVER (PARTITION BY sym ORDER BY time::DATE) FROM trade GROUP BY sym, time::DATE""",
        ),
    ],
    ids=lambda text: " ".join(text.split())[:50],
)
def test_other_spellings(db, path, query):
    assert answer(db, query, path).height


@pytest.mark.parametrize(
    ("path", "query"),
    [
        (
            AS_OF,
            """SELECT t.n, q.n AS m FROM trade t ASOF LEFT JOIN quote q ON t.sym = q.sym
            AND t.time >= q.time AND t.time - q.time <= $span WHERE t.sym = $sym AND t.n > $n""",
        ),
        (
            WINDOW_JOIN,
            """FROM window_join('trade', 'quote', before := $span, aggregates := ['count(*) AS c'])
            WHERE sym = $sym AND n > $n""",
        ),
        (
            GROUPS,
            """SELECT sym, time_bucket($span, time) AS b, sum(size * $n) AS x FROM trade
            WHERE sym <> $sym GROUP BY ALL""",
        ),
        (
            "kernel: window max",
            """SELECT n, max(price) OVER (w RANGE $span PRECEDING) AS x,
            max(price) OVER (w ROWS $n PRECEDING) AS y, ema(price, span := $n) OVER w AS z
            FROM trade WHERE sym = $sym WINDOW w AS (ORDER BY time)""",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_parameters(db, path, query):
    for hours, sym, n in [(1, "A", 3), (6, "B", 5)]:
        written = query.replace("$span", f"INTERVAL {hours} HOUR").replace("$sym", f"'{sym}'")
        parameters = {"span": dt.timedelta(hours=hours), "sym": sym, "n": n}
        expected = db.sql(written.replace("$n", str(n)), kernels=False)
        assert_same(answer(db, query, path, parameters=parameters), expected)


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_data_frames_are_tables(db, convert):
    join = "SELECT t.n, q.n AS m FROM {} t ASOF JOIN {} q USING (sym, time)"
    tables = {"orders": convert(TRADES), "book": convert(QUOTES)}
    expected = db.sql(join.format("trade", "quote"))
    for sides in [("orders", "quote"), ("trade", "book"), ("orders", "book")]:
        assert_same(answer(db, join.format(*sides), AS_OF, tables=tables), expected)


def test_a_callers_variable_is_a_table_unless_a_stored_one_has_its_name(db):
    orders = trade = TRADES[:7]
    assert db.sql("SELECT count(*) FROM orders").item() == orders.height
    assert db.sql("SELECT count(*) FROM trade").item() == TRADES.height != trade.height
    assert_paths(db.explain("FROM orders ASOF JOIN quote USING (sym, time)"), AS_OF)


@each_path
def test_explain(db, path):
    assert_paths("\n".join(db.sql(f"EXPLAIN {QUERIES[path]}").to_series(1)), path)
    assert "kernel:" not in db.explain(QUERIES[path], kernels=False)


@pytest.mark.parametrize(
    ("part", "query"),
    [
        (
            "as-of join",
            """SELECT t.n, q.n AS m FROM trade t ASOF JOIN quote q
            ON t.sym = q.sym AND t.n >= q.n AND t.size + q.size > 0""",
        ),
        ("groups", "SELECT sym, product(size / 50), count(DISTINCT size) FROM trade GROUP BY sym"),
        ("window lag", f"SELECT n, lag(n) OVER ({BY_KEY} DESC) FROM trade"),
        (
            "window sum",
            f"""SELECT n, sum(n) OVER ({BY_KEY} ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
            FROM trade""",
        ),
    ],
    ids=lambda text: text[:10],
)
def test_a_near_miss_gives_its_reason(db, part, query):
    answer(db, query, f"DuckDB: {part}: ")
    assert f"kernel: {part}" not in db.explain(query)
