"""How trees are to be grown, and groups of rows that are ready for it."""

from typing import Any, NamedTuple

import numpy as np

from ...errors import DataError
from ...jit import Callback
from ..training import Training
from .bins import MOST_BINS, Bins, binned
from .grower import grow
from .kept import BYTE_CODES, fill, histogram_bytes
from .medians import deviations
from .partition import divide, scatter, sift
from .presorted import FEWEST_LEVELS, MOST_KEYS, MOST_SORTED_ROWS, search_sorted
from .random_cuts import examine_at_random, sum_upwards
from .records import ABSOLUTE, BEST, EACH, NEWTON, RANDOM, SQUARES
from .search import examine, judge
from .subsets import arrange

UNLIMITED = 2**31 - 1
_ASCENDING = np.arange(BYTE_CODES, dtype=np.uint16)


class Plan(NamedTuple):
    """How each tree is grown. `Grower` has the same fields, but for the last."""

    criterion: int = SQUARES
    number_rule: int = BEST
    category_rule: int = BEST
    by_ratio: bool = False
    features_tried: int = UNLIMITED
    max_depth: int = UNLIMITED
    max_leaves: int = UNLIMITED
    min_split: float = 2
    min_leaf: float = 1
    min_gain: float = 0.0
    penalty: float = 0.0
    seed: int = 0
    bins: int | None = None


class Method(NamedTuple):
    """`fit(grower, settings, group, first, last)` grows those of a group's `rounds`."""

    name: str
    fit: Callback
    settings: np.ndarray
    rounds: int
    # Whether a round needs those before it, and changes the weights of the rows.
    is_boosted: bool = False


class Batch(NamedTuple):
    """Some groups, ready for any number of threads to grow trees on."""

    rows: Training
    groups: np.ndarray
    method: Method
    bins: Bins
    # For boosting, the low byte of each code, and a spare word.
    narrow: np.ndarray
    fields: dict[str, Any]

    @classmethod
    def of(
        cls, rows: Training, groups: np.ndarray, plan: Plan, method: Method, threads: int
    ) -> "Batch":
        bins = binned(rows, groups, MOST_BINS if plan.number_rule == EACH else plan.bins, threads)
        if plan.number_rule == EACH and bins.sizes.max() == MOST_BINS:
            problem = f"a feature has {MOST_BINS:,} values or more, and ID3 would branch on each"
            raise DataError(f"{method.name}: {problem}. Use C4.5, which cuts numbers in two")
        narrow = np.empty(bins.by_row.size * (plan.criterion == NEWTON) + 8, np.uint8)
        if plan.criterion == NEWTON:
            narrow[:-8] = bins.by_row.ravel()
        return cls(rows, groups, method, bins, narrow, _fields(rows, plan, method, bins))


def _fields(rows: Training, plan: Plan, method: Method, bins: Bins) -> dict[str, Any]:
    """Those of a `Grower` that do not depend on the thread or the group."""
    is_newton, has_categories = plan.criterion == NEWTON, any(rows.categories.tolist())
    has_nulls = bool(np.count_nonzero(bins.has_nulls))
    outputs = rows.classes if rows.classes > 2 and not is_newton else 1
    # Weights stand in for counts of rows if they are the same, or if no limit can be reached.
    is_weighted = (rows.is_weighted or method.is_boosted) and not is_newton
    counts_rows = outputs > 1 or (is_weighted and (plan.min_leaf > 1 or has_nulls))
    is_plain = plan.criterion in (SQUARES, NEWTON) and plan.number_rule == BEST
    is_plain &= not (counts_rows or plan.by_ratio)
    can_sort = is_plain and not (is_newton or has_categories) and plan.features_tried >= rows.width
    can_sort &= plan.max_leaves == UNLIMITED and plan.max_depth >= FEWEST_LEVELS
    most_sorted = min(bins.by_row.shape[1], MOST_SORTED_ROWS, MOST_KEYS // rows.width) * can_sort
    is_cut_once = plan.number_rule == RANDOM and not (has_categories or has_nulls)
    callbacks = {
        "grow": grow,
        "examine": examine_at_random if is_cut_once else examine,
        "fill": is_newton and fill,
        "search_sorted": can_sort and search_sorted,
        "sum_upwards": is_cut_once and sum_upwards,
        "sift": sift,
        "scatter": scatter,
        "judge": (has_categories or has_nulls or not (is_plain or is_cut_once)) and judge,
        "divide": (has_categories or has_nulls or plan.number_rule == EACH) and divide,
        "arrange": has_categories and arrange,
        "deviations": plan.criterion == ABSOLUTE and deviations,
    }
    return {
        **dict(zip(Plan._fields[:-1], plan[:-1], strict=True)),
        **{name: callback.address for name, callback in callbacks.items() if callback},
        "scale": 0.5 if is_newton else 2.0 if rows.classes and outputs == 1 else 1.0,
        "classes": rows.classes,
        "outputs": outputs,
        "lanes": outputs + 1 + counts_rows,
        "is_plain": is_plain,
        "is_weighted": is_weighted,
        "is_best_first": plan.max_leaves < UNLIMITED,
        "features_tried": min(plan.features_tried, rows.width),
        "min_leaf": 0 if is_weighted and not counts_rows else plan.min_leaf,
        "most_sorted_rows": most_sorted,
        "width": rows.width,
        "categories": rows.categories,
        "has_wide_features": is_newton and int(bins.sizes.max()) >= BYTE_CODES,
        "histogram_bytes": histogram_bytes(rows.width),
        "ascending": _ASCENDING,
        "column_length": bins.by_column.shape[2],
    }
