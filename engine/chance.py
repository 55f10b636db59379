"""Random numbers that depend only on a seed and a position, never on a thread."""

import numpy as np

from .jit import part


@part
def mixed(state: np.uint64) -> np.uint64:
    """One step of SplitMix64."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@part
def uniform(seed: int, stream: int, draw: int) -> float:
    """The `draw`-th number in [0, 1) of one of a seed's streams."""
    state = mixed(mixed(mixed(np.uint64(seed)) + np.uint64(stream)) + np.uint64(draw))
    return float(state >> np.uint64(11)) * 2.0**-53
