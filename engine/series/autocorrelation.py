"""How a series correlates with its own past."""

import math
from typing import Annotated

import numpy as np

from ..arrays import Groups
from ..jit import kernel, part, summing_part
from ..numerics import dot, unit_scale, without_null_ends
from ..options import Between
from ..parallel import over_groups
from ..series_functions import series_function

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
    centred = np.empty(0)
    for group in range(first, last):
        base, count = out_offsets[group], out_offsets[group + 1] - out_offsets[group]
        if count == 0:
            continue
        start, stop = without_null_ends(values, offsets[group], offsets[group + 1])
        n, scale = stop - start, unit_scale(values, start, stop)
        origin = values[start] * scale
        mean = _mean_about(values, start, stop, scale, origin)
        if len(centred) < _BLOCK + count:
            centred = np.empty(_BLOCK + count)
        for block in range(0, n, _BLOCK):
            for i in range(min(_BLOCK + count, n - block)):
                value = values[np.uint64(start + block + i)] * scale - origin
                centred[i] = 0.0 if math.isnan(value) else value - mean
            for lag in range(count):
                out[base + lag] += dot(centred, 0, centred, lag, min(_BLOCK, n - lag - block))
        for lag in range(count - 1, -1, -1):
            out[base + lag] /= out[base]


@summing_part
def _mean_about(values: np.ndarray, start: int, stop: int, scale: float, origin: float) -> float:
    total, count = 0.0, 0
    for i in range(np.uint64(start), np.uint64(stop)):
        present = not math.isnan(values[i])
        total += _scaled(values[i], scale, origin) if present else 0.0
        count += present
    return total / count


@part
def _scaled(value: float, scale: float, origin: float) -> float:
    # Apart from its caller, whose sums may be reordered: this subtraction must come first.
    return value * scale - origin
