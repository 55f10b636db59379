"""Four doubles in one register, for the loops that LLVM would not vectorise by itself.

Lanes take `+`, `-` and `*`, which are never reordered or fused. `total`, `fused` and `if_above`
take wider registers too.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types

from .memory import intrinsic
from .registers import Register, call, moves_of, shuffled

LANES = 4
_TYPE = Register(types.float64, LANES)
_INDEX = ir.IntType(32)

load, store, splat = moves_of(_TYPE)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        sums = args[0]
        while (half := sums.type.count // 2) > 1:
            halves = (list(range(first, first + half)) for first in (0, half))
            sums = builder.fadd(*(shuffled(builder, sums, sums, places) for places in halves))
        return builder.fadd(*(builder.extract_element(sums, _INDEX(i)) for i in range(2)))

    return types.float64(lanes), build


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding, of lanes or of doubles."""
    return a(a, a, a), lambda context, builder, _, args: call(builder, "fma", *args)


@intrinsic
def if_above(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return a(a, a, a, a), build


def _define(operation: Any, instruction: str, arity: int) -> None:
    def typer(*operands: Any) -> Any:
        return _TYPE if set(operands) == {_TYPE} else None

    typers = {1: lambda a: typer(a), 2: lambda a, b: typer(a, b)}
    extending.type_callable(operation)(lambda _: typers[arity])
    extending.lower_builtin(operation, *[_TYPE] * arity)(
        lambda context, builder, _, args: getattr(builder, instruction)(*args)
    )


_define(operator.add, "fadd", 2)
_define(operator.sub, "fsub", 2)
_define(operator.mul, "fmul", 2)
_define(operator.neg, "fneg", 1)
