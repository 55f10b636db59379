"""Run cases beside their peers: `uv run --group peers python -m benchmarks [CASE…]`.

Where a cell has two figures, the first is from Python and the second in SQL.
"""

# They declare the cases.
from . import (  # noqa: F401
    cluster_cases,
    convolution_cases,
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
from .command import milliseconds, read_arguments
from .harness import CASES, measure
from .stores import Stores


def main() -> None:
    described = {name: prepare.__doc__ for name, prepare in CASES.items()}
    names, stores, only_splaydb = read_arguments("benchmarks", described)
    print("| case | splaydb, ms | peers, ms | fastest peer ÷ splaydb |\n|---|--:|---|--:|")
    for name in names:
        print(_row(name, stores, only_splaydb), flush=True)


def _row(name: str, stores: Stores, only_splaydb: bool) -> str:
    race = CASES[name](stores)
    peers = measure(race._replace(peers={}) if only_splaydb else race)
    ours = [peers.pop(runner) for runner in race.our_runners]
    listed = ", ".join(f"{peer} {milliseconds(seconds)}" for peer, seconds in peers.items())
    ratios = " / ".join(f"{min(peers.values()) / each:.2f}" for each in ours if peers)
    return f"| `{name}` | {' / '.join(map(milliseconds, ours))} | {listed} | {ratios} |"


main()
