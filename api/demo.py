"""`splaydb demo`: real Dow Jones prices, stored in partitions and explored in SQL."""

import textwrap
import time
from datetime import date

import polars as pl

from ..engine.errors import OptionError
from ..engine.text import printable
from .database import Database
from .display import as_table
from .warming import Jobs, helped_if_compiling

_TABLES = ("prices", "returns", "models")

# {recent} and {split} are dates that suit the prices.
_STEPS = {
    "returns": (
        "A result can be stored as a table.",
        """
        CREATE TABLE returns WITH (time = 'date', by = 'sym', partition = 'none') AS
        SELECT sym, date, close, ln(close / lag(close) OVER w) AS r,
               ln(lag(close) OVER w / lag(close, 2) OVER w) AS lag1
        FROM prices WINDOW w AS (PARTITION BY sym ORDER BY date)
        """,
    ),
    "adf": (
        "Recent prices, and the ADF test of prices and returns. Under 0.05 means stationary.",
        """
        SELECT sym, sparkline(close ORDER BY date) AS trend,
               adf(close ORDER BY date).pvalue AS prices, adf(r ORDER BY date).pvalue AS returns
        FROM returns WHERE date >= '{recent}' GROUP BY sym ORDER BY sym
        """,
    ),
    "acf": (
        "Autocorrelation of one stock's returns, and of their size. Large moves come in clusters.",
        """
        SELECT sym, plot_correlogram(r, lags := 8, width := 25 ORDER BY date) AS returns,
               plot_correlogram(abs(r), lags := 8, width := 25 ORDER BY date) AS sizes
        FROM returns WHERE sym = 'KO' GROUP BY sym
        """,
    ),
    "fit": (
        "A model per stock. Fitting is an aggregate, and a model is a value that a table can hold.",
        """
        CREATE TABLE models AS
        SELECT sym, fit_ridge(struct_pack(lag1), r) AS model
        FROM returns GROUP BY sym
        """,
    ),
    "models": (
        "How each return depends on the one before. An r2 near 0 means that it hardly does.",
        """
        SELECT sym, model.rows, model.slope, model.r2 FROM models ORDER BY sym
        """,
    ),
    "clusters": (
        "Clusters of stocks that move together. Those that join further left are more alike.",
        """
        SELECT series_dendrogram(sym, date, r) AS clusters FROM returns WHERE date >= '{split}'
        """,
    ),
}


def run_demo(db: Database, prices: pl.DataFrame) -> None:
    """`prices` has the columns sym, date and close."""
    if taken := [name for name in _TABLES if name in db]:
        raise OptionError(f"{db.path} already has a table {taken[0]!r}: name a new folder")
    with helped_if_compiling(ahead(), db.budget.threads - 1):
        _show(db, prices)


def ahead() -> Jobs:
    """What other cores compile on a first run, from the last step back."""
    day, jobs = date(2022, 1, 1), (("clusters",), ("fit",), ("acf",))
    return {steps[0]: [_query(step, day, day) for step in steps] for steps in jobs}


def _query(step: str, recent: date, split: date) -> str:
    return textwrap.dedent(_STEPS[step][1]).strip().format(recent=recent, split=split)


def _show(db: Database, prices: pl.DataFrame) -> None:
    db.write("prices", prices, time="date", by="sym", partition="year")
    dates, partitions = prices["date"].unique().sort(), len(db["prices"].partitions)
    print(
        f"Stored {prices.height:,} closes of {prices['sym'].n_unique()} Dow Jones stocks, "
        f"{dates[0]} to {dates[-1]}, in {partitions} yearly partition{'s' * (partitions > 1)} "
        f"under {printable(str(db.path))}"
    )
    recent, split = dates[max(0, len(dates) - 60)], dates[len(dates) * 3 // 4]
    for step, (explanation, _) in _STEPS.items():
        query = _query(step, recent, split)
        print(f"\n-- {explanation}\n{query};\n", flush=True)
        started = time.perf_counter()
        result = db.sql(query)
        seconds = time.perf_counter() - started
        print(f"{as_table(result, digits=3)}({seconds * 1000:,.0f} ms)")
