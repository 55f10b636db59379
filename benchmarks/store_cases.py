"""Scans, reads and start-up."""

import datetime as dt
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from itertools import count
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

from .harness import Race, case
from .stores import Stores


def against_duckdb(stores: Stores, table: str, query: str) -> Race:
    db, duck = stores.splaydb(table), cache(lambda: stores.duckdb(table))
    return Race(lambda: db.sql(query), {"DuckDB": lambda: duck().sql(query).pl()})


@case
def sum_trades(stores: Stores) -> Race:
    """sum(price * size) over all trades"""
    return against_duckdb(stores, "trade", "SELECT sum(price * size) AS turnover FROM trade")


@case
def spread(stores: Stores) -> Race:
    """the mean spread by symbol, over all quotes"""
    query = "SELECT sym, avg(ask - bid) AS spread FROM quote GROUP BY sym ORDER BY sym"
    return against_duckdb(stores, "quote", query)


@case
def all_rows(stores: Stores) -> Race:
    """every trade into a frame, by SQL"""
    return against_duckdb(stores, "trade", "FROM trade")


def _one_symbol_one_day(stores: Stores, vary: Callable[[str, int], str] | None) -> Race:
    """`vary` gives the SQL of each run, from the query and the run's number."""
    symbol = stores.ticks.names[min(20, stores.ticks.symbols - 1)]
    day = stores.ticks.dates[stores.ticks.days // 2]
    end = day + dt.timedelta(1)
    db, duck = stores.splaydb("trade"), cache(lambda: stores.duckdb("trade"))
    query = f"FROM trade WHERE sym = '{symbol}' AND time >= '{day}' AND time < '{end}'"
    texts = (vary(query, number) for number in count() if vary)
    file, trade = cache(lambda: stores.parquet("trade") / f"{day}.parquet"), db["trade"]
    return Race(
        lambda: db.sql(next(texts)) if vary else trade.read(start=day, end=end, keys=[symbol]),
        {
            "DuckDB": lambda: duck().sql(query).pl(),
            "Polars": lambda: pl.scan_parquet(file()).filter(pl.col("sym") == symbol).collect(),
        },
    )


@case
def read(stores: Stores) -> Race:
    """one symbol on one day, by Table.read"""
    return _one_symbol_one_day(stores, None)


@case
def read_sql(stores: Stores) -> Race:
    """one symbol on one day, by SQL"""
    return _one_symbol_one_day(stores, lambda query, _: query)


@case
def read_sql_new_text(stores: Stores) -> Race:
    """the same by a query that has not been parsed or planned before"""
    return _one_symbol_one_day(stores, lambda query, i: query.replace("WHERE", f"t{i} WHERE"))


@case
def read_sql_new_times(stores: Stores) -> Race:
    """the same by a query that differs from an earlier one only in a time"""

    def vary(query: str, number: int) -> str:
        return query.replace("' AND time <", f" 00:00:00.{number % 1000:03}' AND time <")

    return _one_symbol_one_day(stores, vary)


@case
def start_up(stores: Stores) -> Race:
    """a small query from the command line, against importing duckdb, polars and numba"""
    db, symbol = stores.splaydb("trade"), stores.ticks.names[-1]
    query = f"SELECT vwap(price, size), adf(price).pvalue FROM trade WHERE sym = '{symbol}'"
    command = [Path(sys.executable).with_name("splaydb"), "sql", db.path, query, "--format", "csv"]
    imports = [sys.executable, "-c", "import duckdb, polars, numba"]

    def run(arguments: list) -> bytes:
        return subprocess.run(arguments, check=True, capture_output=True).stdout

    def check(printed: bytes, _: bytes) -> None:
        assert_frame_equal(pl.read_csv(printed), db.sql(query))

    return Race(lambda: run(command), {"imports": lambda: run(imports)}, check)
