"""A value for each trade. Each peer has the fastest form found that gives the right answer."""

import math

import polars as pl

from .harness import Race, case
from .stores import Stores
from .tick_race import tick_race

_PRICE = pl.col("price")
_IN_ORDER = "PARTITION BY sym ORDER BY time"
_SPAN, _ROWS = 20, 100
_LAST_ROWS = f"{_IN_ORDER} ROWS {_ROWS - 1} PRECEDING"
# chDB's moments cancel, by up to 1e-6 here, and its Stable forms take several times as long.
_DRIFT = 1e-5


def _per_trade(call: str) -> str:
    return f"SELECT sym, time, {call} AS value FROM trade"


def _summed(query: str) -> str:
    return f"SELECT sum(value) AS value FROM ({query})"


def _polars(stores: Stores, value: pl.Expr, summed: bool = False) -> pl.LazyFrame:
    """A plan for each symbol, which is faster than `over`."""
    slices = stores.polars_by_symbol("trade", "price", "size")
    if summed:
        return pl.concat(each.select(value=value.sum()) for each in slices).sum()
    return pl.concat(each.select("sym", "time", value=value) for each in slices)


def _usual(stores: Stores, value: pl.Expr) -> pl.LazyFrame:
    return stores.polars_as_usual("trade").select("sym", "time", value=value.over("sym"))


_ALPHA = 2 / (_SPAN + 1)
_DECAY = 1 - _ALPHA
_EMA = _per_trade(f"ema(price, span := {_SPAN}) OVER ({_IN_ORDER})")
_POLARS_EMA = _PRICE.ewm_mean(span=_SPAN, adjust=False)
# DuckDB has no recursive window. The closed form overflows, so it restarts every 1,000 rows and
# adds what the block before leaves; earlier blocks weigh under 1e-43.
_DUCKDB_EMA = f"""
    SELECT sym, time,
           pow({_DECAY}, i % 1000) * (
               total + pow({_DECAY}, 1000) * lag(total, i % 1000 + 1, 0)
                                             OVER (PARTITION BY sym ORDER BY i)) AS value
    FROM (SELECT sym, time, i,
                 sum(if(i = 0, 1, {_ALPHA}) * price * pow({_DECAY}, -(i % 1000)))
                 OVER (PARTITION BY sym, i // 1000 ORDER BY i ROWS UNBOUNDED PRECEDING) AS total
          FROM (SELECT *, row_number() OVER ({_IN_ORDER}) - 1 AS i FROM trade))"""
# chDB's average decays by time, so the row number stands in for that.
_CHDB_EMA = f"""
    SELECT sym, time,
           exponentialTimeDecayedSum({-1 / math.log(_DECAY)})(
               if(i = 1, 1, {_ALPHA}) * price, toFloat64(i)
           ) OVER ({_IN_ORDER} ROWS UNBOUNDED PRECEDING) AS value
    FROM (SELECT *, row_number() OVER ({_IN_ORDER} ROWS UNBOUNDED PRECEDING) AS i FROM trade)"""


@case
def ema(stores: Stores) -> Race:
    """ema of span 20 by symbol, into a frame"""
    return tick_race(
        stores,
        _EMA,
        duckdb=_DUCKDB_EMA,
        polars=lambda: _polars(stores, _POLARS_EMA),
        usual=lambda: _usual(stores, _POLARS_EMA),
        chdb=_CHDB_EMA,
    )


@case
def ema_sum(stores: Stores) -> Race:
    """the same, reduced to a sum"""
    return tick_race(
        stores,
        _summed(_EMA),
        duckdb=_summed(_DUCKDB_EMA),
        polars=lambda: _polars(stores, _POLARS_EMA, summed=True),
        chdb=_summed(_CHDB_EMA),
    )


def _rolling(stores: Stores, call: str, polars: pl.Expr, chdb: str, tolerance: float = 0) -> Race:
    query = _per_trade(f"{call} OVER ({_LAST_ROWS})")
    return tick_race(
        stores,
        query,
        duckdb=query,
        polars=lambda: _polars(stores, polars),
        usual=lambda: _usual(stores, polars),
        chdb=f"{_per_trade(chdb)} WINDOW w AS ({_LAST_ROWS})",
        tolerance=tolerance,
    )


