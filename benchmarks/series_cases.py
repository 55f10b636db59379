"""Tests of stationarity and measures of dependence, from Python and in SQL."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

import splaydb

from .harness import CASES, Race, case, same_answers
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


@cache
def long_walks(rows: int = 1_000_000) -> np.ndarray:
    """Two series of prices."""
    return 100 * np.exp(np.random.default_rng(0).normal(0, 1e-4, (2, rows)).cumsum(axis=1))


@cache
def _long() -> splaydb.Database:
    close, other = long_walks()
    seconds = np.datetime64("2024-01-01", "ms") + 1000 * np.arange(len(close))
    db = splaydb.connect()
    db.write("long", {"date": seconds, "close": close, "other": other}, time="date")
    return db


@cache
def series_peers(name: str) -> dict[str, Callable[[np.ndarray], Any]]:
    """Each takes one series. A tuned one puts the peer's inner functions together by hand."""
    from arch.unitroot import ADF
    from statsmodels.tsa import stattools

    def tuned_acf(x: np.ndarray, lags: int = 0) -> np.ndarray:
        covariances: Any = stattools.acovf(x, fft=False, nlag=lags or int(10 * np.log10(len(x))))
        return covariances / covariances[0]

    def tuned_pacf(x: np.ndarray) -> np.ndarray:
        correlations = tuned_acf(x)
        return stattools.levinson_durbin(correlations, len(correlations) - 1, isacov=True)[2]

    def acf_and_test(x: np.ndarray) -> Any:
        return stattools.acf(x, nlags=10, qstat=True, result_object=True)

    return {
        # arch has p-value tables of its own, so the statistics are compared.
        "adf": {"arch": lambda x: ADF(x).stat},
        "kpss": {"statsmodels": lambda x: stattools.kpss(x, result_object=True).statistic},
        "acf": {"statsmodels": stattools.acf, "tuned": tuned_acf},
        "pacf": {"statsmodels": partial(stattools.pacf, method="ywm"), "tuned": tuned_pacf},
        # `acorr_ljungbox` is slower still: it works out all n lags.
        "ljung_box": {
            "statsmodels": lambda x: acf_and_test(x).qstat[-1],
            "tuned": lambda x: stattools.q_stat(tuned_acf(x, 10)[1:], len(x))[0][-1],
        },
    }[name]


def _declare(name: str, is_long: bool) -> None:
    function = getattr(splaydb.series, name)
    call = f"{name}(close ORDER BY date){'' if name.endswith('acf') else '.statistic'}"
    query = f"SELECT {call} FROM {'long' if is_long else 'daily GROUP BY sym ORDER BY sym'}"

    def ask(run: Callable[[np.ndarray], Any]) -> list[Any]:
        with warnings.catch_warnings(action="ignore"):  # of p-values beyond the table
            return list(map(run, long_walks()[:1] if is_long else walks()))

    def check(ours: Any, theirs: Any) -> None:
        ours = ours.to_series().to_list() if isinstance(ours, pl.DataFrame) else ours
        found = [getattr(each, "statistic", each) for each in ours]
        np.testing.assert_allclose(found, theirs, rtol=1e-8, atol=1e-8)

    def prepare(stores: Stores) -> Race:
        db = _long() if is_long else daily()
        peers = {label: partial(ask, peer) for label, peer in series_peers(name).items()}
        return Race(partial(ask, function), peers, check).and_sql(partial(db.sql, query))

    sizes = "one series of a million" if is_long else "100 series of 2,520 points"
    prepare.__doc__ = f"{name} on {sizes}"
    CASES[name.replace("_", "-") + "-long" * is_long] = prepare


for _name in ("adf", "kpss", "acf", "pacf", "ljung_box"):
    _declare(_name, is_long=False)
    _declare(_name, is_long=True)


def their_coint(y: np.ndarray, x: np.ndarray) -> float:
    from arch.unitroot import engle_granger

    return engle_granger(y, x, method="aic").stat


# All 4,950 pairs would take the peer most of a minute each round.
_PAIRED = 40
_PAIRS_PEERS = {"arch": lambda: [their_coint(*p) for p in combinations(walks()[:_PAIRED], 2)]}


@case
def coint_pairs(stores: Stores) -> Race:
    """cointegration of the 780 pairs of 40 series of 2,520 points"""
    rows = daily()["daily"].read(keys=[f"S{i:03}" for i in range(_PAIRED)])
    columns = rows["sym"], rows["date"], rows["close"]
    query = f"""SELECT unnest(coint_pairs(sym, date, close)).statistic
                FROM daily WHERE sym < 'S{_PAIRED:03}'"""
    race = Race(lambda: splaydb.series.coint_pairs(*columns)["statistic"].to_numpy(), _PAIRS_PEERS)
    return race.and_sql(lambda: daily().sql(query).to_series().to_numpy())


@case
def coint_long(stores: Stores) -> Race:
    """cointegration of two series of a million"""
    y, x = long_walks()
    return Race(lambda: splaydb.series.coint(y, x).statistic, {"arch": lambda: their_coint(y, x)})


@case
def correlation_matrix(stores: Stores) -> Race:
    """the correlations of 100 series, from rows of key, time and value"""
    rows = daily()["daily"].read().to_pandas()
    query = "SELECT unnest(correlation_matrix(sym, date, close)).correlation FROM daily"
    return Race(
        lambda: daily().sql(query).to_series(),
        {"pandas": lambda: rows.pivot(index="date", columns="sym", values="close").corr()},
        lambda ours, theirs: same_answers(ours.to_numpy(), theirs.to_numpy().ravel()),
    )
