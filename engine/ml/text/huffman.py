"""Huffman's tree, by which a hierarchical softmax reaches common words in few steps."""

import numpy as np
import polars as pl

from ...arrays import Groups, from_arrow, offsets_of
from ...column_functions import column_function
from ...errors import DataError
from ...jit import kernel
from ...labels import Labels
from ...results import Like
from ...strings import texts_of


def paths_of(counts: np.ndarray) -> Groups:
    """Each word's steps from its leaf to the root. A step is 2 · node + the bit that it takes.

    The root is node 0, and the heavier child takes 1.
    """
    order = np.argsort(counts, kind="stable")
    weights = np.concatenate([counts[order], np.zeros(len(counts) - 1)])
    parents, depths = np.zeros((2, len(weights)), np.int64)
    _join(weights, parents, depths)
    leaves = np.empty_like(order)
    leaves[order] = np.arange(len(order))
    offsets = offsets_of(depths[leaves])
    steps = np.empty(offsets[-1], np.int32)
    _trace(leaves, parents, offsets, steps)
    return Groups(steps, offsets)


@kernel
def _join(weights: np.ndarray, parents: np.ndarray, depths: np.ndarray) -> None:
    """The leaves ascend, and so do the nodes that follow them. A parent is 2 · its place + bit."""
    leaves = (len(weights) + 1) // 2
    leaf, node = 0, leaves
    for parent in range(leaves, len(weights)):
        for bit in range(2):
            takes_leaf = leaf < leaves and (node == parent or weights[leaf] <= weights[node])
            child = leaf if takes_leaf else node
            leaf, node = leaf + takes_leaf, node + (not takes_leaf)
            parents[child] = 2 * parent + bit
            weights[parent] += weights[child]
    for child in range(len(weights) - 2, -1, -1):
        depths[child] = depths[parents[child] >> 1] + 1


@kernel
def _trace(leaves: np.ndarray, parents: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for word in range(len(leaves)):
        node = leaves[word]
        for step in range(offsets[word], offsets[word + 1]):
            bit, node = parents[node] & 1, parents[node] >> 1
            out[step] = 2 * (len(parents) - 1 - node) + bit


@column_function([{"word": Like("word"), "count": float, "code": str}], "there are no words")
def huffman_codes(word: Labels, count: np.ndarray | None = None) -> pl.DataFrame | None:
    """The Huffman code of each distinct word, in which the heavier branch takes 1.

    Each row counts once, or `count` times. These are the paths of word2vec's hierarchical softmax.

    Example:
        SELECT unnest(huffman_codes(sym, volume), recursive := true) FROM daily
    """
    if count is not None and ((count < 0).any() or np.isinf(count).any()):
        raise DataError("huffman_codes: a count is negative or infinite")
    if word.codes.min(initial=0) < 0 or (count is not None and np.isnan(count).any()):
        rows = np.flatnonzero((word.codes >= 0) & (count is None or ~np.isnan(count)))
        word, count = word.take(rows), None if count is None else count[rows]
    if not len(word.codes):
        return None
    steps, offsets = paths_of(counts := np.bincount(word.codes, count).astype(float))
    # A code starts at the root. Turning all the steps round turns the words round too.
    bits = (steps[::-1].astype(np.uint8) & 1) | ord("0")
    texts = from_arrow(texts_of(offsets[-1] - offsets[::-1], bits))[np.arange(len(counts))[::-1]]
    return pl.DataFrame(
        [word.values.alias("word"), pl.Series("count", counts), texts.alias("code")]
    )
