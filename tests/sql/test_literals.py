"""Parameters and literals change from run to run, and what was learnt of others must not show."""

import datetime as dt
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import splaydb
from splaydb.sql import queries
from splaydb.sql.literals import with_literals
from splaydb.sql.planner.tokens import Tokens

START = dt.datetime(2024, 1, 1)
TIMES = [START + dt.timedelta(hours=7 * i, microseconds=500 * i) for i in range(12)]
NUMBERS = [0, 3, -3, 127, 128, -128, -129, 2**31, 2**62, 0.1, -0.0, 2.5, 1e-7, 1e300, None, "3"]
VALUES = {
    "sym": ["A", "B", "it's", "", "é", "$1", "a\nb", None],
    "time": [*TIMES[::5], START.date(), "2024-01-02", "2024-01-02 04:00:00.002", dt.date.max],
    **dict.fromkeys(["tiny", "x", "single", "exact"], NUMBERS),
}


@pytest.fixture(autouse=True)
def table(db, monkeypatch):
    monkeypatch.setattr("splaydb.sql.planner.context.MANY_ROWS", 0)
    x = pl.Series([0.1, None, float("nan"), 2.5, -3, 3] * 2)
    rows = {"time": TIMES, "sym": ["A", "B", "it's", None] * 3, "x": x}
    rows |= {"tiny": pl.Series([0, 3, None, -3] * 3, dtype=pl.Int8), "single": x.cast(pl.Float32)}
    rows |= {"exact": x.fill_nan(None).cast(pl.Decimal(6, 2))}
    db.write("t", rows, time="time", by="sym", partition="day")


def outcome(db, *given, **options):
    try:
        return db.sql(*given, **options)
    except splaydb.QueryError:
        return None


def assert_same(db, *given):
    ours, theirs = outcome(db, *given), outcome(db, *given, kernels=False)
    assert (ours is None) == (theirs is None), given
    if ours is not None:
        assert_frame_equal(ours, theirs, check_row_order=False)


@pytest.mark.parametrize("column", VALUES)
def test_parameters_mean_what_they_do_to_duckdb(db, column):
    rng = random.Random(column)
    for value in VALUES[column]:
        test = rng.choice(["= $1", "> $1", "<= $1", "IN ($1, $1)", "BETWEEN $1 AND $1"])
        assert_same(db, f"FROM t WHERE {column} {test}", [value])


def test_one_plan_serves_all_keys_and_times(db, monkeypatch):
    planned, plan = [], queries.plan_statement
    monkeypatch.setattr(queries, "plan_statement", lambda *x: planned.append(x) or plan(*x))
    query = "SELECT sym, count(*) FROM t WHERE sym = $Sym AND time >= $day GROUP BY sym"
    for sym, day, count in [("A", 1, 3), ("B", 2, 2), ("A", 3, 1)]:
        assert db.sql(query, {"sym": sym, "day": dt.date(2024, 1, day)}).rows() == [(sym, count)]
    assert len(planned) == 1


@pytest.mark.parametrize(
    "query",
    [
        "SELECT x > $1 FROM t",
        "SELECT (SELECT count(*) FROM t WHERE x > $1)",
        "SELECT x IS DISTINCT FROM (SELECT 1 WHERE 2 > $1) FROM t",
        "SELECT count(*) FILTER (WHERE x > $1) FROM t",
        "FROM t WHERE x > $1 + tiny",
        "FROM t WHERE x > round(x, $1)",
        "FROM t WHERE x > $1 LIMIT $1",
        "FROM t WHERE x > $2",
    ],
)
def test_a_parameter_that_does_more_than_filter_stays(query):
    assert with_literals(Tokens(query), {"1": 1}) is None


@pytest.mark.parametrize("form", ["tiny + {}", "exact * {}", "single - {}", "round(exact, {})"])
def test_a_literal_that_changes_a_type(db, form):
    numbers = ["0", "1", "100", "200", "-100", "-200", "40000", "3000000000", "1.5", "1.25", "1e0"]
    for number in numbers:
        assert_same(db, f"SELECT sym, max({form.format(number)}) AS m FROM t GROUP BY sym")


@pytest.mark.parametrize("end", ["WHERE", "WHERE sym = 'A", ")", "/* no end", "GROUP BY sym,,"])
def test_a_mistake_of_syntax_is_found_without_a_first_parse(db, end):
    with pytest.raises(splaydb.QueryError, match=r"(?i)syntax|unterminated"):
        db.sql(f"SELECT sym, vwap(x, tiny) FROM t {end}")


@pytest.mark.parametrize("key", ["E'AB'", "$$AB$$", "$x$AB$x$", "'A'\n'B'"])
def test_a_name_in_quotes_is_not_taken_for_a_key_that_is_written_otherwise(db, key):
    db.write("t", {"time": [START], "sym": ["AB"]})
    for name in ("AB", "A"):
        found = db.sql(f"SELECT count(*) AS '{name}' FROM t WHERE sym = {key} GROUP BY sym")
        assert found.to_dicts() == [{name: 1}]
