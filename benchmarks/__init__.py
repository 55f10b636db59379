"""Timings beside peers. `python -m benchmarks --help` lists the cases."""

import os

import splaydb  # noqa: F401  (before pandas, so that its setting of Arrow's allocator holds)

# An installed package has byte code, as the peers do. In a checkout, a timed command must write it.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
