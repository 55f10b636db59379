"""The strongest cycle of a series, from its periodogram."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from ..arrays import Groups, recycled
from ..errors import OptionError
from ..jit import kernel, ordered_part, part, summing_part
from ..numerics import without_null_ends
from ..options import Between
from ..parallel import parallel_map
from ..series_functions import series_function
from ..ticks.words import whole_as_double
from .detrending import ROUNDING, scaled
from .extremes import extremes, scale_between
from .spectra import magnitudes

Period = Annotated[float, Between(2)]

# A peak with this share of the highest one's power, which is its harmonic, is the true cycle.
_NEARLY_AS_HIGH = 0.7
# So many values are transformed at once.
_BATCH = 2**16
# From this size, one transform is shared among the cores.
_LONG = 2**18
# A peak of less strength is lost in the rounding of that transform, which is in single precision.
_FAINT = 1e-8
# The most by which the power of a peak exceeds the square of its middle bin.
_MOST_GAIN = 2 * 1.125**2


class DominantPeriod(NamedTuple):
    """The length in rows of the strongest cycle, and its strength."""

    period: float
    strength: float


@series_function(
    DominantPeriod, "the series is too short, infinite or a line, or has no cycle of those lengths"
)
def dominant_period(
    x: Groups, *, min_period: Period = 2, max_period: Period | None = None
) -> np.ndarray:
    """The length in rows of the strongest cycle, and the share of the variance that it explains.

    It is the highest peak of the periodogram, once a line is taken out, and need not be whole.
    A cycle must occur twice. Noise has a peak too, with a `strength` near 0, and a random walk
    one of the longest length allowed, so difference it first.

    Example:
        SELECT sym, dominant_period(abs(close / open - 1), max_period := 30 ORDER BY date).period
        FROM daily GROUP BY sym
    """
    from scipy.fft import rfft

    if max_period is not None and max_period < min_period:
        raise OptionError(f"dominant_period: max_period is below min_period, which is {min_period}")
    spans, out = _spans(*x), np.empty((x.size, len(DominantPeriod._fields)))
    limits = float(min_period), math.inf if max_period is None else max_period

    def find(groups: np.ndarray) -> None:
        start, stop, size = spans[groups[0]].tolist()
        is_long, about = size >= _LONG, np.empty((len(groups), 2))
        series = recycled((1, stop - start)) if is_long else np.zeros((len(groups), size))
        _prepare(x.values, spans, groups, series, about)
        if is_long:
            _find_peaks(magnitudes(series[0], size)[None], spans, groups, about, *limits, out)
        if not is_long or out[groups[0], 1] < _FAINT:
            _find_peaks(np.abs(np.asarray(rfft(series, size))), spans, groups, about, *limits, out)

    batches = []
    for size in set(spans[:, 2].tolist()):
        groups, step = (spans[:, 2] == size).nonzero()[0], max(_BATCH // size, 1)
        batches += [groups[first : first + step] for first in range(0, len(groups), step)]
    parallel_map(find, batches)
    return out


@kernel
def _spans(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each series' start, its stop, and a size of transform that puts several bins on a peak."""
    spans = np.empty((len(offsets) - 1, 3), np.int64)
    for group in range(len(spans)):
        start, stop = without_null_ends(values, offsets[group], offsets[group + 1])
        size = 8
        while size < 2 * (stop - start):
            size *= 2
        spans[group, 0], spans[group, 1], spans[group, 2] = start, stop, size
    return spans


@kernel
def _prepare(
    values: np.ndarray, spans: np.ndarray, groups: np.ndarray, out: np.ndarray, about: np.ndarray
) -> None:
    """Each series without its line and with 0 for NULL, and then its count and its squares."""
    for i in range(len(groups)):
        start, stop = spans[groups[i], 0], spans[groups[i], 1]
        series = out[i][: stop - start]
        scale = scale_between(*extremes(values, start, stop))
        about[i, 0], _, line = _take_out(values, start, scale, (0.0, 0.0), series)
        about[i, 1] = _take_out(values, start, scale, line, series)[1]


@summing_part
def _take_out(
    values: np.ndarray, start: int, scale: float, line: tuple[float, float], out: np.ndarray
) -> tuple[int, float, tuple[float, float]]:
    """Leave the residuals of a line. Gives their count, their squares about their own, and that."""
    origin, middle = values[start] * scale if len(out) else 0.0, len(out) / 2
    count, times, spread, total, both, squares = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for t in range(len(out)):
        time = scaled(whole_as_double(t), 1.0, middle)
        rest = _residual(values[np.uint64(start + t)], scale, origin, line, time)
        present = not math.isnan(rest)
        time, rest = time if present else 0.0, rest if present else 0.0
        out[t], count, times, total = rest, count + present, times + time, total + rest
        spread, both, squares = spread + time * time, both + time * rest, squares + rest * rest
    both -= times * total / count
    slope = both / (spread - times * times / count)
    unexplained = squares - total * total / count - slope * both
    return count, unexplained, ((total - slope * times) / count, slope)


@ordered_part
def _residual(
    value: float, scale: float, origin: float, line: tuple[float, float], time: float
) -> float:
    return scaled(value, scale, origin) - (line[0] + line[1] * time)


@kernel
def _find_peaks(
    spectra: np.ndarray,
    spans: np.ndarray,
    groups: np.ndarray,
    about: np.ndarray,
    shortest: float,
    longest: float,
    out: np.ndarray,
) -> None:
    for i in range(len(groups)):
        group, count, squares = groups[i], about[i, 0], about[i, 1]
        size, heights = spans[group, 2], spectra[i]
        most = min(longest, (spans[group, 1] - spans[group, 0]) / 2)
        out[group, 0], out[group, 1] = math.nan, 0.0
        if count < 4 or not squares > ROUNDING * count or most < shortest:
            continue
        low, high = round(size / most), round(size / shortest)
        top = top_power = 0.0
        for at in range(low, high + 1):
            if _MOST_GAIN * heights[np.uint64(at)] ** 2 > top_power:
                place, power = _peak(heights, at)
                if power > top_power:
                    top, top_power = place, power
        for at in range(low, high + 1):
            if _MOST_GAIN * heights[np.uint64(at)] ** 2 < _NEARLY_AS_HIGH * top_power:
                continue
            place, power = _peak(heights, at)
            multiple = round(top / place)
            if power > _NEARLY_AS_HIGH * top_power and abs(top - multiple * place) <= 1:
                out[group, 0] = min(max(multiple * size / top, shortest), most)
                out[group, 1] = min(power / (count * squares), 1.0)
                break


@part
def _peak(heights: np.ndarray, at: int) -> tuple[float, float]:
    """The top of the parabola through three bins. Its power is 0 unless the middle is highest."""
    is_last = at == len(heights) - 1
    before, height, after = heights[at - 1], heights[at], heights[at - 1 if is_last else at + 1]
    if height <= before or height < after:
        return float(at), 0.0
    shift = 0.5 * (before - after) / (before - 2 * height + after)
    # Every frequency but the last has a mirror image, which holds half of its power.
    return at + shift, (1 if is_last else 2) * (height - 0.25 * (before - after) * shift) ** 2
