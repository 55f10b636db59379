"""A value set against those before it. In Python, `window` and `time` give the frame."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import as_numbers, read_only
from ..rows import frame_function
from ..ticks.aggregates import Columns, Statistic
from ..ticks.carrying import CARRIED_WORDS, carried, drawdowns
from ..ticks.frames import Frames, listed
from ..ticks.picks import end_rows
from ..ticks.search import Ranges
from ..ticks.words import NULL, with_nan
from .rolling import Window, over_frames, rolling, so_far

_NUMBER = "nullif(x * 1::DOUBLE, 'NaN'::DOUBLE)"
_IS_NAN = "typeof(x) IN ('DOUBLE', 'FLOAT') AND isnan(TRY_CAST(x AS DOUBLE))"


def _carried(compute: Callable[..., np.ndarray], values: np.ndarray) -> np.ndarray:
    return compute(read_only(values), np.array([0, len(values)]), np.zeros((1, CARRIED_WORDS)))


@frame_function(
    f"nullif((x - avg({_NUMBER}) OVER ()) / nullif(stddev({_NUMBER}) OVER (), 0), 'NaN'::DOUBLE)"
)
def zscore(x: Any, window: Window = None, *, time: Any = None) -> np.ndarray:
    """How many sample standard deviations a value lies above the mean of its frame.

    It is NULL if the frame is flat. Without a frame, every row so far counts.

    Example:
        SELECT sym, date, zscore(close) OVER (PARTITION BY sym ORDER BY date ROWS 19 PRECEDING)
        FROM daily
    """
    values = as_numbers(x, "zscore: the series")
    if window is None:
        return _scores(values, *(so_far("zscore", each, values) for each in ("avg", "stddev")))
    statistics: list[Any] = [Statistic.named("avg"), Statistic.named("stddev")]

    def scores(columns: Columns, frames: Frames, rows: slice) -> np.ndarray:
        found = (with_nan(each.sliding(columns, frames)) for each in statistics)
        return _scores(values[rows], *found).view(np.int64)

    return over_frames("zscore", scores, window, time, values).view(np.float64)


def _scores(values: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    np.putmask(deviation, deviation == 0, np.nan)
    with np.errstate(all="ignore"):
        return np.divide(np.subtract(values, mean, mean), deviation, mean)


@frame_function(f"nullif(x / max({_NUMBER}) OVER () - 1, 'NaN'::DOUBLE)")
def drawdown(x: Any, window: Window = None, *, time: Any = None) -> np.ndarray:
    """The fall from the highest value of the frame, as a share of it: 0 at a peak, -0.5 at half.

    Without a frame, every row so far counts.

    Example:
        SELECT sym, date, drawdown(close) OVER (PARTITION BY sym ORDER BY date) FROM daily
    """
    values = as_numbers(x, "drawdown: the series")
    if window is None:
        return _carried(drawdowns, values)
    peaks = rolling("drawdown", "max", window, time, values)
    with np.errstate(all="ignore"):
        return np.subtract(np.divide(values, peaks, peaks), 1, peaks)


@frame_function(f"last_value(CASE WHEN {_IS_NAN} THEN NULL ELSE x END IGNORE NULLS) OVER ()")
def forward_fill(x: Any, window: Window = None, *, time: Any = None) -> np.ndarray:
    """The latest value that is not NULL. A frame limits how far it is carried.

    In SQL it takes any type.

    Example:
        SELECT sym, date, forward_fill(open) OVER (PARTITION BY sym ORDER BY date) FROM daily
    """

    if window is None and time is None:
        return _carried(carried, as_numbers(x, "forward_fill: the series"))

    def latest(columns: Columns, given: Frames, _: slice) -> np.ndarray:
        frames = listed(given)
        first, stop = frames.starts[0], frames.stops[-1]
        values = np.append(columns[0][first:stop], NULL)
        return values[end_rows(Ranges(*(ends - first for ends in frames)), True, values != NULL)]

    return over_frames("forward_fill", latest, window, time, x).view(np.float64)
