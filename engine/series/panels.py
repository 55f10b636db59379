"""Many keys' series side by side, aligned on time, and how they correlate."""

import math
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from ..arrays import read_only, recycled
from ..column_functions import column_function
from ..errors import DataError
from ..jit import kernel, summing_part
from ..labels import Labels
from ..limits import afford
from ..numerics import dot
from ..options import Between
from ..parallel import over_groups, over_rows, stop_flag
from ..rare_parts import rare_part
from ..results import Like
from .detrending import detrend, load, scaled, shared_span

# The keys whose series stay in the processor's cache while every other one passes them.
_TILE = 8


class Panel(NamedTuple):
    """A row for each key and a column for each time."""

    keys: pl.Series
    # NaN is NULL, or a time at which the key has no row. `has_row` tells which.
    values: np.ndarray
    has_row: np.ndarray


def panel_of(owner: str, key: Labels, time: Labels, x: np.ndarray) -> Panel:
    """Rows whose key or time is NULL are left out."""
    shape = keys, times = len(key.values), len(time.values)
    job = f"{owner} of {keys:,} keys at {times:,} times"
    afford(17 * keys * times + 100 * keys**2, job, "use fewer keys, or bars that share their times")
    panel = Panel(key.values, recycled(shape), np.zeros(shape, np.bool_))
    panel.values.fill(np.nan)
    row = _scatter(read_only(key.codes), read_only(time.codes), read_only(x), *panel[1:])
    if row >= 0:
        which, when = key.values[int(key.codes[row])], time.values[int(time.codes[row])]
        raise DataError(
            f"{owner}: the key {which!r} has more than one row at {when}: "
            "group by key and time first, to leave one value for each"
        )
    return panel


@kernel
def _scatter(
    keys: np.ndarray, times: np.ndarray, x: np.ndarray, values: np.ndarray, has_row: np.ndarray
) -> int:
    """Gives the first row that repeats a key and time, or -1."""
    for row in range(len(x)):
        if keys[row] >= 0 and times[row] >= 0:
            key, time = np.uint64(keys[row]), np.uint64(times[row])
            if has_row[key, time]:
                return row
            values[key, time], has_row[key, time] = x[row], True
    return -1


@column_function([{"a": Like("key"), "b": Like("key"), "correlation": float, "nobs": int}])
def correlation_matrix(
    key: Labels, time: Labels, x: np.ndarray, *, min_samples: Annotated[int, Between(2)] = 2
) -> pl.DataFrame:
    """Pearson's correlation between each key's series and each other's, aligned on time.

    A pair uses the times at which both have a value, as in pandas, and is NULL with fewer than
    `min_samples` of them. Each pair comes both ways, ready for `PIVOT`. A key must not have two
    rows at one time.

    Example:
        SELECT unnest(correlation_matrix(sym, date, close / open - 1), recursive := true) FROM daily
    """
    out, counts = pair_correlations("correlation_matrix", key, time, x, min_samples)
    a, b = np.indices(out.shape, np.uint32).reshape(2, -1)
    columns = [key.values[a].alias("a"), key.values[b].alias("b")]
    columns += (
        pl.Series("correlation", out.ravel(), nan_to_null=True),
        pl.Series("nobs", counts.ravel()),
    )
    return pl.DataFrame(columns)


