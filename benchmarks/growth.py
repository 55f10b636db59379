"""Time and memory at ten times the usual size: `python -m benchmarks.growth [NAME…]`.

A name is a function's or a shape's. Each runs in SQL, on its usual large input and on one of ten
times the rows. Memory is the rise in the process's peak, with the mapped files that it reads.
It needs Linux and glibc.
"""

import argparse
import ctypes
import gc
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow as pa

import splaydb

from .command import milliseconds
from .functions import ENTRIES
from .functions.calls import in_sql
from .functions.inputs import FEATURES
from .functions.races import prepared, store
from .shape_data import SHAPES
from .shapes import Engines, races

_SHAPE_ROWS = 2_000_000
_USUAL_SHAPES = ("many-symbols", "giant-key", "daily", "appends", "unsorted-frames")
_ENOUGH_SECONDS = 1.5


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _cost(run: Callable[[], object], clock: Callable[[], float]) -> Cost:
    """The quickest of up to three runs, and the memory of the first."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    before, times, peaks = _megabytes("VmRSS"), [], []
    while len(times) < 3 and sum(times) < _ENOUGH_SECONDS:
        started = clock()
        run()
        times.append(clock() - started)
        peaks.append(_megabytes("VmHWM") - before)
    return Cost(min(times), peaks[0])


def _function(name: str, scale: float) -> Iterator[tuple[str, Callable[[], object]]]:
    source = ENTRIES[name].source
    d = prepared(ENTRIES[name]._replace(theirs=None), max(int(source.large * scale), source.small))
    with splaydb.connect(progress=False) as db:
        store(db, d)
        yield name, partial(db.sql, in_sql(name, d.frame.select(pl.col(FEATURES)).columns))


def _shape(name: str, scale: float) -> Iterator[tuple[str, Callable[[], object]]]:
    shape = SHAPES[name](int(_SHAPE_ROWS * scale))
    with tempfile.TemporaryDirectory() as folder, closing(Engines(shape, Path(folder))) as engines:
        for operation, race in races(engines).items():
            yield f"{name}: {operation}", race.ours


def jobs_of(name: str, scale: float) -> Iterator[tuple[str, Callable[[], object]]]:
    return (_shape if name in SHAPES else _function)(name, scale)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="all functions and some shapes")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    given = parser.parse_args()
    if unknown := set(given.names) - {*ENTRIES, *SHAPES}:
        parser.error(f"no function or shape {min(unknown)!r}")
    clock = time.process_time if given.cpu_time else time.perf_counter
    print("| job | ms | ten times, ms | growth | MB | ten times, MB |\n|---|--:|--:|--:|--:|--:|")
    for name in given.names or [*ENTRIES, *_USUAL_SHAPES]:
        jobs = partial(jobs_of, name)
        for _, run in jobs(0.02):  # so that loading kernels is not counted
            run()
        usual = {label: _cost(run, clock) for label, run in jobs(1)}
        for label, run in jobs(10):
            try:
                a, b = usual[label], _cost(run, clock)
            except splaydb.Error as error:
                print(f"| `{label}` | refused: {str(error).splitlines()[0]} |", flush=True)
                continue
            cells = [milliseconds(a.seconds), milliseconds(b.seconds)]
            cells += [f"{b.seconds / a.seconds:.1f}", f"{a.megabytes:,.0f}", f"{b.megabytes:,.0f}"]
            print(f"| `{label}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
