"""The lowest and the highest of many doubles, by vector instructions that LLVM would not choose."""

import math
from typing import Any

import numpy as np
from numba import types

from ..jit import inlined_part, part
from ..memory import address_of, intrinsic
from ..registers import Register, moves_of, shuffled
from ..ticks.words import as_double, as_word

# Four registers' worth, so that no comparison waits for the one before it.
_AT_ONCE = 16
_MANY = Register(types.float64, _AT_ONCE)
_load, _, _splat = moves_of(_MANY)


def _choosing(sign: str) -> tuple[Any, Any]:
    """Intrinsics that keep the best in each lane, and of all lanes. NaN is never better."""

    def better(builder: Any, best: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(sign, values, best), values, best)

    def of_all(context: Any, builder: Any, _: Any, args: Any) -> Any:
        best = args[0]
        while half := best.type.count // 2:
            halves = list(range(half)), list(range(half, 2 * half))
            best = better(builder, *(shuffled(builder, best, best, each) for each in halves))
        return builder.extract_element(best, context.get_constant(types.int32, 0))

    def in_each_lane(_: Any, best: Any, values: Any) -> Any:
        return _MANY(_MANY, _MANY), lambda context, builder, _, args: better(builder, *args)

    def of_all_lanes(_: Any, best: Any) -> Any:
        return types.float64(_MANY), of_all

    return intrinsic(in_each_lane), intrinsic(of_all_lanes)


(_lower, _lowest), (_higher, _highest) = _choosing("<"), _choosing(">")


@part
def extremes(values: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """The lowest and highest that are not NaN. Without any, the first exceeds the second."""
    low, high, first = math.inf, -math.inf, address_of(values)
    if stop - start < _AT_ONCE:
        for i in range(start, stop):
            low, high = _widened(low, high, values[np.uint64(i)])
        return low, high
    lows, highs = _splat(low), _splat(high)
    for i in range(start, stop, _AT_ONCE):
        some = _load(first + 8 * min(i, stop - _AT_ONCE))
        lows, highs = _lower(lows, some), _higher(highs, some)
    return _lowest(lows), _highest(highs)


@inlined_part
def _widened(low: float, high: float, value: float) -> tuple[float, float]:
    return value if value < low else low, value if value > high else high


@part
def finite_extremes(values: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    low, high = extremes(values, start, stop)
    if math.isinf(low) or math.isinf(high):
        low, high = math.inf, -math.inf
        for i in range(start, stop):
            if math.isfinite(values[i]):
                low, high = _widened(low, high, values[i])
    return low, high


@inlined_part
def scale_between(low: float, high: float) -> float:
    """The `unit_scale` of values with those extremes. It is NaN if there are none too."""
    exponent = as_word(max(abs(low), abs(high))) >> 52
    return math.nan if exponent == 0x7FF else as_double(max(2046 - exponent, 1) << 52)
