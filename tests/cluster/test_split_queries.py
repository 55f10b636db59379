"""Which queries split and how, and that their answers are the local ones."""

import datetime as dt
from contextlib import closing
from unittest import mock

import numpy as np
import polars as pl
import pytest
from splits import LEAST_WORK, assert_alike, beside, path_of

import splaydb
from splaydb.sql.splitting import statements

W = "OVER (PARTITION BY sym ORDER BY time)"
HOUR = "time_bucket(INTERVAL 1 HOUR, time)"
BARS = (
    f"SELECT sym, {HOUR} AS bar, last(price) AS close, sum(size) AS volume FROM trade GROUP BY ALL"
)
AS_OF = "trade t ASOF LEFT JOIN quote q ON t.sym = q.sym AND t.time >= q.time"
FITS = "SELECT sym, fit_ridge(struct_pack(size), price) AS model FROM trade GROUP BY sym"


def ticks(random, rows, keys):
    """Nine days of times that often tie, with keys as uneven as a market's."""
    minutes = np.sort(random.integers(0, 9 * 144, rows)) * 10
    weights = 1 / np.arange(1, len(keys) + 1)
    return pl.DataFrame(
        {
            "time": np.datetime64("2024-01-27", "ns") + minutes * 60 * 10**9 + 1,
            "sym": pl.Series(keys).gather(random.choice(len(keys), rows, p=weights / sum(weights))),
            "price": 100 + random.normal(size=rows),
            "size": random.integers(1, 9, rows),
            "n": np.arange(rows),
        }
    )


@pytest.fixture(scope="module")
def both():
    random = np.random.default_rng(0)
    with splaydb.connect() as db, pytest.MonkeyPatch.context() as patch:
        patch.setattr(LEAST_WORK, 20)
        patch.setattr("splaydb.sql.splitting.survey.SMALL_TABLE", 100)
        layout = {"time": "time", "by": "sym", "partition": "day"}
        trades = ticks(random, 1500, ["A", "B", None, "C", "it's", "E"]).with_columns(
            cost=pl.col("price").cast(pl.Decimal(10, 2)),
            gappy=pl.when(pl.col("size") > 3).then("price"),
            huge=pl.col("size") * 2**59,
        )
        db.write("trade", trades.filter(pl.col("n") % 7 > 0), **layout)
        db.write("trade", trades.filter(pl.col("n") % 7 == 0))
        quotes = ticks(random, 900, ["B", "A", "Q", None]).rename({"price": "bid"}).drop("size")
        db.write("quote", quotes.filter(pl.col("time").dt.day() != 29), **layout)
        db.write("sectors", {"sym": ["A", "B", "C", "Z"], "sector": ["x", "y", "x", "z"]})
        db.sql(f"CREATE TABLE models AS {FITS}; CREATE VIEW bars AS {BARS}")
        with beside(db) as spread:
            yield db, spread


