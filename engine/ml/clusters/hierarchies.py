"""Agglomerative clustering of rows or of series: its merges, its cuts and its picture."""

import math
from typing import Annotated

import numpy as np
import polars as pl

from ...arrays import frame_of
from ...column_functions import column_function
from ...errors import OptionError
from ...features import Features
from ...jit import kernel
from ...labels import Labels
from ...options import Between
from ...results import Like
from ...series.panels import pair_correlations
from ...text import one_line, printed_width
from ..neighbours.distances import Metric, Power, code_of
from .linkage import Linkage, cut, merges_of, merges_of_matrix
from .points import by_id

Count = Annotated[int, Between(1, 10**9)]
Cuts = Count | tuple[Count, ...]
Width = Annotated[int, Between(4, 1000)]
Leaves = Annotated[int, Between(1, 10_000)]
_NO_ROWS = "no row has an id and every feature"
_NO_SERIES = "no key has a series that varies"
_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
# By the sum of the directions in which lines leave a cell.
_LINES = np.array(list(" │││─┘┐┤─└┌├─┴┬┼"))

# The ids in order, and their merges.
_Tree = tuple[pl.Series, np.ndarray]


def _tree_of_rows(
    owner: str,
    features: Features,
    id: Labels,
    linkage: Linkage,
    metric: Metric,
    p: float,
    squared: bool,
) -> _Tree | None:
    rows, ids = by_id(owner, features, id, code := code_of(metric, p))
    return (ids, merges_of(owner, rows, linkage, code, p, squared)) if len(ids) else None


def _tree_of_series(
    owner: str, key: Labels, time: Labels, x: np.ndarray, linkage: Linkage
) -> _Tree | None:
    pairs, _ = pair_correlations(owner, key, time, x)
    if not len(kept := np.flatnonzero(~np.isnan(pairs.diagonal()))):
        return None
    return key.values[kept], merges_of_matrix(_distances(pairs, kept), len(kept), linkage, True)


