"""Shrinking many rows to a picture."""

from functools import cache

import numpy as np
import polars as pl

from .harness import Race, case, same_answers
from .stores import Stores

_ORIGIN = 946_857_600 * 10**9  # of time_bucket
_PIXELS, MARKS = 2000, 60
_PRICES = ["open", "high", "low", "close"]


def _line(stores: Stores, keys: list[str] | None) -> Race:
    """What `plot.line` does before matplotlib draws. The peers are told the buckets' width."""
    table = stores.splaydb("quote")["quote"]
    width = table._excerpt(keys, None, None).even_length(_PIXELS)

    def ours() -> dict[str, pl.DataFrame]:
        excerpt = table._excerpt(keys, None, None)
        return excerpt.bars([excerpt.column("bid")], excerpt.even_length(_PIXELS))

    query = f"""
        SELECT sym, min(time) AS first, max(time) AS last, arg_min(bid, time) AS open,
               max(bid) AS high, min(bid) AS low, arg_max(bid, time) AS close
        FROM quote {f"WHERE sym IN {keys}" if keys else ""}
        GROUP BY sym, (epoch_ns(time) - {_ORIGIN}) // {width}"""
    duckdb = cache(lambda: stores.duckdb("quote"))

    @cache
    def plans() -> list[pl.LazyFrame]:
        time, bid, names = pl.col("time"), pl.col("bid"), sorted(stores.ticks.names)
        slices = zip(names, stores.polars_by_symbol("quote", "bid"), strict=True)
        bucket = ((time.to_physical() - _ORIGIN) // width).set_sorted()
        ends = {"first": time.first(), "last": time.last()}
        prices = {"open": bid.first(), "high": bid.max(), "low": bid.min(), "close": bid.last()}
        return [
            rows.group_by(bucket).agg(**ends, **prices).with_columns(sym=pl.lit(name))
            for name, rows in slices
            if not keys or name in keys
        ]

    def check(bars: dict[str, pl.DataFrame], theirs: pl.DataFrame) -> None:
        whole = pl.concat(each.with_columns(sym=pl.lit(key)) for key, each in bars.items())
        names = ["sym", "first", "last", *_PRICES]
        same_answers(whole.select(names), theirs.select(names).sort("sym", "first"))

    peers = {
        "DuckDB": lambda: duckdb().sql(query).pl(),
        "Polars": lambda: pl.concat(plans()).collect(engine="in-memory"),
    }
    return Race(ours, peers, check)


@case
def line_chart(stores: Stores) -> Race:
    """all quotes reduced for a line chart of every symbol, 2,000 pixels wide"""
    return _line(stores, None)


@case
def line_chart_one(stores: Stores) -> Race:
    """the same for the busiest symbol"""
    return _line(stores, stores.ticks.names[:1])


def their_sparkline(x: np.ndarray) -> str:
    """In NumPy. It finds the extremes of each two marks, but not their order."""
    starts = np.arange(0, MARKS, 2) * len(x) // MARKS
    ends = np.column_stack([np.fmin.reduceat(x, starts), np.fmax.reduceat(x, starts)]).ravel()
    levels = np.minimum(7, 8 * ((ends - ends.min()) / np.ptp(ends))).astype(int)
    return "".join(chr(0x2581 + level) for level in levels)


def same_marks(ours: list[str], theirs: list[str]) -> None:
    pairs = ["".join("".join(sorted(x[i : i + 2])) for i in range(0, MARKS, 2)) for x in ours]
    assert pairs == theirs


@case
def sparkline_sql(stores: Stores) -> Race:
    """a sparkline of 60 marks for all trades by symbol; the peer starts from an array for each"""
    db = stores.splaydb("trade")
    query = f"SELECT sym, sparkline(price, width := {MARKS}) FROM trade GROUP BY sym ORDER BY sym"

    @cache
    def arrays() -> list[np.ndarray]:
        return [x.collect()["price"].to_numpy() for x in stores.polars_by_symbol("trade", "price")]

    peers = {"NumPy": lambda: list(map(their_sparkline, arrays()))}
    return Race(lambda: db.sql(query).to_series(1).to_list(), peers, same_marks)
