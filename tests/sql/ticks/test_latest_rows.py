"""The latest row of each key is right, and comes from only the partitions that hold one."""

import datetime as dt

import polars as pl
import pytest
from tick_tables import answer

import splaydb

FAST = "kernel: latest rows"
RANKED = "QUALIFY row_number() OVER (PARTITION BY sym ORDER BY time DESC{}) = 1"
SPELLINGS = [
    "SELECT sym, max(time) AS time, last(price ORDER BY time) AS price FROM trade {} GROUP BY sym",
    "SELECT DISTINCT ON (sym) sym, time, price FROM trade {} ORDER BY sym, time DESC",
    "SELECT sym, time, price FROM trade {} " + RANKED.format(""),
]
PRESENT = "SELECT sym, max(time) AS time, arg_max(price, time) AS price FROM trade {} GROUP BY sym"


def test_generated_tables(market, cases):
    for rng in cases(3):
        where = rng.choice(["", "", f"WHERE sym = {market.key(rng)}", "WHERE size > 3"])
        paths = [FAST] if market.keyed and not where else []
        latest = f"SELECT sym, time, price FROM trade {where} {RANKED.format(', n DESC')}"
        for query in SPELLINGS:
            market.check(query.format(where), market.stock(latest), *paths)
        present = "last(price ORDER BY time, n) FILTER (price IS NOT NULL)"
        expected = market.stock(PRESENT.format(where).replace("arg_max(price, time)", present))
        market.check(PRESENT.format(where), expected, *paths)


def day(number):
    return dt.datetime(2024, 1, number, 10)


@pytest.fixture
def damaged(tmp_path):
    """Four days, of which the first has lost its files. B last traded on the second."""
    rows = [(1, "A", 1), (1, "B", 2), (2, "B", 3), (3, "A", 4), (4, "A", 5), (4, "A", None)]
    days, keys, prices = zip(*rows, (4, "C", None), (3, "C", 6), strict=True)
    frame = {"time": [day(each) for each in days], "sym": list(keys), "price": list(prices)}
    with splaydb.connect(tmp_path) as db:
        db.write("trade", frame, time="time", by="sym", partition="day")
    for file in (tmp_path / "2024-01-01" / "trade").iterdir():
        file.unlink()
    with splaydb.connect(tmp_path) as db:
        with pytest.raises(splaydb.Error):
            db.sql("SELECT sum(price) FROM trade")
        yield db


@pytest.mark.parametrize("query", SPELLINGS)
def test_old_partitions_are_not_read(damaged, query):
    rows = damaged.sql(query.format("")).sort("sym").rows()
    assert rows == [("A", day(4), None), ("B", day(2), 3), ("C", day(4), None)]


def test_arg_max_goes_back_only_until_it_finds_a_value(damaged):
    rows = damaged.sql(PRESENT.format("")).sort("sym").rows()
    assert rows == [("A", day(4), 5), ("B", day(2), 3), ("C", day(4), 6)]


def test_the_latest_row_before_a_time(db):
    frame = {"time": [day(1), day(2), day(3), day(3)], "sym": list("BAAB"), "price": [1, 2, 3, 4]}
    db.write("trade", frame, time="time", by="sym", partition="day")
    for query in SPELLINGS:
        result = answer(db, query.format("WHERE time < '2024-01-03 10:00'"))
        assert result.sort("sym").rows() == [("A", day(2), 2), ("B", day(1), 1)]


@pytest.mark.parametrize("query", SPELLINGS)
def test_a_filter_around_them(damaged, query):
    for where, expected in [("sym = 'B'", [("B", day(2), 3)]), ("time < '2024-01-02'", [])]:
        assert damaged.sql(f"FROM ({query.format('')}) WHERE {where}").rows() == expected


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt8, pl.Date, pl.Time, pl.Float64])
def test_of_a_data_frame_the_last_to_arrive(db, large_cases, dtype, monkeypatch):
    monkeypatch.setattr("splaydb.partitions.memory_tables._PARTITION_ROWS", 64)
    spellings = [
        "SELECT DISTINCT ON (sym) n FROM f ORDER BY sym, t DESC",
        "SELECT DISTINCT ON (sym) n FROM f ORDER BY t DESC, sym",
        "SELECT n FROM (SELECT DISTINCT ON (1) * FROM f ORDER BY 1, 2 DESC)",
        "SELECT n FROM f QUALIFY row_number() OVER (PARTITION BY sym ORDER BY t DESC) = 1",
        *["SELECT arg_max(n, t) FROM f GROUP BY sym"] * dtype.is_temporal(),
    ]
    for rng in large_cases(2):
        keys, times = ["A", "a longer key", None], [1, 2, 3, *[None] * rng.randint(0, 1)]
        frame = pl.DataFrame({"sym": rng.choices(keys, k=200), "t": rng.choices(times, k=200)})
        frame = frame.with_columns(pl.col("t").cast(dtype), n=pl.int_range(200))
        latest = frame.sort("t", "n").group_by("sym").last()["n"]
        for query in spellings:
            assert sorted(answer(db, query, tables={"f": frame})[:, 0]) == sorted(latest), query
