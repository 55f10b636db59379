"""Run cases beside their peers: `uv run --group peers python -m benchmarks [CASE…]`."""

import argparse
import dataclasses
from pathlib import Path

# They declare the cases.
from . import (  # noqa: F401
    cluster_cases,
    forecast_cases,
    graph_cases,
    join_cases,
    linear_cases,
    metric_cases,
    neighbour_cases,
    pattern_cases,
    picture_cases,
    recommender_cases,
    series_cases,
    store_cases,
    text_cases,
    tick_cases,
    tree_cases,
    validation_cases,
    window_cases,
    write_cases,
)
from .harness import CASES, measure
from .stores import Stores
from .ticks import Ticks


def main() -> None:
    listing = "".join(f"\n  {name:<20}{prepare.__doc__}" for name, prepare in CASES.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        epilog=f"cases:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default, all")
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / ".data")
    parser.add_argument("--only-splaydb", action="store_true", help="skip the peers and the check")
    sizes = dataclasses.asdict(Ticks())
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default:,}")
    given = parser.parse_args()
    if unknown := [name for name in given.cases if name not in CASES]:
        parser.error(f"no case {unknown[0]!r}; choose from {', '.join(CASES)}")
    stores = Stores(Ticks(**{name: getattr(given, name) for name in sizes}), given.data)
    print("| case | splaydb, ms | peers, ms | fastest peer ÷ splaydb |\n|---|--:|---|--:|")
    for name in given.cases or CASES:
        print(_row(name, stores, given.only_splaydb), flush=True)


def _row(name: str, stores: Stores, only_splaydb: bool) -> str:
    race = CASES[name](stores)
    peers = measure(race._replace(peers={}) if only_splaydb else race)
    ours = peers.pop("splaydb")
    listed = ", ".join(f"{peer} {_milliseconds(seconds)}" for peer, seconds in peers.items())
    ratio = f"{min(peers.values()) / ours:.2f}" if peers else ""
    return f"| `{name}` | {_milliseconds(ours)} | {listed} | {ratio} |"


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.01 else 2}f}"


main()