def pair_correlations(
    owner: str, key: Labels, time: Labels, x: np.ndarray, min_samples: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix of correlations, with NaN for NULL, and that of the times that a pair shares."""
    values, stop = panel_of(owner, key, time, x).values, stop_flag()
    size, times = values.shape
    centred, about = recycled(values.shape), np.empty((size, 2))
    over_rows(lambda first, last: _centre(values, first, last, centred, about), size, 4 * times)
    out, counts = recycled((size, size)), recycled((size, size), np.int64)
    # A key is paired with those before it, so the work grows with the square.
    pairs = np.arange(0, size + _TILE, _TILE) ** 2 // 2
    given = values, centred, about, min_samples, stop, out, counts
    over_groups(lambda a, b: _correlate(a, b, *given), pairs, times // 4, stop)
    return out, counts


@kernel
def _centre(
    values: np.ndarray, first: int, last: int, centred: np.ndarray, about: np.ndarray
) -> None:
    """`about` gets each key's scale, and its centred length, which is NaN if it has a gap."""
    for key in range(first, last):
        series = centred[key]
        about[key, 0] = load(values[key], 0, 1, series)
        detrend(series, 1)
        about[key, 1] = math.sqrt(dot(series, 0, series, 0, len(series)))


@kernel
def _correlate(
    first: int,
    last: int,
    values: np.ndarray,
    centred: np.ndarray,
    about: np.ndarray,
    min_samples: int,
    stop: np.ndarray,
    out: np.ndarray,
    counts: np.ndarray,
) -> None:
    size, times = values.shape
    for tile in range(first * _TILE, last * _TILE, _TILE):
        end = min(tile + _TILE, size)
        for b in range(0, 0 if stop[0] else end, 2):
            for a in range(tile, end, 4):
                _products(centred, a, b, end - 1, out)
        for b in range(0 if stop[0] else end):
            for a in range(max(tile, b), end):
                lengths = about[a, 1] * about[b, 1]
                if math.isnan(lengths):
                    value, count = _where_both(values[a], about[a, 0], values[b], about[b, 0])
                else:
                    value, count = out[a, b] / lengths, times
                if a == b or abs(value) > 1:
                    value /= abs(value)
                out[a, b] = out[b, a] = value if count >= min_samples else math.nan
                counts[a, b] = counts[b, a] = count


@summing_part
def _products(rows: np.ndarray, a: int, b: int, last: int, out: np.ndarray) -> None:
    """Of four rows from `a` with two from `b`, so that each value loaded serves several sums."""
    a1, a2, a3, b1 = min(a + 1, last), min(a + 2, last), min(a + 3, last), min(b + 1, last)
    x0, x1, x2, x3, y, z = rows[a], rows[a1], rows[a2], rows[a3], rows[b], rows[b1]
    y0 = y1 = y2 = y3 = z0 = z1 = z2 = z3 = 0.0
    for t in range(np.uint64(len(y))):
        y0, y1, y2, y3 = y0 + x0[t] * y[t], y1 + x1[t] * y[t], y2 + x2[t] * y[t], y3 + x3[t] * y[t]
        z0, z1, z2, z3 = z0 + x0[t] * z[t], z1 + x1[t] * z[t], z2 + x2[t] * z[t], z3 + x3[t] * z[t]
    out[a, b], out[a1, b], out[a2, b], out[a3, b] = y0, y1, y2, y3
    out[a, b1], out[a1, b1], out[a2, b1], out[a3, b1] = z0, z1, z2, z3


@rare_part
def _where_both(x: np.ndarray, x_scale: float, y: np.ndarray, y_scale: float) -> tuple[float, int]:
    start, stop = shared_span(x, y, 0, len(x))
    if start == stop:
        return math.nan, 0
    x, y, x_centre, y_centre = x[start:stop], y[start:stop], x[start] * x_scale, y[start] * y_scale
    n, sx, sy, xx, yy, xy = _moments(x, x_scale, x_centre, y, y_scale, y_centre)
    # Sums about a first value that lies far from the mean have lost digits.
    if sx * sx > 0.99 * n * xx or sy * sy > 0.99 * n * yy:
        x_centre, y_centre = x_centre + sx / n, y_centre + sy / n
        n, sx, sy, xx, yy, xy = _moments(x, x_scale, x_centre, y, y_scale, y_centre)
    return (xy - sx * sy / n) / math.sqrt((xx - sx * sx / n) * (yy - sy * sy / n)), n


@summing_part
def _moments(
    x: np.ndarray, x_scale: float, x_centre: float, y: np.ndarray, y_scale: float, y_centre: float
) -> tuple[int, float, float, float, float, float]:
    n, sx, sy, xx, yy, xy = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for t in range(len(x)):
        both = not (math.isnan(x[t]) | math.isnan(y[t]))
        a, b = scaled(x[t], x_scale, x_centre), scaled(y[t], y_scale, y_centre)
        a, b = a if both else 0.0, b if both else 0.0
        n, sx, sy, xx, yy, xy = n + both, sx + a, sy + b, xx + a * a, yy + b * b, xy + a * b
    return n, sx, sy, xx, yy, xy
