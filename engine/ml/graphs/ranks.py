"""PageRank: how often a random walk over a graph is at each node."""

import math
from typing import Any, Literal

import numpy as np
import polars as pl

from ...arrays import recycled
from ...column_functions import column_function
from ...errors import DataError, Error, OptionError
from ...jit import inlined_part, kernel
from ...labels import Labels
from ...limits import afford
from ...memory import address_of, prefetch, words
from ...options import Level, NonNegative, Share
from ...parallel import over_groups, stop_flag
from ...progress import progress
from ...results import Like
from ..listed import Listed, places_listed
from .links import AHEAD, TARGET_MASK, WHOLE, Links

_NODE = Like("source", "target")
_UNDEFINED = "there are no nodes, or none of them is a place to restart"
# The dense methods go to BLAS and LAPACK, which Ctrl-C cannot stop.
_MOST_DENSE_NODES = 10_000
# Beyond these, their rounding would put equal ranks in an order of its own.
_DENSE_DECIMALS = 15


@column_function([{"node": _NODE, "rank": float}], _UNDEFINED)
def pagerank(
    source: Labels,
    target: Labels,
    weight: np.ndarray | None = None,
    *,
    damping: Share = 0.85,
    restart: Listed = None,
    restart_weights: tuple[NonNegative, ...] | None = None,
    method: Literal["sparse", "dense", "direct"] = "sparse",
    tolerance: Level = 1e-10,
) -> pl.DataFrame | None:
    """The PageRank of each node of a directed graph, highest first. The ranks add up to 1.

    A walk follows an edge with the chance `damping`, and picks it by weight. Otherwise, or if no
    edge leaves its node, it restarts: at any node, or at one of those in `restart`. Repeated edges
    add up. A row with a NULL or a weight of 0 is no edge, but its ends are nodes. `sparse` and
    `dense` step until the ranks move by less than `tolerance` in all, and `direct` solves for them.

    Example:
        SELECT unnest(pagerank(best, next_best), recursive := true) FROM (
            SELECT arg_max(sym, close / open) AS best, lead(best) OVER (ORDER BY date) AS next_best
            FROM daily GROUP BY date
        )
    """
    if damping == 1:
        raise OptionError("pagerank: damping must be below 1, or the ranks may never settle")
    links = Links.of(source, target, weight, "pagerank")
    if (restarts := _restarts(links.nodes, restart, restart_weights, "pagerank")) is None:
        return None
    if method == "sparse":
        ranks = _settled(_SparseWalk(links, restarts, damping), damping, tolerance)
    else:
        _check_dense(links, 24, f"pagerank by the method {method!r}", "use method := 'sparse'")
        matrix = links.matrix(damping, restarts, (1 - damping) * restarts * (method == "dense"))
        if method == "dense":
            ranks = _settled(_DenseWalk(matrix, restarts), damping, tolerance)
        else:
            matrix.flat[:: len(matrix) + 1] -= 1
            ranks = np.linalg.solve(matrix.T, (damping - 1) * restarts)
        ranks = np.abs(ranks).round(_DENSE_DECIMALS)
    order = _highest_first(ranks)
    return pl.DataFrame({"node": links.nodes[order], "rank": ranks[order]})


@column_function([{"source": _NODE, "target": _NODE, "chance": float}], _UNDEFINED)
def google_matrix(
    source: Labels,
    target: Labels,
    weight: np.ndarray | None = None,
    *,
    damping: Share = 0.85,
    restart: Listed = None,
    restart_weights: tuple[NonNegative, ...] | None = None,
) -> pl.DataFrame | None:
    """The chance that the walk of `pagerank` steps from each node to each node, in order.

    Example:
        SELECT unnest(google_matrix(month(date), month(date + 20)), recursive := true) FROM daily
    """
    links = Links.of(source, target, weight, "google_matrix")
    if (restarts := _restarts(links.nodes, restart, restart_weights, "google_matrix")) is None:
        return None
    _check_dense(links, 100, "google_matrix", "take part of the graph. pagerank needs no matrix")
    matrix = links.matrix(damping, restarts, (1 - damping) * restarts)
    sources, targets = _every_pair(links.nodes)
    return pl.DataFrame({"source": sources, "target": targets, "chance": matrix.ravel()})


def _every_pair(nodes: pl.Series) -> list[pl.Series]:
    is_plain = nodes.dtype in (pl.Int32, pl.Int64)  # Repeating them beats looking them up.
    ids = nodes.to_numpy() if is_plain else np.arange(len(nodes), dtype=np.uint32)
    sides = [recycled((len(ids), len(ids)), ids.dtype) for _ in range(2)]
    sides[0][:], sides[1][:] = ids[:, None], ids
    return [pl.Series(side.ravel()) if is_plain else nodes[side.ravel()] for side in sides]


