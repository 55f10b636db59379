"""Our aggregates that keep a few sums: reductions, and fits of least squares."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...engine.arrays import read_only
from ...engine.jit import kernel
from ...engine.memory import address_of, doubles, invoke, stack_words, words
from ...engine.parallel import over_groups, stop_flag
from ...engine.reductions import Mergeable, Reduction
from ...engine.ticks.columns import doubles_of, states_array, states_of
from . import arguments
from .calls import Arrays, Call, Columns, ValueCall

# A long group is summed in pieces of so many rows, whatever the number of threads.
_PIECE_ROWS = 2**15
_BLOCK = 512
# In place of a `Mergeable`'s detail.
_OF_REDUCTION = -1


@dataclass(frozen=True)
class Sums(ValueCall):
    state: Reduction | Mergeable
    result: pa.DataType
    takes_states: bool = False

    @property
    def _kept_as(self) -> str:
        return next(iter(self.fields))

    @property
    def merger(self) -> Call:
        return replace(self, inputs=(self._kept_as,), takes_states=True)

    def summarise(self, rows: Columns, offsets: np.ndarray) -> Arrays:
        state, offsets = self.state, read_only(offsets)
        if self.takes_states:
            pieces, firsts = states_of(rows[self._kept_as]), offsets
        else:
            inside = np.arange(_PIECE_ROWS, offsets[-1], _PIECE_ROWS)
            cuts = read_only(np.union1d(offsets, inside) if len(inside) else offsets)
            pieces = self._pieces(rows, cuts)
            firsts = read_only(cuts.searchsorted(offsets)) if len(inside) else None
        if firsts is not None:
            merge = state.merge.address if state.merge else 0
            states = np.zeros((len(offsets) - 1, pieces.shape[1]), np.int64)
            _merge(merge, getattr(state, "detail", 0), read_only(pieces), firsts, states)
            pieces = states
        return {self._kept_as: states_array(pieces)}

    def _pieces(self, rows: Columns, cuts: np.ndarray) -> np.ndarray:
        if isinstance(state := self.state, Reduction):
            size, add, detail = state.sums, state.accumulate, _OF_REDUCTION
        else:
            size, add, detail = state.words, state.add, state.detail
        columns = [arguments.doubles(rows[name]) for name in self.inputs]
        addresses = np.array([column.ctypes.data for column in columns])
        pieces, stop = np.zeros((len(cuts) - 1, size), np.int64), stop_flag()
        given = add.address, detail, addresses, cuts, stop, pieces
        over_groups(lambda a, b: _add(*given, a, b), cuts, 1 + size // 2, stop)
        return pieces

    def finish(self, summaries: Columns) -> Arrays:
        states = states_of(summaries[self._kept_as]).copy()
        if isinstance(self.state, Reduction):
            return self.parts_of(doubles_of(self.state.finish(states.view(np.float64))))
        if not len(states):
            return self.parts_of(pa.nulls(0, self.result))
        kind = self.result
        if None not in self.fields.values():  # which spares making the blobs
            kind = pa.struct([self.result.field(name) for name in self.fields.values()])
        return self.parts_of(self.state.finish(states, kind))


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
    shifted, states = np.empty(len(columns), np.int64), np.empty(_BLOCK, np.int64)
    for piece in range(first, last):
        state, start, end = address_of(out) + 8 * piece * out.shape[1], cuts[piece], cuts[piece + 1]
        if stop[0] or start == end:
            continue
        if detail == _OF_REDUCTION:
            invoke(add, (state, address_of(columns), start, end))
            continue
        for row in range(min(_BLOCK, end - start)):
            states[row] = state
        for row in range(start, end, _BLOCK):
            for j in range(len(columns)):
                shifted[j] = columns[j] + 8 * row
            invoke(add, (address_of(states), address_of(shifted), min(_BLOCK, end - row), detail))


@kernel
def _merge(
    merge: int, detail: int, pieces: np.ndarray, firsts: np.ndarray, out: np.ndarray
) -> None:
    """Without a `merge`, states are doubles that add up."""
    pair, size = stack_words(), out.shape[1]
    for group in range(len(out)):
        for piece in range(firsts[group], firsts[group + 1]):
            target, source = (
                address_of(out) + 8 * group * size,
                address_of(pieces) + 8 * piece * size,
            )
            if merge:
                words(pair)[0], words(pair)[1] = target, source
                invoke(merge, (pair, pair + 8, 1, detail))
            for j in range(0 if merge else size):
                doubles(target)[j] += doubles(source)[j]
