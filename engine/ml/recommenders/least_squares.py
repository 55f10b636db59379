"""A ridge regression for each sparse row, on the vectors of its columns.

A row's vector x minimises Σ (value - x·y)² over its entries, plus its one of `penalties` times x².

For implicit feedback the sum is over every column: an entry has target 1 and weight 1 + value, and
a gap has target 0 and weight 1. `gram`, which is Σ y·yᵀ over all columns, then stands for the gaps.
"""

from collections.abc import Callable

import numpy as np

from ... import lanes
from ...arrays import read_only
from ...jit import inlined_part, kernel, part, summing_part
from ...lanes import LANES
from ...memory import address_of, copy_bytes, doubles, floats, int32s
from ...numerics import cholesky, substitute_back
from ...parallel import over_groups, parallel_map, stop_flag
from ...singles import SINGLES_BYTES, fused, load, padded_rows, splat, store, times, totals
from .sparse import Sparse

_ZERO, _ONE = np.float32(0), np.float32(1)
# A Gram matrix is the sum of this many parts, whatever the number of threads.
_GRAM_PARTS, _GRAM_ROWS = 16, 2048
_NO_GRAM = np.empty((0, 0))


def _over(cells: Sparse, width: int, steps: int, run: Callable[..., None], *given: object) -> None:
    stop, sparse = stop_flag(), tuple(map(read_only, cells[:3]))
    work = cells.offsets + width * np.arange(cells.size + 1)
    over_groups(lambda first, last: run(*sparse, *given, stop, first, last), work, steps, stop)


def solve_exactly(
    cells: Sparse,
    other: np.ndarray,
    penalties: np.ndarray,
    penalised: np.ndarray,
    gram: np.ndarray = _NO_GRAM,
) -> np.ndarray:
    """In doubles. `penalised` is 1 for each coordinate that the penalty counts, or else 0."""
    width = other.shape[1]
    out, padded = np.empty((cells.size, width)), np.zeros((len(other), width + -width % LANES))
    padded[:, :width] = other
    dense = (
        read_only(np.ascontiguousarray(x, float)) for x in (padded, penalties, penalised, gram)
    )
    _over(cells, width, width * width, _solve_rows, *dense, out)
    return out


@kernel
def _solve_rows(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    other: np.ndarray,
    penalties: np.ndarray,
    penalised: np.ndarray,
    gram: np.ndarray,
    out: np.ndarray,
    stop: np.ndarray,
    first: int,
    last: int,
) -> None:
    width, size, is_implicit = out.shape[1], 8 * other.shape[1], len(gram) > 0
    # The last row of the sums is the right-hand side.
    system, sums = np.empty((width, width)), np.zeros((width + 1, other.shape[1]))
    for row in range(first, last):
        if stop[0]:
            return
        for i in range(width):
            sums[width, i] = 0.0
            for j in range(i + 1):
                sums[i, j] = gram[i, j] if is_implicit else 0.0
            sums[i, i] += penalties[row] * penalised[i]
        for entry in range(offsets[row], offsets[row + 1]):
            y, value = address_of(other) + size * columns[entry], values[entry]
            _add_doubles(address_of(sums) + size * width, value + is_implicit, y, width)
            for i in range(width):
                weight = value * doubles(y)[i] if is_implicit else doubles(y)[i]
                _add_doubles(address_of(sums) + size * i, weight, y, i + 1 if weight else 0)
        x = doubles(address_of(out) + 8 * row * width)
        for i in range(width):
            x[i] = sums[width, i]
            for j in range(i + 1):
                system[i, j] = sums[i, j]
        cholesky(system)
        for i in range(width):
            for j in range(i):
                x[i] -= system[i, j] * x[j]
            x[i] = x[i] / system[i, i] if system[i, i] else 0.0
        substitute_back(system, x, width)


@inlined_part
def _add_doubles(out: int, scale: float, added: int, count: int) -> None:
    """In whole registers, so a few more may follow."""
    for at in range(0, 8 * count, 8 * LANES):
        lanes.store(out + at, lanes.load(out + at) + lanes.splat(scale) * lanes.load(added + at))


