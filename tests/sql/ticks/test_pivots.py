"""A PIVOT groups with kernels, keeps ties in order of arrival, and answers as stock DuckDB does."""

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tick_tables import answer, assert_same

import splaydb
import splaydb.sql.flows.groups

N = pl.int_range(120, eager=True)
TICKS = pl.DataFrame(
    {
        "time": N // 8,
        "sym": [["A", "B", None, "A", "C"][n % (5 if n < 50 else 2)] for n in N],
        "price": [None if n % 7 == 0 else n * 37 % 11 / 4 for n in N],
        "size": N % 5,
        "n": N,
    }
)
BARS = "(SELECT *, time // 4 AS bar FROM t)"
MANY = ", ".join(f"'{letter}'" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
KERNEL = "kernel: groups by key and bucket"


@pytest.fixture(scope="module")
def both():
    with splaydb.connect() as db, duckdb.connect() as stock:
        db.write("t", TICKS, time="time", by="sym")
        stock.from_arrow(TICKS.to_arrow()).create("t")
        yield db, stock


def assert_as_stock(both, query, *paths, in_stock=None):
    relation = both[1].sql(in_stock or query)
    types = zip(relation.columns, relation.types, strict=True)
    expected = relation.pl().cast({name: pl.Int64 for name, kind in types if kind == "HUGEINT"})
    assert_same(answer(both[0], query, *paths), expected, query)


@pytest.mark.parametrize(
    "using",
    [
        "sum(size)",
        "count(*)",
        "count(price) + 1 AS more",
        "max(price), count(*), coalesce(sum(size), -1) AS total",
        "avg(price) FILTER (size > 2), median(price)",
    ],
)
@pytest.mark.parametrize(
    "form",
    [
        f"PIVOT {BARS} ON sym IN ('A', 'C' AS see, 'Z', NULL) USING {{}} GROUP BY BAR ORDER BY bar",
        f"FROM {BARS} PIVOT ({{}} FOR sym IN ({MANY}) GROUP BY bar) AS p WHERE p.bar > 0",
        "FROM t PIVOT ({} FOR sym IN ('B', 'C') GROUP BY time)",
        f"WITH bars AS {BARS} PIVOT bars ON sym USING {{}} GROUP BY bar",
    ],
)
def test_kernels_do_the_grouping(both, form, using, monkeypatch):
    query, grouped, calls = form.format(using), splaydb.sql.flows.groups.Grouping.results, []
    monkeypatch.setattr(
        "splaydb.sql.flows.groups.Grouping.results", lambda *a: calls.append(1) or grouped(*a)
    )
    assert_as_stock(both, query, *[KERNEL] * (" IN " in form))
    assert calls


@pytest.mark.parametrize(
    "query",
    [
        "PIVOT t ON sym GROUP BY time",
        "PIVOT t ON sym, size % 2 USING sum(n), min(price) GROUP BY time LIMIT 100",
        "PIVOT t ON sym || 'x' IN ('Ax'), size IN (1, 2) USING count(DISTINCT price) GROUP BY time",
        "PIVOT (SELECT time, sym, size FROM t) ON sym USING sum(size)",
        "PIVOT (SELECT sym, size FROM t WHERE n < 0) ON sym IN ('A') USING count(size)",
        "PIVOT t ON sym USING first(price ORDER BY n DESC), entropy(size)",
        "PIVOT t ON sym USING regr_count(price, n), approx_count_distinct(size) GROUP BY time",
        "PIVOT t ON sym USING list_sum(list([n, size][1])) GROUP BY time, size",
        "PIVOT t ON round(price - 1) USING sum(n) GROUP BY time",
        "PIVOT (SELECT n, size, round(price - 1) AS near FROM t) ON near USING sum(n)",
        "PIVOT t USING sum(size) GROUP BY sym",
        "PIVOT (PIVOT t ON sym USING sum(n) GROUP BY time, size) ON size USING max(A)",
        "FROM t PIVOT (sum(n) FOR (sym, size) IN (('A', 0), ('B', 1)) GROUP BY time) p(a, b, c)",
        "FROM t JOIN (SELECT 1 size) USING (size) PIVOT (sum(n) FOR sym IN ('A') GROUP BY time)",
        "FROM t PIVOT (sum(n) FOR sym IN ('A') GROUP BY size) p JOIN range(3) r ON size = r.range",
        "WITH u AS (FROM t) PIVOT u ON sym USING sum(n) GROUP BY size LIMIT (SELECT max(n) FROM u)",
        "UNPIVOT (SELECT n, size, time FROM t) ON size, time",
    ],
)
def test_other_shapes(both, query):
    assert_as_stock(both, query)


@pytest.mark.parametrize(
    ("call", "settled"),
    [
        ("last(n ORDER BY time)", "max(n)"),
        ("first(n)", "min(n)"),
        ("arg_max(n, time)", "max(n)"),
        ("arg_min(n, time)", "min(n)"),
        ("list(n ORDER BY time DESC)", "list(n ORDER BY n DESC)"),
    ],
)
@pytest.mark.parametrize(
    "form",
    [
        "PIVOT {} ON sym USING {} GROUP BY bar",
        "FROM {} PIVOT ({} FOR sym IN ('A', 'B') GROUP BY bar)",
        "WITH bars AS {} PIVOT bars ON sym USING {} GROUP BY bar",
        "FROM {} PIVOT ({} FOR size IN (1, 2) GROUP BY sym)",
    ],
)
def test_ties_keep_the_order_of_arrival(both, form, call, settled):
    assert_as_stock(both, form.format(BARS, call), in_stock=form.format(BARS, settled))


def test_a_pivot_in_a_view_or_a_new_table(db):
    db.write("t", TICKS, time="time", by="sym")
    pivot = "PIVOT t ON sym IN ('A', 'B') USING arg_max(n, time) GROUP BY size"
    db.sql(f"CREATE VIEW v AS {pivot}; CREATE TABLE kept AS {pivot}")
    expected = db.sql(pivot.replace("arg_max(n, time)", "max(n)")).sort("size")
    for name in ("v", "kept"):
        assert_frame_equal(db.sql(f"FROM {name} ORDER BY size"), expected)


def test_a_mistake_is_told_in_the_users_terms(both):
    with pytest.raises(splaydb.QueryError, match="prize") as error:
        both[0].sql("PIVOT t ON sym USING sum(prize) GROUP BY time")
    assert "splaydb:" not in str(error.value)


@pytest.mark.parametrize("others", ["", "RECURSIVE", "c AS (SELECT 1),"])
def test_a_cte_with_columns_may_have_the_name_of_a_function(db, others):
    ctes = f"WITH {others} returns(sym, r) AS (VALUES ('a', 1), ('a', 2), ('b', 5))"
    assert db.sql(f"{ctes} FROM (PIVOT returns ON sym USING sum(r))").rows() == [(3, 5)]
