"""k-means: greedy k-means++ starts, then Lloyd's loop."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np

from ..arrays import offsets_of
from ..chance import uniform
from ..jit import Callback, kernel, part
from ..memory import address_of, atomic_add, doubles, words
from ..options import Between, NonNegative, Seed
from ..parallel import over_groups, stop_flag
from ..progress import progress
from .estimator import Arrays, Shape
from .model import Clusterer
from .predictors import Predictor, run
from .training import Training

# Rows are compared with the centres this many at a time, one feature after another.
_BLOCK = 128
# A run's share of the progress bar: a step for each of its first rounds, and the rest at its end.
_STEPS = 50


@Callback
def _predict(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    centres = doubles(words(parameters)[1])
    for row in range(count):
        label, lowest = math.nan, math.inf
        for centre in range(words(parameters)[0]):
            distance = 0.0
            for j in range(width):
                gap = doubles(columns)[j * count + row] - centres[centre * width + j]
                distance += gap * gap
            if distance < lowest:
                label, lowest = float(centre), distance
        doubles(out)[row] = label


@Callback
def _inertia(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    run(words(parameters)[0], width, columns, count, out)
    for row in range(count):
        if not math.isnan(doubles(out)[row]):
            centre = doubles(words(parameters)[1] + 8 * width * int(doubles(out)[row]))
            doubles(out)[row] = 0.0
            for j in range(width):
                doubles(out)[row] += (doubles(columns)[j * count + row] - centre[j]) ** 2


class KMeans(Clusterer, kind="kmeans"):
    """`k` centres that minimise `inertia`, the summed squared distance to the nearest centre.

    It keeps the best of `restarts` runs. Each stops after `iterations` rounds, or when the
    centres' squared movement is at most `tolerance` times the features' mean variance. The
    order of the rows changes nothing, and clusters are numbered in the order of their centres.

    Example:
        SELECT fit_kmeans(struct_pack(open, close), k := 3).inertia FROM daily
    """

    k: Annotated[int, Between(1, 100_000)] = 8
    iterations: Annotated[int, Between(1, 10**9)] = 300
    restarts: Annotated[int, Between(1, 10_000)] = 10
    tolerance: NonNegative = 1e-4
    seed: Seed = 0

    summary: ClassVar = {"clusters": int, "inertia": float}

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        counts, width = rows.counts, rows.width
        groups = np.flatnonzero(counts >= self.k)
        runs = np.repeat(groups, self.restarts)
        centres, scores = np.empty((len(runs), self.k, width)), np.empty((len(runs), 2))
        stop = stop_flag()
        with progress("k-means", len(runs) * _STEPS) as done:
            settings = self.restarts, self.iterations, self.tolerance, self.seed, stop, done
            over_groups(
                lambda first, last: _run(
                    rows.features, rows.offsets, runs, first, last, *settings, centres, scores
                ),
                offsets_of(counts[runs]),
                10 * self.k * width,
                stop,
            )
        fits: list[Arrays | None] = [None] * rows.size
        best = scores[:, 0].reshape(-1, self.restarts).argmin(axis=1)
        for i, group in enumerate(groups):
            won = i * self.restarts + best[i]
            fits[group] = {
                "centres": centres[won][np.lexsort(centres[won].T[::-1])],
                "clusters": np.array(float(self.k)),
                "inertia": scores[won, 0],
                "iterations": scores[won, 1],
            }
        return fits

    def shapes(self) -> dict[str, Shape]:
        scalars = dict.fromkeys(["clusters", "inertia", "iterations"], (float,))
        return {"centres": (float, self.k, self.width), **scalars}

    def predictor(self) -> Predictor:
        parameters = self.k, self.cluster_centers_
        return Predictor(_predict, parameters, steps=self.k * self.width, handles_nulls=True)

    def details(self) -> list[str]:
        return [
            f"{label}: " + ", ".join(map("{} {:.6g}".format, self.column_names, centre))
            for label, centre in enumerate(self.cluster_centers_)
        ]

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the inertia of the rows that have every feature."""
        model = self.as_fitted()
        predictor = model.predictor().then(_inertia, self.cluster_centers_)
        return -float(np.nansum(model.for_users_rows(predictor)(self.rows_of(X))))

    @property
    def cluster_centers_(self) -> np.ndarray:
        return self.fitted.arrays["centres"]

    @property
    def inertia_(self) -> float:
        return float(self.fitted.arrays["inertia"])

    @property
    def n_iter_(self) -> int:
        return int(self.fitted.arrays["iterations"])


