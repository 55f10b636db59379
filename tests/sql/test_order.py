"""A series function sees its rows in the order asked for, and never in the threads' order."""

import polars as pl
import pytest
from frames import ticks

import splaydb
from splaydb.series import sparkline

ROWS = ticks(200_000)


@pytest.fixture(scope="module")
def db():
    with splaydb.connect() as db:
        db.write("t", ROWS[:199_000], time="time", by="sym", partition="day")
        db.write("t", ROWS[199_000:])
        db.write("sectors", {"sym": ["A", "B", "C"], "sector": ["x", "x", "y"]})
        db.sql("SET threads = 8; CREATE TEMP VIEW v AS FROM t WHERE size > 0")
        db.sql("CREATE TEMP TABLE arrived AS FROM t ORDER BY n")
        yield db


def drawn(frame, by=("time", "n"), **sorting):
    groups = frame.sort(by, **sorting).partition_by("sym", as_dict=True)
    return {sym: sparkline(group["price"]) for (sym,), group in groups.items()}


IN_TIME_ORDER = drawn(ROWS)
WITH_SECTORS = ["sym", "sector", "a"]
TRACEABLE = [
    "SELECT sym, {} FROM t GROUP BY sym",
    "SELECT sym, {} FROM main.T x WHERE x.size > 0 GROUP BY ALL ORDER BY ALL",
    "WITH price AS (FROM t) SELECT sym, {} FROM price GROUP BY sym",
    "SELECT sym, {} FROM (SELECT sym, price, time FROM (FROM t) a ORDER BY random()) GROUP BY 1",
    "WITH a AS (FROM t), b AS MATERIALIZED (SELECT a.* FROM a) SELECT sym, {} FROM b GROUP BY sym",
    "WITH t AS (FROM t WHERE size > 0) SELECT sym, {} FROM t GROUP BY sym",
    "WITH c(time) AS (SELECT *, lag(n) OVER (ORDER BY n) FROM t) SELECT sym, {} FROM c GROUP BY 1",
    "SELECT sym, {} FROM sectors JOIN t USING (sym) GROUP BY sym",
    "SELECT sym, {} FROM t SEMI JOIN t u USING (n) GROUP BY sym",
    "SELECT sym, {} FROM t, (SELECT avg(size) AS mean FROM t) WHERE mean > 0 GROUP BY sym",
    "SELECT DISTINCT sym, {} FROM t, unnest([1, 2]) u(copy) GROUP BY sym, copy",
    "SELECT sym, (SELECT {} FROM t WHERE t.sym = s.sym) FROM sectors s",
    "CREATE OR REPLACE TEMP TABLE r AS SELECT sym, {} FROM t GROUP BY sym; FROM r",
]


@pytest.mark.parametrize("query", TRACEABLE)
@pytest.mark.parametrize("call", ["sparkline(price ORDER BY time)", "sparkline(price)"])
def test_ties_keep_their_order_of_arrival(db, query, call):
    assert dict(db.sql(query.format(call)).rows()) == IN_TIME_ORDER


@pytest.mark.parametrize("source", ["v", "arrived", "(FROM arrived)"])
def test_sources_that_duckdb_holds_keep_theirs_too(db, source):
    query = f"SELECT sym, sparkline(price ORDER BY time) FROM {source} GROUP BY sym"
    assert dict(db.sql(query).rows()) == IN_TIME_ORDER


@pytest.mark.parametrize(
    ("order", "by", "sorting"),
    [
        ("time DESC", ["time", "n"], {"descending": True}),
        ("size DESC, time", ["size", "time", "n"], {"descending": [True, False, False]}),
        ("100 - price", ["price"], {"descending": True}),
        ("nullif(size, 7) NULLS FIRST, n", [pl.col("size").replace(7, None), "n"], {}),
        ("nullif(size, 7), n", [pl.col("size").replace(7, None), "n"], {"nulls_last": True}),
        ("size::VARCHAR, time", [pl.col("size").cast(pl.String), "time", "n"], {}),
        ("n::HUGEINT", ["n"], {}),
    ],
)
def test_any_order(db, order, by, sorting):
    result = db.sql(f"SELECT sym, sparkline(price ORDER BY {order}) FROM t GROUP BY sym")
    assert dict(result.rows()) == drawn(ROWS, by, **sorting)


def test_ties_with_no_order_of_arrival_fall_in_order_of_value(db):
    query = "SELECT sym, sparkline(price ORDER BY time) FROM (SELECT DISTINCT * FROM t) GROUP BY 1"
    assert dict(db.sql(query).rows()) == drawn(ROWS, ["time", "price"])
    rows = "(SELECT DISTINCT x FROM unnest([1, -1, NULL, -3, -2]) u(x))"
    for key in ("1 + 1", "'a' || ''"):
        assert db.sql(f"SELECT sparkline(x ORDER BY {key}) FROM {rows}").item() == "▁▃▅█\u2008"


