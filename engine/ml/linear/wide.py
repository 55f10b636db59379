"""Numbers of about 32 digits, each the sum of a high double and a low one, or of such lanes.

Never call these from a `summing_part`, which would reorder their rounding errors away.
"""

from typing import Any

from ...jit import inlined_part
from ...lanes import fused


@inlined_part
def plus(high: Any, low: Any, other_high: Any, other_low: Any) -> tuple[Any, Any]:
    rough = high + other_high
    taken = rough - high
    error = ((high - (rough - taken)) + (other_high - taken)) + (low + other_low)
    result = rough + error
    return result, error - (result - rough)


@inlined_part
def times(high: Any, low: Any, other_high: Any, other_low: Any) -> tuple[Any, Any]:
    rough = high * other_high
    return rough, fused(high, other_low, fused(low, other_high, fused(high, other_high, -rough)))


@inlined_part
def reciprocal(high: float, low: float) -> tuple[float, float]:
    rough = 1.0 / high
    return rough, (fused(-rough, high, 1.0) - rough * low) * rough
