"""Rough clusters that may overlap, in one pass."""

from typing import Any

import numpy as np
import polars as pl
from llvmlite import ir
from numba import types

from ...arrays import frame_of
from ...column_functions import column_function
from ...errors import Error, OptionError
from ...features import Features
from ...jit import kernel
from ...labels import Labels
from ...limits import afford, fits
from ...memory import address_of, count_bits, doubles, intrinsic
from ...options import NonNegative
from ...parallel import stop_flag
from ...registers import broadcast, pointer
from ...results import Like
from ..neighbours.distances import Metric, Power, code_of, finished, highest_total
from .points import BLOCK, Points, by_id, totals

_BYTES_PER_MEMBER = 100
_AT_ONCE = 32


@column_function(
    [{"id": Like("id"), "canopy": np.int32, "centre": Like("id"), "distance": float}],
    "no row has an id and every feature",
)
def canopies(
    features: Features,
    id: Labels,
    *,
    loose: NonNegative,
    tight: NonNegative,
    metric: Metric = "euclidean",
    p: Power = 2.0,
) -> pl.DataFrame | None:
    """Rough clusters that may overlap: a row for each member of each.

    In order of their ids, a row becomes a centre unless an earlier centre is within `tight`. Its
    canopy is every row within `loose`. Ids are as in `agglomerative_clusters`.

    Example:
        SELECT unnest(canopies([open, close], date, loose := 8, tight := 5), recursive := true)
        FROM daily WHERE sym = 'KO'
    """
    if tight > loose:
        raise OptionError(f"canopies: tight must be at most loose, {loose:g}, not {tight:g}")
    rows, ids = by_id("canopies", features, id, code := code_of(metric, p))
    if not (n := len(rows)):
        return None
    points, is_candidate, stop = Points.of(rows, code, p), np.ones(n, np.bool_), stop_flag()
    centres, members, distances, total = [], [], [], 0
    near, gaps, centre = np.empty(n, np.uint32), np.empty(n), 0
    while centre < n:
        if stop[0]:
            raise Error("interrupted")
        centres.append(centre)
        count, centre = _canopy(*points, centre, loose, tight, is_candidate, near, gaps)
        members.append(near[:count].copy())
        distances.append(gaps[:count].copy())
        if not fits(size := _BYTES_PER_MEMBER * (total := total + count)):
            job = f"the first {len(centres):,} canopies, with {total:,} members,"
            afford(size, job, "lower loose, or raise tight")
    sizes = list(map(len, members))
    columns = {
        "id": ids[pl.Series(np.concatenate(members))],
        "canopy": pl.Series(np.arange(len(centres), dtype=np.int32).repeat(sizes)),
        "centre": ids[pl.Series(np.array(centres, np.uint32).repeat(sizes))],
        "distance": pl.Series(np.concatenate(distances)),
    }
    return frame_of(columns.items())


@kernel
def _canopy(
    metric: int,
    power: float,
    scales: np.ndarray,
    rows: np.ndarray,
    blocks: np.ndarray,
    centre: int,
    loose: float,
    tight: float,
    is_candidate: np.ndarray,
    members: np.ndarray,
    distances: np.ndarray,
) -> tuple[int, int]:
    """List a centre's members. Gives their number, and the next centre."""
    n, width = rows.shape
    own, room, count = address_of(rows) + 8 * width * centre, np.empty(BLOCK), 0
    reach = highest_total(metric, power, loose, width)
    for start in range(0, n, BLOCK):
        columns = address_of(blocks) + 8 * width * start
        totals(metric, power, own, columns, address_of(scales), width, BLOCK, address_of(room))
        for first in range(0, BLOCK, _AT_ONCE):
            found = address_of(room) + 8 * first
            flags = _at_most(found, reach)
            while flags:
                i, flags = count_bits((flags & -flags) - 1), flags & (flags - 1)
                row, distance = start + first + i, finished(metric, power, doubles(found)[i], width)
                if distance <= loose and row < n:
                    members[count], distances[count] = row, distance
                    count += 1
    for i in range(count):
        is_candidate[members[i]] &= distances[i] > tight
    centre += 1
    while centre < n and not is_candidate[centre]:
        centre += 1
    return count, centre


@intrinsic
def _at_most(_: Any, address: Any, limit: Any) -> Any:
    """A bit for each of `_AT_ONCE` doubles."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        limits = broadcast(builder, args[1], _AT_ONCE)
        values = builder.load(pointer(builder, args[0], limits.type), align=8)
        bits = builder.bitcast(builder.fcmp_ordered("<=", values, limits), ir.IntType(_AT_ONCE))
        return builder.zext(bits, ir.IntType(64))

    return types.intp(types.intp, types.float64), build
