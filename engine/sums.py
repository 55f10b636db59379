"""Summing groups of rows into the states of an aggregate, on every core."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .arrays import read_only
from .chains import Chain, address_in
from .jit import kernel
from .memory import address_of, doubles, invoke, stack_words, words
from .parallel import new_stop_flag, over_groups

# A long group is summed in pieces of so many rows, whatever the number of threads.
_PIECE_ROWS = 2**15
# So many rows stay in the cache, for a state that passes over them more than once.
_BLOCK = 512
# In place of a `Mergeable`'s detail.
OF_REDUCTION = -1
# Fewer steps end before Ctrl-C would be missed, so the thread that asks can take part.
_BRIEF = 10**8
_GO_ON = new_stop_flag()


class Summing(NamedTuple):
    """A `Reduction` or a `Mergeable`, with the addresses of its callbacks."""

    words: int
    add: int
    # If it is 0, states are doubles that add up.
    merge: int
    detail: int

    def states(self, columns: Sequence[Chain], stop: np.ndarray | None = None) -> np.ndarray:
        """A row of words for each group."""
        offsets = cuts = columns[0].offsets
        rows, steps = int(offsets[-1]), 1 + self.words // 2
        if rows > _PIECE_ROWS:
            cuts = _cuts(read_only(offsets))
        links = np.array([column.links for column in columns])
        pieces = np.zeros((len(cuts) - 1, self.words), np.int64)
        stop = stop if rows * steps > _BRIEF else None
        flag = _GO_ON if stop is None else stop
        add = partial(_add, self.add, self.detail, links, read_only(cuts), flag, pieces)
        over_groups(add, cuts, steps, stop)
        if cuts is offsets:
            return pieces
        return self.merged(pieces, cuts.searchsorted(offsets))

    def merged(self, states: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """One for each group of states."""
        out = np.zeros((len(offsets) - 1, self.words), np.int64)
        _merge(self.merge, self.detail, read_only(states), read_only(offsets), out)
        return out


@kernel
def _cuts(offsets: np.ndarray) -> np.ndarray:
    """Where each piece starts, and the last ends. An empty group has none."""
    out, count = np.empty(len(offsets) + offsets[len(offsets) - 1] // _PIECE_ROWS, np.int64), 0
    for group in range(len(offsets) - 1):
        for row in range(offsets[group], offsets[group + 1], _PIECE_ROWS):
            out[count], count = row, count + 1
    out[count] = offsets[len(offsets) - 1]
    return out[: count + 1]


@kernel
def _add(
    add: int,
    detail: int,
    columns: np.ndarray,
    cuts: np.ndarray,
    stop: np.ndarray,
    out: np.ndarray,
    first: int,
    last: int,
) -> None:
    """`columns` holds the links of each."""
    blocks, states = np.empty(len(columns), np.int64), np.empty(_BLOCK, np.int64)
    rooms = np.empty((len(columns), _BLOCK))
    for piece in range(first, last):
        state, start, end = address_of(out) + 8 * piece * out.shape[1], cuts[piece], cuts[piece + 1]
        for row in range(0 if detail == OF_REDUCTION else min(_BLOCK, end - start)):
            states[row] = state
        for row in range(start, start if stop[0] else end, _BLOCK):
            count = min(_BLOCK, end - row)
            for j in range(len(columns)):
                room = address_of(rooms) + 8 * j * _BLOCK
                blocks[j] = address_in(columns[j], row, row + count, room)
            if detail == OF_REDUCTION:
                invoke(add, (state, address_of(blocks), 0, count))
            else:
                invoke(add, (address_of(states), address_of(blocks), count, detail))


@kernel
def _merge(
    merge: int, detail: int, pieces: np.ndarray, firsts: np.ndarray, out: np.ndarray
) -> None:
    pair, size = stack_words(), out.shape[1]
    for group in range(len(out)):
        target = address_of(out) + 8 * group * size
        for piece in range(firsts[group], firsts[group + 1]):
            source = address_of(pieces) + 8 * piece * size
            if merge:
                words(pair)[0], words(pair)[1] = target, source
                invoke(merge, (pair, pair + 8, 1, detail))
            for j in range(0 if merge else size):
                doubles(target)[j] += doubles(source)[j]