PATHS = {
    "partition": [
        "FROM trade WHERE price > 101",
        "SELECT sym, sym, price * 2, time - TIMESTAMP '2024-01-01' FROM trade WHERE size = 3",
        "SELECT COLUMNS('s.*'), unnest([1, 2]) FROM trade WHERE size = 3",
        "FROM trade WHERE price > 1000",
        BARS,
        "FROM bars WHERE volume > 8",
        "SELECT time::DATE AS day, median(price), sum(huge) FROM trade GROUP BY day",
        "SELECT date_trunc('month', time), mode(size > 0) FROM trade GROUP BY 1",
        "SELECT bar::DATE, median(close) FROM bars GROUP BY ALL HAVING count(*) > 1",
        "SELECT n, rank() OVER (PARTITION BY time ORDER BY price) FROM trade",
        f"SELECT t.*, q.bid, q.n AS m FROM {AS_OF}",
        "FROM trade ASOF JOIN (FROM quote WHERE bid > 100) USING (sym, time)",
        "SELECT a.n, b.n AS m FROM trade a ASOF JOIN trade b ON a.sym = b.sym AND a.time < b.time",
        """FROM window_join('trade', 'quote', before := INTERVAL 30 HOUR, prevailing := true,
            aggregates := ['max(quote.bid) AS high', 'count(*)'])""",
        "FROM trade LEFT JOIN sectors USING (sym)",
        "FROM sectors RIGHT JOIN trade USING (sym)",
        "FROM trade ANTI JOIN sectors USING (sym)",
        "SELECT n, (SELECT max(sector) FROM sectors) FROM trade WHERE size = 1",
        "FROM trade WHERE size = 1 AND sym IN (SELECT sym FROM sectors WHERE sector = 'x')",
        "SELECT n, predict(model, struct_pack(size)) FROM trade JOIN models USING (sym)",
    ],
    "key": [
        "SELECT sym, median(price), count(*) FROM trade GROUP BY sym",
        "SELECT sym AS s, adf(price).pvalue, twap(price) FROM trade GROUP BY s",
        "SELECT sym, unnest(acf(price, lags := 2)) FROM trade GROUP BY 1",
        FITS,
        "SELECT sym, fit_kmeans(struct_pack(*COLUMNS('price|size')), k := 2) FROM trade GROUP BY 1",
        f"SELECT n, ema(price, span := 5) {W}, lag(n) {W}, zscore(price) {W} FROM trade",
        f"FROM trade QUALIFY price > lag(price) {W}",
        "SELECT sym, bar, returns(close) OVER (PARTITION BY sym ORDER BY bar) FROM bars",
        f"""WITH r(s, t, x) AS (SELECT sym, time, diff(price) {W} FROM trade)
            SELECT s, acf(x, lags := 1 ORDER BY t) FROM r GROUP BY s""",
        f"""WITH m AS ({FITS})
            SELECT n, predict(model, struct_pack(size)) FROM trade JOIN m USING (sym)""",
        f"""SELECT n, walk_forward(struct_pack(size), price, model := 'ridge', train := 50,
            every := 40, gap := 1) {W} FROM trade""",
        "SELECT t.n, q.n AS m FROM trade t JOIN quote q ON q.sym = t.sym AND t.time = q.time",
        """FROM (SELECT sym, median(price) FROM trade GROUP BY sym)
            FULL JOIN (SELECT sym, median(bid) FROM quote GROUP BY sym) USING (sym)""",
        f"SELECT t.sym, corr(price, bid) FROM {AS_OF} GROUP BY t.sym",
        "SELECT sym, median(volume) FROM (SELECT DISTINCT sym, volume FROM bars) GROUP BY sym",
    ],
    "partition, merges": [
        "SELECT count(*), count(gappy), sum(size), sum(huge), sum(cost), min(time) FROM trade",
        "SELECT size, avg(price), avg(cost), avg(n), vwap(gappy, size) FROM trade GROUP BY size",
        "SELECT stddev(price), var_pop(gappy), stddev(0.1::DOUBLE), var_samp(cost) FROM trade",
        "SELECT stddev(price + 1e6), bool_and(size > 1), bool_or(size > 7) FROM trade",
        "SELECT size, first(n), last(gappy), first(n ORDER BY time DESC) FROM trade GROUP BY 1",
        "SELECT size % 2, arg_min(gappy, time), arg_max(n, time) FROM trade GROUP BY ALL",
        "SELECT arg_max(n, price), min_by(gappy, price) FILTER (size < 6) FROM trade",
        "SELECT count(*), sum(size), stddev(price), first(n) FROM trade WHERE price > 1000",
        "SELECT size, count(*) FROM trade WHERE price > 1000 GROUP BY size",
        "SELECT count(DISTINCT time::DATE), max(time - TIMESTAMP '2024-01-01') FROM trade",
        "SELECT sym, size, grouping(size), count(*) FROM trade GROUP BY ROLLUP (sym, size)",
        "SELECT size, sum(n) AS s, s / sum(sum(n)) OVER () FROM trade GROUP BY 1 HAVING s > 14e4",
        "SELECT sector, avg(price) FROM trade JOIN sectors USING (sym) GROUP BY sector",
        f"SELECT q.sym, count(*), avg(price - bid) FROM {AS_OF} GROUP BY q.sym",
        "SELECT hour(time), 1 AS one, count(*) FROM trade GROUP BY 1, 2",
        "SELECT max(volume), first(close ORDER BY bar, sym) FROM bars",
    ],
    "key, merges": [
        f"SELECT avg(r), count(*) FROM (SELECT returns(price) {W} AS r FROM trade)",
        "SELECT count(DISTINCT sym) FROM trade",
        """SELECT q.sym, count(*) FROM trade t
            LEFT JOIN quote q ON t.sym = q.sym AND t.time = q.time GROUP BY 1""",
    ],
    "key, finishes": [
        """SELECT sym, rank() OVER (ORDER BY median(price)) FROM trade
            GROUP BY sym HAVING count(*) > 150""",
    ],
    "partition, removes": ["SELECT DISTINCT size, sym FROM trade"],
    # Only a subquery.
    "partition, merges + partition, merges": [
        "SELECT count(*) FROM trade UNION ALL SELECT count(*) FROM quote",
        "(SELECT max(n) FROM trade) EXCEPT (SELECT max(n) FROM quote)",
    ],
}
SUBQUERIES = {
    "SELECT median(volume) FROM bars": "partition",
    # Other keys would fail the cast.
    """SELECT median(x) FROM (SELECT sym, time::DATE, sum(replace(sym, 'A', '1')::INT) AS x
        FROM trade GROUP BY ALL) WHERE sym = 'A'""": "partition",
    "FROM trade WHERE price > (SELECT avg(price) + 2 FROM trade)": "partition, merges",
    """WITH m AS (SELECT sym, median(price) AS s FROM trade GROUP BY sym)
        FROM m WHERE s = (SELECT max(s) FROM m)""": "key",
    "FROM fill_gaps('bars', every := INTERVAL 1 HOUR, method := 'previous')": "partition",
    "SELECT median(price) FROM (FROM trade ORDER BY price LIMIT 9)": "partition, sorts",
}
IN_ORDER = {
    "FROM trade WHERE size > 2 ORDER BY time": "partition, sorts",
    "SELECT n FROM trade WHERE size > 2 ORDER BY sym NULLS FIRST, time DESC": "partition, sorts",
    "SELECT n FROM trade t ORDER BY t.time DESC LIMIT 20 OFFSET 3": "partition, sorts",
    "SELECT n, -price AS price FROM trade ORDER BY price LIMIT 5": "partition, sorts",
    "SELECT n, -price AS price FROM trade ORDER BY price + 0 LIMIT 5": "partition, sorts",
    "SELECT n FROM trade WHERE size > 2 ORDER BY price LIMIT 2%": "partition, sorts",
    f"SELECT n, lag(n) {W} FROM trade ORDER BY time": "key, sorts",
    f"SELECT n, lag(n) {W} FROM trade ORDER BY time DESC LIMIT 50": "key, sorts",
    f"SELECT time, n, lag(n) {W} FROM trade ORDER BY 1 DESC LIMIT 50": "key, sorts",
    "SELECT DISTINCT ON (sym) * FROM trade ORDER BY sym, size, time DESC": "key, sorts",
    f"{FITS} ORDER BY sym": "key, sorts",
    f"{BARS} ORDER BY ALL": "partition, sorts",
    """SELECT sym, sum(huge), max(time) - min(time), first(time::TIME) FROM trade
        GROUP BY ALL ORDER BY median(price) DESC""": "key, sorts",
    "SELECT DISTINCT t.size FROM trade t ORDER BY t.size DESC LIMIT 3": "partition, removes",
    "SELECT size, sum(n) FROM trade GROUP BY size ORDER BY ALL DESC LIMIT 3": "partition, merges",
    "SELECT n FROM (FROM trade WHERE size > 2 ORDER BY time DESC)": "partition, sorts",
}
LOCAL = {
    "SELECT median(price) FROM trade": "median cannot be merged",
    "SELECT count(DISTINCT size) FROM trade": "several tasks may hold",
    "SELECT size, count(DISTINCT sym) FROM trade GROUP BY ROLLUP (size)": "its grouping sets",
    "SELECT size, first(n ORDER BY time) FROM trade GROUP BY ROLLUP (size)": "its grouping sets",
    "SELECT size, arg_max(n, time) FROM trade GROUP BY CUBE (size)": "its grouping sets",
    "SELECT size, last(n) FROM trade GROUP BY ROLLUP (size)": "all its rows in order",
    "SELECT 'x' AS a, count(*) FROM trade GROUP BY ROLLUP (a)": "have a constant",
    "SELECT arg_max(n, size ORDER BY n DESC) FROM trade": "arg_max cannot be merged",
    """WITH t AS (FROM trade WHERE size > 3) FROM window_join('t', 't', before := INTERVAL 3 HOUR,
        aggregates := ['max(t.price) AS high'])""": "cannot stand alone",
    "SELECT n, sum(size) OVER (ORDER BY time) FROM trade": "window is partitioned without the key",
    "SELECT size AS sym, median(price) FROM trade GROUP BY 1": "groups without the key",
    "SELECT sym, median(price) FROM (SELECT size AS sym, price FROM trade) GROUP BY 1": "the key",
    "SELECT time::TIME, median(price) FROM trade GROUP BY 1": "without a bucket",
    "SELECT year(time), median(price) FROM trade GROUP BY 1": "have to stay together",
    "SELECT sym, median(price) FROM trade WHERE sym = 'A' GROUP BY 1": "one key",
    "SELECT sum(size) FROM trade WHERE sym = 'E' AND time < '2024-01-28'": "too small",
    "FROM trade WHERE sym = 'A'": "only reads rows",
    "FROM trade WHERE size = 1 LIMIT 3": "ends it early",
    "FROM sectors LEFT JOIN trade USING (sym)": "needs all of its right side",
    "SELECT count(*) FROM trade a JOIN trade b USING (n)": "read all of trade",
    f"SELECT q.sym, median(price) FROM {AS_OF} GROUP BY 1": "without the key",
    f"SELECT arg_max(t.n, q.time) > 0 FROM {AS_OF}": "several tasks may hold",
    "SELECT last(n ORDER BY time), median(n) FROM (FROM trade WHERE size > 2)": "as they arrived",
    "SELECT DISTINCT ON (sym) * FROM trade ORDER BY sym, time DESC": "latest rows",
    "SELECT count(*) FROM trade WHERE random() < 2": "random() would differ",
    "SELECT count(*) FROM trade WHERE time::DATE < now()": "now() would differ",
    "SELECT count(*) FROM trade WHERE time < current_date": "current_date would differ",
    "SELECT count(*) FROM trade USING SAMPLE 5": "sample",
    "SELECT count(*) FROM trade AT (VERSION => 1)": "another version",
    "SELECT count(*) FROM trade GROUP BY sym COLLATE nocase": "collation",
    "SELECT 1": "no stored table",
}


