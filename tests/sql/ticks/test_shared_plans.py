"""Texts that differ only in their keys and times share a plan, which must not show."""

import datetime as dt
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tick_tables import MANY_ROWS

import splaydb
from splaydb.sql import queries

DAYS = [dt.date(1969, 12, 31), dt.date(1970, 1, 1), *(dt.date(2024, 1, n) for n in range(1, 5))]
QUERIES = [
    "SELECT n, sym FROM t u WHERE {}",
    "SELECT sym, sum(n), median(n) FROM t WHERE {} GROUP BY sym",
    "SELECT sym, time_bucket(INTERVAL 2 DAY, time), max(n), median(n) FROM t WHERE {} GROUP BY ALL",
    "SELECT n, lag(n) OVER (ORDER BY time, n) FROM t WHERE {}",
    "SELECT n, ema(n, span := 3) OVER (PARTITION BY sym ORDER BY time) FROM t WHERE {}",
    "FROM (SELECT sym, time, sum(n) OVER (PARTITION BY sym ORDER BY time) FROM t) WHERE {}",
    "FROM t WHERE {} QUALIFY row_number() OVER (PARTITION BY sym ORDER BY time DESC) = 1",
]
FILTERS = [
    "sym = '{a}' AND time::DATE {sign} '{day}'",
    "sym IN ('{a}', '{b}') AND time {sign} DATE '{day}'",
    "time::DATE BETWEEN '{day}' AND '{other}'",
    "time {sign} TIMESTAMP '{day} 12:00:00' AND time < '{other} 23:59:59.999'",
    "sym = '{a}' AND sym LIKE 'A%'",
]


@pytest.fixture
def planned(monkeypatch):
    texts, plan = [], queries.plan_statement
    monkeypatch.setattr(
        queries, "plan_statement", lambda t, *rest: texts.append(t.text()) or plan(t, *rest)
    )
    return texts


def write(db, dtype):
    """With times at both ends of each day."""
    rng, midnights = np.random.default_rng(0), np.array(DAYS, "M8[ns]").view(np.int64)
    times = np.add.outer(midnights, [0, 1, 43_200 * 10**9, 86_400 * 10**9 - 1] * 3).ravel()
    time = pl.Series(times).cast(pl.Datetime("ns", getattr(dtype, "time_zone", None))).cast(dtype)
    syms = pl.Series(rng.choice(["A", "AB", "B", ""], len(time))).scatter(5, None)
    rows = {"time": time, "sym": syms, "n": range(len(time))}
    db.write("t", rows, time="time", by="sym", partition="day")


@pytest.mark.parametrize(
    "dtype", [pl.Datetime("ns"), pl.Datetime("ns", "UTC"), pl.Datetime("ms"), pl.Date()], ids=str
)
def test_generated_texts(db, dtype, monkeypatch):
    write(db, dtype)
    monkeypatch.setattr(MANY_ROWS, 0)
    rng = random.Random(str(dtype))
    for query, where in zip(rng.sample(QUERIES, len(FILTERS)), FILTERS, strict=True):
        sign = rng.choice(["=", "<", "<=", ">", ">="])
        for _ in range(6):
            (a, b), (day, other) = rng.choices(["A", "AB", "B", "", "Z"], k=2), rng.sample(DAYS, 2)
            text = query.format(where.format(a=a, b=b, day=day, other=other, sign=sign))
            assert_frame_equal(db.sql(text), db.sql(text, kernels=False), check_row_order=False)


def test_one_plan_serves_until_its_premise_fails(db, planned):
    write(db, pl.Datetime("us"))
    where = "sym = '{}' AND time::DATE BETWEEN '2024-01-0{}' AND '2024-01-0{}'"
    # Its buckets are the 1st and 2nd, and the 3rd and 4th. At first none spans two partitions.
    texts = [QUERIES[2].format(where.format(*each)) for each in ("A23", "B23", "B45", "B14")]
    found = list(map(db.sql, texts))
    assert planned == [texts[0], texts[3]]
    for text, rows in zip(texts, found, strict=True):
        assert_frame_equal(rows, db.sql(text, kernels=False), check_row_order=False)


@pytest.mark.parametrize(
    "query",
    [
        "FROM (SELECT sym, n, lag(n) OVER (ORDER BY time) FROM t WHERE {}) WHERE sym = '{}'",
        "SELECT first(n ORDER BY time), median(n) FROM t WHERE {}",
    ],
)
def test_a_step_that_was_planned_for_one_key_never_gets_two(db, query):
    db.write("t", {"time": range(6), "sym": list("BABABA"), "n": range(6)}, time="time", by="sym")
    for keys in ("VWXYZ", "ABABB"):
        text = query.format("sym IN ('{}', '{}') AND sym IN ('{}', '{}')".format(*keys), keys[4])
        assert_frame_equal(db.sql(text), db.sql(text, kernels=False), check_row_order=False)


def test_what_only_duckdb_can_read_is_planned(db, planned):
    write(db, pl.Datetime("us"))
    query = "SELECT n FROM t WHERE sym = '{}' AND time >= '{}'"
    for given in [("A", "2024-01-02"), ("it''s", "2024-01-02"), ("B", "2024-01-02 1:00:00")] * 2:
        assert_frame_equal(
            db.sql(query.format(*given)), db.sql(query.format(*given), kernels=False)
        )
    with pytest.raises(splaydb.QueryError, match="2024-13-01"):
        db.sql(query.format("A", "2024-13-01"))


def test_a_string_that_does_more_than_filter_is_part_of_the_text(db):
    db.write("t", {"time": [1, 2], "sym": ["A", "B"], "x": [1, 2]}, time="time", by="sym")
    db.sql("CREATE VIEW v AS FROM t WHERE sym = 'A'")
    for name, x in [("A", 1), ("B", 2)]:
        assert db.sql(f"SELECT x AS '{name}' FROM v").to_dicts() == [{name: 1}]
        assert db.sql(f"SELECT x AS '{name}' FROM t WHERE sym = '{name}'").to_dicts() == [{name: x}]
        flagged = f"SELECT sym, sym = '{name}' AS f, max(x) AS x FROM t GROUP BY sym"
        assert db.sql(f"FROM ({flagged}) WHERE f").rows() == [(name, True, x)]


def test_only_known_places_of_the_planner_look_at_a_selection():
    """A new one must call `Flow.resting_on`, unless it only chooses between right plans."""
    files = (Path(queries.__file__).parent / "planner").rglob("*.py")
    looking = {file.stem for file in files if "flow.selection" in file.read_text()}
    assert looking <= {"cells", "large_fits", "planning", "templates", "whole_columns"}