_MEAN = _per_trade(f"avg(price) OVER ({_LAST_ROWS})")
_POLARS_MEAN = _PRICE.rolling_mean(_ROWS, min_samples=1)
# Arrays are faster than a window. They fill in the table's order, which the check confirms.
_CHDB_MEANS = f"""
    arrayMap((total, i) -> total / least(i, {_ROWS}),
             groupArrayMovingSum({_ROWS})(price) AS totals, arrayEnumerate(totals))"""


@case
def rolling_mean(stores: Stores) -> Race:
    """the mean of 100 rows by symbol, into a frame"""
    chdb = f"""
        SELECT sym, moment AS time, value
        FROM (SELECT sym, groupArray(time) AS moment, {_CHDB_MEANS} AS value
              FROM trade GROUP BY sym)
        ARRAY JOIN moment, value"""
    return tick_race(
        stores,
        _MEAN,
        duckdb=_MEAN,
        polars=lambda: _polars(stores, _POLARS_MEAN),
        usual=lambda: _usual(stores, _POLARS_MEAN),
        chdb=chdb,
    )


@case
def rolling_mean_sum(stores: Stores) -> Race:
    """the same, reduced to a sum"""
    return tick_race(
        stores,
        _summed(_MEAN),
        duckdb=_summed(_MEAN),
        polars=lambda: _polars(stores, _POLARS_MEAN, summed=True),
        chdb=_summed(f"SELECT arraySum({_CHDB_MEANS}) AS value FROM trade GROUP BY sym"),
    )


@case
def rolling_mean_5min(stores: Stores) -> Race:
    """the mean of five minutes by symbol, into a frame"""
    query = _per_trade(f"avg(price) OVER ({_IN_ORDER} RANGE INTERVAL 5 MINUTE PRECEDING)")
    mean = _PRICE.rolling_mean_by("time", "5m", closed="both")
    # chDB's RANGE offsets have 32 bits, so it subtracts running totals.
    chdb = f"""
        WITH running AS (
            SELECT sym, time, sum(price) OVER w AS total, count() OVER w AS n
            FROM trade WINDOW w AS ({_IN_ORDER}))
        SELECT a.sym, a.time, (a.total - b.total) / (a.n - b.n) AS value
        FROM (SELECT *, time - INTERVAL 5 MINUTE AS start FROM running) a
        ASOF LEFT JOIN running b ON a.sym = b.sym AND a.start > b.time"""
    return tick_race(stores, query, duckdb=query, polars=lambda: _polars(stores, mean), chdb=chdb)


@case
def rolling_stddev(stores: Stores) -> Race:
    """the standard deviation of 100 rows by symbol, into a frame"""
    polars = _PRICE.rolling_std(_ROWS, min_samples=2)
    return _rolling(stores, "stddev(price)", polars, "stddevSamp(price) OVER w", _DRIFT)


@case
def rolling_min(stores: Stores) -> Race:
    """the same for the minimum"""
    return _rolling(
        stores, "min(price)", _PRICE.rolling_min(_ROWS, min_samples=1), "min(price) OVER w"
    )


@case
def rolling_max(stores: Stores) -> Race:
    """the same for the maximum"""
    return _rolling(
        stores, "max(price)", _PRICE.rolling_max(_ROWS, min_samples=1), "max(price) OVER w"
    )


@case
def rolling_median(stores: Stores) -> Race:
    """the same for the median"""
    polars = _PRICE.rolling_median(_ROWS, min_samples=1)
    return _rolling(stores, "median(price)", polars, "quantileExactInclusive(0.5)(price) OVER w")


@case
def rolling_corr(stores: Stores) -> Race:
    """the same for the correlation of price and size"""
    size = pl.col("size").cast(pl.Float64)
    polars = pl.rolling_corr(_PRICE, size, window_size=_ROWS, min_samples=2)
    # Where a column is flat, chDB's correlation is rounding error or infinite instead of NaN.
    chdb = """
        if(min(price) OVER w = max(price) OVER w, nan,
           ifNotFinite(corr(price, size) OVER w, nan))"""
    return _rolling(stores, "corr(price, size)", polars, chdb, _DRIFT)
