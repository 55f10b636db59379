"""Eight singles in one register, for short loops over vectors that are padded to fit."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from .arrays import aligned
from .jit import inlined_part
from .memory import intrinsic
from .registers import Register, call, moves_of, shuffled

SINGLES, SINGLES_BYTES = 8, 32
_TYPE = Register(types.float32, SINGLES)
_INDEX = ir.IntType(32)

load, store, splat = moves_of(_TYPE)


def padded_rows(rows: int, width: int) -> np.ndarray:
    """Zeros, in rows of whole registers, none of which crosses a line of the cache."""
    return aligned(np.zeros, (rows, width + -width % SINGLES), np.float32)


@intrinsic
def times(_: Any, a: Any, b: Any) -> Any:
    return _TYPE(_TYPE, _TYPE), lambda context, builder, _, args: builder.fmul(*args)


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return call(builder, "fmuladd", *args)

    return _TYPE(_TYPE, _TYPE, _TYPE), build


@intrinsic
def over_root(_: Any, a: Any, b: Any) -> Any:
    """a / √b."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.fdiv(args[0], call(builder, "sqrt", args[1]))

    return _TYPE(_TYPE, _TYPE), build


@intrinsic
def totals(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sum of each of four registers, for little more than the cost of one."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def pairs(x: Any, y: Any) -> Any:
            evens = [0, 2, 8, 10, 4, 6, 12, 14]
            odds = [place + 1 for place in evens]
            return builder.fadd(shuffled(builder, x, y, evens), shuffled(builder, x, y, odds))

        halves = pairs(pairs(*args[:2]), pairs(*args[2:]))
        sums = builder.fadd(halves, shuffled(builder, halves, halves, [4, 5, 6, 7, 0, 1, 2, 3]))
        found = [builder.extract_element(sums, _INDEX(i)) for i in range(4)]
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(types.float32, 4)(_TYPE, _TYPE, _TYPE, _TYPE), build


@inlined_part
def total(singles: Any) -> float:
    return float(totals(singles, singles, singles, singles)[0])


@inlined_part
def every(value: float) -> Any:
    return splat(np.float32(value))


@inlined_part
def add_scaled(out: int, scale: float, added: int, size: int) -> None:
    """Of vectors of `size` bytes."""
    for at in range(0, size, SINGLES_BYTES):
        store(out + at, fused(every(scale), load(added + at), load(out + at)))