def check(both, query, path, parameters=None, **options):
    plan = both[1].explain(query, parameters, tables=options.get("tables"))
    assert path_of(plan) == path, plan
    assert assert_alike(*both, query, parameters, **options) == (path != "local")
    return plan


@pytest.mark.parametrize(
    ("query", "path"),
    [*((query, path) for path in PATHS for query in PATHS[path]), *SUBQUERIES.items()],
)
def test_it_splits(both, query, path):
    check(both, query, path)


@pytest.mark.parametrize("query", IN_ORDER)
def test_rows_are_in_the_same_order(both, query):
    check(both, query, IN_ORDER[query], in_order=True)


@pytest.mark.parametrize("query", LOCAL)
def test_explain_says_why_it_runs_locally(both, query):
    plan = check(both, query, "local")
    assert any(line.startswith("local: ") and LOCAL[query] in line for line in plan.splitlines())


@pytest.mark.parametrize("sign", "+-")
def test_integers_of_39_digits_merge(both, sign):
    wide = f"{sign}(CASE WHEN n = 700 THEN {17 * 10**37} ELSE n::HUGEINT END)"
    calls = f"sum({wide}), max(abs({wide})), min(nullif({wide}, 0))"
    assert assert_alike(*both, f"SELECT n % 3 AS part, {calls} FROM trade GROUP BY ALL")
    assert assert_alike(*both, f"SELECT {wide} AS x FROM trade ORDER BY abs(x) DESC LIMIT 3")


