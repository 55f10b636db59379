"""Pattern search and motifs against stumpy, whose exclusion zone ours is set to match."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import splaydb

from .harness import Race, case
from .series_cases import daily, walks
from .stores import Stores

LENGTH, EXCLUSION, _MATCHES = 50, 13, 10
_PATTERN = np.random.default_rng(1).normal(size=LENGTH).cumsum()
SEARCH = {"pattern": _PATTERN, "k": _MATCHES, "exclusion": EXCLUSION}
_MOTIF = {"length": LENGTH, "k": 1, "exclusion": EXCLUSION}
_SEARCH_SQL = f"pattern := $pattern, k := {_MATCHES}, exclusion := {EXCLUSION} ORDER BY date"
_MOTIF_SQL = f"motifs(close, length := {LENGTH}, k := 1, exclusion := {EXCLUSION} ORDER BY date)"
_MILLION = 1_000_000
# All pairs of a million windows would take stumpy a quarter of an hour.
_MOTIF_ROWS = 80_000


@cache
def _long_walk(rows: int) -> np.ndarray:
    return np.random.default_rng(2).normal(size=rows).cumsum()


@cache
def _stored(rows: int) -> splaydb.Database:
    times = np.datetime64("2024-01-02", "ms") + np.arange(rows)
    db = splaydb.connect()
    frame = {"sym": np.full(rows, "S"), "date": times, "close": _long_walk(rows)}
    db.write("daily", frame, time="date", by="sym")
    return db


def their_matches(x: np.ndarray) -> np.ndarray:
    import stumpy

    return stumpy.match(_PATTERN, x, max_distance=np.inf, max_matches=_MATCHES)[:, 0].astype(float)


def _closest_pair(x: np.ndarray) -> float:
    import stumpy

    return stumpy.stump(x, LENGTH).P_.min()


def _distances(db: splaydb.Database, call: str, rest: str = "GROUP BY sym ORDER BY sym") -> Any:
    parameters = {"pattern": _PATTERN.tolist()} if "$" in call else None
    found = db.sql(f"SELECT {call} FROM daily {rest}", parameters).to_series()
    return found.explode().struct.field("distance")


def _race(ours: Callable[[], Any], stumpy: Callable[[], Any]) -> Race:
    def check(answer: Any, theirs: Any) -> None:
        np.testing.assert_allclose(np.ravel(answer), np.ravel(theirs), rtol=1e-5)

    return Race(ours, {"stumpy": stumpy}, check)


@case
def search(stores: Stores) -> Race:
    """the 10 windows most like a pattern of 50, in each of 100 series of 2,520 points"""
    return _race(
        lambda: [splaydb.series.similar_windows(x, **SEARCH)["distance"] for x in walks()],
        lambda: list(map(their_matches, walks())),
    ).and_sql(lambda: _distances(daily(), f"similar_windows(close, {_SEARCH_SQL})"))


@case
def search_keys_sql(stores: Stores) -> Race:
    """the 10 best of all those series; the peer gets one array, with NaN between them"""
    joined = np.pad(walks(), ((0, 0), (0, 1)), constant_values=np.nan).ravel()
    return _race(
        lambda: _distances(daily(), f"similar_windows(close, by := sym, {_SEARCH_SQL})", ""),
        lambda: their_matches(joined),
    )


@case
def search_long(stores: Stores) -> Race:
    """the 10 best in one series of a million points"""
    x = _long_walk(_MILLION)
    return _race(
        lambda: splaydb.series.similar_windows(x, **SEARCH)["distance"], lambda: their_matches(x)
    ).and_sql(lambda: _distances(_stored(_MILLION), f"similar_windows(close, {_SEARCH_SQL})", ""))


@case
def motifs(stores: Stores) -> Race:
    """the closest pair of windows of 50, in each of 100 series of 2,520 points"""
    return _race(
        lambda: [splaydb.series.motifs(x, **_MOTIF)["distance"] for x in walks()],
        lambda: list(map(_closest_pair, walks())),
    ).and_sql(lambda: _distances(daily(), _MOTIF_SQL))


@case
def motifs_long(stores: Stores) -> Race:
    """the closest pair in one series of 80,000 points"""
    x = _long_walk(_MOTIF_ROWS)
    race = _race(lambda: splaydb.series.motifs(x, **_MOTIF)["distance"], lambda: _closest_pair(x))
    return race.and_sql(lambda: _distances(_stored(_MOTIF_ROWS), _MOTIF_SQL, ""))
