"""Race every registered function: `uv run --group peers python -m benchmarks.functions [NAME…]`.

A cell is the fastest peer's time ÷ ours, and then ours in ms. Peers start from arrays in memory.
"bytes" is the time for one core to read the large input and to write the result.
Rows go to standard error as they come, and the table, worst first, to standard output.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

from splaydb.engine.registry import FUNCTIONS

from .races import SIZES, race
from .report import Results

_MOST_LETTERS = 300


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.functions", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    data = Path(__file__).parents[1] / ".data"
    parser.add_argument("--data", type=Path, default=data, help="where the results are kept")
    for flag, about in {
        "--resume": "skip the functions that an earlier run timed",
        "--command-line": "also time a fresh process, beside the peer and its import",
        "--cpu-time": "for a busy machine: count this process's time, best on one core",
    }.items():
        parser.add_argument(flag, action="store_true", help=about)
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in FUNCTIONS]:
        parser.error(f"no function {unknown[0]!r}")
    return given


def main() -> int:
    given = _arguments()
    names, results = given.names or list(FUNCTIONS), Results(given.data)
    clock = time.process_time if given.cpu_time else time.perf_counter
    for name in names:
        if given.resume and results.has_timed(name):
            continue
        try:
            with warnings.catch_warnings(action="ignore"):  # peers warn of their few rounds
                result = [race(name, x, clock, given.command_line and x == "large") for x in SIZES]
        except Exception as error:
            result = " ".join(f"{type(error).__name__}: {error}".split())[:_MOST_LETTERS]
        results.add(name, result)
        print(results.row(name), file=sys.stderr, flush=True)
    print(results.summary(names), results.table(names), sep="\n\n")
    return not all(map(results.has_timed, names))


sys.exit(main())
