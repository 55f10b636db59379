"""Tests of stationarity and measures of dependence, from Python and in SQL."""

from functools import cache

import numpy as np
from arch.unitroot import ADF
from statsmodels.tsa.stattools import acf

import splaydb

from .harness import Race, case
from .stores import Stores


@cache
def walks() -> np.ndarray:
    """100 series of 2,520 prices: ten years of days."""
    return 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, (100, 2520)).cumsum(axis=1))


@cache
def daily() -> splaydb.Database:
    series, days = walks().shape
    frame = {
        "sym": np.repeat([f"S{i:03}" for i in range(series)], days),
        "date": np.tile(np.busday_offset("2010-01-04", np.arange(days)), series),
        "close": walks().ravel(),
    }
    db = splaydb.connect()
    db.write("daily", frame, time="date", by="sym")
    return db


def by_symbol(call: str) -> np.ndarray:
    result = daily().sql(f"SELECT {call} FROM daily GROUP BY sym ORDER BY sym")
    return np.array(result.to_series().to_list())


# arch has p-value tables of its own, so the statistics are compared.
_ADF_PEERS = {"arch": lambda: [ADF(x).stat for x in walks()]}
_ACF_PEERS = {"statsmodels": lambda: [acf(x, nlags=20) for x in walks()]}


@case
def adf_python(stores: Stores) -> Race:
    """adf on 100 series of 2,520 points, one call each"""
    return Race(lambda: [splaydb.series.adf(x).statistic for x in walks()], _ADF_PEERS)


@case
def adf_sql(stores: Stores) -> Race:
    """the same by GROUP BY on a stored table"""
    return Race(lambda: by_symbol("adf(close ORDER BY date).statistic"), _ADF_PEERS)


@case
def acf_python(stores: Stores) -> Race:
    """acf to lag 20 on those series, one call each"""
    return Race(lambda: [splaydb.series.acf(x, lags=20) for x in walks()], _ACF_PEERS)


@case
def acf_sql(stores: Stores) -> Race:
    """the same by GROUP BY; the peer starts from arrays"""
    return Race(lambda: by_symbol("acf(close, lags := 20 ORDER BY date)"), _ACF_PEERS)
