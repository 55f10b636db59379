"""A series drawn as one line of text."""

import math

import numpy as np

from ..arrays import Groups
from ..jit import kernel
from ..series_functions import series_function

_LEVELS = 8
# In UTF-8 the marks U+2581..U+2588 and the blank U+2008 take three bytes each.
_MARK_BYTES = 3


@series_function(str)
def sparkline(x: Groups) -> Groups:
    """The series as text, one of `▁▂▃▄▅▆▇█` per value, from its lowest value to its highest.

    A NULL is a blank, a constant series is all `▅`, and an infinity takes the end mark.

    Example:
        SELECT sym, sparkline(close ORDER BY date) FROM daily WHERE date >= '2020-10-01'
        GROUP BY sym
    """
    text = np.empty(_MARK_BYTES * len(x.values), np.uint8)
    _draw(x.values, x.offsets, text)
    return Groups(text, _MARK_BYTES * x.offsets)


@kernel
def _draw(values: np.ndarray, offsets: np.ndarray, text: np.ndarray) -> None:
    for group in range(len(offsets) - 1):
        low, high = math.inf, -math.inf
        for i in range(offsets[group], offsets[group + 1]):
            if math.isfinite(values[i]):
                low, high = min(low, values[i]), max(high, values[i])
        shrink = 0.5 if math.isinf(high - low) else 1.0
        for i in range(offsets[group], offsets[group + 1]):
            value, share = values[i], 0.5
            if math.isinf(value):
                share = 1.0 if value > 0 else 0.0
            elif high > low and not math.isnan(value):
                share = (value * shrink - low * shrink) / (high * shrink - low * shrink)
            level = min(_LEVELS - 1, int(_LEVELS * share))
            text[3 * i] = 0xE2
            text[3 * i + 1] = 0x80 if math.isnan(value) else 0x96
            text[3 * i + 2] = 0x88 if math.isnan(value) else 0x81 + level
