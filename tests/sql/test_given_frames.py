"""A plan serves any data frame of the same kind, and keeps nothing of the last one's rows."""

import datetime as dt
import gc
import weakref

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from splaydb.sql import queries

BY_KEY = "OVER (PARTITION BY sym ORDER BY time)"
ROLLING = f"SELECT id, sum(x) {BY_KEY} FROM f"
LASTING = [
    "FROM f WHERE x > 0.5",
    "SELECT sym, sum(x), first(id) FROM f GROUP BY sym",
    "SELECT sym, date_trunc('hour', time), last(id ORDER BY time) FROM f GROUP BY ALL",
    "SELECT DISTINCT ON (sym) * FROM f ORDER BY sym, time DESC",
    "SELECT id FROM f ORDER BY x LIMIT 3",
    ROLLING,
    f"FROM (SELECT sym, id, lag(id) {BY_KEY} FROM f) WHERE sym = 'C'",
    "SELECT f.id, g.id FROM f ASOF LEFT JOIN g USING (sym, time)",
    "SELECT f.id, t.id FROM f ASOF LEFT JOIN t USING (sym, time)",
    "SELECT f.id, t.id FROM f JOIN t USING (sym, time)",
    "SELECT sym, acf(x, lags := 1 ORDER BY time) FROM f GROUP BY sym",
    "SELECT id, predict((SELECT fit_linear([x], id) FROM f), [x]) FROM t",
    "SELECT id, predict(m, [x]) FROM f, (SELECT fit_linear([x], id) AS m FROM g)",
]
# What they learn of one frame's keys is wrong for the next.
PASSING = [
    "SELECT t.id, f.id FROM t ASOF LEFT JOIN f USING (sym, time)",
    f"FROM (SELECT sym, id, lag(id) {BY_KEY} FROM f) WHERE sym LIKE '%C' OR sym > 'D'",
]


def ticks(seed, rows=None):
    rng = np.random.default_rng(seed)
    rows = rows or int(rng.integers(64, 128))
    times = [dt.datetime(2024, 1, 1) + dt.timedelta(minutes=int(m)) for m in rng.choice(300, rows)]
    keys = rng.choice(rng.permutation(list("ABCDEF"))[:3], rows)
    return pl.DataFrame({"time": times, "sym": keys, "x": rng.random(rows), "id": range(rows)})


@pytest.fixture
def planned(db, monkeypatch):
    db.write("t", pl.concat([ticks(100), ticks(101)]), time="time", by="sym")
    made, plan = [], queries.plan_statement
    monkeypatch.setattr(queries, "plan_statement", lambda *x: made.append(x[0]) or plan(*x))
    return made


def assert_as_if_new(db, query, **frames):
    ours = db.sql(query, tables=frames)
    with db.transaction():  # in which no plan is kept
        assert_frame_equal(ours, db.sql(query, tables=frames, kernels=False), check_row_order=False)


@pytest.mark.parametrize("many_rows", [0, 10**9])
@pytest.mark.parametrize("query", LASTING + PASSING)
def test_other_rows_of_the_same_kind(db, planned, monkeypatch, query, many_rows):
    monkeypatch.setattr("splaydb.sql.planner.context.MANY_ROWS", many_rows)
    for seed in range(5):
        assert_as_if_new(db, query, f=ticks(seed), g=ticks(seed + 50))
    assert query in PASSING or len(planned) == 5 + 1


def test_frames_of_other_kinds(db, planned):
    rows = ticks(0)
    without_times = rows.with_columns(time=pl.when(pl.col("id") > 9).then("time"))
    others = [rows.cast({"x": pl.Float32}), rows.select(rows.columns[::-1]), rows.clear()]
    others += [rows.cast({"sym": pl.Categorical}), rows.lazy(), rows.to_arrow(), without_times]
    for other in others:
        assert_as_if_new(db, ROLLING, f=ticks(1))
        assert_as_if_new(db, ROLLING, f=other)


def test_a_frame_that_is_changed_in_place(db):
    f = pl.DataFrame({"x": [1, 2]})
    for x in range(4):
        f[0, "x"] = x
        assert db.sql("SELECT sum(x) FROM f").item() == x + 2


def test_a_lazy_frame_is_collected_once_and_only_if_it_is_a_table(db):
    runs = []
    for dtype in (pl.Int64, pl.Int64, pl.Float64):
        rows = pl.LazyFrame({"x": [len(runs)]}, {"x": dtype})
        f = rows.map_batches(lambda frame: runs.append(1) or frame)
        assert db.sql("SELECT abs(f) FROM (SELECT 1 AS f)", tables={"f": f}).item() == 1
        assert db.sql("SELECT max(x) FROM f").item() == len(runs) - 1
    assert len(runs) == 3


@pytest.mark.parametrize("query", LASTING)
def test_no_rows_are_held(db, planned, query):
    gc.collect()
    for seed in range(4):
        x = np.random.default_rng(seed).random(100)
        frame, held = ticks(seed, 100).with_columns(x=pl.Series(x)), weakref.ref(x)
        del x
        assert held() is not None
        db.sql(query, tables={"f": frame, "g": frame})
        del frame
        locals()  # whose copy of the variables is only now brought up to date
        gc.collect()
        assert held() is None
