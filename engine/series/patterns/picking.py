"""Taking the best windows one after another, each at a distance from those before it."""

import math

import numpy as np

from ...arrays import Groups, offsets_of
from ...jit import kernel, part
from ...parallel import over_groups, stop_flag
from ...places import Keyed
from .windows import range_of

# The score of a window that cannot be picked, and of one that can only be another's partner.
EXCLUDED, _PASSED_OVER = -math.inf, -1e300
# The rows under each leaf of the tournament.
_LEAF = 64


def best_windows(
    x: Keyed,
    scores: np.ndarray,
    k: int,
    exclusion: int,
    least: float = _PASSED_OVER / 2,
    partners: np.ndarray | None = None,
) -> Groups:
    """The starts of each group's `k` highest scores of `least` or more, and the groups' offsets.

    No two start within `exclusion` rows, and neither do their `partners`. The earliest of equal
    scores wins. This overwrites `scores`.
    """
    rows, stop = x.offsets[x.groups], stop_flag()
    room = offsets_of(np.minimum(np.diff(rows) // (exclusion + 1) + np.diff(x.groups), k))
    starts = np.full(room[-1], -1)
    paired = np.empty(0, np.int64) if partners is None else partners
    rules = exclusion, max(least, _PASSED_OVER / 2), paired
    over_groups(
        lambda a, b: _pick(scores, x.offsets, rows, a, b, *rules, starts, room, stop), rows, 2, stop
    )
    return kept(starts >= 0, starts, room)


def kept(keep: np.ndarray, values: np.ndarray, offsets: np.ndarray) -> Groups:
    return Groups(values[keep], offsets_of(keep)[offsets])


@kernel
def _pick(
    scores: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    first: int,
    last: int,
    exclusion: int,
    least: float,
    partners: np.ndarray,
    out: np.ndarray,
    room: np.ndarray,
    stop: np.ndarray,
) -> None:
    for group in range(first, last):
        start, end, place = rows[group], rows[group + 1], room[group]
        if start == end:
            continue
        # Each node holds the best row below it. The leaves are the second half, and 1 is the root.
        tree = np.empty(2 * ((end - start + _LEAF - 1) // _LEAF), np.int64)
        _replay(tree, scores, start, end, start, end)
        while place < room[group + 1] and scores[tree[1]] >= least and not stop[0]:
            best = int(tree[1])
            partner = partners[best] if len(partners) else best
            if scores[partner] == EXCLUDED:
                scores[best] = _PASSED_OVER
                _replay(tree, scores, start, end, best, best + 1)
                continue
            out[place], place = best, place + 1
            series = range_of(offsets, best)
            for row in (best, partner):
                low = max(row - exclusion, offsets[series])
                high = min(row + exclusion + 1, offsets[series + 1])
                for near in range(low, high):
                    scores[near] = EXCLUDED
                _replay(tree, scores, start, end, low, high)


@part
def _replay(
    tree: np.ndarray, scores: np.ndarray, start: int, end: int, low: int, high: int
) -> None:
    """After the scores from `low` up to `high` have changed."""
    leaves = len(tree) // 2
    first, last = (low - start) // _LEAF, (high - 1 - start) // _LEAF
    for leaf in range(first, last + 1):
        best = start + leaf * _LEAF
        highest = scores[best]
        for row in range(np.uint64(best), np.uint64(min(best + _LEAF, end))):
            if scores[row] > highest:
                best, highest = np.int64(row), scores[row]
        tree[leaves + leaf] = best
    if last - first + 1 == leaves:
        for node in range(leaves - 1, 0, -1):
            _play(tree, scores, node)
        return
    for leaf in range(first, last + 1):
        node = (leaves + leaf) // 2
        while node:
            _play(tree, scores, node)
            node //= 2


@part
def _play(tree: np.ndarray, scores: np.ndarray, node: int) -> None:
    a, b = min(tree[2 * node], tree[2 * node + 1]), max(tree[2 * node], tree[2 * node + 1])
    tree[node] = b if scores[b] > scores[a] else a
