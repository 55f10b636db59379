"""Timing a case beside its peers, and checking that they agree."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from .stores import Stores

_SECONDS_PER_CASE = 3
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 200


def same_answers(ours: Any, theirs: Any) -> None:
    if isinstance(ours, pl.DataFrame):
        assert_frame_equal(ours, theirs, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-12)
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


class Race(NamedTuple):
    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    check: Callable[[Any, Any], None] = same_answers


CASES: dict[str, Callable[[Stores], Race]] = {}


def case(prepare: Callable[[Stores], Race]) -> Callable[[Stores], Race]:
    """Declare a case: a function that prepares the data, untimed, and returns the race."""
    CASES[prepare.__name__.replace("_", "-")] = prepare
    return prepare


def measure(race: Race) -> dict[str, float]:
    """Each runner's median seconds. They take turns, so that noise falls on all alike."""
    answer = race.ours()
    for peer in race.peers.values():
        race.check(answer, peer())
    runners = {"splaydb": race.ours, **race.peers}
    times: dict[str, list[float]] = {name: [] for name in runners}
    deadline = time.perf_counter() + _SECONDS_PER_CASE
    for rounds in range(_MOST_ROUNDS):
        if rounds >= _FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        for name, run in runners.items():
            started = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(each) for name, each in times.items()}
