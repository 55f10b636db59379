"""Association rules: the ways to split a frequent itemset so that one side foretells the other."""

import threading
from typing import Any

import numpy as np
import polars as pl

from ...arrays import offsets_of
from ...column_functions import column_function
from ...errors import Error
from ...labels import Labels
from ...options import NonNegative, Share
from ...parallel import new_stop_flag, parallel_map, stop_flag
from ...results import Like
from ..listed import Listed, places_listed
from .findings import MOST_ROWS, Budget, Length, MostRows, joined
from .itemsets import UNDEFINED, Itemsets

_SIDES = dict.fromkeys(["antecedent", "consequent"], [Like("item")])  # noqa: RUF024
_MEASURES = {"count": int, "support": float, "confidence": float, "lift": float}
_SPLITS_AT_ONCE = 2**19
_ADVICE = "raise min_support or min_confidence, or lower max_length or max_consequent"


@column_function([_SIDES | _MEASURES], UNDEFINED)
def association_rules(
    basket: Labels,
    item: Labels,
    *,
    min_support: Share = 0.01,
    min_confidence: Share = 0.5,
    min_lift: NonNegative = 0.0,
    antecedent: Listed = None,
    consequent: Listed = None,
    max_length: Length = None,
    max_consequent: Length = None,
    max_rows: MostRows = MOST_ROWS,
) -> pl.DataFrame | None:
    """Rules that baskets with some items (the antecedent) also hold others, by falling lift.

    Support is the share of baskets that hold both sides. Confidence is that share among those with
    the antecedent, and lift is confidence over the consequent's support. `antecedent` and
    `consequent` name items that the side must all hold. `max_length` limits the items of a rule,
    and `max_consequent` those of its consequent. Rows are read as by `frequent_itemsets`.

    Example:
        SELECT unnest(
            association_rules(date, sym, min_support := 0.35, consequent := 'KO'), recursive := true
        ) FROM daily WHERE close > open
    """
    if not len(basket.values):
        return None
    budget = Budget("association_rules", "itemsets", max_rows)
    found = Itemsets.of(basket, item, min_support, max_length, budget)
    sides = _holds(found, antecedent, "antecedent"), _holds(found, consequent, "consequent")
    budget = budget._replace(things="rules", advice=_ADVICE)
    splitter = _Splitter(found, min_confidence, min_lift, *sides, max_consequent, budget)
    whole, left, right = splitter.rules()
    count, baskets = found.counts[whole], found.baskets
    rules = pl.DataFrame(
        {
            "antecedent": left,
            "consequent": right,
            "count": count,
            "support": count / baskets,
            "confidence": count / found.counts[left],
            "lift": _lift(found, whole, left, right),
        }
    )
    keys, lists = ["lift", "count", *_SIDES], found.lists()
    rules = rules.sort(keys, descending=[True, True, False, False])
    return rules.with_columns(lists.gather(rules[side]).alias(side) for side in _SIDES)


def _holds(found: Itemsets, listed: Any, option: str) -> np.ndarray:
    """Whether each itemset holds all that is listed."""
    if listed is None:
        return np.ones(len(found.counts), np.bool_)
    wanted = np.unique(places_listed(found.items, listed, f"association_rules: {option}"))
    return joined([np.isin(level, wanted).sum(axis=1) for level in found.levels]) == len(wanted)


def _lift(found: Itemsets, whole: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """By one division, so that equal ratios are equal doubles."""
    return found.counts[whole] * found.baskets / (found.counts[left] * found.counts[right])


class _Splitter:
    """Moves items one by one from the antecedent to the consequent, which only lowers confidence.

    Itemsets go by their places in `found`, and the empty one is -1.
    """

    def __init__(
        self,
        found: Itemsets,
        min_confidence: float,
        min_lift: float,
        may_be_left: np.ndarray,
        may_be_right: np.ndarray,
        max_consequent: int | None,
        budget: Budget,
    ) -> None:
        self._found, self._min_confidence, self._min_lift = found, min_confidence, min_lift
        self._may_be_left, self._may_be_right = may_be_left, may_be_right
        self._max_consequent, self._budget = max_consequent or len(found.levels), budget
        self._starts = offsets_of([len(level) for level in found.levels]).tolist()
        self._stop, self._lock, self._rules, self._items = stop_flag(), threading.Lock(), 0, 0
        self._has_failed = new_stop_flag()
        # For each level: each itemset's key, which ascend, and the itemset without each item.
        self._keys: list[np.ndarray] = []
        self._without: list[np.ndarray] = []
        for level in found.levels:
            self._index(level)

    def _key(self, itemset: np.ndarray, item: np.ndarray) -> np.ndarray:
        return itemset.astype(np.int64) * len(self._found.items) + item

    def _with(self, itemset: np.ndarray, length: int, item: np.ndarray) -> np.ndarray:
        """Itemsets of that length, each with an item that is greater than its own."""
        if not length:
            return item
        return self._starts[length] + self._keys[length].searchsorted(self._key(itemset, item))

    def _index(self, level: np.ndarray) -> None:
        length, parents = level.shape[1], np.full(len(level), -1)
        for i in range(length - 1):
            parents = self._with(parents, i, level[:, i])
        without = np.empty(level.shape, np.int32)
        without[:, -1] = parents
        for i in range(length - 1):
            shorter = self._without[-1][parents - self._starts[length - 2], i]
            without[:, i] = self._with(shorter, length - 2, level[:, -1])
        self._keys.append(self._key(parents, level[:, -1]))
        self._without.append(without)

    def rules(self) -> list[np.ndarray]:
        """The itemset of each, its antecedent and its consequent."""
        jobs = []
        for length in range(len(self._found.levels), 1, -1):
            start, end = self._starts[length - 1 : length + 1]
            wanted = np.flatnonzero(self._may_be_left[start:end] & self._may_be_right[start:end])
            step = max(_SPLITS_AT_ONCE >> length, 1)
            jobs += [(length, wanted[i : i + step]) for i in range(0, len(wanted), step)]
        done = parallel_map(lambda job: self._split(*job), jobs, self._has_failed)
        return [joined([part[i] for parts in done for part in parts]) for i in range(3)]

    def _split(self, length: int, rows: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        found, start, parts = self._found, self._starts[length - 1], []
        whole = left = rows + start
        # `moved` is the place within the whole of the item that moved last.
        right = moved = np.full(len(rows), -1)
        for size in range(min(length - 1, self._max_consequent)):
            if self._stop[0]:
                raise Error("interrupted")
            if self._has_failed[0]:
                break
            choices = length - 1 - moved
            origin = np.repeat(np.arange(len(whole)), choices)
            moved = np.arange(len(origin)) - (np.cumsum(choices) - length)[origin]
            rest = length - size - 1
            whole = whole[origin]
            left = self._without[rest][left[origin] - self._starts[rest], moved - size]
            is_sure = found.counts[whole] / found.counts[left] >= self._min_confidence
            kept = np.flatnonzero(is_sure & self._may_be_left[left])
            whole, left, moved = whole[kept], left[kept], moved[kept]
            item = found.levels[length - 1][whole - start, moved]
            right = self._with(right[origin[kept]], size, item)
            fits = self._may_be_right[right] & (_lift(found, whole, left, right) >= self._min_lift)
            parts.append((whole[fits], left[fits], right[fits]))
            self._count(len(parts[-1][0]), length)
        return parts

    def _count(self, rules: int, length: int) -> None:
        with self._lock:
            self._rules += rules
            self._items += rules * length
            self._budget.check(self._rules, self._items)
