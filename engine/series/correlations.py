"""The correlation at each lag: by blocks of products, or by FFT for many lags of a long series."""

import math
from typing import NamedTuple, cast

import numpy as np

from ..arrays import Groups
from ..chains import BLOCK as READ_AT_ONCE
from ..chains import Chain, block_of, new_room, value_at
from ..jit import kernel, part
from ..numerics import dot
from ..parallel import over_groups, parallel_map, shared_map
from .blocks import present_span, scale_with
from .detrending import mean_about
from .lag_products import BLOCK, LONG, add_products, pieces, summed_in_pieces

# Whose rule gives the default and the most lags.
ACF, PACF, LJUNG_BOX = range(3)
# The columns of `Correlations.spans`.
START, STOP, PRESENT, _IS_LARGE = range(4)
_AUTOMATIC = -1
# The FFT wins beyond this many lags, once there are enough products to pay for its calls.
_FFT_LAGS, _FFT_PRODUCTS = 384, 2**22

# The scale, the origin and the mean, which are applied in turn, and the number of values.
_Centring = tuple[float, float, float, int]


class Correlations(NamedTuple):
    by_lag: Groups
    spans: np.ndarray


def correlations(x: Chain, y: Chain, lags: int | None, rule: int) -> Correlations:
    """Of `x` with `y` some rows earlier, from lag 0. A series too short for its lags has none."""
    offsets, spans = np.empty(len(x.offsets), np.int64), np.empty((len(x.offsets) - 1, 4), np.int64)
    both, asked = (x.links, y.links, x is not y), _AUTOMATIC if lags is None else lags
    size, large = _lay_out(x.links, x.offsets, y.links, asked, rule, spans, offsets)
    result = Groups(np.empty(size), offsets)
    steps = 5 + (lags or 30) // 4
    if large < x.size:
        over_groups(lambda a, b: _correlate(*both, spans, a, b, *result), x.offsets, steps)
    if large:
        groups = np.flatnonzero(spans[:, _IS_LARGE]).tolist()
        parallel_map(lambda g: _correlate_large(*both, spans[g], result.member(g)), groups)
    return Correlations(result, spans)


