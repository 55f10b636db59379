"""Obvious versions of the pattern functions."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist


def walk(n, seed=0):
    return 50 + np.random.default_rng(seed).normal(size=n).cumsum()


def shapes(x, length):
    """Each window z-normalised: zeros if it is flat, and NaN if it holds a NULL or an infinity."""
    windows = sliding_window_view(np.where(np.isfinite(x), x, np.nan), length)
    rises = windows - windows[:, :1]
    size = np.abs(rises).max(axis=1, keepdims=True)
    rises = rises / np.where(size == 0, 1, size)
    return (rises - rises.mean(axis=1, keepdims=True)) / np.where(
        size == 0, 1, rises.std(axis=1, keepdims=True)
    )


def distances(x, pattern):
    return cdist(shapes(x, len(pattern)), shapes(np.asarray(pattern), len(pattern)))[:, 0]


def pair_distances(x, length, exclusion):
    """Infinite for the pairs that do not count."""
    pairs = cdist(shapes(x, length), shapes(x, length))
    rows = np.arange(len(pairs))
    return np.where(np.isnan(pairs) | (abs(rows[:, None] - rows) <= exclusion), np.inf, pairs)


def lowest(values, k, exclusion):
    chosen = []
    for row in np.argsort(values, kind="stable").tolist():
        if np.isfinite(values[row]) and all(abs(row - other) > exclusion for other in chosen):
            chosen.append(row)
        if len(chosen) == k:
            break
    return chosen


def paths(x, length, horizon, k):
    """What followed the matches of the latest window, rescaled to it."""
    found = distances(x[: len(x) - max(length, horizon)], x[-length:])
    found[[np.isnan(x[row : row + length + horizon]).any() for row in range(len(found))]] = np.nan
    return np.array(
        [
            x[-1]
            + (x[row + length :][:horizon] - x[row + length - 1])
            * (x[-length:].std() / x[row : row + length].std())
            for row in lowest(found, k, length - 1)
        ]
    )
