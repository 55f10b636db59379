"""Many small partitions are sorted, checked and read together."""

import os

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import splaydb
from splaydb.partitions import bundles


def rows_of(days, count, seed):
    rng = np.random.default_rng(seed)
    hours = rng.integers(0, 24 * days, count)
    numbers = pl.Series(rng.integers(0, 9, count))
    some = pl.when(pl.Series(rng.random(count) > 0.03)).then(numbers)
    return pl.select(
        time=pl.Series(np.datetime64("2024-01-01", "us") + hours.astype("m8[h]")),
        sym=some.cast(pl.String),
        n=pl.int_range(count),
        price=pl.Series(np.where(hours % 7, rng.normal(size=count), -np.nan)),
        gaps=some / 2,
        small=numbers.cast(pl.Int8),
        exact=numbers.cast(pl.Decimal(9, 2)),
        clock=numbers.cast(pl.Time),
        flag=numbers > 4,
        note=some.cast(pl.String).str.pad_start(20),
        pair=pl.concat_list(numbers, some),
        nothing=None,
    )


def stored(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/*/*.arrow")}


@pytest.mark.parametrize(
    ("key", "time", "is_sorted"),
    [
        (pl.String, pl.Datetime("us"), False),
        (pl.String, pl.Datetime("ns", "Asia/Tokyo"), True),
        (pl.Int16, pl.Date, False),
        (None, pl.Datetime("ms"), False),
        (None, pl.Date, True),
    ],
)
def test_sorting_together_gives_the_same_files(tmp_path, monkeypatch, key, time, is_sorted):
    rows = rows_of(11, 300, 0).cast({"sym": key or pl.String, "time": time})
    rows = rows.sort("time") if is_sorted else rows
    found = []
    for fewest in (2, 10**9):
        monkeypatch.setattr("splaydb.partitions.sorting_together._FEWEST_PARTITIONS", fewest)
        with splaydb.connect(folder := tmp_path / str(fewest)) as db:
            for part in (rows[:250], rows[250:]):
                db.write("t", part, time="time", by=key and "sym", partition="day")
            found.append((stored(folder), db.sql("FROM t WHERE time >= '2024-01-03 05:00'")))
    assert len(found[0][0]) >= 11 * rows.width
    assert found[0][0] == found[1][0]
    assert_frame_equal(found[0][1], found[1][1])


@pytest.fixture
def days(tmp_path):
    with splaydb.connect(tmp_path) as db:
        for seed, name in enumerate("tq"):
            rows = rows_of(40, 3000, seed).select("time", "sym", "n", "gaps")
            db.write(name, rows, time="time", by="sym", partition="day")
        yield db


def test_joins_and_totals_of_separate_partitions(days, monkeypatch):
    monkeypatch.setattr(bundles, "FEWEST_SEGMENTS", 10**9)
    for piece_rows in (500_000, 700):
        monkeypatch.setattr("splaydb.sql.flows.pieces.PIECE_ROWS", piece_rows)
        joins = [
            f"SELECT t.*, q.n AS m FROM t ASOF JOIN q ON t.sym = q.sym AND t.time {sign} q.time"
            for sign in (">=", ">", "<=", "<")
        ]
        totals = "SELECT sym, sum(n * gaps), count(gaps), min(n), stddev(n) FROM t GROUP BY sym"
        for query in [*joins, totals]:
            query += f" ORDER BY ALL LIMIT {piece_rows * 10}"
            assert_frame_equal(days.sql(query), days.sql(query, kernels=False))


def test_a_file_that_shrinks_between_queries(days, tmp_path, monkeypatch):
    monkeypatch.setattr(bundles, "FEWEST_SEGMENTS", 10**9)
    query = "SELECT sym, sum(n * gaps) FROM t GROUP BY sym"
    for _ in range(2):
        days.sql(query)
    os.truncate(next(tmp_path.glob("2024-01-20/t/gaps.*")), 100)
    with pytest.raises(splaydb.StoreError, match="is damaged: it has 100 bytes"):
        days.sql(query)


@pytest.mark.parametrize("column", ["gaps", "sym"])
def test_a_bundle_outlives_its_files_but_is_never_made_of_damaged_ones(days, tmp_path, column):
    query = "SELECT sym, sum(n * gaps) FROM t GROUP BY sym ORDER BY sym"
    expected = days.sql(query)
    os.truncate(next(tmp_path.glob(f"2024-01-20/t/{column}.*")), 100)
    assert_frame_equal(days.sql(query), expected)
    with splaydb.connect(tmp_path) as again, pytest.raises(splaydb.StoreError, match="100 bytes"):
        again.sql(query)


BUNDLED = [
    "FROM t",
    "FROM t WHERE small > 5",
    "FROM t WHERE n < 0",
    "FROM t WHERE sym IN ('1', '7') AND time BETWEEN '1969-12-25 03:00' AND '1970-01-12'",
    "SELECT n, md5(note) FROM t WHERE time > '1969-12-23 11:00'",
    "SELECT sym, sum(gaps), first(n ORDER BY time), last(n ORDER BY time) FROM t GROUP BY 1",
    "SELECT sym, date_trunc('week', time), min(price), count(*) FROM t GROUP BY ALL",
    "SELECT *, lag(n) OVER (PARTITION BY sym ORDER BY time) FROM t",
    "FROM t ASOF LEFT JOIN t q ON t.sym = q.sym AND t.time > q.time",
    "SELECT t.n, q.n AS m FROM t ASOF JOIN t q ON t.time <= q.time",
]


@pytest.mark.parametrize(
    ("key", "time", "piece_rows"),
    [("sym", pl.Datetime("ns"), 500_000), ("sym", pl.Date, 300), (None, pl.Datetime("us"), 300)],
)
def test_bundles_change_no_answer(tmp_path, monkeypatch, key, time, piece_rows):
    """Of appends in turn, late rows, a compressed day, and columns that came or widened later."""
    rows = rows_of(24, 1200, 1).with_columns(pl.col("time") - pl.duration(days=19_735))
    rows, made, of = rows.cast({"time": time}).sort("time"), [], bundles.Bundle.of
    monkeypatch.setattr("splaydb.sql.flows.pieces.PIECE_ROWS", piece_rows)
    monkeypatch.setattr(bundles.Bundle, "of", lambda *x: made.append(of(*x)) or made[-1])
    with splaydb.connect(tmp_path) as db:
        db.write("t", rows[:330].drop("flag", "gaps"), time="time", by=key, partition="day")
        db["t"].compress("1969-12-21")
        for part in (rows[330:610], rows[610:615], rows[615:], rows[800:803]):
            db.write("t", part.with_columns(pl.col("small").cast(pl.Int16) * 100))
        found = [*map(db.sql, BUNDLED), db["t"].read(start="1969-12-24")]
    assert {bundle.by_key for bundle in made} == {False, True}
    assert any(len({m.partition for m in each.members}) < len(each.members) for each in made)
    monkeypatch.setattr(bundles, "FEWEST_SEGMENTS", 10**9)
    with splaydb.connect(tmp_path) as db:
        expected = [*map(db.sql, BUNDLED), db["t"].read(start="1969-12-24")]
    for query, ours, theirs in zip([*BUNDLED, "read"], found, expected, strict=True):
        if any(word in query for word in ("GROUP", "OVER", "JOIN")):
            order = ["n"] if "n" in ours.columns else ours.columns
            ours, theirs = (each.sort(order, maintain_order=True) for each in (ours, theirs))
        assert_frame_equal(ours, theirs)


def test_bundles_follow_changes_and_stay_within_the_limit(days, tmp_path):
    query = "SELECT sum(total) FROM (SELECT sum(n) AS total FROM t GROUP BY sym)"
    total, version = days.sql(query).item(), days.version
    with pytest.raises(ZeroDivisionError), days.transaction():
        days.sql("UPDATE t SET n = n + 1")
        assert days.sql(query).item() == total + 3000
        raise ZeroDivisionError
    days.sql("UPDATE t SET n = n + 2")
    assert days.sql(query).item() == total + 6000
    days.restore(version)
    assert days.sql(query).item() == total
    with splaydb.connect(tmp_path, memory_limit="1MB") as tight:
        assert tight["t"].read()["n"].sum() == total
        assert tight._store()._files.bundles._bytes == 0


def test_changes_find_their_rows_beside_a_partition_with_late_ones(days):
    late = rows_of(1, 5, 2).select("time", "sym", "gaps", n=pl.col("n") + 3000)
    days.write("t", late)
    assert days.sql("DELETE FROM t WHERE n % 7 = 1").item() == len(range(1, 3005, 7))
    days.write("t", late.with_columns(n=-1))
    days.sql("UPDATE t SET n = -n WHERE n % 7 = 2")
    expected = [-n if n % 7 == 2 else n for n in range(3005) if n % 7 != 1] + [-1] * 5
    assert sorted(days["t"].read()["n"]) == sorted(expected)
