"""Carrying the latest double forward over NaN."""

import math

import numpy as np

from ..jit import kernel
from .words import empty

# The words of a state: whether there has been a value, and the latest.
CARRIED_WORDS = 2


def carried(values: np.ndarray, offsets: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Each group goes on from its state, which starts as zeros."""
    _carry(values, offsets, states, out := empty(len(values), np.float64))
    return out


@kernel
def _carry(values: np.ndarray, offsets: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    for group in range(len(states)):
        start, stop = offsets[group], offsets[group + 1]
        while start < stop and math.isnan(values[start]):
            out[start] = states[group, 1] if states[group, 0] else math.nan
            start += 1
        # Choosing a place, not a value, compiles to no branch that gaps would mislead.
        latest = np.uint64(0)
        for row in range(np.uint64(start), np.uint64(stop)):
            latest = max(latest, row * np.uint64(values[row] == values[row]))
            out[row] = values[latest]
        if start < stop:
            states[group, 0], states[group, 1] = 1.0, values[latest]
