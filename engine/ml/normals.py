"""Standard normal numbers, by Box and Muller's method."""

import math

import numpy as np
import polars as pl
import pyarrow as pa

from ..arrays import read_only
from ..chance import uniform
from ..column_scalars import column_scalar
from ..errors import DataError
from ..jit import inlined_part, kernel
from ..options import Seed
from ..ticks.columns import doubles_of
from .losses import logarithm, power_series

_SINE_SERIES = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(11, -1, -1)])


@inlined_part
def normal(seed: int, stream: int, draw: int) -> float:
    """The `draw`-th of a stream. The C library's logarithm and cosine would not vectorise."""
    square = -2.0 * logarithm(1.0 - uniform(seed, stream, 2 * draw))
    # Its sine is the cosine of a uniform angle.
    angle = 2.0 * math.pi * (abs(uniform(seed, stream, 2 * draw + 1) - 0.5) - 0.25)
    return math.sqrt(abs(square)) * angle * power_series(_SINE_SERIES, 12, angle * angle)


@column_scalar(float)
def random_normal(id: pl.Series, *, seed: Seed = 0) -> pa.Array:
    """A standard normal number for each whole number `id`, such as a row's number.

    It depends on `id` and `seed` alone, so a query repeats on any number of threads. Other seeds
    are independent. With x and e from two seeds, r·x + √(1 - r²)·e has the correlation r with x.

    Example:
        SELECT random_normal(i) AS x, 0.8 * x + 0.6 * random_normal(i, seed := 1) AS y
        FROM range(5) AS ids(i)
    """
    if not (id.dtype.is_integer() or id.dtype == pl.Null):
        raise DataError(f"random_normal takes whole numbers, such as row numbers, not {id.dtype}")
    ids = id.cast(pl.Int64, wrap_numerical=True) if id.dtype != pl.Int64 else id
    out = np.empty(len(ids))
    _draw(read_only((ids.fill_null(0) if ids.has_nulls() else ids).to_numpy()), seed, out)
    if ids.has_nulls():
        out[ids.is_null().to_numpy()] = np.nan
    return doubles_of(out)


@kernel
def _draw(ids: np.ndarray, seed: int, out: np.ndarray) -> None:
    for row in range(np.uint64(len(ids))):
        # Twice an id would lose its highest bit.
        out[row] = normal(seed, ids[row] >> 63, ids[row])