def test_without_kernels(both):
    for query in (BARS, f"SELECT t.n, q.n FROM {AS_OF}", f"SELECT n, lag(n) {W} FROM trade"):
        assert assert_alike(*both, query, kernels=False)


def test_parameters_and_frames_go_with_the_tasks(both):
    local, _ = both
    model = local.sql(
        "SELECT fit_naive_bayes(struct_pack(size), (size // 3)::TINYINT) FROM trade"
    ).item()
    query = (
        "SELECT n, predict($m, struct_pack(size)) FROM trade WHERE time > $t ORDER BY 1 LIMIT $k"
    )
    moment = np.datetime64("2024-01-29T00:00:00.000000001")
    check(both, query, "partition, sorts", {"m": model, "t": moment, "k": 7}, in_order=True)
    check(both, "SELECT sum(size) * ? FROM trade WHERE price > ?", "partition, merges", [2, 99.5])
    held = {"held": {"sym": ["A", "C"], "shares": [2, 3]}}
    query = "SELECT sum(shares * price) FROM trade JOIN held USING (sym)"
    check(both, query, "partition, merges", tables=held)
    check(both, "SELECT sum(shares) FROM trade", "local", tables={"trade": held["held"]})


def test_few_rows_come_back(both):
    workers = both[1].stand_in
    for query, most in [("FROM trade ORDER BY price LIMIT 3", 3), ("SELECT avg(n) FROM trade", 1)]:
        tasks, rows = workers.tasks, workers.rows
        both[1].sql(query)
        assert 0 < workers.rows - rows <= most * (workers.tasks - tasks)


