"""Many small partitions are sorted, checked and read together."""

import os

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import splaydb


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


def test_joins_and_totals(days, monkeypatch):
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


def test_a_file_that_shrinks_between_queries(days, tmp_path):
    query = "SELECT sym, sum(n * gaps) FROM t GROUP BY sym"
    for _ in range(2):
        days.sql(query)
    os.truncate(next(tmp_path.glob("2024-01-20/t/gaps.*")), 100)
    with pytest.raises(splaydb.StoreError, match="is damaged: it has 100 bytes"):
        days.sql(query)
