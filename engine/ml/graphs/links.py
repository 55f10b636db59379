"""A list of edges, laid out for a walk that follows them.

Edges are sorted into tiles, by a block of targets and then a block of sources, so that the nodes of
a tile stay in the cache. Within a tile they keep the order of the rows. That cannot show in a
result, because whatever is added up over edges is added as integers.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from ...arrays import offsets_of, read_only, recycled
from ...budget import thread_count
from ...errors import DataError
from ...jit import kernel
from ...labels import Labels, common_type, held_by
from ...memory import address_of, words
from ...numbering import looked_up
from ...parallel import over_rows, parallel_map

# A chance of 1, as an integer.
WHOLE = 2.0**62
TARGET_MASK = 2**32 - 1
# This many words past the last edge can be read, to fetch sources early.
AHEAD = 48
_HALF_WORD = 2.0**31
_MOST_BLOCKS_BITS, _LEAST_BLOCK_BITS = 6, 10
_EDGES_WORTH_A_THREAD = 200_000


class Links(NamedTuple):
    nodes: pl.Series
    # Each is its source times 2**32, plus its target.
    edges: np.ndarray
    # Each as a share of the heaviest from its source. Empty if all are equal.
    weights: np.ndarray
    # The sum of those that leave each node.
    outflows: np.ndarray
    # Where each tile's edges start. A block has 2**bits nodes.
    tiles: np.ndarray
    bits: int

    @classmethod
    def of(cls, source: Labels, target: Labels, weight: np.ndarray | None, owner: str) -> "Links":
        """A row with a NULL or with a weight of 0 is no edge, but its ends are still nodes."""
        nodes, sources, targets = _numbered(source, target, owner)
        weights = np.empty(0) if weight is None else weight
        if len(bad := weights[(weights < 0) | (weights == np.inf)]):
            raise DataError(f"{owner}: a weight must be finite and not negative, not {bad.min()}")
        bits = max(_LEAST_BLOCK_BITS, (len(nodes) - 1).bit_length() - _MOST_BLOCKS_BITS)
        blocks = -(-len(nodes) >> bits)
        edges, weights, tiles = _tiled(sources, targets, weights, bits, blocks)
        outflows = np.zeros(len(nodes))
        over_rows(
            lambda first, last: _weigh(edges, weights, tiles, bits, blocks, first, last, outflows),
            blocks,
            3 * len(edges) // max(blocks, 1),
        )
        return cls(nodes, edges, weights, outflows, tiles, bits)

    @property
    def blocks(self) -> np.ndarray:
        """Where the edges into each block of nodes start."""
        return self.tiles[:: -(-len(self.nodes) >> self.bits)].copy()

    def matrix(self, damping: float, restarts: np.ndarray, added: np.ndarray) -> np.ndarray:
        """`damping` times the chance of each step, plus a row. A dangling node restarts."""
        out = recycled((len(self.nodes), len(self.nodes)))
        _fill_matrix(self.edges, self.weights, self.outflows, damping, restarts, added, out)
        return out


def _numbered(
    source: Labels, target: Labels, owner: str
) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """The nodes, and each row's two ends among them."""
    what = f"{owner}: source and target"
    dtype = common_type(source.values.dtype, target.values.dtype, what)
    sides = [held_by(dtype, side.values) for side in (source, target)]
    if any(side.has_nulls() for side in sides):
        raise DataError(f"{what} differ in type, and some ids do not fit {dtype}: cast one of them")
    nodes, places = _merged(*sides)
    if len(nodes) >= 2**31:
        raise DataError(f"{owner} takes fewer than {2**31:,} nodes, not {len(nodes):,}")
    sources, targets = (
        side.codes if len(own) == len(nodes) else looked_up(np.append(-1, own), side.codes, -1)
        for side, own in zip((source, target), places, strict=True)
    )
    return nodes, sources, targets


def _merged(first: pl.Series, second: pl.Series) -> tuple[pl.Series, list[np.ndarray]]:
    """The union of two ascending series, and the places in it of each one's values."""
    if first.equals(second):
        return first, [np.arange(len(first))] * 2
    # Integers are numbered afresh in less time than a merge takes.
    if first.dtype.is_integer() or not len(first) or not len(second):
        places, nodes = Labels.of(pl.concat([first, second]), "the nodes")
        return nodes, np.split(places, [len(first)])
    sides = [
        pl.DataFrame({"node": values, "is_second": np.full(len(values), is_second)})
        for values, is_second in [(first, False), (second, True)]
    ]
    nodes, is_second = sides[0].merge_sorted(sides[1], "node")
    is_new = nodes.ne_missing(nodes.shift())
    places, is_second = np.cumsum(is_new.to_numpy()) - 1, is_second.to_numpy()
    return nodes.filter(is_new), [places[~is_second], places[is_second]]