def test_filters_prune_before_there_are_tasks(both):
    days = """SELECT median(volume) FROM (SELECT time::DATE AS day, median(size) AS volume
        FROM trade GROUP BY day) WHERE day BETWEEN $a AND $b"""
    span = {"a": dt.date(2024, 1, 28), "b": dt.date(2024, 1, 29)}
    assert "in 2 tasks" in check(both, days, "partition", span)
    keys = "SELECT sym, median(price) FROM trade WHERE sym = 'A' OR sym IS NULL GROUP BY sym"
    assert "in 2 tasks" in check(both, keys, "key")


def test_what_only_the_caller_has(both):
    query = "SELECT count(*) FROM trade WHERE"
    with splaydb.connect(both[0].path) as local, beside(local) as spread:
        pair = local, spread
        for db in pair:
            db.sql("""CREATE TEMP TABLE mine AS SELECT 3 AS size;
                CREATE TEMP MACRO half(x) AS x / 2;
                CREATE TEMP VIEW small AS FROM trade WHERE size < 3;
                CREATE TEMP TYPE few AS TINYINT""")
        check(pair, "SELECT count(*) FROM small", "partition, merges")
        assert "mine is not" in check(pair, f"{query} size IN (FROM mine)", "local")
        assert "half" in check(pair, f"{query} half(size) = 1", "local")
        assert "few" in check(pair, f"{query} size::few = 1", "local")
        for db in pair:
            db.sql("SET TimeZone = 'Asia/Tokyo'")
        check(
            pair, f"{query} time::TIMESTAMP < TIMESTAMPTZ '2024-02-01 00:00Z'", "partition, merges"
        )
        for db in pair:
            db.sql("SET GLOBAL integer_division = true")
        assert "integer_division" in check(pair, f"{query} size / 2 = 1", "local")


