"""Timings beside peers. `python -m benchmarks --help` lists the cases."""
