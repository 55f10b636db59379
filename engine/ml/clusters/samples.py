"""Distinct rows that stand for all, and which their values alone decide.

So the sample is the same in whatever order and parts the rows come. Each row has a priority, which
is a hash of it divided by its worth, and the lowest are kept. Half of the worth goes by the squared
distance from the mean, so that a small, remote cluster is not missed. It is multiplied by a guess
at the row's repeats, since they all have one hash and so one chance.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import recycled
from ...chance import mixed
from ...jit import inlined_part, kernel
from ...memory import address_of, doubles, words
from ...parallel import over_rows
from ...transposing import as_columns

# Repeats are counted in a few tables, each by other bits of the hash.
_TABLES, _BITS = 3, 14
_CELLS = 1 << _BITS
_GLANCED, _ROWS_IN_CACHE = 2048, 64


class Sample(NamedTuple):
    """In order of priority. `places` are among the rows that each came with."""

    priorities: np.ndarray
    worths: np.ndarray
    repeats: np.ndarray
    places: np.ndarray
    rows: np.ndarray


class Scored(NamedTuple):
    """Some rows with their hashes, and their worths before any guess at repeats."""

    rows: np.ndarray
    hashes: np.ndarray
    worths: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, means: np.ndarray, variances: np.ndarray) -> "Scored":
        """`variances` is what each feature's squared gap from its mean is divided by."""
        count, width = rows.shape
        scales = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
        out = recycled(count, np.uint64), recycled(count)
        given = rows, np.array(means), scales, np.random.PCG64(0).random_raw(width) | np.uint64(1)
        over_rows(lambda a, b: _score(*given, *out, a, b), count, 4 + width)
        return cls(rows, *out)

    def tallies(self) -> np.ndarray:
        """Those of parts add up."""
        _tally(self.hashes, out := np.zeros((_TABLES, _CELLS), np.int64))
        return out


class Sampler:
    def __init__(self, most: int, tallies: np.ndarray) -> None:
        usual, self._most = np.median(tallies[0]), most
        self._guesses = np.maximum(tallies - usual - 4 * math.sqrt(usual + 1), 1).astype(np.float32)
        # No row above it can be kept any more. It only saves time, so threads may race for it.
        self._bound = math.inf

    def of(self, scored: Scored, keeps_rows: bool = True) -> Sample:
        """It uses up the hashes and the worths."""
        (rows, hashes, worths), priorities = scored, scored.hashes.view(float)
        given = hashes, self._guesses, worths, priorities
        over_rows(lambda a, b: _prioritise(*given, a, b), len(rows), 8)
        enough = self._most + self._most // 8 + 1
        while True:
            # Likewise, a few of the rows tell about how high the lowest reach.
            stride = enough // _GLANCED + 1
            some, place, bound = priorities[::stride], enough // stride, self._bound
            reach = np.partition(some, place)[place] if place < len(some) else math.inf
            places = np.flatnonzero(priorities <= min(reach, bound))
            kept, firsts, repeats = _distinct(priorities[places], None, self._most + 1)
            if len(kept) > self._most or reach >= bound:
                chosen = places[firsts]
                kept_rows = rows.take(chosen, axis=0) if keeps_rows else rows[:0]
                return self._noted(Sample(kept, worths[chosen], repeats, chosen, kept_rows))
            enough *= 4 if 4 * len(kept) > self._most else len(rows)

    def merge(self, first: Sample, second: Sample) -> Sample:
        both = Sample(*map(np.concatenate, zip(first, second, strict=True)))
        kept, at, repeats = _distinct(both.priorities, both.repeats, self._most + 1)
        return self._noted(Sample(kept, both.worths[at], repeats, both.places[at], both.rows[at]))

    def _noted(self, sample: Sample) -> Sample:
        if len(sample.priorities) > self._most:
            self._bound = min(self._bound, sample.priorities[-1])
        return sample

    def weights(self, sample: Sample) -> np.ndarray:
        """Of all that are kept: one more, if there is one, only says how likely they were to be."""
        if len(sample.priorities) <= self._most:
            return sample.repeats
        return (sample.repeats / np.minimum(sample.worths * sample.priorities[-1], 1))[:-1]


def _distinct(
    priorities: np.ndarray, repeats: np.ndarray | None, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lowest, a place at which each is, and their summed repeats."""
    # Samples that are merged are each in order, of which the stable sort makes use.
    order = priorities.argsort(kind=None if repeats is None else "stable")
    ordered = priorities[order]
    heads = np.flatnonzero(np.diff(ordered, prepend=-1))
    ends = np.append(heads, len(order))[1 : most + 1]
    reached = ends if repeats is None else repeats[order].cumsum()[ends - 1]
    return ordered[heads[:most]], order[heads[:most]], np.diff(reached, prepend=0).astype(float)


@inlined_part
def _cell(word: np.uint64, table: int) -> np.uint64:
    return (word >> np.uint64(table * _BITS)) & np.uint64(_CELLS - 1)


@kernel
def _score(
    rows: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    salts: np.ndarray,
    hashes: np.ndarray,
    worths: np.ndarray,
    start: int,
    stop: int,
) -> None:
    width = len(means)
    columns = np.empty(width * _ROWS_IN_CACHE)
    for first in range(start, stop, _ROWS_IN_CACHE):
        count = min(_ROWS_IN_CACHE, stop - first)
        state, worth = (
            words(address_of(hashes) + 8 * first),
            doubles(address_of(worths) + 8 * first),
        )
        for i in range(count):
            state[i], worth[i] = 0, 1.0
        as_columns(address_of(rows) + 8 * width * first, width, count, address_of(columns), count)
        for j in range(width):
            column = doubles(address_of(columns) + 8 * j * count)
            mean, scale, salt = means[j], scales[j], salts[j]
            for i in range(count):
                value = column[i] + 0.0  # -0 equals 0
                gap, word = (value - mean) * scale, np.float64(value).view(np.uint64)
                worth[i] += gap * gap
                state[i] += np.int64((word ^ (word >> np.uint64(32))) * salt)
        for i in range(count):
            state[i] = np.int64(mixed(np.uint64(state[i])))


@kernel
def _tally(hashes: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(hashes)):
        word = hashes[row]
        for table in range(_TABLES):
            out[table, _cell(word, table)] += 1


@kernel
def _prioritise(
    hashes: np.ndarray,
    guesses: np.ndarray,
    worths: np.ndarray,
    priorities: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        word = hashes[row]
        repeats = np.float64(guesses[0, _cell(word, 0)])
        for table in range(1, _TABLES if repeats > 1 else 0):
            guess = np.float64(guesses[table, _cell(word, table)])
            repeats = guess if guess < repeats else repeats
        worths[row] *= repeats
        priorities[row] = float(np.int64(mixed(word) >> np.uint64(11))) * 2.0**-53 / worths[row]
