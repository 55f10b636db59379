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


def magnitudes(series: np.ndarray, size: int) -> np.ndarray:
    """`abs(rfft(series, size))`, where `size` is a power of two from 2**10."""
    from scipy.fft import fft, rfft

    width = 1 << (size.bit_length() - 1) // 2
    height = size // width
    middle = recycled((height // 2 + 1, width + _PADDING), np.complex64)
    out = recycled(size // 2 + 1)

    def columns(first: int, last: int) -> None:
        some = np.zeros((_BATCH, height + 2 * _PADDING), np.float32)
        for column in range(first * _BATCH, last * _BATCH, _BATCH):
            _take_columns(series, width, column, some)
            _turn(np.ascontiguousarray(rfft(some[:, :height])), column, size, middle)

    def rows(first: int, last: int) -> None:
        for row in range(first * _BATCH, last * _BATCH, _BATCH):
            some = middle[row : row + _BATCH, :width]
            _put_heights(np.ascontiguousarray(fft(some)), row, height, out)

    over_rows(columns, width // _BATCH, 10 * _BATCH * height)
    over_rows(rows, -(-len(middle) // _BATCH), 10 * _BATCH * width)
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
    """Frequency k of column j turns by jk / size of a circle, and goes to `out[k, j]`."""
    phases, step = np.empty(4 * _BATCH), 2 * spectra.shape[1]
    for j in range(_BATCH):
        angle = -2 * math.pi * (first + j) / size
        phases[j], phases[_BATCH + j] = 1.0, 0.0
        phases[2 * _BATCH + j], phases[3 * _BATCH + j] = math.cos(angle), math.sin(angle)
    for k in range(spectra.shape[1]):
        given = floats(address_of(spectra) + 8 * k)
        row = floats(address_of(out) + k * out.strides[0] + 8 * first)
        for j in range(_BATCH):
            a, b, c, s = given[j * step], given[j * step + 1], phases[j], phases[_BATCH + j]
            row[2 * j], row[2 * j + 1] = a * c - b * s, a * s + b * c
        for j in range(_BATCH):
            c, s = phases[j], phases[_BATCH + j]
            a, b = phases[2 * _BATCH + j], phases[3 * _BATCH + j]
            phases[j], phases[_BATCH + j] = a * c - b * s, a * s + b * c


@kernel
def _put_heights(spectra: np.ndarray, first: int, height: int, out: np.ndarray) -> None:
    """Place j of row k is frequency k + height·j. One past the middle stands for its mirror."""
    (rows, width), size = spectra.shape, 2 * (len(out) - 1)
    parts, heights = floats(address_of(spectra)), np.empty(rows * width, np.float32)
    for i in range(len(heights)):
        heights[i] = np.sqrt(parts[2 * i] * parts[2 * i] + parts[2 * i + 1] * parts[2 * i + 1])
    for j in range(width):
        for k in range(rows):
            at = first + k + height * j
            out[np.uint64(min(at, size - at))] = heights[np.uint64(k * width + j)]
