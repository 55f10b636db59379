"""Between rows of doubles and a run for each feature, four by four in registers."""

from typing import Any

from numba import types

from .jit import inlined_part, part
from .lanes import LANES, load, store
from .memory import doubles, intrinsic, prefetch, words
from .registers import shuffled

_LINE = 64
_BYTES_AHEAD = 2048
_ROWS_IN_CACHE = 64


@intrinsic
def _turned(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The columns of four rows of lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        evens, odds = (
            [shuffled(builder, args[i], args[i + 1], places) for i in (0, 2)]
            for places in ([0, 4, 2, 6], [1, 5, 3, 7])
        )
        halves = [0, 1, 4, 5], [2, 3, 6, 7]
        found = [shuffled(builder, x, y, half) for half in halves for x, y in (evens, odds)]
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(a, LANES)(a, b, c, d), build


@inlined_part
def _four_rows(address: int, step: int) -> Any:
    first, second = load(address), load(address + step)
    return _turned(first, second, load(address + 2 * step), load(address + 3 * step))


@part
def as_columns(rows: int, width: int, count: int, out: int, stride: int) -> None:
    """`count` rows as runs, which start `stride` doubles apart."""
    if width == 2:  # which vectorises
        for row in range(count):
            doubles(out)[row] = doubles(rows)[2 * row]
            doubles(out)[stride + row] = doubles(rows)[2 * row + 1]
        return
    whole, step, run = count & -8 if width >= LANES else 0, 8 * width, 8 * stride
    # Eight rows fill a line of each run, so runs that share sets of the cache do not thrash it.
    for first in range(0, whole, 8):
        source, target = rows + step * first, out + 8 * first
        for at in range(0, width, LANES):
            for line in range(LANES):
                prefetch(source + max(_BYTES_AHEAD, 8 * step) + _LINE * (at + line))
            j = min(at, width - LANES)
            low, high = (
                _four_rows(source + 8 * j, step),
                _four_rows(source + 8 * j + 4 * step, step),
            )
            for k in range(LANES):
                store(target + run * (j + k), low[k])
                store(target + run * (j + k) + 32, high[k])
    for j in range(width):
        for row in range(whole, count):
            doubles(out + run * j)[row] = doubles(rows + 8 * j)[row * width]


@part
def as_rows(columns: int, width: int, start: int, stop: int, out: int) -> None:
    """Those rows of the matrix at `out`, from the runs whose addresses are at `columns`."""
    runs, step = words(columns), 8 * width
    if width == 2:  # which vectorises
        left, right = doubles(runs[0] + 8 * start), doubles(runs[1] + 8 * start)
        pairs = doubles(out + 16 * start)
        for row in range(stop - start):
            pairs[2 * row], pairs[2 * row + 1] = left[row], right[row]
        return
    for first in range(start, stop, _ROWS_IN_CACHE):
        end = min(first + _ROWS_IN_CACHE, stop)
        whole = first + ((end - first) & -LANES) * (width >= LANES)
        for at in range(0, width if whole > first else 0, LANES):
            j = min(at, width - LANES)
            a, b, c, d = runs[j], runs[j + 1], runs[j + 2], runs[j + 3]
            for row in range(first, whole, LANES):
                i = 8 * row
                found = _turned(load(a + i), load(b + i), load(c + i), load(d + i))
                for k in range(LANES):
                    store(out + step * (row + k) + 8 * j, found[k])
        for j in range(width):
            source, target = doubles(runs[j]), doubles(out + 8 * j)
            for row in range(whole, end):
                target[row * width] = source[row]
