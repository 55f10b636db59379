"""Frequent itemsets: those that Apriori finds, by a depth-first search on bitsets (Eclat).

Each itemset grows from its rarest item. The bitsets for that item cover only the baskets that hold
it, and only the items that are frequent among them. So they are short even when the data is sparse.
"""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from ...column_functions import column_function
from ...jit import kernel, part
from ...labels import Labels
from ...memory import address_of, count_bits, words
from ...options import Share
from ...results import Like
from . import findings
from .findings import MOST_ROWS, Budget, Length, MostRows

UNDEFINED = "there are no baskets"
# The words of a candidate, which extends the itemset in hand by an item. Its bitset follows.
_ROW, _ITEM, _COUNT, _BITS = range(4)
# The words of a level of the search: the next candidate to extend, and where they end.
_NEXT, _END = range(2)
_LONGEST_COUNTED = 4096


class Itemsets(NamedTuple):
    """In order of length, and then of their items."""

    items: pl.Series
    baskets: int
    # For each length, a row for each itemset: the places of its items, ascending.
    levels: list[np.ndarray]
    counts: np.ndarray

    @classmethod
    def of(
        cls, basket: Labels, item: Labels, support: float, max_length: int | None, budget: Budget
    ) -> "Itemsets":
        from scipy.sparse import csr_array

        baskets = len(basket.values)
        least = findings.least_count(support, baskets)
        known = (basket.codes | item.codes) >= 0
        cells = basket.codes[known], item.codes[known]
        table = csr_array((np.ones(len(cells[0]), np.bool_), cells), (baskets, len(item.values)))
        counts = np.bincount(table.indices, minlength=len(item.values))
        frequent = np.flatnonzero(counts >= least)
        rarest_first = np.argsort(counts[frequent], kind="stable")
        rows = table[:, frequent[rarest_first]]
        columns = rows.tocsc()
        lists = [x.astype(np.int64) for m in (rows, columns) for x in (m.indices, m.indptr)]
        longest = min(max_length or len(frequent), int(np.diff(rows.indptr).max()))
        grow = partial(_grow, *lists, least, longest, _subsets(longest))
        roots = np.arange(len(frequent))
        tree = findings.grown(grow, roots, counts[frequent[rarest_first]], budget)
        levels = [
            findings.in_order(np.sort(rarest_first.astype(np.int32)[patterns], axis=1), found)
            for patterns, found in findings.levels(tree)
        ]
        counts = findings.joined([found for _, found in levels]).astype(np.int64)
        return cls(item.values[frequent], baskets, [patterns for patterns, _ in levels], counts)

    def lengths(self) -> np.ndarray:
        sizes = np.array([len(level) for level in self.levels], np.int64)
        return np.repeat(np.arange(1, len(sizes) + 1), sizes)

    def lists(self) -> pl.Series:
        return findings.lists_of(self.items.gather(findings.joined(self.levels)), self.lengths())


@column_function([{"items": [Like("item")], "count": int, "support": float}], UNDEFINED)
def frequent_itemsets(
    basket: Labels,
    item: Labels,
    *,
    min_support: Share = 0.01,
    max_length: Length = None,
    max_rows: MostRows = MOST_ROWS,
) -> pl.DataFrame | None:
    """The sets of items that at least `min_support` of the baskets hold, commonest first.

    Each row puts an item in a basket, and a repeat adds nothing. A basket whose items are all NULL
    counts as an empty one. A result of more than `max_rows` is refused.

    Example:
        SELECT unnest(frequent_itemsets(date, sym, min_support := 0.4), recursive := true)
        FROM daily WHERE close > open
    """
    if not len(basket.values):
        return None
    budget = Budget("frequent_itemsets", "itemsets", max_rows)
    found = Itemsets.of(basket, item, min_support, max_length, budget)
    return findings.commonest_first("items", found.lists(), found.counts, found.baskets)


@cache
def _subsets(longest: int) -> np.ndarray:
    """By the length of a frequent itemset, how many it implies: its subsets up to `longest`."""
    counts = [0]
    while len(counts) < _LONGEST_COUNTED and counts[-1] < 2**61:
        counts.append(2 * counts[-1] + 1 - math.comb(len(counts) - 1, longest))
    return np.array(counts)


