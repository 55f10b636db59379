"""Timings beside peers. `python -m benchmarks --help` lists the cases."""

import splaydb  # noqa: F401  (before pandas, so that its setting of Arrow's allocator holds)
