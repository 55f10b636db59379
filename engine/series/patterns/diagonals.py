"""Each window's nearest neighbour in its own series, by comparing all pairs.

The covariance of a pair follows in a few steps from that of the pair one row earlier (Zimmerman
and others, "Matrix Profile XIV"). A band of neighbouring lags moves down the rows together, so the
inner loop vectorises across diagonals. A pair's score and lag share one word, of which the greatest
wins: threads can merge those in any order.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import offsets_of
from ...errors import DataError
from ...jit import kernel, part
from ...memory import address_of, atomic_add, atomic_max, multiply_add
from ...parallel import over_groups, over_rows, stop_flag
from ...places import Keyed
from ...progress import progress
from .windows import (
    BLOCK,
    copy_scaled,
    distance_between,
    inverse_norm,
    product_of_rises,
    range_of,
    sum_windows,
)

MOST_ROWS = 4_000_000
_BAND = 512
# A word is the score, 22 bits that fall as the lag grows, and whether the neighbour is earlier.
_SCORE_SHIFT, _MOST_LAG, _EARLIER = 23, 2**22 - 1, 1
# The biases of two windows add up to 2**14 + 2, which leaves their correlation plus 2 in the last
# 40 bits of the double. A flat window adds 0.5, and one with a NULL falls below every true score.
_BIAS = 2.0**13 + 1
_FLAT_BIAS, _NULL_BIAS = _BIAS + 0.5, _BIAS - 1.75
_LEAST_WORD = int(0.875 * 2**61)
# Rounding errors are in proportion to the widest window since a covariance was last summed anew.
# That is done again where windows have become so much narrower, and after so many rows.
_NARROWING, _FEWEST_ROWS_BETWEEN_SUMS = 256, 4096


class _Windows(NamedTuple):
    """What is known of the window that starts at each row, in a scale of its series' own."""

    scaled: np.ndarray
    levels: np.ndarray
    inverses: np.ndarray
    biases: np.ndarray
    # The two terms by which its covariances become those of the next window.
    halved_rises: np.ndarray
    deviations: np.ndarray
    # The first row, from this one on, whose covariances are summed anew.
    fresh: np.ndarray