def test_the_default_order_of_nulls_is_honoured(db):
    query = "SELECT sparkline(x ORDER BY nullif(x, 2)) FROM range(3) r(x)"
    assert db.sql(f"SET default_null_order = 'nulls_first'; {query}").item() == "█▁▅"
    assert db.sql(f"RESET default_null_order; {query}").item() == "▁▅█"


@pytest.mark.parametrize("row", ["s.to_json()", "(SELECT s::VARCHAR)", "s::VARCHAR"])
def test_a_whole_row_holds_no_hidden_field(db, row):
    result = db.sql(f"SELECT {row}, acf(1 ORDER BY sym) OVER () FROM sectors s")
    assert "sector" in result.item(0, 0)
    assert "splaydb" not in result.item(0, 0)


def test_parameters_keep_their_places(db):
    insert = "INSERT INTO z VALUES (?, (SELECT sparkline(x * ? ORDER BY x) FROM range(2) r(x)))"
    db.sql(f"CREATE TEMP TABLE z (n INTEGER, s VARCHAR); {insert}", [7, -1])
    assert db.sql("FROM z").rows() == [(7, "█▁")]


def test_filter_and_pivot(db):
    query = "SELECT sym, sparkline(price) FILTER (size < 9) FROM t GROUP BY sym"
    assert dict(db.sql(query).rows()) == drawn(ROWS.filter(pl.col("size") < 9))
    pivoted = db.sql("PIVOT (SELECT sym, price, n FROM t) ON sym USING sparkline(price ORDER BY n)")
    assert pivoted.row(0, named=True) == drawn(ROWS, ["n"])


@pytest.mark.parametrize("window", ["PARTITION BY sym ORDER BY time", "PARTITION BY sym"])
def test_a_moving_frame(db, window):
    query = (
        f"SELECT *, sparkline(price) OVER ({window} ROWS 40 PRECEDING) AS s FROM t WHERE n < 900"
    )
    result = db.sql(query)
    assert result.columns == [*ROWS.columns, "s"]
    for group in result.sort("time", "n").partition_by("sym"):
        prices = group["price"].to_numpy()
        expected = [sparkline(prices[max(0, i - 40) : i + 1]) for i in range(len(prices))]
        assert group["s"].to_list() == expected


def test_a_window_over_groups(db):
    query = """SELECT sparkline(count(*)) OVER (ORDER BY size) FROM t GROUP BY size
               ORDER BY size DESC LIMIT 1"""
    assert db.sql(query).item() == sparkline(ROWS["size"].value_counts().sort("size")["count"])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sparkline(price) FROM t",
        "SELECT sparkline(price) FROM t JOIN sectors USING (sym) GROUP BY sector",
        "SELECT sparkline(a.price) FROM t a JOIN t b USING (n) GROUP BY a.sym",
        "SELECT sparkline(length(sym)) FROM sectors",
        "SELECT sparkline(price) FROM arrived GROUP BY sym",
        "SELECT sparkline(p) FROM (SELECT avg(price) AS p FROM t GROUP BY size)",
        "SELECT sparkline(x) FROM (SELECT sym, unnest([price, 0]) AS x FROM t) GROUP BY sym",
        "SELECT sparkline(x) FROM t, unnest([price, 0]) u(x) GROUP BY sym",
        "SELECT price.sparkline() FROM t",
        "PIVOT t ON size USING sparkline(price) GROUP BY size",
    ],
)
def test_an_unknown_order_is_an_error_that_says_what_to_add(db, query):
    with pytest.raises(splaydb.QueryError, match=r"write sparkline\(x ORDER BY time\)"):
        db.sql(query)


@pytest.mark.parametrize(
    ("query", "columns"),
    [
        ("SELECT acf(price ORDER BY n)[2] FROM t", ["acf(price ORDER BY n)[2]"]),
        ("SELECT acf(COLUMNS('price|size') ORDER BY n) FROM t", ["price", "size"]),
        ("SELECT acf(COLUMNS(* EXCLUDE (time, sym, n)) ORDER BY n) FROM t", ["price", "size"]),
        ("SELECT COLUMNS('.*'), acf(1 ORDER BY sym) OVER () a FROM sectors", WITH_SECTORS),
        ("SELECT unnest(s), acf(1 ORDER BY sym) OVER () a FROM sectors s", WITH_SECTORS),
        (
            "WITH c AS (FROM sectors) SELECT *, (SELECT acf(1 ORDER BY sym) FROM c) a FROM c",
            WITH_SECTORS,
        ),
    ],
)
def test_the_rewrite_does_not_show(db, query, columns):
    assert db.sql(query).columns == columns
