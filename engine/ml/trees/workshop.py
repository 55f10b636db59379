"""Setting up a grower for some groups, running it, and collecting its trees."""

import ctypes
from collections.abc import Callable
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from ...arrays import read_only
from ...errors import DataError, Error
from ...jit import Callback, kernel
from ...limits import afford
from ...memory import address_of, doubles, free, invoke
from ...numerics import unit_scale
from ..training import Training
from . import records
from .bins import MOST_BINS, Bins, binned
from .grower import grow, must_end
from .kept import BYTE_CODES, ROWS_FOR_A_HISTOGRAM, fill, histogram_bytes
from .machine import dtype_of, new_record
from .medians import deviations
from .partition import SPARE_ENTRIES, divide, scatter, sift
from .presorted import FEWEST_LEVELS, MOST_KEYS, MOST_SORTED_ROWS, SORTED_ROWS, search_sorted
from .records import ABSOLUTE, BEST, EACH, NEWTON, SQUARES, Bench, Grower, grower_at, widened
from .search import examine, judge
from .stored import RECORDS, Trees
from .subsets import arrange

UNLIMITED = 2**31 - 1
_HISTOGRAM_BYTES = 1 << 28
_ASCENDING = np.arange(BYTE_CODES, dtype=np.uint16)


class Plan(NamedTuple):
    """How each tree is grown. `Grower` has the same fields."""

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
        narrow[:-8] = bins.by_row.ravel()[: len(narrow) - 8]
        return cls(rows, groups, method, bins, narrow, _fields(rows, plan, method, bins))


