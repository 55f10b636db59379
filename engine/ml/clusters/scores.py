"""How well clusters fit their rows."""

from typing import Annotated, Literal

import numpy as np

from ...arrays import offsets_of, read_only
from ...column_functions import column_function
from ...features import Features
from ...jit import kernel, summing_part
from ...labels import Labels
from ...memory import address_of, doubles
from ...numbering import numbered
from ...options import Between, Seed
from ...parallel import over_rows, stop_flag
from ..metrics.declaring import pair_function
from ..neighbours.distances import SQUARED, Metric, Power, code_of
from ..training import Examples, taken
from .points import BLOCK, Points, afford_pairs, measure, usable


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
    rows, (codes, _) = _labelled(features, cluster, SQUARED)
    if not len(rows):
        return None
    sizes = np.bincount(codes)
    members = np.empty(len(sizes), np.int64)
    members[codes] = np.arange(len(codes))
    means = squares = rows[members]
    # Sums about a member that lies far from its mean have lost digits, which a second pass mends.
    for _ in range(2):
        sums, squares = np.zeros(means.shape), np.zeros(means.shape)
        _sum_gaps(read_only(np.ascontiguousarray(rows)), read_only(codes), means, sums, squares)
        means += sums / sizes[:, None]
        squares -= (excess := sums * sums / sizes[:, None])
        if excess.sum() <= 100 * squares.sum():
            break
    gaps = means - means[0]
    within = max(squares.sum(), 0.0)
    between = sizes @ np.square(gaps - sizes @ gaps / len(rows)).sum(axis=1)
    return float({"within": within, "between": between, "total": within + between}[part])


@kernel
def _sum_gaps(
    rows: np.ndarray, codes: np.ndarray, means: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> None:
    for row in range(len(rows)):
        cluster = np.uint64(codes[row])
        for j in range(np.uint64(rows.shape[1])):
            gap = rows[row, j] - means[cluster, j]
            sums[cluster, j] += gap
            squares[cluster, j] += gap * gap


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
            total = _sum(address_of(found) + 8 * start, size)
            if start <= row < start + size:
                inside = total / (size - 1)
            else:
                outside = min(outside, total / size)
        score = (outside - inside) / max(inside, outside)
        out[row] = score if score == score else 0.0


@summing_part
def _sum(values: int, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += doubles(values)[i]
    return total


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
