"""The spectrum of a long series, by many short transforms that fit the cache, on every core.

The series is a matrix. Its columns are transformed and turned by a phase, and then its rows are.
Single precision halves the time, and leaves each height good to about seven digits of the highest.
"""

import math

import numpy as np

from ..arrays import recycled
from ..jit import kernel
from ..memory import address_of, doubles, floats
from ..parallel import over_rows

# So many columns, or rows, are transformed at once.
_BATCH = 16
# Rows whose length is a power of two would share sets of the cache.
_PADDING = 8
# So many phases in a row are worked out from one.
_RUN = 64


def magnitudes(series: np.ndarray, size: int) -> np.ndarray:
    """`abs(rfft(series, size))`, where `size` is a power of two from 2**10."""
    from scipy.fft import fft, rfft

    width = 1 << (size.bit_length() - 1) // 2
    height = size // width
    middle = recycled((width, height // 2 + _PADDING), np.complex64)
    out = recycled(size // 2 + 1)

    def columns(first: int, last: int) -> None:
        some = np.zeros((_BATCH, height + 2 * _PADDING), np.float32)
        for column in range(first * _BATCH, last * _BATCH, _BATCH):
            _take_columns(series, width, column, some)
            _turn(np.ascontiguousarray(rfft(some[:, :height])), column, size, middle)

    def rows(first: int, last: int) -> None:
        for row in range(first * _BATCH, last * _BATCH, _BATCH):
            some = middle[:, row : min(row + _BATCH, height // 2 + 1)]
            _put_heights(np.ascontiguousarray(fft(some, axis=0)), row, height, out)

    over_rows(columns, width // _BATCH, 10 * _BATCH * height)
    over_rows(rows, height // 2 // _BATCH + 1, 10 * _BATCH * width)
    return out


@kernel
def _take_columns(series: np.ndarray, width: int, first: int, out: np.ndarray) -> None:
    """What lies past the end of the series is 0."""
    step = out.shape[1]
    for row in range(-(-len(series) // width)):
        start = row * width + first
        x, column = doubles(address_of(series) + 8 * start), floats(address_of(out) + 4 * row)
        for j in range(_BATCH):
            column[j * step] = x[j] if start + j < len(series) else 0.0


@kernel
def _turn(spectra: np.ndarray, first: int, size: int, out: np.ndarray) -> None:
    """Frequency k of column j turns by jk / size of a circle, and goes to `out[j, k]`."""
    cosines, sines, count = np.empty(_RUN, np.float32), np.empty(_RUN, np.float32), spectra.shape[1]
    for j in range(len(spectra)):
        angle = -2 * math.pi * (first + j) / size
        step, leap, phase = complex(math.cos(angle), math.sin(angle)), 1 + 0j, 1 + 0j
        for k in range(_RUN):
            cosines[k], sines[k], leap = leap.real, leap.imag, leap * step
        for run in range(0, count, _RUN):
            given = floats(address_of(spectra) + 8 * (j * count + run))
            turned = floats(address_of(out) + (first + j) * out.strides[0] + 8 * run)
            x, y, phase = np.float32(phase.real), np.float32(phase.imag), phase * leap
            for k in range(min(_RUN, count - run)):
                c, s = x * cosines[k] - y * sines[k], x * sines[k] + y * cosines[k]
                a, b = given[2 * k], given[2 * k + 1]
                turned[2 * k], turned[2 * k + 1] = a * c - b * s, a * s + b * c


@kernel
def _put_heights(spectra: np.ndarray, first: int, height: int, out: np.ndarray) -> None:
    """`spectra[j, k]` is frequency height·j + k. One past the middle stands for its mirror."""
    (width, rows), size = spectra.shape, 2 * (len(out) - 1)
    parts, heights = floats(address_of(spectra)), np.empty(width * rows, np.float32)
    for i in range(len(heights)):
        heights[i] = np.sqrt(parts[2 * i] * parts[2 * i] + parts[2 * i + 1] * parts[2 * i + 1])
    for j in range(width):
        at, step = first + height * j, 1 if 2 * j < width else -1
        place = doubles(address_of(out) + 8 * min(at, size - at))
        for k in range(rows):
            place[step * k] = heights[np.uint64(j * rows + k)]
