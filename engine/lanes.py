"""Four doubles in one register, for the loops that LLVM would not vectorise by itself.

Lanes take `+`, `-` and `*`, which are never reordered or fused.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.datamodel import models

from .memory import intrinsic

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    pass


_TYPE = _Lanes("four doubles")


@extending.register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@intrinsic
def load(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.PointerType(_VECTOR)), align=8)

    return _TYPE(types.intp), build


@intrinsic
def store(_: Any, address: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[1], builder.inttoptr(args[0], ir.PointerType(_VECTOR)), align=8)
        return context.get_dummy_value()

    return types.void(types.intp, _TYPE), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), args[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))

    return _TYPE(types.float64), build


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        swapped = ir.VectorType(_INDEX, LANES)([2, 3, 0, 1])
        pairs = builder.fadd(args[0], builder.shuffle_vector(args[0], args[0], swapped))
        return builder.fadd(*(builder.extract_element(pairs, _INDEX(i)) for i in range(2)))

    return types.float64(_TYPE), build


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding, of lanes or of doubles."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        shape = ir.FunctionType(args[0].type, [args[0].type] * 3)
        name = "llvm.fma.v4f64" if a == _TYPE else "llvm.fma.f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)

    return a(a, a, a), build


def _define(operation: Any, instruction: str, arity: int) -> None:
    def typer(*operands: Any) -> Any:
        return _TYPE if set(operands) == {_TYPE} else None

    typers = {1: lambda a: typer(a), 2: lambda a, b: typer(a, b)}
    extending.type_callable(operation)(lambda _: typers[arity])
    extending.lower_builtin(operation, *[_Lanes] * arity)(
        lambda context, builder, _, args: getattr(builder, instruction)(*args)
    )


_define(operator.add, "fadd", 2)
_define(operator.sub, "fsub", 2)
_define(operator.mul, "fmul", 2)
_define(operator.neg, "fneg", 1)
