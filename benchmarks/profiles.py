"""Where a job's processor time goes: `python -m benchmarks.profiles NAME…`.

The names and their jobs are those of `benchmarks.growth`. It needs Linux's `perf`.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable

from .command import milliseconds
from .growth import jobs_of

_SECONDS, _SECONDS_TO_ATTACH = 1.5, 0.3
# By a word in the name of the file that holds the code. Compiled kernels have only a map.
_OWNERS = {"/perf-": "kernels", "polars": "Polars", "duckdb": "DuckDB", "arrow": "Arrow"}
_OWNERS |= {"blas": "BLAS", "numpy": "NumPy", "scipy": "SciPy", "kallsyms": "system"}
_OWNERS |= {"libc.so": "C library", "libm.so": "C library", "python": "Python"}


def _profile(run: Callable[[], object]) -> tuple[float, Counter[str]]:
    """The quickest run, and the samples of each owner."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        record = ["perf", "record", "-q", "-o", data := f"{folder}/data", "-p", str(os.getpid())]
        with subprocess.Popen(record) as perf:
            time.sleep(_SECONDS_TO_ATTACH)
            while sum(times) < _SECONDS:
                started = time.perf_counter()
                run()
                times.append(time.perf_counter() - started)
            perf.terminate()
        samples = subprocess.check_output(["perf", "script", "-i", data, "-F", "ip,dso"], text=True)
    return min(times), Counter(
        next((owner for word, owner in _OWNERS.items() if word in sample), "other")
        for sample in samples.splitlines()
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.profiles", description=__doc__)
    parser.add_argument("names", nargs="+", metavar="NAME", help="a function's or a shape's")
    parser.add_argument("--scale", type=float, default=1, help="times the usual large input")
    given = parser.parse_args()
    print("| job | alone, ms | shares of the processor's time, from 10% |\n|---|--:|---|")
    for name in given.names:
        for label, run in jobs_of(name, given.scale):
            run()
            seconds, samples = _profile(run)
            shares = [(owner, n / samples.total()) for owner, n in samples.most_common()]
            listed = ", ".join(f"{owner} {share:.0%}" for owner, share in shares if share >= 0.1)
            print(f"| `{label}` | {milliseconds(seconds)} | {listed} |", flush=True)


if __name__ == "__main__":
    main()
