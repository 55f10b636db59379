"""Carrying a double forward over NaN: the latest, or the highest to measure a fall from."""

import math

import numpy as np

from ..jit import kernel
from ..memory import address_of, doubles
from .words import empty

# The words of a state: whether there has been a value, and the one that is carried.
CARRIED_WORDS = 2
_BLOCK = 512


def carried(values: np.ndarray, offsets: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Each group goes on from its state, which starts as zeros."""
    _carry(values, offsets, states, out := empty(len(values), np.float64))
    return out


def drawdowns(values: np.ndarray, offsets: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Likewise each value over the highest so far, less 1."""
    _fall(values, offsets, states, out := empty(len(values), np.float64))
    return out


@kernel
def _fall(values: np.ndarray, offsets: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    for group in range(len(states)):
        peak = states[group, 1] if states[group, 0] else -math.inf
        for start in range(offsets[group], offsets[group + 1], _BLOCK):
            x, result = (
                doubles(address_of(values) + 8 * start),
                doubles(address_of(out) + 8 * start),
            )
            rows = min(_BLOCK, offsets[group + 1] - start)
            for row in range(rows):
                result[row] = peak = x[row] if x[row] > peak else peak
            for row in range(rows):  # apart, so that it vectorises
                result[row] = x[row] / result[row] - 1
        states[group, 0], states[group, 1] = 1.0, peak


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
