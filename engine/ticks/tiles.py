"""Merging ascending limits with ascending times, a tile of each at a time and without branches."""

from typing import Any

from llvmlite import ir
from numba import types

from ..jit import part
from ..memory import intrinsic, prefetch, words
from ..registers import broadcast, pointer

_LIMITS, _TIMES = 4, 16
_BYTES_AHEAD = 1024
_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, _LIMITS)


@intrinsic
def _count_tile(_: Any, times: Any, limits: Any, shift: Any, base: Any, new: Any, out: Any) -> Any:
    """Adds to `out` how many times are at most each limit. `new` limits start from `base`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        times, limits, shift, base, new, out = args
        shift, base = (broadcast(builder, each, _LIMITS) for each in (shift, base))
        limits = builder.add(builder.load(pointer(builder, limits, _VECTOR), align=8), shift)
        counts = _VECTOR([_TIMES] * _LIMITS)
        for place in range(_TIMES):
            time = builder.load(pointer(builder, times, _WORD, _WORD(place)))
            is_later = builder.icmp_signed(">", broadcast(builder, time, _LIMITS), limits)
            counts = builder.add(counts, builder.sext(is_later, _VECTOR))
        out = pointer(builder, out, _VECTOR)
        are_new = builder.icmp_signed(">", broadcast(builder, new, _LIMITS), _VECTOR(None))
        before = builder.select(are_new, base, builder.load(out, align=8))
        builder.store(builder.add(before, counts), out, align=8)
        return context.get_dummy_value()

    return types.void(*[types.intp] * 6), build


@part
def merge_tiles(
    times: int, at: int, stop: int, limits: int, shift: int, count: int, bias: int, out: int
) -> int:
    """For the first limits, `bias` plus the first row that is later. Gives how many it did.

    No limit may overflow when it is shifted.
    """
    done, new = 0, 1
    while (done + _LIMITS <= count) & (at + _TIMES <= stop):
        prefetch(times + 8 * at + _BYTES_AHEAD)
        prefetch(times + 8 * at + _BYTES_AHEAD + 64)
        _count_tile(times + 8 * at, limits + 8 * done, shift, at + bias, new, out + 8 * done)
        new = 1 * (words(times)[at + _TIMES - 1] > words(limits)[done + _LIMITS - 1] + shift)
        done, at = done + _LIMITS * new, at + _TIMES * (1 - new)
    return done
