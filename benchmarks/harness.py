"""Timing a case beside its peers, and checking that they agree."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from .stores import Stores

_SECONDS_PER_CASE = 1
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 200
# A shorter run wakes no thread that would spin after it.
_SHORT_SECONDS = 0.002
_PAUSE_SECONDS, _MOST_PAUSES = 0.005, 100


def same_answers(ours: Any, theirs: Any) -> None:
    if isinstance(ours, pl.DataFrame):
        assert_frame_equal(ours, theirs, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-12)
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


class Race(NamedTuple):
    """Each runner's first call is untimed. Peers load their data then, so they can be skipped."""

    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    check: Callable[[Any, Any], None] = same_answers
    writes: bool = False
    # The same job in SQL, where `ours` is in Python.
    in_sql: Callable[[], Any] | None = None

    def and_sql(self, run: Callable[[], Any]) -> "Race":
        return self._replace(in_sql=run)

    @property
    def our_runners(self) -> dict[str, Callable[[], Any]]:
        return {"splaydb": self.ours} | ({"SQL": self.in_sql} if self.in_sql else {})


CASES: dict[str, Callable[[Stores], Race]] = {}


def case(prepare: Callable[[Stores], Race]) -> Callable[[Stores], Race]:
    """Declare a case: a function that prepares the data, untimed, and returns the race."""
    CASES[prepare.__name__.replace("_", "-")] = prepare
    return prepare


def measure(race: Race, seconds: float = _SECONDS_PER_CASE) -> dict[str, float]:
    """Each runner's median seconds. They take turns, so that noise falls on all alike."""
    _check(race)
    return take_turns(race.our_runners, race.peers, seconds, race.writes)


def take_turns(
    ours: Mapping[str, Callable[[], Any]],
    peers: Mapping[str, Callable[[], Any]],
    seconds: float,
    writes: bool = False,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """For about `seconds`. A runner sits out the remaining rounds once it alone has had as long."""
    _wait_until_idle()
    runners = {**ours, **peers}
    times: dict[str, list[float]] = {name: [] for name in runners}
    began = time.perf_counter()
    for rounds in range(_MOST_ROUNDS):
        if rounds >= _FEWEST_ROUNDS and time.perf_counter() - began > seconds:
            break
        for name, run in runners.items():
            if sum(times[name]) > seconds and (name in peers or rounds > 2):
                continue
            if writes:  # or one would wait for the disk to take another's pages
                os.sync()
            started = clock()
            run()
            times[name].append(clock() - started)
            if times[name][-1] > _SHORT_SECONDS:
                _wait_until_idle()
    return {name: statistics.median(each) for name, each in times.items()}


def _wait_until_idle() -> None:
    """OpenBLAS's threads spin for about 0.1 s after a call, on cores that the next runner needs."""
    for _ in range(_MOST_PAUSES):
        used = time.process_time()
        time.sleep(_PAUSE_SECONDS)
        if time.process_time() - used < _PAUSE_SECONDS / 10:
            return


def _check(race: Race) -> None:
    answers = {name: run() for name, run in race.our_runners.items()}
    for peer, run in race.peers.items():
        theirs = run()
        for name, answer in answers.items():
            try:
                race.check(answer, theirs)
            except AssertionError as error:
                error.add_note(f"{name} differs from {peer}.")
                raise
