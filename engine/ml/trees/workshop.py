"""Setting up a grower for some groups, running it, and collecting its trees."""

from itertools import pairwise, starmap

import numpy as np

from ...arrays import read_only, recycled, start_of
from ...errors import DataError, Error
from ...jit import kernel
from ...limits import afford
from ...memory import address_of, copy_bytes, doubles, free, invoke
from ...numerics import unit_scale
from . import records
from .grower import must_end
from .kept import ROWS_FOR_A_HISTOGRAM
from .machine import new_record
from .partition import SPARE_ENTRIES
from .plans import Batch
from .presorted import SORTED_ROWS
from .records import (
    NEWTON,
    Grower,
    grower_at,
    widened,
)
from .rooms import furnished
from .stored import RECORD_WORDS, Trees

_HISTOGRAM_BYTES = 1 << 28


class Workshop:
    """A `Grower` and all that it points to."""

    def __init__(
        self, batch: Batch, team: np.ndarray, members: int, stop: np.ndarray, counter: np.ndarray
    ) -> None:
        self.batch, self.stop, self.bytes = batch, stop, 0
        fields, codes = batch.fields, batch.bins.most_codes
        count, histograms = fields["column_length"], 0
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
        shared = {"members": members, "team": members > 1 and team, "histogram_count": histograms}
        self._grower = new_record(Grower, **fields, **shared, stop=stop, progress=counter)
        self._address = start_of(self._grower)
        self._room = furnished(self._address, codes)

    def run(self, first: int, last: int) -> list[Trees]:
        """Those rounds of each group."""
        batch, grower = self.batch, self._address
        rows, ends = batch.rows, np.zeros(len(batch.groups) + 1, np.int64)
        job = batch.method.fit.address, start_of(batch.method.settings), first, last
        data = rows.features, rows.target, rows.weights, read_only(rows.offsets), batch.groups
        try:
            counts = _run(grower, *job, *data, batch.narrow, *batch.bins[:-1], ends)
            if self.stop[0]:
                raise Error("interrupted")
            if counts[0] < 0:
                raise DataError(f"{batch.method.name} ran out of memory")
            whole = _copied(grower, *counts, batch.fields["outputs"])
        finally:
            _release(grower)
        self.bytes = whole.bytes
        return [whole] if len(ends) == 2 else list(starmap(whole.between, pairwise(ends.tolist())))


def _copied(grower: int, nodes: int, routes: int, trees: int, outputs: int) -> Trees:
    lengths = nodes, nodes, routes, trees + 1
    splits, notes, ways, starts = (
        recycled(shape, np.int64) for shape in zip(lengths, RECORD_WORDS, strict=True)
    )
    _copy(grower, *(whole := Trees(splits, notes, ways, starts, recycled((nodes, outputs)))))
    return whole


@kernel
def _copy(
    grower: int,
    splits: np.ndarray,
    notes: np.ndarray,
    routes: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
) -> None:
    g = grower_at(grower, 0)
    copy_bytes(address_of(splits), g.splits, 8 * splits.size)
    copy_bytes(address_of(notes), g.notes, 8 * notes.size)
    copy_bytes(address_of(routes), g.routes, 8 * routes.size)
    copy_bytes(address_of(starts), g.starts, 8 * starts.size)
    copy_bytes(address_of(values), g.values, 8 * values.size)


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
) -> tuple[int, int, int]:
    """Gives the counts of nodes, routes and trees. The first is -1 if memory ran out."""
    g = grower_at(grower, 0)
    g.slots = address_of(slots)
    g.entries = widened(g, g.entries, 8 * (g.column_length + SPARE_ENTRIES))
    for i in range(len(groups)):
        if must_end(g):
            break
        start, end = int(offsets[groups[i]]), int(offsets[groups[i] + 1])
        g.rows, g.features = end - start, address_of(features) + 8 * g.width * start
        g.target, g.weights = address_of(target) + 8 * start, address_of(weights) + 8 * start
        g.by_row = address_of(by_row) + i * by_row.strides[0]
        g.bytes_by_row = address_of(narrow) + i * g.column_length * g.width
        g.by_column = address_of(by_column) + i * by_row.strides[0]
        g.sizes = address_of(sizes) + 8 * i * g.width
        g.edges = address_of(edges) + i * edges.strides[0]
        largest, can_sort, g.has_ties = SORTED_ROWS, True, False
        for j in range(g.width):
            largest, can_sort = max(largest, 2 * int(sizes[i, j])), can_sort and not has_nulls[i, j]
            g.has_ties |= sizes[i, j] < g.rows
        g.sorted_rows = min(largest, g.most_sorted_rows) * can_sort
        # Gains multiply three weights, which must neither overflow nor vanish.
        scale, examples = unit_scale(weights, start, end), doubles(g.examples)
        scale = 1.0 if 1e-6 < scale < 1e6 else scale
        for row in range(g.rows):
            examples[2 * row] = doubles(g.weights)[row] * scale
            examples[2 * row + 1] = doubles(g.target)[row]
        invoke(fit, (grower, settings, groups[i], first, last))
        ends[i + 1] = g.trees
    return -1 if g.is_out_of_memory else g.node_count, g.route_count, g.trees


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
