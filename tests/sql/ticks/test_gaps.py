"""`fill_gaps` adds a row for each step that has none, and fills only those."""

import datetime as dt
import random

import polars as pl
import pytest
from tick_tables import answer, assert_same

import splaydb

ORIGIN, STEP = dt.datetime(2024, 1, 2, 23, 30), dt.timedelta(minutes=5)
SCHEMA = {"sym": pl.String, "step": pl.Int64, "price": pl.Float64, "size": pl.Int64}


def filled(known, step, method):
    """The value at a step without a row, from the (step, value) pairs in order."""
    before = [pair for pair in known if pair[0] < step and pair[1] is not None]
    after = [pair for pair in known if pair[0] > step and pair[1] is not None]
    if method == "previous" and before:
        return before[-1][1]
    if method == "linear" and before and after:
        (start, low), (stop, high) = before[-1], after[0]
        return low + (high - low) * (step - start) / (stop - start)
    return None


def timed(rows, **dtypes):
    frame = pl.DataFrame(rows, SCHEMA | dtypes, orient="row")
    return frame.with_columns(step=ORIGIN + pl.col("step") * STEP).rename({"step": "bucket"})


@pytest.mark.parametrize("method", ["null", "previous", "linear"])
@pytest.mark.parametrize("seed", range(6))
def test_generated_bars(db, method, seed):
    rng = random.Random(seed)
    values = [None, None, *range(6)]
    rows = [
        (key, step, rng.choice(values), rng.choice(values))
        for key, count in [("A", 7), ("B", 1), (None, 4)]
        for step in sorted(rng.sample(range(14), count))
    ]
    db.write("bars", timed(rows), time="bucket", by="sym", partition="day")
    bounded, only_price = seed % 2, seed % 3 == 0
    added = []
    for key in ["A", "B", None]:
        steps, prices, sizes = zip(*(row[1:] for row in rows if row[0] == key), strict=True)
        for step in set(range(-2, 16) if bounded else range(steps[0], steps[-1])) - set(steps):
            price = filled(list(zip(steps, prices, strict=True)), step, method)
            size = filled(list(zip(steps, sizes, strict=True)), step, method)
            added.append((key, step, price, None if only_price else size))
    options = f"every := INTERVAL 5 MINUTE, method := '{method}'"
    if bounded:
        options += f", start := TIMESTAMP '{ORIGIN - 2 * STEP}'"
        options += f", stop := TIMESTAMP '{ORIGIN + 16 * STEP}'"
    if only_price:
        options += ", columns := ['price']"
    dtypes = {"size": pl.Float64} if method == "linear" and not only_price else {}
    assert_same(answer(db, f"FROM fill_gaps('bars', {options})"), timed(rows + added, **dtypes))


def test_bars_in_a_cte_with_text(db):
    ticks = {"time": [ORIGIN + STEP * n for n in (0.2, 0.4, 2.5)], "note": ["a", "b", "c"]}
    db.write("trade", ticks | {"sym": ["A"] * 3}, time="time", by="sym")
    query = """WITH bars AS (SELECT time_bucket(INTERVAL 5 MINUTE, time) AS bucket, sym,
            last(note ORDER BY time) AS note, count(*) AS n FROM trade GROUP BY ALL)
        FROM fill_gaps('bars', every := INTERVAL 5 MINUTE, method := 'previous', by := 'sym',
            time := 'bucket', columns := ['note']) ORDER BY bucket"""
    assert answer(db, query, "kernel: groups").rows() == [
        (ORIGIN, "A", "b", 2),
        (ORIGIN + STEP, "A", "b", None),
        (ORIGIN + 2 * STEP, "A", "c", 1),
    ]


def test_a_table_of_dates_without_a_key(db):
    days = [dt.date(2024, 2, 28), dt.date(2024, 2, 29), dt.date(2024, 3, 1)]
    db.write("daily", {"date": days[::2], "close": [1.0, 2.0]}, time="date")
    query = "FROM fill_gaps('daily', every := INTERVAL 1 DAY, method := 'linear') ORDER BY date"
    assert answer(db, query).rows() == list(zip(days, [1, 1.5, 2], strict=True))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("method := 'previous'", "every"),
        ("every := INTERVAL 5 MINUTE, method := 'cubic'", "method|cubic"),
        ("every := INTERVAL 5 MINUTE, method := 'previous', columns := ['prise']", "prise"),
    ],
)
def test_a_mistake_is_named(db, options, named):
    db.write("bars", timed([("A", 0, 1, 1)]), time="bucket", by="sym")
    with pytest.raises(splaydb.Error, match=named):
        db.sql(f"FROM fill_gaps('bars', {options})")
