"""A value set against those before it. In Python, `window` and `time` give the frame."""

from typing import Any

import numpy as np

from ..arrays import as_numbers, read_only
from ..rows import frame_function
from ..ticks.aggregates import Columns
from ..ticks.carrying import CARRIED_WORDS, carried
from ..ticks.frames import Frames, listed
from ..ticks.picks import end_rows
from ..ticks.search import Ranges
from ..ticks.words import NULL
from .rolling import Window, over_frames, rolling, so_far

_NUMBER = "nullif(x * 1::DOUBLE, 'NaN'::DOUBLE)"
_IS_NAN = "typeof(x) IN ('DOUBLE', 'FLOAT') AND isnan(TRY_CAST(x AS DOUBLE))"


def _over(name: str, function: str, x: np.ndarray, window: Window, time: Any) -> np.ndarray:
    return so_far(name, function, x) if window is None else rolling(name, function, window, time, x)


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
    mean, deviation = (_over("zscore", each, values, window, time) for each in ("avg", "stddev"))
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
    peaks = _over("drawdown", "max", values, window, time)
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
        values = read_only(as_numbers(x, "forward_fill: the series"))
        return carried(values, np.array([0, len(values)]), np.zeros((1, CARRIED_WORDS)))

    def latest(columns: Columns, given: Frames) -> np.ndarray:
        frames = listed(given)
        first, stop = frames.starts[0], frames.stops[-1]
        values = np.append(columns[0][first:stop], NULL)
        return values[end_rows(Ranges(*(ends - first for ends in frames)), True, values != NULL)]

    return over_frames("forward_fill", latest, window, time, x).view(np.float64)
