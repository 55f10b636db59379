"""Setting up a grower for some groups, running it, and collecting its trees."""

import ctypes
from collections.abc import Callable
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from ...arrays import read_only, recycled
from ...errors import DataError, Error
from ...jit import kernel
from ...limits import afford
from ...memory import address_of, doubles, free, invoke
from ...numerics import unit_scale
from . import records
from .grower import must_end
from .kept import ROWS_FOR_A_HISTOGRAM
from .machine import dtype_of, new_record
from .partition import SPARE_ENTRIES
from .plans import Batch
from .presorted import SORTED_ROWS
from .records import (
    NEWTON,
    Bench,
    Grower,
    grower_at,
    widened,
)
from .stored import RECORDS, Trees

_HISTOGRAM_BYTES = 1 << 28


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
            name: recycled((lengths[name], dtype_of(record).itemsize // 8), np.int64)
            for name, record in RECORDS.items()
        } | {"values": recycled((nodes, g["outputs"]))}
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
