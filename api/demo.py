"""`splaydb demo`: real Dow Jones prices, stored in partitions and explored in SQL."""

import textwrap
import time

import polars as pl

from ..engine.errors import OptionError
from .database import Database
from .display import as_table, printable

_TABLES = ("prices", "returns", "models")

# {recent} and {split} are dates that suit the prices.
_STEPS = [
    (
        "Recent prices, and the ADF test: a p-value under 0.05 means stationary.",
        """
        SELECT sym, sparkline(close ORDER BY date) AS trend, adf(close ORDER BY date).pvalue AS p
        FROM prices WHERE date >= '{recent}' GROUP BY sym ORDER BY sym
        """,
    ),
    (
        "A result can be stored as a table.",
        """
        CREATE TABLE returns WITH (time = 'date', by = 'sym', partition = 'year') AS
        SELECT sym, date, close, ln(close / lag(close) OVER w) AS r,
               ln(lag(close) OVER w / lag(close, 2) OVER w) AS lag1,
               ln(lag(close, 2) OVER w / lag(close, 3) OVER w) AS lag2
        FROM prices WINDOW w AS (PARTITION BY sym ORDER BY date)
        """,
    ),
    (
        "Autocorrelation of one stock's returns, and of their size. Large moves come in clusters.",
        """
        SELECT plot_correlogram(r, lags := 8, width := 25 ORDER BY date) AS returns,
               plot_correlogram(abs(r), lags := 8, width := 25 ORDER BY date) AS sizes
        FROM returns WHERE sym = 'KO'
        """,
    ),
    (
        "Clusters of stocks that move together, by k-means on their standardised returns.",
        """
        WITH scaled AS (
            SELECT sym, date, r / stddev(r) OVER (PARTITION BY sym) AS z
            FROM returns WHERE r NOT NULL
        ), stocks AS (SELECT sym, list(z ORDER BY date) AS moves FROM scaled GROUP BY sym)
        SELECT predict(model, moves) AS cluster, string_agg(sym, ' ' ORDER BY sym) AS stocks
        FROM stocks, (SELECT fit_kmeans(moves, k := 5) AS model FROM stocks)
        GROUP BY cluster ORDER BY cluster
        """,
    ),
    (
        "A model per stock. Fitting is an aggregate, and a model is a value that a table can hold.",
        """
        CREATE TABLE models AS
        SELECT sym, fit_ridge(struct_pack(lag1, lag2), r) AS model
        FROM returns WHERE date < '{split}' GROUP BY sym
        """,
    ),
    (
        "The models on later dates, beside a forecast of zero. Returns are hard to predict.",
        """
        SELECT sym, model.rows AS trained_on,
               sqrt(avg((predict(model, t) - r) ** 2)) AS model_error,
               sqrt(avg(r ** 2)) AS zero_error
        FROM returns t JOIN models USING (sym) WHERE date >= '{split}' GROUP BY ALL ORDER BY sym
        """,
    ),
]


def run_demo(db: Database, prices: pl.DataFrame) -> None:
    """`prices` has the columns sym, date and close."""
    if taken := [name for name in _TABLES if name in db]:
        raise OptionError(f"{db.path} already has a table {taken[0]!r}: name a new folder")
    db.write("prices", prices, time="date", by="sym", partition="year")
    dates, partitions = prices["date"].unique().sort(), len(db["prices"].partitions)
    print(
        f"Stored {prices.height:,} closes of {prices['sym'].n_unique()} Dow Jones stocks, "
        f"{dates[0]} to {dates[-1]}, in {partitions} yearly partition{'s' * (partitions > 1)} "
        f"under {printable(str(db.path))}"
    )
    suited = {"recent": dates[max(0, len(dates) - 60)], "split": dates[len(dates) * 3 // 4]}
    print(
        '\n-- A first look: db["prices"].explore(), or splaydb explore DATASET prices\n', flush=True
    )
    print(db["prices"].explore())
    for explanation, template in _STEPS:
        query = textwrap.dedent(template).strip().format(**suited)
        print(f"\n-- {explanation}\n{query};\n", flush=True)
        started = time.perf_counter()
        result = db.sql(query)
        seconds = time.perf_counter() - started
        print(f"{as_table(result, digits=3)}({seconds * 1000:,.0f} ms)")
