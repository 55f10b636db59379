"""How well clusters fit their rows."""

import math
from functools import partial
from typing import Annotated, Literal

import numpy as np

from ...arrays import offsets_of, read_only
from ...column_functions import column_function
from ...features import Features
from ...jit import kernel
from ...labels import Labels
from ...memory import address_of, doubles, prefetch
from ...numbering import numbered
from ...options import Between, Seed
from ...parallel import over_groups, over_rows, stop_flag
from ..metrics.declaring import pair_function
from ..neighbours.distances import SQUARED, Metric, Power, code_of
from ..products import sum_of
from ..training import LARGEST, Examples, taken
from .moves import add_gaps
from .points import BLOCK, Points, afford_pairs, measure, usable

_MOST_PIECES, _ROWS_PER_CLUSTER = 16, 1024
_BYTES_AHEAD = 2048


def _labelled(features: Features, cluster: Labels, metric: int) -> tuple[np.ndarray, Labels]:
    if (is_kept := usable(features, metric) & (cluster.codes >= 0)).all():
        return features.values, cluster
    return features.values[is_kept], cluster.take(is_kept)


@column_function(float, "no row has a cluster and every feature")
def inertia(
    features: Features, cluster: Labels, *, part: Literal["within", "between", "total"] = "within"
) -> float | None:
    """The summed squared distance of the rows from the means of their clusters.

    'total' measures from the mean of all rows, and 'between' is that less 'within'.

    Example:
        SELECT inertia(struct_pack(open, close), sym) FROM daily
    """
    # As a rule no row is left out, which the sums show without another pass.
    is_whole = features.values.size and cluster.codes.min() >= 0
    if not (found := is_whole and _spread(features.values, cluster, LARGEST / 2)):
        rows, cluster = _labelled(features, cluster, SQUARED)
        if not (found := len(rows) and _spread(rows, cluster, math.inf)):
            return None
    sizes, means, within = found
    gaps = means - means[0]
    between = sizes @ np.square(gaps - sizes @ gaps / sizes.sum()).sum(axis=1)
    return float({"within": within, "between": between, "total": within + between}[part])


