"""How a series correlates with its own past."""

import math
from typing import Annotated

import numpy as np

from ..arrays import Groups
from ..jit import kernel
from ..numerics import dot, mean_of_present, unit_scale, without_null_ends
from ..options import Between
from ..parallel import over_groups
from ..registry import series_function

_AUTOMATIC = -1
# Every lag passes over one block of this many values while it is in the processor's cache.
_BLOCK = 2048


@series_function(np.ndarray, "the series is constant, infinite, or no longer than its lags")
def acf(x: Groups, *, lags: Annotated[int, Between(0, 10**9)] | None = None) -> Groups:
    """The autocorrelation at each lag from 0 to `lags`, as statsmodels' `acf` defines it.

    `lags` is by default 10·log10(n), or n - 1 if that is less. A NULL inside the series keeps
    its place, and the pairs that touch it are left out.

    Example:
        SELECT sym, acf(close, lags := 5 ORDER BY date) FROM daily GROUP BY sym
    """
    offsets = np.empty_like(x.offsets)
    _lay_out(x.values, x.offsets, _AUTOMATIC if lags is None else lags, offsets)
    result = Groups(np.zeros(offsets[-1]), offsets)
    over_groups(
        lambda first, last: _correlate(*x, first, last, *result), x.offsets, 5 + (lags or 30) // 4
    )
    return result


@kernel
def _lay_out(values: np.ndarray, offsets: np.ndarray, lags: int, out: np.ndarray) -> None:
    out[0] = 0
    for group in range(len(offsets) - 1):
        start, stop = without_null_ends(values, offsets[group], offsets[group + 1])
        n = stop - start
        last_lag = min(int(10 * math.log10(max(n, 1))), n - 1) if lags == _AUTOMATIC else lags
        out[group + 1] = out[group] + (last_lag + 1 if last_lag < n else 0)


@kernel
def _correlate(
    values: np.ndarray,
    offsets: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
    out_offsets: np.ndarray,
) -> None:
    for group in range(first, last):
        base, count = out_offsets[group], out_offsets[group + 1] - out_offsets[group]
        if count == 0:
            continue
        start, stop = without_null_ends(values, offsets[group], offsets[group + 1])
        n, scale = stop - start, unit_scale(values, start, stop)
        centred = np.empty(n)
        for i in range(n):
            centred[i] = values[np.uint64(start + i)] * scale - values[start] * scale
        mean = mean_of_present(centred, 0, n)
        for i in range(n):
            centred[i] = 0.0 if math.isnan(centred[i]) else centred[i] - mean
        for block in range(0, n, _BLOCK):
            for lag in range(count):
                pairs = min(_BLOCK, n - lag - block)
                out[base + lag] += dot(centred, block, centred, block + lag, pairs)
        for lag in range(count - 1, -1, -1):
            out[base + lag] /= out[base]