def _restarts(
    nodes: pl.Series, listed: Any, weights: tuple[float, ...] | None, owner: str
) -> np.ndarray | None:
    """The chance of restarting at each node. Those listed that are not in the graph get none."""
    if listed is None and weights is not None:
        raise OptionError(f"{owner}: restart_weights needs restart, the nodes that it weighs")
    if not len(nodes):
        return None
    if listed is None:
        return np.full(len(nodes), 1 / len(nodes))
    places = places_listed(nodes, listed, f"{owner}: restart")
    shares = np.ones(len(places)) if weights is None else np.array(weights)
    if len(shares) != len(places):
        counts = f"{len(shares)} restart_weights for {len(places)} nodes in restart"
        raise OptionError(f"{owner}: there are {counts}")
    places, shares = places[places >= 0], shares[places >= 0]
    if not shares.any():
        return None
    chances = np.bincount(places, shares / shares.max(), len(nodes))
    return chances / chances.sum()


def _highest_first(ranks: np.ndarray) -> np.ndarray:
    """A stable argsort. Sorting plain words is far faster, and leaves it little to do."""
    bits = len(ranks).bit_length()
    rough = np.sort(~ranks.view(np.int64) >> bits << bits | np.arange(len(ranks))) & 2**bits - 1
    return rough[np.argsort(-ranks[rough], kind="stable")]


def _check_dense(links: Links, bytes_per_cell: int, job: str, advice: str) -> None:
    size = len(links.nodes)
    needs = bytes_per_cell * size**2
    if size > _MOST_DENSE_NODES:
        limit = f"takes up to {_MOST_DENSE_NODES:,} nodes"
        raise DataError(
            f"{job} {limit}, and {size:,} would need {needs / 2**30:,.1f} GiB: {advice}"
        )
    afford(needs, f"{job} on {size:,} nodes", advice)


class _DenseWalk:
    def __init__(self, matrix: np.ndarray, restarts: np.ndarray) -> None:
        self._matrix, self.ranks = matrix, restarts

    def step(self) -> float:
        before, self.ranks = self.ranks, self.ranks @ self._matrix
        return np.abs(self.ranks - before).sum()


class _SparseWalk:
    def __init__(self, links: Links, restarts: np.ndarray, damping: float) -> None:
        self._links, self._restarts, self._damping = links, restarts, damping
        self.ranks = np.zeros(len(restarts))
        # What each node sends down an edge of weight 1, in this step and in the next.
        self._sent, self._next = np.zeros((2, len(restarts)), np.int64)
        # For each block: how far its ranks moved, and how much they pass on by edges.
        self._sums = np.zeros((2, len(links.blocks) - 1))
        # The first ranks are the restarts, which a step along no edges gives.
        self._restarting, self._blocks = 1.0, np.zeros_like(links.blocks)
        self.step()
        self._blocks = links.blocks

    def step(self) -> float:
        over_groups(self._step_blocks, self._blocks, 2)
        self._sent, self._next = self._next, self._sent
        moved, passed = self._sums.sum(axis=1).tolist()
        self._restarting = max(1 - self._damping * passed, 0.0)
        return moved

    def _step_blocks(self, first: int, last: int) -> None:
        links = self._links
        graph = links.edges, links.weights, links.outflows, self._blocks, links.bits
        walk = self._damping, self._restarting, self._restarts, self._sent
        _step(*graph, *walk, first, last, self.ranks, self._next, self._sums)


def _settled(walk: _SparseWalk | _DenseWalk, damping: float, tolerance: float) -> np.ndarray:
    # Each step moves at most `damping` times as far as the last, so after these only rounding does.
    steps = 2 + int((math.log(max(tolerance, 1e-18) / 2) / math.log(damping)) if damping else 0)
    stop = stop_flag()
    with progress("pagerank", steps) as done:
        while done[0] < steps and walk.step() >= tolerance:
            done[0] += 1
            if stop[0]:
                raise Error("interrupted")
    return walk.ranks


@kernel
def _step(
    edges: np.ndarray,
    weights: np.ndarray,
    outflows: np.ndarray,
    blocks: np.ndarray,
    bits: int,
    damping: float,
    restarting: float,
    restarts: np.ndarray,
    sent: np.ndarray,
    first: int,
    last: int,
    ranks: np.ndarray,
    to_send: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Some blocks' new ranks. Their inflows are gathered in `to_send`, which they then become."""
    for block in range(first, last):
        nodes = range(np.uint64(block << bits), np.uint64(min((block + 1) << bits, len(ranks))))
        for node in nodes:
            to_send[node] = 0
        start, stop = np.uint64(blocks[block]), np.uint64(blocks[block + 1])
        if len(weights):
            for i in range(start, stop):
                amount = int(_sent_down(edges, i, sent) * weights[i])
                to_send[np.uint64(edges[i] & TARGET_MASK)] += amount
        else:
            for i in range(start, stop):
                to_send[np.uint64(edges[i] & TARGET_MASK)] += _sent_down(edges, i, sent)
        moved = passed = 0.0
        for node in nodes:
            rank = damping / WHOLE * to_send[node] + restarting * restarts[node]
            moved += abs(rank - ranks[node])
            # An outflow is 0, or 1 or more.
            passed += rank * min(outflows[node], 1.0)
            ranks[node], to_send[node] = rank, int(rank * WHOLE / max(outflows[node], 1.0))
        sums[0, block], sums[1, block] = moved, passed


@inlined_part
def _sent_down(edges: np.ndarray, i: int, sent: np.ndarray) -> int:
    prefetch(address_of(sent) + 8 * (words(address_of(edges) + 8 * AHEAD)[i] >> 32))
    return sent[np.uint64(edges[i] >> 32)]
