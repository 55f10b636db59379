"""The ways to factorise. Each is an iterator that takes one round over the ratings at a time.

A score is `shift` plus the inner product of a user's vector and an item's. With biases, a user's
ends in (bias, 1) and an item's in (1, bias), and a mask keeps the ones as they are.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...arrays import offsets_of, read_only
from ...parallel import over_groups, parallel_map, stop_flag
from ...singles import padded_rows
from . import descents
from .least_squares import gram_of, improve, solve_exactly
from .sparse import Sparse

# SGD cuts users and items into this many bands each. Blocks that share no band run side by side.
_MOST_BANDS, _RATINGS_PER_BLOCK = 16, 30_000
_MOMENTUM, _MOST_HALVINGS = 0.8, 40


class Penalty(NamedTuple):
    alpha: float
    # Whether `alpha` counts once for each rating.
    by_count: bool


class Side(NamedTuple):
    """The users or the items."""

    cells: Sparse
    vectors: np.ndarray
    # 1 for each coordinate that is learned.
    free: np.ndarray
    # λ for each row.
    penalties: np.ndarray

    @property
    def shrinking(self) -> np.ndarray:
        """The gradient of the penalty."""
        return self.penalties[:, None] * self.free * self.vectors


class Problem(NamedTuple):
    users: Side
    items: Side
    rank: int
    loss: int
    shift: float

    @property
    def sides(self) -> list[tuple[Side, Side]]:
        return [(self.users, self.items), (self.items, self.users)]

    def rates(self, rate: float) -> np.ndarray:
        """Minus the rate of each coordinate: of a user, of an item, and of a trace."""
        factors = np.arange(len(self.users.free)) < self.rank
        return (-rate * np.array([self.users.free, self.items.free, factors])).astype(np.float32)

    def gradient(self, own: Side, other: Side) -> tuple[float, np.ndarray]:
        """The loss, and the gradient of the cost by one side."""
        gradient, losses = own.shrinking, np.empty(own.cells.size)
        given = *own.cells[:3], own.vectors, other.vectors, self.loss, self.shift, gradient, losses
        over_groups(partial(descents.add_gradients, *given), own.cells.offsets, 4 * len(own.free))
        return float(losses.sum()), gradient * own.free

    def penalty(self) -> float:
        return sum(float((x.shrinking * x.vectors).sum(dtype=float)) for x, _ in self.sides) / 2

    def cost(self) -> float:
        return self.gradient(self.users, self.items)[0] + self.penalty()


def alternate(problem: Problem, steps: int | None, is_implicit: bool) -> Iterator[None]:
    """Least squares for each user, and then for each item: exact, or by `steps` of CG."""
    shift = np.float32(problem.shift)
    targets = [own.cells.holding(own.cells.values - shift) for own, _ in problem.sides]
    while True:
        for (own, other), cells in zip(problem.sides, targets, strict=True):
            gram = gram_of(other.vectors) if is_implicit else np.empty((0, 0))
            if steps:
                improve(cells, own.vectors, other.vectors, own.penalties, own.free, gram, steps)
                continue
            free = np.flatnonzero(own.free)
            biases = (other.vectors * (own.vectors[0] * (1 - own.free))).sum(axis=1, dtype=float)
            rest = cells.holding(cells.values - biases[cells.columns])
            given = other.vectors[:, free], own.penalties, own.free[free]
            own.vectors[:, free] = solve_exactly(rest, *given, gram[: len(free), : len(free)])
        yield


def by_gradient(problem: Problem) -> Iterator[None]:
    """Descent with momentum, each row scaled by its count. A step that fails is halved."""
    sides = problem.users, problem.items
    scales = [(1 / (x.cells.counts + x.penalties)).astype(np.float32)[:, None] for x in sides]

    def measured() -> tuple[float, list[np.ndarray]]:
        losses, gradients = zip(*(problem.gradient(*pair) for pair in problem.sides), strict=True)
        return losses[0] + problem.penalty(), list(map(np.multiply, gradients, scales))

    (cost, slopes), rate, moves = measured(), 0.5, [0.0, 0.0]
    while True:
        starts = [side.vectors.copy() for side in sides]
        for _ in range(_MOST_HALVINGS):
            moves = [_MOMENTUM * move - rate * x for move, x in zip(moves, slopes, strict=True)]
            for side, start, move in zip(sides, starts, moves, strict=True):
                np.add(start, move, out=side.vectors)
            if (found := measured())[0] <= cost:
                break
            rate, moves = rate / 2, [0.0, 0.0]
        else:
            for side, start in zip(sides, starts, strict=True):
                side.vectors[:] = start
            return
        (cost, slopes), rate = found, rate * 1.1
        yield


def by_sgd(
    problem: Problem, rate: float, alpha: float, rng: np.random.Generator | None
) -> Iterator[None]:
    """A step for each rating: in an order that `rng` draws once, or else by user and item."""
    cells, stop = problem.users.cells, stop_flag()
    count, rows = len(cells.values), cells.rows
    bands = min(_MOST_BANDS, 1 << int(math.log(1 + count // _RATINGS_PER_BLOCK, 4))) if rng else 1
    bands_of = [side.cells.offsets[:-1] * bands // count for side, _ in problem.sides]
    blocks = (bands_of[0][rows] * bands + bands_of[1][cells.columns]).astype(np.uint8)
    order = rng.permutation(count) if rng else np.arange(count)
    order = order[blocks[order].argsort(kind="stable")]
    entries = rows[order], cells.columns[order], cells.values[order]
    offsets = offsets_of(np.bincount(blocks, minlength=bands * bands))
    vectors = problem.users.vectors, problem.items.vectors
    given = *vectors, problem.rates(rate), problem.loss, problem.shift, alpha, stop

    def run(block: int) -> None:
        users, items, ratings = (x[offsets[block] : offsets[block + 1]] for x in entries)
        descents.descend(users, items, ratings, *given)

    while True:
        for turn in range(bands):
            apart = [band * bands + (band + turn) % bands for band in range(bands)]
            parallel_map(run, apart, stop if bands > 1 else None)
        yield


def with_history(
    problem: Problem, traces: np.ndarray, rate: float, alpha: float, rng: np.random.Generator | None
) -> Iterator[None]:
    """The same for SVD++. Users share traces, so one core takes them in turn."""
    cells, stop = problem.users.cells, stop_flag()
    order = np.arange(len(cells.values))
    if rng:
        order = np.argsort(cells.rows + rng.random(len(order)) / 2, kind="stable")
    entries = read_only(cells.offsets), cells.columns[order], cells.values[order]
    vectors = problem.users.vectors, problem.items.vectors, traces
    given = *entries, *vectors, problem.rates(rate), problem.shift, alpha, stop
    while True:
        users = rng.permutation(cells.size) if rng else np.arange(cells.size)
        parallel_map(lambda each: descents.descend_with_history(each, *given), [users], stop)
        yield


def side_of(cells: Sparse, factors: np.ndarray, bias: int | None, penalty: Penalty) -> Side:
    """`bias` is 0 for users and 1 for items, if there are biases."""
    size, rank = factors.shape
    vectors = padded_rows(size, rank + 2 * (bias is not None))
    free = np.zeros(vectors.shape[1], np.float32)
    vectors[:, :rank], free[:rank] = factors, 1
    if bias is not None:
        free[rank + bias] = vectors[:, rank + 1 - bias] = 1
    penalties = penalty.alpha * (cells.counts if penalty.by_count else np.ones(size))
    values = cells.values.astype(np.float32)
    return Side(cells.holding(values), vectors, free, penalties.astype(np.float32))
