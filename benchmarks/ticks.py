"""Seeded, simulated trades and quotes."""

import datetime as dt
import itertools
import string
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

FIRST_DAY = dt.date(2024, 1, 2)
_OPEN, _SESSION = 34_200 * 10**9, 23_400 * 10**9
_STEPS_A_DAY = 390


@dataclass(frozen=True)
class Ticks:
    """The k-th symbol gets a share of the rows in proportion to 1/k, by Zipf's law."""

    trades: int = 10_000_000
    quotes: int = 50_000_000
    days: int = 10
    symbols: int = 500
    seed: int = 0

    @property
    def dates(self) -> list[dt.date]:
        return np.busday_offset(FIRST_DAY, np.arange(self.days)).tolist()

    @property
    def names(self) -> list[str]:
        """From the busiest to the quietest."""
        letters = itertools.product(string.ascii_uppercase, repeat=4)
        picks = np.random.default_rng(self.seed).choice(26**4, self.symbols, replace=False)
        return np.array(list(map("".join, letters)))[picks].tolist()

    def frames(self, table: str) -> Iterator[pl.DataFrame]:
        """The rows of "trade" or "quote", a day at a time, in order of time."""
        names = pl.Series("sym", self.names)
        weights = 1 / np.arange(1, self.symbols + 1)
        # Both tables follow the same price of each symbol, a random walk by the minute.
        market = np.random.default_rng([self.seed, 0])
        closes = market.uniform(10, 500, (self.symbols, 1))
        rng = np.random.default_rng([self.seed, 1 if table == "trade" else 2])
        total = self.trades if table == "trade" else self.quotes
        for day, date in enumerate(self.dates):
            paths = closes * np.exp(market.normal(0, 7e-4, (self.symbols, _STEPS_A_DAY)).cumsum(1))
            closes = paths[:, -1:]
            rows = total // self.days + (day < total % self.days)
            clock = np.sort(rng.integers(0, _SESSION, rows))
            symbol = rng.choice(self.symbols, rows, p=weights / weights.sum())
            mid = paths[symbol, clock * _STEPS_A_DAY // _SESSION] * rng.normal(1, 1e-4, rows)
            columns = {"time": np.datetime64(date, "ns") + _OPEN + clock, "sym": names[symbol]}
            if table == "trade":
                columns |= {"price": mid.round(2), "size": 100 * rng.geometric(0.3, rows)}
            else:
                bid = (mid - 0.01).round(2)
                columns |= {"bid": bid, "ask": (bid + 0.01 * rng.geometric(0.5, rows)).round(2)}
                columns |= {side: 100 * rng.geometric(0.2, rows) for side in ("bsize", "asize")}
            yield pl.DataFrame(columns)
