"""Products of small matrices, given by the addresses of their doubles.

A block holds a run of `count` values for each column of the data, and its runs are `stride` apart.
`count` is a multiple of `ROWS_AT_ONCE`. BLAS would start threads of its own inside ours.
"""

from typing import Any

from numba import types
from numba.core.codegen import get_host_cpu_features

from ..jit import inlined_part, part, summing_part
from ..lanes import fused, total
from ..memory import doubles
from ..registers import Register, moves_of

ROWS_AT_ONCE = 8
# Its registers are twice as many, and twice as wide.
_HAS_AVX_512 = "+avx512f" in get_host_cpu_features()
_LANES = 8 if _HAS_AVX_512 else 4
_load, _, _splat = moves_of(Register(types.float64, _LANES))


@inlined_part
def padded(rows: int) -> int:
    return (rows + ROWS_AT_ONCE - 1) & -ROWS_AT_ONCE


@inlined_part
def stride_for(rows: int) -> int:
    """It is no power of two, or the runs would share sets of the cache."""
    return padded(rows) | ROWS_AT_ONCE


@summing_part
def inner(a: int, b: int, count: int) -> float:
    result = 0.0
    for i in range(count):
        result += doubles(a)[i] * doubles(b)[i]
    return result


@summing_part
def sum_of(values: int, count: int) -> float:
    result = 0.0
    for i in range(count):
        result += doubles(values)[i]
    return result


@part
def fill(address: int, count: int, value: float) -> None:
    for i in range(count):
        doubles(address)[i] = value


def _multiplier(rows: int) -> Any:
    """`multiply` for that many rows, whose sums for four outputs stay in registers."""
    load, store, splat = moves_of(Register(types.float64, rows))

    @inlined_part
    def multiply_rows(matrix: Any, shape: Any, block: int, out: int, step: int, adds: bool) -> None:
        (first, by_output, by_input), (outputs, inputs) = matrix, shape
        for i in range(0, outputs & -4, 4):
            a = b = c = d = splat(0.0)
            own = out + i * step
            if adds:
                a, b, c, d = load(own), load(own + step), load(own + 2 * step), load(own + 3 * step)
            for k in range(inputs):
                x, w = load(block + k * step), doubles(first + 8 * (i * by_output + k * by_input))
                a, b = fused(splat(w[0]), x, a), fused(splat(w[by_output]), x, b)
                c, d = fused(splat(w[2 * by_output]), x, c), fused(splat(w[3 * by_output]), x, d)
            store(own, a)
            store(own + step, b)
            store(own + 2 * step, c)
            store(own + 3 * step, d)
        for i in range(outputs & -4, outputs):
            a = load(out + i * step) if adds else splat(0.0)
            for k in range(inputs):
                weight = doubles(first)[i * by_output + k * by_input]
                a = fused(splat(weight), load(block + k * step), a)
            store(out + i * step, a)

    return multiply_rows


_multiply_32, _multiply_16, _multiply_8 = map(_multiplier, (32, 16, 8))


@part
def multiply(
    weights: int,
    by_output: int,
    by_input: int,
    shape: tuple[int, int],
    block: int,
    out: int,
    count: int,
    stride: int,
    adds: bool = False,
) -> None:
    """Run i of `out` becomes, or gains, Σ weights[i·by_output + k·by_input] · run k of `block`."""
    matrix, step, row = (weights, by_output, by_input), 8 * stride, 0
    while _HAS_AVX_512 and row + 32 <= count:
        _multiply_32(matrix, shape, block + 8 * row, out + 8 * row, step, adds)
        row += 32
    if _HAS_AVX_512 and row + 16 <= count:
        _multiply_16(matrix, shape, block + 8 * row, out + 8 * row, step, adds)
        row += 16
    for at in range(8 * row, 8 * count, 8 * ROWS_AT_ONCE):
        _multiply_8(matrix, shape, block + at, out + at, step, adds)


@part
def add_inner_products(
    left: int,
    right: int,
    shape: tuple[int, int],
    count: int,
    stride: int,
    out: int,
    out_step: int,
    is_symmetric: bool,
) -> None:
    """Add run i of `left` · run j of `right` to out[i·out_step + j]; if symmetric, for j ≤ i."""
    lefts, rights = shape
    step, zero = 8 * stride, (_splat(0.0), _splat(0.0), _splat(0.0))
    for i in range(0, lefts & -4, 4):
        for j in range(0, i + 4 if is_symmetric else rights, 3):
            a = b = c = d = zero
            x, first, wanted = left + i * step, right + j * step, min(3, rights - j)
            second, third = first + (wanted > 1) * step, first + (wanted - 1) * step
            for at in range(0, 8 * count, 8 * _LANES):
                values = _load(first + at), _load(second + at), _load(third + at)
                a, b = _times(a, x + at, values), _times(b, x + step + at, values)
                c, d = _times(c, x + 2 * step + at, values), _times(d, x + 3 * step + at, values)
            cell = out + 8 * (i * out_step + j)
            _add_totals(cell, a, wanted)
            _add_totals(cell + 8 * out_step, b, wanted)
            _add_totals(cell + 16 * out_step, c, wanted)
            _add_totals(cell + 24 * out_step, d, wanted)
    for i in range(lefts & -4, lefts):
        for j in range(0, i + 1 if is_symmetric else rights, 3):
            a, x, first, wanted = zero, left + i * step, right + j * step, min(3, rights - j)
            second, third = first + (wanted > 1) * step, first + (wanted - 1) * step
            for at in range(0, 8 * count, 8 * _LANES):
                a = _times(a, x + at, (_load(first + at), _load(second + at), _load(third + at)))
            _add_totals(out + 8 * (i * out_step + j), a, wanted)


@inlined_part
def _times(sums: Any, address: int, values: Any) -> Any:
    x = _load(address)
    return fused(x, values[0], sums[0]), fused(x, values[1], sums[1]), fused(x, values[2], sums[2])


@inlined_part
def _add_totals(address: int, sums: Any, wanted: int) -> None:
    doubles(address)[0] += total(sums[0])
    if wanted > 1:
        doubles(address)[1] += total(sums[1])
    if wanted > 2:
        doubles(address)[2] += total(sums[2])
