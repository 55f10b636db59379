"""The inner loops of the E step, on a run of BLOCK doubles for each feature.

`count` is a multiple of `ROWS_AT_ONCE`, and a gap is a row's difference from `origin`.
"""

from typing import Any

from ...jit import inlined_part, part
from ...lanes import LANES, fused, load, splat, store, total
from ...memory import doubles
from ..products import ROWS_AT_ONCE

# The rows and their gaps stay in the first cache, for up to about 16 features.
BLOCK = 96
_RUN, _HALF = 8 * BLOCK, 8 * LANES


@inlined_part
def _gaps(address: int, origin: float) -> Any:
    return load(address) - splat(origin), load(address + _HALF) - splat(origin)


@inlined_part
def _plus(sums: Any, factor: float, values: Any) -> Any:
    return fused(splat(factor), values[0], sums[0]), fused(splat(factor), values[1], sums[1])


@inlined_part
def _plus_squares(sums: Any, values: Any) -> Any:
    return fused(values[0], values[0], sums[0]), fused(values[1], values[1], sums[1])


@part
def whitened(origin: int, factors: int, rows: int, width: int, count: int, out: int) -> None:
    """The squared length of each gap times an upper triangle."""
    whole, zero = width & -4, (splat(0.0), splat(0.0))
    for at in range(0, 8 * count, 8 * ROWS_AT_ONCE):
        squares = zero
        for i in range(0, whole, 4):
            a = b = c = d = zero
            for j in range(i, width):
                gaps = _gaps(rows + _RUN * j + at, doubles(origin)[j])
                f = doubles(factors + 8 * (i * width + j))
                a, b = _plus(a, f[0], gaps), _plus(b, f[width], gaps)
                c, d = _plus(c, f[2 * width], gaps), _plus(d, f[3 * width], gaps)
            squares = _plus_squares(
                _plus_squares(_plus_squares(_plus_squares(squares, a), b), c), d
            )
        for i in range(whole, width):
            a = zero
            for j in range(i, width):
                gaps = _gaps(rows + _RUN * j + at, doubles(origin)[j])
                a = _plus(a, doubles(factors)[i * width + j], gaps)
            squares = _plus_squares(squares, a)
        store(out + at, squares[0])
        store(out + at + _HALF, squares[1])


@part
def scaled(origin: int, factors: int, rows: int, width: int, count: int, out: int) -> None:
    """The squared length of each gap times a diagonal."""
    for at in range(0, 8 * count, 8 * ROWS_AT_ONCE):
        sums = splat(0.0), splat(0.0)
        for j in range(width):
            gaps, factor = _gaps(rows + _RUN * j + at, doubles(origin)[j]), doubles(factors)[j]
            sums = _plus_squares(sums, (gaps[0] * splat(factor), gaps[1] * splat(factor)))
        store(out + at, sums[0])
        store(out + at + _HALF, sums[1])


@inlined_part
def _plus_weighted(sums: Any, weights: Any, values: Any) -> Any:
    return fused(weights[0], values[0], sums[0]), fused(weights[1], values[1], sums[1])


@part
def add_sums(origin: int, weights: int, rows: int, width: int, count: int, out: int) -> None:
    """Add the weight, and then the weighted gaps of each feature."""
    centre, zero = doubles(origin), (splat(0.0), splat(0.0))
    size = splat(0.0)
    for at in range(0, 8 * count, _HALF):
        size = size + load(weights + at)
    doubles(out)[0] += total(size)
    for j in range(0, width, 4):
        k, m, n = min(j + 1, width - 1), min(j + 2, width - 1), min(j + 3, width - 1)
        a = b = c = d = zero
        for at in range(0, 8 * count, 8 * ROWS_AT_ONCE):
            shares, x = (load(weights + at), load(weights + at + _HALF)), rows + at
            a = _plus_weighted(a, shares, _gaps(x + _RUN * j, centre[j]))
            b = _plus_weighted(b, shares, _gaps(x + _RUN * k, centre[k]))
            c = _plus_weighted(c, shares, _gaps(x + _RUN * m, centre[m]))
            d = _plus_weighted(d, shares, _gaps(x + _RUN * n, centre[n]))
        found = total(a[0] + a[1]), total(b[0] + b[1]), total(c[0] + c[1]), total(d[0] + d[1])
        for i in range(min(4, width - j)):
            doubles(out)[1 + j + i] += found[i]


@inlined_part
def weighted_gaps(feature: int, origin: float, roots: int, count: int, out: int) -> float:
    """Write the gaps times the roots of their weights, and give their weighted sum."""
    low = high = splat(0.0)
    for at in range(0, 8 * count, 8 * ROWS_AT_ONCE):
        gaps, first, second = (
            _gaps(feature + at, origin),
            load(roots + at),
            load(roots + at + _HALF),
        )
        store(out + at, gaps[0] * first)
        store(out + at + _HALF, gaps[1] * second)
        low, high = fused(gaps[0] * first, first, low), fused(gaps[1] * second, second, high)
    return total(low + high)
