"""Fitted trees as flat arrays: slicing them, checking them, and running them on rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import recycled
from ...errors import Error
from ...jit import Callback, kernel, part
from ...memory import address_of, doubles, invoke, words
from ...parallel import over_rows, parallel_map, stop_flag
from ..estimator import Arrays, Shape
from ..predictors import Predictor
from .machine import dtype_of, new_record
from .records import ALL, Note, Route, Split, Start, note_at, route_at, split_at, start_at
from .walking import BLOCK_WORDS, Ensemble, add_trees, block_at

RECORDS = {"splits": Split, "notes": Note, "routes": Route, "starts": Start}
RECORD_WORDS = [dtype_of(record).itemsize // 8 for record in RECORDS.values()]
# Columns of such lengths do not compete for the same lines of the cache.
_SHORT_BLOCK, _LONG_BLOCK = 272, 1040
_STORED_BLOCK = 2048
_BYTES_FOR_THREADS = 1 << 22


class Trees(NamedTuple):
    """The first four hold a row of words for each of their `RECORDS`. A last start ends them."""

    splits: np.ndarray
    notes: np.ndarray
    routes: np.ndarray
    starts: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, arrays: Arrays, prefix: str = "") -> "Trees":
        return cls(*(np.ascontiguousarray(arrays[prefix + name]) for name in cls._fields))

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        if len(parts) == 1:
            return parts[0]
        ends = np.cumsum([(0, 0, 0), *(each.starts[-1] for each in parts)], axis=0) * (1, 1, 0)
        starts = [each.starts[:-1] + end for each, end in zip(parts, ends[:-1], strict=True)]
        is_large = sum(each.bytes for each in parts) >= _BYTES_FOR_THREADS
        fields = list(zip(*parts, strict=True))
        whole = cls(*(parallel_map if is_large else map)(_end_to_end, fields))
        return whole._replace(starts=np.concatenate([*starts, ends[-1:]]))

    @staticmethod
    def shapes(outputs: int, prefix: str = "") -> dict[str, Shape]:
        shapes: dict[str, Shape] = {f"{prefix}values": (float, f"{prefix}nodes", outputs)}
        for name, record in RECORDS.items():
            length = prefix + ("nodes" if record in (Split, Note) else name)
            shapes[prefix + name] = np.int64, length, dtype_of(record).itemsize // 8
        return shapes

    def arrays(self, prefix: str = "") -> Arrays:
        return {prefix + name: array for name, array in zip(self._fields, self, strict=True)}

    def records(self, name: str) -> np.ndarray:
        """One of the `RECORDS`, with its fields by name."""
        return getattr(self, name).reshape(-1).view(dtype_of(RECORDS[name]))

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def bytes(self) -> int:
        return self.splits.nbytes + self.notes.nbytes + self.routes.nbytes + self.values.nbytes

    @property
    def is_leaf(self) -> np.ndarray:
        return self.notes.view(np.int32)[:, 0] == 0

    @property
    def factors(self) -> np.ndarray:
        return self.starts[:-1, 2].view(np.float64)

    def between(self, first: int, last: int) -> "Trees":
        (node, route, _), (end, last_route, _) = (
            self.starts[first].tolist(),
            self.starts[last].tolist(),
        )
        starts = self.starts[first : last + 1] - (node, route, 0)
        starts[-1, 2] = 0
        nodes = slice(node, end)
        routes = self.routes[route:last_route]
        return Trees(self.splits[nodes], self.notes[nodes], routes, starts, self.values[nodes])

    def scaled(self, factors: np.ndarray | float) -> "Trees":
        """The same with other factors."""
        other = self._replace(starts=self.starts.copy())
        other.factors[:] = factors
        return other

    def check(self, width: int) -> None:
        nodes, routes, _ = self.starts.T
        is_whole = self.size > 0 and (nodes[0], routes[0]) == (0, 0)
        is_whole = is_whole and (nodes[-1], routes[-1]) == (len(self.splits), len(self.routes))
        if not (is_whole and (nodes[1:] > nodes[:-1]).all() and (routes[1:] >= routes[:-1]).all()):
            raise ValueError("its trees do not add up")
        parents = np.zeros(len(self.splits), np.uint8)
        splits, notes, routes, starts = (x.ctypes.data for x in self[:4])
        if not _are_trees(splits, notes, routes, starts, self.size, width, parents):
            raise ValueError("its nodes do not form trees")

    def _ensemble(self, mode: int, turns: int) -> np.ndarray:
        about = {"last": self.size, "outputs": self.values.shape[1], "mode": mode, "turns": turns}
        return new_record(Ensemble, **self._asdict(), **about)

    @property
    def _steps(self) -> int:
        return 4 * self.size * (len(self.splits) // self.size).bit_length()

    def predictor(
        self, mode: int, turns: int = 1, start: np.ndarray | float = 0.0, divisor: float = 1.0
    ) -> Predictor:
        """It gives `start` plus what the trees add, over `divisor`. See `Ensemble` for the rest."""
        starts = np.full(turns * self.values.shape[1], start, float)
        about = add_trees.address, self._ensemble(mode, turns), len(starts), starts, float(divisor)
        block = _LONG_BLOCK if len(self.splits) > 256 * self.size else _SHORT_BLOCK
        return Predictor(
            _predict,
            [*about, *self],
            len(starts),
            steps=self._steps,
            block=block,
            handles_nulls=True,
        )

    def means_of_unseen(self, features: np.ndarray, seen: np.ndarray, mode: int) -> np.ndarray:
        """For each row, the mean over the trees whose bit in `seen` is not set, or else NaN."""
        count, stop, ensemble = len(features), stop_flag(), self._ensemble(mode, 1)
        sums, voters = np.zeros((count, self.values.shape[1])), np.zeros(count)
        given = add_trees.address, ensemble.ctypes.data, features.ctypes.data, seen.ctypes.data

        def run(first: int, last: int) -> None:
            _add_unseen(
                *given, stop, features.shape[1], 8 * first, min(8 * last, count), sums, voters
            )

        over_rows(run, seen.shape[1], 8 * self._steps, stop)
        if stop[0]:
            raise Error("interrupted")
        return sums / np.where(voters > 0, voters, np.nan)[:, None]


def _end_to_end(arrays: Sequence[np.ndarray]) -> np.ndarray:
    shape = sum(map(len, arrays)), arrays[0].shape[1]
    return np.concatenate(arrays, out=recycled(shape, arrays[0].dtype))


@Callback
def _predict(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    given, room = words(parameters), np.zeros(BLOCK_WORDS, np.int64)
    outputs, divisor, block = given[2], doubles(parameters)[4], block_at(address_of(room), 0)
    for k in range(outputs):
        for row in range(count):
            doubles(out)[row * outputs + k] = doubles(given[3])[k]
    block.features, block.width, block.feature_step, block.row_step = columns, width, count, 1
    block.count, block.out, block.out_step = count, out, outputs
    invoke(given[0], (given[1], address_of(room)))
    for i in range(count * outputs if divisor != 1 else 0):
        doubles(out)[i] /= divisor
    # It must outlive the address of it.
    room[0] = 0


@kernel
def _add_unseen(
    add: int,
    ensemble: int,
    features: int,
    seen: int,
    stop: np.ndarray,
    width: int,
    first: int,
    last: int,
    sums: np.ndarray,
    voters: np.ndarray,
) -> None:
    room = np.zeros(BLOCK_WORDS, np.int64)
    block = block_at(address_of(room), 0)
    block.feature_step, block.row_step, block.out_step = 1, width, sums.shape[1]
    block.skipped_step = (len(voters) + 7) // 8
    for start in range(first, last, _STORED_BLOCK):
        block.features, block.count = features + 8 * width * start, min(_STORED_BLOCK, last - start)
        block.out, block.voters = (
            address_of(sums) + 8 * block.out_step * start,
            address_of(voters) + 8 * start,
        )
        block.skipped = seen + start // 8
        if not stop[0]:
            invoke(add, (ensemble, address_of(room)))


@kernel
def _are_trees(
    splits: int, notes: int, routes: int, starts: int, trees: int, width: int, parents: np.ndarray
) -> bool:
    """Each node but a root has one parent, which comes before it. So no walk can loop."""
    for tree in range(trees):
        start, end = start_at(starts, tree), start_at(starts, tree + 1)
        size = end.node - start.node
        for node in range(size):
            split, note = split_at(splits, start.node + node), note_at(notes, start.node + node)
            if note.branches:
                fits = note.branches > 1 and node < split.child <= size - note.branches
            else:
                fits = split.child == node and split.threshold == math.inf
            fits &= 0 <= split.feature < width and 0 < note.weight < math.inf
            fits &= ALL <= note.null_branch < note.branches
            fits &= parents[start.node + node] == (node > 0)
            if not (fits and _are_routes(routes, start.route, end.route, note)):
                return False
            for child in range(start.node + split.child, start.node + split.child + note.branches):
                if parents[child]:
                    return False
                parents[child] = 1
    return True


@part
def _are_routes(routes: int, start: int, end: int, note: Note) -> bool:
    first = start + note.first_route
    if min(note.first_route, note.routes) < 0 or first + note.routes > end:
        return False
    for i in range(first, first + note.routes):
        if not 0 <= route_at(routes, i).branch < note.branches:
            return False
    return True
