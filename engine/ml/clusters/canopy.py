"""Rough clusters that may overlap, in one pass."""

import numpy as np
import polars as pl

from ...column_functions import column_function
from ...errors import Error, OptionError
from ...features import Features
from ...labels import Labels
from ...limits import afford
from ...options import NonNegative
from ...parallel import stop_flag
from ...results import Like
from ..neighbours.distances import Metric, Power, code_of
from .points import Points, by_id, distances_from

_BYTES_PER_MEMBER = 100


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
    while is_candidate[centre := int(is_candidate.argmax())]:
        if stop[0]:
            raise Error("interrupted")
        found = distances_from(*points, centre)[:n]
        centres.append(centre)
        members.append(near := np.flatnonzero(found <= loose))
        distances.append(found[near])
        is_candidate[near[distances[-1] <= tight]] = False
        total += len(near)
        job = f"the first {len(centres):,} canopies, with {total:,} members,"
        afford(_BYTES_PER_MEMBER * total, job, "lower loose, or raise tight")
    numbers = np.repeat(np.arange(len(centres), dtype=np.int32), list(map(len, members)))
    columns = {"id": ids.gather(np.concatenate(members)), "canopy": numbers}
    columns |= {"centre": ids.gather(centres).gather(numbers)}
    return pl.DataFrame(columns | {"distance": np.concatenate(distances)})
