"""Trades joined to quotes. Each peer has the fastest form found that gives the right answer."""

import math

import polars as pl

from .harness import Race, case
from .stores import Stores
from .tick_race import tick_race

_TABLES = ("trade", "quote")
_ASOF = "FROM trade t ASOF LEFT JOIN quote q ON t.sym = q.sym AND t.time >= q.time"


def _asof(stores: Stores, columns: str, polars_columns: pl.Expr, chdb_columns: str) -> Race:
    def polars() -> pl.LazyFrame:
        trade, quote = stores.polars("trade").lazy(), stores.polars("quote", "bid", "ask").lazy()
        joined = trade.join_asof(quote, on="time", by="sym", check_sortedness=False)
        return joined.select(polars_columns)

    def usual() -> pl.LazyFrame:
        trade, quote = map(stores.polars_as_usual, _TABLES)
        joined = trade.join_asof(quote, on="time", by="sym", check_sortedness=False)
        return joined.select("sym", "time", "bid", "ask").select(polars_columns)

    query = f"SELECT {columns} {_ASOF}"
    return tick_race(
        stores,
        query,
        duckdb=query,
        polars=polars,
        engine="streaming",
        usual=usual,
        chdb=f"SELECT {chdb_columns} {_ASOF}",
        tables=_TABLES,
    )


@case
def asof_join(stores: Stores) -> Race:
    """every trade with the quote in force, into a frame"""
    # chDB gives 0 where nothing matches.
    chdb = "t.sym, t.time, nullIf(q.bid, 0) AS bid, nullIf(q.ask, 0) AS ask"
    return _asof(stores, "t.sym, t.time, bid, ask", pl.all(), chdb)


@case
def asof_join_sums(stores: Stores) -> Race:
    """the same, reduced to sums"""
    sums = "sum(bid) AS bids, sum(ask) AS asks"
    return _asof(stores, sums, pl.col("bid", "ask").sum().name.suffix("s"), sums)


def _window_join(
    stores: Stores, seconds: int, duckdb: str | None = None, chdb: str | None = None
) -> Race:
    query = f"""
        FROM window_join('trade', 'quote',
            before := INTERVAL {seconds} SECOND, after := INTERVAL {seconds} SECOND,
            aggregates := ['max(ask) AS high', 'min(bid) AS low', 'count(*) AS n'])"""

    def polars() -> pl.LazyFrame:
        trades = stores.polars_by_symbol("trade", "price", "size")
        quotes = stores.polars_by_symbol("quote", "bid", "ask")
        joined = [_polars_window_join(*pair, seconds) for pair in zip(trades, quotes, strict=True)]
        return pl.concat(joined)

    return tick_race(stores, query, duckdb=duckdb, polars=polars, chdb=chdb, tables=_TABLES)


def _polars_window_join(trade: pl.LazyFrame, quote: pl.LazyFrame, seconds: int) -> pl.LazyFrame:
    """Put a row among one symbol's quotes where each trade's window ends, and roll back from it.

    Infinite prices in those rows are faster than nulls, and so is counting by row number.
    """
    reach = pl.duration(seconds=seconds, time_unit="ns")
    start, end = pl.col("time") - reach, pl.col("time") + reach
    ends = trade.select(end, bid=math.inf, ask=-math.inf)
    window = {"index_column": "time", "period": f"{2 * seconds}s", "closed": "both"}
    extremes = (
        quote.select("time", "bid", "ask")
        .merge_sorted(ends, "time")
        .with_columns(
            high=pl.col("ask").max().rolling(**window), low=pl.col("bid").min().rolling(**window)
        )
        .filter(pl.col("bid") == math.inf)
        .select(pl.when(pl.col("high").is_finite()).then(pl.col("high", "low")))
    )
    rows = quote.select(at="time").with_row_index()
    options = {"right_on": "at", "check_sortedness": False}
    counts = (
        trade.select(start=start, end=end)
        .join_asof(rows, left_on="end", **options)
        .join_asof(rows, left_on="start", strategy="forward", suffix="_first", **options)
        .select(n=(pl.col("index") + 1 - pl.col("index_first")).fill_null(0))
    )
    return pl.concat([trade, extremes, counts], how="horizontal")


@case
def window_join_1s(stores: Stores) -> Race:
    """the highest ask, lowest bid and count of quotes within a second of each trade"""
    # A window touches two buckets of its own width, which makes a hash join of it.
    duckdb = """
        SELECT trade.*, high, low, coalesce(n, 0) AS n
        FROM trade LEFT JOIN (
            SELECT id, max(ask) AS high, min(bid) AS low, count(*) AS n
            FROM (SELECT rowid AS id, sym, epoch_ns(time) - 1_000_000_000 AS start,
                         start // 2_000_000_000 + unnest([0, 1]) AS bucket
                  FROM trade) t
            JOIN quote q ON t.sym = q.sym AND bucket = epoch_ns(q.time) // 2_000_000_000
                 AND epoch_ns(q.time) BETWEEN start AND start + 2_000_000_000
            GROUP BY id
        ) ON trade.rowid = id"""
    chdb = """
        SELECT sym, time, price, size, nullIf(top, -inf) AS high, nullIf(bottom, inf) AS low, n
        FROM (
            SELECT sym, time, price, size, is_quote,
                   max(ask) OVER w AS top, min(bid) OVER w AS bottom, sum(is_quote) OVER w AS n
            FROM (SELECT sym, time, price, size, inf AS bid, -inf AS ask, 0 AS is_quote FROM trade
                  UNION ALL SELECT sym, time, 0., 0, bid, ask, 1 FROM quote)
            WINDOW w AS (PARTITION BY sym ORDER BY toUnixTimestamp64Nano(time)
                         RANGE BETWEEN 1000000000 PRECEDING AND 1000000000 FOLLOWING)
        ) WHERE NOT is_quote"""
    return _window_join(stores, 1, duckdb, chdb)


@case
def window_join_1min(stores: Stores) -> Race:
    """the same within a minute"""
    # DuckDB takes over 20 s, by a join or by a RANGE frame over both tables. chDB's RANGE offsets
    # have 32 bits, too few for a minute of nanoseconds, and its join takes over 20 s.
    return _window_join(stores, 60)