@kernel
def _lay_out(
    x: int,
    offsets: np.ndarray,
    y: int,
    lags: int,
    rule: int,
    spans: np.ndarray,
    out: np.ndarray,
) -> tuple[int, int]:
    out[0] = large = 0
    for group in range(len(spans)):
        start, stop = present_span(x, y, offsets[group], offsets[group + 1])
        n = stop - start
        usual, most = min(int(10 * math.log10(max(n, 1))), n - 1), n - 1
        if rule == PACF:
            usual, most = max(min(usual, n // 2 - 1), 1), n // 2
        elif rule == LJUNG_BOX:
            usual = max(min(10, n // 5), 1)
        count = (usual if lags == _AUTOMATIC else lags) + 1
        count = count if n and count <= most + 1 else 0
        is_large = count > 0 and (n >= LONG or _suits_fft(n, count))
        spans[group, START], spans[group, STOP] = start, stop
        spans[group, PRESENT], spans[group, _IS_LARGE] = 0, is_large
        out[group + 1], large = out[group] + count, large + is_large
    return out[len(spans)], large


@part
def _suits_fft(n: int, count: int) -> bool:
    return count > _FFT_LAGS and n * count > _FFT_PRODUCTS


@kernel
def _correlate(
    x: int,
    y: int,
    is_cross: bool,
    spans: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
    offsets: np.ndarray,
) -> None:
    most = 0
    for group in range(first, last):
        most = max(most, 0 if spans[group, _IS_LARGE] else offsets[group + 1] - offsets[group])
    sums, before, now = np.empty(most + 2), np.empty(most + BLOCK), np.empty(most + BLOCK)
    for group in range(first, last):
        start, stop = spans[group, START], spans[group, STOP]
        count = offsets[group + 1] - offsets[group]
        if count == 0 or spans[group, _IS_LARGE]:
            continue
        of_x = _centring(x, start, start, stop)
        of_y = _centring(y, start, start, stop) if is_cross else of_x
        spans[group, PRESENT] = of_x[3]
        _sum(x, y, is_cross, of_x, of_y, start, count, start, stop, before, now, sums)
        norm = math.sqrt(sums[count] * sums[count + 1])
        for lag in range(count):
            out[offsets[group] + lag] = sums[lag] / norm


def _correlate_large(x: int, y: int, is_cross: bool, span: np.ndarray, out: np.ndarray) -> None:
    start, stop, count = int(span[START]), int(span[STOP]), len(out)
    of_x = _long_centring(x, start, stop)
    of_y = _long_centring(y, start, stop) if is_cross else of_x
    span[PRESENT] = of_x[3]
    if _suits_fft(stop - start, count):
        now = np.empty(stop - start)
        before = np.empty(stop - start) if is_cross else now
        _centre(x, start, of_x, now)
        if is_cross:
            _centre(y, start, of_y, before)
        sums = _sums_by_fft(now, before, count)
    else:

        def of_piece(rows: tuple[int, int]) -> np.ndarray:
            (before, now), sums = np.empty((2, count + BLOCK)), np.empty(count + 2)
            _sum(x, y, is_cross, of_x, of_y, start, count, *rows, before, now, sums)
            return sums

        sums = summed_in_pieces(of_piece, start, stop)
    with np.errstate(invalid="ignore"):
        np.divide(sums[:count], math.sqrt(sums[count] * sums[count + 1]), out)


def _long_centring(links: int, start: int, stop: int) -> _Centring:
    """Each piece stays in the cache for both of its passes."""
    parts = shared_map(lambda rows: _centring(links, start, *rows), pieces(start, stop))
    count = sum(n for *_, n in parts)
    if any(math.isnan(own) for own, *_ in parts):
        return math.nan, math.nan, math.nan, count
    scale, origin, *_ = min(parts)
    return scale, origin, sum(n * x * (scale / own) for own, _, x, n in parts if n) / count, count


@kernel
def _centring(links: int, first: int, start: int, stop: int) -> _Centring:
    """Of some rows of the series that has its `first` value there."""
    opening = value_at(links, first)
    scale = scale_with(opening, links, start, stop)
    origin, total, count, room = opening * scale, 0.0, 0, new_room()
    for row in range(start, stop, READ_AT_ONCE):
        block = block_of(links, row, min(row + READ_AT_ONCE, stop), room)
        mean, present = mean_about(block, 0, len(block), scale, origin)
        total, count = total + (mean * present if present else 0.0), count + present
    return scale, origin, total / count, count


@kernel
def _centre(links: int, start: int, centring: _Centring, out: np.ndarray) -> None:
    """A NULL becomes 0, which leaves out the pairs that touch it."""
    (scale, origin, mean, _), room = centring, new_room()
    for row in range(0, len(out), READ_AT_ONCE):
        block = block_of(links, start + row, start + min(row + READ_AT_ONCE, len(out)), room)
        for t in range(len(block)):
            value = block[t] * scale - origin
            out[np.uint64(row + t)] = 0.0 if math.isnan(value) else value - mean


@kernel
def _sum(
    x: int,
    y: int,
    is_cross: bool,
    of_x: _Centring,
    of_y: _Centring,
    start: int,
    count: int,
    low: int,
    high: int,
    before: np.ndarray,
    room: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Over rows `low` to `high`: the products at each lag, and then the squares of each series.

    `before` and `room` are scratch, each for the lags and a `BLOCK`.
    """
    now, lags = room if is_cross else before, count - 1
    for lag in range(count + 2):
        sums[lag] = 0.0
    for block in range(low, high, BLOCK):
        rows, known = min(BLOCK, high - block), min(lags, block - start)
        for t in range(lags - known):
            before[t] = 0.0
        _centre(y, block - known, of_y, before[lags - known : lags + rows])
        if is_cross:
            _centre(x, block, of_x, now[lags : lags + rows])
            sums[count] += dot(now, lags, now, lags, rows)
            sums[count + 1] += dot(before, lags, before, lags, rows)
        add_products(now, lags, before, lags, rows, lags, sums)
    if not is_cross:
        sums[count] = sums[count + 1] = sums[0]


def _sums_by_fft(now: np.ndarray, before: np.ndarray, count: int) -> np.ndarray:
    """The same by overlapping transforms, each a few times as long as the lags."""
    from scipy.fft import irfft, next_fast_len, rfft

    size = cast(int, next_fast_len(min(max(8 * count, 2**15), len(now) + count), real=True))
    step = size - count

    def spectrum(start: int) -> np.ndarray:
        overlap = min(start, count)
        rows = slice(start - overlap, start + step)
        earlier = later = np.asarray(rfft(before[rows], size))
        if overlap or now is not before:
            piece = now[rows].copy()
            piece[:overlap] = 0
            later = np.asarray(rfft(piece, size))
        return later * earlier.conj()

    sums = np.asarray(irfft(sum(shared_map(spectrum, range(0, len(now), step))), size))[:count]
    squares = [sums[0]] * 2 if now is before else [np.einsum("i,i", z, z) for z in (now, before)]
    return np.append(sums, squares)
