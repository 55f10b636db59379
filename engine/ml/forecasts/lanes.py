"""Eight doubles that compiled code treats as one number, by vector instructions.

A recursion through time cannot be vectorised along the series. It can across sets of parameters,
so one pass gives the likelihood at all the points that a gradient needs.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

from ...jit import inlined_part
from ...memory import intrinsic
from ...registers import Register, broadcast, call, pointer

# In annotations: such a number, and a pointer to several.
Lanes = Any
LANES = 8
LANE_BYTES = 8 * LANES
_LANES = Register(types.float64, LANES)


def _vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    return broadcast(builder, context.cast(builder, value, kind, types.float64), LANES)


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    def result(a: Any, b: Any) -> Any:
        return _LANES if _LANES in (a, b) else None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = (_vector(context, builder, *each) for each in zip(signature.args, args, strict=True))
        return getattr(builder, instruction)(a, b, flags=["contract"])

    extending.type_callable(operation)(lambda _: result)
    for kinds in (_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES):
        extending.lower_builtin(operation, *kinds)(build)


def _define_function(function: Callable[..., Any]) -> None:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return call(builder, function.__name__, *args)

    extending.type_callable(function)(lambda _: lambda x: _LANES if x == _LANES else None)
    extending.lower_builtin(function, _LANES)(build)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)
for _function in math.log, math.sin, math.sqrt:
    _define_function(_function)


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _vector(context, builder, types.float64, args[0])

    return _LANES(types.float64), build


@intrinsic
def lanes(_: Any, address: Any, skip: Any) -> Any:
    """`lanes(address, skip)[i]` is number `skip + i` there. It must be aligned to `LANE_BYTES`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return pointer(builder, args[0], _LANES.vector, args[1])

    return types.CPointer(_LANES)(types.intp, types.intp), build


@intrinsic
def any_above(_: Any, number: Any, limit: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limits = _vector(context, builder, signature.args[1], args[1])
        mask = builder.bitcast(builder.fcmp_ordered(">", args[0], limits), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(_LANES, limit), build


@inlined_part
def folded(product: Lanes, logs: Lanes) -> tuple[Lanes, Lanes]:
    """Sums logarithms with few calls of `log`: the sum is `logs + log(product)`."""
    if any_above(product + 1.0 / product, 1e100):
        return spread(1.0), logs + math.log(product)
    return product, logs
