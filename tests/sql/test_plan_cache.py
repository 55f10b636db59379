"""A query that comes again is not planned again, unless its plan could be out of date."""

import datetime as dt
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import splaydb
from splaydb.engine.registry import FUNCTIONS
from splaydb.sql import plan_cache, queries

# Its plan holds the keys that pass the filter.
TOTALS = "SELECT sym, sum(x) FROM t WHERE sym LIKE 'A%' GROUP BY sym ORDER BY sym"
DAYS = "SELECT time::DATE, sum(x) FROM t GROUP BY 1 ORDER BY 1"


def add(db, sym, x, hour=23):
    time = dt.datetime(2024, 1, 1, hour, tzinfo=dt.UTC)
    db.write("t", {"time": [time], "sym": [sym], "x": [x]}, time="time", by="sym", partition="day")


@pytest.fixture
def planned(db, monkeypatch):
    """The statements that have been planned, on a data set with one row."""
    add(db, "A", 1)
    texts, plan = [], queries.plan_statement
    monkeypatch.setattr(
        queries, "plan_statement", lambda t, *rest: texts.append(t.text()) or plan(t, *rest)
    )
    return texts


def twice(db, query, *given, **options):
    first, second = (db.sql(query, *given, **options).rows() for _ in range(2))
    assert first == second
    return first


def test_a_plan_is_made_once_and_run_each_time(db, planned):
    assert twice(db, TOTALS) == twice(db, TOTALS, kernels=False) == [("A", 1)]
    assert planned == [TOTALS, TOTALS]
    assert len({db.sql("SELECT random() FROM t").item() for _ in range(3)}) == 3
    assert len(planned) == 3


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        ("INSERT INTO t VALUES ('2024-01-05', 'AB', 2)", [("A", 1), ("AB", 2)]),
        ("UPDATE t SET x = 5", [("A", 5)]),
        ("DELETE FROM t", []),
        ("CREATE OR REPLACE TABLE t AS SELECT 'AZ' AS sym, 0.5::DOUBLE AS x", [("AZ", 0.5)]),
        ("CREATE TEMP TABLE t AS SELECT 'AT' AS sym, 7 AS x", [("AT", 7)]),
        ("CREATE TEMP VIEW t AS SELECT 'AV' AS sym, 8 AS x", [("AV", 8)]),
        ("CREATE TEMP MACRO sum(x) AS max(x) + 10", [("A", 11)]),
    ],
)
def test_a_statement_that_changes_the_answer(db, planned, change, rows):
    twice(db, TOTALS)
    db.sql(change)
    assert twice(db, TOTALS) == rows


def test_a_view_that_is_replaced(db, planned):
    for factor, kind in enumerate(["VIEW", "VIEW", "TEMP VIEW", "TEMP VIEW"]):
        name = "w" if "TEMP" in kind else "v"
        db.sql(f"CREATE OR REPLACE {kind} {name} AS SELECT sym, x * {factor} AS x FROM t")
        assert twice(db, f"SELECT sym, max(x) FROM {name} GROUP BY sym") == [("A", factor)]


def test_a_write_by_another_process(db, planned):
    twice(db, TOTALS)
    script = "import splaydb, sys; splaydb.connect(sys.argv[1]).sql(sys.argv[2])"
    insert = "INSERT INTO t VALUES ('2024-01-05', 'AB', 2)"
    subprocess.run([sys.executable, "-c", script, db.path, insert], check=True)
    assert twice(db, TOTALS) == [("A", 1), ("AB", 2)]


def test_a_transaction_that_is_rolled_back(db, planned):
    twice(db, TOTALS)
    db.sql("BEGIN")
    add(db, "AB", 2)
    assert twice(db, TOTALS) == [("A", 1), ("AB", 2)]
    db.sql("ROLLBACK")
    assert twice(db, TOTALS) == [("A", 1)]
    add(db, "AC", 3)
    assert twice(db, TOTALS) == [("A", 1), ("AC", 3)]


def test_old_versions_and_their_end(db, planned):
    add(db, "AB", 2)
    old, by_clause = db.at(1), TOTALS.replace("FROM t", "FROM t AT (VERSION => 1)")
    for _ in range(2):
        assert twice(old, TOTALS) == twice(db, by_clause) == [("A", 1)]
        assert twice(db, TOTALS) == [("A", 1), ("AB", 2)]
    db.vacuum(keep=1)
    for source, query in [(old, TOTALS), (db, by_clause)]:
        with pytest.raises(splaydb.NotFoundError, match="no longer kept"):
            source.sql(query)


def test_compaction_leaves_no_file_held(db, planned):
    db.write("t", db["t"].read().sample(40_000, with_replacement=True))
    add(db, "B", 0)
    assert twice(db, TOTALS) == [("A", 40_001)]
    before = set(Path(db.path).glob("*/t/*"))
    db["t"].compact()
    db.vacuum(keep=1)
    assert before and not any(file.exists() for file in before)
    if (maps := Path("/proc/self/maps")).exists():
        gc.collect()
        assert not any(str(file) in maps.read_text() for file in before)
    assert twice(db, TOTALS) == [("A", 40_001)]


