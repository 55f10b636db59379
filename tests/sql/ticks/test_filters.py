"""Filters that are tested in the files, and what reading keeps from one query to the next."""

import math
import os
import random
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tick_tables import MANY_ROWS, PIECE_ROWS

import splaydb

ROWS = 3000
NUMBERS = ["0", "-0.0", "1", "-1", "0.1", "2.50", "-2.505", ".5", "2147483648", "999999999999999"]
VALUES = {
    "double": (pl.Float64, [0.0, -0.0, 0.1, 2.5, -1.0, 5e-324, math.nan, -math.nan, -math.inf]),
    "long": (pl.Int64, [0, 1, -1, 2, 3, 2**63 - 1, -(2**63), 2**31]),
    "short": (pl.Int32, [0, 1, -1, 2, 3, 2**31 - 1, -(2**31)]),
    "cost": (pl.Decimal(18, 2), list(map(Decimal, ["0", "0.1", "2.5", "-2.5", "-2.51", "1e15"]))),
    "tiny": (pl.Int8, [0, 1, -128]),
    "flag": (pl.Boolean, [True, False]),
    "note": (pl.String, ["", "odd lot", "twelve bytes", "longer than twelve bytes: größe"]),
    "list": (pl.List(pl.Float64), [[], [1.0, None]]),
}


def rows(nulls):
    rng = random.Random(nulls)
    columns = {
        name: pl.Series(
            [None if rng.random() < nulls else rng.choice(x) for _ in range(ROWS)], dtype=t
        )
        for name, (t, x) in VALUES.items()
    }
    day = pl.Series(sorted(rng.choices(range(9), range(1, 10), k=ROWS)), dtype=pl.Date)
    sym = rng.choices(["A", "a key of more than twelve bytes", "C", None], [9, 5, 1, nulls], k=ROWS)
    return pl.DataFrame({"day": day, "sym": sym, "n": range(ROWS), **columns})


@pytest.fixture(scope="module", params=[0, 0.3])
def stored(request):
    frame = rows(request.param)
    with splaydb.connect() as db:
        for part in (
            frame[:2000],
            frame[2000:2900],
            frame[2900:].with_columns(day=frame["day"][:100]),
        ):
            db.write("t", part, time="day", by="sym", partition="day")
        yield db, {"f": pl.concat([frame[7:1000], frame[1000:]], rechunk=False)}


@pytest.fixture
def large_cases(large_cases, monkeypatch):
    """With pieces that suit these tables."""

    def cases(count):
        for rng in large_cases(count):
            monkeypatch.setattr(PIECE_ROWS, rng.choice([250, 1000, 500_000]))
            yield rng

    return cases


def condition(rng):
    name, sign = (
        rng.choice(["double", "long", "short", "cost"]),
        rng.choice(["=", "<", "<=", ">", ">="]),
    )
    low, high = rng.choices(NUMBERS, k=2)
    bounded = [f"{name} {sign} {low}"] * 4 + [
        f"{name} BETWEEN {low} AND {high}",
        "n > 10",
        "n >= 0",
    ]
    return rng.choice([*bounded, "flag", "tiny = 1 OR double * 2 > 1"])


def test_filters_give_duckdbs_rows_in_its_order(stored, large_cases):
    db, frames = stored
    for rng in large_cases(25):
        where = " AND ".join(condition(rng) for _ in range(rng.choice([1, 1, 2])))
        query = f"FROM {rng.choice('ttf')} WHERE {where}"
        expected = db.sql(query, tables=frames, kernels=False)
        for _ in range(2):
            assert_frame_equal(db.sql(query, tables=frames), expected, check_exact=True)


def test_a_frames_texts_and_nans_come_through(db, monkeypatch):
    monkeypatch.setattr("splaydb.partitions.memory_tables._PARTITION_ROWS", 700)
    monkeypatch.setattr("splaydb.partitions.memory_tables._ROWS_WORTH_A_KERNEL", 0)
    monkeypatch.setattr(MANY_ROWS, 0)
    f = pl.concat([rows(0)[5:], rows(0.3)[3:]], rechunk=False).select("n", "note", "double")
    assert_frame_equal(
        db.sql("FROM f WHERE n > 9 AND n < 2990"), f.filter(pl.col.n.is_between(10, 2989))
    )
    assert_frame_equal(db.sql("FROM f WHERE n >= 0"), f)
    assert_frame_equal(db.sql("FROM f WHERE n < 0"), f.clear())
    assert_frame_equal(db.sql("FROM f", kernels=False), f)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT n FROM f ORDER BY day DESC LIMIT 5",
        "SELECT arg_max(n, day), arg_min(n, day) FROM f WHERE n > 3",
        "SELECT DISTINCT ON (sym) * FROM f WHERE n > 3 ORDER BY sym, day DESC",
        "SELECT DISTINCT ON (sym) n FROM f ORDER BY 1 DESC",
        "SELECT DISTINCT ON (note) note, long FROM f ORDER BY note, long DESC NULLS FIRST",
        "FROM f QUALIFY row_number() OVER (PARTITION BY short ORDER BY day DESC) = 1 ORDER BY n",
    ],
)
def test_a_large_frames_equal_times_keep_their_order(stored, monkeypatch, query):
    db, frames = stored
    expected = db.sql(query, tables=frames, kernels=False)
    monkeypatch.setattr("splaydb.partitions.memory_tables._PARTITION_ROWS", 700)
    monkeypatch.setattr(MANY_ROWS, 0)
    monkeypatch.setattr(PIECE_ROWS, 500)
    assert_frame_equal(db.sql(query, tables=frames), expected)


def test_filters_before_other_steps(stored, large_cases):
    db, frames = stored
    queries = [
        "SELECT sym, note, median(n) FROM t WHERE {} GROUP BY ALL",
        "SELECT n, lag(note) OVER (PARTITION BY sym ORDER BY day) FROM t WHERE {}",
        "SELECT DISTINCT ON (sym) * FROM t WHERE {} ORDER BY sym, day DESC",
        "SELECT note, count(*), sum(n) FROM f WHERE {} GROUP BY note",
        "SELECT n, note, double FROM f WHERE {} ORDER BY n DESC LIMIT 5",
    ]
    for rng, query in zip(large_cases(10), queries * 2, strict=True):
        query = query.format(condition(rng))
        found, expected = (db.sql(query, tables=frames, kernels=k) for k in (True, False))
        assert_frame_equal(found, expected, check_row_order=False)


@pytest.mark.parametrize("column", ["sym", "x"])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 100)])
def test_damage_among_many_kept_files_is_named(db, monkeypatch, column, damage):
    monkeypatch.setattr(MANY_ROWS, 0)
    n = np.arange(80_000)
    frame = {"day": pl.Series(n // 10_000, dtype=pl.Date), "sym": n % 3, "x": n}
    db.write("t", frame, time="day", by="sym", partition="day")
    queries = ["FROM t WHERE x > 5", "FROM t", "SELECT sym, sum(hash(x)) FROM t GROUP BY sym"]
    for query in queries * 2:
        db.sql(query)
    damage(path := sorted(db.path.rglob(f"{column}.*"))[5])
    for query in queries:
        with pytest.raises(splaydb.StoreError, match=path.name):
            db.sql(query)
