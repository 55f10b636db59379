"""Many keys' series side by side, aligned on time, and how they correlate."""

import math
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from ..arrays import aligned, read_only, recycled
from ..column_functions import column_function
from ..errors import DataError
from ..jit import kernel, summing_part
from ..labels import Labels
from ..limits import afford
from ..memory import address_of
from ..ml.products import add_inner_products, padded, stride_for
from ..numerics import dot
from ..options import Between
from ..parallel import over_groups, over_rows, stop_flag
from ..rare_parts import rare_part
from ..results import Like
from .detrending import detrend, load, scaled, shared_span

# So many keys' values, at so many times, stay in the cache while every other key passes them.
_TILE, _TIMES = 12, 256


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
    given, counts = (read_only(key.codes), read_only(time.codes), read_only(x), *panel[1:]), []
    over_rows(lambda start, stop: counts.append(_scatter(*given, start, stop)), len(x), 4)
    if sum(counts) > np.count_nonzero(panel.has_row):
        cells = np.where((key.codes < 0) | (time.codes < 0), -1, key.codes * times + time.codes)
        is_repeat = ~pl.Series(cells).is_first_distinct().to_numpy()
        row = (is_repeat & (cells >= 0)).argmax()
        which, when = key.values[int(key.codes[row])], time.values[int(time.codes[row])]
        raise DataError(
            f"{owner}: the key {which!r} has more than one row at {when}: "
            "group by key and time first, to leave one value for each"
        )
    return panel


@kernel
def _scatter(
    keys: np.ndarray,
    times: np.ndarray,
    x: np.ndarray,
    values: np.ndarray,
    has_row: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Gives the number of rows that have a key and a time."""
    count = 0
    for row in range(np.uint64(start), np.uint64(stop)):
        if keys[row] >= 0 and times[row] >= 0:
            key, time = np.uint64(keys[row]), np.uint64(times[row])
            values[key, time], has_row[key, time], count = x[row], True, count + 1
    return count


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
    # With zeros up to whole tiles and whole registers.
    centred = aligned(recycled, (size + -size % _TILE, stride_for(times)), np.float64)
    centred[size:], centred[:, times:], about = 0, 0, np.empty((size, 2))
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
        series = centred[key][: values.shape[1]]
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
    (size, times), stride = values.shape, centred.shape[1]
    for tile in range(first * _TILE, last * _TILE, _TILE):
        end, products = min(tile + _TILE, size), np.zeros((_TILE, tile + _TILE))
        for time in range(0, 0 if stop[0] else times, _TIMES):
            rows, count = address_of(centred) + 8 * time, padded(min(_TIMES, times - time))
            for b in range(0, end, 3):
                sides, sums = (
                    (rows + 8 * stride * tile, rows + 8 * stride * b),
                    address_of(products),
                )
                add_inner_products(
                    sides[0], sides[1], (_TILE, 3), count, stride, sums + 8 * b, tile + _TILE, False
                )
        for b in range(0 if stop[0] else end):
            for a in range(max(tile, b), end):
                lengths = about[a, 1] * about[b, 1]
                if math.isnan(lengths):
                    value, count = _where_both(values[a], about[a, 0], values[b], about[b, 0])
                else:
                    value, count = products[a - tile, b] / lengths, times
                if a == b or abs(value) > 1:
                    value /= abs(value)
                out[a, b] = out[b, a] = value if count >= min_samples else math.nan
                counts[a, b] = counts[b, a] = count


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
