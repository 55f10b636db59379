"""Giving rows to their nearest centres, and keeping each centre's count and sums."""

import numpy as np

from ...arrays import aligned, offsets_of, recycled
from ...jit import inlined_summing_part, kernel, part
from ...memory import address_of, doubles, int32s
from ..neighbours.distances import GOWER, SQUARED, finished, gower_scales, sums_squares, total_of
from ..training import Training
from . import sieve
from .moves import BANKS, FEW_SUMS, LABELS_AT_ONCE, add_rows, move_rows
from .points import BLOCK, nearest, prepared
from .runs import COUNT, GROUP, PLACE, RUN, START, Pieces, Spread
from .samples import Sampler, Scored
from .sieve import DOUBTFUL, TILE


class Space:
    """Many groups' rows, prepared for a metric. They may be a part of those that have `spread`.

    Unless they are `reused`, each block is prepared as it is needed.
    """

    def __init__(
        self,
        rows: Training,
        metric: int = SQUARED,
        power: float = 2.0,
        spread: Spread | None = None,
        reused: bool = True,
    ) -> None:
        rows = rows._replace(features=prepared(rows.features, metric))
        self.metric, self.power, self.width = metric, power, rows.width
        self.rows, self.offsets, self.counts = rows.features, np.array(rows.offsets), rows.counts
        means, self.variances, ranges = self.spread = spread or Spread.of(rows)
        # The rows that a run keeps something for, and the samples that were drawn.
        self.held, self._samples = self.counts, {}
        self.scales = np.ones(means.shape)
        if metric == GOWER:
            self.scales = gower_scales(ranges, rows.categories > 0)
        # For each group, the origin and the scales that bring its rows into single precision.
        units = 1 / np.maximum(ranges.max(axis=1, keepdims=True), 1e-100)
        self.frames = np.stack([means, self.scales * units], axis=1)
        lanes = offsets_of(self.counts + -self.counts % TILE)
        self.shifts = lanes[:-1] - self.offsets[:-1]
        count = int(lanes[-1]) // TILE if reused and sums_squares(metric) else 0
        self.tiles = aligned(recycled, (count, rows.width + 1, TILE), np.float32)
        if count:
            given = 4 * rows.width, self.rows, self.frames, self.shifts, self.tiles
            Pieces.of(self.offsets, np.arange(rows.size)).each(sieve.fill_tiles, *given)

    def sample(self, group: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The places of up to `most` rows, and weights by which they stand for all."""
        first, count = self.offsets[group], self.counts[group]
        if count <= most:
            return first + np.arange(count), np.ones(count)
        if (group, most) not in self._samples:
            rows, squares = self.rows[first : first + count], self.scales[group] ** 2
            with np.errstate(all="ignore"):
                variances = (self.variances[group] * squares).sum() / squares
            scored = Scored.of(rows, self.spread.means[group], variances)
            sampler = Sampler(most, scored.tallies())
            weights = sampler.weights(sample := sampler.of(scored, keeps_rows=False))
            self._samples[group, most] = first + sample.places[: len(weights)], weights
        return self._samples[group, most]

    def assignment(self, groups: np.ndarray, k: int, counts_changes: bool) -> "Assignment":
        return Assignment(self, groups, k)


class Assignment:
    """The labels of the rows of some runs, one run after another.

    `sums` are of the gaps between rows and their centres, which stay accurate far from zero. Only
    rows that change cluster are added or taken away, so whoever moves a centre must move its sums.
    """

    def __init__(self, space: Space, groups: np.ndarray, k: int) -> None:
        self.space, self.groups, self.k = space, groups, k
        self.pieces = Pieces.of(space.offsets, groups)
        self.offsets = offsets_of(space.counts[groups])
        self.labels = recycled(int(self.offsets[-1]) + LABELS_AT_ONCE, np.int32)[:-LABELS_AT_ONCE]
        self.labels.fill(-1)
        self._has_labels = False
        self.sizes = np.zeros((len(groups), k))
        self.sums = np.zeros((len(groups), k, space.width))
        # The squared gaps of the rows that the last update moved to each centre: at first, of all.
        self.squares = np.zeros((len(groups), k))

    def update(self, centres: np.ndarray, is_active: np.ndarray) -> np.ndarray:
        """Gives how many rows changed cluster in each active run."""
        space, pieces = self.space, self.pieces.only(is_active)
        count = len(pieces.table)
        sums, changed = np.zeros((count, self.k, space.width + 2)), np.zeros(count, np.int64)
        measures = space.metric, space.power, space.scales
        given = *measures, space.rows, space.frames, space.shifts, space.tiles, centres
        # Few rows move after the first update, and the sieve takes eight features at a step.
        steps = self.k * space.width // (8 if sums_squares(space.metric) else 2)
        steps += 4 if self._has_labels else 16
        pieces.each(_assign, steps, *given, self.labels, sums, changed)
        self._has_labels = True
        _merge(pieces.table, sums, self.sums, self.sizes, self.squares)
        return pieces.by_run(changed)

    def forget(self, run: int) -> None:
        """The next update sums all its rows anew."""
        self.labels[self.offsets[run] : self.offsets[run + 1]] = -1
        self.sums[run] = self.sizes[run] = 0

    def costs(self, centres: np.ndarray, is_wanted: np.ndarray | None = None) -> np.ndarray:
        """Each row's distance from its centre, in the wanted runs."""
        space, out = self.space, np.empty(len(self.labels))
        pieces = self.pieces if is_wanted is None else self.pieces.only(is_wanted)
        measures = space.metric, space.power, space.scales
        pieces.each(_costs, space.width, *measures, space.rows, centres, self.labels, out)
        return out

    def inertia(self, centres: np.ndarray) -> np.ndarray:
        return np.add.reduceat(self.costs(centres), self.offsets[:-1])

    def farthest(
        self, centres: np.ndarray, counts: np.ndarray
    ) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """For each run that wants some, the highest costs in descending order, and their rows."""
        space, costs, found = self.space, self.costs(centres, counts > 0), {}
        for run in np.flatnonzero(counts).tolist():
            own, count = costs[self.offsets[run] : self.offsets[run + 1]], counts[run]
            far = np.flatnonzero(own >= np.partition(own, -count)[-count])
            far = far[np.argsort(-own[far], kind="stable")[:count]]
            found[run] = own[far], space.rows[space.offsets[self.groups[run]] + far]
        return found


@kernel
def _assign(
    pieces: np.ndarray,
    first: int,
    last: int,
    stop: np.ndarray,
    metric: int,
    power: float,
    scales: np.ndarray,
    rows: np.ndarray,
    frames: np.ndarray,
    shifts: np.ndarray,
    tiles: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
    changed: np.ndarray,
) -> None:
    _, k, width = centres.shape
    coarse, room = sieve.room_for_centres(k, width), np.empty((width + 5, BLOCK))
    size = k * (width + 2)
    banks = np.zeros(BANKS * size)
    passing = 0 if len(tiles) else BLOCK
    own_tiles, rest = np.empty(passing * (width + 1), np.float32), np.zeros((TILE, width))
    for piece in range(first, last):
        step = 8 * size if pieces[piece, COUNT] > 4 * BANKS * size else 0
        group, start = pieces[piece, GROUP], pieces[piece, START]
        own = address_of(centres) + 8 * k * width * pieces[piece, RUN]
        frame = address_of(frames) + 16 * width * group
        largest = sieve.coarsen_centres(own, k, frame, coarse)
        measures = metric, power, address_of(scales) + 8 * width * group
        for done in range(0, pieces[piece, COUNT], BLOCK):
            if stop[0]:
                return
            count, found = min(BLOCK, pieces[piece, COUNT] - done), address_of(room)
            block = address_of(rows) + 8 * width * (start + done)
            if sums_squares(metric):
                tile = address_of(tiles) + 4 * (width + 1) * (start + shifts[group] + done)
                if passing:
                    tile = address_of(own_tiles)
                    sieve.as_tiles(block, count, frame, rest, tile)
                sieve.sift(tile, count, coarse, largest, found)
            for i in range(0 if sums_squares(metric) else count):
                int32s(found)[i] = DOUBTFUL
            _settle(measures, own, k, block, width, count, found)
            before = address_of(labels) + 4 * (pieces[piece, PLACE] + done)
            if k * width <= FEW_SUMS and int32s(before)[0] < 0:
                add_rows(own, k, block, width, count, before, found, address_of(banks))
                changed[piece] += count
            else:
                out = address_of(banks), step
                changed[piece] += move_rows(own, block, width, count, before, found, out)
        total = doubles(address_of(sums) + 8 * size * piece)
        for bank in range(BANKS if step else 1):
            for j in range(size):
                total[j] += banks[bank * size + j]
                banks[bank * size + j] = 0.0


@part
def _settle(
    measures: tuple[int, float, int], centres: int, k: int, rows: int, width: int, n: int, room: int
) -> None:
    """Measure the doubtful rows in full. `room` starts with the labels."""
    count = 0
    for i in range(n):
        count += int32s(room)[i] == DOUBTFUL
    if not count:
        return
    places, labels, lowest = room + 4 * BLOCK, room + 8 * BLOCK, room + 16 * BLOCK
    columns, place = room + 32 * BLOCK, 0
    for i in range(n):
        if int32s(room)[i] == DOUBTFUL:
            for j in range(width):
                doubles(columns)[j * count + place] = doubles(rows)[i * width + j]
            int32s(places)[place] = i
            place += 1
    nearest(measures, centres, k, columns, width, count, labels, lowest)
    for i in range(count):
        label = doubles(labels)[i]  # NaN if every distance overflows
        int32s(room)[int32s(places)[i]] = int(label) if label == label else 0


@kernel
def _merge(
    pieces: np.ndarray, found: np.ndarray, sums: np.ndarray, sizes: np.ndarray, squares: np.ndarray
) -> None:
    """Add what each piece has found to its run."""
    _, k, width = sums.shape
    for piece in range(len(pieces)):
        run = pieces[piece, RUN]
        is_first = not piece or pieces[piece - 1, RUN] != run
        for c in range(k):
            for j in range(width):
                sums[run, c, j] += found[piece, c, j]
            sizes[run, c] += found[piece, c, width]
            squares[run, c] = found[piece, c, width + 1] + (0.0 if is_first else squares[run, c])


@kernel
def _costs(
    pieces: np.ndarray,
    first: int,
    last: int,
    stop: np.ndarray,
    metric: int,
    power: float,
    scales: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    out: np.ndarray,
) -> None:
    _, k, width = centres.shape
    for piece in range(first, last):
        own, place = address_of(scales) + 8 * width * pieces[piece, GROUP], pieces[piece, PLACE]
        for i in range(pieces[piece, COUNT]):
            row = address_of(rows) + 8 * width * (pieces[piece, START] + i)
            centre = address_of(centres) + 8 * width * (k * pieces[piece, RUN] + labels[place + i])
            if sums_squares(metric):
                total = squared_gap(row, centre, width)
            else:
                total = total_of(metric, power, row, centre, own, width)
            out[place + i] = finished(metric, power, total, width)


@inlined_summing_part
def squared_gap(a: int, b: int, width: int) -> float:
    total = 0.0
    for j in range(width):
        gap = doubles(a)[j] - doubles(b)[j]
        total += gap * gap
    return total