def gram_of(vectors: np.ndarray) -> np.ndarray:
    """Σ y·yᵀ over padded singles. BLAS's sums would depend on its threads."""
    (count, width), parts = vectors.shape, min(_GRAM_PARTS, 1 + len(vectors) // _GRAM_ROWS)
    sums, cuts = np.zeros((parts, width, width)), np.arange(parts + 1) * count // parts
    parallel_map(lambda i: _add_gram(vectors[cuts[i] : cuts[i + 1]], sums[i]), range(parts))
    lower = np.tril(sums.sum(axis=0))
    return lower + np.tril(lower, -1).T


@kernel
def _add_gram(vectors: np.ndarray, out: np.ndarray) -> None:
    count, width = vectors.shape
    size, four = 4 * width, np.empty((4, width), np.float32)
    for start in range(0, count, 64):
        for i in range(0, width, 4):
            for at in range(0, 4 * i + 4, SINGLES_BYTES):
                a = b = c = d = splat(_ZERO)
                for row in range(start, min(count, start + 64)):
                    y = address_of(vectors) + row * size
                    v, w = load(y + at), floats(y + 4 * i)
                    a, b = fused(splat(w[0]), v, a), fused(splat(w[1]), v, b)
                    c, d = fused(splat(w[2]), v, c), fused(splat(w[3]), v, d)
                for k, sums in enumerate((a, b, c, d)):
                    store(address_of(four) + k * size + at, sums)
            for k in range(np.uint64(4)):
                for j in range(np.uint64(i) + k + np.uint64(1)):
                    out[np.uint64(i) + k, j] += four[k, j]


def improve(
    cells: Sparse,
    own: np.ndarray,
    other: np.ndarray,
    penalties: np.ndarray,
    free: np.ndarray,
    gram: np.ndarray,
    steps: int,
) -> None:
    """Move `own` by steps of conjugate gradients, in singles, where `free` is 1."""
    width = own.shape[1]
    singles = padded_rows(len(gram), width)
    singles[:] = gram if len(gram) else 0
    given = own, other, penalties, free, singles, steps
    _over(cells, len(gram), width * (steps + 1), _improve_rows, *given)


@kernel
def _improve_rows(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    penalties: np.ndarray,
    free: np.ndarray,
    gram: np.ndarray,
    steps: int,
    stop: np.ndarray,
    first: int,
    last: int,
) -> None:
    width, is_implicit = own.shape[1], len(gram) > 0
    size, room = 4 * width, np.empty(3 * width + 16, np.float32)
    residual = (address_of(room) + 63) & -64
    direction, image, mask = residual + size, residual + 2 * size, address_of(free)
    for row in range(first, last):
        if stop[0]:
            return
        x, start, square = address_of(own) + row * size, offsets[row], 0.0
        entries = address_of(columns) + 4 * start, address_of(values) + 4 * start
        count, least = offsets[row + 1] - start, 0.0
        for step in range(steps + 1):
            # The first pass gives the residual at x, and each later one -A · direction.
            source, out = (direction, image) if step else (x, residual)
            for at in range(0, size, SINGLES_BYTES):
                store(out + at, times(splat(-penalties[row]), load(source + at)))
            _take_gram(address_of(gram), len(gram), source, out)
            _add_entries(
                entries, count, address_of(other), size, is_implicit, not step, source, out
            )
            for at in range(0, size, SINGLES_BYTES):
                store(out + at, times(load(mask + at), load(out + at)))
            if step:
                curvature = -_dot(direction, image, width)
                if curvature <= 0:
                    break
                _combine(x, square / curvature, direction, x, size)
                _combine(residual, square / curvature, image, residual, size)
            before, square = square, _dot(residual, residual, width)
            if square <= least:
                break
            if step:
                _combine(direction, square / before, direction, residual, size)
            else:
                copy_bytes(direction, residual, size)
                least = 1e-12 * square
    room[0] = 0  # it has to outlive its address


@summing_part
def _dot(a: int, b: int, width: int) -> float:
    total = 0.0
    for i in range(width):
        total += np.float64(floats(a)[i]) * np.float64(floats(b)[i])
    return total


@inlined_part
def _combine(out: int, scale: float, scaled: int, added: int, size: int) -> None:
    for at in range(0, size, SINGLES_BYTES):
        store(out + at, fused(splat(np.float32(scale)), load(scaled + at), load(added + at)))


@inlined_part
def _take_gram(gram: int, width: int, source: int, out: int) -> None:
    size = 4 * width
    for i in range(0, width, 4):
        y, w = gram + i * size, floats(source + 4 * i)
        _add_four(
            (y, y + size, y + 2 * size, y + 3 * size), (-w[0], -w[1], -w[2], -w[3]), size, out
        )


@inlined_part
def _add_four(y: tuple[int, ...], weights: tuple[np.float32, ...], size: int, out: int) -> None:
    a, b, c, d = splat(weights[0]), splat(weights[1]), splat(weights[2]), splat(weights[3])
    for at in range(0, size, SINGLES_BYTES):
        total = fused(b, load(y[1] + at), fused(a, load(y[0] + at), load(out + at)))
        store(out + at, fused(d, load(y[3] + at), fused(c, load(y[2] + at), total)))


@part
def _add_entries(
    entries: tuple[int, int],
    count: int,
    other: int,
    size: int,
    is_implicit: bool,
    has_targets: bool,
    source: int,
    out: int,
) -> None:
    """Add Σ (target - weight · y·source) · y over the entries, four at a time."""
    columns, values, last = int32s(entries[0]), floats(entries[1]), count - 1
    for i in range(0, count, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        y = (
            other + size * columns[i],
            other + size * columns[j],
            other + size * columns[k],
            other + size * columns[m],
        )
        a = b = c = d = splat(_ZERO)
        for at in range(0, size, SINGLES_BYTES):
            x = load(source + at)
            a, b = fused(x, load(y[0] + at), a), fused(x, load(y[1] + at), b)
            c, d = fused(x, load(y[2] + at), c), fused(x, load(y[3] + at), d)
        dots = totals(a, b, c, d)
        weights = (
            _pull(values[i], dots[0], is_implicit, has_targets),
            _pull(values[j], dots[1], is_implicit, has_targets) if j > i else _ZERO,
            _pull(values[k], dots[2], is_implicit, has_targets) if k > j else _ZERO,
            _pull(values[m], dots[3], is_implicit, has_targets) if m > k else _ZERO,
        )
        _add_four(y, weights, size, out)


@inlined_part
def _pull(value: np.float32, dot: np.float32, is_implicit: bool, has_targets: bool) -> np.float32:
    target = (value + _ONE if is_implicit else value) if has_targets else _ZERO
    return target - (value * dot if is_implicit else dot)