def nearest(name: str, x: Keyed, length: int, exclusion: int) -> tuple[np.ndarray, np.ndarray]:
    """For the window at each row, the distance to its neighbour and where that starts.

    They are NaN and -1 if it has none that starts more than `exclusion` rows away.
    """
    rows, sizes, stop = len(x.values), np.diff(x.offsets), stop_flag()
    if sizes.max(initial=0) > MOST_ROWS:
        raise DataError(
            f"{name} compares all pairs of windows, and takes series of up to {MOST_ROWS:,} rows, "
            f"not {sizes.max():,}: use bars or a shorter time"
        )
    windows = _Windows._make([*np.empty((6, rows)), np.empty(rows, np.int64)])
    over_groups(
        lambda a, b: _describe(x.values, x.offsets, a, b, length, windows, stop),
        x.offsets,
        20 + length // 2,
        stop,
    )
    lags = np.maximum(sizes - length - exclusion, 0)
    bands, pairs = offsets_of(-(-lags // _BAND)), int((lags * (lags + 1) // 2).sum())
    best, taken = np.zeros(rows, np.int64), np.zeros(1, np.int64)
    with progress(name, pairs) as done:
        shared = best, taken, done, stop
        over_rows(
            lambda *_: _sweep(windows, x.offsets, bands, length, exclusion, *shared), pairs, 1, stop
        )
    distances = np.empty(rows)
    over_rows(
        lambda a, b: _unpack(windows, length, a, b, best, distances, stop), rows, 10 + length, stop
    )
    return distances, best


@kernel
def _describe(
    values: np.ndarray,
    offsets: np.ndarray,
    first: int,
    last: int,
    length: int,
    windows: _Windows,
    stop: np.ndarray,
) -> None:
    x, levels, inverses, biases, halved_rises, deviations, fresh = windows
    shape, unused = np.zeros(min(length, len(values))), np.empty(BLOCK)
    for series in range(first, last):
        start, end = offsets[series], offsets[series + 1] - length + 1
        if end <= start:
            continue
        copy_scaled(values, start, offsets[series + 1] - start, x[start:])
        for row in range(start, end, BLOCK):
            if stop[0]:
                return
            sum_windows(x, row, min(BLOCK, end - row), shape, levels[row:], inverses[row:], unused)
        widest = math.inf
        for row in range(start, end):
            squares = inverses[row]
            is_null, is_fresh = not squares >= 0, widest > _NARROWING**2 * squares > 0
            is_fresh |= widest == math.inf and not is_null
            widest = math.inf if is_null else squares if is_fresh else max(widest, squares)
            fresh[row] = row if is_fresh else end
            inverses[row] = 0.0 if is_null else inverse_norm(squares)
            biases[row] = _NULL_BIAS if is_null else _BIAS if squares else _FLAT_BIAS
        halved_rises[end - 1] = deviations[end - 1] = 0.0
        for row in range(end - 2, start - 1, -1):
            entering = x[row + length]
            deviation = (entering - x[row + 1]) - levels[row + 1] - levels[row]
            is_known = math.isfinite(deviation)
            halved_rises[row] = (entering - x[row]) / 2 if is_known else 0.0
            deviations[row] = deviation if is_known else 0.0
            fresh[row] = min(fresh[row], fresh[row + 1])


@kernel
def _sweep(
    windows: _Windows,
    offsets: np.ndarray,
    bands: np.ndarray,
    length: int,
    exclusion: int,
    best: np.ndarray,
    taken: np.ndarray,
    done: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Take bands until none is left."""
    height = min(max(_FEWEST_ROWS_BETWEEN_SUMS, 32 * length), len(best))
    covariances, of_columns = np.empty(_BAND), np.zeros(height + _BAND, np.int64)
    while True:
        band = atomic_add(taken.ctypes.data, 1)
        if band >= bands[-1]:
            return
        series = range_of(bands, band)
        lag = exclusion + 1 + (band - bands[series]) * _BAND
        end = offsets[series + 1] - length + 1
        for top in range(offsets[series], end - lag, height):
            bottom, pairs = min(top + height, end - lag), 0
            for row in range(top, bottom):
                if stop[0]:
                    return
                column, count = row + lag, min(_BAND, end - row - lag)
                pairs += count
                if windows.biases[row] == _NULL_BIAS:
                    continue
                is_fresh = row == top or windows.fresh[row] == row
                other = column if is_fresh else int(windows.fresh[column])
                while other < column + count:
                    covariances[other - column] = _covariance(windows, row, other, length)
                    other += 1
                    other = other if is_fresh or other == end else int(windows.fresh[other])
                word = _compare_row(windows, row, lag, count, covariances, of_columns, row - top)
                _offer(best, row, word)
            for place in range(min(bottom - top + _BAND, end - top - lag)):
                _offer(best, top + lag + place, of_columns[place])
                of_columns[place] = 0
            atomic_add(done.ctypes.data, pairs)


@part
def _covariance(windows: _Windows, a: int, b: int, length: int) -> float:
    product = product_of_rises(windows.scaled, a, b, length)
    covariance = product - length * windows.levels[a] * windows.levels[b]
    return covariance if math.isfinite(covariance) else 0.0


@part
def _compare_row(
    windows: _Windows,
    row: int,
    lag: int,
    count: int,
    covariances: np.ndarray,
    of_columns: np.ndarray,
    place: int,
) -> int:
    """Score one window against `count` later ones, and move their covariances on by a row."""
    _, _, inverses, biases, halved_rises, deviations, _ = windows
    inverse, bias, rise, deviation = inverses[row], biases[row], halved_rises[row], deviations[row]
    first, kept, code, highest = np.uint64(row + lag), np.uint64(place), 2 * (_MOST_LAG - lag), 0
    for unsigned in range(np.uint64(count)):
        i = np.uint64(unsigned)
        column, covariance = first + i, covariances[i]
        score = multiply_add(covariance * inverse, inverses[column], bias + biases[column])
        word = (np.float64(score).view(np.int64) << _SCORE_SHIFT) | (code - 2 * np.int64(i))
        highest = max(highest, word)
        # A bare maximum would compile to a masked store, which some processors are slow at.
        of_columns[kept + i] = max(of_columns[kept + i], word) | _EARLIER
        covariance = multiply_add(rise, deviations[column], covariance)
        covariances[i] = multiply_add(deviation, halved_rises[column], covariance)
    return int(highest)


@part
def _offer(best: np.ndarray, row: int, word: int) -> None:
    if word > best[row]:
        atomic_max(address_of(best) + 8 * row, word)


@kernel
def _unpack(
    windows: _Windows,
    length: int,
    start: int,
    end: int,
    best: np.ndarray,
    distances: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Replace each word by the row of the neighbour that it names."""
    for row in range(start, end):
        word = best[row]
        if word < _LEAST_WORD or stop[0]:
            best[row], distances[row] = -1, math.nan
            continue
        lag = _MOST_LAG - (word >> 1 & _MOST_LAG)
        best[row] = row - lag if word & _EARLIER else row + lag
        earlier = min(row, best[row])
        distances[row] = distance_between(
            windows.scaled, earlier, earlier + lag, length, windows.levels, windows.inverses
        )