def _fields(rows: Training, plan: Plan, method: Method, bins: Bins) -> dict[str, Any]:
    """Those of a `Grower` that do not depend on the thread or the group."""
    is_newton, has_categories = plan.criterion == NEWTON, bool(rows.categories.any())
    has_nulls = bool(bins.has_nulls.any())
    outputs = rows.classes if rows.classes > 2 and not is_newton else 1
    # Weights stand in for counts of rows if they are the same, or if no limit can be reached.
    is_weighted = (rows.is_weighted or method.is_boosted) and not is_newton
    counts_rows = outputs > 1 or (is_weighted and (plan.min_leaf > 1 or has_nulls))
    is_plain = plan.criterion in (SQUARES, NEWTON) and plan.number_rule == BEST
    is_plain &= not (counts_rows or plan.by_ratio)
    can_sort = is_plain and not (is_newton or has_categories) and plan.features_tried >= rows.width
    can_sort &= plan.max_leaves == UNLIMITED and plan.max_depth >= FEWEST_LEVELS
    most_sorted = min(bins.by_row.shape[1], MOST_SORTED_ROWS, MOST_KEYS // rows.width) * can_sort
    callbacks = {
        "grow": grow,
        "examine": examine,
        "fill": is_newton and fill,
        "search_sorted": can_sort and search_sorted,
        "sift": sift,
        "scatter": scatter,
        "judge": (has_categories or has_nulls or not is_plain) and judge,
        "divide": (has_categories or has_nulls or plan.number_rule == EACH) and divide,
        "arrange": has_categories and arrange,
        "deviations": plan.criterion == ABSOLUTE and deviations,
    }
    return {
        **{name: value for name, value in plan._asdict().items() if name != "bins"},
        **{name: callback.address for name, callback in callbacks.items() if callback},
        "scale": 0.5 if is_newton else 2.0 if rows.classes and outputs == 1 else 1.0,
        "classes": rows.classes,
        "outputs": outputs,
        "lanes": outputs + 1 + counts_rows,
        "is_plain": is_plain,
        "is_best_first": plan.max_leaves < UNLIMITED,
        "features_tried": min(plan.features_tried, rows.width),
        "min_leaf": 0 if is_weighted and not counts_rows else plan.min_leaf,
        "key_count": most_sorted * rows.width,
        "width": rows.width,
        "categories": rows.categories,
        "has_wide_features": bins.sizes.max() >= BYTE_CODES,
        "histogram_bytes": histogram_bytes(rows.width),
        "ascending": _ASCENDING,
        "column_length": bins.by_column.shape[2],
    }


class Workshop:
    """A `Grower` and all that it points to."""

    def __init__(
        self, batch: Batch, team: np.ndarray, members: int, stop: np.ndarray, counter: np.ndarray
    ) -> None:
        self.batch, self.stop, self.bytes, self._kept = batch, stop, 0, list[np.ndarray]()
        fields, slots = batch.fields, batch.bins.slots
        count, width, lanes = fields["column_length"], fields["width"], fields["lanes"]
        # Vectors read and write past the last code.
        codes, histograms = int((slots[1:] - slots[:-1]).max()) + 128, 0
        leaves = min(fields["max_leaves"], 2 ** min(fields["max_depth"], 31), count)
        # For each class: the bins, the nodes that could tell the classes apart, and boosted rows.
        each = (
            codes * members
            + 8 * min(leaves, fields["classes"])
            + 3 * count * batch.method.is_boosted
        )
        afford(8 * each * fields["classes"], f"{fields['classes']:,} classes", "use a regressor")
        if fields["criterion"] == NEWTON:
            most = min(leaves, count // ROWS_FOR_A_HISTOGRAM) + 1
            histograms = min(most, _HISTOGRAM_BYTES // fields["histogram_bytes"])
        bench = {"sums": 8 * codes * lanes, "seen": codes, "keys": 8 * codes}
        bench |= {"order": 2 * codes, "codes": 2 * (count + codes)}
        bench |= dict.fromkeys(["known", "left", "right"], 8 * lanes)
        benches = [self._room(np.zeros, bench) for _ in range(members)]
        self._benches = np.array(
            [[each[name] for name in Bench.__annotations__] for each in benches]
        )
        room: dict[str, Any] = dict.fromkeys(["examples", "pairs"], 16 * (count + 4))
        room |= dict.fromkeys(["lefts", "rights"], 8 * count)
        keys = fields["key_count"]
        room |= dict.fromkeys(["numbered", "numbered_pairs"], 16 * keys // width)
        room |= {
            "keys": 8 * keys + 8,
            "running": 16 * keys,
            "gains": 8 * keys + 16,
            "sides": keys // width,
        }
        room |= {
            "task_counts": 8 * (count // records.TASK_ROWS + 2),
            "branch_of": 2 * codes,
            "shuffled": 4 * width,
            "choices": records.CHOICE_BYTES * width,
            "totals": 8 * lanes,
            "histograms": fields["histogram_bytes"] * histograms,
            "partial_histograms": fields["histogram_bytes"] * (members - 1) * (histograms > 0),
            "free_histograms": 8 * histograms,
        }
        shared = {"benches": self._benches, "members": members, "team": members > 1 and team}
        shared |= {"stop": stop, "progress": counter}
        self._grower = new_record(
            Grower, **fields, **self._room(np.empty, room), **shared, histogram_count=histograms
        )

    def _room(self, make: Callable[..., np.ndarray], sizes: dict[str, int]) -> dict[str, int]:
        """An address for each of so many bytes. Each starts a cache line, and has one before it."""
        block = make(sum(sizes.values()) + 128 * len(sizes) + 128, np.uint8)
        self._kept.append(block)
        address, addresses = block.ctypes.data, {}
        for name, size in sizes.items():
            addresses[name] = (address + 127) // 64 * 64
            address = addresses[name] + size
        return addresses

    def run(self, first: int, last: int) -> list[Trees]:
        """Those rounds of each group."""
        batch, grower = self.batch, self._grower.ctypes.data
        rows, ends = batch.rows, np.zeros(len(batch.groups) + 1, np.int64)
        job = batch.method.fit.address, batch.method.settings.ctypes.data, first, last
        data = rows.features, rows.target, rows.weights, read_only(rows.offsets), batch.groups
        try:
            _run(grower, *job, *data, batch.narrow, *batch.bins, ends)
            if self.stop[0]:
                raise Error("interrupted")
            if self._grower["is_out_of_memory"]:
                raise DataError(f"{batch.method.name} ran out of memory")
            whole = self._copied()
        finally:
            _release(grower)
        self.bytes = whole.bytes
        return [whole] if len(ends) == 2 else list(starmap(whole.between, pairwise(ends.tolist())))

    def _copied(self) -> Trees:
        g = dict(zip(dtype_of(Grower).names or (), self._grower.item(0), strict=True))
        nodes = g["node_count"]
        lengths = {
            "splits": nodes,
            "notes": nodes,
            "routes": g["route_count"],
            "starts": g["trees"] + 1,
        }
        arrays = {
            name: np.empty((lengths[name], dtype_of(record).itemsize // 8), np.int64)
            for name, record in RECORDS.items()
        } | {"values": np.empty((nodes, g["outputs"]))}
        for name, array in arrays.items():
            ctypes.memmove(array.ctypes.data, g[name], array.nbytes)
        return Trees(**arrays)


@kernel
def _run(
    grower: int,
    fit: int,
    settings: int,
    first: int,
    last: int,
    features: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    groups: np.ndarray,
    narrow: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    sizes: np.ndarray,
    slots: np.ndarray,
    edges: np.ndarray,
    has_nulls: np.ndarray,
    ends: np.ndarray,
) -> None:
    g = grower_at(grower, 0)
    g.slots = address_of(slots)
    g.entries = widened(g, g.entries, 8 * (g.column_length + SPARE_ENTRIES))
    for i in range(len(groups)):
        if must_end(g):
            return
        start, end = int(offsets[groups[i]]), int(offsets[groups[i] + 1])
        g.rows, g.features = end - start, address_of(features) + 8 * g.width * start
        g.target, g.weights = address_of(target) + 8 * start, address_of(weights) + 8 * start
        g.by_row = address_of(by_row) + i * by_row.strides[0]
        g.bytes_by_row = address_of(narrow) + i * g.column_length * g.width
        g.by_column = address_of(by_column) + i * by_row.strides[0]
        g.sizes = address_of(sizes) + 8 * i * g.width
        g.edges = address_of(edges) + i * edges.strides[0]
        largest, can_sort = SORTED_ROWS, True
        for j in range(g.width):
            largest, can_sort = max(largest, 2 * int(sizes[i, j])), can_sort and not has_nulls[i, j]
        g.sorted_rows = min(largest, g.key_count // g.width) * can_sort
        # Gains multiply three weights, which must neither overflow nor vanish.
        scale, examples = unit_scale(weights, start, end), doubles(g.examples)
        scale = 1.0 if 1e-6 < scale < 1e6 else scale
        for row in range(g.rows):
            examples[2 * row] = doubles(g.weights)[row] * scale
            examples[2 * row + 1] = doubles(g.target)[row]
        invoke(fit, (grower, settings, groups[i], first, last))
        ends[i + 1] = g.trees


@kernel
def _release(grower: int) -> None:
    g = grower_at(grower, 0)
    for address in (
        g.entries,
        g.nodes,
        g.frontier,
        g.splits,
        g.notes,
        g.values,
        g.routes,
        g.starts,
    ):
        free(address and address - records.HEADER_BYTES)
    g.entries = g.nodes = g.frontier = g.splits = g.notes = g.values = g.routes = g.starts = 0
    g.trees = g.node_count = g.route_count = 0