def test_a_setting_of_this_thread_or_of_all(db, planned):
    assert twice(db, DAYS) == [(dt.date(2024, 1, 1), 1)]
    db.sql("SET TimeZone = 'Asia/Tokyo'")
    assert twice(db, DAYS) == [(dt.date(2024, 1, 2), 1)]
    with ThreadPoolExecutor(1) as other:
        assert other.submit(twice, db, DAYS).result() == [(dt.date(2024, 1, 1), 1)]
        other.submit(db.sql, "SET GLOBAL threads = 1").result()
    planned.clear()
    twice(db, DAYS)
    assert planned == [DAYS]


@pytest.mark.parametrize(
    ("setting", "query", "rows"),
    [
        ("GLOBAL TimeZone = 'Asia/Tokyo'", DAYS, [(dt.date(2024, 1, 2), 3)]),
        ("default_order = 'DESC'", TOTALS, [("AB", 2), ("A", 1)]),
        ("default_collation = 'nocase'", "SELECT x FROM t WHERE sym = 'ab'", [(2,)]),
    ],
)
def test_a_setting_that_another_thread_makes_for_all(db, planned, setting, query, rows):
    add(db, "AB", 2)
    assert twice(db, query) != rows
    with ThreadPoolExecutor(1) as other:
        other.submit(db.sql, f"SET {setting}").result()
    assert pl.concat(db.stream(query)).rows() == twice(db, query) == rows
    with ThreadPoolExecutor(1) as new:
        assert new.submit(twice, db, query).result() == rows


def test_a_change_of_the_functions(db, planned, monkeypatch):
    twice(db, TOTALS)
    monkeypatch.setattr(FUNCTIONS, "edition", FUNCTIONS.edition + 1)
    twice(db, TOTALS)
    assert planned == [TOTALS, TOTALS]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(x) FROM t WHERE sym = $1",
        "SELECT sum(x) FROM t WHERE sym = ? GROUP BY sym",
        "SELECT sum(CASE WHEN sym = $1 THEN x END) FROM t GROUP BY time",
    ],
)
def test_other_parameters(db, planned, query):
    add(db, "B", 2)
    assert [db.sql(query, [sym]).item() for sym in "ABA"] == [1, 2, 1]


def test_data_frames_come_and_go_and_are_not_held(db, planned):
    twice(db, TOTALS)
    for x in (5, 6):
        frame = pl.DataFrame({"sym": ["A"], "x": [x]})
        assert db.sql(TOTALS, tables={"t": frame}).rows() == [("A", x)]
        assert db.sql(TOTALS.replace("FROM t", "FROM frame")).rows() == [("A", x)]
    assert twice(db, TOTALS) == [("A", 1)]
    held = weakref.ref(frame)
    del frame
    locals()  # whose copy of the variables is only now brought up to date
    gc.collect()
    assert held() is None


def test_the_clock_variables_and_files(db, planned, tmp_path):
    clock = "SELECT max(epoch_us(now()) + x) FROM t GROUP BY sym"
    assert db.sql(clock).item() < db.sql(clock).item()
    file = tmp_path / "left.parquet"
    joined = f"SELECT l.* EXCLUDE (time), x FROM '{file}' l ASOF JOIN t ON l.time >= t.time"
    for name in ("a", "b"):
        db["t"].read().select("time", pl.lit(name).alias(name)).write_parquet(file)
        assert db.sql(joined).to_dicts() == [{name: name, "x": 1}]
    for width in (1, 2):
        db.sql(f"SET VARIABLE width = {width}")
        bars = "SELECT hour(time_bucket(to_hours(getvariable('width')), time)) FROM t GROUP BY ALL"
        assert twice(db, bars) == [(24 - width,)]


@pytest.mark.parametrize("clock", ["ago(INTERVAL 0 SECOND)", "now()", "current_timestamp"])
def test_a_filter_by_the_clock_moves_with_it(db, planned, clock):
    query = f"SELECT sum(x) FROM t WHERE time <= {clock} GROUP BY sym"
    assert twice(db, query) == [(1,)]
    db.write("t", {"time": [dt.datetime.now(dt.UTC)], "sym": ["A"], "x": [2]})
    assert twice(db, query) == [(3,)]
    assert "kernel: groups" in db.explain(query)


def test_threads_that_read_while_another_writes(db, planned):
    def read(_):
        for _ in range(30):
            least = db.version
            rows = db.sql(TOTALS).rows()
            assert len(rows) >= least and sum(x for _, x in rows) == len(rows)

    with ThreadPoolExecutor(3) as pool:
        readers = pool.map(read, range(3))
        for number in range(10):
            add(db, f"A{number}", 1)
        list(readers)


def test_only_so_many_are_kept(db, planned, monkeypatch):
    monkeypatch.setattr(plan_cache, "MOST_QUERIES", 2)
    for number in (1, 2, 1, 3, 1, 2):
        db.sql(f"SELECT {number}")
    assert planned == ["SELECT 1", "SELECT 2", "SELECT 3", "SELECT 2"]
