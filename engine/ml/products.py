"""Products of small matrices, given by the addresses of their doubles.

A block holds a run of `count` values for each column of the data, and its runs are `stride` apart.
`count` is a multiple of `ROWS_AT_ONCE`. BLAS would start threads of its own inside ours.
"""

from typing import Any

from ..jit import inlined_part, part, summing_part
from ..lanes import LANES, fused, load, splat, store, total
from ..memory import doubles

ROWS_AT_ONCE = 2 * LANES
_HALF = 8 * LANES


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
    outputs, inputs = shape
    whole, step, zero = outputs & -4, 8 * stride, (splat(0.0), splat(0.0))
    for at in range(0, 8 * count, 8 * ROWS_AT_ONCE):
        for i in range(0, whole, 4):
            a = b = c = d = zero
            if adds:
                a, b = _load_both(out + i * step + at), _load_both(out + (i + 1) * step + at)
                c, d = _load_both(out + (i + 2) * step + at), _load_both(out + (i + 3) * step + at)
            for k in range(inputs):
                values = _load_both(block + k * step + at)
                w = doubles(weights + 8 * (i * by_output + k * by_input))
                a, b = _scaled(a, w[0], values), _scaled(b, w[by_output], values)
                c, d = _scaled(c, w[2 * by_output], values), _scaled(d, w[3 * by_output], values)
            _store_both(out + i * step + at, a)
            _store_both(out + (i + 1) * step + at, b)
            _store_both(out + (i + 2) * step + at, c)
            _store_both(out + (i + 3) * step + at, d)
        for i in range(whole, outputs):
            a = _load_both(out + i * step + at) if adds else zero
            for k in range(inputs):
                weight = doubles(weights)[i * by_output + k * by_input]
                a = _scaled(a, weight, _load_both(block + k * step + at))
            _store_both(out + i * step + at, a)


@inlined_part
def _scaled(sums: Any, weight: float, values: Any) -> Any:
    return fused(splat(weight), values[0], sums[0]), fused(splat(weight), values[1], sums[1])


@inlined_part
def _load_both(address: int) -> Any:
    return load(address), load(address + _HALF)


@inlined_part
def _store_both(address: int, values: Any) -> None:
    store(address, values[0])
    store(address + _HALF, values[1])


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
    whole, step, zero = lefts - lefts % 3, 8 * stride, (splat(0.0), splat(0.0), splat(0.0))
    for i in range(0, whole, 3):
        for j in range(0, i + 1 if is_symmetric else rights, 3):
            a = b = c = zero
            x, first, wanted = left + i * step, right + j * step, min(3, rights - j)
            second, third = first + (wanted > 1) * step, first + (wanted - 1) * step
            for at in range(0, 8 * count, _HALF):
                values = load(first + at), load(second + at), load(third + at)
                a, b = _times(a, x + at, values), _times(b, x + step + at, values)
                c = _times(c, x + 2 * step + at, values)
            cell = out + 8 * (i * out_step + j)
            _add_totals(cell, a, wanted)
            _add_totals(cell + 8 * out_step, b, wanted)
            _add_totals(cell + 16 * out_step, c, wanted)
    for i in range(whole, lefts):
        for j in range(rights):
            doubles(out)[i * out_step + j] += inner(left + i * step, right + j * step, count)


@inlined_part
def _times(sums: Any, address: int, values: Any) -> Any:
    x = load(address)
    return fused(x, values[0], sums[0]), fused(x, values[1], sums[1]), fused(x, values[2], sums[2])


@inlined_part
def _add_totals(address: int, sums: Any, wanted: int) -> None:
    doubles(address)[0] += total(sums[0])
    if wanted > 1:
        doubles(address)[1] += total(sums[1])
    if wanted > 2:
        doubles(address)[2] += total(sums[2])
