"""Eight singles in one register, for short loops over vectors that are padded to fit."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.datamodel import models

from .jit import inlined_part
from .memory import intrinsic

SINGLES, SINGLES_BYTES = 8, 32
_VECTOR = ir.VectorType(ir.FloatType(), SINGLES)
_INDEX = ir.IntType(32)
_CACHE_LINE = 64


class _Singles(types.Type):
    pass


_TYPE = _Singles("eight singles")


@extending.register_model(_Singles)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def padded_rows(rows: int, width: int) -> np.ndarray:
    """Zeros, in rows of whole registers, none of which crosses a line of the cache."""
    width += -width % SINGLES
    room = np.zeros(rows * width + _CACHE_LINE // 4, np.float32)
    start = -room.ctypes.data % _CACHE_LINE // 4
    return room[start : start + rows * width].reshape(rows, width)


def _shuffled(builder: Any, a: Any, b: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, SINGLES)(places))


@intrinsic
def load(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.PointerType(_VECTOR)), align=4)

    return _TYPE(types.intp), build


@intrinsic
def store(_: Any, address: Any, singles: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[1], builder.inttoptr(args[0], ir.PointerType(_VECTOR)), align=4)
        return context.get_dummy_value()

    return types.void(types.intp, _TYPE), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), args[0], _INDEX(0))
        return _shuffled(builder, first, first, [0] * SINGLES)

    return _TYPE(types.float32), build


@intrinsic
def times(_: Any, a: Any, b: Any) -> Any:
    return _TYPE(_TYPE, _TYPE), lambda context, builder, _, args: builder.fmul(*args)


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        shape = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.fmuladd.v8f32")
        return builder.call(function, args)

    return _TYPE(_TYPE, _TYPE, _TYPE), build


@intrinsic
def over_root(_: Any, a: Any, b: Any) -> Any:
    """a / √b."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        shape = ir.FunctionType(_VECTOR, [_VECTOR])
        root = cgutils.get_or_insert_function(builder.module, shape, "llvm.sqrt.v8f32")
        return builder.fdiv(args[0], builder.call(root, args[1:]))

    return _TYPE(_TYPE, _TYPE), build


@intrinsic
def totals(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sum of each of four registers, for little more than the cost of one."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def pairs(x: Any, y: Any) -> Any:
            evens = [0, 2, 8, 10, 4, 6, 12, 14]
            odds = [place + 1 for place in evens]
            return builder.fadd(_shuffled(builder, x, y, evens), _shuffled(builder, x, y, odds))

        halves = pairs(pairs(*args[:2]), pairs(*args[2:]))
        sums = builder.fadd(halves, _shuffled(builder, halves, halves, [4, 5, 6, 7, 0, 1, 2, 3]))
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