@kernel
def _grow(
    items: np.ndarray,
    item_offsets: np.ndarray,
    baskets: np.ndarray,
    basket_offsets: np.ndarray,
    least: int,
    longest: int,
    subsets: np.ndarray,
    tree: np.ndarray,
    tally: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Items are numbered rarest first. Each basket lists its `items`, and each item `baskets`."""
    kinds = len(basket_offsets) - 1
    counts, seen = np.zeros(kinds, np.int64), np.empty(kinds + 1, np.int64)
    slots = np.zeros(kinds, np.int64)
    # Any longer itemset has more subsets than the tree has rows.
    deepest = min(longest, 64)
    while longest > 1 and not findings.is_over(tally, stop):
        root = findings.next_root(tally)
        if root >= kinds:
            return
        first, size = basket_offsets[root], basket_offsets[root + 1] - basket_offsets[root]
        met = 0
        for i in range(first, first + size):
            for at in range(item_offsets[baskets[i]], item_offsets[baskets[i] + 1]):
                item = np.uint64(items[np.uint64(at)])
                seen[np.uint64(met)] = item
                met += counts[item] == 0
                counts[item] += 1
        partners = 0
        for i in range(met):
            item = seen[i]
            if item > root and counts[item] >= least:
                seen[partners] = item
                partners += 1
            else:
                counts[item] = 0
        row = findings.reserve(tree, tally, partners, 2)
        if row < 0:
            return
        for i in range(partners):
            findings.record(tree, row + i, root, seen[i], int(counts[seen[i]]))
            counts[seen[i]] = 0
        if longest < 3 or partners < 2:
            continue
        # Partners are no rarer than the root, so a level has about a bit for each row of input.
        width = _BITS + (size + 63) // 64
        stack = np.empty((1 + partners * min(partners, deepest), width), np.int64)
        for i in range(1 + partners):
            for k in range(width):
                stack[i, k] = 0
        for i in range(partners):
            slots[seen[i]] = 1 + i
            stack[1 + i, _ROW], stack[1 + i, _ITEM] = row + i, seen[i]
            stack[1 + i, _COUNT] = tree[row + i, findings.COUNT]
        # Other items have the slot 0, which is never read.
        for i in range(size):
            basket, word, bit = baskets[first + i], np.uint64(_BITS + (i >> 6)), 1 << (i & 63)
            for at in range(np.uint64(item_offsets[basket]), np.uint64(item_offsets[basket + 1])):
                stack[np.uint64(slots[np.uint64(items[at])]), word] |= bit
        for i in range(partners):
            slots[seen[i]] = 0
        _search(stack, partners, least, deepest, subsets, tree, tally, stop)


@part
def _search(
    stack: np.ndarray,
    partners: int,
    least: int,
    longest: int,
    subsets: np.ndarray,
    tree: np.ndarray,
    tally: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Extend each candidate by those after it. The stack starts with the pairs, from its row 1."""
    width, base = stack.shape[1], address_of(stack)
    levels, length = np.empty((longest + 1, 2), np.int64), 2
    levels[2, _NEXT], levels[2, _END] = 1, 1 + partners
    while length >= 2 and not findings.is_over(tally, stop):
        own, end = levels[length, _NEXT], levels[length, _END]
        if own + 1 >= end:
            length -= 1
            continue
        levels[length, _NEXT] += 1
        ours, top, implied = words(base + 8 * width * own), end, length
        for other in range(own + 1, end):
            theirs, both = words(base + 8 * width * other), words(base + 8 * width * top)
            count = 0
            for k in range(_BITS, width):
                count += count_bits(ours[k] & theirs[k])
            if count >= least:
                for k in range(_BITS, width):
                    both[k] = ours[k] & theirs[k]
                both[_ITEM], both[_COUNT] = theirs[_ITEM], count
                # Items that are in all of its baskets can be added together.
                implied += count == ours[_COUNT]
                top += 1
        if top == end:
            continue
        at_least = subsets[min(max(implied, length + 1), len(subsets) - 1)]
        if at_least > len(tree):
            findings.give_up(tally, at_least)
            return
        row = findings.reserve(tree, tally, top - end, length + 1)
        if row < 0:
            return
        for i in range(end, top):
            stack[i, _ROW] = row + i - end
            findings.record(tree, stack[i, _ROW], ours[_ROW], stack[i, _ITEM], stack[i, _COUNT])
        if length + 1 < longest:
            length += 1
            levels[length, _NEXT], levels[length, _END] = end, top