@kernel
def _run(
    rows: np.ndarray,
    offsets: np.ndarray,
    groups: np.ndarray,
    first: int,
    last: int,
    restarts: int,
    iterations: int,
    tolerance: float,
    seed: int,
    stop: np.ndarray,
    done: np.ndarray,
    centres: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Run `i` clusters the rows of `groups[i]`, and scores its inertia and its rounds."""
    width = rows.shape[1]
    for attempt in range(first, last):
        if stop[0]:
            return
        start = int(offsets[groups[attempt]])
        n = int(offsets[groups[attempt] + 1]) - start
        blocks = np.zeros(((n + _BLOCK - 1) // _BLOCK, width, _BLOCK))
        for row in range(n):
            for j in range(width):
                blocks[row // _BLOCK, j, row % _BLOCK] = rows[start + row, j]
        nearest = np.empty(len(blocks) * _BLOCK)
        _choose_starts(blocks, n, seed, attempt % restarts, centres[attempt], nearest, stop)
        enough = tolerance * _mean_variance(rows, start, n)
        scores[attempt, 0], scores[attempt, 1] = _lloyd(
            blocks, n, iterations, enough, centres[attempt], nearest, stop, done
        )
        atomic_add(address_of(done), max(0, _STEPS - int(scores[attempt, 1])))


@part
def _mean_variance(rows: np.ndarray, start: int, n: int) -> float:
    width = rows.shape[1]
    sums, variance = np.zeros(width), 0.0
    for row in range(start, start + n):
        for j in range(width):
            gap = rows[row, j] - rows[start, j]
            sums[j] += gap
            variance += gap * gap
    for j in range(width):
        variance -= sums[j] * sums[j] / n
    return variance / (n * width)


@part
def _distances(
    blocks: np.ndarray, block: int, points: np.ndarray, point: int, out: np.ndarray
) -> None:
    for i in range(_BLOCK):
        out[i] = 0.0
    for j in range(blocks.shape[1]):
        coordinate = points[point, j]
        for i in range(_BLOCK):
            gap = blocks[block, j, i] - coordinate
            out[i] += gap * gap


@part
def _copy_row(blocks: np.ndarray, row: int, points: np.ndarray, point: int) -> None:
    for j in range(blocks.shape[1]):
        points[point, j] = blocks[row // _BLOCK, j, row % _BLOCK]


@part
def _choose_starts(
    blocks: np.ndarray,
    n: int,
    seed: int,
    stream: int,
    centres: np.ndarray,
    nearest: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Each centre is the best of a few rows, drawn in proportion to their squared distance."""
    k, width = centres.shape
    trials = 2 + int(math.log(k))
    candidates, distances = np.empty((trials, width)), np.empty(_BLOCK)
    for row in range(len(nearest)):
        nearest[row] = math.inf if row < n else 0.0
    total = 0.0
    for centre in range(k):
        if stop[0]:
            return
        for trial in range(trials):
            share = uniform(seed, stream, centre * trials + trial)
            row, reached = 0 if centre else int(share * n), nearest[0]
            while centre and row < n - 1 and reached <= share * total:
                row += 1
                reached += nearest[row]
            _copy_row(blocks, row, candidates, trial)
        potentials = np.zeros((trials, _BLOCK))
        for block in range(len(blocks) if centre else 0):
            for trial in range(trials):
                _distances(blocks, block, candidates, trial, distances)
                for i in range(_BLOCK):
                    potentials[trial, i] += min(
                        distances[i], nearest[np.uint64(block * _BLOCK + i)]
                    )
        best = 0
        for trial in range(trials):
            for i in range(1, _BLOCK):
                potentials[trial, 0] += potentials[trial, i]
            if potentials[trial, 0] < potentials[best, 0]:
                best = trial
        for j in range(width):
            centres[centre, j] = candidates[best, j]
        total = 0.0
        for block in range(len(blocks)):
            _distances(blocks, block, centres, centre, distances)
            for i in range(_BLOCK):
                row = block * _BLOCK + i
                nearest[row] = min(nearest[row], distances[i])
                total += nearest[row]


@part
def _lloyd(
    blocks: np.ndarray,
    n: int,
    iterations: int,
    enough: float,
    centres: np.ndarray,
    nearest: np.ndarray,
    stop: np.ndarray,
    done: np.ndarray,
) -> tuple[float, float]:
    k, width = centres.shape
    distances, lowest, labels = np.empty(_BLOCK), np.empty(_BLOCK), np.zeros(_BLOCK, np.int64)
    rounds, moved = 0, math.inf
    while True:
        # Summing offsets from the centre, not coordinates, stays accurate far from zero.
        offsets, sizes, inertia = np.zeros((k, width)), np.zeros(k), 0.0
        for block in range(len(blocks)):
            _distances(blocks, block, centres, 0, lowest)
            for i in range(_BLOCK):
                labels[i] = 0
            for centre in range(1, k):
                _distances(blocks, block, centres, centre, distances)
                for i in range(_BLOCK):
                    closer = distances[i] < lowest[i]
                    labels[i] = centre if closer else labels[i]
                    lowest[i] = distances[i] if closer else lowest[i]
            for i in range(min(_BLOCK, n - block * _BLOCK)):
                label = np.uint64(labels[i])
                nearest[block * _BLOCK + i] = lowest[i]
                inertia += lowest[i]
                sizes[label] += 1
                for j in range(width):
                    offsets[label, j] += blocks[block, j, i] - centres[label, j]
        if rounds == iterations or moved <= enough or stop[0]:
            return inertia, float(rounds)
        rounds, moved = rounds + 1, 0.0
        atomic_add(address_of(done), int(rounds <= _STEPS))
        for centre in range(k):
            if sizes[centre]:
                for j in range(width):
                    step = offsets[centre, j] / sizes[centre]
                    before = centres[centre, j]
                    centres[centre, j] = before + step
                    moved += (centres[centre, j] - before) ** 2
                continue
            # An empty cluster moves to the row that is farthest from its centre.
            farthest = 0
            for row in range(n):
                if nearest[row] > nearest[farthest]:
                    farthest = row
            if nearest[farthest] > 0:
                _copy_row(blocks, farthest, centres, centre)
                nearest[farthest], moved = 0.0, math.inf