def _spread(
    rows: np.ndarray, cluster: Labels, limit: float
) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Each cluster's size and mean, and the squares about those, unless any passes `limit`."""
    rows, codes, k = (
        read_only(np.ascontiguousarray(rows)),
        read_only(cluster.codes),
        len(cluster.values),
    )
    _find_members(codes, members := np.full(k, -1))
    means, pieces = rows[members], min(_MOST_PIECES, 1 + len(rows) // (_ROWS_PER_CLUSTER * k))
    cuts = np.arange(pieces + 1) * len(rows) // pieces
    sizes, squares = np.empty(0), 0.0
    # Sums about a member that lies far from its mean have lost digits, which a second pass mends.
    for _ in range(2):
        sums = np.zeros((pieces, k, rows.shape[1] + 2))
        over_groups(partial(_sum_gaps, rows, codes, means, cuts, sums), cuts, rows.shape[1])
        if not max(sums[..., -1].max(), np.abs(means).max()) < limit:
            return None
        sums = sums.sum(axis=0)
        sizes, shifts = sums[:, -2], sums[:, :-2] / sums[:, -2:-1]
        means += shifts
        excess = float((shifts * sums[:, :-2]).sum())
        if excess <= 100 * (squares := float(sums[:, -1].sum()) - excess):
            break
    return sizes, means, max(squares, 0.0)


@kernel
def _find_members(codes: np.ndarray, out: np.ndarray) -> None:
    """The first row of each cluster."""
    missing, row = len(out), 0
    while missing and row < len(codes):
        if out[codes[row]] < 0:
            out[codes[row]], missing = row, missing - 1
        row += 1


@kernel
def _sum_gaps(
    rows: np.ndarray,
    codes: np.ndarray,
    means: np.ndarray,
    cuts: np.ndarray,
    out: np.ndarray,
    first: int,
    last: int,
) -> None:
    _, k, size = out.shape
    width = size - 2
    for piece in range(first, last):
        sums, coming = address_of(out) + 8 * k * size * piece, codes[cuts[piece]]
        for row in range(cuts[piece], cuts[piece + 1]):
            cluster, coming = coming, codes[min(row + 1, len(codes) - 1)]
            own, values = sums + 8 * size * cluster, address_of(rows) + 8 * width * row
            prefetch(values + _BYTES_AHEAD)
            prefetch(values + _BYTES_AHEAD + 64)
            squares = add_gaps(values, address_of(means) + 8 * width * cluster, width, 1.0, own)
            doubles(own)[width + 1] += squares


@column_function(float, "it needs two or more clusters")
def silhouette(
    features: Features,
    cluster: Labels,
    *,
    metric: Metric = "euclidean",
    p: Power = 2.0,
    sample: Annotated[int, Between(2)] | None = None,
    seed: Seed = 0,
) -> float | None:
    """How much nearer rows are to their own cluster than to the next, from -1 to 1.

    It is the mean of (b - a) / max(a, b), where a is a row's mean distance to the rest of its
    cluster, and b the least such to another. A row alone counts 0. All pairs are measured, or those
    of a `sample` of that many rows.

    Example:
        SELECT silhouette(struct_pack(open, close), sym, sample := 2000) FROM daily
    """
    rows, labels = _labelled(features, cluster, code := code_of(metric, p))
    afford_pairs("silhouette", min(len(rows), sample or len(rows)), "pass sample := 10000")
    if len(labels.values) < 2:
        return None
    examples = Examples.of(np.array([0, len(rows)]), Features(rows, None, {}), labels)
    examples, chosen = examples.in_content_order(), np.arange(len(rows))
    if sample is not None and sample < len(rows):
        chosen = np.random.default_rng(seed).choice(len(rows), sample, replace=False)
    codes = examples.target[chosen]
    if len(sizes := np.unique(codes, return_counts=True)[1]) < 2:
        return None
    rows = taken(examples.features.values, chosen[codes.argsort(kind="stable")])
    out, stop = np.empty(len(rows)), stop_flag()
    points = Points.of(rows, code, p)
    given = code, p, points.scales, points.rows, points.blocks, offsets_of(sizes), stop, out
    over_rows(lambda a, b: _silhouettes(*given, a, b), len(rows), rows.size // 4 + 1, stop)
    return float(out.mean())


@kernel
def _silhouettes(
    metric: int,
    power: float,
    scales: np.ndarray,
    rows: np.ndarray,
    blocks: np.ndarray,
    offsets: np.ndarray,
    stop: np.ndarray,
    out: np.ndarray,
    first: int,
    last: int,
) -> None:
    found = np.empty(len(blocks) * BLOCK)
    for row in range(first, last):
        if stop[0]:
            return
        own, inside, outside = address_of(rows) + 8 * row * rows.shape[1], np.nan, np.inf
        measure(metric, power, address_of(scales), own, blocks, 0, address_of(found))
        for cluster in range(len(offsets) - 1):
            start, size = offsets[cluster], offsets[cluster + 1] - offsets[cluster]
            total = sum_of(address_of(found) + 8 * start, size)
            if start <= row < start + size:
                inside = total / (size - 1)
            else:
                outside = min(outside, total / size)
        score = (outside - inside) / max(inside, outside)
        out[row] = score if score == score else 0.0


@pair_function(float, "no row has a class and a cluster")
def cluster_accuracy(actual: Labels, cluster: Labels, repeats: np.ndarray) -> float:
    """The accuracy of naming each cluster for its commonest class.

    Example:
        SELECT cluster_accuracy(sym, round(close / 50)) FROM daily
    """
    classes, commonest = len(actual.values), np.zeros(len(cluster.values))
    codes, pairs = numbered(cluster.codes * classes + actual.codes)
    counts = np.bincount(codes, repeats)
    np.maximum.at(commonest, pairs // classes, counts)
    return float(commonest.sum() / counts.sum())