def test_a_plan_is_kept_until_the_data_or_the_workers_change(db, monkeypatch):
    monkeypatch.setattr(LEAST_WORK, 20)
    db.write("t", ticks(np.random.default_rng(1), 3000, list("ABCDEFGH")), time="time", by="sym")
    query = "SELECT sym, median(price), count(*) FROM t GROUP BY sym ORDER BY sym"
    planning = mock.Mock(wraps=statements.spread)
    monkeypatch.setattr(statements, "spread", planning)
    with beside(db) as spread:

        def plans():
            assert all(assert_alike(db, spread, query, in_order=True) for _ in range(2))
            return planning.call_count

        assert plans() == 1
        db.sql("INSERT INTO t VALUES ('2025-01-01', 'new', 1, 1, 1)")
        assert plans() == 2
        spread.stand_in.threads = 3
        assert plans() == 3


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sym, max(prise) FROM trade GROUP BY sym",
        "SELECT sym, price FROM trade GROUP BY sym",
        "SELECT sym::INT FROM trade WHERE size = 1 AND sym = 'A'",
        "SELECT sum(sym::INT) FROM trade WHERE sym = 'A'",
        "SELECT sym, acf(price, lags := -1) FROM trade GROUP BY sym",
        "SELECT sym, fit_logistic([size], price) FROM trade GROUP BY sym ORDER BY sym",
        "SELECT sum(size) FROM trade JOIN nowhere USING (sym)",
    ],
)
def test_errors_are_the_local_ones(both, query):
    errors = []
    for db in both:
        with pytest.raises(splaydb.Error) as raised:
            db.sql(query)
        errors.append(raised.value)
    assert type(errors[0]) is type(errors[1])
    assert ":part" not in str(errors[1])
    assert str(errors[0])[:30] == str(errors[1])[:30]
    assert not both[1].stand_in.open_calls


def test_results_are_stored_and_streamed(both, tmp_path):
    local, spread = both
    workers, rows = spread.stand_in, "SELECT time, sym, n FROM trade WHERE size > 2"
    expected, version = local.sql(rows), local.version
    for statement in [
        f"CREATE TABLE kept WITH (time = 'time', by = 'sym', partition = 'day') AS {rows}",
        f"INSERT INTO kept {rows} ORDER BY time",
        f"COPY ({rows}) TO '{tmp_path}/rows.parquet'",
    ]:
        before = workers.tasks
        assert path_of(spread.explain(statement)).startswith("partition")
        spread.sql(statement)
        assert workers.tasks > before
    assert local.version == version + 2
    twice = pl.concat([expected] * 2).sort("time", "sym", maintain_order=True)
    assert local.sql("FROM kept").sort("time", "sym", maintain_order=True).equals(twice)
    assert pl.read_parquet(tmp_path / "rows.parquet").equals(expected)
    assert pl.concat(spread.stream(rows)).equals(expected)
    before, parts = workers.tasks, spread.stream(rows, rows=10)
    next(parts)
    parts.close()
    assert (workers.tasks, workers.open_calls) == (before + 1, 0)
    with closing(spread.stream(f"{rows} ORDER BY time", rows=10)) as parts:
        assert next(parts).height == 10
    assert not workers.open_calls


def test_a_stream_keeps_to_the_memory_limit(both, monkeypatch):
    monkeypatch.setattr("splaydb.sql.splitting.tasks._BYTES_A_ROW", both[0].budget.memory // 1000)
    monkeypatch.setattr(both[1].stand_in, "threads", 1)
    copy = "COPY ({}) TO 'nowhere.csv'".format
    assert "memory limit" in both[1].explain(copy(f"SELECT lag(n) {W} FROM trade"))
    assert "in 9 tasks" in both[1].explain(copy("FROM trade WHERE sym = 'A' AND size > 1"))


def test_versions_and_transactions(both):
    local, spread = both
    query = "SELECT count(*) FROM trade"
    assert path_of(spread.at(1).explain(query)) == "partition, merges"
    assert spread.at(1).sql(query).item() == local.at(1).sql(query).item() < 1500
    spread.sql("BEGIN; DELETE FROM trade WHERE sym = 'A'")
    try:
        assert "open transaction" in spread.explain(query)
        assert spread.sql(query).item() < 1500
    finally:
        spread.sql("ROLLBACK")


def test_a_cluster_does_not_store_durations_that_sql_has_cut(db, monkeypatch):
    monkeypatch.setattr(LEAST_WORK, 20)
    waits = pl.col("n").cast(pl.Duration("ns"))
    rows = ticks(np.random.default_rng(0), 500, ["A", "B"]).with_columns(wait=waits)
    db.write("trade", rows, time="time", by="sym", partition="day")
    with beside(db) as spread, pytest.raises(splaydb.QueryError, match="cut the nanoseconds"):
        spread.sql("CREATE TABLE copy AS FROM trade WHERE size > 2")