def _tiled(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, bits: int, blocks: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort, in which each thread has some of the rows and its own part of each tile."""
    given = read_only(sources), read_only(targets), read_only(weights), bits, blocks
    parts = min(thread_count(), 1 + len(sources) // _EDGES_WORTH_A_THREAD)
    cuts = [len(sources) * part // parts for part in range(parts + 1)]

    def deal(places: np.ndarray, *out: np.ndarray) -> None:
        parallel_map(lambda i: _deal(*given, cuts[i], cuts[i + 1], places[i], *out), range(parts))

    counts = np.zeros((parts, blocks * blocks), np.int64)
    deal(counts, np.empty(0, np.int64), np.empty(0))
    starts = offsets_of(counts.T.ravel())
    out = (
        np.empty(starts[-1] + AHEAD, np.int64)[:-AHEAD],
        np.empty(starts[-1] if len(weights) else 0),
    )
    deal(starts[:-1].reshape(-1, parts).T.copy(), *out)
    return *out, starts[::parts].copy()


@kernel
def _deal(
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    bits: int,
    blocks: int,
    start: int,
    stop: int,
    places: np.ndarray,
    edges: np.ndarray,
    dealt_weights: np.ndarray,
) -> None:
    """Write each edge at its tile's next place. With no room for `edges`, only count them."""
    for row in range(np.uint64(start), np.uint64(stop)):
        source, target = sources[row], targets[row]
        if (source | target) < 0 or (len(weights) and not weights[row] > 0):
            continue
        tile = np.uint64((target >> bits) * blocks + (source >> bits))
        place = np.uint64(places[tile])
        places[tile] += 1
        if len(edges):
            edges[place] = source << 32 | target
        if len(dealt_weights):
            dealt_weights[place] = weights[row]


@kernel
def _weigh(
    edges: np.ndarray,
    weights: np.ndarray,
    tiles: np.ndarray,
    bits: int,
    blocks: int,
    first: int,
    last: int,
    outflows: np.ndarray,
) -> None:
    """Scale the weights that leave some blocks of sources, and add them up."""
    for block in range(first, last):
        base = block << bits
        size = min(1 << bits, len(outflows) - base) if len(weights) else 0
        heaviest, sums = np.zeros(size), np.zeros((size, 2), np.int64)
        for tile in range(block, blocks * blocks, blocks):
            for edge in range(np.uint64(tiles[tile]), np.uint64(tiles[tile + 1])):
                if size:
                    node = np.uint64((edges[edge] >> 32) - base)
                    heaviest[node] = max(heaviest[node], weights[edge])
                else:
                    outflows[np.uint64(edges[edge] >> 32)] += 1
        for tile in range(block, blocks * blocks if size else 0, blocks):
            for edge in range(np.uint64(tiles[tile]), np.uint64(tiles[tile + 1])):
                node = np.uint64((edges[edge] >> 32) - base)
                weights[edge] /= heaviest[node]
                # In two words, so that a million light edges are not lost beside a heavy one.
                high = int(weights[edge] * _HALF_WORD)
                sums[node, 0] += high
                sums[node, 1] += int((weights[edge] * _HALF_WORD - high) * _HALF_WORD)
        for i in range(size):
            outflows[base + i] = sums[i, 0] / _HALF_WORD + sums[i, 1] / WHOLE


@kernel
def _fill_matrix(
    edges: np.ndarray,
    weights: np.ndarray,
    outflows: np.ndarray,
    damping: float,
    restarts: np.ndarray,
    added: np.ndarray,
    out: np.ndarray,
) -> None:
    size, sums = len(out), words(address_of(out))
    for cell in range(size * size):
        sums[cell] = 0
    for i in range(len(edges)):
        source = edges[i] >> 32
        share = (weights[i] if len(weights) else 1.0) / outflows[source]
        sums[source * size + (edges[i] & TARGET_MASK)] += int(share * WHOLE)
    for source in range(size):
        for target in range(size):
            chance = sums[source * size + target] / WHOLE if outflows[source] else restarts[target]
            out[source, target] = chance * damping + added[target]