@kernel
def _distances(correlations: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Those above the diagonal."""
    out, place = np.empty(len(kept) * (len(kept) - 1) // 2), 0
    for a in range(len(kept)):
        for b in range(a + 1, len(kept)):
            r = correlations[kept[a], kept[b]]
            out[place] = math.sqrt(2.0 if math.isnan(r) else 2 - 2 * r)
            place += 1
    return out


def _cuts(tree: _Tree, k: Cuts, name: str) -> pl.DataFrame:
    (ids, merges), counts = tree, k if isinstance(k, tuple) else (k,)
    if not counts:
        raise OptionError("k must list at least one number of clusters")
    clusters = np.concatenate([cut(merges, count) for count in counts], dtype=np.int32)
    columns = {
        name: ids if len(counts) == 1 else pl.concat([ids] * len(counts)),
        "k": pl.Series(np.repeat(np.array(counts, np.int64), len(ids))),
        "cluster": pl.Series(clusters),
    }
    return frame_of(columns.items())


@column_function([{"id": Like("id"), "k": int, "cluster": np.int32}], _NO_ROWS)
def agglomerative_clusters(
    features: Features,
    id: Labels,
    *,
    k: Cuts = 2,
    linkage: Linkage = "ward",
    metric: Metric = "euclidean",
    p: Power = 2.0,
    squared: bool = True,
) -> pl.DataFrame | None:
    """Each row's cluster after the closest are merged until `k` are left, for one `k` or several.

    Each row needs its own id, and one with a NULL is left out. Clusters are numbered in order of
    their first ids. As in scipy, 'ward', 'centroid' and 'median' work on squared distances, unless
    `squared` is false.

    Example:
        SELECT unnest(agglomerative_clusters([open, close], date, k := [2, 5]), recursive := true)
        FROM daily WHERE sym = 'KO'
    """
    tree = _tree_of_rows("agglomerative_clusters", features, id, linkage, metric, p, squared)
    return tree and _cuts(tree, k, "id")


_MERGE = {"node": int, "a": int, "b": int, "distance": float, "size": int}


@column_function([_MERGE | {"a_id": Like("id"), "b_id": Like("id")}], _NO_ROWS)
def agglomerative_merges(
    features: Features,
    id: Labels,
    *,
    linkage: Linkage = "ward",
    metric: Metric = "euclidean",
    p: Power = 2.0,
    squared: bool = True,
) -> pl.DataFrame | None:
    """The merges of `agglomerative_clusters` in turn: nodes `a` and `b` become `node`.

    As in scipy, the rows are the first nodes, in order of their ids. Other nodes have no id.

    Example:
        SELECT unnest(agglomerative_merges([open, close], date, linkage := 'average'))
        FROM daily WHERE sym = 'KO'
    """
    tree = _tree_of_rows("agglomerative_merges", features, id, linkage, metric, p, squared)
    if tree is None:
        return None
    (ids, merges), n = tree, len(tree[0])
    a, b, size = merges[:, [0, 1, 3]].T.astype(np.int64)
    nodes = {"node": n + np.arange(n - 1), "a": a, "b": b, "distance": merges[:, 2], "size": size}
    names = ids.extend_constant(None, 1)
    return pl.DataFrame(nodes | {"a_id": names[a.clip(0, n)], "b_id": names[b.clip(0, n)]})


@column_function(str, _NO_ROWS)
def dendrogram(
    features: Features,
    id: Labels,
    *,
    linkage: Linkage = "ward",
    metric: Metric = "euclidean",
    p: Power = 2.0,
    squared: bool = True,
    width: Width = 50,
    leaves: Leaves = 50,
) -> str | None:
    """The merges of `agglomerative_clusters` as a tree of text, with distance from left to right.

    With more rows than `leaves`, a line stands for a cluster: its first id, and how many more.

    Example:
        SELECT dendrogram([open, close], date, leaves := 10) FROM daily WHERE sym = 'KO'
    """
    tree = _tree_of_rows("dendrogram", features, id, linkage, metric, p, squared)
    return tree and _drawn(*tree, width, leaves)


@column_function([{"key": Like("key"), "k": int, "cluster": np.int32}], _NO_SERIES)
def series_clusters(
    key: Labels, time: Labels, x: np.ndarray, *, k: Cuts = 2, linkage: Linkage = "ward"
) -> pl.DataFrame | None:
    """Clusters of keys whose series move together, such as symbols by their returns.

    It is `agglomerative_clusters` at the distance √(2 - 2r), with r from `correlation_matrix`. A
    pair that shares too few times has r = 0, and a key that never varies is left out.

    Example:
        SELECT unnest(series_clusters(sym, date, close / open - 1, k := 5), recursive := true)
        FROM daily
    """
    tree = _tree_of_series("series_clusters", key, time, x, linkage)
    return tree and _cuts(tree, k, "key")


@column_function(str, _NO_SERIES)
def series_dendrogram(
    key: Labels,
    time: Labels,
    x: np.ndarray,
    *,
    linkage: Linkage = "ward",
    width: Width = 50,
    leaves: Leaves = 50,
) -> str | None:
    """The `dendrogram` of `series_clusters`.

    Example:
        SELECT series_dendrogram(sym, date, close / open - 1) FROM daily
    """
    tree = _tree_of_series("series_dendrogram", key, time, x, linkage)
    return tree and _drawn(*tree, width, leaves)


def _drawn(ids: pl.Series, merges: np.ndarray, width: int, leaves: int) -> str:
    n, pairs = len(ids), merges[:, :2].astype(np.int64).tolist()
    firsts, first_drawn = list(range(n)), n + max(n - leaves, 0)
    for pair in pairs:
        if firsts[pair[1]] < firsts[pair[0]]:
            pair.reverse()
        firsts.append(firsts[pair[0]])
    shown, waiting = [], [2 * n - 2]
    while waiting:
        if (node := waiting.pop()) < first_drawn:
            shown.append(node)
        else:
            waiting += reversed(pairs[node - n])
    cells, highest = np.zeros((len(shown), width), np.int64), merges[:, 2].max(initial=0)
    places = (
        np.rint(merges[first_drawn - n :, 2] / (highest or 1) * (width - 1)).astype(int).tolist()
    )
    ends = {node: (line, 0) for line, node in enumerate(shown)}
    for node in range(first_drawn, 2 * n - 1):
        (top, a), (bottom, b) = map(ends.get, pairs[node - n])  # pyright: ignore
        column = max(1, a, b, places[node - first_drawn])
        for line, start in (top, a), (bottom, b):
            cells[line, start:column] |= _RIGHT
            cells[line, start + 1 : column + 1] |= _LEFT
        cells[top:bottom, column] |= _DOWN
        cells[top + 1 : bottom + 1, column] |= _UP
        ends[node] = (top + bottom) // 2, column
    names = [
        one_line(ids[firsts[node]]) + (f" +{int(merges[node - n, 3]) - 1:,}" if node >= n else "")
        for node in shown
    ]
    room = max(map(printed_width, names)) + 1
    lines = [
        (name + " " * (room - printed_width(name)) + line).rstrip()
        for name, line in zip(names, _LINES[cells].view(f"U{width}")[:, 0].tolist(), strict=True)
    ]
    return "\n".join([*lines, " " * room + "0 " + f"{highest:.3g}".rjust(width - 2)])
