"""SQL's window functions on one series, by the kernels that serve them in a query.

A `window` is a number of rows, or a timedelta back from each of the times in `time`, with both
ends included. It is shorter at the start, as in SQL. NaN is skipped, and stands for NULL.
"""

import datetime as dt
from collections.abc import Callable
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from ..arrays import as_numbers, as_times, nanoseconds
from ..budget import thread_count
from ..errors import DataError, OptionError
from ..parallel import parallel_map
from ..ticks.aggregates import Columns, Statistic
from ..ticks.frames import Frame, Frames, frames_of, listed
from ..ticks.quantiles import sliding_quantiles
from ..ticks.search import Ranges
from ..ticks.words import empty, with_nan, without_nan

Window = int | dt.timedelta | np.timedelta64 | None
# It takes whole columns, and the frames of some rows and which those are.
_Compute = Callable[[Columns, Frames, slice], np.ndarray]
_ROWS_AT_ONCE = 2**17


def over_frames(name: str, compute: _Compute, window: Window, time: Any, *xs: Any) -> np.ndarray:
    """The words that `compute` gives for each row's frame. No window means every row so far."""
    columns = [without_nan(as_numbers(x, f"{name}: the series")) for x in xs]
    rows = len(columns[0])
    if len(columns[-1]) != rows:
        raise DataError(f"{name}: the series differ in length: {list(map(len, columns))}")
    ticks, tick = (None, None) if time is None else as_times(time, name, rows)
    is_number = isinstance(window, Integral) and not isinstance(window, bool | np.timedelta64)
    if window is None:
        frame = Frame(None)
    elif is_number and time is None and window >= 1:  # pyright: ignore[reportOperatorIssue]
        frame = Frame(1 - int(window))  # pyright: ignore[reportArgumentType]
    elif is_number and ticks is not None and tick is None and window >= 0:  # pyright: ignore[reportOperatorIssue]
        frame = Frame(-int(window), by_time=True)  # pyright: ignore[reportArgumentType]
    elif isinstance(window, dt.timedelta | np.timedelta64) and tick and nanoseconds(window) >= 0:
        frame = Frame(-nanoseconds(window), by_time=True)
    else:
        choices = "a number of rows, or a timedelta along with dates or times in time="
        raise OptionError(f"{name}: window must be {choices}, not {window!r}")
    whole, out = Ranges.between(np.array([0, rows])), empty(rows)

    def frames(first: int, stop: int) -> Frames:
        return frames_of(frame, whole, Ranges.between(np.array([first, stop])), ticks, tick or 1)

    def fill(bounds: tuple[int, int]) -> None:
        some = slice(*bounds)
        out[some] = with_nan(compute(columns, frames(*bounds), some)).view(np.int64)

    # Each part first reads a frame's worth of earlier rows.
    width = int(listed(frames(rows - 1, rows)).lengths[0]) if rows else 0
    step = max(_ROWS_AT_ONCE, min(8 * width, rows // thread_count() + 1))
    parallel_map(fill, list(pairwise([*range(0, rows, step), rows])))
    return out


def rolling(name: str, function: str, window: Window, time: Any, *xs: Any) -> np.ndarray:
    statistic = Statistic.named(function)
    assert statistic is not None
    out = over_frames(name, lambda x, frames, _: statistic.sliding(x, frames), window, time, *xs)
    return out.astype(np.float64) if function == "count" else out.view(np.float64)


def rolling_count(x: Any, window: Window, *, time: Any = None) -> np.ndarray:
    """How many values each window holds."""
    return rolling("rolling_count", "count", window, time, x)


def rolling_sum(x: Any, window: Window, *, time: Any = None) -> np.ndarray:
    """The sum of each window."""
    return rolling("rolling_sum", "sum", window, time, x)


def rolling_mean(x: Any, window: Window, *, time: Any = None) -> np.ndarray:
    """The mean of each window."""
    return rolling("rolling_mean", "avg", window, time, x)


def rolling_min(x: Any, window: Window, *, time: Any = None) -> np.ndarray:
    """The lowest value of each window."""
    return rolling("rolling_min", "min", window, time, x)


def rolling_max(x: Any, window: Window, *, time: Any = None) -> np.ndarray:
    """The highest value of each window."""
    return rolling("rolling_max", "max", window, time, x)


def rolling_var(x: Any, window: Window, *, time: Any = None) -> np.ndarray:
    """The sample variance of each window."""
    return rolling("rolling_var", "var_samp", window, time, x)


def rolling_std(x: Any, window: Window, *, time: Any = None) -> np.ndarray:
    """The sample standard deviation of each window."""
    return rolling("rolling_std", "stddev", window, time, x)


def rolling_cov(y: Any, x: Any, window: Window, *, time: Any = None) -> np.ndarray:
    """The sample covariance of each window."""
    return rolling("rolling_cov", "covar_samp", window, time, y, x)


def rolling_corr(y: Any, x: Any, window: Window, *, time: Any = None) -> np.ndarray:
    """The correlation of each window."""
    return rolling("rolling_corr", "corr", window, time, y, x)


def rolling_slope(y: Any, x: Any, window: Window, *, time: Any = None) -> np.ndarray:
    """The slope of `y` regressed on `x` in each window."""
    return rolling("rolling_slope", "regr_slope", window, time, y, x)


def rolling_quantile(x: Any, window: Window, quantile: float, *, time: Any = None) -> np.ndarray:
    """A quantile of each window, interpolated between the nearest values."""
    if not (isinstance(quantile, int | float) and 0 <= quantile <= 1):
        raise OptionError(f"rolling_quantile: quantile must be from 0 to 1, not {quantile!r}")

    def compute(columns: Columns, frames: Frames, _: slice) -> np.ndarray:
        return sliding_quantiles(columns[0], listed(frames), float(quantile))

    return over_frames("rolling_quantile", compute, window, time, x).view(np.float64)


def rolling_median(x: Any, window: Window, *, time: Any = None) -> np.ndarray:
    """The median of each window."""
    return rolling_quantile(x, window, 0.5, time=time)


def so_far(name: str, function: str, x: Any) -> np.ndarray:
    statistic, column = Statistic.named(function), without_nan(as_numbers(x, f"{name}: the series"))
    assert statistic is not None
    offsets = np.array([0, len(column)])
    return with_nan(statistic.running([column], offsets, None, statistic.new_states(1)))


def cum_sum(x: Any) -> np.ndarray:
    """The running total."""
    return so_far("cum_sum", "sum", x)


def cum_min(x: Any) -> np.ndarray:
    """The lowest value so far."""
    return so_far("cum_min", "min", x)


def cum_max(x: Any) -> np.ndarray:
    """The highest value so far."""
    return so_far("cum_max", "max", x)


def lag(x: Any, n: int = 1) -> np.ndarray:
    """The value `n` rows earlier."""
    if not isinstance(n, Integral):
        raise OptionError(f"n must be a whole number of rows, not {n!r}")
    values = as_numbers(x, "the series")
    out, kept = np.full(len(values), np.nan), max(len(values) - abs(n), 0)
    if kept:
        out[max(n, 0) :][:kept] = values[max(-n, 0) :][:kept]
    return out


def lead(x: Any, n: int = 1) -> np.ndarray:
    """The value `n` rows later."""
    return lag(x, -n if isinstance(n, Integral) else n)
