"""Timing one entry at one size, through each interface."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import splaydb

from ..harness import take_turns
from .calls import add_models, as_in_python, in_python, in_sql
from .entries import ENTRIES, Entry
from .inputs import FEATURES, Inputs

SIZES = {"small": 0.1, "large": 0.3}  # and the seconds for which runners take turns
# What a script that uses the peer must import, where that is not its name in lower case.
_MODULES = {
    "mlxtend": "mlxtend.frequent_patterns",
    "Python": "heapq",
    "scikit-learn": "sklearn.base",
    "scikit-network": "sknetwork",
    "statsmodels": "statsmodels.tsa.stattools",
    "tuned": "statsmodels.tsa.stattools",
}


class Timing(NamedTuple):
    """In seconds."""

    rows: int
    # Empty if it has none.
    peer: str
    theirs: float
    # For one core to read as many bytes as its input has, and write as many as its result has.
    moving: float
    sql: float
    python: float
    command: float | None = None
    # The peer's time, and that of a fresh process which only imports it.
    script: float | None = None


def race(name: str, size: str, clock: Callable[[], float], with_command: bool) -> Timing:
    """The small size must come first, since it also warms the peers."""
    entry = ENTRIES[name]
    d = prepared(entry, getattr(entry.source, size))
    query = in_sql(name, d.frame.select(pl.col(FEATURES)).columns)
    with tempfile.TemporaryDirectory() as folder, splaydb.connect(folder) as db:
        store(db, d)
        ours = {"sql": partial(db.sql, query), "python": in_python(name, d)}
        result = ours["sql"]()
        answers = {"SQL": as_in_python(name, result), "Python": ours["python"]()}
        peers, seconds = {}, {}
        for label, peer in entry.peers.items():
            started, theirs = clock(), peer(d)
            if (taken := clock() - started) > SIZES[size] and size == "large":
                seconds[label] = taken
            else:
                peers[label] = partial(peer, d)
            for interface, answer in answers.items():
                try:
                    entry.check(answer, theirs, d)
                except AssertionError as error:
                    raise AssertionError(f"{interface} differs from {label}: {error}") from error
        ours["moving"] = _moving(_bytes(entry, d), int(result.estimated_size()))
        seconds |= take_turns(ours, peers, SIZES[size], clock=clock)
        own = [seconds.pop(runner) for runner in ("moving", "sql", "python")]
        fastest = min(seconds, key=seconds.__getitem__, default="")
        timing = Timing(len(d.frame), fastest, seconds.get(fastest, 0), *own)
        if not with_command:
            return timing
        script = Path(sys.executable).with_name("splaydb")
        command = _process(script, "sql", folder, query, "--format", "parquet")
        theirs = timing.theirs + _importing(fastest) if fastest else None
        return timing._replace(command=command, script=theirs)


def prepared(entry: Entry, size: int) -> Inputs:
    d = entry.source.inputs(size)
    if entry.fitting:
        add_models(d, entry.fitting)
    vars(d)["theirs"] = entry.theirs and entry.theirs(d)
    return d


def store(db: splaydb.Database, d: Inputs) -> None:
    db.write("inputs", d.frame, time="t" if "t" in d.frame else None)
    if hasattr(d, "models"):
        db.write("models", {"model": list(map(splaydb.ml.to_value, d.models))})


def _bytes(entry: Entry, d: Inputs) -> int:
    names = [FEATURES if x == "X" else x for x in entry.arguments if isinstance(x, str)]
    models = sum(len(splaydb.ml.to_value(model)["data"]) for model in getattr(d, "models", ()))
    return int(d.frame.select(map(pl.col, names)).estimated_size()) + models


def _moving(read: int, written: int) -> Callable[[], object]:
    given, made = (np.ones(size // 8 + 1, np.int64) for size in (read, written))
    return lambda: made.fill(given.sum())


def _process(*command: Any) -> float:
    started = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


@cache
def _importing(peer: str) -> float:
    return _process(sys.executable, "-c", f"import {_MODULES.get(peer, peer.lower())}")
