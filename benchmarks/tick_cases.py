"""Trades in groups. Each peer has the fastest form found that gives the right answer."""

import itertools

import polars as pl

from .harness import Race, case
from .stores import Stores
from .tick_race import tick_race

_PRICE, _SIZE = pl.col("price"), pl.col("size")
_LATEST = "FROM trade {} QUALIFY row_number() OVER (PARTITION BY sym ORDER BY time DESC) = 1"


def _trades(stores: Stores) -> pl.LazyFrame:
    return stores.polars("trade", "price", "size").lazy()


@case
def bars(stores: Stores) -> Race:
    """five-minute bars by symbol: open, high, low, close, volume and vwap"""
    query = """
        SELECT sym, {} AS bucket, {} AS open, max(price) AS high, min(price) AS low, {} AS close,
               sum(size)::BIGINT AS volume, {} AS vwap
        FROM trade GROUP BY ALL"""

    def polars() -> pl.LazyFrame:
        groups = _trades(stores).group_by("sym", bucket=pl.col("time").dt.truncate("5m"))
        return groups.agg(
            open=_PRICE.first(),
            high=_PRICE.max(),
            low=_PRICE.min(),
            close=_PRICE.last(),
            volume=_SIZE.sum(),
            vwap=(_PRICE * _SIZE).sum() / _SIZE.sum(),
        )

    return tick_race(
        stores,
        query.format(
            "time_bucket(INTERVAL 5 MINUTE, time)",
            "first(price ORDER BY time)",
            "last(price ORDER BY time)",
            "vwap(price, size)",
        ),
        duckdb=query.format(
            "make_timestamp_ns(epoch_ns(time) // 300_000_000_000 * 300_000_000_000)",
            "arg_min(price, time)",
            "arg_max(price, time)",
            "sum(price * size) / sum(size)",
        ),
        polars=polars,
        engine="streaming",
        chdb=query.format(
            "toDateTime64(toStartOfFiveMinutes(time), 0)",
            "argMin(price, time)",
            "argMax(price, time)",
            "sum(price * size) / sum(size)",
        ),
    )


@case
def acf_ticks(stores: Stores) -> Race:
    """acf to lag 10 of all trades by symbol"""
    lags = range(11)
    products = ", ".join(f"sum((price - mean) * (lag{k} - mean))" for k in lags)
    lagged = ", ".join(f"lag(price, {k}) OVER w AS lag{k}" for k in lags)
    duckdb = f"""
        SELECT sym, [total / totals[1] FOR total IN totals] AS acf
        FROM (SELECT sym, [{products}] AS totals
              FROM (SELECT sym, price, {lagged}
                    FROM trade WINDOW w AS (PARTITION BY sym ORDER BY time))
              JOIN (SELECT sym, avg(price) AS mean FROM trade GROUP BY sym) USING (sym)
              GROUP BY sym)"""

    def polars() -> pl.LazyFrame:
        totals = [_PRICE.dot(_PRICE.shift(k)).alias(f"lag{k}") for k in lags]
        by_symbol = pl.concat(
            each.with_columns(_PRICE - _PRICE.mean()).select(pl.col("sym").first(), *totals)
            for each in stores.polars_by_symbol("trade", "price")
        )
        acf = pl.concat_list(pl.exclude("sym") / pl.col("lag0"))
        return by_symbol.drop_nulls("sym").select("sym", acf=acf)

    return tick_race(
        stores,
        "SELECT sym, acf(price, lags := 10 ORDER BY time) AS acf FROM trade GROUP BY sym",
        duckdb=duckdb,
        polars=polars,
        # The array fills in the table's order, which the check confirms.
        chdb="""
            SELECT sym, arrayAutocorrelation(groupArray(price), 11) AS acf
            FROM trade GROUP BY sym""",
    )


@case
def vwap(stores: Stores) -> Race:
    """vwap by symbol"""
    query = "SELECT sym, {} AS vwap FROM trade GROUP BY sym"
    return tick_race(
        stores,
        query.format("vwap(price, size)"),
        duckdb=query.format("sum(price * size) / sum(size)"),
        polars=lambda: _trades(stores).group_by("sym").agg(vwap=_PRICE.dot(_SIZE) / _SIZE.sum()),
        engine="streaming",
        chdb=query.format("sum(price * size) / sum(size)"),
    )


@case
def latest(stores: Stores) -> Race:
    """the latest trade of each symbol"""
    return tick_race(
        stores,
        _LATEST.format("t"),
        duckdb="""
            FROM trade SEMI JOIN (SELECT sym, max(time) AS time FROM trade GROUP BY sym)
            USING (sym, time)""",
        polars=lambda: _trades(stores).group_by("sym").last(),
        chdb="""
            SELECT sym, max(t.time) AS time, argMax(price, t.time) AS price,
                   argMax(size, t.time) AS size
            FROM trade t GROUP BY sym""",
    )


@case
def latest_new_text(stores: Stores) -> Race:
    """the same by a query that has not been parsed or planned before"""
    db, numbers = stores.splaydb("trade"), itertools.count()
    return latest(stores)._replace(ours=lambda: db.sql(_LATEST.format(f"t{next(numbers)}")))
