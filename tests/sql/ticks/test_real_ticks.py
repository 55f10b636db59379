"""Real trades and quotes give the same joins and bars as Polars."""

import polars as pl
import pytest
from tick_tables import PIECE_ROWS, answer, assert_paths, assert_same

import splaydb

FILES = {"trade": "taq_trades_raw", "quote": "taq_quotes_raw", "multi": "multi_trades"}


@pytest.fixture(scope="module")
def frames(data):
    def read(file):
        frame = pl.read_csv(data / "ticks" / f"{file}.csv.gz", infer_schema_length=None)
        return frame.with_columns(pl.col("DT").str.to_datetime(), n=pl.int_range(pl.len()))

    return {table: read(file).sort("DT", "n") for table, file in FILES.items()}


@pytest.fixture(scope="module")
def db(frames):
    with splaydb.connect() as db, pytest.MonkeyPatch.context() as patch:
        patch.setattr(PIECE_ROWS, 10_000)
        for table, frame in frames.items():
            db.write(table, frame, time="DT", by="SYMBOL", partition="day")
        yield db


@pytest.mark.parametrize(
    ("condition", "options"),
    [
        ("t.DT >= q.DT", {}),
        ("t.DT > q.DT", {"allow_exact_matches": False}),
        ("t.DT <= q.DT", {"strategy": "forward"}),
        ("t.DT >= q.DT AND t.DT - q.DT <= INTERVAL 100 MILLISECOND", {"tolerance": "100ms"}),
        ("t.DT >= q.DT AND t.EX = q.EX", {"by": ["SYMBOL", "EX"]}),
        ("t.DT + INTERVAL 1 SECOND >= q.DT", {"left_on": "later"}),
    ],
)
def test_as_of_joins(db, frames, condition, options):
    query = f"""SELECT t.n, q.n AS n_right, PRICE, BID, OFR
        FROM trade t ASOF LEFT JOIN quote q ON t.SYMBOL = q.SYMBOL AND {condition}"""
    trades = frames["trade"].with_columns(later=pl.col("DT").dt.offset_by("1s"))
    options = {"left_on": "DT", "right_on": "DT", "by": "SYMBOL"} | options
    expected = trades.join_asof(frames["quote"], check_sortedness=False, **options)
    assert_paths(db.explain(query), "kernel: as-of join")
    result = db.sql(query)
    assert_same(result, expected.select(result.columns))


@pytest.mark.parametrize("table", ["trade", "multi"])
@pytest.mark.parametrize(("width", "every"), [("1 SECOND", "1s"), ("5 MINUTE", "5m")])
def test_bars(db, frames, table, width, every):
    query = f"""SELECT SYMBOL, time_bucket(INTERVAL {width}, DT) AS bucket,
        first(PRICE ORDER BY DT) AS open, max(PRICE) AS high, min(PRICE) AS low,
        last(PRICE ORDER BY DT) AS close, sum(SIZE) AS volume, vwap(PRICE, SIZE) AS vwap
        FROM {table} GROUP BY ALL"""
    price, size = pl.col("PRICE"), pl.col("SIZE")
    groups = frames[table].group_by("SYMBOL", bucket=pl.col("DT").dt.truncate(every))
    expected = groups.agg(
        open=price.first(),
        high=price.max(),
        low=price.min(),
        close=price.last(),
        volume=size.sum(),
        vwap=(price.dot(size) / size.sum()).fill_nan(None),
    )
    assert_same(answer(db, query, "kernel: groups"), expected)
