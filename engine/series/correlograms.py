"""Autocorrelations as a text plot."""

from typing import Annotated

import numpy as np

from ..arrays import Groups
from ..chains import Chain
from ..options import Between, Level
from ..series_functions import series_function
from .autocorrelation import acf_bands, pacf_bands
from .canvas import as_groups


@series_function(str, "the series is constant, infinite, or too short for its lags")
def plot_correlogram(
    x: Chain,
    *,
    lags: Annotated[int, Between(1, 1000)] | None = None,
    partial: bool = False,
    level: Level = 0.95,
    width: Annotated[int, Between(3, 1000)] = 41,
) -> Groups:
    """A line for each lag from 1: its `acf`, or its `pacf` if `partial`, as a number and a bar.

    Noise stays between the dots with probability `level`, and `*` marks a lag beyond them. The
    longest bar or band reaches the edge.

    Example:
        SELECT plot_correlogram(abs(close / open - 1), lags := 10 ORDER BY date)
        FROM daily WHERE sym = 'KO'
    """
    bands = (pacf_bands if partial else acf_bands).compute(x, lags=lags, level=level)
    return as_groups([_draw(bands.member(group)[1:], (width - 1) // 2) for group in range(x.size)])


def _draw(bands: np.ndarray, side: int) -> str:
    known = bands[~np.isnan(bands).any(axis=1)].tolist()
    rows = [(int(lag), value, upper - value) for lag, value, _, upper in known]
    if not rows:
        return ""
    scale = side / (max(max(abs(value), margin) for _, value, margin in rows) or 1.0)
    digits, lines = len(str(rows[-1][0])), []
    for lag, value, margin in rows:
        band = " " * min(side - 1, int(margin * scale)) + "·"
        whole, half = divmod(round(2 * abs(value) * scale), 2)
        bar = "█" * whole + ("▌" if value > 0 else "▐") * half
        marked = bar + band[len(bar) :]
        left, right = (band, marked) if value > 0 else (marked, band)
        number = f"{lag:{digits}} {value:z6.3f}{'*' if abs(value) > margin else ' '}"
        lines.append(f"{number} {left.ljust(side)[::-1]}│{right}")
    return "\n".join(lines)
