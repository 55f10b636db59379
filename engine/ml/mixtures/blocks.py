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
def scaled(
    origin: int, factors: int, rows: int, width: int, count: int, is_squared: bool, out: int
) -> None:
    """The sum of each gap's features times their factors, or of the squares of those."""
    for at in range(0, 8 * count, 8 * ROWS_AT_ONCE):
        sums = splat(0.0), splat(0.0)
        for j in range(width):
            gaps, factor = _gaps(rows + _RUN * j + at, doubles(origin)[j]), doubles(factors)[j]
            if is_squared:
                sums = _plus_squares(sums, (gaps[0] * splat(factor), gaps[1] * splat(factor)))
            else:
                sums = _plus(sums, factor, gaps)
        store(out + at, sums[0])
        store(out + at + _HALF, sums[1])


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
